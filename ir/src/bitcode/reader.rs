//! Reads bitcode. It trusts nothing: every index is checked, and memory is taken only in step with
//! the bytes that are there.

use std::sync::Arc;

use super::{MAGIC, VERSION, codes};
use crate::{
    Access, AliasClass, Align, AtomicOp, Data, Edge, Element, EntityRef, EntitySet, Flags, FloatClass,
    FloatCond, Function, FunctionDecl, Imm, ImmKind, Initializer, InstData, IntCond, InvocationId, Loc,
    Matmul, MemoryOrder, Module, Opcode, Param, Passing, Relocation, Signature, Slot, SlotData, SourceFile,
    Symbol, SymbolKind, Type, Value, Values, Workgroup,
};

type Result<T> = std::result::Result<T, String>;

#[derive(Default)]
struct Reader<'a> {
    rest: &'a [u8],
    version: u64,
    module: Module,
    words: Vec<&'a str>,
    types: Vec<Type>,
    files: Vec<SourceFile>,
    signatures: Vec<Arc<Signature>>,
    symbol_count: usize,
    has_body: EntitySet<Symbol>,
    last_line: u32,
}

/// A function whose operands may still lie ahead.
struct Body {
    func: Function,
    /// The parameters and results so far.
    defined: Vec<Value>,
    floating: Vec<Value>,
    /// For each use in turn, the number of its definition, unless it has none.
    uses: Vec<Option<usize>>,
}

pub(super) fn module(bytes: &[u8]) -> Result<Module> {
    let rest = bytes.strip_prefix(MAGIC).ok_or("this is not hemi bitcode")?;
    let mut reader = Reader { rest, ..Reader::default() };
    let version = reader.number::<u64>();
    if let Some(version) = version.as_ref().ok().filter(|&&version| version > VERSION.into()) {
        return Err(format!("this is version {version} of the bitcode; this release reads up to {VERSION}"));
    }
    reader.version = *version.as_ref().unwrap_or(&0);
    match version.and_then(|_| reader.contents()) {
        Ok(()) => Ok(reader.module),
        Err(cause) => {
            Err(format!("the bitcode is damaged near byte {}: {cause}", bytes.len() - reader.rest.len()))
        }
    }
}

fn unzigzag(number: u128) -> i128 {
    (number >> 1) as i128 ^ -((number & 1) as i128)
}

fn in_range<T>(found: Option<T>) -> Result<T> {
    found.ok_or_else(|| "a number is out of range".into())
}

/// Numbers, words and lists.
impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..count).ok_or_else(|| "the file ends too soon".into())
    }

    fn number<T: TryFrom<u128>>(&mut self) -> Result<T> {
        let mut number = 0;
        for shift in (0..128).step_by(7) {
            let byte = self.take(1)?[0];
            number |= in_range(u128::from(byte & 0x7f).checked_mul(1 << shift))?;
            if byte < 0x80 {
                return in_range(number.try_into().ok());
            }
        }
        in_range(None)
    }

    fn signed<T: TryFrom<i128>>(&mut self) -> Result<T> {
        in_range(unzigzag(self.number()?).try_into().ok())
    }

    /// The length of something whose items take at least a byte each.
    fn count(&mut self) -> Result<usize> {
        let count = self.number()?;
        if count <= self.rest.len() { Ok(count) } else { Err("the file ends too soon".into()) }
    }

    fn code<T: Copy>(&mut self, codes: &[T]) -> Result<T> {
        in_range(codes.get(self.number::<usize>()?).copied())
    }

    fn flag(&mut self) -> Result<bool> {
        self.code(&[false, true])
    }

    fn bytes(&mut self) -> Result<&'a [u8]> {
        self.count().and_then(|count| self.take(count))
    }

    fn text(&mut self) -> Result<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| "a name is not UTF-8".into())
    }

    fn optional<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        self.flag()?.then(|| read(self)).transpose()
    }

    fn list<T>(&mut self, mut read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.count()?).map(|_| read(self)).collect()
    }

    /// Reads a number in a table. The one past its end is followed by a new entry.
    fn entry<T: Clone>(
        &mut self,
        table: fn(&mut Self) -> &mut Vec<T>,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let number: usize = self.number()?;
        if number == table(self).len() {
            read(self).map(|new| table(self).push(new))?;
        }
        in_range(table(self).get(number).cloned())
    }

    fn word<T>(&mut self, meaning: impl FnOnce(&str) -> Option<T>) -> Result<T> {
        self.entry(|this| &mut this.words, Self::text).and_then(|word| known(word, meaning))
    }

    fn ty(&mut self) -> Result<Type> {
        self.entry(|this| &mut this.types, |this| known(this.text()?, Type::from_name))
    }

    fn align(&mut self) -> Result<Align> {
        in_range(Align::new(self.number()?))
    }

    fn loc(&mut self) -> Result<Loc> {
        let read_file = |this: &mut Self| {
            in_range((this.files.len() <= u16::MAX.into()).then_some(()))?;
            Ok(this.optional(Self::text)?.map(|name| this.module.files.intern(name)).unwrap_or_default())
        };
        let (file, step) = (self.entry(|this| &mut this.files, read_file)?, self.signed::<i64>()?);
        self.last_line = in_range(i64::from(self.last_line).saturating_add(step).try_into().ok())?;
        Ok(Loc::new(file, self.last_line, self.number()?))
    }

    fn symbol(&mut self) -> Result<Symbol> {
        let number = self.number()?;
        in_range((number < self.symbol_count).then(|| Symbol::new(number)))
    }
}

