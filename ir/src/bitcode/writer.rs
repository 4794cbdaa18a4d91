//! Writes bitcode. `reader` mirrors it, method by method.

use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{MAGIC, VERSION, codes};
use crate::{
    Align, Block, Constant, Data, EntityRef, Function, Imm, Inst, Linkage, Loc, Module, Param, Passing,
    SecondaryMap, Signature, SourceFile, Symbol, SymbolData, SymbolKind, Type, Value, ValueDef, sign_extend,
};

/// Numbers things in the order of their first use.
struct Table<T>(FxHashMap<T, usize>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Table(FxHashMap::default())
    }
}

impl<T: Hash + Eq> Table<T> {
    /// The number of `item`, and whether it is new, so that its definition must follow.
    fn number(&mut self, item: T) -> (usize, bool) {
        let next = self.0.len();
        let number = *self.0.entry(item).or_insert(next);
        (number, number == next)
    }
}

#[derive(Default)]
struct Writer<'m> {
    out: Vec<u8>,
    words: Table<&'static str>,
    types: Table<Type>,
    files: Table<SourceFile>,
    signatures: Table<&'m Signature>,
    symbols: SecondaryMap<Symbol, usize>,
    last_line: u32,
}

/// The numbers within one function.
#[derive(Default)]
struct Numbering {
    blocks: SecondaryMap<Block, usize>,
    values: SecondaryMap<Value, usize>,
    floating: Table<Value>,
    /// How many parameters and results have been written.
    defined: usize,
}

pub(super) fn module(module: &Module) -> Vec<u8> {
    let mut writer = Writer { out: MAGIC.to_vec(), ..Writer::default() };
    writer.number(VERSION);
    for setting in [&module.triple, &module.cpu, &module.features] {
        writer.optional(setting.as_deref(), Writer::text);
    }
    let bodies: FxHashSet<Symbol> = module.functions.iter().map(|func| func.symbol).collect();
    let is_kept = |&(symbol, data): &(Symbol, &SymbolData)| {
        data.linkage != Linkage::Local
            || bodies.contains(&symbol)
            || data.data().is_some_and(|data| data.initializer.is_some())
    };
    let symbols: Vec<_> = module.symbols.iter().filter(is_kept).collect();
    symbols.iter().enumerate().for_each(|(number, &(symbol, _))| writer.symbols[symbol] = number);
    writer.list(symbols, |writer, (_, data)| writer.symbol(module, data));
    writer.list(&module.functions, |writer, func| writer.function(module, func));
    writer.out
}

/// Numbers, words and lists.
impl Writer<'_> {
    fn number(&mut self, number: impl Into<u128>) {
        let mut rest: u128 = number.into();
        while rest >= 0x80 {
            self.out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.out.push(rest as u8);
    }

    fn index(&mut self, index: usize) {
        self.number(index as u64);
    }

    fn signed(&mut self, number: i128) {
        self.number(zigzag(number));
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.index(bytes.len());
        self.out.extend_from_slice(bytes);
    }

    fn text(&mut self, text: &str) {
        self.bytes(text.as_bytes());
    }

    fn optional<T>(&mut self, item: Option<T>, write: impl FnOnce(&mut Self, T)) {
        self.number(item.is_some());
        if let Some(item) = item {
            write(self, item);
        }
    }

    fn list<I>(&mut self, items: I, mut write: impl FnMut(&mut Self, I::Item))
    where
        I: IntoIterator<IntoIter: ExactSizeIterator>,
    {
        let items = items.into_iter();
        self.index(items.len());
        items.for_each(|item| write(self, item));
    }

    /// Writes a number from a [`Table`], and says whether it is new.
    fn entry(&mut self, (number, is_new): (usize, bool)) -> bool {
        self.index(number);
        is_new
    }

    fn word(&mut self, word: &'static str) {
        let entry = self.words.number(word);
        if self.entry(entry) {
            self.text(word);
        }
    }

    fn ty(&mut self, ty: Type) {
        let entry = self.types.number(ty);
        if self.entry(entry) {
            self.text(&ty.to_string());
        }
    }

    fn code<T: PartialEq>(&mut self, codes: &[T], variant: T) {
        self.index(codes.iter().position(|known| *known == variant).expect("every variant has a code"));
    }

    fn align(&mut self, align: Align) {
        self.number(align.bytes());
    }

    fn loc(&mut self, module: &Module, loc: Loc) {
        let entry = self.files.number(loc.file());
        if self.entry(entry) {
            self.optional(module.files.name(loc.file()), Self::text);
        }
        let previous = std::mem::replace(&mut self.last_line, loc.line());
        self.signed(i128::from(loc.line()) - i128::from(previous));
        self.number(loc.column());
    }
}

