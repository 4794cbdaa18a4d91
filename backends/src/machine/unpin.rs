//! Parts the values that live across calls from the registers in which calls pass them.
//!
//! Such a value belongs in a preserved register or a spill slot for its whole life. If it is also
//! pinned to an argument or result register somewhere, the allocator starts it there and then cuts
//! it into pieces, with moves between them. A copy at each pinned place, which it needs anyway,
//! leaves it in one piece.
//!
//! The parameters are copied as late as they can be, after any early returns, so that those need no frame.

use hemi_ir::{EntityRef, SecondaryMap};
use hemi_microarch::Class;

use super::code::{BlockId, Code, Constraint, Cost, InstId, Op, Operand, Reg, Traits};

/// Which registers are live across a call, going by their spans in the order of the blocks. A
/// parameter of a block counts as one with its arguments.
fn crossing_calls<I>(code: &Code<I>) -> Vec<bool> {
    // Time counts the calls so far, so a register crosses one if it is used later than defined.
    let mut times = Vec::with_capacity(code.order.len() + 1);
    let mut time = 0;
    for &block in &code.order {
        times.push(time);
        time += code.blocks[block].insts.iter().filter(|&&inst| is_hot_call(code, block, inst)).count();
    }
    times.push(time);
    // For each block, the start of the innermost loop around it that has a call.
    let mut loop_starts = vec![0; code.order.len()];
    for each in code.loops.iter().rev().filter(|each| times[each.blocks.end] > times[each.blocks.start]) {
        loop_starts[each.blocks.clone()].fill(each.blocks.start);
    }

    let mut defined = vec![(0, 0); code.regs.len()];
    let mut crosses = vec![false; code.regs.len()];
    for (position, &block) in code.order.iter().enumerate() {
        let (data, mut time) = (&code.blocks[block], times[position]);
        let is_late = |(at, when): (usize, usize), time| when < time || at < loop_starts[position];
        data.params.iter().for_each(|param| defined[param.index()] = (position, time));
        for &inst in &data.insts {
            code.uses(inst).for_each(|reg| crosses[reg.index()] |= is_late(defined[reg.index()], time));
            time += usize::from(is_hot_call(code, block, inst));
            code.defs(inst).for_each(|reg| defined[reg.index()] = (position, time));
        }
        data.args.iter().for_each(|reg| crosses[reg.index()] |= is_late(defined[reg.index()], time));
    }
    for &block in code.order.iter().chain(code.order.iter().rev()) {
        let data = &code.blocks[block];
        for (arg, param) in
            data.args.iter().zip(data.successors.iter().flat_map(|&to| &code.blocks[to].params))
        {
            let either = crosses[arg.index()] || crosses[param.index()];
            (crosses[arg.index()], crosses[param.index()]) = (either, either);
        }
    }
    crosses
}

fn is_hot_call<I>(code: &Code<I>, block: BlockId, inst: InstId) -> bool {
    code.has(inst, Traits::CALL) && !code.blocks[block].cold
}

fn copy<I>(code: &mut Code<I>, to: Operand, from: Operand, beside: InstId) -> InstId {
    code.new_inst(Op::Copy, &[to, from], Traits::empty(), Cost::of(Class::IntAlu), code.insts[beside].loc)
}

fn twin<I>(code: &mut Code<I>, reg: Reg) -> Reg {
    code.regs.push(code.regs[reg])
}

fn anywhere(operand: Operand) -> Operand {
    Operand { memory: true, ..operand }
}

/// The blocks at the start that make no call and lead to no join, and the one block after them
/// that does. All other ways out of them return.
fn early_returns<I>(code: &Code<I>) -> (Vec<BlockId>, BlockId) {
    let calls = |block: BlockId| code.blocks[block].insts.iter().any(|&inst| code.has(inst, Traits::CALL));
    let returns = |block: BlockId| code.blocks[block].successors.is_empty() && !calls(block);
    let (mut early, mut block) = (Vec::new(), code.order[0]);
    // No edge is critical, so the successors of a branch have no other predecessor.
    while let (&[a, b], false) = (&code.blocks[block].successors[..], calls(block)) {
        let Some((exit, rest)) = [(a, b), (b, a)].into_iter().find(|&(exit, _)| returns(exit)) else { break };
        early.extend([block, exit]);
        block = rest;
    }
    (early, block)
}

pub(super) fn unpin<I>(code: &mut Code<I>) {
    let calls =
        |&block: &BlockId| code.blocks[block].insts.iter().any(|&inst| is_hot_call(code, block, inst));
    if !code.order.iter().any(calls) {
        return;
    }
    let crosses = crossing_calls(code);
    let (early, first) = early_returns(code);

    // What the early blocks define and the others keep across calls gets a new name there.
    let mut renamed: SecondaryMap<Reg, Option<Reg>> = SecondaryMap::new();
    let mut entering = Vec::new();
    for inst in
        early.iter().step_by(2).flat_map(|&block| code.blocks[block].insts.clone()).collect::<Vec<_>>()
    {
        for reg in code.defs(inst).filter(|reg| crosses[reg.index()]).collect::<Vec<_>>() {
            let new = twin(code, reg);
            renamed[reg] = Some(new);
            entering.push(copy(code, anywhere(Operand::write(new)), Operand::read(reg), inst));
        }
    }

    for block in code.order.clone().into_iter().filter(|block| !early.contains(block)) {
        let mut insts = if block == first { std::mem::take(&mut entering) } else { Vec::new() };
        for inst in std::mem::take(&mut code.blocks[block].insts) {
            let mut after = Vec::new();
            for index in 0..code.operands(inst).len() {
                let operand = code.operands(inst)[index];
                let mut reg = renamed[operand.reg].unwrap_or(operand.reg);
                let pinned =
                    matches!(operand.constraint, Constraint::Fixed(_)) && !code.has(inst, Traits::GLUED);
                if pinned && crosses[operand.reg.index()] {
                    let (long, short) = (reg, twin(code, reg));
                    match operand.is_def() {
                        true => {
                            after.push(copy(code, anywhere(Operand::write(long)), Operand::read(short), inst))
                        }
                        false => {
                            insts.push(copy(code, Operand::write(short), anywhere(Operand::read(long)), inst))
                        }
                    }
                    reg = short;
                }
                code.operands_mut(inst)[index].reg = reg;
            }
            insts.push(inst);
            insts.append(&mut after);
        }
        let data = &mut code.blocks[block];
        data.insts = insts;
        data.args.iter_mut().for_each(|arg| *arg = renamed[*arg].unwrap_or(*arg));
    }
}
