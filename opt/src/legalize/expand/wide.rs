//! Scalar `i128` arithmetic on two `i64` halves.
//!
//! The rules take a value apart and put one together with a few *primitive* operations, which cost
//! nothing once the value is split.

use hemi_ir::{Block, Cursor, Edge, Function, Imm, Inst, InstData, IntCond, Loc, Opcode, Type, Value};

/// Whether an instruction on `i128` only moves or combines whole halves.
pub(super) fn is_primitive(func: &Function, inst: Inst) -> bool {
    let data = &func[inst];
    let is_wide = |value| func.ty(value) == Type::I128;
    match data.opcode {
        Opcode::And | Opcode::Or | Opcode::Xor | Opcode::Trunc => is_wide(data.args[0]),
        Opcode::Shl | Opcode::LShr => is_wide(data.args[0]) && func.as_bits(data.args[1]) == Some(64),
        Opcode::ZExt => is_wide(func.result(inst)),
        _ => false,
    }
}

/// The low and high halves.
pub(super) fn halves(c: &mut Cursor, wide: Value) -> [Value; 2] {
    [wide, c.lshr(wide, 64)].map(|bits| c.convert(Opcode::Trunc, bits, Type::I64))
}

pub(super) fn join(c: &mut Cursor, halves: [Value; 2]) -> Value {
    let [low, high] = halves.map(|half| c.convert(Opcode::ZExt, half, Type::I128));
    let high = c.shl(high, 64);
    c.or(low, high)
}

pub(super) fn expand(c: &mut Cursor, data: &InstData) -> Option<Value> {
    use Opcode::*;
    let opcode = data.opcode;
    if opcode == SExt {
        let low = c.convert(SExt, data.args[0], Type::I64);
        let high = c.ashr(low, 63);
        return Some(join(c, [low, high]));
    }
    if !matches!(
        opcode,
        Add | Sub | Mul | UMulHi | Shl | LShr | AShr | Clz | Ctz | PopCount | ByteSwap | ICmp
    ) {
        return None;
    }
    let (a, b) = (halves(c, data.args[0]), halves(c, data.args[data.args.len() - 1]));
    let zero = c.func.int(Type::I64, 0);
    let result = match (opcode, &data.imm) {
        (_, &Imm::IntCond(cond)) => return Some(compare(c, cond, a, b)),
        (UMulHi, _) => return Some(high_product(c, a, b)),
        (Add | Sub, _) => {
            let (low, high) = (c.binary(opcode, a[0], b[0]), c.binary(opcode, a[1], b[1]));
            let carry = c.icmp(IntCond::Ult, if opcode == Add { low } else { a[0] }, b[0]);
            let carry = c.convert(ZExt, carry, Type::I64);
            [low, c.binary(opcode, high, carry)]
        }
        (Mul, _) => {
            let (left, right, carry) = (c.mul(a[0], b[1]), c.mul(a[1], b[0]), c.binary(UMulHi, a[0], b[0]));
            let cross = c.add(left, right);
            [c.mul(a[0], b[0]), c.add(cross, carry)]
        }
        (Shl | LShr | AShr, _) => shift(c, opcode, a, b[0], c.func.as_bits(data.args[1])),
        (Clz | Ctz, _) => {
            let [near, far] = if opcode == Ctz { a } else { [a[1], a[0]] };
            let (empty, first, second) =
                (c.icmp(IntCond::Eq, near, 0), c.unary(opcode, near), c.unary(opcode, far));
            let second = c.add(second, 64);
            [c.select(empty, second, first), zero]
        }
        (PopCount, _) => {
            let [low, high] = a.map(|half| c.unary(PopCount, half));
            [c.add(low, high), zero]
        }
        _ => [a[1], a[0]].map(|half| c.unary(ByteSwap, half)),
    };
    Some(join(c, result))
}

fn compare(c: &mut Cursor, cond: IntCond, a: [Value; 2], b: [Value; 2]) -> Value {
    use IntCond::*;
    let unsigned = match cond {
        Eq | Ne => {
            let (low, high) = (c.xor(a[0], b[0]), c.xor(a[1], b[1]));
            let difference = c.or(low, high);
            return c.icmp(cond, difference, 0);
        }
        Slt | Ult => Ult,
        Sle | Ule => Ule,
        Sgt | Ugt => Ugt,
        Sge | Uge => Uge,
    };
    let (tied, low, high) = (c.icmp(Eq, a[1], b[1]), c.icmp(unsigned, a[0], b[0]), c.icmp(cond, a[1], b[1]));
    c.select(tied, low, high)
}

/// Long multiplication with 64-bit digits. No sum overflows.
fn high_product(c: &mut Cursor, a: [Value; 2], b: [Value; 2]) -> Value {
    let mut product = |i: usize, j: usize| {
        let digits = [c.mul(a[i], b[j]), c.binary(Opcode::UMulHi, a[i], b[j])];
        join(c, digits)
    };
    let (lowest, left, right, highest) = (product(0, 0), product(1, 0), product(0, 1), product(1, 1));
    let carry = c.lshr(lowest, 64);
    let left = c.add(left, carry);
    let carry = c.and(left, u64::MAX);
    let right = c.add(right, carry);
    [left, right].into_iter().fold(highest, |sum, middle| {
        let carry = c.lshr(middle, 64);
        c.add(sum, carry)
    })
}

