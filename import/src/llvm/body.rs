//! Reads a function's body: its names, its operands, and the dispatch on each instruction.

use hemi_ir::{Block, Cursor, Flags, Function, Loc, Type, Value, Values};
use rustc_hash::FxHashMap;

use super::Reader;
use super::attributes::ParamAttributes;
use super::constants::{Const, low_bits};
use super::control::Flow;
use super::globals::Header;
use super::scanner::{Position, Result, unescape};
use super::types::{Kind, Ty};

/// A scalar or vector operand.
#[derive(Clone, Copy)]
pub struct Typed {
    pub ty: Ty,
    pub value: Value,
    /// The width of a lane in LLVM, which may be less than that of `value`.
    pub bits: u32,
}

/// What an instruction gives: a value of any type, as its parts.
pub type Outcome = (Ty, Values);

pub fn nothing() -> Outcome {
    (Ty::VOID, Values::new())
}

pub fn one(ty: Ty, value: Value) -> Outcome {
    (ty, Values::from_slice(&[value]))
}

#[derive(Clone, Default)]
enum Meaning {
    #[default]
    Unseen,
    Value(Ty, Values),
    Block(Block),
}

/// What a `%name` stands for. A use before the definition gets placeholders.
#[derive(Clone, Default)]
struct Local {
    meaning: Meaning,
    defined: bool,
}

pub struct Body<'r, 's> {
    pub reader: &'r mut Reader<'s>,
    pub func: Function,
    pub name: &'s str,
    pub result: (Ty, ParamAttributes),
    /// The block that gets new instructions. One LLVM block may take several.
    pub block: Block,
    pub loc: Loc,
    /// Where the current instruction starts.
    pub start: Position,
    pub flow: Flow,
    numbered: Vec<Local>,
    named: FxHashMap<&'s str, Local>,
    /// The names that were used before they were defined.
    awaited: Vec<(&'s str, Position)>,
}

impl<'r, 's> Body<'r, 's> {
    pub fn read(reader: &'r mut Reader<'s>, header: Header<'s>) -> Result<Function> {
        let func = Function::new(header.symbol, header.signature);
        let mut body = Body {
            name: header.name,
            result: (header.result, header.result_attributes),
            block: func.entry(),
            loc: reader.module.symbols[header.symbol].loc,
            start: reader.scan.position(),
            flow: Flow::new(func.entry()),
            numbered: Vec::new(),
            named: FxHashMap::default(),
            awaited: Vec::new(),
            reader,
            func,
        };
        body.enter(&header.params)?;
        while body.reader.scan.skip_blank_lines() && body.reader.scan.peek() != b'}' {
            body.line()?;
        }
        body.start = body.reader.scan.position();
        for (name, position) in std::mem::take(&mut body.awaited) {
            if !body.local(name).defined {
                return Err(position.fault(format!("`%{name}` is not defined")));
            }
        }
        body.finish_flow()?;
        body.func.resolve_aliases();
        Ok(body.func)
    }

