//! The part of a nest that computes one value for an element of C, so that other loops can compute it again.

use hemi_ir::{Block, Cursor, Function, Inst, Opcode, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::grid::Grid;
use super::nest::{Miss, Nest};
use super::product::Trace;
use crate::analysis::alias::Aliases;
use crate::copy::Copier;

#[derive(Clone)]
enum Step {
    /// A counter.
    Counter(Value, Grid),
    Load(Inst, Grid),
    /// A value that equals an earlier one.
    Same(Value, Value),
    Other(Inst),
}

#[derive(Clone)]
pub(super) struct Slice {
    pub(super) root: Value,
    sum: Value,
    steps: Vec<Step>,
    pub(super) uses_sum: bool,
}

impl Slice {
    /// The slice of `root`, as `block` sees it.
    pub(super) fn new(
        func: &Function,
        nest: &mut Nest,
        aliases: &Aliases,
        trace: &Trace,
        root: Value,
        block: Block,
    ) -> Result<Slice, Miss> {
        const CARRIED: Miss = "an element depends on what another leaves";
        let loops = &nest.flow.loops;
        let (mut uses_sum, mut seen, mut pending) = (false, FxHashSet::default(), vec![(root, block)]);
        let (mut leaves, mut by_inst, mut aliases_of) = (Vec::new(), FxHashMap::default(), Vec::new());
        while let Some((used, block)) = pending.pop() {
            let value = nest.resolve(used);
            if value != used {
                aliases_of.push((used, value));
            }
            let Some(home) = func.def_block(value).filter(|_| !nest.is_invariant(func, value)) else {
                continue;
            };
            if value == trace.sum {
                // After a loop over the elements, it is the last element's sum.
                if nest.loops.iter().any(|&id| id != trace.depth && !loops.contains(id, block)) {
                    return Err(CARRIED);
                }
                uses_sum = true;
                continue;
            }
            // Otherwise it would be the last trip's value.
            if loops.contains(trace.depth, home)
                || !loops.innermost(home).is_some_and(|id| loops.contains(id, block))
            {
                return Err(CARRIED);
            }
            if !seen.insert(value) {
                continue;
            }
            let Some(inst) = func.def_inst(value) else {
                leaves.push(Step::Counter(value, nest.grid(func, value, home).ok_or(CARRIED)?));
                continue;
            };
            let step = match trace.loads.get(&inst) {
                Some(&Some(stored)) => {
                    pending.push(stored);
                    Step::Same(value, stored.0)
                }
                Some(None) => Step::Load(inst, trace.c.clone()),
                None if func[inst].opcode == Opcode::Load => trace
                    .add_read(func, nest, aliases, inst)?
                    .map_or(Step::Other(inst), |grid| Step::Load(inst, grid)),
                None => Step::Other(inst),
            };
            if let Step::Other(_) = step {
                pending.extend(func[inst].args.iter().map(|&arg| (arg, home)));
            }
            by_inst.insert(inst, step);
        }

        // A parameter that the path settles is named right after the value that it stands for.
        let mut steps = leaves;
        let is_made_later = |value: Value| {
            value != trace.sum && func.def_inst(value).is_some_and(|inst| by_inst.contains_key(&inst))
        };
        let (later, at_once): (Vec<_>, Vec<_>) =
            aliases_of.into_iter().partition(|&(_, value)| is_made_later(value));
        steps.extend(at_once.into_iter().map(|(used, value)| Step::Same(used, value)));
        for inst in &nest.path {
            steps.extend(by_inst.remove(inst));
            steps.extend(
                later
                    .iter()
                    .filter(|(_, value)| func.def_inst(*value) == Some(*inst))
                    .map(|&(used, value)| Step::Same(used, value)),
            );
        }
        Ok(Slice { root, sum: trace.sum, steps, uses_sum })
    }

    /// The value that another only passes on.
    pub(super) fn source(&self, mut value: Value) -> Value {
        for step in self.steps.iter().rev() {
            if let Step::Same(copy, original) = *step
                && copy == value
            {
                value = original;
            }
        }
        value
    }

    pub(super) fn is_sum(&self, value: Value) -> bool {
        self.source(value) == self.sum
    }

    /// Whether it is what C held before the nest.
    pub(super) fn is_first_content(&self, func: &Function, trace: &Trace) -> bool {
        func.def_inst(self.source(self.root)).is_some_and(|inst| trace.loads.get(&inst) == Some(&None))
    }

    pub(super) fn moves_along(&self, axis: usize) -> bool {
        self.steps.iter().any(
            |step| matches!(step, Step::Counter(_, grid) | Step::Load(_, grid) if grid.moves_along(axis)),
        )
    }

    /// Appends its computation after so many trips along each axis.
    pub(super) fn emit(&self, at: &mut Cursor, trips: [Value; 3], sum: Option<Value>) -> Value {
        let mut copier = Copier::default();
        sum.into_iter().for_each(|sum| copier.set(self.sum, sum));
        for step in &self.steps {
            match *step {
                Step::Counter(value, ref grid) => copier.set(value, grid.emit(at, trips, at.ty(value))),
                Step::Load(inst, ref grid) => {
                    let address = grid.emit(at, trips, hemi_ir::Type::PTR);
                    let copy = copier.inst(at.func, at.block, inst);
                    at.func[copy].args[0] = address;
                }
                Step::Same(value, original) => {
                    let copy = copier.value(at.func, original);
                    copier.set(value, copy);
                }
                Step::Other(inst) => _ = copier.inst(at.func, at.block, inst),
            }
        }
        copier.value(at.func, self.root)
    }
}
