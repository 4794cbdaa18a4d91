//! Selects the SIMD128 operations that work lane by lane.

use hemi_ir::{FloatCond, Function, Imm, Inst, InstData, IntCond, Opcode, Type, Value};

use super::function::Emitter;
use super::scalar::from_table;

/// The column of a table that has one for lanes of 8, 16, 32 and 64 bits.
pub(super) fn width(ty: Type) -> usize {
    ty.lane_bytes().ilog2() as usize
}

/// A vector with `bits` in each lane of a type.
pub(super) fn repeated(lane: Type, bits: u128) -> i128 {
    (u128::MAX / lane.lane_ones() * bits) as i128
}

pub(super) fn repeats_operands(func: &Function, inst: Inst) -> bool {
    match func[inst].opcode {
        Opcode::SMulHi | Opcode::UMulHi => true,
        Opcode::Mul => {
            Some(func.ty(func.result(inst))).is_some_and(|ty| ty.is_vector() && ty.lane_bits() == 8)
        }
        _ => false,
    }
}

impl Emitter<'_, '_> {
    pub fn vector(&mut self, inst: Inst) {
        use Opcode::*;
        let data = &self.func[inst];
        let (a, to) = (data.args[0], self.func.ty(self.func.result(inst)));
        let from = self.func.ty(a);
        match (data.opcode, &data.imm) {
            (_, &Imm::IntCond(cond)) => self.compare_lanes(cond, &data.args),
            (_, &Imm::FloatCond(cond)) => self.compare_floats(cond, a, data.args[1]),
            (Select, _) => self.blend(a, data.args[1], data.args[2]),
            (Bitcast | Splat | Extract | Insert | Shuffle | MaskBits | SExt | ZExt | Trunc | ByteSwap, _) => {
                self.move_lanes(data, from, to);
            }
            (FConvert | SToF | UToF | FToS | FToU | FToSSat | FToUSat, _) => {
                self.push(a);
                from_table!(self.code(), (from.lane(), to.lane()), matches!(data.opcode, UToF | FToU | FToUSat), {
                    (Type::F32, Type::F64) => f64x2_promote_low_f32x4,
                    (Type::F64, Type::F32) => f32x4_demote_f64x2_zero,
                    (Type::I32, Type::F32) => f32x4_convert_i32x4_s f32x4_convert_i32x4_u,
                    (Type::I32, Type::F64) => f64x2_convert_low_i32x4_s f64x2_convert_low_i32x4_u,
                    (Type::F32, Type::I32) => i32x4_trunc_sat_f32x4_s i32x4_trunc_sat_f32x4_u,
                    (Type::F64, Type::I32) => i32x4_trunc_sat_f64x2_s_zero i32x4_trunc_sat_f64x2_u_zero,
                });
            }
            _ if from.is_float() => self.float(data),
            (SDot, _) => {
                self.push_all(&data.args);
                self.code().i32x4_dot_i16x8_s().i32x4_add();
            }
            (Mul, _) => self.multiply(a, data.args[1]),
            (SMulHi | UMulHi, _) => self.multiply_high(data, from),
            _ => self.integer_lanes(data, from),
        }
    }

    fn integer_lanes(&mut self, data: &InstData, ty: Type) {
        use Opcode::*;
        if matches!(data.opcode, Shl | LShr | AShr) {
            self.push(data.args[0]);
            self.push_count(data.args[1]);
        } else {
            self.push_all(&data.args);
        }
        from_table!(self.code(), data.opcode, if matches!(data.opcode, And | Or | Xor) { 0 } else { width(ty) }, {
            And => v128_and,
            Or => v128_or,
            Xor => v128_xor,
            Add => i8x16_add i16x8_add i32x4_add i64x2_add,
            Sub => i8x16_sub i16x8_sub i32x4_sub i64x2_sub,
            Abs => i8x16_abs i16x8_abs i32x4_abs i64x2_abs,
            Shl => i8x16_shl i16x8_shl i32x4_shl i64x2_shl,
            LShr => i8x16_shr_u i16x8_shr_u i32x4_shr_u i64x2_shr_u,
            AShr => i8x16_shr_s i16x8_shr_s i32x4_shr_s i64x2_shr_s,
            SMin => i8x16_min_s i16x8_min_s i32x4_min_s,
            SMax => i8x16_max_s i16x8_max_s i32x4_max_s,
            UMin => i8x16_min_u i16x8_min_u i32x4_min_u,
            UMax => i8x16_max_u i16x8_max_u i32x4_max_u,
            SAddSat => i8x16_add_sat_s i16x8_add_sat_s,
            UAddSat => i8x16_add_sat_u i16x8_add_sat_u,
            SSubSat => i8x16_sub_sat_s i16x8_sub_sat_s,
            USubSat => i8x16_sub_sat_u i16x8_sub_sat_u,
            UAvg => i8x16_avgr_u i16x8_avgr_u,
            PopCount => i8x16_popcnt,
        });
    }

    /// Pushes a constant or a scalar as an `i32`.
    fn push_count(&mut self, count: Value) {
        if let Some(bits) = self.func.as_bits(count) {
            return self.push_bits(Type::I32, bits);
        }
        self.push(count);
        if self.func.ty(count) == Type::I64 {
            self.code().i32_wrap_i64();
        }
    }

