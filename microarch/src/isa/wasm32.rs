//! What the WebAssembly back end selects, and the micro-operations that an engine makes of each shape.
//!
//! The baseline is WebAssembly 2.0 without SIMD. A vector of under 128 bits sits in the low part of a `v128`.

use hemi_ir::{Flags, IntCond, Opcode, Type};

use super::{Addressing, Isa, Registers};
use crate::Class::{self, *};
use crate::{Detail, Feature, Features, Shape, ShuffleKind};

pub(super) static ISA: Isa = Isa {
    // Locals are without number, but V8 has only so many registers for them on x86-64.
    registers: |features| Registers { integer: 10, vector: 15, mask: 0, vector_bits: vector_bits(features) },
    addressing: Addressing { index_scales: &[], memory_operands: false },
    holds_vector,
    select,
};

type MicroOps = Option<&'static [Class]>;

fn vector_bits(features: Features) -> u32 {
    if features.has(Feature::Simd128) { 128 } else { 0 }
}

fn holds_vector(ty: Type, features: Features) -> bool {
    ty.bits() <= vector_bits(features) && !ty.is_ptr()
}

fn computes(ty: Type) -> bool {
    [Type::F32, Type::F64].contains(&ty.lane())
}

fn select(shape: Shape, _: Features) -> MicroOps {
    use Opcode::*;
    let ty = shape.operand;
    let is_vector = ty.is_vector() || shape.result.is_vector();
    match shape.opcode {
        Call | Return => super::source::common(shape),
        FConvert | SToF | UToF | FToS | FToU | FToSSat | FToUSat => conversion(shape),
        Load | Store | Bitcast | Select | Splat | Extract | Insert | Shuffle | MaskBits if is_vector => {
            lanes(shape)
        }
        _ if !is_vector => super::source::common(shape).or_else(|| scalar(shape)),
        _ if ty.is_float() => float(shape),
        _ => integer_vector(shape),
    }
}

fn scalar(shape: Shape) -> MicroOps {
    use Opcode::*;
    Some(match shape.opcode {
        RotL | RotR if shape.operand.bits() >= 32 => &[IntShift],
        Clz | Ctz | PopCount if shape.operand.bits() >= 32 => &[BitCount],
        CopySign if computes(shape.operand) => &[Transfer, IntAlu, IntAlu, Transfer],
        _ => return float(shape),
    })
}

fn float(shape: Shape) -> MicroOps {
    use Opcode::*;
    Some(match shape.opcode {
        _ if !computes(shape.operand) => return None,
        FNeg | FAbs => &[VectorAlu],
        FAdd | FSub => &[FloatAdd],
        FMul => &[FloatMul],
        FDiv => &[FloatDiv],
        Sqrt => &[FloatSqrt],
        Floor | Ceil | FTrunc | RoundEven => &[FloatConvert],
        FCmp if !shape.operand.is_vector() => &[FloatCompare, Transfer],
        FCmp if shape.result.is_int() => &[FloatCompare],
        _ => return None,
    })
}

fn conversion(shape: Shape) -> MicroOps {
    let (from, to) = (shape.operand.lane(), shape.result.lane());
    let (float, integer) = if from.is_float() { (from, to) } else { (to, from) };
    Some(match shape.opcode {
        _ if !computes(float) => return None,
        Opcode::FConvert if computes(to) && from != to => &[FloatResize],
        Opcode::FConvert => return None,
        _ if !shape.operand.is_vector() && integer.bits() >= 32 => &[FloatConvert, Transfer],
        _ if integer != Type::I32 => return None,
        Opcode::SToF => &[FloatConvert],
        Opcode::UToF => &[VectorBlend, FloatConvert, VectorShift, FloatConvert, FloatAdd, FloatAdd],
        // WebAssembly saturates, which costs more than the conversion.
        _ => &[FloatCompare, VectorAlu, VectorAlu, FloatConvert, VectorAlu, VectorShift, VectorAlu],
    })
}

