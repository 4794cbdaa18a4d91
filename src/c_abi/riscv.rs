//! The RISC-V LP64 rules: structs of one or two floats take float registers, and all else integer ones.

use super::{Layout, Piece, Route};
use crate::Type;

/// How many integer registers pass arguments, and how many float registers.
pub const REGISTERS: [usize; 2] = [8, 8];

/// The route of a value, which takes from the `free` registers. A float register holds `float_bytes`.
pub fn route(layout: &Layout, float_bytes: u32, free: &mut [usize; 2]) -> Route {
    let is_float = |ty: Type| ty.is_float() && !ty.is_vector() && (2..=float_bytes).contains(&ty.bytes());
    let is_integer =
        |ty: Type| !ty.is_vector() && !ty.is_ptr() && ty.bytes() <= if ty.is_float() { 1 } else { 8 };
    let count = |wanted: &dyn Fn(Type) -> bool| layout.leaves.iter().filter(|&&(_, ty)| wanted(ty)).count();
    let (integers, floats) = (count(&is_integer), count(&is_float));
    let is_flat = floats > 0
        && integers + floats == layout.leaves.len()
        && layout.leaves.len() <= 2
        && !layout.has_union;
    if is_flat && integers <= free[0] && floats <= free[1] {
        *free = [free[0] - integers, free[1] - floats];
        // The integer is not extended, so a `bool` is only the low byte of its register.
        let pieces =
            layout.leaves.iter().map(|&(offset, ty)| (offset, if ty.is_bool() { Type::I8 } else { ty }));
        return if layout.value.is_some() { Route::Value } else { Route::Registers(pieces.collect()) };
    }
    let words: Vec<Piece> = (0..layout.size().min(16)).step_by(8).map(|offset| (offset, Type::I64)).collect();
    free[0] = free[0].saturating_sub(if layout.size() > 16 { 1 } else { words.len() });
    match layout.value {
        _ if layout.size() > 16 => Route::Reference,
        Some((ty, _)) if !ty.is_vector() => Route::Value,
        _ if layout.size() == 16 && layout.align().bytes() == 16 => Route::Registers(vec![(0, Type::I128)]),
        _ => Route::Registers(words),
    }
}
