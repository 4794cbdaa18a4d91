//! Writes IR as text, which the reader turns back into the same IR.
//!
//! Values and blocks without names are numbered in the order of the text, so the output does not
//! depend on handles. Nothing here assumes that the IR is well formed: the verifier prints with it.

use std::fmt::Write;

use rustc_hash::FxHashMap;

use super::lexer::is_name_byte;
use super::{literal, syntax};
use crate::{
    AliasClass, Block, Constant, Data, Edge, EntityRef, Extension, Function, Imm, Initializer, Inlining,
    Inst, Linkage, Loc, Module, Opcode, Param, Passing, SecondaryMap, Signature, SourceFiles, Symbol,
    SymbolKind, Symbols, Type, Value, ValueDef,
};

/// Appends formatted text to a `String`, which cannot fail.
macro_rules! put {
    ($out:expr, $($format:tt)*) => {{ let _ = write!($out, $($format)*); }};
}

struct Printer<'a> {
    out: String,
    symbols: &'a Symbols,
    /// Present if locations are written.
    files: Option<&'a SourceFiles>,
    /// The bodies that are written. Their signatures replace the declared ones.
    bodies: SecondaryMap<Symbol, Option<&'a Function>>,
    values: SecondaryMap<Value, String>,
    blocks: SecondaryMap<Block, String>,
}

pub(super) fn module(module: &Module, locations: bool) -> String {
    let mut printer = Printer::new(&module.symbols);
    printer.files = locations.then_some(&module.files);
    module.functions.iter().for_each(|func| printer.bodies[func.symbol] = Some(func));
    put!(printer.out, "hemi {}\n", super::VERSION);
    for (word, name) in [("target", &module.triple), ("cpu", &module.cpu), ("features", &module.features)] {
        name.iter().for_each(|name| put!(printer.out, "{word} {}\n", quoted(name.as_bytes())));
    }
    let mut after_one_line = false;
    for (symbol, data) in module.symbols.iter() {
        let body = printer.bodies[symbol];
        let defined = body.is_some() || data.data().is_some_and(|data| data.initializer.is_some());
        if defined || data.linkage != Linkage::Local {
            if !std::mem::replace(&mut after_one_line, body.is_none()) || body.is_some() {
                printer.out.push('\n');
            }
            printer.declaration(symbol, body);
        }
    }
    printer.out
}

pub(super) fn function(func: &Function, symbols: &Symbols) -> String {
    let mut printer = Printer::new(symbols);
    printer.declaration(func.symbol, Some(func));
    printer.out
}

pub(super) fn inst(func: &Function, symbols: &Symbols, inst: Inst) -> String {
    let mut printer = Printer::new(symbols);
    printer.choose_names(func);
    printer.inst(func, inst);
    printer.out
}

fn quoted(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for &byte in bytes {
        match byte {
            b'"' | b'\\' => put!(text, "\\{}", char::from(byte)),
            b'\n' => text.push_str("\\n"),
            b' '..=b'~' => text.push(byte.into()),
            _ => put!(text, "\\{byte:02x}"),
        }
    }
    text + "\""
}

/// A name with its sigil, in quotes if it needs them. A block's name has no sigil.
fn spelled(sigil: &str, name: &str) -> String {
    let starts_well =
        name.starts_with(|first: char| !sigil.is_empty() || first.is_alphabetic() || first == '_');
    let plain = starts_well && name.bytes().all(is_name_byte);
    if plain { format!("{sigil}{name}") } else { format!("{sigil}{}", quoted(name.as_bytes())) }
}

/// Hands out names that differ from each other.
#[derive(Default)]
struct Namer {
    /// Each name that is taken, with the last suffix that was tried on it.
    taken: FxHashMap<String, u32>,
    unnamed: u32,
}

