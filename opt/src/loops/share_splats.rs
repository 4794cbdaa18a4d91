//! Lets scalar code read a float from the vector that already holds it in every lane.
//!
//! A vector loop and the scalar loop for its last trips use the same coefficients. Inside an outer
//! loop, each would otherwise take two registers throughout.

use hemi_ir::{Block, Cursor, Function, Opcode, Value};
use rustc_hash::FxHashMap;

use crate::context::{Changed, Context};

pub(crate) fn run(func: &mut Function, cx: &mut Context) -> Changed {
    let splats = func
        .all_insts()
        .filter(|&inst| func[inst].opcode == Opcode::Splat && func.ty(func.result(inst)).is_float());
    let mut splats: Vec<(Value, Value, Block)> =
        splats.map(|inst| (func[inst].args[0], func.result(inst), func.inst_block(inst))).collect();
    // With few of them, registers are not short.
    if splats.len() < cx.model.registers().vector as usize / 2 {
        return Changed::Nothing;
    }
    let flow = cx.flow(func);
    splats.retain(|&(.., block)| flow.cfg.is_reachable(block));
    splats.sort_by_key(|&(.., block)| std::cmp::Reverse(flow.cfg.position(block)));
    let holders: FxHashMap<Value, (Value, Block)> =
        splats.into_iter().map(|(scalar, vector, block)| (scalar, (vector, block))).collect();
    let mut changed = false;
    for &block in flow.cfg.rpo().iter().filter(|&&block| flow.loops.depth(block) > 1) {
        let is_outside = |home| {
            flow.loops.depth(home) + 1 < flow.loops.depth(block) && flow.dominators.dominates(home, block)
        };
        for inst in func.take_insts(block) {
            for index in 0..func[inst].args.len() {
                if let Some(&(vector, _)) =
                    holders.get(&func[inst].args[index]).filter(|(_, home)| is_outside(*home))
                {
                    let loc = func.loc(inst);
                    func[inst].args[index] = Cursor::new(func, block, loc).extract(vector, 0);
                    changed = true;
                }
            }
            func.append(block, inst);
        }
    }
    Changed::Code.when(changed)
}
