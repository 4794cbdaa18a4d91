//! What every target asks of a value before it picks instructions.

use hemi_ir::{Imm, Linkage, Opcode, Symbol, Value, sign_extend};
use smallvec::SmallVec;

use super::Target;
use super::code::{Bank, Reg};
use super::select::Selector;

impl<T: Target> Selector<'_, T> {
    /// The value of a scalar integer constant. True is 1.
    pub(crate) fn integer(&self, value: Value) -> Option<i64> {
        let bits = self.func.as_bits(value)?;
        let ty = self.ty(value);
        (self.bank(ty) == Bank::Integer).then(|| sign_extend(bits, 8 * ty.bytes()) as i64)
    }

    /// Whether the distance from the code to a symbol is fixed when the two are linked.
    pub(crate) fn is_near(&self, symbol: Symbol) -> bool {
        let declared = &self.symbols[symbol];
        let defined = declared.data().is_some_and(|data| data.initializer.is_some());
        match (declared.linkage, self.options.interposable) {
            (Linkage::Local, _) => true,
            (_, false) => defined,
            (linkage, true) => declared.hidden && (defined || linkage != Linkage::Weak),
        }
    }

    /// The vector of which `value` is a run of adjacent lanes, and the offset of that run in bytes.
    pub(crate) fn as_part(&self, value: Value) -> Option<(Value, u32)> {
        let data = self.func.def_data(value)?;
        let Imm::Shuffle(indices) = &data.imm else { return None };
        let (lanes, first) = (self.ty(data.args[0]).lanes(), usize::from(indices[0]));
        let adjacent = indices.iter().zip(indices[0]..).all(|(&index, expected)| index == expected);
        let offset = (first % lanes) as u32 * self.ty(value).lane_bytes();
        (adjacent && first % lanes + indices.len() <= lanes).then(|| (data.args[first / lanes], offset))
    }

    /// The `bool` under any negations, and whether their number is odd.
    pub(crate) fn without_negation(&self, value: Value) -> (Value, bool) {
        let ones = self.ty(value).lane_ones();
        match self.func.operands_of(Opcode::Xor, value) {
            Some([inner, constant]) if self.func.as_bits(constant) == Some(ones) => (inner, true),
            _ => (value, false),
        }
    }

    /// Notes that no more than the low `bits` of a register may be set.
    pub(crate) fn narrowed(&mut self, reg: Reg, bits: u32) -> Reg {
        let known = &mut self.code.regs[reg].significant_bits;
        *known = (*known).min(bits as u8);
        reg
    }

    /// The size and the offsets of at most `count` pieces, of at most `widest` bytes, that cover a constant
    /// number of bytes. The last may overlap the one before.
    pub(crate) fn cover(bytes: u64, widest: u32, count: u32) -> Option<(u32, SmallVec<[u32; 8]>)> {
        let bytes = u32::try_from(bytes).ok().filter(|&bytes| bytes <= count * widest)?;
        let size = 1 << bytes.clamp(1, widest).ilog2();
        Some((size, (0..bytes).step_by(size as usize).map(|offset| offset.min(bytes - size)).collect()))
    }
}
