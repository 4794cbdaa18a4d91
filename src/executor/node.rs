//! Runs WebAssembly and JavaScript in Node.

use std::process::Command;

use hemi_microarch::Arch;

use super::memory::{self, Layout, Step};
use super::{Failure, Platform, Scratch, run_tool};
use crate::{Compiler, Error, Module};

/// Where frames and arrays start, above the stack and the data.
const BASE: u64 = 1 << 26;

pub(super) struct Node {
    /// The program, and its options.
    pub(super) tool: Vec<String>,
}

impl Platform for Node {
    fn layout(&self) -> Layout {
        Layout::Dense { base: BASE }
    }

    fn run(&self, compiler: &mut Compiler, module: Module, steps: &mut [Step]) -> Result<(), Failure> {
        let scratch = Scratch::new()?;
        let program = match compiler.target().arch() {
            Arch::Js => scratch.write("module.mjs", compiler.object(module)?)?,
            _ => scratch.write("module.wasm", compiler.wasm_module(module)?)?,
        };
        let (host, image) = (
            scratch.write("host.mjs", include_str!("host.mjs"))?,
            scratch.write("image", memory::image(steps))?,
        );
        run_tool(
            Command::new(&self.tool[0])
                .args(&self.tool[1..])
                .args([&host, &program, &image])
                .arg(BASE.to_string()),
        )?;
        let image = std::fs::read(image)
            .map_err(|error| Error::new(format!("cannot read what the run left: {error}")))?;
        Ok(memory::read_image(steps, &image)?)
    }
}