fn known<T>(word: &str, meaning: impl FnOnce(&str) -> Option<T>) -> Result<T> {
    meaning(word)
        .ok_or_else(|| format!("this release does not know {:?}", word.chars().take(40).collect::<String>()))
}

/// Declarations.
impl Reader<'_> {
    fn contents(&mut self) -> Result<()> {
        self.module.triple = self.optional(Self::text)?.map(String::from);
        self.module.cpu = self.optional(Self::text)?.map(String::from);
        self.module.features = self.optional(Self::text)?.map(String::from);
        self.symbol_count = self.count()?;
        (0..self.symbol_count).try_for_each(|_| self.declaration())?;
        self.module.functions = self.list(Self::function)?;
        if self.rest.is_empty() { Ok(()) } else { Err("bytes follow the end of the module".into()) }
    }

    fn declaration(&mut self) -> Result<()> {
        let (name, linkage, hidden, loc) =
            (self.text()?, self.code(codes::LINKAGES)?, self.flag()?, self.loc()?);
        let kind = match self.flag()? {
            true => SymbolKind::Data(self.data()?),
            false => SymbolKind::Function(FunctionDecl {
                signature: self.signature()?,
                inlining: self.code(codes::INLININGS)?,
                constructor: (self.version >= 2 && self.flag()?).then(|| self.number()).transpose()?,
                destructor: (self.version >= 2 && self.flag()?).then(|| self.number()).transpose()?,
                workgroup: (self.version >= 3 && self.flag()?).then(|| self.workgroup()).transpose()?,
            }),
        };
        let symbol =
            self.module.symbols.declare(name, linkage, kind).map_err(|_| "a name is declared twice")?;
        (self.module.symbols[symbol].hidden, self.module.symbols[symbol].loc) = (hidden, loc);
        Ok(())
    }

    fn workgroup(&mut self) -> Result<Workgroup> {
        Ok(Workgroup { size: [self.number()?, self.number()?, self.number()?], memory: self.number()? })
    }

    fn data(&mut self) -> Result<Data> {
        let relocation = |this: &mut Self| {
            let bytes = this.module.address_bytes();
            Ok(Relocation { offset: this.number()?, target: this.symbol()?, addend: this.signed()?, bytes })
        };
        let contents = |this: &mut Self| {
            Ok(Initializer {
                size: this.number()?,
                bytes: this.bytes()?.to_vec(),
                relocations: this.list(relocation)?,
            })
        };
        Ok(Data {
            align: self.align()?,
            writable: self.flag()?,
            thread_local: self.flag()?,
            initializer: self.optional(contents)?,
        })
    }

    fn signature(&mut self) -> Result<Signature> {
        let (params, results) = (self.list(Self::param)?, self.list(Self::param)?);
        Ok(Signature { params, results, fixed_params: self.optional(Self::number)? })
    }

    fn param(&mut self) -> Result<Param> {
        let (ty, extension, noalias) = (self.ty()?, self.code(codes::EXTENSIONS)?, self.flag()?);
        let passing = match self.number()? {
            codes::DIRECT => Passing::Direct,
            codes::STRUCT_RETURN => Passing::StructReturn,
            codes::LOW_HALF => Passing::LowHalf,
            codes::MEMBERS => Passing::Members { count: self.number()?, align: self.align()? },
            codes::BY_VALUE => Passing::ByValue { size: self.number()?, align: self.align()? },
            _ => return in_range(None),
        };
        Ok(Param { ty, extension, passing, noalias })
    }
}

