//! Decodes a function to text, as LLVM's assembler and GNU's read it.
//!
//! A compressed instruction is spelled as the full one, which assemblers compress again. The ET-SOC's
//! instructions, which few assemblers know, are given as their bits, with the text in a comment.

use std::fmt::Write;

use hemi_microarch::{Feature, Features};

use super::encoding::{Row, Syntax, Values};
use super::inst::{RA, SCRATCH};
use super::table::{AUIPC, JALR, all_rows};
use crate::output::listing::{Decoded, Names, line, write_instructions};
use crate::{CompiledFunction, Relocation, RelocationKind};

const INTEGERS: [&str; 32] = [
    "zero", "ra", "sp", "gp", "tp", "t0", "t1", "t2", "s0", "s1", "a0", "a1", "a2", "a3", "a4", "a5", "a6",
    "a7", "s2", "s3", "s4", "s5", "s6", "s7", "s8", "s9", "s10", "s11", "t3", "t4", "t5", "t6",
];
const FLOATS: [&str; 32] = [
    "ft0", "ft1", "ft2", "ft3", "ft4", "ft5", "ft6", "ft7", "fs0", "fs1", "fa0", "fa1", "fa2", "fa3", "fa4",
    "fa5", "fa6", "fa7", "fs2", "fs3", "fs4", "fs5", "fs6", "fs7", "fs8", "fs9", "fs10", "fs11", "ft8",
    "ft9", "ft10", "ft11",
];

pub(super) fn disassemble(function: &CompiledFunction, names: &Names, text: &mut String) {
    let is_packed = names.features.has(Feature::Xaifet);
    let (mut body, mut used) = (String::new(), Features::default());
    write_instructions(function, names, &mut body, |code, offset, relocation| {
        let (row, values, bytes) = decode(code, is_packed);
        used = row
            .feature
            .filter(|&feature| feature != Feature::Xaifet)
            .map_or(used, |feature| used.with(feature));
        if std::ptr::eq(row, &AUIPC) {
            let (second, second_values, _) = decode(&code[4..], is_packed);
            return spell_pair(values, (second, second_values), relocation, names, offset);
        }
        let mut text = spell(row, &values, None);
        if row.feature == Some(Feature::Xaifet) {
            text = format!(".insn 4, {:#010x}  # {text}", word_at(code));
        }
        let branch = row.fields.iter().zip(values).find(|(field, _)| field.syntax == Syntax::Target);
        Decoded { bytes, text, branch: branch.map(|(_, distance)| distance.into()) }
    });
    line!(
        text,
        "\t.option {}\n\t.option norelax",
        if names.features.has(Feature::C) { "rvc" } else { "norvc" }
    );
    used.iter().for_each(|feature| line!(text, "\t.option arch, +{}", feature.name()));
    text.push_str(&body);
}

fn word_at(code: &[u8]) -> u32 {
    u32::from_le_bytes(std::array::from_fn(|index| code.get(index).copied().unwrap_or(0)))
}

/// The instruction that the code starts with, its operands and its size.
pub(super) fn decode(code: &[u8], is_packed: bool) -> (&'static Row, Values, usize) {
    let word = word_at(code);
    // Of two rows that fit, the one that comes first is the special case.
    let found = all_rows(is_packed).filter_map(|row| match word & 3 {
        3 => Some((row, row.decode(word)?, 4)),
        _ => Some((row, row.shorts.iter().find_map(|short| short.decode(word as u16))?, 2)),
    });
    let is_wrong_lui =
        |(row, values, bytes): &(&Row, Values, usize)| row.name[0] == "lui" && *bytes == 2 && values[0] == 2;
    { found }.find(|found| !is_wrong_lui(found)).expect("the code holds only instructions of the tables")
}

/// An `auipc` and the instruction that completes its address.
fn spell_pair(
    [base, high, ..]: Values,
    (second, values): (&Row, Values),
    relocation: Option<&Relocation>,
    names: &Names,
    offset: u64,
) -> Decoded {
    let Some(relocation) = relocation else {
        debug_assert!(std::ptr::eq(second, &JALR) && base == SCRATCH.into(), "it is a far jump");
        // The label would have to come before the register.
        let distance = i64::from(high << 12) + i64::from(values[1]);
        let text = format!(
            "auipc t6, {:#x}\n\t.insn 4, {:#010x}  # jump to ",
            high & 0xfffff,
            second.encode(&values)
        );
        return Decoded { bytes: 8, text, branch: Some(distance) };
    };
    let target = names.at(relocation.referent, relocation.addend);
    let modifier = match relocation.kind {
        RelocationKind::Call => {
            let text = format!("{} {target}", if base == RA.into() { "call" } else { "tail" });
            return Decoded { bytes: 8, text, branch: None };
        }
        RelocationKind::Relative => "pcrel_hi",
        RelocationKind::Indirect => "got_pcrel_hi",
        RelocationKind::ThreadLocal => "tls_gd_pcrel_hi",
    };
    let label = format!("{}_high", names.label(offset));
    let mut low = spell(second, &values, Some(&format!("%pcrel_lo({label})")));
    if second.feature == Some(Feature::Xaifet) {
        let word = second.encode(&values);
        let (opcode, funct3) = (word & 0x7f, word >> 12 & 7);
        low = format!(".insn i {opcode:#x}, {funct3},{}  # {}", &low[second.name[0].len()..], second.name[0]);
    }
    let text = format!("{label}: auipc {}, %{modifier}({target})\n\t{low}", INTEGERS[base as usize]);
    Decoded { bytes: 8, text, branch: None }
}

/// The text of an instruction. It ends where the label of a branch goes. `low` replaces the immediate.
pub(super) fn spell(row: &Row, values: &Values, low: Option<&str>) -> String {
    let (mut name, mut operands) = (row.name.concat(), String::new());
    let mut follows_offset = false;
    for (field, &value) in row.fields.iter().zip(values) {
        let index = value as usize;
        let operand = match (field.syntax, low) {
            (Syntax::Ordering, _) => {
                name += ["", ".rl", ".aq", ".aqrl"][index];
                continue;
            }
            (Syntax::Signed | Syntax::Offset, Some(low)) => low.to_owned(),
            (Syntax::Signed | Syntax::Unsigned | Syntax::Offset, _) => value.to_string(),
            (Syntax::Upper, _) => format!("{:#x}", value & 0xfffff),
            (Syntax::Integer, _) => INTEGERS[index].to_owned(),
            (Syntax::Base, _) => format!("({})", INTEGERS[index]),
            (Syntax::Float, _) => FLOATS[index].to_owned(),
            (Syntax::Vector, _) => format!("v{value}"),
            (Syntax::Mask, _) => format!("m{value}"),
            (Syntax::Target, _) => String::new(),
            (Syntax::Rounding, _) => ["rne", "rtz", "rdn", "rup", "rmm", "", "", "dyn"][index].to_owned(),
            (Syntax::Accesses, _) => "iorw"
                .chars()
                .zip([8, 4, 2, 1])
                .filter(|(_, bit)| value & bit != 0)
                .map(|(letter, _)| letter)
                .collect(),
            (Syntax::VectorType, _) => {
                let group = ["m1", "m2", "m4", "m8", "", "mf8", "mf4", "mf2"][index & 7];
                format!("e{}, {group}, ta, ma", 8 << (value >> 3 & 7))
            }
            (Syntax::Text(text), _) => text.to_owned(),
        };
        operands += if operands.is_empty() {
            " "
        } else if follows_offset {
            ""
        } else {
            ", "
        };
        operands += &operand;
        follows_offset = field.syntax == Syntax::Offset;
    }
    name + &operands
}
