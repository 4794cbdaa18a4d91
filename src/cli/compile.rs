//! `hemi compile`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use hemi::{Compiler, Error, Module};

use crate::Result;
use crate::settings::{Input, RemarkFormat, Settings};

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
    /// The target's own output: an ELF object, a WebAssembly module or, for an output named *.o, object, or source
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
    if let Some(name) =
        settings.print_only.iter().find(|name| !module.function_names().any(|known| known == *name))
    {
        return Err(Error::new(format!("the input defines no function `{}`", name.escape_debug())).into());
    }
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

pub fn check_differs(input: &Path, output: &Path) -> Result<()> {
    match input.is_file() && input.canonicalize().ok() == output.canonicalize().ok() {
        true => {
            Err(crate::Failure::Usage(format!("the output would replace the input, {}", input.display())))
        }
        false => Ok(()),
    }
}

/// Writes to a file, or to standard output for `-`.
pub fn write_output(output: &Path, bytes: &[u8]) -> Result<ExitCode> {
    if output == Path::new("-") {
        return crate::print(bytes);
    }
    write_file(output, bytes)?;
    Ok(ExitCode::SUCCESS)
}

fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let failure = |error: io::Error| {
        Error::at(&path.display().to_string(), 0, 0, format!("cannot write the file: {}", error.kind()))
    };
    Ok(replace_file(path, bytes).map_err(failure)?)
}

/// Writes a file whole, or leaves it as it was. A link is followed, and a device is written in place.
fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let existing = std::fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
        return std::fs::write(path, bytes);
    }
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // Unlike a plain temporary file, this one gets the usual permissions.
    let mut draft =
        tempfile::Builder::new().prefix(".hemi").make_in(folder, |draft| std::fs::File::create_new(draft))?;
    if let Some(existing) = existing {
        draft.as_file().set_permissions(existing.permissions())?;
    }
    draft.write_all(bytes)?;
    draft.persist(path).map(drop).map_err(|failure| failure.error)
}
