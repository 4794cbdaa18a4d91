//! The command's input and output files. `-` is a standard stream, and an output is replaced whole or not at all.

use std::io::{self, Read, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use hemi::{Error, Module};

use crate::Result;

/// A module, and how long it took to read.
pub struct Input {
    pub module: Module,
    pub time: Duration,
}

impl Input {
    /// Reads a file, or standard input for `-`.
    pub fn read(path: &Path) -> hemi::Result<Input> {
        let start = Instant::now();
        let module = if path == Path::new("-") {
            let mut bytes = Vec::new();
            // This is enough for the module to refuse it as too large.
            let read = std::io::stdin().take((1 << 30) + 1).read_to_end(&mut bytes);
            read.map_err(|error| Error::new(format!("cannot read standard input: {error}")))?;
            Module::from_bytes(if bytes.starts_with(b"; ModuleID") { "stdin.ll" } else { "stdin" }, &bytes)?
        } else {
            Module::read(path)?
        };
        Ok(Input { module, time: start.elapsed() })
    }
}

pub fn check_differs(input: &Path, output: &Path) -> Result<()> {
    match input.is_file() && input.canonicalize().ok() == output.canonicalize().ok() {
        true => {
            Err(crate::Failure::Usage(format!("the output would replace the input, {}", input.display())))
        }
        false => Ok(()),
    }
}

/// Writes to a file, or to standard output for `-`.
pub fn write_output(output: &Path, bytes: &[u8]) -> Result<ExitCode> {
    if output == Path::new("-") {
        return crate::print(bytes);
    }
    write_file(output, bytes)?;
    Ok(ExitCode::SUCCESS)
}

pub fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let failure = |error: io::Error| {
        // The whole error would name the draft.
        let cause = match error.kind() {
            io::ErrorKind::NotFound => "its folder does not exist".to_owned(),
            kind => kind.to_string(),
        };
        Error::at(&path.display().to_string(), 0, 0, format!("cannot write the file: {cause}"))
    };
    Ok(replace_file(path, bytes).map_err(failure)?)
}

/// Writes a file whole, or leaves it as it was. A link is followed, and a device is written in place.
fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let existing = std::fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
        return std::fs::write(path, bytes);
    }
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // Unlike a plain temporary file, this one gets the usual permissions.
    let mut draft =
        tempfile::Builder::new().prefix(".hemi").make_in(folder, |draft| std::fs::File::create_new(draft))?;
    if let Some(existing) = existing {
        draft.as_file().set_permissions(existing.permissions())?;
    }
    draft.write_all(bytes)?;
    draft.persist(path).map(drop).map_err(|failure| failure.error)
}
