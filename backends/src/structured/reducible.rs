//! Gives every cycle of a control-flow graph one entry.
//!
//! A cycle with several entries gets a *dispatcher*: a new block that all edges to those entries lead to
//! instead, and that goes on to the one that the edge chose. No code is copied. Only the shape of the graph
//! changes, in a skeleton that has the function's blocks and edges and no instructions.

use hemi_ir::analysis::{Cfg, Dominators};
use hemi_ir::{Block, Edge, Function, SecondaryMap, Signature};

/// How often each block may be searched, on average. Cycles nested deeper than that are flattened.
const SEARCHES_PER_BLOCK: usize = 32;

/// Whether every edge that leads backwards leads to a dominator.
pub(super) fn is_reducible(func: &Function, cfg: &Cfg, dominators: &Dominators) -> bool {
    let is_natural = |from, to| cfg.position(to) > cfg.position(from) || dominators.dominates(to, from);
    cfg.rpo().iter().all(|&from| func.successors(from).all(|to| is_natural(from, to)))
}

fn skeleton(func: &Function) -> Function {
    let mut graph = Function::new(func.symbol, Signature::default());
    (1..func.block_capacity()).for_each(|_| _ = graph.create_block());
    graph.set_blocks(func.blocks().to_vec());
    for &block in func.blocks() {
        graph.edges_mut(block).extend(func.successors(block).map(|target| Edge::new(target, &[])));
    }
    graph
}

fn add_dispatcher(graph: &mut Function, entries: &[Block]) -> Block {
    let dispatcher = graph.create_block();
    graph.edges_mut(dispatcher).extend(entries.iter().map(|&entry| Edge::new(entry, &[])));
    dispatcher
}

/// A skeleton in which every edge goes through one dispatcher, so that nothing nests.
pub(super) fn flattened(func: &Function) -> Function {
    let mut graph = skeleton(func);
    let dispatcher = add_dispatcher(&mut graph, &func.blocks()[1..]);
    for &block in func.blocks() {
        graph.edges_mut(block).iter_mut().for_each(|edge| edge.target = dispatcher);
    }
    graph
}

/// A skeleton with a dispatcher for each cycle that has several entries.
pub(super) fn with_dispatchers(func: &Function, cfg: &Cfg, dominators: &Dominators) -> Function {
    let mut graph = skeleton(func);
    let mut budget = SEARCHES_PER_BLOCK * cfg.rpo().len();
    // Each search of a region renames its blocks by their component.
    let mut component = SecondaryMap::<Block, u32>::new();
    cfg.rpo().iter().for_each(|&block| component[block] = 1);
    let (mut regions, mut components) = (vec![cfg.rpo().to_vec()], 1);
    while let Some(region) = regions.pop() {
        let Some(left) = budget.checked_sub(region.len()) else { return flattened(func) };
        budget = left;
        // The original edges that still lead to a block.
        let preds = |graph: &Function, to: Block| {
            let direct = cfg.preds(to).iter().filter(|pred| graph.edges(pred.block)[pred.edge].target == to);
            direct.copied().collect::<Vec<_>>()
        };
        let own = component[region[0]];
        let unplaced = components + 1;
        components += 1;
        for root in postorder(&graph, &region, &mut component, own, unplaced).into_iter().rev() {
            if component[root] != unplaced {
                continue;
            }
            // Kosaraju: in this order, what reaches a root among the unplaced blocks is its component.
            components += 1;
            component[root] = components;
            let (mut members, mut searched) = (vec![root], 0);
            while let Some(&member) = members.get(searched) {
                searched += 1;
                for pred in preds(&graph, member) {
                    if component[pred.block] == unplaced {
                        component[pred.block] = components;
                        members.push(pred.block);
                    }
                }
            }
            if members.len() == 1 {
                continue;
            }
            members.sort_unstable_by_key(|&member| cfg.position(member));
            let is_entry =
                |&member: &Block| cfg.preds(member).iter().any(|pred| component[pred.block] != components);
            let entries: Vec<Block> = members.iter().copied().filter(is_entry).collect();
            if let [header] = entries[..] {
                members.retain(|&member| member != header);
                components += 1;
                members.iter().for_each(|&member| component[member] = components);
            } else {
                let dispatcher = add_dispatcher(&mut graph, &entries);
                for entry in entries {
                    // An entry's own loop keeps its back edges, and so its speed.
                    for pred in preds(&graph, entry) {
                        if !dominators.dominates(entry, pred.block) {
                            graph.edges_mut(pred.block)[pred.edge].target = dispatcher;
                        }
                    }
                }
            }
            regions.push(members);
        }
    }
    graph
}

/// The blocks of a region, which all have the mark `own`, in a postorder. They get the mark `visited`.
fn postorder(
    graph: &Function,
    region: &[Block],
    marks: &mut SecondaryMap<Block, u32>,
    own: u32,
    visited: u32,
) -> Vec<Block> {
    let (mut order, mut stack) = (Vec::new(), Vec::new());
    for &root in region {
        let mut next = Some(root);
        loop {
            if let Some(block) = next.filter(|&block| marks[block] == own) {
                marks[block] = visited;
                stack.push((block, graph.successors(block)));
            }
            let Some((block, successors)) = stack.last_mut() else { break };
            next = successors.next();
            if next.is_none() {
                order.push(*block);
                stack.pop();
            }
        }
    }
    order
}
