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
use hemi_ir::{
    Block, Edge, Flags, Function, Imm, Inst, InstData, Opcode, Passing, Signature, Symbols, Value,
};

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
    let tail_calls: Vec<Inst> =
        func.all_insts().filter(|&inst| func[inst].flags.contains(Flags::TAIL)).collect();
    for inst in tail_calls {
        let (block, results) = (func.inst_block(inst), func.results(inst).collect::<Vec<_>>());
        if func.body(block).last() != Some(&inst) || returned_after(func, block).as_ref() != Some(&results) {
            return Err(refusal(func, symbols, inst, "a tail call's results must be returned at once"));
        }
        func.set_terminator(block, InstData::new(Opcode::Return, &results), [], func.loc(inst));
        let signature = signature_of(func, inst);
        if signature.params.iter().any(|param| matches!(param.passing, Passing::ByValue { .. })) {
            return Err(refusal(func, symbols, inst, "a tail call cannot copy an argument to the stack"));
        }
    }
    func.set_blocks(Cfg::new(func).rpo().to_vec());
    Ok(())
}

/// What is returned once a block's body has run, if only a few jumps lie between.
fn returned_after(func: &Function, mut block: Block) -> Option<Vec<Value>> {
    const MOST_JUMPS: usize = 8;
    let mut edges = Vec::new();
    while let [edge] = func.edges(block) {
        (edges.len() < MOST_JUMPS && func.body(edge.target).is_empty()).then_some(())?;
        edges.push(edge);
        block = edge.target;
    }
    let before = |value: Value, edge: &&Edge| {
        func.params(edge.target)
            .iter()
            .position(|&param| param == value)
            .map_or(value, |index| edge.args[index])
    };
    let end = Some(&func[terminator(func, block)]).filter(|end| end.opcode == Opcode::Return)?;
    Some(end.args.iter().map(|&value| edges.iter().rev().fold(value, before)).collect())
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
