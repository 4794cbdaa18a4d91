//! One test file: IR, with directives in its comments. `docs/testing.md` describes them.
//!
//! A `run:` is made on the interpreter, which is the reference. Then, for each level and CPU, it is made
//! on the interpreter after optimization, and natively. The native run must match the optimized IR bit for
//! bit. That must match the reference too, unless float flags let it differ: then the call is made once
//! more with its floats cut to a few bits, where nearly every step is exact, and the two must be near.

use std::path::Path;
use std::time::Duration;

use clap::{Args, FromArgMatches};
use hemi::{
    Argument, Call, Compiler, Datum, Error, Executor, Interpreter, Level, Module, Options, Outcome, Result,
    Target,
};

use crate::compile::{Emit, Product};
use crate::settings::{Contraction, Settings};

/// The CPU of `check:` lines that name none. It is not the host, so that they hold on every machine.
const CHECKED_CPU: &str = "x86-64-v3";
const MATCHERS: [&str; 6] = ["check", "nextln", "sameln", "unordered", "not", "regex"];
const OTHER_DIRECTIVES: [&str; 6] = ["run", "compile", "options", "cpu", "error", "targets"];

pub enum Progress<'a> {
    /// What is about to be done.
    Step(&'a str),
    /// Why some code is only interpreted.
    Skipped(&'a str),
    /// The file has nothing to run on the target that was asked for.
    ForOtherTargets,
}

#[derive(Clone, Copy)]
struct Directive<'a> {
    file: &'a str,
    line: u32,
    name: &'a str,
    text: &'a str,
}

impl Directive<'_> {
    fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::at(self.file, self.line, 0, message.to_string())
    }
}

/// One call, with what is known of its outcome.
struct Case<'a> {
    directive: Directive<'a>,
    text: String,
    call: Call,
    stated: Option<Outcome>,
    reference: Outcome,
    likeness: Likeness,
    /// Whether the target's f32 arithmetic has no subnormals.
    flushes: bool,
}

/// How optimized code must compare with the reference.
#[derive(Clone, Copy)]
enum Likeness {
    Same,
    Near,
    Free,
}

pub fn run(path: &Path, settings: &Settings, tell: &mut dyn FnMut(Progress<'_>)) -> Result<()> {
    let file = path.display().to_string();
    let bytes = std::fs::read(path)
        .map_err(|error| Error::at(&file, 0, 0, format!("cannot read the file: {error}")))?;
    let mut source = String::from_utf8_lossy(&bytes);
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("clif")) {
        source = hemi_import::clif::test_directives(&file, &source)?.into();
    }
    let directives = directives(&file, &source);
    let named = |name| directives.iter().filter(move |directive| directive.name == name);
    let asked_target = settings.target.as_ref();
    let settings = with_file_options(settings, &directives)?;

    // With `--target`, only the calls are made: the other directives are about the file's own target.
    let only_calls = asked_target.is_some();
    let module = Module::from_bytes(&file, &bytes);
    if let Some(asked) = asked_target
        && (settings.target.as_ref() != Some(asked)
            || !applies(asked, settings.cpu.as_deref(), &directives, &module))
    {
        tell(Progress::ForOtherTargets);
        return Ok(());
    }
    if let Some(expected) = named("error").next() {
        return match module.and_then(|module| settings.compiler(&module)?.object(module)) {
            Err(error) if error.line == expected.line && error.message.contains(expected.text) => Ok(()),
            Err(error) => Err(expected.error(format!("expected another error on this line, not: {error}"))),
            Ok(_) => Err(expected.error("expected an error, but the file compiles")),
        };
    }
    let module = module?;
    let checks = if only_calls { 0 } else { check_output(&module, &directives, &settings, tell)? };
    // Options such as `--simulate` change what the reference computes too.
    let prepared = settings.compiler(&module)?.prepare(module.clone())?;
    let mut cases = Vec::new();
    for directive in named("run") {
        add_cases(&prepared, directive, &settings, &mut cases, tell)?;
    }
    if checks == 0 && named("run").next().is_none() {
        return Err(Error::at(&file, 0, 0, "the file has no `run:`, `check:` or `error:` line"));
    }
    if !cases.is_empty() {
        run_everywhere(&module, &cases, &settings, &targets(&module, &settings, named("cpu"))?, tell)?;
    }
    Ok(())
}

