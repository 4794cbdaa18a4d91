//! Writes the kernels for f32, f16 and bf16 as an object file for this machine, for use from C.

use std::process::ExitCode;

use hemi::{Compiler, Module, Options, Target, Type};

fn write_object(path: &std::ffi::OsStr) -> Result<(), Box<dyn std::error::Error>> {
    let mut module = Module::new();
    for element in [Type::F32, Type::F16, Type::BF16] {
        hemi_normalization::kernels::build(&mut module, element)?;
    }
    let object = Compiler::new(Target::host(), Options::default()).object(module)?;
    std::fs::write(path, object).map_err(|error| format!("cannot write {}: {error}", path.display()).into())
}

fn main() -> ExitCode {
    match &std::env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [path] if !path.as_encoded_bytes().starts_with(b"-") => write_object(path).map_or_else(
            |error| {
                eprintln!("{error}");
                ExitCode::FAILURE
            },
            |()| ExitCode::SUCCESS,
        ),
        _ => {
            eprintln!("usage: hemi-normalization OUTPUT.o");
            ExitCode::from(2)
        }
    }
}