fn lanes(shape: Shape) -> MicroOps {
    let floats = computes(shape.operand);
    Some(match (shape.opcode, shape.detail) {
        (Opcode::Load, _) => &[VectorLoad],
        (Opcode::Store, _) => &[VectorStore],
        (Opcode::Bitcast, _) if shape.operand.is_vector() == shape.result.is_vector() => &[],
        (Opcode::Bitcast | Opcode::MaskBits, _) => &[Transfer],
        (Opcode::Select, Detail::WholeValue) => &[Branch, VectorAlu],
        (Opcode::Select, _) => &[VectorAlu; 3],
        (Opcode::Splat | Opcode::Extract | Opcode::Insert, _) if floats => &[Shuffle],
        (Opcode::Splat | Opcode::Extract | Opcode::Insert, _) => &[Transfer, Shuffle],
        (_, Detail::Shuffle(ShuffleKind::LowPart)) => &[],
        (_, Detail::Shuffle(ShuffleKind::General { two_inputs: true, .. })) => &[Shuffle, Shuffle, VectorAlu],
        _ => &[Shuffle],
    })
}

fn integer_vector(shape: Shape) -> MicroOps {
    use Opcode::{
        AShr, Abs, Add, And, ByteSwap, ICmp, LShr, Mul, Or, PopCount, SAddSat, SDot, SExt, SMax, SMin,
        SMulHi, SSubSat, Shl, Sub, Trunc, UAddSat, UAvg, UMax, UMin, UMulHi, USubSat, Xor, ZExt,
    };
    let bits = shape.operand.lane_bits();
    let steps = (shape.result.lane_bits().max(bits) / shape.result.lane_bits().min(bits)).ilog2() as usize;
    Some(match (shape.opcode, bits) {
        (Add | Sub | And | Or | Xor, _) | (UMin | UMax | SMin | SMax | Abs, ..=32) => &[VectorAlu],
        (SAddSat | UAddSat | SSubSat | USubSat | UAvg, 8 | 16) => &[VectorAlu],
        (Abs, _) => &[VectorAlu, VectorBlend],
        (ByteSwap, 16..) => &[Shuffle],
        (PopCount, 8) => &[VectorAlu, VectorShift, Shuffle, Shuffle, VectorAlu],
        (Mul, 8) => &[VectorShift, VectorAlu, VectorMul, VectorMul, VectorAlu, VectorAlu],
        (Mul, 16 | 32) => &[VectorMul],
        (Mul, _) => {
            &[VectorShift, VectorShift, VectorMul, VectorMul, VectorMul, VectorAlu, VectorShift, VectorAlu]
        }
        (SMulHi | UMulHi, ..=32) => &[Shuffle, Shuffle, VectorMul, VectorMul, Shuffle, Shuffle],
        (SDot, 16) => &[VectorDot, VectorAlu],
        (Shl | LShr | AShr, _) if shape.detail == Detail::None => return None,
        (Shl | LShr | AShr, 8) | (AShr, 64) => &[VectorShift, VectorAlu, VectorAlu],
        (Shl | LShr | AShr, _) => &[VectorShift],
        (ICmp, _) if shape.result.is_int() => match shape.detail {
            Detail::Cond(IntCond::Eq | IntCond::Slt | IntCond::Sgt) => &[VectorAlu],
            Detail::Cond(IntCond::Ult | IntCond::Ugt) => &[VectorAlu; 3],
            _ => &[VectorAlu; 2],
        },
        (SExt | ZExt, _) => &[Shuffle; 3][..steps],
        (Trunc, _) if matches!(shape.detail, Detail::Fits(flags) if flags.intersects(Flags::NO_WRAP)) => {
            &[Shuffle]
        }
        (Trunc, _) => &[VectorAlu, Shuffle],
        _ => return None,
    })
}
