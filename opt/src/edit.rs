//! Edits that several passes share.

use hemi_ir::analysis::Cfg;
use hemi_ir::{Block, Cursor, Function, Inst, InstData, Loc, Opcode, Type, Value, eval};
use smallvec::SmallVec;

/// Removes the blocks that the entry does not reach, and says whether there were any.
/// The analyses stay valid, as they never covered those.
pub(crate) fn drop_unreachable_blocks(func: &mut Function, cfg: &Cfg) -> bool {
    let any = func.blocks().len() != cfg.rpo().len();
    if any {
        func.set_blocks(func.blocks().iter().copied().filter(|&block| cfg.is_reachable(block)).collect());
    }
    any
}

/// Removes the parameters that `keep` rejects, with their arguments, and says whether there were any.
/// The function has no unreachable block.
pub(crate) fn retain_params(
    func: &mut Function,
    cfg: &Cfg,
    block: Block,
    keep: impl Fn(&Function, Value) -> bool,
) -> bool {
    if func.params(block).iter().all(|&param| keep(func, param)) {
        return false;
    }
    let kept: SmallVec<[bool; 16]> = func.params(block).iter().map(|&param| keep(func, param)).collect();
    for (param, _) in func.take_params(block).into_iter().zip(&kept).filter(|(_, kept)| **kept) {
        func.attach_param(block, param);
    }
    for pred in cfg.preds(block) {
        let mut kept = kept.iter();
        func.edges_mut(pred.block)[pred.edge].args.retain(|_| kept.next() == Some(&true));
    }
    true
}

/// The edge that a `branch` or `switch` takes when its first operand is `selector`, if that is a constant.
pub(crate) fn edge_for(func: &Function, terminator: Inst, selector: Value) -> Option<usize> {
    let bits = func.as_bits(selector)?;
    match func[terminator].opcode {
        Opcode::Branch => Some(usize::from(bits == 0)),
        Opcode::Switch => Some(
            func[terminator].args[1..].iter().position(|&case| case == selector).map_or(0, |case| case + 1),
        ),
        _ => None,
    }
}

/// Turns a block's terminator into a jump along one of its edges.
pub(crate) fn keep_only_edge(func: &mut Function, block: Block, edge: usize) {
    let edge = func.edges(block)[edge].clone();
    cursor_at_end(func, block).jump(edge.target, &edge.args);
}

/// A cursor before a block's terminator, with that one's location.
pub(crate) fn cursor_at_end(func: &mut Function, block: Block) -> Cursor<'_> {
    let loc = func.terminator(block).map_or(Loc::UNKNOWN, |end| func.loc(end));
    Cursor::new(func, block, loc)
}

/// The constant that an operation gives. On a machine that `flushes` subnormals of f32, none of them may take part.
#[inline]
pub(crate) fn fold(func: &mut Function, data: &InstData, ty: Type, flushes: bool) -> Option<Value> {
    // Most instructions end here.
    func.as_constant(*data.args.first()?)?;
    let folded = eval::fold(func, data, ty)?;
    // A result of the least normal size may have been rounded up to it.
    let is_tiny = |value: Value| {
        let lanes =
            (0..func.ty(value).lanes()).filter_map(|lane| Some(func.as_constant(value)?.lane(lane) as u32));
        func.ty(value).lane() == Type::F32
            && lanes
                .map(|bits| f32::from_bits(bits).abs())
                .any(|size| size != 0.0 && size <= f32::MIN_POSITIVE)
    };
    let only_moves = matches!(
        data.opcode,
        Opcode::Bitcast | Opcode::Splat | Opcode::Extract | Opcode::Insert | Opcode::Shuffle
    );
    (!flushes || only_moves || !data.args.iter().copied().chain([folded]).any(is_tiny)).then_some(folded)
}
