//! Sends an edge straight on where it decides the branch of the block that it leads to.
//!
//! Frontends make such edges for `&&` and `||`, for inlined predicates, and for clean-up code that
//! switches on where to go next. The edge gets its own copy of the block, which ends in a jump.

use hemi_ir::analysis::Pred;
use hemi_ir::{Block, Function, Opcode, Value};
use smallvec::SmallVec;

use crate::context::{Changed, Context, Flow};
use crate::copy::{Copier, Redefinitions};
use crate::edit;

/// The longest block that is copied to save a branch.
pub(super) const MOST_COPIED: usize = 6;
/// How many blocks in a row one edge is threaded through.
const MOST_HOPS: usize = 8;

pub(crate) fn run(func: &mut Function, cx: &mut Context) -> Changed {
    let flow = cx.flow(func);
    edit::drop_unreachable_blocks(func, &flow.cfg);
    let mut redefinitions = Redefinitions::default();
    let mut changed = false;
    for &block in flow.cfg.rpo() {
        for edge in 0..func.edges(block).len() {
            let mut from = Pred { block, edge };
            for _ in 0..MOST_HOPS {
                let Some(copy) = thread(func, &flow, from, &mut redefinitions) else { break };
                from = Pred { block: copy, edge: 0 };
                changed = true;
            }
        }
    }
    redefinitions.repair(func);
    Changed::Flow.when(changed)
}

fn thread(func: &mut Function, flow: &Flow, from: Pred, redefinitions: &mut Redefinitions) -> Option<Block> {
    let edge = &func.edges(from.block)[from.edge];
    let block = edge.target;
    // A copy of a loop's header would give the loop a second entry.
    let is_candidate = flow.cfg.is_reachable(block) && flow.loops.headed_by(block).is_none();
    if !is_candidate || func.body(block).len() > MOST_COPIED || func.edges(block).len() > 64 {
        return None;
    }
    let passed = func.params(block).iter().copied().zip(edge.args.iter().copied());
    let mut known: SmallVec<[(Value, Value); 4]> =
        passed.filter(|&(_, arg)| func.as_constant(arg).is_some()).collect();
    let taken = match func.edges(block).len() {
        // Constants that only pass through may decide a branch further on.
        1 if !known.is_empty() && leads_to_choice(func, block) => 0,
        0 | 1 => return None,
        _ => {
            let end = func.terminator(from.block).filter(|&end| func[end].opcode == Opcode::Branch);
            let tested =
                end.map(|end| func[end].args[0]).filter(|&tested| func.def_block(tested) != Some(block));
            known.extend(
                tested.map(|tested| (tested, func.constant(func.ty(tested), (from.edge == 0).into()))),
            );
            taken_edge(func, block, known.clone())?
        }
    };

    let mut copier = Copier::default();
    copier.open(func, block);
    let params: SmallVec<[_; 4]> =
        known.iter().filter_map(|&(param, _)| Some((param, copier.known(param)?))).collect();
    known.iter().for_each(|&(value, constant)| copier.set(value, constant));
    copier.fill(func, block);
    params.into_iter().for_each(|(param, copy)| copier.set(param, copy));
    let copy = copier.block(block);
    edit::keep_only_edge(func, copy, taken);
    redefinitions.add_block(func, block, &copier);
    func.edges_mut(from.block)[from.edge].target = copy;
    Some(copy)
}

/// Whether a block hands one of its parameters to the next, which branches on it at once.
fn leads_to_choice(func: &Function, block: Block) -> bool {
    let edge = &func.edges(block)[0];
    let choice = func.terminator(edge.target).filter(|_| func.edges(edge.target).len() > 1);
    let index =
        choice.and_then(|end| func.params(edge.target).iter().position(|&param| param == func[end].args[0]));
    index.is_some_and(|index| func.params(block).contains(&edge.args[index]))
}

/// The edge by which a block leaves when some values are these constants.
fn taken_edge(func: &mut Function, block: Block, mut known: SmallVec<[(Value, Value); 4]>) -> Option<usize> {
    let lookup = |known: &[(Value, Value)], value| {
        known.iter().find(|pair| pair.0 == value).map_or(value, |pair| pair.1)
    };
    known.first()?;
    for index in 0..func.body(block).len() {
        let inst = func.body(block)[index];
        if func.is_speculatable(inst) {
            let (mut data, result) = (func[inst].clone(), func.result(inst));
            data.args.iter_mut().for_each(|arg| *arg = lookup(&known, *arg));
            // Subnormals are left alone, as they mean different things on different machines.
            known.extend(edit::fold(func, &data, func.ty(result), true).map(|constant| (result, constant)));
        }
    }
    let end = func.terminator(block)?;
    edit::edge_for(func, end, lookup(&known, func[end].args[0]))
}
