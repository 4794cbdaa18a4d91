//! Walks the text. There are no tokens: the parser asks for what it expects, and gets slices.
//!
//! The scanner always rests on a byte that is not a space. A line's end is not a space.

use std::fmt::Display;

use hemi_ir::Diagnostic;

pub type Result<T> = std::result::Result<T, Box<Fault>>;

/// Why the text was refused, and where.
#[derive(Debug)]
pub struct Fault {
    position: Position,
    message: String,
}

impl Fault {
    pub fn into_diagnostic(self, file_name: &str, source: &str) -> Diagnostic {
        let before = &source.as_bytes()[..self.position.offset];
        let line = before.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
        let column = String::from_utf8_lossy(line).chars().count() + 1;
        Diagnostic::at(file_name, self.position.line, column as u32, self.message)
    }
}

/// A place to come back to, or to blame.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    offset: usize,
    pub line: u32,
}

impl Position {
    #[cold]
    pub fn fault(self, message: impl Into<String>) -> Box<Fault> {
        Box::new(Fault { position: self, message: message.into() })
    }

    #[cold]
    pub fn unsupported(self, construct: impl Display) -> Box<Fault> {
        self.fault(format!("{construct} is not supported"))
    }
}

#[derive(Clone, Copy)]
pub struct Scanner<'s> {
    text: &'s str,
    offset: usize,
    line: u32,
}

/// The bytes of keywords, unquoted names and numbers.
const WORD_BYTES: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte < 128 {
        table[byte as usize] =
            byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$' | b'-' | b'+');
        byte += 1;
    }
    table
};

impl<'s> Scanner<'s> {
    pub fn new(text: &'s str) -> Scanner<'s> {
        let mut scanner = Scanner { text, offset: 0, line: 1 };
        scanner.advance(0);
        scanner
    }

    /// The size of the whole text, which bounds every number that counts things in it.
    pub fn text_len(&self) -> usize {
        self.text.len()
    }

    pub fn position(&self) -> Position {
        Position { offset: self.offset, line: self.line }
    }

    pub fn seek(&mut self, position: Position) {
        (self.offset, self.line) = (position.offset, position.line);
    }

    /// The column of the first word of a line, where the scanner must be.
    pub fn indentation(&self) -> u32 {
        let before = self.text.as_bytes()[..self.offset].iter().rev();
        before.take_while(|&&byte| byte != b'\n').count() as u32 + 1
    }

    fn rest(&self) -> &'s [u8] {
        &self.text.as_bytes()[self.offset..]
    }

    /// The next byte. The text's end reads as a line's end.
    pub fn peek(&self) -> u8 {
        self.text.as_bytes().get(self.offset).copied().unwrap_or(b'\n')
    }

    fn advance(&mut self, bytes: usize) {
        self.offset += bytes;
        while matches!(self.peek(), b' ' | b'\t' | b'\r') {
            self.offset += 1;
        }
        if self.peek() == b'/' {
            self.skip_inline_comments();
        }
    }

    /// In the text of LLVM 23, `/* ... */` explains some operands.
    #[cold]
    fn skip_inline_comments(&mut self) {
        while let Some(inside) = self.rest().strip_prefix(b"/*") {
            let end = (0..inside.len())
                .take_while(|&at| inside[at] != b'\n')
                .find(|&at| inside[at..].starts_with(b"*/"));
            let Some(end) = end else { return };
            self.offset += end + 4;
            self.offset += self.rest().iter().take_while(|byte| b" \t\r".contains(byte)).count();
        }
    }

    pub fn at_line_end(&self) -> bool {
        matches!(self.peek(), b'\n' | b';')
    }

    /// Goes to the end of the line.
    pub fn skip_line(&mut self) {
        self.offset += memchr::memchr(b'\n', self.rest()).unwrap_or(self.rest().len());
    }

    /// Passes line ends and comments. Returns whether any text is left.
    pub fn skip_blank_lines(&mut self) -> bool {
        while self.offset < self.text.len() {
            match self.peek() {
                b';' => self.skip_line(),
                b'\n' => {
                    self.line = self.line.saturating_add(1);
                    self.advance(1);
                }
                _ => return true,
            }
        }
        false
    }

