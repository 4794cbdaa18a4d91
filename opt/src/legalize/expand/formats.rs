//! Conversions between float formats, driven by the format table.
//!
//! Every narrow format goes by way of f32, which holds it exactly. An f64 is first rounded to odd,
//! so that the last step is the only rounding that counts.

use hemi_ir::float::{Format, Overflow, Specials};
use hemi_ir::{Cursor, Flags, FloatCond, FloatKind, InstData, IntCond, Opcode, Type, Value};

use super::float::pick;
use super::{Target, bits_of, number};

const SINGLE: Format = Format::of(FloatKind::F32);
const DOUBLE: Format = Format::of(FloatKind::F64);

pub(super) fn format_of(ty: Type) -> Format {
    Format::of(ty.float_kind().expect("the type is a float"))
}

/// Whether the lanes are floats smaller than f32.
pub(super) fn is_narrow(ty: Type) -> bool {
    ty.is_float() && ty.lane_bits() < 32
}

/// Whether `narrow` is the upper bits of `wide`.
fn is_upper_part(narrow: Format, wide: Format) -> bool {
    narrow.exponent_bits == wide.exponent_bits
        && narrow.specials == Specials::Ieee
        && narrow.fraction_bits < wide.fraction_bits
}

/// Whether a conversion only appends or rounds off low bits.
pub(super) fn only_moves_bits(opcode: Opcode, from: Type, to: Type) -> bool {
    opcode == Opcode::FConvert
        && (is_upper_part(format_of(from), format_of(to)) || is_upper_part(format_of(to), format_of(from)))
}

pub(super) fn expand(c: &mut Cursor, target: Target, data: &InstData, to: Type) -> Option<Value> {
    let (a, from) = (data.args[0], c.ty(data.args[0]));
    let overflow = if data.opcode == Opcode::FConvertSat { Overflow::Saturate } else { Overflow::Special };
    let convert = |c: &mut Cursor, opcode, a| c.value(InstData::new(opcode, &[a]).with_flags(data.flags), to);
    let shifts = |narrow: Type, wide: Type| is_upper_part(format_of(narrow), format_of(wide));
    Some(match (from.lane(), to.lane(), overflow) {
        (_, _, Overflow::Special) if shifts(from, to) => shift_up(c, a, to),
        (_, Type::F32 | Type::F64, Overflow::Saturate) if from.bits() < to.bits() => {
            let wide = convert(c, Opcode::FConvert, a);
            clamp(c, wide, to)
        }
        (_, Type::F32, _) if is_narrow(from) => {
            let half = from.with_lane(Type::F16);
            if !shifts(from, half) || !target.converts(Opcode::FConvert, half, to) {
                return Some(widen(c, a));
            }
            let half = shift_up(c, a, half);
            convert(c, Opcode::FConvert, half)
        }
        _ if is_narrow(from) => {
            let single = c.convert(Opcode::FConvert, a, Type::F32);
            convert(c, data.opcode, single)
        }
        (Type::F64, _, _) if is_narrow(to) => {
            // Two bits more than the result keeps. So few are exact in f32, even as a subnormal.
            let bits = bits_of(c, a);
            let odd = round_to_odd(c, bits, DOUBLE.fraction_bits - format_of(to).fraction_bits - 2);
            let odd = c.bitcast(odd, from);
            let single = c.convert(Opcode::FConvert, odd, Type::F32);
            convert(c, data.opcode, single)
        }
        (_, _, Overflow::Saturate)
            if !is_narrow(to) || shifts(to, from) || target.converts(Opcode::FConvert, from, to) =>
        {
            let clamped = clamp(c, a, to);
            convert(c, Opcode::FConvert, clamped)
        }
        _ if shifts(to, from) => round_off(c, target, a, to, data.flags),
        _ if is_narrow(to) => narrow(c, a, to, overflow),
        _ => return None,
    })
}

/// Clears the low `dropped` bits, and sets the next one if any of them was set.
pub(super) fn round_to_odd(c: &mut Cursor, bits: Value, dropped: u32) -> Value {
    let mask = (1u64 << dropped) - 1;
    let low = c.and(bits, mask);
    let sticky = c.add(low, mask);
    let marked = c.or(bits, sticky);
    c.and(marked, !mask)
}

/// Limits `a` to the finite range of the format of `to`. A NaN stays.
fn clamp(c: &mut Cursor, a: Value, to: Type) -> Value {
    let largest = to.float_kind().expect("the type is a float").max_finite();
    let [high, low] = [largest, -largest].map(|limit| number(c, c.ty(a), limit));
    let capped = pick(c, FloatCond::Olt, high, a);
    pick(c, FloatCond::Ogt, low, capped)
}

fn shift_up(c: &mut Cursor, a: Value, to: Type) -> Value {
    let bits = bits_of(c, a);
    let wide = c.convert(Opcode::ZExt, bits, to.as_int());
    let wide = c.shl(wide, to.lane_bits() - c.ty(a).lane_bits());
    c.bitcast(wide, to)
}

/// Adds to `bits` so that dropping the low `dropped` ones rounds to nearest even; and adds `offset`.
fn add_rounding_bias(c: &mut Cursor, bits: Value, dropped: u32, offset: i64) -> Value {
    let kept = c.lshr(bits, dropped);
    let odd = c.and(kept, 1);
    let biased = c.add(bits, offset + (1 << (dropped - 1)) - 1);
    c.add(biased, odd)
}

