//! Makes calls on any target: in another process, an emulator or a simulator.
//!
//! `driver` adds one entry to the module, which makes the call that a *frame* in memory describes. `memory`
//! gives every frame and array its address beforehand. So a platform only has to put bytes at those
//! addresses, call the entry, and read the bytes back. Only `vulkan`, whose device has no such memory, works otherwise.

mod c;
mod driver;
mod linux;
mod memory;
mod node;
mod qemu;
mod sys_emu;
#[cfg(feature = "vulkan")]
mod vulkan;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use hemi_microarch::{Arch, Feature};

use crate::{Argument, Call, Compiler, Error, Module, Outcome, Result, Target};
use memory::{Layout, Step};

/// Runs code for a target outside this process, with the tools that are installed for it.
///
/// | Target | Needs |
/// |---|---|
/// | this machine's architecture | `cc`, and qemu for features that the machine lacks |
/// | another Linux | that architecture's `gcc`, and qemu |
/// | the ET-SOC | riscv64's `gcc`, and `sys_emu` or the file in `SYS_EMU` |
/// | wasm32, `js` | `node`, or the command in `HEMI_NODE` |
/// | `c` | `cc`, or the command in `HEMI_CC` |
/// | `spirv` | the cargo feature `vulkan` and a device; the command in `HEMI_SPIRV_VAL`, if any, checks each module first |
///
/// An emulated CPU has the features of the target's model, and as few others as the emulator allows.
pub struct Executor {
    way: Way,
}

enum Way {
    Frames(Box<dyn Platform>),
    /// The words of the validator's command, if there is one.
    #[cfg(feature = "vulkan")]
    Vulkan(Vec<String>),
}

/// One way to run code.
trait Platform: Send + Sync {
    /// Where it keeps frames and arrays.
    fn layout(&self) -> Layout;

    /// How many instructions the last run took, if it counts them.
    fn executed_instructions(&self) -> Option<u64> {
        None
    }

    /// Compiles a module that has [`driver::ENTRY`], makes the steps, and leaves in them what memory then held.
    fn run(
        &self,
        compiler: &mut Compiler,
        module: Module,
        steps: &mut [Step],
    ) -> std::result::Result<(), Failure>;
}

/// Why a run did not end well.
struct Failure {
    /// The step that was being made, if that is known.
    step: Option<usize>,
    error: Error,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure { step: None, error }
    }
}

impl Executor {
    /// An executor for a target.
    ///
    /// # Errors
    ///
    /// If hemi knows no way to run the target's code on this machine, or the ET-SOC's simulator is missing.
    /// Any other missing tool is reported by
    /// [`Executor::run`].
    pub fn new(target: &Target) -> Result<Executor> {
        let tool = |variable, usual: &str| std::env::var(variable).unwrap_or_else(|_| usual.to_owned());
        match target.arch() {
            Arch::Wasm32 | Arch::Js => Executor::with_tool(target, &tool("HEMI_NODE", "node")),
            Arch::C => Executor::with_tool(target, &tool("HEMI_CC", "cc")),
            #[cfg(feature = "vulkan")]
            Arch::Spirv => match tool("HEMI_SPIRV_VAL", "").trim() {
                "" => Ok(Executor { way: Way::Vulkan(Vec::new()) }),
                validator => Executor::with_tool(target, validator),
            },
            #[cfg(not(feature = "vulkan"))]
            Arch::Spirv => Err(Error::new("this build of hemi lacks the `vulkan` feature")),
            _ if target.model().0.has(Feature::Xaifet) => match sys_emu::find() {
                Some(simulator) => {
                    Ok(Executor { way: Way::Frames(Box::new(sys_emu::SysEmu::new(simulator))) })
                }
                None => Err(Error::new(
                    "the ET-SOC's simulator is missing: put `sys_emu` on the path, or name it in SYS_EMU",
                )),
            },
            _ => Ok(Executor { way: Way::Frames(Box::new(linux::Linux::new(target)?)) }),
        }
    }

    /// An executor that runs this command, such as `clang -O3`, in place of `node` or `cc`, or to validate SPIR-V.
    /// Spaces part its words.
    ///
    /// # Errors
    ///
    /// If the command is empty, or the target is a CPU.
    pub fn with_tool(target: &Target, command: &str) -> Result<Executor> {
        let tool: Vec<String> = command.split_whitespace().map(str::to_owned).collect();
        let platform: Box<dyn Platform> = match target.arch() {
            _ if tool.is_empty() => return Err(Error::new("the executor's command is empty")),
            Arch::Wasm32 | Arch::Js => Box::new(node::Node { tool }),
            Arch::C => Box::new(c::C { tool }),
            #[cfg(feature = "vulkan")]
            Arch::Spirv => return Ok(Executor { way: Way::Vulkan(tool) }),
            _ => return Err(Error::new(format!("the executor for {target} takes no command"))),
        };
        Ok(Executor { way: Way::Frames(platform) })
    }

