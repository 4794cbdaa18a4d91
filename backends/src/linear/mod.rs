//! What WebAssembly and JavaScript share: one memory with 32-bit addresses, a stack within it, a table of
//! functions, and one thread.
//!
//! After [`lower`], a function has no `ptr`, slot, atomic or variable argument. Its addresses are `i32`,
//! and `stack_save` and `stack_restore` read and set the stack pointer. It no longer verifies.

mod addresses;
mod frames;
mod layout;
mod startup;

use hemi_ir::{Diagnostic, Function, Module, Opcode, Type, Value};

pub(crate) use addresses::shorten_offsets;
pub(crate) use frames::fixed;
pub(crate) use layout::{Layout, PAGE_BYTES, STACK_BYTES, exports};
pub(crate) use startup::{add_start, register_destructors};

use crate::structured;

/// Lowers every function of a legalized module.
pub(crate) fn lower(module: &mut Module) -> Result<(), Diagnostic> {
    for func in &mut module.functions {
        let lowered =
            structured::prepare(func, &module.symbols).and_then(|()| frames::lower(func, &module.symbols));
        lowered.map_err(|error| module.files.diagnostic(error.loc, error.message))?;
        addresses::shorten(func);
    }
    Ok(())
}

/// A value of under 32 bits lives in an `i32`. This says whether the bits above it are known to be zero;
/// otherwise they may be anything.
pub(crate) fn is_zero_extended(func: &Function, value: Value) -> bool {
    use Opcode::*;
    let is_constant = |&value: &Value| func.as_bits(value).is_some();
    let is_so_defined = |data: &hemi_ir::InstData| {
        matches!(data.opcode, Load | ZExt | LShr | UDiv | URem | Extract)
            || data.opcode == And && data.args.iter().any(is_constant)
    };
    func.ty(value) == Type::BOOL || is_constant(&value) || func.def_data(value).is_some_and(is_so_defined)
}
