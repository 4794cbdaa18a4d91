//! Gives the constants their definitions. The register allocator can spill a value but not compute
//! it again, so the choice is made here, for each use:
//!
//! 1. In an inner loop without calls, the most used constants get the registers that the loop leaves
//!    free, and are made once in its preheader.
//! 2. Otherwise a constant is a memory operand, if the instruction allows one.
//! 3. Otherwise it is made just before the use, and serves the uses that follow closely.
//!
//! One that a branch in an inner loop passes on is made before the branch, so that the edge needs no jump of its own.

use hemi_ir::{EntityRef, Loc, SecondaryMap};
use rustc_hash::FxHashMap;

use super::allocate::RegisterFile;
use super::code::{BlockId, Code, Constraint, InstId, Loop, Op, Operand, Recipe, Reg, RegData, Traits};

/// For how many instructions a copy waits for another use, holding a register meanwhile.
const REUSE_DISTANCE: usize = 12;

pub(super) fn place<I: Clone>(code: &mut Code<I>, registers: &RegisterFile) {
    for index in 0..code.loops.len() {
        let inner = code.loops[index].clone();
        if inner.innermost {
            hoist(code, &inner, registers);
            inner.blocks.clone().for_each(|position| make_before_branch(code, &inner, position));
        }
    }
    let mut copies = hemi_ir::sized_map(code.regs.len());
    let mut clock = 0;
    for position in 0..code.order.len() {
        place_in_block(code, code.order[position], &mut copies, &mut clock);
    }
}

/// A new register with the constant, and the instruction that defines it.
fn instantiate<I: Clone>(code: &mut Code<I>, constant: Reg, loc: Loc) -> (Reg, InstId) {
    let data = code.regs[constant];
    let recipe = data.recipe.expect("the register is a constant").inst;
    let template = code.insts[recipe].clone();
    let reg = code.regs.push(RegData { recipe: None, ..data });
    let operand = Operand { reg, ..code.operands(recipe)[0] };
    (reg, code.new_inst(template.op, &[operand], template.traits, template.cost, loc))
}

/// Whether a use would copy the constant anyway, so that it may as well make it.
fn wants_own_copy<I>(code: &Code<I>, inst: InstId, index: usize) -> bool {
    let operands = code.operands(inst);
    let overwritten = operands.iter().any(|operand| operand.constraint == Constraint::Tied(index as u8));
    let cheap = code.regs[operands[index].reg].recipe.is_some_and(|recipe| recipe.cheap);
    overwritten && cheap || matches!(operands[index].constraint, Constraint::Fixed(_))
}

fn hoist<I: Clone>(code: &mut Code<I>, inner: &Loop, registers: &RegisterFile) {
    let hot: Vec<_> =
        code.order[inner.blocks.clone()].iter().copied().filter(|&b| !code.blocks[b].cold).collect();
    let insts: Vec<_> = hot.iter().flat_map(|&block| &code.blocks[block].insts).copied().collect();
    if insts.iter().any(|&inst| code.has(inst, Traits::CALL)) {
        return;
    }
    let mut uses = Vec::new();
    let mut savings: FxHashMap<Reg, u32> = FxHashMap::default();
    for &inst in &insts {
        for (index, operand) in code.operands(inst).iter().enumerate() {
            let Some(recipe) = code.regs[operand.reg].recipe else { continue };
            if !wants_own_copy(code, inst, index) {
                uses.push((inst, index));
                let folds = operand.memory && recipe.literal.is_some();
                *savings.entry(operand.reg).or_default() += if folds || recipe.cheap { 1 } else { 2 };
            }
        }
    }
    if uses.is_empty() {
        return;
    }

    let mut ranked: Vec<_> = savings.into_iter().collect();
    ranked.sort_unstable_by_key(|&(reg, saving)| (std::cmp::Reverse(saving), reg));
    let mut taken = pressure(code, &hot);
    // A constant that stays in the loop needs a register for a moment.
    let mut staying = [0; 3];
    ranked.iter().for_each(|&(constant, _)| staying[code.regs[constant].bank as usize] += 1);
    let mut hoisted = FxHashMap::default();
    let loc = code.insts[insts[0]].loc;
    for (constant, _) in ranked {
        let bank = code.regs[constant].bank as usize;
        if taken[bank] + u32::from(staying[bank] > 1) < registers.count(code.regs[constant].bank) {
            taken[bank] += 1;
            staying[bank] -= 1;
            let (reg, inst) = instantiate(code, constant, loc);
            let preheader = &mut code.blocks[inner.preheader].insts;
            preheader.insert(preheader.len() - 1, inst);
            hoisted.insert(constant, reg);
        }
    }
    for (inst, index) in uses {
        let operand = &mut code.operands_mut(inst)[index];
        operand.reg = hoisted.get(&operand.reg).copied().unwrap_or(operand.reg);
    }
}

