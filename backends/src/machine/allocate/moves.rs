//! Orders moves that must seem to happen at once.
//!
//! A move goes as soon as nothing else still reads its destination. What remains then are cycles, each of which is
//! broken by setting one value aside.

use rustc_hash::FxHashMap;

use super::finish::SpillArea;
use super::{Location, RegisterFile, Step, members};
use crate::machine::code::Bank;

#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub(super) bank: Bank,
    pub(super) bytes: u8,
    pub(super) from: Location,
    pub(super) to: Location,
}

impl From<Transfer> for Step {
    fn from(Transfer { bank, bytes, from, to }: Transfer) -> Step {
        Step::Copy { bank, bytes, from, to }
    }
}

struct Pending {
    transfer: Transfer,
    /// How many moves still read its destination.
    readers: u32,
    /// The move that overwrites its source.
    overwriter: Option<usize>,
    is_done: bool,
}

pub(super) struct Sequencer<'a> {
    file: &'a RegisterFile,
    pub(super) area: SpillArea,
    /// For each bank, slots for a value that is set aside, and for a register that is borrowed.
    spare_slots: [[Option<u32>; 2]; 3],
    pending: Vec<Pending>,
    writers: FxHashMap<(u8, Location), usize>,
}

impl<'a> Sequencer<'a> {
    pub(super) fn new(file: &'a RegisterFile, area: SpillArea) -> Sequencer<'a> {
        Sequencer {
            file,
            area,
            spare_slots: [[None; 2]; 3],
            pending: Vec::new(),
            writers: FxHashMap::default(),
        }
    }

    /// Appends the moves. No two have one destination, and the `busy` registers hold something.
    pub(super) fn order(
        &mut self,
        moves: impl Iterator<Item = Transfer>,
        busy: [u64; 3],
        steps: &mut Vec<Step>,
    ) {
        let mut pending = std::mem::take(&mut self.pending);
        pending.clear();
        pending.extend(moves.filter(|each| each.from != each.to).map(|transfer| Pending {
            transfer,
            readers: 0,
            overwriter: None,
            is_done: false,
        }));
        if pending.len() > 1 {
            self.writers.clear();
            self.writers.extend(
                pending
                    .iter()
                    .enumerate()
                    .map(|(index, each)| ((each.transfer.bank as u8, each.transfer.to), index)),
            );
            for index in 0..pending.len() {
                let overwriter = self
                    .writers
                    .get(&(pending[index].transfer.bank as u8, pending[index].transfer.from))
                    .copied();
                pending[index].overwriter = overwriter;
                overwriter.into_iter().for_each(|other| pending[other].readers += 1);
            }
        }
        for is_breaking in [false, true] {
            for first in 0..pending.len() {
                if pending[first].is_done || pending[first].readers > 0 && !is_breaking {
                    continue;
                }
                let (mut last, mut busy, mut next) = (None, busy, Some(first));
                if is_breaking {
                    let (transfer, bank) = (pending[first].transfer, pending[first].transfer.bank);
                    let free = self.scratch(bank, busy).inspect(|number| busy[bank as usize] |= 1 << number);
                    let aside = free.map_or_else(|| self.spare_slot(bank, 0), Location::Register);
                    self.append(Transfer { to: aside, ..transfer }, busy, steps);
                    (last, next, pending[first].is_done) =
                        (Some(Transfer { from: aside, ..transfer }), pending[first].overwriter, true);
                    next.into_iter().for_each(|other| pending[other].readers -= 1);
                }
                while let Some(index) =
                    next.filter(|&index| !pending[index].is_done && pending[index].readers == 0)
                {
                    self.append(pending[index].transfer, busy, steps);
                    (next, pending[index].is_done) = (pending[index].overwriter, true);
                    next.into_iter().for_each(|other| pending[other].readers -= 1);
                }
                last.into_iter().for_each(|transfer| self.append(transfer, busy, steps));
            }
        }
        self.pending = pending;
    }

    fn scratch(&self, bank: Bank, busy: [u64; 3]) -> Option<u8> {
        let bank = bank as usize;
        members(self.file.usable[bank] & !self.file.preserved[bank] & !busy[bank]).next()
    }

    fn spare_slot(&mut self, bank: Bank, index: usize) -> Location {
        Location::Spill(
            *self.spare_slots[bank as usize][index].get_or_insert_with(|| self.area.new_slot(bank)),
        )
    }

    /// A move between slots goes through a register.
    fn append(&mut self, transfer: Transfer, busy: [u64; 3], steps: &mut Vec<Step>) {
        let (Location::Spill(_), Location::Spill(_), bank) = (transfer.from, transfer.to, transfer.bank)
        else {
            return steps.push(transfer.into());
        };
        let through =
            |via| [Transfer { to: via, ..transfer }, Transfer { from: via, ..transfer }].map(Step::from);
        if let Some(number) = self.scratch(bank, busy) {
            return steps.extend(through(Location::Register(number)));
        }
        let (borrowed, slot) = (
            Location::Register(self.file.usable[bank as usize].trailing_zeros() as u8),
            self.spare_slot(bank, 1),
        );
        let bytes = self.area.slot_bytes(bank) as u8;
        steps.push(Step::Copy { bank, bytes, from: borrowed, to: slot });
        steps.extend(through(borrowed));
        steps.push(Step::Copy { bank, bytes, from: slot, to: borrowed });
    }
}
