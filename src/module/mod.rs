//! A module as frontends see it. Every body in it has passed the verifier.

mod data;
mod formats;

use std::collections::HashMap;

pub use data::Data;
pub(crate) use formats::{as_text, read_file};
use hemi_ir::{EntitySet, Opcode, Relocation, SymbolKind, ValueDef, verify};
use hemi_microarch::Arch;

use crate::{Error, Flags, FunctionBuilder, Inlining, Linkage, Result, Signature, Symbol, Target, Workgroup};

/// Functions and data that are compiled together. It displays as IR text.
#[derive(Clone, Debug, Default)]
pub struct Module {
    pub(crate) inner: hemi_ir::Module,
    /// Whether the checks that span symbols have passed since the last change.
    verified: bool,
}

/// A function's body, borrowed from its module for [`microarch::optimize`](crate::microarch::optimize).
#[derive(Debug)]
pub struct Function<'m> {
    pub(crate) module: &'m mut hemi_ir::Module,
    pub(crate) index: usize,
}

impl Module {
    /// An empty module, which suits every target.
    pub fn new() -> Module {
        Module::default()
    }

    /// An empty module that follows one target's C ABI, as one with a `target` line in its text does. For wasm32 and `js`,
    /// an address in its data takes four bytes. `c` and `spirv` have no ABI of their own, and give [`Module::new`].
    pub fn for_target(target: &Target) -> Module {
        let mut module = Module::new();
        module.inner.triple = match target.arch() {
            Arch::C | Arch::Spirv => None,
            Arch::Js => Some(Arch::Wasm32.to_string()),
            _ => Some(target.to_string()),
        };
        module
    }

    pub(crate) fn checked(inner: hemi_ir::Module) -> Result<Module> {
        verify::module(&inner)?;
        Ok(Module { inner, verified: true })
    }

    /// Checks what spans symbols, such as that every local one in use is defined. Compiling does so too.
    ///
    /// # Errors
    ///
    /// At the first fault.
    pub fn verify(&self) -> Result<()> {
        if self.verified { Ok(()) } else { verify::module(&self.inner) }
    }
}

/// # Building
impl Module {
    fn declare(&mut self, name: &str, linkage: Linkage, kind: SymbolKind) -> Result<Symbol> {
        self.verified = false;
        let taken = |_| Error::new(format!("@{} is declared twice", name.escape_debug()));
        self.inner.symbols.declare(name, linkage, kind).map_err(taken)
    }

    /// Declares a function. It is imported unless [`Module::build`] gives it a body.
    ///
    /// # Errors
    ///
    /// If the name is taken.
    pub fn declare_function(&mut self, name: &str, linkage: Linkage, signature: Signature) -> Result<Symbol> {
        self.declare(
            name,
            linkage,
            SymbolKind::Function(hemi_ir::FunctionDecl { signature, ..Default::default() }),
        )
    }

    /// Declares a global variable or constant.
    ///
    /// # Errors
    ///
    /// If the name is taken.
    pub fn declare_data(&mut self, name: &str, linkage: Linkage, data: Data) -> Result<Symbol> {
        self.declare(name, linkage, SymbolKind::Data(data.0))
    }

