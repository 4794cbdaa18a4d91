//! `hemi reduce`: shrinks an input on which hemi fails, and names the first pass that changes its result.
//!
//! It is delta debugging (Zeller and Hildebrandt, 2002) over the [`edits`] of the IR. Each candidate is tested as
//! `hemi test` does it, in a process of its own, and is kept if it fails at the same step in the same way.

mod edits;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use hemi::{Call, Compiler, Error, Interpreter, Module, Outcome};

use crate::Result;
use crate::file_test::{self, Progress};
use crate::settings::Settings;
use crate::test::{self, Failed};
use edits::Edits;

#[derive(clap::Args)]
pub struct Arguments {
    /// A test file whose `run:` line fails, or any input that does not compile
    input: PathBuf,
    /// Where to write the smallest file that fails in the same way, or - for standard output
    #[arg(short = 'o', value_name = "OUTPUT", default_value = "-")]
    output: PathBuf,
    /// Count a run that takes longer as a hang
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    timeout: u64,
    #[command(flatten)]
    settings: Settings,
}

struct Reducer {
    file: PathBuf,
    /// The directives that follow the IR.
    directives: String,
    /// The call that fails, and fuel enough for it.
    call: Option<(String, u64)>,
    flushes: bool,
    symptom: String,
}

pub fn main(arguments: &Arguments) -> Result<ExitCode> {
    let Arguments { input, settings, .. } = arguments;
    if let Some(file) = test::file_of_child() {
        return test::child(arguments.timeout, |tell| try_file(&file, settings, tell));
    }
    crate::files::check_differs(input, &arguments.output)?;
    let (module, name) = (Module::read(input)?, input.display().to_string());
    let flushes = settings.compiler(&module)?.target().model().flushes_subnormals();
    let refusal = |message: String| Error::at(&name, 0, 0, message);
    let Err(failed) = test::run_child(input) else {
        return Err(refusal("it does not fail, so there is nothing to reduce".into()).into());
    };
    let original = std::fs::read(input).map_err(|error| refusal(error.to_string()))?;
    let folder = tempfile::tempdir().map_err(|error| refusal(format!("cannot make a folder: {error}")))?;
    let mut reducer = Reducer {
        file: folder.path().join("reduced.hemi"),
        directives: String::new(),
        call: None,
        flushes,
        symptom: symptom(&failed),
    };
    let mut source = module.to_string();
    if !reducer.choose_directives(&module, &String::from_utf8_lossy(&original), &failed) {
        let story = failed.story.trim_end();
        return Err(
            refusal(format!("it is not the compiler that fails on one of its calls:\n{story}")).into()
        );
    }
    let lines = source.lines().count();
    while reducer.shrink(&mut source) {}

    let whole = format!("{source}{}", reducer.directives);
    eprintln!("{lines} lines of IR became {}, which fail {}", source.lines().count(), reducer.symptom);
    if let Some(verdict) = reducer.blame(&source, settings) {
        eprintln!("{verdict}");
    }
    crate::files::write_output(&arguments.output, whole.as_bytes())
}

