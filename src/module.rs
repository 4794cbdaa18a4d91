//! A module as frontends see it. Every body in it has passed the verifier.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::io::Read;
use std::path::Path;

use hemi_ir::{EntitySet, Initializer, Opcode, Relocation, SymbolKind, ValueDef, bitcode, text, verify};

use crate::{Align, Error, Flags, FunctionBuilder, Inlining, Linkage, Result, Signature, Symbol, Workgroup};

const MOST_INPUT_BYTES: u64 = 1 << 30;

/// Functions and data that are compiled together. It displays as IR text.
#[derive(Clone, Debug, Default)]
pub struct Module {
    pub(crate) inner: hemi_ir::Module,
    /// Whether the checks that span symbols have passed since the last change.
    verified: bool,
}

/// A function's body, borrowed from its module for [`microarch::optimize`](crate::microarch::optimize).
pub struct Function<'m> {
    pub(crate) module: &'m mut hemi_ir::Module,
    pub(crate) index: usize,
}

/// The description of a global variable or constant.
#[derive(Clone, Debug)]
pub struct Data(hemi_ir::Data);

impl Data {
    fn with(writable: bool, initializer: Option<Initializer>) -> Data {
        let align = Align::new(16).expect("16 is a power of two");
        Data(hemi_ir::Data { align, writable, thread_local: false, initializer })
    }

    /// Bytes that the program only reads. Like all data, they are aligned to 16 at first.
    pub fn constant(bytes: impl Into<Vec<u8>>) -> Data {
        let bytes = bytes.into();
        Data::with(false, Some(Initializer { size: bytes.len() as u64, bytes, relocations: Vec::new() }))
    }

    /// A variable with these first contents.
    pub fn variable(bytes: impl Into<Vec<u8>>) -> Data {
        Data::with(true, Data::constant(bytes).0.initializer)
    }

    /// A variable of so many zero bytes.
    pub fn zeroed(size: u64) -> Data {
        Data::with(true, Some(Initializer { size, ..Initializer::default() }))
    }

    /// A variable that another module defines. Nothing is assumed of its alignment.
    pub fn imported() -> Data {
        Data::with(true, None).aligned(Align::ONE)
    }

    /// The same data at another alignment.
    pub fn aligned(self, align: Align) -> Data {
        Data(hemi_ir::Data { align, ..self.0 })
    }

    /// The same data with a copy for each thread.
    pub fn thread_local(self) -> Data {
        Data(hemi_ir::Data { thread_local: true, ..self.0 })
    }
}

/// # Reading and writing
impl Module {
    /// An empty module.
    pub fn new() -> Module {
        Module::default()
    }

    pub(crate) fn checked(inner: hemi_ir::Module) -> Result<Module> {
        verify::module(&inner)?;
        Ok(Module { inner, verified: true })
    }

    /// Reads and verifies a file: LLVM IR text if its name ends in `.ll`, CLIF for `.clif`, and
    /// else hemi's text or bitcode.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or at its first fault.
    pub fn read(path: impl AsRef<Path>) -> Result<Module> {
        let name = path.as_ref().display().to_string();
        Module::from_bytes(&name, &read_file(path.as_ref())?)
    }

