//! The operations that compute values.

use std::sync::Arc;

use super::{FunctionBuilder, Operand};
use crate::{FloatClass, FloatCond, Imm, IntCond, Opcode, Type, Value};

macro_rules! unary {
    ($($method:ident $opcode:ident $doc:literal,)*) => {$(
        #[doc = $doc]
        #[track_caller]
        pub fn $method(&mut self, a: Value) -> Value {
            self.alike(Opcode::$opcode, &[a])
        }
    )*};
}

macro_rules! binary {
    ($($method:ident $opcode:ident $doc:literal,)*) => {$(
        #[doc = $doc]
        #[track_caller]
        pub fn $method(&mut self, a: Value, b: impl Into<Operand>) -> Value {
            let b = self.like(a, b);
            self.alike(Opcode::$opcode, &[a, b])
        }
    )*};
}

macro_rules! ternary {
    ($($method:ident $opcode:ident $doc:literal,)*) => {$(
        #[doc = $doc]
        #[track_caller]
        pub fn $method(&mut self, a: Value, b: Value, c: Value) -> Value {
            self.alike(Opcode::$opcode, &[a, b, c])
        }
    )*};
}

macro_rules! conversions {
    ($($method:ident $opcode:ident $doc:literal,)*) => {$(
        #[doc = $doc]
        #[track_caller]
        pub fn $method(&mut self, a: Value, to: Type) -> Value {
            self.convert(Opcode::$opcode, a, to)
        }
    )*};
}

/// # Integers
///
/// Like all arithmetic, these work on scalars, and on vectors lane by lane.
impl FunctionBuilder<'_> {
    binary! {
        add Add "`a + b`, wrapping.",
        sub Sub "`a - b`, wrapping.",
        mul Mul "`a * b`, wrapping.",
        smulhi SMulHi "The high half of the signed product.",
        umulhi UMulHi "The high half of the unsigned product.",
        sdiv SDiv "Signed `a / b`. A zero divisor and `MIN / -1` are faults.",
        udiv UDiv "Unsigned `a / b`. A zero divisor is a fault.",
        srem SRem "Signed `a % b`.",
        urem URem "Unsigned `a % b`.",
        and And "`a & b`, also on `bool`.",
        or Or "`a | b`, also on `bool`.",
        xor Xor "`a ^ b`, also on `bool`.",
        shl Shl "`a << b`. Every shift takes its count modulo the width.",
        lshr LShr "Unsigned `a >> b`.",
        ashr AShr "Signed `a >> b`.",
        rotl RotL "Rotates left.",
        rotr RotR "Rotates right.",
        smin SMin "The signed minimum.",
        smax SMax "The signed maximum.",
        umin UMin "The unsigned minimum.",
        umax UMax "The unsigned maximum.",
        sadd_sat SAddSat "`a + b`, clamped to the signed range.",
        uadd_sat UAddSat "`a + b`, clamped to the unsigned range.",
        ssub_sat SSubSat "`a - b`, clamped to the signed range.",
        usub_sat USubSat "`a - b`, clamped at zero.",
        uavg UAvg "Unsigned `(a + b + 1) / 2`, without overflow.",
    }

    unary! {
        abs Abs "The absolute value. `MIN` stays `MIN`.",
        clz Clz "The count of leading zeros.",
        ctz Ctz "The count of trailing zeros.",
        popcount PopCount "The count of ones.",
        byteswap ByteSwap "Reverses the bytes.",
    }

    /// Compares integers or addresses.
    #[track_caller]
    pub fn icmp(&mut self, cond: IntCond, a: Value, b: impl Into<Operand>) -> Value {
        let (b, ty) = (self.like(a, b), self.ty(a));
        self.value(Opcode::ICmp, &[a, b], Imm::IntCond(cond), ty.mask())
    }

    /// Picks one of two values of any type, by a `bool` or lane by lane.
    #[track_caller]
    pub fn select(&mut self, condition: Value, if_true: Value, if_false: impl Into<Operand>) -> Value {
        let (if_false, ty) = (self.like(if_true, if_false), self.ty(if_true));
        self.value(Opcode::Select, &[condition, if_true, if_false], Imm::None, ty)
    }
}

/// # Floats
///
/// Each operation rounds once to its own type, to nearest even, and keeps subnormals.
impl FunctionBuilder<'_> {
    binary! {
        fadd FAdd "`a + b`.",
        fsub FSub "`a - b`.",
        fmul FMul "`a * b`.",
        fdiv FDiv "`a / b`.",
        fmin FMin "The minimum, where a NaN loses to a number.",
        fmax FMax "The maximum, where a NaN loses to a number.",
        fminimum FMinimum "The minimum, where a NaN wins.",
        fmaximum FMaximum "The maximum, where a NaN wins.",
        copysign CopySign "`a` with the sign of `b`.",
    }

    ternary! {
        fma Fma "`a * b + c`, with one rounding.",
        fmuladd FMulAdd "`a * b + c`, with one rounding or two, whichever is faster.",
    }

    unary! {
        sqrt Sqrt "The square root.",
        floor Floor "Rounds down to an integer.",
        ceil Ceil "Rounds up to an integer.",
        ftrunc FTrunc "Rounds toward zero to an integer.",
        round_even RoundEven "Rounds to the nearest integer, ties to even.",
        round_away RoundAway "Rounds to the nearest integer, ties away from zero.",
        fneg FNeg "Flips the sign bit.",
        fabs FAbs "Clears the sign bit.",
    }

    /// Compares floats.
    #[track_caller]
    pub fn fcmp(&mut self, cond: FloatCond, a: Value, b: impl Into<Operand>) -> Value {
        let (b, ty) = (self.like(a, b), self.ty(a));
        self.value(Opcode::FCmp, &[a, b], Imm::FloatCond(cond), ty.mask())
    }

    /// Whether a float is in one of the classes.
    #[track_caller]
    pub fn fclass(&mut self, classes: FloatClass, a: Value) -> Value {
        let ty = self.ty(a);
        self.value(Opcode::FClass, &[a], Imm::FloatClass(classes), ty.mask())
    }
}

