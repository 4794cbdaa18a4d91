//! Fences, atomic updates and their orders. An update that hemi lacks becomes a loop around `compare_swap`.

use hemi_ir::{AtomicOp, Cursor, Edge, Imm, InstData, IntCond, MemoryOrder, Opcode, Type, Value, Values};

use super::body::{Body, Outcome, Typed, nothing, one};
use super::scanner::Result;
use super::types::{Kind, Ty};

impl Body<'_, '_> {
    pub fn order(&mut self) -> Result<MemoryOrder> {
        if self.reader.scan.eat_word("syncscope") {
            self.reader.scan.skip_group(b'(', b')')?;
        }
        let at = self.reader.scan.position();
        match self.reader.scan.word() {
            "unordered" | "monotonic" => Ok(MemoryOrder::Relaxed),
            word => {
                MemoryOrder::from_name(word).ok_or_else(|| self.reader.scan.expected_at(at, "a memory order"))
            }
        }
    }

    /// The integer type in which a value is accessed atomically.
    pub fn atomic_type(&self, ty: Ty) -> Result<Type> {
        let held = self.single(ty)?;
        let fits = !held.is_vector() && held.bits() == self.reader.types[ty].lane_bits && held.bits() <= 64;
        let refusal = || self.start.unsupported(format_args!("an atomic `{}`", self.reader.types.name(ty)));
        Type::int(held.bits()).filter(|_| fits).ok_or_else(refusal)
    }

    pub fn fence(&mut self) -> Result<Outcome> {
        let order = self.order()?;
        self.cursor().effect(InstData::new(Opcode::Fence, &[]).with_imm(Imm::Order(order)));
        Ok(nothing())
    }

    pub fn compare_swap(&mut self) -> Result<Outcome> {
        self.reader.scan.eat_word("weak");
        self.reader.scan.eat_word("volatile");
        let (address, expected, new) = (self.address()?, self.next_typed()?, self.next_typed()?);
        self.atomic_type(expected.ty)?;
        // hemi has one order for success and failure, so it must be as strong as both.
        let order = match (self.order()?, self.order()?) {
            (_, MemoryOrder::SeqCst) => MemoryOrder::SeqCst,
            (MemoryOrder::Relaxed, on_failure) => on_failure,
            (MemoryOrder::Release, MemoryOrder::Acquire) => MemoryOrder::AcqRel,
            (on_success, _) => on_success,
        };
        let values = swap_if_equal(&mut self.cursor(), address, expected.value, new.value, order);
        let ty =
            self.reader.types.intern(Kind::Struct { fields: [expected.ty, Ty::I1].into(), packed: false });
        Ok((ty, Values::from_slice(&values)))
    }

    pub fn atomic_update(&mut self) -> Result<Outcome> {
        self.reader.scan.eat_word("volatile");
        let name = self.reader.scan.word();
        let (address, operand, order) = (self.address()?, self.next_typed()?, self.order()?);
        let (held, bits) = (self.func.ty(operand.value), self.atomic_type(operand.ty)?);
        let (op, value) = match name {
            "xchg" => (AtomicOp::Swap, self.cursor().bitcast(operand.value, bits)),
            "sub" => (AtomicOp::Add, self.cursor().neg(operand.value)),
            _ => match AtomicOp::from_name(name) {
                Some(op) => (op, operand.value),
                None => return self.update_in_loop(name, address, operand, order),
            },
        };
        let data = InstData::new(Opcode::AtomicUpdate, &[address, value]).with_imm(Imm::Atomic(op, order));
        let old = self.cursor().value(data, bits);
        Ok(one(operand.ty, self.cursor().bitcast(old, held)))
    }

    fn update_in_loop(
        &mut self,
        name: &str,
        address: Value,
        operand: Typed,
        order: MemoryOrder,
    ) -> Result<Outcome> {
        let opcode = match name {
            "nand" => Some(Opcode::And),
            "min" => Some(Opcode::SMin),
            "max" => Some(Opcode::SMax),
            _ => Opcode::from_name(name).filter(|opcode| opcode.form() == hemi_ir::Form::Binary),
        };
        let opcode = opcode.ok_or_else(|| self.start.unsupported(format_args!("`atomicrmw {name}`")))?;
        let (held, bits) = (self.func.ty(operand.value), self.atomic_type(operand.ty)?);
        let [attempt, done] = [(); 2].map(|()| self.func.create_block());
        let load = InstData::new(Opcode::AtomicLoad, &[address]).with_imm(Imm::Order(MemoryOrder::Relaxed));
        let first = self.cursor().value(load, bits);
        self.cursor().jump(attempt, &[first]);
        self.continue_in(attempt);
        let at = &mut self.cursor();
        let old_bits = at.func.add_param(attempt, bits);
        let old = at.bitcast(old_bits, held);
        let new = at.binary(opcode, old, operand.value);
        let new = if name == "nand" { at.not(new) } else { at.bitcast(new, bits) };
        let [seen, swapped] = swap_if_equal(at, address, old_bits, new, order);
        at.branch(swapped, Edge::new(done, &[]), Edge::new(attempt, &[seen]));
        self.continue_in(done);
        Ok(one(operand.ty, old))
    }
}

fn swap_if_equal(
    at: &mut Cursor<'_>,
    address: Value,
    expected: Value,
    new: Value,
    order: MemoryOrder,
) -> [Value; 2] {
    let data = InstData::new(Opcode::CompareSwap, &[address, expected, new]).with_imm(Imm::Order(order));
    let old = at.value(data, at.ty(expected));
    [old, at.icmp(IntCond::Eq, old, expected)]
}