/// Makes a file's calls, or compiles it if it has none.
fn try_file(file: &Path, settings: &Settings, tell: &mut dyn FnMut(Progress<'_>)) -> hemi::Result<()> {
    let source = String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned();
    if !file_test::texts_of("run", &source).is_empty() {
        return file_test::run(file, settings, tell);
    }
    let module = Module::read(file)?;
    let settings = file_test::settings_of(&source, settings)?;
    tell(Progress::Step("compiling"));
    settings.compiler(&module)?.object(module).map(drop)
}

/// What stays the same while a failure shrinks: its step without the call, and the place of a panic or the cause
/// of a refusal.
fn symptom(failed: &Failed) -> String {
    let step = failed.step.rsplit(", ").next().unwrap_or_default();
    let first_line = failed.story.lines().find(|line| !line.is_empty()).unwrap_or_default();
    let detail = match (first_line.split_once("panicked at "), first_line.split_once("error: ")) {
        (Some((_, place)), _) => format!("with a panic at {}", place.trim_end_matches(':')),
        (_, Some((_, cause))) if step.starts_with("compiling") => {
            format!("with `{}`", cause.replace(|character: char| character.is_ascii_digit(), ""))
        }
        (_, Some(_)) => "with an error".into(),
        _ => "with a crash or a hang".into(),
    };
    format!("{detail}: {step}")
}

impl Reducer {
    /// Keeps the options, the level and CPU of the failure, and one call that shows it. Says whether there is one.
    fn choose_directives(&mut self, module: &Module, original: &str, failed: &Failed) -> bool {
        let mut options: Vec<String> = file_test::texts_of("options", original);
        let mut cpu = String::new();
        if let Some((level, name)) =
            failed.step.rsplit_once(" -O").and_then(|(_, rest)| rest.split_once(" for "))
        {
            match name.contains(' ') {
                true => cpu = format!("; cpu: {name}\n"),
                false => options.push(format!("--cpu {name}")),
            }
            options.push(format!("-O{level}"));
        }
        let header: String = options.iter().map(|options| format!("; options: {options}\n")).collect();
        let (source, calls) = (module.to_string(), file_test::calls_of(original));
        self.directives = format!("\n{header}{cpu}");
        if calls.is_empty() {
            return self.still_fails(&source);
        }
        let is_named = |call: &String| failed.step.contains(call.as_str());
        let (named, others): (Vec<_>, Vec<_>) = calls.into_iter().partition(is_named);
        named.into_iter().chain(others).any(|call| {
            let mut amounts = (5..17).map(|power| 1 << (2 * power));
            let Some(fuel) = amounts.find(|&fuel| self.interpret(module, &call, fuel).is_some()) else {
                return false;
            };
            self.directives = format!("\n{header}{cpu}; run: {call}\n");
            self.call = Some((call, 4 * fuel));
            self.still_fails(&source)
        })
    }

    fn interpret(&self, module: &Module, call: &str, fuel: u64) -> Option<Outcome> {
        let mut interpreter = Interpreter::new(module).ok()?;
        interpreter.set_fuel(fuel);
        interpreter.flush_subnormals(self.flushes);
        interpreter.run(&Call::parse(module, call).ok()?).ok()
    }

    fn still_fails(&self, source: &str) -> bool {
        // Most edits that break the call show here, without a process or a wait for an endless loop.
        let has_meaning = |(call, fuel): &(String, u64)| {
            Module::parse("reduced", source)
                .is_ok_and(|module| self.interpret(&module, call, *fuel).is_some())
        };
        self.call.as_ref().is_none_or(has_meaning)
            && std::fs::write(&self.file, format!("{source}{}", self.directives)).is_ok()
            && test::run_child(&self.file).is_err_and(|failed| symptom(&failed) == self.symptom)
    }

    /// Tries every kind of edit, in runs of falling length from the end. Says whether one was kept.
    fn shrink(&self, source: &mut String) -> bool {
        let mut has_shrunk = false;
        for kind in edits::KINDS {
            let mut edits = Edits::new(source, kind);
            let mut length = edits.count().next_power_of_two();
            while length > 0 {
                let mut end = edits.count();
                while end > 0 {
                    let start = end.saturating_sub(length);
                    if let Some(smaller) = edits.apply(start..end).filter(|smaller| self.still_fails(smaller))
                    {
                        (edits, has_shrunk) = (Edits::new(&smaller, kind), true);
                        *source = smaller;
                    }
                    end = start.min(edits.count());
                }
                length /= 2;
            }
        }
        has_shrunk
    }

    /// Interprets the call after each pass, and says after which it first differs.
    fn blame(&self, source: &str, settings: &Settings) -> Option<String> {
        // A panic says where it is, and would end this process too.
        let (call, fuel) = self.call.as_ref().filter(|_| self.symptom.starts_with("with an error"))?;
        let settings = file_test::settings_of(&self.directives, settings).ok()?;
        let module = Module::parse("reduced", source).ok()?;
        let mut compiler =
            Compiler::new(settings.target(&module).ok()?, settings.options().ok()?.print_after("all").ok()?);
        let module = compiler.prepare(module).ok()?;
        let (mut current, expected) = (module.to_string(), self.interpret(&module, call, *fuel)?);
        let is_strict = module.function_names().all(|name| module.is_strict(name));
        compiler.object(Module::parse("reduced", source).ok()?).ok()?;
        for dump in compiler.take_report().dumps {
            // The legalizer may change a signature, which leaves the module invalid until the callers follow.
            current = with_function(&current, &dump.text)?;
            let Ok(module) = Module::parse("reduced", &current) else { continue };
            let agrees = |found: Outcome| match is_strict {
                true => expected.check_same(&found).is_ok(),
                false => expected.check_near(&found).is_ok(),
            };
            if Call::parse(&module, call).is_ok()
                && !self.interpret(&module, call, fuel << 12).is_some_and(agrees)
            {
                return Some(format!(
                    "the first pass that changes the result is `{}`, in @{}",
                    dump.pass, dump.function
                ));
            }
        }
        Some("no pass changes the result, so the fault is in the back end".into())
    }
}

/// A module's text with another body for one of its functions.
fn with_function(source: &str, function: &str) -> Option<String> {
    let function = &function[function.find("func @")?..];
    let start = source.find(&function[..=function.find('(')?])?;
    let end = start + source[start..].find("\n}\n")? + "\n}\n".len();
    Some([&source[..start], function, &source[end..]].join(""))
}
