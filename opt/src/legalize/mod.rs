//! Turns any verified function into one that the back end selects, without changing a result.
//!
//! Two sweeps do it. `expand` rewrites each operation that the target lacks into simpler ones, on
//! values of any width: its rules are written once for every lane count. `split` then breaks each
//! value that no register holds into parts that one does. `target` answers their questions from the
//! model's table of legal shapes, so no rule knows an architecture.

mod expand;
mod split;
mod target;

use hemi_ir::analysis::Cfg;
use hemi_ir::{Flags, Function, Inst, Opcode, Type};
use hemi_microarch::{Model, Shape};
use target::Target;

use crate::context::Changed;
use crate::edit;

/// Makes every type and instruction legal.
pub(crate) fn legalize(func: &mut Function, model: &Model) -> Changed {
    let target = Target(model);
    let mut changed = expand::run(func, target, |_, _| true);
    if func.blocks().iter().any(|&block| split::is_needed(func, target, block)) {
        let cfg = Cfg::new(func);
        changed = changed.max(Changed::Code);
        edit::drop_unreachable_blocks(func, &cfg);
        split::run(func, target, &cfg);
    }
    changed
}

/// Expands illegal scalar operations ahead of the vectorizer, so that the scalar passes can share
/// and hoist their steps. It leaves those that a later pass must recognize, or can do better.
pub(crate) fn expand_scalars(func: &mut Function, model: &Model) -> Changed {
    let target = Target(model);
    expand::run(func, target, |func, inst| !should_wait(func, target, inst))
}

fn should_wait(func: &Function, target: Target, inst: Inst) -> bool {
    use Opcode::*;
    let (shape, flags) = (Shape::of(func, inst), func[inst].flags);
    let may_accumulate = match shape.opcode {
        FMulAdd | FMin | FMax | FMinimum | FMaximum => true,
        FAdd | FSub | FMul | Fma => flags.contains(Flags::REASSOC),
        _ => false,
    };
    let is_plain = |ty: Type| !ty.is_vector() && ty != Type::I128;
    // Floats in software do not vectorize, and the interpreter could not follow an open NaN through them.
    may_accumulate
        || expand::is_soft(target, shape)
        || shape.opcode == Matmul
        || !is_plain(shape.operand)
        || !is_plain(shape.result)
        || shape.opcode.is_lanewise() && target.computes(target.widened(shape))
}
