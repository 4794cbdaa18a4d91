//! The machine that code is compiled for.

use std::fmt;

use hemi_microarch::Arch;

use crate::microarch::Model;
use crate::{Error, Module, Result};

/// An architecture with Linux's C ABI and ELF objects, and a model of the CPU. It displays as its triple.
///
/// ```
/// let target = hemi::Target::new("x86_64-linux-gnu")?.with_cpu("haswell")?.with_features("-f16c")?;
/// assert!(!target.model().has_feature("f16c"));
/// # Ok::<(), hemi::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    model: Model,
}

impl Target {
    /// This machine, with every feature that its CPU has.
    pub fn host() -> Target {
        Target { model: Model::host() }
    }

    /// The target of a triple such as `x86_64-linux-gnu`, with its generic CPU.
    ///
    /// # Errors
    ///
    /// If hemi does not know the architecture, or the system is one with another ABI or object format.
    pub fn new(triple: &str) -> Result<Target> {
        Ok(Target { model: Model(hemi_microarch::Model::generic(arch_of(triple)?)) })
    }

    /// The target and CPU that a module names. Without them it is this machine's architecture, with
    /// its generic CPU. A CPU that hemi has no model of gets the nearest one.
    ///
    /// # Errors
    ///
    /// If the module's triple is not one that [`Target::new`] takes.
    pub fn of(module: &Module) -> Result<Target> {
        let arch =
            module.inner.triple.as_deref().map_or(Ok(Arch::host().unwrap_or(Arch::X86_64)), arch_of)?;
        Ok(Target { model: Model(hemi_microarch::Model::generic(arch)) }.with_cpu_of(module))
    }

    /// The same target with the CPU that a module names, or else the generic one.
    pub fn with_cpu_of(self, module: &Module) -> Target {
        let (cpu, features) =
            (module.inner.cpu.as_deref().unwrap_or_default(), module.inner.features.as_deref());
        Target { model: Model(hemi_microarch::Model::nearest(self.arch(), cpu, features)) }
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
        Ok(Target { model })
    }

    /// The same target with features switched on and off, by a list such as `+avx2,-f16c`.
    ///
    /// # Errors
    ///
    /// If an item has no sign, or names no feature of the architecture.
    pub fn with_features(self, list: &str) -> Result<Target> {
        Ok(Target { model: self.model.with_features(list)? })
    }

    /// The model of the CPU.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Checks that this machine can run code for the target.
    ///
    /// # Errors
    ///
    /// With the names of the features that it lacks.
    pub fn check_runs_here(&self) -> Result<()> {
        if Arch::host() != Some(self.arch()) || !cfg!(target_os = "linux") {
            return Err(Error::new(format!("this machine cannot run code for {self}")));
        }
        let host = Model::host();
        match self.model.features().filter(|name| !host.has_feature(name)).collect::<Vec<_>>()[..] {
            [] => Ok(()),
            ref missing => Err(Error::new(format!(
                "this machine lacks {}, which {} has",
                missing.join(", "),
                self.model.name()
            ))),
        }
    }

    /// Checks that a module, whose ABI is that of its triple, suits the target.
    pub(crate) fn check_suits(&self, module: &Module) -> Result<()> {
        match module.inner.triple.as_deref() {
            Some(triple) if arch_of(triple)? != self.arch() => Err(Error::new(format!(
                "the module was made for {triple}, and cannot be compiled for {self}"
            ))),
            _ => Ok(()),
        }
    }

    fn arch(&self) -> Arch {
        self.model.0.arch
    }
}

impl From<Model> for Target {
    fn from(model: Model) -> Target {
        Target { model }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-linux-gnu", self.arch())
    }
}

fn arch_of(triple: &str) -> Result<Arch> {
    let parts: Vec<&str> = triple.split('-').collect();
    let has_our_abi = |part: &&str| ["linux", "none", "elf"].contains(part) || part.starts_with("freebsd");
    let has_short_pointers = triple.ends_with("x32") || triple.ends_with("ilp32");
    let suits = (parts.len() == 1 || parts.iter().any(has_our_abi)) && !has_short_pointers;
    Arch::from_name(parts[0]).filter(|_| suits).ok_or_else(|| {
        let known = "hemi generates code for x86_64-linux-gnu, and also tunes IR for aarch64 and riscv64";
        Error::new(format!("the target `{}` is not supported: {known}", triple.escape_debug()))
    })
}