    fn multiply(&mut self, a: Value, b: Value) {
        let ty = self.func.ty(a);
        if ty.lane_bits() == 8 {
            // The low bytes of the products of 16-bit lanes, and then the high ones.
            let low = repeated(Type::I16, 0xff);
            self.push_all(&[a, b]);
            self.code().i16x8_mul().v128_const(low).v128_and();
            self.push(a);
            self.code().i32_const(8).i16x8_shr_u();
            self.push(b);
            self.code().v128_const(!low).v128_and().i16x8_mul().v128_or();
            return;
        }
        for (opcode, is_unsigned) in [(Opcode::SExt, false), (Opcode::ZExt, true)] {
            let narrow = |value| self.nested(opcode, value).map(|inst| self.func[inst].args[0]);
            let halves =
                [a, b].map(|value| narrow(value).filter(|&half| self.func.ty(half).lane() == Type::I32));
            if let [Some(a), Some(b)] = halves {
                self.push_all(&[a, b]);
                let mut code = self.code();
                _ = if is_unsigned {
                    code.i64x2_extmul_low_i32x4_u()
                } else {
                    code.i64x2_extmul_low_i32x4_s()
                };
                return;
            }
        }
        self.push_all(&[a, b]);
        from_table!(self.code(), (), width(ty) - 1, { () => i16x8_mul i32x4_mul i64x2_mul, });
    }

    /// The upper halves of the products of the low lanes and of the high lanes.
    fn multiply_high(&mut self, data: &InstData, ty: Type) {
        for is_high in [false, true] {
            self.push_all(&data.args);
            from_table!(self.code(), (data.opcode, is_high), width(ty), {
                (Opcode::SMulHi, false) => i16x8_extmul_low_i8x16_s i32x4_extmul_low_i16x8_s i64x2_extmul_low_i32x4_s,
                (Opcode::SMulHi, true) => i16x8_extmul_high_i8x16_s i32x4_extmul_high_i16x8_s i64x2_extmul_high_i32x4_s,
                (_, false) => i16x8_extmul_low_i8x16_u i32x4_extmul_low_i16x8_u i64x2_extmul_low_i32x4_u,
                (_, true) => i16x8_extmul_high_i8x16_u i32x4_extmul_high_i16x8_u i64x2_extmul_high_i32x4_u,
            });
        }
        self.pick_lanes(ty, |lane| 2 * lane + 1);
    }

    fn compare_lanes(&mut self, cond: IntCond, args: &[Value]) {
        use IntCond::*;
        let ty = self.func.ty(args[0]);
        for &arg in args {
            self.push(arg);
            // Lanes of 64 bits have only the signed order.
            if ty.lane_bits() == 64 && matches!(cond, Ult | Ule | Ugt | Uge) {
                self.code().v128_const(repeated(Type::I64, 1 << 63)).v128_xor();
            }
        }
        from_table!(self.code(), cond, width(ty), {
            Eq => i8x16_eq i16x8_eq i32x4_eq i64x2_eq,
            Ne => i8x16_ne i16x8_ne i32x4_ne i64x2_ne,
            Slt => i8x16_lt_s i16x8_lt_s i32x4_lt_s i64x2_lt_s,
            Sle => i8x16_le_s i16x8_le_s i32x4_le_s i64x2_le_s,
            Sgt => i8x16_gt_s i16x8_gt_s i32x4_gt_s i64x2_gt_s,
            Sge => i8x16_ge_s i16x8_ge_s i32x4_ge_s i64x2_ge_s,
            Ult => i8x16_lt_u i16x8_lt_u i32x4_lt_u i64x2_lt_s,
            Ule => i8x16_le_u i16x8_le_u i32x4_le_u i64x2_le_s,
            Ugt => i8x16_gt_u i16x8_gt_u i32x4_gt_u i64x2_gt_s,
            Uge => i8x16_ge_u i16x8_ge_u i32x4_ge_u i64x2_ge_s,
        });
    }

    fn blend(&mut self, mask: Value, on: Value, off: Value) {
        let ty = self.func.ty(on);
        // `pmin(a, b)` is `b < a ? b : a`, and `pmax(a, b)` is `a < b ? b : a`.
        let is_least = self.nested(Opcode::FCmp, mask).and_then(|inst| match self.func[inst] {
            InstData { imm: Imm::FloatCond(cond @ (FloatCond::Olt | FloatCond::Ogt)), ref args, .. } => {
                (args[..] == [on, off] || args[..] == [off, on])
                    .then_some((cond == FloatCond::Olt) == (args[0] == on))
            }
            _ => None,
        });
        if let Some(is_least) = is_least {
            self.push_all(&[off, on]);
            from_table!(self.code(), is_least, ty.lane() == Type::F64, {
                true => f32x4_pmin f64x2_pmin,
                false => f32x4_pmax f64x2_pmax,
            });
        } else if self.func.as_bits(off) == Some(0) {
            self.push_all(&[on, mask]);
            self.code().v128_and();
        } else if self.func.as_bits(on) == Some(0) {
            self.push_all(&[off, mask]);
            self.code().v128_andnot();
        } else {
            self.push_all(&[on, off, mask]);
            self.code().v128_bitselect();
        }
    }
}
