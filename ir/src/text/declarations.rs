//! Reads the top level of a file: its header, data, and the heads of functions.

use super::lexer::{Kind, Result, Token, Tokens};
use super::literal::{self, Literal};
use super::{body, resolve};
use crate::{
    Align, Data, Extension, FunctionDecl, Initializer, Inlining, Linkage, Loc, Module, Param, Passing,
    Relocation, Signature, SourceFile, SourceFiles, Symbol, SymbolKind, Symbols, Workgroup,
};

/// The most `zeros` that other bytes may follow: unlike those at the end, they take memory.
const MAX_INNER_ZEROS: u64 = 1 << 28;

/// What is left for when every symbol is known, with the position of its first token.
enum Definition<'a> {
    Body(Symbol, Vec<Token<'a>>, usize),
    Contents(Symbol, usize),
}

pub(super) fn module(tokens: &mut Tokens) -> Result<Module> {
    let mut module = Module::default();
    let mut files = Default::default();
    let mut locations = Locations::new(tokens.file, &mut files);
    if tokens.eat("hemi") {
        tokens.number::<std::num::NonZeroU32>("a version")?;
        tokens.end_of_line()?;
    }
    let mut definitions = Vec::new();
    while tokens.peek().kind != Kind::End {
        let setting = tokens.eat_with(|word| match word {
            "target" => Some(&mut module.triple),
            "cpu" => Some(&mut module.cpu),
            "features" => Some(&mut module.features),
            _ => None,
        });
        if let Some(setting) = setting {
            let text = tokens.expect(Kind::String, "a name in quotes")?;
            *setting = Some(tokens.name(text)?.into());
        } else {
            definitions.extend(declaration(tokens, &mut module.symbols, &mut locations)?);
        }
        tokens.end_of_line()?;
    }
    let address_bytes = module.address_bytes();
    for definition in definitions {
        match definition {
            Definition::Body(symbol, params, position) => {
                tokens.position = position;
                let body = body::read(tokens, &mut locations)?;
                module.functions.push(resolve::function(tokens, &module.symbols, symbol, &params, &body)?);
            }
            Definition::Contents(symbol, position) => {
                tokens.position = position;
                let contents = initializer(tokens, &module.symbols, address_bytes)?;
                if let SymbolKind::Data(data) = &mut module.symbols[symbol].kind {
                    data.initializer = Some(contents);
                }
            }
        }
    }
    Ok(Module { files, ..module })
}

fn declaration<'a>(
    tokens: &mut Tokens<'a>,
    symbols: &mut Symbols,
    locations: &mut Locations,
) -> Result<Option<Definition<'a>>> {
    let first = tokens.peek();
    let linkage = tokens.eat_with(|word| match word {
        "local" => Some(Linkage::Local),
        "weak" => Some(Linkage::Weak),
        _ => None,
    });
    let hidden = tokens.eat("hidden");
    let keyword = tokens.eat_with(|word| matches!(word, "func" | "data" | "const").then_some(word));
    let keyword = keyword.ok_or_else(|| tokens.expected("`func`, `data` or `const`"))?;
    let name = tokens.expect(Kind::Symbol, "a name such as `@f`")?;
    let mut params = Vec::new();
    let kind = if keyword == "func" {
        let signature = signature(tokens, &mut params)?;
        let inlining = tokens.eat_with(|word| match word {
            "inline" => Some(Inlining::Always),
            "noinline" => Some(Inlining::Never),
            _ => None,
        });
        let mut priority =
            |word| tokens.eat(word).then(|| tokens.number("a priority up to 65535")).transpose();
        let (constructor, destructor) = (priority("constructor")?, priority("destructor")?);
        SymbolKind::Function(FunctionDecl {
            signature,
            inlining: inlining.unwrap_or_default(),
            constructor,
            destructor,
            workgroup: tokens.eat("workgroup").then(|| workgroup(tokens)).transpose()?,
        })
    } else {
        let thread_local = tokens.eat("thread_local");
        let align = if tokens.eat("align") { tokens.align()? } else { DEFAULT_ALIGN };
        SymbolKind::Data(Data { align, writable: keyword == "data", thread_local, initializer: None })
    };
    let declared = symbols.declare(&tokens.name(name)?, linkage.unwrap_or_default(), kind);
    let symbol = declared.map_err(|_| tokens.error(name, format!("{name} is declared twice")))?;
    symbols[symbol].hidden = hidden;
    symbols[symbol].loc = locations.read(tokens, first)?;

    let position = tokens.position + 1;
    if keyword != "func" && tokens.eat("=") {
        tokens.position += tokens.rest_of_line().len();
        return Ok(Some(Definition::Contents(symbol, position)));
    }
    if keyword == "func" && tokens.eat("{") {
        while !tokens.eat("}") {
            if matches!(tokens.next(), Token { kind: Kind::End, .. } | Token { text: "{", .. }) {
                return Err(tokens.error(name, format!("the body of {name} has no closing `}}`")));
            }
        }
        return Ok(Some(Definition::Body(symbol, params, position)));
    }
    Ok(None)
}

/// Reads one to three sizes, and then any `memory BYTES`.
fn workgroup(tokens: &mut Tokens) -> Result<Workgroup> {
    let mut size = [1; 3];
    for (axis, count) in size.iter_mut().enumerate() {
        if axis == 0 || tokens.eat(",") {
            *count = tokens.number("a number of invocations")?;
        }
    }
    let memory = if tokens.eat("memory") { tokens.number("a size in bytes")? } else { 0 };
    Ok(Workgroup { size, memory })
}

/// The alignment of data or of a slot that states none, which suits every scalar type.
pub(super) const DEFAULT_ALIGN: Align = Align::new(16).unwrap();