fn shift(c: &mut Cursor, opcode: Opcode, a: [Value; 2], count: Value, known: Option<u128>) -> [Value; 2] {
    use Opcode::*;
    // Bits move from the `source` half into the `sink` half.
    let ([source, sink], along, against) =
        if opcode == Shl { (a, Shl, LShr) } else { ([a[1], a[0]], LShr, Shl) };
    let fill = if opcode == AShr { c.ashr(source, 63) } else { c.like(source, 0) };
    let (moved, kept) = (c.binary(opcode, source, count), c.binary(along, sink, count));
    let [source, sink] = match known.map(|count| count % 128) {
        Some(0) => [source, sink],
        Some(64..) => [fill, moved],
        Some(count) => {
            let crossing = c.binary(against, source, 64 - count);
            [moved, c.or(kept, crossing)]
        }
        None => {
            // Two steps make the shift by `64 - count` give zero when the count is zero.
            let (crossing, rest) = (c.binary(against, source, 1), c.not(count));
            let crossing = c.binary(against, crossing, rest);
            let (mixed, whole) = (c.or(kept, crossing), c.and(count, 64));
            let near = c.icmp(IntCond::Eq, whole, 0);
            [c.select(near, moved, fill), c.select(near, mixed, moved)]
        }
    };
    if opcode == Shl { [source, sink] } else { [sink, source] }
}

/// Makes a `switch` choose by the number of the case that matches.
pub(super) fn narrow_switch(c: &mut Cursor, switch: Inst) {
    let mut args = c.func[switch].args.clone();
    let mut chosen = c.func.int(Type::I32, 0);
    for index in 1..args.len() {
        let matches = c.icmp(IntCond::Eq, args[0], args[index]);
        args[index] = c.func.int(Type::I32, index as i64);
        chosen = c.select(matches, args[index], chosen);
    }
    args[0] = chosen;
    c.func[switch].args = args;
}

pub(super) struct Division {
    /// The blocks that got new instructions.
    pub blocks: [Block; 3],
    /// The empty block where the code after the division goes. It has the edges of the first one.
    pub rest: Block,
    pub result: Value,
}

/// Ends `block` with an unsigned division: one instruction when both operands fit in 64 bits, and
/// else a loop that finds one bit of the quotient in each trip.
pub(super) fn divide(func: &mut Function, block: Block, data: &InstData, loc: Loc) -> Division {
    let (dividend, divisor) = (data.args[0], data.args[1]);
    let [start, short, step, rest] = [(); 4].map(|()| func.create_block());
    let cold = func.is_cold(block);
    [start, short, step, rest].into_iter().for_each(|new| func.set_cold(new, cold));
    *func.edges_mut(rest) = std::mem::take(func.edges_mut(block));
    let result = func.add_param(rest, Type::I128);
    let c = &mut Cursor::new(func, block, loc);
    c.jump(start, &[]);

    c.block = start;
    let (a, b) = (halves(c, dividend), halves(c, divisor));
    let high = c.or(a[1], b[1]);
    let fits = c.icmp(IntCond::Eq, high, 0);
    // The quotient has no more bits than the distance between the operands' leading ones, plus one.
    let [above, below] = [dividend, divisor].map(|operand| c.unary(Opcode::Clz, operand));
    let [above, below] = [above, below].map(|count| c.convert(Opcode::Trunc, count, Type::I32));
    let distance = c.sub(below, above);
    let distance = c.smax(distance, 0);
    let count = c.convert(Opcode::ZExt, distance, Type::I128);
    let (aligned, zero) = (c.shl(divisor, count), c.like(divisor, 0));
    c.branch(fits, Edge::new(short, &[]), Edge::new(step, &[zero, dividend, aligned, distance]));

    c.block = short;
    let narrow = c.binary(data.opcode, a[0], b[0]);
    let narrow = c.convert(Opcode::ZExt, narrow, Type::I128);
    c.jump(rest, &[narrow]);

    c.block = step;
    let [quotient, remainder, aligned, left] =
        [Type::I128, Type::I128, Type::I128, Type::I32].map(|ty| c.func.add_param(step, ty));
    let (goes, reduced) = (c.icmp(IntCond::Uge, remainder, aligned), c.sub(remainder, aligned));
    let remainder = c.select(goes, reduced, remainder);
    let (doubled, bit) = (c.shl(quotient, 1), c.convert(Opcode::ZExt, goes, Type::I128));
    let (quotient, halved) = (c.or(doubled, bit), c.lshr(aligned, 1));
    let (more, fewer) = (c.icmp(IntCond::Ne, left, 0), c.sub(left, 1));
    let answer = if data.opcode == Opcode::UDiv { quotient } else { remainder };
    c.branch(more, Edge::new(step, &[quotient, remainder, halved, fewer]), Edge::new(rest, &[answer]));
    Division { blocks: [start, short, step], rest, result }
}
