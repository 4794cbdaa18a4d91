//! Writes the expressions and statements of a function.

use hemi_ir::{
    EntitySet, Flags, FloatCond, Form, Function, Imm, Inst, InstData, IntCond, Opcode, Type, Value, ValueDef,
    sign_extend,
};

use super::Globals;
use crate::linear::is_zero_extended;
use crate::structured::ends_in_tail_call;
use crate::structured::text::{Body, Expression, Language, Lines, call, compound, list, ordering, simple};

/// Engines parse nested statements by recursion.
const DEEPEST_STATEMENT: usize = 400;

struct Js<'a> {
    body: &'a Body<'a>,
    func: &'a Function,
    globals: &'a Globals<'a>,
    /// The floats that something other than arithmetic uses, so that the bits of a NaN may be seen.
    seen: EntitySet<Value>,
}

pub(super) fn write(func: &Function, globals: &Globals) -> String {
    let body = &Body::new(func, &globals.scope, DEEPEST_STATEMENT, true, |inst| {
        func[inst].opcode == Opcode::MemSet || is_copy(&func[inst])
    });
    let mut seen = EntitySet::new();
    seen.extend(
        func.all_insts()
            .map(|inst| &func[inst])
            .filter(|data| !is_arithmetic(data))
            .flat_map(|data| &data.args)
            .copied(),
    );
    seen.extend(
        func.blocks().iter().flat_map(|&block| func.edges(block)).flat_map(|edge| &edge.args).copied(),
    );
    let lines = body.write(&Js { body, func, globals, seen }, 2);
    let (name, params) = (
        &globals.names[func.symbol],
        list(func.params(func.entry()).iter().map(|&param| body.name(param).to_owned())),
    );
    if !func.blocks().iter().any(|&block| ends_in_tail_call(func, block)) {
        return format!("  function {name}({params}) {{\n{lines}  }}\n");
    }
    format!(
        "  function {name}(...args) {{\n    return finishTailCalls({name}.body(...args));\n  }}\n  \
         {name}.body = ({params}) => {{\n{lines}  }};\n"
    )
}

fn is_copy(data: &InstData) -> bool {
    matches!(data.opcode, Opcode::MemCopy | Opcode::MemMove)
}

/// Whether an instruction takes all NaNs alike, and leaves the bits of one that it gives open.
fn is_arithmetic(data: &InstData) -> bool {
    !matches!(data.opcode.form(), Form::Fixed(..) | Form::Variadic)
        && !matches!(data.opcode, Opcode::FNeg | Opcode::FAbs)
}

/// Whether values of a type are JavaScript's floats.
fn is_number(ty: Type) -> bool {
    [Type::F16, Type::F32, Type::F64].contains(&ty)
}

/// A value of under 32 bits, with zeros or its sign above.
pub(super) fn extended(value: Expression, ty: Type, signed: bool) -> Expression {
    let spare = 32 - ty.bits();
    compound(if signed {
        format!("{value} << {spare} >> {spare}")
    } else {
        format!("{value} & {:#x}", ty.lane_ones())
    })
}

fn constant(ty: Type, bits: u128) -> Expression {
    let whole = sign_extend(bits, ty.bits());
    let number = ty.float_kind().filter(|_| is_number(ty)).map(|kind| kind.decode(bits as u64));
    simple(match number {
        Some(number) if number.is_nan() => format!("{ty}FromBits({})", constant(ty.as_int(), bits).text),
        Some(f64::INFINITY) => "Infinity".to_owned(),
        Some(f64::NEG_INFINITY) => "-Infinity".to_owned(),
        Some(number) => format!("{number:?}"),
        None if ty == Type::BOOL => (bits != 0).to_string(),
        None if ty == Type::I64 => format!("{whole}n"),
        None if ty.bits() < 32 => bits.to_string(),
        None => whole.to_string(),
    })
}

/// Brings the exact result of an operation back to a type.
fn rounded(ty: Type, exact: Expression) -> Expression {
    match ty {
        Type::F16 => call("f16round", [exact]),
        Type::F32 => call("Math.fround", [exact]),
        Type::F64 => exact,
        Type::I64 => call("BigInt.asIntN", [simple("64"), exact]),
        _ => compound(format!("{exact} | 0")),
    }
}

