//! The machine that code is compiled for.

use std::fmt;

use hemi_microarch::Arch;

use crate::microarch::Model;
use crate::{Error, Module, Result};

/// An architecture with its C ABI, or a language to write, and a model of the CPU. It displays as its triple.
///
/// ```
/// let target = hemi::Target::new("x86_64-linux-gnu")?.with_cpu("haswell")?.with_features("-f16c")?;
/// assert!(!target.model().has_feature("f16c"));
/// # Ok::<(), hemi::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    model: Model,
    bare_metal: bool,
}

impl Target {
    /// This machine, with every feature that its CPU has.
    pub fn host() -> Target {
        Model::host().into()
    }

    /// The target of a triple such as `x86_64-linux-gnu` or `wasm32-wasip1`, or of `js`, `c` or `spirv`,
    /// with its generic CPU.
    ///
    /// # Errors
    ///
    /// If hemi does not know the architecture, or the system is one with another ABI or object format.
    pub fn new(triple: &str) -> Result<Target> {
        let (arch, bare_metal) = read_triple(triple)?;
        Ok(Target { model: Model(hemi_microarch::Model::generic(arch)), bare_metal })
    }

    /// The target and CPU that a module names. Without them it is this machine's architecture, with
    /// its generic CPU. A CPU that hemi has no model of gets the nearest one.
    ///
    /// # Errors
    ///
    /// If the module's triple is not one that [`Target::new`] takes.
    pub fn of(module: &Module) -> Result<Target> {
        let target = module.inner.triple.as_deref().map_or_else(|| Ok(Target::host()), Target::new)?;
        Ok(target.with_cpu_of(module))
    }

    /// The same target with the CPU that a module names, or else the generic one.
    pub fn with_cpu_of(self, module: &Module) -> Target {
        let (cpu, features) =
            (module.inner.cpu.as_deref().unwrap_or_default(), module.inner.features.as_deref());
        Target { model: Model(hemi_microarch::Model::nearest(self.arch(), cpu, features)), ..self }
    }

    /// The same target with another CPU: `native`, `generic`, a model's name, or a model file's path.
    ///
    /// # Errors
    ///
    /// If there is no such CPU, its file is malformed, or it has another architecture.
    pub fn with_cpu(self, cpu: &str) -> Result<Target> {
        let model = match cpu {
            "generic" => Model(hemi_microarch::Model::generic(self.arch())),
            _ => Model::find(cpu)?,
        };
        if model.0.arch != self.arch() {
            return Err(Error::new(format!("the CPU `{cpu}` is {}, and the target is {self}", model.0.arch)));
        }
        Ok(Target { model, ..self })
    }

    /// The same target with features switched on and off, by a list such as `+avx2,-f16c`.
    ///
    /// # Errors
    ///
    /// If an item has no sign, or names no feature of the architecture.
    pub fn with_features(self, list: &str) -> Result<Target> {
        Ok(Target { model: self.model.with_features(list)?, ..self })
    }

    /// The model of the CPU.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Whether the triple names no operating system, as `riscv64-unknown-none-elf` does.
    pub fn is_bare_metal(&self) -> bool {
        self.bare_metal
    }

    /// Checks that this machine can run code for the target.
    ///
    /// # Errors
    ///
    /// With the names of the features that it lacks.
    pub fn check_runs_here(&self) -> Result<()> {
        if Arch::host() != Some(self.arch()) || self.bare_metal || !cfg!(target_os = "linux") {
            return Err(Error::new(format!("this machine cannot run code for {self}")));
        }
        let host = Model::host();
        match self.model.features().filter(|name| !host.has_feature(name)).collect::<Vec<_>>()[..] {
            [] => Ok(()),
            ref missing => {
                Err(Error::new(format!("this machine lacks {}, which the code may use", missing.join(", "))))
            }
        }
    }

    /// Checks that a module, whose ABI is that of its triple, suits the target.
    pub(crate) fn check_suits(&self, module: &Module) -> Result<()> {
        self.check_workgroups(&module.inner)?;
        let Some(triple) = module.inner.triple.as_deref() else { return Ok(()) };
        match (read_triple(triple)?.0, self.arch()) {
            (made_for, arch) if made_for == arch => Ok(()),
            (Arch::Wasm32, Arch::Js) | (_, Arch::C) => Ok(()),
            _ => Err(Error::new(format!(
                "the module was made for {triple}, and cannot be compiled for {self}"
            ))),
        }
    }

    fn check_workgroups(&self, module: &hemi_ir::Module) -> Result<()> {
        for func in module.functions.iter().filter(|_| !self.model.0.has_workgroups()) {
            let about = &module.symbols[func.symbol];
            if module.workgroup(func.symbol).is_some() {
                let name = about.name().escape_debug();
                let message = format!("the kernel @{name} needs the target spirv, not {self}");
                return Err(module.files.diagnostic(about.loc, message));
            }
        }
        Ok(())
    }

    pub(crate) fn arch(&self) -> Arch {
        self.model.0.arch
    }
}

impl From<Model> for Target {
    fn from(model: Model) -> Target {
        Target { model, bare_metal: false }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let system = match self.arch() {
            Arch::Js | Arch::C | Arch::Spirv => "",
            Arch::Wasm32 if self.bare_metal => "-unknown-unknown",
            Arch::Wasm32 => "-wasip1",
            _ if self.bare_metal => "-unknown-none-elf",
            _ => "-linux-gnu",
        };
        write!(f, "{}{system}", self.arch())
    }
}

/// The architecture of a triple, and whether it names no operating system.
fn read_triple(triple: &str) -> Result<(Arch, bool)> {
    let parts: Vec<&str> = triple.split('-').collect();
    let has = |start: &str| parts[1..].iter().any(|part| part.starts_with(start));
    let known = Arch::from_name(parts[0]).and_then(|arch| {
        let bare_metal = match arch {
            _ if parts.len() == 1 => false,
            Arch::Js | Arch::C | Arch::Spirv => return None,
            Arch::Wasm32 if has("wasi") => false,
            Arch::Wasm32 if parts[1..].iter().all(|&part| part == "unknown") => true,
            Arch::Wasm32 => return None,
            _ if triple.ends_with("x32") || triple.ends_with("ilp32") => return None,
            _ if has("linux") || has("freebsd") => false,
            _ if has("none") || has("elf") => true,
            _ => return None,
        };
        Some((arch, bare_metal))
    });
    known.ok_or_else(|| {
        let known = "x86_64-linux-gnu, aarch64-linux-gnu, riscv64-linux-gnu, riscv64-unknown-none-elf, \
                     wasm32-wasip1, js, c and spirv";
        Error::new(format!("the target `{}` is not supported: hemi has {known}", triple.escape_debug()))
    })
}