/// # Conversions
///
/// Each lane becomes the lane type of `to`. A value that has that type already is returned as it is.
impl FunctionBuilder<'_> {
    conversions! {
        sext SExt "Widens an integer with its sign. True gives all ones.",
        zext ZExt "Widens an integer with zeros. True gives 1.",
        trunc Trunc "Keeps the low bits of an integer.",
        fconvert FConvert "Converts to another float format.",
        fconvert_sat FConvertSat "Converts to another float format, clamping to its largest finite value.",
        stof SToF "Converts a signed integer to a float.",
        utof UToF "Converts an unsigned integer to a float.",
        stof_sat SToFSat "Converts a signed integer to a float, clamping to its largest finite value.",
        utof_sat UToFSat "Converts an unsigned integer to a float, clamping to its largest finite value.",
        ftos FToS "Converts a float to a signed integer, toward zero. Out of range, the result is open.",
        ftou FToU "Converts a float to an unsigned integer, toward zero. Out of range, the result is open.",
        ftos_sat FToSSat "Converts a float to a signed integer, clamping. NaN gives 0.",
        ftou_sat FToUSat "Converts a float to an unsigned integer, clamping. NaN gives 0.",
    }

    /// Reads the bits of a value as another type of the same size.
    #[track_caller]
    pub fn bitcast(&mut self, a: Value, to: Type) -> Value {
        if self.ty(a) == to {
            self.next_flags = crate::Flags::NONE;
            return a;
        }
        self.value(Opcode::Bitcast, &[a], Imm::None, to)
    }

    #[track_caller]
    fn convert(&mut self, opcode: Opcode, a: Value, to: Type) -> Value {
        let from = self.ty(a);
        let is_resize = matches!(opcode, Opcode::SExt | Opcode::ZExt | Opcode::Trunc | Opcode::FConvert);
        if is_resize && from.lane() == to.lane() && opcode.domain().contains(from) {
            self.next_flags = crate::Flags::NONE;
            return a;
        }
        self.value(opcode, &[a], Imm::None, from.with_lane(to))
    }
}

macro_rules! reductions {
    ($($variant:ident)*) => {
        /// The operation that combines the lanes of a vector.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Reduction {
            $(#[doc = concat!("`", stringify!($variant), "`.")] $variant,)*
        }

        impl Reduction {
            pub(super) fn opcode(self) -> Opcode {
                match self {
                    $(Reduction::$variant => Opcode::$variant,)*
                }
            }
        }
    };
}

reductions!(Add Mul And Or Xor SMin SMax UMin UMax FAdd FMul FMin FMax FMinimum FMaximum);

/// # Vectors
impl FunctionBuilder<'_> {
    ternary! {
        sdot SDot "Each `i32` lane of `a` adds the signed products of its group of `i8` or `i16` lanes.",
        udot UDot "Like `sdot`, with both factors unsigned.",
        usdot USDot "Like `sdot`, with the first factor unsigned.",
    }

    /// A vector with a scalar in every lane.
    #[track_caller]
    pub fn splat(&mut self, scalar: Value, lanes: usize) -> Value {
        let ty = self.with_lanes(scalar, lanes);
        self.value(Opcode::Splat, &[scalar], Imm::None, ty)
    }

    /// One lane.
    #[track_caller]
    pub fn extract(&mut self, vector: Value, lane: u16) -> Value {
        let ty = self.ty(vector).lane();
        self.value(Opcode::Extract, &[vector], Imm::Lane(lane), ty)
    }

    /// The vector with one lane replaced.
    #[track_caller]
    pub fn insert(&mut self, vector: Value, scalar: Value, lane: u16) -> Value {
        let ty = self.ty(vector);
        self.value(Opcode::Insert, &[vector, scalar], Imm::Lane(lane), ty)
    }

    /// Picks lanes from `a` and `b`, whose lanes are numbered after those of `a`.
    #[track_caller]
    pub fn shuffle(&mut self, a: Value, b: Value, lanes: &[u16]) -> Value {
        let ty = self.with_lanes(a, lanes.len());
        self.value(Opcode::Shuffle, &[a, b], Imm::Shuffle(Arc::new(lanes.to_vec())), ty)
    }

    /// Combines all lanes, by halves.
    #[track_caller]
    pub fn reduce(&mut self, operation: Reduction, vector: Value) -> Value {
        let ty = self.ty(vector).lane();
        self.value(Opcode::Reduce, &[vector], Imm::Reduce(operation.opcode()), ty)
    }

    /// The `i64` whose bit `i` is lane `i` of a mask.
    #[track_caller]
    pub fn mask_bits(&mut self, mask: Value) -> Value {
        self.value(Opcode::MaskBits, &[mask], Imm::None, Type::I64)
    }

    #[track_caller]
    fn with_lanes(&mut self, value: Value, lanes: usize) -> Type {
        let ty = self.ty(value);
        if ty.try_with_lanes(lanes).is_none() {
            self.fail(format!("a vector cannot have {lanes} lanes"));
        }
        ty.try_with_lanes(lanes).unwrap_or(ty)
    }
}
