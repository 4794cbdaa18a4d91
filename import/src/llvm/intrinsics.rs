//! Calls to `llvm.*`.

use hemi_ir::{Access, Align, Flags, FloatClass, Form, Imm, InstData, IntCond, Opcode, Type, Value, Values};
use smallvec::SmallVec;

use super::body::{Body, Outcome, Typed, nothing};
use super::scanner::Result;
use super::types::Ty;
use super::{integers, libm};

/// A call to an intrinsic.
struct Call<'a> {
    /// The name without `llvm.` and the types at its end.
    name: &'a str,
    flags: Flags,
    args: &'a [Typed],
    result: Ty,
}

/// `name` without the types that tell its overloads apart, as in `memcpy.p0.p0.i64`.
fn base_name(mut name: &str) -> &str {
    let is_type = |part: &str| {
        let size = part.strip_prefix("bf").or_else(|| part.strip_prefix(['i', 'f', 'p', 'v']));
        size.is_some_and(|size| size.starts_with(|first: char| first.is_ascii_digit()))
    };
    while let Some((front, _)) = name.rsplit_once('.').filter(|&(_, last)| is_type(last)) {
        name = front;
    }
    name
}

impl Body<'_, '_> {
    pub fn intrinsic(&mut self, full_name: &str, flags: Flags, result: Ty) -> Result<Outcome> {
        let family = full_name.split('.').next().unwrap_or_default();
        let is_hint = matches!(
            family,
            "lifetime" | "dbg" | "assume" | "donothing" | "sideeffect" | "va_end" | "fake" | "var"
        ) || full_name == "experimental.noalias.scope.decl";
        if is_hint {
            self.reader.scan.skip_line();
            return Ok(nothing());
        }
        let refusal = self.start;
        let refusal = || refusal.unsupported(format_args!("the intrinsic `llvm.{full_name}`"));
        if full_name.starts_with("experimental.constrained") || family == "read_register" {
            return Err(refusal());
        }
        let arguments = self.arguments()?;
        self.reader.function_attributes()?;
        let class = self.reader.attachments()?.class;
        let mut args = SmallVec::<[Typed; 4]>::new();
        for argument in &arguments {
            self.single(argument.ty)?;
            args.push(Typed {
                ty: argument.ty,
                value: argument.values[0],
                bits: self.reader.types[argument.ty].lane_bits,
            });
        }
        let pointers = arguments.iter().filter(|argument| self.reader.types.lane(argument.ty) == Ty::PTR);
        let mut access = Access::aligned(
            pointers.map(|pointer| pointer.attributes.align).min().flatten().unwrap_or(Align::ONE),
        );
        if family == "masked" {
            access.class = class;
        }

        let call = Call { name: base_name(full_name), flags, args: &args, result };
        let values = if result == Ty::VOID {
            self.effect_intrinsic(&call, access)?.then(Values::new)
        } else if self.reader.types[result].single.is_none() {
            self.pair_intrinsic(&call)?.map(|pair| Values::from_slice(&pair))
        } else {
            self.value_intrinsic(&call, access)?.map(|value| Values::from_slice(&[value]))
        };
        let values = values.ok_or_else(refusal)?;
        let parts = self.reader.types.parts(result, self.start)?;
        self.require(parts.iter().map(|part| part.ty).eq(values.iter().map(|&value| self.func.ty(value))))?;
        Ok((result, values))
    }

    /// LLVM 19 gives a masked access its alignment as an operand, and LLVM 23 as an attribute.
    fn aligned_by(&self, operand: &[Typed], mut access: Access) -> Access {
        let stated = operand.first().and_then(|align| Align::new(self.func.as_bits(align.value)? as u64));
        access.align = stated.unwrap_or(access.align);
        access
    }

    /// Returns whether the intrinsic is known.
    fn effect_intrinsic(&mut self, call: &Call<'_>, mut access: Access) -> Result<bool> {
        let data = match (call.name, call.args) {
            (
                "memcpy" | "memcpy.inline" | "memmove" | "memset" | "memset.inline",
                &[to, from, size, volatile],
            ) => {
                let opcode = match &call.name[..6] {
                    "memcpy" => Opcode::MemCopy,
                    "memset" => Opcode::MemSet,
                    _ => Opcode::MemMove,
                };
                access.volatile = self.func.as_bits(volatile.value) != Some(0);
                let size = self.cursor().resize(Opcode::ZExt, size.value, Type::I64);
                InstData::new(opcode, &[to.value, from.value, size]).with_imm(Imm::Access(access))
            }
            ("va_start", [list]) => InstData::new(Opcode::VaStart, &[list.value]),
            ("va_copy", [to, from]) => {
                let size =
                    match self.reader.module.triple.as_deref().and_then(|triple| triple.split('-').next()) {
                        Some("x86_64") => 24,
                        Some("aarch64") => 32,
                        Some("riscv64") => 8,
                        Some("wasm32") => 4,
                        _ => {
                            return Err(self
                                .start
                                .unsupported("`llvm.va_copy` without a known target triple"));
                        }
                    };
                let size = self.func.constant(Type::I64, size);
                InstData::new(Opcode::MemCopy, &[to.value, from.value, size])
                    .with_imm(Imm::Access(Access::of(Type::I32)))
            }
            ("stackrestore", [mark]) => InstData::new(Opcode::StackRestore, &[mark.value]),
            ("prefetch", [address, ..]) => InstData::new(Opcode::Prefetch, &[address.value]),
            ("trap" | "debugtrap" | "ubsantrap", _) => {
                self.trap();
                return Ok(true);
            }
            ("masked.store" | "masked.scatter", [data, address, align @ .., mask]) => {
                let access = self.aligned_by(align, access);
                return self.masked_store(address.value, *data, mask.value, access).map(|()| true);
            }
            _ => return Ok(false),
        };
        self.cursor().effect(data);
        Ok(true)
    }

