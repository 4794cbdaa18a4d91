//! Rules for block parameters.

use hemi_ir::analysis::Pred;
use hemi_ir::{Effects, Value, ValueDef, Values};

use smallvec::SmallVec;

use super::Simplifier;
use crate::edit;

/// Parameters are compared in pairs in blocks with at most so many of them.
const MOST_COMPARED: usize = 24;

impl Simplifier<'_> {
    /// Removes the parameters that always equal another value.
    pub(super) fn simplify_params(&mut self) {
        if self.func.params(self.block).is_empty() {
            return;
        }
        let preds = &self.live_preds(self.block).collect::<SmallVec<[Pred; 4]>>()[..];
        let params = Values::from_slice(self.func.params(self.block));
        for (index, &param) in params.iter().enumerate() {
            let mut earlier = (0..index).filter(|_| params.len() <= MOST_COMPARED);
            let twin = || {
                earlier
                    .find(|&other| self.are_twins(preds, &params, [index, other]))
                    .map(|other| params[other])
            };
            if let Some(equal) = self.only_value(param, self.arguments(preds, index)).or_else(twin) {
                self.func.replace(param, equal);
            }
        }
        self.changed |= edit::retain_params(self.func, &self.flow.cfg, self.block, |func, param| {
            func.resolve(param) == param
        });
    }

    fn arguments(&self, preds: &[Pred], index: usize) -> impl Iterator<Item = Value> {
        preds.iter().map(move |pred| self.func.resolve(self.func.edges(pred.block)[pred.edge].args[index]))
    }

    /// The value that a parameter always has, if there is one that is available here.
    fn only_value(&self, param: Value, args: impl Iterator<Item = Value>) -> Option<Value> {
        let mut defined = args.filter(|&arg| arg != param && self.func.def(arg) != ValueDef::Undef);
        let first = defined.next().filter(|&first| defined.all(|arg| arg == first))?;
        let dominates = |def| def != self.block && self.flow.dominators.dominates(def, self.block);
        self.func.def_block(first).is_none_or(dominates).then_some(first)
    }

    /// Whether two parameters get the same arguments, or are updated alike from themselves.
    fn are_twins(&self, preds: &[Pred], params: &[Value], indices: [usize; 2]) -> bool {
        let pair = indices.map(|index| params[index]);
        let are_equal = |a: Value, b: Value| {
            let [a, b] = [a, b].map(|value| self.func.resolve(value));
            a == b || [a, b] == pair
        };
        let are_alike = |(a, b): (Value, Value)| {
            let computed_alike = self.func.def_data(a).zip(self.func.def_data(b)).is_some_and(|(x, y)| {
                (x.opcode, x.flags, &x.imm, x.effects()) == (y.opcode, y.flags, &y.imm, Effects::PURE)
                    && x.args.iter().zip(&y.args).all(|(&a, &b)| are_equal(a, b))
            });
            are_equal(a, b) || computed_alike
        };
        self.ty(pair[0]) == self.ty(pair[1])
            && self.arguments(preds, indices[0]).zip(self.arguments(preds, indices[1])).all(are_alike)
    }
}
