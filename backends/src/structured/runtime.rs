//! The helpers that generated source carries with it: only those that it uses.
//!
//! A runtime is a file of pieces. Each starts with a line `//@ NAME...` that lists what it defines, and may
//! use the pieces before it. What comes before the first piece is the file's own header.

use rustc_hash::FxHashSet;

use super::names::is_word_byte;

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !u8::try_from(letter).is_ok_and(is_word_byte)).filter(|word| !word.is_empty())
}

fn pieces(runtime: &str) -> impl DoubleEndedIterator<Item = (&str, &str)> {
    let pieces: Vec<_> = runtime.split("//@ ").skip(1).filter_map(|piece| piece.split_once('\n')).collect();
    pieces.into_iter()
}

/// The names that a runtime defines.
pub(crate) fn names(runtime: &str) -> impl Iterator<Item = &str> {
    pieces(runtime).flat_map(|(names, _)| words(names))
}

/// The pieces that `code` needs, in their order.
pub(crate) fn needed_by<'a>(runtime: &'a str, code: &'a str) -> String {
    let mut mentioned: FxHashSet<&str> = words(code).collect();
    let mut needed = Vec::new();
    for (names, piece) in pieces(runtime).rev() {
        if words(names).any(|name| mentioned.contains(name)) {
            let lines = piece.lines().filter(|line| !line.trim_start().starts_with(['/', '*']));
            mentioned.extend(lines.flat_map(words));
            needed.push(format!("{}\n\n", piece.trim_end()));
        }
    }
    needed.into_iter().rev().collect()
}
