//! For each architecture, the contract between the legalizer and the back end: the types that
//! registers hold, and the shapes that are selected, with the micro-operations that they become.

mod aarch64;
mod riscv64;
mod scalar;
mod source;
mod spirv;
mod wasm32;
mod x86_64;

use hemi_ir::Type;

pub(crate) use self::scalar::ISA as PLAIN;
use crate::{Arch, Class, Features, Shape};

/// The registers that can hold values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers {
    /// How many hold integers and addresses.
    pub integer: u32,
    /// How many hold floats and vectors.
    pub vector: u32,
    /// How many hold masks. With none, masks live as lane masks in the vector registers.
    pub mask: u32,
    /// The width of a vector register: 0 if they hold only scalars.
    pub vector_bits: u32,
}

/// The addresses that a load or store computes by itself, besides a base plus a small constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Addressing {
    /// The factors by which it can multiply an index register that it adds to those.
    pub index_scales: &'static [u64],
    /// Whether arithmetic can take an operand straight from memory.
    pub memory_operands: bool,
}

/// The tables of one architecture.
pub(crate) struct Isa {
    pub(crate) registers: fn(Features) -> Registers,
    pub(crate) addressing: Addressing,
    /// It is asked only about a power of two of lanes that are neither `bool` nor `i128`.
    pub(crate) holds_vector: fn(Type, Features) -> bool,
    /// It is asked only about shapes whose types are legal.
    pub(crate) select: fn(Shape, Features) -> Option<&'static [Class]>,
}

#[inline]
pub(crate) fn of(arch: Arch) -> &'static Isa {
    match arch {
        Arch::Wasm32 => &wasm32::ISA,
        Arch::Js => &source::JS,
        Arch::C => &source::C,
        Arch::Spirv => &spirv::ISA,
        Arch::X86_64 => &x86_64::ISA,
        Arch::Riscv64 => &riscv64::ISA,
        Arch::Aarch64 => &aarch64::ISA,
    }
}
