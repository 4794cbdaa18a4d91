//! The IR of the hemi compiler back end: typed SSA with block parameters.
//!
//! A [`Module`] holds symbols and [`Function`]s. A function holds dense arrays of blocks,
//! instructions and values, named by 32-bit handles. [`Opcode`] is the one table of operations.
//! `docs/ir.md` is the reference for what they mean.
//!
//! This crate is internal: only what the `hemi` crate re-exports is public API.

pub mod analysis;
pub mod bitcode;
pub mod builder;
mod compute;
mod cursor;
mod diagnostic;
pub mod eval;
pub mod float;
mod function;
mod inlined;
mod inst;
pub mod interp;
mod matmul;
mod module;
mod opcode;
mod signature;
pub mod ssa;
pub mod text;
mod types;
pub mod verify;

pub use compute::{InvocationId, Workgroup};
pub use cranelift_entity::{EntityRef, EntitySet, PrimaryMap, SecondaryMap};
pub use cursor::{Cursor, Operand};
pub use diagnostic::{Diagnostic, Loc, SourceFile, SourceFiles};
pub use float::FloatKind;
pub use function::{
    Block, Constant, Edge, Function, Inst, Slot, SlotData, Value, ValueDef, Values, Variable,
};
pub use inlined::{InlineSite, InlinedCall};
pub use inst::{
    Access, AliasClass, Align, AtomicOp, Effects, Flags, FloatClass, FloatCond, Imm, InstData, IntCond,
    MemoryOrder,
};
pub use matmul::{Element, Matmul, MatmulOperands, Matrix, Requantization};
pub use module::{
    Data, FunctionDecl, Initializer, Inlining, Linkage, Module, Relocation, Symbol, SymbolData, SymbolKind,
    Symbols,
};
pub use opcode::{Domain, Form, ImmKind, Opcode};
pub use signature::{Extension, Param, Passing, Signature};
pub use types::{Scalar, Type, sign_extend};

/// A map with a default value for each of so many keys. Filling an empty one would grow it key by key.
pub fn sized_map<K: EntityRef, V: Clone + Default>(keys: usize) -> SecondaryMap<K, V> {
    let mut map = SecondaryMap::new();
    map.resize(keys);
    map
}
