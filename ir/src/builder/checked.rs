//! Arithmetic that says whether it overflowed, written in plain operations.

use super::{FunctionBuilder, Operand};
use crate::{Cursor, IntCond, Opcode, Value};

impl Cursor<'_> {
    /// Appends `add`, `sub` or `mul`. Gives the wrapped result, and whether it overflowed.
    pub fn checked(&mut self, opcode: Opcode, is_signed: bool, a: Value, b: Value) -> [Value; 2] {
        let result = self.binary(opcode, a, b);
        let overflowed = match (opcode, is_signed) {
            (Opcode::Add, false) => self.icmp(IntCond::Ult, result, a),
            (Opcode::Sub, false) => self.icmp(IntCond::Ult, a, b),
            (Opcode::Mul, false) => {
                let high = self.binary(Opcode::UMulHi, a, b);
                self.icmp(IntCond::Ne, high, 0)
            }
            (Opcode::Mul, true) => {
                let high = self.binary(Opcode::SMulHi, a, b);
                let sign = self.ashr(result, self.ty(a).lane_bits() - 1);
                self.icmp(IntCond::Ne, high, sign)
            }
            _ => {
                let changed_sign = self.xor(a, result);
                let could_overflow = self.xor(b, if opcode == Opcode::Add { result } else { a });
                let both = self.and(changed_sign, could_overflow);
                self.icmp(IntCond::Slt, both, 0)
            }
        };
        [result, overflowed]
    }
}

macro_rules! checked {
    ($($method:ident $opcode:ident $is_signed:literal $doc:literal,)*) => {$(
        #[doc = $doc]
        #[track_caller]
        pub fn $method(&mut self, a: Value, b: impl Into<Operand>) -> [Value; 2] {
            let (a, b, loc) = (self.known(a), self.like(a, b), self.loc());
            self.next_flags = crate::Flags::NONE;
            if self.is_terminated() {
                self.fail(super::AFTER_THE_END);
            }
            Cursor::new(&mut self.func, self.block, loc).checked(Opcode::$opcode, $is_signed, a, b)
        }
    )*};
}

/// # Checked arithmetic
///
/// Each gives the wrapped result, and a `bool` that says whether it overflowed.
impl FunctionBuilder<'_> {
    checked! {
        sadd_checked Add true "Signed `a + b`.",
        uadd_checked Add false "Unsigned `a + b`.",
        ssub_checked Sub true "Signed `a - b`.",
        usub_checked Sub false "Unsigned `a - b`.",
        smul_checked Mul true "Signed `a * b`.",
        umul_checked Mul false "Unsigned `a * b`.",
    }
}