/// Narrows to a format that is the upper bits of `a`'s.
fn round_off(c: &mut Cursor, target: Target, a: Value, to: Type, flags: Flags) -> Value {
    let (bits, dropped) = (bits_of(c, a), c.ty(a).lane_bits() - to.lane_bits());
    let mut rounded = if target.0.has_predicates() {
        // There the test is one instruction, and so is the choice.
        let (last_kept, half) = (c.and(bits, 1u64 << dropped), c.like(bits, 1 << (dropped - 1)));
        let is_odd = c.icmp(IntCond::Ne, last_kept, 0);
        let bias = c.select(is_odd, half, (1u64 << (dropped - 1)) - 1);
        c.add(bits, bias)
    } else {
        add_rounding_bias(c, bits, dropped, 0)
    };
    if !flags.contains(Flags::NO_NAN) {
        // The bias may carry out of a NaN. All ones is a quiet one.
        let is_nan = c.fcmp(FloatCond::Uno, a, a);
        let ones = c.convert(Opcode::SExt, is_nan, c.ty(bits));
        rounded = c.or(rounded, ones);
    }
    let code = c.ashr(rounded, dropped);
    let code = c.value(InstData::new(Opcode::Trunc, &[code]).with_flags(Flags::NSW), to.as_int());
    c.bitcast(code, to)
}

/// What separates the bits of an f32 from those of the same normal number in `format`: a shift,
/// and a difference of biases.
fn alignment(format: Format) -> (u32, i64) {
    (
        SINGLE.fraction_bits - format.fraction_bits,
        i64::from(SINGLE.bias() - format.bias()) << SINGLE.fraction_bits,
    )
}

/// Widens to f32, from a format with a smaller exponent.
fn widen(c: &mut Cursor, a: Value) -> Value {
    let kind = c.ty(a).float_kind().expect("the type is a float");
    let (format, single) = (Format::of(kind), c.ty(a).with_lane(Type::F32));
    let (shift, rebias) = alignment(format);
    let code = bits_of(c, a);
    let code = c.convert(Opcode::ZExt, code, Type::I32);
    let magnitude = c.and(code, format.magnitude_mask());
    let aligned = c.shl(magnitude, shift);
    let mut normal = c.add(aligned, rebias);
    if format.specials != Specials::None {
        let special = c.icmp(IntCond::Sgt, magnitude, format.largest());
        let special = c.convert(Opcode::SExt, special, Type::I32);
        let exponent = c.and(special, SINGLE.exponent_mask());
        normal = c.or(normal, exponent);
    }
    // A subnormal counts steps. Scaling its bits instead would be slow on many cores.
    let (steps, step) = (c.convert(Opcode::SToF, magnitude, single), number(c, single, kind.min_subnormal()));
    let subnormal = c.fmul(steps, step);
    let (is_normal, subnormal) =
        (c.icmp(IntCond::Sgt, magnitude, format.fraction_mask()), bits_of(c, subnormal));
    let unsigned = c.select(is_normal, normal, subnormal);
    let sign = c.xor(code, magnitude);
    let sign = c.shl(sign, 32 - kind.bits());
    let bits = c.or(unsigned, sign);
    c.bitcast(bits, single)
}

/// Narrows an f32 to a format with a smaller exponent.
fn narrow(c: &mut Cursor, a: Value, to: Type, overflow: Overflow) -> Value {
    let kind = to.float_kind().expect("the type is a float");
    let (format, single) = (Format::of(kind), c.ty(a));
    let (shift, rebias) = alignment(format);
    // The code for overflow, read as a normal number, caps the magnitude.
    let (magnitude, cap) =
        (c.unary(Opcode::FAbs, a), c.like(a, (format.overflowed(overflow) << shift) as i64 + rebias));
    let magnitude = pick(c, FloatCond::Olt, magnitude, cap);
    let bits = bits_of(c, magnitude);
    let normal = add_rounding_bias(c, bits, shift, -rebias);
    let normal = c.lshr(normal, shift);
    // Adding a number whose last place is one subnormal step rounds to a count of such steps.
    let anchor = number(c, single, kind.min_subnormal() * f64::from(1 << SINGLE.fraction_bits));
    let [anchored, anchor] = [c.fadd(magnitude, anchor), anchor].map(|float| bits_of(c, float));
    let subnormal = c.sub(anchored, anchor);
    let least_normal = number(c, single, kind.min_normal());
    let is_subnormal = c.fcmp(FloatCond::Olt, magnitude, least_normal);
    let unsigned = c.select(is_subnormal, subnormal, normal);

    let sign = bits_of(c, a);
    let sign = c.ashr(sign, 31);
    // Filling all bits above the magnitude lets a signed pack do the truncation.
    let fill = if kind.bits() == to.lane_bits() { !format.magnitude_mask() } else { format.sign() };
    let sign = c.and(sign, fill);
    let (signed, is_number) = (c.or(unsigned, sign), c.fcmp(FloatCond::Ord, a, a));
    let code = c.select(is_number, signed, format.nan());
    let code = c.value(InstData::new(Opcode::Trunc, &[code]).with_flags(Flags::NSW), to.as_int());
    c.bitcast(code, to)
}
