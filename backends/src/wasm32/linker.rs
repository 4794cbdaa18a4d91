//! Numbers the functions, types and globals of a module, and writes references to them.
//!
//! In an object each reference is five bytes long and has a relocation, as in "WebAssembly Object File
//! Linking", in the WebAssembly tool conventions.

use hemi_ir::{Diagnostic, Module, SecondaryMap, Signature, Symbol, Type};
use rustc_hash::FxHashMap;
use wasm_encoder::{
    Encode, EntityType, FunctionSection, GlobalType, ImportSection, InstructionSink, MemoryType, RefType,
    TableType, TypeSection, ValType,
};

use super::function;
use crate::linear::{self, Layout};
use crate::structured::References;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RelocationKind {
    FunctionIndex = 0,
    TableIndex = 1,
    TableIndexWord = 2,
    MemoryAddress = 4,
    MemoryAddressWord = 5,
    TypeIndex = 6,
    GlobalIndex = 7,
}

pub(super) struct Relocation {
    pub kind: RelocationKind,
    pub offset: usize,
    /// A symbol of the object, or a type.
    pub index: u32,
    pub addend: i32,
}

/// Bytes of a section, with their relocations.
#[derive(Default)]
pub(super) struct Piece {
    pub bytes: Vec<u8>,
    pub relocations: Vec<Relocation>,
}

impl Piece {
    /// Appends another piece after its length.
    pub fn append_sized(&mut self, other: Piece) {
        other.bytes.len().encode(&mut self.bytes);
        let moved = |relocation: Relocation| Relocation {
            offset: self.bytes.len() + relocation.offset,
            ..relocation
        };
        self.relocations.extend(other.relocations.into_iter().map(moved));
        self.bytes.extend(other.bytes);
    }
}

pub(super) fn value_type(ty: Type) -> ValType {
    match ty {
        _ if ty.is_vector() => ValType::V128,
        Type::I64 => ValType::I64,
        Type::F32 => ValType::F32,
        Type::F64 => ValType::F64,
        _ => ValType::I32,
    }
}

pub(super) fn word_global(mutable: bool) -> GlobalType {
    GlobalType { val_type: ValType::I32, mutable, shared: false }
}

pub(super) fn memory_type(pages: u32) -> MemoryType {
    MemoryType { minimum: pages.into(), maximum: None, memory64: false, shared: false, page_size_log2: None }
}

pub(super) fn table_type(entries: usize) -> TableType {
    TableType {
        element_type: RefType::FUNCREF,
        table64: false,
        minimum: entries as u64,
        maximum: None,
        shared: false,
    }
}

pub(super) struct Linker<'a> {
    pub module: &'a Module,
    pub references: &'a References,
    /// The addresses, unless `wasm-ld` gives them.
    layout: Option<&'a Layout>,
    pub types: TypeSection,
    type_indices: FxHashMap<[Vec<ValType>; 2], u32>,
    pub imports: ImportSection,
    pub functions: FunctionSection,
    /// The index of a function, or of the global that holds the address of imported data.
    pub indices: SecondaryMap<Symbol, Option<u32>>,
    /// The number of each symbol in an object. The stack pointer has 0.
    pub numbers: SecondaryMap<Symbol, u32>,
    /// The index of the stack pointer, which follows the imported globals.
    pub stack_pointer: u32,
}

