//! Natural loops and how they nest. A cycle with several entries is no loop here.

use std::ops::Index;

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};

use smallvec::SmallVec;

use super::{Cfg, Dominators};
use crate::{Block, Function, Value};

/// A natural loop.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Loop(u32);
entity_impl!(Loop, "loop");

/// The blocks of a loop and its place in the nest.
#[derive(Clone, Debug)]
pub struct LoopData {
    /// The block through which control enters, and to which the back edges lead.
    pub header: Block,
    /// The loop around this one.
    pub parent: Option<Loop>,
    /// The loops directly within this one.
    pub children: SmallVec<[Loop; 4]>,
    /// How many loops contain the header, this one included.
    pub depth: u32,
    /// The blocks in reverse postorder, those of inner loops included.
    pub blocks: SmallVec<[Block; 4]>,
}

/// The loops of a function.
#[derive(Clone, Debug, Default)]
pub struct Loops {
    loops: PrimaryMap<Loop, LoopData>,
    innermost: SecondaryMap<Block, PackedOption<Loop>>,
}

impl Loops {
    /// Analyses a control-flow graph.
    pub fn new(cfg: &Cfg, dominators: &Dominators) -> Loops {
        let mut nest = Loops::default();
        let mut pending = SmallVec::<[Block; 16]>::new();
        for &header in cfg.rpo().iter().rev() {
            if cfg.preds(header).last().is_none_or(|last| cfg.position(last.block) < cfg.position(header)) {
                continue;
            }
            let sources = |block| cfg.preds(block).iter().map(|pred| pred.block);
            sources(header)
                .filter(|&source| dominators.dominates(header, source))
                .for_each(|source| pending.push(source));
            if pending.is_empty() {
                continue;
            }
            let data = LoopData {
                header,
                parent: None,
                children: SmallVec::new(),
                depth: 1,
                blocks: SmallVec::new(),
            };
            if nest.loops.is_empty() {
                nest.loops.reserve(1 + cfg.position(header) / 3);
                nest.innermost.resize(cfg.block_capacity());
            }
            let new = nest.loops.push(data);
            nest.innermost[header] = new.into();
            while let Some(block) = pending.pop() {
                match nest.enclosing(block).last() {
                    None => {
                        nest.innermost[block] = new.into();
                        pending.extend(sources(block));
                    }
                    Some(inner) if inner != new => {
                        nest.loops[inner].parent = Some(new);
                        nest.loops[new].children.push(inner);
                        pending.extend(sources(nest[inner].header));
                    }
                    Some(_) => {}
                }
            }
        }
        for &block in cfg.rpo() {
            let mut next = nest.innermost(block);
            while let Some(id) = next {
                next = nest[id].parent;
                if nest[id].header == block {
                    nest.loops[id].depth = next.map_or(1, |parent| nest[parent].depth + 1);
                }
                nest.loops[id].blocks.push(block);
            }
        }
        nest
    }

    /// Every loop, each before those around it.
    pub fn inner_first(&self) -> impl DoubleEndedIterator<Item = Loop> + ExactSizeIterator + use<> {
        self.loops.keys()
    }

    /// The innermost loop that contains a block. Blocks newer than the analysis are in none.
    #[inline]
    pub fn innermost(&self, block: Block) -> Option<Loop> {
        self.innermost[block].expand()
    }

    /// The loops that contain a block, from the innermost outwards.
    #[inline]
    pub fn enclosing(&self, block: Block) -> impl Iterator<Item = Loop> + '_ {
        std::iter::successors(self.innermost(block), |&id| self[id].parent)
    }

    /// How many loops contain a block.
    #[inline]
    pub fn depth(&self, block: Block) -> u32 {
        self.innermost(block).map_or(0, |id| self[id].depth)
    }

    /// The loop whose header the block is.
    #[inline]
    pub fn headed_by(&self, block: Block) -> Option<Loop> {
        self.innermost(block).filter(|&id| self[id].header == block)
    }

    /// Whether a block is in a loop, or in one within it.
    #[inline]
    pub fn contains(&self, id: Loop, block: Block) -> bool {
        self.enclosing(block).find(|&around| around >= id) == Some(id)
    }

    /// Whether a value is defined outside a loop.
    #[inline]
    pub fn is_invariant(&self, id: Loop, func: &Function, value: Value) -> bool {
        func.def_block(value).is_none_or(|block| !self.contains(id, block))
    }
}

impl Index<Loop> for Loops {
    type Output = LoopData;

    #[inline]
    fn index(&self, id: Loop) -> &LoopData {
        &self.loops[id]
    }
}
