//! The back ends that write a whole module at once, with no machine code in it.

use hemi_ir::{Diagnostic, Module};
use hemi_microarch::Model;

/// What such a back end writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    /// A WebAssembly module that needs no linker.
    WasmModule,
    /// That module in the text format.
    WasmText,
    /// An object for `wasm-ld`.
    WasmObject,
    /// An ES module.
    JavaScript,
    /// Its TypeScript declarations.
    TypeScript,
    /// A C11 file.
    C,
    /// A Vulkan compute module.
    Spirv,
    /// A listing of that module.
    SpirvText,
}

impl Product {
    /// Readies a module for the legalizer.
    pub fn prepare(self, module: &mut Module) {
        #[cfg(feature = "c")]
        if self == Product::C {
            crate::c::carry_short_vectors(module);
        }
    }

    /// Writes a module whose functions are all legal for the target's model.
    ///
    /// # Errors
    ///
    /// If the target cannot express the module, or this build lacks its back end.
    pub fn write(self, module: Module, model: &Model) -> Result<Vec<u8>, Diagnostic> {
        match self {
            #[cfg(feature = "wasm32")]
            Product::WasmModule => crate::wasm32::write_module(module),
            #[cfg(feature = "wasm32")]
            Product::WasmText => crate::wasm32::write_listing(module).map(String::into_bytes),
            #[cfg(feature = "wasm32")]
            Product::WasmObject => crate::wasm32::write_object(module),
            #[cfg(feature = "js")]
            Product::JavaScript => crate::js::write_module(module).map(String::into_bytes),
            #[cfg(feature = "js")]
            Product::TypeScript => crate::js::write_declarations(module).map(String::into_bytes),
            #[cfg(feature = "c")]
            Product::C => crate::c::write_source(module).map(String::into_bytes),
            #[cfg(feature = "spirv")]
            Product::Spirv => crate::spirv::write_module(module, model),
            #[cfg(feature = "spirv")]
            Product::SpirvText => crate::spirv::write_listing(module, model).map(String::into_bytes),
            #[cfg(not(all(feature = "wasm32", feature = "js", feature = "c", feature = "spirv")))]
            _ => Err(Diagnostic::new("this build of hemi generates no code for the target")),
        }
    }
}
