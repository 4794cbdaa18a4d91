//! Scalar integer arithmetic.
//!
//! A register's bits above its value's type are unspecified, so narrow values are computed in 32 bits.
//! That holds for a `bool` too, which is bit 0.

use hemi_ir::{Extension, Opcode, Type, Value};

use super::Select;
use super::encoding::{Row, Size};
use super::immediates::{Cond, addend, mask_bits};
use super::inst::Transfer;
use super::operands::{Arg, ZERO_REGISTER};
use super::table::*;
use crate::machine::code::{Reg, Traits};

/// Cores add a register that is shifted left by so little as fast as a plain one.
const MAX_FREE_SHIFT: u32 = 4;

/// The index of the signed or the unsigned row.
pub(super) fn by_sign(extension: Extension) -> usize {
    usize::from(extension != Extension::Sign)
}

/// The bits of a value of the type that count.
pub(super) fn width(ty: Type) -> u32 {
    if ty.is_bool() { 1 } else { 8 * ty.bytes() }
}

/// The second source of an addition or comparison, with the value of its last slot.
#[derive(Clone, Copy)]
pub(super) enum Second {
    Immediate(u32),
    Shifted(Arg, u32),
    Extended(Arg, u32),
}

impl Second {
    pub(super) fn plain(arg: impl Into<Arg>) -> Second {
        Second::Shifted(arg.into(), 0)
    }
}

/// The value of `Slot::Extend` for an extension from so many bytes.
pub(super) fn extend_kind(extension: Extension, bytes: u32) -> u32 {
    (u32::from(extension == Extension::Sign) << 2 | bytes.ilog2()) << 3
}

