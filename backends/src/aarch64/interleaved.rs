//! Loads that take interleaved fields apart: `ld3` and `ld4`.
//!
//! They write registers in a row, which the allocator cannot ask for. So each load names a fixed row, and
//! successive ones take different rows.

use hemi_ir::{Type, Value};
use smallvec::SmallVec;

use super::Select;
use super::encoding::{MAX_SLOTS, Size};
use super::inst::{Inst, Plain};
use super::shuffle::{Picks, sources};
use super::table::LD_INTERLEAVED;
use crate::machine::code::{Operand, Reg, Traits};

/// The first registers of the rows, all among those that a callee need not save.
const ROWS: [u8; 4] = [16, 20, 24, 28];

/// The fields that one load gave, with the first of the loads that it stands for.
pub(super) type Fields = (Value, Size, SmallVec<[Reg; 4]>);

impl Select<'_> {
    /// Selects a shuffle that takes every third or fourth lane from adjacent loads, which cover all the fields.
    pub(super) fn load_interleaved(&mut self, picks: &Picks, ty: Type) -> Option<Reg> {
        let (size, lane) = (Size::of(ty), ty.lane_bytes() as i32);
        let mut loads: SmallVec<[(i32, Value, Value, Value); 4]> = SmallVec::new();
        for source in sources(picks) {
            let (pointer, _) = self.reloadable(source).filter(|_| self.ty(source).bytes() == ty.bytes())?;
            let (base, offset) = self.base_and_offset(pointer, |offset| offset.unsigned_abs() < 1 << 24);
            loads.push((offset, base, source, pointer));
        }
        loads.sort_unstable_by_key(|&(offset, ..)| offset);
        let (&(start, base, first, pointer), count) = (loads.first()?, loads.len() as i32);
        let adjacent = loads
            .iter()
            .zip((start..).step_by(ty.bytes() as usize))
            .all(|(load, at)| (load.0, load.1) == (at, base));
        if ty.bytes() < 8 || !(3..=4).contains(&count) || !adjacent {
            return None;
        }
        let place = |(source, byte): (Value, u32)| {
            loads.iter().find(|load| load.2 == source).map(|load| load.0 - start + byte as i32)
        };
        let field = Some(place(picks[0]?)? / lane).filter(|&field| field < count)?;
        let wanted = |to: i32| (to / lane * count + field) * lane + to % lane;
        if !picks.iter().zip(0..).all(|(&pick, to)| pick.and_then(place) == Some(wanted(to))) {
            return None;
        }

        let known = &self.state.local.fields;
        let is_same =
            |(load, lanes, regs): &&Fields| (*load, *lanes, regs.len()) == (first, size, loads.len());
        if let Some((.., regs)) = known.iter().rev().take(ROWS.len()).find(is_same) {
            return Some(regs[field as usize]);
        }
        let (row, numbers) = (&LD_INTERLEAVED[loads.len() - 3], ROWS[known.len() % ROWS.len()]..);
        let regs: SmallVec<[Reg; 4]> = loads.iter().map(|_| self.new_reg(ty)).collect();
        let mut operands: SmallVec<[Operand; 5]> =
            regs.iter().zip(numbers).map(|(&reg, number)| Operand::write(reg).fixed(number)).collect();
        operands.push(Operand::read(self.reg(pointer)));
        let mut values = [0; MAX_SLOTS];
        values[1] = count as u32;
        self.emit(
            Inst::Plain(Plain { row, size, values, count: 2, in_operands: 0b11 }),
            &operands,
            Traits::READS,
            self.cost(row),
        );
        let reg = regs[field as usize];
        self.state.local.fields.push((first, size, regs));
        Some(reg)
    }
}
