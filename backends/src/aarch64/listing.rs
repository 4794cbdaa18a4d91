//! Decodes a function to text by the instruction table, as the GNU and LLVM assemblers read it.

use std::sync::OnceLock;

use super::encoding::{Row, Size, Slot};
use super::table::{self, BFM};
use crate::output::listing::{Decoded, Names, write_instructions};
use crate::{CompiledFunction, Field, Relocation, RelocationKind};

/// The row and the size of a word. Of several it is the one with the most fixed bits, such as `mov` for `orr`.
fn identify(word: u32) -> (&'static Row, Size) {
    type Pattern = ((u32, u32), &'static Row, Size);
    static PATTERNS: OnceLock<Vec<Pattern>> = OnceLock::new();
    let patterns = PATTERNS.get_or_init(|| {
        let all = table::rows().flat_map(|row| row.sizes().map(move |size| (row.pattern(size), row, size)));
        let mut all: Vec<_> = all.collect();
        all.sort_by_key(|((mask, _), ..)| mask.count_zeros());
        all
    });
    let found = patterns.iter().find(|((mask, bits), ..)| word & mask == *bits);
    found.map(|&(_, row, size)| (row, size)).expect("every word comes from a row")
}

/// A bitfield move by the name of what it does.
fn bitfield_text(row: &Row, size: Size, word: u32) -> String {
    let values: Vec<_> = row.decode(size, word).map(|(_, value)| value).collect();
    let (rotation, top, width) = (values[2], values[3], size.bits());
    let (sign, text) = (&row.name[..1], row.text(size, word));
    let registers = &text[row.name.len()..text.find('#').expect("it has immediates")];
    match (sign, top) {
        ("s", _) if top == width - 1 => format!("asr{registers}#{rotation}"),
        _ if top == width - 1 => format!("lsr{registers}#{rotation}"),
        ("u", _) if top + 1 == rotation => format!("lsl{registers}#{}", width - rotation),
        _ if top < rotation => format!("{sign}bfiz{registers}#{}, #{}", width - rotation, top + 1),
        _ => format!("{sign}bfx{registers}#{rotation}, #{}", top + 1 - rotation),
    }
}

pub(super) fn decode(word: u32) -> Decoded {
    let (row, size) = identify(word);
    let is_bitfield = BFM.iter().any(|each| std::ptr::eq(each, row));
    let text = if is_bitfield { bitfield_text(row, size, word) } else { row.text(size, word) };
    let branch = row.decode(size, word).find(|(slot, _)| matches!(slot, Slot::Distance(..)));
    Decoded { bytes: 4, text, branch: branch.map(|(_, distance)| (distance as i32).into()) }
}

/// The text of an instruction whose immediate a relocation gives.
fn relocated(text: &str, relocation: &Relocation, names: &Names) -> String {
    let name = names.at(relocation.referent, relocation.addend);
    let operator = match (relocation.kind, relocation.field) {
        (_, Field::ArmMark) => return format!(".tlsdesccall {name}\n\t{text}"),
        (_, Field::ArmBranch) => return format!("{text}{name}"),
        (RelocationKind::Indirect, Field::ArmPage) => ":got:",
        (RelocationKind::Indirect, _) => ":got_lo12:",
        (RelocationKind::ThreadLocal, Field::ArmPage) => ":tlsdesc:",
        (RelocationKind::ThreadLocal, _) => ":tlsdesc_lo12:",
        (_, Field::ArmPage) => "",
        _ => ":lo12:",
    };
    match text.strip_suffix(']') {
        Some(access) => format!("{access}, {operator}{name}]"),
        None => format!("{}{operator}{name}", text.trim_end_matches("#0")),
    }
}

pub(super) fn disassemble(function: &CompiledFunction, names: &Names, text: &mut String) {
    let words = function.code.as_chunks().0.iter().map(|&bytes| identify(u32::from_le_bytes(bytes)));
    let mut extensions: Vec<_> = words.filter_map(|(row, size)| extension(row.needs(size)?)).collect();
    extensions.sort_unstable();
    extensions.dedup();
    if !extensions.is_empty() {
        *text += &format!("\t.arch armv8.2-a+{}\n", extensions.join("+"));
    }
    write_instructions(function, names, text, |code, _, relocation| {
        let decoded = decode(u32::from_le_bytes(*code.first_chunk().expect("the code is whole words")));
        match relocation {
            Some(relocation) => {
                Decoded { text: relocated(&decoded.text, relocation, names), branch: None, ..decoded }
            }
            None => decoded,
        }
    });
}

/// What assemblers call a feature that is not in the base architecture.
fn extension(feature: hemi_microarch::Feature) -> Option<&'static str> {
    match feature {
        hemi_microarch::Feature::Neon => None,
        hemi_microarch::Feature::FullFp16 => Some("fp16"),
        _ => Some(feature.name()),
    }
}
