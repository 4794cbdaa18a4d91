//! Three nested loops as a box of trips: the one path through them, their counts, and addresses over the box.

use hemi_ir::analysis::Loop;
use hemi_ir::{Block, Function, Imm, Inst, InstData, IntCond, Opcode, Value};

use super::checks::Checks;
use super::grid::Grid;
use crate::analysis::evolution::{Evolution, View};
use crate::analysis::polynomial::Polynomial;
use crate::analysis::trips::Trips;
use crate::context::Flow;
use crate::loops::form::Form;

/// Why a nest is left alone.
pub(super) type Miss = &'static str;

pub(super) struct Nest<'a> {
    pub(super) flow: &'a Flow,
    evolution: Evolution<'a>,
    /// The three loops, the outermost first. Their positions are the *axes*.
    pub(super) loops: [Loop; 3],
    /// The axis of the other loops within the outermost, once it is known.
    side_axis: Option<usize>,
    /// The instructions that run if every inner loop is entered, in order.
    pub(super) path: Vec<Inst>,
    /// What the path and the addresses rest on.
    pub(super) checks: Checks,
}

impl<'a> Nest<'a> {
    pub(super) fn new(func: &Function, flow: &'a Flow, loops: [Loop; 3]) -> Result<Nest<'a>, Miss> {
        let evolution = Evolution::for_nest(flow, loops[0]);
        let mut nest =
            Nest { flow, evolution, loops, side_axis: None, path: Vec::new(), checks: Checks::default() };
        let guards = nest.walk(func)?;
        for id in
            [loops[2]].into_iter().chain(flow.loops[loops[0]].children.iter().copied()).chain([loops[0]])
        {
            nest.count_trips(func, id)
                .ok_or("a loop's count is not the same, and known, throughout the nest")?;
        }
        for (block, holds) in guards {
            nest.assume(func, block, holds).ok_or("an inner loop runs under a condition that changes")?;
        }
        Ok(nest)
    }

    /// Finds the path. Gives the blocks whose branches may skip an inner loop, with the outcome that does not.
    fn walk(&mut self, func: &Function) -> Result<Vec<(Block, bool)>, Miss> {
        const BRANCHES: Miss = "it has other branches than its loops'";
        let Flow { cfg, dominators, loops } = self.flow;
        let (mut block, mut guards) = (loops[self.loops[0]].header, Vec::new());
        loop {
            self.path.extend(func.body(block));
            let form = Form::of(self.flow, loops.innermost(block).ok_or(BRANCHES)?);
            let leads_inwards = |edge: &hemi_ir::Edge| {
                let reaches = |&inner: &Loop| dominators.dominates(edge.target, loops[inner].header);
                cfg.preds(edge.target).len() == 1 && loops[form.id].children.iter().any(reaches)
            };
            let edge = match func.terminator(block).map(|end| func[end].opcode) {
                _ if block == form.latch => form.only_exit(func, loops).ok_or("a loop can end early")?,
                Some(Opcode::Jump) => 0,
                Some(Opcode::Branch) => {
                    let edge = func.edges(block).iter().position(leads_inwards).ok_or(BRANCHES)?;
                    guards.push((block, edge == 0));
                    edge
                }
                _ => return Err(BRANCHES),
            };
            if block == form.latch && form.id == self.loops[0] {
                return Ok(guards);
            }
            let edge = &func.edges(block)[edge];
            if cfg.position(edge.target) <= cfg.position(block) || !loops.contains(self.loops[0], edge.target)
            {
                return Err(BRANCHES);
            }
            if loops.headed_by(edge.target).is_none() {
                for (&param, &arg) in func.params(edge.target).iter().zip(&edge.args) {
                    self.evolution.same.insert(param, self.resolve(arg));
                }
            }
            block = edge.target;
        }
    }

    /// What a value is on the path.
    pub(super) fn resolve(&self, value: Value) -> Value {
        self.evolution.same.get(&value).copied().unwrap_or(value)
    }

    pub(super) fn is_invariant(&self, func: &Function, value: Value) -> bool {
        self.flow.loops.is_invariant(self.loops[0], func, value)
    }

    fn count_trips(&mut self, func: &Function, id: Loop) -> Option<()> {
        let trips = Trips::of(func, &Form::of(self.flow, id), &mut Evolution::new(self.flow, id))?;
        let (last, first) = trips.last_in(func, id, &mut self.evolution)?;
        self.checks.add_count(last.clone());
        self.checks.small.extend(first);
        self.evolution.set_last_trip(id, last);
        Some(())
    }

    fn assume(&mut self, func: &Function, block: Block, holds: bool) -> Option<()> {
        let condition = func[func.terminator(block)?].args[0];
        // Comparisons are not hoisted, as they are cheapest beside their branch.
        let is_fixed = |test: &InstData| {
            test.opcode == Opcode::ICmp && test.args.iter().all(|&arg| self.is_invariant(func, arg))
        };
        if self.is_invariant(func, condition) || func.def_data(condition).is_some_and(is_fixed) {
            self.checks.conditions.push((condition, holds));
            return Some(());
        }
        // The ends of a row move with the outer loops, but keep their distance.
        let test = func.def_data(condition).filter(|test| func.ty(test.args[0]).is_ptr())?;
        let Imm::IntCond(cond) = test.imm else { return None };
        let [a, b] = [0, 1].map(|side| self.evolution.at_use(func, test.args[side], View::Wrapping, block));
        let distance = a?.plus(-1, &b?);
        let cond = if holds { cond } else { cond.inverse() };
        let signed = IntCond::ALL.iter().find(|other| other.is_signed() && other.unsigned() == cond);
        self.evolution
            .is_fixed(func, &distance)
            .then(|| self.checks.signs.push((distance, *signed.unwrap_or(&cond))))
    }

    /// The number of the last trip along an axis.
    pub(super) fn last_trip(&self, axis: usize) -> &Polynomial {
        &self.evolution.last_trips[&self.loops[axis]]
    }

    /// Takes the loops beside the middle one to run along an axis, if they make as many trips.
    pub(super) fn align_side_loops(&mut self, axis: usize) -> Result<(), Miss> {
        self.side_axis = Some(axis);
        let is_alike =
            |id: &Loop| *id == self.loops[1] || self.evolution.last_trips[id] == *self.last_trip(axis);
        let all_alike = self.flow.loops[self.loops[0]].children.iter().all(is_alike);
        if all_alike { Ok(()) } else { Err("it holds another loop, over other elements") }
    }

    /// An integer or address, as a block sees it, if it is linear in each axis.
    pub(super) fn grid(&mut self, func: &Function, value: Value, block: Block) -> Option<Grid> {
        let polynomial = self.evolution.at_use(func, value, View::Wrapping, block)?;
        self.as_grid(func, polynomial)
    }

    fn as_grid(&self, func: &Function, mut base: Polynomial) -> Option<Grid> {
        let mut steps = <[Polynomial; 3]>::default();
        let sides = self.flow.loops[self.loops[0]].children.iter().filter(|&&id| id != self.loops[1]);
        for (axis, &id) in
            self.loops.iter().enumerate().chain(sides.filter_map(|id| Some((self.side_axis?, id))))
        {
            let step;
            (base, step) = base.split_counter(id)?;
            steps[axis] = steps[axis].plus(1, &step);
        }
        let is_fixed = steps.iter().chain([&base]).all(|part| self.evolution.is_fixed(func, part));
        is_fixed.then_some(Grid { base, steps })
    }

    /// The checks, with those of the narrow numbers that were taken not to wrap.
    pub(super) fn finish(mut self, func: &Function) -> Option<Checks> {
        for assumption in self.evolution.assumed.take().unwrap_or_default() {
            let whole = assumption.affine.whole(self.loops[0]);
            let grid = self.as_grid(func, whole)?;
            self.checks.ranges.push((grid, assumption.least..assumption.least + (1 << 32)));
        }
        for first in std::mem::take(&mut self.checks.small) {
            let grid = self.as_grid(func, first)?;
            self.checks.ranges.push((grid, -(1 << 60)..1 << 60));
        }
        Some(self.checks)
    }
}