/// Interleaves negative numbers with positive ones, so that small ones of either sign are short.
fn zigzag(number: i128) -> u128 {
    (number << 1 ^ number >> 127) as u128
}

/// Declarations.
impl Writer<'_> {
    fn symbol(&mut self, module: &Module, data: &SymbolData) {
        self.text(data.name());
        self.code(codes::LINKAGES, data.linkage);
        self.number(data.hidden);
        self.loc(module, data.loc);
        self.number(data.data().is_some());
        match &data.kind {
            SymbolKind::Function(decl) => {
                self.signature(&decl.signature);
                self.code(codes::INLININGS, decl.inlining);
                for priority in [decl.constructor, decl.destructor] {
                    self.number(priority.is_some());
                    priority.into_iter().for_each(|priority| self.number(priority));
                }
                self.optional(decl.workgroup, |this, workgroup| {
                    workgroup
                        .size
                        .into_iter()
                        .chain([workgroup.memory])
                        .for_each(|number| this.number(number));
                });
            }
            SymbolKind::Data(data) => self.data(data),
        }
    }

    fn data(&mut self, data: &Data) {
        self.align(data.align);
        self.number(data.writable);
        self.number(data.thread_local);
        self.optional(data.initializer.as_ref(), |this, contents| {
            this.number(contents.size);
            this.bytes(&contents.bytes);
            this.list(&contents.relocations, |this, relocation| {
                this.number(relocation.offset);
                this.index(this.symbols[relocation.target]);
                this.signed(relocation.addend.into());
            });
        });
    }

    fn signature(&mut self, signature: &Signature) {
        self.list(&signature.params, Self::param);
        self.list(&signature.results, Self::param);
        self.optional(signature.fixed_params, Self::index);
    }

    fn param(&mut self, param: &Param) {
        self.ty(param.ty);
        self.code(codes::EXTENSIONS, param.extension);
        self.number(param.noalias);
        match param.passing {
            Passing::Direct => self.number(codes::DIRECT),
            Passing::StructReturn => self.number(codes::STRUCT_RETURN),
            Passing::LowHalf => self.number(codes::LOW_HALF),
            Passing::ByValue { size, align } => {
                self.number(codes::BY_VALUE);
                self.number(size);
                self.align(align);
            }
            Passing::Members { count, align } => {
                self.number(codes::MEMBERS);
                self.number(count);
                self.align(align);
            }
        }
    }
}

/// Bodies.
impl<'m> Writer<'m> {
    fn function(&mut self, module: &Module, func: &'m Function) {
        self.index(self.symbols[func.symbol]);
        let declared = module.symbols[func.symbol].function().map(|decl| &decl.signature);
        self.optional(Some(&func.signature).filter(|&own| Some(own) != declared), Self::signature);
        self.list(func.slots.values(), |this, slot| {
            this.number(slot.size);
            this.align(slot.align);
        });
        for variable in func.slots.keys().map(|slot| &func.variables[slot]) {
            self.number(variable.is_some());
            if let Some(variable) = variable {
                self.text(&variable.name);
                self.ty(variable.ty);
                self.number(variable.unsigned);
            }
        }

        let mut numbering = Numbering::default();
        let mut values = Vec::new();
        for (number, &block) in func.blocks().iter().enumerate() {
            numbering.blocks[block] = number;
            values.extend(
                func.params(block)
                    .iter()
                    .copied()
                    .chain(func.insts(block).iter().flat_map(|&inst| func.results(inst))),
            );
        }
        values.iter().enumerate().for_each(|(number, &value)| numbering.values[value] = number);
        self.index(func.blocks().len());
        for &block in func.blocks() {
            self.number(func.is_cold(block));
            if block != func.entry() {
                self.list(func.params(block), |this, &param| this.ty(func.ty(param)));
            }
            numbering.defined += func.params(block).len();
            for &inst in func.insts(block) {
                self.inst(func, inst, &mut numbering);
                self.loc(module, func.loc(inst));
            }
            self.list(func.edges(block), |this, edge| {
                this.index(numbering.blocks[edge.target]);
                this.list(&edge.args, |this, &arg| this.operand(func, arg, &mut numbering));
            });
        }
        self.names(func.blocks().iter().map(|block| func.block_names.get(block).map(|name| &**name)));
        self.names(values.iter().map(|value| func.value_names.get(value).map(|name| &**name)));
    }

