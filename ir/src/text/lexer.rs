//! Tokens, and a cursor over them. A line ends a statement, except inside brackets or after a comma.

use std::borrow::Cow;
use std::str::FromStr;

use crate::{Align, Diagnostic, Type};

pub(super) type Result<T> = std::result::Result<T, Diagnostic>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    /// Anything that starts with a digit or a minus sign.
    Number,
    String,
    Value,
    Symbol,
    Slot,
    Punctuation,
    Newline,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    /// As written, with any sigil and quotes.
    pub text: &'a str,
    pub line: u32,
    pub column: u32,
}

pub(super) struct Tokens<'a> {
    pub file: &'a str,
    /// The index of the next token. The last token is `End`, and is never passed.
    pub position: usize,
    tokens: Vec<Token<'a>>,
}

pub(super) fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.')
}

/// The kind and length of the token that `rest` starts with.
fn scan(rest: &str) -> std::result::Result<(Kind, usize), String> {
    let bytes = rest.as_bytes();
    let name_end = |from: usize| from + bytes[from..].iter().take_while(|&&byte| is_name_byte(byte)).count();
    let string_end = |from: usize| {
        let mut end = from + 1;
        loop {
            match bytes.get(end) {
                Some(b'"') => return Ok(end + 1),
                None | Some(b'\n' | b'\r') => return Err("this string has no closing quote".to_owned()),
                Some(b'\\') if matches!(bytes.get(end + 1), Some(b'"' | b'\\')) => end += 2,
                Some(_) => end += 1,
            }
        }
    };
    let named = |kind| match bytes.get(1) {
        Some(b'"') => Ok((kind, string_end(1)?)),
        Some(&byte) if is_name_byte(byte) || !byte.is_ascii() => Ok((kind, name_end(1))),
        _ => Err(format!("expected a name after `{}`", &rest[..1])),
    };
    match bytes[0] {
        b'%' => named(Kind::Value),
        b'@' => named(Kind::Symbol),
        b'$' => named(Kind::Slot),
        b'"' => Ok((Kind::String, string_end(0)?)),
        b'-' if rest.starts_with("->") => Ok((Kind::Punctuation, 2)),
        b'.' if rest.starts_with("...") => Ok((Kind::Punctuation, 3)),
        b'-' if !bytes.get(1).is_some_and(u8::is_ascii_alphanumeric) => Ok((Kind::Punctuation, 1)),
        b'-' | b'0'..=b'9' => {
            let end = name_end(1);
            let signed_exponent = matches!(bytes[end - 1..], [b'e' | b'E', b'+' | b'-', ..]);
            Ok((Kind::Number, if signed_exponent { name_end(end + 1) } else { end }))
        }
        b'a'..=b'z' | b'A'..=b'Z' | b'_' => Ok((Kind::Word, name_end(1))),
        b'(' | b')' | b'[' | b']' | b'{' | b'}' | b',' | b':' | b'=' | b'+' => Ok((Kind::Punctuation, 1)),
        _ => match rest.chars().next().unwrap_or_default() {
            letter if letter.is_alphanumeric() => {
                Err(format!("a name with {letter:?} needs quotes around it"))
            }
            other => Err(format!("unexpected character {other:?}")),
        },
    }
}

