//! Reads CLIF, Cranelift's textual IR.
//!
//! The text is cut into statements, and those into functions. Each block is translated once a
//! translated block branches to it, so a value's definition is always known before its uses.
//!
//! Where CLIF traps and hemi's IR has a fault or an open value, as in a division by zero, the
//! translation tests for it and traps. An address is an `i64` in CLIF, and becomes a `ptr` where it
//! is used. What hemi cannot express is refused by name.
//!
//! This reader is hemi's own because `cranelift-reader` needs all of Cranelift's code generator.

mod body;
mod integers;
mod literal;
mod memory;
mod operations;
mod runs;
mod syntax;
mod vectors;

use hemi_ir::{Diagnostic, FunctionDecl, Linkage, Module, SymbolKind};
pub use runs::test_directives;

/// Reads a module. It is not verified.
///
/// # Errors
///
/// The first fault in the text, or the first construct that hemi does not support.
pub fn read(file_name: &str, source: &str) -> Result<Module, Diagnostic> {
    let tokens = syntax::tokens(source);
    let translate = || {
        let file = syntax::File::read(&tokens)?;
        let mut module = Module::default();
        let source_file = module.files.intern(file_name);
        let mut symbols = Vec::new();
        for function in &file.functions {
            let decl = FunctionDecl { signature: function.signature.clone(), ..FunctionDecl::default() };
            let declared =
                module.symbols.declare(&function.name, Linkage::Global, SymbolKind::Function(decl));
            let symbol =
                declared.map_err(|_| function.place.fault("a function of this name is defined above"))?;
            module.symbols[symbol].loc = function.place.loc(source_file);
            symbols.push(symbol);
        }
        for (function, symbol) in file.functions.iter().zip(symbols) {
            let func =
                body::translate(&mut module.symbols, symbol, function, source_file, file.canonical_nans)?;
            module.functions.push(func);
        }
        Ok(module)
    };
    translate()
        .map_err(|fault: Diagnostic| Diagnostic::at(file_name, fault.line, fault.column, fault.message))
}
