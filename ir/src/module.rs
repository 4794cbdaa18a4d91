//! A unit of compilation: named functions and data.

use std::ops::{Index, IndexMut};

use cranelift_entity::{EntitySet, PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;

use crate::{Align, Function, Loc, Signature, SourceFiles, Workgroup};

/// A named function or piece of data.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Symbol(u32);
entity_impl!(Symbol, "symbol");

/// Who else can name a symbol. A symbol that the module does not define is imported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Linkage {
    /// This module alone.
    Local,
    /// Every module.
    #[default]
    Global,
    /// Every module, and another definition may replace this one. Imported, it may be missing.
    Weak,
}

/// Whether calls to a function are replaced by its body.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Inlining {
    /// Where it pays.
    #[default]
    Auto,
    /// Wherever it can be done.
    Always,
    /// Nowhere.
    Never,
}

/// What callers know of a function.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FunctionDecl {
    /// The parameters and results, as the frontend declared them.
    pub signature: Signature,
    /// Whether calls are inlined.
    pub inlining: Inlining,
    /// If it is defined here and runs before `main`, its priority. Lower ones run first.
    pub constructor: Option<u16>,
    /// If it is defined here and runs after `main`, its priority. Lower ones run last.
    pub destructor: Option<u16>,
    /// If it is a kernel, its workgroup.
    pub workgroup: Option<Workgroup>,
}

/// Bytes of data that hold an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    /// Where in the data the address goes.
    pub offset: u64,
    /// Whose address it is.
    pub target: Symbol,
    /// Bytes added to the address.
    pub addend: i64,
    /// How many bytes it takes: the module's [`Module::address_bytes`].
    pub bytes: u32,
}

/// The first contents of a piece of data.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Initializer {
    /// The size in bytes.
    pub size: u64,
    /// The leading bytes. The rest are zero.
    pub bytes: Vec<u8>,
    /// Addresses that replace some of the bytes, by rising offset.
    pub relocations: Vec<Relocation>,
}

/// A global variable or constant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Data {
    /// The alignment of its address.
    pub align: Align,
    /// Whether the program may write it.
    pub writable: bool,
    /// Whether each thread has its own copy, whose address `thread_local` gives.
    pub thread_local: bool,
    /// The contents, or `None` if another module defines them.
    pub initializer: Option<Initializer>,
}

/// What a symbol names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    /// A function. It is defined here if [`Module::functions`] holds a body for it.
    Function(FunctionDecl),
    /// Data.
    Data(Data),
}

/// A symbol's name and properties.
#[derive(Clone, Debug)]
pub struct SymbolData {
    name: Box<str>,
    /// Who else can name it.
    pub linkage: Linkage,
    /// Whether it stays within the program or shared library that it is linked into.
    pub hidden: bool,
    /// What it names.
    pub kind: SymbolKind,
    /// Where it was declared.
    pub loc: Loc,
}

impl SymbolData {
    /// The name, as the linker sees it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The declaration, if the symbol names a function.
    pub fn function(&self) -> Option<&FunctionDecl> {
        match &self.kind {
            SymbolKind::Function(decl) => Some(decl),
            SymbolKind::Data(_) => None,
        }
    }

    /// The data, if the symbol names any.
    pub fn data(&self) -> Option<&Data> {
        match &self.kind {
            SymbolKind::Data(data) => Some(data),
            SymbolKind::Function(_) => None,
        }
    }
}

/// The symbols of a module, in the order of declaration.
#[derive(Clone, Debug, Default)]
pub struct Symbols {
    table: PrimaryMap<Symbol, SymbolData>,
    by_name: FxHashMap<Box<str>, Symbol>,
}

impl Symbols {
    /// Adds a symbol.
    ///
    /// # Errors
    ///
    /// If the name is taken, the symbol that has it.
    pub fn declare(&mut self, name: &str, linkage: Linkage, kind: SymbolKind) -> Result<Symbol, Symbol> {
        if let Some(taken) = self.lookup(name) {
            return Err(taken);
        }
        let data = SymbolData { name: name.into(), linkage, hidden: false, kind, loc: Loc::UNKNOWN };
        let symbol = self.table.push(data);
        self.by_name.insert(name.into(), symbol);
        Ok(symbol)
    }

