//! Makes two loops of one that branches on an invariant condition: one for each outcome.

use hemi_ir::{Block, Edge, Function, Opcode};

use super::form::{self, Form};
use crate::context::{Changed, Context};
use crate::copy::{Copier, Redefinitions};
use crate::{RemarkKind, edit};

/// The largest loop that is copied.
const MOST_COPIED: usize = 96;

pub(crate) fn run(func: &mut Function, cx: &mut Context) -> Changed {
    let flow = form::prepare(func, cx);
    let loops = &flow.loops;
    let find = |form: Form| {
        let blocks = &loops[form.id].blocks;
        let size: usize = blocks.iter().map(|&block| func.insts(block).len()).sum();
        // With one exit, the first trip takes the branch anyway, so testing it earlier relies on nothing new.
        form.only_exit(func, loops).filter(|_| size <= MOST_COPIED && !func.is_cold(form.header))?;
        let is_invariant = |&value: &_| loops.is_invariant(form.id, func, value);
        let branches = blocks
            .iter()
            .filter(|&&block| block != form.latch && flow.dominators.dominates(block, form.latch));
        let chosen = branches.copied().find(|&block| {
            let Some(end) = func.terminator(block).filter(|&end| func[end].opcode == Opcode::Branch) else {
                return false;
            };
            let test = func.def_data(func[end].args[0]).filter(|test| test.opcode == Opcode::ICmp);
            test.unwrap_or(&func[end]).args.iter().all(is_invariant)
        });
        chosen.map(|block| (form, block))
    };
    let chosen: Vec<(Form, Block)> = Form::innermost(&flow).filter_map(find).collect();

    let mut redefinitions = Redefinitions::default();
    for &(form, block) in &chosen {
        let end = *func.insts(block).last().expect("a block has a terminator");
        cx.remark(RemarkKind::Applied, func.loc(end), || {
            "moved an invariant branch out of its loop".to_owned()
        });
        let mut condition = func[end].args[0];
        if let Some(test) = func.def_inst(condition).filter(|_| !loops.is_invariant(form.id, func, condition))
        {
            let copy = Copier::default().inst(func, form.preheader, test);
            condition = func.result(copy);
        }
        let mut copier = Copier::default();
        copier.blocks(func, &loops[form.id].blocks);
        loops[form.id].blocks.iter().for_each(|&block| redefinitions.add_block(func, block, &copier));
        edit::keep_only_edge(func, block, 0);
        edit::keep_only_edge(func, copier.block(block), 1);
        let entry = func.edges(form.preheader)[0].clone();
        let other = Edge::new(copier.block(form.header), &entry.args);
        edit::cursor_at_end(func, form.preheader).branch(condition, entry, other);
    }
    redefinitions.repair(func);
    Changed::Flow.when(!chosen.is_empty())
}
