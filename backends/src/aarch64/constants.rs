//! The recipes for constants, and for the addresses of symbols and slots.

use hemi_ir::{Type, Value, ValueDef};
use hemi_microarch::{Class, Feature};
use smallvec::SmallVec;

use super::Select;
use super::emit::integer_steps;
use super::encoding::{Row, Size};
use super::immediates::{float_byte, repeated};
use super::inst::Inst;
use super::operands::ZERO_REGISTER;
use super::table::*;
use crate::machine::code::{Bank, Cost, Operand, Reg, Traits};
use crate::machine::frame::Area;

pub(super) type Bytes = SmallVec<[u8; 16]>;

/// The instruction that fills a register with a pattern: its row, lanes, byte and any shift of that.
fn immediate_form(pattern: u64) -> Option<(&'static Row, u8, u32, Option<u32>)> {
    let bytes = pattern.to_le_bytes();
    if bytes.iter().all(|&byte| byte == 0 || byte == 0xff) {
        let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 1 | u32::from(byte & 1));
        return Some((&MOVI_MASK, 3, bits, None));
    }
    let forms = MOVI.iter().zip(0..).map(|(row, log)| (row, log, pattern));
    let forms = forms.chain(MVNI.iter().zip(1..).map(|(row, log)| (row, log, !pattern)));
    for (row, log, bits) in forms {
        let shift = bits.trailing_zeros() / 8;
        if shift < 1 << log && repeated(bits & 0xff << (8 * shift), 8 << log) == bits {
            return Some((row, log, (bits >> (8 * shift)) as u32 & 0xff, Some(shift)));
        }
    }
    let single =
        float_byte(f32::from_bits(pattern as u32).into()).filter(|_| repeated(pattern, 32) == pattern);
    let single = single.map(|byte| (&FMOV_LANES[0], 2, byte, None));
    single.or_else(|| Some((&FMOV_LANES[1], 3, float_byte(f64::from_bits(pattern))?, None)))
}

impl Select<'_> {
    pub(super) fn materialize(&mut self, value: Value) -> Reg {
        let (func, ty) = (self.func, self.ty(value));
        let lane = |index| func.as_constant(value).map_or(0, |constant| constant.lane(index));
        match func.def(value) {
            ValueDef::Slot(slot) => {
                let area = self.code.needs.area_of(func, slot);
                self.stack_address(area, 0)
            }
            ValueDef::Symbol(symbol) if self.is_near(symbol) => {
                self.constant(Inst::SymbolAddress(symbol), Type::PTR, false)
            }
            ValueDef::Symbol(symbol) => self.constant(Inst::CellAddress(symbol), Type::PTR, false),
            _ if self.bank(ty) == Bank::Integer => self.integer_constant(lane(0) as u64),
            _ => {
                let bytes = |index| lane(index).to_le_bytes().into_iter().take(ty.lane_bytes() as usize);
                self.vector_constant((0..ty.lanes()).flat_map(bytes).collect())
            }
        }
    }

    /// A constant of the type, which an instruction without sources gives.
    pub(super) fn constant(&mut self, inst: Inst, ty: Type, cheap: bool) -> Reg {
        let (traits, class) = match inst {
            Inst::StackAddress(..) => (Traits::FRAME, Class::IntAlu),
            Inst::Literal(..) => (Traits::empty(), Class::VectorLoad),
            Inst::CellAddress(_) => (Traits::empty(), Class::Load),
            _ => (Traits::empty(), Class::IntAlu),
        };
        self.recipe(None, cheap, |s| {
            let reg = s.new_reg(ty);
            s.emit(inst, &[Operand::write(reg)], traits, Cost::of(class));
            reg
        })
    }

    pub(super) fn stack_address(&mut self, area: Area, offset: i32) -> Reg {
        self.constant(Inst::StackAddress(area, offset), Type::PTR, true)
    }

    pub(super) fn integer_constant(&mut self, bits: u64) -> Reg {
        if let Some(&reg) = self.state.integers.get(&bits) {
            return reg;
        }
        let reg = self.constant(Inst::Integer(bits), Type::I64, integer_steps(bits).len() == 1);
        self.state.integers.insert(bits, reg);
        self.narrowed(reg, 64 - bits.leading_zeros())
    }

    /// A register with the low bits of `bits` in each lane of a size.
    pub(super) fn splat_constant(&mut self, size: Size, bits: u64) -> Reg {
        let half = repeated(bits, size.bits()).to_le_bytes();
        self.vector_constant(half.into_iter().cycle().take(8 << u32::from(size.full)).collect())
    }

    /// A vector register that starts with these bytes, of which there are a power of two.
    pub(super) fn vector_constant(&mut self, bytes: Bytes) -> Reg {
        // A constant may be kept in a register across a call that rarely runs.
        self.code.needs.wide_values |= bytes.len() > 8;
        if let Some(&reg) = self.state.vectors.get(&bytes) {
            return reg;
        }
        let [low, high] = [0, 8]
            .map(|start| u64::from_le_bytes(std::array::from_fn(|at| bytes[(start + at) % bytes.len()])));
        let reg = match immediate_form(low).filter(|_| low == high && self.has(Feature::Neon)) {
            Some((row, log, byte, shift)) => self.recipe(None, true, |s| match shift {
                Some(shift) => s.op(row, Size::lanes(log, true), (byte, shift)),
                None => s.op(row, Size::lanes(log, true), (byte,)),
            }),
            None if low | high == 0 => {
                self.recipe(None, true, |s| s.op(&FMOV_IN[1], Size::X, (ZERO_REGISTER,)))
            }
            None => {
                let literal = self.code.literals.push(SmallVec::from_slice(&bytes));
                self.constant(Inst::Literal(literal, bytes.len().ilog2() as u8), Type::F64, false)
            }
        };
        self.state.vectors.insert(bytes, reg);
        reg
    }
}
