//! Removes the instructions and block parameters that no effect depends on.
//!
//! Liveness spreads from the effects, so cycles that only feed themselves go too.

use hemi_ir::{Effects, EntityRef, Function, Value, ValueDef};

use crate::context::{Changed, Context};
use crate::edit;

struct Liveness {
    /// The lowest bit says that a value is live. Above it, a parameter has its index.
    marks: Vec<u32>,
    pending: Vec<Value>,
}

impl Liveness {
    fn contains(&self, value: Value) -> bool {
        self.marks[value.index()] & 1 != 0
    }

    fn insert(&mut self, value: Value) {
        if !self.contains(value) {
            self.marks[value.index()] |= 1;
            self.pending.push(value);
        }
    }
}

pub(crate) fn run(func: &mut Function, cx: &mut Context) -> Changed {
    let flow = cx.flow(func);
    let pruned = edit::drop_unreachable_blocks(func, &flow.cfg);

    let is_kept = |func: &Function, inst| func[inst].effects().contains(Effects::KEPT);
    let mut live = Liveness { marks: vec![0; func.value_capacity()], pending: Vec::with_capacity(64) };
    for &block in func.blocks() {
        func.params(block).iter().zip(0..).for_each(|(param, index)| live.marks[param.index()] = index << 1);
    }
    func.params(func.entry()).iter().for_each(|&param| live.insert(param));
    for inst in func.blocks().iter().flat_map(|&block| func.insts(block)).filter(|&&inst| is_kept(func, inst))
    {
        func[*inst].args.iter().for_each(|&arg| live.insert(arg));
    }
    while let Some(value) = live.pending.pop() {
        match func.def(value) {
            ValueDef::Result(inst) => func[inst].args.iter().for_each(|&arg| live.insert(arg)),
            ValueDef::Param(block) => {
                let index = live.marks[value.index()] as usize >> 1;
                for pred in flow.cfg.preds(block) {
                    live.insert(func.edges(pred.block)[pred.edge].args[index]);
                }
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
