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
    positions: Vec<u32>,
    /// The edges into block `b` are `preds[pred_starts[b]..pred_starts[b + 1]]`.
    preds: Vec<Pred>,
    pred_starts: Vec<u32>,
}

const UNREACHED: u32 = u32::MAX;

impl Cfg {
    /// Analyses a function.
    pub fn new(func: &Function) -> Cfg {
        let mut positions = vec![UNREACHED; func.block_capacity()];
        let mut rpo = Vec::with_capacity(func.blocks().len());
        let mut stack = SmallVec::<[_; 32]>::new();
        stack.push((func.entry(), func.edges(func.entry()).iter()));
        positions[func.entry().index()] = 0;
        while let Some((block, edges)) = stack.last_mut() {
            // Walking the edges backwards puts the first edge's target first in the result.
            match edges.next_back() {
                Some(edge) if positions[edge.target.index()] == UNREACHED => {
                    positions[edge.target.index()] = 0;
                    stack.push((edge.target, func.edges(edge.target).iter()));
                }
                Some(_) => {}
                None => {
                    rpo.push(*block);
                    stack.pop();
                }
            }
        }
        rpo.reverse();

        let mut pred_starts = vec![0; func.block_capacity() + 1];
        for (position, &block) in rpo.iter().enumerate() {
            positions[block.index()] = position as u32;
            func.successors(block).for_each(|target| pred_starts[target.index()] += 1);
        }
        let mut total = 0;
        for start in &mut pred_starts {
            total += *start;
            *start = total;
        }
        let mut preds = vec![Pred { block: func.entry(), edge: 0 }; total as usize];
        for &block in rpo.iter().rev() {
            for (edge, to) in func.edges(block).iter().enumerate().rev() {
                pred_starts[to.target.index()] -= 1;
                preds[pred_starts[to.target.index()] as usize] = Pred { block, edge };
            }
        }
        Cfg { rpo, positions, preds, pred_starts }
    }

    /// The reachable blocks in reverse postorder: each comes after those that dominate it.
    #[inline]
    pub fn rpo(&self) -> &[Block] {
        &self.rpo
    }

    /// One more than the highest index of any block that it knows of.
    pub(super) fn block_capacity(&self) -> usize {
        self.positions.len()
    }

    /// The index of a reachable block in [`Cfg::rpo`].
    #[inline]
    pub fn position(&self, block: Block) -> usize {
        self.positions[block.index()] as usize
    }

    /// Whether a path leads from the entry to the block. Blocks newer than the analysis have none.
    #[inline]
    pub fn is_reachable(&self, block: Block) -> bool {
        self.positions.get(block.index()).is_some_and(|&position| position != UNREACHED)
    }

    /// The edges into a block, in the reverse postorder of their sources.
    #[inline]
    pub fn preds(&self, block: Block) -> &[Pred] {
        &self.preds[self.pred_starts[block.index()] as usize..self.pred_starts[block.index() + 1] as usize]
    }
}
