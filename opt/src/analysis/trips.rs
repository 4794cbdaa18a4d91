//! How many trips a loop makes.

use std::cmp::Ordering;

use hemi_ir::analysis::Loop;
use hemi_ir::{Cursor, Function, Imm, IntCond, Opcode, Type, Value};

use super::evolution::{Evolution, View};
use super::polynomial::Polynomial;
use crate::loops::form::Form;

/// With steps up to this, a 64-bit counter that starts small needs 2^46 trips to wrap, which no run makes.
const LONGEST_STEP: u64 = 1 << 16;

/// The test at the bottom of a loop, whose only exit it is: go on while `counter cond bound`.
#[derive(Clone, Debug)]
pub(crate) struct Trips {
    /// The value of the counter at the first test.
    first: Polynomial,
    counter: Value,
    step: i64,
    cond: IntCond,
    bound: Value,
    /// How far the bound is above the counter at the first test, if that is fixed though neither is.
    distance: Option<i64>,
}

impl Trips {
    /// Analyses the loop that `evolution` covers.
    pub(crate) fn of(func: &Function, form: &Form, evolution: &mut Evolution) -> Option<Trips> {
        let exit = form.only_exit(func, &evolution.flow.loops)?;
        Trips::by_test(func, form, evolution, func[func.terminator(form.latch)?].args[0], exit)
    }

    /// The constant count of a loop that may also end sooner, at another exit or by another term of its test.
    pub(crate) fn at_most(func: &Function, form: &Form, evolution: &mut Evolution) -> Option<u64> {
        let end = func.terminator(form.latch).filter(|&end| func[end].opcode == Opcode::Branch)?;
        let (test, exit) = (func[end].args[0], 1 - form.back_edge);
        if evolution.flow.loops.contains(form.id, func.edges(form.latch)[exit].target) {
            return None;
        }
        let terms =
            func.operands_of(if exit == 0 { Opcode::Or } else { Opcode::And }, test).unwrap_or([test; 2]);
        terms.into_iter().find_map(|term| Trips::by_test(func, form, evolution, term, exit)?.constant(func))
    }

    /// The count if nothing ended the loop but this test, which leaves by the latch's edge `exit`.
    fn by_test(
        func: &Function,
        form: &Form,
        evolution: &mut Evolution,
        test: Value,
        exit: usize,
    ) -> Option<Trips> {
        let (loops, test) = (&evolution.flow.loops, func.def_data(test)?);
        let Imm::IntCond(cond) = test.imm else { return None };
        let cond = if exit == 0 { cond.inverse() } else { cond };
        let (counter, cond, bound) = match loops.is_invariant(form.id, func, test.args[1]) {
            true => (test.args[0], cond, test.args[1]),
            false => (test.args[1], cond.swapped(), test.args[0]),
        };
        let affine = evolution
            .affine(func, counter, View::Wrapping)
            .filter(|_| loops.is_invariant(form.id, func, bound))?;
        let step =
            affine.step.as_constant().filter(|step| (1..=LONGEST_STEP).contains(&step.unsigned_abs()))?;
        let ty = func.ty(counter);
        let towards = if step > 0 { Ordering::Less } else { Ordering::Greater };
        if !affine.is_fixed()
            || !cond.holds(towards)
            || (cond != IntCond::Ne && cond.holds(towards.reverse()))
        {
            return None;
        }

        let view = if cond.is_signed() { View::Signed } else { View::Unsigned };
        let meets_bound = step.abs() == 1 && !cond.holds(Ordering::Equal);
        let cannot_wrap = match ty.bits() {
            64 => {
                let starts_small =
                    affine.start.as_constant().is_some_and(|start| (0..1 << 62).contains(&start)) && step > 0;
                let promised = func.def_data(counter).is_some_and(|data| {
                    data.opcode == Opcode::Add
                        && data.flags.contains(view.promise())
                        && func.params(form.header).contains(&data.args[0])
                });
                cond == IntCond::Ne || ty.is_ptr() || starts_small || promised
            }
            _ => {
                cond != IntCond::Ne
                    && evolution.affine(func, counter, view).is_some_and(|wide| wide.step == affine.step)
            }
        };
        // A bound that is a promised sum of the counter's start cannot have wrapped past it.
        let is_ahead = || {
            let offset = |value| {
                func.def_data(value)
                    .filter(|sum| sum.opcode == Opcode::Add && sum.flags.contains(view.promise()))
            };
            let (end, next) = (offset(bound)?, offset(counter)?);
            let index = func.params(form.header).iter().position(|&param| param == next.args[0])?;
            Some(
                form.first_values(func)[index] == end.args[0]
                    && step > 0
                    && func.as_signed(end.args[1])? >= step.into(),
            )
        };
        let distance = (cond == IntCond::Ne || is_ahead() == Some(true))
            .then(|| {
                evolution.affine(func, bound, View::Wrapping)?.start.plus(-1, &affine.start).as_constant()
            })
            .flatten();
        (meets_bound || cannot_wrap).then_some(Trips {
            first: affine.start,
            counter,
            step,
            cond,
            bound,
            distance,
        })
    }

