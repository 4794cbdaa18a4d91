//! Rules that change, on request, the precision in which a program computes.
//!
//! Unlike every other pass they change results, so they run at every level, before the optimizer
//! proper, and give the same results there as in the interpreter.

pub(crate) mod accumulate;
pub(crate) mod simulate;
mod sums;

use hemi_ir::FloatKind;

/// A narrow format to try an f32 program in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Simulation {
    /// The format that stands in for f32.
    pub format: FloatKind,
    /// What is rounded to it.
    pub mode: SimulationMode,
}

/// What a simulation rounds to its narrow format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SimulationMode {
    /// The operands and result of each operation. Sums accumulate in f32, as they do in most hardware.
    #[default]
    Storage,
    /// Those, and each step of a sum.
    Full,
}

/// How sums of narrow floats, such as means, variances and dot products, are accumulated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Accumulation {
    /// In their own format. A remark warns of each.
    #[default]
    AsWritten,
    /// In f32, along with their products and the scalar arithmetic that follows them.
    F32,
    /// A sum of squares stays narrow: each term is divided by 2 to this power, from 1 to 7, before it is
    /// squared, and the factor is restored after the division by the count. Other sums are in f32.
    Scaled(u8),
}
