//! Selects scalar arithmetic, comparisons and conversions.

use hemi_ir::{FloatCond, Imm, Inst, InstData, IntCond, Opcode, Type, Value};
use wasm_encoder::{InstructionSink, ValType};

use super::function::Emitter;
use super::linker::value_type;

/// Writes the instruction of the table's row for a key, in the given column.
macro_rules! from_table {
    ($code:expr, $key:expr, $column:expr, { $($row:pat => $($name:ident)+,)* }) => {{
        let (code, column) = (&mut $code, $column as usize);
        match $key {
            $($row => _ = [$(wasm_encoder::InstructionSink::$name),+][column](code),)*
            #[allow(unreachable_patterns, reason = "only some tables have a row for every key")]
            key => unreachable!("the model has no {key:?} here"),
        }
    }};
}
pub(super) use from_table;

pub(super) fn repeats_operands(data: &InstData) -> bool {
    matches!(data.imm, Imm::FloatCond(FloatCond::One | FloatCond::Ueq | FloatCond::Ord | FloatCond::Uno))
}

fn compare_floats(mut code: InstructionSink, cond: FloatCond, ty: Type) {
    use FloatCond::*;
    from_table!(code, cond, 2 * usize::from(ty.is_vector()) + usize::from(ty.lane() == Type::F64), {
        Oeq => f32_eq f64_eq f32x4_eq f64x2_eq,
        Une => f32_ne f64_ne f32x4_ne f64x2_ne,
        Olt => f32_lt f64_lt f32x4_lt f64x2_lt,
        Ole => f32_le f64_le f32x4_le f64x2_le,
        Ogt => f32_gt f64_gt f32x4_gt f64x2_gt,
        Oge => f32_ge f64_ge f32x4_ge f64x2_ge,
    });
}

impl Emitter<'_, '_> {
    pub fn push_condition(&mut self, condition: Value, negated: bool) {
        match self.nested(Opcode::ICmp, condition).map(|inst| &self.func[inst]) {
            Some(&InstData { imm: Imm::IntCond(cond), ref args, .. }) if negated => {
                self.compare(cond.inverse(), args)
            }
            _ => {
                self.push(condition);
                if negated {
                    self.code().i32_eqz();
                }
            }
        }
    }

    pub fn scalar(&mut self, inst: Inst) {
        let data = &self.func[inst];
        let (from, to) = (self.func.ty(data.args[0]), self.func.ty(self.func.result(inst)));
        match (data.opcode, &data.imm) {
            (_, &Imm::IntCond(cond)) => self.compare(cond, &data.args),
            (_, &Imm::FloatCond(cond)) => self.compare_floats(cond, data.args[0], data.args[1]),
            (opcode, _) if from != to || opcode == Opcode::Bitcast => self.convert(opcode, data.args[0], to),
            _ if from.is_float() => self.float(data),
            _ => self.integer(data, from),
        }
    }

    fn integer(&mut self, data: &InstData, ty: Type) {
        use Opcode::*;
        let is_shift = matches!(data.opcode, Shl | LShr | AShr);
        for (index, &arg) in data.args.iter().enumerate() {
            match data.opcode {
                _ if is_shift && index == 1 && ty.bits() < 32 => {
                    self.push(arg);
                    self.code().i32_const(ty.bits() as i32 - 1).i32_and();
                }
                SDiv | SRem | AShr => self.push_extended(arg, true),
                UDiv | URem | LShr => self.push_extended(arg, false),
                _ => self.push(arg),
            }
        }
        from_table!(self.code(), data.opcode, ty == Type::I64, {
            Add | PtrAdd => i32_add i64_add,
            Sub => i32_sub i64_sub,
            Mul => i32_mul i64_mul,
            SDiv => i32_div_s i64_div_s,
            UDiv => i32_div_u i64_div_u,
            SRem => i32_rem_s i64_rem_s,
            URem => i32_rem_u i64_rem_u,
            And => i32_and i64_and,
            Or => i32_or i64_or,
            Xor => i32_xor i64_xor,
            Shl => i32_shl i64_shl,
            LShr => i32_shr_u i64_shr_u,
            AShr => i32_shr_s i64_shr_s,
            RotL => i32_rotl i64_rotl,
            RotR => i32_rotr i64_rotr,
            Clz => i32_clz i64_clz,
            Ctz => i32_ctz i64_ctz,
            PopCount => i32_popcnt i64_popcnt,
        });
    }

