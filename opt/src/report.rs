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

impl Dump {
    /// Copies a function. What has no name gets one first, which it keeps in later dumps.
    pub(crate) fn of(pass: &'static str, func: &mut Function) -> Dump {
        let number = |name: &str| name.strip_prefix(['t', 'L'])?.parse::<u32>().ok();
        let given = func.value_names.values().chain(func.block_names.values());
        let mut last = u64::from(given.filter_map(|name| number(name)).max().unwrap_or(0));
        let mut fresh = |prefix: char| {
            last += 1;
            format!("{prefix}{last}").into_boxed_str()
        };
        for block in func.blocks().to_vec() {
            func.block_names.entry(block).or_insert_with(|| fresh('L'));
            let results = func.insts(block).iter().flat_map(|&inst| func.results(inst));
            for value in func.params(block).iter().copied().chain(results).collect::<Vec<_>>() {
                func.value_names.entry(value).or_insert_with(|| fresh('t'));
            }
        }
        Dump { pass, function: func.clone() }
    }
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
    /// Adds what another report holds.
    pub fn append(&mut self, other: Report) {
        self.remarks.extend(other.remarks);
        self.dumps.extend(other.dumps);
        other.times.into_iter().for_each(|(pass, time)| self.add_time(pass, time));
    }

    /// Adds to the total time of a pass.
    pub fn add_time(&mut self, pass: &'static str, time: Duration) {
        match self.times.iter_mut().find(|(name, _)| *name == pass) {
            Some((_, total)) => *total += time,
            None => self.times.push((pass, time)),
        }
    }
}
