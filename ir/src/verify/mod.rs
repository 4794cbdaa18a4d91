//! Checks that IR is well formed. Whatever passes here compiles, and the interpreter gives it a meaning.
//!
//! - Every block ends in its only terminator, whose edges match their targets' parameters. No edge
//!   leads to the entry block, whose parameters are the signature's.
//! - Every instruction has the operands, results, immediate and flags that its row of the opcode
//!   table allows (`types`).
//! - Every operand is defined, is no alias, and dominates its use. In an unreachable block, where
//!   dominance means nothing, a value of the same block must still come first.
//! - Symbols exist, local ones that are used are defined, and thread-local data is reached only
//!   through `thread_local`.

mod types;

use std::fmt;

pub use types::{instruction, signature};

use crate::analysis::{Cfg, Dominators};
use crate::{
    Block, Diagnostic, EntityRef, EntitySet, Function, Initializer, Inst, Linkage, Loc, Module, Opcode,
    SourceFiles, Symbol, SymbolData, SymbolKind, Symbols, Type, Value, ValueDef, text,
};

/// The largest piece of data, and the largest sum of a function's slots: offsets fit in 32 bits.
const MAX_BYTES: u64 = (1 << 31) - (1 << 20);

/// Why a function is not well formed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// The name of the function.
    pub function: String,
    /// The instruction at fault, if one is.
    pub inst: Option<Inst>,
    /// Where the instruction, or else the function, comes from.
    pub loc: Loc,
    /// The cause.
    pub message: String,
    /// The instruction as IR text, or nothing.
    pub text: String,
}

impl Error {
    /// The error with its place in a source file.
    pub fn diagnostic(&self, files: &SourceFiles) -> Diagnostic {
        files.diagnostic(self.loc, self.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "in @{}: {}", self.function.escape_debug(), self.message)?;
        if self.text.is_empty() { Ok(()) } else { write!(f, "\n    {}", self.text) }
    }
}

impl std::error::Error for Error {}

/// Checks every symbol and function of a module.
///
/// # Errors
///
/// The first fault, with its place.
pub fn module(module: &Module) -> Result<(), Diagnostic> {
    let symbols = &module.symbols;
    let at_symbol = |data: &SymbolData, message: String| {
        module.files.diagnostic(data.loc, format!("in @{}: {message}", data.name().escape_debug()))
    };
    let mut defined = EntitySet::new();
    for func in &module.functions {
        let data = symbols.get(func.symbol).ok_or_else(|| Diagnostic::new("a function has no symbol"))?;
        if !defined.insert(func.symbol) {
            return Err(at_symbol(data, "the function has two bodies".into()));
        }
    }
    for (symbol, data) in symbols.iter() {
        if data.data().is_some_and(|data| data.initializer.is_some()) {
            defined.insert(symbol);
        }
    }
    let scope = Scope { symbols, defined: Some(&defined) };
    for (_, data) in symbols.iter() {
        scope.check_declaration(data).map_err(|message| at_symbol(data, message))?;
    }
    module
        .functions
        .iter()
        .try_for_each(|func| check(func, scope).map_err(|error| error.diagnostic(&module.files)))
}

/// Checks one function.
///
/// # Errors
///
/// The first fault.
pub fn function(func: &Function, symbols: &Symbols) -> Result<(), Error> {
    check(func, Scope { symbols, defined: None })
}

fn check(func: &Function, scope: Scope) -> Result<(), Error> {
    let symbol = scope.symbols.get(func.symbol);
    Checker::new(func, scope).and_then(|checker| checker.check()).map_err(|(inst, message)| Error {
        function: symbol.map_or("?", SymbolData::name).to_owned(),
        inst,
        loc: (inst.map(|inst| func.loc(inst)).filter(|loc| loc.is_known()))
            .unwrap_or(symbol.map_or(Loc::UNKNOWN, |data| data.loc)),
        message,
        text: inst.map(|inst| text::print_inst(func, scope.symbols, inst)).unwrap_or_default(),
    })
}

/// Returns an error with a formatted message unless a condition holds.
macro_rules! ensure {
    ($condition:expr, $($format:tt)*) => {
        if !$condition {
            return Err(format!($($format)*));
        }
    };
}
use ensure;

#[derive(Clone, Copy)]
struct Scope<'a> {
    symbols: &'a Symbols,
    /// The symbols that the module defines, when the whole module is at hand.
    defined: Option<&'a EntitySet<Symbol>>,
}

