//! Writes position-independent ELF objects.

use std::mem::offset_of;

use gimli::write::RelocationTarget;
use hemi_ir::{Data, Diagnostic, Initializer, Linkage, Module, SecondaryMap, Symbol, SymbolData, Type};
use hemi_microarch::Model;
use object::elf::{self, RelocationType};
use object::write::{self, Object, SectionId, StandardSection, SymbolId, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, RelocationFlags, SectionFlags, SectionKind, SymbolFlags,
    SymbolKind, SymbolScope,
};
use rustc_hash::FxHashMap;

use super::debug;
use super::unwind::frame_table;
use crate::{Backend, CompiledFunction, Field, Piece, Referent, RelocationKind, UnwindTable};

/// How ELF spells a target.
pub(crate) struct Elf {
    pub(crate) architecture: Architecture,
    /// The relocation that stores a 64-bit address.
    pub(crate) address: RelocationType,
    /// The one that stores a 32-bit offset into a debug section.
    pub(crate) offset: RelocationType,
    /// `e_flags`.
    pub(crate) flags: fn(&Model) -> u32,
    /// For a [`Field::RiscvPair`] it is that of the first instruction.
    pub(crate) relocation: fn(RelocationKind, Field) -> RelocationType,
}

/// The section in which a piece of data belongs.
pub(crate) fn section_of(data: &Data, contents: &Initializer) -> StandardSection {
    let zero = contents.relocations.is_empty() && contents.bytes.iter().all(|&byte| byte == 0);
    match (data.thread_local, data.writable) {
        (true, _) if zero => StandardSection::UninitializedTls,
        (true, _) => StandardSection::Tls,
        (false, true) if zero => StandardSection::UninitializedData,
        (false, true) => StandardSection::Data,
        (false, false) if contents.relocations.is_empty() => StandardSection::ReadOnlyData,
        (false, false) => StandardSection::ReadOnlyDataWithRel,
    }
}

/// The most bytes of data that a 32-bit distance from the code can span.
const MAX_DATA_BYTES: u64 = 1 << 31;

struct Writer<'a> {
    module: &'a Module,
    elf: &'a Elf,
    object: Object<'a>,
    symbols: SecondaryMap<Symbol, Option<SymbolId>>,
    library: FxHashMap<&'static str, SymbolId>,
}

type SectionHeader = elf::SectionHeader64<Endianness>;

/// A place in a section.
type Place = (SectionId, u64);

pub(crate) fn write(
    module: &Module,
    functions: &[CompiledFunction],
    backend: &Backend,
    model: &Model,
) -> Result<Vec<u8>, Diagnostic> {
    if let Some((_, symbol)) = module.symbols.iter().find(|(_, symbol)| symbol.name().contains('\0')) {
        let message = format!("ELF cannot hold the name {:?}, which has a zero byte", symbol.name());
        return Err(module.files.diagnostic(symbol.loc, message));
    }
    let mut writer = Writer::new(module, backend);
    let e_flags = elf::FileFlags((backend.elf.flags)(model));
    writer.object.flags = object::FileFlags::Elf { os_abi: elf::ELFOSABI_NONE, abi_version: 0, e_flags };

    let places: Vec<_> = functions.iter().map(|function| writer.define_function(function)).collect();
    let data = writer.define_data()?;
    for (function, places) in functions.iter().zip(&places) {
        writer.relocate_function(function, *places)?;
    }
    for (contents, (section, start)) in data {
        for relocation in &contents.relocations {
            let target = (writer.reference(relocation.target)?, relocation.addend);
            writer.relocate((section, start + relocation.offset), writer.elf.address, target);
        }
    }
    if !functions.is_empty() {
        let table = UnwindTable::describe(functions, (backend.unwind)());
        writer.add_unwind_table(&table, places.iter().map(|[code, _]| *code));
    }
    for (symbol, section) in hooks(module) {
        let target = (writer.reference(symbol)?, 0);
        let sh_type = if section.starts_with(".init") { elf::SHT_INIT_ARRAY } else { elf::SHT_FINI_ARRAY };
        let section = writer.object.add_section(Vec::new(), section.into_bytes(), SectionKind::Data);
        writer.object.section_mut(section).flags =
            SectionFlags::Elf { sh_type, sh_flags: elf::SHF_ALLOC | elf::SHF_WRITE };
        writer.object.append_section_data(section, &[0; 8], 8);
        writer.relocate((section, 0), writer.elf.address, target);
    }
    if functions.iter().any(|function| !function.lines.is_empty()) {
        writer.add_debug_sections(functions, &places, backend)?;
    }
    // Without this note, linkers make the stack executable.
    writer.object.add_section(Vec::new(), b".note.GNU-stack".to_vec(), SectionKind::Other);
    writer.object.write().map_err(cannot_write)
}

