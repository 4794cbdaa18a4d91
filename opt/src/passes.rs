//! The table of passes, and the order in which they run.

use hemi_ir::Function;

use crate::context::{Changed, Context};
use crate::{Level, scalar};

/// What users know of a pass.
#[derive(Clone, Copy, Debug)]
pub struct PassInfo {
    /// The name that options take.
    pub name: &'static str,
    /// The lowest level at which it runs. Passes of [`Level::O0`] are required.
    pub level: Level,
    /// What it does, in one line.
    pub summary: &'static str,
}

pub(crate) struct Pass {
    pub(crate) info: PassInfo,
    pub(crate) run: fn(&mut Function, &mut Context) -> Changed,
}

macro_rules! passes {
    ($($pass:ident = $name:literal, $level:ident, $run:expr, $summary:literal;)*) => {
        $(const $pass: Pass = Pass {
            info: PassInfo { name: $name, level: Level::$level, summary: $summary },
            run: $run,
        };)*

        /// Every pass.
        pub fn passes() -> &'static [PassInfo] {
            &[$($pass.info,)*]
        }
    };
}

passes! {
    DEAD_CODE = "dead-code", O1, scalar::dead_code::run, "removes what no effect depends on";
}

/// One step of a stage.
pub(crate) enum Step {
    Run(Pass),
    /// Runs a pass, and then the further steps if it changed anything.
    Then(Pass, &'static [Step]),
}

use Step::{Run, Then};

/// Rules that change what a program computes, on request. They see the code as the frontend wrote it.
pub(crate) const PREPARE: &[Step] = &[];

/// The passes that ask nothing of the model.
pub(crate) const SCALAR: &[Step] = &[Then(DEAD_CODE, &[])];

/// The passes that the model drives.
pub(crate) const TUNE: &[Step] = &[];

/// The way to code that the back end selects.
pub(crate) const LOWER: &[Step] = &[Run(DEAD_CODE)];
