//! Addresses, loads, stores, copies, fills and variable arguments.

use hemi_ir::{Opcode, Type, Value, ValueDef};
use hemi_microarch::{Class, Feature};
use smallvec::SmallVec;

use super::Select;
use super::emit::{PLAIN_INDEX, reaches};
use super::encoding::Size;
use super::inst::*;
use super::integer::extend_kind;
use super::operands::{Arg, ZERO_REGISTER};
use super::table::*;
use crate::machine::code::{Bank, Cost, Op, Operand, Reg, Traits};
use crate::machine::copies::cover;
use crate::machine::frame::Area;

/// Offsets from a slot stay so small that the frame's own can be added to them.
const MAX_SLOT_OFFSET: i32 = 1 << 24;

/// Where `va_start` finds the variable arguments.
#[derive(Clone, Copy)]
pub(super) struct Variadic {
    /// For the integer and for the vector registers, where they are saved and how many bytes they take.
    saved: [(Area, u32); 2],
    /// The offset of the first variable argument on the stack.
    stack: u32,
}

impl Select<'_> {
    pub(super) fn as_slot(&mut self, pointer: Value) -> Option<Area> {
        let ValueDef::Slot(slot) = self.func.def(pointer) else { return None };
        Some(self.code.needs.area_of(self.func, slot))
    }

    /// The operands of a sum. An access folds even one that has other users, since that costs nothing,
    /// but not what an edge passes: that would keep its operands alive.
    fn as_sum(&self, pointer: Value) -> Option<[Value; 2]> {
        self.func.operands_of(Opcode::PtrAdd, pointer).filter(|_| !self.facts.of(pointer).is_argument)
    }

    /// A pointer as a base and a constant that `fits`.
    pub(super) fn base_and_offset(&self, pointer: Value, fits: impl Fn(i32) -> bool) -> (Value, i32) {
        let step = |&(base, offset): &(Value, i32)| {
            let [inner, constant] = self.as_sum(base)?;
            Some((inner, offset.checked_add(self.integer(constant)?.try_into().ok()?)?))
        };
        let is_reached = |&(base, offset): &(Value, i32)| match self.func.def(base) {
            ValueDef::Slot(_) => (-MAX_SLOT_OFFSET..MAX_SLOT_OFFSET).contains(&offset),
            _ => fits(offset),
        };
        std::iter::successors(Some((pointer, 0)), step)
            .take(4)
            .filter(is_reached)
            .last()
            .unwrap_or((pointer, 0))
    }

    fn offset_address(&mut self, pointer: Value, fits: impl Fn(i32) -> bool) -> Address {
        let (base, offset) = self.base_and_offset(pointer, fits);
        let base = self.as_slot(base).map_or_else(|| Base::Reg(self.reg(base)), Base::Stack);
        Address { base, offset: Offset::Bytes(offset) }
    }

    /// The cheapest address for an access of a size.
    pub(super) fn address(&mut self, pointer: Value, size: Size) -> Address {
        let indexed = self.as_sum(pointer).filter(|&[_, index]| {
            self.integer(index).is_none() && (self.is_sole(pointer) || self.is_local(pointer))
        });
        let Some([base, index]) = indexed else {
            return self.offset_address(pointer, |offset| reaches(Offset::Bytes(offset), size, 1));
        };
        let unscaled = self.constant_shift(Opcode::Shl, index).filter(|&(_, count)| count == size.log.into());
        let (index, scaled) =
            unscaled.filter(|_| self.is_in_same_loop(index)).map_or((index, 0), |(inner, _)| (inner, 1));
        let (index, kind) = match self.as_extension(index).filter(|&(narrow, _)| self.ty(narrow) == Type::I32)
        {
            Some((narrow, extension)) => (narrow, (extend_kind(extension, 4) >> 2) as u8),
            None => (index, PLAIN_INDEX),
        };
        Address { base: Base::Reg(self.reg(base)), offset: Offset::Index(self.reg(index), kind | scaled) }
    }

    /// An address to which the offsets within a struct or a short copy can be added.
    pub(super) fn roomy_address(&mut self, pointer: Value) -> Address {
        self.offset_address(pointer, |offset| {
            (-256..128).contains(&offset) || (0..2048).contains(&offset) && offset % 16 == 0
        })
    }

    fn access(&mut self, access: Access, values: &[Operand], mut traits: Traits) {
        let mut operands = SmallVec::<[Operand; 3]>::from_slice(values);
        match access.address.base {
            Base::Reg(base) => operands.push(Operand::read(base)),
            Base::Stack(_) => traits |= Traits::FRAME,
        }
        if let Offset::Index(index, _) = access.address.offset {
            operands.push(Operand::read(index));
        }
        self.emit(Inst::Access(access), &operands, traits, self.cost(&access.transfer.rows()[0]));
    }

    pub(super) fn load_as(&mut self, transfer: Transfer, size: Size, address: Address) -> Reg {
        let reg = self.new_reg(if transfer == Transfer::LoadFloat { Type::F64 } else { Type::I64 });
        let moved = Moved { count: 1, zeros: 0 };
        self.access(
            Access { transfer, size, moved, address, origin: None },
            &[Operand::write(reg)],
            Traits::READS,
        );
        if transfer == Transfer::Load { self.narrowed(reg, size.bits()) } else { reg }
    }

    pub(super) fn load(&mut self, ty: Type, address: Address) -> Reg {
        let transfer = if self.bank(ty) == Bank::Integer { Transfer::Load } else { Transfer::LoadFloat };
        self.load_as(transfer, Size::access(ty.bytes()), address)
    }

    pub(super) fn load_from(&mut self, ty: Type, pointer: Value) -> Reg {
        let address = self.address(pointer, Size::access(ty.bytes()));
        self.load(ty, address)
    }

    /// The address from which a value was loaded, if reading it again saves an instruction.
    pub(super) fn foldable_load(&self, value: Value) -> Option<Value> {
        self.reloadable(value).filter(|_| self.is_used_once(value)).map(|(pointer, _)| pointer)
    }

    /// Stores the first `bytes` of a register, or of the zero register.
    pub(super) fn store(&mut self, address: Address, source: Arg, bytes: u32) {
        let reg = (source != ZERO_REGISTER).then(|| self.in_register(source));
        let is_vector = reg.is_some_and(|reg| self.code.regs[reg].bank == Bank::Vector);
        let transfer = if is_vector { Transfer::StoreFloat } else { Transfer::Store };
        let moved = Moved { count: 1, zeros: reg.is_none().into() };
        let access = Access { transfer, size: Size::access(bytes), moved, address, origin: None };
        self.access(access, reg.map(Operand::read).as_slice(), Traits::WRITES);
    }

    pub(super) fn store_value(&mut self, pointer: Value, value: Value) {
        let value = self.func.operands_of(Opcode::Bitcast, value).map_or(value, |[source]| source);
        let ty = self.ty(value);
        let source = match (self.func.as_bits(value), self.as_extraction(value)) {
            (Some(0), _) if ty.bytes() <= 8 => ZERO_REGISTER,
            (Some(bits), _) if !ty.is_vector() => self.integer_constant(bits as u64).into(),
            (_, Some((vector, 0))) => vector.into(),
            (_, Some((vector, lane))) if self.is_sole(value) => {
                return self.effect(&ST1_LANE, Size::of(ty), (vector, lane, pointer), Traits::WRITES);
            }
            _ => value.into(),
        };
        let address = self.address(pointer, Size::access(ty.bytes()));
        self.store(address, source, ty.bytes());
    }

    /// Completes the instruction that was appended last, for a load or store of the IR.
    pub(super) fn describe_access(&mut self, pointer: Value, volatile: bool) {
        let found = self.options.schedule.then(|| self.origin_of(pointer)).flatten();
        let last = self.last_inst();
        if volatile {
            last.traits |= Traits::BARRIER;
        } else if let Op::Machine(Inst::Access(access)) = &mut last.op {
            access.origin = found;
        }
    }

    pub(super) fn prefetch(&mut self, pointer: Value) {
        let (address, moved) = (self.address(pointer, Size::X), Moved { count: 0, zeros: 0 });
        self.access(
            Access { transfer: Transfer::Prefetch, size: Size::X, moved, address, origin: None },
            &[],
            Traits::KEPT,
        );
    }

    /// The size and the offsets of the pieces that cover so many bytes, if they are few.
    fn pieces(&self, bytes: u64) -> Option<(u32, SmallVec<[u32; 8]>)> {
        cover(bytes, if self.has(Feature::Neon) { 16 } else { 8 })
    }

    /// Copies a few bytes without a call, unless they are too many. The ranges may overlap.
    pub(super) fn copy_inline(&mut self, to: Address, from: Address, bytes: u64) -> bool {
        let Some((size, offsets)) = self.pieces(bytes) else { return false };
        let transfer = if size > 8 { Transfer::LoadFloat } else { Transfer::Load };
        let load = |&offset: &u32| self.load_as(transfer, Size::access(size), from.plus(offset));
        let regs: SmallVec<[Reg; 8]> = offsets.iter().map(load).collect();
        offsets.iter().zip(regs).for_each(|(&offset, reg)| self.store(to.plus(offset), reg.into(), size));
        true
    }

    pub(super) fn copy_argument(&mut self, offset: u32, source: Value, bytes: u32) {
        let from = self.roomy_address(source);
        if !self.copy_inline(Address::at(Base::Stack(Area::Outgoing), offset), from, bytes.into()) {
            let outputs = [(); 2].map(|()| Operand::write(self.new_reg(Type::I64)));
            let inputs =
                [self.stack_address(Area::Outgoing, offset as i32), self.reg(source)].map(Operand::read_late);
            self.emit(
                Inst::CopyBytes(bytes),
                [outputs, inputs].as_flattened(),
                Traits::BARRIER,
                Cost::of(Class::Call),
            );
        }
    }

    pub(super) fn fill_inline(&mut self, to: Value, byte: u8, bytes: u64) -> bool {
        // Two zero registers are stored by one instruction.
        let zeros = cover(bytes, 8).filter(|_| byte == 0);
        let Some((size, offsets)) = zeros.or_else(|| self.pieces(bytes)) else { return false };
        let source = match (size, byte) {
            (16, _) => self.splat_constant(Size::BYTES, byte.into()).into(),
            (_, 0) => ZERO_REGISTER,
            _ => self.integer_constant(u64::from_le_bytes([byte; 8])).into(),
        };
        let to = self.roomy_address(to);
        offsets.into_iter().for_each(|offset| self.store(to.plus(offset), source, size));
        true
    }

    pub(super) fn save_variadic(&mut self, leftover: &[Operand], stack: u32) {
        let saved = [(Bank::Integer, 8), (Bank::Vector, 16)].map(|(bank, bytes)| {
            let regs: SmallVec<[Reg; 8]> = leftover
                .iter()
                .map(|operand| operand.reg)
                .filter(|&reg| self.code.regs[reg].bank == bank)
                .collect();
            // An argument in an even pair of registers must end up aligned.
            let end = (bytes * regs.len() as u32).next_multiple_of(16);
            let area = self.code.needs.new_slot(end, 16);
            let start = end - bytes * regs.len() as u32;
            for (reg, offset) in regs.into_iter().zip((start..).step_by(bytes as usize)) {
                self.store(Address::at(Base::Stack(area), offset), reg.into(), bytes);
            }
            (area, end - start)
        });
        self.state.variadic = Some(Variadic { saved, stack });
    }

    /// Fills the three pointers of AAPCS64's `va_list`, and its two offsets down from the last two.
    pub(super) fn va_start(&mut self, list: Value) {
        let Variadic { saved, stack } = self.state.variadic.expect("`va_start` is in a variadic function");
        let list = self.roomy_address(list);
        let tops = saved.map(|(area, bytes)| (area, bytes.next_multiple_of(16)));
        for (field, (area, offset)) in [(0, (Area::Incoming, stack)), (8, tops[0]), (16, tops[1])] {
            let pointer = self.stack_address(area, offset as i32);
            self.store(list.plus(field), pointer.into(), 8);
        }
        let [integers, vectors] = saved.map(|(_, bytes)| u64::from(bytes.wrapping_neg()));
        let offsets = self.integer_constant(vectors << 32 | integers);
        self.store(list.plus(24), offsets.into(), 8);
    }
}
