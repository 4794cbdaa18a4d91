//! The operations by which invocations find their place and work together.

use hemi_ir::{Imm, Inst, InvocationId, MemoryOrder, Opcode, Type};
use hemi_microarch::Feature;
use rspirv::dr::Operand;
use rspirv::spirv::{BuiltIn, Capability, Decoration, GroupOperation, Op, Scope, StorageClass, Word};

use super::assembly::{Kind, ids};
use super::entry::Entry;
use crate::Error;

impl Entry<'_> {
    pub fn cooperate(&mut self, inst: Inst) -> Result<Option<Word>, Error> {
        let (op, scopes, order) = match self.func[inst].imm {
            Imm::Invocation(id) => return Ok(Some(self.invocation(id))),
            Imm::Subgroup(step, _) => return self.reduce(inst, step).map(Some),
            Imm::Order(MemoryOrder::Relaxed) => return Ok(None),
            Imm::Order(order) => (Op::MemoryBarrier, &[Scope::Device][..], order),
            _ => (Op::ControlBarrier, &[Scope::Workgroup; 2][..], MemoryOrder::AcqRel),
        };
        self.regions.is_coherent = true;
        let mut operands: Vec<Word> = scopes.iter().map(|&scope| self.out.word(scope as u32)).collect();
        operands.push(self.semantics(order));
        self.effect(op, ids(&operands));
        Ok(None)
    }

    pub fn invocation(&mut self, id: InvocationId) -> Word {
        use InvocationId::*;
        let input = match id {
            GlobalX | GlobalY | GlobalZ => BuiltIn::GlobalInvocationId,
            LocalX | LocalY | LocalZ => BuiltIn::LocalInvocationId,
            GroupX | GroupY | GroupZ => BuiltIn::WorkgroupId,
            GroupsX | GroupsY | GroupsZ => BuiltIn::NumWorkgroups,
            LocalIndex => BuiltIn::LocalInvocationIndex,
            Subgroup => BuiltIn::SubgroupId,
            Subgroups => BuiltIn::NumSubgroups,
            _ => BuiltIn::SubgroupLocalInvocationId,
        };
        if id.axis().is_none() && id != LocalIndex {
            self.out.require(Capability::GroupNonUniform);
        }
        let kind = if id.axis().is_some() { Kind::Triple } else { Kind::U32 };
        let known = self.inputs.iter().find(|&&(known, _)| known == input).map(|&(_, variable)| variable);
        let variable = known.unwrap_or_else(|| {
            let ty = self.out.ty(kind);
            let pointer = self.out.pointer(StorageClass::Input, ty);
            let variable = self.out.fresh(Op::Variable, Some(pointer), vec![StorageClass::Input.into()]);
            self.out.decorate(variable, Decoration::BuiltIn, Some(input.into()));
            self.inputs.push((input, variable));
            variable
        });
        let all = self.op(Op::Load, kind, &[variable]);
        id.axis().map_or(all, |axis| self.part(Kind::U32, all, axis as u32))
    }

    fn reduce(&mut self, inst: Inst, step: Opcode) -> Result<Word, Error> {
        use Opcode::*;
        let ty = self.func.ty(self.func.result(inst));
        let is_native =
            [Type::I32, Type::F32].contains(&ty) || ty == Type::F16 && self.model.has(Feature::Float16);
        let op = match step {
            _ if !is_native => None,
            Add => Some(Op::GroupNonUniformIAdd),
            Mul => Some(Op::GroupNonUniformIMul),
            And => Some(Op::GroupNonUniformBitwiseAnd),
            Or => Some(Op::GroupNonUniformBitwiseOr),
            Xor => Some(Op::GroupNonUniformBitwiseXor),
            SMin => Some(Op::GroupNonUniformSMin),
            SMax => Some(Op::GroupNonUniformSMax),
            UMin => Some(Op::GroupNonUniformUMin),
            UMax => Some(Op::GroupNonUniformUMax),
            FAdd => Some(Op::GroupNonUniformFAdd),
            FMul => Some(Op::GroupNonUniformFMul),
            // Vulkan's minimum and maximum order neither zeros nor NaNs as the IR does.
            _ => None,
        };
        let reason = "a device reduces only i32, and with `fadd` or `fmul` f32 and under +float16 f16: state a `width`";
        let op = op.ok_or_else(|| self.refusal(inst, reason))?;
        self.out.require(Capability::GroupNonUniformArithmetic);
        let (mut kind, mut operand) = (Kind::U32, self.value(self.func[inst].args[0]));
        if ty.is_float() {
            (kind, operand) = (self.float_kind(ty), self.as_float(ty, operand));
        }
        let scope = Operand::IdScope(self.out.word(Scope::Subgroup as u32));
        let result =
            self.with_operands(op, kind, vec![scope, GroupOperation::Reduce.into(), Operand::IdRef(operand)]);
        Ok(if ty.is_float() { self.as_bits(ty, result) } else { result })
    }
}
