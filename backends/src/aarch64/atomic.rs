//! Atomic accesses and fences. With LSE an update is one instruction, and without it a loop of exclusive accesses.

use hemi_ir::{AtomicOp, Extension, Imm, InstData, MemoryOrder, Type, Value};
use hemi_microarch::{Class, Feature};

use super::Select;
use super::encoding::Size;
use super::inst::Inst;
use super::operands::Arg;
use super::table::*;
use crate::machine::code::{Cost, Operand, Reg, Traits};

impl Select<'_> {
    pub(super) fn fence(&mut self, order: MemoryOrder) {
        match [order.acquires(), order.releases()] {
            [false, false] => self.define(&[], Traits::BARRIER),
            [_, releases] => {
                self.effect(if releases { &FENCE } else { &LOAD_FENCE }, Size::X, (), Traits::BARRIER)
            }
        }
    }

    pub(super) fn atomic_store(&mut self, pointer: Value, value: Value, order: MemoryOrder) {
        match order {
            MemoryOrder::Relaxed => self.store_value(pointer, value),
            _ => self.effect(&STLR, Size::of(self.ty(value)), (value, pointer), Traits::empty()),
        }
        self.last_inst().traits |= Traits::BARRIER;
    }

    /// Selects an atomic access that gives what memory held.
    pub(super) fn atomic(&mut self, data: &InstData, ty: Type) -> Reg {
        let (Imm::Order(order) | Imm::Atomic(_, order)) = data.imm else { unreachable!("it has an order") };
        let (size, [acquires, releases]) =
            (Size::of(ty), [order.acquires(), order.releases()].map(u32::from));
        let old = match (&data.imm, &data.args[..]) {
            (_, &[pointer]) => match order {
                MemoryOrder::Relaxed => self.load_from(ty, pointer),
                MemoryOrder::Acquire if self.has(Feature::Rcpc) => self.op(&LDAPR, size, (pointer,)),
                _ => self.op(&LDAR, size, (pointer,)),
            },
            (&Imm::Atomic(op, _), &[pointer, operand]) if self.has(Feature::Lse) => {
                let (row, operand) = match op {
                    AtomicOp::Swap => (&SWP, Arg::Value(operand)),
                    AtomicOp::Add => (&LDADD, operand.into()),
                    AtomicOp::And => (&LDCLR, self.op(&MVN, Size::alu(ty), (operand, 0)).into()),
                    AtomicOp::Or => (&LDSET, operand.into()),
                    AtomicOp::Xor => (&LDEOR, operand.into()),
                    _ => unreachable!("`{}` is not selected", op.name()),
                };
                self.op(row, size, (operand, Arg::Result, pointer, acquires, releases))
            }
            (&Imm::Atomic(op, _), &[pointer, operand]) => {
                let outputs = [(); 2].map(|()| Operand::write(self.new_reg(ty)));
                let inputs = [pointer, operand].map(|value| Operand::read_late(self.reg(value)));
                let inst = Inst::UpdateLoop(op, order, size);
                self.emit(inst, [outputs, inputs].as_flattened(), Traits::empty(), Cost::of(Class::Call));
                outputs[0].reg
            }
            (_, &[pointer, expected, new]) if self.has(Feature::Lse) => {
                self.op(&CAS, size, (expected, new, pointer, acquires, releases))
            }
            (_, args) => {
                let inputs = [self.reg(args[0]), self.extend(args[1], Extension::Zero, 4), self.reg(args[2])];
                let (old, [pointer, expected, new]) = (self.new_reg(ty), inputs.map(Operand::read_late));
                let operands = [Operand::write(old), pointer, expected, new];
                self.emit(Inst::SwapLoop(order, size), &operands, Traits::empty(), Cost::of(Class::Call));
                old
            }
        };
        self.last_inst().traits |= Traits::BARRIER;
        self.narrowed(old, size.bits())
    }
}
