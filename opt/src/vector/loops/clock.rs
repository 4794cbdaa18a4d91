//! Keeps a loop off the widest vectors where they would lower the core's clock rate for nothing.

use hemi_ir::{Function, Opcode};
use hemi_microarch::Model;

use super::subject::{Subject, Variance};

/// What the clock rate asks of a loop's lane count.
pub(super) struct Clock {
    pub(super) most_lanes: usize,
    /// A count that runs at the full rate, and may take no more cycles.
    pub(super) lanes_to_try: Option<usize>,
}

impl Clock {
    /// `deepest` is the greatest depth of the function's loops.
    pub(super) fn new(func: &Function, subject: &Subject, deepest: u32, model: &Model) -> Clock {
        let Some(bits) = model.core.full_rate_bits.filter(|&bits| bits < model.vector_bits()) else {
            return Clock { most_lanes: usize::MAX, lanes_to_try: None };
        };
        let data = subject.variance.iter().filter(|(_, variance)| **variance == Variance::Data);
        let types =
            data.map(|(&value, _)| func.ty(value)).chain(subject.accesses.iter().map(|access| access.ty));
        let widest = types.map(|ty| ty.bits().next_power_of_two()).max().unwrap_or(bits);
        let lanes = ((bits / widest) as usize).max(2);

        // The rate stays low long after the loop, and a deeper one probably has most of the work.
        let is_minor =
            subject.flow.loops[subject.counted.form.id].depth + u32::from(subject.is_outer) < deepest;
        // A divider takes a vector in parts.
        let mut insts = subject.blocks().iter().flat_map(|&block| func.body(block));
        let divides = insts.any(|&inst| matches!(func[inst].opcode, Opcode::FDiv | Opcode::Sqrt));
        Clock {
            most_lanes: if is_minor { lanes } else { usize::MAX },
            lanes_to_try: divides.then_some(lanes),
        }
    }
}
