//! Turns the value that a loop sets under a condition into a reduction, which can be vectorized.
//!
//! ```text
//! if (c) found = k;   =>   any |= c;                  ... found = any ? k : found
//! if (c) last = i;    =>   most = max(most, c ? i : MIN)  ... last = most != MIN ? most : last
//! ```

use hemi_ir::{Cursor, Effects, Function, Inst, IntCond, Opcode, Type, Value};
use rustc_hash::FxHashSet;

use crate::analysis::evolution::{Evolution, View};
use crate::analysis::ranges::Ranges;
use crate::analysis::recurrences::OutsideUses;
use crate::context::{Changed, Context, Flow};
use crate::edit;
use crate::loops::form::Form;

struct Search {
    /// The index of the header's parameter.
    index: usize,
    /// The `select` that keeps the parameter, or sets it to its operand number `arm`.
    select: Inst,
    arm: usize,
}

/// Rewrites the searches of innermost loops, which are in form.
pub(super) fn rewrite(func: &mut Function, cx: &mut Context) -> Changed {
    let flow = cx.flow(func);
    let facts = std::cell::OnceCell::new();
    let mut found = Vec::new();
    for form in Form::innermost(&flow).filter(|form| form.only_exit(func, &flow.loops).is_some()) {
        let facts = || facts.get_or_init(|| (Ranges::new(func, &flow.cfg), OutsideUses::new(func, &flow)));
        let searches: Vec<Search> = (0..func.params(form.header).len())
            .filter_map(|index| search(func, &flow, form, index, facts))
            .collect();
        found.extend((!searches.is_empty()).then_some((form, searches)));
    }
    for (form, searches) in &found {
        let after = func.split_edge(form.latch, 1 - form.back_edge);
        for search in searches {
            let (data, old) = (func[search.select].clone(), func.result(search.select));
            let (param, first, set) = (
                func.params(form.header)[search.index],
                form.first_values(func)[search.index],
                data.args[search.arm],
            );
            let is_fixed = flow.loops.is_invariant(form.id, func, set);
            let ty = if is_fixed { flag_type(func, data.args[0]) } else { func.ty(set) };
            let nothing = func.constant(ty, if is_fixed { 0 } else { 1 << (ty.bits() - 1) });
            let mut total = nothing;
            form.add_carried(func, nothing, |at, so_far| {
                let hit = if is_fixed { at.func.int(ty, -1) } else { set };
                let arms = if search.arm == 1 { [hit, nothing] } else { [nothing, hit] };
                let term = at.select(data.args[0], arms[0], arms[1]);
                total = at.binary(if is_fixed { Opcode::Or } else { Opcode::SMax }, so_far, term);
                total
            });
            let mut at: Cursor = edit::cursor_at_end(func, after);
            let was_set = at.icmp(IntCond::Ne, total, nothing);
            let result = at.select(was_set, if is_fixed { set } else { total }, first);
            func.edges_mut(form.latch)[form.back_edge].args[search.index] = param;
            func.retain_insts(func.inst_block(search.select), |_, inst| inst != search.select);
            func.replace(old, result);
        }
    }
    Changed::Flow.when(!found.is_empty())
}

/// An integer as wide as what a condition compares, so that its mask needs no resizing.
fn flag_type(func: &Function, condition: Value) -> Type {
    let compared =
        func.def_data(condition).and_then(|data| data.args.first()).map(|&operand| func.ty(operand));
    compared.filter(|ty| !ty.is_vector() && ty.bits() <= 64).map_or(Type::I8, Type::as_int)
}

/// Whether a value depends on nothing that trips hand on but counters, and the loop has no call.
/// Else the loop stays scalar, where the reduction would only cost more.
fn is_free_of_recurrences(func: &Function, flow: &Flow, form: Form, value: Value) -> bool {
    let mut evolution = Evolution::new(flow, form.id);
    let params = func.params(form.header).iter().copied();
    let mut carried: FxHashSet<Value> =
        params.filter(|&param| evolution.affine(func, param, View::Wrapping).is_none()).collect();
    for &inst in flow.loops[form.id].blocks.iter().flat_map(|&block| func.body(block)) {
        if func[inst].effects() == Effects::ALL {
            return false;
        }
        if func[inst].args.iter().any(|arg| carried.contains(arg)) {
            carried.extend(func.results(inst));
        }
    }
    !carried.contains(&value)
}

fn search<'a>(
    func: &Function,
    flow: &Flow,
    form: Form,
    index: usize,
    facts: impl Fn() -> &'a (Ranges, OutsideUses),
) -> Option<Search> {
    let (param, next) = (func.params(form.header)[index], form.next_values(func)[index]);
    let select = func
        .def_inst(next)
        .filter(|&def| func[def].opcode == Opcode::Select && !func.ty(next).is_vector())?;
    let arm = 2 - func[select].args[1..].iter().position(|&arm| arm == param)?;
    let blocks = &flow.loops[form.id].blocks;
    let exit = &func.edges(form.latch)[1 - form.back_edge];
    let uses =
        |value| blocks.iter().flat_map(|&block| func.uses(block)).filter(|&used| used == value).count();
    if uses(param) != 1 || uses(next) != 1 + exit.args.iter().filter(|&&arg| arg == next).count() {
        return None;
    }
    if !is_free_of_recurrences(func, flow, form, func[select].args[0]) {
        return None;
    }
    let ((ranges, outside), set) = (facts(), func[select].args[arm]);
    let rises = || {
        let affine = Evolution::new(flow, form.id).affine(func, set, View::Signed)?;
        // A counter that is never negative cannot have wrapped between two trips.
        Some(
            affine.step.as_constant().is_some_and(|step| (1..1 << 16).contains(&step))
                && ranges.is_non_negative(func, set),
        )
    };
    let is_ordered = flow.loops.is_invariant(form.id, func, set) || rises()?;
    (is_ordered && !outside.of(func, &flow.loops, form.id).contains(&param)).then_some(Search {
        index,
        select,
        arm,
    })
}
