//! Turns a function's call of itself into a loop, where nothing follows the call but the return, or
//! one associative integer operation and the return.
//!
//! ```text
//! f(n) = n < 2 ? n : f(n - 1) + f(n - 2)   =>   for (sum = 0; n >= 2; n -= 2) sum += f(n - 1); sum + n
//! ```

use hemi_ir::Opcode::{self, *};
use hemi_ir::{Block, Flags, Function, Imm, Inst, Linkage, Passing, Value, ValueDef, Values};

use crate::context::{Changed, Context};
use crate::{RemarkKind, edit};

struct Site {
    block: Block,
    call: Inst,
    /// The operation after the call, and its other operand.
    pending: Option<(Opcode, Value)>,
}

pub(crate) fn run(func: &mut Function, cx: &mut Context) -> Changed {
    let mut sites: Vec<Site> = func.blocks().iter().filter_map(|&block| site(func, block)).collect();
    // A callee may use its caller's frame, and what `noalias` promises holds for each call apart.
    let has_frame = || {
        func.blocks()
            .iter()
            .flat_map(|&block| func.uses(block))
            .any(|used| matches!(func.def(used), ValueDef::Slot(_)))
            || func.all_insts().any(|inst| matches!(func[inst].opcode, StackAlloc | VaStart))
            || func.all_insts().any(|inst| func[inst].flags.intersects(Flags::TAIL | Flags::RETURNS_TWICE))
            || func.signature.params.iter().any(|param| param.noalias || param.passing != Passing::Direct)
    };
    if sites.is_empty() || cx.symbols[func.symbol].linkage == Linkage::Weak || has_frame() {
        return Changed::Nothing;
    }
    let opcode = sites.iter().find_map(|site| site.pending).map(|(opcode, _)| opcode);
    sites.retain(|site| site.pending.is_none_or(|(own, _)| Some(own) == opcode));

    // The old entry becomes the loop's header, and a new one takes the function's parameters.
    let (header, entry) = (func.entry(), func.create_block());
    func.set_blocks(
        [entry].into_iter().chain(func.blocks().iter().copied().filter(|&block| block != entry)).collect(),
    );
    let mut first: Values = (0..func.params(header).len())
        .map(|index| func.add_param(entry, func.ty(func.params(header)[index])))
        .collect();
    let total = opcode.map(|opcode| {
        let ty = func.signature.results[0].ty;
        first.push(func.int(ty, if opcode == And { -1 } else { i64::from(opcode == Mul) }));
        (opcode, func.add_param(header, ty))
    });
    edit::cursor_at_end(func, entry).jump(header, &first);

    for Site { block, call, pending } in sites {
        cx.remark(RemarkKind::Applied, func.loc(call), || "the call became a loop".to_owned());
        let mut args = Values::from_slice(&func[call].args[1..]);
        let results: Values = func.results(call).collect();
        func.retain_insts(block, |func, inst| {
            inst != call
                && (func[inst].opcode.is_terminator()
                    || !func[inst].args.iter().any(|arg| results.contains(arg)))
        });
        let mut at = edit::cursor_at_end(func, block);
        args.extend(
            total.map(|(opcode, total)| {
                pending.map_or(total, |(_, operand)| at.binary(opcode, total, operand))
            }),
        );
        at.jump(header, &args);
    }
    for block in func.blocks().to_vec() {
        if let Some(((opcode, total), end)) =
            total.zip(func.terminator(block).filter(|&end| func[end].opcode == Return))
        {
            let result = func[end].args[0];
            func[end].args[0] = edit::cursor_at_end(func, block).binary(opcode, total, result);
        }
    }
    Changed::Flow
}

/// What the function returns if it gets to the end of a block, where that is known.
fn returned(func: &Function, block: Block) -> Option<Values> {
    let is_return = |block| func.terminator(block).filter(|&end| func[end].opcode == Return);
    let [edge] = func.edges(block) else { return Some(func[is_return(block)?].args.clone()) };
    let end = is_return(edge.target).filter(|_| func.body(edge.target).is_empty())?;
    func[end]
        .args
        .iter()
        .map(|value| Some(edge.args[func.params(edge.target).iter().position(|param| param == value)?]))
        .collect()
}

fn site(func: &Function, block: Block) -> Option<Site> {
    let is_own_call = |&call: &Inst| {
        let is_alike = |signature: &hemi_ir::Signature| {
            signature.param_types().eq(func.signature.param_types())
                && signature.result_types().eq(func.signature.result_types())
        };
        matches!(&func[call].imm, Imm::Signature(signature) if is_alike(signature))
            && func.def(func[call].args[0]) == ValueDef::Symbol(func.symbol)
    };
    match func.body(block) {
        [.., call] if is_own_call(call) => func.results(*call).eq(returned(func, block)?).then_some(Site {
            block,
            call: *call,
            pending: None,
        }),
        [.., call, last]
            if is_own_call(call)
                && func.results(*call).len() == 1
                && matches!(func[*last].opcode, Add | Mul | And | Or | Xor) =>
        {
            let operand = match func[*last].args[..] {
                [a, b] | [b, a] if a == func.result(*call) && b != a => b,
                _ => return None,
            };
            (returned(func, block)?[..] == [func.result(*last)]).then_some(Site {
                block,
                call: *call,
                pending: Some((func[*last].opcode, operand)),
            })
        }
        _ => None,
    }
}
