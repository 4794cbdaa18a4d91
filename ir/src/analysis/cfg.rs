//! Predecessors and reverse postorder.

use cranelift_entity::EntityRef;
use smallvec::SmallVec;

use crate::{Block, Function};

/// An edge, named by where it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pred {
    /// The block that the edge leaves.
    pub block: Block,
    /// Its index among that block's edges.
    pub edge: usize,
}

/// The control-flow graph of the reachable blocks.
#[derive(Clone, Debug)]
pub struct Cfg {
    rpo: Vec<Block>,
    /// One for each block, and one more to end the last block's edges.
    nodes: Vec<Node>,
    preds: Vec<Pred>,
}

#[derive(Clone, Copy, Debug)]
struct Node {
    position: u32,
    /// Where the edges into the block start in `preds`. They end where those of the next block start.
    first_pred: u32,
}

const UNREACHED: u32 = u32::MAX;

impl Cfg {
    /// Analyses a function.
    pub fn new(func: &Function) -> Cfg {
        let mut nodes = vec![Node { position: UNREACHED, first_pred: 0 }; func.block_capacity() + 1];
        let mut rpo = Vec::with_capacity(func.blocks().len());
        let mut stack = SmallVec::<[_; 32]>::new();
        let (mut block, mut edges) = (func.entry(), func.edges(func.entry()).iter());
        loop {
            // Walking the edges backwards puts the first edge's target first in the result.
            if let Some(edge) = edges.next_back() {
                let count = &mut nodes[edge.target.index()].first_pred;
                *count += 1;
                if *count == 1 && edge.target != func.entry() {
                    stack.push((block, edges));
                    (block, edges) = (edge.target, func.edges(edge.target).iter());
                }
            } else {
                rpo.push(block);
                let Some(outer) = stack.pop() else { break };
                (block, edges) = outer;
            }
        }
        rpo.reverse();

        let mut total = 0;
        for node in &mut nodes {
            total += node.first_pred;
            node.first_pred = total;
        }
        let mut preds = vec![Pred { block: func.entry(), edge: 0 }; total as usize];
        for (position, &block) in rpo.iter().enumerate().rev() {
            nodes[block.index()].position = position as u32;
            for (edge, to) in func.edges(block).iter().enumerate().rev() {
                let first = &mut nodes[to.target.index()].first_pred;
                *first -= 1;
                preds[*first as usize] = Pred { block, edge };
            }
        }
        Cfg { rpo, nodes, preds }
    }

    /// The reachable blocks in reverse postorder: each comes after those that dominate it.
    #[inline]
    pub fn rpo(&self) -> &[Block] {
        &self.rpo
    }

    /// One more than the highest index of any block that it knows of.
    pub(super) fn block_capacity(&self) -> usize {
        self.nodes.len() - 1
    }

    /// The index of a reachable block in [`Cfg::rpo`].
    #[inline]
    pub fn position(&self, block: Block) -> usize {
        self.nodes[block.index()].position as usize
    }

    /// Whether a path leads from the entry to the block. Blocks newer than the analysis have none.
    #[inline]
    pub fn is_reachable(&self, block: Block) -> bool {
        self.nodes.get(block.index()).is_some_and(|node| node.position != UNREACHED)
    }

    /// The edges into a block, in the reverse postorder of their sources.
    #[inline]
    pub fn preds(&self, block: Block) -> &[Pred] {
        let (end, start) = (self.nodes[block.index() + 1].first_pred, self.nodes[block.index()].first_pred);
        &self.preds[start as usize..end as usize]
    }
}
