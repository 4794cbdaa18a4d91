//! Turns `run:` lines into calls, each with the reference: its outcome on the interpreter, before any pass.
//!
//! Float flags let optimized code differ from that. Such a call is made once more with its floats cut to a few bits,
//! where nearly every step is exact, and the two must then be near.

use hemi::{Argument, Call, Datum, Error, Interpreter, Module, Outcome, Result};

use super::Progress;
use super::directives::{Directive, texts_of};
use crate::settings::{Contraction, Settings};

/// How many characters of a call a message shows.
const MOST_SHOWN: usize = 160;

/// One call, with what is known of its outcome.
pub struct Case<'a> {
    directive: Directive<'a>,
    text: String,
    pub call: Call,
    stated: Option<Outcome>,
    pub reference: Outcome,
    pub likeness: Likeness,
    /// Whether the target's f32 arithmetic has no subnormals.
    flushes: bool,
}

/// How optimized code must compare with the reference.
#[derive(Clone, Copy)]
pub enum Likeness {
    Same,
    Near,
    Free,
}

impl Case<'_> {
    pub fn step<T>(
        &self,
        how: &str,
        tell: &mut dyn FnMut(Progress<'_>),
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        tell(Progress::Step(&format!("line {}: {}, {how}", self.directive.line, self.text)));
        work().map_err(|error| self.directive.error(format!("{}, {how}: {error}", self.text)))
    }

    pub fn check_optimized(&self, optimized: &Module) -> Result<Outcome> {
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

/// A call as messages show it. Its arrays may be pages long.
fn abbreviated(call: &str) -> String {
    call.char_indices().nth(MOST_SHOWN).map_or(call.to_owned(), |(end, _)| format!("{}...", &call[..end]))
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

/// Expands `CALL [== OUTCOME | != OUTCOME | faults TEXT] [for n in LOW..=HIGH]`, and runs the reference.
pub fn add_cases<'a>(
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
        let shown = abbreviated(&text);
        let failure = |error: Error| directive.error(format!("{shown}: {error}"));
        tell(Progress::Step(&format!("line {}: {shown} on the interpreter", directive.line)));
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
                text: shown.clone(),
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