    /// Names the parameters and the entry block. Those without a name count up from 0.
    fn enter(&mut self, params: &[(Ty, Option<&'s str>)]) -> Result<()> {
        let mut incoming = self.func.params(self.block).to_vec().into_iter();
        for &(ty, name) in params {
            let values = self.received(ty, &mut incoming)?;
            match name {
                Some(name) => self.define(name, (ty, values))?,
                None => self.numbered.push(Local { meaning: Meaning::Value(ty, values), defined: true }),
            }
        }
        self.reader.scan.skip_blank_lines();
        let entry = Local { meaning: Meaning::Block(self.block), defined: true };
        match self.label_definition()? {
            Some(name) if self.local(name).defined => return Err(self.defined_twice(name)),
            Some(name) => *self.local(name) = entry,
            None => self.numbered.push(entry),
        }
        Ok(())
    }

    fn label_definition(&mut self) -> Result<Option<&'s str>> {
        let mut ahead = self.reader.scan;
        let name = if ahead.peek() == b'"' { ahead.string()? } else { ahead.word() };
        Ok(ahead.eat(b':').then(|| {
            self.reader.scan = ahead;
            name
        }))
    }

    /// Reads `#dbg_declare(ptr %slot, !variable, !DIExpression(), ...)`, if that is what the line holds.
    fn name_slot(&mut self) -> Option<()> {
        self.reader.scan.after_last("!DIExpression()")?;
        let mut ahead = self.reader.scan.after_last("#dbg_declare(ptr")?;
        let Meaning::Value(_, values) = &self.local(ahead.name(b'%').ok()?).meaning else { return None };
        let address = *values.first()?;
        let hemi_ir::ValueDef::Slot(slot) = self.func.def(address) else { return None };
        let node = (ahead.eat(b',') && ahead.eat(b'!')).then(|| ahead.number().ok())??;
        self.func.variables[slot] = self.reader.variable(node);
        Some(())
    }

    fn line(&mut self) -> Result<()> {
        self.start = self.reader.scan.position();
        let column = self.reader.scan.indentation();
        let name = match self.reader.scan.peek() {
            // A debug record, such as `#dbg_value`.
            b'#' => {
                self.name_slot();
                self.reader.scan.skip_line();
                return Ok(());
            }
            b'%' => {
                let name = self.reader.scan.name(b'%')?;
                self.reader.scan.expect(b'=')?;
                Some(name)
            }
            _ => match self.label_definition()? {
                Some(label) => return self.define_block(label),
                None => None,
            },
        };
        if self.func.terminator(self.block).is_some() {
            return Err(self.start.fault("an instruction follows the end of its block"));
        }
        // With debug data, an instruction that has no place takes that of the one before.
        self.loc = match self.reader.metadata.units.is_some() {
            true => self.reader.debug_location().unwrap_or(self.loc),
            false => Loc::new(self.reader.file, self.start.line, column),
        };
        let outcome = self.instruction()?;
        self.reader.attachments()?;
        name.map_or(Ok(()), |name| self.define(name, outcome))
    }

    fn instruction(&mut self) -> Result<Outcome> {
        let position = self.reader.scan.position();
        let word = self.reader.scan.word();
        match word {
            "load" => self.load(),
            "store" => self.store(),
            "getelementptr" => self.element_address(),
            "alloca" => self.alloca(),
            "call" => self.call(Flags::NONE),
            "tail" | "notail" => self.reader.scan.expect_word("call").and_then(|()| self.call(Flags::NONE)),
            "musttail" => self.reader.scan.expect_word("call").and_then(|()| self.call(Flags::TAIL)),
            "br" => self.branch(),
            "switch" => self.switch(),
            "indirectbr" => self.indirect_branch(),
            "ret" => self.ret(),
            "unreachable" => Ok(self.unreachable()),
            "phi" => self.phi(),
            "add" | "sub" | "mul" | "sdiv" | "udiv" | "srem" | "urem" | "and" | "or" | "xor" | "shl"
            | "lshr" | "ashr" | "fadd" | "fsub" | "fmul" | "fdiv" | "frem" => self.binary(word),
            "trunc" | "zext" | "sext" | "fptrunc" | "fpext" | "fptoui" | "fptosi" | "uitofp" | "sitofp"
            | "ptrtoint" | "ptrtoaddr" | "inttoptr" | "bitcast" => self.cast(word),
            "fneg" => self.negate(),
            "icmp" => self.int_compare(),
            "fcmp" => self.float_compare(),
            "select" => self.select(),
            "freeze" => self.freeze(),
            "extractvalue" | "insertvalue" => self.aggregate_member(word == "insertvalue"),
            "extractelement" => self.extract_element(),
            "insertelement" => self.insert_element(),
            "shufflevector" => self.shuffle(),
            "atomicrmw" => self.atomic_update(),
            "cmpxchg" => self.compare_swap(),
            "fence" => self.fence(),

            "callbr" => Err(position.unsupported("inline assembly (`callbr`)")),
            "va_arg" | "addrspacecast" | "invoke" | "landingpad" | "resume" | "catchswitch" | "catchpad"
            | "catchret" | "cleanuppad" | "cleanupret" => Err(position.unsupported(format_args!("`{word}`"))),
            _ => Err(self.reader.scan.expected_at(position, "an instruction")),
        }
    }

    pub fn cursor(&mut self) -> Cursor<'_> {
        Cursor::new(&mut self.func, self.block, self.loc)
    }

