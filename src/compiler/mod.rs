//! The pipeline: verify, optimize, then lower and select each function, and join the results.

mod limits;
mod prediction;

use std::time::Instant;

use hemi_backends::{CompiledFunction, Generated, Product};
use hemi_microarch::Arch;
pub use prediction::Prediction;

use crate::options::{ALIGN_LOOPS, SCHEDULE};
use crate::{Module, Options, RemarkKind, Report, Result, Target};

/// Compiles modules for one target.
///
/// Compiling consumes the module, to save a copy. Clone it to compile it twice.
#[derive(Clone, Debug)]
pub struct Compiler {
    pub(crate) target: Target,
    pub(crate) options: Options,
    report: Report,
}

fn into_text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).expect("the back end wrote text")
}

impl Compiler {
    /// A compiler for a target.
    pub fn new(target: Target, options: Options) -> Compiler {
        Compiler { target, options, report: Report::default() }
    }

    /// The target.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Takes what the options asked to be told, of all that was compiled since the last call.
    pub fn take_report(&mut self) -> Report {
        std::mem::take(&mut self.report)
    }

    /// Applies the options that change what a module computes, [`Options::simulate`] and
    /// [`Options::accumulation`], so that the [`Interpreter`](crate::Interpreter) gives what compiled
    /// code gives. Every way to compile applies them itself, so compile the original and not the result.
    ///
    /// # Errors
    ///
    /// If the module is malformed.
    pub fn prepare(&mut self, mut module: Module) -> Result<Module> {
        module.verify()?;
        let options = hemi_opt::Options { level: crate::Level::O0, ..self.options.passes.clone() };
        let mut notes = hemi_opt::Report::default();
        let model = self.target.model().or_one_for(&module.inner);
        hemi_opt::prepare(&mut module.inner, &model, &options, &mut notes);
        self.report.absorb(notes, &module.inner);
        Ok(module)
    }

    /// Runs the passes that work on IR. The result is still IR for any target.
    ///
    /// # Errors
    ///
    /// If the module is malformed, is past a limit, or was made for another architecture. Every way to compile fails then.
    pub fn optimize(&mut self, mut module: Module) -> Result<Module> {
        module.verify()?;
        self.target.check_suits(&module)?;
        limits::check(&module.inner)?;
        let mut notes = hemi_opt::Report::default();
        hemi_opt::optimize(&mut module.inner, &self.target.model().0, &self.options.passes, &mut notes);
        self.report.absorb(notes, &module.inner);
        Ok(module)
    }

    /// Compiles to the target's own output.
    ///
    /// | Target | Output |
    /// |---|---|
    /// | a CPU | a position-independent ELF object, which needs nothing but libc and libm |
    /// | wasm32 | an object for `wasm-ld`; see also [`Compiler::wasm_module`] |
    /// | `js` | the text of an ES module |
    /// | `c` | the text of a C11 file |
    /// | `spirv` | a Vulkan compute module, with an entry point for each function that is not local |
    ///
    /// # Errors
    ///
    /// If hemi generates no code for the target, or the target cannot express the module.
    pub fn object(&mut self, module: Module) -> Result<Vec<u8>> {
        match self.target.arch() {
            Arch::Wasm32 => self.write_whole(module, Product::WasmObject),
            Arch::Js => self.write_whole(module, Product::JavaScript),
            Arch::C => self.write_whole(module, Product::C),
            Arch::Spirv => self.write_whole(module, Product::Spirv),
            _ => self.compile(module, true, hemi_backends::write_object),
        }
    }

    /// Compiles to a listing of what [`Compiler::object`] gives. For wasm32 it is the text format of what
    /// [`Compiler::wasm_module`] gives.
    ///
    /// # Errors
    ///
    /// As for [`Compiler::object`].
    pub fn assembly(&mut self, module: Module) -> Result<String> {
        match self.target.arch() {
            Arch::Wasm32 => self.write_whole(module, Product::WasmText).map(into_text),
            Arch::Spirv => self.write_whole(module, Product::SpirvText).map(into_text),
            Arch::Js | Arch::C => self.object(module).map(into_text),
            _ => self.compile(module, true, hemi_backends::write_listing),
        }
    }

    /// Compiles to a WebAssembly module that needs no linker. It exports `memory`, `__heap_base` and all that is
    /// not local, and imports from `env` what it leaves undefined.
    ///
    /// # Errors
    ///
    /// If the target is not wasm32, or cannot express the module.
    pub fn wasm_module(&mut self, module: Module) -> Result<Vec<u8>> {
        self.require(Arch::Wasm32, "a WebAssembly module")?;
        self.write_whole(module, Product::WasmModule)
    }

    /// Writes the `.d.ts` file of the ES module that [`Compiler::object`] gives.
    ///
    /// # Errors
    ///
    /// If the target is not `js`, or cannot express the module.
    pub fn typescript_declarations(&mut self, module: Module) -> Result<String> {
        self.require(Arch::Js, "a file of TypeScript declarations")?;
        self.write_whole(module, Product::TypeScript).map(into_text)
    }

