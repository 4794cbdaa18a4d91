//! What the caller asks of the optimizer.

use std::num::NonZeroUsize;

use hemi_microarch::Model;

/// How hard the optimizer works.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Level {
    /// Only what the target needs.
    O0,
    /// The scalar passes.
    O1,
    /// All passes, the model-driven ones too.
    #[default]
    O2,
}

/// Where a multiplication and an addition may fuse into one rounding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FpContract {
    /// Nowhere.
    Off,
    /// Where the IR allows it: in `fmuladd`, and between operations with the `contract` flag.
    #[default]
    On,
    /// Everywhere.
    Fast,
}

/// The settings of one run of the optimizer. Passes are named as in [`passes`](crate::passes).
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// How hard to work.
    pub level: Level,
    /// Where to fuse multiplications and additions.
    pub contract: FpContract,
    /// Whether every float operation has all permissions.
    pub fast_math: bool,
    /// The narrow format that stands in for f32, if any.
    pub simulation: Option<crate::Simulation>,
    /// How sums of narrow floats are accumulated.
    pub accumulation: crate::Accumulation,
    /// Passes that do not run. A required pass runs all the same.
    pub disabled: Vec<String>,
    /// Passes that run even though the model leaves them off.
    pub enabled: Vec<String>,
    /// Passes after which the function is copied into the report. `all` stands for every pass.
    pub print_after: Vec<String>,
    /// The functions that `print_after` applies to. With none, it applies to all.
    pub print_only: Vec<String>,
    /// On how many threads to work, if on more than one.
    pub threads: Option<NonZeroUsize>,
    /// Whether to record inlined calls for debuggers. The code is the same either way.
    pub debug_info: bool,
    /// Whether to report what the passes did and declined.
    pub remarks: bool,
    /// Whether to time the passes.
    pub time_passes: bool,
    /// Whether to verify the function after every pass, and panic with the name of one that broke it.
    pub verify_each: bool,
}

impl Options {
    /// Whether a pass of some level runs under these options on a CPU.
    pub fn runs(&self, pass: &str, level: Level, model: &Model) -> bool {
        let listed = |names: &[String]| names.iter().any(|name| name == pass);
        let is_wanted = || !listed(&model.core.passes_off) || listed(&self.enabled);
        level == Level::O0 || level <= self.level && is_wanted() && !listed(&self.disabled)
    }
}
