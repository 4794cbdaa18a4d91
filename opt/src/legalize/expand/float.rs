//! Float operations in terms of simpler ones, with the same bits.

use hemi_ir::float::Format;
use hemi_ir::{Cursor, Flags, FloatClass, FloatCond, FloatKind, Imm, InstData, IntCond, Opcode, Type, Value};

use super::formats::{format_of, is_narrow};
use super::{Target, bits_of, integer, number, soft};

pub(super) fn expand(c: &mut Cursor, target: Target, data: &InstData) -> Option<Value> {
    use Opcode::*;
    let (opcode, args) = (data.opcode, &data.args[..]);
    let (a, ty) = (args[0], c.ty(args[0]));
    Some(match (opcode, &data.imm) {
        (FNeg | FAbs | CopySign, _) => change_sign(c, opcode, args),
        (_, &Imm::FloatClass(classes)) => classify(c, a, classes),
        (FMulAdd, _) => {
            let flags = data.flags - Flags::CONTRACT;
            let product = c.op(FMul, flags, &args[..2]);
            c.op(FAdd, flags, &[product, args[2]])
        }
        (Fma, _) if ty.lane() != Type::F64 => fused(c, args),
        // f32 has more than twice the precision of a narrow format, so rounding twice does no harm
        // (Figueroa, "When is double rounding innocuous?").
        _ if is_narrow(ty) && !soft::compares(target, ty) => {
            let args = args.iter().map(|&arg| c.convert(FConvert, arg, Type::F32)).collect();
            let wide =
                InstData { args, flags: data.flags - Flags::CONTRACT - Flags::REASSOC, ..data.clone() };
            if opcode == FCmp {
                return Some(c.value(wide, ty.mask()));
            }
            let wide = c.value(wide, ty.with_lane(Type::F32));
            c.value(InstData::new(FConvert, &[wide]).with_flags(data.flags & Flags::NO_NAN), ty)
        }
        (FMinimum | FMaximum, _) if target.has(FMin, ty) => {
            let number = c.op(if opcode == FMinimum { FMin } else { FMax }, data.flags, args);
            if data.flags.contains(Flags::NO_NAN) {
                return Some(number);
            }
            let are_numbers = c.fcmp(FloatCond::Ord, a, args[1]);
            c.select(are_numbers, number, format_of(ty).nan())
        }
        (FMin | FMax | FMinimum | FMaximum, _) => {
            // Selection would hand on a subnormal that the comparison took for zero.
            let flushes = ty.lane() == Type::F32 && target.0.flushes_subnormals();
            let [a, b] = [a, args[1]].map(|operand| if flushes { flushed(c, operand) } else { operand });
            extremum(c, opcode, data.flags, a, b)
        }
        (Floor | Ceil | FTrunc | RoundEven | RoundAway, _) => round(c, opcode, a),
        _ => return None,
    })
}

fn change_sign(c: &mut Cursor, opcode: Opcode, args: &[Value]) -> Value {
    let (ty, bits) = (c.ty(args[0]), bits_of(c, args[0]));
    let format = format_of(ty);
    let mut changed = match opcode {
        Opcode::FNeg => c.xor(bits, format.sign()),
        _ => c.and(bits, format.magnitude_mask()),
    };
    if opcode == Opcode::CopySign {
        let other = bits_of(c, args[1]);
        let sign = c.and(other, format.sign());
        changed = c.or(changed, sign);
    }
    c.bitcast(changed, ty)
}

/// The first magnitude of each class, rising, with the classes of positive and negative codes.
fn class_starts(format: Format) -> impl Iterator<Item = (u64, [FloatClass; 2])> {
    let special = format.largest() + 1;
    let starts = [0, 1, format.fraction_mask() + 1, special, special + 1, special + format.quiet_bit()];
    let starts = starts.into_iter().filter(move |&start| start <= format.magnitude_mask());
    starts.map(move |start| (start, [start, start | format.sign()].map(|code| format.classify(code))))
}

/// Each class is a range of codes, so a set of classes is a few comparisons.
fn classify(c: &mut Cursor, a: Value, classes: FloatClass) -> Value {
    let (format, bits) = (format_of(c.ty(a)), bits_of(c, a));
    let ignores_sign =
        class_starts(format).all(|(_, [plus, minus])| classes.contains(plus) == classes.contains(minus));
    let code = if ignores_sign { c.and(bits, format.magnitude_mask()) } else { bits };
    let mut inside = classes.contains(FloatClass::POS_ZERO);
    let mut result = c.func.constant(c.ty(a).mask(), inside.into());
    for negative in 0..if ignores_sign { 1 } else { 2 } {
        for (start, class) in class_starts(format) {
            if std::mem::replace(&mut inside, classes.contains(class[negative])) != inside {
                let relation = if ignores_sign { IntCond::Sgt } else { IntCond::Ugt };
                let beyond = c.icmp(relation, code, start + negative as u64 * format.sign() - 1);
                result = if c.func.as_bits(result) == Some(0) { beyond } else { c.xor(result, beyond) };
            }
        }
    }
    result
}

