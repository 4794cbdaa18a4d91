//! The shape of the back end's interface. Every entry refuses.
#![allow(dead_code, unsafe_code, clippy::all, clippy::undocumented_unsafe_blocks)]
use hemi_ir::{Diagnostic, Function, Loc, Module, Symbols};
use hemi_microarch::Model;
#[path = "../jit/src/guarded.rs"]
mod guarded;
pub use guarded::GuardedBuffer;
#[derive(Default)]
pub struct Options {
    pub schedule: bool,
    pub align_loops: bool,
    pub interposable: bool,
    pub remarks: bool,
}
pub struct Remark {
    pub pass: &'static str,
    pub loc: Loc,
    pub applied: bool,
    pub message: String,
}
pub struct CompiledFunction {
    pub remarks: Vec<Remark>,
}
pub struct Error {
    pub loc: Loc,
    pub message: String,
}
pub struct Image;
const NONE: &str = "this build has no back end";
pub fn compile_function(
    _: &Function,
    _: &Symbols,
    _: &Model,
    _: &Options,
) -> Result<CompiledFunction, Error> {
    Err(Error { loc: Loc::UNKNOWN, message: NONE.into() })
}
pub fn write_object(_: &Module, _: &[CompiledFunction], _: &Model) -> Result<Vec<u8>, Diagnostic> {
    Err(Diagnostic::new(NONE))
}
pub fn write_listing(_: &Module, _: &[CompiledFunction], _: &Model) -> Result<String, Diagnostic> {
    Err(Diagnostic::new(NONE))
}
impl Image {
    pub fn load(
        _: &Module,
        _: &[CompiledFunction],
        _: &Model,
        _: &dyn Fn(&str) -> Option<*const u8>,
    ) -> Result<Image, Diagnostic> {
        Err(Diagnostic::new(NONE))
    }
    pub fn address(&self, _: &str) -> Option<*const u8> {
        None
    }
    pub unsafe fn call(&self, _: &str, _: &[u64]) -> Option<u64> {
        None
    }
}
