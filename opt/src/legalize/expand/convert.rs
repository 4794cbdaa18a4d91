//! Conversions between integers and floats, in terms of the signed ones that hardware has.

use hemi_ir::{Cursor, Flags, FloatCond, InstData, IntCond, Opcode, Type, Value};

use super::formats::{self, is_narrow, round_to_odd};
use super::integer::{negate_where, sign_mask};
use super::{Target, number, wide};

pub(super) fn expand(c: &mut Cursor, target: Target, data: &InstData, to: Type) -> Option<Value> {
    use Opcode::*;
    let (a, signed) = (data.args[0], matches!(data.opcode, SToF | SToFSat | FToS | FToSSat));
    match data.opcode {
        FConvert | FConvertSat => formats::expand(c, target, data, to),
        SToF | UToF => to_float(c, a, signed, FConvert, to),
        SToFSat | UToFSat => to_float(c, a, signed, FConvertSat, to),
        opcode if is_narrow(c.ty(a)) => {
            let single = c.convert(FConvert, a, Type::F32);
            Some(c.convert(opcode, single, to))
        }
        FToS | FToU => to_integer(c, a, signed, to),
        _ => Some(saturate(c, a, signed, to)),
    }
}

fn power_of_two(exponent: u32) -> f64 {
    f64::from_bits(u64::from(1023 + exponent) << 52)
}

/// `narrowing` is the conversion between floats that overflows in the way that is wanted.
fn to_float(c: &mut Cursor, a: Value, signed: bool, narrowing: Opcode, to: Type) -> Option<Value> {
    use Opcode::*;
    /// Integers below 2 to this power are exact in f32.
    const EXACT_BITS: u32 = 24;
    let (width, plain) = (c.ty(a).lane_bits(), if signed { SToF } else { UToF });
    let largest = to.float_kind().expect("the result is a float").max_finite();
    let wide = match (width, to.lane()) {
        _ if narrowing == FConvertSat && largest >= power_of_two(width) => c.convert(plain, a, to),
        (..32, _) => {
            let a = c.convert(if signed { SExt } else { ZExt }, a, Type::I32);
            c.convert(SToF, a, if is_narrow(to) { Type::F32 } else { to })
        }
        // Whatever is not exact in f32 overflows all the same.
        _ if largest < power_of_two(EXACT_BITS - 1) => {
            let capped = match signed {
                true if width == 32 => a,
                true => {
                    let capped = c.smin(a, 1 << EXACT_BITS);
                    c.smax(capped, -1 << EXACT_BITS)
                }
                false => c.umin(a, 1 << EXACT_BITS),
            };
            let capped = c.convert(Trunc, capped, Type::I32);
            c.convert(SToF, capped, Type::F32)
        }
        (32, Type::F32 | Type::F64) if signed => return None,
        (32, Type::F32) => {
            let [high, low] = [c.lshr(a, 16), c.and(a, 0xffff)].map(|half| c.convert(SToF, half, to));
            let scale = number(c, to, power_of_two(16));
            let high = c.fmul(high, scale);
            c.fadd(high, low)
        }
        (32, Type::F64) => {
            let (centred, middle) = (c.xor(a, 1u32 << 31), number(c, to, power_of_two(31)));
            let centred = c.convert(SToF, centred, to);
            c.fadd(centred, middle)
        }
        (32, _) => c.convert(plain, a, Type::F64),
        (64, Type::F64) => long_to_double(c, a, signed),
        (64, _) => long_to_odd_double(c, a, signed),
        _ => wide_to_double(c, a, signed, to.lane() != Type::F64),
    };
    Some(c.convert(narrowing, wide, to))
}

/// Each half becomes the fraction of an f64, exactly; their sum rounds once.
fn long_to_double(c: &mut Cursor, a: Value, signed: bool) -> Value {
    let double = c.ty(a).with_lane(Type::F64);
    let (low_anchor, high_anchor) = (power_of_two(52), power_of_two(84));
    let (low, high) = (c.and(a, u32::MAX), c.lshr(a, 32));
    let (low, high) =
        (c.or(low, low_anchor.to_bits()), c.xor(high, high_anchor.to_bits() | u64::from(signed) << 31));
    let [low, high] = [low, high].map(|bits| c.bitcast(bits, double));
    let anchors = number(c, double, low_anchor + high_anchor + if signed { power_of_two(63) } else { 0.0 });
    let high = c.fsub(high, anchors);
    c.fadd(high, low)
}

