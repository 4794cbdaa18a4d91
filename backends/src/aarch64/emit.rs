//! Encodes instructions whose operands have their locations.

use hemi_ir::{AtomicOp, MemoryOrder, Symbol};
use hemi_microarch::{Feature, Features, Model};
use smallvec::SmallVec;

use super::Aarch64;
use super::encoding::{MAX_SLOTS, Row, Size};
use super::immediates::{Cond, addend, mask_bits};
use super::inst::*;
use super::prologue::ROLES;
use super::table::*;
use crate::machine::Emitter;
use crate::machine::allocate::{Allocated, Location};
use crate::machine::assembler::{Assembler, BranchEncoding, Label};
use crate::machine::code::{Bank, BlockId, Code, InstId};
use crate::machine::common::Common;
use crate::machine::frame::{Area, Frame};
use crate::machine::layout::Flow;
use crate::machine::link_frame::LinkFrame;
use crate::{Field, Piece, Referent, RelocationKind};

/// The low bits of `Slot::Index` for a plain 64-bit index.
pub(super) const PLAIN_INDEX: u8 = 0b0110;

pub(crate) struct Branches;

impl BranchEncoding for Branches {
    type Condition = Test;

    const FUNCTION_ALIGN: u32 = 16;

    /// A test that does not reach becomes its opposite, around a jump.
    fn size(&self, test: Option<Test>, distance: i64) -> u32 {
        let reach = match test {
            None => return 4,
            Some(Test::Bit { .. }) => 1 << 15,
            Some(_) => 1 << 20,
        };
        if (-reach..reach).contains(&distance) { 4 } else { 8 }
    }

    fn write(&self, test: Option<Test>, size: u32, distance: i64, code: &mut Vec<u8>) {
        assert!(distance.abs() < 1 << 27, "a function has under 128 MiB of code");
        let word = match test {
            Some(test) if size == 8 => {
                self.write(Some(test.not()), 4, 8, code);
                return self.write(None, 4, distance - 4, code);
            }
            None => JUMP.encode(Size::X, &[distance as u32]),
            Some(Test::Flags(cond)) => B_IF.encode(Size::X, &[cond.0.into(), distance as u32]),
            Some(Test::Register { size, nonzero, register }) => {
                CBZ[usize::from(nonzero)].encode(size, &[register.into(), distance as u32])
            }
            Some(Test::Bit { bit, set, register }) => TBZ[usize::from(set)]
                .encode(Size::scalar(2 + bit / 32), &[register.into(), (bit % 32).into(), distance as u32]),
        };
        code.extend(word.to_le_bytes());
    }

    fn negated(test: Test) -> Test {
        test.not()
    }

    fn pad(&self, bytes: u32, code: &mut Vec<u8>) {
        (0..bytes / 4).for_each(|_| code.extend(NOP.bits.to_le_bytes()));
    }
}