fn cannot_write(error: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(format!("cannot write the object: {error}"))
}

/// Each constructor and destructor, with the section in which the C library finds its address.
pub(crate) fn hooks(module: &Module) -> Vec<(Symbol, String)> {
    let [constructors, destructors] = module.constructors_and_destructors();
    let section = |list, priority| match priority {
        Some(priority) if priority != u16::MAX => format!(".{list}_array.{priority:05}"),
        _ => format!(".{list}_array"),
    };
    let decl = |symbol: Symbol| module.symbols[symbol].function().expect("a hook is a function");
    let before = constructors.into_iter().map(|symbol| (symbol, section("init", decl(symbol).constructor)));
    // The destructors of a section run from its end.
    before
        .chain(destructors.into_iter().rev().map(|symbol| (symbol, section("fini", decl(symbol).destructor))))
        .collect()
}

pub(crate) fn write_for_debugger(
    module: &Module,
    functions: &[CompiledFunction],
    backend: &Backend,
    address: u64,
) -> Result<Vec<u8>, Diagnostic> {
    let mut writer = Writer::new(module, backend);
    let places: Vec<_> = functions.iter().map(|function| [writer.define_code(function); 2]).collect();
    writer.add_debug_sections(functions, &places, backend)?;
    let mut bytes = writer.object.write().map_err(cannot_write)?;
    // The writer gives no section an address. That of the code is in the header after the null one.
    let headers = &bytes[offset_of!(elf::FileHeader64<Endianness>, e_shoff)..];
    let headers = u64::from_le_bytes(*headers.first_chunk().expect("the file has its header")) as usize;
    let field = headers + size_of::<SectionHeader>() + offset_of!(SectionHeader, sh_addr);
    bytes[field..field + 8].copy_from_slice(&address.to_le_bytes());
    Ok(bytes)
}

