//! Removes the instructions and block parameters that no effect depends on.
//!
//! Liveness spreads from the effects, so cycles that only feed themselves go too.

use hemi_ir::{Effects, EntitySet, Function, Value, ValueDef};

use crate::context::{Changed, Context};
use crate::edit;

pub(crate) fn run(func: &mut Function, cx: &mut Context) -> Changed {
    let flow = cx.flow(func);
    let pruned = edit::drop_unreachable_blocks(func, &flow.cfg);

    let is_kept = |func: &Function, inst| func[inst].effects().contains(Effects::KEPT);
    let mut live = EntitySet::<Value>::with_capacity(func.value_capacity());
    let mut param_indices = vec![0u32; func.value_capacity()];
    let mut pending: Vec<Value> = func.params(func.entry()).to_vec();
    for &block in func.blocks() {
        for (index, param) in func.params(block).iter().enumerate() {
            param_indices[param.as_u32() as usize] = index as u32;
        }
        for &inst in func.insts(block).iter().filter(|&&inst| is_kept(func, inst)) {
            pending.extend_from_slice(&func[inst].args);
        }
    }
    while let Some(value) = pending.pop() {
        if !live.insert(value) {
            continue;
        }
        match func.def(value) {
            ValueDef::Result(inst) => pending.extend_from_slice(&func[inst].args),
            ValueDef::Param(block) => {
                let index = param_indices[value.as_u32() as usize] as usize;
                pending.extend(
                    flow.cfg.preds(block).iter().map(|pred| func.edges(pred.block)[pred.edge].args[index]),
                );
            }
            _ => {}
        }
    }

    let mut changed = pruned;
    for &block in flow.cfg.rpo() {
        func.retain_insts(block, |func, inst| {
            let stays = func.results(inst).any(|result| live.contains(result)) || is_kept(func, inst);
            changed |= !stays;
            stays
        });
        changed |= edit::retain_params(func, &flow.cfg, block, |_, param| live.contains(param));
    }
    Changed::Code.when(changed)
}