    fn names<'a>(&mut self, names: impl Iterator<Item = Option<&'a str>>) {
        let named: Vec<_> = names.enumerate().filter_map(|(number, name)| Some((number, name?))).collect();
        self.list(named, |this, (number, name)| {
            this.index(number);
            this.text(name);
        });
    }

    fn inst(&mut self, func: &'m Function, inst: Inst, numbering: &mut Numbering) {
        let data = &func[inst];
        self.word(data.opcode.name());
        self.number(data.flags.bits());
        self.immediate(&data.imm);
        if data.opcode.arity().is_none() {
            self.index(data.args.len());
            self.index(func.results(inst).len());
        }
        data.args.iter().for_each(|&arg| self.operand(func, arg, numbering));
        func.results(inst).for_each(|result| self.ty(func.ty(result)));
        numbering.defined += func.results(inst).len();
    }

    fn immediate(&mut self, imm: &'m Imm) {
        match imm {
            Imm::None => {}
            Imm::IntCond(cond) => self.word(cond.name()),
            Imm::FloatCond(cond) => self.word(cond.name()),
            Imm::FloatClass(classes) => self.number(classes.bits()),
            Imm::Lane(lane) => self.number(*lane),
            Imm::Shuffle(indices) => self.list(indices.iter().copied(), Self::number),
            Imm::Reduce(step) => self.word(step.name()),
            Imm::Invocation(id) => self.word(id.name()),
            Imm::Subgroup(step, width) => {
                self.word(step.name());
                self.optional(*width, Self::number);
            }
            Imm::Access(access) => {
                self.align(access.align);
                self.number(access.class.0);
                self.number(access.volatile);
            }
            Imm::Align(align) => self.align(*align),
            Imm::Order(order) => self.word(order.name()),
            Imm::Atomic(update, order) => {
                [update.name(), order.name()].into_iter().for_each(|word| self.word(word))
            }
            Imm::Matmul(form) => {
                [form.a, form.b, form.c].into_iter().for_each(|element| self.word(element.name()));
                self.list(form.option_names(), Self::word);
            }
            Imm::Signature(signature) => {
                let entry = self.signatures.number(signature);
                if self.entry(entry) {
                    self.signature(signature);
                }
            }
        }
    }

    /// An even number is a distance back to a definition; an odd one names a value of no block.
    fn operand(&mut self, func: &Function, value: Value, numbering: &mut Numbering) {
        if func.def_block(value).is_some() {
            return self.number(zigzag(numbering.defined as i128 - numbering.values[value] as i128) << 1);
        }
        let (number, is_new) = numbering.floating.number(value);
        if !self.entry((number << 1 | 1, is_new)) {
            return;
        }
        let ty = func.ty(value);
        let lane = |this: &mut Self, bits: u128| this.signed(sign_extend(bits, ty.lane_bits()));
        self.ty(ty);
        match (func.as_constant(value), func.def(value)) {
            (Some(&Constant::Splat(bits)), _) => {
                self.number(codes::SPLAT);
                lane(self, bits);
            }
            (Some(Constant::Lanes(lanes)), _) => {
                self.number(codes::LANES);
                lanes.iter().for_each(|&bits| lane(self, bits));
            }
            (_, ValueDef::Symbol(symbol)) => {
                self.number(codes::SYMBOL);
                self.index(self.symbols[symbol]);
            }
            (_, ValueDef::Slot(slot)) => {
                self.number(codes::SLOT);
                self.index(slot.index());
            }
            _ => self.number(codes::UNDEF),
        }
    }
}
