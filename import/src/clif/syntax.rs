//! Tokens, statements, and the outline of a file.

use hemi_ir::{Diagnostic, Extension, Loc, Param, Passing, Signature, SourceFile, Type};

/// The errors have no file name yet.
pub(super) type Result<T> = std::result::Result<T, Diagnostic>;

/// A word, a punctuation mark, or `"\n"` at the end of a statement.
#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub text: &'a str,
    pub line: u32,
    column: u32,
}

impl Token<'_> {
    pub fn fault(self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::at("", self.line, self.column, message)
    }

    pub fn unsupported(self, what: &str) -> Diagnostic {
        self.fault(format!("{what} {self} is not supported"))
    }

    pub fn loc(self, file: SourceFile) -> Loc {
        Loc::new(file, self.line, self.column)
    }

    /// Whether it is `prefix` and a number, as `v3` and `block0` are.
    pub fn is_entity(self, prefix: &str) -> bool {
        self.text.strip_prefix(prefix).is_some_and(|number| number.parse::<u32>().is_ok())
    }
}

impl std::fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.text {
            "\n" => f.write_str("the end of the line"),
            text => write!(f, "`{}`", text.chars().take(60).flat_map(char::escape_debug).collect::<String>()),
        }
    }
}

/// The lines of a file, whichever way they end, each with its number.
pub(super) fn lines(source: &str) -> impl Iterator<Item = (&str, u32)> {
    source
        .trim_start_matches('\u{feff}')
        .lines()
        .flat_map(|line| line.strip_suffix('\r').unwrap_or(line).split('\r'))
        .zip(1..)
}

pub(super) fn tokens(source: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut depth) = (Vec::new(), 0);
    for (text, line) in lines(source) {
        scan_line(text.split(';').next().unwrap_or(text), line, &mut depth, &mut tokens);
    }
    tokens
}

/// Appends the tokens of a line. It ends a statement unless `depth` brackets are open.
pub(super) fn scan_line<'a>(text: &'a str, line: u32, depth: &mut usize, tokens: &mut Vec<Token<'a>>) {
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let ends_word = |&(at, letter): &(usize, char)| match letter {
            // `NaN:0x1` and `u0:1` are one word.
            ':' => !(rest[..at].ends_with("NaN") || first == 'u' && rest[1..at].parse::<u32>().is_ok()),
            _ => letter.is_whitespace() || ",()[]{}=!".contains(letter) || rest[at..].starts_with("->"),
        };
        let length = match rest.char_indices().find(ends_word).map_or(rest.len(), |(at, _)| at) {
            0 if ["->", "==", "!="].iter().any(|pair| rest.starts_with(pair)) => 2,
            length => length.max(1),
        };
        *depth =
            (*depth + usize::from("([".contains(first))).saturating_sub(usize::from(")]".contains(first)));
        tokens.push(Token { text: &rest[..length], line, column: (text.len() - rest.len()) as u32 + 1 });
        rest = rest[length..].trim_start();
    }
    if *depth == 0 && tokens.last().is_some_and(|last| !matches!(last.text, "\n" | ",")) {
        tokens.push(Token { text: "\n", line, column: text.trim_end().len() as u32 + 1 });
    }
}

