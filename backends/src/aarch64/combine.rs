//! Merges loads and stores: two of adjacent bytes become a pair, and one at a loop's pointer advances it.
//!
//! ```text
//! ldr q0, [p]
//! ldr q1, [p, #16]    =>    ldp q0, q1, [p], #32
//! add p, p, #32
//! ```

use smallvec::SmallVec;

use super::emit::reaches;
use super::encoding::Size;
use super::inst::{Access, Address, Base, Inst, Moved, Offset, Transfer};
use super::table::{ADD, SUB};
use crate::machine::carried::passed_on;
use crate::machine::code::{BlockId, Code, InstId, Op, Operand, Reg, Traits};

/// How far apart the two halves of a pair may be, which keeps the time linear.
const WINDOW: usize = 32;
/// How many pointers of one block are looked at, for the same reason.
const MAX_POINTERS: usize = 16;

pub(super) fn combine_accesses(code: &mut Code<Inst>) {
    for position in 0..code.order.len() {
        let block = code.order[position];
        make_pairs(code, block);
        let updates: SmallVec<[_; 8]> = passed_on(code, block).collect();
        let steps =
            updates.into_iter().filter_map(|(new, old)| Some((old, new, find_step(code, block, old, new)?)));
        for (old, new, step) in steps.take(MAX_POINTERS).collect::<SmallVec<[_; 8]>>() {
            advance(code, block, old, new, step);
        }
    }
}

/// An access at a constant offset, with that.
fn as_access(code: &Code<Inst>, inst: InstId) -> Option<(Access, i32)> {
    match code.insts[inst].op {
        Op::Machine(Inst::Access(
            access @ Access { address: Address { offset: Offset::Bytes(offset), .. }, .. },
        )) => (!code.has(inst, Traits::BARRIER)).then_some((access, offset)),
        _ => None,
    }
}

/// The operands of an access that it loads or stores.
fn values<'a>(code: &'a Code<Inst>, inst: InstId, access: &Access) -> &'a [Operand] {
    &code.operands(inst)[..usize::from(access.moved.count) - access.moved.zeros.count_ones() as usize]
}

/// Whether two instructions are accesses that surely touch different bytes.
fn are_apart(code: &Code<Inst>, a: InstId, b: InstId) -> bool {
    let Some(((a, a_offset), (b, b_offset))) = as_access(code, a).zip(as_access(code, b)) else {
        return false;
    };
    let end =
        |access: Access, offset: i32| i64::from(offset) + (i64::from(access.moved.count) << access.size.log);
    a.address.base == b.address.base
        && (end(a, a_offset) <= b_offset.into() || end(b, b_offset) <= a_offset.into())
}

/// Whether an access may change places with another instruction, as far as memory goes.
fn may_pass(code: &Code<Inst>, access: InstId, other: InstId) -> bool {
    let conflicts =
        code.has(other, Traits::WRITES) || code.has(access, Traits::WRITES) && code.has(other, Traits::READS);
    let origin = |inst| as_access(code, inst).and_then(|(access, _)| access.origin);
    !conflicts
        || are_apart(code, access, other)
        || origin(access).zip(origin(other)).is_some_and(|(a, b)| a.is_apart_from(b))
}

fn replace(code: &mut Code<Inst>, old: InstId, access: Access, operands: &[Operand]) -> InstId {
    let like = &code.insts[old];
    code.new_inst(Op::Machine(Inst::Access(access)), operands, like.traits, like.cost, like.loc)
}

/// The pair that two accesses make, if they do.
fn pair(code: &mut Code<Inst>, insts: [InstId; 2]) -> Option<InstId> {
    let [a, b] = insts.map(|inst| as_access(code, inst).map(|(access, offset)| (inst, access, offset)));
    let (a, b) = a.zip(b)?;
    let ((low_inst, low, offset), (high_inst, high, end)) = if a.2 < b.2 { (a, b) } else { (b, a) };
    let alike = |access: Access| (access.transfer, access.size, access.address.base, access.moved.count);
    let in_reach = matches!(low.address.base, Base::Stack(_)) || reaches(low.address.offset, low.size, 2);
    if alike(low) != alike(high)
        || low.moved.count != 1
        || end.wrapping_sub(offset) != 1 << low.size.log
        || !in_reach
    {
        return None;
    }
    let low_values = values(code, low_inst, &low).iter();
    let operands: SmallVec<[Operand; 3]> = low_values.chain(code.operands(high_inst)).copied().collect();
    let moved = Moved { count: 2, zeros: low.moved.zeros | high.moved.zeros << 1 };
    Some(replace(code, insts[0], Access { moved, ..low }, &operands))
}

