//! Tests of the IR's readers, writers, verifier and interpreter, in one binary.

mod bitcode;
mod interp;
mod text;
mod verify;
