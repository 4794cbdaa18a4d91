//! How many trips may run together, and what must be checked at run time for that.
//!
//! Vector code runs an access for all its trips before the next access for any. That is wrong only
//! if a later access of an earlier trip overlaps an earlier access of a later one, and one writes.

use hemi_ir::{Cursor, Function, IntCond, Opcode, Type, Value};

use super::subject::{Access, Subject};
use crate::analysis::alias::Aliases;
use crate::analysis::evolution::{Affine, Assumption, Evolution};
use crate::analysis::polynomial::Polynomial;
use crate::analysis::recurrences::induction_after;
use crate::analysis::trips::Trips;
use crate::loops::form::Form;

/// No more trips than these run together.
const MOST_LANES: usize = 256;
const MOST_CHECKS: usize = 16;

pub(super) struct Dependence {
    pub(super) most_lanes: usize,
    /// Whether running a trip again changes nothing: no load reads what the loop writes.
    pub(super) is_repeatable: bool,
    pub(super) checks: Checks,
}

/// What must hold at run time.
#[derive(Default)]
pub(super) struct Checks {
    distances: Vec<Distance>,
    /// Pairs of extents that must be disjoint.
    extents: Vec<[Extent; 2]>,
    /// The counts of the inner loops that extents depend on.
    inner_trips: Vec<Trips>,
    assumptions: Vec<Assumption>,
}

/// Two accesses with one constant step. Overlap within a trip, as when an array is updated in place, is fine.
struct Distance {
    /// The variable part of the later access's address, less the earlier one's.
    gap: Polynomial,
    step: i64,
    /// The gaps, both ends excluded, at which they overlap within a trip.
    overlap: (i64, i64),
}

/// All the bytes that accesses with one base touch.
#[derive(PartialEq)]
struct Extent {
    base: Polynomial,
    /// The step of the vectorized loop, and then of each inner one.
    steps: Vec<Polynomial>,
    bytes: (i64, i64),
}

impl Dependence {
    pub(super) fn new(
        func: &Function,
        subject: &Subject,
        aliases: &Aliases,
    ) -> Result<Dependence, &'static str> {
        let mut dependence =
            Dependence { most_lanes: MOST_LANES, is_repeatable: true, checks: Checks::default() };
        dependence.checks.assumptions.clone_from(&subject.assumptions);
        for (later, b) in subject.accesses.iter().enumerate() {
            for (earlier, a) in subject.accesses[..=later].iter().enumerate() {
                // The lanes of one store are written in order, but an inner loop interleaves them.
                let needs_test =
                    (a.is_store || b.is_store) && (earlier != later || is_in_inner_loop(func, subject, a));
                if needs_test && aliases.may_share(func, a.location, b.location) {
                    let is_reordered = subject.position(earlier) > subject.position(later);
                    let is_interleaved =
                        is_in_inner_loop(func, subject, a) && is_in_inner_loop(func, subject, b);
                    dependence.test(
                        func,
                        subject,
                        if is_reordered { [b, a] } else { [a, b] },
                        is_reordered,
                        is_interleaved,
                    )?;
                }
            }
        }
        if !dependence.is_repeatable
            && subject.counted.reductions().any(|reduction| reduction.is_ordered_at_zero)
        {
            return Err("which zero a float search finds depends on its order");
        }
        match dependence.checks.distances.len() + dependence.checks.extents.len() {
            _ if dependence.most_lanes < 2 => Err("each trip touches memory that the one before touched"),
            ..=MOST_CHECKS => Ok(dependence),
            _ => Err("too many of its pointers may overlap"),
        }
    }

    /// Tests two accesses, in the order in which vector code runs them.
    fn test(
        &mut self,
        func: &Function,
        subject: &Subject,
        [a, b]: [&Access; 2],
        is_reordered: bool,
        is_interleaved: bool,
    ) -> Result<(), &'static str> {
        let (Some(first), Some(second)) = (&a.address, &b.address) else {
            return Err("it may write memory that it reaches through an unknown address");
        };
        let (gap, constant) = second.start.plus(-1, &first.start).split_constant();
        let overlap = (
            (-i64::from(b.ty.bytes())).wrapping_sub(constant),
            i64::from(a.ty.bytes()).wrapping_sub(constant),
        );
        let step = first.step.as_constant().filter(|step| {
            first.step == second.step && step.unsigned_abs().max(constant.unsigned_abs()) < 1 << 40
        });
        let reads = !(a.is_store && b.is_store);
        match step.filter(|_| first.is_fixed() && second.is_fixed()) {
            Some(step) if gap.as_constant().is_some() => {
                // The second access, `trips` trips earlier, lies `step * trips` lower.
                let collides = |trips: i64| overlap.0 < -step * trips && -step * trips < overlap.1;
                let is_hazard = |&trips: &usize| {
                    collides(trips as i64) || (is_interleaved && trips > 0 && collides(-(trips as i64)))
                };
                self.most_lanes =
                    (usize::from(!is_reordered)..self.most_lanes).find(is_hazard).unwrap_or(self.most_lanes);
                // The first trip that lies above the overlap's lower end is the only one that could be in it.
                let nearest =
                    if step == 0 { 0 } else { -step.signum() * (overlap.0.div_euclid(step.abs()) + 1) };
                self.is_repeatable &= !reads || !collides(nearest);
            }
            Some(step) if step != 0 && !is_reordered && !is_interleaved => {
                self.is_repeatable &= !reads;
                match self.checks.distances.iter_mut().find(|known| (&known.gap, known.step) == (&gap, step))
                {
                    Some(known) => {
                        known.overlap = (known.overlap.0.min(overlap.0), known.overlap.1.max(overlap.1))
                    }
                    None => self.checks.distances.push(Distance { gap, step, overlap }),
                }
            }
            _ => {
                let pair = [
                    self.checks.extent(func, subject, a, first)?,
                    self.checks.extent(func, subject, b, second)?,
                ];
                if (&pair[0].base, pair[0].steps.len()) == (&pair[1].base, pair[1].steps.len())
                    && gap.as_constant() == Some(0)
                    && constant == 0
                {
                    return Err("its trips may touch the same memory");
                }
                self.checks.add_extents(pair);
            }
        }
        Ok(())
    }
}

