//! What the reader and the printer agree on: the words, and what may be left unwritten.

use crate::{Align, Flags, FloatClass, Form, Opcode, Param, Signature, Type};

pub(super) const FLAGS: &[(&str, Flags)] = &[
    ("nsw", Flags::NSW),
    ("nuw", Flags::NUW),
    ("exact", Flags::EXACT),
    ("inbounds", Flags::INBOUNDS),
    ("fast", Flags::FAST_MATH),
    ("contract", Flags::CONTRACT),
    ("reassoc", Flags::REASSOC),
    ("nnan", Flags::NO_NAN),
    ("ninf", Flags::NO_INF),
    ("nsz", Flags::NO_SIGNED_ZERO),
    ("approx", Flags::APPROX),
    ("readonly", Flags::READ_ONLY),
    ("pure", Flags::PURE),
    ("tail", Flags::TAIL),
    ("returns_twice", Flags::RETURNS_TWICE),
];

pub(super) const CLASSES: &[(&str, FloatClass)] = &[
    ("snan", FloatClass::SIGNALLING_NAN),
    ("qnan", FloatClass::QUIET_NAN),
    ("neg_inf", FloatClass::NEG_INFINITY),
    ("neg_normal", FloatClass::NEG_NORMAL),
    ("neg_subnormal", FloatClass::NEG_SUBNORMAL),
    ("neg_zero", FloatClass::NEG_ZERO),
    ("pos_zero", FloatClass::POS_ZERO),
    ("pos_subnormal", FloatClass::POS_SUBNORMAL),
    ("pos_normal", FloatClass::POS_NORMAL),
    ("pos_inf", FloatClass::POS_INFINITY),
];

pub(super) fn lookup<T: Copy>(table: &[(&str, T)], word: &str) -> Option<T> {
    table.iter().find(|(name, _)| *name == word).map(|&(_, meaning)| meaning)
}

/// Whether a name is one that the printer makes up, which is therefore not kept.
pub(super) fn is_numbered(name: &str, prefix: &str) -> bool {
    name.strip_prefix(prefix).is_some_and(|rest| !rest.is_empty() && rest.bytes().all(|b| b.is_ascii_digit()))
}

/// The type of a literal that is operand `index`, from the result's type and the `known` types of
/// other operands. Calls and returns follow their signatures instead.
pub(super) fn implied_operand(
    opcode: Opcode,
    index: usize,
    result: Option<Type>,
    known: impl Fn(usize) -> Option<Type>,
) -> Option<Type> {
    use Opcode::*;
    match (opcode, index) {
        _ if matches!(opcode.form(), Form::Unary | Form::Binary | Form::Ternary) => result,
        (ICmp | FCmp, _) => known(0).or(known(1)),
        (Select, 0) | (Branch, _) => Some(Type::BOOL),
        (Select | SubgroupReduce, _) | (PtrAdd | Insert | SDot | UDot | USDot, 0) => result,
        (PtrAdd, _) => result.map(Type::as_int),
        (Splat | Insert, _) => result.map(Type::lane),
        (Shuffle, _) => known(0).or(known(1)),
        (SDot | UDot | USDot, _) => known(1).or(known(2)),
        (MaskedLoad, 1) => result.map(Type::mask),
        (MaskedStore, 2) => known(1).map(Type::mask),
        (Matmul, _) => crate::matmul::plain_operand_type(index),
        (MemSet, 1) => Some(Type::I8),
        (MemCopy | MemMove | MemSet, 2) | (StackAlloc, _) => Some(Type::I64),
        (AtomicUpdate | CompareSwap, 1..) => result,
        (Switch, _) => known(0),
        (Load | Store | MaskedLoad | MaskedStore | MemSet | Prefetch | Call, 0) | (MemCopy | MemMove, _) => {
            Some(Type::PTR)
        }
        _ => None,
    }
}

/// How the type of a result follows from the type of any one of some operands.
pub(super) enum Inference {
    From(std::ops::Range<usize>, fn(Type) -> Type),
    Always(Type),
    Stated,
}

pub(super) fn result_inference(opcode: Opcode) -> Inference {
    use Opcode::*;
    match (opcode, opcode.form()) {
        (_, Form::Unary | Form::Binary | Form::Ternary) => Inference::From(0..3, |ty| ty),
        (_, Form::Test | Form::Compare) => Inference::From(0..2, Type::mask),
        (Select | AtomicUpdate | CompareSwap, _) => Inference::From(1..3, |ty| ty),
        (PtrAdd, _) => Inference::From(0..2, |ty| ty.with_lane(Type::PTR)),
        (Insert | SDot | UDot | USDot | SubgroupReduce, _) => Inference::From(0..1, |ty| ty),
        // The reader gives a shuffle as many lanes as it has indices.
        (Extract | Reduce | Shuffle, _) => Inference::From(0..2, Type::lane),
        (MaskBits, _) => Inference::Always(Type::I64),
        (Invocation, _) => Inference::Always(Type::I32),
        (StackAlloc | StackSave | ThreadLocal | WorkgroupMemory, _) => Inference::Always(Type::PTR),
        _ => Inference::Stated,
    }
}

/// The alignment of an access that states none: that of a lane of the value that it moves.
pub(super) fn implied_align(opcode: Opcode, result: Option<Type>, second_operand: Option<Type>) -> Align {
    match opcode {
        Opcode::Load | Opcode::MaskedLoad => result,
        Opcode::Store | Opcode::MaskedStore => second_operand,
        _ => None,
    }
    .map_or(Align::ONE, Align::of_lane)
}

/// The signature of a call that states none: the callee's, with any variable arguments added.
pub(super) fn implied_signature(callee: &Signature, args: impl Iterator<Item = Type>) -> Signature {
    let mut signature = callee.clone();
    if callee.fixed_params.is_some() {
        signature.params.extend(args.skip(callee.params.len()).map(Param::from));
    }
    signature
}
