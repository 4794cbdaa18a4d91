//! Finds the directives in a file's comments, and reads those that hold options.

use clap::{Args, FromArgMatches};
use hemi::{Error, Result};

use crate::compile::Product;
use crate::settings::Settings;

pub const MATCHERS: [&str; 6] = ["check", "nextln", "sameln", "unordered", "not", "regex"];
const OTHER_DIRECTIVES: [&str; 6] = ["run", "compile", "options", "cpu", "error", "targets"];

#[derive(Clone, Copy)]
pub struct Directive<'a> {
    pub file: &'a str,
    pub line: u32,
    pub name: &'a str,
    pub text: &'a str,
}

impl Directive<'_> {
    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::at(self.file, self.line, 0, message.to_string())
    }
}

pub fn directives<'a>(file: &'a str, source: &'a str) -> Vec<Directive<'a>> {
    let directive = |(text, line): (&'a str, u32)| {
        let mut comments = text.match_indices(';').filter_map(|(start, _)| text[start + 1..].split_once(':'));
        let is_known = |name: &str| MATCHERS.contains(&name) || OTHER_DIRECTIVES.contains(&name);
        let (name, text) = comments.find(|(name, _)| is_known(name.trim_start()))?;
        Some(Directive { file, line, name: name.trim_start(), text: text.trim() })
    };
    // Like the readers, it takes carriage returns for the ends of lines if there are no line feeds.
    source.split(if source.contains('\n') { '\n' } else { '\r' }).zip(1..).filter_map(directive).collect()
}

/// What follows each directive of one name.
pub fn texts_of(name: &str, source: &str) -> Vec<String> {
    let named = directives("", source).into_iter().filter(|directive| directive.name == name);
    named.map(|directive| directive.text.to_owned()).collect()
}

/// The settings that a file is tested with.
pub fn settings_of(source: &str, settings: &Settings) -> Result<Settings> {
    with_file_options(settings, &directives("", source))
}

pub fn with_file_options(settings: &Settings, directives: &[Directive<'_>]) -> Result<Settings> {
    let first = Settings { verify_each: true, ..settings.clone() };
    let mut options = directives.iter().filter(|directive| directive.name == "options");
    options.try_fold(first, |settings, directive| Ok(with_options(&settings, directive)?.0))
}

/// The settings with a directive's options on top.
pub fn with_options(settings: &Settings, directive: &Directive<'_>) -> Result<(Settings, Product)> {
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