/// `a * b + c` in a format where the product is exact. The sum is rounded to odd, so the final
/// narrowing is the only rounding that counts (Boldo and Melquiond, "Emulation of FMA and correctly
/// rounded sums").
fn fused(c: &mut Cursor, args: &[Value]) -> Value {
    let ty = c.ty(args[0]);
    let single = Format::of(FloatKind::F32);
    let wide = if format_of(ty).exponent_bits + 1 < single.exponent_bits { Type::F32 } else { Type::F64 };
    let [a, b, addend] = [0, 1, 2].map(|index| c.convert(Opcode::FConvert, args[index], wide));
    let product = c.fmul(a, b);
    let sum = c.fadd(product, addend);
    // Knuth's TwoSum. An infinite sum makes the error a NaN, which counts as exact.
    let addend_share = c.fsub(sum, product);
    let product_share = c.fsub(sum, addend_share);
    let (product_error, addend_error) = (c.fsub(product, product_share), c.fsub(addend, addend_share));
    let error = c.fadd(product_error, addend_error);
    let inexact = c.fcmp(FloatCond::One, error, 0);

    let (bits, error_bits) = (bits_of(c, sum), bits_of(c, error));
    let signs = c.xor(bits, error_bits);
    let overshoot = integer::sign_mask(c, signs);
    let truncated = c.add(bits, overshoot);
    let odd = c.or(truncated, 1);
    let odd = c.bitcast(odd, c.ty(sum));
    let odd = c.select(inexact, odd, sum);
    c.convert(Opcode::FConvert, odd, ty)
}

/// `a` if `a cond b` holds, and else `b`: the minimum or maximum that hardware has.
pub(super) fn pick(c: &mut Cursor, cond: FloatCond, a: Value, b: Value) -> Value {
    let holds = c.fcmp(cond, a, b);
    c.select(holds, a, b)
}

/// `a`, with a subnormal as a zero of its sign.
fn flushed(c: &mut Cursor, a: Value) -> Value {
    let (format, bits) = (format_of(c.ty(a)), bits_of(c, a));
    let (exponent, sign) = (c.and(bits, format.exponent_mask()), c.and(bits, format.sign()));
    let is_tiny = c.icmp(IntCond::Eq, exponent, 0);
    let bits = c.select(is_tiny, sign, bits);
    c.bitcast(bits, c.ty(a))
}

fn extremum(c: &mut Cursor, opcode: Opcode, flags: Flags, a: Value, b: Value) -> Value {
    let (ty, lesser) = (c.ty(a), matches!(opcode, Opcode::FMin | Opcode::FMinimum));
    let cond = if lesser { FloatCond::Olt } else { FloatCond::Ogt };
    let number_wins = matches!(opcode, Opcode::FMin | Opcode::FMax);
    for (variable, limit) in [(a, b), (b, a)] {
        let kind = ty.float_kind().expect("the type is a float");
        let Some(value) = c.func.as_bits(limit).map(|bits| kind.decode(bits as u64)) else { continue };
        // `pick` settles a NaN and a tie of zeros alike, for its second operand.
        let settles_tie = value == 0.0 && (value.is_sign_negative() == lesser) == number_wins;
        if value.abs() >= kind.min_normal() || settles_tie {
            return if number_wins { pick(c, cond, variable, limit) } else { pick(c, cond, limit, variable) };
        }
    }
    let mut result = pick(c, cond, a, b);
    let orders_zeros = !flags.contains(Flags::NO_SIGNED_ZERO);
    if orders_zeros {
        // The two orders disagree only on a NaN, and on the sign of equal zeros.
        let [first, second] = [result, pick(c, cond, b, a)].map(|choice| bits_of(c, choice));
        let merged = if lesser { c.or(first, second) } else { c.and(first, second) };
        result = c.bitcast(merged, ty);
    }
    if flags.contains(Flags::NO_NAN) {
        return result;
    }
    // `pick` gives `b` when either is a NaN, which is right in one of the two cases.
    let cases = if number_wins { [(b, a), (a, b)] } else { [(a, a), (b, b)] };
    cases.into_iter().take(1 + usize::from(orders_zeros)).fold(result, |result, (tested, outcome)| {
        let is_nan = c.fcmp(FloatCond::Uno, tested, tested);
        c.select(is_nan, outcome, result)
    })
}

fn round(c: &mut Cursor, opcode: Opcode, a: Value) -> Value {
    use Opcode::*;
    let ty = c.ty(a);
    let format = format_of(ty);
    let unsigned = match opcode {
        RoundEven => {
            // From here up every float is an integer, so adding it rounds.
            let (magnitude, whole) = (c.unary(FAbs, a), number(c, ty, (1u64 << format.fraction_bits) as f64));
            let (small, raised) = (c.fcmp(FloatCond::Olt, magnitude, whole), c.fadd(magnitude, whole));
            let rounded = c.fsub(raised, whole);
            c.select(small, rounded, magnitude)
        }
        Floor | Ceil => {
            let (nearest, one) = (c.unary(RoundEven, a), number(c, ty, 1.0));
            let overshot = c.fcmp(if opcode == Floor { FloatCond::Ogt } else { FloatCond::Olt }, nearest, a);
            let step = c.select(overshot, one, 0);
            if opcode == Floor {
                return c.fsub(nearest, step);
            }
            c.fadd(nearest, step)
        }
        FTrunc => {
            let magnitude = c.unary(FAbs, a);
            c.unary(Floor, magnitude)
        }
        _ => {
            // A full half would carry the largest float below one half up to 1.
            let almost_half = c.like(a, ((format.bias() as u64 - 1) << format.fraction_bits) - 1);
            let nudge = c.binary(CopySign, almost_half, a);
            let nudged = c.fadd(a, nudge);
            return c.unary(FTrunc, nudged);
        }
    };
    c.binary(CopySign, unsigned, a)
}