impl Namer {
    fn choose(&mut self, wish: Option<&str>, number_prefix: &str) -> String {
        let Some(wish) = wish.filter(|wish| !syntax::is_numbered(wish, number_prefix)) else {
            self.unnamed += 1;
            return format!("{number_prefix}{}", self.unnamed - 1);
        };
        let mut name = wish.to_owned();
        while self.taken.contains_key(&name) {
            let suffix = self.taken.get_mut(wish).expect("the wish was tried first");
            *suffix += 1;
            name = format!("{wish}.{suffix}");
        }
        self.taken.insert(name.clone(), 0);
        name
    }
}

/// Declarations.
impl<'a> Printer<'a> {
    fn new(symbols: &'a Symbols) -> Printer<'a> {
        let (bodies, values, blocks) = (SecondaryMap::new(), SecondaryMap::new(), SecondaryMap::new());
        Printer { out: String::new(), symbols, files: None, bodies, values, blocks }
    }

    fn separated<T>(&mut self, items: impl IntoIterator<Item = T>, mut write: impl FnMut(&mut Self, T)) {
        for (index, item) in items.into_iter().enumerate() {
            self.out.push_str(if index > 0 { ", " } else { "" });
            write(self, item);
        }
    }

    fn word_if(&mut self, condition: bool, word: &str) {
        if condition {
            put!(self.out, " {word}");
        }
    }

    fn symbol(&mut self, symbol: Symbol) {
        match self.symbols.get(symbol) {
            Some(data) => self.out.push_str(&spelled("@", data.name())),
            None => put!(self.out, "@?{symbol}"),
        }
    }

    fn loc(&mut self, loc: Loc) {
        let Some(files) = self.files else { return };
        if loc == Loc::UNKNOWN {
            return self.out.push_str(" at unknown");
        }
        let file = quoted(files.name(loc.file()).unwrap_or_default().as_bytes());
        put!(self.out, " at {file}:{}:{}", loc.line(), loc.column());
    }

    fn declaration(&mut self, symbol: Symbol, body: Option<&Function>) {
        let data = self.symbols.get(symbol);
        self.out.push_str(match data.map(|data| data.linkage) {
            Some(Linkage::Local) => "local ",
            Some(Linkage::Weak) => "weak ",
            Some(Linkage::Global) | None => "",
        });
        self.out.push_str(if data.is_some_and(|data| data.hidden) { "hidden " } else { "" });
        let loc = data.map_or(Loc::UNKNOWN, |data| data.loc);
        match (body, data.map(|data| &data.kind)) {
            (Some(func), _) => {
                self.choose_names(func);
                let params = func.blocks().first().map_or(&[][..], |&entry| func.params(entry));
                self.head(symbol, &func.signature, params, loc);
                self.body(func);
            }
            (None, Some(SymbolKind::Function(decl))) => self.head(symbol, &decl.signature, &[], loc),
            (None, Some(SymbolKind::Data(data))) => self.data(symbol, data, loc),
            (None, None) => {}
        }
        self.out.push('\n');
    }

    fn head(&mut self, symbol: Symbol, signature: &Signature, params: &[Value], loc: Loc) {
        self.out.push_str("func ");
        self.symbol(symbol);
        self.signature(signature, params);
        let inlining = self.symbols.get(symbol).and_then(|data| Some(data.function()?.inlining));
        self.word_if(inlining == Some(Inlining::Always), "inline");
        self.word_if(inlining == Some(Inlining::Never), "noinline");
        if let Some(decl) = self.symbols.get(symbol).and_then(|data| data.function()) {
            for (word, priority) in [("constructor", decl.constructor), ("destructor", decl.destructor)] {
                self.out.extend(priority.map(|priority| format!(" {word} {priority}")));
            }
            if let Some(crate::Workgroup { size: [x, y, z], memory }) = decl.workgroup {
                put!(self.out, " workgroup {x}, {y}, {z}");
                self.word_if(memory > 0, &format!("memory {memory}"));
            }
        }
        self.loc(loc);
    }

    fn signature(&mut self, signature: &Signature, names: &[Value]) {
        let mut items: Vec<_> = signature.params.iter().enumerate().map(Some).collect();
        signature.fixed_params.iter().for_each(|&fixed| items.insert(fixed.min(items.len()), None));
        self.out.push('(');
        self.separated(items, |this, item| {
            let Some((index, param)) = item else { return this.out.push_str("...") };
            names.get(index).iter().for_each(|&&value| put!(this.out, "{}: ", this.values[value]));
            this.param(param);
        });
        self.out.push_str(if signature.results.is_empty() { ")" } else { ") -> " });
        self.separated(&signature.results, Self::param);
    }

    fn param(&mut self, param: &Param) {
        put!(self.out, "{}", param.ty);
        self.word_if(param.extension == Extension::Sign, "sext");
        self.word_if(param.extension == Extension::Zero, "zext");
        self.word_if(param.noalias, "noalias");
        match param.passing {
            Passing::Direct => {}
            Passing::ByValue { size, align } => put!(self.out, " byval {size} align {}", align.bytes()),
            Passing::Members { count, align } => put!(self.out, " members {count} align {}", align.bytes()),
            Passing::StructReturn => self.out.push_str(" sret"),
            Passing::LowHalf => self.out.push_str(" low_half"),
        }
    }

    fn data(&mut self, symbol: Symbol, data: &Data, loc: Loc) {
        self.out.push_str(if data.writable { "data " } else { "const " });
        self.symbol(symbol);
        self.word_if(data.thread_local, "thread_local");
        put!(self.out, " align {}", data.align.bytes());
        self.loc(loc);
        if let Some(contents) = &data.initializer {
            self.out.push_str(" = ");
            self.initializer(contents);
        }
    }

    fn initializer(&mut self, contents: &Initializer) {
        let start = self.out.len();
        let mut offset = 0;
        for relocation in contents.relocations.iter().map(Some).chain([None]) {
            let end = relocation.map_or(contents.size, |relocation| relocation.offset).max(offset);
            let stated = (contents.bytes.len() as u64).clamp(offset, end);
            if stated > offset {
                put!(self.out, "{}, ", quoted(&contents.bytes[offset as usize..stated as usize]));
            }
            if end > stated || relocation.is_none() && self.out.len() == start {
                put!(self.out, "zeros {}, ", end - stated);
            }
            if let Some(relocation) = relocation {
                self.symbol(relocation.target);
                self.word_if(relocation.addend != 0, &format!("+ {}", relocation.addend));
                self.out.push_str(", ");
            }
            offset = end.saturating_add(relocation.map_or(0, |relocation| relocation.bytes.into()));
        }
        self.out.truncate(self.out.len() - ", ".len());
    }
}

/// Bodies.
impl Printer<'_> {
    fn choose_names(&mut self, func: &Function) {
        let (mut values, mut blocks) = (Namer::default(), Namer::default());
        self.values.clear();
        self.blocks.clear();
        for &block in func.blocks() {
            self.blocks[block] =
                spelled("", &blocks.choose(func.block_names.get(&block).map(|name| &**name), "b"));
            let results = func.insts(block).iter().flat_map(|&inst| func.results(inst));
            for value in func.params(block).iter().copied().chain(results) {
                self.values[value] =
                    spelled("%", &values.choose(func.value_names.get(&value).map(|name| &**name), ""));
            }
        }
    }