    fn compare(&mut self, cond: IntCond, args: &[Value]) {
        use IntCond::*;
        args.iter().for_each(|&arg| self.push_extended(arg, cond.is_signed()));
        let is_long = self.func.ty(args[0]) == Type::I64;
        from_table!(self.code(), cond, is_long, {
            Eq => i32_eq i64_eq,
            Ne => i32_ne i64_ne,
            Slt => i32_lt_s i64_lt_s,
            Sle => i32_le_s i64_le_s,
            Sgt => i32_gt_s i64_gt_s,
            Sge => i32_ge_s i64_ge_s,
            Ult => i32_lt_u i64_lt_u,
            Ule => i32_le_u i64_le_u,
            Ugt => i32_gt_u i64_gt_u,
            Uge => i32_ge_u i64_ge_u,
        });
    }

    /// Float arithmetic, on scalars or vectors.
    pub fn float(&mut self, data: &InstData) {
        use Opcode::*;
        let ty = self.func.ty(data.args[0]);
        self.push_all(&data.args);
        from_table!(self.code(), data.opcode, 2 * usize::from(ty.is_vector()) + usize::from(ty.lane() == Type::F64), {
            FAdd => f32_add f64_add f32x4_add f64x2_add,
            FSub => f32_sub f64_sub f32x4_sub f64x2_sub,
            FMul => f32_mul f64_mul f32x4_mul f64x2_mul,
            FDiv => f32_div f64_div f32x4_div f64x2_div,
            Sqrt => f32_sqrt f64_sqrt f32x4_sqrt f64x2_sqrt,
            FNeg => f32_neg f64_neg f32x4_neg f64x2_neg,
            FAbs => f32_abs f64_abs f32x4_abs f64x2_abs,
            Floor => f32_floor f64_floor f32x4_floor f64x2_floor,
            Ceil => f32_ceil f64_ceil f32x4_ceil f64x2_ceil,
            FTrunc => f32_trunc f64_trunc f32x4_trunc f64x2_trunc,
            RoundEven => f32_nearest f64_nearest f32x4_nearest f64x2_nearest,
            CopySign => f32_copysign f64_copysign,
        });
    }

    /// Compares scalars or vectors.
    pub fn compare_floats(&mut self, cond: FloatCond, a: Value, b: Value) {
        use FloatCond::*;
        let ty = self.func.ty(a);
        let (tests, join) = match cond {
            Oeq | Une | Olt | Ole | Ogt | Oge => (&[(cond, a, b)][..], Opcode::Or),
            One => (&[(Olt, a, b), (Ogt, a, b)][..], Opcode::Or),
            Ord => (&[(Oeq, a, a), (Oeq, b, b)][..1 + usize::from(a != b)], Opcode::And),
            Uno => (&[(Une, a, a), (Une, b, b)][..1 + usize::from(a != b)], Opcode::Or),
            _ => {
                self.compare_floats(cond.inverse(), a, b);
                let mut code = self.code();
                _ = if ty.is_vector() { code.v128_not() } else { code.i32_eqz() };
                return;
            }
        };
        for &(cond, a, b) in tests {
            self.push_all(&[a, b]);
            compare_floats(self.code(), cond, ty);
        }
        if tests.len() > 1 {
            from_table!(self.code(), join, ty.is_vector(), {
                Opcode::And => i32_and v128_and,
                Opcode::Or => i32_or v128_or,
            });
        }
    }

    fn convert(&mut self, opcode: Opcode, a: Value, to: Type) {
        use Opcode::*;
        use ValType::{F32, F64, I32, I64};
        match opcode {
            SExt | ZExt => self.push_extended(a, opcode == SExt),
            _ => self.push(a),
        }
        let (from, to) = (value_type(self.func.ty(a)), value_type(to));
        if from == to {
            return;
        }
        // Conversions to integers saturate, because one out of range must not trap.
        from_table!(self.code(), (opcode == Bitcast, from, to), matches!(opcode, ZExt | UToF | FToU | FToUSat), {
            (true, I32, _) => f32_reinterpret_i32,
            (true, I64, _) => f64_reinterpret_i64,
            (true, F32, _) => i32_reinterpret_f32,
            (true, F64, _) => i64_reinterpret_f64,
            (_, I64, I32) => i32_wrap_i64,
            (_, F64, F32) => f32_demote_f64,
            (_, F32, F64) => f64_promote_f32,
            (_, I32, I64) => i64_extend_i32_s i64_extend_i32_u,
            (_, I32, F32) => f32_convert_i32_s f32_convert_i32_u,
            (_, I64, F32) => f32_convert_i64_s f32_convert_i64_u,
            (_, I32, F64) => f64_convert_i32_s f64_convert_i32_u,
            (_, I64, F64) => f64_convert_i64_s f64_convert_i64_u,
            (_, F32, I32) => i32_trunc_sat_f32_s i32_trunc_sat_f32_u,
            (_, F64, I32) => i32_trunc_sat_f64_s i32_trunc_sat_f64_u,
            (_, F32, I64) => i64_trunc_sat_f32_s i64_trunc_sat_f32_u,
            (_, F64, I64) => i64_trunc_sat_f64_s i64_trunc_sat_f64_u,
        });
    }
}
