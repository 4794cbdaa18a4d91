//! Source locations, and the error that names one.

use std::fmt;

use crate::InlineSite;

/// A file in a module's [`SourceFiles`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SourceFile(pub(crate) u16);

/// A place in a source file. Lines and columns count from 1; 0 means that it is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Loc {
    file: SourceFile,
    column: u16,
    line: u32,
    site: Option<InlineSite>,
}

impl Loc {
    /// No known place.
    pub const UNKNOWN: Loc = Loc { file: SourceFile(0), column: 0, line: 0, site: None };

    /// A place in `file`. A column beyond 65,535 counts as unknown.
    pub fn new(file: SourceFile, line: u32, column: u32) -> Loc {
        Loc { file, column: u16::try_from(column).unwrap_or(0), line, site: None }
    }

    /// The file.
    pub fn file(self) -> SourceFile {
        self.file
    }

    /// The line.
    pub fn line(self) -> u32 {
        self.line
    }

    /// The column.
    pub fn column(self) -> u32 {
        self.column.into()
    }

    /// The innermost call through which the code was inlined, in its function's `inlined_calls`.
    pub fn site(self) -> Option<InlineSite> {
        self.site
    }

    /// The same place, as inlined through another call.
    pub fn with_site(self, site: InlineSite) -> Loc {
        Loc { site: Some(site), ..self }
    }

    /// Whether the line is known.
    pub fn is_known(self) -> bool {
        self.line != 0
    }
}

/// The names of the files that a module's locations refer to.
#[derive(Clone, Debug, Default)]
pub struct SourceFiles {
    names: Vec<String>,
}

impl SourceFiles {
    /// The handle of the file with this name. Files beyond the 65,535th have no name.
    pub fn intern(&mut self, name: &str) -> SourceFile {
        let index = self.names.iter().position(|known| known == name).unwrap_or(self.names.len());
        let Ok(handle) = u16::try_from(index + 1) else { return SourceFile::default() };
        if index == self.names.len() {
            self.names.push(name.to_owned());
        }
        SourceFile(handle)
    }

    /// The name of a file, if it has one.
    pub fn name(&self, file: SourceFile) -> Option<&str> {
        self.names.get(usize::from(file.0).checked_sub(1)?).map(String::as_str)
    }

    /// An error at `loc`.
    pub fn diagnostic(&self, loc: Loc, message: impl Into<String>) -> Diagnostic {
        let file = self.name(loc.file).unwrap_or_default();
        Diagnostic::at(file, loc.line(), loc.column(), message)
    }
}

/// A fault in the input, or a refusal, with its place. It prints as `file:line:column: message`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// The file, or nothing if it is not known.
    pub file: String,
    /// The line, counted from 1, or 0 if it is not known.
    pub line: u32,
    /// The column, counted from 1, or 0 if it is not known.
    pub column: u32,
    /// The cause. Lines after the first show the context.
    pub message: String,
}

impl Diagnostic {
    /// An error that has no place.
    pub fn new(message: impl Into<String>) -> Diagnostic {
        Diagnostic { message: message.into(), ..Diagnostic::default() }
    }

    /// An error at a place in a file.
    pub fn at(file: &str, line: u32, column: u32, message: impl Into<String>) -> Diagnostic {
        Diagnostic { file: file.to_owned(), line, column, message: message.into() }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.file.is_empty() {
            f.write_str(&self.file)?;
            for number in [self.line, self.column].into_iter().take_while(|&number| number != 0) {
                write!(f, ":{number}")?;
            }
            f.write_str(": ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Diagnostic {}
