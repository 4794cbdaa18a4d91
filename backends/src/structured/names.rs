//! Identifiers for names that may hold anything.

use rustc_hash::{FxHashMap, FxHashSet};

/// The longest part of a name that an identifier keeps.
const LONGEST: usize = 60;

/// The identifiers of one scope.
pub(crate) struct Names<'a> {
    outer: Option<&'a Names<'a>>,
    is_reserved: fn(&str) -> bool,
    taken: FxHashSet<String>,
    /// The last suffix of each stem.
    suffixes: FxHashMap<String, u32>,
}

pub(crate) fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

pub(crate) fn is_identifier(name: &str) -> bool {
    name.bytes().all(is_word_byte) && name.starts_with(|first: char| !first.is_ascii_digit())
}

impl<'a> Names<'a> {
    /// No name that ends in `_` and digits may be reserved, unless it is so by how it starts.
    pub fn new(is_reserved: fn(&str) -> bool) -> Names<'a> {
        Names { outer: None, is_reserved, taken: FxHashSet::default(), suffixes: FxHashMap::default() }
    }

    /// A scope within this one, which hides none of its names.
    pub fn inner(&'a self) -> Names<'a> {
        Names { outer: Some(self), ..Names::new(self.is_reserved) }
    }

    fn is_free(&self, name: &str) -> bool {
        !self.taken.contains(name)
            && self.outer.map_or_else(|| !(self.is_reserved)(name), |outer| outer.is_free(name))
    }

    /// Takes exactly this name, if it is a free identifier.
    pub fn claim(&mut self, name: &str) -> bool {
        is_identifier(name) && self.is_free(name) && self.taken.insert(name.to_owned())
    }

    /// A new identifier that resembles a name.
    pub fn like(&mut self, name: &str) -> String {
        let words =
            name.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut stem = words.collect::<Vec<_>>().join("_");
        stem.truncate(LONGEST);
        if !is_identifier(&stem) || (self.is_reserved)(&format!("{stem}_1")) {
            stem.insert(0, 'v');
        }
        let mut candidate = stem.clone();
        while !self.claim(&candidate) {
            let suffix = self.suffixes.entry(stem.clone()).or_default();
            *suffix += 1;
            candidate = format!("{stem}_{suffix}");
        }
        candidate
    }
}