impl<'a> Writer<'a> {
    fn new(module: &'a Module, backend: &'a Backend) -> Writer<'a> {
        let object = Object::new(BinaryFormat::Elf, backend.elf.architecture, Endianness::Little);
        let (symbols, library) = Default::default();
        Writer { module, elf: &backend.elf, object, symbols, library }
    }

    fn add_debug_sections(
        &mut self,
        functions: &[CompiledFunction],
        places: &[[Place; 2]],
        backend: &Backend,
    ) -> Result<(), Diagnostic> {
        let offsets: Vec<_> = places.iter().map(|[(_, offset), _]| *offset).collect();
        let frames = frame_table(functions, (backend.unwind)());
        let sections = debug::describe(self.module, functions, &offsets, &frames).map_err(cannot_write)?;
        let mut ids = FxHashMap::default();
        for (name, contents) in &sections {
            let section = self.object.add_section(Vec::new(), name.name().into(), SectionKind::Debug);
            self.object.append_section_data(section, contents.bytes.slice(), 1);
            ids.insert(*name, section);
        }
        for (name, contents) in &sections {
            for relocation in &contents.relocations {
                let (section, offset) = match relocation.target {
                    RelocationTarget::Symbol(function) => places[function][0],
                    RelocationTarget::Section(other) => (ids[&other], 0),
                };
                let target = (self.object.section_symbol(section), offset as i64 + relocation.addend);
                let kind = if relocation.size == 8 { self.elf.address } else { self.elf.offset };
                self.relocate((ids[name], relocation.offset as u64), kind, target);
            }
        }
        Ok(())
    }

    fn define_code(&mut self, function: &CompiledFunction) -> Place {
        let place = self.append(StandardSection::Text, &function.code, function.code_align.into());
        self.define(function.symbol, place, function.code.len() as u64);
        place
    }

    fn append(&mut self, section: StandardSection, bytes: &[u8], align: u64) -> Place {
        let section = self.object.section_id(section);
        (section, self.object.append_section_data(section, bytes, align))
    }

    /// Returns where the code and the constants went.
    fn define_function(&mut self, function: &CompiledFunction) -> [Place; 2] {
        let code = self.define_code(function);
        if function.constants.is_empty() {
            return [code; 2];
        }
        [
            code,
            self.append(StandardSection::ReadOnlyData, &function.constants, function.constants_align.into()),
        ]
    }

    fn define_data(&mut self) -> Result<Vec<(&'a Initializer, Place)>, Diagnostic> {
        let mut defined = Vec::new();
        let mut total = 0_u64;
        for (symbol, declared) in self.module.symbols.iter() {
            let Some(data @ Data { initializer: Some(contents), .. }) = declared.data() else { continue };
            total = total.saturating_add(contents.size);
            if total >= MAX_DATA_BYTES {
                let message = format!("with `{}`, the module has 2 GiB of data or more", declared.name());
                return Err(self.module.files.diagnostic(declared.loc, message));
            }
            let section = self.object.section_id(section_of(data, contents));
            // Even an empty object has an address of its own.
            let size = contents.size.max(1);
            let start = if self.object.section(section).is_bss() {
                self.object.append_section_bss(section, size, data.align.bytes())
            } else {
                let mut bytes = contents.bytes.clone();
                bytes.resize(size as usize, 0);
                self.object.append_section_data(section, &bytes, data.align.bytes())
            };
            self.define(symbol, (section, start), contents.size);
            defined.push((contents, (section, start)));
        }
        Ok(defined)
    }

    fn define(&mut self, symbol: Symbol, (section, value): Place, size: u64) {
        let entry = write::Symbol {
            value,
            size,
            section: SymbolSection::Section(section),
            ..self.undefined(&self.module.symbols[symbol])
        };
        self.symbols[symbol] = Some(self.object.add_symbol(entry));
    }

    fn undefined(&self, symbol: &SymbolData) -> write::Symbol {
        // RISC-V's lazy binding may destroy the vector registers, so the psABI has functions that pass vectors say so.
        let passes_vectors = symbol.function().is_some_and(|decl| {
            decl.signature.param_types().chain(decl.signature.result_types()).any(Type::is_vector)
        });
        let is_variant = passes_vectors && self.elf.architecture == Architecture::Riscv64;
        undefined(symbol, if is_variant { elf::STO_RISCV_VARIANT_CC } else { elf::SymbolOther(0) })
    }

    /// The entry for a symbol, which is imported unless it has been defined.
    fn reference(&mut self, symbol: Symbol) -> Result<SymbolId, Diagnostic> {
        if let Some(id) = self.symbols[symbol] {
            return Ok(id);
        }
        let declared = &self.module.symbols[symbol];
        if declared.linkage == Linkage::Local {
            let message = format!("the local symbol `{}` is used but not defined", declared.name());
            return Err(self.module.files.diagnostic(declared.loc, message));
        }
        let id = self.object.add_symbol(self.undefined(declared));
        self.symbols[symbol] = Some(id);
        Ok(id)
    }

    fn library_function(&mut self, name: &'static str) -> Result<SymbolId, Diagnostic> {
        let symbols = &self.module.symbols;
        if let Some(own) = symbols.lookup(name).filter(|&own| symbols[own].linkage != Linkage::Local) {
            return self.reference(own);
        }
        let entry = || import(name, SymbolKind::Text, SymbolScope::Dynamic);
        Ok(*self.library.entry(name).or_insert_with(|| self.object.add_symbol(entry())))
    }

    fn relocate_function(
        &mut self,
        function: &CompiledFunction,
        places: [Place; 2],
    ) -> Result<(), Diagnostic> {
        let place = |piece: Piece| places[piece as usize];
        for relocation in &function.relocations {
            let (symbol, offset) = match relocation.referent {
                Referent::Symbol(symbol) => (self.reference(symbol)?, 0),
                Referent::Library(name) => (self.library_function(name)?, 0),
                Referent::Own(piece) => (self.object.section_symbol(place(piece).0), place(piece).1 as i64),
            };
            let (section, start) = place(relocation.piece);
            let field = (section, start + u64::from(relocation.offset));
            self.relocate(
                field,
                (self.elf.relocation)(relocation.kind, relocation.field),
                (symbol, offset + relocation.addend),
            );
            if let Field::RiscvPair { store } = relocation.field
                && relocation.kind != RelocationKind::Call
            {
                self.relocate_low_half(field, store);
            }
        }
        Ok(())
    }

    /// The second instruction of a RISC-V pair names the first, by a label.
    fn relocate_low_half(&mut self, (section, value): Place, store: bool) {
        let label = import(&format!(".Lhigh{value:x}"), SymbolKind::Label, SymbolScope::Compilation);
        let label = self.object.add_symbol(write::Symbol {
            value,
            section: SymbolSection::Section(section),
            ..label
        });
        let kind = if store { elf::R_RISCV_PCREL_LO12_S } else { elf::R_RISCV_PCREL_LO12_I };
        self.relocate((section, value + 4), kind, (label, 0));
    }

    fn relocate(&mut self, (section, offset): Place, r_type: RelocationType, target: (SymbolId, i64)) {
        let flags = RelocationFlags::Elf { r_type };
        let relocation = write::Relocation { offset, symbol: target.0, addend: target.1, flags };
        self.object.add_relocation(section, relocation).expect("explicit addends need no check");
    }

    fn add_unwind_table(&mut self, table: &UnwindTable, functions: impl Iterator<Item = Place>) {
        let section = self.object.add_section(Vec::new(), b".eh_frame".to_vec(), SectionKind::ReadOnlyData);
        self.object.append_section_data(section, &table.bytes, 8);
        let relative = (self.elf.relocation)(RelocationKind::Relative, Field::Word);
        for (&field, (text, start)) in table.starts.iter().zip(functions) {
            let text = self.object.section_symbol(text);
            self.relocate((section, field as u64), relative, (text, start as i64));
        }
    }
}