/// Tokens to be read one by one. The last is never passed.
#[derive(Clone, Copy)]
pub(super) struct Words<'a>(pub &'a [Token<'a>]);

impl<'a> Words<'a> {
    pub fn peek(&self) -> Token<'a> {
        self.0[0]
    }

    pub fn next(&mut self) -> Token<'a> {
        let token = self.peek();
        self.0 = &self.0[usize::from(self.0.len() > 1)..];
        token
    }

    pub fn eat(&mut self, text: &str) -> bool {
        self.peek().text == text && self.0.len() > 1 && self.next().text == text
    }

    pub fn expected(&self, what: &str) -> Diagnostic {
        self.peek().fault(format!("expected {what}, found {}", self.peek()))
    }

    pub fn require(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub fn end(&self) -> Result<()> {
        if self.peek().text == "\n" { Ok(()) } else { Err(self.expected("the end of the line")) }
    }

    pub fn entity(&mut self, prefix: &str) -> Result<Token<'a>> {
        if self.peek().is_entity(prefix) {
            Ok(self.next())
        } else {
            Err(self.expected(&format!("a name such as `{prefix}0`")))
        }
    }

    /// Reads items with commas between them, up to and including `close`.
    pub fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() {
                self.require(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn ty(&mut self) -> Result<Type> {
        let token = self.next();
        type_named(token, token.text)
    }

    /// Reads `%name` or `u0:1`.
    pub fn function_name(&mut self) -> Result<String> {
        let text = self.peek().text;
        let numbered = text.starts_with('u') && text.contains(':');
        let name = text
            .strip_prefix('%')
            .or(numbered.then_some(text))
            .ok_or_else(|| self.expected("a name such as `%f`"))?;
        self.next();
        Ok(name.replace(':', "_"))
    }

    pub fn signature(&mut self) -> Result<Signature> {
        let mut signature = Signature::default();
        self.require("(")?;
        signature.params = self.list(")", Words::param)?;
        if self.eat("->") {
            signature.results.push(self.param()?);
            while self.eat(",") {
                signature.results.push(self.param()?);
            }
        }
        // All but `system_v` are Cranelift's private affair, so C's convention may stand in for them.
        let is_known = ["system_v", "fast", "cold", "tail"].iter().any(|convention| self.eat(convention));
        match self.peek() {
            other if !is_known && other.text.starts_with(char::is_alphabetic) => {
                Err(other.unsupported("the calling convention"))
            }
            _ => Ok(signature),
        }
    }

    fn param(&mut self) -> Result<Param> {
        let mut param = Param::from(self.ty()?);
        loop {
            match self.peek().text {
                "sext" | "uext" if !param.ty.is_int() || param.ty.bits() > 32 || param.ty.is_vector() => {}
                "sext" => param.extension = Extension::Sign,
                "uext" => param.extension = Extension::Zero,
                "vmctx" => {}
                "sret" => (param.ty, param.passing) = (Type::PTR, Passing::StructReturn),
                "sarg" => return Err(self.peek().unsupported("the attribute")),
                _ => return Ok(param),
            }
            self.next();
        }
    }
}

pub(super) fn type_named(place: Token, name: &str) -> Result<Type> {
    let known = Type::from_name(name).filter(|ty| name.starts_with(['i', 'f']) && ty.bits() <= 1024);
    known.ok_or_else(|| match name.starts_with("f128") || name.starts_with("dt") {
        true => place.fault(format!("the type `{}` is not supported", name.escape_debug())),
        false => place.fault(format!("expected a type, found {place}")),
    })
}

pub(super) struct Function<'a> {
    pub place: Token<'a>,
    pub name: String,
    pub signature: Signature,
    /// Each ends with its `"\n"`.
    pub statements: Vec<Words<'a>>,
}

pub(super) struct File<'a> {
    pub functions: Vec<Function<'a>>,
    /// Whether `set enable_nan_canonicalization` fixes which NaN arithmetic gives.
    pub canonical_nans: bool,
}

impl<'a> File<'a> {
    pub fn read(tokens: &'a [Token<'a>]) -> Result<File<'a>> {
        let mut file = File { functions: Vec::new(), canonical_nans: false };
        if let Some(last) = tokens.last().filter(|last| last.text != "\n") {
            let mut open = Vec::new();
            for &token in tokens {
                match token.text {
                    "(" | "[" => open.push(token),
                    ")" | "]" => _ = open.pop(),
                    _ => {}
                }
            }
            return Err(match open.first() {
                Some(bracket) => bracket.fault(format!("this {bracket} is never closed")),
                None => last.fault("the file ends inside a list"),
            });
        }
        let mut statements = tokens.split_inclusive(|token| token.text == "\n").map(Words);
        while let Some(mut words) = statements.next() {
            let place = words.peek();
            if words.eat("set") {
                let setting = words.0.iter().position(|token| token.text == "enable_nan_canonicalization");
                let is_off =
                    |at: usize| matches!(words.0.get(at + 2), Some(Token { text: "false" | "0", .. }));
                file.canonical_nans = setting.map_or(file.canonical_nans, |at| !is_off(at));
            } else if !matches!(place.text, "test" | "target" | "feature") {
                words.require("function")?;
                let (name, signature) = (words.function_name()?, words.signature()?);
                if words.end().is_ok() {
                    words = statements.next().unwrap_or(words);
                }
                words.require("{").and_then(|()| words.end())?;
                let mut closed = false;
                let body = statements.by_ref().take_while(|words| {
                    closed = words.peek().text == "}" && words.0.len() == 2;
                    !closed
                });
                file.functions.push(Function { place, name, signature, statements: body.collect() });
                if !closed {
                    return Err(place.fault("the function has no closing `}` on a line of its own"));
                }
            }
        }
        Ok(file)
    }
}
