//! Writes a module that runs without a linker.

use hemi_ir::{Diagnostic, Module, Symbol};
use wasm_encoder::{
    CodeSection, ConstExpr, DataSection, ElementSection, Elements, ExportKind, ExportSection, GlobalSection,
    MemorySection, NameMap, NameSection, RawSection, Section, StartSection, TableSection,
};

use super::linker::{Linker, memory_type, table_type, word_global};
use crate::linear::{self, Layout, STACK_BYTES};
use crate::structured::References;

/// What the JavaScript API of WebAssembly allows a module.
const MOST_SEGMENTS: usize = 100_000;

fn word(value: u32) -> ConstExpr {
    ConstExpr::i32_const(value as i32)
}

pub(super) fn write(module: &Module, start: Option<Symbol>) -> Result<Vec<u8>, Diagnostic> {
    let references = References::new(module);
    let layout = Layout::new(module, &references)?;
    let mut linker = Linker::new(module, &references, Some(&layout))?;
    let code = linker.code()?;

    let (mut globals, mut exports) = (GlobalSection::new(), ExportSection::new());
    globals.global(word_global(true), &word(STACK_BYTES));
    exports.export("memory", ExportKind::Memory, 0);
    let mut export_address = |exports: &mut ExportSection, name: &str, address: u32| {
        exports.export(name, ExportKind::Global, linker.stack_pointer + globals.len());
        globals.global(word_global(false), &word(address));
    };
    export_address(&mut exports, "__heap_base", layout.heap_base);
    for symbol in linear::exports(module, &references)? {
        let about = &module.symbols[symbol];
        match layout.addresses[symbol].filter(|_| about.data().is_some()) {
            Some(address) => export_address(&mut exports, about.name(), address),
            None => _ = exports.export(about.name(), ExportKind::Func, linker.index(symbol)),
        }
    }

    let (mut data, segments) = (DataSection::new(), layout.segments(module).collect::<Vec<_>>());
    for neighbours in segments.chunks(segments.len().div_ceil(MOST_SEGMENTS).max(1)) {
        let (first, mut joined) = (neighbours[0].1, Vec::new());
        for (_, address, bytes) in neighbours {
            joined.resize((address - first) as usize, 0);
            joined.extend(bytes);
        }
        data.active(0, &word(first), joined);
    }
    let table: Vec<u32> = layout.table.iter().map(|&symbol| linker.index(symbol)).collect();
    let (mut function_names, mut names) = (NameMap::new(), NameSection::new());
    for func in &module.functions {
        function_names.append(linker.index(func.symbol), module.symbols[func.symbol].name());
    }
    names.functions(&function_names);

    let mut out = wasm_encoder::Module::new();
    out.section(&linker.types).section(&linker.imports).section(&linker.functions);
    out.section(TableSection::new().table(table_type(1 + table.len())));
    out.section(MemorySection::new().memory(memory_type(layout.pages())));
    out.section(&globals).section(&exports);
    if let Some(start) = start {
        out.section(&StartSection { function_index: linker.index(start) });
    }
    out.section(ElementSection::new().active(None, &word(1), Elements::Functions(table.into())));
    out.section(&RawSection { id: CodeSection::new().id(), data: &code.bytes })
        .section(&data)
        .section(&names);
    Ok(out.finish())
}
