//! Numbers and addresses that are linear in the trips of three loops.

use hemi_ir::{Cursor, Opcode, Type, Value};

use crate::analysis::polynomial::Polynomial;

/// `base`, plus each axis's step times its trips. All four are fixed throughout the nest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Grid {
    pub(super) base: Polynomial,
    pub(super) steps: [Polynomial; 3],
}

impl Grid {
    pub(super) fn moves_along(&self, axis: usize) -> bool {
        self.steps[axis].as_constant() != Some(0)
    }

    /// Appends its value after so many trips along each axis.
    pub(super) fn emit(&self, at: &mut Cursor, trips: [Value; 3], ty: Type) -> Value {
        let mut sum = self.base.emit_as(at, if ty.is_ptr() { ty } else { Type::I64 });
        for axis in (0..3).filter(|&axis| self.moves_along(axis)) {
            let step = self.steps[axis].emit(at);
            let reach = at.mul(trips[axis], step);
            sum = if ty.is_ptr() { at.ptradd(sum, reach) } else { at.add(sum, reach) };
        }
        at.convert(Opcode::Trunc, sum, ty)
    }

    /// Appends its least and its greatest value up to these last trips, as `i64`.
    pub(super) fn emit_ends(&self, at: &mut Cursor, last_trips: [Value; 3]) -> [Value; 2] {
        let mut ends = [self.base.emit(at); 2];
        for axis in (0..3).filter(|&axis| self.moves_along(axis)) {
            let step = self.steps[axis].emit(at);
            let reach = at.mul(last_trips[axis], step);
            let (down, up) = (at.smin(reach, 0), at.smax(reach, 0));
            ends = [at.add(ends[0], down), at.add(ends[1], up)];
        }
        ends
    }
}
