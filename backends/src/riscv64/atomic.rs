//! Atomic accesses and fences, as the psABI maps C's.
//!
//! A byte or a half is updated within its aligned word. The ET-SOC's own atomics pass its first-level
//! cache by, so there loads and stores are updates too, with fences on both sides.

use hemi_ir::{AtomicOp, Imm, InstData, MemoryOrder, Opcode, Type};
use hemi_microarch::Class;

use super::Select;
use super::inst::Kind;
use super::operands::Operands;
use super::setting::Need;
use super::table::*;
use crate::machine::code::{Operand, Reg, Traits};

const WRITES: i32 = 1;
const READS: i32 = 2;
const BOTH: i32 = READS | WRITES;

fn order_of(data: &InstData) -> MemoryOrder {
    match data.imm {
        Imm::Order(order) | Imm::Atomic(_, order) => order,
        _ => unreachable!("`{}` has an order", data.opcode),
    }
}

impl Select<'_> {
    fn fence_if(&mut self, is_needed: bool, before: i32, after: i32) {
        match is_needed {
            true => self.effect(&FENCE, Need::Nothing, (before, after), Traits::BARRIER),
            false => self.define(&[], Traits::BARRIER),
        }
    }

    pub(super) fn fence(&mut self, data: &InstData) {
        let (acquires, releases) = (order_of(data).acquires(), order_of(data).releases());
        self.fence_if(
            acquires || releases,
            if releases { BOTH } else { READS },
            if acquires { BOTH } else { WRITES },
        );
    }

    /// Selects an atomic access to a value of type `ty`, and gives what memory held.
    pub(super) fn atomic(&mut self, data: &InstData, ty: Type) -> Reg {
        let order = order_of(data);
        let (acquires, releases, is_total) =
            (order.acquires(), order.releases(), order == MemoryOrder::SeqCst);
        if self.is_packed() {
            self.fence_if(releases, BOTH, BOTH);
            let old = self.update(data, ty, 0);
            self.fence_if(acquires, BOTH, BOTH);
            return old;
        }
        let address = self.address(data.args[0]);
        match data.opcode {
            Opcode::AtomicLoad => {
                self.fence_if(is_total, BOTH, BOTH);
                let loaded = self.load(ty, address, true);
                self.last_inst().traits |= Traits::BARRIER;
                self.fence_if(acquires, READS, BOTH);
                loaded
            }
            Opcode::AtomicStore => {
                let stored = self.reg(data.args[1]);
                self.fence_if(releases, BOTH, WRITES);
                self.store(ty, address, stored.into(), true);
                self.fence_if(is_total, BOTH, BOTH);
                stored
            }
            _ => self.update(data, ty, 2 * i32::from(acquires) + i32::from(releases)),
        }
    }

    fn update(&mut self, data: &InstData, ty: Type, ordering: i32) -> Reg {
        let op = match (data.opcode, &data.imm) {
            (_, &Imm::Atomic(op, _)) => Some(op),
            (Opcode::AtomicLoad, _) => Some(AtomicOp::Or),
            (Opcode::AtomicStore, _) => Some(AtomicOp::Swap),
            _ => None,
        };
        let (is_part, is_word) = (ty.bits() < 32, ty.bits() <= 32);
        let mut address = self.reg(data.args[0]);
        let place = is_part.then(|| self.op(&SLLI[0], (address, 3)));
        let in_place = |s: &mut Self, reg: Reg| place.map_or(reg, |place| s.op(&SLL[1], (reg, place)));
        let (mask, zero) = (
            self.integer_constant(if is_part { ty.lane_ones() as i64 } else { -1 }),
            self.integer_constant(0),
        );
        let mask = in_place(self, mask);
        let mut operands: Operands = Operands::new();
        for &value in data.args[1..].iter().rev() {
            let reg = self.ordered(value, false);
            operands.push(Operand::read_late(in_place(self, reg)));
        }
        let mut operand = operands.first().map_or(zero, |operand| operand.reg);
        if is_part {
            address = self.op(&ANDI, (address, -4));
        }

        let old = match op {
            Some(op) if !is_part || !matches!(op, AtomicOp::Swap | AtomicOp::Add) => {
                if is_part && op == AtomicOp::And {
                    let others = self.op(&XORI, (mask, -1));
                    operand = self.op(&OR, (operand, others));
                }
                let (rows, ordering) = match self.is_packed() {
                    true => ([&AMOSWAPG, &AMOADDG, &AMOANDG, &AMOORG, &AMOXORG], 0),
                    false => ([&AMOSWAP, &AMOADD, &AMOAND, &AMOOR, &AMOXOR], ordering),
                };
                let row = &rows[op as usize][usize::from(is_word)];
                self.value(row, Need::Nothing, ty, (operand, address, ordering), Traits::BARRIER)
            }
            _ => {
                let [old, scratch] = [(); 2].map(|()| self.new_reg(ty));
                operands.insert(1, Operand::read_late(mask));
                operands.insert_from_slice(
                    0,
                    &[Operand::write(old), Operand::write(scratch), Operand::read_late(address)],
                );
                self.pseudo(
                    Kind::AtomicLoop { op, is_word, ordering },
                    Need::Nothing,
                    &operands,
                    Traits::BARRIER,
                    Class::Call,
                );
                old
            }
        };
        place.map_or(old, |place| self.op(&SRL[1], (old, place)))
    }
}
