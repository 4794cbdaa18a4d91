//! Operations on one lane of integers, addresses or `bool`.

use super::{DivisionFault, Lane, Operation};
use crate::{Flags, Imm, IntCond, Opcode, Type, sign_extend};

pub(super) fn evaluate(operation: Operation, a: Lane, b: Lane) -> Result<Lane, DivisionFault> {
    let Operation { opcode, flags, imm, from, to } = operation;
    let width = from.lane_bits();
    let (a, b) = (a.masked(from.lane_ones()), b.masked(from.lane_ones()));
    if let &Imm::IntCond(cond) = imm {
        let (holds, open) = compare(cond, width, a, b);
        return Ok(Lane::known(if holds { to.lane_ones() } else { 0 }).opened_if(open, to));
    }
    if b.open != 0 && matches!(opcode, Opcode::SDiv | Opcode::UDiv | Opcode::SRem | Opcode::URem) {
        return Err(DivisionFault::OpenDivisor);
    }
    let bits = compute(opcode, width, a.bits, b.bits)?;
    let open = if a.open | b.open == 0 { 0 } else { open_bits(opcode, width, a, b) };
    let result = Lane { bits, open }.masked(to.lane_ones());
    Ok(result.spoiled_if(!flags.is_empty() && breaks_promise(opcode, flags, from, to, a, b)))
}

/// Whether the relation holds, and whether open bits could change that.
fn compare(cond: IntCond, width: u32, a: Lane, b: Lane) -> (bool, bool) {
    let bias = u128::from(cond.is_signed()) << (width - 1);
    let (x, y) = (a.bits ^ bias, b.bits ^ bias);
    let open = match cond {
        _ if a.open | b.open == 0 => false,
        IntCond::Eq | IntCond::Ne => (x ^ y) & !(a.open | b.open) == 0,
        _ => cond.holds((x & !a.open).cmp(&(y | b.open))) != cond.holds((x | a.open).cmp(&(y & !b.open))),
    };
    (cond.holds(x.cmp(&y)), open)
}

/// The result for known operands. Bits beyond its width may be anything.
fn compute(opcode: Opcode, width: u32, a: u128, b: u128) -> Result<u128, DivisionFault> {
    use Opcode::*;
    let (x, y) = (sign_extend(a, width), sign_extend(b, width));
    let ones = u128::MAX >> (128 - width);
    let count = b as u32 % width;
    let clamped = |number: i128| number.clamp(!(ones >> 1) as i128, (ones >> 1) as i128) as u128;
    Ok(match opcode {
        Add | PtrAdd => a.wrapping_add(b),
        Sub => a.wrapping_sub(b),
        Mul => a.wrapping_mul(b),
        UMulHi => high_product(width, a, b),
        SMulHi => {
            let corrections = [(x, b), (y, a)].map(|(factor, other)| if factor < 0 { other } else { 0 });
            corrections.into_iter().fold(high_product(width, a, b), u128::wrapping_sub)
        }
        SDiv | UDiv | SRem | URem if b == 0 => return Err(DivisionFault::ByZero),
        SDiv | SRem if y == -1 && a == 1 << (width - 1) => return Err(DivisionFault::Overflow),
        SDiv => (x / y) as u128,
        UDiv => a / b,
        SRem => (x % y) as u128,
        URem => a % b,
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Shl => a << count,
        LShr => a >> count,
        AShr => (x >> count) as u128,
        RotL => a << count | a.unbounded_shr(width - count),
        RotR => a >> count | a.unbounded_shl(width - count),
        SMin => x.min(y) as u128,
        SMax => x.max(y) as u128,
        UMin => a.min(b),
        UMax => a.max(b),
        SAddSat => clamped(x.saturating_add(y)),
        UAddSat => a.saturating_add(b).min(ones),
        SSubSat => clamped(x.saturating_sub(y)),
        USubSat => a.saturating_sub(b),
        UAvg => (a | b) - ((a ^ b) >> 1),
        Abs => x.unsigned_abs(),
        Clz => (a.leading_zeros() - (128 - width)).into(),
        Ctz => a.trailing_zeros().min(width).into(),
        PopCount => a.count_ones().into(),
        ByteSwap => a.swap_bytes() >> (128 - width),
        SExt => x as u128,
        ZExt | Trunc => a,
        _ => unreachable!("`{opcode}` is not an integer operation"),
    })
}