impl Js<'_> {
    /// Whether a float may be an `ExactNaN`.
    fn may_be_object(&self, value: Value) -> bool {
        match self.func.def_data(value) {
            Some(data) if matches!(data.opcode, Opcode::FNeg | Opcode::FAbs) => self.seen.contains(value),
            Some(data) if data.opcode == Opcode::Load && self.func.ty(value) != Type::F16 => {
                self.seen.contains(value)
            }
            Some(data) => !is_arithmetic(data),
            None => self
                .func
                .as_bits(value)
                .is_none_or(|bits| constant(self.func.ty(value), bits).text.ends_with(')')),
        }
    }

    /// A float as a plain number.
    fn number(&self, value: Value) -> Expression {
        if self.may_be_object(value) { simple(format!("+{}", self.value(value))) } else { self.value(value) }
    }

    /// The number that an integer stands for.
    fn integer(&self, value: Value, signed: bool) -> Expression {
        let ty = self.func.ty(value);
        if let Some(bits) = self.func.as_bits(value) {
            let whole = if signed { sign_extend(bits, ty.bits()) } else { (bits & ty.lane_ones()) as i128 };
            return simple(format!("{whole}{}", if ty == Type::I64 { "n" } else { "" }));
        }
        let plain = self.value(value);
        match (ty, signed) {
            (Type::BOOL, _) => compound(format!("{plain} ? {} : 0", if signed { -1 } else { 1 })),
            (Type::I32 | Type::I64, true) => plain,
            (Type::I32, false) => compound(format!("{plain} >>> 0")),
            (Type::I64, false) => call("BigInt.asUintN", [simple("64"), plain]),
            (_, false) if is_zero_extended(self.func, value) => plain,
            _ => extended(plain, ty, signed),
        }
    }

    fn expression(&self, inst: Inst) -> Expression {
        let (data, result) = (&self.func[inst], self.func.result(inst));
        let (ty, arg) = (self.func.ty(result), |index: usize| self.value(data.args[index]));
        match (data.opcode, &data.imm) {
            (Opcode::StackSave, _) => simple("sp"),
            (Opcode::Load, _) => self.load(result, arg(0).text),
            (Opcode::Select, _) => compound(format!("{} ? {} : {}", arg(0), arg(1), arg(2))),
            (_, &Imm::IntCond(cond)) => self.compare(cond, &data.args),
            (_, &Imm::FloatCond(cond)) => self.compare_floats(cond, data.args[0], data.args[1]),
            (opcode, _) if opcode == Opcode::Bitcast || matches!(opcode.form(), Form::Convert(_)) => {
                self.convert(opcode, data.args[0], ty)
            }
            _ if ty.is_float() => self.float(data, result),
            _ => self.arithmetic(data, ty),
        }
    }

    fn arithmetic(&self, data: &InstData, ty: Type) -> Expression {
        use Opcode::*;
        let (opcode, a, b) = (data.opcode, data.args[0], data.args[data.args.len() - 1]);
        let is_signed = matches!(opcode, SDiv | SRem | AShr | SMulHi);
        let plain = |operator| compound(format!("{} {operator} {}", self.value(a), self.value(b)));
        let exact = |operator| {
            compound(format!("{} {operator} {}", self.integer(a, is_signed), self.integer(b, is_signed)))
        };
        let count = || match self.func.as_bits(b) {
            Some(count) => constant(ty, count % u128::from(ty.bits())),
            None if ty == Type::I32 => self.value(b),
            None => compound(format!("{} & {}", self.value(b), constant(ty, (ty.bits() - 1).into()))),
        };
        let shift = |value: Expression, operator| compound(format!("{value} {operator} {}", count()));
        match (opcode, ty) {
            (And, Type::BOOL) => plain("&&"),
            (Or, Type::BOOL) => plain("||"),
            (Xor, Type::BOOL) if self.func.as_bits(b) == Some(1) => self.negation(self.body, a),
            (Xor, Type::BOOL) => plain("!=="),
            (And, _) => plain("&"),
            (Or, _) => plain("|"),
            (Xor, _) => plain("^"),
            (Add | PtrAdd, _) => rounded(ty, plain("+")),
            (Sub, _) => rounded(ty, plain("-")),
            (Mul, Type::I64) => rounded(ty, plain("*")),
            (Mul, _) => call("Math.imul", [self.value(a), self.value(b)]),
            (SMulHi | UMulHi, _) => rounded(ty, compound(format!("{} >> 64n", exact("*")))),
            (SDiv | UDiv, _) => rounded(ty, exact("/")),
            (SRem | URem, _) => rounded(ty, exact("%")),
            (Shl, Type::I64) => rounded(ty, shift(self.value(a), "<<")),
            (Shl, _) => shift(self.value(a), "<<"),
            (LShr, Type::I32) => rounded(ty, shift(self.value(a), ">>>")),
            (LShr, Type::I64) => rounded(ty, shift(self.integer(a, false), ">>")),
            (LShr | AShr, _) => shift(self.integer(a, is_signed), ">>"),
            (Clz, _) => call("Math.clz32", [self.value(a)]),
            _ => unreachable!("the model has no `{opcode}` on {ty}"),
        }
    }

    /// A double has over twice the precision of the other formats, so rounding twice does no harm.
    fn float(&self, data: &InstData, result: Value) -> Expression {
        use Opcode::*;
        let (ty, arg) = (self.func.ty(result), |index: usize| self.value(data.args[index]));
        let binary = |operator| rounded(ty, compound(format!("{} {operator} {}", arg(0), arg(1))));
        let method = |name: &str| call(name, data.args.iter().map(|&arg| self.value(arg)));
        match data.opcode {
            FAdd => binary("+"),
            FSub => binary("-"),
            FMul => binary("*"),
            FDiv => binary("/"),
            Fma => rounded(ty, compound(format!("{} * {} + {}", arg(0), arg(1), arg(2)))),
            Sqrt => rounded(ty, method("Math.sqrt")),
            FNeg if self.seen.contains(result) => method("negate"),
            FAbs if self.seen.contains(result) => method("absolute"),
            FNeg => simple(format!("-{}", arg(0))),
            FAbs => method("Math.abs"),
            FMinimum => method("Math.min"),
            FMaximum => method("Math.max"),
            Floor => method("Math.floor"),
            Ceil => method("Math.ceil"),
            FTrunc => method("Math.trunc"),
            opcode => unreachable!("the model has no `{opcode}` on {ty}"),
        }
    }

    fn compare_floats(&self, cond: FloatCond, a: Value, b: Value) -> Expression {
        use FloatCond::*;
        let ordered = |operator| format!("{} {operator} {}", self.value(a), self.value(b));
        compound(match cond {
            Oeq => format!("{} === {}", self.number(a), self.number(b)),
            Une => format!("{} !== {}", self.number(a), self.number(b)),
            Olt => ordered("<"),
            Ole => ordered("<="),
            Ogt => ordered(">"),
            Oge => ordered(">="),
            One => format!("Math.abs({}) > 0", ordered("-")),
            Uno if a == b => return call("isNaN", [self.value(a)]),
            Uno => format!("isNaN({}) || isNaN({})", self.value(a).text, self.value(b).text),
            _ => return simple(format!("!{}", self.compare_floats(cond.inverse(), a, b))),
        })
    }

    fn convert(&self, opcode: Opcode, a: Value, to: Type) -> Expression {
        use Opcode::*;
        let from = self.func.ty(a);
        let integer = || self.integer(a, matches!(opcode, SExt | SToF));
        match opcode {
            Bitcast => {
                let bits = if is_number(from) {
                    call(format_args!("{from}Bits"), [self.value(a)])
                } else {
                    self.value(a)
                };
                if is_number(to) { call(format_args!("{to}FromBits"), [bits]) } else { bits }
            }
            SExt | ZExt if to == Type::I64 => call("BigInt", [integer()]),
            SExt | ZExt => integer(),
            Trunc if from == Type::I64 => {
                call("Number", [call("BigInt.asIntN", [simple("32"), self.value(a)])])
            }
            Trunc => self.value(a),
            FConvert if to.bits() > from.bits() => self.number(a),
            FConvert => rounded(to, self.value(a)),
            SToF | UToF if from == Type::I64 => rounded(to, call("Number", [integer()])),
            SToF | UToF => rounded(to, integer()),
            _ if to == Type::I64 => call("i64FromFloat", [self.value(a)]),
            _ => rounded(to, self.value(a)),
        }
    }

    fn load(&self, result: Value, address: String) -> Expression {
        let ty = self.func.ty(result);
        let plain =
            format!("heap.get{}({address}{})", accessor(ty), if ty.bits() > 8 { ", true" } else { "" });
        simple(match ty {
            Type::F16 => format!("f16FromBits({plain})"),
            Type::F32 | Type::F64 if self.seen.contains(result) => {
                format!("loadF{}(heap, {address})", ty.bits())
            }
            _ => plain,
        })
    }

    fn store(&self, address: String, value: Value) -> String {
        let (ty, mut stored) = (self.func.ty(value), self.value(value).text);
        if ty == Type::F16 {
            stored = format!("f16Bits({stored})");
        } else if is_number(ty) && self.may_be_object(value) {
            return format!("storeF{}(heap, {address}, {stored});", ty.bits());
        }
        format!("heap.set{}({address}, {stored}{});", accessor(ty), if ty.bits() > 8 { ", true" } else { "" })
    }

    fn call(&self, inst: Inst) -> String {
        let (body, data) = (self.body, &self.func[inst]);
        let callee = match self.func.def(data.args[0]) {
            ValueDef::Symbol(symbol) => self.globals.names[symbol].clone(),
            _ => format!("table[{}]", self.value(data.args[0]).text),
        };
        let arguments = data.args[1..].iter().map(|&arg| self.value(arg));
        if data.flags.contains(Flags::TAIL) {
            return format!("return {};", call("tailCall", [simple(callee)].into_iter().chain(arguments)));
        }
        let (called, results) = (call(callee, arguments), self.func.results(inst).collect::<Vec<_>>());
        match results[..] {
            _ if !results.iter().any(|&result| body.trees.is_used(result)) => format!("{called};"),
            [result] => self.assignment(body, result, &called.text),
            _ => {
                let names =
                    |results: &[Value]| list(results.iter().map(|&result| body.name(result).to_owned()));
                let new: Vec<_> =
                    results.iter().copied().filter(|&result| !body.trees.is_shared(result)).collect();
                match new.len() {
                    0 => format!("[{}] = {called};", names(&results)),
                    count if count == results.len() => format!("const [{}] = {called};", names(&results)),
                    _ => format!("let {}; [{}] = {called};", names(&new), names(&results)),
                }
            }
        }
    }
}