fn import(name: &str, kind: SymbolKind, scope: SymbolScope) -> write::Symbol {
    let (section, flags) = (SymbolSection::Undefined, SymbolFlags::None);
    write::Symbol { name: name.into(), value: 0, size: 0, kind, scope, weak: false, section, flags }
}

fn undefined(symbol: &SymbolData, other: elf::SymbolOther) -> write::Symbol {
    let (kind, st_type) = match symbol.data() {
        None => (SymbolKind::Text, elf::STT_FUNC),
        Some(data) if data.thread_local => (SymbolKind::Tls, elf::STT_TLS),
        Some(_) => (SymbolKind::Data, elf::STT_OBJECT),
    };
    let (scope, binding) = match symbol.linkage {
        Linkage::Local => (SymbolScope::Compilation, elf::STB_LOCAL),
        Linkage::Weak => (SymbolScope::Dynamic, elf::STB_WEAK),
        _ => (SymbolScope::Dynamic, elf::STB_GLOBAL),
    };
    let hidden = symbol.hidden && symbol.linkage != Linkage::Local;
    let visibility = if hidden { elf::STV_HIDDEN } else { elf::STV_DEFAULT };
    let flags = SymbolFlags::Elf {
        st_info: elf::SymbolInfo::new(binding, st_type),
        st_other: other.with_visibility(visibility),
    };
    write::Symbol { flags, weak: symbol.linkage == Linkage::Weak, ..import(symbol.name(), kind, scope) }
}