/// Whether a file has calls to make on a target. `targets:` lists the ones that it is for, or those
/// that it is not for, each after a `-`. A name stands for every target that starts with it, or is a CPU's.
fn applies(target: &str, cpu: Option<&str>, directives: &[Directive<'_>], module: &Result<Module>) -> bool {
    let has = |name| directives.iter().any(|directive| directive.name == name);
    let names = directives.iter().filter(|directive| directive.name == "targets");
    let (excluded, listed): (Vec<&str>, Vec<&str>) =
        names.flat_map(|directive| directive.text.split_whitespace()).partition(|name| name.starts_with('-'));
    let is_made_for_another = |module: &Module| {
        let options = Options::default().level(Level::O0);
        Target::new(target)
            .is_ok_and(|target| Compiler::new(target, options).optimize(module.clone()).is_err())
    };
    let is_meant = |name: &str| target.starts_with(name) || cpu == Some(name);
    has("run")
        && !has("error")
        && !module.as_ref().is_ok_and(is_made_for_another)
        && !excluded.iter().any(|name| is_meant(&name[1..]))
        && (listed.is_empty() || listed.iter().any(|name| is_meant(name)))
}

fn directives<'a>(file: &'a str, source: &'a str) -> Vec<Directive<'a>> {
    let directive = |(text, line): (&'a str, u32)| {
        let mut comments = text.match_indices(';').filter_map(|(start, _)| text[start + 1..].split_once(':'));
        let is_known = |name: &str| MATCHERS.contains(&name) || OTHER_DIRECTIVES.contains(&name);
        let (name, text) = comments.find(|(name, _)| is_known(name.trim_start()))?;
        Some(Directive { file, line, name: name.trim_start(), text: text.trim() })
    };
    source.lines().zip(1..).filter_map(directive).collect()
}

/// What follows each directive of one name.
pub fn texts_of(name: &str, source: &str) -> Vec<String> {
    let named = directives("", source).into_iter().filter(|directive| directive.name == name);
    named.map(|directive| directive.text.to_owned()).collect()
}

/// Each call that a file makes, without what it says of the outcome.
pub fn calls_of(source: &str) -> Vec<String> {
    let calls = |text: String| {
        let (template, variable, values) = expand_sweep(&text).unwrap_or_default();
        let call =
            ["==", "!=", " faults"].iter().fold(template, |call, end| call.split(end).next().unwrap_or(call));
        values.into_iter().map(|value| substitute(call.trim(), variable, value)).collect::<Vec<_>>()
    };
    texts_of("run", source).into_iter().flat_map(calls).collect()
}

/// The settings that a file is tested with.
pub fn settings_of(source: &str, settings: &Settings) -> Result<Settings> {
    with_file_options(settings, &directives("", source))
}

fn with_file_options(settings: &Settings, directives: &[Directive<'_>]) -> Result<Settings> {
    let first = Settings { verify_each: true, ..settings.clone() };
    let mut options = directives.iter().filter(|directive| directive.name == "options");
    options.try_fold(first, |settings, directive| Ok(with_options(&settings, directive)?.0))
}

/// The settings with a directive's options on top.
fn with_options(settings: &Settings, directive: &Directive<'_>) -> Result<(Settings, Product)> {
    let malformed = |error: clap::Error| {
        directive.error(error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: "))
    };
    let parser = Product::augment_args(Settings::augment_args(clap::Command::new("").no_binary_name(true)));
    let matches = parser.try_get_matches_from(directive.text.split_whitespace()).map_err(malformed)?;
    let mut settings = settings.clone();
    let switches = (settings.verify_each, settings.time_passes, settings.fast_math);
    settings.update_from_arg_matches(&matches).map_err(malformed)?;
    (settings.verify_each, settings.time_passes) = (switches.0, switches.1);
    settings.fast_math |= switches.2;
    Ok((settings, Product::from_arg_matches(&matches).map_err(malformed)?))
}

/// Matches each `compile:` line's output against the lines after it. Returns how many there are.
fn check_output(
    module: &Module,
    directives: &[Directive<'_>],
    settings: &Settings,
    tell: &mut dyn FnMut(Progress<'_>),
) -> Result<usize> {
    let relevant: Vec<_> = directives
        .iter()
        .filter(|directive| directive.name == "compile" || MATCHERS.contains(&directive.name))
        .collect();
    for section in relevant.chunk_by(|_, next| next.name != "compile") {
        let first = section[0];
        let header = Directive { text: if first.name == "compile" { first.text } else { "" }, ..*first };
        tell(Progress::Step(&format!("line {}: compiling for its checks", header.line)));
        let (mut settings, mut product) = with_options(settings, &header)?;
        if settings.target.is_none() {
            settings.cpu.get_or_insert_with(|| CHECKED_CPU.to_owned());
        }
        product.emit.get_or_insert(Emit::Ir);
        let mut compiler = settings.compiler(module).map_err(|error| header.error(error))?;
        let output = product.make(&settings, &mut compiler, module.clone())?;
        let output =
            settings.show(compiler.take_report(), Duration::ZERO) + &String::from_utf8_lossy(&output);

        let mut checker = filecheck::CheckerBuilder::new();
        for matcher in section.iter().filter(|directive| directive.name != "compile") {
            checker
                .directive(&format!("{}: {}", matcher.name, matcher.text))
                .map_err(|error| matcher.error(error))?;
        }
        let checker = checker.finish();
        if checker.is_empty() {
            return Err(header.error("no `check:` line follows"));
        }
        match checker.explain(&output, filecheck::NO_VARIABLES).map_err(|error| header.error(error))? {
            (true, _) => {}
            (false, story) => return Err(header.error(format!("the output does not match:\n{story}"))),
        }
    }
    Ok(relevant.len())
}

/// Expands `CALL [== OUTCOME | != OUTCOME | faults TEXT] [for n in LOW..=HIGH]`, and runs the reference.
fn add_cases<'a>(
    module: &Module,
    directive: &Directive<'a>,
    settings: &Settings,
    cases: &mut Vec<Case<'a>>,
    tell: &mut dyn FnMut(Progress<'_>),
) -> Result<()> {
    let (template, variable, values) = expand_sweep(directive.text)
        .ok_or_else(|| directive.error("expected `for n in 0..=8` or `for n in 1, 2, 4`"))?;
    let flushes = settings.target(module)?.model().flushes_subnormals();
    for value in values {
        let text = substitute(template, variable, value);
        let failure = |error: Error| directive.error(format!("{text}: {error}"));
        tell(Progress::Step(&format!("line {}: {text} on the interpreter", directive.line)));
        let (text_to_run, excluded) =
            text.split_once("!=").map_or((&text[..], None), |(call, other)| (call, Some(other)));
        let (call, stated) =
            text_to_run.split_once("==").map_or((text_to_run, None), |(call, stated)| (call, Some(stated)));
        if let Some((call, cause)) = call.split_once(" faults") {
            match interpret(module, &Call::parse(module, call).map_err(failure)?, flushes) {
                Err(fault) if fault.message.contains(cause.trim()) => continue,
                Err(fault) => return Err(failure(fault)),
                Ok(_) => return Err(failure(Error::new("the call does not fault"))),
            }
        }
        let call = Call::parse(module, call).map_err(failure)?;
        let stated = stated.map(|stated| call.parse_outcome(module, stated)).transpose().map_err(failure)?;
        if let Some(excluded) = excluded {
            let outcomes = call
                .parse_outcome(module, excluded)
                .and_then(|other| Ok((other, interpret(module, &call, flushes)?)));
            if outcomes.map(|(other, found)| other.check_same(&found).is_ok()).map_err(failure)? {
                return Err(failure(Error::new("the call gives just that")));
            }
        }
        let is_strict = module.is_strict(call.function()) && settings.fp_contract != Some(Contraction::Fast);
        let variants = match (is_strict, &stated) {
            (true, _) => vec![(call, Likeness::Same)],
            (false, Some(_)) => vec![(call, Likeness::Near)],
            (false, None) => vec![(with_short_floats(&call), Likeness::Near), (call, Likeness::Free)],
        };
        for (call, likeness) in variants {
            let reference = match likeness {
                Likeness::Free => call.parse_outcome(module, ""),
                _ => interpret(module, &call, flushes),
            };
            let reference = reference.map_err(failure)?;
            stated.iter().try_for_each(|stated| stated.check_same(&reference)).map_err(failure)?;
            cases.push(Case {
                directive: *directive,
                text: text.clone(),
                call,
                stated: stated.clone(),
                reference,
                likeness,
                flushes,
            });
        }
    }
    Ok(())
}

/// The text before ` for `, the variable, and its values.
fn expand_sweep(text: &str) -> Option<(&str, &str, Vec<i64>)> {
    let Some((template, sweep)) = text.rsplit_once(" for ") else { return Some((text, "", vec![0])) };
    let (variable, list) = sweep.split_once(" in ")?;
    let mut values = Vec::new();
    for item in list.split(',') {
        let (low, high) = item.split_once("..=").unwrap_or((item, item));
        let (low, high): (i64, i64) = (low.trim().parse().ok()?, high.trim().parse().ok()?);
        (0..1 << 20).contains(&high.checked_sub(low)?).then(|| values.extend(low..=high))?;
    }
    Some((template, variable.trim(), values))
}

fn substitute(template: &str, variable: &str, value: i64) -> String {
    let ends_word = |character: char| !(character.is_alphanumeric() || "_@".contains(character));
    let replace = |piece: &str| match piece.trim_end_matches(ends_word) {
        word if word == variable && !word.is_empty() => format!("{value}{}", &piece[word.len()..]),
        _ => piece.to_owned(),
    };
    template.split_inclusive(ends_word).map(replace).collect()
}

/// The call with every float rounded to a multiple of 1/4.
fn with_short_floats(call: &Call) -> Call {
    let shorten = |datum: &Datum| match datum.ty().is_float() {
        true => Datum::from_numbers(
            datum.ty(),
            (0..datum.len()).map(|lane| (datum.number(lane) * 4.0).round() / 4.0),
        ),
        false => datum.clone(),
    };
    call.arguments().iter().fold(
        Call::new(call.function()).in_workgroups(call.workgroups()),
        |call, argument| match argument {
            Argument::Value(value) => call.value(shorten(value)),
            Argument::Array(contents) => call.array(shorten(contents)),
            other => call.argument(other.clone()),
        },
    )
}

/// Each call starts from the module's first state.
fn interpret(module: &Module, call: &Call, flushes: bool) -> Result<Outcome> {
    let mut interpreter = Interpreter::new(module)?;
    interpreter.flush_subnormals(flushes);
    Ok(interpreter.run(call)?)
}

/// The generic CPU, this machine's, and those of `cpu:` lines. `--cpu` picks one instead.
fn targets<'a>(
    module: &Module,
    settings: &Settings,
    extra: impl Iterator<Item = &'a Directive<'a>>,
) -> Result<Vec<(String, Target)>> {
    let target = |description: &str| {
        let (cpu, features) = description.split_once(' ').unwrap_or((description, ""));
        let target = Settings { cpu: Some(cpu.to_owned()), ..settings.clone() }.target(module)?;
        Ok((description.to_owned(), target.with_features(features)?))
    };
    match &settings.cpu {
        Some(cpu) => Ok(vec![(cpu.clone(), settings.target(module)?)]),
        None => {
            let has_native =
                Settings { cpu: None, ..settings.clone() }.target(module)?.with_cpu("native").is_ok();
            let usual = ["generic", "native"].into_iter().take(1 + usize::from(has_native));
            // A `cpu:` line may be for another architecture than the one that is tested.
            let is_foreign = |directive: &&Directive<'_>| {
                let name = directive.text.split(' ').next().unwrap_or_default();
                hemi::microarch::Model::find(name).is_ok() && target(name).is_err()
            };
            let extra = extra.filter(|directive| !is_foreign(directive));
            let extra =
                extra.map(|directive| target(directive.text).map_err(|error: Error| directive.error(error)));
            usual.map(target).chain(extra).collect()
        }
    }
}

fn run_everywhere(
    module: &Module,
    cases: &[Case<'_>],
    settings: &Settings,
    targets: &[(String, Target)],
    tell: &mut dyn FnMut(Progress<'_>),
) -> Result<()> {
    // Levels and CPUs often give the same IR, which need not be interpreted again.
    let mut interpreted: Vec<(String, Vec<Outcome>)> = Vec::new();
    if cases.iter().all(|case| !matches!(case.likeness, Likeness::Free)) {
        interpreted.push((module.to_string(), cases.iter().map(|case| case.reference.clone()).collect()));
    }
    for level in settings.level.map_or(0..=2, |level| level..=level) {
        for (cpu, target) in targets {
            let setup = format!("-O{level} for {cpu}");
            tell(Progress::Step(&format!("compiling at {setup}")));
            let mut compiler =
                Compiler::new(target.clone(), Settings { level: Some(level), ..settings.clone() }.options()?);
            let optimized = compiler.optimize(module.clone())?;
            eprint!("{}", settings.show(compiler.take_report(), Duration::ZERO));
            let text = optimized.to_string();
            let index = interpreted.iter().position(|(known, _)| *known == text).unwrap_or(interpreted.len());
            if index == interpreted.len() {
                let outcomes = cases.iter().map(|case| {
                    case.step(&format!("interpreted after {setup}"), tell, || {
                        case.check_optimized(&optimized)
                    })
                });
                interpreted.push((text, outcomes.collect::<Result<_>>()?));
            }
            let expected = &interpreted[index].1;
            if target.check_runs_here().is_ok() {
                run_natively(module, &mut compiler, cases, expected, &setup, tell)?;
                continue;
            }
            match Executor::new(target) {
                Ok(executor) => run_outside(&executor, module, &mut compiler, cases, expected, &setup, tell)?,
                Err(reason) => tell(Progress::Skipped(&reason.message)),
            }
        }
    }
    Ok(())
}

fn run_outside(
    executor: &Executor,
    module: &Module,
    compiler: &mut Compiler,
    cases: &[Case<'_>],
    expected: &[Outcome],
    setup: &str,
    tell: &mut dyn FnMut(Progress<'_>),
) -> Result<()> {
    tell(Progress::Step(&format!("running what was compiled at {setup}")));
    let calls: Vec<Call> = cases.iter().map(|case| case.call.clone()).collect();
    let outcomes = executor.run(compiler, module.clone(), &calls).map_err(|error| at_setup(setup, &error))?;
    cases.iter().zip(expected).zip(outcomes).try_for_each(|((case, expected), outcome)| {
        case.step(&format!("compiled at {setup}"), tell, || expected.check_same(&outcome))
    })
}

fn at_setup(setup: &str, error: &Error) -> Error {
    Error::at(&error.file, error.line, error.column, format!("at {setup}: {}", error.message))
}

fn run_natively(
    module: &Module,
    compiler: &mut Compiler,
    cases: &[Case<'_>],
    expected: &[Outcome],
    setup: &str,
    tell: &mut dyn FnMut(Progress<'_>),
) -> Result<()> {
    let mut jit = compiler.jit(module.clone()).map_err(|error| at_setup(setup, &error))?;
    for (index, (case, expected)) in cases.iter().zip(expected).enumerate() {
        if index > 0 && module.has_variables() {
            jit = compiler.jit(module.clone())?;
        }
        case.step(&format!("compiled at {setup}"), tell, || {
            #[expect(unsafe_code, reason = "it runs generated code")]
            // SAFETY: the interpreter has made the same call without a fault.
            let outcome = unsafe { jit.run(&case.call)? };
            expected.check_same(&outcome)
        })?;
    }
    Ok(())
}

impl Case<'_> {
    fn step<T>(
        &self,
        how: &str,
        tell: &mut dyn FnMut(Progress<'_>),
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        tell(Progress::Step(&format!("line {}: {}, {how}", self.directive.line, self.text)));
        work().map_err(|error| self.directive.error(format!("{}, {how}: {error}", self.text)))
    }

    fn check_optimized(&self, optimized: &Module) -> Result<Outcome> {
        let outcome = interpret(optimized, &self.call, self.flushes)?;
        self.stated.iter().try_for_each(|stated| stated.check_same(&outcome))?;
        match self.likeness {
            Likeness::Same => self.reference.check_same(&outcome)?,
            Likeness::Near => self.reference.check_near(&outcome)?,
            Likeness::Free => {}
        }
        Ok(outcome)
    }
}
