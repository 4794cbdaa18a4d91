//! Recognizes narrow vector operations that languages can only write in wider arithmetic.

use hemi_ir::Opcode::{self, *};
use hemi_ir::{Flags, InstData, Type, Value};

use super::Simplifier;

impl Simplifier<'_> {
    /// The one operation of type `ty` that the truncation of `wide` is, if there is one.
    pub(super) fn narrow_idiom(&mut self, wide: Value, ty: Type) -> Option<Value> {
        let (opcode, a, b) = self
            .saturating(wide, ty)
            .or_else(|| self.average(wide, ty))
            .or_else(|| self.high_half(wide, ty))?;
        // Two fields of wider lanes are averaged where they are, and only the result is packed.
        if let (UAvg, Some([x]), Some([y])) = (opcode, self.is(ZExt, a), self.is(ZExt, b))
            && self.ty(x) == self.ty(y)
            && self.ty(x).lane_bits() == 16
            && ty.lane_bits() == 8
        {
            let average = self.op(UAvg, x, y);
            return Some(self.build(InstData::new(Trunc, &[average]).with_flags(Flags::NUW), ty));
        }
        let [a, b] = [a, b].map(|operand| self.unary(Trunc, operand, ty));
        Some(self.op(opcode, a, b))
    }

    /// Whether both values are extensions from `ty` or less, or are as cheap to truncate.
    fn are_narrow(&self, operands: [Value; 2], ty: Type, signed: bool) -> bool {
        operands.iter().all(|&operand| {
            let is_cheap = self
                .func
                .def_data(operand)
                .is_none_or(|data| matches!(data.opcode, SExt | ZExt | Splat | And | LShr));
            is_cheap && self.ranges.fits(self.func, operand, ty.lane_bits(), signed)
        })
    }

    /// A sum or difference, clamped to the range of the narrow type.
    fn saturating(&self, wide: Value, ty: Type) -> Option<(Opcode, Value, Value)> {
        let (mut exact, mut clamps) = (wide, Vec::new());
        while let Some(data) = self
            .func
            .def_data(exact)
            .filter(|data| matches!(data.opcode, SMin | SMax | UMin) && clamps.len() < 2)
        {
            clamps.push((data.opcode, self.signed(data.args[1])?));
            exact = data.args[0];
        }
        let data = self
            .func
            .def_data(exact)
            .filter(|data| matches!(data.opcode, Add | Sub) && !clamps.is_empty())?;
        let (min, max) = self.ranges.get(self.func, exact)?.bounds(true);
        let clamped =
            clamps.iter().rev().try_fold((min, max), |(min, max), &(opcode, limit)| match opcode {
                UMin if min < 0 || limit < 0 => None,
                SMax => Some((min.max(limit), max.max(limit))),
                _ => Some((min.min(limit), max.min(limit))),
            })?;
        [false, true].into_iter().find_map(|signed| {
            let least = if signed { -1 << (ty.lane_bits() - 1) } else { 0 };
            let saturated = (min.max(least), max.min(least + ty.lane_ones() as i128));
            let opcode = [[UAddSat, USubSat], [SAddSat, SSubSat]][usize::from(signed)]
                [usize::from(data.opcode == Sub)];
            (clamped == saturated && self.are_narrow([data.args[0], data.args[1]], ty, signed)).then_some((
                opcode,
                data.args[0],
                data.args[1],
            ))
        })
    }

    /// `(a + b + 1) >> 1`.
    fn average(&self, wide: Value, ty: Type) -> Option<(Opcode, Value, Value)> {
        let (rounded, 1) = self.is_with_constant(LShr, wide)? else { return None };
        let (sum, 1) = self.is_with_constant(Add, rounded)? else { return None };
        self.is(Add, sum).filter(|&operands| self.are_narrow(operands, ty, false)).map(|[a, b]| (UAvg, a, b))
    }

    /// `a * b >> width`.
    fn high_half(&self, wide: Value, ty: Type) -> Option<(Opcode, Value, Value)> {
        let shifted = self.is_with_constant(LShr, wide).or(self.is_with_constant(AShr, wide));
        let [a, b] =
            self.is(Mul, shifted.filter(|&(_, count)| count == ty.lane_bits().into() && count > 8)?.0)?;
        let signed = [false, true].into_iter().find(|&signed| self.are_narrow([a, b], ty, signed))?;
        Some((if signed { SMulHi } else { UMulHi }, a, b))
    }

    /// `abs(a - b)` of extended numbers is the larger less the smaller, at their own width.
    pub(super) fn absolute_difference(&mut self, difference: Value) -> Option<Value> {
        let [a, b] = self.is(Sub, difference).filter(|_| self.ty(difference).is_vector())?;
        let (extension, max, min) =
            if self.is::<1>(ZExt, a).is_some() { (ZExt, UMax, UMin) } else { (SExt, SMax, SMin) };
        let ([x], [y]) = (self.is(extension, a)?, self.is(extension, b)?);
        (self.ty(x) == self.ty(y) && self.ty(x).is_int()).then_some(())?;
        let (high, low) = (self.op(max, x, y), self.op(min, x, y));
        let distance = self.op(Sub, high, low);
        Some(self.unary(ZExt, distance, self.ty(a)))
    }
}