fn high_product(width: u32, a: u128, b: u128) -> u128 {
    if width < 128 { (a * b) >> width } else { a.carrying_mul(b, 0).1 }
}

/// The bits of the result that may depend on open bits of the operands.
fn open_bits(opcode: Opcode, width: u32, a: Lane, b: Lane) -> u128 {
    use Opcode::*;
    let (least, most) = (|lane: Lane| lane.bits & !lane.open, |lane: Lane| lane.bits | lane.open);
    let either = a.open | b.open;
    let moved = || compute(opcode, width, a.open, b.bits).unwrap_or(u128::MAX);
    let decided = |cond| !compare(cond, width, a, b).1;
    let chosen = || if compute(opcode, width, a.bits, b.bits) == Ok(a.bits) { a.open } else { b.open };
    match opcode {
        And => either & most(a) & most(b),
        Or => either & !least(a) & !least(b),
        Xor | ZExt | Trunc => either,
        // A carry is open if it differs between the two extremes.
        Add | PtrAdd => either | (least(a).wrapping_add(least(b)) ^ most(a).wrapping_add(most(b))),
        Sub => either | (least(a).wrapping_sub(most(b)) ^ most(a).wrapping_sub(least(b))),
        Mul if most(a) == 0 || most(b) == 0 => 0,
        Mul => u128::MAX << either.trailing_zeros(),
        Shl | LShr | AShr | RotL | RotR if b.open.is_multiple_of(width.into()) => moved(),
        SExt | ByteSwap => moved(),
        SMin | SMax if decided(IntCond::Slt) && decided(IntCond::Sgt) => chosen(),
        UMin | UMax if decided(IntCond::Ult) && decided(IntCond::Ugt) => chosen(),
        _ => u128::MAX,
    }
}

/// Whether a flag is wrong for these operands, or could be for some choice of their open bits.
fn breaks_promise(opcode: Opcode, flags: Flags, from: Type, to: Type, a: Lane, b: Lane) -> bool {
    use Opcode::*;
    let width = from.lane_bits();
    match opcode {
        PtrAdd => false,
        Shl | LShr | AShr if b.open != 0 => true,
        LShr | AShr => (a.bits | a.open).trailing_zeros() < b.bits as u32 % width,
        UDiv => a.open != 0 || !a.bits.is_multiple_of(b.bits),
        SDiv => a.open != 0 || sign_extend(a.bits, width) % sign_extend(b.bits, width) != 0,
        _ if a.open | b.open == 0 => wraps(opcode, flags, width, to, a.bits, b.bits),
        _ => {
            // These operations wrap for some choice only if they do for an extreme one.
            let sign = 1 << (width - 1);
            let extremes =
                |lane: Lane| [0, u128::MAX, sign, !sign].map(|set| lane.bits & !lane.open | set & lane.open);
            extremes(a).iter().any(|&a| extremes(b).iter().any(|&b| wraps(opcode, flags, width, to, a, b)))
        }
    }
}

/// Whether the exact result does not fit `to` in a way that the flags rule out.
fn wraps(opcode: Opcode, flags: Flags, width: u32, to: Type, a: u128, b: u128) -> bool {
    let (x, y, count) = (sign_extend(a, width), sign_extend(b, width), b as u32 % width);
    let (unsigned, signed) = match opcode {
        Opcode::Add => (a.checked_add(b), x.checked_add(y)),
        Opcode::Sub => (a.checked_sub(b), x.checked_sub(y)),
        Opcode::Mul => (a.checked_mul(b), x.checked_mul(y)),
        Opcode::Shl => (a.checked_mul(1 << count), Some(x << count).filter(|shifted| shifted >> count == x)),
        _ => (Some(a), Some(x)),
    };
    flags.contains(Flags::NUW) && unsigned.is_none_or(|exact| exact > to.lane_ones())
        || flags.contains(Flags::NSW)
            && signed.is_none_or(|exact| sign_extend(exact as u128, to.lane_bits()) != exact)
}
