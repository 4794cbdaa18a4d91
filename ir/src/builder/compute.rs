//! The operations of kernels.

use super::{FunctionBuilder, Reduction};
use crate::{Imm, InvocationId, Opcode, Type, Value};

/// # Kernels
///
/// Only the target `spirv` has these.
impl FunctionBuilder<'_> {
    /// An `i32` that tells the invocation where it is.
    #[track_caller]
    pub fn invocation(&mut self, id: InvocationId) -> Value {
        self.value(Opcode::Invocation, &[], Imm::Invocation(id), Type::I32)
    }

    /// The address of the memory that the workgroup shares.
    #[track_caller]
    pub fn workgroup_memory(&mut self) -> Value {
        self.value(Opcode::WorkgroupMemory, &[], Imm::None, Type::PTR)
    }

    /// Waits for the whole workgroup, whose earlier stores can then be read.
    #[track_caller]
    pub fn barrier(&mut self) {
        self.append(Opcode::Barrier, &[], Imm::None, &[]);
    }

    /// Combines a scalar over each run of `width` invocations, neighbours first. With no width, it does so
    /// over the device's own subgroup, in the device's order. The whole workgroup must get here together.
    #[track_caller]
    pub fn subgroup_reduce(&mut self, operation: Reduction, value: Value, width: Option<u16>) -> Value {
        let ty = self.ty(value);
        self.value(Opcode::SubgroupReduce, &[value], Imm::Subgroup(operation.opcode(), width), ty)
    }
}
