//! The V extension. A vector has a fixed length of at most 256 bits, whatever the registers have.

use hemi_ir::{Opcode, Type};

use super::MicroOps;
use crate::Class::*;
use crate::{Detail, Feature, Features, Shape, ShuffleKind};

/// Whether there is arithmetic on lanes of the float type.
fn computes(ty: Type, features: Features) -> bool {
    [Type::F32, Type::F64].contains(&ty.lane()) || ty.lane() == Type::F16 && features.has(Feature::Zvfh)
}

pub(super) fn select(shape: Shape, features: Features) -> MicroOps {
    let (from, to) = (shape.operand, shape.result);
    Some(match (shape.opcode, shape.detail) {
        (Opcode::Load, _) => &[VectorLoad],
        (Opcode::Store, _) => &[VectorStore],
        (Opcode::MaskedLoad, _) => &[MaskedLoad, VectorBlend],
        (Opcode::MaskedStore, _) => &[MaskedStore],
        (Opcode::Bitcast, _) if from.is_vector() && to.is_vector() => &[],
        (Opcode::Bitcast | Opcode::Splat, _) => &[Transfer],
        (Opcode::Select, Detail::WholeValue) => &[Branch, VectorAlu],
        (Opcode::Select, _) => &[VectorBlend],
        (Opcode::Extract, _) => &[Shuffle, Transfer],
        (Opcode::Insert, _) => &[Shuffle],
        (Opcode::MaskBits, _) => &[Transfer],
        (_, Detail::Shuffle(kind)) => match kind {
            ShuffleKind::LowPart => &[],
            ShuffleKind::WholeParts | ShuffleKind::Broadcast => &[Shuffle],
            ShuffleKind::Blend => &[VectorAlu, VectorBlend],
            ShuffleKind::General { two_inputs: false, .. } => &[WideShuffle],
            ShuffleKind::General { .. } => &[WideShuffle, WideShuffle, VectorBlend],
        },
        (_, Detail::Reduce(Opcode::Mul)) => return None,
        (_, Detail::Reduce(_)) if from.is_int() => &[WideShuffle, Transfer],
        _ if from.is_float() != to.is_float() && shape.opcode != Opcode::FCmp
            || shape.opcode == Opcode::FConvert =>
        {
            return conversion(shape, features);
        }
        _ if from.is_float() => return float(shape, features),
        _ => return integer(shape),
    })
}

fn conversion(shape: Shape, features: Features) -> MicroOps {
    let (from, to) = (shape.operand, shape.result);
    let steps = from.lane_bits().ilog2().abs_diff(to.lane_bits().ilog2());
    let resizes =
        |ty: Type| computes(ty, features) || ty.lane() == Type::F16 && features.has(Feature::Zvfhmin);
    Some(match shape.opcode {
        Opcode::FConvert if steps == 1 && resizes(from) && resizes(to) => &[FloatResize],
        _ if !computes(if from.is_float() { from } else { to }, features) => return None,
        Opcode::SToF | Opcode::UToF | Opcode::FToS | Opcode::FToU if steps == 0 => &[FloatConvert],
        Opcode::SToF | Opcode::UToF | Opcode::FToS | Opcode::FToU if steps == 1 => &[FloatResize],
        Opcode::FToSSat | Opcode::FToUSat if steps == 0 => &[FloatCompare, FloatConvert, VectorBlend],
        _ => return None,
    })
}

fn float(shape: Shape, features: Features) -> MicroOps {
    use Opcode::*;
    Some(match shape.opcode {
        _ if !computes(shape.operand, features) => return None,
        FNeg | FAbs | CopySign => &[VectorAlu],
        FAdd | FSub => &[FloatAdd],
        FMul => &[FloatMul],
        Fma => &[FloatFma],
        FDiv => &[FloatDiv],
        Sqrt => &[FloatSqrt],
        FMin | FMax => &[FloatCompare],
        FCmp if shape.result.is_int() => &[FloatCompare],
        RoundEven | FTrunc => &[FloatCompare, FloatConvert, FloatConvert, VectorAlu, VectorBlend],
        _ => return None,
    })
}

fn integer(shape: Shape) -> MicroOps {
    use Opcode::*;
    Some(match shape.opcode {
        Add | Sub | And | Or | Xor | PtrAdd | SMin | SMax | UMin | UMax => &[VectorAlu],
        SAddSat | UAddSat | SSubSat | USubSat | SExt | ZExt => &[VectorAlu],
        ICmp if shape.result.is_int() => &[VectorAlu],
        Abs => &[VectorAlu; 2],
        Shl | LShr | AShr => &[VectorShift],
        Mul | SMulHi | UMulHi => &[VectorMul],
        SDiv | UDiv | SRem | URem => &[IntDiv],
        Trunc => {
            &[VectorShift; 3]
                [..(shape.operand.lane_bits() / shape.result.lane_bits()).max(1).ilog2() as usize]
        }
        _ => return None,
    })
}
