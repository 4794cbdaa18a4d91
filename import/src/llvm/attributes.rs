//! Attributes of functions, calls and parameters. Those that only permit optimizations which hemi does
//! not make are skipped, so that a newer clang's additions do no harm.

use hemi_ir::{Align, Extension, Flags, Inlining, Param, Passing, Signature, Type};

use super::Reader;
use super::scanner::{Position, Result};
use super::types::{Kind, Ty};

#[derive(Clone, Copy, Default)]
pub struct FunctionAttributes<'s> {
    pub inlining: Inlining,
    /// It is marked `cold`, or never returns.
    pub cold: bool,
    pub returns_twice: bool,
    pub cpu: Option<&'s str>,
    pub features: Option<&'s str>,
    will_return: bool,
    /// What its `memory` attribute promises.
    memory: Flags,
}

impl<'s> FunctionAttributes<'s> {
    pub fn merge(&mut self, other: &FunctionAttributes<'s>) {
        if self.inlining == Inlining::Auto {
            self.inlining = other.inlining;
        }
        self.cold |= other.cold;
        self.returns_twice |= other.returns_twice;
        self.cpu = self.cpu.or(other.cpu);
        self.features = self.features.or(other.features);
        self.will_return |= other.will_return;
        self.memory |= other.memory;
    }

