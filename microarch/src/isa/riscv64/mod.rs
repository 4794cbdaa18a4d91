//! What the riscv64 back end selects, and the micro-operations that each shape becomes.
//!
//! Scalars are here. Vectors are those of the V extension (`vector`) or of the ET-SOC's packed unit
//! (`packed`). Float operations that the features lack are not listed: the legalizer does them with integers.

mod packed;
mod vector;

use hemi_ir::{Opcode, Type};

use super::{Addressing, Isa, Registers};
use crate::Class::{self, *};
use crate::Feature::*;
use crate::{Features, Shape};

pub(super) static ISA: Isa = Isa {
    registers,
    addressing: Addressing { index_scales: &[], memory_operands: false },
    holds_vector,
    select,
};

type MicroOps = Option<&'static [Class]>;

fn registers(features: Features) -> Registers {
    let (vector, vector_bits) = match features {
        _ if features.has(Xaifet) => (32, 256),
        // Pairs of the shortest registers that V allows. The first pair is for masks.
        _ if features.has(V) => (15, 256),
        _ => (32, 0),
    };
    Registers { integer: 26, vector, mask: 0, vector_bits }
}

fn holds_vector(ty: Type, features: Features) -> bool {
    match features.has(Xaifet) {
        true => ty.lanes() <= 8 && ty.lane_bits() <= 32,
        false => features.has(V) && ty.bits() <= 256,
    }
}

/// Whether a scalar lives in a float register.
fn in_float_register(ty: Type, features: Features) -> bool {
    ty.is_float() && ty.bits() > 8 && features.has(if ty == Type::F64 { D } else { F })
}

/// Whether there is arithmetic on a scalar float.
fn computes(ty: Type, features: Features) -> bool {
    match ty {
        Type::F16 => features.has(Zfh),
        Type::F32 => features.has(F),
        Type::F64 => features.has(D),
        _ => false,
    }
}

fn select(shape: Shape, features: Features) -> MicroOps {
    use Opcode::*;
    let (from, to) = (shape.operand, shape.result);
    let is_float = |ty| in_float_register(ty, features);
    Some(match shape.opcode {
        Prefetch | AtomicLoad => &[Class::Load],
        AtomicStore => &[Class::Store],
        Call | MemCopy | MemMove | MemSet | AtomicUpdate | CompareSwap | Fence | ThreadLocal => {
            &[Class::Call]
        }
        // The optimizer leaves only the tiles of the tensor unit.
        Matmul if features.has(Xaifet) => &[Class::Call],
        StackAlloc | StackSave | StackRestore | VaStart => &[IntAlu],
        opcode if opcode.is_terminator() => &[Class::Branch],
        _ if !from.is_vector() && !to.is_vector() => match shape.opcode {
            Load => &[Class::Load],
            Store => &[Class::Store],
            Bitcast if is_float(from) == is_float(to) => &[],
            Bitcast => &[Transfer],
            Select if is_float(from) => &[Class::Branch, FloatAdd],
            Select if features.has(Zicond) => &[IntSelect; 3],
            Select => &[IntSelect; 4],
            _ if from.is_float() != to.is_float() && !to.is_bool() || shape.opcode == FConvert => {
                return conversion(shape, features);
            }
            _ if from.is_float() => return float(shape, features),
            _ => return integer(shape, features),
        },
        _ if features.has(Xaifet) => return packed::select(shape),
        _ => return vector::select(shape, features),
    })
}

fn conversion(shape: Shape, features: Features) -> MicroOps {
    let (from, to) = (shape.operand, shape.result);
    let converts = |ty| computes(ty, features) || ty == Type::F16 && features.has(Zfhmin);
    // The ET-SOC leaves conversions of 64-bit integers to firmware.
    let takes = |ty: Type| ty.bits() < 64 || !features.has(Xaifet);
    Some(match shape.opcode {
        Opcode::FConvert if from != to && converts(from) && converts(to) => &[FloatConvert],
        Opcode::FConvert if features.has(Xaifet) => return packed::select(shape),
        Opcode::SToF | Opcode::UToF if computes(to, features) && takes(from) => &[FloatConvert],
        _ if !computes(from, features) || to.bits() < 32 || !takes(to) => return None,
        Opcode::FToS | Opcode::FToU => &[FloatConvert],
        Opcode::FToSSat | Opcode::FToUSat => &[FloatCompare, FloatConvert, IntAlu, IntAlu],
        _ => return None,
    })
}

fn float(shape: Shape, features: Features) -> MicroOps {
    use Opcode::*;
    let is_packed = features.has(Xaifet);
    Some(match shape.opcode {
        _ if !computes(shape.operand, features) => return None,
        FAdd | FSub | FNeg | FAbs | CopySign => &[FloatAdd],
        FMul => &[FloatMul],
        Opcode::Fma => &[FloatFma],
        FDiv if !is_packed => &[FloatDiv],
        Sqrt if !is_packed => &[FloatSqrt],
        FCmp | FMin | FMax => &[FloatCompare],
        FClass => &[FloatCompare, IntAlu, IntAlu],
        Floor | Ceil | FTrunc | RoundEven | RoundAway if is_packed => &[FloatConvert],
        Floor | Ceil | FTrunc | RoundEven | RoundAway => {
            &[FloatAdd, FloatCompare, FloatConvert, FloatConvert, FloatAdd, Class::Branch]
        }
        _ => return None,
    })
}

fn integer(shape: Shape, features: Features) -> MicroOps {
    use Opcode::*;
    let bits = shape.operand.bits();
    Some(match shape.opcode {
        Add | Sub | And | Or | Xor | ICmp | PtrAdd | Trunc => &[IntAlu],
        SExt | ZExt => &[IntAlu],
        Shl | LShr | AShr => &[IntShift],
        Mul => &[IntMul],
        SMulHi | UMulHi if bits == 64 => &[IntMul],
        SDiv | UDiv | SRem | URem => &[IntDiv],
        _ if !features.has(Zbb) => return None,
        RotL | RotR if bits >= 32 => &[IntShift],
        SMin | SMax | UMin | UMax => &[IntAlu],
        Abs | ByteSwap => &[IntAlu; 2],
        Clz | Ctz | PopCount => &[BitCount],
        _ => return None,
    })
}
