//! Integer arithmetic on vectors, and lane masks.
//!
//! A vector of under 8 bytes sits in the low part of its register, whose other lanes hold anything.

use hemi_ir::{Extension, Imm, IntCond, Opcode, Type, Value};
use hemi_microarch::Feature;

use super::Select;
use super::encoding::{Row, Size};
use super::integer::by_sign;
use super::operands::Arg;
use super::table::*;
use crate::machine::code::Reg;
use crate::machine::select::Overwrite;

impl Select<'_> {
    pub(super) fn vector_op(&mut self, opcode: Opcode, args: &[Value], ty: Type) -> Reg {
        use Opcode::*;
        let size = Size::of(ty);
        let row = match (opcode, args) {
            (SExt, &[a]) => return self.extend_lanes(a, Extension::Sign, ty),
            (ZExt, &[a]) => return self.extend_lanes(a, Extension::Zero, ty),
            (Trunc, &[a]) => return self.truncate(a, ty),
            (Add | PtrAdd, &[a, b]) => return self.add_lanes(a, b, size),
            (Sub, &[a, b]) => return self.subtract_lanes(a, b, size),
            (Mul, &[a, b]) => return self.multiply_lanes(a, b, size),
            (SMulHi | UMulHi, &[a, b]) => {
                let [low, high] = self.long_products(&MULL[usize::from(opcode == UMulHi)], size, a, b);
                return self.op(&UZP[1], Size { full: true, ..size }, (low, high));
            }
            (And | Or | Xor, &[a, b]) => return self.lane_logic(opcode, a, b, size.bytes()),
            (Shl | LShr | AShr, &[a, count]) => return self.shift_lanes(opcode, a, count, size),
            (SDot | UDot | USDot, &[sums, a, b]) => return self.dot(opcode, sums, a, b),
            (Abs, &[a]) => {
                let long = self.sole(Sub, a).and_then(|[a, b]| self.long_op(&ABDL, None, a, b));
                return long.unwrap_or_else(|| self.op(&VABS, size, (a,)));
            }
            (Clz, &[a]) => return self.op(&VCLZ, size, (a,)),
            (ByteSwap, &[a]) => return self.op(&VREV[usize::from(size.log) - 1], size.bytes(), (a,)),
            (PopCount, &[a]) => {
                let counts = self.op(&CNT, size.bytes(), (a,));
                return (0..size.log)
                    .fold(counts, |counts, log| self.op(&ADDLP[1], Size { log, ..size }, (counts,)));
            }
            (SMin, _) => &MIN[0],
            (UMin, _) => &MIN[1],
            (SMax, _) => &MAX[0],
            (UMax, _) => &MAX[1],
            (SAddSat, _) => &QADD[0],
            (UAddSat, _) => &QADD[1],
            (SSubSat, _) => &QSUB[0],
            (USubSat, _) => &QSUB[1],
            (UAvg, _) => &URHADD,
            _ => unreachable!("`{opcode}` on {ty} is not legal"),
        };
        self.op(row, size, (args[0], args[1]))
    }

    /// Adds a product to `sum`, or subtracts it, if `product` is one that nothing else needs.
    fn accumulate_lanes(
        &mut self,
        row: &'static Row,
        long: &'static [Row; 2],
        sum: Value,
        product: Value,
    ) -> Option<Reg> {
        let ([a, b], size) = (self.sole(Opcode::Mul, product)?, Size::of(self.ty(sum)));
        self.long_op(long, Some(sum), a, b)
            .or_else(|| (size.log < 3).then(|| self.op(row, size, (sum, a, b))))
    }

    fn add_lanes(&mut self, a: Value, b: Value, size: Size) -> Reg {
        // These overwrite their first operand, so the one that minds least is tried first.
        let orders = if self.overwrite(a) <= self.overwrite(b) { [(a, b), (b, a)] } else { [(b, a), (a, b)] };
        for (sum, term) in orders {
            if let Some(reg) = self.accumulate_lanes(&MLA, &MLAL, sum, term) {
                return reg;
            }
            let spare = self.overwrite(sum) != Overwrite::Live && self.is_sole(term);
            for (row, opcode) in SRA.iter().zip([Opcode::AShr, Opcode::LShr]).filter(|_| spare) {
                if let Some((shifted, count)) = self.constant_shift(opcode, term) {
                    return self.op(row, size, (sum, shifted, count));
                }
            }
        }
        (self.long_op(&ADDL, None, a, b))
            .or_else(|| self.wide_op(&ADDW, a, b))
            .or_else(|| self.wide_op(&ADDW, b, a))
            .unwrap_or_else(|| self.op(&VADD, size, (a, b)))
    }

    fn subtract_lanes(&mut self, a: Value, b: Value, size: Size) -> Reg {
        if self.func.as_bits(a) == Some(0) {
            return self.op(&VNEG, size, (b,));
        }
        for (row, [larger, smaller]) in
            ABD.iter().zip([[Opcode::SMax, Opcode::SMin], [Opcode::UMax, Opcode::UMin]])
        {
            if let (Some([x, y]), Some(others)) = (self.sole(larger, a), self.sole::<2>(smaller, b))
                && (others == [x, y] || others == [y, x])
            {
                return self.op(row, size, (x, y));
            }
        }
        (self.accumulate_lanes(&MLS, &MLSL, a, b))
            .or_else(|| self.long_op(&SUBL, None, a, b))
            .or_else(|| self.wide_op(&SUBW, a, b))
            .unwrap_or_else(|| self.op(&VSUB, size, (a, b)))
    }

    fn multiply_lanes(&mut self, a: Value, b: Value, size: Size) -> Reg {
        if let Some(product) = self.long_op(&MULL, None, a, b) {
            return product;
        } else if size.log < 3 {
            return self.op(&VMUL, size, (a, b));
        }
        // The product of the low halves, and above it the sum of the two mixed products.
        let words = Size::lanes(2, true);
        let swapped = self.op(&VREV[2], words, (b,));
        let mixed = self.op(&VMUL, words, (a, swapped));
        let sums = self.op(&ADDLP[1], words, (mixed,));
        let upper = self.op(&VSHL, size, (sums, 32));
        let [a, b] = [a, b].map(|factor| self.op(&XTN, Size::W, (factor,)));
        self.op(&MLAL[1], Size::W, (upper, a, b))
    }

    /// The double-width products of the lower and of any upper half.
    fn long_products(&mut self, row: &'static Row, size: Size, a: Value, b: Value) -> [Reg; 2] {
        let low = self.op(row, Size::scalar(size.log), (a, b));
        [low, if size.full { self.op(row, size, (a, b)) } else { low }]
    }

    fn dot(&mut self, opcode: Opcode, sums: Value, a: Value, b: Value) -> Reg {
        let (size, sign) = (Size::of(self.ty(a)), usize::from(opcode == Opcode::UDot));
        if opcode == Opcode::USDot && self.has(Feature::I8mm) {
            return self.op(&USDOT, size, (sums, a, b));
        } else if opcode == Opcode::USDot {
            // With its top bit flipped, an unsigned byte reads as a signed one that is less by twice 64.
            let [top, quarter] = [0x80, 0x40].map(|byte| self.splat_constant(size, byte));
            let (lowered, sums) = (self.op(&VEOR, size, (a, top)), self.reg(sums));
            return [quarter, quarter, lowered]
                .into_iter()
                .fold(sums, |sums, a| self.op(&DOT[0], size, (sums, a, b)));
        } else if size.log == 0 && self.has(Feature::DotProd) {
            return self.op(&DOT[sign], size, (sums, a, b));
        }
        let (words, mut products) = (Size::lanes(2, true), self.long_products(&MULL[sign], size, a, b));
        if size.log == 0 {
            products = products.map(|half| self.op(&ADDLP[sign], Size::lanes(1, true), (half,)));
        }
        let groups = self.op(&ADDP, words, (products[0], products[1]));
        self.op(&VADD, words, (sums, groups))
    }

    fn shift_lanes(&mut self, opcode: Opcode, a: Value, count: Value, size: Size) -> Reg {
        let sign = usize::from(opcode != Opcode::AShr);
        match self.func.as_bits(count).map(|count| count as u32 % size.bits()) {
            Some(0) => self.reg(a),
            Some(count) if opcode == Opcode::Shl => {
                self.long_shift(a, count).unwrap_or_else(|| self.op(&VSHL, size, (a, count)))
            }
            Some(count) => self.op(&SHR[sign], size, (a, count)),
            None => {
                // The instruction shifts right by a negative count.
                let mask = u64::from(size.bits() - 1);
                let count = match self.func.as_constant(count) {
                    Some(counts) => {
                        let signed = |lane| {
                            (counts.lane(lane) as u64 & mask).wrapping_mul(if opcode == Opcode::Shl {
                                1
                            } else {
                                !0
                            })
                        };
                        let bytes = |lane| signed(lane).to_le_bytes().into_iter().take(1 << size.log);
                        self.vector_constant((0..self.ty(a).lanes()).flat_map(bytes).collect())
                    }
                    None => {
                        let mask = self.splat_constant(size, mask);
                        let count = self.op(&VAND, size.bytes(), (count, mask));
                        if opcode == Opcode::Shl { count } else { self.op(&VNEG, size, (count,)) }
                    }
                };
                self.op(&SHL_BY[sign], size, (a, count))
            }
        }
    }

    /// A vector, or its complement if that takes fewer instructions, and whether it is the complement.
    fn up_to_complement(&mut self, value: Value) -> (Arg, bool) {
        let (inner, inverted) = self.without_negation(value);
        match self.state.complements.get(&inner) {
            Some(&complement) if self.is_in_same_loop(inner) => (complement.into(), !inverted),
            _ if self.is_in_same_loop(value) => (inner.into(), inverted),
            _ => (value.into(), false),
        }
    }

    fn lane_logic(&mut self, opcode: Opcode, a: Value, b: Value, size: Size) -> Reg {
        let [plain, inverting] = match opcode {
            Opcode::And => [&VAND, &VBIC],
            Opcode::Or => [&VORR, &VORN],
            _ if self.func.as_bits(b) != Some(self.ty(b).lane_ones()) => return self.op(&VEOR, size, (a, b)),
            _ => {
                return self.state.complements.get(&a).copied().unwrap_or_else(|| self.op(&VMVN, size, (a,)));
            }
        };
        match (self.up_to_complement(a), self.up_to_complement(b)) {
            (_, (complement, true)) => self.op(inverting, size, (a, complement)),
            ((complement, true), _) => self.op(inverting, size, (b, complement)),
            _ => self.op(plain, size, (a, b)),
        }
    }

    fn integer_lane_mask(&mut self, cond: IntCond, a: Value, b: Value) -> (Reg, bool) {
        use IntCond::*;
        let (size, sign) = (Size::of(self.ty(a)), usize::from(cond.unsigned() == cond));
        match cond {
            Eq | Ne
                if self.func.as_bits(b) == Some(0)
                    && (cond == Ne || self.sole::<2>(Opcode::And, a).is_some()) =>
            {
                let [x, y] = self.sole(Opcode::And, a).unwrap_or([a, a]);
                (self.op(&CMTST, size, (x, y)), cond == Eq)
            }
            Eq | Ne => (self.op(&CMEQ, size, (a, b)), cond == Ne),
            Sgt | Ugt => (self.op(&CMGT[sign], size, (a, b)), false),
            Sge | Uge => (self.op(&CMGE[sign], size, (a, b)), false),
            _ => self.integer_lane_mask(cond.swapped(), b, a),
        }
    }

    /// Selects a comparison of vectors. Its users may take its complement in place of it.
    pub(super) fn lane_mask(&mut self, result: Value, imm: &Imm, a: Value, b: Value) -> Reg {
        let (mask, inverted) = match *imm {
            Imm::IntCond(cond) => self.integer_lane_mask(cond, a, b),
            Imm::FloatCond(cond) => self.float_lane_mask(cond, a, b),
            _ => unreachable!("a comparison has a relation"),
        };
        if !inverted {
            return mask;
        }
        self.state.complements.insert(result, mask);
        self.op(&VMVN, Size::of(self.ty(a)).bytes(), (mask,))
    }

    pub(super) fn select_lanes(&mut self, condition: Value, if_true: Value, if_false: Value) -> Reg {
        let (size, (mask, inverted)) = (Size::of(self.ty(if_true)).bytes(), self.up_to_complement(condition));
        let (if_true, if_false) = if inverted { (if_false, if_true) } else { (if_true, if_false) };
        let is_zero = |value| self.func.as_bits(value) == Some(0);
        let [on_mask, on_true, on_false] = [condition, if_true, if_false].map(|value| self.overwrite(value));
        if is_zero(if_false) {
            self.op(&VAND, size, (if_true, mask))
        } else if is_zero(if_true) {
            self.op(&VBIC, size, (if_false, mask))
        } else if self.func.as_bits(if_true) == Some(self.ty(if_true).lane_ones()) {
            self.op(&VORR, size, (if_false, mask))
        } else if on_mask < on_true.min(on_false) {
            self.op(&BSL, size, (mask, if_true, if_false))
        } else if on_false <= on_true {
            self.op(&BIT, size, (if_false, if_true, mask))
        } else {
            self.op(&BIF, size, (if_true, if_false, mask))
        }
    }

    /// A bit for each lane of a mask.
    pub(super) fn mask_bits(&mut self, mask: Value) -> Reg {
        let ty = self.ty(mask);
        let (size, lanes) = (Size::of(ty), ty.lanes());
        let weight = |byte: usize| {
            let lane = byte >> size.log;
            u8::from(lane < lanes && lane << size.log == byte) << (lane % 8)
        };
        let weights = self.vector_constant((0..8 << u32::from(size.full)).map(weight).collect());
        let mut bits = self.op(&VAND, size.bytes(), (mask, weights));
        let mut summed = size.bytes();
        if lanes == 16 {
            let upper = self.op(&EXT, summed, (bits, bits, 8));
            (bits, summed) = (self.op(&ZIP[0], summed, (bits, upper)), Size::lanes(1, true));
        }
        let sum = self.op(&ADDV, summed, (bits,));
        let bits = self.transfer_out(sum, Size::W);
        self.narrowed(bits, lanes as u32)
    }

    /// For the bits of a lane mask that are compared with none or all: a cheaper register and constant to compare.
    pub(super) fn mask_summary(&mut self, bits: Value, constant: i64) -> Option<(Reg, i64)> {
        let [mask] = self.func.operands_of(Opcode::MaskBits, bits).filter(|_| self.is_in_same_loop(bits))?;
        let ty = self.ty(mask);
        let all = constant == (1 << ty.lanes()) - 1;
        (ty.bytes() >= 8 && (all || constant == 0)).then(|| {
            let halved = match ty.bytes() {
                16 => self.op(if all { &MINP[1] } else { &MAXP[1] }, Size::BYTES, (mask, mask)),
                _ => self.reg(mask),
            };
            (self.transfer_out(halved, Size::X), -i64::from(all))
        })
    }

    pub(super) fn reduce(&mut self, step: Opcode, vector: Value) -> Reg {
        let (ty, size) = (self.ty(vector), Size::of(self.ty(vector)));
        let sign = by_sign(if matches!(step, Opcode::SMin | Opcode::SMax) {
            Extension::Sign
        } else {
            Extension::Zero
        });
        let (across, pairwise) = match step {
            Opcode::Add => (&ADDV, &ADDP),
            Opcode::SMin | Opcode::UMin => (&MINV[sign], &MINP[sign]),
            _ => (&MAXV[sign], &MAXP[sign]),
        };
        let all = if ty.lanes() == 2 {
            self.op(pairwise, size, (vector, vector))
        } else {
            self.op(across, size, (vector,))
        };
        self.transfer_out(all, Size::alu(ty.lane()))
    }
}
