//! Models of CPUs, and the optimizer that they drive.
//!
//! ```
//! use hemi::microarch::{self, Model};
//!
//! let mut module = hemi::Module::parse("twice.hemi", "func @twice(%x: i32) -> i32 {\n%y = add %x, %x\nreturn %y\n}")?;
//! let model = Model::named("znver3").unwrap();
//! for remark in microarch::optimize(module.function("twice").unwrap(), &model) {
//!     println!("{remark}");
//! }
//! # Ok::<(), hemi::Error>(())
//! ```

use std::borrow::Cow;
use std::path::Path;

use hemi_microarch::Arch;

use crate::module::{as_text, read_file};
use crate::{Error, Function, Remark, Report, Result};

/// A CPU: its architecture, its features, and what its instructions cost.
#[derive(Clone, Debug, PartialEq)]
pub struct Model(pub(crate) hemi_microarch::Model);

impl Model {
    /// The model nearest to this machine's CPU, with the features that it really has.
    pub fn host() -> Model {
        Model(hemi_microarch::Model::host())
    }

    /// Every built-in model.
    pub fn all() -> impl Iterator<Item = Model> {
        hemi_microarch::Model::names().filter_map(Model::named)
    }

    /// The built-in model with this name.
    pub fn named(name: &str) -> Option<Model> {
        hemi_microarch::Model::named(name).map(Model)
    }

    /// The model that a user means by `native`, by a built-in model's name, or by a file's path.
    ///
    /// # Errors
    ///
    /// If there is no such model, or its file is malformed.
    pub fn find(cpu: &str) -> Result<Model> {
        match Model::named(cpu) {
            Some(model) => Ok(model),
            None if cpu == "native" => Ok(Model::host()),
            None if cpu.ends_with(".toml") || cpu.contains('/') || Path::new(cpu).is_file() => {
                Model::read(cpu)
            }
            None => {
                let names = hemi_microarch::Model::names().collect::<Vec<_>>().join(", ");
                let cpu = cpu.escape_debug();
                Err(Error::new(format!(
                    "unknown CPU `{cpu}`: give native, generic, a model file, or one of {names}"
                )))
            }
        }
    }

    /// Reads a model file.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or at its first fault, with the line and the field.
    pub fn read(path: impl AsRef<Path>) -> Result<Model> {
        let name = path.as_ref().display().to_string();
        Model::parse(&name, as_text(&name, &read_file(path.as_ref())?)?)
    }

    /// Reads the text of a model file.
    ///
    /// # Errors
    ///
    /// At the first fault, with the line and the field.
    pub fn parse(file_name: &str, text: &str) -> Result<Model> {
        hemi_microarch::Model::parse(file_name, text).map(Model)
    }

    /// The model with features switched on and off, by a list such as `+avx2,-f16c`.
    ///
    /// # Errors
    ///
    /// If an item has no sign, or names no feature of the architecture.
    pub fn with_features(self, list: &str) -> Result<Model> {
        self.0.with_features(list).map(Model)
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The architecture, as a target triple starts: `x86_64`, `aarch64`, `riscv64`, `wasm32`, `js`, `c` or `spirv`.
    pub fn arch(&self) -> &'static str {
        self.0.arch.name()
    }

    /// Where the figures came from.
    pub fn source(&self) -> &str {
        &self.0.source
    }

    /// The features that code may use, in LLVM's spelling.
    pub fn features(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.0.features.iter().map(hemi_microarch::Feature::name)
    }

    /// Whether code may use a feature.
    pub fn has_feature(&self, name: &str) -> bool {
        self.features().any(|feature| feature == name)
    }

    /// The width of the vectors that loops use: 0 if hemi does not vectorize for this CPU.
    pub fn vector_bits(&self) -> u32 {
        self.0.vector_bits()
    }

    /// Whether its f32 arithmetic takes subnormal operands and results for zeros.
    pub fn flushes_subnormals(&self) -> bool {
        self.0.flushes_subnormals()
    }

    /// The model under which the passes may work on a module. Only one with workgroups makes them respect barriers.
    pub(crate) fn or_one_for(&self, module: &hemi_ir::Module) -> Cow<'_, hemi_microarch::Model> {
        match self.0.has_workgroups()
            || module.symbols.iter().all(|(symbol, _)| module.workgroup(symbol).is_none())
        {
            true => Cow::Borrowed(&self.0),
            false => Cow::Owned(hemi_microarch::Model::generic(Arch::Spirv)),
        }
    }
}

/// Tunes one function for a CPU, and says what each pass did or declined.
///
/// The result is still IR for any target, and computes what the function did, within the freedom
/// that its float flags grant. A [`Compiler`](crate::Compiler) does this to every function, after inlining.
/// In a module with kernels, which only `spirv` runs, a function is tuned for that target whatever the model.
pub fn optimize(function: Function<'_>, model: &Model) -> Vec<Remark> {
    let Function { module, index } = function;
    let (options, mut notes) =
        (hemi_opt::Options { remarks: true, ..Default::default() }, Default::default());
    let model = model.or_one_for(module);
    if model.has_workgroups() {
        hemi_opt::forget_noalias(module);
    }
    hemi_opt::tune(&mut module.functions[index], &module.symbols, &model, &options, &mut notes);
    let mut report = Report::default();
    report.absorb(notes, module);
    report.remarks
}
