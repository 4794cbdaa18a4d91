//! Finds the values that follow a quotient or remainder of the counter, and so repeat over runs of trips.

use hemi_ir::{Opcode, Value};

use super::subject::Variance;
use super::widen::Widener;

impl Widener<'_, '_> {
    /// Whether a value, like `i / 16`, is the same on each run of `run` trips that starts at a multiple of their number.
    pub(super) fn is_steady(&mut self, value: Value, run: usize, depth: u32) -> bool {
        let (func, trips) = (self.func, run as u64);
        let Some(&variance) = self.subject.variance.get(&value) else { return true };
        let Some(data) = func.def_data(value).filter(|_| variance == Variance::Indexed && depth > 0) else {
            return false;
        };
        let drops_trip = |count: u128| {
            trips.is_power_of_two() && (trips.ilog2()..func.ty(value).bits()).any(|bits| count == bits.into())
        };
        if matches!(data.opcode, Opcode::LShr | Opcode::AShr)
            && func.as_bits(data.args[1]).is_some_and(drops_trip)
        {
            return self.counts_from_multiple(data.args[0], run);
        }
        data.args.iter().all(|&arg| self.is_steady(arg, run, depth - 1))
    }

    /// Whether a value counts the trips, from a multiple of `run` on.
    fn counts_from_multiple(&mut self, value: Value, run: usize) -> bool {
        let starts_well = |start: i64| (start as u64).is_multiple_of(run as u64);
        self.closed_form(value).is_some_and(|counter| {
            counter.step.as_constant() == Some(1) && counter.start.as_constant().is_some_and(starts_well)
        })
    }

    /// A value like `i % 8` as a constant, in a step that starts at a multiple of its trips anyway.
    pub(super) fn periodic(&mut self, value: Value) -> Option<Value> {
        let [counter, mask] =
            self.func.operands_of(Opcode::And, value).filter(|_| self.starts_at_multiple)?;
        let mask = self.func.as_bits(mask).filter(|&mask| mask < self.trips as u128)?;
        let (ty, trips) = (self.widened(self.func.ty(value)), 0..self.trips as u128);
        self.counts_from_multiple(counter, self.trips)
            .then(|| self.step.body.vector_constant(ty, trips.map(|trip| trip & mask)))
    }

    /// A power of two of trips after which a value like `i % 4` repeats.
    pub(super) fn period(&mut self, value: Value, depth: u32) -> Option<usize> {
        let func = self.func;
        let Some(&variance) = self.subject.variance.get(&value) else { return Some(1) };
        let data = func.def_data(value).filter(|_| variance == Variance::Indexed && depth > 0)?;
        if let (Opcode::And, &[counter, mask]) = (data.opcode, &data.args[..])
            && let Some(mask) = func.as_bits(mask).filter(|&mask| mask < self.trips as u128)
            && self.closed_form(counter).is_some()
        {
            return Some((mask as usize + 1).next_power_of_two());
        }
        data.args.iter().try_fold(1, |longest, &arg| Some(self.period(arg, depth - 1)?.max(longest)))
    }

    /// By how much an address grows from one run of a step to the next, if that is constant.
    pub(super) fn step_of_runs(&mut self, value: Value, run: usize, depth: u32) -> Option<i64> {
        let func = self.func;
        if !self.subject.variance.contains_key(&value) {
            return Some(0);
        }
        let data = func.def_data(value).filter(|_| depth > 0)?;
        let mut step = |operand| self.step_of_runs(operand, run, depth - 1);
        match (data.opcode, &data.args[..]) {
            (Opcode::PtrAdd | Opcode::Add, &[a, b]) => step(a)?.checked_add(step(b)?),
            (Opcode::Mul, &[a, factor]) => step(a)?.checked_mul(func.as_signed(factor)?.try_into().ok()?),
            (Opcode::Shl, &[a, count]) => step(a)?.checked_mul(1 << func.as_bits(count).filter(|&n| n < 32)?),
            (Opcode::SExt | Opcode::ZExt, &[narrow]) => self.counts_runs(narrow, run).then_some(1),
            _ => self.counts_runs(value, run).then_some(1),
        }
    }

    /// Whether a value is the counter divided by `run`. A counter that starts at a multiple wraps only between steps.
    fn counts_runs(&mut self, value: Value, run: usize) -> bool {
        let func = self.func;
        let shift = func.operands_of(Opcode::LShr, value).or(func.operands_of(Opcode::AShr, value));
        shift.is_some_and(|[counter, count]| {
            func.as_bits(count) == Some(run.ilog2().into()) && self.counts_from_multiple(counter, self.trips)
        })
    }
}