fn is_in_inner_loop(func: &Function, subject: &Subject, access: &Access) -> bool {
    subject.flow.loops.innermost(func.inst_block(access.inst)) != Some(subject.counted.form.id)
}

impl Checks {
    pub(super) fn count(&self) -> usize {
        self.distances.len() + self.extents.len()
    }

    /// Whether two parts of one array must be apart. Often they are not, and the loop itself does all the work.
    pub(super) fn are_doubtful(&self, func: &Function) -> bool {
        self.extents
            .iter()
            .any(|[a, b]| a.base.pointer(func).is_some_and(|array| b.base.pointer(func) == Some(array)))
    }

    fn extent(
        &mut self,
        func: &Function,
        subject: &Subject,
        access: &Access,
        address: &Affine,
    ) -> Result<Extent, &'static str> {
        const UNBOUNDED: &str = "its pointers may overlap, and their ranges are not known beforehand";
        let (flow, scope) = (subject.flow, subject.counted.form.id);
        let (mut start, mut steps) = (address.start.clone(), vec![address.step.clone()]);
        for (index, &inner) in flow.loops[scope].children.iter().enumerate() {
            let step;
            (start, step) = start.split_counter(inner).ok_or(UNBOUNDED)?;
            steps.push(step);
            if index == self.inner_trips.len() {
                let trips = Trips::of(func, &Form::of(flow, inner), &mut Evolution::new(flow, inner));
                let is_known =
                    |trips: &Trips| trips.inputs().all(|input| flow.loops.is_invariant(scope, func, input));
                self.inner_trips.push(trips.filter(is_known).ok_or(UNBOUNDED)?);
            }
        }
        let (base, offset) = start.split_constant();
        Ok(Extent {
            base,
            steps,
            bytes: (offset, offset.checked_add(access.ty.bytes().into()).ok_or(UNBOUNDED)?),
        })
    }

    fn add_extents(&mut self, mut pair: [Extent; 2]) {
        let is_like = |a: &Extent, b: &Extent| (&a.base, &a.steps) == (&b.base, &b.steps);
        for known in self.extents.iter_mut().filter(|known| !is_like(&known[0], &known[1])) {
            if is_like(&known[0], &pair[1]) {
                pair.swap(0, 1);
            }
            if is_like(&known[0], &pair[0]) && is_like(&known[1], &pair[1]) {
                for (known, new) in known.iter_mut().zip(pair) {
                    known.bytes = (known.bytes.0.min(new.bytes.0), known.bytes.1.max(new.bytes.1));
                }
                return;
            }
        }
        self.extents.push(pair);
    }

    /// Appends the test of whether `lanes` of the loop's `trips` may run together, unless they always may.
    pub(super) fn emit(&self, at: &mut Cursor, trips: Value, lanes: usize) -> Option<Value> {
        let mut conditions = Vec::new();
        for Distance { gap, step, overlap } in &self.distances {
            let reach = [*step, step * (lanes as i64 - 1)];
            let (low, high) = (overlap.0 + reach[0].min(reach[1]) + 1, overlap.1 + reach[0].max(reach[1]));
            let above_low = gap.plus(-1, &low.into()).emit(at);
            conditions.push(at.icmp(IntCond::Uge, above_low, high - low));
        }
        for Assumption { affine, least } in &self.assumptions {
            let (first, last_trip) = (affine.start.plus(-1, &(*least).into()).emit(at), at.sub(trips, 1));
            let last = induction_after(at, first, &affine.step, last_trip);
            let both = at.or(first, last);
            conditions.push(at.icmp(IntCond::Ule, both, u32::MAX));
        }
        let mut counts = vec![trips];
        counts.extend(self.inner_trips.iter().map(|trips| trips.emit(at)));
        for pair in &self.extents {
            let [a, b] = pair.each_ref().map(|extent| extent.emit(at, &counts));
            let (below, above) = (at.icmp(IntCond::Ule, a.1, b.0), at.icmp(IntCond::Ule, b.1, a.0));
            conditions.push(at.or(below, above));
        }
        conditions.into_iter().reduce(|all, next| at.and(all, next))
    }
}

impl Extent {
    /// Appends its first address, and the one after its last byte.
    fn emit(&self, at: &mut Cursor, counts: &[Value]) -> (Value, Value) {
        let base = self.base.emit_as(at, Type::PTR);
        let (mut low, mut high) = (at.ptradd(base, self.bytes.0), at.ptradd(base, self.bytes.1));
        for (step, &count) in self.steps.iter().zip(counts) {
            let (amount, last) = (step.emit(at), at.sub(count, 1));
            let reach = at.mul(last, amount);
            let [down, up] = match step.as_constant() {
                Some(step) => {
                    [step < 0, step > 0].map(|moves| if moves { reach } else { at.func.int(Type::I64, 0) })
                }
                None => [Opcode::SMin, Opcode::SMax].map(|opcode| at.binary(opcode, reach, 0)),
            };
            (low, high) = (at.ptradd(low, down), at.ptradd(high, up));
        }
        (low, high)
    }
}