    fn pair_intrinsic(&mut self, call: &Call<'_>) -> Result<Option<[Value; 2]>> {
        Ok(Some(match (call.name, call.args) {
            ("frexp" | "modf", [x]) => self.library_call_with_output(call.name, x.value)?,
            ("sincos", [x]) => [self.library_call("sin", &[x.value])?, self.library_call("cos", &[x.value])?],
            (name, [a, b]) if a.ty == b.ty && self.is_integer(a.ty) => {
                let opcode = match name.strip_suffix(".with.overflow") {
                    Some("sadd" | "uadd") => Opcode::Add,
                    Some("ssub" | "usub") => Opcode::Sub,
                    Some("smul" | "umul") => Opcode::Mul,
                    _ => return Ok(None),
                };
                integers::checked(&mut self.cursor(), opcode, name.starts_with('s'), a.value, b.value, a.bits)
            }
            _ => return Ok(None),
        }))
    }

    fn value_intrinsic(&mut self, call: &Call<'_>, access: Access) -> Result<Option<Value>> {
        let ty = self.single(call.result)?;
        Ok(Some(match (call.name, call.args) {
            ("expect", [value, usual]) => {
                self.flow.expected.extend(self.func.as_bits(usual.value).map(|usual| (value.value, usual)));
                value.value
            }
            ("expect.with.probability" | "annotation" | "ptr.annotation", [value, ..]) => value.value,
            ("is.constant", [value]) => {
                self.func.constant(ty, self.func.as_constant(value.value).is_some().into())
            }
            // The size is not known: the least or the most that it could be.
            ("objectsize", [_, least, ..]) => {
                self.func.int(ty, if self.func.as_bits(least.value) == Some(1) { 0 } else { -1 })
            }
            ("threadlocal.address", [variable]) => {
                self.cursor().value(InstData::new(Opcode::ThreadLocal, &[variable.value]), ty)
            }
            ("stacksave", []) => self.cursor().value(InstData::new(Opcode::StackSave, &[]), ty),
            ("load.relative", [table, offset]) => return Ok(self.load_relative(table.value, offset.value)),
            ("experimental.vector.extract.last.active", [data, mask, otherwise]) => {
                self.require(self.func.ty(mask.value) == self.func.ty(data.value).mask())?;
                let at = &mut self.cursor();
                (0..at.ty(mask.value).lanes()).fold(otherwise.value, |found, lane| {
                    let (is_on, value) = (at.extract(mask.value, lane), at.extract(data.value, lane));
                    at.select(is_on, value, found)
                })
            }
            ("experimental.cttz.elts", [mask, _]) if mask.bits == 1 && ty.is_int() => {
                let (lanes, at) = (self.func.ty(mask.value).lanes(), &mut self.cursor());
                (0..lanes).rev().fold(at.func.constant(ty, lanes as u128), |later, lane| {
                    let (is_on, index) = (at.extract(mask.value, lane), at.func.constant(ty, lane as u128));
                    at.select(is_on, index, later)
                })
            }
            ("ptrmask", [address, mask]) => {
                let at = &mut self.cursor();
                let bits = at.bitcast(address.value, ty.as_int());
                let mask = at.convert(Opcode::ZExt, mask.value, ty.as_int());
                let masked = at.and(bits, mask);
                let step = at.sub(masked, bits);
                at.ptradd(address.value, step)
            }
            ("masked.load" | "masked.gather", [address, align @ .., mask, otherwise]) => {
                self.masked_load(address.value, mask.value, *otherwise, self.aligned_by(align, access))?
            }
            (name, _) if name.starts_with("vector.reduce.") => {
                return self.reduce(&name["vector.reduce.".len()..], call.flags, call.args, call.result);
            }
            (_, [first, ..]) if self.is_integer(first.ty) => return Ok(self.integer_intrinsic(call, ty)),
            (_, [first, ..]) if self.func.ty(first.value).is_float() => {
                return self.float_intrinsic(call, ty);
            }
            _ => return Ok(None),
        }))
    }

