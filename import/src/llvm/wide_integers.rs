//! Integers of more than 128 bits, as far as clang uses them for long runs of packed bit-fields: they are
//! loaded, masked, shifted by constants, compared, resized and stored. Arithmetic on them is refused.
//!
//! Such a value's parts are `i64` limbs, lowest first, and a narrower one for the bytes left over.

use hemi_ir::{Cursor, IntCond, Opcode, Type, Value, Values};

use super::body::{Body, Outcome};
use super::integers;
use super::scanner::Result;
use super::types::{Kind, Ty};

/// The two's complement limbs of a decimal number.
pub fn parse(decimal: &str, bits: u32) -> Option<Vec<u64>> {
    let mut limbs = vec![0u64; bits.div_ceil(64) as usize];
    let digits = Some(decimal.strip_prefix('-').unwrap_or(decimal)).filter(|digits| !digits.is_empty())?;
    for digit in digits.chars() {
        let digit = i128::from(digit.to_digit(10)?);
        let mut carry = if decimal.starts_with('-') { -digit } else { digit };
        for limb in &mut limbs {
            carry += i128::from(*limb) * 10;
            (*limb, carry) = (carry as u64, carry >> 64);
        }
    }
    Some(limbs)
}

/// Bits `64 * index + offset` onward of limbs that go on with zeros below, and with the last one above.
fn window(at: &mut Cursor<'_>, limbs: &[Value], index: usize, offset: i64) -> Value {
    let zero = at.func.constant(Type::I64, 0);
    let limb = |step: i64| {
        let index = usize::try_from(index as i64 + offset.div_euclid(64) + step);
        index.map_or(zero, |index| limbs[index.min(limbs.len() - 1)])
    };
    match offset.rem_euclid(64) {
        0 => limb(0),
        shift => {
            let (low, high) = (at.lshr(limb(0), shift), at.shl(limb(1), 64 - shift));
            at.or(low, high)
        }
    }
}

impl Body<'_, '_> {
    /// Looks ahead at a type.
    pub fn wide_type_follows(&mut self) -> Result<bool> {
        let here = self.reader.scan;
        let ty = self.reader.ty()?;
        self.reader.scan = here;
        Ok(self.reader.types.is_wide(ty))
    }

    pub fn wide_binary(&mut self, name: &str) -> Result<Outcome> {
        let (ty, a) = self.of_any_type()?;
        self.reader.scan.expect(b',')?;
        let b = self.values(ty)?;
        let count = self.func.as_bits(b[0]).map(|count| i64::from(count as u32));
        match (Opcode::from_name(name), count) {
            (Some(opcode @ (Opcode::And | Opcode::Or | Opcode::Xor)), _) => {
                Ok((ty, a.into_iter().zip(b).map(|(a, b)| self.cursor().binary(opcode, a, b)).collect()))
            }
            (Some(opcode @ (Opcode::Shl | Opcode::LShr | Opcode::AShr)), Some(count)) => {
                let limbs = self.limbs(ty, &a, opcode == Opcode::AShr)?;
                self.take_bits(&limbs, if opcode == Opcode::Shl { -count } else { count }, ty)
            }
            _ => Err(self.start.unsupported(format_args!("`{name}` on `{}`", self.reader.types.name(ty)))),
        }
    }

    /// The highest limbs that differ decide. The extensions are the first of them, and the only signed ones.
    pub fn wide_compare(&mut self, cond: IntCond) -> Result<Outcome> {
        let (ty, a) = self.of_any_type()?;
        self.reader.scan.expect(b',')?;
        let b = self.values(ty)?;
        let (a, b) = (self.limbs(ty, &a, cond.is_signed())?, self.limbs(ty, &b, cond.is_signed())?);
        let at = &mut self.cursor();
        let mut holds = at.icmp(cond.unsigned(), a[0], b[0]);
        for index in 1..a.len() {
            let own = at.icmp(if index + 1 == a.len() { cond } else { cond.unsigned() }, a[index], b[index]);
            let are_equal = at.icmp(IntCond::Eq, a[index], b[index]);
            holds = at.select(are_equal, holds, own);
        }
        Ok((Ty::I1, Values::from_slice(&[holds])))
    }

    pub fn wide_cast(&mut self, name: &str, (from, values): Outcome, to: Ty) -> Result<Outcome> {
        let are_integers = [from, to].iter().all(|&ty| matches!(self.reader.types[ty].kind, Kind::Int(_)));
        if !are_integers || !["trunc", "zext", "sext"].contains(&name) {
            let [from, to] = [from, to].map(|ty| self.reader.types.name(ty));
            return Err(self.start.unsupported(format_args!("`{name}` from `{from}` to `{to}`")));
        }
        let limbs = self.limbs(from, &values, name == "sext")?;
        self.take_bits(&limbs, 0, to)
    }

    /// An integer of any width as `i64`s, with one more that is its extension.
    fn limbs(&mut self, ty: Ty, values: &[Value], is_signed: bool) -> Result<Values> {
        let parts = self.reader.types.parts(ty, self.start)?;
        let (at, mut limbs) = (&mut self.cursor(), Values::new());
        for (part, &value) in parts.iter().zip(values) {
            let whole = if part.lane_bits > 64 { Type::I128 } else { Type::I64 };
            let value = integers::resize(at, value, part.lane_bits, whole, whole.bits(), is_signed);
            limbs.push(at.convert(Opcode::Trunc, value, Type::I64));
            if whole == Type::I128 {
                let high = at.lshr(value, 64);
                limbs.push(at.convert(Opcode::Trunc, high, Type::I64));
            }
        }
        let top = limbs[limbs.len() - 1];
        limbs.push(if is_signed { at.ashr(top, 63) } else { at.like(top, 0) });
        Ok(limbs)
    }

    /// The integer of type `ty` that starts `offset` bits into the limbs.
    fn take_bits(&mut self, limbs: &[Value], offset: i64, ty: Ty) -> Result<Outcome> {
        let parts = self.reader.types.parts(ty, self.start)?;
        let (at, mut values) = (&mut self.cursor(), Values::new());
        for (index, part) in parts.iter().enumerate() {
            let mut value = window(at, limbs, index, offset);
            if part.lane_bits > 64 {
                let high = window(at, limbs, index + 1, offset);
                let [low, high] = [value, high].map(|half| at.convert(Opcode::ZExt, half, Type::I128));
                let high = at.shl(high, 64);
                value = at.or(low, high);
            }
            values.push(integers::resize(at, value, at.ty(value).bits(), part.ty, part.lane_bits, false));
        }
        Ok((ty, values))
    }
}