/// Bodies.
impl Reader<'_> {
    fn function(&mut self) -> Result<Function> {
        let (symbol, own) = (self.symbol()?, self.optional(Self::signature)?);
        let decl = self.module.symbols[symbol].function().filter(|_| self.has_body.insert(symbol));
        let decl = decl.ok_or("a body belongs to data, or to a function that has one")?;
        let mut func = Function::new(symbol, own.unwrap_or_else(|| decl.signature.clone()));
        let has_variables = self.version >= 2;
        func.slots.extend(self.list(|this| Ok(SlotData { size: this.number()?, align: this.align()? }))?);
        for slot in func.slots.keys().filter(|_| has_variables) {
            if self.flag()? {
                func.variables[slot] = Some(crate::Variable {
                    name: self.text()?.into(),
                    ty: self.ty()?,
                    unsigned: self.flag()?,
                });
            }
        }
        (1..self.count()?).for_each(|_| _ = func.create_block());
        let blocks = func.blocks().to_vec();
        let mut body = Body { func, defined: Vec::new(), floating: Vec::new(), uses: Vec::new() };
        for &block in &blocks {
            body.func.set_cold(block, self.flag()?);
            if block != body.func.entry() {
                self.list(|this| Ok(body.func.add_param(block, this.ty()?)))?;
            }
            body.defined.extend(body.func.params(block));
            while body.func.terminator(block).is_none() {
                let (data, results) = self.inst(&mut body)?;
                let inst = body.func.append_new(block, data, results, self.loc()?);
                body.defined.extend(body.func.results(inst));
            }
            let edges = self.list(|this| {
                let (target, count) = (this.code(&blocks)?, this.count()?);
                Ok(Edge { target, args: this.operands(&mut body, count)? })
            })?;
            body.func.edges_mut(block).extend(edges);
        }
        let Body { mut func, defined, uses, .. } = body;
        in_range(uses.iter().flatten().all(|&number| number < defined.len()).then_some(()))?;
        let mut uses = uses.into_iter();
        for &block in &blocks {
            func.map_uses(block, |value| uses.next().flatten().map_or(value, |number| defined[number]));
        }
        func.block_names.extend(self.list(|this| Ok((this.code(&blocks)?, this.text()?.into())))?);
        func.value_names.extend(self.list(|this| Ok((this.code(&defined)?, this.text()?.into())))?);
        Ok(func)
    }

    fn inst(&mut self, body: &mut Body) -> Result<(InstData, Vec<Type>)> {
        let (opcode, flags) = (self.word(Opcode::from_name)?, in_range(Flags::from_bits(self.number()?))?);
        let imm = self.immediate(opcode.imm_kind())?;
        let (operands, results) = match opcode.arity() {
            Some(arity) => arity,
            None => (self.count()?, self.count()?),
        };
        let args = self.operands(body, operands)?;
        Ok((InstData { opcode, flags, args, imm }, (0..results).map(|_| self.ty()).collect::<Result<_>>()?))
    }

    fn immediate(&mut self, kind: ImmKind) -> Result<Imm> {
        Ok(match kind {
            ImmKind::None => Imm::None,
            ImmKind::IntCond => Imm::IntCond(self.word(IntCond::from_name)?),
            ImmKind::FloatCond => Imm::FloatCond(self.word(FloatCond::from_name)?),
            ImmKind::FloatClass => Imm::FloatClass(in_range(FloatClass::from_bits(self.number()?))?),
            ImmKind::Lane => Imm::Lane(self.number()?),
            ImmKind::Shuffle => Imm::Shuffle(Arc::new(self.list(Self::number)?)),
            ImmKind::Reduce => Imm::Reduce(self.word(Opcode::from_name)?),
            ImmKind::Invocation => Imm::Invocation(self.word(InvocationId::from_name)?),
            ImmKind::Subgroup => Imm::Subgroup(self.word(Opcode::from_name)?, self.optional(Self::number)?),
            ImmKind::Access => Imm::Access(Access {
                align: self.align()?,
                class: AliasClass(self.number()?),
                volatile: self.flag()?,
            }),
            ImmKind::Align => Imm::Align(self.align()?),
            ImmKind::Order => Imm::Order(self.word(MemoryOrder::from_name)?),
            ImmKind::Atomic => {
                Imm::Atomic(self.word(AtomicOp::from_name)?, self.word(MemoryOrder::from_name)?)
            }
            ImmKind::Matmul => {
                let mut element = || self.word(Element::from_name);
                let mut form = Matmul::new(element()?, element()?, element()?);
                for _ in 0..self.count()? {
                    form = self.word(|name| form.with_option(name))?;
                }
                Imm::Matmul(form)
            }
            ImmKind::Signature => Imm::Signature(
                self.entry(|this| &mut this.signatures, |this| this.signature().map(Arc::new))?,
            ),
        })
    }

    /// Operands that a block defines are stand-ins, until the whole function is read.
    fn operands(&mut self, body: &mut Body, count: usize) -> Result<Values> {
        let operand = |_| {
            let code: usize = self.number()?;
            if code.is_multiple_of(2) {
                let number = body.defined.len() as i128 - unzigzag(code as u128 / 2);
                body.uses.push(Some(in_range(number.try_into().ok())?));
                return Ok(Value::new(0));
            }
            if code / 2 == body.floating.len() {
                body.floating.push(self.floating(&mut body.func)?);
            }
            body.uses.push(None);
            in_range(body.floating.get(code / 2).copied())
        };
        (0..count).map(operand).collect()
    }

    fn floating(&mut self, func: &mut Function) -> Result<Value> {
        let ty = self.ty()?;
        Ok(match self.number()? {
            codes::SPLAT => func.constant(ty, self.signed::<i128>()? as u128),
            codes::LANES => {
                let lanes: Result<Vec<i128>> = (0..ty.lanes()).map(|_| self.signed()).collect();
                func.vector_constant(ty, lanes?.into_iter().map(|lane| lane as u128))
            }
            codes::UNDEF => func.undef(ty),
            codes::SYMBOL => func.symbol_address(self.symbol()?),
            codes::SLOT => {
                let number: usize = self.number()?;
                func.slot_address(in_range((number < func.slots.len()).then(|| Slot::new(number)))?)
            }
            _ => return in_range(None),
        })
    }
}
