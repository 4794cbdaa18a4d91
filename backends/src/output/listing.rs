//! Writes a module as assembly text, by decoding the bytes that an object would hold.

use std::borrow::Cow;
use std::fmt::Write;

use hemi_ir::{Data, EntitySet, Initializer, Linkage, Module, SymbolData};
use hemi_microarch::Features;
use object::write::StandardSection;

use super::object::{hooks, section_of};
use crate::{CompiledFunction, Piece, Referent, Relocation};

macro_rules! line {
    ($text:expr, $($format:tt)*) => {
        writeln!($text, $($format)*).expect("a string takes any text")
    };
}
pub(crate) use line;

/// Appends the lines of a function's instructions to the text.
pub(crate) type Disassembler = fn(&CompiledFunction, &Names, &mut String);

/// Spells what the code of one function refers to.
pub(crate) struct Names<'a> {
    module: &'a Module,
    function: usize,
    /// Where extensions give the same bytes different meanings, these tell which is meant.
    pub(crate) features: Features,
}

impl Names<'_> {
    /// The label of an offset in the function's code.
    pub(crate) fn label(&self, offset: u64) -> String {
        format!(".L{}_{offset:x}", self.function)
    }

    /// The name of a referent, with `offset` added.
    pub(crate) fn at(&self, referent: Referent, offset: i64) -> String {
        match referent {
            Referent::Symbol(symbol) => plus(&quoted(self.module.symbols[symbol].name()), offset),
            Referent::Library(name) => plus(name, offset),
            Referent::Own(Piece::Constants) => plus(&format!(".Lconstants{}", self.function), offset),
            Referent::Own(Piece::Code) => plus(&self.label(0), offset),
        }
    }
}

/// One instruction as text.
pub(crate) struct Decoded {
    pub(crate) bytes: usize,
    pub(crate) text: String,
    /// For a branch within the function, the distance to its target, whose label is added to the text.
    pub(crate) branch: Option<i64>,
}

/// Writes a function's instructions with their labels. `decode` gets the code from an instruction on, its
/// offset, and the relocation that starts there.
pub(crate) fn write_instructions(
    function: &CompiledFunction,
    names: &Names,
    text: &mut String,
    mut decode: impl FnMut(&[u8], u64, Option<&Relocation>) -> Decoded,
) {
    let (in_code, in_tables): (Vec<&Relocation>, Vec<_>) =
        function.relocations.iter().partition(|relocation| relocation.piece == Piece::Code);
    let mut labels = table_targets(&in_code, &in_tables, 0);
    let mut relocations = in_code.into_iter().peekable();
    let (mut lines, mut offset) = (Vec::new(), 0);
    while offset < function.code.len() as u64 {
        while relocations.next_if(|relocation| u64::from(relocation.offset) < offset).is_some() {}
        let relocation = relocations.next_if(|relocation| u64::from(relocation.offset) == offset);
        let mut decoded = decode(&function.code[offset as usize..], offset, relocation);
        if let Some(target) = decoded.branch.map(|distance| offset.wrapping_add_signed(distance)) {
            decoded.text += &names.label(target);
            labels.push(target);
        }
        lines.push((offset, decoded.text));
        offset += decoded.bytes as u64;
    }
    labels.push(0);
    labels.sort_unstable();
    for (offset, spelled) in lines {
        if labels.binary_search(&offset).is_ok() {
            line!(text, "{}:", names.label(offset));
        }
        line!(text, "\t{spelled}");
    }
}

/// The offsets to which jump tables lead. An entry is relative to its table, which the code names with
/// an addend that is `bias` too small.
pub(crate) fn table_targets(in_code: &[&Relocation], in_tables: &[&Relocation], bias: i64) -> Vec<u64> {
    let in_constants =
        in_code.iter().filter(|relocation| relocation.referent == Referent::Own(Piece::Constants));
    let mut starts: Vec<_> = in_constants.map(|relocation| relocation.addend + bias).collect();
    starts.sort_unstable();
    let case = |entry: &&Relocation| {
        let table = starts[..starts.partition_point(|&start| start <= entry.offset.into())].last();
        table.map(|table| (entry.addend - (i64::from(entry.offset) - table)) as u64)
    };
    in_tables.iter().filter_map(case).collect()
}

fn plus(name: &str, offset: i64) -> String {
    if offset == 0 { name.to_owned() } else { format!("{name}{offset:+}") }
}

