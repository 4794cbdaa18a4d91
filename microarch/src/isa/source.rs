//! What the back ends that write C and JavaScript take. Neither has vectors.

use hemi_ir::{Opcode, Type};

use super::{Addressing, Isa, Registers};
use crate::{Class, Shape};

const SCALARS: Isa = Isa {
    registers: |_| Registers { integer: 14, vector: 16, mask: 0, vector_bits: 0 },
    addressing: Addressing { index_scales: &[], memory_operands: false },
    holds_vector: |_, _| false,
    select: |shape, _| common(shape),
};

pub(super) static C: Isa = Isa { select: |shape, _| common(shape).or_else(|| c(shape)), ..SCALARS };
pub(super) static JS: Isa = Isa { select: |shape, _| common(shape).or_else(|| js(shape)), ..SCALARS };

type MicroOps = Option<&'static [Class]>;

/// The scalar operations of integers, memory and control that C, JavaScript and WebAssembly all have.
pub(super) fn common(shape: Shape) -> MicroOps {
    use Opcode::*;
    Some(match shape.opcode {
        Add | Sub | And | Or | Xor | ICmp | SExt | ZExt | PtrAdd => &[Class::IntAlu],
        Shl | LShr | AShr => &[Class::IntShift],
        Mul => &[Class::IntMul],
        SDiv | UDiv | SRem | URem => &[Class::IntDiv],
        Trunc | Prefetch => &[],
        Select => &[Class::IntSelect],
        Bitcast => &[Class::Transfer],
        Load | AtomicLoad => &[Class::Load],
        Store | AtomicStore => &[Class::Store],
        Call | MemCopy | MemMove | MemSet | AtomicUpdate | CompareSwap | Fence => &[Class::Call],
        StackAlloc | StackSave | StackRestore | VaStart | ThreadLocal => &[Class::IntAlu],
        opcode if opcode.is_terminator() => &[Class::Branch],
        _ => return None,
    })
}

/// Arithmetic and conversions, on the formats that have them.
fn float(shape: Shape, formats: &[Type]) -> MicroOps {
    use Opcode::*;
    let (from, to) = (shape.operand, shape.result);
    Some(match shape.opcode {
        SToF | UToF if from.bits() >= 32 && formats.contains(&to) => &[Class::FloatConvert],
        _ if !formats.contains(&from) => return None,
        FAdd | FSub | FNeg | FAbs => &[Class::FloatAdd],
        FMul => &[Class::FloatMul],
        FDiv => &[Class::FloatDiv],
        Sqrt => &[Class::FloatSqrt],
        FCmp => &[Class::FloatCompare],
        Floor | Ceil | FTrunc => &[Class::FloatConvert],
        FConvert if from != to && formats.contains(&to) => &[Class::FloatResize],
        FToS | FToU if to.bits() >= 32 => &[Class::FloatConvert],
        _ => return None,
    })
}

fn c(shape: Shape) -> MicroOps {
    use Opcode::*;
    let formats = [Type::F32, Type::F64];
    Some(match (shape.opcode, shape.operand, shape.result) {
        (FConvert, Type::F16, Type::F32) | (FConvert, Type::F32, Type::F16) => &[Class::FloatResize],
        (Fma | RoundAway, ty, _) if formats.contains(&ty) => &[Class::Call],
        (CopySign, ty, _) if formats.contains(&ty) => &[Class::FloatAdd],
        (RotL | RotR, Type::I32 | Type::I64, _) => &[Class::IntShift],
        (Clz | Ctz | PopCount, Type::I32 | Type::I64, _) => &[Class::BitCount],
        _ => return float(shape, &formats),
    })
}

fn js(shape: Shape) -> MicroOps {
    use Opcode::*;
    Some(match (shape.opcode, shape.operand, shape.result) {
        // A BigInt becomes a double first, which would round twice.
        (SToF | UToF, Type::I64, Type::F32) => return None,
        (Fma, Type::F16, _) => &[Class::FloatMul, Class::FloatAdd],
        (FMinimum | FMaximum, Type::F16 | Type::F32 | Type::F64, _) => &[Class::FloatCompare],
        (Clz, Type::I32, _) => &[Class::BitCount],
        (SMulHi | UMulHi, Type::I64, _) => &[Class::Call],
        _ => return float(shape, &[Type::F16, Type::F32, Type::F64]),
    })
}
