//! Writes an object for `wasm-ld`: a module with a symbol table and relocations, which imports its memory,
//! its table and its stack pointer. Each piece of data is a segment of its own.

use hemi_ir::{Data, Diagnostic, Initializer, Linkage, Module, SymbolData};
use wasm_encoder::{ConstExpr, CustomSection, Encode, RawSection, SectionId};

use super::linker::{Linker, Piece, Relocation, RelocationKind, memory_type, table_type, word_global};
use crate::linear::PAGE_BYTES;
use crate::structured::References;

const LINKING_VERSION: u8 = 2;
// The parts of the linking section.
const SEGMENT_INFO: u8 = 5;
const INIT_FUNCTIONS: u8 = 6;
const SYMBOL_TABLE: u8 = 8;
// The kinds of symbol.
const FUNCTION: u8 = 0;
const DATA: u8 = 1;
const GLOBAL: u8 = 2;
// Their flags.
const WEAK: u8 = 1;
const LOCAL: u8 = 2;
const HIDDEN: u8 = 4;
const UNDEFINED: u8 = 16;

/// The entries of a list, which is written after their count.
#[derive(Default)]
struct List {
    count: u32,
    bytes: Vec<u8>,
}

impl List {
    fn add(&mut self, fields: &[&dyn Encode]) {
        self.count += 1;
        self.extend(fields);
    }

    /// Adds fields to the last entry.
    fn extend(&mut self, fields: &[&dyn Encode]) {
        fields.iter().for_each(|field| field.encode(&mut self.bytes));
    }

    fn finish(self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.count.encode(&mut bytes);
        [bytes, self.bytes].concat()
    }
}

pub(super) fn write(module: &Module) -> Result<Vec<u8>, Diagnostic> {
    let references = References::new(module);
    let mut linker = Linker::new(module, &references, None)?;
    let code = linker.code()?;
    let (data, segments, size) = data_section(&linker)?;
    linker.imports.import("env", "__linear_memory", memory_type(size.div_ceil(PAGE_BYTES)));
    linker.imports.import("env", "__stack_pointer", word_global(true));
    linker.imports.import("env", "__indirect_function_table", table_type(0));

    let mut constructors = List::default();
    for symbol in &module.constructors_and_destructors()[0] {
        let priority =
            module.symbols[*symbol].function().and_then(|decl| decl.constructor).unwrap_or(u16::MAX);
        constructors.add(&[&u32::from(priority), &linker.numbers[*symbol]]);
    }
    let mut linking = vec![LINKING_VERSION];
    for (part, list) in
        [(SYMBOL_TABLE, symbol_table(&linker)), (SEGMENT_INFO, segments), (INIT_FUNCTIONS, constructors)]
    {
        linking.push(part);
        list.finish().as_slice().encode(&mut linking);
    }

    let mut out = wasm_encoder::Module::new();
    out.section(&linker.types).section(&linker.imports).section(&linker.functions);
    out.section(&RawSection { id: SectionId::Code as u8, data: &code.bytes });
    out.section(&RawSection { id: SectionId::Data as u8, data: &data.bytes });
    out.section(&CustomSection { name: "linking".into(), data: linking.into() });
    // The two sections follow those of the types, the imports and the functions.
    for (section, name, piece) in [(3, "reloc.CODE", code), (4, "reloc.DATA", data)] {
        let mut list = List::default();
        for Relocation { kind, offset, index, addend } in piece.relocations {
            list.add(&[&(kind as u32), &offset, &index]);
            if matches!(kind, RelocationKind::MemoryAddress | RelocationKind::MemoryAddressWord) {
                list.extend(&[&addend]);
            }
        }
        out.section(&CustomSection {
            name: name.into(),
            data: [vec![section], list.finish()].concat().into(),
        });
    }
    Ok(out.finish())
}

fn defined_data(about: &SymbolData) -> Option<(&Data, &Initializer)> {
    about.data().and_then(|data| Some((data, data.initializer.as_ref()?)))
}

/// The contents of the data section, the names and alignments of its segments, and the bytes that they span.
fn data_section(linker: &Linker) -> Result<(Piece, List, u32), Diagnostic> {
    let module = linker.module;
    let all = || module.symbols.iter().filter_map(|(_, about)| Some((about, defined_data(about)?)));
    let (mut section, mut segments, mut end) = (Piece::default(), List::default(), 0u64);
    all().count().encode(&mut section.bytes);
    for (about, (data, contents)) in all() {
        let address = end.next_multiple_of(data.align.bytes());
        // Even an empty object has an address of its own.
        let size = contents.size.max(1);
        end = address.saturating_add(size);
        if end > i32::MAX as u64 {
            return Err(module.files.diagnostic(about.loc, "the data must total under 2 GiB"));
        }
        let mut segment = Piece { bytes: contents.bytes.clone(), relocations: Vec::new() };
        segment.bytes.resize(size as usize, 0);
        for relocation in &contents.relocations {
            let kind = match module.symbols[relocation.target].function() {
                None => RelocationKind::MemoryAddressWord,
                Some(_) if relocation.addend == 0 => RelocationKind::TableIndexWord,
                Some(_) => {
                    return Err(module
                        .files
                        .diagnostic(about.loc, "a function's address can have no offset in an object"));
                }
            };
            let (offset, index) = (relocation.offset as usize, linker.numbers[relocation.target]);
            segment.bytes[offset..][..relocation.bytes as usize].fill(0);
            segment.relocations.push(Relocation { kind, offset, index, addend: relocation.addend as i32 });
        }
        let is_zeros = contents.relocations.is_empty() && contents.bytes.iter().all(|&byte| byte == 0);
        let group = match data.writable {
            false => ".rodata",
            true if is_zeros => ".bss",
            true => ".data",
        };
        segments.add(&[&format!("{group}.{}", about.name()).as_str(), &data.align.bytes().ilog2(), &0u32]);
        // An active segment of the one memory.
        section.bytes.push(0);
        ConstExpr::i32_const(address as i32).encode(&mut section.bytes);
        section.append_sized(segment);
    }
    Ok((section, segments, end as u32))
}

fn symbol_table(linker: &Linker) -> List {
    let (mut table, mut segments) = (List::default(), 0u32..);
    table.add(&[&u32::from(GLOBAL), &u32::from(UNDEFINED), &linker.stack_pointer]);
    for (symbol, about) in
        linker.module.symbols.iter().filter(|&(symbol, _)| linker.references.is_used(symbol))
    {
        let is_defined = linker.references.is_defined(symbol);
        let binding = match about.linkage {
            Linkage::Local => LOCAL,
            Linkage::Weak => WEAK,
            _ => 0,
        };
        let flags = u32::from(
            binding | if about.hidden { HIDDEN } else { 0 } | if is_defined { 0 } else { UNDEFINED },
        );
        if about.function().is_some() {
            table.add(&[&u32::from(FUNCTION), &flags, &linker.index(symbol)]);
            // An import has its name already.
            if is_defined {
                table.extend(&[&linker.name(symbol)]);
            }
            continue;
        }
        table.add(&[&u32::from(DATA), &flags, &about.name()]);
        if let Some(((_, contents), segment)) =
            defined_data(about).and_then(|data| Some((data, segments.next()?)))
        {
            table.extend(&[&segment, &0u32, &contents.size]);
        }
    }
    table
}
