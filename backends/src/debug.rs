//! DWARF for debuggers: the functions, their line tables, and their frames.

use gimli::write::{
    Address, AttributeValue, DwarfUnit, FrameTable, LineProgram, LineString, Result, Sections,
};
use gimli::{Encoding, Format, LineEncoding, SectionId};
use hemi_ir::{Linkage, Module};
use rustc_hash::FxHashMap;

use crate::CompiledFunction;
use crate::unwind::DwarfSection;

/// A name as DWARF can hold it: not empty, and without zero bytes.
fn string(name: Option<&str>) -> Vec<u8> {
    name.filter(|name| !name.is_empty()).unwrap_or("<unknown>").replace('\0', "\\0").into_bytes()
}

/// The sections that describe functions, which lie at `offsets` in one section. The symbol of an
/// address is the index of its function.
pub(crate) fn describe(
    module: &Module,
    functions: &[CompiledFunction],
    offsets: &[u64],
    frames: &FrameTable,
) -> Result<Vec<(SectionId, DwarfSection)>> {
    let encoding = Encoding { format: Format::Dwarf32, version: 4, address_size: 8 };
    let start = |symbol| Address::Symbol { symbol, addend: 0 };
    let first_line = functions.iter().find_map(|function| function.lines.first());
    let unit_name = string(first_line.and_then(|(_, loc)| module.files.name(loc.file())));
    let (folder, file) = (LineString::String(b".".into()), LineString::String(unit_name.clone()));
    let mut lines = LineProgram::new(encoding, LineEncoding::default(), folder, None, file, None);
    let mut files = FxHashMap::default();

    let mut dwarf = DwarfUnit::new(encoding);
    let root = dwarf.unit.root();
    let end =
        offsets.last().zip(functions.last()).map_or(0, |(offset, last)| offset + last.code.len() as u64);
    let unit = dwarf.unit.get_mut(root);
    unit.set(
        gimli::DW_AT_producer,
        AttributeValue::String(concat!("hemi ", env!("CARGO_PKG_VERSION")).into()),
    );
    unit.set(gimli::DW_AT_name, AttributeValue::String(unit_name));
    unit.set(gimli::DW_AT_low_pc, AttributeValue::Address(start(0)));
    unit.set(gimli::DW_AT_high_pc, AttributeValue::Udata(end));

    for (index, function) in functions.iter().enumerate() {
        let declared = &module.symbols[function.symbol];
        let entry = dwarf.unit.add(root, gimli::DW_TAG_subprogram);
        let entry = dwarf.unit.get_mut(entry);
        entry.set(gimli::DW_AT_name, AttributeValue::String(string(Some(declared.name()))));
        entry.set(gimli::DW_AT_external, AttributeValue::Flag(declared.linkage != Linkage::Local));
        entry.set(gimli::DW_AT_low_pc, AttributeValue::Address(start(index)));
        entry.set(gimli::DW_AT_high_pc, AttributeValue::Udata(function.code.len() as u64));

        lines.begin_sequence(Some(start(index)));
        for &(offset, loc) in &function.lines {
            let file = *files.entry(loc.file()).or_insert_with(|| {
                let name = LineString::String(string(module.files.name(loc.file())));
                lines.add_file(name, lines.default_directory(), None)
            });
            let row = lines.row();
            (row.address_offset, row.file) = (offset.into(), file);
            (row.line, row.column) = (loc.line().into(), loc.column().into());
            lines.generate_row();
        }
        lines.end_sequence(function.code.len() as u64);
    }
    dwarf.unit.line_program = lines;

    let mut sections = Sections::new(DwarfSection::default());
    dwarf.write(&mut sections)?;
    frames.write_debug_frame(&mut sections.debug_frame)?;
    let mut written = Vec::new();
    sections.for_each(|id, section| -> Result<()> {
        written.extend((!section.bytes.slice().is_empty()).then(|| (id, section.clone())));
        Ok(())
    })?;
    Ok(written)
}