impl Scope<'_> {
    fn check_declaration(self, data: &SymbolData) -> Result<(), String> {
        ensure!(
            !data.name().is_empty() && !data.name().contains('\0'),
            "a name cannot be empty or hold a NUL"
        );
        match &data.kind {
            SymbolKind::Function(decl) => {
                signature(&decl.signature)?;
                decl.workgroup.map_or(Ok(()), |workgroup| workgroup.check(&decl.signature))
            }
            SymbolKind::Data(data) => {
                data.initializer.iter().try_for_each(|contents| self.check_contents(contents))
            }
        }
    }

    fn check_contents(self, contents: &Initializer) -> Result<(), String> {
        let size = contents.size;
        ensure!(size <= MAX_BYTES, "data can have {MAX_BYTES} bytes at most, not {size}");
        ensure!(contents.bytes.len() as u64 <= size, "the contents are longer than the size, {size} bytes");
        let mut free = 0;
        for relocation in &contents.relocations {
            let offset = relocation.offset;
            ensure!(offset >= free, "the address at offset {offset} overlaps or precedes the one before it");
            free = offset.saturating_add(relocation.bytes.into());
            ensure!(free <= size, "the address at offset {offset} does not fit in {size} bytes");
            self.check_reference(relocation.target, false)?;
        }
        Ok(())
    }

    fn check_reference(self, symbol: Symbol, per_thread: bool) -> Result<(), String> {
        let data = self.symbols.get(symbol).ok_or("a symbol belongs to another module")?;
        let name = data.name().escape_debug();
        let missing = data.linkage == Linkage::Local && self.defined.is_some_and(|set| !set.contains(symbol));
        ensure!(!missing, "@{name} is local, but has no definition");
        match (data.data().is_some_and(|data| data.thread_local), per_thread) {
            (true, false) => Err(format!("@{name} is thread-local: only `thread_local` gives its address")),
            (false, true) => Err(format!("@{name} is not thread-local data")),
            _ => Ok(()),
        }
    }
}

/// The instruction at fault, if one is, and the cause.
type Fault = (Option<Inst>, String);

struct Checker<'a> {
    func: &'a Function,
    scope: Scope<'a>,
    in_layout: EntitySet<Block>,
    /// For each value that the layout defines: 1 for a parameter, and 2 or more by position for a result.
    ranks: Vec<u32>,
}

