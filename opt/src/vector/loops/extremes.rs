//! Makes a running `fmax` or `fmin` a comparison and a `select`, on a machine that has only that in one instruction.
//!
//! The two differ if the running value is a NaN, or if both operands are zeros. It is never a NaN if it starts
//! as a number. The zeros do not matter if a flag says so, or if all are positive, as absolute values are.

use hemi_ir::{Cursor, Flags, FloatCond, Function, Imm, Inst, InstData, Opcode, Value};
use hemi_microarch::Shape;

use crate::analysis::recurrences::as_number;
use crate::context::{Changed, Context};
use crate::loops::form::Form;

/// Rewrites the innermost loops, which are in form.
pub(super) fn rewrite(func: &mut Function, cx: &mut Context) -> Changed {
    let (flow, mut changed) = (cx.flow(func), false);
    for form in Form::innermost(&flow) {
        for index in 0..func.params(form.header).len() {
            let Some((extreme, other)) = find(func, form, index) else { continue };
            if cx.model.is_legal(Shape::of(func, extreme)) {
                continue;
            }
            let (param, block, loc) =
                (func.params(form.header)[index], func.inst_block(extreme), func.loc(extreme));
            let cond = if func[extreme].opcode == Opcode::FMax { FloatCond::Ogt } else { FloatCond::Olt };
            for inst in func.take_insts(block) {
                if inst == extreme {
                    let test = InstData::new(Opcode::FCmp, &[other, param]).with_imm(Imm::FloatCond(cond));
                    let (test, ty) = (test.with_flags(Flags::NO_SIGNED_ZERO), func.ty(param).mask());
                    let is_beyond = Cursor::new(func, block, loc).value(test, ty);
                    func[inst] = InstData::new(Opcode::Select, &[is_beyond, other, param]);
                }
                func.append(block, inst);
            }
            changed = true;
        }
    }
    Changed::Code.when(changed)
}

/// The instruction that gives a header's parameter its next value, and its other operand, if it may be rewritten.
fn find(func: &Function, form: Form, index: usize) -> Option<(Inst, Value)> {
    let (param, first) = (func.params(form.header)[index], as_number(func, form.first_values(func)[index])?);
    let inst = func.def_inst(form.next_values(func)[index]).filter(|_| !func.ty(param).is_vector())?;
    let data = Some(&func[inst]).filter(|data| matches!(data.opcode, Opcode::FMax | Opcode::FMin))?;
    let other = data.args[1 - data.args.iter().position(|&arg| arg == param)?];
    let is_positive =
        func.operands_of::<1>(Opcode::FAbs, other).is_some() && (first != 0.0 || first.is_sign_positive());
    (data.flags.contains(Flags::NO_SIGNED_ZERO) || is_positive).then_some((inst, other))
}