    fn local(&mut self, name: &'s str) -> &mut Local {
        // Numbers are dense, so one far beyond the last is rare, and is kept like a name.
        match name.parse::<usize>() {
            Ok(number) if number < self.reader.scan.text_len().min(1 << 20) => {
                if number >= self.numbered.len() {
                    self.numbered.resize(number + 1, Local::default());
                }
                &mut self.numbered[number]
            }
            _ => self.named.entry(name).or_default(),
        }
    }

    fn defined_twice(&self, name: &str) -> Box<super::scanner::Fault> {
        self.start.fault(format!("`%{name}` is defined twice"))
    }

    fn define(&mut self, name: &'s str, (ty, values): Outcome) -> Result<()> {
        if ty == Ty::VOID {
            return Err(self.start.fault(format!("`%{name}` names an instruction that has no result")));
        }
        let definition = Local { meaning: Meaning::Value(ty, values.clone()), defined: true };
        match std::mem::replace(self.local(name), definition) {
            Local { defined: true, .. } => return Err(self.defined_twice(name)),
            Local { meaning: Meaning::Unseen, .. } => {}
            Local { meaning: Meaning::Value(used_as, placeholders), .. } if used_as == ty => {
                placeholders.into_iter().zip(values).for_each(|(old, new)| self.func.replace(old, new));
            }
            _ => return Err(self.start.fault(format!("`%{name}` was used with another type"))),
        }
        Ok(())
    }

    fn define_block(&mut self, name: &'s str) -> Result<()> {
        let block = self.block_named(name, self.start)?;
        if std::mem::replace(&mut self.local(name).defined, true) {
            return Err(self.defined_twice(name));
        }
        if !name.starts_with(|first: char| first.is_ascii_digit()) {
            self.func.block_names.insert(block, name.into());
        }
        self.begin_block(block)
    }

    pub fn block_named(&mut self, name: &'s str, at: Position) -> Result<Block> {
        match self.local(name).meaning {
            Meaning::Block(block) => Ok(block),
            Meaning::Value(..) => Err(at.fault(format!("`%{name}` is a value, not a label"))),
            Meaning::Unseen => {
                let block = self.func.create_block();
                self.local(name).meaning = Meaning::Block(block);
                self.awaited.push((name, at));
                Ok(block)
            }
        }
    }

    /// The parts of an operand of any type.
    pub fn values(&mut self, ty: Ty) -> Result<Values> {
        if self.reader.scan.peek() != b'%' {
            let constant = self.reader.constant(ty)?;
            return self.materialize(ty, &constant);
        }
        let at = self.reader.scan.position();
        let name = self.reader.scan.name(b'%')?;
        match self.local(name).meaning {
            Meaning::Value(found, ref values) if found == ty => Ok(Values::from_slice(values)),
            Meaning::Unseen => {
                let parts = self.reader.types.parts(ty, at)?;
                let values: Values = parts.iter().map(|part| self.func.placeholder(part.ty)).collect();
                self.local(name).meaning = Meaning::Value(ty, values.clone());
                self.awaited.push((name, at));
                Ok(values)
            }
            Meaning::Value(found, _) => {
                let [found, ty] = [found, ty].map(|ty| self.reader.types.name(ty));
                Err(at.fault(format!("`%{name}` has type `{found}`, not `{ty}`")))
            }
            Meaning::Block(_) => Err(at.fault(format!("`%{name}` is a label, not a value"))),
        }
    }

