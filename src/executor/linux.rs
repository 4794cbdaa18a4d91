//! Runs an object as a Linux process: linked with `launcher.c`, under qemu where this machine needs it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};

use hemi_microarch::{Arch, Feature};

use super::memory::{Layout, Step};
use super::qemu::Qemu;
use super::{Failure, Platform, Scratch, run_tool};
use crate::{Compiler, Error, Module, Result, Target};

/// Far from what Linux and qemu map, and within RISC-V's smallest address space.
pub(super) const LAYOUT: Layout = Layout::Guarded { base: 0x10_0000_0000, spacing: 1 << 28 };

pub(super) struct Linux {
    /// The C compiler that links.
    linker: String,
    qemu: Option<Qemu>,
    /// Whether the code passes floats otherwise than the C library does. The launcher passes none.
    has_other_floats: bool,
}

impl Linux {
    pub(super) fn new(target: &Target) -> Result<Linux> {
        let model = &target.model().0;
        let is_foreign = Arch::host() != Some(model.arch);
        let emulated = |here: Error| {
            Qemu::new(model).map_err(|there| Error::new(format!("{}, and {}", here.message, there.message)))
        };
        Ok(Linux {
            linker: if is_foreign { format!("{}-linux-gnu-gcc", model.arch) } else { "cc".to_owned() },
            has_other_floats: model.arch == Arch::Riscv64 && !model.has(Feature::D),
            qemu: target.check_runs_here().err().map(emulated).transpose()?,
        })
    }

    /// Links with this compiler, and runs on this machine.
    pub(super) fn on_host(linker: &str) -> Linux {
        Linux { linker: linker.to_owned(), qemu: None, has_other_floats: false }
    }

    /// The launcher's object, which each process compiles once for each linker.
    fn launcher(&self, scratch: &Scratch) -> Result<PathBuf> {
        static COMPILED: Mutex<Vec<(String, Arc<[u8]>)>> = Mutex::new(Vec::new());
        let mut compiled = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, object)) = compiled.iter().find(|(linker, _)| *linker == self.linker) {
            return scratch.write("launcher.o", object);
        }
        let (source, path) =
            (scratch.write("launcher.c", include_str!("launcher.c"))?, scratch.path("launcher.o"));
        run_tool(Command::new(&self.linker).args(["-c", "-fPIC", "-o"]).arg(&path).arg(source))?;
        let object =
            std::fs::read(&path).map_err(|error| Error::new(format!("cannot read the launcher: {error}")))?;
        compiled.push((self.linker.clone(), object.into()));
        Ok(path)
    }

    /// Links objects that define the driver's entry, with any options for the linker, and makes the steps.
    pub(super) fn launch(
        &self,
        scratch: &Scratch,
        inputs: &[&OsStr],
        steps: &mut [Step],
    ) -> std::result::Result<(), Failure> {
        let program = scratch.path("program");
        let mut link = Command::new(&self.linker);
        link.args(self.has_other_floats.then_some("-Wl,--no-warn-mismatch"));
        run_tool(
            link.args(["-Wl,--wrap=main", "-o"])
                .arg(&program)
                .arg(self.launcher(scratch)?)
                .args(inputs)
                .arg("-lm"),
        )?;

        let mut input = Vec::new();
        for step in &*steps {
            input.extend((step.segments.len() as u64).to_le_bytes());
            for segment in &step.segments {
                input.extend([segment.address, segment.bytes.len() as u64].map(u64::to_le_bytes).concat());
                input.extend(&segment.bytes);
            }
        }
        let (input, output) = (scratch.write("input", input)?, scratch.path("output"));
        let ending = run_tool(self.command(&program).arg(input).arg(&output));
        let output = std::fs::read(output);
        let mut rest = output.as_deref().unwrap_or_default();
        for (index, step) in steps.iter_mut().enumerate() {
            for segment in &mut step.segments {
                let Some(bytes) = rest.split_off(..segment.bytes.len()) else {
                    let error = ending.err().unwrap_or_else(|| Error::new("the program ended early"));
                    return Err(Failure { step: output.is_ok().then_some(index), error });
                };
                segment.bytes.copy_from_slice(bytes);
            }
        }
        Ok(ending.map(drop)?)
    }

    fn command(&self, program: &Path) -> Command {
        self.qemu.as_ref().map_or_else(|| Command::new(program), |qemu| qemu.command(program))
    }
}

impl Platform for Linux {
    fn layout(&self) -> Layout {
        LAYOUT
    }

    fn run(
        &self,
        compiler: &mut Compiler,
        module: Module,
        steps: &mut [Step],
    ) -> std::result::Result<(), Failure> {
        let scratch = Scratch::new()?;
        let object = scratch.write("module.o", compiler.object(module)?)?;
        self.launch(&scratch, &[object.as_os_str()], steps)
    }
}