    /// The name of the Vulkan device that runs SPIR-V, and the target with all of its features. It is the first
    /// whose name holds the text in `HEMI_VULKAN_DEVICE`, and a GPU comes before a CPU.
    ///
    /// # Errors
    ///
    /// If there is none.
    #[cfg(feature = "vulkan")]
    pub fn vulkan_device() -> Result<(&'static str, &'static Target)> {
        vulkan::Device::shared().map(|device| (device.name.as_str(), &device.target))
    }

    /// How many instructions the last run took, with the few around each call. Only the ET-SOC's simulator counts them.
    pub fn executed_instructions(&self) -> Option<u64> {
        match &self.way {
            Way::Frames(platform) => platform.executed_instructions(),
            #[cfg(feature = "vulkan")]
            Way::Vulkan(_) => None,
        }
    }

    /// Compiles a module and makes calls, as [`Interpreter::run`](crate::Interpreter::run) does. Each call
    /// starts from the module's first data. Where the target has pages, each array ends at an unmapped one.
    ///
    /// # Errors
    ///
    /// If a call does not suit its function, the module does not compile, a tool is missing, or a call
    /// crashes or writes beside an array.
    pub fn run(&self, compiler: &mut Compiler, mut module: Module, calls: &[Call]) -> Result<Vec<Outcome>> {
        let signature = |call: &Call| call.check(module.signature(call.function())).cloned();
        let signatures = calls.iter().map(signature).collect::<Result<Vec<_>>>()?;
        if calls.is_empty() {
            return Ok(Vec::new());
        }
        let within = |index: usize, error: Error| {
            Error::new(format!(
                "{}, call {} of {}: {}",
                describe(&calls[index]),
                index + 1,
                calls.len(),
                error.message
            ))
        };
        #[cfg_attr(not(feature = "vulkan"), expect(clippy::infallible_destructuring_match))]
        let platform = match &self.way {
            Way::Frames(platform) => platform,
            #[cfg(feature = "vulkan")]
            Way::Vulkan(validator) => return vulkan::run(validator, compiler, module, calls, within),
        };
        let numbers = driver::add(&mut module, calls)?;
        let mut steps = platform.layout().steps(calls, &signatures, &numbers);
        platform.run(compiler, module, &mut steps).map_err(|failure| match failure.step {
            Some(index) if index < calls.len() => within(index, failure.error),
            _ => failure.error,
        })?;
        let outcome = |index: usize| {
            steps[index].outcome(&calls[index], &signatures[index]).map_err(|error| within(index, error))
        };
        (0..calls.len()).map(outcome).collect()
    }
}

fn describe(call: &Call) -> String {
    let argument = |argument: &Argument| match argument {
        Argument::Value(value) => value.to_string(),
        Argument::Array(contents) => format!("{}[{}]", contents.ty(), contents.len()),
        Argument::Inside { array, offset } => format!("array {} + {offset} bytes", array + 1),
    };
    let arguments: Vec<_> = call.arguments().iter().map(argument).collect();
    format!("@{}({})", call.function().escape_debug(), arguments.join(", "))
}

/// A folder for a run's files, which goes when it is dropped. With `HEMI_KEEP` set, it stays.
struct Scratch(tempfile::TempDir);

impl Scratch {
    fn new() -> Result<Scratch> {
        let keep = std::env::var_os("HEMI_KEEP").is_some();
        let folder = tempfile::Builder::new().prefix("hemi-run-").disable_cleanup(keep).tempdir();
        let folder =
            folder.map_err(|error| Error::new(format!("cannot make a temporary folder: {error}")))?;
        if keep {
            eprintln!("keeping {}", folder.path().display());
        }
        Ok(Scratch(folder))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path(name);
        match std::fs::write(&path, bytes) {
            Ok(()) => Ok(path),
            Err(error) => Err(Error::new(format!("cannot write {}: {error}", path.display()))),
        }
    }
}

/// Runs a tool to its end, and gives its standard output. If it fails, the error has its last words.
fn run_tool(command: &mut Command) -> Result<Vec<u8>> {
    const SHOWN_LINES: usize = 20;
    let name = Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    let output = command.stdin(Stdio::null()).output();
    let output = output.map_err(|error| Error::new(format!("cannot run `{name}`: {error}")))?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let words =
        String::from_utf8_lossy(if output.stderr.is_empty() { &output.stdout } else { &output.stderr });
    let lines: Vec<&str> = words.lines().collect();
    let last = lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n");
    Err(Error::new(format!("`{name}` ended with {}\n{last}", output.status).trim_end()))
}

/// Where `scripts/install-tools` unpacks a tool, unless the variable names another folder.
fn tool_folder(variable: &str, name: &str) -> Option<PathBuf> {
    let path = |name| std::env::var_os(name).map(PathBuf::from);
    let cache = || path("XDG_CACHE_HOME").or_else(|| Some(path("HOME")?.join(".cache")));
    path(variable).or_else(|| Some(cache()?.join("hemi").join(name)))
}
