//! DWARF for debuggers: the functions, with their lines, variables, frames and inlined calls.

use gimli::write::{
    Address, AttributeValue, DwarfUnit, Expression, FileId, FrameTable, LineProgram, LineString, Range,
    RangeList, Result, Sections, Unit, UnitEntryId,
};
use gimli::{Encoding, Format, LineEncoding, SectionId};
use hemi_ir::{InlineSite, Linkage, Module, SecondaryMap, SourceFile, Symbol, Type};
use rustc_hash::FxHashMap;

use super::unwind::DwarfSection;
use crate::CompiledFunction;
use crate::compiled::PlacedVariable;

/// A name as DWARF can hold it: not empty, and without zero bytes.
fn string(name: Option<&str>) -> Vec<u8> {
    name.filter(|name| !name.is_empty()).unwrap_or("<unknown>").replace('\0', "\\0").into_bytes()
}

/// The entries for types, each by its lanes, whether they are unsigned, and their number.
#[derive(Default)]
struct Types(FxHashMap<(Type, bool, u32), UnitEntryId>);

impl Types {
    fn entry(&mut self, unit: &mut Unit, lane: Type, unsigned: bool, count: u32) -> UnitEntryId {
        if let Some(&known) = self.0.get(&(lane, unsigned, count)) {
            return known;
        }
        let tag = match (count, lane.is_ptr()) {
            (1, true) => gimli::DW_TAG_pointer_type,
            (1, false) => gimli::DW_TAG_base_type,
            _ => gimli::DW_TAG_array_type,
        };
        let id = unit.add(unit.root(), tag);
        unit.get_mut(id).set(gimli::DW_AT_byte_size, AttributeValue::Udata((lane.bytes() * count).into()));
        if count != 1 {
            let (element, range) =
                (self.entry(unit, lane, unsigned, 1), unit.add(id, gimli::DW_TAG_subrange_type));
            unit.get_mut(id).set(gimli::DW_AT_type, AttributeValue::UnitRef(element));
            unit.get_mut(range).set(gimli::DW_AT_count, AttributeValue::Udata(count.into()));
        } else if !lane.is_ptr() {
            // gdb tells the 16-bit formats by these names, and knows no narrower ones: those show their bits.
            let (name, encoding) = match lane {
                Type::F16 => ("_Float16".into(), gimli::DW_ATE_float),
                Type::BF16 => ("__bf16".into(), gimli::DW_ATE_float),
                Type::F32 | Type::F64 => (lane.to_string(), gimli::DW_ATE_float),
                _ if lane.is_int() && !unsigned => (lane.to_string(), gimli::DW_ATE_signed),
                _ => (format!("u{}", 8 * lane.bytes()), gimli::DW_ATE_unsigned),
            };
            unit.get_mut(id).set(gimli::DW_AT_name, AttributeValue::String(name.into_bytes()));
            unit.get_mut(id).set(gimli::DW_AT_encoding, AttributeValue::Encoding(encoding));
        }
        self.0.insert((lane, unsigned, count), id);
        id
    }
}

/// A function is one scope, so the second variable named `i` becomes `i_2`.
fn add_variables(unit: &mut Unit, function: UnitEntryId, variables: &[PlacedVariable], types: &mut Types) {
    let mut seen: FxHashMap<&str, u32> = FxHashMap::default();
    for PlacedVariable { variable, bytes, place } in variables {
        let lane = variable.ty.lane();
        let ty = types.entry(unit, lane, variable.unsigned, bytes / lane.bytes());
        let name = match seen.entry(&variable.name).and_modify(|count| *count += 1).or_insert(1) {
            1 => variable.name.to_string(),
            count => format!("{}_{count}", variable.name),
        };
        let entry = unit.add(function, gimli::DW_TAG_variable);
        let entry = unit.get_mut(entry);
        entry.set(gimli::DW_AT_name, AttributeValue::String(string(Some(&name))));
        entry.set(gimli::DW_AT_type, AttributeValue::UnitRef(ty));
        if let Some((register, offset)) = *place {
            let mut location = Expression::new();
            location.op_breg(register, offset);
            entry.set(gimli::DW_AT_location, AttributeValue::Exprloc(location));
        }
    }
}

/// The code of each inlined call, with that of the calls within it, as rising ranges of offsets.
fn inlined_ranges(function: &CompiledFunction) -> SecondaryMap<InlineSite, Vec<(u32, u32)>> {
    let mut ranges = SecondaryMap::<InlineSite, Vec<(u32, u32)>>::new();
    let ends = function.lines.iter().skip(1).map(|&(offset, _)| offset).chain([function.code.len() as u32]);
    for (&(start, loc), end) in function.lines.iter().zip(ends).filter(|&(&(start, _), end)| start < end) {
        for site in std::iter::successors(loc.site(), |&site| function.inlined_calls[site].loc.site()) {
            match ranges[site].last_mut() {
                Some((_, last_end)) if *last_end == start => *last_end = end,
                _ => ranges[site].push((start, end)),
            }
        }
    }
    ranges
}

