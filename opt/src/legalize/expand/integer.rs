//! Integer operations in terms of simpler ones. Most are from Warren, "Hacker's Delight".

use hemi_ir::{Cursor, Flags, InstData, IntCond, Opcode, Type, Value};
use hemi_microarch::Shape;

use super::{Target, int_type};

pub(super) fn expand(c: &mut Cursor, target: Target, data: &InstData, shape: Shape) -> Option<Value> {
    use Opcode::*;
    let (opcode, ty) = (data.opcode, shape.operand);
    let (a, b) = (data.args[0], data.args[data.args.len() - 1]);
    Some(match opcode {
        UMin | UMax if target.has(USubSat, ty) => {
            let excess = c.binary(USubSat, a, b);
            if opcode == UMin { c.sub(a, excess) } else { c.add(b, excess) }
        }
        SMin | SMax | UMin | UMax => {
            let less = c.icmp(if matches!(opcode, SMin | SMax) { IntCond::Slt } else { IntCond::Ult }, a, b);
            if matches!(opcode, SMin | UMin) { c.select(less, a, b) } else { c.select(less, b, a) }
        }
        Abs => {
            let sign = sign_mask(c, a);
            negate_where(c, a, sign)
        }
        UAddSat => {
            let room = c.not(a);
            let step = c.umin(b, room);
            c.add(a, step)
        }
        USubSat => {
            let larger = c.umax(a, b);
            c.sub(larger, b)
        }
        SAddSat | SSubSat => saturate_signed(c, opcode, a, b),
        UAvg => {
            let (either, different) = (c.or(a, b), c.xor(a, b));
            let half = c.lshr(different, 1);
            c.sub(either, half)
        }
        SMulHi | UMulHi => high_product(c, target, opcode, a, b)?,
        SDiv | UDiv | SRem | URem => divide(c, target, opcode, a, b)?,
        Shl | LShr | AShr => shift(c, target, shape, a, b)?,
        RotL | RotR => {
            let rest = map_count(c, b, |c, count| c.neg(count));
            let (left, right) = if opcode == RotL { (b, rest) } else { (rest, b) };
            let (high, low) = (c.shl(a, left), c.lshr(a, right));
            c.or(high, low)
        }
        Clz => {
            let smeared = powers_below(ty.lane_bits()).fold(a, |bits, distance| {
                let moved = c.lshr(bits, distance);
                c.or(bits, moved)
            });
            let above = c.not(smeared);
            c.unary(PopCount, above)
        }
        Ctz => {
            let (clear, borrowed) = (c.not(a), c.sub(a, 1));
            let below = c.and(clear, borrowed);
            c.unary(PopCount, below)
        }
        PopCount => count_ones(c, a),
        ByteSwap => powers_below(ty.lane_bits()).filter(|&width| width >= 8).fold(a, |bits, width| {
            let (low, high) = (c.and(bits, low_halves(width)), c.lshr(bits, width));
            let (raised, lowered) = (c.shl(low, width), c.and(high, low_halves(width)));
            c.or(raised, lowered)
        }),
        _ => return None,
    })
}

/// 1, 2, 4 and so on.
fn powers_below(limit: u32) -> impl Iterator<Item = u32> {
    (0..limit.ilog2()).map(|exponent| 1 << exponent)
}

/// The pattern of `width` ones, then `width` zeros, repeated.
fn low_halves(width: u32) -> u128 {
    u128::MAX / ((1 << width) + 1)
}

/// All ones where `a` is negative.
pub(super) fn sign_mask(c: &mut Cursor, a: Value) -> Value {
    c.ashr(a, c.ty(a).lane_bits() - 1)
}

/// `-a` where `sign` is all ones, and `a` where it is zero.
pub(super) fn negate_where(c: &mut Cursor, a: Value, sign: Value) -> Value {
    let flipped = c.xor(a, sign);
    c.sub(flipped, sign)
}

fn saturate_signed(c: &mut Cursor, opcode: Opcode, a: Value, b: Value) -> Value {
    let wrapped = c.binary(if opcode == Opcode::SAddSat { Opcode::Add } else { Opcode::Sub }, a, b);
    // Without overflow, the sign of `b` says on which side of `a` the result lies.
    let should_fall = c.icmp(if opcode == Opcode::SAddSat { IntCond::Slt } else { IntCond::Sgt }, b, 0);
    let fell = c.icmp(IntCond::Slt, wrapped, a);
    let overflowed = c.xor(should_fall, fell);
    let sign = sign_mask(c, a);
    let limit = c.xor(sign, c.ty(a).lane_ones() >> 1);
    c.select(overflowed, limit, wrapped)
}

fn high_product(c: &mut Cursor, target: Target, opcode: Opcode, a: Value, b: Value) -> Option<Value> {
    let (ty, signed) = (c.ty(a), opcode == Opcode::SMulHi);
    let width = ty.lane_bits();
    if signed && (target.has(Opcode::UMulHi, ty) || width == 128 || ty == Type::I64) {
        let unsigned = c.binary(Opcode::UMulHi, a, b);
        return Some([(a, b), (b, a)].into_iter().fold(unsigned, |high, (factor, other)| {
            let negative = sign_mask(c, factor);
            let excess = c.and(negative, other);
            c.sub(high, excess)
        }));
    }
    if ty == Type::I64 {
        return Some(high_product_of_halves(c, a, b));
    }
    if width >= 64 {
        return None;
    }
    let extension = if signed { Opcode::SExt } else { Opcode::ZExt };
    let [a, b] = [a, b].map(|factor| c.convert(extension, factor, int_type(ty, 2 * width)));
    let product = c.mul(a, b);
    let high = c.lshr(product, width);
    Some(c.value(InstData::new(Opcode::Trunc, &[high]).with_flags(Flags::NUW), ty))
}