/// The later of two loads rises to the earlier, and the earlier of two stores sinks to the later.
fn make_pairs(code: &mut Code<Inst>, block: BlockId) {
    let mut insts: Vec<_> = code.blocks[block].insts.iter().copied().map(Some).collect();
    for first in 0..insts.len() {
        let pairs = |&inst: &InstId| {
            let rows =
                |(access, _): (Access, i32)| Some(access.transfer.pair_rows()?[0].has_size(access.size));
            as_access(code, inst).and_then(rows) == Some(true)
        };
        let Some(early) = insts[first].filter(pairs) else { continue };
        let stores = code.has(early, Traits::WRITES);
        for second in first + 1..insts.len().min(first + WINDOW) {
            let Some(late) = insts[second] else { continue };
            let mut between = insts[first + 1..second].iter().flatten();
            if are_apart(code, early, late)
                && (stores || between.all(|&other| may_pass(code, late, other)))
                && let Some(both) = pair(code, [early, late])
            {
                (insts[first], insts[second]) = if stores { (None, Some(both)) } else { (Some(both), None) };
                break;
            }
            if !may_pass(code, early, late) {
                break;
            }
        }
    }
    code.blocks[block].insts = insts.into_iter().flatten().collect();
}

/// The instruction of a block that computes `new` by adding a small constant to `old`, with that constant.
fn find_step(code: &Code<Inst>, block: BlockId, old: Reg, new: Reg) -> Option<(InstId, i32)> {
    let mut last = code.blocks[block].insts.iter().rev().take(8 * WINDOW);
    let &inst = last.find(|&&inst| code.defs(inst).any(|def| def == new))?;
    let Op::Machine(Inst::Plain(plain)) = &code.insts[inst].op else { return None };
    let (_, sign) =
        [(&ADD[0], 1), (&SUB[0], -1)].into_iter().find(|&(row, _)| std::ptr::eq(row, plain.row))?;
    let steps = plain.size == Size::X && plain.values[2] < 0x1000 && code.uses(inst).eq([old]);
    steps.then_some((inst, sign * plain.values[2] as i32))
}

/// Lets the last access at `old` itself compute `new`. The accesses after it then start from that.
fn advance(code: &mut Code<Inst>, block: BlockId, old: Reg, new: Reg, (add, step): (InstId, i32)) {
    let mut later: SmallVec<[(usize, Access); 8]> = SmallVec::new();
    let mut found = None;
    for (index, &inst) in code.blocks[block].insts.iter().enumerate().rev().filter(|&(_, &inst)| inst != add)
    {
        if code.uses(inst).any(|reg| reg == new) {
            // Whatever advances the pointer must come before this.
            later.clear();
            found = None;
        }
        if found.is_some() || !code.uses(inst).any(|reg| reg == old) {
            continue;
        }
        let only_base =
            |(access, _): &(Access, i32)| values(code, inst, access).iter().all(|value| value.reg != old);
        let Some((access, offset)) = as_access(code, inst).filter(only_base) else { return };
        let with = |base, offset| Access { address: Address { base: Base::Reg(base), offset }, ..access };
        let fits = |offset| reaches(offset, access.size, access.moved.count);
        if offset == 0 && access.transfer != Transfer::Prefetch && fits(Offset::Advance(step)) {
            found = Some((index, with(old, Offset::Advance(step))));
        } else if fits(Offset::Bytes(offset - step)) {
            later.push((index, with(new, Offset::Bytes(offset - step))));
        } else {
            return;
        }
    }
    let Some((index, access)) = found else { return };
    // Where a store's new base waits for its data, the next load would wait for the whole trip before.
    let writes = |inst| code.has(inst, Traits::WRITES);
    let loads = |&inst: &InstId| {
        !writes(inst) && code.has(inst, Traits::READS) && code.uses(inst).any(|reg| reg == old)
    };
    if writes(code.blocks[block].insts[index]) && code.blocks[block].insts.iter().any(loads) {
        return;
    }
    for (index, access) in later {
        let inst = code.blocks[block].insts[index];
        code.insts[inst].op = Op::Machine(Inst::Access(access));
        code.operands_mut(inst).last_mut().expect("the base is an operand").reg = new;
    }
    let inst = code.blocks[block].insts[index];
    let mut operands = SmallVec::<[Operand; 4]>::from_slice(code.operands(inst));
    operands.push(Operand::write(new).tied(operands.len() as u8 - 1));
    code.blocks[block].insts[index] = replace(code, inst, access, &operands);
    code.blocks[block].insts.retain(|&inst| inst != add);
}
