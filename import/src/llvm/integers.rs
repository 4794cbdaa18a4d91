//! Integer operations at any width up to 128 bits.
//!
//! An `iN` is kept zero-extended in the next wider type, and an `i1` as a `bool`. An operation extends
//! its operands as it needs, computes in the wider type, and clears the bits above `N` again. At
//! hemi's own widths, all of that emits nothing.

use hemi_ir::{Cursor, Flags, InstData, IntCond, Opcode, Type, Value};

use super::constants::low_bits;

/// The value as an integer, with zeros above its width.
pub fn unsigned(at: &mut Cursor<'_>, value: Value) -> Value {
    if at.ty(value).is_bool() { at.convert(Opcode::ZExt, value, Type::I8) } else { value }
}

/// The value as an integer, with copies of its sign above its width.
pub fn signed(at: &mut Cursor<'_>, value: Value, bits: u32) -> Value {
    match at.ty(value).lane_bits() - bits {
        _ if bits == 1 => at.convert(Opcode::SExt, value, Type::I8),
        0 => value,
        spare => {
            let top = at.shl(value, spare);
            at.ashr(top, spare)
        }
    }
}

pub fn extended(at: &mut Cursor<'_>, value: Value, bits: u32, is_signed: bool) -> Value {
    if is_signed { signed(at, value, bits) } else { unsigned(at, value) }
}

/// Brings the result of a wider operation back to its width.
pub fn wrap(at: &mut Cursor<'_>, value: Value, bits: u32) -> Value {
    if at.ty(value).lane_bits() == bits {
        return value;
    }
    let low = at.and(value, low_bits(u128::MAX, bits));
    if bits == 1 { at.icmp(IntCond::Ne, low, 0) } else { low }
}

/// The integer type in which values held as `ty` are computed.
pub fn container(ty: Type) -> Type {
    ty.as_int()
}

/// Converts between widths. `to` is the type that holds the result.
pub fn resize(
    at: &mut Cursor<'_>,
    value: Value,
    from_bits: u32,
    to: Type,
    to_bits: u32,
    is_signed: bool,
) -> Value {
    let extension = if is_signed { Opcode::SExt } else { Opcode::ZExt };
    if from_bits == to_bits {
        return value;
    }
    let value = if is_signed && from_bits > 1 { signed(at, value, from_bits) } else { value };
    let value = at.resize(extension, value, container(to));
    if is_signed || to_bits < from_bits { wrap(at, value, to_bits) } else { value }
}

pub fn binary(at: &mut Cursor<'_>, opcode: Opcode, flags: Flags, a: Value, b: Value, bits: u32) -> Value {
    use Opcode::*;
    if matches!(opcode, And | Or | Xor) || (bits > 1 && bits == at.ty(a).lane_bits()) {
        return at.op(opcode, flags, &[a, b]);
    }
    let is_signed = matches!(opcode, SDiv | SRem | AShr | SMin | SMax);
    let a = extended(at, a, bits, is_signed);
    let b = extended(at, b, bits, is_signed && opcode != AShr);
    let result = at.binary(opcode, a, b);
    wrap(at, result, bits)
}

pub fn compare(at: &mut Cursor<'_>, cond: IntCond, a: Value, b: Value, bits: u32) -> Value {
    let [a, b] = [a, b].map(|value| extended(at, value, bits, cond.is_signed()));
    at.icmp(cond, a, b)
}

/// The value at the top of its container, where it overflows as at its own width, and the shift.
fn top_aligned(at: &mut Cursor<'_>, value: Value, bits: u32) -> (Value, u32) {
    let value = unsigned(at, value);
    let spare = at.ty(value).lane_bits() - bits;
    (if spare == 0 { value } else { at.shl(value, spare) }, spare)
}

fn from_top(at: &mut Cursor<'_>, value: Value, spare: u32) -> Value {
    let bits = at.ty(value).lane_bits() - spare;
    let value = if spare == 0 { value } else { at.lshr(value, spare) };
    if bits == 1 { wrap(at, value, 1) } else { value }
}

