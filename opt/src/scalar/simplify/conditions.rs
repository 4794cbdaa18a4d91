//! What the branches that lead to a block have established.

use hemi_ir::analysis::{Dominators, Pred};
use hemi_ir::{Block, Function, Imm, IntCond, Opcode, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A query looks at no more than so many of the nearest relations.
const MOST_RELATIONS: usize = 6;
/// The most conditions that one branch establishes through `and` and `or`.
const MOST_PARTS: usize = 8;

/// The relation and operands of an integer comparison.
pub(super) fn as_compare(func: &Function, value: Value) -> Option<(IntCond, Value, Value)> {
    let data = func.def_data(value).filter(|_| func.ty(value).is_bool())?;
    let Imm::IntCond(cond) = data.imm else { return None };
    Some((cond, data.args[0], data.args[1]))
}

/// How a value compares with another, and where.
type Relation = (IntCond, Value, Block);

/// Facts, each with the block in whose dominator subtree it holds. Blocks come in preorder.
#[derive(Default)]
pub(super) struct Conditions {
    truths: FxHashMap<Value, (bool, Block)>,
    relations: FxHashMap<Value, SmallVec<[Relation; 2]>>,
}

impl Conditions {
    /// Learns from the only edge into a block.
    pub(super) fn learn_edge(&mut self, func: &Function, dominators: &Dominators, pred: Pred) {
        let Some(end) = func.terminator(pred.block).filter(|&end| func[end].opcode == Opcode::Branch) else {
            return;
        };
        let block = func.edges(pred.block)[pred.edge].target;
        let truth = pred.edge == 0;
        if self.truths.is_empty() {
            self.truths.reserve(func.blocks().len() / 2);
            self.relations.reserve(func.blocks().len() / 2);
        }
        let mut pending = SmallVec::<[Value; 4]>::new();
        pending.push(func[end].args[0]);
        for _ in 0..MOST_PARTS {
            let Some(condition) = pending.pop() else { break };
            self.truths.insert(condition, (truth, block));
            if let Some(parts) =
                func.operands_of::<2>(if truth { Opcode::And } else { Opcode::Or }, condition)
            {
                pending.extend(parts);
            }
            let Some((cond, a, b)) = as_compare(func, condition) else { continue };
            let cond = if truth { cond } else { cond.inverse() };
            for (cond, a, b) in [(cond, a, b), (cond.swapped(), b, a)] {
                if func.as_constant(a).is_none() {
                    let known = self.relations.entry(a).or_default();
                    while known.last().is_some_and(|&(.., scope)| !dominators.dominates(scope, block)) {
                        known.pop();
                    }
                    known.push((cond, b, block));
                }
            }
        }
    }

    /// Whether a `bool` is known to be true or false in a block.
    pub(super) fn truth(&self, dominators: &Dominators, block: Block, condition: Value) -> Option<bool> {
        let &(truth, scope) = self.truths.get(&condition)?;
        dominators.dominates(scope, block).then_some(truth)
    }

    /// The relations in which a value is known to stand to others in a block.
    pub(super) fn relations<'a>(
        &'a self,
        dominators: &'a Dominators,
        block: Block,
        value: Value,
    ) -> impl Iterator<Item = (IntCond, Value)> + 'a {
        let nearest = self.relations.get(&value).into_iter().flatten().rev().take(MOST_RELATIONS);
        nearest
            .filter(move |&&(.., scope)| dominators.dominates(scope, block))
            .map(|&(cond, other, _)| (cond, other))
    }
}
