//! Compiles generated C for this machine, and runs it as a Linux process.

use std::ffi::OsStr;

use super::linux::{self, Linux};
use super::memory::{Layout, Step};
use super::{Failure, Platform, Scratch};
use crate::{Compiler, Module};

pub(super) struct C {
    /// The C compiler, and its options.
    pub(super) tool: Vec<String>,
}

impl Platform for C {
    fn layout(&self) -> Layout {
        linux::LAYOUT
    }

    fn run(&self, compiler: &mut Compiler, module: Module, steps: &mut [Step]) -> Result<(), Failure> {
        let scratch = Scratch::new()?;
        let source = scratch.write("module.c", compiler.object(module)?)?;
        let inputs: Vec<&OsStr> = self.tool[1..].iter().map(OsStr::new).chain([source.as_os_str()]).collect();
        Linux::on_host(&self.tool[0]).launch(&scratch, &inputs, steps)
    }
}
