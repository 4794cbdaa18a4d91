//! Declares functions and variables, then defines them.

use std::sync::Arc;

use hemi_ir::{Data, FunctionDecl, Initializer, Linkage, Loc, Signature, Symbol, SymbolKind};

use super::Reader;
use super::attributes::ParamAttributes;
use super::body::Body;
use super::constants::Const;
use super::scanner::{Position, Result, unescape};
use super::types::Ty;

/// What a global name stands for.
#[derive(Clone)]
pub struct Global {
    pub symbol: Symbol,
    /// Bytes after the symbol's address, for an alias of part of it.
    pub offset: i64,
    pub callee: Option<Callee>,
}

/// What a direct call needs to know of a function.
#[derive(Clone)]
pub struct Callee {
    /// The function itself, or the module's own copy of it.
    pub symbol: Symbol,
    pub signature: Arc<Signature>,
    pub flags: hemi_ir::Flags,
    pub cold: bool,
    pub returns_twice: bool,
}

/// A function's header, whose body is yet to be read.
pub struct Header<'s> {
    pub name: &'s str,
    pub symbol: Symbol,
    pub params: Vec<(Ty, Option<&'s str>)>,
    pub result: Ty,
    pub result_attributes: ParamAttributes,
    pub signature: Signature,
}

/// A definition that may name any global, and so waits until all are declared.
pub enum Definition<'s> {
    Function(Box<Header<'s>>, Position),
    Data(Symbol, Ty, Position),
    Alias(&'s str, Position),
    /// The list of constructors if true, and else of destructors.
    Hooks(bool, Position),
}

/// The words in front of a global's type.
#[derive(Default)]
struct Prefix {
    linkage: Linkage,
    hidden: bool,
    imported: bool,
    /// Another module has the definition, of which this is a copy to inline.
    copy: bool,
    thread_local: bool,
}

impl<'s> Reader<'s> {
    pub(super) fn global(&self, name: &str, at: Position) -> Result<&Global> {
        self.globals.get(name).ok_or_else(|| at.fault(format!("`@{name}` is not defined")))
    }

    pub(super) fn declare_global(&mut self) -> Result<Option<Definition<'s>>> {
        if self.scan.peek() == b'@' { self.declare_variable() } else { self.declare_function() }
    }

    fn prefix(&mut self) -> Result<Prefix> {
        let mut prefix = Prefix::default();
        loop {
            let word = self.scan.peek_word();
            match word {
                "private" | "internal" => prefix.linkage = Linkage::Local,
                "weak" | "weak_odr" | "linkonce" | "linkonce_odr" | "common" => {
                    prefix.linkage = Linkage::Weak
                }
                "extern_weak" => (prefix.linkage, prefix.imported) = (Linkage::Weak, true),
                "external" => prefix.imported = true,
                "available_externally" => prefix.copy = true,
                "hidden" => prefix.hidden = true,
                "thread_local" => prefix.thread_local = true,
                "dso_local"
                | "dso_preemptable"
                | "default"
                | "protected"
                | "unnamed_addr"
                | "local_unnamed_addr"
                | "externally_initialized" => {}
                "appending" | "addrspace" | "dllimport" | "dllexport" | "ifunc" => {
                    return Err(self.scan.position().unsupported(format_args!("a global with `{word}`")));
                }
                _ => return Ok(prefix),
            }
            self.scan.pass(word);
            self.scan.skip_group(b'(', b')')?;
        }
    }

    fn declare(&mut self, name: &str, prefix: &Prefix, kind: SymbolKind, at: Position) -> Result<Symbol> {
        let bytes = unescape(name);
        // A leading byte 1 only says that the name takes no platform prefix.
        let plain = str::from_utf8(bytes.strip_prefix(b"\x01").unwrap_or(&bytes));
        let plain = plain.map_err(|_| at.unsupported("a name that is not UTF-8"))?;
        let plain =
            if plain == "__main_argc_argv" && self.module.address_bytes() == 4 { "main" } else { plain };
        let declared = self.module.symbols.declare(plain, prefix.linkage, kind);
        let symbol = declared.map_err(|_| at.fault(format!("`@{name}` is declared twice")))?;
        self.module.symbols[symbol].hidden = prefix.hidden;
        self.module.symbols[symbol].loc = self.debug_location().unwrap_or(Loc::new(self.file, at.line, 1));
        Ok(symbol)
    }

    fn declare_variable(&mut self) -> Result<Option<Definition<'s>>> {
        let start = self.scan.position();
        let name = self.scan.name(b'@')?;
        match name {
            "llvm.used" | "llvm.compiler.used" | "llvm.global.annotations" => return Ok(None),
            // WebAssembly's C library knows `main` by this alias, or by the name below. The back end gives both.
            "__main_void" if self.module.address_bytes() == 4 => return Ok(None),
            "llvm.global_ctors" | "llvm.global_dtors" => {
                return Ok(Some(Definition::Hooks(name == "llvm.global_ctors", self.scan.position())));
            }
            _ => self.scan.expect(b'=')?,
        }
        let prefix = self.prefix()?;
        let writable = match self.scan.peek_word() {
            "global" => true,
            "constant" => false,
            "alias" if prefix.linkage == Linkage::Local => {
                self.scan.expect_word("alias")?;
                return Ok(Some(Definition::Alias(name, self.scan.position())));
            }
            "alias" => return Err(start.unsupported("an exported `alias`")),
            _ => return Err(self.scan.expected("`global` or `constant`")),
        };
        self.scan.word();
        let ty = self.ty()?;
        let data = Data {
            align: self.types.align(ty),
            writable,
            thread_local: prefix.thread_local,
            initializer: None,
        };
        let symbol = self.declare(name, &prefix, SymbolKind::Data(data), start)?;
        self.globals.insert(name, Global { symbol, offset: 0, callee: None });
        if prefix.imported {
            self.variable_suffix(symbol)?;
        }
        Ok((!prefix.imported && !prefix.copy).then(|| Definition::Data(symbol, ty, self.scan.position())))
    }

    fn data_mut(&mut self, symbol: Symbol) -> &mut Data {
        match &mut self.module.symbols[symbol].kind {
            SymbolKind::Data(data) => data,
            SymbolKind::Function(_) => unreachable!("the symbol was declared as a variable"),
        }
    }

    fn variable_suffix(&mut self, symbol: Symbol) -> Result<()> {
        while self.scan.eat(b',') && self.scan.peek() != b'!' {
            let start = self.scan.position();
            match self.scan.word() {
                "align" => self.data_mut(symbol).align = self.alignment()?,
                "section" if self.scan.string()? == "llvm.metadata" => {}
                "comdat" => _ = self.scan.skip_group(b'(', b')')?,
                "code_model" => _ = self.scan.string()?,
                "" => return Err(self.scan.expected("a property of the variable")),
                word => return Err(start.unsupported(format_args!("a variable with `{word}`"))),
            }
        }
        match self.scan.peek() {
            b'!' | b'#' | b';' | b'\n' => Ok(()),
            _ => Err(self.scan.expected("the end of the line")),
        }
    }

    fn declare_function(&mut self) -> Result<Option<Definition<'s>>> {
        let start = self.scan.position();
        let defines = self.scan.word() == "define";
        self.skip_function_metadata()?;
        let prefix = self.prefix()?;
        let result_attributes = self.param_attributes()?;
        let result = self.ty()?;
        let name = self.scan.name(b'@')?;
        if name.starts_with("llvm.") && !defines {
            return Ok(None);
        }
        let mut signature = Signature::default();
        let results = self.types.parts(result, start)?;
        let plain_result = ParamAttributes { noalias: false, ..result_attributes };
        signature.results.extend(results.iter().map(|part| plain_result.param(part.ty)));
        let params = self.params(&mut signature)?;
        let attributes = self.function_attributes()?;
        self.skip_function_metadata()?;

        let kind = SymbolKind::Function(FunctionDecl {
            signature: signature.clone(),
            inlining: attributes.inlining,
            ..FunctionDecl::default()
        });
        let symbol = self.declare(name, &prefix, kind.clone(), start)?;
        let local = Prefix { linkage: Linkage::Local, ..Prefix::default() };
        let called =
            if prefix.copy { self.declare(&format!("{name}.copy"), &local, kind, start)? } else { symbol };
        let callee = Callee {
            symbol: called,
            signature: self.shared_signature(&signature),
            flags: attributes.call_flags(),
            cold: attributes.cold,
            returns_twice: attributes.returns_twice,
        };
        self.globals.insert(name, Global { symbol, offset: 0, callee: Some(callee) });
        if !defines {
            return Ok(None);
        }
        self.note_cpu(attributes.cpu, attributes.features);
        self.scan.expect(b'{')?;
        let header = Header { name, symbol: called, params, result, result_attributes, signature };
        Ok(Some(Definition::Function(Box::new(header), self.scan.position())))
    }

    fn skip_function_metadata(&mut self) -> Result<()> {
        while self.scan.peek() == b'!' {
            self.scan.name(b'!')?;
        }
        Ok(())
    }

    fn params(&mut self, signature: &mut Signature) -> Result<Vec<(Ty, Option<&'s str>)>> {
        let mut params = Vec::new();
        self.scan.expect(b'(')?;
        while self.scan.list_continues(params.len(), b')')? {
            if self.scan.eat_word("...") {
                signature.fixed_params = Some(signature.params.len());
                self.scan.expect(b')')?;
                break;
            }
            let start = self.scan.position();
            let ty = self.ty()?;
            let attributes = self.param_attributes()?;
            self.add_params(signature, ty, attributes, start)?;
            params.push((ty, if self.scan.peek() == b'%' { Some(self.scan.name(b'%')?) } else { None }));
        }
        Ok(params)
    }

    pub(super) fn shared_signature(&mut self, signature: &Signature) -> Arc<Signature> {
        if let Some(shared) = self.signatures.get(signature) {
            return shared.clone();
        }
        let shared = Arc::new(signature.clone());
        self.signatures.insert(shared.clone());
        shared
    }

    /// A module has one CPU. Where its functions differ, it is that of the one that asks for least.
    fn note_cpu(&mut self, cpu: Option<&str>, features: Option<&str>) {
        let demands = |features: Option<&str>| features.unwrap_or_default().matches('+').count();
        let known = self.module.features.as_deref();
        if self.module.cpu.is_none() || (features != known && demands(features) < demands(known)) {
            self.module.cpu = cpu.map(str::to_owned);
            self.module.features = features.map(str::to_owned);
        }
    }

    pub(super) fn define_globals(&mut self, mut definitions: Vec<Definition<'s>>) -> Result<()> {
        definitions.sort_by_key(|definition| !matches!(definition, Definition::Alias(..)));
        for definition in definitions {
            match definition {
                Definition::Alias(name, position) => self.define_alias(name, position)?,
                Definition::Hooks(constructors, position) => self.define_hooks(constructors, position)?,
                Definition::Data(symbol, ty, position) => {
                    self.scan.seek(position);
                    let constant = self.constant(ty)?;
                    let (ty, constant) = self.absolute_table(symbol, &constant).unwrap_or((ty, constant));
                    let mut initializer = Initializer { size: self.types[ty].size, ..Initializer::default() };
                    self.write_constant(&mut initializer, 0, ty, &constant, position)?;
                    self.data_mut(symbol).initializer = Some(initializer);
                    self.variable_suffix(symbol)?;
                    if self.relative_tables.contains(&symbol) {
                        self.data_mut(symbol).align = self.types.align(ty);
                    }
                }
                Definition::Function(header, position) => {
                    self.scan.seek(position);
                    let mut func = Body::read(self, *header)?;
                    if self.module.address_bytes() == 4 {
                        super::short_pointers::shorten(&mut func);
                    }
                    self.module.functions.push(func);
                }
            }
        }
        Ok(())
    }

    /// Reads a list of `{ i32 priority, ptr function, ptr data }`.
    fn define_hooks(&mut self, constructors: bool, position: Position) -> Result<()> {
        self.scan.seek(position);
        self.scan.expect(b'=')?;
        self.scan.expect_word("appending")?;
        self.scan.expect_word("global")?;
        let ty = self.ty()?;
        let constant = self.constant(ty)?;
        let mut list = Initializer { size: self.types[ty].size, ..Initializer::default() };
        self.write_constant(&mut list, 0, ty, &constant, position)?;
        let word = u64::from(self.module.address_bytes());
        for entry in list.relocations.iter().filter(|entry| entry.offset % (3 * word) == word) {
            let byte =
                |index: u64| list.bytes.get((entry.offset - word + index) as usize).copied().unwrap_or(0);
            let in_range = [byte(2), byte(3)] == [0, 0];
            let (SymbolKind::Function(decl), true) = (&mut self.module.symbols[entry.target].kind, in_range)
            else {
                return Err(
                    position.unsupported("a constructor that is no function with a priority up to 65535")
                );
            };
            *if constructors { &mut decl.constructor } else { &mut decl.destructor } =
                Some(u16::from_le_bytes([byte(0), byte(1)]));
        }
        Ok(())
    }

    fn define_alias(&mut self, name: &'s str, position: Position) -> Result<()> {
        self.scan.seek(position);
        self.ty()?;
        self.scan.skip_group(b'(', b')')?;
        self.scan.expect(b',')?;
        self.scan.eat_word("ptr");
        let Const::Address(symbol, offset) = self.constant(Ty::PTR)? else {
            return Err(position.unsupported("an `alias` of something other than a global"));
        };
        self.globals.insert(name, Global { symbol, offset, callee: None });
        Ok(())
    }
}