    /// The symbol with this name.
    pub fn lookup(&self, name: &str) -> Option<Symbol> {
        self.by_name.get(name).copied()
    }

    /// The symbol's properties, or `None` for a handle from another module.
    pub fn get(&self, symbol: Symbol) -> Option<&SymbolData> {
        self.table.get(symbol)
    }

    /// Every symbol.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (Symbol, &SymbolData)> {
        self.table.iter()
    }
}

impl Index<Symbol> for Symbols {
    type Output = SymbolData;

    fn index(&self, symbol: Symbol) -> &SymbolData {
        &self.table[symbol]
    }
}

impl IndexMut<Symbol> for Symbols {
    fn index_mut(&mut self, symbol: Symbol) -> &mut SymbolData {
        &mut self.table[symbol]
    }
}

/// Functions and data that are compiled together.
///
/// Bodies are kept apart from the symbols, so that passes can change several bodies at once while
/// they all read the symbols. The optimizer drops the bodies and contents of local symbols that
/// nothing refers to; such a symbol is then left out of every output.
#[derive(Clone, Debug, Default)]
pub struct Module {
    /// The target triple that the module was made for, if it is tied to one.
    pub triple: Option<String>,
    /// The CPU that the module was made for, if any.
    pub cpu: Option<String>,
    /// What that CPU has and lacks, as `+name,-name`, where the frontend said so.
    pub features: Option<String>,
    /// The files that locations refer to.
    pub files: SourceFiles,
    /// Everything that the module defines or imports.
    pub symbols: Symbols,
    /// The bodies of the functions that it defines.
    pub functions: Vec<Function>,
    /// The symbols of the first so many functions, and the last of them, as [`Module::define`] last saw them.
    pub(crate) seen_bodies: (EntitySet<Symbol>, usize, Option<Symbol>),
}

impl Module {
    /// The workgroup of a kernel.
    pub fn workgroup(&self, symbol: Symbol) -> Option<Workgroup> {
        self.symbols[symbol].function()?.workgroup
    }

    /// The bytes that an address takes in data, in a `va_list` and among variable arguments: 4 in a module that
    /// was made for wasm32, and else 8. A `ptr` has 64 bits all the same, with zeros above a short address.
    pub fn address_bytes(&self) -> u32 {
        if self.triple.as_deref().is_some_and(|triple| triple.starts_with("wasm32")) { 4 } else { 8 }
    }

    /// The functions that run before `main` and those that run after it, each in the order of running.
    pub fn constructors_and_destructors(&self) -> [Vec<Symbol>; 2] {
        let in_order = |priority: fn(&FunctionDecl) -> Option<u16>| -> Vec<Symbol> {
            let ranked =
                |func: &Function| Some((priority(self.symbols[func.symbol].function()?)?, func.symbol));
            let mut all: Vec<_> = self.functions.iter().filter_map(ranked).collect();
            all.sort_unstable();
            all.into_iter().map(|(_, symbol)| symbol).collect()
        };
        [in_order(|decl| decl.constructor), in_order(|decl| decl.destructor).into_iter().rev().collect()]
    }

    /// Adds a body, in place of any that its symbol has. Only replacing one takes a search.
    pub(crate) fn define(&mut self, func: Function) {
        let (symbols, count, last) = &mut self.seen_bodies;
        // Passes may have removed or moved functions since.
        if self.functions.get(count.wrapping_sub(1)).map(|func| func.symbol) != *last {
            (*symbols, *count) = Default::default();
        }
        symbols.extend(self.functions[*count..].iter().map(|func| func.symbol));
        (*count, *last) = (self.functions.len(), self.functions.last().map(|func| func.symbol));
        let search = || self.functions.iter().position(|old| old.symbol == func.symbol);
        match symbols.contains(func.symbol).then(search).flatten() {
            Some(index) => self.functions[index] = func,
            None => self.functions.push(func),
        }
    }

    /// The body of the function with this name. It takes time in step with the number of functions.
    pub fn function(&self, name: &str) -> Option<&Function> {
        let symbol = self.symbols.lookup(name)?;
        self.functions.iter().find(|func| func.symbol == symbol)
    }
}
