//! Conditions, and the constants that fit in an instruction.

use hemi_ir::IntCond;

/// A condition on the flags, as it is encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cond(pub(super) u8);

impl Cond {
    pub(super) const EQUAL: Cond = Cond(0);
    pub(super) const HIGHER_SAME: Cond = Cond(2);
    pub(super) const MINUS: Cond = Cond(4);
    pub(super) const OVERFLOW: Cond = Cond(6);
    pub(super) const HIGHER: Cond = Cond(8);
    pub(super) const GREATER_EQUAL: Cond = Cond(10);
    pub(super) const GREATER: Cond = Cond(12);

    pub(super) fn not(self) -> Cond {
        Cond(self.0 ^ 1)
    }

    pub(super) fn name(self) -> &'static str {
        let names =
            ["eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le", "al", "nv"];
        names[usize::from(self.0)]
    }

    /// The condition that holds after `cmp` if its operands are so related.
    pub(super) fn after_compare(cond: IntCond) -> Cond {
        match cond {
            IntCond::Eq => Cond::EQUAL,
            IntCond::Sge => Cond::GREATER_EQUAL,
            IntCond::Sgt => Cond::GREATER,
            IntCond::Uge => Cond::HIGHER_SAME,
            IntCond::Ugt => Cond::HIGHER,
            _ => Cond::after_compare(cond.inverse()).not(),
        }
    }

    /// Flags, as the bits N, Z, C and V, under which it holds.
    pub(super) fn flags(self) -> u32 {
        // For each pair of conditions, those for the first and those for its opposite.
        const FLAGS: [[u32; 2]; 7] = [[4, 0], [2, 0], [8, 0], [1, 0], [2, 0], [0, 8], [0, 4]];
        FLAGS[usize::from(self.0 / 2)][usize::from(self.0 % 2)]
    }
}

/// The value of `Slot::Addend` for a number, if it has one.
pub(super) fn addend(number: i64) -> Option<u32> {
    match number {
        0..0x1000 => Some(number as u32),
        0x1000..0x100_0000 if number % 0x1000 == 0 => Some(1 << 12 | number as u32 >> 12),
        _ => None,
    }
}

/// The low `width` bits of a number, repeated to fill 64.
pub(super) fn repeated(number: u64, width: u32) -> u64 {
    let ones = u64::MAX >> (64 - width);
    (number & ones) * (u64::MAX / ones)
}

/// The value of `Slot::Mask` for the low `width` bits of a number: a rotated run of ones that repeats.
pub(super) fn mask_bits(number: u64, width: u32) -> Option<u32> {
    let number = Some(repeated(number, width)).filter(|&number| number != 0 && number != u64::MAX)?;
    let period = [2, 4, 8, 16, 32, 64].into_iter().find(|&period| number.rotate_left(period) == number)?;
    let start = (number & !number.rotate_left(1)).trailing_zeros();
    let ones = number.rotate_right(start).trailing_ones();
    let bits = (period / 64) << 12 | ((period - start) % period) << 6 | !(2 * period - 1) & 63 | (ones - 1);
    (mask_from_bits(bits) == number).then_some(bits)
}

pub(super) fn mask_from_bits(bits: u32) -> u64 {
    let period = 1 << (bits >> 12 << 6 | !bits & 63).max(2).ilog2();
    let ones = u64::MAX >> (63 - bits % period);
    repeated(ones, period).rotate_right(bits >> 6 & 63)
}

/// The float that `Slot::FloatByte` stands for.
pub(super) fn float_from_byte(byte: u8) -> f64 {
    let exponent = i32::from((byte >> 4 & 7) ^ 4) - 3;
    let magnitude = f64::from(16 + (byte & 15)) / 16.0 * 2_f64.powi(exponent);
    if byte < 0x80 { magnitude } else { -magnitude }
}

/// The value of `Slot::FloatByte` for a float, if it has one.
pub(super) fn float_byte(number: f64) -> Option<u32> {
    let byte = (number.to_bits() >> 63 << 7 | number.to_bits() >> 48 & 0x7f) as u8;
    (float_from_byte(byte) == number).then_some(byte.into())
}
