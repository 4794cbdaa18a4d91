//! What the compiler tells its caller, with names and places in place of handles.

mod page;

use std::fmt;
use std::time::Duration;

use crate::{Error, RemarkKind};

/// What a pass did or declined, and why. It displays as `file:line:column: pass: in @function: message`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remark {
    /// The pass.
    pub pass: &'static str,
    /// Whether it changed the code.
    pub kind: RemarkKind,
    /// The function that it worked on.
    pub function: String,
    /// The source file, or nothing if it is not known.
    pub file: String,
    /// The line, counted from 1, or 0 if it is not known.
    pub line: u32,
    /// The column, counted from 1, or 0 if it is not known.
    pub column: u32,
    /// The remark itself.
    pub message: String,
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            RemarkKind::Applied => "",
            RemarkKind::Declined => " declined",
            _ => " warning",
        };
        let text = format!("{}{kind}: in @{}: {}", self.pass, self.function.escape_debug(), self.message);
        Error::at(&self.file, self.line, self.column, text).fmt(f)
    }
}

/// A function as a pass left it. It displays as IR text under a comment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dump {
    /// The pass.
    pub pass: &'static str,
    /// The function's name.
    pub function: String,
    /// The function as IR text.
    pub text: String,
}

impl fmt::Display for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "; after {}\n{}", self.pass, self.text)
    }
}

/// What the [`Options`](crate::Options) asked to be told.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// What the passes did and declined.
    pub remarks: Vec<Remark>,
    /// Functions after the passes that were named.
    pub dumps: Vec<Dump>,
    /// The time of each pass, summed over functions and threads.
    pub times: Vec<(&'static str, Duration)>,
}

impl Report {
    pub(crate) fn absorb(&mut self, notes: hemi_opt::Report, module: &hemi_ir::Module) {
        let name = |symbol| module.symbols[symbol].name().to_owned();
        self.remarks.extend(notes.remarks.into_iter().map(|remark| {
            let loc = if remark.loc.is_known() { remark.loc } else { module.symbols[remark.function].loc };
            let Error { file, line, column, message, .. } = module.files.diagnostic(loc, remark.message);
            Remark {
                pass: remark.pass,
                kind: remark.kind,
                function: name(remark.function),
                file,
                line,
                column,
                message,
            }
        }));
        self.dumps.extend(notes.dumps.into_iter().map(|dump| Dump {
            pass: dump.pass,
            function: name(dump.function.symbol),
            text: hemi_ir::text::print_function(&dump.function, &module.symbols),
        }));
        notes.times.into_iter().for_each(|(pass, time)| self.add_time(pass, time));
    }

    pub(crate) fn add_time(&mut self, pass: &'static str, time: Duration) {
        match self.times.iter_mut().find(|(name, _)| *name == pass) {
            Some((_, total)) => *total += time,
            None => self.times.push((pass, time)),
        }
    }
}