/// The name as an assembler reads it. No character of it can end the line or the quotes.
fn quoted(name: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '.';
    if name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && name.chars().all(plain) {
        name.into()
    } else {
        format!("{name:?}").into()
    }
}

pub(crate) fn write(
    module: &Module,
    functions: &[CompiledFunction],
    disassemble: Disassembler,
    features: Features,
) -> String {
    let mut text = String::new();
    for (index, function) in functions.iter().enumerate() {
        let names = Names { module, function: index, features };
        line!(text, "\t.text");
        write_header(&mut text, &module.symbols[function.symbol], function.code_align.into());
        disassemble(function, &names, &mut text);
        if !function.constants.is_empty() {
            write_constants(&mut text, function, &names);
        }
        text.push('\n');
    }
    for (_, symbol) in module.symbols.iter() {
        if let Some(data @ Data { initializer: Some(contents), .. }) = symbol.data() {
            line!(text, "\t.section {}", section_name(section_of(data, contents)));
            write_header(&mut text, symbol, data.align.bytes());
            write_contents(&mut text, contents, module);
        }
    }
    let mut defined = EntitySet::new();
    defined.extend(functions.iter().map(|function| function.symbol));
    for (symbol, declared) in module.symbols.iter() {
        let imported = declared.data().map_or(!defined.contains(symbol), |data| data.initializer.is_none());
        if imported && declared.linkage == Linkage::Weak {
            line!(text, "\t.weak {}", quoted(declared.name()));
        }
    }
    for (symbol, section) in hooks(module) {
        line!(
            text,
            "\t.section {section},\"aw\"\n\t.balign 8\n\t.quad {}",
            quoted(module.symbols[symbol].name())
        );
    }
    line!(text, "\t.section .note.GNU-stack,\"\",@progbits");
    text
}

fn section_name(section: StandardSection) -> &'static str {
    match section {
        StandardSection::UninitializedTls => ".tbss",
        StandardSection::Tls => ".tdata",
        StandardSection::UninitializedData => ".bss",
        StandardSection::ReadOnlyData => ".rodata",
        StandardSection::ReadOnlyDataWithRel => ".data.rel.ro",
        _ => ".data",
    }
}

fn write_header(text: &mut String, symbol: &SymbolData, align: u64) {
    let name = quoted(symbol.name());
    match symbol.linkage {
        Linkage::Local => {}
        Linkage::Weak => line!(text, "\t.weak {name}"),
        _ => line!(text, "\t.globl {name}"),
    }
    if symbol.hidden {
        line!(text, "\t.hidden {name}");
    }
    line!(text, "\t.balign {align}\n{name}:");
}

fn write_constants(text: &mut String, function: &CompiledFunction, names: &Names) {
    let name = names.at(Referent::Own(Piece::Constants), 0);
    line!(text, "\t.section .rodata\n\t.balign {}\n{name}:", function.constants_align);
    let mut done = 0;
    for entry in function.relocations.iter().filter(|relocation| relocation.piece == Piece::Constants) {
        write_bytes(text, &function.constants[done..entry.offset as usize]);
        line!(text, "\t.long {} - .", names.at(entry.referent, entry.addend));
        done = entry.offset as usize + 4;
    }
    write_bytes(text, &function.constants[done..]);
}

fn write_contents(text: &mut String, contents: &Initializer, module: &Module) {
    let span = |text: &mut String, from: u64, to: u64| {
        let known = |offset: u64| offset.min(contents.bytes.len() as u64) as usize;
        let bytes = &contents.bytes[known(from)..known(to)];
        let nonzero = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        write_bytes(text, &bytes[..nonzero]);
        if to - from > nonzero as u64 {
            line!(text, "\t.zero {}", to - from - nonzero as u64);
        }
    };
    let mut done = 0;
    for relocation in &contents.relocations {
        span(text, done, relocation.offset);
        line!(text, "\t.quad {}", plus(&quoted(module.symbols[relocation.target].name()), relocation.addend));
        done = relocation.offset + 8;
    }
    span(text, done, contents.size);
}

fn write_bytes(text: &mut String, bytes: &[u8]) {
    for row in bytes.chunks(16) {
        let row: Vec<_> = row.iter().map(|byte| format!("{byte:#04x}")).collect();
        line!(text, "\t.byte {}", row.join(","));
    }
}
