//! hemi's passes with Cranelift's code generator, under the cargo feature `cranelift`.
//!
//! It runs code on hosts that hemi has no back end for, with the same results. Vectors become scalars.
//!
//! ```
//! let module = hemi::Module::parse("f.hemi", "func @f(%x: f32) -> f32 {\n%h: bf16 = fconvert %x\n%y: f32 = fconvert %h\nreturn %y\n}")?;
//! let jit = hemi::cranelift::Jit::new(module, &hemi::Options::default())?;
//! // SAFETY: this is the function's signature, and `jit` outlives the call.
//! let round: extern "C" fn(f32) -> f32 = unsafe { std::mem::transmute(jit.address("f")?) };
//! assert_eq!(round(257.0), 256.0);
//! # Ok::<(), hemi::Error>(())
//! ```

use std::time::Duration;

use hemi_microarch::Model;

use crate::{Error, Level, Linkage, Module, Options, Result, Type};

/// A module's code and data, loaded into this process. Dropping it frees them.
pub struct Jit(hemi_jit::cranelift::Image);

impl Jit {
    /// Compiles and loads a module. Imports are looked up in the process's libraries.
    ///
    /// # Errors
    ///
    /// If the module is malformed, or needs what Cranelift lacks: variable arguments, `stack_alloc`,
    /// thread-local data, tail calls, or vectors, `i128` or 16-bit floats in a signature that other code sees.
    pub fn new(module: Module, options: &Options) -> Result<Jit> {
        module.verify()?;
        let mut module = module.inner;
        for (_, symbol) in module.symbols.iter().filter(|(_, symbol)| symbol.linkage != Linkage::Local) {
            let signature = symbol.function().map(|decl| &decl.signature);
            let mut types = signature
                .into_iter()
                .flat_map(|signature| signature.param_types().chain(signature.result_types()));
            if let Some(ty) =
                types.find(|&ty| ty.is_vector() || [Type::I128, Type::F16, Type::BF16].contains(&ty))
            {
                let name = symbol.name().escape_debug();
                return Err(module.files.diagnostic(
                    symbol.loc,
                    format!("@{name} passes {ty}, which Cranelift would not pass as C does"),
                ));
            }
        }
        let (model, notes) = (&Model::plain(), &mut hemi_opt::Report::default());
        hemi_opt::optimize(&mut module, model, &options.passes, notes);
        for func in &mut module.functions {
            hemi_opt::lower(func, &module.symbols, model, &options.passes, notes);
        }
        hemi_jit::cranelift::Image::load(&module, options.passes.level > Level::O0).map(Jit)
    }

    /// The address of a function or of data, valid while the `Jit` lives.
    ///
    /// # Errors
    ///
    /// If the module does not define it. The optimizer may remove a local symbol.
    pub fn address(&self, name: &str) -> Result<*const u8> {
        self.0
            .address(name)
            .ok_or_else(|| Error::new(format!("the module does not define @{}", name.escape_debug())))
    }

    /// How long Cranelift itself took to compile the functions.
    pub fn compile_time(&self) -> Duration {
        self.0.compile_time
    }
}
