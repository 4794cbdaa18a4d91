//! riscv64 instructions on virtual registers.

use hemi_ir::{AtomicOp, Matmul, Symbol};

use super::encoding::{MAX_FIELDS, Row};
use super::setting::Need;
use crate::machine::code::Literal;
use crate::machine::common::Common;
use crate::machine::frame::Area;

pub(super) const ZERO: u8 = 0;
pub(super) const RA: u8 = 1;
pub(super) const SP: u8 = 2;
pub(super) const T0: u8 = 5;
/// It is not preserved, and passes no argument. Assemblers use it for `tail` too.
pub(super) const T1: u8 = 6;
pub(super) const S0: u8 = 8;
pub(super) const S1: u8 = 9;
pub(super) const A0: u8 = 10;
/// `t6` is never allocated: it serves within the encoding of one instruction.
pub(super) const SCRATCH: u8 = 31;

/// What goes in a field.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Slot {
    /// The register of the operand with this index.
    Operand(u8),
    /// A number, which may be that of a register.
    Value(i32),
}

pub(super) type Slots = [Slot; MAX_FIELDS];

/// What an address starts from.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Base<R> {
    Register(R),
    Stack(Area),
    /// This and those below are relative to the program counter.
    Symbol(Symbol),
    /// The cell that holds a symbol's address.
    Cell(Symbol),
    Literal(Literal),
    Table(u32),
}

/// A branch's `funct3`, and the two registers that it compares.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Test<R>(pub(super) u8, pub(super) [R; 2]);

impl<R> Test<R> {
    pub(super) const EQUAL: u8 = 0;
    pub(super) const UNEQUAL: u8 = 1;
    pub(super) const LESS: u8 = 4;
    pub(super) const BELOW: u8 = 6;

    pub(super) fn not(self) -> Test<R> {
        Test(self.0 ^ 1, self.1)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Inst {
    pub(super) kind: Kind,
    pub(super) need: Need,
}

#[derive(Clone, Debug)]
pub(super) enum Kind {
    Plain(&'static Row, Slots),
    /// A load, a store or an `addi`, at any offset.
    Access {
        row: &'static Row,
        data: Slot,
        base: Base<Slot>,
        offset: i32,
    },
    /// `result`.
    Integer(i64),
    /// `result`: an instruction whose one source is an integer register with this constant.
    FromInteger(&'static Row, i64),
    /// Nothing but what [`Inst::need`] asks for.
    Prepare,
    /// Goes to the first successor if the test holds, and else to the second.
    Branch(Test<Slot>),
    /// `result, old, new`: branches around a copy of `new` unless the test holds.
    CopyIf(Test<Slot>),
    Common(Common),
    /// `to, from, end` as it leaves them, and then as it finds them: copies bytes until `from` is `end`.
    CopyBytes,
    /// `old, scratch, address, operand, mask`, and `expected` if there is no operation: replaces the bits of
    /// a word, or of a double word, that the mask has.
    AtomicLoop {
        op: Option<AtomicOp>,
        is_word: bool,
        ordering: i32,
    },
    /// Multiplies a tile on the ET-SOC's tensor unit. Its operands are those that `tensor` gives it.
    Tensor(Matmul),
}

impl From<Common> for Inst {
    fn from(common: Common) -> Inst {
        let is_call = matches!(common, Common::Call(_) | Common::ThreadLocal(_));
        Inst { kind: Kind::Common(common), need: if is_call { Need::Forgets } else { Need::Nothing } }
    }
}
