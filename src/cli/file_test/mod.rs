//! One test file: IR, with directives in its comments. `docs/testing.md` describes them.
//!
//! `directives` finds them, and this file chooses what applies to the target. `checks` matches the compiler's output,
//! `cases` makes each call on the interpreter, and `compiled` makes it again at each level and on each CPU.

mod cases;
mod checks;
mod compiled;
mod directives;

use std::path::Path;

use cases::add_cases;
pub use cases::calls_of;
use checks::check_output;
use compiled::run_everywhere;
use directives::{Directive, directives, with_file_options};
pub use directives::{settings_of, texts_of};
use hemi::{Compiler, Error, Level, Module, Options, Result, Target};

use crate::settings::Settings;

pub enum Progress<'a> {
    /// What is about to be done.
    Step(&'a str),
    /// Why some code is only interpreted.
    Skipped(&'a str),
    /// The file has nothing to run on the target that was asked for.
    ForOtherTargets,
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
