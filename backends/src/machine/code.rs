//! Machine code on virtual registers, in SSA form with block parameters.
//!
//! - No edge is critical, and only a [`Op::Jump`] passes arguments.
//! - In [`Code::order`] a definition comes before its uses, and the blocks of a loop are adjacent.
//! - Condition flags are no operands. An instruction that reads them is [`Traits::GLUED`] to the one
//!   before it, and no step but the register allocator, whose moves keep the flags, parts the two.

use std::ops::Range;

use bitflags::bitflags;
use cranelift_entity::{PrimaryMap, entity_impl};
use hemi_ir::{Loc, Type};
use hemi_microarch::Class;
use smallvec::SmallVec;

use super::frame::FrameNeeds;

/// A virtual register.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Reg(u32);
entity_impl!(Reg, "r");

/// A block of machine code.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct BlockId(u32);
entity_impl!(BlockId, "block");

/// A machine instruction.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct InstId(u32);
entity_impl!(InstId, "m");

/// Bytes that may end up in the function's constant pool.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Literal(u32);
entity_impl!(Literal, "literal");

/// A file of registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bank {
    Integer,
    /// Vectors, and the floats that share their registers.
    Vector,
    /// Registers of at most 8 bytes that are neither: masks, or floats with a file of their own.
    Auxiliary,
}

impl Bank {
    pub(crate) const ALL: [Bank; 3] = [Bank::Integer, Bank::Vector, Bank::Auxiliary];
}

/// What is known of a virtual register.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RegData {
    pub(crate) bank: Bank,
    /// How many bytes a copy must move.
    pub(crate) bytes: u8,
    /// For an integer register, how many of its low bits may be set.
    pub(crate) significant_bits: u8,
    /// Set for a constant, which no instruction defines until `constants` has placed it.
    pub(crate) recipe: Option<Recipe>,
}

/// How to get a constant.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Recipe {
    /// An instruction in no block, whose one operand is its result.
    pub(crate) inst: InstId,
    /// The constant as a memory operand, if that is better than running `inst`.
    pub(crate) literal: Option<Literal>,
    /// Whether `inst` costs no more than a copy.
    pub(crate) cheap: bool,
}

/// When an instruction reads or writes an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// It is read before any result is written.
    Use,
    /// It is read after a result is written, so it shares a register with none.
    LateUse,
    /// It is written after all uses are read.
    Def,
}

/// Where an operand must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Constraint {
    /// In any register of its bank.
    Register,
    /// In one of the first so many registers: a power of two.
    Below(u8),
    /// In the register with this number.
    Fixed(u8),
    /// In the same register as the operand with this index, which it overwrites.
    Tied(u8),
    /// In the constant pool.
    Literal,
}

/// A register that an instruction reads or writes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Operand {
    pub(crate) reg: Reg,
    pub(crate) role: Role,
    pub(crate) constraint: Constraint,
    /// Whether the instruction can also read it from a spill slot or the constant pool.
    pub(crate) memory: bool,
}

impl Operand {
    pub(crate) fn read(reg: Reg) -> Operand {
        Operand { reg, role: Role::Use, constraint: Constraint::Register, memory: false }
    }

    pub(crate) fn read_late(reg: Reg) -> Operand {
        Operand { role: Role::LateUse, ..Operand::read(reg) }
    }

    pub(crate) fn write(reg: Reg) -> Operand {
        Operand { role: Role::Def, ..Operand::read(reg) }
    }

    pub(crate) fn fixed(self, number: u8) -> Operand {
        Operand { constraint: Constraint::Fixed(number), memory: false, ..self }
    }

    pub(crate) fn tied(self, operand: u8) -> Operand {
        Operand { constraint: Constraint::Tied(operand), ..self }
    }

    pub(crate) fn is_def(&self) -> bool {
        self.role == Role::Def
    }
}

bitflags! {
    /// What an instruction does besides reading and writing its operands.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct Traits: u8 {
        /// It stays even when its results are unused.
        const KEPT = 1 << 0;
        /// It reads memory that may change, or it may fault.
        const READS = 1 << 1;
        /// It writes memory.
        const WRITES = 1 << 2 | Self::KEPT.bits();
        /// Nothing moves across it.
        const BARRIER = 1 << 3 | Self::READS.bits() | Self::WRITES.bits();
        /// It destroys the registers that a callee need not save.
        const CALL = 1 << 4 | Self::BARRIER.bits();
        /// It reads the flags that the instruction before it left.
        const GLUED = 1 << 5;
        /// It needs the stack frame, whatever registers it is given.
        const FRAME = 1 << 6;
    }
}

/// What an instruction does.
#[derive(Clone, Debug)]
pub(crate) enum Op<I> {
    /// An instruction of the target.
    Machine(I),
    /// Nothing: its results are whatever their registers hold.
    Define,
    /// Goes to the block's one successor.
    Jump,
}

