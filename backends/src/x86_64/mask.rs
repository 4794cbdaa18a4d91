//! The mask registers of AVX-512.
//!
//! The IR has only lane masks. Each one that comes from comparisons is selected twice: as a vector,
//! and as a mask register, of which the bits beyond its lanes are unspecified. Its users take the
//! form that suits them, and the other is dropped as dead.

use hemi_ir::{Imm, InstData, IntCond, Opcode, Type, Value};
use hemi_microarch::Feature;

use super::float::{format, predicate};
use super::operands::{Arg, Request};
use super::table::*;
use super::vector::lane;
use super::{Select, width};
use crate::machine::code::{Reg, Traits};

/// The immediate by which `vpcmp` tests a relation.
fn integer_predicate(cond: IntCond) -> u8 {
    match cond {
        IntCond::Eq => 0,
        IntCond::Slt | IntCond::Ult => 1,
        IntCond::Sle | IntCond::Ule => 2,
        _ => integer_predicate(cond.inverse()) + 4,
    }
}

impl Select<'_> {
    /// Gives an instruction that makes a lane mask its mask register. Returns the lane mask too, if
    /// that is best made from the mask register.
    pub(super) fn track_mask(&mut self, data: &InstData, result: Value) -> Option<Reg> {
        let ty = self.ty(result);
        if !self.has(Feature::Avx512f) || !ty.is_vector() {
            return None;
        }
        let mask = self.mask_operation(data, result)?;
        self.state.masks.insert(result, mask);
        let compares_halves = data.opcode == Opcode::FCmp && ty.lane_bits() == 16;
        let expands =
            width(ty) == 64 || compares_halves || matches!(data.opcode, Opcode::SExt | Opcode::Trunc);
        expands.then(|| self.op(&MASK_TO_LANES[lane(ty)], width(ty), mask))
    }

    fn mask_operation(&mut self, data: &InstData, result: Value) -> Option<Reg> {
        let ty = self.ty(result);
        let known = |value| self.state.masks.get(&value).copied();
        Some(match (data.opcode, &data.args[..], &data.imm) {
            (_, &[a, b], &Imm::IntCond(cond)) => {
                let rows = if cond.is_signed() { &MASK_PCMP } else { &MASK_PCMPU };
                self.op(&rows[lane(ty)], width(ty), (a, b, integer_predicate(cond)))
            }
            (_, &[a, b], &Imm::FloatCond(cond)) => {
                self.op(&MASK_FCMP[format(self.ty(a))], width(ty), (a, b, predicate(cond)))
            }
            (Opcode::SExt | Opcode::Trunc, &[a], _) => known(a)?,
            (Opcode::Xor, &[a, _], _) if self.without_negation(result).1 => self.op(&KNOT, 0, known(a)?),
            (Opcode::And, &[a, b], _) => self.op(&KAND, 0, (known(a)?, known(b)?)),
            (Opcode::Or, &[a, b], _) => self.op(&KOR, 0, (known(a)?, known(b)?)),
            (Opcode::Xor, &[a, b], _) => self.op(&KXOR, 0, (known(a)?, known(b)?)),
            (Opcode::Shuffle, ..) => match (self.as_part(result), self.as_concatenation(result)) {
                (Some((whole, 0)), _) => known(whole)?,
                (Some((whole, offset)), _) => self.op(&KSHIFTR, 0, (known(whole)?, offset / ty.lane_bytes())),
                (_, Some([low, high])) if ty.lanes() >= 16 => {
                    self.op(&KUNPCK[ty.lanes().ilog2() as usize - 4], 0, (known(high)?, known(low)?))
                }
                _ => return None,
            },
            _ => return None,
        })
    }

    /// Whether the user of a lane mask should take it from a mask register.
    pub(super) fn prefers_mask_register(&self, mask: Value) -> bool {
        width(self.ty(mask)) == 64 || self.state.masks.contains_key(&mask)
    }

    fn mask_register(&mut self, mask: Value) -> Reg {
        self.state.masks.get(&mask).copied().unwrap_or_else(|| {
            let (ty, lanes) = (self.ty(mask), self.reg(mask));
            self.op(&LANES_TO_MASK[lane(ty)], width(ty), lanes)
        })
    }

    /// A mask register with no bit for the lanes that the register has beyond the value's.
    fn exact_mask_register(&mut self, mask: Value) -> Reg {
        let (ty, reg) = (self.ty(mask), self.mask_register(mask));
        if ty.bytes() >= 16 {
            return reg;
        }
        let own_lanes = self.mask_constant((1 << ty.lanes()) - 1);
        self.op(&KAND, 0, (reg, own_lanes))
    }

    /// Takes each lane of `ty` from `if_true` where the mask register has a bit set.
    pub(super) fn blend_by_mask(&mut self, ty: Type, mask: Reg, if_true: Arg, if_false: Arg) -> Reg {
        let zeroing = matches!(if_false, Arg::Value(value) if self.func.as_bits(value) == Some(0));
        let request = match zeroing {
            true => Request::new(&MASKED_MOVE[lane(ty)], width(ty), if_true),
            false => Request::new(&MASKED_BLEND[lane(ty)], width(ty), (if_false, if_true)),
        };
        self.compute(&Request { mask: Some((mask, zeroing)), ..request })
    }

    pub(super) fn select_by_mask(&mut self, mask: Value, if_true: Value, if_false: Value) -> Reg {
        let (mask, negated) = self.without_negation(mask);
        let (if_true, if_false) = if negated { (if_false, if_true) } else { (if_true, if_false) };
        let mask = self.mask_register(mask);
        self.blend_by_mask(self.ty(if_true), mask, if_true.into(), if_false.into())
    }

    pub(super) fn mask_register_bits(&mut self, mask: Value) -> Reg {
        let (lanes, mask) = (self.ty(mask).lanes() as u32, self.mask_register(mask));
        let bits = self.op(&KMOV_OUT, 0, mask);
        let bits = match lanes {
            64 => bits,
            32 => self.op(&MOV, 4, bits),
            _ => self.op(&AND, 4, (bits, (1_u32 << lanes) - 1)),
        };
        self.narrowed(bits, lanes)
    }

    pub(super) fn load_by_mask(&mut self, ty: Type, pointer: Value, mask: Value) -> Reg {
        let (address, mask) = (self.address(pointer), self.exact_mask_register(mask));
        self.compute(&Request {
            mask: Some((mask, true)),
            ..Request::new(&MASKED_MOVE[lane(ty)], width(ty), address)
        })
    }

    pub(super) fn store_by_mask(&mut self, pointer: Value, value: Value, mask: Value) {
        let (ty, mask) = (self.ty(value), self.exact_mask_register(mask));
        let operands = (self.address(pointer), self.reg(value));
        let store = Request::effect(&MASKED_MOVE[lane(ty)], width(ty), operands, Traits::WRITES);
        self.request(&Request { mask: Some((mask, false)), ..store });
    }
}
