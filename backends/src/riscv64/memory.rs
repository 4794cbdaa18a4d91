//! Addresses, loads, stores, copies and fills.

use hemi_ir::{Access, Opcode, Type, Value, ValueDef};
use hemi_microarch::{Class, Feature};
use smallvec::SmallVec;

use super::Select;
use super::encoding::Row;
use super::float::format;
use super::inst::{Base, Kind};
use super::operands::{Arg, Operands, slot, takes};
use super::setting::{Need, Setting};
use super::table::*;
use crate::machine::code::{Bank, Operand, Reg, Traits};
use crate::machine::copies::cover;
use crate::machine::frame::Area;

/// A larger offset in a slot is added as any other.
const MAX_STACK_OFFSET: i64 = 1 << 20;

#[derive(Clone, Copy)]
pub(super) struct Address {
    pub(super) base: Base<Reg>,
    pub(super) offset: i32,
}

impl Address {
    pub(super) fn at(reg: Reg) -> Address {
        Address { base: Base::Register(reg), offset: 0 }
    }

    pub(super) fn on_stack(area: Area, offset: u32) -> Address {
        // Only a frame that is refused for its size can make this wrap.
        Address { base: Base::Stack(area), offset: offset as i32 }
    }

    /// The address so many bytes further, if that takes no more instructions.
    pub(super) fn plus(self, bytes: i64) -> Option<Address> {
        let offset = bytes.checked_add(self.offset.into())?;
        let fits = match self.base {
            Base::Stack(_) => (0..MAX_STACK_OFFSET).contains(&offset),
            _ => takes(&ADDI[0], offset),
        };
        fits.then_some(Address { offset: offset as i32, ..self })
    }

    fn further(self, bytes: u32) -> Address {
        Address { offset: self.offset.wrapping_add_unsigned(bytes), ..self }
    }
}

