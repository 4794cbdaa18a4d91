//! Masks with the V extension.
//!
//! The IR has lane masks, and V has a bit for each lane in `v0`. So `v0` is used as other machines use their
//! flags: each user of a mask is glued to the comparisons that give it. The second operand of `and`, `or`
//! or `xor` goes through `v1`. A lane mask is only built for what needs it as data.

use hemi_ir::{Form, Imm, InstData, IntCond, Opcode, Type, Value};
use smallvec::SmallVec;

use crate::machine::code::{Reg, Traits};
use crate::riscv64::Select;
use crate::riscv64::condition::{FloatTest, as_less};
use crate::riscv64::encoding::Row;
use crate::riscv64::operands::{Arg, ArgList, Args};
use crate::riscv64::setting::{Need, Setting};
use crate::riscv64::table::*;

/// How many operations deep a mask is followed.
const MAX_DEPTH: u32 = 4;

/// The instructions that leave a mask in `v0`. They are appended only once all their operands exist.
#[derive(Default)]
pub(super) struct Mask {
    steps: SmallVec<[(&'static Row, Need, ArgList); 3]>,
    /// Whether they leave its opposite.
    negated: bool,
}

impl Mask {
    fn compare(&mut self, ty: Type, to: i32, (row, a, b): (&'static Row, Reg, Arg)) {
        self.steps.push((row, Need::Exactly(Setting::of(ty)), (to, a, b).list()));
    }

    fn combine(&mut self, ty: Type, row: &'static Row, a: i32, b: i32) {
        self.steps.push((row, Need::Lanes(Setting::of(ty)), (0, a, b).list()));
    }

    fn affirm(&mut self, ty: Type) {
        if std::mem::take(&mut self.negated) {
            self.combine(ty, &VMNAND, 0, 0);
        }
    }
}

impl Select<'_> {
    /// Whether a value is known to be a lane mask that comparisons of this loop give.
    fn is_mask(&self, value: Value, depth: u32) -> bool {
        let Some(data) = self.func.def_data(value).filter(|_| depth > 0 && self.is_in_same_loop(value))
        else {
            return false;
        };
        match (data.opcode, self.without_negation(value)) {
            (_, (inner, true)) => self.is_mask(inner, depth - 1),
            (Opcode::And | Opcode::Or | Opcode::Xor | Opcode::SExt | Opcode::Trunc, _) => {
                data.args.iter().all(|&arg| self.is_mask(arg, depth - 1))
            }
            (opcode, _) => opcode.form() == Form::Compare,
        }
    }

    /// The comparison that gives a mask, if that is one instruction.
    fn as_simple_comparison(&self, mut value: Value) -> Option<&'_ InstData> {
        while let Some([inner]) =
            self.func.operands_of(Opcode::SExt, value).or(self.func.operands_of(Opcode::Trunc, value))
        {
            value = inner;
        }
        self.func.def_data(value).filter(|data| match data.imm {
            Imm::FloatCond(cond) => {
                matches!(FloatTest::of(cond).0, FloatTest::Equal | FloatTest::Less { .. })
            }
            _ => data.opcode == Opcode::ICmp,
        })
    }

    fn mask(&mut self, value: Value, depth: u32) -> Mask {
        let (func, ty, mut mask) = (self.func, self.ty(value), Mask::default());
        let data = func.def_data(value).filter(|_| self.is_mask(value, depth));
        match (data.map(|data| (data.opcode, &data.args[..], data)), self.without_negation(value)) {
            (Some(_), (inner, true)) => {
                mask = self.mask(inner, depth - 1);
                mask.negated ^= true;
            }
            (Some((Opcode::SExt | Opcode::Trunc, &[inner], _)), _) => mask = self.mask(inner, depth - 1),
            (Some((Opcode::ICmp | Opcode::FCmp, _, data)), _) => {
                mask.negated = self.plan_comparison(data, 0, &mut mask)
            }
            (Some((opcode, &[a, b], _)), _)
                if [a, b].iter().any(|&arg| self.as_simple_comparison(arg).is_some()) =>
            {
                let (first, last) = if self.as_simple_comparison(b).is_some() { (a, b) } else { (b, a) };
                let last = self.as_simple_comparison(last).expect("one of the two is").clone();
                mask = self.mask(first, depth - 1);
                let negated = [mask.negated, self.plan_comparison(&last, 1, &mut mask)];
                // `or` is `and` with everything negated.
                let is_or = opcode == Opcode::Or;
                let (row, a, b, flips) = match negated.map(|negated| negated != is_or) {
                    _ if opcode == Opcode::Xor => (&VMXOR, 0, 1, negated[0] != negated[1]),
                    [false, false] => (&VMAND, 0, 1, is_or),
                    [false, true] => (&VMANDN, 0, 1, is_or),
                    [true, false] => (&VMANDN, 1, 0, is_or),
                    [true, true] => (&VMOR, 0, 1, !is_or),
                };
                mask.combine(ty, row, a, b);
                mask.negated = flips;
            }
            _ => mask.compare(ty, 0, (&VMSNE[2], self.reg(value), 0.into())),
        }
        mask
    }

    /// Adds a comparison into `v0` or `v1`, and says whether it gives the opposite.
    fn plan_comparison(&mut self, data: &InstData, to: i32, mask: &mut Mask) -> bool {
        let (ty, swaps) = (self.ty(data.args[0]), self.is_uniform(data.args[0]));
        let (a, b) = if swaps { (data.args[1], data.args[0]) } else { (data.args[0], data.args[1]) };
        let (x, y) = (self.reg(a), self.reg(b));
        let (forms, negated) = match data.imm {
            Imm::IntCond(IntCond::Eq) => (&VMSEQ, false),
            Imm::IntCond(IntCond::Ne) => (&VMSNE, false),
            Imm::IntCond(cond) => {
                let (is_greater, negated) = as_less(if swaps { cond.swapped() } else { cond });
                let forms = [[&VMSLTU, &VMSLT], [&VMSLEU, &VMSLE]][usize::from(is_greater)];
                (forms[usize::from(cond.is_signed())], negated != is_greater)
            }
            Imm::FloatCond(cond) => match FloatTest::of(if swaps { cond.swapped() } else { cond }) {
                (FloatTest::Equal, negated) => (&VMFEQ, negated),
                (FloatTest::Less { or_equal, swapped }, negated) => {
                    let forms =
                        [[&VMFLT, &VMFLE], [&VMFGT, &VMFGE]].map(|forms| forms[usize::from(or_equal)]);
                    if swapped && !self.is_uniform(b) {
                        mask.compare(ty, to, (&forms[0][0], y, x.into()));
                        return negated;
                    }
                    (forms[usize::from(swapped)], negated)
                }
                (FloatTest::Ordered, negated) if a == b => (&VMFEQ, negated),
                (test, negated) => {
                    let (row, logic, [p, q]) = match test {
                        FloatTest::Ordered => (&VMFEQ[0], &VMAND, [x, y]),
                        _ => (&VMFLT[0], &VMOR, [y, x]),
                    };
                    mask.compare(ty, 0, (row, x, p.into()));
                    mask.compare(ty, 1, (row, y, q.into()));
                    mask.combine(ty, logic, 0, 1);
                    return negated;
                }
            },
            _ => unreachable!("`{}` is no comparison", data.opcode),
        };
        let (row, second) = self.with_source(forms, b);
        mask.compare(ty, to, (row, x, second));
        negated
    }

    /// Appends the steps. What is appended next must be glued to them.
    fn set_mask(&mut self, mask: Mask) {
        for (index, (row, need, args)) in mask.steps.into_iter().enumerate() {
            self.effect(row, need, args, if index == 0 { Traits::empty() } else { Traits::GLUED });
        }
    }

    fn merge(&mut self, mask: Mask, ty: Type, if_clear: Reg, (row, if_set): (&'static Row, Arg)) -> Reg {
        self.set_mask(mask);
        self.value(row, Need::Exactly(Setting::of(ty)), ty, (if_clear, if_set), Traits::GLUED)
    }

    pub(super) fn merge_by_comparison(
        &mut self,
        comparison: (&'static Row, Reg, Arg),
        ty: Type,
        if_false: Reg,
        if_true: (&'static Row, Arg),
    ) -> Reg {
        let mut mask = Mask::default();
        mask.compare(ty, 0, comparison);
        self.merge(mask, ty, if_false, if_true)
    }

    /// The form of a merge that suits a vector or a scalar for the lanes that are set, and its operand.
    pub(super) fn merged(&mut self, value: Value) -> (&'static Row, Arg) {
        let is_float = self.computes(self.ty(value)) && self.func.as_bits(value).is_none();
        let scalar = self.with_scalar(if is_float { &VFMERGE } else { &VMERGE }, value);
        scalar.unwrap_or_else(|| (&VMERGE[0], self.reg(value).into()))
    }

    pub(super) fn select_lanes(&mut self, condition: Value, if_true: Value, if_false: Value) -> Reg {
        let mask = self.mask(condition, MAX_DEPTH);
        let (if_set, if_clear) = if mask.negated { (if_false, if_true) } else { (if_true, if_false) };
        let (if_clear, if_set) = (self.reg(if_clear), self.merged(if_set));
        self.merge(mask, self.ty(if_true), if_clear, if_set)
    }

    /// A number in the lanes where the mask holds, or with `false` where it does not, and `other` in the rest.
    fn fill_where(&mut self, mask: Mask, holds: bool, ty: Type, number: i64, other: Reg) -> Reg {
        if mask.negated != holds {
            return self.merge(mask, ty, other, (&VMERGE[2], number.into()));
        }
        let filler = self.splat_constant(ty, number);
        self.merge(mask, ty, filler, (&VMERGE[0], other.into()))
    }

    /// The lane mask that a comparison gives.
    pub(super) fn lane_mask(&mut self, value: Value) -> Reg {
        let (ty, mask) = (self.ty(value), self.mask(value, 1));
        let rest = self.splat_constant(ty, -i64::from(mask.negated));
        let number = Arg::Number(-i64::from(!mask.negated));
        self.merge(mask, ty, rest, (&VMERGE[2], number))
    }

    /// An `and` or an `or` with a mask, as a merge.
    pub(super) fn logic_by_mask(&mut self, opcode: Opcode, a: Value, b: Value) -> Option<Reg> {
        let is_mask = |&(mask, _): &(Value, Value)| self.is_mask(mask, MAX_DEPTH) && self.is_used_once(mask);
        let (mask, other) = [(a, b), (b, a)].into_iter().find(is_mask)?;
        let (mask, other, is_or) = (self.mask(mask, MAX_DEPTH), self.reg(other), opcode == Opcode::Or);
        Some(self.fill_where(mask, is_or, self.ty(a), -i64::from(is_or), other))
    }

    /// Leaves a mask in `v0`. What is appended next must be glued to it.
    fn set_lanes(&mut self, value: Value) {
        let mut mask = self.mask(value, MAX_DEPTH);
        mask.affirm(self.ty(value));
        self.set_mask(mask);
    }

    pub(super) fn mask_bits(&mut self, value: Value) -> Reg {
        self.set_lanes(value);
        let need = Need::Exactly(Setting::of(Type::I32.with_lanes(4)));
        let bits = self.value(&VMV_OUT, need, Type::I64, (0,), Traits::GLUED);
        self.extend_reg(bits, self.ty(value).lanes() as u32, false)
    }

    pub(super) fn masked_load(&mut self, ty: Type, pointer: Value, mask: Value, is_volatile: bool) -> Reg {
        let (address, zero, setting) = (self.reg(pointer), self.splat_constant(ty, 0), Setting::of(ty));
        self.set_lanes(mask);
        let traits = Traits::GLUED | if is_volatile { Traits::BARRIER } else { Traits::READS };
        let row = &VLOAD_MASKED[ty.lane_bytes().ilog2() as usize];
        let loaded = self.value(row, Need::Lanes(setting), ty, (address,), traits);
        self.value(&VMERGE[0], Need::Exactly(setting), ty, (zero, loaded), Traits::GLUED)
    }

    pub(in crate::riscv64) fn masked_store(&mut self, pointer: Value, value: Value, mask: Value) {
        let (ty, operands) = (self.ty(value), (self.reg(value), self.reg(pointer)));
        self.set_lanes(mask);
        let row = &VSTORE_MASKED[ty.lane_bytes().ilog2() as usize];
        self.effect(row, Need::Lanes(Setting::of(ty)), operands, Traits::GLUED | Traits::WRITES);
    }
}