    fn body(&mut self, func: &Function) {
        self.out.push_str(" {\n");
        for (slot, data) in &func.slots {
            put!(self.out, "    ${} = slot {}, align {}", slot.index(), data.size, data.align.bytes());
            if let Some(variable) = &func.variables[slot] {
                put!(self.out, ", variable {} {}", quoted(variable.name.as_bytes()), variable.ty);
                self.word_if(variable.unsigned, "unsigned");
            }
            self.out.push('\n');
        }
        for (index, &block) in func.blocks().iter().enumerate() {
            if index > 0 || func.block_names.contains_key(&block) || func.is_cold(block) {
                self.out.push_str(&self.blocks[block]);
                if index > 0 && !func.params(block).is_empty() {
                    self.out.push('(');
                    self.separated(func.params(block), |this, &param| this.definition(func, param));
                    self.out.push(')');
                }
                self.word_if(func.is_cold(block), "cold");
                self.out.push_str(":\n");
            }
            for &inst in func.insts(block) {
                self.out.push_str("    ");
                self.inst(func, inst);
                self.loc(func.loc(inst));
                self.out.push('\n');
            }
        }
        self.out.push('}');
    }

    fn definition(&mut self, func: &Function, value: Value) {
        put!(self.out, "{}: {}", self.values[value], func.ty(value));
    }

