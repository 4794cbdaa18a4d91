//! The recipes for constants, and for the addresses of symbols and slots.

use hemi_ir::{Type, Value, ValueDef};
use hemi_microarch::Feature;
use smallvec::SmallVec;

use super::inst::{Address, Base};
use super::table::*;
use super::{Select, X86, width};
use crate::machine::code::{Bank, Reg};

pub(super) type Bytes = SmallVec<[u8; 32]>;

impl Select<'_> {
    pub(super) fn materialize(&mut self, value: Value) -> Reg {
        let (func, ty) = (self.func, self.ty(value));
        let lane = |index| func.as_constant(value).map_or(0, |constant| constant.lane(index));
        match (func.def(value), X86::bank(ty)) {
            (ValueDef::Slot(slot), _) => {
                let area = self.code.needs.area_of(func, slot);
                self.address_constant(Address::at(Base::Stack(area)))
            }
            (ValueDef::Symbol(symbol), _) if self.is_near(symbol) => {
                self.address_constant(Address::at(Base::Symbol(symbol)))
            }
            (ValueDef::Symbol(symbol), _) => {
                self.recipe(None, false, |s| s.op(&MOV, 8, Address::at(Base::Cell(symbol))))
            }
            (ValueDef::Constant(_) | ValueDef::Undef, Bank::Integer) => self.integer_constant(lane(0) as u64),

            (ValueDef::Constant(_), Bank::Vector) => {
                let bytes = |index| lane(index).to_le_bytes().into_iter().take(ty.lane_bytes() as usize);
                self.vector_constant((0..ty.lanes()).flat_map(bytes).collect())
            }
            _ => unreachable!("a definition comes before its uses"),
        }
    }

    pub(super) fn address_constant(&mut self, address: Address) -> Reg {
        self.recipe(None, true, |s| s.op(&LEA, 8, address))
    }

    pub(super) fn integer_constant(&mut self, bits: u64) -> Reg {
        if let Some(&reg) = self.state.integers.get(&bits) {
            return reg;
        }
        let size = if u32::try_from(bits).is_ok() { 4 } else { 8 };
        let short = size == 4 || i32::try_from(bits as i64).is_ok();
        let reg = self.recipe(None, short, |s| match bits {
            0 => s.idiom(&XOR, 4, 8),
            _ => s.op(&MOV, size, bits as i64),
        });
        self.code.regs[reg].significant_bits = 64 - bits.leading_zeros() as u8;
        self.state.integers.insert(bits, reg);
        reg
    }

    pub(super) fn mask_constant(&mut self, bits: u64) -> Reg {
        if let Some(&reg) = self.state.mask_constants.get(&bits) {
            return reg;
        }
        let literal = self.code.literals.push(SmallVec::from_slice(&bits.to_le_bytes()));
        let reg =
            self.recipe(Some(literal), false, |s| s.op(&KMOV_IN, 0, Address::at(Base::Literal(literal))));
        self.state.mask_constants.insert(bits, reg);
        reg
    }

    /// A register as wide as those of `ty`, with the low bits of `bits` in each of its lanes.
    pub(super) fn splat_constant(&mut self, ty: Type, bits: u64) -> Reg {
        let lane = &bits.to_le_bytes()[..ty.lane_bytes() as usize];
        self.vector_constant(lane.iter().copied().cycle().take(width(ty) as usize).collect())
    }

    /// A vector register that starts with these bytes.
    pub(super) fn vector_constant(&mut self, mut bytes: Bytes) -> Reg {
        if bytes.iter().all(|&byte| byte == 0) {
            bytes.resize(bytes.len().max(16), 0);
        }
        if let Some(&reg) = self.state.vectors.get(&bytes) {
            return reg;
        }
        let size = (bytes.len() as u32).max(16);
        let repeats =
            |period: usize| bytes.len() > period && bytes[period..] == bytes[..bytes.len() - period];
        let reg = if repeats(1) && bytes[0] == 0 {
            self.recipe(None, true, |s| s.idiom(&VXOR[1], 16, size))
        } else if repeats(1) && bytes[0] == 0xff && size < 64 {
            self.recipe(None, true, |s| s.idiom(&PCMPEQ[2], size, size))
        } else {
            let row = match bytes.len() {
                ..=4 => &MOVSS,
                8 => &MOVSD,
                _ if repeats(4) && self.has(Feature::Avx) => &FBROADCAST[2],
                32.. if repeats(8) => &FBROADCAST[3],
                32.. if repeats(16) => &BROADCAST128,
                _ => &MOVAPS,
            };
            let literal = self.code.literals.push(bytes.clone());
            self.recipe(Some(literal), false, |s| s.op(row, size, Address::at(Base::Literal(literal))))
        };
        self.state.vectors.insert(bytes, reg);
        reg
    }
}
