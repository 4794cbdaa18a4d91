//! The code generators of the hemi compiler back end.
//!
//! [`compile_function`] turns one function of legalized IR into machine code. It reads nothing of
//! the module but its symbols, so functions can be compiled in parallel. [`write_object`] and
//! [`write_listing`] join the results. `machine` is what all targets share; each target is a folder
//! and a cargo feature. The targets without machine code share `structured`, and a [`Product`] writes their modules.
//!
//! This crate is internal: only what the `hemi` crate re-exports is public API.

#![cfg_attr(
    not(all(
        feature = "x86_64",
        feature = "aarch64",
        feature = "riscv64",
        feature = "c",
        feature = "js",
        feature = "spirv",
        feature = "wasm32"
    )),
    allow(unused, reason = "some of the shared layer serves only the targets that are left out")
)]

#[cfg(feature = "aarch64")]
mod aarch64;
#[cfg(feature = "c")]
mod c;
mod compiled;
#[cfg(feature = "js")]
mod js;
#[cfg(any(feature = "js", feature = "spirv", feature = "wasm32"))]
mod linear;
mod machine;
mod output;
#[cfg(feature = "riscv64")]
mod riscv64;
#[cfg(feature = "spirv")]
mod spirv;
#[cfg(any(feature = "c", feature = "js", feature = "spirv", feature = "wasm32"))]
mod structured;
#[cfg(feature = "wasm32")]
mod wasm32;
mod whole;
#[cfg(feature = "x86_64")]
mod x86_64;

use hemi_ir::{Diagnostic, Function, Loc, Module, Symbols};
use hemi_microarch::{Arch, Model};

pub use compiled::{CompiledFunction, Error, Piece, Referent, Relocation, RelocationKind, Remark};
pub use output::field::{Field, STUB_BYTES, jump_stub};
pub use output::unwind::UnwindTable;
pub use whole::Product;

/// The settings of the back end.
#[derive(Clone, Debug)]
pub struct Options {
    /// Whether to order instructions by the model's ports and latencies.
    pub schedule: bool,
    /// Whether to align inner loops to the model's fetch blocks.
    pub align_loops: bool,
    /// Whether a definition in another shared library may take the place of a global one here, so
    /// that its address must come from the global offset table. The JIT has no need of that.
    pub interposable: bool,
    /// Whether a call whose results are returned at once becomes a jump, where nothing can tell.
    pub sibling_calls: bool,
    /// Whether to keep the source line of each instruction, which gives an object DWARF sections.
    pub debug_info: bool,
    /// Whether to report what the scheduler and the loop aligner did and declined.
    pub remarks: bool,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            schedule: true,
            align_loops: true,
            interposable: true,
            sibling_calls: true,
            debug_info: false,
            remarks: false,
        }
    }
}

/// The code of a function, or why it has none.
pub type Generated = Result<CompiledFunction, Error>;

/// What the rest of the crate needs of a target.
struct Backend {
    compile: fn(&[Function], &Symbols, &Model, &Options) -> Vec<Generated>,
    elf: output::object::Elf,
    unwind: fn() -> gimli::write::CommonInformationEntry,
    list: output::listing::Disassembler,
}

fn backend(arch: Arch) -> Result<&'static Backend, String> {
    match arch {
        #[cfg(feature = "aarch64")]
        Arch::Aarch64 => Ok(&aarch64::BACKEND),
        #[cfg(feature = "riscv64")]
        Arch::Riscv64 => Ok(&riscv64::BACKEND),
        #[cfg(feature = "x86_64")]
        Arch::X86_64 => Ok(&x86_64::BACKEND),
        _ => Err(format!("this build of hemi generates no code for {arch}")),
    }
}

/// Generates the machine code of a function whose types and shapes are all legal for the model.
///
/// # Errors
///
/// If there is no back end for the model, an instruction is not legal, or the frame is too large.
pub fn compile_function(func: &Function, symbols: &Symbols, model: &Model, options: &Options) -> Generated {
    compile_functions(std::slice::from_ref(func), symbols, model, options).remove(0)
}

/// Does [`compile_function`] for each of a few small functions, in less time than they take one by one.
pub fn compile_functions(
    functions: &[Function],
    symbols: &Symbols,
    model: &Model,
    options: &Options,
) -> Vec<Generated> {
    match backend(model.arch) {
        Ok(backend) => (backend.compile)(functions, symbols, model, options),
        Err(message) => functions.iter().map(|_| Err(Error::new(Loc::UNKNOWN, message.clone()))).collect(),
    }
}

/// Writes a position-independent ELF object of the module's data and its compiled functions.
///
/// # Errors
///
/// If there is no back end for the model, or ELF cannot express the module.
pub fn write_object(
    module: &Module,
    functions: &[CompiledFunction],
    model: &Model,
) -> Result<Vec<u8>, Diagnostic> {
    output::object::write(module, functions, backend(model.arch).map_err(Diagnostic::new)?, model)
}

/// Writes an object that tells a debugger of functions that lie one after the other, each at the
/// next multiple of its alignment, from `address` on.
///
/// # Errors
///
/// If there is no back end for the model.
pub fn write_debug_object(
    module: &Module,
    functions: &[CompiledFunction],
    model: &Model,
    address: u64,
) -> Result<Vec<u8>, Diagnostic> {
    output::object::write_for_debugger(
        module,
        functions,
        backend(model.arch).map_err(Diagnostic::new)?,
        address,
    )
}

/// Writes the module's data and its compiled functions as assembly text.
///
/// # Errors
///
/// If there is no back end for the model.
pub fn write_listing(
    module: &Module,
    functions: &[CompiledFunction],
    model: &Model,
) -> Result<String, Diagnostic> {
    Ok(output::listing::write(
        module,
        functions,
        backend(model.arch).map_err(Diagnostic::new)?.list,
        model.features,
    ))
}
