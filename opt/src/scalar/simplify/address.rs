//! Rules for addresses, and for loads from constant data.

use hemi_ir::{Flags, InstData, Linkage, Opcode::*, Type, Value, ValueDef};

use super::Simplifier;
use crate::analysis::alias::split_offset;

impl Simplifier<'_> {
    /// Moves constants outwards, where accesses absorb them and neighbours share the rest.
    pub(super) fn rewrite_address(&mut self, data: &InstData) -> Option<Value> {
        let [base, offset] = [data.args[0], data.args[1]];
        if self.bits(offset) == Some(0) {
            return Some(base);
        }
        if let Some((inner, constant)) = self.is_with_constant(PtrAdd, base) {
            if let Some(more) = self.signed(offset) {
                return Some(self.op(PtrAdd, inner, constant + more));
            }
            let variable = self.op(PtrAdd, inner, offset);
            return Some(self.op(PtrAdd, variable, constant));
        }
        let (variable, constant) = self.split_constant(offset, 3)?;
        let variable = self.op(PtrAdd, base, variable);
        Some(self.op(PtrAdd, variable, constant))
    }

    /// An offset as a variable part plus a constant, if it has one within `depth` operations.
    fn split_constant(&mut self, offset: Value, depth: u32) -> Option<(Value, i64)> {
        let data = self.func.def_data(offset).filter(|data| depth > 0 && data.args.len() == 2)?;
        let (opcode, a, b) = (data.opcode, data.args[0], data.args[1]);
        match (opcode, self.signed(b).map(|constant| constant as i64)) {
            (Add, Some(constant)) => Some((a, constant)),
            (Shl | Mul, Some(factor)) => {
                let (variable, constant) = self.split_constant(a, depth - 1)?;
                let scaled = if opcode == Shl {
                    constant.wrapping_shl(factor as u32)
                } else {
                    constant.wrapping_mul(factor)
                };
                Some((self.op(opcode, variable, b), scaled))
            }
            _ => None,
        }
    }

    /// What a load yields, if it reads constant data that no other module can replace.
    pub(super) fn load_constant(&mut self, address: Value, ty: Type) -> Option<Value> {
        let (base, offset) = split_offset(self.func, address);
        let ValueDef::Symbol(symbol) = self.func.def(base) else { return None };
        let symbol = &self.symbols[symbol];
        let data = symbol.data().filter(|data| !data.writable && symbol.linkage != Linkage::Weak)?;
        let contents = data.initializer.as_ref()?;
        let start = u64::try_from(offset).ok()?;
        let end = Some(start + u64::from(ty.bytes())).filter(|&end| end <= contents.size)?;

        let next = contents
            .relocations
            .partition_point(|relocation| relocation.offset + u64::from(relocation.bytes) <= start);
        if let Some(relocation) = contents.relocations.get(next).filter(|relocation| relocation.offset < end)
        {
            let held = if relocation.bytes == 4 { Type::I32 } else { Type::PTR };
            let target = (ty == held && relocation.offset == start)
                .then(|| self.func.symbol_address(relocation.target))?;
            let address = self.op(PtrAdd, target, relocation.addend);
            if held == Type::PTR {
                return Some(address);
            }
            let bits = self.unary(Bitcast, address, Type::I64);
            return Some(self.build(InstData::new(Trunc, &[bits]).with_flags(Flags::NUW), held));
        }
        let byte = |index: u64| contents.bytes.get(index as usize).map_or(0, |&byte| u128::from(byte));
        let lane = |first: u64| {
            (first..first + u64::from(ty.lane_bytes())).rev().fold(0, |bits, index| bits << 8 | byte(index))
        };
        Some(self.func.vector_constant(ty, (start..end).step_by(ty.lane_bytes() as usize).map(lane)))
    }
}
