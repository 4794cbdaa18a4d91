//! The ET-SOC's packed unit: eight lanes of 32 bits in each float register. A narrower lane takes a
//! whole one too, and is gathered from memory and scattered to it.

use hemi_ir::{Opcode, Type};

use super::MicroOps;
use crate::Class::*;
use crate::{Detail, Shape, ShuffleKind};

pub(super) fn select(shape: Shape) -> MicroOps {
    let (from, to) = (shape.operand, shape.result);
    let is_narrow = from.lane_bits() < 32;
    Some(match (shape.opcode, shape.detail) {
        (Opcode::Load, _) if is_narrow => &[MaskedLoad],
        (Opcode::Store, _) if is_narrow => &[MaskedStore],
        (Opcode::Load, _) => &[VectorLoad],
        (Opcode::Store, _) => &[VectorStore],
        (Opcode::MaskedLoad, _) => &[VectorAlu, VectorAlu, MaskedLoad, IntAlu],
        (Opcode::MaskedStore, _) => &[VectorAlu, MaskedStore, IntAlu],
        (Opcode::Bitcast, _) if from.lanes() == to.lanes() => &[],
        (Opcode::Bitcast, _) => &[MaskedStore, MaskedLoad],
        (Opcode::Select, Detail::WholeValue) => &[Branch, VectorAlu],
        (Opcode::Select, _) => &[VectorBlend],
        (Opcode::Splat | Opcode::Extract, _) => &[Transfer],
        (Opcode::Insert, _) => &[IntAlu, Transfer, IntAlu],
        (Opcode::MaskBits, _) => &[VectorAlu, Transfer, IntAlu],
        (_, Detail::Shuffle(kind)) => match kind {
            ShuffleKind::LowPart => &[],
            ShuffleKind::Broadcast => &[Transfer; 2],
            ShuffleKind::Blend => &[IntAlu, VectorBlend, IntAlu],
            ShuffleKind::General { two_inputs: false, crosses_parts: false, .. } if !is_narrow => &[Shuffle],
            _ => &[VectorStore, VectorStore, MaskedLoad],
        },
        (Opcode::FConvert, _) => match (from.lane(), to.lane()) {
            (Type::F16, Type::F32) => {
                &[VectorAlu, FloatConvert, FloatConvert, FloatMul, VectorAlu, VectorAlu, VectorAlu]
            }
            (Type::F32, Type::F16) => {
                &[VectorAlu, FloatMul, FloatConvert, FloatConvert, FloatCompare, VectorAlu, VectorAlu]
            }
            _ => return None,
        },
        (Opcode::SToF | Opcode::UToF, _) if to.lane() == Type::F32 => &[FloatConvert],
        _ if from.lane() == Type::F32 => return float(shape),
        _ if from.is_int() => return integer(shape),
        _ => return None,
    })
}

fn float(shape: Shape) -> MicroOps {
    use Opcode::*;
    Some(match shape.opcode {
        FNeg | FAbs | CopySign => &[VectorAlu],
        FAdd | FSub => &[FloatAdd],
        FMul => &[FloatMul],
        Fma => &[FloatFma],
        FMin | FMax => &[FloatCompare],
        FCmp if shape.result.is_int() => &[FloatCompare],
        FToS | FToU | Floor | Ceil | FTrunc | RoundEven | RoundAway => &[FloatConvert],
        _ => return None,
    })
}

fn integer(shape: Shape) -> MicroOps {
    use Opcode::*;
    // What reads the upper bits of a narrow lane must extend it first.
    let extends = usize::from(shape.operand.lane_bits() < 32);
    Some(match shape.opcode {
        Add | Sub | And | Or | Xor => &[VectorAlu],
        Mul => &[VectorMul],
        SMulHi | UMulHi if extends == 0 => &[VectorMul],
        SMin | SMax | UMin | UMax => &[VectorAlu; 3][..1 + 2 * extends],
        ICmp if shape.result.is_int() => &[VectorAlu; 3][..1 + 2 * extends],
        Shl | LShr | AShr if shape.detail == Detail::ConstantCount => &[VectorShift; 2][..1 + extends],
        Shl | LShr | AShr => &[VectorShift; 3][..2 + extends],
        SExt | ZExt => &[VectorAlu],
        Trunc => &[],
        _ => return None,
    })
}
