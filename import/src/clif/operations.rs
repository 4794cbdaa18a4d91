//! The operations that hemi has under another name, and those on floats.

use hemi_ir::float::Format;
use hemi_ir::{Flags, FloatCond, Form, IntCond, Opcode, Type, Value};

use super::body::Translator;
use super::literal;
use super::syntax::Result;

/// The operation that does just the same.
fn counterpart(operation: &str) -> Option<Opcode> {
    use Opcode::*;
    Some(match operation {
        "iadd" => Add,
        "isub" => Sub,
        "imul" => Mul,
        "iabs" => Abs,
        "avg_round" => UAvg,
        "popcnt" => PopCount,
        "bswap" => ByteSwap,
        "fmin" => FMinimum,
        "fmax" => FMaximum,
        "fcopysign" => CopySign,
        "trunc" => FTrunc,
        "nearest" => RoundEven,
        "uextend" => ZExt,
        "sextend" => SExt,
        "ireduce" => Trunc,
        "fpromote" | "fdemote" => FConvert,
        "fcvt_from_sint" => SToF,
        "fcvt_from_uint" => UToF,
        "fcvt_to_sint_sat" => FToSSat,
        "fcvt_to_uint_sat" => FToUSat,
        "smulhi" | "umulhi" | "smin" | "smax" | "umin" | "umax" | "sadd_sat" | "uadd_sat" | "ssub_sat"
        | "usub_sat" | "clz" | "ctz" | "fadd" | "fsub" | "fmul" | "fdiv" | "fma" | "sqrt" | "fneg"
        | "fabs" | "floor" | "ceil" => Opcode::from_name(operation)?,
        _ => return None,
    })
}

impl Translator<'_, '_> {
    /// Translates an instruction that is no branch or call, and gives its results.
    pub fn operation(&mut self, operation: &str) -> Result<Vec<Value>> {
        if let Some(opcode) = counterpart(operation) {
            return Ok(vec![self.plain(opcode)?]);
        }
        for family in [Self::general, Self::integer, Self::vector] {
            if let Some(result) = family(self, operation)? {
                return Ok(vec![result]);
            }
        }
        for family in [Self::integer_pair, Self::memory] {
            if let Some(results) = family(self, operation)? {
                return Ok(results);
            }
        }
        Err(self.name.unsupported("the instruction"))
    }

    fn plain(&mut self, opcode: Opcode) -> Result<Value> {
        let operands = match opcode.form() {
            Form::Ternary => self.operands::<3>()?.to_vec(),
            Form::Binary => self.operands::<2>()?.to_vec(),
            _ => vec![self.value()?],
        };
        let result = match opcode.form() {
            Form::Convert(_) => self.c.convert(opcode, operands[0], self.stated_type()?),
            _ => self.c.op(opcode, Flags::NONE, &operands),
        };
        let keeps_nan = matches!(opcode, Opcode::FNeg | Opcode::FAbs | Opcode::CopySign);
        Ok(if keeps_nan { result } else { self.canonical(result) })
    }

    /// The result of float arithmetic, with the one NaN if the file asks for that.
    pub fn canonical(&mut self, result: Value) -> Value {
        let Some(kind) = self.c.ty(result).float_kind().filter(|_| self.canonical_nans) else {
            return result;
        };
        let is_number = self.c.fcmp(FloatCond::Ord, result, result);
        self.c.select(is_number, result, Format::of(kind).nan())
    }

    /// A `bool` as CLIF has it: 0 or 1 in an `i8`, or 0 or -1 in each lane of a vector like `like`.
    pub fn condition(&mut self, truth: Value, like: Type) -> Value {
        match like.is_vector() {
            true => self.c.convert(Opcode::SExt, truth, like.as_int()),
            false => self.c.convert(Opcode::ZExt, truth, Type::I8),
        }
    }

    pub fn constant(&mut self, ty: Type) -> Result<Value> {
        let lanes = match self.constants.get(self.words.peek().text).copied() {
            Some(mut declared) => literal::read(&mut declared, ty).inspect(|_| _ = self.words.next())?,
            None => literal::read(&mut self.words, ty)?,
        };
        Ok(self.c.func.vector_constant(ty, lanes))
    }

    fn general(&mut self, operation: &str) -> Result<Option<Value>> {
        Ok(Some(match operation {
            "iconst" | "vconst" => self.constant(self.stated_type()?)?,
            "f16const" => self.constant(Type::F16)?,
            "f32const" => self.constant(Type::F32)?,
            "f64const" => self.constant(Type::F64)?,
            "select" => {
                let [tested, a, b] = self.operands()?;
                let condition = self.truth(tested);
                self.c.select(condition, a, b)
            }
            "icmp" | "icmp_imm" => {
                let cond = IntCond::from_name(self.words.peek().text)
                    .ok_or_else(|| self.words.expected("a relation"))?;
                self.words.next();
                let [a, b] = self.two_integers(operation == "icmp_imm")?;
                let truth = self.c.icmp(cond, a, b);
                self.condition(truth, self.c.ty(a))
            }
            "fcmp" => {
                let name = self.words.peek().text;
                let cond = FloatCond::from_name(if name == "ne" { "une" } else { name })
                    .or(FloatCond::from_name(&format!("o{name}")));
                let cond = cond.ok_or_else(|| self.words.expected("a relation"))?;
                self.words.next();
                let [a, b] = self.operands()?;
                let truth = self.c.fcmp(cond, a, b);
                self.condition(truth, self.c.ty(a))
            }
            "fcvt_to_sint" | "fcvt_to_uint" => {
                let (a, to, signed) = (self.value()?, self.stated_type()?, operation == "fcvt_to_sint");
                self.check(self.c.ty(a).is_float())?;
                let wide = self.c.convert(Opcode::FConvert, a, Type::F64);
                let (whole, limit) = (
                    self.c.unary(Opcode::FTrunc, wide),
                    2f64.powi(to.lane_bits() as i32 - i32::from(signed)),
                );
                let above = self.c.fcmp(FloatCond::Uge, whole, limit.to_bits());
                let below = self.c.fcmp(FloatCond::Olt, whole, if signed { (-limit).to_bits() } else { 0 });
                let outside = self.c.or(above, below);
                self.trap_if(outside);
                self.c.convert(if signed { Opcode::FToS } else { Opcode::FToU }, a, to)
            }
            _ => return Ok(None),
        }))
    }
}
