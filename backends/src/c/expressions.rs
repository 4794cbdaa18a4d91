//! Writes the instructions that give a value. Each expression has the type that holds its result, or is an
//! `int` with the same value.

use hemi_ir::{FloatCond, Form, Imm, Inst, InstData, IntCond, Opcode, Type, Value, sign_extend};

use super::function::C;
use super::types::{held, signed};
use crate::structured::text::{Expression, Language, call, compound, ordering, simple};

fn bitcast(to: &str, from: &str, value: Expression) -> Expression {
    call("HEMI_BITCAST", [simple(to), simple(from), value])
}

fn cast(to: &str, value: Expression) -> Expression {
    simple(format!("({to}){value}"))
}

pub(super) fn constant(ty: Type, bits: u128) -> Expression {
    // Small numbers read best in decimal, and masks in hex.
    let digits = if bits < 0x10000 { bits.to_string() } else { format!("{bits:#x}") };
    let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits as u64));
    match ty {
        Type::PTR if bits == 0 => simple("NULL"),
        Type::PTR => simple(format!("(void *)(uintptr_t){digits}u")),
        Type::F32 if single.is_finite() => simple(format!("{single:?}f")),
        Type::F64 if double.is_finite() => simple(format!("{double:?}")),
        Type::F32 | Type::F64 => bitcast(held(ty), held(ty.as_int()), constant(ty.as_int(), bits)),
        Type::I64 => simple(format!("UINT64_C({digits})")),
        _ => simple(format!("{digits}u")),
    }
}