impl Select<'_> {
    pub(super) fn address(&mut self, pointer: Value) -> Address {
        let start = |s: &mut Self, value| match s.func.def(value) {
            ValueDef::Slot(slot) => Address::on_stack(s.code.needs.area_of(s.func, slot), 0),
            _ => Address::at(s.reg(value)),
        };
        let sum = self.func.operands_of(Opcode::PtrAdd, pointer);
        // The sum of a loop's pointer and its step takes the pointer's register.
        let sum = sum.filter(|_| !self.facts.of(pointer).is_argument);
        let folded = sum.and_then(|[base, offset]| {
            let offset = self.integer(offset)?;
            start(self, base).plus(offset)
        });
        folded.unwrap_or_else(|| start(self, pointer))
    }

    pub(super) fn address_in_register(&mut self, address: Address) -> Reg {
        let add = |s: &mut Self| s.read(&ADDI[0], Need::Nothing, Type::PTR, address, Traits::empty());
        match address.base {
            Base::Register(reg) => self.add_constant(reg, address.offset.into(), false),
            base => self.recipe(None, matches!(base, Base::Stack(_)), add),
        }
    }

    fn access(
        &mut self,
        row: &'static Row,
        need: Need,
        mut operands: Operands,
        data: Option<Arg>,
        address: Address,
        traits: Traits,
    ) {
        let data = data.map_or(super::inst::Slot::Operand(0), |data| slot(data, &mut operands));
        let base = match address.base {
            Base::Register(reg) => Base::Register(slot(reg.into(), &mut operands)),
            Base::Stack(area) => Base::Stack(area),
            Base::Symbol(symbol) => Base::Symbol(symbol),
            Base::Cell(symbol) => Base::Cell(symbol),
            Base::Literal(literal) => Base::Literal(literal),
            Base::Table(table) => Base::Table(table),
        };
        let traits = if matches!(base, Base::Stack(_)) { traits | Traits::FRAME } else { traits };
        self.pseudo(
            Kind::Access { row, data, base, offset: address.offset },
            need,
            &operands,
            traits,
            row.class,
        );
    }

    /// Appends a load, or an `addi`, whose result is of the type.
    pub(super) fn read(
        &mut self,
        row: &'static Row,
        need: Need,
        ty: Type,
        address: Address,
        traits: Traits,
    ) -> Reg {
        let result = self.new_reg(ty);
        self.access(row, need, Operands::from_elem(Operand::write(result), 1), None, address, traits);
        result
    }

    pub(super) fn write(&mut self, row: &'static Row, need: Need, data: Arg, address: Address) {
        self.access(row, need, Operands::new(), Some(data), address, Traits::WRITES);
    }

    /// The index of the instruction that moves a vector with V, and what it needs. Lanes that are not aligned go as bytes.
    fn vector_access(ty: Type, is_aligned: bool) -> (usize, Need) {
        let moved = if is_aligned { ty } else { Type::I8.with_lanes(ty.bytes() as usize) };
        (moved.lane_bytes().ilog2() as usize, Need::Lanes(Setting::of(moved)))
    }

    /// Whether a float of the type goes to memory through an integer register.
    fn lacks_access(&self, ty: Type) -> bool {
        !ty.is_vector() && self.bank(ty) != Bank::Integer && ty.bits() == 16 && !self.has(Feature::Zfhmin)
    }

    pub(super) fn load(&mut self, ty: Type, address: Address, is_aligned: bool) -> Reg {
        let size = ty.bytes().ilog2() as usize;
        let (row, need) = match self.bank(ty) {
            _ if ty.is_vector() && self.is_packed() => return self.packed_load(ty, address),
            _ if ty.is_vector() => {
                let (size, need) = Self::vector_access(ty, is_aligned);
                (&VLOAD[size], need)
            }
            _ if self.lacks_access(ty) => {
                let bits = self.load(Type::I16, address, true);
                return self.move_bits(bits, Type::I16, ty);
            }
            Bank::Integer => {
                let row = if size < 2 { &LOAD_UNSIGNED[size] } else { &LOAD_SIGNED[size] };
                let loaded = self.read(row, Need::Nothing, ty, address, Traits::READS);
                return self.extended(loaded, 8 << size, size >= 2);
            }
            _ => (&FLOAD[format(ty)], Need::Nothing),
        };
        self.read(row, need, ty, address, Traits::READS)
    }

    pub(super) fn store(&mut self, ty: Type, address: Address, data: Arg, is_aligned: bool) {
        match (self.bank(ty), data) {
            (_, Arg::Reg(reg)) if ty.is_vector() && self.is_packed() => self.packed_store(ty, address, reg),
            _ if ty.is_vector() => {
                let (size, need) = Self::vector_access(ty, is_aligned);
                self.write(&VSTORE[size], need, data, address);
            }
            (_, Arg::Reg(reg)) if self.lacks_access(ty) => {
                let bits = self.move_bits(reg, ty, Type::I16);
                self.store(Type::I16, address, bits.into(), true);
            }
            (Bank::Integer, _) => {
                self.write(&STORE[ty.bytes().ilog2() as usize], Need::Nothing, data, address)
            }
            _ => self.write(&FSTORE[format(ty)], Need::Nothing, data, address),
        }
    }

    /// The address of an access. One of V has no offset, so it takes the sum that is computed anyway.
    fn address_for(&mut self, ty: Type, pointer: Value) -> Address {
        let has_offset = !ty.is_vector() || self.is_packed() && ty.lane_bits() == 32;
        if has_offset { self.address(pointer) } else { Address::at(self.reg(pointer)) }
    }

    pub(super) fn load_value(&mut self, ty: Type, pointer: Value, access: Access) -> Reg {
        let (address, start) = (self.address_for(ty, pointer), self.code.blocks[self.current].insts.len());
        let reg = self.load(ty, address, access.align.bytes() >= ty.lane_bytes().into());
        if access.volatile {
            self.keep_since(start);
        }
        reg
    }

    /// Keeps the loads that were appended from an index on in their places, used or not.
    pub(super) fn keep_since(&mut self, start: usize) {
        for &inst in &self.code.blocks[self.current].insts[start..] {
            let traits = &mut self.code.insts[inst].traits;
            if traits.contains(Traits::READS) {
                *traits |= Traits::BARRIER;
            }
        }
    }

    pub(super) fn store_value(&mut self, pointer: Value, value: Value, access: Access) {
        let is_scalar = |value| !self.ty(value).is_vector();
        let source = self
            .func
            .operands_of(Opcode::Bitcast, value)
            .filter(|&[source]| is_scalar(source) && is_scalar(value));
        let value = source.map_or(value, |[source]| source);
        let ty = self.ty(value);
        let (ty, data) = match self.func.as_signed(value).filter(|_| !ty.is_vector()) {
            Some(constant) => (ty.as_int(), self.integer_source(constant as i64)),
            None if ty.is_int() && !ty.is_vector() => (ty, self.low(value).into()),
            None => (ty, self.reg(value).into()),
        };
        let address = self.address_for(ty, pointer);
        self.store(ty, address, data, access.align.bytes() >= ty.lane_bytes().into());
    }

    /// The type and the offsets of the pieces that cover so many bytes, if they are few. A misaligned scalar
    /// access may trap to firmware, so none is wider than the alignment.
    fn pieces(&self, bytes: u64, align: u64) -> Option<(Type, SmallVec<[u32; 8]>)> {
        let scalar = 1 << (bytes | align | 8).trailing_zeros();
        let in_vectors = self.has(Feature::V) && bytes > 4 * u64::from(scalar);
        let (size, offsets) = cover(bytes, if in_vectors { 32 } else { scalar })?;
        let ty = Type::int(8 * size).filter(|_| !in_vectors).unwrap_or(Type::I8.with_lanes(size as usize));
        Some((ty, offsets))
    }

    /// Copies a few bytes without a call, unless they are too many. The ranges may overlap.
    pub(super) fn copy_inline(&mut self, to: Address, from: Address, bytes: u64, align: u64) -> bool {
        let Some((ty, offsets)) = self.pieces(bytes, align) else { return false };
        let regs: SmallVec<[Reg; 8]> =
            offsets.iter().map(|&offset| self.load(ty, from.further(offset), true)).collect();
        offsets
            .iter()
            .zip(regs)
            .for_each(|(&offset, reg)| self.store(ty, to.further(offset), reg.into(), true));
        true
    }

    pub(super) fn copy_argument(&mut self, offset: u32, source: Value, bytes: u32) {
        let (to, from) = (Address::on_stack(Area::Outgoing, offset), self.address(source));
        if self.copy_inline(to, from, bytes.into(), 1) {
            return;
        }
        let (to, from) = (self.address_in_register(to), self.reg(source));
        let end = self.add_constant(from, bytes.into(), false);
        let moved = [2, 3].map(|input| Operand::write(self.new_reg(Type::PTR)).tied(input));
        let operands = [moved[0], moved[1], Operand::read(to), Operand::read(from), Operand::read_late(end)];
        self.pseudo(Kind::CopyBytes, Need::Nothing, &operands, Traits::BARRIER, Class::Call);
    }

    pub(super) fn fill_inline(&mut self, to: Value, byte: u8, bytes: u64, align: u64) -> bool {
        let Some((ty, offsets)) = self.pieces(bytes, align) else { return false };
        let (pattern, to) = (i64::from_le_bytes([byte; 8]), self.address(to));
        let data = if byte == 0 && !ty.is_vector() {
            Arg::Number(0)
        } else {
            self.splat_constant(ty, pattern).into()
        };
        offsets.into_iter().for_each(|offset| self.store(ty, to.further(offset), data, true));
        true
    }

    pub(super) fn prefetch(&mut self, pointer: Value) {
        if self.has(Feature::Zicbop) {
            let address = self.reg(pointer);
            self.effect(&PREFETCH, Need::Nothing, (0, address), Traits::KEPT);
        }
    }
}