/// Gives the block at a position the one constant that a side edge of its branch passes on.
fn make_before_branch<I: Clone>(code: &mut Code<I>, inner: &Loop, position: usize) {
    let &[block, edge, after, ..] = &code.order[position..inner.blocks.end] else { return };
    let (from, side) = (&code.blocks[block], &code.blocks[edge]);
    let is_side_edge = (from.successors[..] == [edge, after] || from.successors[..] == [after, edge])
        && matches!(side.insts[..], [only] if matches!(code.insts[only].op, Op::Jump))
        && side.params.is_empty()
        && !side.cold
        && side.successors[0] != after;
    let mut constants =
        (0..side.args.len()).filter_map(|index| Some((index, code.regs[side.args[index]].recipe?)));
    let (true, Some((index, Recipe { cheap: true, .. })), None) =
        (is_side_edge, constants.next(), constants.next())
    else {
        return;
    };
    // Making a constant may change the flags.
    let Some(run_start) = from.insts.iter().rposition(|&inst| !code.has(inst, Traits::GLUED)) else { return };
    let (constant, loc) = (side.args[index], code.insts[from.insts[run_start]].loc);
    let (reg, definition) = instantiate(code, constant, loc);
    code.blocks[block].insts.insert(run_start, definition);
    code.blocks[edge].args[index] = reg;
}

/// The most registers of each bank that the blocks of a loop need at once, without the constants.
/// A value counts from its definition to its last use, and throughout if it comes from outside.
fn pressure<I>(code: &Code<I>, blocks: &[BlockId]) -> [u32; 3] {
    let mut spans: FxHashMap<Reg, (usize, usize)> = FxHashMap::default();
    spans.reserve(blocks.iter().map(|&block| 2 * code.blocks[block].insts.len()).sum());
    let mut clock = 0;
    let read = |spans: &mut FxHashMap<_, (usize, usize)>, reg, clock| {
        let span = spans.entry(reg).or_insert((0, usize::MAX));
        span.1 = span.1.max(clock);
    };
    for block in blocks.iter().map(|&block| &code.blocks[block]) {
        spans.extend(block.params.iter().map(|&param| (param, (clock, clock + 1))));
        for &inst in &block.insts {
            clock += 1;
            code.uses(inst).for_each(|reg| read(&mut spans, reg, clock));
            spans.extend(code.defs(inst).map(|reg| (reg, (clock, clock + 1))));
        }
        block.args.iter().for_each(|&reg| read(&mut spans, reg, clock));
    }
    let mut changes = vec![[0_i32; 3]; clock + 2];
    for (reg, (start, end)) in spans.into_iter().filter(|&(reg, _)| code.regs[reg].recipe.is_none()) {
        changes[start][code.regs[reg].bank as usize] += 1;
        changes[end.min(clock + 1)][code.regs[reg].bank as usize] -= 1;
    }
    std::array::from_fn(|bank| {
        let live = changes.iter().scan(0, |live, change| {
            *live += change[bank];
            Some(*live as u32)
        });
        live.max().unwrap_or(0)
    })
}

/// `copies` has each constant's latest copy, with the time on `clock` until which it may be used.
fn place_in_block<I: Clone>(
    code: &mut Code<I>,
    block: BlockId,
    copies: &mut SecondaryMap<Reg, (usize, usize)>,
    clock: &mut usize,
) {
    let is_constant = |reg: Reg| code.regs[reg].recipe.is_some();
    let operands = code.blocks[block].insts.iter().flat_map(|&inst| code.operands(inst));
    *clock += REUSE_DISTANCE;
    if !operands.map(|operand| operand.reg).any(is_constant)
        && !code.blocks[block].args.iter().copied().any(is_constant)
    {
        return;
    }
    let old = std::mem::take(&mut code.blocks[block].insts);
    let mut insts = Vec::with_capacity(old.len() + 4);
    let mut run_start = 0;
    for &inst in &old {
        *clock += 1;
        if !code.has(inst, Traits::GLUED) {
            run_start = insts.len();
        }
        let loc = code.insts[inst].loc;
        for index in 0..code.operands(inst).len() {
            let operand = code.operands(inst)[index];
            let Some(recipe) = code.regs[operand.reg].recipe else { continue };
            let shared = !wants_own_copy(code, inst, index);
            let (copy, deadline) = copies[operand.reg];
            let reg = if shared && *clock < deadline {
                Reg::new(copy)
            } else if operand.memory && recipe.literal.is_some() {
                code.operands_mut(inst)[index].constraint = Constraint::Literal;
                continue;
            } else {
                // Making a constant may change the flags.
                let (reg, definition) = instantiate(code, operand.reg, loc);
                insts.insert(run_start, definition);
                run_start += 1;
                reg
            };
            code.operands_mut(inst)[index].reg = reg;
            if shared {
                copies[operand.reg] = (reg.index(), *clock + REUSE_DISTANCE);
            }
        }
        insts.push(inst);
        if code.has(inst, Traits::CALL) {
            *clock += REUSE_DISTANCE;
        }
    }
    for index in 0..code.blocks[block].args.len() {
        let arg = code.blocks[block].args[index];
        if code.regs[arg].recipe.is_some() {
            let (reg, definition) = instantiate(code, arg, code.insts[old[old.len() - 1]].loc);
            insts.insert(insts.len() - 1, definition);
            code.blocks[block].args[index] = reg;
        }
    }
    code.blocks[block].insts = insts;
}