impl<'a> Tokens<'a> {
    /// Splits `source` into tokens, and reads the version if it states one.
    pub fn new(file: &'a str, source: &'a str) -> Result<Tokens<'a>> {
        let mut this = Tokens { file, position: 0, tokens: Vec::with_capacity(source.len() / 4) };
        let scanned = this.scan_all(source.strip_prefix('\u{feff}').unwrap_or(source));
        // A newer file may hold tokens that are unknown here, so its version is the better complaint.
        if let [Token { text: "hemi", .. }, version, ..] = this.tokens[..]
            && version.text.parse::<u64>().is_ok_and(|version| version > super::VERSION.into())
        {
            let (found, known) = (version.text, super::VERSION);
            let message = format!("this is version {found} of the IR text; this release reads up to {known}");
            return Err(this.error(version, message));
        }
        scanned.map(|()| this)
    }

    fn scan_all(&mut self, mut rest: &'a str) -> Result<()> {
        let (mut line, mut column, mut depth) = (1u32, 1u32, 0usize);
        while let Some(&first) = rest.as_bytes().first() {
            let length = match first {
                b' ' | b'\t' => 1,
                b'\r' if rest.starts_with("\r\n") => 1,
                b';' => rest.find(['\n', '\r']).unwrap_or(rest.len()),
                b'\n' | b'\r' => {
                    if depth == 0 && self.tokens.last().is_some_and(|last| !matches!(last.text, "," | "\n")) {
                        self.tokens.push(Token { kind: Kind::Newline, text: "\n", line, column });
                    }
                    (line, column) = (line.saturating_add(1), 0);
                    1
                }
                _ => {
                    let (kind, length) =
                        scan(rest).map_err(|message| Diagnostic::at(self.file, line, column, message))?;
                    match first {
                        b'(' | b'[' => depth += 1,
                        b')' | b']' => depth = depth.saturating_sub(1),
                        _ => {}
                    }
                    self.tokens.push(Token { kind, text: &rest[..length], line, column });
                    length
                }
            };
            column = column.saturating_add(rest[..length].chars().count() as u32);
            rest = &rest[length..];
        }
        self.tokens.push(Token { kind: Kind::End, text: "", line, column });
        Ok(())
    }

    pub fn peek(&self) -> Token<'a> {
        self.tokens[self.position]
    }

    /// The tokens from here to the end of the line.
    pub fn rest_of_line(&self) -> &[Token<'a>] {
        let rest = &self.tokens[self.position..];
        &rest[..rest.iter().take_while(|token| !matches!(token.kind, Kind::Newline | Kind::End)).count()]
    }

    pub fn next(&mut self) -> Token<'a> {
        let token = self.peek();
        self.position += usize::from(token.kind != Kind::End);
        token
    }

    /// Takes the next token if it is this word or punctuation.
    pub fn eat(&mut self, text: &str) -> bool {
        self.eat_with(|next| (next == text).then_some(())).is_some()
    }

    /// Takes the next token if `meaning` knows it.
    pub fn eat_with<T>(&mut self, meaning: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        let found = meaning(self.peek().text)?;
        self.next();
        Some(found)
    }

    pub fn error(&self, token: Token, message: impl Into<String>) -> Diagnostic {
        Diagnostic::at(self.file, token.line, token.column, message)
    }

    /// The error for a next token that is not what the grammar wants.
    pub fn expected(&self, what: &str) -> Diagnostic {
        let token = self.peek();
        let found = match token.kind {
            Kind::Newline => "the end of the line".to_owned(),
            Kind::End => "the end of the file".to_owned(),
            _ => token.to_string(),
        };
        self.error(token, format!("expected {what}, found {found}"))
    }

    pub fn expect(&mut self, kind: Kind, what: &str) -> Result<Token<'a>> {
        if self.peek().kind == kind { Ok(self.next()) } else { Err(self.expected(what)) }
    }

    pub fn require(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub fn end_of_line(&mut self) -> Result<()> {
        if self.peek().kind == Kind::End || self.eat("\n") {
            return Ok(());
        }
        Err(self.expected("the end of the line"))
    }

    pub fn number<T: FromStr>(&mut self, what: &str) -> Result<T> {
        self.eat_with(|text| text.parse().ok()).ok_or_else(|| self.expected(what))
    }

    pub fn ty(&mut self) -> Result<Type> {
        self.eat_with(Type::from_name).ok_or_else(|| self.expected("a type"))
    }

    pub fn align(&mut self) -> Result<Align> {
        let align = self.eat_with(|text| Align::new(text.parse().ok()?));
        align.ok_or_else(|| self.expected("an alignment: a power of two, at most 2^29"))
    }

    /// Reads items with commas between them, up to and including `close`.
    pub fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") && self.peek().text != close {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    /// The bytes of a string, or of a name without its sigil.
    pub fn bytes(&self, token: Token<'a>) -> Result<Cow<'a, [u8]>> {
        let mut rest = match unquoted(token) {
            text if !text.contains('\\') => return Ok(Cow::Borrowed(text.as_bytes())),
            text => text.as_bytes(),
        };
        let digit = |byte: u8| char::from(byte).to_digit(16).map(|digit| digit as u8);
        let mut bytes = Vec::with_capacity(rest.len());
        while !rest.is_empty() {
            let (byte, length) = match *rest {
                [b'\\', escaped @ (b'"' | b'\\'), ..] => (escaped, 2),
                [b'\\', b'n', ..] => (b'\n', 2),
                [b'\\', b't', ..] => (b'\t', 2),
                [b'\\', high, low, ..] if let (Some(high), Some(low)) = (digit(high), digit(low)) => {
                    (high << 4 | low, 3)
                }
                [b'\\', ..] => {
                    return Err(
                        self.error(token, r#"the escapes are \n, \t, \", \\, and \ with two hex digits"#)
                    );
                }
                _ => (rest[0], 1),
            };
            bytes.push(byte);
            rest = &rest[length..];
        }
        Ok(Cow::Owned(bytes))
    }

    /// Like [`Tokens::bytes`], as text.
    pub fn name(&self, token: Token<'a>) -> Result<Cow<'a, str>> {
        match self.bytes(token)? {
            Cow::Borrowed(_) => Ok(Cow::Borrowed(unquoted(token))),
            Cow::Owned(bytes) => String::from_utf8(bytes)
                .map(Cow::Owned)
                .map_err(|_| self.error(token, "a name must be UTF-8")),
        }
    }
}

fn unquoted(token: Token<'_>) -> &str {
    let text = &token.text[usize::from(matches!(token.kind, Kind::Value | Kind::Symbol | Kind::Slot))..];
    text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(text)
}

/// The token for an error message: quoted, short, and free of control characters.
impl std::fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        const LONGEST: usize = 60;
        let shown: String =
            self.text.chars().take(LONGEST).map(|c| if c.is_control() { '?' } else { c }).collect();
        write!(f, "`{shown}{}`", if self.text.chars().nth(LONGEST).is_some() { "..." } else { "" })
    }
}
