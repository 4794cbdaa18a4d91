//! The SPIR-V back end: a module of version 1.3 for Vulkan compute, from entry points that call nothing.
//!
//! | In the IR | In SPIR-V |
//! |---|---|
//! | `bool` | a boolean |
//! | up to 32 bits, floats too | a 32-bit integer, with zeros above the value |
//! | `i64`, `f64` | a 64-bit integer |
//! | `ptr` | two words: an offset, and the number of a region of memory |
//!
//! A float is one only within an operation, so no driver sees a move or a selection that could change its bits.
//!
//! | File | Job |
//! |---|---|
//! | `assembly` | the module's types, constants and capabilities, each made on first use |
//! | `entry` | one entry point: its variables, values and instructions |
//! | `control` | loops and conditionals |
//! | `regions`, `memory` | where an address can point, and the accesses |
//! | `integer`, `float`, `workgroup` | the other operations |

mod assembly;
mod control;
mod entry;
mod float;
mod integer;
mod memory;
mod regions;
mod workgroup;

use hemi_ir::{Diagnostic, Module};
use hemi_microarch::Model;
use rspirv::binary::{Assemble, Disassemble};

use crate::{linear, structured};

fn translate(mut module: Module, model: &Model) -> Result<rspirv::dr::Module, Diagnostic> {
    if module.functions.is_empty() {
        return Err(Diagnostic::new("a SPIR-V module needs an entry point: a function that is not local"));
    }
    if let Some(&hook) = module.constructors_and_destructors().concat().first() {
        return Err(module
            .files
            .diagnostic(module.symbols[hook].loc, "SPIR-V has no constructors or destructors"));
    }
    let mut assembly = assembly::Assembly::default();
    for mut func in std::mem::take(&mut module.functions) {
        control::separate_returns(&mut func);
        let written = structured::prepare(&mut func, &module.symbols).and_then(|()| {
            linear::shorten_offsets(&mut func);
            entry::write(&mut assembly, &func, &module, model)
        });
        written.map_err(|error| module.files.diagnostic(error.loc, error.message))?;
    }
    Ok(assembly.finish())
}

/// Writes the binary form.
pub(crate) fn write_module(module: Module, model: &Model) -> Result<Vec<u8>, Diagnostic> {
    Ok(translate(module, model)?.assemble().into_iter().flat_map(u32::to_le_bytes).collect())
}

/// Writes a listing.
pub(crate) fn write_listing(module: Module, model: &Model) -> Result<String, Diagnostic> {
    Ok(translate(module, model)?.disassemble() + "\n")
}
