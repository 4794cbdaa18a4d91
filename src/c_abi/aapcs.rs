//! The AAPCS64 rules, as Linux has them: which aggregates travel in registers, and `va_arg`.

use super::{Layout, Piece, Route, take_from_stack};
use crate::{FunctionBuilder, IntCond, Type, Value};

const MOST_MEMBERS: usize = 4;

fn in_vector_register(ty: Type) -> bool {
    ty.is_vector() || ty.is_float() && ty.bytes() > 1
}

/// The members of a value that holds only floats, or only vectors, of one size, and no padding.
fn homogeneous(layout: &Layout) -> Option<Vec<Piece>> {
    let &(_, first) = layout.leaves.first()?;
    let alike = |ty: Type| {
        in_vector_register(ty) && (ty.bytes(), ty.is_vector()) == (first.bytes(), first.is_vector())
    };
    let mut members: Vec<Piece> = layout.leaves.iter().map(|&(offset, _)| (offset, first)).collect();
    members.dedup();
    let is_full = layout.size() == members.len() as u64 * u64::from(first.bytes());
    (is_full && members.len() <= MOST_MEMBERS && layout.leaves.iter().all(|&(_, ty)| alike(ty)))
        .then_some(members)
}

pub fn route(layout: &Layout) -> Route {
    match homogeneous(layout) {
        _ if layout.value.is_some() => Route::Value,
        Some(members) => Route::Members(members),
        None if layout.size() > 16 => Route::Reference,
        None if layout.size() == 16 && layout.align().bytes() == 16 => {
            Route::Registers(vec![(0, Type::I128)])
        }
        None => Route::Members((0..layout.size()).step_by(8).map(|offset| (offset, Type::I64)).collect()),
    }
}

/// The next argument on the stack, the ends of the saved integer and vector registers, and the offsets of the
/// next of each from there.
pub fn va_list() -> Layout {
    Layout::structure(&[Type::PTR, Type::PTR, Type::PTR, Type::I32, Type::I32].map(Layout::of))
}

/// Copies the next variable argument, which is not passed by reference, to `copy`.
#[track_caller]
pub fn va_arg(b: &mut FunctionBuilder<'_>, list: Value, layout: &Layout, copy: Value) {
    let members = homogeneous(layout);
    let (top, cursor, bytes) = match &members {
        Some(members) => (16, 28, 16 * members.len() as u32),
        None => (8, 24, layout.size().next_multiple_of(8) as u32),
    };
    let [top, cursor] = [top, cursor].map(|offset| b.ptradd(list, offset));
    let mut offset = b.load(Type::I32, cursor);
    if members.is_none() && layout.align().bytes() == 16 {
        let raised = b.add(offset, 8);
        offset = b.and(raised, -16);
    }
    // Once an argument has not fitted, the offset stays positive.
    let end = b.add(offset, bytes);
    b.store(cursor, end);
    let fits = b.icmp(IntCond::Sle, end, 0);
    let from_registers = |b: &mut FunctionBuilder<'_>| {
        let top = b.load(Type::PTR, top);
        let start = b.element(Type::I8, top, offset);
        let Some(members) = &members else { return b.memcopy(copy, start, layout.size()) };
        for (&(place, ty), register) in members.iter().zip(0_u64..) {
            let (to, from) = (b.ptradd(copy, place), b.ptradd(start, 16 * register));
            b.memcopy(to, from, ty.bytes());
        }
    };
    b.if_else(fits, from_registers, |b| take_from_stack(b, list, layout, copy));
}