/// The instructions that put a number in a register, each with its size and its last value.
pub(super) fn integer_steps(number: u64) -> SmallVec<[(&'static Row, Size, u32); 4]> {
    let size = if number >> 32 == 0 { Size::W } else { Size::X };
    let quarters = || (0..size.bits() / 16).map(|index| (index, (number >> (16 * index)) as u32 & 0xffff));
    let count = |filler| quarters().filter(|&(_, quarter)| quarter == filler).count();
    let (first, filler) = if count(0xffff) > count(0) { (&MOVN, 0xffff) } else { (&MOVZ, 0) };
    let mut rest = quarters().filter(|&(_, quarter)| quarter != filler);
    let (index, quarter) = rest.next().unwrap_or((0, filler));
    let mut steps = SmallVec::from_elem((first, size, index << 16 | quarter ^ filler), 1);
    steps.extend(rest.map(|(index, quarter)| (&MOVK, size, index << 16 | quarter)));
    match mask_bits(number, size.bits()) {
        Some(mask) if steps.len() > 1 => SmallVec::from_elem((&ORR[0], size, mask), 1),
        _ => steps,
    }
}

/// Whether one instruction reaches an offset from its base, for one register or for two.
pub(super) fn reaches(offset: Offset, size: Size, count: u8) -> bool {
    let scaled = |bytes: i32, range: std::ops::Range<i32>| {
        bytes % (1 << size.log) == 0 && range.contains(&(bytes >> size.log))
    };
    match offset {
        Offset::Bytes(bytes) | Offset::Advance(bytes) if count == 2 => scaled(bytes, -64..64),
        Offset::Bytes(bytes) => scaled(bytes, 0..4096) || (-256..256).contains(&bytes),
        Offset::Advance(bytes) => (-256..256).contains(&bytes),
        Offset::Index(..) => count < 2,
    }
}

fn number(location: Location) -> u8 {
    let Location::Register(number) = location else { unreachable!("the operand must be in a register") };
    number
}

impl Transfer {
    /// The rows for one register, in the order of [`Mode`].
    pub(super) fn rows(self) -> &'static [Row] {
        match self {
            Transfer::Load => &LDR,
            Transfer::LoadSigned => &LDRS,
            Transfer::LoadFloat => &LDR_FLOAT,
            Transfer::Store => &STR,
            Transfer::StoreFloat => &STR_FLOAT,
            Transfer::Prefetch => &PRFM,
        }
    }

    /// The rows for two.
    pub(super) fn pair_rows(self) -> Option<&'static [Row; 3]> {
        match self {
            Transfer::Load => Some(&LDP),
            Transfer::LoadFloat => Some(&LDP_FLOAT),
            Transfer::Store => Some(&STP),
            Transfer::StoreFloat => Some(&STP_FLOAT),
            Transfer::LoadSigned | Transfer::Prefetch => None,
        }
    }
}

pub(crate) struct Emit<'a> {
    code: &'a Code<Inst>,
    pub(super) frame: LinkFrame<'a>,
    pub(super) assembler: Assembler<Branches>,
    features: Features,
}

