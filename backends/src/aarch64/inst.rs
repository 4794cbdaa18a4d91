//! aarch64 instructions on virtual registers.

use hemi_ir::{AtomicOp, MemoryOrder, Symbol};

use super::encoding::{MAX_SLOTS, Row, Size};
use super::immediates::Cond;
use crate::machine::code::{Literal, Reg};
use crate::machine::common::Common;
use crate::machine::frame::Area;
use crate::machine::select::Origin;

/// It passes the address of a returned struct.
pub(super) const STRUCT_ADDRESS: u8 = 8;
/// No value is ever in it, so the encoding of any instruction may use it.
pub(super) const SCRATCH: u8 = 16;
/// It is not preserved, and passes no argument.
pub(super) const TEMPORARY: u8 = 17;
pub(super) const FRAME_POINTER: u8 = 29;
pub(super) const LINK: u8 = 30;
/// The last number means one of these, by the operand's view.
pub(super) const STACK: u8 = 31;
pub(super) const ZERO: u8 = 31;

/// An instruction of the table.
#[derive(Clone, Debug)]
pub(crate) struct Plain {
    pub(super) row: &'static Row,
    pub(super) size: Size,
    /// The values of its slots. Those in the bit set `in_operands` are indices among the operands.
    pub(super) values: [u32; MAX_SLOTS],
    pub(super) count: u8,
    pub(super) in_operands: u8,
}

/// What an address starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Base {
    Reg(Reg),
    Stack(Area),
}

/// What is added to the base.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Offset {
    Bytes(i32),
    /// A register, with the low bits of `Slot::Index`.
    Index(Reg, u8),
    /// Nothing, but the base then moves by so many bytes.
    Advance(i32),
}

/// In an instruction, the registers here only say that operands for them exist: the operands name the registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Address {
    pub(super) base: Base,
    pub(super) offset: Offset,
}

impl Address {
    pub(super) fn at(base: Base, bytes: u32) -> Address {
        Address { base, offset: Offset::Bytes(bytes as i32) }
    }

    /// So many bytes after an address that has no index.
    pub(super) fn plus(self, bytes: u32) -> Address {
        let Offset::Bytes(offset) = self.offset else { unreachable!("the address has a constant offset") };
        // Only a frame that is refused for its size can make this wrap.
        Address { offset: Offset::Bytes(offset.wrapping_add_unsigned(bytes)), ..self }
    }
}

/// Which rows an access uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Transfer {
    Load,
    LoadSigned,
    LoadFloat,
    Store,
    StoreFloat,
    Prefetch,
}

/// What an access moves: one register, or two to or from adjacent bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Moved {
    pub(super) count: u8,
    /// Those that are the zero register, and so no operands, as a bit set.
    pub(super) zeros: u8,
}

/// A load or store. Its operands are the values, any base, and any index or advanced base.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Access {
    pub(super) transfer: Transfer,
    pub(super) size: Size,
    pub(super) moved: Moved,
    pub(super) address: Address,
    pub(super) origin: Option<Origin>,
}

/// What a conditional branch tests. Until it is encoded, the register is the instruction's operand.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Test {
    Flags(Cond),
    Register { size: Size, nonzero: bool, register: u8 },
    Bit { bit: u8, set: bool, register: u8 },
}

impl Test {
    pub(super) fn not(self) -> Test {
        match self {
            Test::Flags(cond) => Test::Flags(cond.not()),
            Test::Register { size, nonzero, register } => {
                Test::Register { size, nonzero: !nonzero, register }
            }
            Test::Bit { bit, set, register } => Test::Bit { bit, set: !set, register },
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Inst {
    Plain(Plain),
    Access(Access),
    /// `result`: up to four instructions for a number.
    Integer(u64),
    /// `result`: the first bytes of a literal, by the logarithm of their number.
    Literal(Literal, u8),
    /// `result`: an address on the stack, of a symbol nearby, from a symbol's cell, or of a jump table.
    StackAddress(Area, i32),
    SymbolAddress(Symbol),
    CellAddress(Symbol),
    TableAddress(u32),
    /// Goes to the first successor if the test holds, and else to the second.
    Branch(Test),
    Common(Common),
    /// `counter, byte, destination, source`: copies so many bytes in a loop.
    CopyBytes(u32),
    /// `old, new, address, operand`: repeats an exclusive load and store until the store succeeds.
    UpdateLoop(AtomicOp, MemoryOrder, Size),
    /// `old, address, expected, new`: the same for a comparison and swap.
    SwapLoop(MemoryOrder, Size),
}

impl From<Common> for Inst {
    fn from(common: Common) -> Inst {
        Inst::Common(common)
    }
}