    fn integer_intrinsic(&mut self, call: &Call<'_>, ty: Type) -> Option<Value> {
        let (bits, result_bits) = (call.args[0].bits, self.reader.types[call.result].lane_bits);
        let alike: Values =
            call.args.iter().take_while(|arg| arg.ty == call.args[0].ty).map(|arg| arg.value).collect();
        let at = &mut self.cursor();
        Some(match (call.name, &alike[..]) {
            ("smin" | "smax" | "umin" | "umax", &[a, b]) => {
                integers::binary(at, Opcode::from_name(call.name)?, Flags::NONE, a, b, bits)
            }
            ("sadd.sat", &[a, b]) => integers::saturating(at, Opcode::SAddSat, a, b, bits),
            ("uadd.sat", &[a, b]) => integers::saturating(at, Opcode::UAddSat, a, b, bits),
            ("ssub.sat", &[a, b]) => integers::saturating(at, Opcode::SSubSat, a, b, bits),
            ("usub.sat", &[a, b]) => integers::saturating(at, Opcode::USubSat, a, b, bits),
            ("abs", &[a, ..]) => integers::unary(at, Opcode::Abs, a, bits),
            ("ctlz", &[a, ..]) => integers::unary(at, Opcode::Clz, a, bits),
            ("cttz", &[a, ..]) => integers::unary(at, Opcode::Ctz, a, bits),
            ("ctpop", &[a]) => integers::unary(at, Opcode::PopCount, a, bits),
            ("bswap", &[a]) => integers::unary(at, Opcode::ByteSwap, a, bits),
            ("bitreverse", &[a]) => integers::reverse_bits(at, a, bits),
            ("fshl" | "fshr", &[high, low, count]) => {
                integers::funnel_shift(at, call.name == "fshl", [high, low, count], bits)
            }
            ("scmp" | "ucmp", &[a, b]) if ty.is_int() => {
                let greater = if call.name == "scmp" { IntCond::Sgt } else { IntCond::Ugt };
                let [above, below] = [greater, greater.swapped()].map(|cond| {
                    let holds = integers::compare(at, cond, a, b, bits);
                    at.convert(Opcode::ZExt, holds, ty)
                });
                let order = at.sub(above, below);
                integers::wrap(at, order, result_bits)
            }
            _ => return None,
        })
    }

    fn float_intrinsic(&mut self, call: &Call<'_>, ty: Type) -> Result<Option<Value>> {
        let values: Values = call.args.iter().map(|arg| arg.value).collect();
        let opcode = match call.name {
            "fmuladd" | "fma" | "sqrt" | "fabs" | "copysign" | "floor" | "ceil" => {
                Opcode::from_name(call.name)
            }
            "trunc" => Some(Opcode::FTrunc),
            "rint" | "nearbyint" | "roundeven" => Some(Opcode::RoundEven),
            "round" => Some(Opcode::RoundAway),
            "minnum" | "minimumnum" => Some(Opcode::FMin),
            "maxnum" | "maximumnum" => Some(Opcode::FMax),
            "minimum" => Some(Opcode::FMinimum),
            "maximum" => Some(Opcode::FMaximum),
            _ => None,
        };
        if let Some(opcode) = opcode {
            let arity = [Form::Unary, Form::Binary, Form::Ternary].get(values.len() - 1);
            self.require(arity == Some(&opcode.form()))?;
            return Ok(Some(self.cursor().op(opcode, call.flags, &values)));
        }
        let is_whole_width = ty.is_int() && ty.lane_bits() == self.reader.types[call.result].lane_bits;
        let at = &mut self.cursor();
        Ok(Some(match (call.name, &values[..]) {
            ("lrint" | "llrint" | "lround" | "llround", &[x]) => {
                let rounded = at.unary(
                    if call.name.ends_with("rint") { Opcode::RoundEven } else { Opcode::RoundAway },
                    x,
                );
                at.convert(Opcode::FToS, rounded, ty)
            }
            ("fptosi.sat", &[x]) if is_whole_width => at.convert(Opcode::FToSSat, x, ty),
            ("fptoui.sat", &[x]) if is_whole_width => at.convert(Opcode::FToUSat, x, ty),
            ("canonicalize", &[x]) => at.binary(Opcode::FMinimum, x, x),
            ("is.fpclass", &[x, classes]) => {
                let Some(classes) = at.func.as_bits(classes) else { return Ok(None) };
                let classes = Imm::FloatClass(FloatClass::from_bits_truncate(classes as u16));
                at.value(InstData::new(Opcode::FClass, &[x]).with_imm(classes), ty)
            }
            // In `double`, every `int` is exact.
            ("powi", &[x, power]) => {
                let (x, power) =
                    (at.convert(Opcode::FConvert, x, Type::F64), at.convert(Opcode::SToF, power, Type::F64));
                let result = self.library_call("pow", &[x, power])?;
                self.cursor().convert(Opcode::FConvert, result, ty)
            }
            (name, _) if libm::has(name) => self.library_call(name, &values)?,
            _ => return Ok(None),
        }))
    }
}
