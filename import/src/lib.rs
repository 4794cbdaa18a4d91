//! Readers of other compilers' IR for the hemi compiler back end.
//!
//! This crate is internal: only what the `hemi` crate re-exports is public API.

pub mod clif;
pub mod llvm;