impl C<'_> {
    pub fn expression(&self, inst: Inst) -> Expression {
        use Opcode::*;
        let (data, ty) = (&self.func[inst], self.func.ty(self.func.result(inst)));
        let arg = |index: usize| self.value(data.args[index]);
        match (data.opcode, &data.imm) {
            (Load, Imm::Access(access)) if !access.volatile => call("HEMI_LOAD", [simple(held(ty)), arg(0)]),
            (Load, Imm::Access(access)) if access.align.bytes() >= ty.bytes().into() => {
                simple(format!("*({} volatile *){}", held(ty), arg(0)))
            }
            (Load, _) => simple(format!(
                "*({0} *)hemi_move_volatile(&({0}){{0}}, {1}, {2})",
                held(ty),
                arg(0).text,
                ty.bytes()
            )),
            (PtrAdd, _) => call("hemi_offset", [arg(0), self.offset(data.args[1])]),
            (Select, _) => compound(format!("{} ? {} : {}", arg(0), arg(1), arg(2))),
            (ThreadLocal, _) => arg(0),
            (StackSave, _) => simple("hemi_stack"),
            (_, Imm::Align(align)) => {
                call("hemi_allocate", [simple("&hemi_stack"), arg(0), simple(align.bytes().to_string())])
            }
            (_, &Imm::IntCond(cond)) => self.compare_integers(cond, data.args[0], data.args[1]),
            (_, &Imm::FloatCond(cond)) => compare_floats(cond, arg(0), arg(1)),
            (Bitcast, _) => reinterpret(arg(0), self.func.ty(data.args[0]), ty),
            (opcode, _) if matches!(opcode.form(), Form::Convert(_)) => {
                self.convert(opcode, data.args[0], ty)
            }
            _ if ty.is_float() => self.float(data, ty),
            _ => self.integer(data, ty),
        }
    }

    /// An operand that is converted to `uint64_t` where it stands.
    fn offset(&self, value: Value) -> Expression {
        match self.func.as_bits(value) {
            Some(bits @ ..0x8000_0000) => simple(bits.to_string()),
            _ => self.value(value),
        }
    }

    fn signed(&self, value: Value) -> Expression {
        let ty = self.func.ty(value);
        match self.func.as_bits(value).map(|bits| sign_extend(bits, ty.bits())) {
            Some(number) if number.unsigned_abs() < 1 << 31 && ty != Type::I64 => simple(number.to_string()),
            Some(number) if number.unsigned_abs() < 1 << 63 && ty.bits() == 64 => {
                simple(format!("INT64_C({number})"))
            }
            _ if ty == Type::BOOL => simple(format!("-(int){}", self.value(value))),
            _ if ty == Type::PTR => cast("int64_t", cast("uintptr_t", self.value(value))),
            _ => cast(signed(ty), self.value(value)),
        }
    }

    fn integer(&self, data: &InstData, ty: Type) -> Expression {
        use Opcode::*;
        let (opcode, a, b) = (data.opcode, data.args[0], data.args[data.args.len() - 1]);
        let is_signed = matches!(opcode, SDiv | SRem | AShr);
        let operator = match opcode {
            Xor if ty == Type::BOOL && self.func.as_bits(b) == Some(1) => return self.negation(self.body, a),
            Add => "+",
            Sub => "-",
            Mul => "*",
            SDiv | UDiv => "/",
            SRem | URem => "%",
            And => "&",
            Or => "|",
            Xor => "^",
            Shl => "<<",
            LShr | AShr => ">>",
            _ => {
                return call(
                    format_args!("hemi_{opcode}_{ty}"),
                    data.args.iter().map(|&arg| self.value(arg)),
                );
            }
        };
        let may_leave_range = matches!(opcode, Add | Sub | Mul | Shl);
        let left = match self.value(a) {
            _ if is_signed => self.signed(a),
            // A small integer would be promoted to `int`, which may overflow.
            left if ty.bits() < 32 && matches!(opcode, Mul | Shl) => cast("uint32_t", left),
            left => left,
        };
        let right = match (opcode, self.func.as_bits(b)) {
            (Shl | LShr | AShr, Some(count)) => simple((count % u128::from(ty.bits())).to_string()),
            (Shl | LShr | AShr, None) => compound(format!("{} & {}", self.value(b), ty.bits() - 1)),
            _ if is_signed => self.signed(b),
            (Add, Some(bits)) if sign_extend(bits, ty.bits()) < 0 && ty.bits() >= 32 => {
                return compound(format!("{left} - {}", constant(ty, bits.wrapping_neg() & ty.lane_ones())));
            }
            _ => self.value(b),
        };
        let result = compound(format!("{left} {operator} {right}"));
        if is_signed || may_leave_range && ty.bits() < 32 { cast(held(ty), result) } else { result }
    }

    fn float(&self, data: &InstData, ty: Type) -> Expression {
        use Opcode::*;
        let arg = |index: usize| self.value(data.args[index]);
        let binary = |operator| compound(format!("{} {operator} {}", arg(0), arg(1)));
        let library = |name| {
            call(
                format_args!("{name}{}", if ty == Type::F32 { "f" } else { "" }),
                data.args.iter().map(|&arg| self.value(arg)),
            )
        };
        match data.opcode {
            FAdd => binary("+"),
            FSub => binary("-"),
            FMul => call(format_args!("hemi_unfused_{ty}"), [binary("*")]),
            // A compiler may turn a division into a product.
            FDiv => call(format_args!("hemi_unfused_{ty}"), [binary("/")]),
            FNeg => simple(format!("-{}", arg(0))),
            FTrunc => library("trunc"),
            RoundAway => library("round"),
            opcode => library(opcode.name()),
        }
    }

    pub fn compare_integers(&self, cond: IntCond, a: Value, b: Value) -> Expression {
        let [a, b] = [a, b].map(|operand| match self.value(operand) {
            _ if cond.is_signed() => self.signed(operand),
            // C orders addresses only within one object, and may take one past its end for no other.
            address if self.func.ty(operand) == Type::PTR && self.func.as_bits(b) != Some(0) => {
                cast("uintptr_t", address)
            }
            address if self.func.ty(operand) == Type::PTR && ordering(cond).is_some() => {
                cast("uintptr_t", address)
            }
            number => number,
        });
        compound(format!(
            "{a} {} {b}",
            ordering(cond).unwrap_or(if cond == IntCond::Eq { "==" } else { "!=" })
        ))
    }

    fn convert(&self, opcode: Opcode, a: Value, to: Type) -> Expression {
        use Opcode::*;
        let from = self.func.ty(a);
        match opcode {
            SExt | SToF => cast(held(to), self.signed(a)),
            FToS | FToU => call(format_args!("hemi_{opcode}_{to}"), [self.value(a)]),
            FConvert if [from, to].contains(&Type::F16) => {
                call(format_args!("hemi_{from}_to_{to}"), [self.value(a)])
            }
            _ => cast(held(to), self.value(a)),
        }
    }
}

fn compare_floats(cond: FloatCond, a: Expression, b: Expression) -> Expression {
    use FloatCond::*;
    let operator = match cond {
        Oeq => "==",
        Une => "!=",
        Olt => "<",
        Ole => "<=",
        Ogt => ">",
        Oge => ">=",
        One => return call("hemi_differ", [a, b]),
        Uno => return call("hemi_unordered", [a, b]),
        _ => return simple(format!("!{}", compare_floats(cond.inverse(), a, b))),
    };
    compound(format!("{a} {operator} {b}"))
}

fn reinterpret(value: Expression, from: Type, to: Type) -> Expression {
    match (from, to) {
        _ if held(from) == held(to) => value,
        (Type::PTR, _) => reinterpret(cast("uint64_t", cast("uintptr_t", value)), Type::I64, to),
        (_, Type::PTR) => cast("void *", cast("uintptr_t", reinterpret(value, from, Type::I64))),
        _ => bitcast(held(to), held(from), value),
    }
}