    /// A scalar or vector whose type the text has given already.
    pub fn value(&mut self, ty: Ty) -> Result<Typed> {
        self.single(ty)?;
        Ok(Typed { ty, value: self.values(ty)?[0], bits: self.reader.types[ty].lane_bits })
    }

    /// A scalar or vector, with its type in front.
    pub fn typed(&mut self) -> Result<Typed> {
        let ty = self.reader.ty()?;
        self.value(ty)
    }

    pub fn next_typed(&mut self) -> Result<Typed> {
        self.reader.scan.expect(b',')?;
        self.typed()
    }

    pub fn single(&self, ty: Ty) -> Result<Type> {
        self.reader.types.single(ty, self.start)
    }

    /// Fails unless the instruction's types fit together.
    pub fn require(&self, well_typed: bool) -> Result<()> {
        if well_typed { Ok(()) } else { Err(self.start.fault("the instruction's types do not fit together")) }
    }

    pub fn materialize(&mut self, ty: Ty, constant: &Const<'s>) -> Result<Values> {
        let value = match (constant, self.reader.types[ty].single) {
            (&Const::Bits(bits), Some(single)) => self.func.constant(single, bits),
            (Const::Bits(_) | Const::Undef, _) => {
                let parts = self.reader.types.parts(ty, self.start)?;
                // The bits above an odd width must be zero.
                let part_value = |part: &super::types::Part| match constant {
                    Const::Undef if part.lane_bits == part.ty.lane_bits() => self.func.undef(part.ty),
                    _ => self.func.constant(part.ty, 0),
                };
                return Ok(parts.iter().map(part_value).collect());
            }
            (&Const::Address(symbol, addend), _) => {
                let (base, single) = (self.func.symbol_address(symbol), self.single(ty)?);
                let address = self.cursor().ptradd(base, addend);
                let at = &mut self.cursor();
                match single {
                    Type::I32 => {
                        let bits = at.bitcast(address, Type::I64);
                        at.convert(hemi_ir::Opcode::Trunc, bits, single)
                    }
                    _ => at.bitcast(address, single),
                }
            }
            (Const::Wide(limbs), _) => {
                let parts = self.reader.types.parts(ty, self.start)?;
                let pairs = parts.iter().zip(limbs);
                return Ok(pairs
                    .map(|(part, &limb)| self.func.constant(part.ty, low_bits(limb.into(), part.lane_bits)))
                    .collect());
            }
            (Const::String(string), _) => {
                let bytes = unescape(string);
                self.require(bytes.len() == self.reader.types.parts(ty, self.start)?.len())?;
                return Ok(bytes.into_iter().map(|byte| self.func.constant(Type::I8, byte.into())).collect());
            }
            (Const::Members(members), _) => return self.materialize_members(ty, members),
            (Const::Operation(name, operands), _) => {
                let mut typed = Vec::new();
                for &(ty, ref operand) in operands {
                    self.single(ty)?;
                    let value = self.materialize(ty, operand)?[0];
                    typed.push(Typed { ty, value, bits: self.reader.types[ty].lane_bits });
                }
                match typed[..] {
                    [a, b] => self.emit_binary(name, hemi_ir::Flags::NONE, a, b)?,
                    _ => self.emit_cast(name, hemi_ir::Flags::NONE, typed[0], ty)?,
                }
            }
        };
        Ok(Values::from_slice(&[value]))
    }

    fn materialize_members(&mut self, ty: Ty, members: &[Const<'s>]) -> Result<Values> {
        self.reader.types.parts(ty, self.start)?;
        let is_vector = matches!(self.reader.types[ty].kind, Kind::Vector(..));
        let types: Vec<Ty> = self.reader.types.members(ty).map(|member| member.ty).collect();
        let mut values = Values::new();
        for (ty, member) in types.into_iter().zip(members) {
            let member = if is_vector && matches!(member, Const::Undef) { &Const::Bits(0) } else { member };
            values.extend(self.materialize(ty, member)?);
        }
        Ok(if is_vector { Values::from_slice(&[self.cursor().pack(&values)]) } else { values })
    }
}
