//! Translates one function: its declarations, blocks, branches and calls.

use std::sync::Arc;

use hemi_ir::{
    Align, Block, Cursor, Edge, Function, FunctionDecl, IntCond, Linkage, Loc, Opcode, Signature, SourceFile,
    Symbol, SymbolKind, Symbols, Type, Value,
};
use rustc_hash::FxHashMap;

use super::literal;
use super::syntax::{self, Result, Token, Words};

/// A block's header and instructions, and what it becomes once something branches to it.
struct Outline<'a> {
    statements: &'a [Words<'a>],
    block: Option<Block>,
}

pub(super) struct Translator<'f, 'a> {
    pub c: Cursor<'f>,
    /// The rest of the instruction.
    pub words: Words<'a>,
    /// Its name, with any type after a dot.
    pub name: Token<'a>,
    pub canonical_nans: bool,
    /// The values by name, and the addresses of slots and functions.
    values: FxHashMap<&'a str, Value>,
    aliases: FxHashMap<&'a str, &'a str>,
    signatures: FxHashMap<String, Arc<Signature>>,
    /// The number of a signature that a function's declaration spells out.
    next_signature: u64,
    /// The text of each `const` declaration, which gets its type where it is used.
    pub constants: FxHashMap<&'a str, Words<'a>>,
    outlines: FxHashMap<&'a str, Outline<'a>>,
    pending: Vec<(Block, &'a [Words<'a>])>,
}

pub(super) fn translate(
    symbols: &mut Symbols,
    symbol: Symbol,
    source: &syntax::Function,
    file: SourceFile,
    canonical_nans: bool,
) -> Result<Function> {
    let mut func = Function::new(symbol, source.signature.clone());
    let is_header = |words: &Words| words.peek().is_entity("block");
    let first = source
        .statements
        .iter()
        .position(is_header)
        .ok_or_else(|| source.place.fault("the function has no block"))?;
    let (declarations, code) = source.statements.split_at(first);
    let (entry, arguments) = (func.entry(), func.params(func.entry()).to_vec());
    let (values, aliases, signatures, next_signature, constants, outlines, pending) = Default::default();
    let (c, words, name) = (Cursor::new(&mut func, entry, source.place.loc(file)), code[0], code[0].peek());
    let mut this = Translator {
        c,
        words,
        name,
        canonical_nans,
        values,
        aliases,
        signatures,
        next_signature,
        constants,
        outlines,
        pending,
    };
    for &words in declarations {
        this.words = words;
        this.declare(symbols)?;
    }
    for statements in code.chunk_by(|_, next| !is_header(next)) {
        let name = statements[0].peek();
        if this.outlines.insert(name.text, Outline { statements, block: None }).is_some() {
            return Err(name.fault(format!("{name} is defined twice")));
        }
    }
    for words in code {
        if let [alias, Token { text: "->", .. }, original, _] = words.0 {
            this.aliases.insert(alias.text, original.text);
        }
    }
    let arguments: Vec<Value> = arguments.into_iter().map(|argument| this.as_integer(argument)).collect();
    let start = this.block(name)?;
    this.c.jump(start, &arguments);
    while let Some((block, statements)) = this.pending.pop() {
        this.c.block = block;
        for &words in
            statements.iter().filter(|words| words.0.get(1).is_none_or(|second| second.text != "->"))
        {
            this.instruction(words, words.peek().loc(file))?;
        }
    }
    Ok(func)
}

/// The C name of one of Cranelift's library calls, such as `ceilf` for `CeilF32`. Other names stay.
fn library_name(name: String) -> String {
    let (stem, suffix) =
        name.strip_suffix("F32").map_or((name.trim_end_matches("F64"), ""), |stem| (stem, "f"));
    match stem {
        "Ceil" | "Floor" | "Trunc" | "Fma" if stem != name => stem.to_lowercase() + suffix,
        "Nearest" if stem != name => format!("nearbyint{suffix}"),
        "Memcpy" | "Memmove" | "Memset" | "Memcmp" if stem == name => name.to_lowercase(),
        _ => name,
    }
}

