//! Encodes instructions whose operands have their registers.

use hemi_ir::{AtomicOp, SecondaryMap};
use hemi_microarch::{Feature, Features, Model};

use super::branches::Branches;
use super::constants::{Plan, split};
use super::encoding::{Row, Syntax, Values};
use super::inst::{A0, Base, Inst, Kind, RA, SCRATCH, SP, Slot, T1, Test, ZERO};
use super::setting::{self, Need, Setting};
use super::table::*;
use super::{ROLES, Riscv, SMALL_FRAME_ROLES};
use crate::machine::Emitter;
use crate::machine::allocate::{Allocated, Location};
use crate::machine::assembler::Assembler;
use crate::machine::code::{Bank, BlockId, Code, InstId};
use crate::machine::common::Common;
use crate::machine::frame::{Area, Frame, MAX_LATE_FRAME_BYTES};
use crate::machine::layout::Flow;
use crate::machine::link_frame::{FrameStep, FrameSteps, LinkFrame, PAGE, Saved};
use crate::{Field, Piece, Referent, RelocationKind};

pub(crate) struct Emit<'a> {
    code: &'a Code<Inst>,
    frame: LinkFrame<'a>,
    pub(super) assembler: Assembler<Branches>,
    features: Features,
    setting: Option<Setting>,
    settings_at_entries: SecondaryMap<BlockId, Option<Setting>>,
}

/// What a pair of instructions that starts with `auipc` refers to.
type Reference = (RelocationKind, Referent, i64);

fn number(location: Location) -> u8 {
    let Location::Register(number) = location else { unreachable!("the operand must be in a register") };
    number
}

pub(super) fn padded<const N: usize>(values: [i32; N]) -> Values {
    std::array::from_fn(|index| values.get(index).copied().unwrap_or(0))
}

/// Appends an instruction of the table. Registers are `u8`, and other operands `i32`.
macro_rules! put {
    ($emit:expr, $row:expr $(, $value:expr)*) => {
        $emit.write(&$row, $crate::riscv64::emit::padded([$(i32::from($value)),*]))
    };
}
pub(super) use put;

