//! Reductions over subgroups of a stated width, through workgroup memory.
//!
//! After the stage for distance `d`, each invocation holds the result of its own aligned run of `2d`. It gets
//! there by combining with the first invocation of the neighbouring run, which exists if any of that run does.
//! A barrier follows each stage's stores and another its loads, so one cell for each invocation serves all stages
//! and all reductions. The cells lie after the kernel's own memory.

use hemi_ir::{
    Access, Cursor, Function, Imm, InstData, IntCond, InvocationId, Opcode, Type, Value, Values, Workgroup,
};

use super::rewrite;

/// Gives the workgroup with room for the cells.
pub(super) fn run(func: &mut Function, workgroup: Workgroup) -> Workgroup {
    let (start, count, mut memory) =
        (workgroup.memory.next_multiple_of(8), workgroup.invocations(), workgroup.memory);
    rewrite(func, |at, inst| {
        let Imm::Subgroup(step, Some(width)) = at.func[inst].imm else { return None };
        let mut value = at.func[inst].args[0];
        // A store of less than a word would need atomics.
        let cell = if at.ty(value).bits() == 64 { Type::I64 } else { Type::I32 };
        for distance in (0..width.ilog2()).map(|stage| 1 << stage).take_while(|&distance| distance < count) {
            memory = memory.max(start + count * cell.bytes());
            value = Cells { start, count, cell }.stage(at, step, value, distance);
        }
        Some(Values::from_slice(&[value]))
    });
    workgroup.with_memory(memory)
}

struct Cells {
    start: u32,
    count: u32,
    cell: Type,
}

impl Cells {
    fn address(&self, at: &mut Cursor, index: Value) -> Value {
        let memory = at.value(InstData::new(Opcode::WorkgroupMemory, &[]), Type::PTR);
        let offset = at.mul(index, self.cell.bytes());
        let offset = at.add(offset, self.start);
        let offset = at.convert(Opcode::ZExt, offset, Type::I64);
        at.ptradd(memory, offset)
    }

    fn stage(&self, at: &mut Cursor, step: Opcode, value: Value, distance: u32) -> Value {
        let (ty, access) = (at.ty(value), Access::of(self.cell));
        let index =
            InstData::new(Opcode::Invocation, &[]).with_imm(Imm::Invocation(InvocationId::LocalIndex));
        let index = at.value(index, Type::I32);
        let (bits, own) = (at.bitcast(value, ty.as_int()), self.address(at, index));
        let bits = at.convert(Opcode::ZExt, bits, self.cell);
        at.store(own, bits, access);
        at.effect(InstData::new(Opcode::Barrier, &[]));

        let neighbour = at.xor(index, distance);
        let leader = at.and(neighbour, !(distance - 1));
        let exists = at.icmp(IntCond::Ult, leader, self.count);
        let source = at.select(exists, leader, index);
        let address = self.address(at, source);
        let other = at.load(self.cell, address, access);
        at.effect(InstData::new(Opcode::Barrier, &[]));

        let other = at.convert(Opcode::Trunc, other, ty.as_int());
        let other = at.bitcast(other, ty);
        let combined = at.binary(step, value, other);
        at.select(exists, combined, value)
    }
}
