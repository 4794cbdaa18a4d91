//! `hemi run`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use hemi::{Call, Error, Interpreter, Module, Outcome};

use crate::files::Input;
use crate::settings::Settings;
use crate::{Failure, Result};

#[derive(clap::Args)]
pub struct Arguments {
    /// A .hemi, .hbc, .ll or .clif file, or - for standard input
    input: PathBuf,
    /// The function to call
    #[arg(long, value_name = "NAME", default_value = "main")]
    entry: String,
    /// Use the interpreter, which reports a stray access with its place. It runs the IR as written, unless -O is given
    #[arg(long)]
    interpret: bool,
    /// Report the first overflow, flush to zero and NaN
    #[arg(long, requires = "interpret")]
    watch_floats: bool,
    /// Strings for `main`. For another entry, literals such as 1.5, or arrays such as 'f16{1, 2}'
    #[arg(last = true, value_name = "ARGS")]
    values: Vec<OsString>,
    #[command(flatten)]
    settings: Settings,
}

pub fn main(arguments: &Arguments) -> Result<ExitCode> {
    let Arguments { entry, values, .. } = arguments;
    let Input { mut module, time } = Input::read(&arguments.input)?;
    if !module.function_names().any(|name| name == entry) {
        let names = module.function_names().take(20).collect::<Vec<_>>().join(", ");
        let message = format!("there is no function @{entry}: name one with --entry ({names})");
        return Err(Error::at(&arguments.input.display().to_string(), 0, 0, message).into());
    }
    let call = if entry == "main" { None } else { Some(parse_call(&module, entry, values)?) };
    let strings: Vec<&[u8]> = [arguments.input.as_os_str()]
        .into_iter()
        .chain(values.iter().map(|value| &**value))
        .map(|string| string.as_encoded_bytes())
        .collect();
    let mut settings = arguments.settings.clone();
    settings.check_names(&module)?;
    // The interpreter also runs what is meant for another architecture.
    if settings.cpu.is_none() && settings.target(&module)?.with_cpu("native").is_ok() {
        settings.cpu = Some("native".to_owned());
    }
    let mut compiler = settings.compiler(&module)?;

    if arguments.interpret {
        module =
            if settings.level.is_some() { compiler.optimize(module)? } else { compiler.prepare(module)? };
        eprint!("{}", settings.show(compiler.take_report(), time));
        let mut interpreter = Interpreter::new(&module)?;
        interpreter.watch_floats(arguments.watch_floats);
        interpreter.flush_subnormals(compiler.target().model().flushes_subnormals());
        let finished = match &call {
            Some(call) => interpreter.run(call).map(|outcome| print_outcome(&outcome)),
            None => interpreter.run_main(entry, &strings).map(|status| Ok(ExitCode::from(status as u8))),
        };
        interpreter.float_events().iter().for_each(|event| eprintln!("{}", event.diagnostic));
        return finished.map_err(Error::from)?;
    }

    let runs_here = compiler.target().check_runs_here();
    runs_here.map_err(|error| Error::new(format!("{error}: try --interpret")))?;
    let jit = compiler.jit(module);
    eprint!("{}", settings.show(compiler.take_report(), time));
    // The program may have left `atexit` handlers, or buffers, that the process uses as it ends.
    let jit = std::mem::ManuallyDrop::new(jit?);
    #[expect(unsafe_code, reason = "it runs generated code")]
    // SAFETY: the user asked to run this program, and the process does nothing else.
    unsafe {
        match &call {
            Some(call) => print_outcome(&jit.run(call)?),
            None => Ok(ExitCode::from(jit.run_main(entry, &strings)? as u8)),
        }
    }
}

fn parse_call(module: &Module, entry: &str, values: &[OsString]) -> Result<Call> {
    let list = values.iter().map(|value| value.to_string_lossy()).collect::<Vec<_>>().join(", ");
    Call::parse(module, &format!("@{entry}({list})")).map_err(|error| Failure::Usage(error.message))
}

/// One line for each result, then one for each array.
fn print_outcome(outcome: &Outcome) -> Result<ExitCode> {
    let results = outcome.results.iter().map(|result| format!("{result}\n"));
    let arrays = outcome
        .arrays
        .iter()
        .map(|array| format!("{}{{{}}}\n", array.ty(), array.to_string().trim_matches(['[', ']'])));
    crate::print(results.chain(arrays).collect::<String>().as_bytes())
}