impl<'a> Checker<'a> {
    /// Checks the layout, which the analyses rely on, and notes where each value is defined.
    fn new(func: &'a Function, scope: Scope<'a>) -> Result<Checker<'a>, Fault> {
        let mut this =
            Checker { func, scope, in_layout: EntitySet::new(), ranks: vec![0; func.value_capacity()] };
        this.check_head().map_err(|message| (None, message))?;
        let mut placed = EntitySet::with_capacity(func.inst_capacity());
        for &block in func.blocks() {
            this.note_params(block).map_err(|message| (None, message))?;
            let insts = func.insts(block);
            for (position, &inst) in insts.iter().enumerate() {
                let fault = match (func[inst].opcode.is_terminator(), position + 1 == insts.len()) {
                    _ if !placed.insert(inst) || func.inst_block(inst) != block => {
                        "the instruction is placed twice"
                    }
                    (true, false) => "a terminator must be the last instruction of its block",
                    (false, true) => "the block must end in a terminator, such as `jump` or `return`",
                    _ if func.results(inst).any(|result| func.def(result) != ValueDef::Result(inst)) => {
                        "the result was replaced, but the instruction was not removed"
                    }
                    _ => {
                        func.results(inst)
                            .for_each(|result| this.ranks[result.index()] = position as u32 + 2);
                        continue;
                    }
                };
                return Err((Some(inst), fault.into()));
            }
        }
        for &block in func.blocks() {
            this.check_targets(block).map_err(|message| (func.terminator(block), message))?;
        }
        Ok(this)
    }

    fn check_head(&self) -> Result<(), String> {
        let func = self.func;
        let symbol = self.scope.symbols.get(func.symbol);
        ensure!(symbol.is_some_and(|data| data.function().is_some()), "the symbol does not name a function");
        signature(&func.signature)?;
        let fixed = func.signature.fixed_params;
        ensure!(
            fixed.is_none_or(|fixed| fixed == func.signature.params.len()),
            "`...` must be the last parameter"
        );
        ensure!(!func.blocks().is_empty(), "the function has no block");
        let params = func.params(func.entry()).iter().map(|&param| func.ty(param));
        ensure!(
            params.eq(func.signature.param_types()),
            "the entry block's parameters are not the signature's"
        );
        let frame: u64 = func.slots.values().map(|slot| u64::from(slot.size) + slot.align.bytes()).sum();
        ensure!(frame <= MAX_BYTES, "stack slots can have {MAX_BYTES} bytes at most, not {frame}");
        Ok(())
    }

    fn note_params(&mut self, block: Block) -> Result<(), String> {
        let func = self.func;
        let name =
            || func.block_names.get(&block).map_or(block.to_string(), |name| name.escape_debug().to_string());
        ensure!(self.in_layout.insert(block), "the block `{}` is placed twice", name());
        ensure!(!func.insts(block).is_empty(), "the block `{}` is empty: it needs a terminator", name());
        for &param in func.params(block) {
            let fresh = std::mem::replace(&mut self.ranks[param.index()], 1) == 0;
            let own = func.def(param) == ValueDef::Param(block);
            ensure!(
                fresh && own,
                "a parameter of the block `{}` was replaced, or belongs elsewhere too",
                name()
            );
        }
        Ok(())
    }

    fn check_targets(&self, block: Block) -> Result<(), String> {
        for target in self.func.successors(block) {
            ensure!(self.in_layout.contains(target), "an edge leads to a block that is not in the function");
            ensure!(target != self.func.entry(), "no edge may lead to the entry block");
        }
        Ok(())
    }

    fn check(&self) -> Result<(), Fault> {
        let cfg = Cfg::new(self.func);
        let dominators = Dominators::new(&cfg);
        for &block in self.func.blocks() {
            let dominators = cfg.is_reachable(block).then_some(&dominators);
            for (position, &inst) in self.func.insts(block).iter().enumerate() {
                let place = Place { block, rank: position as u32 + 2, dominators };
                self.check_inst(inst, place).map_err(|message| (Some(inst), message))?;
            }
        }
        Ok(())
    }

    fn check_inst(&self, inst: Inst, place: Place) -> Result<(), String> {
        let (func, data) = (self.func, &self.func[inst]);
        for (index, &arg) in data.args.iter().enumerate() {
            let per_thread = data.opcode == Opcode::ThreadLocal;
            self.check_use(arg, place, per_thread).map_err(|why| format!("operand {}: {why}", index + 1))?;
        }
        let results: smallvec::SmallVec<[Type; 4]> =
            func.results(inst).map(|result| func.ty(result)).collect();
        instruction(func, data, &results)?;
        if !data.opcode.is_terminator() {
            return Ok(());
        }
        let edges = func.edges(place.block);
        let wanted = match data.opcode {
            Opcode::Jump => 1,
            Opcode::Branch => 2,
            Opcode::Switch => data.args.len(),
            _ => 0,
        };
        ensure!(edges.len() == wanted, "this `{}` needs {wanted} edges, not {}", data.opcode, edges.len());
        for (number, edge) in (1..).zip(edges) {
            for (index, &arg) in (1..).zip(&edge.args) {
                self.check_use(arg, place, false)
                    .map_err(|why| format!("argument {index} of edge {number}: {why}"))?;
            }
            let params = func.params(edge.target).iter().map(|&param| func.ty(param));
            types::check_list(edge.args.iter().map(|&arg| func.ty(arg)), params)
                .map_err(|why| format!("edge {number} passes {why}"))?;
        }
        Ok(())
    }

    fn check_use(&self, value: Value, place: Place, per_thread: bool) -> Result<(), String> {
        ensure!(value.index() < self.ranks.len(), "the value belongs to another function");
        match self.func.def(value) {
            ValueDef::Alias(_) => {
                return Err("the value was replaced, and its uses were not rewritten".into());
            }
            ValueDef::Symbol(symbol) => return self.scope.check_reference(symbol, per_thread),
            ValueDef::Slot(slot) => ensure!(self.func.slots.is_valid(slot), "the stack slot does not exist"),
            _ => {}
        }
        ensure!(!per_thread, "the value must be a symbol");
        let Some(home) = self.func.def_block(value) else { return Ok(()) };
        let rank = self.ranks[value.index()];
        ensure!(rank != 0, "the value's definition is not in the function");
        if home == place.block {
            ensure!(rank < place.rank, "the value is used before it is defined");
        } else if let Some(dominators) = place.dominators {
            ensure!(
                dominators.dominates(home, place.block),
                "the value is not defined on every path to here"
            );
        }
        Ok(())
    }
}

/// Where a value is used.
#[derive(Clone, Copy)]
struct Place<'a> {
    block: Block,
    rank: u32,
    /// Absent in an unreachable block.
    dominators: Option<&'a Dominators>,
}
