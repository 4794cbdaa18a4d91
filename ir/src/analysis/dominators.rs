//! The dominator tree, after Cooper, Harvey and Kennedy, "A Simple, Fast Dominance Algorithm".

use cranelift_entity::EntityRef;
use smallvec::SmallVec;

use super::Cfg;
use crate::Block;

/// Something for each position in the reverse postorder.
type Scratch<T> = SmallVec<[T; 32]>;

#[derive(Clone, Copy, Debug, Default)]
struct Node {
    parent: Option<Block>,
    /// The block's subtree is `preorder[start..start + size]`. An unreachable block has size 0.
    start: u32,
    size: u32,
}

/// The dominator tree of the reachable blocks.
#[derive(Clone, Debug)]
pub struct Dominators {
    nodes: Vec<Node>,
    preorder: Vec<Block>,
}

impl Dominators {
    /// Analyses a control-flow graph.
    pub fn new(cfg: &Cfg) -> Dominators {
        let rpo = cfg.rpo();
        let parents = immediate_dominators(cfg);
        let mut sizes = Scratch::from_elem(1, rpo.len());
        for position in (1..rpo.len()).rev() {
            sizes[parents[position]] += sizes[position];
        }

        let mut nodes = vec![Node::default(); cfg.block_capacity()];
        let mut preorder = vec![Block::new(0); rpo.len()];
        let mut next_child = Scratch::from_elem(0, rpo.len());
        let (parents, sizes, next_child) = (&parents[..], &sizes[..], &mut next_child[..]);
        for (position, &block) in rpo.iter().enumerate() {
            let start = next_child[parents[position]];
            next_child[parents[position]] += sizes[position];
            next_child[position] = start + 1;
            let parent = (position > 0).then(|| rpo[parents[position]]);
            nodes[block.index()] = Node { parent, start, size: sizes[position] };
            preorder[start as usize] = block;
        }
        Dominators { nodes, preorder }
    }

    #[inline]
    fn node(&self, block: Block) -> Node {
        self.nodes.get(block.index()).copied().unwrap_or_default()
    }

    /// The immediate dominator, which the entry and unreachable blocks lack.
    #[inline]
    pub fn parent(&self, block: Block) -> Option<Block> {
        self.node(block).parent
    }

    /// Whether both blocks are reachable, and every path to `b` passes through `a` or ends there.
    #[inline]
    pub fn dominates(&self, a: Block, b: Block) -> bool {
        let (a, b) = (self.node(a), self.node(b));
        b.size > 0 && b.start.wrapping_sub(a.start) < a.size
    }

    /// The blocks in a preorder of the tree, with siblings in reverse postorder.
    #[inline]
    pub fn preorder(&self) -> &[Block] {
        &self.preorder
    }

    /// The nearest block that dominates both of two reachable blocks.
    pub fn common(&self, mut a: Block, b: Block) -> Block {
        while !self.dominates(a, b) {
            a = self.parent(a).expect("the entry dominates every reachable block");
        }
        a
    }
}

/// For each position in the reverse postorder, that of its immediate dominator.
fn immediate_dominators(cfg: &Cfg) -> Scratch<usize> {
    const UNKNOWN: usize = usize::MAX;
    let mut all = Scratch::from_elem(UNKNOWN, cfg.rpo().len());
    let parents = &mut all[..];
    parents[0] = 0;
    for round in 0.. {
        let mut changed = false;
        for (position, &block) in cfg.rpo().iter().enumerate().skip(1) {
            // Until something changes, only an edge that goes backwards can bring news.
            let goes_back =
                || cfg.preds(block).last().is_some_and(|pred| cfg.position(pred.block) >= position);
            if round > 0 && !changed && !goes_back() {
                continue;
            }
            let meet = |mut a: usize, mut b: usize| {
                while a != b {
                    if a > b { a = parents[a] } else { b = parents[b] }
                }
                a
            };
            // Going from the last predecessor to the first walks a long chain of them only once.
            let preds = cfg.preds(block).iter().rev().map(|pred| cfg.position(pred.block));
            let parent = preds.filter(|&pred| parents[pred] != UNKNOWN).reduce(meet);
            let parent = parent.expect("a reachable block follows one of its predecessors");
            changed |= std::mem::replace(&mut parents[position], parent) != parent;
        }
        if !changed {
            break;
        }
    }
    all
}