    fn inst(&mut self, func: &Function, inst: Inst) {
        let data = &func[inst];
        self.separated(func.results(inst), |this, result| this.definition(func, result));
        put!(self.out, "{}{}", if func.results(inst).len() > 0 { " = " } else { "" }, data.opcode);
        self.modifiers(func, inst);
        let result = func.results(inst).next().map(|result| func.ty(result));
        let ty =
            |index: usize| data.args.get(index).filter(|&&arg| exists(func, arg)).map(|&arg| func.ty(arg));
        let known = |index: usize| ty(index).filter(|_| !is_literal(func, data.args[index]));
        let leading = if matches!(data.opcode, Opcode::Call | Opcode::Switch) { 1 } else { usize::MAX };
        self.out.push_str(if data.args.is_empty() { "" } else { " " });
        self.separated(data.args.iter().enumerate().take(leading), |this, (index, &arg)| {
            let implied = match data.opcode {
                Opcode::Return => func.signature.result_types().nth(index),
                opcode => syntax::implied_operand(opcode, index, result, known),
            };
            this.operand(func, arg, implied);
        });
        match &data.imm {
            Imm::Lane(lane) => put!(self.out, ", {lane}"),
            Imm::Subgroup(_, Some(width)) => put!(self.out, ", width {width}"),
            Imm::Shuffle(indices) => put!(self.out, ", {indices:?}"),
            Imm::Align(align) => put!(self.out, ", align {}", align.bytes()),
            Imm::Access(access) => {
                if access.align != syntax::implied_align(data.opcode, result, ty(1)) {
                    put!(self.out, ", align {}", access.align.bytes());
                }
                if access.class != AliasClass::ANY {
                    put!(self.out, ", class {}", access.class.0);
                }
            }
            Imm::Signature(signature) => self.call(func, &data.args, signature),
            _ => {}
        }
        if data.opcode.is_terminator() {
            self.edges(func, inst, known(0));
        }
    }

    /// The words between an operation's name and its operands.
    fn modifiers(&mut self, func: &Function, inst: Inst) {
        match func[inst].imm {
            Imm::IntCond(cond) => put!(self.out, " {}", cond.name()),
            Imm::FloatCond(cond) => put!(self.out, " {}", cond.name()),
            Imm::FloatClass(classes) => {
                syntax::CLASSES.iter().for_each(|&(name, class)| self.word_if(classes.contains(class), name));
            }
            Imm::Reduce(opcode) | Imm::Subgroup(opcode, _) => put!(self.out, " {opcode}"),
            Imm::Invocation(id) => put!(self.out, " {}", id.name()),
            Imm::Order(order) => put!(self.out, " {}", order.name()),
            Imm::Atomic(update, order) => put!(self.out, " {} {}", update.name(), order.name()),
            Imm::Matmul(form) => {
                put!(self.out, " {} {} to {}", form.a.name(), form.b.name(), form.c.name());
                form.option_names().into_iter().for_each(|name| self.word_if(true, name));
            }
            Imm::Access(access) => self.word_if(access.volatile, "volatile"),
            _ => {}
        }
        let mut flags = func[inst].flags;
        for &(name, flag) in syntax::FLAGS {
            if flags.contains(flag) {
                put!(self.out, " {name}");
                flags -= flag;
            }
        }
    }

