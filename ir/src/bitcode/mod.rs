//! The IR as compact bytes. It holds everything that the text holds.
//!
//! A file is [`MAGIC`], a version, and then the module, field by field in the order of `writer`.
//! Numbers are LEB128. Operations, types and other words are numbered by the file itself: the first
//! use of one spells its name as in the text, and later uses give its number. So rows can be added
//! to the opcode table, or moved, and old files still open.
//!
//! An operand is the distance back to its definition, so most take one byte.

mod reader;
mod writer;

use crate::{Diagnostic, Module};

/// The first bytes of every file. The last one shows a file that was mangled as text.
pub const MAGIC: &[u8] = b"\0hemi\n";

/// The newest version of the bitcode that this release reads, and the one that it writes.
///
/// Version 2 adds constructors, destructors and the variables of slots. Version 3 adds kernels.
pub const VERSION: u32 = 3;

/// Writes a module that the verifier accepts.
pub fn write(module: &Module) -> Vec<u8> {
    writer::module(module)
}

/// Reads a module. It is not verified.
///
/// # Errors
///
/// If the bytes are not bitcode, are of a newer version, or are damaged. The error gives the offset.
pub fn read(file_name: &str, bytes: &[u8]) -> Result<Module, Diagnostic> {
    reader::module(bytes).map_err(|message| Diagnostic::at(file_name, 0, 0, message))
}

/// The numbers of the variants that have no name in the text. They never change.
mod codes {
    use crate::{Extension, Inlining, Linkage};

    pub const LINKAGES: &[Linkage] = &[Linkage::Local, Linkage::Global, Linkage::Weak];
    pub const INLININGS: &[Inlining] = &[Inlining::Auto, Inlining::Always, Inlining::Never];
    pub const EXTENSIONS: &[Extension] = &[Extension::None, Extension::Sign, Extension::Zero];

    // How a parameter is passed.
    pub const DIRECT: u8 = 0;
    pub const BY_VALUE: u8 = 1;
    pub const STRUCT_RETURN: u8 = 2;
    pub const LOW_HALF: u8 = 3;
    pub const MEMBERS: u8 = 4;

    // The values that belong to no block.
    pub const SPLAT: u8 = 0;
    pub const LANES: u8 = 1;
    pub const UNDEF: u8 = 2;
    pub const SYMBOL: u8 = 3;
    pub const SLOT: u8 = 4;
}