    /// A scanner just after the last `marker` on this line, if there is one.
    pub fn after_last(&self, marker: &str) -> Option<Scanner<'s>> {
        let line = &self.rest()[..memchr::memchr(b'\n', self.rest()).unwrap_or(self.rest().len())];
        let mut starts = memchr::memrchr_iter(marker.as_bytes()[0], line);
        let start = starts.find(|&start| line[start..].starts_with(marker.as_bytes()))?;
        let mut scanner = *self;
        scanner.advance(start + marker.len());
        Some(scanner)
    }

    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte;
        if found {
            self.advance(1);
        }
        found
    }

    pub fn expect(&mut self, byte: u8) -> Result<()> {
        if self.eat(byte) { Ok(()) } else { Err(self.expected(format_args!("`{}`", char::from(byte)))) }
    }

    /// Steps through a list whose opening bracket has been read. Returns whether an item follows.
    pub fn list_continues(&mut self, items_so_far: usize, close: u8) -> Result<bool> {
        if self.eat(close) {
            return Ok(false);
        }
        if items_so_far > 0 && !self.eat(b',') {
            return Err(self.expected(format_args!("`,` or `{}`", char::from(close))));
        }
        Ok(true)
    }

    /// The keyword, name or number that comes next, or nothing.
    pub fn peek_word(&self) -> &'s str {
        let length = self.rest().iter().take_while(|&&byte| WORD_BYTES[usize::from(byte)]).count();
        &self.text[self.offset..self.offset + length]
    }

    /// Passes a word that `peek_word` gave.
    pub fn pass(&mut self, word: &str) {
        self.advance(word.len());
    }

    pub fn word(&mut self) -> &'s str {
        let word = self.peek_word();
        self.pass(word);
        word
    }

    pub fn eat_word(&mut self, word: &str) -> bool {
        let found = self
            .rest()
            .strip_prefix(word.as_bytes())
            .is_some_and(|after| after.first().is_none_or(|&byte| !WORD_BYTES[usize::from(byte)]));
        if found {
            self.pass(word);
        }
        found
    }

    pub fn expect_word(&mut self, word: &str) -> Result<()> {
        if self.eat_word(word) { Ok(()) } else { Err(self.expected(format_args!("`{word}`"))) }
    }

    pub fn number(&mut self) -> Result<u64> {
        let start = self.position();
        self.word().parse().map_err(|_| self.expected_at(start, "a number"))
    }

    /// What stands between quotes, with its escapes left as they are.
    pub fn string(&mut self) -> Result<&'s str> {
        let Some(inside) = self.rest().strip_prefix(b"\"") else { return Err(self.expected("a string")) };
        match memchr::memchr2(b'"', b'\n', inside).filter(|&end| inside[end] == b'"') {
            Some(length) => {
                let string = &self.text[self.offset + 1..][..length];
                self.advance(length + 2);
                Ok(string)
            }
            None => Err(self.position().fault("the string has no closing quote")),
        }
    }

    /// A name after its sigil, without its quotes.
    pub fn name(&mut self, sigil: u8) -> Result<&'s str> {
        self.expect(sigil)?;
        match self.word() {
            "" if self.peek() == b'"' => self.string(),
            "" => Err(self.expected("a name")),
            name => Ok(name),
        }
    }

    /// Passes a bracketed group, if one comes next, and returns its text.
    pub fn skip_group(&mut self, open: u8, close: u8) -> Result<&'s str> {
        let (start, mut depth) = (self.offset, 0usize);
        while self.peek() == open || depth > 0 {
            match self.peek() {
                b'"' => _ = self.string()?,
                b'\n' => return Err(self.expected(format_args!("`{}`", char::from(close)))),
                byte => {
                    depth = depth + usize::from(byte == open) - usize::from(byte == close);
                    self.advance(1);
                    if depth == 0 {
                        break;
                    }
                }
            }
        }
        Ok(&self.text[start..self.offset])
    }

    #[cold]
    pub fn expected(&self, what: impl Display) -> Box<Fault> {
        self.expected_at(self.position(), what)
    }

    #[cold]
    pub fn expected_at(&self, position: Position, what: impl Display) -> Box<Fault> {
        let there = Scanner { offset: position.offset, ..*self };
        let found = match (there.peek_word(), self.text[position.offset..].chars().next()) {
            ("", None) => "the end of the file".to_owned(),
            ("", Some('\n' | ';')) => "the end of the line".to_owned(),
            ("", Some(other)) => format!("`{}`", other.escape_debug()),
            (word, _) => format!("`{word:.60}`"),
        };
        position.fault(format!("expected {what}, found {found}"))
    }
}

/// The bytes of a string, in which `\\` is a backslash and `\XX` any byte.
pub fn unescape(string: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(string.len());
    let mut rest = string.as_bytes();
    let digit = |byte: u8| char::from(byte).to_digit(16).map(|digit| digit as u8);
    while let [first, after @ ..] = rest {
        let (byte, length) = match (first, after) {
            (b'\\', [b'\\', ..]) => (b'\\', 2),
            (b'\\', &[high, low, ..]) => {
                digit(high).zip(digit(low)).map_or((b'\\', 1), |(h, l)| (h << 4 | l, 3))
            }
            _ => (*first, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    bytes
}
