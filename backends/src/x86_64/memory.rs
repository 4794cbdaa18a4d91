//! Loads, stores, copies, fills and variable arguments.

use hemi_ir::{Opcode, Type, Value};
use hemi_microarch::{Class, Feature};
use smallvec::SmallVec;

use super::address::Load;
use super::float::TO_NEAREST;
use super::inst::{Address, Base, Inst, RCX, RDI, RSI};
use super::operands::Arg;
use super::table::*;
use super::{Select, X86, width};
use crate::machine::code::{Bank, Cost, Operand, Reg, Traits};
use crate::machine::copies::cover;
use crate::machine::frame::Area;

/// Where `va_start` finds the variable arguments.
#[derive(Clone, Copy)]
pub(super) struct Variadic {
    /// The register save area of the System V ABI.
    saved: Area,
    /// The offsets in it of the next integer and of the next vector.
    next: [u32; 2],
    /// The offset of the first variable argument on the stack.
    stack: u32,
}

const INTEGER_SAVE_BYTES: u32 = 6 * 8;
const SAVE_AREA_BYTES: u32 = INTEGER_SAVE_BYTES + 8 * 16;

impl Select<'_> {
    pub(super) fn load(&mut self, ty: Type, address: Address) -> Reg {
        let bytes = ty.bytes();
        match (X86::bank(ty), bytes) {
            (Bank::Integer, 1 | 2) => {
                let reg = self.op(if bytes == 1 { &MOVZX8 } else { &MOVZX16 }, 4, address);
                self.narrowed(reg, 8 * bytes)
            }
            (Bank::Integer, _) => self.op(&MOV, bytes, address),
            (Bank::Vector, 2) => {
                let zero = self.splat_constant(ty, 0);
                self.op(&PINSR[1], 16, (zero, address, 0))
            }
            (Bank::Vector, 4) => self.op(&MOVSS, 16, address),
            (Bank::Vector, 8) => self.op(&MOVSD, 16, address),
            _ => self.op(&MOVUPS, bytes, address),
        }
    }

    pub(super) fn reload(&mut self, load: Load, ty: Type) -> Reg {
        let address = self.address_of(load);
        self.load(ty, address)
    }

    /// Stores the first `bytes` of a register.
    pub(super) fn store(&mut self, address: Address, reg: Reg, bytes: u32) {
        match (self.code.regs[reg].bank, bytes) {
            (Bank::Integer, _) => self.write(&MOV, bytes, (address, reg)),
            (Bank::Vector, 2) if self.has(Feature::Sse41) => self.write(&PEXTR[1], 16, (address, reg, 0)),
            (Bank::Vector, 2) => {
                let word = self.op(&MOVD_OUT, 16, reg);
                self.write(&MOV, 2, (address, word));
            }
            (Bank::Vector, 4) => self.write(&MOVSS, 16, (address, reg)),
            (Bank::Vector, 8) => self.write(&MOVSD, 16, (address, reg)),
            _ => self.write(&MOVUPS, bytes, (address, reg)),
        }
    }

    pub(super) fn store_value(&mut self, pointer: Value, value: Value, volatile: bool) {
        let address = self.address(pointer);
        let value = self.func.operands_of(Opcode::Bitcast, value).map_or(value, |[source]| source);
        let ty = self.ty(value);
        let bytes = ty.bytes();
        let constant = self.func.as_bits(value).filter(|_| !ty.is_vector()).map(|bits| bits as i64);
        let narrowed = self.sole(Opcode::FConvert, value).filter(|&[wide]| self.ty(wide).lane() == Type::F32);
        let upper_half =
            self.as_part(value).filter(|&(whole, offset)| offset == 16 && self.ty(whole).bytes() == 32);
        if let Some(constant) = constant.filter(|&constant| bytes < 8 || i32::try_from(constant).is_ok()) {
            self.write(&MOV, bytes, (address, constant));
        } else if let Some([wide]) = narrowed.filter(|_| ty.lane() == Type::F16 && bytes >= 8) {
            let wide = self.reg(wide);
            self.write(&CVTPS2PH, 2 * bytes, (address, wide, TO_NEAREST));
        } else if let Some((whole, _)) = upper_half.filter(|_| bytes == 16 && self.is_used_once(value)) {
            let whole = self.reg(whole);
            self.write(&EXTRACT128, 32, (address, whole, 1));
        } else if volatile || !self.update_in_place(pointer, address, value) {
            let reg = self.reg(value);
            self.store(address, reg, bytes);
        }
    }

    /// Appends one instruction for the store of an operation on what the same address held, if it can.
    fn update_in_place(&mut self, pointer: Value, address: Address, value: Value) -> bool {
        let ty = self.ty(value);
        let Some(data) = self.func.def_data(value).filter(|_| !ty.is_vector() && self.is_used_once(value))
        else {
            return false;
        };
        let row = match data.opcode {
            Opcode::Add | Opcode::PtrAdd => &ADD,
            Opcode::Sub => &SUB,
            Opcode::And => &AND,
            Opcode::Or => &OR,
            Opcode::Xor => &XOR,
            _ => return false,
        };
        let is_old = |operand| {
            self.foldable_load(operand).is_some_and(|load| load.pointer == pointer && load.offset == 0)
        };
        let other = match data.args[..] {
            [old, other] if is_old(old) => other,
            [other, old] if is_old(old) && row.commutes => other,
            _ => return false,
        };
        self.write(row, ty.bytes(), (address, other));
        true
    }

    pub(super) fn masked_load(&mut self, ty: Type, pointer: Value, mask: Value) -> Reg {
        if self.has(Feature::Avx512f) {
            return self.load_by_mask(ty, pointer, mask);
        }
        let (address, mask) = (self.address(pointer), self.reg(mask));
        self.op(if ty.lane_bytes() == 4 { &MASKLOAD32 } else { &MASKLOAD64 }, width(ty), (mask, address))
    }

    pub(super) fn masked_store(&mut self, pointer: Value, value: Value, mask: Value) {
        if self.has(Feature::Avx512f) {
            return self.store_by_mask(pointer, value, mask);
        }
        let ty = self.ty(value);
        let operands = (self.address(pointer), self.reg(mask), self.reg(value));
        self.write(if ty.lane_bytes() == 4 { &MASKSTORE32 } else { &MASKSTORE64 }, width(ty), operands);
    }

    /// The type and the offsets of the pieces that cover so many bytes, if they are few. The last
    /// may overlap the one before.
    fn pieces(&self, bytes: u64) -> Option<(Type, SmallVec<[u32; 8]>)> {
        // Wider registers cost a `vzeroupper`, which a short copy does not repay.
        let widest = if bytes > 128 { (self.model.vector_bits() / 8).clamp(16, 32) } else { 16 };
        let (size, offsets) = cover(bytes, widest)?;
        let ty = Type::int(8 * size).filter(|_| size <= 8).unwrap_or(Type::I8.with_lanes(size as usize));
        Some((ty, offsets))
    }

    /// Copies a few bytes without a call, unless they are too many. The ranges may overlap.
    pub(super) fn copy_inline(&mut self, to: Address, from: Address, bytes: u64) -> bool {
        let Some((ty, offsets)) = self.pieces(bytes) else { return false };
        let regs: SmallVec<[Reg; 8]> =
            offsets.iter().map(|&offset| self.load(ty, from.plus(offset))).collect();
        offsets.iter().zip(regs).for_each(|(&offset, reg)| self.store(to.plus(offset), reg, ty.bytes()));
        true
    }

    pub(super) fn copy_argument(&mut self, offset: u32, source: Value, bytes: u32) {
        let (to, from) = (Address::at(Base::Stack(Area::Outgoing)).plus(offset), self.address(source));
        if self.copy_inline(to, from, bytes.into()) {
            return;
        }
        let inputs = [
            (self.address_constant(to), RDI),
            (self.reg(source), RSI),
            (self.integer_constant(bytes.into()), RCX),
        ];
        let mut operands: SmallVec<[Operand; 6]> = SmallVec::new();
        for (reg, number) in inputs {
            operands.extend([
                Operand::read(reg).fixed(number),
                Operand::write(self.new_reg(Type::I64)).fixed(number),
            ]);
        }
        self.emit(Inst::CopyBytes, &operands, Traits::BARRIER, Cost::of(Class::Call));
    }

    pub(super) fn fill_inline(&mut self, to: Value, byte: u8, bytes: u64) -> bool {
        let Some((ty, offsets)) = self.pieces(bytes) else { return false };
        let pattern = i64::from_le_bytes([byte; 8]);
        let source = match ty.bytes() {
            ..8 => pattern.into(),
            8 => self.wide_source(pattern),
            _ => Arg::Reg(self.splat_constant(ty, byte.into())),
        };
        let to = self.address(to);
        for offset in offsets {
            self.write(if ty.is_vector() { &MOVUPS } else { &MOV }, ty.bytes(), (to.plus(offset), source));
        }
        true
    }

    pub(super) fn save_variadic(&mut self, leftover: &[Operand], stack: u32) {
        let saved = self.code.needs.new_slot(SAVE_AREA_BYTES, 16);
        let mut next = [INTEGER_SAVE_BYTES, SAVE_AREA_BYTES];
        for operand in leftover.iter().rev() {
            let (file, bytes) =
                if self.code.regs[operand.reg].bank == Bank::Integer { (0, 8) } else { (1, 16) };
            next[file] -= bytes;
            self.store(Address::at(Base::Stack(saved)).plus(next[file]), operand.reg, bytes);
        }
        self.state.variadic = Some(Variadic { saved, next, stack });
    }

    pub(super) fn va_start(&mut self, list: Value) {
        let Variadic { saved, next, stack } =
            self.state.variadic.expect("`va_start` is in a variadic function");
        let list = self.address(list);
        self.write(&MOV, 4, (list, next[0]));
        self.write(&MOV, 4, (list.plus(4), next[1]));
        for (field, area, offset) in [(8, Area::Incoming, stack), (16, saved, 0)] {
            let pointer = self.address_constant(Address::at(Base::Stack(area)).plus(offset));
            self.store(list.plus(field), pointer, 8);
        }
    }
}