impl<'a> Emitter<'a, Riscv> for Emit<'a> {
    type Branches = Branches;

    fn new(code: &'a Code<Inst>, allocated: &'a Allocated, frame: &'a Frame, model: &'a Model) -> Self {
        let is_small = u64::from(frame.bytes) + u64::from(frame.align) <= MAX_LATE_FRAME_BYTES + 8;
        Emit {
            code,
            frame: LinkFrame::new(if is_small { &SMALL_FRAME_ROLES } else { &ROLES }, frame, &code.needs),
            assembler: Assembler::new(Branches { may_compress: model.has(Feature::C) }),
            features: model.features,
            setting: None,
            settings_at_entries: setting::at_entries(code, allocated, !model.has(Feature::Xaifet)),
        }
    }

    fn assembler(&mut self) -> &mut Assembler<Branches> {
        &mut self.assembler
    }

    fn enter_block(&mut self, block: BlockId, framed: bool) {
        self.setting = self.settings_at_entries[block];
        let steps = self.frame.enter_block(framed);
        self.frame_steps(steps);
    }

    fn debug_location(&self, area: Area) -> (gimli::Register, i64) {
        self.frame.debug_location(area)
    }

    fn prologue(&mut self) {
        let steps = self.frame.prologue();
        self.frame_steps(steps);
    }

    fn inst(&mut self, id: InstId, inst: &Inst, at: &[Location], flow: &Flow) {
        self.provide(inst.need);
        let value = |slot| match slot {
            Slot::Operand(index) => number(at[usize::from(index)]).into(),
            Slot::Value(value) => value,
        };
        let test = |Test(relation, slots): Test<Slot>| Test(relation, slots.map(|slot| value(slot) as u8));
        let operand = |index: usize| number(at[index]);
        match inst.kind {
            Kind::Plain(row, slots) => self.write(row, slots.map(value)),
            Kind::Access { row, data, base, offset } => {
                let (data, offset) = (value(data) as u8, i64::from(offset));
                let constant =
                    |start: u32| (RelocationKind::Relative, Referent::Own(Piece::Constants), start.into());
                let reference = match base {
                    Base::Register(base) => return self.access(row, data, value(base) as u8, offset),
                    Base::Stack(area) => return self.access_stack(row, data, area, offset),
                    Base::Symbol(symbol) => (RelocationKind::Relative, Referent::Symbol(symbol), offset),
                    Base::Cell(symbol) => (RelocationKind::Indirect, Referent::Symbol(symbol), 0),
                    Base::Literal(literal) => {
                        let bytes = &self.code.literals[literal];
                        constant(self.assembler.constant(bytes, bytes.len() as u32))
                    }
                    Base::Table(table) => constant(self.assembler.jump_table(self.code, table, flow)),
                };
                self.access_relative(row, data, reference);
            }
            Kind::Integer(constant) => self.integer(operand(0), constant),
            Kind::FromInteger(row, 0) => put!(self, row, operand(0), ZERO),
            Kind::FromInteger(row, constant) => {
                self.integer(SCRATCH, constant);
                put!(self, row, operand(0), SCRATCH);
            }
            Kind::Prepare => {}
            Kind::Branch(condition) => self.assembler.branch_two_ways(test(condition), flow),
            Kind::CopyIf(condition) => {
                let (skip, result) =
                    (self.assembler.new_label(), self.code.regs[self.code.operands(id)[0].reg]);
                self.assembler.branch(test(condition).not(), skip);
                self.copy(result.bank, result.bytes.into(), at[2], at[0]);
                self.assembler.bind(skip);
            }
            Kind::Common(Common::Call(Some(referent))) => self.transfer(RA, RA, referent),
            Kind::Common(Common::Call(None)) => put!(self, JALR, RA, 0, operand(at.len() - 1)),
            Kind::Common(Common::TailCall(referent)) => {
                self.epilogue();
                match referent {
                    Some(referent) => self.transfer(ZERO, T1, referent),
                    None => put!(self, JALR, ZERO, 0, T1),
                }
            }
            Kind::Common(Common::Return) => {
                self.epilogue();
                put!(self, JALR, ZERO, 0, RA);
            }
            Kind::Common(Common::ThreadLocal(symbol)) => {
                self.access_relative(
                    &ADDI[0],
                    A0,
                    (RelocationKind::ThreadLocal, Referent::Symbol(symbol), 0),
                );
                self.transfer(RA, RA, Referent::Library("__tls_get_addr"));
            }
            Kind::Common(Common::StackAlloc(align)) => {
                self.frame_steps(self.frame.stack_alloc(operand(0), operand(1), align))
            }
            Kind::Common(Common::StackSave) => put!(self, ADDI[0], operand(0), SP),
            Kind::Common(Common::StackRestore) => put!(self, ADDI[0], SP, operand(0)),
            Kind::Tensor(form) => self.tensor(form, operand),
            Kind::CopyBytes => self.copy_bytes(operand(0), operand(1), operand(4)),
            Kind::AtomicLoop { op, is_word, ordering } => self.atomic_loop(op, is_word, ordering, at),
        }
    }

    fn copy(&mut self, bank: Bank, bytes: u32, from: Location, to: Location) {
        let is_vector = bank == Bank::Vector && !self.has(Feature::Xaifet);
        if is_vector {
            self.provide(Need::of_copy(bank, bytes, from, to));
        }
        let [load, store] = match self.setting {
            Some(setting) if is_vector => {
                let size = (bytes / u32::from(setting.lanes)).clamp(1, 8).ilog2() as usize;
                [&VLOAD[size], &VSTORE[size]]
            }
            _ if bank == Bank::Vector && bytes > 16 => [&FLQ2, &FSQ2],
            _ => self.scalar_accesses(bank),
        };
        match (from, to) {
            (Location::Spill(offset), _) => self.access_stack(load, number(to), Area::Spills, offset.into()),
            (_, Location::Spill(offset)) => {
                self.access_stack(store, number(from), Area::Spills, offset.into())
            }
            _ => {
                let (from, to) = (number(from), number(to));
                match bank {
                    Bank::Integer => put!(self, ADDI[0], to, from),
                    _ if is_vector => put!(self, *if bytes > 16 { &VMV2R } else { &VMV1R }, to, from),
                    // It writes every lane, whatever the mask.
                    Bank::Vector if bytes > 16 => put!(self, FCMOVM_PS, to, from, from),
                    _ => put!(self, FSGNJ[self.widest_float()], to, from, from),
                }
            }
        }
    }
}

