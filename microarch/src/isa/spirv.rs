//! What the SPIR-V back end takes: scalars, and of floats only what Vulkan promises to round correctly.
//!
//! Division, square root, `fma`, every narrowing and all of f64 are left to the legalizer's integer code.

use hemi_ir::{Opcode, Type};

use super::{Addressing, Isa, Registers, source};
use crate::{Class, Feature, Features, Shape};

pub(super) static ISA: Isa = Isa {
    registers: |_| Registers { integer: 32, vector: 32, mask: 0, vector_bits: 0 },
    addressing: Addressing { index_scales: &[], memory_operands: false },
    holds_vector: |_, _| false,
    select,
};

fn select(shape: Shape, features: Features) -> Option<&'static [Class]> {
    use Opcode::*;
    let has_halves = features.has(Feature::Float16);
    let computes = |ty| ty == Type::F32 || ty == Type::F16 && has_halves;
    Some(match (shape.opcode, shape.operand, shape.result) {
        (FAdd | FSub, ty, _) if computes(ty) => &[Class::FloatAdd],
        (FMul, ty, _) if computes(ty) => &[Class::FloatMul],
        (FCmp, ty, _) if computes(ty) => &[Class::FloatCompare],
        (FConvert, Type::F16, Type::F32) if has_halves => &[Class::FloatResize],
        (SToF | UToF, Type::I32, Type::F32) | (FToS | FToU, Type::F32, Type::I32) => &[Class::FloatConvert],
        (Clz, Type::I32 | Type::I64, _) | (PopCount, Type::I32, _) => &[Class::BitCount],
        (Invocation | WorkgroupMemory, ..) => &[Class::IntAlu],
        (Barrier | SubgroupReduce, ..) => &[Class::Call],
        _ => return source::common(shape),
    })
}