/// The upper half of an unsigned product of `i64`s. No sum of a partial product and a carry overflows.
fn high_product_of_halves(c: &mut Cursor, a: Value, b: Value) -> Value {
    let halves = |c: &mut Cursor, whole: Value| [c.and(whole, u32::MAX), c.lshr(whole, 32)];
    let ([a_low, a_high], [b_low, b_high]) = (halves(c, a), halves(c, b));
    let [low, first, second, high] =
        [(a_low, b_low), (a_high, b_low), (a_low, b_high), (a_high, b_high)].map(|(a, b)| c.mul(a, b));
    let carry = c.lshr(low, 32);
    let first = c.add(first, carry);
    let [rest, carry] = halves(c, first);
    let (second, high) = (c.add(second, rest), c.add(high, carry));
    let carry = c.lshr(second, 32);
    c.add(high, carry)
}

fn divide(c: &mut Cursor, target: Target, opcode: Opcode, a: Value, b: Value) -> Option<Value> {
    use Opcode::*;
    let ty = c.ty(a);
    if ty == Type::I128 {
        let [sign, other_sign] = [a, b].map(|operand| sign_mask(c, operand));
        let (a, b) = (negate_where(c, a, sign), negate_where(c, b, other_sign));
        let magnitude = c.binary(if opcode == SDiv { UDiv } else { URem }, a, b);
        let sign = if opcode == SDiv { c.xor(sign, other_sign) } else { sign };
        return Some(negate_where(c, magnitude, sign));
    }
    // A quotient that is no integer lies at least 1/b from one. These formats round by far less.
    let float = match ty.lane_bits() {
        ..=16 => Type::F32,
        32 => Type::F64,
        _ => return None,
    };
    if !ty.is_vector() || !target.has(FDiv, ty.with_lane(float)) {
        return None;
    }
    let (there, back) = if matches!(opcode, SDiv | SRem) { (SToF, FToS) } else { (UToF, FToU) };
    let [x, y] = [a, b].map(|operand| c.convert(there, operand, float));
    let quotient = c.fdiv(x, y);
    let quotient = c.convert(back, quotient, ty);
    if matches!(opcode, SDiv | UDiv) {
        return Some(quotient);
    }
    let product = c.mul(quotient, b);
    Some(c.sub(a, product))
}

/// Computes a shift count from another. One that is the same in all lanes stays a `splat`.
fn map_count(c: &mut Cursor, count: Value, change: impl FnOnce(&mut Cursor, Value) -> Value) -> Value {
    match c.func.operands_of(Opcode::Splat, count) {
        Some([scalar]) => {
            let scalar = change(c, c.func.resolve(scalar));
            c.splat(scalar, c.ty(count).lanes())
        }
        None => change(c, count),
    }
}

fn shift(c: &mut Cursor, target: Target, shape: Shape, a: Value, count: Value) -> Option<Value> {
    let (opcode, ty) = (shape.opcode, shape.operand);
    let width = ty.lane_bits();
    if opcode == Opcode::AShr && target.computes(Shape { opcode: Opcode::LShr, ..shape }) {
        let negative = c.icmp(IntCond::Slt, a, 0);
        let sign = c.convert(Opcode::SExt, negative, ty);
        let positive = c.xor(a, sign);
        let shifted = c.lshr(positive, count);
        return Some(c.xor(shifted, sign));
    }
    let wider = [16, 32].into_iter().filter(|&bits| bits > width).map(|bits| int_type(ty, bits));
    if let Some(wide) =
        wider.into_iter().find(|&wide| target.computes(Shape::new(opcode, wide).with(shape.detail)))
    {
        let count = map_count(c, count, |c, count| {
            let count = c.and(count, width - 1);
            c.convert(Opcode::ZExt, count, wide)
        });
        let (extension, fits) = match opcode {
            Opcode::AShr => (Opcode::SExt, Flags::NSW),
            Opcode::LShr => (Opcode::ZExt, Flags::NUW),
            _ => (Opcode::ZExt, Flags::NONE),
        };
        let a = c.convert(extension, a, wide);
        let shifted = c.binary(opcode, a, count);
        return Some(c.value(InstData::new(Opcode::Trunc, &[shifted]).with_flags(fits), ty));
    }
    // One step for each bit of the count beats going lane by lane when the lanes are many.
    (width <= 16 && c.func.as_bits(count).is_none()).then(|| {
        powers_below(width).fold(a, |bits, distance| {
            let bit = c.and(count, distance);
            let (moves, moved) = (c.icmp(IntCond::Eq, bit, distance), c.binary(opcode, bits, distance));
            c.select(moves, moved, bits)
        })
    })
}

fn count_ones(c: &mut Cursor, a: Value) -> Value {
    let ty = c.ty(a);
    let odd = c.lshr(a, 1);
    let odd = c.and(odd, low_halves(1));
    let pairs = c.sub(a, odd);
    let high = c.lshr(pairs, 2);
    let (low, high) = (c.and(pairs, low_halves(2)), c.and(high, low_halves(2)));
    let nibbles = c.add(low, high);
    let high = c.lshr(nibbles, 4);
    let bytes = c.add(nibbles, high);
    let bytes = c.and(bytes, low_halves(4));
    // The top byte gathers the sum of all.
    let sums = match ty.is_vector() {
        true => powers_below(ty.lane_bytes()).fold(bytes, |sums, distance| {
            let moved = c.shl(sums, 8 * distance);
            c.add(sums, moved)
        }),
        false => c.mul(bytes, u128::MAX / 255),
    };
    if ty.lane_bits() == 8 { bytes } else { c.lshr(sums, ty.lane_bits() - 8) }
}
