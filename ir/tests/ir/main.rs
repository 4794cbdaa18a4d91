//! Tests of the IR's readers, writers, verifier and interpreter, in one binary.

mod interp;
mod text;