    /// The values that the count depends on.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = Value> + '_ {
        self.first.atoms().filter_map(|atom| atom.value()).chain([self.bound])
    }

    /// The number of the last trip of the loop `id`, if it is the same throughout a nest. It is right if it is small
    /// and not negative, and if the counter's first value, where that is given too, is far from wrapping.
    pub(crate) fn last_in(
        &self,
        func: &Function,
        id: Loop,
        nest: &mut Evolution,
    ) -> Option<(Polynomial, Option<Polynomial>)> {
        let (ty, latch) = (func.ty(self.bound), Form::of(nest.flow, id).latch);
        let view = if self.cond.is_signed() { View::Signed } else { View::Unsigned };
        let first = match self.first.as_constant() {
            Some(first) if (0..128).contains(&first) => first.into(),
            _ => {
                nest.at_use(func, self.counter, view, latch)?
                    .split_counter(id)
                    .filter(|(_, step)| *step == self.step.into())?
                    .0
            }
        };
        let last = nest.at_use(func, self.bound, view, latch)?.plus(-1, &first).divided_by(self.step)?;
        let last = last.plus(1, &i64::from(self.cond.holds(Ordering::Equal)).into());
        // Unsigned, a negative first value would be a huge one.
        let is_orderly = view == View::Signed
            || ty.bits() < 64
            || ty.is_ptr()
            || self.cond == IntCond::Ne
            || self.step > 0;
        let may_wrap = ty == Type::I64 && self.cond != IntCond::Ne;
        let lowered = if view == View::Unsigned { 1 << 60 } else { 0 };
        (is_orderly && nest.is_fixed(func, &last))
            .then(|| (last, may_wrap.then(|| first.plus(-1, &lowered.into()))))
    }

    /// The count, if it is a constant.
    pub(crate) fn constant(&self, func: &Function) -> Option<u64> {
        let ty = func.ty(self.bound);
        let read = |bits: u128| match self.cond.is_signed() {
            true => hemi_ir::sign_extend(bits, ty.bits()),
            false => (bits & ty.lane_ones()) as i128,
        };
        let gap = match self.distance {
            Some(distance) => read(distance as u128),
            None => read(func.as_bits(self.bound)?) - read(self.first.as_constant()? as u128),
        } * i128::from(self.step.signum());
        let step = u128::from(self.step.unsigned_abs());
        let gap = match self.cond {
            IntCond::Ne => Some(gap as u128 & ty.lane_ones()).filter(|gap| gap % step == 0)?,
            _ => (gap + i128::from(self.cond.holds(Ordering::Equal))).max(0) as u128,
        };
        (gap.div_ceil(step) + 1).try_into().ok().filter(|&count| count < 1 << 62)
    }

    /// Appends the computation of the count, an `i64` of at least 1.
    pub(crate) fn emit(&self, at: &mut Cursor) -> Value {
        let ty = at.ty(self.bound).as_int();
        let ends = [self.first.emit_as(at, ty), at.bitcast(self.bound, ty)];
        let [low, high] = if self.step > 0 { ends } else { [ends[1], ends[0]] };
        let mut gap = if self.cond == IntCond::Ne {
            let gap = at.sub(high, low);
            at.convert(Opcode::ZExt, gap, Type::I64)
        } else {
            let (extension, max, at_most) = match self.cond.is_signed() {
                true => (Opcode::SExt, Opcode::SMax, IntCond::Sle),
                false => (Opcode::ZExt, Opcode::UMax, IntCond::Ule),
            };
            let [low, high] = [low, high].map(|end| at.convert(extension, end, Type::I64));
            let top = at.binary(max, high, low);
            let gap = at.sub(top, low);
            match self.cond.holds(Ordering::Equal) {
                true => {
                    let passes = at.icmp(at_most, low, high);
                    let one_more = at.convert(Opcode::ZExt, passes, Type::I64);
                    at.add(gap, one_more)
                }
                false => gap,
            }
        };
        let step = self.step.unsigned_abs();
        if step > 1 {
            let rounded = at.add(gap, step - 1);
            gap = at.binary(Opcode::UDiv, rounded, step);
        }
        at.add(gap, 1)
    }
}
