//! What the compilation of one function yields.

use std::fmt;

use gimli::write::CallFrameInstruction;
use hemi_ir::{InlineSite, InlinedCall, Loc, PrimaryMap, Symbol, Variable};

use crate::Field;

/// The machine code of a function, before it has an address.
#[derive(Clone, Debug)]
pub struct CompiledFunction {
    /// The symbol that it defines.
    pub symbol: Symbol,
    /// The instructions.
    pub code: Vec<u8>,
    /// The alignment in bytes that the instructions need.
    pub code_align: u32,
    /// The read-only data that they refer to: constants and jump tables.
    pub constants: Vec<u8>,
    /// The alignment in bytes that the constants need.
    pub constants_align: u32,
    /// The fields that depend on addresses. Those of each piece are in rising order.
    pub relocations: Vec<Relocation>,
    /// With [`Options::debug_info`](crate::Options::debug_info), the offsets in the code at which the
    /// source location changes, in rising order.
    pub lines: Vec<(u32, Loc)>,
    /// What the passes did and declined, if [`Options::remarks`](crate::Options::remarks) is set.
    pub remarks: Vec<Remark>,
    /// With debug data, the variables.
    pub(crate) variables: Vec<PlacedVariable>,
    /// With debug data, the inlined calls that `lines` refer to.
    pub(crate) inlined_calls: PrimaryMap<InlineSite, InlinedCall>,
    /// How to unwind from each offset on.
    pub(crate) unwind: Vec<(u32, CallFrameInstruction)>,
}

/// A variable of the source. It is at an offset from a register, unless it was optimized out.
#[derive(Clone, Debug)]
pub(crate) struct PlacedVariable {
    pub(crate) variable: Variable,
    pub(crate) bytes: u32,
    pub(crate) place: Option<(gimli::Register, i64)>,
}

/// One of the two parts of a [`CompiledFunction`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Piece {
    /// [`CompiledFunction::code`].
    Code,
    /// [`CompiledFunction::constants`].
    Constants,
}

/// What a relocation refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Referent {
    /// A symbol of the module.
    Symbol(Symbol),
    /// A function of the C library. If the module has a global symbol of that name, it is meant.
    Library(&'static str),
    /// The start of a part of the same function.
    Own(Piece),
}

/// What a field points to. The addend is added to that address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelocationKind {
    /// The referent, which is in the same program or library.
    Relative,
    /// The referent, or a stub that jumps there.
    Call,
    /// A cell that holds the referent's address.
    Indirect,
    /// A description of thread-local data: for `__tls_get_addr`, or on aarch64 a descriptor.
    ThreadLocal,
}

/// A field that depends on an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    /// The part that holds the field.
    pub piece: Piece,
    /// Where in that part the field starts.
    pub offset: u32,
    /// Its bits.
    pub field: Field,
    /// What it points to.
    pub kind: RelocationKind,
    /// What it refers to.
    pub referent: Referent,
    /// What is added to the address.
    pub addend: i64,
}

/// What a pass did or declined, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    /// The pass: `schedule` or `align-loops`.
    pub pass: &'static str,
    /// The place in the source.
    pub loc: Loc,
    /// Whether it changed the code.
    pub applied: bool,
    /// The remark itself.
    pub message: String,
}

/// Why a function could not be compiled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// The place in the source.
    pub loc: Loc,
    /// The cause.
    pub message: String,
}

impl Error {
    pub(crate) fn new(loc: Loc, message: String) -> Error {
        Error { loc, message }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
