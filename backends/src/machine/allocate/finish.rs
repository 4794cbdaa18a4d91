//! Turns the walk's drafts into steps: it gives the webs their slots, and stores each value where that is rarest.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hemi_ir::EntityRef;

use super::moves::{Sequencer, Transfer};
use super::walk::{Draft, Move, Place, Walk};
use super::{Allocated, Lists, Location, Step};
use crate::machine::code::{Bank, Code, Reg};

const WORD_BYTES: u32 = 8;
/// Every copy of a vector register moves this much at least.
const LEAST_VECTOR_BYTES: u32 = 16;

/// The spill area. Vectors are aligned to their size.
pub(super) struct SpillArea {
    pub(super) vector_bytes: u32,
    bytes: u32,
}

impl SpillArea {
    pub(super) fn slot_bytes(&self, bank: Bank) -> u32 {
        if bank == Bank::Vector { self.vector_bytes } else { WORD_BYTES }
    }

    pub(super) fn new_slot(&mut self, bank: Bank) -> u32 {
        let offset = self.bytes.next_multiple_of(self.slot_bytes(bank));
        self.bytes = offset.saturating_add(self.slot_bytes(bank));
        offset
    }
}

/// The offset of each web's slot, by its root. Webs share a slot if one has ended before the other starts.
fn assign_slots<I>(walk: &Walk<I>, area: &mut SpillArea) -> Vec<u32> {
    let (code, webs) = (walk.code, walk.webs);
    let spilled =
        code.regs.keys().filter(|reg| walk.records[reg.index()].needs_slot).map(|reg| webs.root(reg));
    let mut roots: Vec<_> = spilled
        .map(|root| (code.regs[root].bank == Bank::Vector, webs.spans(walk.lives, root)[0].start, root))
        .collect();
    roots.sort_unstable();
    roots.dedup();
    let mut offsets = vec![0; if roots.is_empty() { 0 } else { code.regs.len() }];
    let mut in_use: [BinaryHeap<_>; 3] = Default::default();
    for (_, start, root) in roots {
        let (bank, spans) = (code.regs[root].bank, webs.spans(walk.lives, root));
        let slots = &mut in_use[bank as usize];
        let offset = match slots.peek() {
            Some(&Reverse((end, offset))) if end <= start => {
                slots.pop();
                offset
            }
            _ => area.new_slot(bank),
        };
        slots.push(Reverse((spans[spans.len() - 1].end, offset)));
        offsets[root.index()] = offset;
    }
    offsets
}

fn copied_bytes<I>(code: &Code<I>, reg: Reg) -> u8 {
    let data = code.regs[reg];
    if data.bank == Bank::Vector { data.bytes.max(LEAST_VECTOR_BYTES as u8) } else { WORD_BYTES as u8 }
}

pub(super) fn finish<I>(mut walk: Walk<I>) -> Allocated {
    let code = walk.code;
    let mut edges = Lists::with_capacity(code.order.len());
    for block in 0..code.order.len() {
        walk.leave(block, &mut edges.items);
        edges.close();
    }
    let mut area = SpillArea { vector_bytes: code.needs.vector_bytes.max(LEAST_VECTOR_BYTES), bytes: 0 };
    let offsets = assign_slots(&walk, &mut area);
    let mut locations = std::mem::take(&mut walk.locations);
    let slot = |reg: Reg| Location::Spill(offsets[walk.webs.root(reg).index()]);
    for location in &mut locations {
        if let Location::Spill(index) = *location {
            *location = slot(Reg::from_u32(index));
        }
    }
    let transfer = |Move { reg, from, to }| {
        let [from, to] = [from, to].map(|place| match place {
            Place::Register(number) => Location::Register(number),
            Place::SlotOf(reg) => slot(reg),
        });
        Transfer { bank: code.regs[reg].bank, bytes: copied_bytes(code, reg), from, to }
    };
    let store =
        |reg, number| transfer(Move { reg, from: Place::Register(number), to: Place::SlotOf(reg) }).into();

    // A terminator's results are never used, so a store always fits after a definition.
    let first_store = |reg: Reg| {
        let record = &walk.records[reg.index()];
        record.origin.filter(|_| {
            record.needs_slot && record.evictions > walk.timeline.weights[walk.lives.def(reg).block as usize]
        })
    };
    let mut early_stores: Vec<_> = code
        .regs
        .keys()
        .filter_map(|reg| first_store(reg).map(|(number, drafts)| (drafts, reg, number)))
        .collect();
    early_stores.sort_unstable();
    let mut early_stores = early_stores.into_iter().peekable();

    let (mut steps, mut blocks) =
        (Vec::with_capacity(walk.drafts.items.len()), hemi_ir::sized_map(code.blocks.len()));
    let (mut sequencer, mut done) = (Sequencer::new(walk.file, area), 0);
    for (position, &block) in code.order.iter().enumerate() {
        let start = steps.len() as u32;
        let mut append = |draft: &Draft, steps: &mut Vec<Step>| match *draft {
            Draft::Inst(inst, first) => steps.push(Step::Inst(inst, first)),
            Draft::Move(each) => steps.push(transfer(each).into()),
            Draft::Parallel(ref moves, busy) => {
                sequencer.order(
                    walk.moves[moves.start as usize..moves.end as usize].iter().copied().map(transfer),
                    busy,
                    steps,
                );
            }
            Draft::Evict(reg, number) => steps.extend(first_store(reg).is_none().then(|| store(reg, number))),
        };
        let drafts = walk.drafts.get(position);
        for (index, draft) in drafts.iter().enumerate() {
            while let Some((_, reg, number)) = early_stores.next_if(|&(after, ..)| after <= done) {
                steps.push(store(reg, number));
            }
            if index + 1 == drafts.len() {
                edges.get(position).iter().for_each(|draft| append(draft, &mut steps));
            }
            append(draft, &mut steps);
            done += 1;
        }
        blocks[block] = start..steps.len() as u32;
    }
    Allocated { steps, blocks, locations, spill_bytes: sequencer.area.bytes.into() }
}
