//! The `hemi` command: a thin shell over the library. `docs/cli.md` is its manual.

mod cc;
mod compile;
mod file_test;
mod files;
mod reduce;
mod report;
mod run;
mod settings;
mod test;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use hemi::microarch::Model;

/// A compiler back end with exact narrow floats and a model-driven vectorizer.
#[derive(Parser)]
#[command(name = "hemi", version)]
enum Command {
    /// Compile IR to an object, assembly or optimized IR
    Compile(compile::Arguments),
    /// Compile IR in memory, and call one of its functions
    Run(run::Arguments),
    /// Check the `run:` and `check:` lines of test files
    Test(test::Arguments),
    /// Shrink an input on which hemi fails, and name the pass at fault
    Reduce(reduce::Arguments),
    /// A C compiler for `CC=`: clang's frontend, hemi, and the system linker
    #[command(disable_help_flag = true)]
    Cc {
        /// A C compiler's options and files
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        arguments: Vec<String>,
    },
    /// List the machine models, with this machine's marked
    Cpus,
    /// List the passes
    Passes,
    /// Print a script that completes hemi's arguments in a shell
    Completions { shell: clap_complete::Shell },
}

/// Why the command failed.
enum Failure {
    /// A fault in the input, a refusal, or a failed test.
    Input(hemi::Error),
    /// A wrong call.
    Usage(String),
}

impl From<hemi::Error> for Failure {
    fn from(error: hemi::Error) -> Failure {
        Failure::Input(error)
    }
}

type Result<T> = std::result::Result<T, Failure>;

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Compile(arguments) => compile::main(&arguments),
        Command::Run(arguments) => run::main(&arguments),
        Command::Test(arguments) => test::main(&arguments),
        Command::Reduce(arguments) => reduce::main(&arguments),
        Command::Cc { arguments } => cc::main(&arguments),
        Command::Cpus => print(cpus().as_bytes()),
        Command::Passes => {
            let rows =
                hemi::passes().map(|pass| format!("{:20}-{:?}  {}\n", pass.name, pass.level, pass.summary));
            print(rows.collect::<String>().as_bytes())
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "hemi", &mut script);
            print(&script)
        }
    };
    outcome.unwrap_or_else(|failure| {
        let (error, status) = match failure {
            Failure::Input(error) => (error, 1),
            Failure::Usage(message) => (hemi::Error::new(message), 2),
        };
        let message = format!("error: {}", error.message);
        eprintln!("{}", hemi::Error::at(&error.file, error.line, error.column, message));
        ExitCode::from(status)
    })
}

fn cpus() -> String {
    let host = Model::host();
    let row = |mark, model: &Model| {
        let features = model.features().collect::<Vec<_>>().join(" ");
        format!("{}\n", format!("{mark} {:16}{:9}{features}", model.name(), model.arch()).trim_end())
    };
    let mut models: Vec<Model> = Model::all().collect();
    models.sort_by_key(|model| (model.arch() != host.arch(), model.arch()));
    let rows: String =
        models.iter().map(|model| row(if model.name() == host.name() { '*' } else { ' ' }, model)).collect();
    format!("{rows}\n* `--cpu native` is this model with this machine's features:\n{}", row(' ', &host))
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no failure.
fn print(bytes: &[u8]) -> Result<ExitCode> {
    let mut output = std::io::stdout();
    match output.write_all(bytes).and_then(|()| output.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(hemi::Error::new(format!("cannot write to standard output: {error}")).into())
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}