/// An f64 that every smaller format rounds as it would the integer itself.
fn long_to_odd_double(c: &mut Cursor, a: Value, signed: bool) -> Value {
    let odd = round_to_odd(c, a, 11);
    let magnitude = if signed { c.add(a, 1u64 << 52) } else { a };
    let beyond = c.lshr(magnitude, 53);
    let fits = c.icmp(IntCond::Eq, beyond, 0);
    let exact = c.select(fits, a, odd);
    c.convert(if signed { Opcode::SToF } else { Opcode::UToF }, exact, Type::F64)
}

/// Converts the leading 64 bits with a sticky bit, to nearest or to `odd`, and scales the result.
fn wide_to_double(c: &mut Cursor, a: Value, signed: bool, odd: bool) -> Value {
    let sign = if signed { sign_mask(c, a) } else { c.like(a, 0) };
    let magnitude = negate_where(c, a, sign);
    let [low, high] = wide::halves(c, magnitude);
    let (room, is_short) = (c.unary(Opcode::Clz, high), c.icmp(IntCond::Eq, high, 0));
    let count = c.convert(Opcode::ZExt, room, Type::I128);
    let raised = c.shl(magnitude, count);
    let [rest, leading] = wide::halves(c, raised);
    let sticky = c.icmp(IntCond::Ne, rest, 0);
    let sticky = c.convert(Opcode::ZExt, sticky, Type::I64);
    let leading = c.or(leading, sticky);
    let leading = c.select(is_short, low, leading);
    let float =
        if odd { long_to_odd_double(c, leading, false) } else { c.convert(Opcode::UToF, leading, Type::F64) };

    let exponent = c.like(room, 1023 + 64);
    let exponent = c.sub(exponent, room);
    let (scale, sign) = (c.shl(exponent, 52), c.convert(Opcode::Trunc, sign, Type::I64));
    let sign = c.shl(sign, 63);
    let scale = c.or(scale, sign);
    let scale = c.bitcast(scale, Type::F64);
    c.fmul(float, scale)
}

fn to_integer(c: &mut Cursor, a: Value, signed: bool, to: Type) -> Option<Value> {
    use Opcode::*;
    let (from, width) = (c.ty(a), to.lane_bits());
    Some(match width {
        ..32 => {
            let whole = c.convert(FToS, a, Type::I32);
            c.value(
                InstData::new(Trunc, &[whole]).with_flags(if signed { Flags::NSW } else { Flags::NUW }),
                to,
            )
        }
        128 => {
            // Both digits are exact: neither has more significant bits than the float.
            let (magnitude, base) = (c.unary(FAbs, a), number(c, from, power_of_two(64)));
            let high = c.fdiv(magnitude, base);
            let high = c.convert(FToU, high, Type::I64);
            let taken = c.convert(UToF, high, from);
            let taken = c.fmul(taken, base);
            let low = c.fsub(magnitude, taken);
            let low = c.convert(FToU, low, Type::I64);
            let (magnitude, negative) = (wide::join(c, [low, high]), c.fcmp(FloatCond::Olt, a, 0));
            let sign = c.convert(SExt, negative, to);
            negate_where(c, magnitude, sign)
        }
        _ if signed => return None,
        _ => {
            let middle = number(c, from, power_of_two(width - 1));
            let large = c.fcmp(FloatCond::Oge, a, middle);
            let excess = c.select(large, middle, 0);
            let lowered = c.fsub(a, excess);
            let (whole, top_bit) = (c.convert(FToS, lowered, to), c.func.constant(to, 1 << (width - 1)));
            let top_bit = c.select(large, top_bit, 0);
            c.xor(whole, top_bit)
        }
    })
}

fn saturate(c: &mut Cursor, a: Value, signed: bool, to: Type) -> Value {
    let (from, largest) = (c.ty(a), to.lane_ones() >> u32::from(signed));
    let limit = power_of_two(to.lane_bits() - u32::from(signed));
    let whole = c.convert(if signed { Opcode::FToS } else { Opcode::FToU }, a, to);
    let (above, below) = (number(c, from, limit), number(c, from, if signed { -limit } else { 0.0 }));
    let (not_above, not_below) = (c.fcmp(FloatCond::Olt, a, above), c.fcmp(FloatCond::Ogt, a, below));
    let capped = c.select(not_above, whole, largest);
    let clamped = c.select(not_below, capped, !largest);
    if !signed {
        return clamped;
    }
    let is_number = c.fcmp(FloatCond::Ord, a, a);
    c.select(is_number, clamped, 0)
}
