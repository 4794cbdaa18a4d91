//! What the aarch64 back end selects, and the micro-operations that each shape becomes.
//!
//! A shape is listed when the machine has a good sequence for it, or when the legalizer needs it to
//! expand others. A test in the back end executes every entry, with and without each feature.

use hemi_ir::{IntCond, Opcode, Type};

use super::{Addressing, Isa, Registers};
use crate::Class::{self, *};
use crate::Feature::{Bf16, DotProd, FullFp16, I8mm, Neon};
use crate::{Detail, Features, Shape, ShuffleKind};

pub(super) static ISA: Isa = Isa {
    registers: |features| Registers {
        integer: 28,
        vector: 32,
        mask: 0,
        vector_bits: if features.has(Neon) { 128 } else { 0 },
    },
    // An address has an index or an offset, never both, and an access can advance its own pointer.
    addressing: Addressing { index_scales: &[], memory_operands: false },
    holds_vector: |ty, features| features.has(Neon) && ty.bits() <= 128,
    select,
};

type MicroOps = Option<&'static [Class]>;

/// Whether a value of the type lives in a vector register. Scalar fp8 and fp4 live in integer ones.
fn in_vector_register(ty: Type) -> bool {
    ty.is_vector() || ty.is_float() && ty.bits() > 8
}

/// Whether there is arithmetic on lanes of the float type.
fn computes(ty: Type, features: Features) -> bool {
    [Type::F32, Type::F64].contains(&ty.lane()) || ty.lane() == Type::F16 && features.has(FullFp16)
}

/// How often the narrower of a shape's lanes double to become the wider.
fn steps(shape: Shape) -> usize {
    shape.operand.lane_bits().ilog2().abs_diff(shape.result.lane_bits().ilog2()) as usize
}

fn select(shape: Shape, features: Features) -> MicroOps {
    use Opcode::*;
    let (ty, vector) = (shape.operand, in_vector_register(shape.operand));
    Some(match shape.opcode {
        Load if vector => &[VectorLoad],
        Store if vector => &[VectorStore],
        Load | Prefetch | AtomicLoad => &[Class::Load],
        Store | AtomicStore => &[Class::Store],
        Bitcast if vector == in_vector_register(shape.result) => &[],
        Bitcast => &[Transfer],
        Select if !vector => &[IntSelect],
        Select if shape.detail == Detail::WholeValue && ty.bits() > 64 => &[IntSelect, Transfer, VectorBlend],
        Select => &[VectorBlend],
        Splat | Extract | Insert | Shuffle | MaskBits | Reduce => return lanes(shape),
        FConvert => return resize(shape, features),
        SToF | UToF | FToS | FToU | FToSSat | FToUSat => return conversion(shape, features),
        Call | MemCopy | MemMove | MemSet | AtomicUpdate | CompareSwap | Fence | ThreadLocal => {
            &[Class::Call]
        }
        StackAlloc | StackSave | StackRestore | VaStart => &[IntAlu],
        opcode if opcode.is_terminator() => &[Class::Branch],
        _ if ty.is_float() => return float(shape, features),
        _ if ty.is_vector() => return integer_vector(shape, features),
        Add | Sub | And | Or | Xor | ICmp | SExt | ZExt | PtrAdd | ByteSwap => &[IntAlu],
        Trunc => &[],
        Shl | LShr | AShr => &[IntShift],
        RotL | RotR if ty.bits() >= 32 => &[IntShift],
        Mul | SMulHi | UMulHi => &[IntMul],
        SDiv | UDiv => &[IntDiv],
        SRem | URem => &[IntDiv, IntMul],
        SMin | SMax | UMin | UMax | Abs => &[IntAlu, IntSelect],
        Clz => &[BitCount],
        Ctz => &[IntAlu, BitCount],
        PopCount if features.has(Neon) => &[Transfer, VectorAlu, VectorShift, Transfer],
        _ => return None,
    })
}

fn lanes(shape: Shape) -> MicroOps {
    use Opcode::{Add, SMax, SMin, UMax, UMin};
    let ty = shape.operand;
    Some(match (shape.opcode, shape.detail) {
        (_, Detail::Shuffle(ShuffleKind::LowPart)) => &[],
        (_, Detail::Shuffle(ShuffleKind::Blend)) => &[VectorBlend],
        (Opcode::Shuffle, _) => &[Shuffle],
        (Opcode::MaskBits, _) => &[VectorAlu, VectorShift, Transfer],
        (_, Detail::Reduce(step)) => match step {
            Add if ty.bits() >= 64 => &[VectorShift, Transfer],
            SMin | SMax | UMin | UMax if ty.bits() >= 64 && ty.lane_bits() < 64 => &[VectorShift, Transfer],
            _ => return None,
        },
        (Opcode::Reduce, _) => return None,
        _ if in_vector_register(ty.lane()) => &[Shuffle],
        (Opcode::Insert, _) => &[Transfer, Shuffle],
        (Opcode::Extract, _) => &[Shuffle, Transfer],
        _ => &[Transfer],
    })
}

