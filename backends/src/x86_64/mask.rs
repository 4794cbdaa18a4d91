//! The mask registers of AVX-512.
//!
//! The IR has only lane masks. Each one that comes from comparisons is selected twice: as a vector,
//! and as a mask register, of which the bits beyond its lanes are unspecified. Its users take the
//! form that suits them, and the other is dropped as dead.

use hemi_ir::{Imm, InstData, IntCond, Opcode, Type, Value};
use hemi_microarch::Feature;

use super::float::{float_row, format, predicate};
use super::operands::{Arg, Others, Request};
use super::table::*;
use super::vector::{lane, lanewise_rows, shift_rows};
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

    /// The instruction that compares to a mask register.
    fn mask_comparison(&self, data: &InstData) -> Option<Request<'static>> {
        let &[a, b] = &data.args[..] else { return None };
        let (ty, size) = (self.ty(a), width(self.ty(a)));
        Some(match data.imm {
            Imm::IntCond(cond @ (IntCond::Eq | IntCond::Ne))
                if let Some([bits, tested]) = self.sole(Opcode::And, a)
                    && self.func.as_bits(b) == Some(0) =>
            {
                let rows = if cond == IntCond::Eq { &MASK_TEST_NONE } else { &MASK_TEST_ANY };
                Request::new(&rows[lane(ty)], size, (bits, tested))
            }
            Imm::IntCond(cond) => {
                let rows = if cond.is_signed() { &MASK_PCMP } else { &MASK_PCMPU };
                Request::new(&rows[lane(ty)], size, (a, b, integer_predicate(cond)))
            }
            Imm::FloatCond(cond) => Request::new(&MASK_FCMP[format(ty)], size, (a, b, predicate(cond))),
            _ => return None,
        })
    }

    /// The instruction of this block that computes a value, unless that has other uses.
    fn own_definition(&self, value: Value) -> Option<&InstData> {
        self.func.def_data(value).filter(|_| self.is_used_once(value) && self.is_local(value))
    }

    /// The conjunction of a mask and a comparison, which is that comparison under the mask.
    fn comparison_under(&self, mask: Value, compared: Value) -> Option<Request<'static>> {
        let (mask, request) =
            (*self.state.masks.get(&mask)?, self.mask_comparison(self.own_definition(compared)?)?);
        Some(Request { mask: Some((mask, Others::Stay)), ..request })
    }

    fn mask_operation(&mut self, data: &InstData, result: Value) -> Option<Reg> {
        let ty = self.ty(result);
        let known = |value| self.state.masks.get(&value).copied();
        Some(match (data.opcode, &data.args[..], &data.imm) {
            _ if let Some(request) = self.mask_comparison(data) => self.compute(&request),
            (Opcode::And, &[a, b], _)
                if let Some(request) =
                    self.comparison_under(a, b).or_else(|| self.comparison_under(b, a)) =>
            {
                self.compute(&request)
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
        self.compute(&Request {
            mask: Some((mask, if zeroing { Others::Zero } else { Others::Stay })),
            ..request
        })
    }

    pub(super) fn select_by_mask(&mut self, mask: Value, if_true: Value, if_false: Value) -> Reg {
        let (mask, negated) = self.without_negation(mask);
        let (if_true, if_false) = if negated { (if_false, if_true) } else { (if_true, if_false) };
        let own = self.mask_register(mask);
        let merged = self.merge(own, if_true, if_false).or_else(|| {
            self.as_maskable(if_false, if_true)?;
            let inverse = self.inverse_mask_register(mask)?;
            self.merge(inverse, if_false, if_true)
        });
        merged.unwrap_or_else(|| self.blend_by_mask(self.ty(if_true), own, if_true.into(), if_false.into()))
    }

    /// The complement of a comparison that has no other use, which then costs nothing.
    fn inverse_mask_register(&mut self, mask: Value) -> Option<Reg> {
        let mut data = self.own_definition(mask)?.clone();
        data.imm = match data.imm {
            Imm::IntCond(cond) => Imm::IntCond(cond.inverse()),
            Imm::FloatCond(cond) => Imm::FloatCond(cond.inverse()),
            _ => return None,
        };
        self.mask_operation(&data, mask)
    }

    /// The one instruction that computes `value`, if it can leave some lanes as `old` has them.
    fn as_maskable(&self, value: Value, old: Value) -> Option<Request<'static>> {
        let data = self.own_definition(value)?;
        let (ty, size) = (self.ty(value), width(self.ty(value)));
        let request = match data.args[..] {
            [a, b, sum] if data.opcode == Opcode::Fma && sum == old => self.accumulating([a, b, sum])?,
            // Under a mask it must wait for the comparison, which a blend would overlap. Only an accumulator gains.
            _ if ty.is_float() && self.func.def_inst(old).is_some() => return None,
            [a, b] if ty.is_float() => Request::new(float_row(data.opcode, ty)?, size, (a, b)),
            [a, b] => match (shift_rows(data.opcode), self.func.as_bits(b)) {
                (Some([rows, _]), Some(count)) => {
                    Request::new(&rows[lane(ty)], size, (a, count as u32 % ty.lane_bits()))
                }
                _ => Request::new(&lanewise_rows(data.opcode)?[lane(ty)], size, (a, b)),
            },
            _ => return None,
        };
        self.supports(request.row, size).then_some(request)
    }

    /// Computes `value` in the lanes of a mask register, and has `old` in the others, if one instruction can.
    fn merge(&mut self, mask: Reg, value: Value, old: Value) -> Option<Reg> {
        let request = self.as_maskable(value, old)?;
        let others = match self.func.as_bits(old) {
            Some(0) => Others::Zero,
            _ if request.args.len() == 3 => Others::Stay,
            _ => Others::From(self.reg(old)),
        };
        Some(self.compute(&Request { mask: Some((mask, others)), ..request }))
    }

    /// `a + (mask ? term : 0)`, as an addition under the mask.
    pub(super) fn add_selected(&mut self, a: Value, selected: Value) -> Option<Reg> {
        let [mask, term, zero] = self.sole(Opcode::Select, selected)?;
        let mask = *self.state.masks.get(&mask).filter(|_| self.func.as_bits(zero) == Some(0))?;
        let (ty, old) = (self.ty(a), self.reg(a));
        let request = Request::new(&PADD[lane(ty)], width(ty), (old, term));
        Some(self.compute(&Request { mask: Some((mask, Others::From(old))), ..request }))
    }

    /// Logic or arithmetic with a lane mask that would first have to leave its mask register.
    pub(super) fn apply_mask(&mut self, opcode: Opcode, [a, b]: [Value; 2]) -> Option<Reg> {
        let ty = self.ty(a);
        let is_mask = |value| width(ty) == 64 && self.state.masks.contains_key(&value);
        let (other, mask) = match (is_mask(a), is_mask(b)) {
            (false, true) => (a, b),
            (true, false) if opcode != Opcode::Sub => (b, a),
            _ => return None,
        };
        let ones = self.splat_constant(ty, u64::MAX);
        if opcode == Opcode::Or
            && let Some(request) = self.as_maskable(other, mask)
            && let Some(inverse) = self.inverse_mask_register(mask)
        {
            return Some(self.compute(&Request { mask: Some((inverse, Others::From(ones))), ..request }));
        }
        let mask = self.mask_register(mask);
        let (request, others) = match opcode {
            Opcode::And => (Request::new(&MASKED_MOVE[lane(ty)], 64, other), Others::Zero),
            Opcode::Or => (Request::new(&MASKED_BLEND[lane(ty)], 64, (other, ones)), Others::Stay),
            Opcode::Add | Opcode::Sub => {
                let old = self.reg(other);
                (Request::new(&lanewise_rows(opcode)?[lane(ty)], 64, (old, ones)), Others::From(old))
            }
            _ => return None,
        };
        Some(self.compute(&Request { mask: Some((mask, others)), ..request }))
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
            mask: Some((mask, Others::Zero)),
            ..Request::new(&MASKED_MOVE[lane(ty)], width(ty), address)
        })
    }

    pub(super) fn store_by_mask(&mut self, pointer: Value, value: Value, mask: Value) {
        let (ty, mask) = (self.ty(value), self.exact_mask_register(mask));
        let operands = (self.address(pointer), self.reg(value));
        let store = Request::effect(&MASKED_MOVE[lane(ty)], width(ty), operands, Traits::WRITES);
        self.request(&Request { mask: Some((mask, Others::Stay)), ..store });
    }
}
