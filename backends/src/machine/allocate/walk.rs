//! The state of the walk, and its two choices: which register a value takes, and which value leaves one.

use std::ops::Range;

use hemi_ir::EntityRef;

use super::lives::{Lives, Use};
use super::timeline::{Pin, Point, Timeline};
use super::webs::Webs;
use super::{Lists, Location, RegisterFile, members};
use crate::machine::code::{BlockId, Code, InstId, Reg, Traits};

/// So many instructions ahead with particular registers are looked at.
const PINS_AHEAD: usize = 3;
/// What is added to the distance of a use that comes after a call, and after the end of a loop.
const AFTER_CALL: u64 = 1 << 24;
const AFTER_LOOP: u64 = 1 << 32;

/// Where a value is, before slots have offsets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Register(u8),
    SlotOf(Reg),
}

#[derive(Clone, Copy)]
pub(super) struct Move {
    /// The value that arrives.
    pub(super) reg: Reg,
    pub(super) from: Place,
    pub(super) to: Place,
}

/// A step, before it is known where values are stored.
#[derive(Clone)]
pub(super) enum Draft {
    /// The operands' locations start at this index. Until the end, a spill's offset is its value's index.
    Inst(InstId, u32),
    Move(Move),
    /// Moves that happen at once, and the registers that they must not use for scratch.
    Parallel(Range<u32>, [u64; 3]),
    /// A value leaves this register. It is stored, unless that happens right after its definition.
    Evict(Reg, u8),
}

/// A value in a register.
#[derive(Clone, Copy)]
pub(super) struct Held {
    pub(super) reg: Reg,
    pub(super) number: u8,
    /// Whether its slot has it too.
    pub(super) is_stored: bool,
}

/// What the walk learns of a value.
#[derive(Clone, Copy, Default)]
pub(super) struct Record {
    /// The register that holds it now.
    number: Option<u8>,
    /// For the root of a web, the register that the web should return to.
    pub(super) usual: Option<u8>,
    /// The register in which it starts, and the number of drafts up to its definition.
    pub(super) origin: Option<(u8, u32)>,
    /// How often it is stored, if that happens wherever it is evicted.
    pub(super) evictions: f32,
    pub(super) needs_slot: bool,
}

pub(super) struct Walk<'a, I> {
    pub(super) code: &'a Code<I>,
    pub(super) file: &'a RegisterFile,
    pub(super) timeline: &'a Timeline,
    pub(super) lives: &'a Lives,
    pub(super) webs: &'a Webs,

    pub(super) block: usize,
    pub(super) point: Point,
    holders: [[Reg; 64]; 3],
    pub(super) taken: [u64; 3],
    stored: [u64; 3],
    /// The registers that have been used anywhere, so that they cost nothing more.
    pub(super) touched: [u64; 3],
    /// For each loop, the registers that are in use at its header.
    pub(super) awaited: Vec<[u64; 3]>,
    next_pin: usize,
    /// The blocks that may run without a frame.
    early: Vec<BlockId>,

    pub(super) records: Vec<Record>,
    pub(super) drafts: Lists<Draft>,
    pub(super) moves: Vec<Move>,
    pub(super) locations: Vec<Location>,
    /// What the registers hold at the start of each join, and at the end of each block.
    pub(super) entries: Lists<Held>,
    pub(super) exits: Lists<Held>,
}