    fn require(&self, arch: Arch, product: &str) -> Result<()> {
        match self.target.arch() == arch {
            true => Ok(()),
            false => {
                Err(crate::Error::new(format!("{product} needs the target {arch}, not {}", self.target)))
            }
        }
    }

    fn write_whole(&mut self, module: Module, product: Product) -> Result<Vec<u8>> {
        let mut module = self.optimize(module)?.inner;
        product.prepare(&mut module);
        let (model, options, mut notes) =
            (&self.target.model().0, &self.options.passes, hemi_opt::Report::default());
        if model.has_workgroups() {
            hemi_opt::make_entry_points(&mut module, options, &mut notes)?;
        }
        hemi_opt::for_each_batch(&mut module, options, &mut notes, |batch, symbols, notes| {
            hemi_opt::lower_batch(batch, symbols, model, options, notes);
        });
        self.report.absorb(notes, &module);
        let start = Instant::now();
        let output = product.write(module, model);
        if options.time_passes {
            self.report.add_time("generate", start.elapsed());
        }
        output
    }

    /// Compiles, and loads the code into this process. Imports are looked up in the process's libraries.
    ///
    /// # Errors
    ///
    /// If this machine cannot run code for the target, or an import is missing.
    #[cfg(feature = "jit")]
    pub fn jit(&mut self, module: Module) -> Result<crate::Jit> {
        self.jit_with(module, |_| None)
    }

    /// Like [`Compiler::jit`], but `imports` is asked first for the address of each import.
    ///
    /// # Errors
    ///
    /// If this machine cannot run code for the target, or an import is missing.
    #[cfg(feature = "jit")]
    pub fn jit_with(
        &mut self,
        module: Module,
        imports: impl Fn(&str) -> Option<*const u8>,
    ) -> Result<crate::Jit> {
        self.target.check_runs_here()?;
        let target = self.target.clone();
        self.compile(module, false, |module, functions, model| {
            Ok(crate::Jit::new(hemi_jit::Image::load(module, functions, model, &imports)?, module, target))
        })
    }

    fn compile<T>(
        &mut self,
        module: Module,
        interposable: bool,
        join: impl FnOnce(&hemi_ir::Module, &[CompiledFunction], &hemi_microarch::Model) -> Result<T>,
    ) -> Result<T> {
        let mut module = self.optimize(module)?.inner;
        let mut notes = hemi_opt::Report::default();
        let generated = self.generate_all(&mut module, interposable, &mut notes);
        self.report.absorb(notes, &module);
        let functions: std::result::Result<Vec<_>, _> = generated.into_iter().collect();
        let functions = functions.map_err(|error| module.files.diagnostic(error.loc, error.message))?;
        let start = Instant::now();
        let output = join(&module, &functions, &self.target.model().0);
        if self.options.passes.time_passes {
            self.report.add_time("output", start.elapsed());
        }
        output
    }

    /// Generates every function, in the module's order whatever the number of threads.
    fn generate_all(
        &self,
        module: &mut hemi_ir::Module,
        interposable: bool,
        notes: &mut hemi_opt::Report,
    ) -> Vec<Generated> {
        let runs = |pass| self.options.runs(pass, self.target.model());
        let remarks = self.options.passes.remarks;
        let backend = hemi_backends::Options {
            schedule: runs(SCHEDULE),
            align_loops: runs(ALIGN_LOOPS),
            sibling_calls: self.options.passes.level >= crate::Level::O2,
            debug_info: self.options.passes.debug_info,
            interposable,
            remarks,
        };

        let batches =
            hemi_opt::for_each_batch(module, &self.options.passes, notes, |batch, symbols, notes| {
                self.generate(batch, symbols, &backend, notes)
            });
        batches.into_iter().flatten().collect()
    }

    fn generate(
        &self,
        batch: &mut [hemi_ir::Function],
        symbols: &hemi_ir::Symbols,
        backend: &hemi_backends::Options,
        notes: &mut [hemi_opt::Report],
    ) -> Vec<Generated> {
        let model = &self.target.model().0;
        hemi_opt::lower_batch(batch, symbols, model, &self.options.passes, notes);
        let start = self.options.passes.time_passes.then(Instant::now);
        let mut generated = hemi_backends::compile_functions(batch, symbols, model, backend);
        start.into_iter().for_each(|start| notes[0].add_time("generate", start.elapsed()));
        for (compiled, notes) in generated.iter_mut().zip(notes) {
            let Ok(compiled) = compiled else { continue };
            for remark in compiled.remarks.drain(..) {
                let kind = if remark.applied { RemarkKind::Applied } else { RemarkKind::Declined };
                let (pass, loc, message) = (remark.pass, remark.loc, remark.message);
                notes.remarks.push(hemi_opt::Remark { pass, function: compiled.symbol, loc, kind, message });
            }
        }
        generated
    }
}
