//! Atomic accesses and fences.

use hemi_ir::{AtomicOp, Imm, InstData, MemoryOrder, Opcode, Type};
use hemi_microarch::Class;

use super::Select;
use super::inst::{Inst, RAX};
use super::operands::Request;
use super::table::*;
use crate::machine::code::{Cost, Op, Operand, Reg, Traits};

impl Select<'_> {
    /// Makes the instruction that was appended last atomic.
    fn lock(&mut self) {
        if let Op::Machine(Inst::Plain(plain)) = &mut self.last_inst().op {
            plain.lock = true;
        }
    }

    /// x86 orders all accesses but a store and a later load, so only the strongest fence is an instruction.
    pub(super) fn fence(&mut self, data: &InstData) {
        if data.imm == Imm::Order(MemoryOrder::SeqCst) {
            self.request(&Request::effect(&MFENCE, 0, (), Traits::BARRIER));
        } else {
            self.define(&[], Traits::BARRIER);
        }
    }

    /// Selects an atomic access to a value of type `ty`, and gives what memory held.
    pub(super) fn atomic(&mut self, data: &InstData, ty: Type) -> Reg {
        let strongest = data.imm == Imm::Order(MemoryOrder::SeqCst);
        let pointer = data.args[0];
        let address = self.address(pointer);
        let old = self.new_reg(ty);
        let exchange = |s: &mut Self, row| {
            let (implicit, new) = (&[Operand::write(old).tied(0)], s.reg(data.args[1]));
            s.request(&Request {
                implicit,
                ..Request::effect(row, ty.bytes(), (address, new), Traits::BARRIER)
            });
        };
        match (data.opcode, &data.imm) {
            (Opcode::AtomicLoad, _) => {
                let loaded = self.load(ty, address);
                self.last_inst().traits |= Traits::BARRIER;
                return loaded;
            }
            (Opcode::AtomicStore, _) if !strongest => {
                self.request(&Request::effect(&MOV, ty.bytes(), (address, data.args[1]), Traits::BARRIER));
            }
            (Opcode::AtomicStore, _) | (_, Imm::Atomic(AtomicOp::Swap, _)) => exchange(self, &XCHG),
            (_, Imm::Atomic(AtomicOp::Add, _)) => {
                exchange(self, &XADD);
                self.lock();
            }
            (_, &Imm::Atomic(op, _)) => {
                let inputs = [pointer, data.args[1]].map(|value| Operand::read_late(self.reg(value)));
                let outputs = [Operand::write(old).fixed(RAX), Operand::write(self.new_reg(ty))];
                let inst = Inst::AtomicLoop(op, ty.bytes() as u8);
                self.emit(inst, &[outputs, inputs].concat(), Traits::BARRIER, Cost::of(Class::Call));
            }
            _ => {
                let implicit =
                    &[Operand::read(self.reg(data.args[1])).fixed(RAX), Operand::write(old).fixed(RAX)];
                let sources = (address, self.reg(data.args[2]));
                self.request(&Request {
                    implicit,
                    ..Request::effect(&CMPXCHG, ty.bytes(), sources, Traits::BARRIER)
                });
                self.lock();
            }
        }
        old
    }
}
