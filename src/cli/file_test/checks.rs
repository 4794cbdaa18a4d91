//! `compile:` and `check:` lines: what the compiler prints must match patterns.

use std::time::Duration;

use hemi::{Module, Result};

use super::Progress;
use super::directives::{Directive, MATCHERS, with_options};
use crate::compile::Emit;
use crate::settings::Settings;

/// The CPU of `check:` lines that name none. It is not the host, so that they hold on every machine.
const CHECKED_CPU: &str = "x86-64-v3";

/// Matches each `compile:` line's output against the lines after it. Returns how many there are.
pub fn check_output(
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