pub fn saturating(at: &mut Cursor<'_>, opcode: Opcode, a: Value, b: Value, bits: u32) -> Value {
    let [(a, spare), (b, _)] = [a, b].map(|value| top_aligned(at, value, bits));
    let result = at.binary(opcode, a, b);
    from_top(at, result, spare)
}

/// The wrapped result of `add`, `sub` or `mul`, and whether it overflowed.
pub fn checked(
    at: &mut Cursor<'_>,
    opcode: Opcode,
    is_signed: bool,
    a: Value,
    b: Value,
    bits: u32,
) -> [Value; 2] {
    let (a, spare) = top_aligned(at, a, bits);
    let b = if opcode == Opcode::Mul { extended(at, b, bits, is_signed) } else { top_aligned(at, b, bits).0 };
    let [result, overflowed] = at.checked(opcode, is_signed, a, b);
    [from_top(at, result, spare), overflowed]
}

/// `abs`, the bit counts and the byte swap.
pub fn unary(at: &mut Cursor<'_>, opcode: Opcode, a: Value, bits: u32) -> Value {
    let a = extended(at, a, bits, opcode == Opcode::Abs);
    let spare = at.ty(a).lane_bits() - bits;
    let a = if opcode == Opcode::Ctz && spare > 0 { at.or(a, 1u128 << bits) } else { a };
    let result = at.unary(opcode, a);
    let result = match opcode {
        Opcode::Clz if spare > 0 => at.sub(result, spare),
        Opcode::ByteSwap if spare > 0 => at.lshr(result, spare),
        _ => result,
    };
    wrap(at, result, bits)
}

pub fn reverse_bits(at: &mut Cursor<'_>, a: Value, bits: u32) -> Value {
    let mut value = unsigned(at, a);
    let width = at.ty(value).lane_bits();
    if width > 8 {
        value = at.unary(Opcode::ByteSwap, value);
    }
    for (shift, pattern) in [(4, 0x0f), (2, 0x33), (1, 0x55)] {
        let mask = u128::from_le_bytes([pattern; 16]);
        let (low, high) = (at.and(value, mask), at.lshr(value, shift));
        let (up, down) = (at.shl(low, shift), at.and(high, mask));
        value = at.or(up, down);
    }
    from_top(at, value, width - bits)
}

/// Shifts `high:low`, and keeps the half that the bits move into.
pub fn funnel_shift(at: &mut Cursor<'_>, left: bool, [high, low, count]: [Value; 3], bits: u32) -> Value {
    if high == low && bits > 1 && bits == at.ty(high).lane_bits() {
        return at.binary(if left { Opcode::RotL } else { Opcode::RotR }, high, count);
    }
    let [high, low, count] = [high, low, count].map(|value| unsigned(at, value));
    let count = at.binary(Opcode::URem, count, bits);
    let last = at.like(count, bits - 1);
    let rest = at.sub(last, count);
    let (kept, entering) = if left { (high, low) } else { (low, high) };
    let (forward, backward) = if left { (Opcode::Shl, Opcode::LShr) } else { (Opcode::LShr, Opcode::Shl) };
    let kept = at.binary(forward, kept, count);
    // Two steps, so that a count of zero shifts every bit out.
    let entering = at.binary(backward, entering, 1);
    let entering = at.binary(backward, entering, rest);
    let result = at.or(kept, entering);
    wrap(at, result, bits)
}

/// The integer whose bit `i` is lane `i` of a mask of at most 64 lanes.
pub fn mask_to_int(at: &mut Cursor<'_>, mask: Value, to: Type) -> Value {
    let bits = at.value(InstData::new(Opcode::MaskBits, &[mask]), Type::I64);
    at.resize(Opcode::ZExt, bits, to)
}

/// The mask whose lane `i` is bit `i` of an integer.
pub fn int_to_mask(at: &mut Cursor<'_>, value: Value, lanes: usize) -> Value {
    let copies = at.splat(value, lanes);
    let each_bit = at.func.vector_constant(at.ty(copies), (0..lanes).map(|lane| 1 << lane));
    let picked = at.and(copies, each_bit);
    at.icmp(IntCond::Ne, picked, 0)
}