impl Emit<'_> {
    fn has(&self, feature: Feature) -> bool {
        self.features.has(feature)
    }

    pub(super) fn write(&mut self, row: &Row, values: Values) {
        debug_assert!(
            row.feature.is_none_or(|feature| self.has(feature)),
            "{} is allowed",
            row.name.concat()
        );
        // `c.lui` into the stack pointer is another instruction, but nothing makes a constant there.
        row.write(&values, self.has(Feature::C), &mut self.assembler.bytes);
    }

    /// Sets the vector state, if it falls short.
    fn provide(&mut self, need: Need) {
        let before = self.setting;
        match need.meet(&mut self.setting) {
            None => {}
            Some(mask) if self.has(Feature::Xaifet) => put!(self, MOV_M_X, 0, ZERO, mask.lanes),
            Some(new) if new.lanes < 32 => put!(self, VSETIVLI, ZERO, new.lanes, new.vector_type()),
            Some(new) if before.is_some_and(|old| old.lanes == new.lanes) => {
                put!(self, VSETVLI, ZERO, ZERO, new.vector_type());
            }
            Some(new) => {
                self.integer(SCRATCH, new.lanes.into());
                put!(self, VSETVLI, ZERO, SCRATCH, new.vector_type());
            }
        }
    }

    /// The index, among the forms of an instruction, of the widest float format.
    fn widest_float(&self) -> usize {
        1 + usize::from(self.has(Feature::D) && !self.has(Feature::Xaifet))
    }

    /// The load and the store of a whole integer or float register.
    fn scalar_accesses(&self, bank: Bank) -> [&'static Row; 2] {
        match bank {
            Bank::Integer => [&LOAD_SIGNED[3], &STORE[3]],
            _ => [&FLOAD[self.widest_float()], &FSTORE[self.widest_float()]],
        }
    }

    pub(super) fn integer(&mut self, to: u8, constant: i64) {
        let Some(plan) = Plan::of(constant) else {
            let start = self.assembler.constant(&constant.to_le_bytes(), 8);
            let reference = (RelocationKind::Relative, Referent::Own(Piece::Constants), start.into());
            return self.access_relative(&LOAD_SIGNED[3], to, reference);
        };
        let (high, low) = split(plan.word);
        if high != 0 {
            put!(self, LUI, to, high);
        }
        if high == 0 || low != 0 {
            put!(self, ADDI[usize::from(high != 0)], to, if high == 0 { ZERO } else { to }, low);
        }
        if let Some((row, count)) = plan.shift {
            put!(self, *row, to, to, count);
        }
    }

    /// Appends a load, a store or an `addi`, of which a vector access has no offset.
    fn access(&mut self, row: &Row, data: u8, mut base: u8, offset: i64) {
        // The size of a frame keeps this within 32 bits.
        let (high, mut low) = split(offset as i32);
        if high != 0 {
            put!(self, LUI, SCRATCH, high);
            put!(self, ADD[0], SCRATCH, SCRATCH, base);
            base = SCRATCH;
        }
        if low != 0 && row.fields[1].syntax == Syntax::Base {
            put!(self, ADDI[0], SCRATCH, base, low);
            (base, low) = (SCRATCH, 0);
        }
        self.write(row, access_values(row, data, base, low));
    }

    fn access_stack(&mut self, row: &Row, data: u8, area: Area, offset: i64) {
        let (base, start) = self.frame.locate(area);
        self.access(row, data, base, start + offset);
    }

    /// Appends a load or an `addi` whose address is relative to the program counter.
    fn access_relative(&mut self, row: &Row, data: u8, reference: Reference) {
        if row.fields[1].syntax == Syntax::Base {
            self.access_relative(&ADDI[0], SCRATCH, reference);
            return put!(self, row, data, SCRATCH);
        }
        let base = if row.fields[0].syntax == Syntax::Integer { data } else { SCRATCH };
        self.pair(base, row.encode(&access_values(row, data, base, 0)), reference);
    }

    fn pair(&mut self, base: u8, second: u32, (kind, referent, addend): Reference) {
        put!(self, AUIPC, base);
        self.assembler.bytes.extend(second.to_le_bytes());
        self.assembler.relocate(8, Field::RiscvPair { store: false }, kind, referent, addend);
    }

    fn transfer(&mut self, link: u8, base: u8, referent: Referent) {
        self.pair(
            base,
            JALR.encode(&access_values(&JALR, link, base, 0)),
            (RelocationKind::Call, referent, 0),
        );
    }

    fn epilogue(&mut self) {
        let steps = self.frame.epilogue();
        self.frame_steps(steps);
    }

    fn frame_steps(&mut self, steps: FrameSteps) {
        for step in steps {
            match step {
                FrameStep::Add { to, from, bytes } => self.access(&ADDI[0], to, from, bytes),
                FrameStep::Below { to, bytes } => put!(self, SUB[0], to, SP, bytes),
                FrameStep::AlignDown { register, align: align @ ..=2048 } => {
                    put!(self, ANDI, register, register, -(align as i32));
                }
                FrameStep::AlignDown { register, align } => {
                    put!(self, SRLI[0], register, register, align.ilog2() as i32);
                    put!(self, SLLI[0], register, register, align.ilog2() as i32);
                }
                FrameStep::Save { saved: Saved { bank, first, offset, .. }, .. } => {
                    self.access(self.scalar_accesses(bank)[1], first, SP, offset.into());
                }
                FrameStep::Restore { saved: Saved { bank, first, offset, .. }, .. } => {
                    self.access(self.scalar_accesses(bank)[0], first, SP, offset.into());
                }
                FrameStep::Touch => self.touch(),
                FrameStep::Descend { bottom } => self.descend_to(bottom),
                FrameStep::Unwind(rule) => self.assembler.unwind(rule),
            }
        }
    }

    fn touch(&mut self) {
        put!(self, LOAD_SIGNED[3], SCRATCH, 0, SP);
    }

    /// Lowers the stack pointer to `bottom`, and touches every page on the way.
    fn descend_to(&mut self, bottom: u8) {
        let [touch, step] = [(); 2].map(|()| self.assembler.new_label());
        self.assembler.jump(step);
        self.assembler.bind(touch);
        self.touch();
        self.assembler.bind(step);
        self.integer(SCRATCH, PAGE.into());
        put!(self, SUB[0], SP, SP, SCRATCH);
        self.assembler.branch(Test(Test::<u8>::BELOW, [bottom, SP]), touch);
        put!(self, ADDI[0], SP, bottom);
        self.touch();
    }

    fn copy_bytes(&mut self, to: u8, from: u8, end: u8) {
        let again = self.assembler.new_label();
        self.assembler.bind(again);
        put!(self, LOAD_UNSIGNED[0], SCRATCH, 0, from);
        put!(self, STORE[0], SCRATCH, 0, to);
        put!(self, ADDI[0], from, from, 1);
        put!(self, ADDI[0], to, to, 1);
        self.assembler.branch(Test(Test::<u8>::UNEQUAL, [from, end]), again);
    }

    /// Repeats a reserved load and a conditional store, or on the ET-SOC a compare-and-swap.
    fn atomic_loop(&mut self, op: Option<AtomicOp>, is_word: bool, ordering: i32, at: &[Location]) {
        const RELEASE: i32 = 1;
        let [old, new, address, operand, mask] = [0, 1, 2, 3, 4].map(|index| number(at[index]));
        let (size, unequal) = (usize::from(is_word), |a, b| Test(Test::<u8>::UNEQUAL, [a, b]));
        let [again, done] = [(); 2].map(|()| self.assembler.new_label());
        self.assembler.bind(again);
        match self.has(Feature::Xaifet) {
            true => put!(self, AMOORG[size], old, ZERO, address),
            false => put!(self, LR[size], old, address, if ordering == RELEASE { 0 } else { ordering }),
        }
        match op {
            Some(AtomicOp::Add) => {
                put!(self, ADD[0], new, old, operand);
                put!(self, XOR, new, new, old);
            }
            Some(_) => put!(self, XOR, new, operand, old),
            None => {
                put!(self, XOR, new, old, number(at[5]));
                put!(self, AND, new, new, mask);
                self.assembler.branch(unequal(new, ZERO), done);
                put!(self, XOR, new, operand, old);
            }
        }
        put!(self, AND, new, new, mask);
        put!(self, XOR, new, new, old);
        if self.has(Feature::Xaifet) {
            put!(self, ADDI[0], SCRATCH, old);
            put!(self, AMOCMPSWAPG[size], new, new, address);
            self.assembler.branch(unequal(new, old), again);
        } else {
            put!(self, SC[size], new, new, address, ordering & RELEASE);
            self.assembler.branch(unequal(new, ZERO), again);
        }
        self.assembler.bind(done);
    }
}

fn access_values(row: &Row, data: u8, base: u8, offset: i32) -> Values {
    match row.fields[1].syntax {
        Syntax::Offset => padded([data.into(), offset, base.into()]),
        _ => padded([data.into(), base.into(), offset]),
    }
}
