//! The x86-64 System V rules: which eightbytes of a value travel in which registers, and `va_arg`.

use super::layout::LARGEST_IN_REGISTERS;
use super::{Layout, Piece, Route, take_from_stack};
use crate::{FunctionBuilder, IntCond, Type, Value};

const INTEGER_REGISTERS: usize = 6;
const VECTOR_REGISTERS: usize = 8;
pub const REGISTERS: [usize; 2] = [INTEGER_REGISTERS, VECTOR_REGISTERS];

/// An eightbyte that holds several things takes the last of their classes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Padding,
    UpperVector,
    Vector,
    Integer,
}

/// The registers that a value takes if enough are free, or `None` if it always goes in memory.
fn classify(layout: &Layout, widest_register: u64) -> Option<Vec<Piece>> {
    if layout.size() > widest_register.clamp(16, LARGEST_IN_REGISTERS) {
        return None;
    }
    let mut classes = vec![Class::Padding; layout.size().div_ceil(8) as usize];
    for &(offset, ty) in layout.leaves.iter() {
        let size = Layout::of(ty).size();
        if offset % size != 0 {
            return None;
        }
        let is_vector = ty.is_float() && ty.bytes() > 1 || ty.is_vector();
        for (step, class) in
            classes[offset as usize / 8..][..size.div_ceil(8) as usize].iter_mut().enumerate()
        {
            *class = (*class).max(match (is_vector, step) {
                (true, 0) => Class::Vector,
                (true, _) => Class::UpperVector,
                (false, _) => Class::Integer,
            });
        }
    }
    match &classes[..] {
        [Class::Vector, rest @ ..] if rest.iter().all(|&class| class == Class::UpperVector) => {
            Some(vec![(0, Type::F64.with_lanes(classes.len()))])
        }
        [_, _, _, ..] => None,
        _ => {
            let pieces = (0..).step_by(8).zip(classes).filter(|&(_, class)| class != Class::Padding);
            Some(
                pieces
                    .map(|(offset, class)| {
                        (offset, if class == Class::Integer { Type::I64 } else { Type::F64 })
                    })
                    .collect(),
            )
        }
    }
}

/// How many integer registers and how many vector registers the pieces take.
fn demand(pieces: &[Piece]) -> [usize; 2] {
    let integers = pieces.iter().filter(|&&(_, ty)| ty == Type::I64).count();
    [integers, pieces.len() - integers]
}

/// The route of a value, which takes from the `free` registers.
pub fn route(layout: &Layout, widest_register: u64, free: &mut [usize; 2]) -> Route {
    let Some(pieces) = classify(layout, widest_register) else { return Route::Memory };
    let [integers, vectors] = demand(&pieces);
    let fits = integers <= free[0] && vectors <= free[1];
    if fits {
        *free = [free[0] - integers, free[1] - vectors];
    }
    match layout.value {
        Some(_) => Route::Value,
        None if fits => Route::Registers(pieces),
        None => Route::Memory,
    }
}

/// The offsets of the next integer and vector in the save area, the next argument on the stack, and the area.
pub fn va_list() -> Layout {
    Layout::structure(&[Type::I32, Type::I32, Type::PTR, Type::PTR].map(Layout::of))
}

/// Copies the next variable argument to `copy`, whose size is rounded up to eightbytes.
#[track_caller]
pub fn va_arg(b: &mut FunctionBuilder<'_>, list: Value, layout: &Layout, copy: Value) {
    const INTEGERS_END: usize = 8 * INTEGER_REGISTERS;
    const VECTORS_END: usize = INTEGERS_END + 16 * VECTOR_REGISTERS;
    let [cursors @ .., stack_field, area_field] = [0, 4, 8, 16].map(|offset| b.ptradd(list, offset));
    let from_stack = |b: &mut FunctionBuilder<'_>| take_from_stack(b, stack_field, layout, copy);
    let Some(pieces) = classify(layout, 16) else { return from_stack(b) };

    let mut offsets = cursors.map(|cursor| b.load(Type::I32, cursor));
    let [integers, vectors] = demand(&pieces);
    let integers_fit = b.icmp(IntCond::Ule, offsets[0], (INTEGERS_END - 8 * integers) as u32);
    let vectors_fit = b.icmp(IntCond::Ule, offsets[1], (VECTORS_END - 16 * vectors) as u32);
    let all_fit = b.and(integers_fit, vectors_fit);
    let from_registers = |b: &mut FunctionBuilder<'_>| {
        let area = b.load(Type::PTR, area_field);
        for &(place, ty) in &pieces {
            let (bank, stride) = if ty == Type::I64 { (0, 8) } else { (1, 16) };
            let (from, to) = (b.element(Type::I8, area, offsets[bank]), b.ptradd(copy, place));
            b.memcopy(to, from, ty.bytes());
            offsets[bank] = b.add(offsets[bank], stride);
            b.store(cursors[bank], offsets[bank]);
        }
    };
    b.if_else(all_fit, from_registers, from_stack);
}