impl Select<'_> {
    pub(super) fn integer_op(&mut self, opcode: Opcode, args: &[Value], ty: Type) -> Reg {
        use Extension::{Sign, Zero};
        let size = Size::alu(ty);
        match (opcode, args) {
            (Opcode::SExt, &[a]) => self.extend(a, Sign, ty.bytes()),
            (Opcode::ZExt, &[a]) => self.extend(a, Zero, ty.bytes()),
            (Opcode::Trunc, &[a]) => self.reg(a),
            (Opcode::Add | Opcode::PtrAdd, &[a, b]) => self.add(a, b, size),
            (Opcode::Sub, &[a, b]) => self.subtract(a, b, size),
            (Opcode::And, &[a, b]) => self.and(a, b, size),
            (Opcode::Or, &[a, b]) => self.funnel(a, b).unwrap_or_else(|| self.logic(&ORR, a, b, size)),
            (Opcode::Xor, &[a, b]) if self.integer(b) == Some(-1) => {
                let (a, shift) = self.shifted(a);
                self.op(&MVN, size, (a, shift))
            }
            (Opcode::Xor, &[a, b]) => self.logic(&EOR, a, b, size),
            (Opcode::Mul, &[a, b]) => self.multiply(a, b, size),
            (Opcode::SMulHi, &[a, b]) => self.multiply_high(a, b, Sign),
            (Opcode::UMulHi, &[a, b]) => self.multiply_high(a, b, Zero),
            (Opcode::SDiv, &[a, b]) => self.quotient(a, b, Sign),
            (Opcode::UDiv, &[a, b]) => self.quotient(a, b, Zero),
            (Opcode::SRem | Opcode::URem, &[a, b]) => {
                let quotient = self.quotient(a, b, if opcode == Opcode::SRem { Sign } else { Zero });
                self.op(&MSUB, size, (quotient, b, a))
            }
            (Opcode::Shl | Opcode::LShr | Opcode::AShr, &[a, count]) => self.shift(opcode, a, count),
            (Opcode::RotL | Opcode::RotR, &[a, count]) => self.rotate(opcode == Opcode::RotL, a, count),
            (Opcode::SMin | Opcode::SMax | Opcode::UMin | Opcode::UMax, &[a, b]) => {
                self.extreme(opcode, a, b)
            }
            (Opcode::Abs, &[a]) => {
                let a = self.extend(a, Sign, 4);
                self.effect(&CMP[0], size, (a, 0), Traits::empty());
                self.op_on_flags(&CSNEG, size, (a, a, Cond::MINUS.not()))
            }
            (Opcode::Clz | Opcode::Ctz | Opcode::PopCount, &[a]) => {
                let count = self.count_bits(opcode, a);
                self.narrowed(count, 7)
            }
            (Opcode::ByteSwap, &[a]) if ty == Type::I8 => self.reg(a),
            (Opcode::ByteSwap, &[a]) => self.op(&REV[ty.bytes().ilog2() as usize - 1], size, (a,)),
            _ => unreachable!("`{opcode}` on {ty} is not legal"),
        }
    }

    pub(super) fn significant_bits(&mut self, value: Value) -> u32 {
        let reg = self.reg(value);
        self.code.regs[reg].significant_bits.into()
    }

    /// Whether a value's register already holds it extended to 64 bits.
    pub(super) fn is_extended(&mut self, value: Value, extension: Extension) -> bool {
        self.significant_bits(value) + u32::from(extension == Extension::Sign) <= width(self.ty(value))
    }

    /// Widens a value to at least `bytes`.
    pub(super) fn extend(&mut self, value: Value, extension: Extension, bytes: u32) -> Reg {
        let (ty, size) = (self.ty(value), Size::access(bytes.max(4)));
        let bits = width(ty);
        if bits >= 8 * bytes || self.is_extended(value, extension) {
            return self.reg(value);
        }
        if extension != Extension::Sign {
            let reg = match bits {
                32 => self.op(&MOV, Size::W, (value,)),
                _ => self.op(&BFM[1], Size::W, (value, 0, bits - 1)),
            };
            return self.narrowed(reg, bits);
        }
        if let Some(constant) = self.integer(value).filter(|_| !ty.is_bool()) {
            self.integer_constant(constant as u64)
        } else if let Some((pointer, _)) = self.reloadable(value).filter(|_| self.is_used_once(value)) {
            let address = self.address(pointer, Size::of(ty));
            self.load_as(Transfer::LoadSigned, Size::of(ty), address)
        } else if ty.is_bool() && self.is_used_once(value) {
            let cond = self.test(value);
            self.op_on_flags(&CSETM, size, (cond,))
        } else {
            self.op(&BFM[0], size, (value, 0, bits - 1))
        }
    }

    /// The operand of a shift of `value` by a constant that is not 0, with that count.
    pub(super) fn constant_shift(&self, opcode: Opcode, value: Value) -> Option<(Value, u32)> {
        let [inner, count] = self.func.operands_of(opcode, value)?;
        let count = self.func.as_bits(count)? as u32 % self.ty(value).lane_bits();
        (count > 0).then_some((inner, count))
    }

    /// Whether folding a value into its user leaves no work behind.
    pub(super) fn is_sole(&self, value: Value) -> bool {
        self.is_used_once(value) && self.is_in_same_loop(value)
    }

    /// A value as a register and the value of `Slot::Shift`.
    pub(super) fn shifted(&self, value: Value) -> (Value, u32) {
        // A right shift would bring in the bits above a narrow value.
        let kinds =
            &[Opcode::Shl, Opcode::LShr, Opcode::AShr][..if self.ty(value).bytes() < 4 { 1 } else { 3 }];
        let shift = (0..).zip(kinds).find_map(|(kind, &opcode)| {
            let (inner, count) = self.constant_shift(opcode, value)?;
            let free = kind == 0 && count <= MAX_FREE_SHIFT && self.is_local(value);
            (free || self.is_sole(value)).then_some((inner, kind << 6 | count))
        });
        shift.unwrap_or((value, 0))
    }

    /// The integer of which `value` is an extension that takes an instruction of its own.
    pub(super) fn as_extension(&mut self, value: Value) -> Option<(Value, Extension)> {
        let (inner, extension) = self.extension_source(value)?;
        let loaded = self.is_used_once(inner) && self.func.operands_of::<1>(Opcode::Load, inner).is_some();
        let costs = !self.ty(inner).is_bool() && !loaded && !self.is_extended(inner, extension);
        (costs && self.is_in_same_loop(value)).then_some((inner, extension))
    }

    pub(super) fn extension_source(&self, value: Value) -> Option<(Value, Extension)> {
        let data = self.func.def_data(value)?;
        match data.opcode {
            Opcode::SExt => Some((data.args[0], Extension::Sign)),
            Opcode::ZExt => Some((data.args[0], Extension::Zero)),
            _ => None,
        }
    }

    /// A value as the second source of an addition, and whether that folds an instruction.
    pub(super) fn second(&mut self, value: Value) -> (Second, bool) {
        let (inner, shift) = self.shifted(value);
        match self.as_extension(inner).filter(|_| shift <= MAX_FREE_SHIFT && self.is_used_once(inner)) {
            Some((narrow, extension)) => (
                Second::Extended(narrow.into(), extend_kind(extension, self.ty(narrow).bytes()) | shift),
                true,
            ),
            None => (Second::Shifted(inner.into(), shift), shift != 0),
        }
    }

    fn arithmetic(&mut self, rows: &'static [Row; 3], size: Size, a: impl Into<Arg>, second: Second) -> Reg {
        match second {
            Second::Immediate(bits) => self.op(&rows[0], size, (a, bits)),
            Second::Shifted(b, shift) => self.op(&rows[1], size, (a, b, shift)),
            Second::Extended(b, extend) => self.op(&rows[2], size, (a, b, extend)),
        }
    }

    pub(super) fn add_constant(&mut self, a: Reg, constant: i64, size: Size) -> Reg {
        let (rows, magnitude) = (if constant < 0 { &SUB } else { &ADD }, constant.wrapping_abs());
        match addend(magnitude) {
            Some(0) => a,
            Some(bits) => self.arithmetic(rows, size, a, Second::Immediate(bits)),
            None => {
                let constant = self.integer_constant(constant as u64 & u64::MAX >> (64 - size.bits()));
                self.arithmetic(&ADD, size, a, Second::plain(constant))
            }
        }
    }

    fn add(&mut self, a: Value, b: Value, size: Size) -> Reg {
        if let Some(constant) = self.integer(b) {
            if let (Some(area), Ok(offset)) = (self.as_slot(a), i16::try_from(constant)) {
                return self.stack_address(area, offset.into());
            }
            let a = self.reg(a);
            return self.add_constant(a, constant, size);
        }
        for (a, b) in [(a, b), (b, a)] {
            if let Some(sum) = self.accumulate_product(&MADD, &MADDL, a, b, size) {
                return sum;
            }
            if let Some([flag]) = self.sole(Opcode::ZExt, b).filter(|&[flag]| self.ty(flag).is_bool()) {
                let cond = self.test(flag);
                return self.op_on_flags(&CSINC, size, (a, a, cond.not()));
            }
        }
        match (self.second(b), self.second(a)) {
            ((_, false), (second, true)) => self.arithmetic(&ADD, size, b, second),
            ((second, _), _) => self.arithmetic(&ADD, size, a, second),
        }
    }

    fn subtract(&mut self, a: Value, b: Value, size: Size) -> Reg {
        if let Some(constant) = self.integer(b) {
            let a = self.reg(a);
            return self.add_constant(a, constant.wrapping_neg(), size);
        }
        if self.integer(a) == Some(0) {
            let (b, shift) = self.shifted(b);
            return self.op(&NEG, size, (b, shift));
        }
        self.accumulate_product(&MSUB, &MSUBL, a, b, size).unwrap_or_else(|| {
            let (second, _) = self.second(b);
            self.arithmetic(&SUB, size, a, second)
        })
    }

    /// The factors of a 64-bit product as 32-bit numbers, if both are such.
    fn narrow_factors(&mut self, factors: [Value; 2]) -> Option<([Value; 2], Extension)> {
        [Extension::Zero, Extension::Sign].into_iter().find_map(|wanted| {
            let narrow = factors.map(|factor| {
                let room = if wanted == Extension::Sign { 31 } else { 32 };
                let small = self
                    .integer(factor)
                    .is_some_and(|constant| wanted == Extension::Sign && i32::try_from(constant).is_ok());
                match self.extension_source(factor).filter(|&(_, extension)| extension == wanted) {
                    Some(_) => Some(
                        self.as_extension(factor)
                            .filter(|&(inner, _)| self.ty(inner) == Type::I32)
                            .map_or(factor, |(inner, _)| inner),
                    ),
                    None => (small || self.significant_bits(factor) <= room).then_some(factor),
                }
            });
            Some(([narrow[0]?, narrow[1]?], wanted))
        })
    }

    /// Adds a product to `sum`, or subtracts it, if `product` is one that nothing else needs.
    fn accumulate_product(
        &mut self,
        row: &'static Row,
        long: &'static [Row; 2],
        sum: Value,
        product: Value,
        size: Size,
    ) -> Option<Reg> {
        let factors =
            self.sole::<2>(Opcode::Mul, product).filter(|&[_, b]| self.as_two_powers(b).is_none())?;
        Some(match self.narrow_factors(factors).filter(|_| size == Size::X) {
            Some(([a, b], extension)) => self.op(&long[by_sign(extension)], size, (a, b, sum)),
            None => self.op(row, size, (factors[0], factors[1], sum)),
        })
    }

    /// For a constant that is a power of two, or one more or less than that: the exponent, and that one.
    fn as_two_powers(&self, factor: Value) -> Option<(u32, i64)> {
        let factor = self.integer(factor).filter(|&factor| factor > 1)?;
        let power = |rest: i64| {
            Some((factor.checked_sub(rest).filter(|power| power.count_ones() == 1)?.ilog2(), rest))
        };
        power(0).or_else(|| power(1)).or_else(|| power(-1))
    }

    fn multiply(&mut self, a: Value, b: Value, size: Size) -> Reg {
        match self.as_two_powers(b) {
            Some((count, 0)) => return self.shift_left(a, count, size),
            Some((count, 1)) => return self.op(&ADD[1], size, (a, a, count)),
            Some((count, _)) => {
                let shifted = self.shift_left(a, count, size);
                return self.op(&SUB[1], size, (shifted, a, 0));
            }
            None => {}
        }
        match self.narrow_factors([a, b]).filter(|_| size == Size::X) {
            Some(([a, b], extension)) => self.op(&MADDL[by_sign(extension)], size, (a, b, ZERO_REGISTER)),
            None => self.op(&MUL, size, (a, b)),
        }
    }

    fn multiply_high(&mut self, a: Value, b: Value, extension: Extension) -> Reg {
        let (bits, sign) = (self.ty(a).bits(), by_sign(extension));
        if bits == 64 {
            return self.op(&MULH[sign], Size::X, (a, b));
        }
        let [a, b] = [a, b].map(|factor| self.extend(factor, extension, 4));
        let product = self.op(&MADDL[sign], Size::X, (a, b, ZERO_REGISTER));
        let high = self.op(&BFM[1], Size::X, (product, bits, 2 * bits - 1));
        self.narrowed(high, bits)
    }

    fn quotient(&mut self, a: Value, b: Value, extension: Extension) -> Reg {
        if let Some((_, known)) = self.state.local.division.filter(|&(done, _)| done == (a, b, extension)) {
            return known;
        }
        let operands = (self.extend(a, extension, 4), self.extend(b, extension, 4));
        let quotient = self.op(&DIV[by_sign(extension)], Size::alu(self.ty(a)), operands);
        self.state.local.division = Some(((a, b, extension), quotient));
        quotient
    }

    /// The value of `Slot::Mask` for a constant.
    pub(super) fn as_mask(&self, value: Value) -> Option<u32> {
        let bits = self.func.as_bits(value)? as u64;
        mask_bits(bits, Size::alu(self.ty(value)).bits())
    }

    fn logic(&mut self, rows: &'static [Row; 3], a: Value, b: Value, size: Size) -> Reg {
        if let Some(mask) = self.as_mask(b) {
            return self.op(&rows[0], size, (a, mask));
        }
        let describe = |value| {
            let (inner, inverted) =
                Some(self.without_negation(value)).filter(|_| self.is_sole(value)).unwrap_or((value, false));
            let (inner, shift) = self.shifted(inner);
            (inner, shift, inverted)
        };
        let (a, b) = if describe(b).0 == b && describe(a).0 != a { (b, a) } else { (a, b) };
        let (inner, shift, inverted) = describe(b);
        let known = [a, b].map(|value| self.significant_bits(value));
        let reg = self.op(&rows[1 + usize::from(inverted)], size, (a, inner, shift));
        // Folding an operand changes only the bits above its type.
        match (std::ptr::eq(rows, &AND), inner == b) {
            (true, true) => self.narrowed(reg, known[0].min(known[1])),
            (true, false) => self.narrowed(reg, known[0]),
            (false, true) => self.narrowed(reg, known[0].max(known[1])),
            (false, false) => reg,
        }
    }

    fn and(&mut self, a: Value, b: Value, size: Size) -> Reg {
        let Some(mask) = self.func.as_bits(b).map(|mask| mask as u64) else {
            return self.logic(&AND, a, b, size);
        };
        let bits = 64 - mask.leading_zeros();
        let is_low_run = mask.trailing_ones() == bits && bits > 0;
        if is_low_run && self.significant_bits(a) <= bits {
            return self.reg(a);
        }
        let field = self.constant_shift(Opcode::LShr, a).or_else(|| self.constant_shift(Opcode::AShr, a));
        let reg = match field
            .filter(|&(_, count)| is_low_run && count + bits <= width(self.ty(a)) && self.is_sole(a))
        {
            Some((whole, count)) => self.op(&BFM[1], size, (whole, count, count + bits - 1)),
            None => self.logic(&AND, a, b, size),
        };
        self.narrowed(reg, bits)
    }

    /// Selects `high << n | low >> (width - n)`.
    fn funnel(&mut self, a: Value, b: Value) -> Option<Reg> {
        let bits = self.ty(a).bits();
        [(a, b), (b, a)].into_iter().filter(|_| bits >= 32).find_map(|(a, b)| {
            let ((high, left), (low, right)) =
                (self.constant_shift(Opcode::Shl, a)?, self.constant_shift(Opcode::LShr, b)?);
            (left + right == bits && self.is_sole(a) && self.is_sole(b))
                .then(|| self.op(&EXTR, Size::access(bits / 8), (high, low, right)))
        })
    }

    fn shift_left(&mut self, a: Value, count: u32, size: Size) -> Reg {
        let (rotation, top) = (size.bits() - count, size.bits() - 1 - count);
        match self.as_extension(a).filter(|_| self.is_used_once(a)) {
            Some((narrow, extension)) => self.op(
                &BFM[by_sign(extension)],
                size,
                (narrow, rotation, top.min(self.ty(narrow).bits() - 1)),
            ),
            None => {
                let (bits, reg) =
                    (self.significant_bits(a) + count, self.op(&BFM[1], size, (a, rotation, top)));
                self.narrowed(reg, bits)
            }
        }
    }

    fn shift(&mut self, opcode: Opcode, a: Value, count: Value) -> Reg {
        let (size, bits) = (Size::alu(self.ty(a)), self.ty(a).bits());
        let extension = if opcode == Opcode::AShr { Extension::Sign } else { Extension::Zero };
        match self.integer(count).map(|count| count as u32 % bits) {
            Some(0) => self.reg(a),
            Some(count) if opcode == Opcode::Shl => self.shift_left(a, count, size),
            Some(count) => {
                let raised =
                    self.constant_shift(Opcode::Shl, a).filter(|&(_, left)| left <= count && self.is_sole(a));
                let (a, left) = raised.unwrap_or((a, 0));
                let reg = self.op(&BFM[by_sign(extension)], size, (a, count - left, bits - 1 - left));
                if opcode == Opcode::LShr { self.narrowed(reg, bits - count) } else { reg }
            }
            None => {
                let count = match mask_bits(u64::from(bits - 1), 32).filter(|_| bits < 32) {
                    Some(mask) => self.op(&AND[0], Size::W, (count, mask)),
                    None => self.reg(self.unmasked(count)),
                };
                if opcode == Opcode::Shl {
                    return self.op(&LSL, size, (a, count));
                }
                let a = self.extend(a, extension, 4);
                self.op(if opcode == Opcode::AShr { &ASR } else { &LSR }, size, (a, count))
            }
        }
    }

    fn rotate(&mut self, left: bool, a: Value, count: Value) -> Reg {
        let size = Size::alu(self.ty(a));
        if let Some(count) = self.integer(count) {
            let right = if left { count.wrapping_neg() } else { count } as u32 % size.bits();
            return self.op(&EXTR, size, (a, a, right));
        }
        let count = self.reg(self.unmasked(count));
        let right = if left { self.op(&NEG, size, (count, 0)) } else { count };
        self.op(&ROR, size, (a, right))
    }

    fn count_bits(&mut self, opcode: Opcode, a: Value) -> Reg {
        let (size, bits) = (Size::alu(self.ty(a)), self.ty(a).bits());
        match opcode {
            Opcode::Clz => {
                let a = self.extend(a, Extension::Zero, 4);
                let count = self.op(&CLZ, size, (a,));
                self.add_constant(count, i64::from(bits) - i64::from(size.bits()), size)
            }
            Opcode::Ctz => {
                let stop = (bits < 32).then(|| mask_bits(1 << bits, 32)).flatten();
                let a = stop.map_or(Arg::Value(a), |stop| self.op(&ORR[0], size, (a, stop)).into());
                let reversed = self.op(&RBIT, size, (a,));
                self.op(&CLZ, size, (reversed,))
            }
            _ => {
                let a = self.extend(a, Extension::Zero, 4);
                let bytes = self.transfer_in(a.into(), size);
                let counts = self.op(&CNT, Size::lanes(0, false), (bytes,));
                let sum = self.op(&ADDV, Size::lanes(0, false), (counts,));
                self.op(&FMOV_OUT[0], Size::W, (sum,))
            }
        }
    }

    /// Moves an integer of 32 or 64 bits to a vector register, and clears the rest of that.
    pub(super) fn transfer_in(&mut self, integer: Arg, size: Size) -> Reg {
        self.op(&FMOV_IN[usize::from(size.log) - 2], size, (integer,))
    }

    pub(super) fn transfer_out(&mut self, vector: Reg, size: Size) -> Reg {
        self.op(&FMOV_OUT[usize::from(size.log) - 2], size, (vector,))
    }
}
