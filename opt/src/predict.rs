//! What the cost model expects of finished code, for comparison with measurements.

use hemi_ir::{Block, Function, Loc};
use hemi_microarch::Model;

use crate::analysis::cost::Estimate;
use crate::context::Flow;

/// The expected speed of an innermost loop whose data is in the first cache.
#[derive(Clone, Copy, Debug)]
pub struct LoopEstimate {
    /// The block that starts each trip.
    pub header: Block,
    /// Where the loop is in the source.
    pub loc: Loc,
    /// The cycles that a trip takes.
    pub cycles: f32,
    /// Whether it computes on vectors.
    pub is_vector: bool,
}

/// Estimates each innermost loop of a function that was lowered for the model.
pub fn predict(func: &Function, model: &Model) -> Vec<LoopEstimate> {
    let flow = Flow::new(func);
    let innermost = flow.loops.inner_first().rev().filter(|&id| flow.loops[id].children.is_empty());
    let estimate = |id| {
        let data = &flow.loops[id];
        LoopEstimate {
            header: data.header,
            loc: func.terminator(data.header).map_or(Loc::UNKNOWN, |end| func.loc(end)),
            cycles: Estimate::of(func, &flow, id, model).cycles(model, 1, false),
            is_vector: data
                .blocks
                .iter()
                .flat_map(|&block| func.uses(block))
                .any(|used| func.ty(used).is_vector()),
        }
    };
    innermost.map(estimate).collect()
}
