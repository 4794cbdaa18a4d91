//! What the caller asks of the compiler.

use std::num::NonZeroUsize;

use crate::microarch::Model;
use crate::{Accumulation, Error, FloatKind, FpContract, Level, Result, SimulationMode};

pub(crate) const SCHEDULE: &str = "schedule";
pub(crate) const ALIGN_LOOPS: &str = "align-loops";

/// A pass of the compiler.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Pass {
    /// The name that [`Options`] takes.
    pub name: &'static str,
    /// The lowest level at which it runs. A pass of [`Level::O0`] is required.
    pub level: Level,
    /// What it does, in one line.
    pub summary: &'static str,
}

/// Every pass.
pub fn passes() -> impl Iterator<Item = Pass> {
    let on_ir = hemi_opt::passes().iter().map(|pass| Pass {
        name: pass.name,
        level: pass.level,
        summary: pass.summary,
    });
    on_ir.chain([
        Pass {
            name: SCHEDULE,
            level: Level::O2,
            summary: "orders machine instructions by the model's ports and latencies",
        },
        Pass {
            name: ALIGN_LOOPS,
            level: Level::O2,
            summary: "aligns inner loops to the model's fetch blocks",
        },
    ])
}

/// The settings of a [`Compiler`](crate::Compiler). The default is `-O2` on one thread, with no report.
///
/// ```
/// let options = hemi::Options::default().level(hemi::Level::O1).remarks(true).disable_pass("dead-code")?;
/// # Ok::<(), hemi::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    pub(crate) passes: hemi_opt::Options,
}

impl Options {
    /// Whether objects get line tables, and the JIT tells debuggers of its code.
    pub fn debug_info(mut self, wanted: bool) -> Options {
        self.passes.debug_info = wanted;
        self
    }

    /// How hard to work.
    pub fn level(mut self, level: Level) -> Options {
        self.passes.level = level;
        self
    }

    /// Where a multiplication and an addition may fuse into one rounding.
    pub fn fp_contract(mut self, contract: FpContract) -> Options {
        self.passes.contract = contract;
        self
    }

    /// Whether every float operation gets all permissions, as the flag `fast` gives them. Results then differ by
    /// target, and are open where a NaN or an infinity arises.
    pub fn fast_math(mut self, on: bool) -> Options {
        self.passes.fast_math = on;
        self
    }

    /// Makes f32 arithmetic round as if it were in a narrow format. Memory and calls keep their types.
    ///
    /// # Errors
    ///
    /// If the format is not narrower than f32.
    pub fn simulate(mut self, format: FloatKind, mode: SimulationMode) -> Result<Options> {
        if format.bits() >= FloatKind::F32.bits() {
            return Err(Error::new(format!(
                "cannot simulate {}: it is not narrower than f32",
                format.name()
            )));
        }
        self.passes.simulation = Some(hemi_opt::Simulation { format, mode });
        Ok(self)
    }

    /// How sums of narrow floats are accumulated. A rule that fires makes a remark, and a `tracing`
    /// event with the target `hemi::accumulate`.
    ///
    /// # Errors
    ///
    /// If a scale's power is out of range.
    pub fn accumulation(mut self, accumulation: Accumulation) -> Result<Options> {
        // The square of the scale must fit in f16.
        if let Accumulation::Scaled(power @ (0 | 8..)) = accumulation {
            return Err(Error::new(format!(
                "cannot scale by 2 to the power {power}: the power is from 1 to 7"
            )));
        }
        self.passes.accumulation = accumulation;
        Ok(self)
    }

    /// On how many threads to compile functions. The output is the same for any number.
    pub fn threads(mut self, threads: NonZeroUsize) -> Options {
        self.passes.threads = Some(threads);
        self
    }

    /// Leaves a pass out.
    ///
    /// # Errors
    ///
    /// If there is no such pass, or it is required.
    pub fn disable_pass(mut self, name: &str) -> Result<Options> {
        if find_pass(name)?.level == Level::O0 {
            return Err(Error::new(format!("the pass `{name}` is required, and cannot be disabled")));
        }
        self.passes.disabled.push(name.to_owned());
        Ok(self)
    }

    /// Runs a pass even if the CPU's model leaves it off.
    ///
    /// # Errors
    ///
    /// If there is no such pass.
    pub fn enable_pass(mut self, name: &str) -> Result<Options> {
        self.passes.enabled.push(find_pass(name)?.name.to_owned());
        Ok(self)
    }

    /// Puts each function into the [`Report`](crate::Report) as a pass leaves it. `all` stands for every pass.
    ///
    /// # Errors
    ///
    /// If there is no such pass, or it works on machine code.
    pub fn print_after(mut self, name: &str) -> Result<Options> {
        if name != "all" && [SCHEDULE, ALIGN_LOOPS].contains(&find_pass(name)?.name) {
            return Err(Error::new(format!(
                "the pass `{name}` works on machine code: its result is the assembly"
            )));
        }
        self.passes.print_after.push(name.to_owned());
        Ok(self)
    }

    /// Limits [`Options::print_after`] to the functions that are so named.
    pub fn print_only(mut self, function: &str) -> Options {
        self.passes.print_only.push(function.to_owned());
        self
    }

    /// Whether to report what each pass did or declined, and why.
    pub fn remarks(mut self, on: bool) -> Options {
        self.passes.remarks = on;
        self
    }

    /// Whether to report each pass's time.
    pub fn time_passes(mut self, on: bool) -> Options {
        self.passes.time_passes = on;
        self
    }

    /// Whether to verify the IR after every pass, and panic with the name of one that broke it.
    pub fn verify_each(mut self, on: bool) -> Options {
        self.passes.verify_each = on;
        self
    }

    /// Whether a pass runs under these options on a CPU.
    pub fn runs(&self, pass: &str, model: &Model) -> bool {
        passes().any(|known| known.name == pass && self.passes.runs(pass, known.level, &model.0))
    }
}

fn find_pass(name: &str) -> Result<Pass> {
    passes().find(|pass| pass.name == name).ok_or_else(|| {
        let names = passes().map(|pass| pass.name).collect::<Vec<_>>().join(", ");
        Error::new(format!("unknown pass `{}`: the passes are {names}", name.escape_debug()))
    })
}