impl<'a> Linker<'a> {
    pub fn new(
        module: &'a Module,
        references: &'a References,
        layout: Option<&'a Layout>,
    ) -> Result<Linker<'a>, Diagnostic> {
        let (types, type_indices, imports, functions, indices, numbers) = Default::default();
        let mut this = Linker {
            module,
            references,
            layout,
            types,
            type_indices,
            imports,
            functions,
            indices,
            numbers,
            stack_pointer: 0,
        };
        let mut function_indices = 0..;
        for (number, (symbol, about)) in
            (1..).zip(module.symbols.iter().filter(|&(symbol, _)| references.is_used(symbol)))
        {
            this.numbers[symbol] = number;
            if layout.map_or(references.is_defined(symbol), |layout| !layout.imports(references, symbol)) {
                continue;
            }
            if let Some(signature) = references.signature(symbol) {
                let types = || signature.param_types().chain(signature.result_types());
                if let Some(ty) = types().find(|ty| ty.bits() > 64 && (ty.bits() > 128 || !ty.is_vector())) {
                    let message = format!("an import that is never called cannot take or give `{ty}`");
                    return Err(module.files.diagnostic(about.loc, message));
                }
                let ty = EntityType::Function(this.type_index(signature));
                this.imports.import("env", this.name(symbol), ty);
                this.indices[symbol] = function_indices.next();
            } else if layout.is_some() {
                this.imports.import("env", about.name(), word_global(false));
                this.indices[symbol] = Some(this.stack_pointer);
                this.stack_pointer += 1;
            }
        }
        for func in &module.functions {
            let ty = this.type_index(&func.signature);
            this.functions.function(ty);
            this.indices[func.symbol] = function_indices.next();
        }
        Ok(this)
    }

    /// The name that other objects know. The C library calls `main` by one that says what it takes.
    pub fn name(&self, symbol: Symbol) -> &'a str {
        let name = self.module.symbols[symbol].name();
        let count = self.references.signature(symbol).map(|signature| signature.params.len());
        match count.filter(|_| name == "main" && self.layout.is_none()) {
            Some(0) => "__main_void",
            Some(2) => "__main_argc_argv",
            _ => name,
        }
    }

    pub fn index(&self, symbol: Symbol) -> u32 {
        self.indices[symbol].expect("the symbol is a function or an import")
    }

    fn type_index(&mut self, signature: &Signature) -> u32 {
        let signature = linear::fixed(signature);
        let key = [
            signature.param_types().map(value_type).collect(),
            signature.result_types().map(value_type).collect::<Vec<_>>(),
        ];
        *self.type_indices.entry(key).or_insert_with_key(|[params, results]| {
            self.types.ty().function(params.iter().copied(), results.iter().copied());
            self.types.len() - 1
        })
    }

    /// The contents of the code section.
    pub fn code(&mut self) -> Result<Piece, Diagnostic> {
        let (module, mut section) = (self.module, Piece::default());
        module.functions.len().encode(&mut section.bytes);
        for func in &module.functions {
            let body = function::write(func, self);
            section.append_sized(
                body.map_err(|message| module.files.diagnostic(module.symbols[func.symbol].loc, message))?,
            );
        }
        Ok(section)
    }

    /// Writes an instruction whose first operand is `value`, or else what the relocation of `index` gives.
    fn refer(&self, code: &mut Piece, opcode: u8, value: u32, kind: RelocationKind, index: u32) {
        code.bytes.push(opcode);
        if self.layout.is_some() {
            return value.encode(&mut code.bytes);
        }
        code.relocations.push(Relocation { kind, offset: code.bytes.len(), index, addend: 0 });
        code.bytes
            .extend((0..5).map(|byte| (value >> (7 * byte)) as u8 & 0x7f | if byte < 4 { 0x80 } else { 0 }));
    }

    pub fn push_address(&self, code: &mut Piece, symbol: Symbol) {
        const I32_CONST: u8 = 0x41;
        let mut sink = InstructionSink::new(&mut code.bytes);
        match (self.layout.map(|layout| layout.addresses[symbol]), self.module.symbols[symbol].function()) {
            (Some(Some(address)), _) => _ = sink.i32_const(address as i32),
            (Some(None), _) => _ = sink.global_get(self.index(symbol)),
            (None, Some(_)) => {
                self.refer(code, I32_CONST, 0, RelocationKind::TableIndex, self.numbers[symbol])
            }
            (None, None) => {
                self.refer(code, I32_CONST, 0, RelocationKind::MemoryAddress, self.numbers[symbol])
            }
        }
    }

    pub fn access_stack_pointer(&self, code: &mut Piece, sets: bool) {
        const GLOBAL_GET: u8 = 0x23;
        self.refer(code, GLOBAL_GET + u8::from(sets), self.stack_pointer, RelocationKind::GlobalIndex, 0);
    }

    /// Calls a function whose arguments are pushed. One that is missing, or has another type, traps.
    pub fn call(&mut self, code: &mut Piece, callee: Symbol, signature: &Signature, is_tail: bool) {
        const CALL: u8 = 0x10;
        let own = self.references.signature(callee).map(|own| self.type_index(own));
        match self.indices[callee].filter(|_| own == Some(self.type_index(signature))) {
            Some(index) => self.refer(
                code,
                CALL + 2 * u8::from(is_tail),
                index,
                RelocationKind::FunctionIndex,
                self.numbers[callee],
            ),
            None => _ = InstructionSink::new(&mut code.bytes).unreachable(),
        }
    }

    /// Calls the function whose address is pushed after its arguments.
    pub fn call_indirect(&mut self, code: &mut Piece, signature: &Signature, is_tail: bool) {
        const CALL_INDIRECT: u8 = 0x11;
        let ty = self.type_index(signature);
        self.refer(code, CALL_INDIRECT + 2 * u8::from(is_tail), ty, RelocationKind::TypeIndex, ty);
        code.bytes.push(0);
    }
}
