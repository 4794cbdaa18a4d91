//! The x86-64 System V rules: which eightbytes of a value travel in which registers, and `va_arg`.

use super::Layout;
use super::layout::LARGEST_IN_REGISTERS;
use crate::{FunctionBuilder, IntCond, Type, Value};

pub const INTEGER_REGISTERS: usize = 6;
pub const VECTOR_REGISTERS: usize = 8;

/// What one register holds, and from which offset. An `i64` takes an integer register.
pub type Piece = (u64, Type);

/// An eightbyte that holds several things takes the last of their classes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Padding,
    UpperVector,
    Vector,
    Integer,
}

/// The registers that a value takes if enough are free, or `None` if it always goes in memory.
pub fn classify(layout: &Layout, widest_register: u64) -> Option<Vec<Piece>> {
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
pub fn demand(pieces: &[Piece]) -> [usize; 2] {
    let integers = pieces.iter().filter(|&&(_, ty)| ty == Type::I64).count();
    [integers, pieces.len() - integers]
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
    let from_stack = |b: &mut FunctionBuilder<'_>| {
        let mut next = b.load(Type::PTR, stack_field);
        if layout.align().bytes() > 8 {
            let (address, zero) = (b.bitcast(next, Type::I64), b.constant(Type::I64, 0));
            let negated = b.sub(zero, address);
            let padding = b.and(negated, layout.align().bytes() - 1);
            next = b.ptradd(next, padding);
        }
        b.memcopy(copy, next, layout.size());
        let after = b.ptradd(next, layout.size().next_multiple_of(8));
        b.store(stack_field, after);
    };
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
