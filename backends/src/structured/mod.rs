//! What the targets without `goto` or registers share: WebAssembly, JavaScript, C and SPIR-V.
//!
//! `steps` nests a function's blocks into loops and conditionals, `trees` nests its instructions into
//! expressions, and `text` writes both out for the languages with braces.

#[cfg(any(feature = "c", feature = "js"))]
pub(crate) mod names;
mod reducible;
mod references;
#[cfg(any(feature = "c", feature = "js"))]
pub(crate) mod runtime;
mod steps;
#[cfg(any(feature = "c", feature = "js"))]
pub(crate) mod text;
mod trees;

use hemi_ir::analysis::Cfg;
use hemi_ir::{Block, Flags, Function, Imm, Inst, Opcode, Passing, Signature, Symbols};

pub(crate) use references::References;
pub(crate) use steps::{Step, structure};
pub(crate) use trees::Trees;

use crate::Error;

/// Drops the unreachable blocks, and puts the rest in reverse postorder, as the other modules expect.
///
/// # Errors
///
/// If a tail call cannot replace its caller's frame.
pub(crate) fn prepare(func: &mut Function, symbols: &Symbols) -> Result<(), Error> {
    func.set_blocks(Cfg::new(func).rpo().to_vec());
    for inst in func.all_insts().filter(|&inst| func[inst].flags.contains(Flags::TAIL)) {
        let (block, signature) = (func.inst_block(inst), signature_of(func, inst));
        let end = &func[terminator(func, block)];
        let returned = end.opcode == Opcode::Return && end.args.iter().copied().eq(func.results(inst));
        if !returned || func.body(block).last() != Some(&inst) {
            return Err(refusal(func, symbols, inst, "a tail call's results must be returned at once"));
        }
        if signature.params.iter().any(|param| matches!(param.passing, Passing::ByValue { .. })) {
            return Err(refusal(func, symbols, inst, "a tail call cannot copy an argument to the stack"));
        }
    }
    Ok(())
}

/// The error for an instruction that a target cannot express.
pub(crate) fn refusal(func: &Function, symbols: &Symbols, inst: Inst, reason: &str) -> Error {
    Error::new(
        func.loc(inst),
        format!("{reason}\n    {}", hemi_ir::text::print_inst(func, symbols, inst).trim()),
    )
}

pub(crate) fn terminator(func: &Function, block: Block) -> Inst {
    func.terminator(block).expect("a verified block has a terminator")
}

pub(crate) fn signature_of(func: &Function, call: Inst) -> &Signature {
    let Imm::Signature(signature) = &func[call].imm else { unreachable!("a call has a signature") };
    signature
}

/// Whether a block's `return` is never reached, because a tail call comes before it.
pub(crate) fn ends_in_tail_call(func: &Function, block: Block) -> bool {
    func.body(block).last().is_some_and(|&inst| func[inst].flags.contains(Flags::TAIL))
}
