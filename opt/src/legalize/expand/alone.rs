//! The operations of kernels on a target that has none, where every call is one workgroup of one invocation.

use hemi_ir::InvocationId::{GroupsX, GroupsY, GroupsZ, Subgroups};
use hemi_ir::{Cursor, Imm, InstData, Opcode, Type, Value};

/// The result, if the operation has one.
pub(super) fn expand(c: &mut Cursor, data: &InstData) -> Option<Value> {
    match (data.opcode, &data.imm) {
        (_, Imm::Invocation(GroupsX | GroupsY | GroupsZ | Subgroups)) => Some(c.func.int(Type::I32, 1)),
        (Opcode::Invocation, _) => Some(c.func.int(Type::I32, 0)),
        // It has no bytes.
        (Opcode::WorkgroupMemory, _) => Some(c.func.constant(Type::PTR, 0)),
        _ => data.args.first().copied(),
    }
}