/// What the scheduler looks up in the model.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cost {
    pub(crate) class: Class,
    pub(crate) ty: Type,
    /// The load that comes first, if an operand is in memory.
    pub(crate) load: Option<Class>,
}

impl Cost {
    pub(crate) const fn of(class: Class) -> Cost {
        Cost { class, ty: Type::I64, load: None }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Inst<I> {
    pub(crate) op: Op<I>,
    pub(crate) traits: Traits,
    pub(crate) cost: Cost,
    pub(crate) loc: Loc,
    operands: Range<u32>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Block {
    pub(crate) params: SmallVec<[Reg; 4]>,
    /// The last one is the terminator.
    pub(crate) insts: Vec<InstId>,
    pub(crate) successors: SmallVec<[BlockId; 2]>,
    /// What a jump passes to the parameters of its successor.
    pub(crate) args: SmallVec<[Reg; 4]>,
    pub(crate) cold: bool,
}

/// A natural loop.
#[derive(Clone, Debug)]
pub(crate) struct Loop {
    /// The one block outside the loop that leads to it. It ends in a jump.
    pub(crate) preheader: BlockId,
    /// The positions of its blocks in [`Code::order`], the header first.
    pub(crate) blocks: Range<usize>,
    pub(crate) innermost: bool,
}

/// The machine code of a function.
pub(crate) struct Code<I> {
    pub(crate) blocks: PrimaryMap<BlockId, Block>,
    /// The blocks that the entry reaches, the entry first.
    pub(crate) order: Vec<BlockId>,
    /// Each loop comes before those around it.
    pub(crate) loops: Vec<Loop>,
    pub(crate) insts: PrimaryMap<InstId, Inst<I>>,
    pub(crate) regs: PrimaryMap<Reg, RegData>,
    pub(crate) literals: PrimaryMap<Literal, SmallVec<[u8; 32]>>,
    /// The blocks that each jump table names.
    pub(crate) tables: Vec<Vec<BlockId>>,
    pub(crate) needs: FrameNeeds,
    operands: Vec<Operand>,
}

impl<I> Code<I> {
    pub(crate) fn with_capacity(insts: usize) -> Code<I> {
        Code {
            blocks: PrimaryMap::new(),
            order: Vec::new(),
            loops: Vec::new(),
            insts: PrimaryMap::with_capacity(insts),
            regs: PrimaryMap::with_capacity(insts),
            literals: PrimaryMap::new(),
            tables: Vec::new(),
            needs: FrameNeeds::default(),
            operands: Vec::with_capacity(3 * insts),
        }
    }

    pub(crate) fn new_reg(&mut self, bank: Bank, bytes: u32) -> Reg {
        if bank == Bank::Vector {
            self.needs.vector_bytes = self.needs.vector_bytes.max(bytes);
        }
        self.regs.push(RegData { bank, bytes: bytes as u8, significant_bits: 64, recipe: None })
    }

    /// Makes an instruction, which is in no block yet.
    pub(crate) fn new_inst(
        &mut self,
        op: Op<I>,
        operands: &[Operand],
        traits: Traits,
        cost: Cost,
        loc: Loc,
    ) -> InstId {
        let start = self.operands.len() as u32;
        self.operands.extend_from_slice(operands);
        self.insts.push(Inst { op, traits, cost, loc, operands: start..self.operands.len() as u32 })
    }

    pub(crate) fn operands(&self, inst: InstId) -> &[Operand] {
        let Range { start, end } = self.insts[inst].operands;
        &self.operands[start as usize..end as usize]
    }

    pub(crate) fn operands_mut(&mut self, inst: InstId) -> &mut [Operand] {
        let Range { start, end } = self.insts[inst].operands;
        &mut self.operands[start as usize..end as usize]
    }

    /// The registers that an instruction writes.
    pub(crate) fn defs(&self, inst: InstId) -> impl Iterator<Item = Reg> + '_ {
        self.operands(inst).iter().filter(|operand| operand.is_def()).map(|operand| operand.reg)
    }

    /// The registers that an instruction reads.
    pub(crate) fn uses(&self, inst: InstId) -> impl Iterator<Item = Reg> + '_ {
        let read = |operand: &&Operand| !operand.is_def() && operand.constraint != Constraint::Literal;
        self.operands(inst).iter().filter(read).map(|operand| operand.reg)
    }

    pub(crate) fn has(&self, inst: InstId, traits: Traits) -> bool {
        self.insts[inst].traits.contains(traits)
    }

    /// The index in `insts` of the first instruction of the glued run that holds `index`.
    pub(crate) fn start_of_run(&self, insts: &[InstId], mut index: usize) -> usize {
        while self.has(insts[index], Traits::GLUED) {
            index -= 1;
        }
        index
    }
}