impl<'a, I> Walk<'a, I> {
    pub(super) fn new(
        code: &'a Code<I>,
        file: &'a RegisterFile,
        timeline: &'a Timeline,
        lives: &'a Lives,
        webs: &'a Webs,
    ) -> Walk<'a, I> {
        let (blocks, insts) = (code.order.len(), timeline.end(code.order.len() - 1) as usize / 2);
        let mut drafts =
            Lists { items: Vec::with_capacity(insts + insts / 4), ends: Vec::with_capacity(blocks + 1) };
        drafts.close();
        Walk {
            code,
            file,
            timeline,
            lives,
            webs,
            block: 0,
            point: 0,
            holders: [[Reg::new(0); 64]; 3],
            taken: [0; 3],
            stored: [0; 3],
            touched: [0; 3],
            awaited: vec![[0; 3]; code.loops.len()],
            next_pin: 0,
            early: early_returns(code),
            records: vec![Record::default(); code.regs.len()],
            drafts,
            moves: Vec::new(),
            locations: Vec::with_capacity(3 * insts),
            entries: Lists::with_capacity(blocks),
            exits: Lists::with_capacity(blocks),
        }
    }

    pub(super) fn run(&mut self) {
        let code = self.code;
        for (position, &block) in code.order.iter().enumerate() {
            self.block = position;
            self.enter();
            for &inst in &code.blocks[block].insts {
                if self.point + 2 == self.timeline.end(position) && code.blocks[block].successors.len() > 1 {
                    self.go_home();
                }
                let pin = self.timeline.pins.get(self.next_pin).filter(|pin| pin.point == self.point);
                self.next_pin += usize::from(pin.is_some());
                self.instruction(inst, pin.is_some());
                self.point += 2;
            }
            self.drafts.close();
            for bank in 0..3 {
                for number in members(self.taken[bank]) {
                    let held = self.held(bank, number);
                    self.exits.items.push(held);
                    self.records[held.reg.index()].number = None;
                }
            }
            self.exits.close();
            self.taken = [0; 3];
        }
    }

    /// Before paths part, moves home what most of them would have to move.
    fn go_home(&mut self) {
        for bank in (0..3).filter(|_| self.timeline.has_calls()) {
            for number in members(self.taken[bank] & !self.file.kept(bank)) {
                let Held { reg, is_stored, .. } = self.held(bank, number);
                let Some(home) = self.home(reg).filter(|&home| self.free(bank) >> home & 1 != 0) else {
                    continue;
                };
                let is_new =
                    self.lives.def(reg).block as usize == self.block || self.lives.def(reg).block == 0;
                if is_new
                    && self.lives.calls_crossed(reg, self.timeline).1
                        >= self.timeline.weights[self.block] / 2.0
                {
                    self.release(reg);
                    self.hold(Held { reg, number: home, is_stored });
                    self.drafts.items.push(Draft::Move(Move {
                        reg,
                        from: Place::Register(number),
                        to: Place::Register(home),
                    }));
                }
            }
        }
    }

    pub(super) fn bank(&self, reg: Reg) -> usize {
        self.code.regs[reg].bank as usize
    }

    pub(super) fn number(&self, reg: Reg) -> Option<u8> {
        self.records[reg.index()].number
    }

    pub(super) fn place(&self, reg: Reg) -> Place {
        self.number(reg).map_or(Place::SlotOf(reg), Place::Register)
    }

    pub(super) fn held(&self, bank: usize, number: u8) -> Held {
        Held {
            reg: self.holders[bank][usize::from(number)],
            number,
            is_stored: self.stored[bank] >> number & 1 != 0,
        }
    }

    pub(super) fn free(&self, bank: usize) -> u64 {
        self.file.usable[bank] & !self.taken[bank]
    }

    pub(super) fn hold(&mut self, Held { reg, number, is_stored }: Held) {
        let (bank, bit) = (self.bank(reg), 1 << number);
        debug_assert!(self.taken[bank] & bit == 0 && self.number(reg).is_none());
        self.holders[bank][usize::from(number)] = reg;
        self.taken[bank] |= bit;
        self.touched[bank] |= bit;
        self.stored[bank] = self.stored[bank] & !bit | u64::from(is_stored) << number;
        self.records[reg.index()].number = Some(number);
        self.records[self.webs.root(reg).index()].usual.get_or_insert(number);
    }

    /// Puts a value where it starts.
    pub(super) fn define(&mut self, reg: Reg, number: u8) {
        self.hold(Held { reg, number, is_stored: false });
        self.records[reg.index()].origin = Some((number, self.drafts.items.len() as u32));
    }

    /// Frees a value's register, if it has one, and says what that held.
    pub(super) fn release(&mut self, reg: Reg) -> Option<Held> {
        let (bank, number) = (self.bank(reg), self.records[reg.index()].number.take()?);
        self.taken[bank] &= !(1 << number);
        Some(self.held(bank, number))
    }

    /// Frees the register of a value that is still needed.
    pub(super) fn evict(&mut self, reg: Reg) {
        if let Some(held) = self.release(reg).filter(|held| !held.is_stored) {
            self.note_eviction(reg, self.block);
            self.drafts.items.push(Draft::Evict(reg, held.number));
        }
    }

    pub(super) fn note_eviction(&mut self, reg: Reg, block: usize) {
        let record = &mut self.records[reg.index()];
        record.evictions += self.timeline.weights[block];
        record.needs_slot = true;
    }

    /// The preserved register that a value should take here.
    pub(super) fn home(&self, reg: Reg) -> Option<u8> {
        self.webs.home(reg).filter(|_| !self.early.contains(&self.code.order[self.block]))
    }

    /// The register among `free` that a value has a reason to take.
    pub(super) fn hint(&self, reg: Reg, free: u64) -> Option<u8> {
        let is_free = |number: &u8| free >> number & 1 != 0;
        let of = |reg: Reg| {
            let usual = || self.records[self.webs.root(reg).index()].usual.filter(is_free);
            let is_next = |&(point, _): &(Point, u8)| {
                point >= self.point && self.timeline.calls_in(self.point + 1..point).0 == 0
            };
            let pinned = || self.webs.pinned(reg).filter(is_next).map(|(_, number)| number).filter(is_free);
            self.home(reg).filter(is_free).or_else(usual).or_else(pinned)
        };
        let heir = self.webs.heir(reg);
        of(reg).or_else(|| of(heir).filter(|_| heir != reg))
    }

    /// The best of some free registers for a value. `freed` are those that the instruction has just read.
    pub(super) fn choose(&self, reg: Reg, free: u64, freed: u64) -> Option<u8> {
        if free == 0 {
            return None;
        }
        self.hint(reg, free).or_else(|| {
            let (bank, end) =
                (self.bank(reg), self.lives.live_until(reg, self.point + 1).unwrap_or(self.point));
            let ahead = self.timeline.pins[self.next_pin..].iter().take(PINS_AHEAD);
            // The arguments of the next call may be made at any time.
            let is_near =
                |pin: &&Pin| pin.point < end || pin.is_call && pin.point < self.timeline.end(self.block);
            let pinned = ahead.take_while(is_near).fold(0, |all, pin| all | pin.registers[bank]);
            let awaited =
                self.timeline.loops_around(self.block).next().map_or(0, |index| self.awaited[index][bank]);
            let (plain, paid) = (!self.file.costly[bank], !self.file.costly[bank] | self.touched[bank]);
            let is_early = !self.early.is_empty() && self.early.contains(&self.code.order[self.block]);
            let tiers = [
                plain & !pinned & !awaited & freed,
                plain & !pinned & !awaited,
                plain & !pinned & freed,
                if is_early { 0 } else { paid & !pinned & !awaited },
                plain & !awaited,
                if awaited == 0 { 0 } else { !awaited },
                plain,
                paid,
                u64::MAX,
            ];
            tiers
                .into_iter()
                .map(|tier| tier & free)
                .find(|&set| set != 0)
                .map(|set| set.trailing_zeros() as u8)
        })
    }

    /// A free register among `allowed` for a value. If there is none, it evicts the value that is needed latest.
    pub(super) fn make_room(&mut self, reg: Reg, allowed: u64, freed: u64) -> u8 {
        let bank = self.bank(reg);
        self.choose(reg, allowed & self.free(bank), freed).unwrap_or_else(|| {
            let victim = self
                .needed_latest(bank, allowed)
                .expect("an instruction needs fewer registers than there are");
            self.evict(victim.reg);
            victim.number
        })
    }

    pub(super) fn needed_latest(&self, bank: usize, allowed: u64) -> Option<Held> {
        let urgency = |held: &Held| {
            let distance =
                self.distance_to_use(held.reg, self.point + 1, self.file.kept(bank) >> held.number & 1 != 0);
            // One that is stored already costs only its load.
            distance + u64::from(held.is_stored) * distance / 2
        };
        members(allowed & self.taken[bank]).map(|number| self.held(bank, number)).max_by_key(urgency)
    }

    /// How far from a point in this block a value is used next, going by the order of the blocks and around loops.
    pub(super) fn distance_to_use(&self, reg: Reg, point: Point, survives_calls: bool) -> u64 {
        let (timeline, uses) = (self.timeline, self.lives.uses(reg));
        let (earlier, later) = uses.split_at(uses.partition_point(|each| each.point < point));
        let weight = timeline.weights[self.block];
        let ahead = |each: &Use| {
            let is_rare = timeline.weights[each.block as usize] < weight / 4.0;
            let is_lost =
                !survives_calls && timeline.has_calls() && timeline.calls_in(point..each.point).1 >= weight;
            (u64::from(each.point - point) << (3 * u32::from(is_rare))) + u64::from(is_lost) * AFTER_CALL
        };
        let mut penalty = 0;
        for span in timeline
            .loops_around(self.block)
            .map(|index| timeline.span(self.code.loops[index].blocks.clone()))
        {
            if let Some(next) = later.first().filter(|next| next.point < span.end) {
                return penalty + ahead(next);
            }
            if let Some(last) = earlier
                .last()
                .filter(|last| last.point >= span.start && self.lives.def(reg).point < span.start)
            {
                return penalty + u64::from(span.end - point + last.point - span.start);
            }
            penalty += AFTER_LOOP;
        }
        penalty + later.first().map_or(AFTER_LOOP, ahead)
    }
}

/// The blocks at the start that make no call and lead to no join, with the returns that they may take.
fn early_returns<I>(code: &Code<I>) -> Vec<BlockId> {
    const MOST_BLOCKS: usize = 16;
    let calls = |block: BlockId| code.blocks[block].insts.iter().any(|&inst| code.has(inst, Traits::CALL));
    let returns = |block: BlockId| code.blocks[block].successors.is_empty() && !calls(block);
    let (mut early, mut block) = (Vec::new(), code.order[0]);
    // No edge is critical, so the successors of a branch have no other predecessor.
    while let (&[a, b], false) =
        (&code.blocks[block].successors[..], calls(block) || early.len() == MOST_BLOCKS)
    {
        let Some((exit, rest)) = [(a, b), (b, a)].into_iter().find(|&(exit, _)| returns(exit)) else { break };
        early.extend([block, exit]);
        block = rest;
    }
    early
}
