//! `hemi compile`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use hemi::{Compiler, Module};

use crate::Result;
use crate::files::{Input, check_differs, write_file, write_output};
use crate::settings::{RemarkFormat, Settings};

#[derive(clap::Args)]
pub struct Arguments {
    /// A .hemi, .hbc, .ll or .clif file, or - for standard input
    input: PathBuf,
    /// The file to write, or - for standard output
    #[arg(short, long)]
    output: PathBuf,
    /// Also write a page that shows each function after each pass
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    product: Product,
    #[command(flatten)]
    settings: Settings,
}

/// What to make of a module.
#[derive(Clone, Copy, Default, clap::Args)]
pub struct Product {
    /// What to write [default: obj]
    #[arg(long, value_name = "KIND")]
    pub emit: Option<Emit>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Emit {
    /// The target's own output: an ELF object, a SPIR-V module, source, or a WebAssembly module (an object, if named *.o)
    Obj,
    /// An assembly listing
    Asm,
    /// The optimized IR, as text
    Ir,
    /// The optimized IR, as bitcode
    Bitcode,
    /// The TypeScript declarations of a JavaScript module
    Dts,
    #[value(skip)]
    WasmModule,
}

impl Product {
    pub fn make(self, settings: &Settings, compiler: &mut Compiler, module: Module) -> hemi::Result<Vec<u8>> {
        Ok(match self.emit.unwrap_or(Emit::Obj) {
            Emit::Obj => compiler.object(module)?,
            Emit::WasmModule => compiler.wasm_module(module)?,
            Emit::Dts => compiler.typescript_declarations(module)?.into_bytes(),
            Emit::Asm => compiler.assembly(module)?.into_bytes(),
            Emit::Bitcode => compiler.optimize(module)?.to_bitcode(),
            Emit::Ir if settings.debug_info => {
                compiler.optimize(module)?.to_string_with_locations().into_bytes()
            }
            Emit::Ir => compiler.optimize(module)?.to_string().into_bytes(),
        })
    }
}

pub fn main(arguments: &Arguments) -> Result<ExitCode> {
    let Arguments { input, output, html, product, settings } = arguments;
    html.iter().chain([output]).try_for_each(|path| check_differs(input, path))?;
    let input = Input::read(input)?;
    settings.check_names(&input.module)?;
    if let Some(path) = html {
        write_page(input.module.clone(), settings, path)?;
    }
    let is_module = product.emit.unwrap_or(Emit::Obj) == Emit::Obj
        && settings.target(&input.module)?.model().arch() == "wasm32"
        && output.extension().is_none_or(|extension| extension != "o");
    compile(
        input,
        settings,
        if is_module { Product { emit: Some(Emit::WasmModule) } } else { *product },
        output,
    )
}

/// Compiles a module with every dump and remark on, for the page alone.
fn write_page(module: Module, settings: &Settings, path: &Path) -> Result<()> {
    let settings =
        Settings { print_after: vec!["all".into()], remarks: Some(RemarkFormat::Text), ..settings.clone() };
    let mut compiler = settings.compiler(&module)?;
    compiler.assembly(module)?;
    write_file(path, compiler.take_report().to_html().as_bytes())
}

pub fn compile(input: Input, settings: &Settings, product: Product, output: &Path) -> Result<ExitCode> {
    let mut compiler = settings.compiler(&input.module)?;
    let bytes = product.make(settings, &mut compiler, input.module);
    eprint!("{}", settings.show(compiler.take_report(), input.time));
    write_output(output, &bytes?)
}
