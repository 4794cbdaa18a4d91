//! The IR as text. `docs/ir.md` has the grammar.
//!
//! Reading takes three steps: the file becomes tokens; the declarations are read, so that a body can
//! name any symbol; and each body is read into statements, whose names and literals are then
//! resolved. The printer and the reader share `syntax`, which says what may be left unwritten.

mod body;
mod declarations;
mod lexer;
mod literal;
mod printer;
mod resolve;
mod syntax;

use crate::{Diagnostic, Function, Inst, Module, Symbols};

/// The newest version of the text that this release reads, and the one that it writes.
pub const VERSION: u32 = 1;

/// Reads a module. It is not verified.
///
/// # Errors
///
/// The first fault in the text, with its place in `file_name`.
pub fn parse(file_name: &str, source: &str) -> Result<Module, Diagnostic> {
    declarations::module(&mut lexer::Tokens::new(file_name, source)?)
}

/// Writes a module, without source locations. It need not be well formed.
pub fn print(module: &Module) -> String {
    printer::module(module, false)
}

/// Writes a module with the source location of every symbol and instruction.
pub fn print_with_locations(module: &Module) -> String {
    printer::module(module, true)
}

/// Writes one function.
pub fn print_function(func: &Function, symbols: &Symbols) -> String {
    printer::function(func, symbols)
}

/// Writes one instruction, with the names that [`print_function`] gives. It takes time in step with
/// the size of the function.
pub fn print_inst(func: &Function, symbols: &Symbols, inst: Inst) -> String {
    printer::inst(func, symbols, inst)
}

/// Reads a scalar or vector literal, such as `-1.5` or `[1, 2]`, and gives the bits of each lane.
///
/// # Errors
///
/// If the text is not one literal of type `ty`.
pub fn parse_literal(ty: crate::Type, source: &str) -> Result<Vec<u128>, Diagnostic> {
    let mut tokens = lexer::Tokens::new("", source)?;
    let literal = literal::read(&mut tokens)?;
    tokens.end_of_line()?;
    tokens.expect(lexer::Kind::End, "the end of the value")?;
    let constant = literal::constant(&tokens, &literal, ty)?;
    Ok((0..ty.lanes()).map(|lane| constant.lane(lane)).collect())
}

pub use literal::print as print_literal;