    /// The flags of a call. One that may loop forever cannot be removed, whatever it does to memory.
    pub fn call_flags(&self) -> Flags {
        match self.will_return {
            true if self.memory.contains(Flags::PURE) => Flags::PURE,
            true => self.memory,
            false => Flags::NONE,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct ParamAttributes {
    pub extension: Extension,
    pub passing: Passing,
    pub noalias: bool,
    pub align: Option<Align>,
    /// The alignment of the argument itself, if it goes on the stack.
    pub stack_align: Option<Align>,
}

impl ParamAttributes {
    pub fn param(self, ty: Type) -> Param {
        let mut param = Param::from(ty);
        if ty.is_int() && ty.bits() <= 32 && !ty.is_vector() {
            param.extension = self.extension;
        }
        (param.passing, param.noalias) = (self.passing, self.noalias);
        param
    }
}

/// Whether a word in front of a value is an attribute, and not the start of a constant.
fn is_attribute(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_lowercase())
        && !word.starts_with("f0x")
        && !matches!(
            word,
            "null"
                | "true"
                | "false"
                | "undef"
                | "poison"
                | "zeroinitializer"
                | "c"
                | "splat"
                | "getelementptr"
                | "blockaddress"
                | "ptrtoint"
                | "ptrtoaddr"
                | "inttoptr"
                | "bitcast"
                | "trunc"
                | "add"
                | "sub"
                | "mul"
                | "xor"
                | "shl"
        )
}

impl<'s> Reader<'s> {
    pub(super) fn read_attribute_group(&mut self) -> Result<()> {
        self.scan.expect(b'#')?;
        let number = self.scan.number()?;
        self.scan.expect(b'=')?;
        self.scan.expect(b'{')?;
        let attributes = self.function_attributes()?;
        self.attribute_groups.insert(number, attributes);
        self.scan.expect(b'}')
    }

    pub(super) fn function_attributes(&mut self) -> Result<FunctionAttributes<'s>> {
        let mut found = FunctionAttributes::default();
        loop {
            let start = self.scan.position();
            if self.scan.eat(b'#') {
                let number = self.scan.number()?;
                let group = self.attribute_groups.get(&number);
                found.merge(
                    group.ok_or_else(|| start.fault(format!("attributes #{number} are not defined")))?,
                );
            } else if self.scan.peek() == b'"' {
                let key = self.scan.string()?;
                let value = if self.scan.eat(b'=') { Some(self.scan.string()?) } else { None };
                match key {
                    "target-cpu" => found.cpu = value,
                    "target-features" => found.features = value,
                    _ => {}
                }
            } else {
                let word = self.scan.word();
                let arguments = self.scan.skip_group(b'(', b')')?;
                match word {
                    "" => return Ok(found),
                    "alwaysinline" => found.inlining = Inlining::Always,
                    "noinline" => found.inlining = Inlining::Never,
                    "cold" | "noreturn" => found.cold = true,
                    "returns_twice" => found.returns_twice = true,
                    "willreturn" => found.will_return = true,
                    "memory" if arguments.contains("write") => {}
                    "memory" if arguments.contains("read") => found.memory = Flags::READ_ONLY,
                    "memory" => found.memory = Flags::PURE,
                    "personality" => return Err(start.unsupported("exception handling")),
                    "naked" | "section" | "prefix" | "prologue" | "gc" => {
                        return Err(start.unsupported(format_args!("a function with `{word}`")));
                    }
                    _ => _ = self.scan.eat(b'='),
                }
            }
        }
    }

    /// The attributes between a parameter's type and its value, or in front of a result's type.
    pub(super) fn param_attributes(&mut self) -> Result<ParamAttributes> {
        let mut found = ParamAttributes::default();
        let mut copied = None;
        loop {
            let (start, word) = (self.scan.position(), self.scan.peek_word());
            if word != "noundef" && (!is_attribute(word) || self.is_type_name(word)) {
                break;
            }
            self.scan.pass(word);
            match word {
                "signext" => found.extension = Extension::Sign,
                "zeroext" => found.extension = Extension::Zero,
                "noalias" => found.noalias = true,
                "align" => found.align = Some(self.alignment()?),
                "alignstack" => {
                    self.scan.expect(b'(')?;
                    found.stack_align = Some(self.alignment()?);
                    self.scan.expect(b')')?;
                }
                "byval" => {
                    self.scan.expect(b'(')?;
                    copied = Some((self.ty()?, start));
                    self.scan.expect(b')')?;
                }
                // The optimizer gives `fastcc` and `coldcc` only to functions whose callers it all sees.
                "ccc" | "fastcc" | "coldcc" | "x86_64_sysvcc" => {}
                _ if word.ends_with("cc") || word.starts_with("cc") => {
                    return Err(start.unsupported(format_args!("the calling convention `{word}`")));
                }
                "inreg" | "inalloca" | "preallocated" | "nest" | "swiftself" | "swifterror"
                | "swiftasync" => {
                    return Err(start.unsupported(format_args!("a parameter with `{word}`")));
                }
                _ => {
                    if word == "sret" {
                        found.passing = Passing::StructReturn;
                    }
                    self.scan.skip_group(b'(', b')')?;
                }
            }
        }
        if let Some((ty, start)) = copied {
            let size =
                self.types[ty].size.try_into().map_err(|_| start.unsupported("an argument of over 4 GiB"))?;
            found.passing = Passing::ByValue { size, align: found.align.unwrap_or(self.types.align(ty)) };
        }
        Ok(found)
    }

    /// Adds the parameters for an argument. On aarch64 an array stands for an aggregate that is never divided.
    pub(super) fn add_params(
        &self,
        signature: &mut Signature,
        ty: Ty,
        attributes: ParamAttributes,
        at: Position,
    ) -> Result<()> {
        let (first, parts) = (signature.params.len(), self.types.parts(ty, at)?);
        signature.params.extend(parts.iter().map(|part| attributes.param(part.ty)));
        let is_arm = self.module.triple.as_deref().is_some_and(|triple| triple.starts_with("aarch64"));
        if let (&Kind::Array(member, 1..=4), true) = (&self.types[ty].kind, is_arm)
            && self.types[member].single.is_some()
        {
            let align = attributes.stack_align.unwrap_or(self.types.align(ty));
            signature.params[first].passing = Passing::Members { count: parts.len() as u8, align };
        }
        Ok(())
    }

    pub(super) fn alignment(&mut self) -> Result<Align> {
        let start = self.scan.position();
        // LLVM infers alignments up to 2^32, as for null. A smaller promise is as true.
        let bytes = Some(self.scan.number()?).filter(|bytes| bytes.is_power_of_two());
        bytes
            .and_then(|bytes| Align::new(bytes.min(1 << 29)))
            .ok_or_else(|| self.scan.expected_at(start, "a power of two"))
    }
}
