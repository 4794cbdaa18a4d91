//! Replaces a loop of a few trips, whose number or limit is known, by so many copies of its body.

use hemi_ir::{Function, Inst, Opcode, ValueDef};

use super::form::{self, Form};
use crate::analysis::evolution::{Evolution, View};
use crate::analysis::recurrences::{self, Recurrence};
use crate::analysis::trips::Trips;
use crate::context::{Changed, Context, Flow};
use crate::copy::{Copier, Redefinitions};
use crate::{RemarkKind, edit};

/// The most instructions that a loop grows into.
const LARGEST_RESULT: u64 = 320;
/// A longer loop is left to the vectorizer at first, unless it indexes a slot, which unrolling would promote.
const MOST_EARLY_TRIPS: u64 = 12;
const MOST_TRIPS: u64 = 32;
/// A reduction of so many trips may be left to the vectorizer too.
const LEAST_VECTOR_TRIPS: u64 = 8;

pub(crate) fn run_early(func: &mut Function, cx: &mut Context) -> Changed {
    unroll_loops(func, cx, true)
}

pub(crate) fn run(func: &mut Function, cx: &mut Context) -> Changed {
    unroll_loops(func, cx, false)
}

fn unroll_loops(func: &mut Function, cx: &mut Context, is_early: bool) -> Changed {
    let flow = form::prepare(func, cx);
    let mut chosen = Vec::new();
    for form in Form::innermost(&flow) {
        let evolution = &mut Evolution::new(&flow, form.id);
        let exact = Trips::of(func, &form, evolution).map(|trips| trips.constant(func));
        let may_end_sooner = exact.is_none();
        // Once such a loop is unrolled, masks can stand for its exits in the loop around it.
        let only_computes = || body(func, &flow, form).all(|inst| func.is_speculatable(inst));
        let calls = || body(func, &flow, form).any(|inst| func[inst].opcode == Opcode::Call);
        let is_due =
            || if is_early { flow.loops[form.id].parent.is_some() && only_computes() } else { !calls() };
        let bound = || is_due().then(|| Trips::at_most(func, &form, evolution))?;
        let Some(trips) = exact.unwrap_or_else(bound) else { continue };
        let blocks = &flow.loops[form.id].blocks;
        // The counter and the test fold away.
        let size =
            blocks.iter().map(|&block| func.insts(block).len() as u64).sum::<u64>().saturating_sub(3).max(1);
        let indexes_slot = blocks
            .iter()
            .flat_map(|&block| func.uses(block))
            .any(|used| matches!(func.def(used), ValueDef::Slot(_)));
        let most_trips =
            if is_early && !indexes_slot && !may_end_sooner { MOST_EARLY_TRIPS } else { MOST_TRIPS };
        let waits = || {
            is_early
                && !indexes_slot
                && !may_end_sooner
                && trips >= LEAST_VECTOR_TRIPS
                && sums_own_row(func, &flow, form, trips)
        };
        if trips == 1
            || (trips <= most_trips
                && trips * size <= LARGEST_RESULT
                && !func.is_cold(form.header)
                && !waits())
        {
            cx.remark(RemarkKind::Applied, form.loc(func), || format!("unrolled all {trips} trips"));
            chosen.push((form, trips, may_end_sooner));
        }
    }
    let mut redefinitions = Redefinitions::default();
    for &(form, trips, may_end_sooner) in &chosen {
        unroll(func, &flow, form, trips, may_end_sooner.then_some(&mut redefinitions));
    }
    redefinitions.repair(func);
    Changed::Flow.when(!chosen.is_empty())
}

fn body<'a>(func: &'a Function, flow: &'a Flow, form: Form) -> impl Iterator<Item = Inst> + 'a {
    flow.loops[form.id].blocks.iter().flat_map(|&block| func.body(block)).copied()
}

/// Whether a loop only reduces adjacent elements, of which the next trip of the loop around it reads all or none.
/// Unrolled, they would be far apart in the lanes of that one.
fn sums_own_row(func: &Function, flow: &Flow, form: Form, trips: u64) -> bool {
    let (mut inner, mut outer) =
        (Evolution::new(flow, form.id), flow.loops[form.id].parent.map(|id| Evolution::new(flow, id)));
    let mut is_own_row = |inst: Inst| {
        let (address, bytes) = (func[inst].args[0], i64::from(func.ty(func.result(inst)).bytes()));
        let step =
            |evolution: &mut Evolution| evolution.affine(func, address, View::Wrapping)?.step.as_constant();
        let slides = |step: i64| step != 0 && step.unsigned_abs() < trips * bytes as u64;
        step(&mut inner) == Some(bytes) && !outer.as_mut().and_then(step).is_some_and(slides)
    };
    let only_reads = body(func, flow, form)
        .all(|inst| func.is_speculatable(inst) || func[inst].opcode == Opcode::Load && is_own_row(inst));
    only_reads && {
        let roles = recurrences::classify(func, &form, &mut inner, &[]);
        roles.iter().all(|role| matches!(role, Recurrence::Induction(_) | Recurrence::Reduction(_)))
    }
}

/// Peels all trips but the last off the front. The loop's own blocks make that one, so code after
/// the loop keeps its operands. Where it may end sooner, `early_ends` learns of the copies' values.
fn unroll(
    func: &mut Function,
    flow: &Flow,
    form: Form,
    trips: u64,
    mut early_ends: Option<&mut Redefinitions>,
) {
    let (blocks, mut previous) = (&flow.loops[form.id].blocks, (form.preheader, 0));
    for _ in 1..trips {
        let mut copier = Copier::default();
        copier.blocks(func, blocks);
        func.edges_mut(previous.0)[previous.1].target = copier.block(form.header);
        previous = (copier.block(form.latch), form.back_edge);
        match &mut early_ends {
            Some(values) => blocks.iter().for_each(|&block| values.add_block(func, block, &copier)),
            None => edit::keep_only_edge(func, previous.0, std::mem::take(&mut previous.1)),
        }
    }
    func.edges_mut(previous.0)[previous.1].target = form.header;
    edit::keep_only_edge(func, form.latch, 1 - form.back_edge);
}
