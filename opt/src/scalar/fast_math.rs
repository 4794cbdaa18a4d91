//! Grants every float operation all permissions, on request.

use hemi_ir::{Flags, Function, Opcode};
use hemi_microarch::Shape;

pub(crate) fn grant(func: &mut Function) {
    for inst in func.all_insts().collect::<Vec<_>>() {
        let Shape { opcode, operand, .. } = Shape::of(func, inst);
        if operand.is_float() || opcode == Opcode::Matmul {
            func[inst].flags |= opcode.allowed_flags() & Flags::FAST_MATH;
        }
    }
}