    /// Like [`Module::read`], for a file's name and contents.
    ///
    /// # Errors
    ///
    /// At the first fault.
    pub fn from_bytes(file_name: &str, bytes: &[u8]) -> Result<Module> {
        check_size(file_name, bytes.len() as u64)?;
        let refuse = |message| Err(Error::at(file_name, 0, 0, message));
        if bytes.starts_with(b"BC\xc0\xde") {
            return refuse(
                "this is LLVM bitcode, and hemi reads LLVM IR as text: give clang `-S -emit-llvm`",
            );
        }
        let extension = Path::new(file_name).extension().map(|extension| extension.to_ascii_lowercase());
        match extension.as_ref().and_then(|extension| extension.to_str()) {
            extension if extension == Some("hbc") || bytes.starts_with(bitcode::MAGIC) => {
                Module::checked(bitcode::read(file_name, bytes)?)
            }
            #[cfg(feature = "llvm")]
            Some("ll") => Module::parse_llvm(file_name, as_text(file_name, bytes)?),
            #[cfg(not(feature = "llvm"))]
            Some("ll") => refuse("this build of hemi lacks the `llvm` feature"),
            #[cfg(feature = "clif")]
            Some("clif") => Module::parse_clif(file_name, as_text(file_name, bytes)?),
            #[cfg(not(feature = "clif"))]
            Some("clif") => refuse("this build of hemi lacks the `clif` feature"),
            Some("c") => refuse(
                "this is C: compile it with `hemi cc`, or give hemi the output of `clang -S -emit-llvm`",
            ),
            _ => Module::parse(file_name, as_text(file_name, bytes)?),
        }
    }

    /// Reads and verifies IR text. `file_name` goes into errors and remarks.
    ///
    /// # Errors
    ///
    /// At the first fault.
    pub fn parse(file_name: &str, source: &str) -> Result<Module> {
        check_size(file_name, source.len() as u64)?;
        Module::checked(text::parse(file_name, &with_line_feeds(source))?)
    }

    /// Reads and verifies LLVM IR text, as clang 19 to 23 print it for C.
    ///
    /// # Errors
    ///
    /// At the first fault, or the first construct that hemi does not support.
    #[cfg(feature = "llvm")]
    pub fn parse_llvm(file_name: &str, source: &str) -> Result<Module> {
        check_size(file_name, source.len() as u64)?;
        Module::checked(hemi_import::llvm::read(file_name, &with_line_feeds(source))?)
    }

    /// Reads and verifies CLIF, Cranelift's textual IR.
    ///
    /// # Errors
    ///
    /// At the first fault, or the first construct that hemi does not support.
    #[cfg(feature = "clif")]
    pub fn parse_clif(file_name: &str, source: &str) -> Result<Module> {
        check_size(file_name, source.len() as u64)?;
        Module::checked(hemi_import::clif::read(file_name, source)?)
    }

    /// The IR text, with the source location of every symbol and instruction.
    pub fn to_string_with_locations(&self) -> String {
        text::print_with_locations(&self.inner)
    }

    /// The module as bitcode: a compact form of all that the text holds, which later releases also read.
    pub fn to_bitcode(&self) -> Vec<u8> {
        bitcode::write(&self.inner)
    }

    /// Checks what spans symbols, such as that every local one in use is defined. Compiling does so too.
    ///
    /// # Errors
    ///
    /// At the first fault.
    pub fn verify(&self) -> Result<()> {
        if self.verified { Ok(()) } else { verify::module(&self.inner) }
    }
}

/// # Building
impl Module {
    fn declare(&mut self, name: &str, linkage: Linkage, kind: SymbolKind) -> Result<Symbol> {
        self.verified = false;
        let taken = |_| Error::new(format!("@{} is declared twice", name.escape_debug()));
        self.inner.symbols.declare(name, linkage, kind).map_err(taken)
    }

    /// Declares a function. It is imported unless [`Module::build`] gives it a body.
    ///
    /// # Errors
    ///
    /// If the name is taken.
    pub fn declare_function(&mut self, name: &str, linkage: Linkage, signature: Signature) -> Result<Symbol> {
        self.declare(
            name,
            linkage,
            SymbolKind::Function(hemi_ir::FunctionDecl { signature, ..Default::default() }),
        )
    }

    /// Declares a global variable or constant.
    ///
    /// # Errors
    ///
    /// If the name is taken.
    pub fn declare_data(&mut self, name: &str, linkage: Linkage, data: Data) -> Result<Symbol> {
        self.declare(name, linkage, SymbolKind::Data(data.0))
    }

