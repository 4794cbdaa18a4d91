//! The scalar operations that every 64-bit architecture has. It serves another compiler's back end.

use hemi_ir::{Opcode, Type};

use super::{Addressing, Isa, Registers};
use crate::{Class, Features, Shape};

pub(crate) static ISA: Isa = Isa {
    registers: |_| Registers { integer: 28, vector: 32, mask: 0, vector_bits: 0 },
    addressing: Addressing { index_scales: &[], memory_operands: false },
    holds_vector: |_, _| false,
    select,
};

fn select(shape: Shape, _: Features) -> Option<&'static [Class]> {
    use Opcode::*;
    let computes = |ty| [Type::F32, Type::F64].contains(&ty);
    let converts = |ty| [Type::I32, Type::I64].contains(&ty);
    let (from, to) = (shape.operand, shape.result);
    Some(match shape.opcode {
        Add | Sub | And | Or | Xor | ICmp | SExt | ZExt | PtrAdd => &[Class::IntAlu],
        Shl | LShr | AShr => &[Class::IntShift],
        Mul | SMulHi | UMulHi => &[Class::IntMul],
        SDiv | UDiv | SRem | URem => &[Class::IntDiv],
        Trunc => &[],
        Select => &[Class::IntSelect],
        Bitcast => &[Class::Transfer],
        FAdd | FSub | FNeg | FAbs if computes(from) => &[Class::FloatAdd],
        FMul if computes(from) => &[Class::FloatMul],
        Fma if computes(from) => &[Class::FloatFma],
        FDiv if computes(from) => &[Class::FloatDiv],
        Sqrt if computes(from) => &[Class::FloatSqrt],
        FCmp if computes(from) => &[Class::FloatCompare],
        FConvert if computes(from) && computes(to) => &[Class::FloatResize],
        SToF if converts(from) && computes(to) => &[Class::FloatConvert],
        FToS if computes(from) && converts(to) => &[Class::FloatConvert],
        Load | AtomicLoad | Prefetch => &[Class::Load],
        Store | AtomicStore => &[Class::Store],
        Call | MemCopy | MemMove | MemSet | AtomicUpdate | CompareSwap | Fence => &[Class::Call],
        StackAlloc | StackSave | StackRestore | VaStart | ThreadLocal => &[Class::IntAlu],
        opcode if opcode.is_terminator() => &[Class::Branch],
        _ => return None,
    })
}
