//! Finds float sums in loops.
//!
//! A *sum* is a parameter of a loop's header with all that carries its value around the loop:
//! additions, choices, other parameters, and the conversions that C puts around narrow arithmetic.
//! Nothing else in the loop may look at it, which tells a reduction from the state of a simulation.

use hemi_ir::analysis::Loop;
use hemi_ir::{Function, Inst, InstData, Opcode, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::context::Flow;

/// Where a value goes.
#[derive(Clone, Copy)]
pub(super) enum Use {
    /// To an instruction, as the operand with this index.
    Operand(Inst, usize),
    /// Along an edge, to this parameter.
    Edge(Value),
}

/// The uses of each float.
pub(super) struct Uses(FxHashMap<Value, SmallVec<[Use; 2]>>);

impl Uses {
    pub fn new(func: &Function, flow: &Flow) -> Uses {
        let mut uses: FxHashMap<Value, SmallVec<_>> = FxHashMap::default();
        for &block in flow.cfg.rpo() {
            let operands = func.insts(block).iter().flat_map(|&inst| {
                func[inst].args.iter().enumerate().map(move |(index, &arg)| (arg, Use::Operand(inst, index)))
            });
            let passed =
                func.edges(block).iter().flat_map(|edge| edge.args.iter().zip(func.params(edge.target)));
            for (value, place) in operands.chain(passed.map(|(&arg, &param)| (arg, Use::Edge(param)))) {
                if func.ty(value).is_float() {
                    uses.entry(value).or_default().push(place);
                }
            }
        }
        Uses(uses)
    }

    pub fn of(&self, value: Value) -> impl Iterator<Item = Use> + '_ {
        self.0.get(&value).into_iter().flatten().copied()
    }
}

pub(super) struct Sum {
    pub home: Loop,
    /// The values that carry it, the header's parameter first.
    pub values: Vec<Value>,
    /// The instructions that add to it, each with the index of the operand that is the sum so far.
    pub steps: Vec<(Inst, usize)>,
}

/// Whether an instruction adds something to the operand with this index.
pub(super) fn adds_to(data: &InstData, index: usize) -> bool {
    matches!((data.opcode, index), (Opcode::FAdd, _) | (Opcode::FSub, 0) | (Opcode::Fma | Opcode::FMulAdd, 2))
}

/// The sums whose lanes `accept` takes. One that runs on through an outer loop is found once.
pub(super) fn find(func: &Function, flow: &Flow, uses: &Uses, accept: impl Fn(Type) -> bool) -> Vec<Sum> {
    let mut sums = Vec::new();
    let mut taken = FxHashSet::default();
    for home in flow.loops.inner_first().rev() {
        for &param in func.params(flow.loops[home].header) {
            if accept(func.ty(param).lane())
                && !taken.contains(&param)
                && let Some(sum) = follow(func, flow, uses, home, param)
                && sum.values.iter().all(|value| !taken.contains(value))
            {
                taken.extend(sum.values.iter().copied());
                sums.push(sum);
            }
        }
    }
    sums
}

fn follow(func: &Function, flow: &Flow, uses: &Uses, home: Loop, param: Value) -> Option<Sum> {
    /// No real sum is carried by more values. It bounds the time that each parameter takes.
    const MAX_VALUES: usize = 1024;
    let mut sum = Sum { home, values: vec![param], steps: Vec::new() };
    let (mut seen, mut returns) = (FxHashSet::from_iter([param]), false);
    let inside = |block| flow.loops.contains(home, block);
    for position in 0..MAX_VALUES {
        let Some(&value) = sum.values.get(position) else {
            return (returns && !sum.steps.is_empty()).then_some(sum);
        };
        for place in uses.of(value) {
            let next = match place {
                Use::Edge(target) if !func.def_block(target).is_some_and(inside) => continue,
                Use::Operand(inst, _) if !inside(func.inst_block(inst)) => continue,
                Use::Edge(target) if target != param && func.def_block(target) == func.def_block(param) => {
                    return None;
                }
                Use::Edge(target) => target,
                // A second visit would add the sum to itself.
                Use::Operand(inst, index)
                    if adds_to(&func[inst], index) && !seen.contains(&func.result(inst)) =>
                {
                    sum.steps.push((inst, index));
                    func.result(inst)
                }
                Use::Operand(inst, _)
                    if func[inst].opcode == Opcode::Select || is_f32_conversion(func, inst) =>
                {
                    func.result(inst)
                }
                Use::Operand(..) => return None,
            };
            returns |= next == param;
            if seen.insert(next) {
                sum.values.push(next);
            }
        }
    }
    None
}

/// Whether an instruction converts between f32 and a narrower format.
pub(super) fn is_f32_conversion(func: &Function, inst: Inst) -> bool {
    matches!(func[inst].opcode, Opcode::FConvert | Opcode::FConvertSat)
        && func.ty(func[inst].args[0]).lane_bits().max(func.ty(func.result(inst)).lane_bits()) == 32
}