    /// Starts the body of a declared function. When finished, it replaces any that the function had.
    #[track_caller]
    pub fn build(&mut self, function: Symbol) -> FunctionBuilder<'_> {
        self.verified = false;
        self.inner.build(function)
    }

    fn symbol_mut(&mut self, symbol: Symbol) -> Result<&mut hemi_ir::SymbolData> {
        self.verified = false;
        self.inner.symbols.get(symbol).ok_or_else(|| Error::new("the symbol belongs to another module"))?;
        Ok(&mut self.inner.symbols[symbol])
    }

    /// Puts the address of `target`, plus `addend` bytes, into the eight bytes at `offset` in `data`. In a module
    /// for wasm32, it takes four.
    ///
    /// # Errors
    ///
    /// If `data` is not data that the module defines.
    pub fn set_address(&mut self, data: Symbol, offset: u64, target: Symbol, addend: i64) -> Result<()> {
        let bytes = self.inner.address_bytes();
        let SymbolKind::Data(hemi_ir::Data { initializer: Some(contents), .. }) =
            &mut self.symbol_mut(data)?.kind
        else {
            return Err(Error::new("only data that the module defines can hold an address"));
        };
        let index = contents.relocations.partition_point(|earlier| earlier.offset < offset);
        contents.relocations.insert(index, Relocation { offset, target, addend, bytes });
        Ok(())
    }

    /// Says whether calls to a function are replaced by its body.
    ///
    /// # Errors
    ///
    /// If the symbol is not a function of this module.
    pub fn set_inlining(&mut self, function: Symbol, inlining: Inlining) -> Result<()> {
        let SymbolKind::Function(decl) = &mut self.symbol_mut(function)?.kind else {
            return Err(Error::new("only a function can be inlined"));
        };
        decl.inlining = inlining;
        Ok(())
    }

    /// Makes a function of no parameters, which the module defines, run before `main`. Lower
    /// priorities run first; C's default is 65535.
    ///
    /// # Errors
    ///
    /// If the symbol is not a function of this module.
    pub fn set_constructor(&mut self, function: Symbol, priority: u16) -> Result<()> {
        self.function_mut(function).map(|decl| decl.constructor = Some(priority))
    }

    /// Like [`Module::set_constructor`], but the function runs after `main`, and lower priorities last.
    ///
    /// # Errors
    ///
    /// If the symbol is not a function of this module.
    pub fn set_destructor(&mut self, function: Symbol, priority: u16) -> Result<()> {
        self.function_mut(function).map(|decl| decl.destructor = Some(priority))
    }

    /// Makes a function of no results a kernel, which all invocations of a workgroup run together.
    ///
    /// # Errors
    ///
    /// If the symbol is not a function of this module.
    pub fn set_workgroup(&mut self, function: Symbol, workgroup: Workgroup) -> Result<()> {
        self.function_mut(function).map(|decl| decl.workgroup = Some(workgroup))
    }

    fn function_mut(&mut self, function: Symbol) -> Result<&mut hemi_ir::FunctionDecl> {
        match &mut self.symbol_mut(function)?.kind {
            SymbolKind::Function(decl) => Ok(decl),
            SymbolKind::Data(_) => Err(Error::new("the symbol is data, not a function")),
        }
    }

    /// Says who else can name a symbol. The optimizer drops a local one that nothing uses.
    ///
    /// # Errors
    ///
    /// If the symbol belongs to another module.
    pub fn set_linkage(&mut self, symbol: Symbol, linkage: Linkage) -> Result<()> {
        self.symbol_mut(symbol).map(|data| data.linkage = linkage)
    }

    /// Keeps a symbol within the program or shared library that it is linked into.
    ///
    /// # Errors
    ///
    /// If the symbol belongs to another module.
    pub fn hide(&mut self, symbol: Symbol) -> Result<()> {
        self.symbol_mut(symbol).map(|data| data.hidden = true)
    }
}