/// Declarations and names.
impl<'a> Translator<'_, 'a> {
    fn declare(&mut self, symbols: &mut Symbols) -> Result<()> {
        let name = self.words.next();
        self.words.require("=")?;
        if name.is_entity("ss") {
            let kind = self.words.next();
            if kind.text != "explicit_slot" {
                return Err(kind.unsupported("the kind of slot"));
            }
            let (size, mut align) = (self.number("a size")?, Align::of_lane(Type::I128));
            while self.words.eat(",") {
                let (key, ()) = (self.words.next(), self.words.require("=")?);
                let value = self.number("a number")?;
                if key.text == "align" {
                    align = align.max(
                        Align::new(value)
                            .ok_or_else(|| key.fault("an alignment is a power of two, at most 2^29"))?,
                    );
                }
            }
            self.values.insert(name.text, self.c.func.create_slot(size, align));
        } else if name.is_entity("sig") {
            self.signatures.insert(name.text.into(), Arc::new(self.words.signature()?));
            self.next_signature = self.next_signature.max(name.text["sig".len()..].parse().unwrap_or(0) + 1);
        } else if name.is_entity("fn") {
            self.words.eat("colocated");
            let callee = self.words.function_name().map(library_name)?;
            let signature = if self.words.peek().is_entity("sig") {
                self.signature("sig")?
            } else {
                let signature = Arc::new(self.words.signature()?);
                self.signatures.insert(format!("sig{}", self.next_signature), signature.clone());
                self.next_signature += 1;
                signature
            };
            let import = SymbolKind::Function(FunctionDecl {
                signature: (*signature).clone(),
                ..FunctionDecl::default()
            });
            let symbol = symbols.declare(&callee, Linkage::Global, import).unwrap_or_else(|known| known);
            self.values.insert(name.text, self.c.func.symbol_address(symbol));
            self.signatures.insert(name.text.into(), signature);
        } else if name.is_entity("const") {
            self.constants.insert(name.text, self.words);
            return Ok(());
        } else if name.is_entity("region") {
            return Ok(());
        } else if name.is_entity("gv") {
            return Err(self.words.peek().unsupported("the global value"));
        } else {
            return Err(name.unsupported("the declaration"));
        }
        self.words.end()
    }

    pub fn number<T: TryFrom<u128>>(&mut self, what: &str) -> Result<T> {
        let number = literal::integer(self.words.peek().text).and_then(|number| number.try_into().ok());
        number.ok_or_else(|| self.words.expected(what)).inspect(|_| _ = self.words.next())
    }

    /// The value with this name, which is part of `place`.
    pub fn named(&self, place: Token, name: &str) -> Result<Value> {
        /// Cranelift itself writes no chains of aliases, and this bounds a cycle of them.
        const MAX_ALIASES: usize = 64;
        let names = std::iter::successors(Some(name), |name| self.aliases.get(name).copied());
        let value = names.take(MAX_ALIASES).find_map(|name| self.values.get(name));
        value.copied().ok_or_else(|| place.fault(format!("{place} is not defined here")))
    }

    fn define(&mut self, name: Token<'a>, value: Value) -> Result<()> {
        if self.c.func.def_block(value).is_some() {
            self.c.func.value_names.entry(value).or_insert(name.text.into());
        }
        self.values
            .insert(name.text, value)
            .map_or(Ok(()), |_| Err(name.fault(format!("{name} is defined twice"))))
    }

    pub fn value(&mut self) -> Result<Value> {
        let name = self.words.entity("v")?;
        self.named(name, name.text)
    }

    /// Reads `N` values with commas between them.
    pub fn operands<const N: usize>(&mut self) -> Result<[Value; N]> {
        let mut values = [self.value()?; N];
        for value in &mut values[1..] {
            self.words.require(",")?;
            *value = self.value()?;
        }
        Ok(values)
    }

    fn arguments(&mut self) -> Result<Vec<Value>> {
        let mut words = self.words;
        let names = if words.eat("(") { words.list(")", |words| words.entity("v"))? } else { Vec::new() };
        self.words = words;
        names.into_iter().map(|name| self.named(name, name.text)).collect()
    }

    fn signature(&mut self, prefix: &str) -> Result<Arc<Signature>> {
        let name = self.words.entity(prefix)?;
        self.signatures.get(name.text).cloned().ok_or_else(|| name.fault(format!("{name} is not declared")))
    }

    /// The type after the dot in the instruction's name.
    pub fn stated_type(&self) -> Result<Type> {
        let stated = self.name.text.split_once('.').map(|(_, ty)| syntax::type_named(self.name, ty));
        stated.unwrap_or_else(|| Err(self.name.fault(format!("{} needs a type, as in `.i32`", self.name))))
    }

    /// Fails unless the operands suit the instruction.
    pub fn check(&self, suits: bool) -> Result<()> {
        if suits { Ok(()) } else { Err(self.name.fault(format!("the operands do not suit {}", self.name))) }
    }
}