/// The line program, and the entries that the functions of a module share.
struct Sources<'a> {
    module: &'a Module,
    lines: LineProgram,
    files: FxHashMap<SourceFile, FileId>,
    origins: FxHashMap<Symbol, UnitEntryId>,
}

impl Sources<'_> {
    fn file(&mut self, file: SourceFile) -> FileId {
        *self.files.entry(file).or_insert_with(|| {
            let name = LineString::String(string(self.module.files.name(file)));
            self.lines.add_file(name, self.lines.default_directory(), None)
        })
    }

    /// The entry, without code, that all inlined copies of a function refer to.
    fn origin(&mut self, unit: &mut Unit, callee: Symbol) -> UnitEntryId {
        *self.origins.entry(callee).or_insert_with(|| {
            let id = unit.add(unit.root(), gimli::DW_TAG_subprogram);
            let name = string(Some(self.module.symbols[callee].name()));
            unit.get_mut(id).set(gimli::DW_AT_name, AttributeValue::String(name));
            unit.get_mut(id).set(gimli::DW_AT_inline, AttributeValue::Inline(gimli::DW_INL_inlined));
            id
        })
    }

    /// Describes the inlined calls that have code, in a function that lies `offset` bytes into the unit.
    fn add_inlined_calls(
        &mut self,
        unit: &mut Unit,
        subprogram: UnitEntryId,
        function: &CompiledFunction,
        offset: u64,
    ) {
        let ranges = inlined_ranges(function);
        let mut entries = SecondaryMap::<InlineSite, _>::with_default(subprogram);
        for (site, call) in function.inlined_calls.iter().filter(|&(site, _)| !ranges[site].is_empty()) {
            let parent = call.loc.site().map_or(subprogram, |outer| entries[outer]);
            let id = unit.add(parent, gimli::DW_TAG_inlined_subroutine);
            entries[site] = id;
            let pairs = ranges[site].iter().map(|&(begin, end)| Range::OffsetPair {
                begin: offset + u64::from(begin),
                end: offset + u64::from(end),
            });
            let (list, origin) =
                (unit.ranges.add(RangeList(pairs.collect())), self.origin(unit, call.callee));
            let entry = unit.get_mut(id);
            entry.set(gimli::DW_AT_abstract_origin, AttributeValue::UnitRef(origin));
            entry.set(gimli::DW_AT_ranges, AttributeValue::RangeListRef(list));
            if call.loc.is_known() {
                entry
                    .set(gimli::DW_AT_call_file, AttributeValue::FileIndex(Some(self.file(call.loc.file()))));
                entry.set(gimli::DW_AT_call_line, AttributeValue::Udata(call.loc.line().into()));
                entry.set(gimli::DW_AT_call_column, AttributeValue::Udata(call.loc.column().into()));
            }
        }
    }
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
    let lines = LineProgram::new(encoding, LineEncoding::default(), folder, None, file, None);
    let mut sources = Sources { module, lines, files: FxHashMap::default(), origins: FxHashMap::default() };
    let mut types = Types::default();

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
        let subprogram = dwarf.unit.add(root, gimli::DW_TAG_subprogram);
        add_variables(&mut dwarf.unit, subprogram, &function.variables, &mut types);
        sources.add_inlined_calls(&mut dwarf.unit, subprogram, function, offsets[index]);
        let entry = dwarf.unit.get_mut(subprogram);
        entry.set(gimli::DW_AT_name, AttributeValue::String(string(Some(declared.name()))));
        entry.set(gimli::DW_AT_external, AttributeValue::Flag(declared.linkage != Linkage::Local));
        entry.set(gimli::DW_AT_low_pc, AttributeValue::Address(start(index)));
        entry.set(gimli::DW_AT_high_pc, AttributeValue::Udata(function.code.len() as u64));

        sources.lines.begin_sequence(Some(start(index)));
        for &(offset, loc) in &function.lines {
            let file = sources.file(loc.file());
            let row = sources.lines.row();
            (row.address_offset, row.file) = (offset.into(), file);
            (row.line, row.column) = (loc.line().into(), loc.column().into());
            sources.lines.generate_row();
        }
        sources.lines.end_sequence(function.code.len() as u64);
    }
    dwarf.unit.line_program = sources.lines;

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