fn resize(shape: Shape, features: Features) -> MicroOps {
    let (from, to) = (shape.operand.lane(), shape.result.lane());
    let is_ieee = |ty| [Type::F16, Type::F32, Type::F64].contains(&ty);
    let has = is_ieee(from) && is_ieee(to) && from != to
        || (from, to) == (Type::F32, Type::BF16) && features.has(Bf16);
    has.then(|| &[FloatResize; 2][..if shape.operand.is_vector() { steps(shape) } else { 1 }])
}

fn conversion(shape: Shape, features: Features) -> MicroOps {
    let to_float = shape.result.is_float();
    let (float, integer) =
        if to_float { (shape.result, shape.operand) } else { (shape.operand, shape.result) };
    let saturates = matches!(shape.opcode, Opcode::FToSSat | Opcode::FToUSat);
    let narrower = integer.lane_bits() < float.lane_bits();
    Some(match steps(shape) {
        _ if !computes(float, features) => return None,
        _ if !float.is_vector() && to_float => &[Transfer, FloatConvert],
        _ if !float.is_vector() => {
            return (!saturates || integer.bits() >= 32).then_some(&[FloatConvert, Transfer]);
        }
        0 => &[FloatConvert],
        1 if narrower && to_float => &[VectorShift, FloatConvert],
        1 if narrower && !saturates => &[FloatConvert, Shuffle],
        1 if !narrower && !to_float => &[FloatResize, FloatConvert],
        _ => return None,
    })
}

fn float(shape: Shape, features: Features) -> MicroOps {
    use Opcode::*;
    let ty = shape.operand;
    Some(match shape.opcode {
        FNeg | FAbs | CopySign if ty.lane_bits() > 8 && features.has(Neon) => &[VectorAlu],
        _ if !computes(ty, features) => return None,
        FNeg | FAbs => &[VectorAlu],
        FAdd | FSub => &[FloatAdd],
        FMul => &[FloatMul],
        Fma => &[FloatFma],
        FDiv => &[FloatDiv],
        Sqrt => &[FloatSqrt],
        FMin | FMax | FMinimum | FMaximum => &[FloatCompare],
        Floor | Ceil | FTrunc | RoundEven | RoundAway => &[FloatConvert],
        FCmp if !ty.is_vector() || shape.result.is_int() => &[FloatCompare],
        _ => return None,
    })
}

fn integer_vector(shape: Shape, features: Features) -> MicroOps {
    use Opcode::{
        AShr, Abs, Add, And, ByteSwap, Clz, ICmp, LShr, Mul, Or, PopCount, PtrAdd, SAddSat, SDot, SExt, SMax,
        SMin, SMulHi, SSubSat, Shl, Sub, Trunc, UAddSat, UAvg, UDot, UMax, UMin, UMulHi, USDot, USubSat, Xor,
        ZExt,
    };
    Some(match (shape.opcode, shape.operand.lane_bits()) {
        (Add | Sub | And | Or | Xor | PtrAdd | Abs | SAddSat | UAddSat | SSubSat | USubSat, _) => {
            &[VectorAlu]
        }
        (SMin | SMax | UMin | UMax | UAvg | Clz, ..=32) => &[VectorAlu],
        (PopCount, bits) => &[VectorAlu; 4][..bits.ilog2() as usize - 2],
        (ByteSwap, 16..) => &[Shuffle],
        (Mul, ..=32) => &[VectorMul],
        (Mul, _) => &[Shuffle, VectorMul, VectorAlu, VectorShift, Shuffle, Shuffle, VectorMul],
        (SMulHi | UMulHi, ..=32) => &[VectorMul, Shuffle],
        (USDot, 8) if features.has(I8mm) => &[VectorDot],
        (USDot, 8) if features.has(DotProd) => &[VectorAlu, VectorDot, VectorDot, VectorDot],
        (SDot | UDot, 8) if features.has(DotProd) => &[VectorDot],
        (SDot | UDot, 8) => &[VectorMul, VectorAlu, VectorAlu, VectorAlu, VectorAlu],
        (SDot | UDot, _) => &[VectorMul, VectorAlu, VectorAlu],
        (Shl | LShr | AShr, _) if shape.detail == Detail::ConstantCount => &[VectorShift],
        (Shl, _) => &[VectorAlu, VectorShift],
        (LShr | AShr, _) => &[VectorAlu, VectorAlu, VectorShift],
        (ICmp, _) if shape.result.is_int() && shape.detail == Detail::Cond(IntCond::Ne) => &[VectorAlu; 2],
        (ICmp, _) if shape.result.is_int() => &[VectorAlu],
        (SExt, _) => &[VectorShift; 3][..steps(shape)],
        (ZExt, _) => &[Shuffle],
        (Trunc, _) => &[Shuffle; 3][..steps(shape)],
        _ => return None,
    })
}