/// Control flow.
impl<'a> Translator<'_, 'a> {
    fn block(&mut self, name: Token<'a>) -> Result<Block> {
        let outline =
            self.outlines.get_mut(name.text).ok_or_else(|| name.fault(format!("there is no {name}")))?;
        if let Some(block) = outline.block {
            return Ok(block);
        }
        let block = *outline.block.insert(self.c.func.create_block());
        let mut header = Words(&outline.statements[0].0[1..]);
        self.pending.push((block, &outline.statements[1..]));
        self.c.func.block_names.insert(block, name.text.into());
        let param =
            |words: &mut Words<'a>| Ok((words.entity("v")?, words.require(":").and_then(|()| words.ty())?));
        for (name, ty) in if header.eat("(") { header.list(")", param)? } else { Vec::new() } {
            let value = self.c.func.add_param(block, ty);
            self.define(name, value)?;
        }
        self.c.func.set_cold(block, header.eat("cold"));
        header.require(":").and_then(|()| header.end()).map(|()| block)
    }

    fn edge(&mut self) -> Result<Edge> {
        let name = self.words.entity("block")?;
        let arguments = self.arguments()?;
        Ok(Edge::new(self.block(name)?, &arguments))
    }

    fn instruction(&mut self, words: Words<'a>, loc: Loc) -> Result<()> {
        (self.words, self.c.loc) = (words, loc);
        if self.c.func.terminator(self.c.block).is_some() {
            return Err(self.words.expected("a new block"));
        }
        if self.words.peek().text.starts_with('@') {
            self.words.next();
        }
        let names = if self.words.peek().is_entity("v") {
            self.words.list("=", |words| words.entity("v"))?
        } else {
            Vec::new()
        };
        self.name = self.words.next();
        let operation = self.name.text.split('.').next().unwrap_or_default();
        let results = match self.control(operation)? {
            Some(results) => results,
            None => self.operation(operation)?,
        };
        self.words.end()?;
        if names.len() != results.len() {
            return Err(self.name.fault(format!(
                "{} has {} results, not {}",
                self.name,
                results.len(),
                names.len()
            )));
        }
        names.into_iter().zip(results).try_for_each(|(name, value)| self.define(name, value))
    }

    fn control(&mut self, operation: &str) -> Result<Option<Vec<Value>>> {
        match operation {
            "nop" => {}
            "jump" => _ = self.edge().map(|edge| self.c.jump(edge.target, &edge.args))?,
            "brif" => {
                let (tested, ()) = (self.value()?, self.words.require(",")?);
                let (taken, (), other) = (self.edge()?, self.words.require(",")?, self.edge()?);
                let condition = self.truth(tested);
                self.c.branch(condition, taken, other);
            }
            "br_table" => {
                let (selector, ()) = (self.value()?, self.words.require(",")?);
                let (mut cases, mut edges) = (vec![selector], vec![self.edge()?]);
                self.words.require(",").and_then(|()| self.words.require("["))?;
                while !self.words.eat("]") {
                    cases.push(self.c.like(selector, cases.len() as u64 - 1));
                    edges.push(self.edge()?);
                    self.words.eat(",");
                }
                self.c.terminate(Opcode::Switch, &cases, edges);
            }
            "return" => {
                let mut results = Vec::new();
                while self.words.end().is_err() && (results.is_empty() || self.words.eat(",")) {
                    results.push(self.value()?);
                }
                self.c.terminate(Opcode::Return, &results, []);
            }
            "trap" => _ = (self.words.next(), self.c.terminate(Opcode::Trap, &[], [])),
            "trapz" | "trapnz" => {
                let (tested, (), _code) = (self.value()?, self.words.require(",")?, self.words.next());
                let traps =
                    self.c.icmp(if operation == "trapz" { IntCond::Eq } else { IntCond::Ne }, tested, 0);
                self.trap_if(traps);
            }
            "call" | "return_call" => {
                let (name, signature) = (self.words.peek(), self.signature("fn")?);
                return self.named(name, name.text).and_then(|callee| self.call(callee, signature)).map(Some);
            }
            "call_indirect" | "return_call_indirect" => {
                let (signature, (), callee) =
                    (self.signature("sig")?, self.words.require(",")?, self.value()?);
                let callee = self.as_address(callee);
                return self.call(callee, signature).map(Some);
            }
            _ => return Ok(None),
        }
        Ok(Some(Vec::new()))
    }

    /// Returns the results that the instruction names, which are none for a tail call.
    fn call(&mut self, callee: Value, signature: Arc<Signature>) -> Result<Vec<Value>> {
        let mut arguments = self.arguments()?;
        for (argument, _) in arguments.iter_mut().zip(signature.param_types()).filter(|(_, ty)| ty.is_ptr()) {
            *argument = self.as_address(*argument);
        }
        let call = self.c.call(callee, signature, &arguments);
        let results: Vec<_> = self.c.func.results(call).collect();
        if !self.name.text.starts_with("return_call") {
            return Ok(results);
        }
        self.c.func[call].flags = hemi_ir::Flags::TAIL;
        self.c.terminate(Opcode::Return, &results, []);
        Ok(Vec::new())
    }

    /// Whether an integer is not zero.
    pub fn truth(&mut self, tested: Value) -> Value {
        self.c.icmp(IntCond::Ne, tested, 0)
    }

    /// Traps if any lane of `condition` is true.
    pub fn trap_if(&mut self, mut condition: Value) {
        if self.c.ty(condition).is_vector() {
            condition = self.c.reduce(Opcode::Or, hemi_ir::Flags::NONE, condition);
        }
        let [trap, rest] = [(); 2].map(|()| self.c.func.create_block());
        self.c.func.set_cold(trap, true);
        self.c.func.set_cold(rest, self.c.func.is_cold(self.c.block));
        self.c.branch(condition, Edge::new(trap, &[]), Edge::new(rest, &[]));
        self.c.block = trap;
        self.c.terminate(Opcode::Trap, &[], []);
        self.c.block = rest;
    }
}