impl<'a> Emitter<'a, Aarch64> for Emit<'a> {
    type Branches = Branches;

    fn new(code: &'a Code<Inst>, _: &'a Allocated, frame: &'a Frame, model: &'a Model) -> Self {
        let frame = LinkFrame::new(&ROLES, frame, &code.needs);
        Emit { code, frame, assembler: Assembler::new(Branches), features: model.features }
    }

    fn assembler(&mut self) -> &mut Assembler<Branches> {
        &mut self.assembler
    }

    fn enter_block(&mut self, _: BlockId, framed: bool) {
        self.frame_steps(|frame| frame.enter_block(framed));
    }

    fn debug_location(&self, area: Area) -> (gimli::Register, i64) {
        self.frame.debug_location(area)
    }

    fn prologue(&mut self) {
        self.frame_steps(LinkFrame::prologue);
    }

    fn inst(&mut self, _: InstId, inst: &Inst, locations: &[Location], flow: &Flow) {
        let at = |index: usize| number(locations[index]);
        let last = || at(locations.len() - 1).into();
        match *inst {
            Inst::Plain(Plain { row, size, mut values, count, in_operands }) => {
                for index in (0..MAX_SLOTS).filter(|index| in_operands >> index & 1 != 0) {
                    values[index] = at(values[index] as usize).into();
                }
                self.put(row, size, &values[..usize::from(count)]);
            }
            Inst::Access(access) => self.located_access(access, locations),
            Inst::Integer(bits) => self.integer(at(0), bits),
            Inst::Literal(literal, log) => {
                let offset = self.assembler.constant(&self.code.literals[literal], 1 << log);
                let target = (RelocationKind::Relative, Referent::Own(Piece::Constants), offset.into());
                self.page(SCRATCH, target);
                self.in_page(&LDR_FLOAT[0], Size::scalar(log), [at(0), SCRATCH], target);
            }
            Inst::StackAddress(area, offset) => {
                let (base, start) = self.frame.locate(area);
                self.add(at(0), base, start + i64::from(offset));
            }
            Inst::SymbolAddress(symbol) => self.address(at(0), Referent::Symbol(symbol), 0),
            Inst::CellAddress(symbol) => {
                let cell = (RelocationKind::Indirect, Referent::Symbol(symbol), 0);
                self.page(at(0), cell);
                self.in_page(&LDR[0], Size::X, [at(0); 2], cell);
            }
            Inst::TableAddress(table) => {
                let offset = self.assembler.jump_table(self.code, table, flow);
                self.address(at(0), Referent::Own(Piece::Constants), offset.into());
            }
            Inst::Branch(mut test) => {
                if let Test::Register { register, .. } | Test::Bit { register, .. } = &mut test {
                    *register = at(0);
                }
                self.assembler.branch_two_ways(test, flow);
            }
            Inst::Common(Common::Call(Some(referent))) => self.transfer(&BL, referent),
            Inst::Common(Common::Call(None)) => self.put(&BLR, Size::X, &[last()]),
            Inst::Common(Common::TailCall(referent)) => {
                self.frame_steps(LinkFrame::epilogue);
                match referent {
                    Some(referent) => self.transfer(&JUMP, referent),
                    None => self.put(&BR, Size::X, &[last()]),
                }
            }
            Inst::Common(Common::Return) => {
                self.frame_steps(LinkFrame::epilogue);
                self.put(&RET, Size::X, &[]);
            }
            Inst::Common(Common::ThreadLocal(symbol)) => self.thread_local(symbol),
            Inst::Common(Common::StackAlloc(align)) => {
                self.frame_steps(|frame| frame.stack_alloc(at(0), at(1), align))
            }
            Inst::Common(Common::StackSave) => self.add(at(0), STACK, 0),
            Inst::Common(Common::StackRestore) => self.add(STACK, at(0), 0),
            Inst::CopyBytes(bytes) => self.copy_bytes(bytes, [0, 1, 2, 3].map(at)),
            Inst::UpdateLoop(op, order, size) => self.update_loop(op, order, size, [0, 1, 2, 3].map(at)),
            Inst::SwapLoop(order, size) => self.swap_loop(order, size, [0, 1, 2, 3].map(at)),
        }
    }

    fn copy(&mut self, bank: Bank, _: u32, from: Location, to: Location) {
        let has_vectors = self.features.has(Feature::Neon);
        let size = Size::scalar(if bank == Bank::Vector { 4 } else { 3 });
        let (transfer, register, offset) = match (from, to, bank) {
            (Location::Spill(offset), to, Bank::Integer) => (Transfer::Load, to, offset),
            (Location::Spill(offset), to, _) => (Transfer::LoadFloat, to, offset),
            (from, Location::Spill(offset), Bank::Integer) => (Transfer::Store, from, offset),
            (from, Location::Spill(offset), _) => (Transfer::StoreFloat, from, offset),
            _ => {
                let [from, to] = [from, to].map(|location| number(location).into());
                return match bank {
                    Bank::Integer => self.put(&MOV, Size::X, &[to, from]),
                    _ if has_vectors => self.put(&VORR, Size::BYTES, &[to, from, from]),
                    _ => self.put(&FMOV, Size::X, &[to, from]),
                };
            }
        };
        let (base, start) = self.frame.locate(Area::Spills);
        self.access(transfer, size, &[number(register).into()], base, start + i64::from(offset));
    }
}

/// What a pair of instructions points to, with an addend.
type Reference = (RelocationKind, Referent, i64);