    fn call(&mut self, func: &Function, args: &[Value], signature: &Signature) {
        let callee =
            match args.first().filter(|&&callee| exists(func, callee)).map(|&callee| func.def(callee)) {
                Some(ValueDef::Symbol(symbol)) => match self.bodies[symbol] {
                    Some(body) => Some(&body.signature),
                    None => self.symbols.get(symbol).and_then(|data| Some(&data.function()?.signature)),
                },
                _ => None,
            };
        let callee =
            callee.filter(|callee| syntax::implied_signature(callee, signature.param_types()) == *signature);
        self.out.push('(');
        self.separated(args.iter().skip(1).enumerate(), |this, (index, &arg)| {
            this.operand(func, arg, callee.unwrap_or(signature).params.get(index).map(|param| param.ty));
        });
        self.out.push(')');
        if callee.is_none() {
            self.out.push_str(" as ");
            self.signature(signature, &[]);
        }
    }

    fn edges(&mut self, func: &Function, inst: Inst, selector: Option<Type>) {
        let (data, edges) = (&func[inst], func.edges(func.inst_block(inst)));
        let plain = if data.opcode == Opcode::Switch { edges.len().min(1) } else { edges.len() };
        if plain > 0 {
            self.out.push_str(if data.args.is_empty() { " " } else { ", " });
        }
        self.separated(&edges[..plain], |this, edge| this.edge(func, edge));
        if data.opcode == Opcode::Switch {
            self.out.push_str(", [");
            self.separated(data.args.iter().zip(edges).skip(1), |this, (&case, edge)| {
                this.operand(func, case, selector);
                this.out.push_str(": ");
                this.edge(func, edge);
            });
            self.out.push(']');
        }
    }

    fn edge(&mut self, func: &Function, edge: &Edge) {
        let params = match self.blocks[edge.target].as_str() {
            "" => {
                put!(self.out, "?{}", edge.target);
                &[]
            }
            name => {
                self.out.push_str(name);
                func.params(edge.target)
            }
        };
        if !edge.args.is_empty() {
            self.out.push('(');
            self.separated(edge.args.iter().enumerate(), |this, (index, &arg)| {
                this.operand(func, arg, params.get(index).map(|&param| func.ty(param)));
            });
            self.out.push(')');
        }
    }

    fn operand(&mut self, func: &Function, value: Value, implied: Option<Type>) {
        if !exists(func, value) {
            return put!(self.out, "%?{value}");
        }
        let (value, ty) = (func.resolve(value), func.ty(value));
        if is_literal(func, value) && implied != Some(ty) {
            put!(self.out, "{ty} ");
        }
        match (func.def(value), func.as_constant(value)) {
            (_, Some(&Constant::Splat(bits))) => self.out.push_str(&literal::print(ty, bits)),
            (_, Some(Constant::Lanes(lanes))) => {
                self.out.push('[');
                self.separated(lanes, |this, &bits| this.out.push_str(&literal::print(ty, bits)));
                self.out.push(']');
            }
            (ValueDef::Undef, _) => self.out.push_str("undef"),
            (ValueDef::Symbol(symbol), _) => self.symbol(symbol),
            (ValueDef::Slot(slot), _) => put!(self.out, "${}", slot.index()),
            _ if self.values[value].is_empty() => put!(self.out, "%?{value}"),
            _ => self.out.push_str(&self.values[value]),
        }
    }
}

/// Whether the handle can be one of this function's.
fn exists(func: &Function, value: Value) -> bool {
    value.index() < func.value_capacity()
}

fn is_literal(func: &Function, value: Value) -> bool {
    matches!(func.def(func.resolve(value)), ValueDef::Constant(_) | ValueDef::Undef)
}
