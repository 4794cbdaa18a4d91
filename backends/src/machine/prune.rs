//! Removes the instructions whose results nothing uses: mostly those that their users have folded.

use hemi_ir::EntityRef;

use super::code::{Code, Traits};

pub(super) fn remove_dead_insts<I>(code: &mut Code<I>) {
    let mut used = vec![false; code.regs.len()];
    code.order.iter().flat_map(|&block| &code.blocks[block].args).for_each(|reg| used[reg.index()] = true);
    for position in (0..code.order.len()).rev() {
        let block = code.order[position];
        let mut insts = std::mem::take(&mut code.blocks[block].insts);
        let mut kept = insts.len();
        let mut flags_used = false;
        for index in (0..insts.len()).rev() {
            let inst = insts[index];
            if flags_used || code.has(inst, Traits::KEPT) || code.defs(inst).any(|reg| used[reg.index()]) {
                code.uses(inst).for_each(|reg| used[reg.index()] = true);
                flags_used = code.has(inst, Traits::GLUED);
                kept -= 1;
                insts[kept] = inst;
            }
        }
        insts.drain(..kept);
        code.blocks[block].insts = insts;
    }
}