    /// Starts the body of a declared function. When finished, it replaces any that the function had.
    #[track_caller]
    pub fn build(&mut self, function: Symbol) -> FunctionBuilder<'_> {
        self.verified = false;
        self.inner.build(function)
    }

    fn symbol_mut(&mut self, symbol: Symbol) -> Result<&mut hemi_ir::SymbolData> {
        self.verified = false;
        self.inner.symbols.get(symbol).ok_or_else(|| Error::new("the symbol belongs to another module"))?;
        Ok(&mut self.inner.symbols[symbol])
    }

    /// Puts the address of `target`, plus `addend` bytes, into the eight bytes at `offset` in `data`. In a module
    /// [for wasm32](Module::for_target), it takes four.
    ///
    /// # Errors
    ///
    /// If `data` is not data that the module defines.
    pub fn set_address(&mut self, data: Symbol, offset: u64, target: Symbol, addend: i64) -> Result<()> {
        let bytes = self.inner.address_bytes();
        let SymbolKind::Data(hemi_ir::Data { initializer: Some(contents), .. }) =
            &mut self.symbol_mut(data)?.kind
        else {
            return Err(Error::new("only data that the module defines can hold an address"));
        };
        let index = contents.relocations.partition_point(|earlier| earlier.offset < offset);
        contents.relocations.insert(index, Relocation { offset, target, addend, bytes });
        Ok(())
    }

    /// Says whether calls to a function are replaced by its body.
    ///
    /// # Errors
    ///
    /// If the symbol is not a function of this module.
    pub fn set_inlining(&mut self, function: Symbol, inlining: Inlining) -> Result<()> {
        let SymbolKind::Function(decl) = &mut self.symbol_mut(function)?.kind else {
            return Err(Error::new("only a function can be inlined"));
        };
        decl.inlining = inlining;
        Ok(())
    }

    /// Makes a function of no parameters, which the module defines, run before `main`. Lower
    /// priorities run first; C's default is 65535.
    ///
    /// # Errors
    ///
    /// If the symbol is not a function of this module.
    pub fn set_constructor(&mut self, function: Symbol, priority: u16) -> Result<()> {
        self.function_mut(function).map(|decl| decl.constructor = Some(priority))
    }

    /// Like [`Module::set_constructor`], but the function runs after `main`, and lower priorities last.
    ///
    /// # Errors
    ///
    /// If the symbol is not a function of this module.
    pub fn set_destructor(&mut self, function: Symbol, priority: u16) -> Result<()> {
        self.function_mut(function).map(|decl| decl.destructor = Some(priority))
    }

    /// Makes a function of no results a kernel, which all invocations of a workgroup run together.
    ///
    /// # Errors
    ///
    /// If the symbol is not a function of this module.
    pub fn set_workgroup(&mut self, function: Symbol, workgroup: Workgroup) -> Result<()> {
        self.function_mut(function).map(|decl| decl.workgroup = Some(workgroup))
    }

    fn function_mut(&mut self, function: Symbol) -> Result<&mut hemi_ir::FunctionDecl> {
        match &mut self.symbol_mut(function)?.kind {
            SymbolKind::Function(decl) => Ok(decl),
            SymbolKind::Data(_) => Err(Error::new("the symbol is data, not a function")),
        }
    }

    /// Says who else can name a symbol. The optimizer drops a local one that nothing uses.
    ///
    /// # Errors
    ///
    /// If the symbol belongs to another module.
    pub fn set_linkage(&mut self, symbol: Symbol, linkage: Linkage) -> Result<()> {
        self.symbol_mut(symbol).map(|data| data.linkage = linkage)
    }

    /// Keeps a symbol within the program or shared library that it is linked into.
    ///
    /// # Errors
    ///
    /// If the symbol belongs to another module.
    pub fn hide(&mut self, symbol: Symbol) -> Result<()> {
        self.symbol_mut(symbol).map(|data| data.hidden = true)
    }
}

/// # Looking inside
impl Module {
    /// The symbol with this name.
    pub fn symbol(&self, name: &str) -> Option<Symbol> {
        self.inner.symbols.lookup(name)
    }

    /// The names of the functions that have bodies.
    pub fn function_names(&self) -> impl Iterator<Item = &str> {
        self.inner.functions.iter().map(|func| self.inner.symbols[func.symbol].name())
    }

    /// The signature of the function with this name.
    pub fn signature(&self, name: &str) -> Option<&Signature> {
        Some(&self.inner.symbols[self.symbol(name)?].function()?.signature)
    }

    /// The body of the function with this name.
    pub fn function(&mut self, name: &str) -> Option<Function<'_>> {
        let symbol = self.symbol(name)?;
        let index = self.inner.functions.iter().position(|func| func.symbol == symbol)?;
        Some(Function { module: &mut self.inner, index })
    }

    /// Whether the module defines data that its code may write.
    pub fn has_variables(&self) -> bool {
        self.inner
            .symbols
            .iter()
            .filter_map(|(_, symbol)| symbol.data())
            .any(|data| data.writable && data.initializer.is_some())
    }

    /// Whether a function, and every one that it reaches through code or data, grants no freedom with floats. Its
    /// results then have the same bits on every target and at every level.
    pub fn is_strict(&self, function: &str) -> bool {
        let (mut pending, mut seen) = (Vec::from_iter(self.symbol(function)), EntitySet::new());
        let bodies: HashMap<Symbol, _> =
            self.inner.functions.iter().map(|func| (func.symbol, func)).collect();
        while let Some(symbol) = pending.pop() {
            let contents = self.inner.symbols[symbol].data().and_then(|data| data.initializer.as_ref());
            let targets =
                contents.iter().flat_map(|contents| &contents.relocations).map(|address| address.target);
            // The module may not be verified yet.
            pending.extend(
                targets.filter(|&target| self.inner.symbols.get(target).is_some() && seen.insert(target)),
            );
            let Some(&func) = bodies.get(&symbol) else { continue };
            for data in func.all_insts().map(|inst| &func[inst]) {
                let in_any_order =
                    matches!(data.imm, hemi_ir::Imm::Subgroup(Opcode::FAdd | Opcode::FMul, None));
                if in_any_order || data.opcode == Opcode::FMulAdd || data.flags.intersects(Flags::FAST_MATH) {
                    return false;
                }
                pending.extend(data.args.iter().filter_map(|&arg| match func.def(arg) {
                    ValueDef::Symbol(named) if seen.insert(named) => Some(named),
                    _ => None,
                }));
            }
        }
        true
    }
}