/// Reads `(params) -> results`. `names` gets the first token of each parameter, which may be its name.
pub(super) fn signature<'a>(tokens: &mut Tokens<'a>, names: &mut Vec<Token<'a>>) -> Result<Signature> {
    let mut signature = Signature::default();
    tokens.require("(")?;
    tokens.list(")", |tokens| {
        if signature.fixed_params.is_none() && tokens.eat("...") {
            signature.fixed_params = Some(signature.params.len());
            return Ok(());
        }
        names.push(tokens.peek());
        if tokens.peek().kind == Kind::Value {
            tokens.next();
            tokens.require(":")?;
        }
        param(tokens).map(|param| signature.params.push(param))
    })?;
    if tokens.eat("->") {
        signature.results.push(param(tokens)?);
        while tokens.eat(",") {
            signature.results.push(param(tokens)?);
        }
    }
    Ok(signature)
}

fn param(tokens: &mut Tokens) -> Result<Param> {
    let mut param = Param::from(tokens.ty()?);
    loop {
        match tokens.next().text {
            "sext" => param.extension = Extension::Sign,
            "zext" => param.extension = Extension::Zero,
            "noalias" => param.noalias = true,
            "sret" => param.passing = Passing::StructReturn,
            "low_half" => param.passing = Passing::LowHalf,
            "members" => {
                let count = tokens.number("a number of members")?;
                tokens.require("align")?;
                param.passing = Passing::Members { count, align: tokens.align()? };
            }
            "byval" => {
                let size = tokens.number("a size in bytes")?;
                tokens.require("align")?;
                param.passing = Passing::ByValue { size, align: tokens.align()? };
            }
            other => {
                tokens.position -= usize::from(!other.is_empty());
                return Ok(param);
            }
        }
    }
}

pub(super) fn symbol<'a>(tokens: &Tokens<'a>, symbols: &Symbols, name: Token<'a>) -> Result<Symbol> {
    symbols.lookup(&tokens.name(name)?).ok_or_else(|| tokens.error(name, format!("{name} is not declared")))
}

fn initializer(tokens: &mut Tokens, symbols: &Symbols, address_bytes: u32) -> Result<Initializer> {
    let mut contents = Initializer::default();
    let mut stated_bytes = 0;
    loop {
        let first = tokens.peek();
        let size = if tokens.eat("zeros") {
            tokens.number("a size in bytes")?
        } else if first.kind == Kind::Symbol {
            tokens.next();
            let target = symbol(tokens, symbols, first)?;
            let addend = if tokens.eat("+") { tokens.number("an offset in bytes")? } else { 0 };
            contents.relocations.push(Relocation {
                offset: contents.size,
                target,
                addend,
                bytes: address_bytes,
            });
            stated_bytes += u64::from(address_bytes);
            address_bytes.into()
        } else {
            let bytes = bytes(tokens)?;
            if contents.size - stated_bytes > MAX_INNER_ZEROS {
                return Err(tokens.error(first, "too many `zeros` come before these bytes"));
            }
            contents.bytes.resize(contents.size as usize, 0);
            contents.bytes.extend_from_slice(&bytes);
            stated_bytes += bytes.len() as u64;
            bytes.len() as u64
        };
        contents.size =
            contents.size.checked_add(size).ok_or_else(|| tokens.error(first, "the data is too large"))?;
        if !tokens.eat(",") {
            return tokens.end_of_line().map(|()| contents);
        }
    }
}

/// Reads a string, or a type with one value or a list of any length.
fn bytes(tokens: &mut Tokens) -> Result<Vec<u8>> {
    if tokens.peek().kind == Kind::String {
        let string = tokens.next();
        return Ok(tokens.bytes(string)?.into_owned());
    }
    let ty =
        tokens.eat_with(|word| crate::Type::from_name(word).filter(|ty| !ty.is_bool() && !ty.is_vector()));
    let ty =
        ty.ok_or_else(|| tokens.expected("a string, a symbol, `zeros`, or a scalar type with values"))?;
    let values = match literal::read(tokens)? {
        Literal::One(value) => vec![value],
        Literal::List(_, values) => values,
    };
    let mut bytes = Vec::new();
    for value in values {
        bytes.extend_from_slice(&literal::lane(tokens, value, ty)?.to_le_bytes()[..ty.bytes() as usize]);
    }
    Ok(bytes)
}

/// Gives symbols and instructions their source locations.
pub(super) struct Locations<'m> {
    files: &'m mut SourceFiles,
    own_file: SourceFile,
    handles: rustc_hash::FxHashMap<String, SourceFile>,
}

impl<'m> Locations<'m> {
    fn new(file_name: &str, files: &'m mut SourceFiles) -> Locations<'m> {
        Locations { own_file: files.intern(file_name), files, handles: Default::default() }
    }

    /// Reads `at "file":line:column` if it is next, and else gives the place of `first`.
    pub fn read(&mut self, tokens: &mut Tokens, first: Token) -> Result<Loc> {
        if !tokens.eat("at") {
            return Ok(Loc::new(self.own_file, first.line, first.column));
        }
        if tokens.eat("unknown") {
            return Ok(Loc::UNKNOWN);
        }
        let name = tokens.expect(Kind::String, "a file name in quotes, or `unknown`")?;
        let name = tokens.name(name)?;
        let file = match self.handles.get(&*name) {
            Some(&file) => file,
            None if name.is_empty() => SourceFile::default(),
            None => *self.handles.entry(name.to_string()).or_insert(self.files.intern(&name)),
        };
        tokens.require(":")?;
        let line = tokens.number("a line number")?;
        let column = if tokens.eat(":") { tokens.number("a column number")? } else { 0 };
        Ok(Loc::new(file, line, column))
    }
}
