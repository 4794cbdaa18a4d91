//! Moves a loop's test from its top to its bottom, behind a copy that guards the first trip.
//!
//! ```text
//! while (i < n) { body }   =>   if (i < n) do { body } while (i < n)
//! ```
//!
//! A trip then takes one branch, and the body is known to run once control passes the guard, so
//! its loads can be hoisted.

use hemi_ir::{Function, Opcode};

use super::form::{self, Form};
use crate::context::{Changed, Context};
use crate::copy::{Copier, Redefinitions};

/// The longest header that is copied.
const MOST_COPIED: usize = 24;

pub(crate) fn run(func: &mut Function, cx: &mut Context) -> Changed {
    let flow = form::prepare(func, cx);
    let leaves = |func: &Function, form: &Form, block| {
        func.successors(block).position(|to| !flow.loops.contains(form.id, to))
    };
    let rotatable = flow.loops.inner_first().map(|id| Form::of(&flow, id)).filter_map(|form| {
        let is_branch = func.terminator(form.header).is_some_and(|end| func[end].opcode == Opcode::Branch);
        let pays = is_branch
            && func.body(form.header).len() <= MOST_COPIED
            && leaves(func, &form, form.latch).is_none();
        Some((form, leaves(func, &form, form.header).filter(|_| pays)?))
    });
    let rotatable: Vec<(Form, usize)> = rotatable.collect();
    let mut redefinitions = Redefinitions::default();
    for &(form, exit) in &rotatable {
        // The body gets a header of its own, lest it share one with an inner loop.
        func.split_edge(form.header, 1 - exit);
        let mut copier = Copier::default();
        copier.blocks(func, &[form.header]);
        redefinitions.add_block(func, form.header, &copier);
        func.edges_mut(form.preheader)[0].target = copier.block(form.header);
    }
    redefinitions.repair(func);
    Changed::Flow.when(!rotatable.is_empty())
}
