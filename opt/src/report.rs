//! What the optimizer tells its caller.

use std::time::Duration;

use hemi_ir::{Function, Loc, Symbol};

/// What a remark is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RemarkKind {
    /// The pass changed the code.
    Applied,
    /// The pass left the code alone, for the reason given.
    Declined,
    /// The code may not do what its author wants.
    Warning,
}

/// What a pass did or declined, and why.
#[derive(Clone, Debug)]
pub struct Remark {
    /// The pass.
    pub pass: &'static str,
    /// The function that it worked on.
    pub function: Symbol,
    /// The place in the source.
    pub loc: Loc,
    /// Whether it changed the code.
    pub kind: RemarkKind,
    /// The remark itself.
    pub message: String,
}

/// A function as a pass left it.
#[derive(Clone, Debug)]
pub struct Dump {
    /// The pass.
    pub pass: &'static str,
    /// The function.
    pub function: Function,
}

/// What the [`Options`](crate::Options) asked to be told, in the order that it happened.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// What the passes did and declined.
    pub remarks: Vec<Remark>,
    /// Functions after the passes that were named.
    pub dumps: Vec<Dump>,
    /// The total time of each pass.
    pub times: Vec<(&'static str, Duration)>,
}

impl Report {
    /// Adds to the total time of a pass.
    pub fn add_time(&mut self, pass: &'static str, time: Duration) {
        match self.times.iter_mut().find(|(name, _)| *name == pass) {
            Some((_, total)) => *total += time,
            None => self.times.push((pass, time)),
        }
    }
}