impl Emit<'_> {
    pub(super) fn put(&mut self, row: &Row, size: Size, values: &[u32]) {
        debug_assert!(
            row.needs(size).is_none_or(|feature| self.features.has(feature)),
            "`{}` is missing",
            row.name
        );
        self.assembler.bytes.extend(row.encode(size, values).to_le_bytes());
    }

    fn integer(&mut self, to: u8, number: u64) {
        for (row, size, value) in integer_steps(number) {
            match row.count {
                2 => self.put(row, size, &[to.into(), value]),
                _ => self.put(row, size, &[to.into(), ZERO.into(), value]),
            }
        }
    }

    /// `to = from + bytes`, where either may be the stack pointer. That moves only once.
    pub(super) fn add(&mut self, to: u8, from: u8, bytes: i64) {
        let (rows, magnitude) = (if bytes < 0 { &SUB } else { &ADD }, bytes.abs());
        if let Some(immediate) = addend(magnitude) {
            return self.put(&rows[0], Size::X, &[to.into(), from.into(), immediate]);
        }
        self.integer(SCRATCH, magnitude as u64);
        let row = if bytes < 0 { &SUB_FROM_STACK } else { &ADD_TO_STACK };
        self.put(row, Size::X, &[to.into(), from.into(), SCRATCH.into()]);
    }

    fn put_access(&mut self, row: &Row, size: Size, registers: &[u32], base: u8, offset: u32) {
        let values: SmallVec<[u32; 4]> = registers.iter().copied().chain([base.into(), offset]).collect();
        self.put(row, size, &values);
    }

    /// Moves up to two registers to or from any offset.
    pub(super) fn access(
        &mut self,
        transfer: Transfer,
        size: Size,
        registers: &[u32],
        base: u8,
        offset: i64,
    ) {
        let bytes = offset as i32;
        if !reaches(Offset::Bytes(bytes), size, registers.len() as u8) {
            self.add(SCRATCH, base, offset);
            return self.access(transfer, size, registers, SCRATCH, 0);
        }
        let row = match transfer.pair_rows().filter(|_| registers.len() == 2) {
            Some(rows) => &rows[0],
            None if bytes >= 0 && bytes % (1 << size.log) == 0 => &transfer.rows()[Mode::Scaled as usize],
            None => &transfer.rows()[Mode::Unscaled as usize],
        };
        self.put_access(row, size, registers, base, bytes as u32);
    }

    /// Moves up to two registers, and the base by `bytes`, before or after that.
    pub(super) fn advancing_access(
        &mut self,
        transfer: Transfer,
        size: Size,
        registers: &[u32],
        base: u8,
        bytes: i32,
        before: bool,
    ) {
        let row = match transfer.pair_rows().filter(|_| registers.len() == 2) {
            Some(rows) => &rows[1 + usize::from(before)],
            None => &transfer.rows()[if before { Mode::Before } else { Mode::After } as usize],
        };
        self.put_access(row, size, registers, base, bytes as u32);
    }

    fn located_access(&mut self, Access { transfer, size, moved, address, .. }: Access, at: &[Location]) {
        let mut operands = at.iter().copied().map(number);
        let mut next = || operands.next().expect("the access has its operands");
        let register = |index: u8| u32::from(if moved.zeros >> index & 1 != 0 { ZERO } else { next() });
        let registers: SmallVec<[u32; 2]> = (0..moved.count).map(register).collect();
        let (base, start) = match address.base {
            Base::Reg(_) => (next(), 0),
            Base::Stack(area) => self.frame.locate(area),
        };
        match address.offset {
            Offset::Bytes(bytes) => self.access(transfer, size, &registers, base, start + i64::from(bytes)),
            Offset::Advance(bytes) => self.advancing_access(transfer, size, &registers, base, bytes, false),
            Offset::Index(_, kind) => {
                let index = u32::from(next()) << 4 | u32::from(kind);
                self.put_access(&transfer.rows()[Mode::Indexed as usize], size, &registers, base, index);
            }
        }
    }

    fn page(&mut self, to: u8, (kind, referent, addend): Reference) {
        self.put(&ADRP, Size::X, &[to.into()]);
        self.assembler.relocate(4, Field::ArmPage, kind, referent, addend);
    }

    /// An `add` or a load whose immediate is the target's offset in its page.
    fn in_page(&mut self, row: &Row, size: Size, [to, page]: [u8; 2], (kind, referent, addend): Reference) {
        self.put(row, size, &[to.into(), page.into(), 0]);
        let shift = if std::ptr::eq(row, &ADD[0]) { 0 } else { size.log };
        self.assembler.relocate(4, Field::ArmLow(shift), kind, referent, addend);
    }

    fn address(&mut self, to: u8, referent: Referent, addend: i64) {
        let target = (RelocationKind::Relative, referent, addend);
        self.page(to, target);
        self.in_page(&ADD[0], Size::X, [to; 2], target);
    }

    fn transfer(&mut self, row: &Row, referent: Referent) {
        self.put(row, Size::X, &[0]);
        self.assembler.relocate(4, Field::ArmBranch, RelocationKind::Call, referent, 0);
    }

    /// The sequence with a descriptor, whose exact registers linkers know when they shorten it.
    fn thread_local(&mut self, symbol: Symbol) {
        let descriptor = (RelocationKind::ThreadLocal, Referent::Symbol(symbol), 0);
        self.page(0, descriptor);
        self.in_page(&LDR[0], Size::X, [1, 0], descriptor);
        self.in_page(&ADD[0], Size::X, [0, 0], descriptor);
        self.put(&BLR, Size::X, &[1]);
        self.assembler.relocate(4, Field::ArmMark, descriptor.0, descriptor.1, 0);
        self.put(&THREAD_POINTER, Size::X, &[1]);
        self.put(&ADD[1], Size::X, &[0, 1, 0, 0]);
    }

    pub(super) fn label_here(&mut self) -> Label {
        let label = self.assembler.new_label();
        self.assembler.bind(label);
        label
    }

    fn repeat_while_nonzero(&mut self, register: u8, start: Label) {
        self.assembler.branch(Test::Register { size: Size::W, nonzero: true, register }, start);
    }

    fn copy_bytes(&mut self, bytes: u32, [counter, byte, to, from]: [u8; 4]) {
        self.integer(counter, bytes.into());
        let again = self.label_here();
        self.add(counter, counter, -1);
        for (rows, base) in [(&LDR, from), (&STR, to)] {
            let index = u32::from(counter) << 4 | u32::from(PLAIN_INDEX);
            self.put_access(&rows[Mode::Indexed as usize], Size::scalar(0), &[byte.into()], base, index);
        }
        self.repeat_while_nonzero(counter, again);
    }

    fn update_loop(&mut self, op: AtomicOp, order: MemoryOrder, size: Size, registers: [u8; 4]) {
        let [old, mut new, address, operand] = registers.map(u32::from);
        let [acquires, releases] = [order.acquires(), order.releases()].map(usize::from);
        let again = self.label_here();
        self.put(&LDXR[acquires], size, &[old, address]);
        let mut combine = |rows: &[Row; 3]| self.put(&rows[1], Size::X, &[new, old, operand, 0]);
        match op {
            AtomicOp::Swap => new = operand,
            AtomicOp::Add => combine(&ADD),
            AtomicOp::And => combine(&AND),
            AtomicOp::Or => combine(&ORR),
            AtomicOp::Xor => combine(&EOR),
            _ => unreachable!("`{}` is not selected", op.name()),
        }
        self.put(&STXR[releases], size, &[SCRATCH.into(), new, address]);
        self.repeat_while_nonzero(SCRATCH, again);
    }

    fn swap_loop(&mut self, order: MemoryOrder, size: Size, registers: [u8; 4]) {
        let [old, address, expected, new] = registers.map(u32::from);
        let [acquires, releases] = [order.acquires(), order.releases()].map(usize::from);
        let (again, done) = (self.label_here(), self.assembler.new_label());
        self.put(&LDXR[acquires], size, &[old, address]);
        self.put(&CMP[1], Size::scalar(size.log.max(2)), &[old, expected, 0]);
        self.assembler.branch(Test::Flags(Cond::EQUAL.not()), done);
        self.put(&STXR[releases], size, &[SCRATCH.into(), new, address]);
        self.repeat_while_nonzero(SCRATCH, again);
        self.assembler.bind(done);
    }
}