/// The part of a `DataView` method's name that says the type.
fn accessor(ty: Type) -> &'static str {
    match (ty, ty.bits()) {
        (Type::F32, _) => "Float32",
        (Type::F64, _) => "Float64",
        (_, 8) => "Uint8",
        (_, 16) => "Uint16",
        (_, 32) => "Int32",
        _ => "BigInt64",
    }
}

impl Language for Js<'_> {
    const HAS_GOTO: bool = false;

    fn value(&self, value: Value) -> Expression {
        match (self.body.trees.nested(self.func, value), self.func.def(value)) {
            (Some(inst), _) => self.expression(inst),
            (_, ValueDef::Result(_) | ValueDef::Param(_)) => simple(self.body.name(value)),
            (_, ValueDef::Symbol(symbol)) => match self.globals.module.symbols[symbol].function() {
                Some(_) => simple(format!(
                    "{} /* {} */",
                    self.globals.layout.addresses[symbol].unwrap_or(0),
                    self.globals.names[symbol]
                )),
                None => simple(&self.globals.names[symbol]),
            },
            _ => constant(self.func.ty(value), self.func.as_bits(value).unwrap_or(0)),
        }
    }

    fn compare(&self, cond: IntCond, args: &[Value]) -> Expression {
        let equality = if cond == IntCond::Eq { "===" } else { "!==" };
        let signed = cond.is_signed() || ordering(cond).is_none() && self.func.ty(args[0]).bits() >= 32;
        let [a, b] = [args[0], args[1]].map(|arg| self.integer(arg, signed));
        compound(format!("{a} {} {b}", ordering(cond).unwrap_or(equality)))
    }

    fn selector(&self, value: Value) -> Expression {
        self.integer(value, self.func.ty(value).bits() >= 32)
    }

    fn case(&self, ty: Type, bits: u128) -> String {
        constant(ty, bits).text
    }

    fn declare_variable(&self, ty: Type, name: &str) -> String {
        format!("let {name} = {};", constant(ty, 0).text)
    }

    fn declare_constant(&self, _: Type, name: &str) -> String {
        format!("const {name}")
    }

    fn statement(&self, inst: Inst, lines: &mut Lines) {
        use Opcode::*;
        let data = &self.func[inst];
        let arg = |index: usize| self.value(data.args[index]);
        lines.add(match data.opcode {
            Call => self.call(inst),
            Store => self.store(arg(0).text, data.args[1]),
            MemCopy | MemMove => format!("bytes.copyWithin({0}, {1}, {1} + {2});", arg(0), arg(1), arg(2)),
            MemSet => format!("bytes.fill({1}, {0}, {0} + {2});", arg(0), arg(1), arg(2)),
            StackRestore => format!("sp = {};", arg(0).text),
            Return => match data.args.len() {
                0 => "return;".to_owned(),
                1 => format!("return {};", arg(0).text),
                count => format!("return [{}];", list((0..count).map(|index| arg(index).text))),
            },
            Trap | Unreachable => format!("throw new Error(\"{}\");", data.opcode),
            _ => self.assignment(self.body, self.func.result(inst), &self.expression(inst).text),
        });
    }
}