/// # Looking inside
impl Module {
    /// The symbol with this name.
    pub fn symbol(&self, name: &str) -> Option<Symbol> {
        self.inner.symbols.lookup(name)
    }

    /// The names of the functions that have bodies.
    pub fn function_names(&self) -> impl Iterator<Item = &str> {
        self.inner.functions.iter().map(|func| self.inner.symbols[func.symbol].name())
    }

    /// The signature of the function with this name.
    pub fn signature(&self, name: &str) -> Option<&Signature> {
        Some(&self.inner.symbols[self.symbol(name)?].function()?.signature)
    }

    /// The body of the function with this name.
    pub fn function(&mut self, name: &str) -> Option<Function<'_>> {
        let symbol = self.symbol(name)?;
        let index = self.inner.functions.iter().position(|func| func.symbol == symbol)?;
        Some(Function { module: &mut self.inner, index })
    }

    /// Whether the module defines data that its code may write.
    pub fn has_variables(&self) -> bool {
        self.inner
            .symbols
            .iter()
            .filter_map(|(_, symbol)| symbol.data())
            .any(|data| data.writable && data.initializer.is_some())
    }

    /// Whether a function, and every function that it names, grants no freedom with floats. Its
    /// results then have the same bits on every target and at every level.
    pub fn is_strict(&self, function: &str) -> bool {
        let (mut pending, mut seen) = (Vec::from_iter(self.symbol(function)), EntitySet::new());
        let bodies: HashMap<Symbol, _> =
            self.inner.functions.iter().map(|func| (func.symbol, func)).collect();
        while let Some(symbol) = pending.pop() {
            let Some(&func) = bodies.get(&symbol) else { continue };
            for data in func.all_insts().map(|inst| &func[inst]) {
                let in_any_order =
                    matches!(data.imm, hemi_ir::Imm::Subgroup(Opcode::FAdd | Opcode::FMul, None));
                if in_any_order || data.opcode == Opcode::FMulAdd || data.flags.intersects(Flags::FAST_MATH) {
                    return false;
                }
                pending.extend(data.args.iter().filter_map(|&arg| match func.def(arg) {
                    ValueDef::Symbol(named) if seen.insert(named) => Some(named),
                    _ => None,
                }));
            }
        }
        true
    }
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::print(&self.inner))
    }
}

/// With only carriage returns, the first comment would hide the whole text.
fn with_line_feeds(source: &str) -> Cow<'_, str> {
    if source.contains('\n') { source.into() } else { source.replace('\r', "\n").into() }
}

pub(crate) fn read_file(path: &Path) -> Result<Vec<u8>> {
    let name = path.display().to_string();
    let failure = |error| Error::at(&name, 0, 0, format!("cannot read the file: {error}"));
    let (file, mut bytes) = (std::fs::File::open(path).map_err(failure)?, Vec::new());
    let size = file.metadata().map_err(failure)?.len();
    check_size(&name, size)?;
    bytes.reserve(size as usize);
    // A pipe or a device states no size, and may have no end.
    file.take(MOST_INPUT_BYTES + 1).read_to_end(&mut bytes).map_err(failure)?;
    check_size(&name, bytes.len() as u64).map(|()| bytes)
}

fn check_size(file_name: &str, bytes: u64) -> Result<()> {
    match bytes > MOST_INPUT_BYTES {
        true => Err(Error::at(file_name, 0, 0, "the input is larger than the limit, 1 GiB")),
        false => Ok(()),
    }
}

pub(crate) fn as_text<'a>(file_name: &str, bytes: &'a [u8]) -> Result<&'a str> {
    str::from_utf8(bytes).map_err(|error| {
        let lines = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n');
        let (line, column) = lines.fold((0, 0), |(line, _), text| (line + 1, text.len() as u32 + 1));
        Error::at(file_name, line, column, "the file is not UTF-8 text")
    })
}
