//! Code generation by Cranelift: a JIT for hosts that hemi has no back end for, a second oracle, and
//! the peer for compile time.
//!
//! It takes functions that were legalized for a target without vectors, so the translation needs
//! only the scalar operations that every machine has. Narrow floats are integers of their size.

mod translate;

use std::mem::ManuallyDrop;
use std::time::{Duration, Instant};

use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{DataDescription, DataId, FuncId, Linkage as Visibility, Module as _};
use hemi_ir::{Diagnostic, Initializer, Linkage, Module, SecondaryMap, Symbol};
use rustc_hash::FxHashMap;

/// What a symbol is to Cranelift.
#[derive(Clone, Copy, Default)]
enum Place {
    Function(FuncId),
    Data(DataId),
    /// An import, which is at this address.
    Host(u64),
    #[default]
    Missing,
}

/// A module's code and data in this process. Dropping it frees them.
pub struct Image {
    code: ManuallyDrop<JITModule>,
    addresses: FxHashMap<String, *const u8>,
    /// How long Cranelift took to compile the functions, apart from translating and linking them.
    pub compile_time: Duration,
}

fn refusal(error: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(format!("Cranelift: {error}"))
}

fn code_generator(optimize: bool) -> Result<JITModule, Diagnostic> {
    let mut flags = settings::builder();
    for (name, value) in [
        ("opt_level", if optimize { "speed" } else { "none" }),
        ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
        ("enable_multi_ret_implicit_sret", "true"),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
    ] {
        flags.set(name, value).map_err(refusal)?;
    }
    let isa =
        cranelift_native::builder().map_err(refusal)?.finish(settings::Flags::new(flags)).map_err(refusal)?;
    Ok(JITModule::new(JITBuilder::with_isa(isa, cranelift_module::default_libcall_names())))
}

impl Image {
    /// Compiles and links a legalized module.
    ///
    /// # Errors
    ///
    /// If an import is missing, or Cranelift lacks this machine or something that the module needs.
    pub fn load(module: &Module, optimize: bool) -> Result<Image, Diagnostic> {
        let code = ManuallyDrop::new(code_generator(optimize)?);
        let mut image = Image { code, addresses: FxHashMap::default(), compile_time: Duration::ZERO };
        let places = image.declare(module)?;
        let (mut context, mut scratch) = (image.code.make_context(), Default::default());
        for func in &module.functions {
            let Place::Function(id) = places[func.symbol] else { unreachable!("every body was declared") };
            translate::function(module, func, &places, &mut image.code, &mut context.func, &mut scratch)?;
            let start = Instant::now();
            image.code.define_function(id, &mut context).map_err(|error| refusal(format!("{error:?}")))?;
            image.compile_time += start.elapsed();
            image.code.clear_context(&mut context);
        }
        for (symbol, declared) in module.symbols.iter() {
            if let (Place::Data(id), Some(data)) = (places[symbol], declared.data())
                && let Some(contents) = &data.initializer
            {
                let described = image.describe(contents, &places).filter(|_| !data.thread_local);
                let cause = "Cranelift: this data is thread-local, or holds an address that is missing or inside a function";
                let mut described = described.ok_or_else(|| module.files.diagnostic(declared.loc, cause))?;
                described.set_align(data.align.bytes());
                image.code.define_data(id, &described).map_err(refusal)?;
            }
        }
        image.code.finalize_definitions().map_err(refusal)?;
        for (symbol, declared) in module.symbols.iter() {
            let address = match places[symbol] {
                Place::Function(id) => image.code.get_finalized_function(id),
                Place::Data(id) => image.code.get_finalized_data(id).0,
                Place::Host(_) | Place::Missing => continue,
            };
            image.addresses.insert(declared.name().to_owned(), address);
        }
        Ok(image)
    }

    fn declare(&mut self, module: &Module) -> Result<SecondaryMap<Symbol, Place>, Diagnostic> {
        let mut places = SecondaryMap::new();
        for func in &module.functions {
            let signature = translate::signature(&func.signature, &self.code);
            let name = module.symbols[func.symbol].name();
            places[func.symbol] = Place::Function(
                self.code.declare_function(name, Visibility::Local, &signature).map_err(refusal)?,
            );
        }
        for (symbol, declared) in module.symbols.iter() {
            let name = declared.name();
            places[symbol] = match (places[symbol], declared.data().filter(|data| data.initializer.is_some()))
            {
                (Place::Missing, Some(data)) => Place::Data(
                    self.code.declare_data(name, Visibility::Local, data.writable, false).map_err(refusal)?,
                ),
                (Place::Missing, None) if declared.linkage != Linkage::Local => {
                    match crate::process::find_by_name(name) {
                        Some(address) => Place::Host(address as u64),
                        None if declared.linkage == Linkage::Weak => Place::Host(0),
                        None => Place::Missing,
                    }
                }
                (place, _) => place,
            };
        }
        Ok(places)
    }

    fn describe(
        &self,
        contents: &Initializer,
        places: &SecondaryMap<Symbol, Place>,
    ) -> Option<DataDescription> {
        let (mut described, mut bytes) = (DataDescription::new(), contents.bytes.clone());
        bytes.resize(contents.size.max(1) as usize, 0);
        for relocation in &contents.relocations {
            let (offset, mut word) = (relocation.offset as u32, 0);
            match places[relocation.target] {
                Place::Host(address) => word = address.wrapping_add_signed(relocation.addend),
                Place::Data(id) => {
                    let target = self.code.declare_data_in_data(id, &mut described);
                    described.write_data_addr(offset, target, relocation.addend);
                }
                Place::Function(id) if relocation.addend == 0 => {
                    let target = self.code.declare_func_in_data(id, &mut described);
                    described.write_function_addr(offset, target);
                }
                Place::Function(_) | Place::Missing => return None,
            }
            bytes[offset as usize..][..8].copy_from_slice(&word.to_le_bytes());
        }
        described.define(bytes.into());
        Some(described)
    }

    /// The address of a function or of data that the module defines.
    pub fn address(&self, name: &str) -> Option<*const u8> {
        self.addresses.get(name).copied()
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        // SAFETY: the field is not used again, and addresses are valid only while the image lives.
        unsafe { ManuallyDrop::take(&mut self.code).free_memory() }
    }
}
