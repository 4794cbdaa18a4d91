//! Vectors whose lanes widen or narrow, and the arithmetic that does so on the way.
//!
//! A widening instruction reads either half of a register, and a narrowing one writes either half. The
//! legalizer spells those halves as shuffles, which are folded here.

use hemi_ir::{Extension, Opcode, Type, Value};

use super::Select;
use super::encoding::{Row, Size};
use super::integer::by_sign;
use super::table::*;
use crate::machine::code::Reg;

/// Lanes that start so many bytes into a register.
type Run = (Reg, u32);

/// What a vector is made from, in lanes of half its width.
#[derive(Clone, Copy)]
enum Narrow {
    Extended(Value, Extension),
    Constant(u64),
}

impl Select<'_> {
    /// Where a value's lanes are, without moving them.
    fn run_of(&mut self, mut value: Value) -> Run {
        let mut offset = 0;
        while let Some((whole, start)) = self.as_part(value).filter(|_| self.is_in_same_loop(value)) {
            let aligned = start % self.ty(value).bytes() == 0;
            if !aligned || self.ty(whole).bytes() == self.ty(value).bytes() {
                break;
            }
            (value, offset) = (whole, offset + start);
        }
        (self.reg(value), offset)
    }

    fn lowered(&mut self, (reg, offset): Run) -> Reg {
        if offset == 0 { reg } else { self.op(&EXT, Size::BYTES, (reg, reg, offset)) }
    }

    /// Doubles the lanes of a value by `step` until they have the size `log`.
    fn widen_run(&mut self, value: Value, log: u8, step: impl Fn(&mut Self, Size, Reg) -> Reg) -> Run {
        let start = self.run_of(value);
        (Size::of(self.ty(value)).log..log).fold(start, |(reg, offset), log| {
            (step(self, Size::lanes(log, offset >= 8), reg), offset % 8 * 2)
        })
    }

    pub(super) fn widen(
        &mut self,
        value: Value,
        to: Type,
        step: impl Fn(&mut Self, Size, Reg) -> Reg,
    ) -> Reg {
        let run = self.widen_run(value, Size::of(to).log, step);
        self.lowered(run)
    }

    /// Cores have more pipes for a zip with zeros than for the shift that extends.
    fn extend_half(&mut self, extension: Extension, size: Size, reg: Reg) -> Reg {
        self.shared_op(&SHLL[by_sign(extension)], size, reg, |s| match extension {
            Extension::Sign => s.op(&SHLL[0], size, (reg, 0)),
            _ => {
                let zeros = s.splat_constant(Size::BYTES, 0);
                s.op(&ZIP[usize::from(size.full)], Size { full: true, ..size }, (reg, zeros))
            }
        })
    }

    pub(super) fn extend_lanes(&mut self, value: Value, extension: Extension, to: Type) -> Reg {
        let (from, wide) = (self.ty(value).lane_bytes(), to.lane_bytes());
        if extension == Extension::Sign || wide == 2 * from {
            return self.widen(value, to, |s, size, reg| s.extend_half(extension, size, reg));
        }
        // An index beyond the table gives a zero.
        let (reg, offset) = self.run_of(value);
        let index = |byte: u32| {
            if byte % wide < from { (offset + byte / wide * from + byte % wide) as u8 } else { 0xff }
        };
        let indices = self.vector_constant((0..to.bytes()).map(index).collect());
        self.op(&TBL, Size::of(to).bytes(), (reg, indices))
    }

    /// How a value arises from lanes of half its width by an extension of this kind, if it does.
    fn as_narrow(&self, value: Value, wanted: Extension) -> Option<Narrow> {
        let half = self.ty(value).lane_bits() / 2;
        if let Some(constant) = self.func.as_signed(value) {
            let range =
                if wanted == Extension::Sign { -1 << (half - 1)..1 << (half - 1) } else { 0..1 << half };
            return (half >= 8 && range.contains(&constant)).then_some(Narrow::Constant(constant as u64));
        }
        let (source, extension) = self.extension_source(value).filter(|_| self.is_in_same_loop(value))?;
        let has_room = extension == Extension::Zero && self.ty(source).lane_bits() < half;
        (extension == wanted || has_room).then_some(Narrow::Extended(source, extension))
    }

    /// Puts narrow operands in like halves of registers, and gives the size of the instruction that takes them.
    fn in_halves<const N: usize>(&mut self, operands: [Narrow; N], wide: Type) -> ([Reg; N], Size) {
        let log = Size::of(wide).log - 1;
        let runs = operands.map(|operand| match operand {
            Narrow::Constant(bits) => (self.splat_constant(Size::lanes(log, true), bits), None),
            Narrow::Extended(source, extension) => {
                let (reg, offset) =
                    self.widen_run(source, log, |s, size, reg| s.extend_half(extension, size, reg));
                (reg, Some(offset))
            }
        });
        let upper = runs.iter().all(|&(_, offset)| offset.is_none_or(|offset| offset == 8));
        let regs = runs.map(|(reg, offset)| self.lowered((reg, offset.filter(|_| !upper).unwrap_or(0))));
        (regs, Size::lanes(log, upper))
    }

    /// Selects an operation on two extended vectors as one on the narrow ones, with any sum that it adds to.
    pub(super) fn long_op(
        &mut self,
        rows: &'static [Row; 2],
        sum: Option<Value>,
        a: Value,
        b: Value,
    ) -> Option<Reg> {
        let (extension, narrow) = [Extension::Zero, Extension::Sign].into_iter().find_map(|extension| {
            Some((extension, [self.as_narrow(a, extension)?, self.as_narrow(b, extension)?]))
        })?;
        let (row, ([a, b], size)) = (&rows[by_sign(extension)], self.in_halves(narrow, self.ty(a)));
        Some(match sum {
            Some(sum) => self.op(row, size, (sum, a, b)),
            None => self.op(row, size, (a, b)),
        })
    }

    fn extended_half(&mut self, value: Value) -> Option<(Reg, Size, Extension)> {
        let (_, extension) = self.extension_source(value)?;
        let ([reg], size) = self.in_halves([self.as_narrow(value, extension)?], self.ty(value));
        Some((reg, size, extension))
    }

    /// The same where only the second operand is extended.
    pub(super) fn wide_op(&mut self, rows: &'static [Row; 2], a: Value, b: Value) -> Option<Reg> {
        let (b, size, extension) = self.is_used_once(b).then(|| self.extended_half(b))??;
        Some(self.op(&rows[by_sign(extension)], size, (a, b)))
    }

    /// Selects a left shift of an extended vector.
    pub(super) fn long_shift(&mut self, value: Value, count: u32) -> Option<Reg> {
        let (reg, size, extension) =
            (2 * count <= self.ty(value).lane_bits()).then(|| self.extended_half(value))??;
        if count < size.bits() {
            return Some(self.op(&SHLL[by_sign(extension)], size, (reg, count)));
        }
        let zeros = self.splat_constant(Size::BYTES, 0);
        Some(self.op(&ZIP[usize::from(size.full)], Size { full: true, ..size }, (zeros, reg)))
    }

    /// The instruction that halves the lanes of `wide` and does the last step of computing it: its row,
    /// its operand and any count.
    fn narrowing(&self, wide: Value) -> (&'static Row, Value, Option<u32>) {
        let half = self.ty(wide).lane_bits() / 2;
        let shift =
            self.constant_shift(Opcode::LShr, wide).or_else(|| self.constant_shift(Opcode::AShr, wide));
        let capped = self
            .func
            .operands_of(Opcode::UMin, wide)
            .filter(|&[_, cap]| self.func.as_bits(cap) == Some((1 << half) - 1));
        if !self.is_sole(wide) {
            (&XTN, wide, None)
        } else if let Some(inner) = self.unclamped(wide, -1 << (half - 1), (1 << (half - 1)) - 1) {
            (&QXTN[0], inner, None)
        } else if let Some(inner) = self.unclamped(wide, 0, (1 << half) - 1) {
            (&SQXTUN, inner, None)
        } else if let Some([inner, _]) = capped {
            (&QXTN[1], inner, None)
        } else if let Some((inner, count)) = shift.filter(|&(_, count)| count <= half) {
            (&SHRN, inner, Some(count))
        } else {
            let keeps_all = |&[_, mask]: &[Value; 2]| {
                self.func.as_bits(mask).is_some_and(|mask| mask.trailing_ones() >= half)
            };
            (
                &XTN,
                self.func.operands_of(Opcode::And, wide).filter(keeps_all).map_or(wide, |[inner, _]| inner),
                None,
            )
        }
    }

    fn narrow_to_half(
        &mut self,
        (row, wide, count): (&'static Row, Value, Option<u32>),
        lower: Option<Reg>,
    ) -> Reg {
        let size = Size::lanes(Size::of(self.ty(wide)).log - 1, lower.is_some());
        match (lower, count) {
            (None, None) => self.op(row, size, (wide,)),
            (None, Some(count)) => self.op(row, size, (wide, count)),
            (Some(lower), None) => self.op(row, size, (lower, wide)),
            (Some(lower), Some(count)) => self.op(row, size, (lower, wide, count)),
        }
    }

    pub(super) fn truncate(&mut self, value: Value, to: Type) -> Reg {
        let first = self.narrow_to_half(self.narrowing(value), None);
        let logs = Size::of(to).log..Size::of(self.ty(value)).log - 1;
        logs.rev().fold(first, |reg, log| self.op(&XTN, Size::scalar(log), (reg,)))
    }

    /// Selects the concatenation of two halves of a register, if the upper one is narrowed in one step.
    pub(super) fn join_narrowed(&mut self, halves: [Value; 2]) -> Option<Reg> {
        let ty = self.ty(halves[0]);
        let narrowed = |half| {
            let [wide] = self.sole(if ty.is_float() { Opcode::FConvert } else { Opcode::Trunc }, half)?;
            let from = Some(self.ty(wide)).filter(|from| from.bytes() == 16 && ty.bytes() == 8)?;
            Some(if ty.is_float() {
                (Self::float_narrowing(from, ty)?, wide, None)
            } else {
                self.narrowing(wide)
            })
        };
        let (lower, upper) = (narrowed(halves[0]), narrowed(halves[1])?);
        // Taking the even or the odd lanes does both halves at once.
        let parity = |(row, _, count): (&Row, Value, Option<u32>)| {
            (std::ptr::eq(row, &XTN) || count == Some(ty.lane_bits())).then_some(usize::from(count.is_some()))
        };
        if let (Some(lower), Some(odd)) =
            (lower.filter(|&lower| parity(lower) == parity(upper)), parity(upper))
        {
            return Some(self.op(&UZP[odd], Size { full: true, ..Size::of(ty) }, (lower.1, upper.1)));
        }
        let lower = self.reg(halves[0]);
        Some(self.narrow_to_half(upper, Some(lower)))
    }
}
