//! Modules as files: which reader a file gets, and the text and bitcode that hemi writes.

use std::borrow::Cow;
use std::fmt;
use std::io::Read;
use std::path::Path;

use hemi_ir::{bitcode, text};

use crate::{Error, Module, Result};

const MOST_INPUT_BYTES: u64 = 1 << 30;

/// # Reading and writing
impl Module {
    /// Reads and verifies a file: LLVM IR text if its name ends in `.ll`, CLIF for `.clif`, and
    /// else hemi's text or bitcode.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or at its first fault.
    pub fn read(path: impl AsRef<Path>) -> Result<Module> {
        let name = path.as_ref().display().to_string();
        Module::from_bytes(&name, &read_file(path.as_ref())?)
    }

    /// Like [`Module::read`], for a file's name and contents.
    ///
    /// # Errors
    ///
    /// At the first fault.
    pub fn from_bytes(file_name: &str, bytes: &[u8]) -> Result<Module> {
        check_size(file_name, bytes.len() as u64)?;
        let refuse = |message| Err(Error::at(file_name, 0, 0, message));
        if bytes.starts_with(b"BC\xc0\xde") {
            return refuse(
                "this is LLVM bitcode, and hemi reads LLVM IR as text: give clang `-S -emit-llvm`",
            );
        }
        let extension = Path::new(file_name).extension().map(|extension| extension.to_ascii_lowercase());
        match extension.as_ref().and_then(|extension| extension.to_str()) {
            extension if extension == Some("hbc") || bytes.starts_with(bitcode::MAGIC) => {
                Module::checked(bitcode::read(file_name, bytes)?)
            }
            #[cfg(feature = "llvm")]
            Some("ll") => Module::parse_llvm(file_name, as_text(file_name, bytes)?),
            #[cfg(not(feature = "llvm"))]
            Some("ll") => refuse("this build of hemi lacks the `llvm` feature"),
            #[cfg(feature = "clif")]
            Some("clif") => Module::parse_clif(file_name, as_text(file_name, bytes)?),
            #[cfg(not(feature = "clif"))]
            Some("clif") => refuse("this build of hemi lacks the `clif` feature"),
            Some("c") => refuse(
                "this is C: compile it with `hemi cc`, or give hemi the output of `clang -S -emit-llvm`",
            ),
            _ => Module::parse(file_name, as_text(file_name, bytes)?),
        }
    }

    /// Reads and verifies IR text. `file_name` goes into errors and remarks.
    ///
    /// # Errors
    ///
    /// At the first fault.
    pub fn parse(file_name: &str, source: &str) -> Result<Module> {
        check_size(file_name, source.len() as u64)?;
        Module::checked(text::parse(file_name, &with_line_feeds(source))?)
    }

    /// Reads and verifies LLVM IR text, as clang 19 to 23 print it for C.
    ///
    /// # Errors
    ///
    /// At the first fault, or the first construct that hemi does not support.
    #[cfg(feature = "llvm")]
    pub fn parse_llvm(file_name: &str, source: &str) -> Result<Module> {
        check_size(file_name, source.len() as u64)?;
        Module::checked(hemi_import::llvm::read(file_name, &with_line_feeds(source))?)
    }

    /// Reads and verifies CLIF, Cranelift's textual IR.
    ///
    /// # Errors
    ///
    /// At the first fault, or the first construct that hemi does not support.
    #[cfg(feature = "clif")]
    pub fn parse_clif(file_name: &str, source: &str) -> Result<Module> {
        check_size(file_name, source.len() as u64)?;
        Module::checked(hemi_import::clif::read(file_name, source)?)
    }

    /// The IR text, with the source location of every symbol and instruction.
    pub fn to_string_with_locations(&self) -> String {
        text::print_with_locations(&self.inner)
    }

    /// The module as bitcode: a compact form of all that the text holds, which later releases also read.
    pub fn to_bitcode(&self) -> Vec<u8> {
        bitcode::write(&self.inner)
    }
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::print(&self.inner))
    }
}

/// With only carriage returns, the first comment would hide the whole text.
fn with_line_feeds(source: &str) -> Cow<'_, str> {
    if source.contains('\n') { source.into() } else { source.replace('\r', "\n").into() }
}

pub(crate) fn read_file(path: &Path) -> Result<Vec<u8>> {
    let name = path.display().to_string();
    let failure = |error| Error::at(&name, 0, 0, format!("cannot read the file: {error}"));
    let (file, mut bytes) = (std::fs::File::open(path).map_err(failure)?, Vec::new());
    let size = file.metadata().map_err(failure)?.len();
    check_size(&name, size)?;
    bytes.reserve(size as usize);
    // A pipe or a device states no size, and may have no end.
    file.take(MOST_INPUT_BYTES + 1).read_to_end(&mut bytes).map_err(failure)?;
    check_size(&name, bytes.len() as u64).map(|()| bytes)
}

fn check_size(file_name: &str, bytes: u64) -> Result<()> {
    match bytes > MOST_INPUT_BYTES {
        true => Err(Error::at(file_name, 0, 0, "the input is larger than the limit, 1 GiB")),
        false => Ok(()),
    }
}

pub(crate) fn as_text<'a>(file_name: &str, bytes: &'a [u8]) -> Result<&'a str> {
    str::from_utf8(bytes).map_err(|error| {
        let lines = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n');
        let (line, column) = lines.fold((0, 0), |(line, _), text| (line + 1, text.len() as u32 + 1));
        Error::at(file_name, line, column, "the file is not UTF-8 text")
    })
}
