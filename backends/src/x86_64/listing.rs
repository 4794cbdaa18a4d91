//! Decodes a function to text in Intel's syntax, as the GNU assembler reads it.

use std::fmt::Write;

use iced_x86::{
    Decoder, DecoderOptions, Formatter, Instruction, IntelFormatter, MemorySizeOptions, OpKind, Register,
};

use crate::output::listing::{Names, line, table_targets};
use crate::{CompiledFunction, Piece, Relocation, RelocationKind};

pub(super) fn disassemble(function: &CompiledFunction, names: &Names, text: &mut String) {
    let instructions: Vec<_> = Decoder::new(64, &function.code, DecoderOptions::NONE).into_iter().collect();
    let (in_code, in_tables): (Vec<&Relocation>, Vec<_>) =
        function.relocations.iter().partition(|relocation| relocation.piece == Piece::Code);
    let jumps =
        instructions.iter().filter(|each| each.op0_kind() == OpKind::NearBranch64 && !each.is_call_near());
    let mut labels: Vec<_> =
        jumps.map(Instruction::near_branch_target).chain(table_targets(&in_code, &in_tables, 4)).collect();
    labels.push(0);
    labels.sort_unstable();

    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_space_after_operand_separator(true);
    options.set_memory_size_options(MemorySizeOptions::Always);
    options.set_rip_relative_addresses(true);
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_signed_immediate_operands(true);

    line!(text, "\t.intel_syntax noprefix");
    let mut relocations = in_code.into_iter().peekable();
    for instruction in &instructions {
        if labels.binary_search(&instruction.ip()).is_ok() {
            line!(text, "{}:", names.label(instruction.ip()));
        }
        let relocation =
            relocations.next_if(|relocation| u64::from(relocation.offset) < instruction.next_ip());
        // Linkers know the sequence for thread-local data by its idle prefixes.
        let bytes = &function.code[instruction.ip() as usize..];
        match relocation.map(|relocation| relocation.kind) {
            Some(RelocationKind::ThreadLocal) => line!(text, "\t.byte 0x66"),
            Some(RelocationKind::Call) if bytes[0] == 0x66 => line!(text, "\t.byte 0x66,0x66,0x48"),
            _ => {}
        }
        let mut spelled = String::new();
        if instruction.op0_kind() == OpKind::NearBranch64 {
            formatter.format_mnemonic(instruction, &mut spelled);
            let target = relocation.map(|relocation| reference(relocation, instruction, names));
            spelled = format!(
                "{spelled} {}",
                target.unwrap_or_else(|| names.label(instruction.near_branch_target()))
            );
        } else {
            formatter.format(instruction, &mut spelled);
        }
        if let Some(relocation) = relocation.filter(|_| instruction.memory_base() == Register::RIP) {
            spelled =
                spelled.replacen("[rip]", &format!("[rip+{}]", reference(relocation, instruction, names)), 1);
        }
        line!(text, "\t{spelled}");
    }
}

/// The operand that a relocation within an instruction stands for.
fn reference(relocation: &Relocation, instruction: &Instruction, names: &Names) -> String {
    let offset = relocation.addend + (instruction.next_ip() - u64::from(relocation.offset)) as i64;
    let suffix = match relocation.kind {
        RelocationKind::Relative => "",
        RelocationKind::Call => "@PLT",
        RelocationKind::Indirect => "@GOTPCREL",
        RelocationKind::ThreadLocal => "@tlsgd",
    };
    names.at(relocation.referent, offset) + suffix
}
