//! What the registers hold at the start of a block, and the moves that make its predecessors agree.

use std::ops::Range;

use hemi_ir::EntityRef;
use smallvec::SmallVec;

use super::members;
use super::walk::{Draft, Held, Move, Place, Walk};
use crate::machine::code::{Op, Reg};

/// A block that runs on fewer of a loop's trips than this may spill for itself.
const RARE: f32 = 0.25;

/// A value that should be in a register at the start of a block.
struct Wish {
    reg: Reg,
    /// Where it, or a parameter's argument, is on the most frequent edge.
    before: Option<u8>,
    is_param: bool,
    is_stored: bool,
    goes_home: bool,
    /// The registers are given in the order of falling worth.
    worth: f32,
}

type Wishes = SmallVec<[Wish; 32]>;

impl<I> Walk<'_, I> {
    fn params(&self, block: usize) -> &[Reg] {
        &self.code.blocks[self.code.order[block]].params
    }

    fn args(&self, block: usize) -> &[Reg] {
        &self.code.blocks[self.code.order[block]].args
    }

    fn at_exit(&self, block: usize, reg: Reg) -> Option<Held> {
        self.exits.get(block).iter().find(|held| held.reg == reg).copied()
    }

    /// Whether a block needs a state of its own, and not just that of its one predecessor.
    fn is_join(&self, block: usize) -> bool {
        self.timeline.preds(block).len() > 1 || !self.params(block).is_empty()
    }

    /// Whether a value lives on into a block, and is not defined anew there.
    fn enters(&self, reg: Reg, block: usize) -> bool {
        self.lives.is_live(reg, self.timeline.start(block)) && self.lives.def(reg).block as usize != block
    }

    pub(super) fn enter(&mut self) {
        let (block, timeline) = (self.block, self.timeline);
        let earlier = timeline.preds(block).filter(|&pred| pred < block);
        let main = earlier.max_by(|&a, &b| timeline.weights[a].total_cmp(&timeline.weights[b]));
        let headed =
            timeline.loops_around(block).next().filter(|&index| self.code.loops[index].blocks.start == block);
        match (main, headed) {
            (None, _) => {}
            (Some(pred), _) if !self.is_join(block) => {
                for index in 0..self.exits.get(pred).len() {
                    let held = self.exits.get(pred)[index];
                    if self.enters(held.reg, block) {
                        self.hold(held);
                    }
                }
            }
            (Some(pred), Some(index)) => self.enter_loop(index, pred),
            (Some(pred), None) => self.grant(self.wishes_at_merge(pred), [0; 3]),
        }
        if self.is_join(block) {
            for bank in 0..3 {
                for number in members(self.taken[bank]) {
                    self.entries.items.push(self.held(bank, number));
                }
            }
        }
        self.entries.close();
    }

    /// A value stays in a register if few of the edges would have to load it, or if it would be loaded soon anyway.
    fn wishes_at_merge(&self, main: usize) -> Wishes {
        let (block, timeline) = (self.block, self.timeline);
        let preds = timeline.preds(block).filter(|&pred| pred < block);
        let total: f32 = preds.clone().map(|pred| timeline.weights[pred]).sum();
        let wish = |reg: Reg, param: Option<usize>| {
            let (mut lacking, mut is_stored, mut goes_home) = (0.0, true, false);
            let source = |pred: usize| self.at_exit(pred, param.map_or(reg, |index| self.args(pred)[index]));
            for pred in preds.clone() {
                is_stored &=
                    param.is_none_or(|index| self.webs.root(self.args(pred)[index]) == self.webs.root(reg));
                match source(pred) {
                    Some(held) => {
                        is_stored &= held.is_stored;
                        goes_home |= self.webs.home(reg) == Some(held.number);
                    }
                    None => lacking += timeline.weights[pred] / total,
                }
            }
            let is_near = || self.distance_to_use(reg, self.point, goes_home) < 1 << 8;
            let is_kept = lacking <= 0.125 || lacking <= 0.5 && (self.is_awaited(reg) || is_near());
            let before = source(main).map(|held| held.number);
            is_kept.then_some(Wish {
                reg,
                before,
                is_param: param.is_some(),
                is_stored,
                goes_home,
                worth: 1.0 - lacking,
            })
        };
        let through = self
            .exits
            .get(main)
            .iter()
            .filter(|held| self.enters(held.reg, block))
            .filter_map(|held| wish(held.reg, None));
        let params =
            self.params(block).iter().enumerate().filter(|(_, param)| !self.lives.uses(**param).is_empty());
        through.chain(params.filter_map(|(index, &param)| wish(param, Some(index)))).collect()
    }

    /// Whether the loop around this block wants a value's web in a register on its back edge, with no call on the way.
    fn is_awaited(&self, reg: Reg) -> bool {
        self.timeline.loops_around(self.block).next().is_some_and(|index| {
            let blocks = self.code.loops[index].blocks.clone();
            let is_wanted = self
                .entries
                .get(blocks.start)
                .iter()
                .any(|held| self.webs.root(held.reg) == self.webs.root(reg));
            is_wanted
                && (self.webs.home(reg).is_some()
                    || self.timeline.calls_in(self.point..self.timeline.span(blocks).end).1
                        < self.timeline.weights[self.block] / 2.0)
        })
    }

    /// Leaves in memory what the loop needs least, so that it need not evict on every trip.
    fn enter_loop(&mut self, index: usize, preheader: usize) {
        let (timeline, blocks) = (self.timeline, self.code.loops[index].blocks.clone());
        let (span, trips) = (timeline.span(blocks.clone()), timeline.weights[self.block]);
        let (call_count, calls) = timeline.calls_in(span.clone());
        let worth = |reg: Reg| {
            self.lives
                .uses_in(reg, span.clone())
                .iter()
                .filter(|each| !each.is_passed)
                .map(|each| timeline.weights[each.block as usize])
                .sum::<f32>()
        };
        // A register that calls destroy saves at most one load a trip, and costs one on each trip with a call.
        let outweighs_calls = |wish: &Wish| wish.worth.min(trips) >= 1.5 * calls.min(trips);
        let wish = |reg: Reg, source: Reg, is_param: bool| {
            let held = self.at_exit(preheader, source);
            let is_stored = !is_param && held.is_none_or(|held| held.is_stored);
            let goes_home = call_count > 0 && self.webs.home(reg).is_some();
            Wish {
                reg,
                before: held.map(|held| held.number),
                is_param,
                is_stored,
                goes_home,
                worth: worth(reg),
            }
        };
        let mut wishes: Wishes =
            self.lives.entering(self.block, timeline).map(|reg| wish(reg, reg, false)).collect();
        wishes.sort_by(|a, b| {
            a.worth
                .total_cmp(&b.worth)
                .then(a.before.is_some().cmp(&b.before.is_some()))
                .then(b.is_stored.cmp(&a.is_stored))
        });

        let mut excess = [0; 3];
        for block in blocks.filter(|&block| timeline.weights[block] >= RARE * trips) {
            for (bank, excess) in excess.iter_mut().enumerate() {
                *excess = self.lives.pressures[block][bank]
                    .saturating_sub(self.file.usable[bank].count_ones())
                    .max(*excess);
            }
        }
        wishes.retain(|wish| {
            let bank = self.bank(wish.reg);
            if excess[bank] > 0 {
                excess[bank] -= 1;
                return false;
            }
            let is_safe =
                wish.goes_home || wish.before.is_some_and(|number| self.file.kept(bank) >> number & 1 != 0);
            let is_worth_loading = wish.worth >= RARE * trips || wish.goes_home && wish.worth > 0.0;
            (is_safe || outweighs_calls(wish)) && (wish.before.is_some() || is_worth_loading)
        });
        wishes.reverse();
        let params = self
            .params(self.block)
            .iter()
            .zip(self.args(preheader))
            .filter(|(param, _)| !self.lives.uses(**param).is_empty());
        for mut wish in params.map(|(&param, &arg)| wish(param, arg, true)) {
            if wish.goes_home
                || outweighs_calls(&wish)
                || self.lives.calls_crossed(wish.reg, timeline).1 < RARE * trips
            {
                wish.worth = 2.0 * wish.worth + trips;
                wishes.push(wish);
            }
        }

        let pins = &timeline.pins[timeline.pins.partition_point(|pin| pin.point < span.start)..];
        let pins = pins.iter().take_while(|pin| pin.point < span.end).filter(|pin| !pin.is_call).take(16);
        self.grant(
            wishes,
            pins.fold([0; 3], |all, pin| std::array::from_fn(|bank| all[bank] | pin.registers[bank])),
        );
        self.awaited[index] = self.taken;
        for bank in 0..3 {
            for number in members(self.taken[bank]) {
                let root = self.webs.root(self.held(bank, number).reg);
                self.records[root.index()].usual = Some(number);
            }
        }
    }

    /// Gives registers to the worthiest wishes: first their homes, then those that they have, then any outside `shunned`.
    fn grant(&mut self, mut wishes: Wishes, shunned: [u64; 3]) {
        wishes.sort_by(|a, b| b.worth.total_cmp(&a.worth));
        let mut room = self.file.usable.map(u64::count_ones);
        wishes.retain(|wish| {
            room[self.bank(wish.reg)].checked_sub(1).map(|left| room[self.bank(wish.reg)] = left).is_some()
        });
        for round in 0..4 {
            wishes.retain(|wish| {
                let (reg, bank) = (wish.reg, self.bank(wish.reg));
                let (free, open) = (self.free(bank), self.free(bank) & !shunned[bank]);
                let number = match round {
                    0 => self.webs.home(reg).filter(|home| wish.goes_home && free >> home & 1 != 0),
                    1 | 2 => {
                        wish.before.filter(|number| wish.is_param == (round == 2) && open >> number & 1 != 0)
                    }
                    _ => self.choose(reg, open, 0).or_else(|| self.choose(reg, free, 0)),
                };
                match number {
                    Some(number) if wish.is_param && !wish.is_stored => self.define(reg, number),
                    Some(number) => self.hold(Held { reg, number, is_stored: wish.is_stored }),
                    None => {}
                }
                number.is_none()
            });
        }
    }

    /// The steps before a block's jump that bring the registers to what its successor expects.
    pub(super) fn leave(&mut self, block: usize, drafts: &mut Vec<Draft>) {
        let data = &self.code.blocks[self.code.order[block]];
        let &[next] = &data.successors[..] else { return };
        let (params, next) = (&self.code.blocks[next].params, self.timeline.positions[next] as usize);
        if !self.is_join(next) {
            return;
        }
        debug_assert!(matches!(self.code.insts[data.insts[data.insts.len() - 1]].op, Op::Jump));
        let at_entry =
            |walk: &Self, reg: Reg| walk.entries.get(next).iter().find(|held| held.reg == reg).copied();
        let (first_move, mut busy) = (self.moves.len() as u32, [0; 3]);
        for index in 0..self.exits.get(block).len() {
            let held = self.exits.get(block)[index];
            busy[self.bank(held.reg)] |= 1 << held.number;
            if !held.is_stored
                && self.enters(held.reg, next)
                && at_entry(self, held.reg).is_none_or(|there| there.is_stored)
            {
                self.note_eviction(held.reg, block);
                drafts.push(Draft::Evict(held.reg, held.number));
            }
        }
        let source = |walk: &Self, reg: Reg| {
            walk.at_exit(block, reg).map_or(Place::SlotOf(reg), |held| Place::Register(held.number))
        };
        for index in 0..self.entries.get(next).len() {
            let Held { reg, number, .. } = self.entries.get(next)[index];
            busy[self.bank(reg)] |= 1 << number;
            let (from, to) = (source(self, reg), Place::Register(number));
            if self.enters(reg, next) && from != to {
                self.moves.push(Move { reg, from, to });
            }
        }
        for (&arg, &reg) in
            data.args.iter().zip(params).filter(|(_, param)| !self.lives.uses(**param).is_empty())
        {
            let (from, there) = (source(self, arg), at_entry(self, reg));
            let to = there.map(|held| Place::Register(held.number)).filter(|&to| to != from);
            self.moves.extend(to.map(|to| Move { reg, from, to }));
            if there.is_none_or(|held| held.is_stored) {
                self.records[reg.index()].needs_slot = true;
                let is_in_slot = self.webs.root(arg) == self.webs.root(reg)
                    && self.at_exit(block, arg).is_none_or(|held| held.is_stored);
                self.moves.extend((!is_in_slot).then_some(Move { reg, from, to: Place::SlotOf(reg) }));
            }
        }
        let moves: Range<u32> = first_move..self.moves.len() as u32;
        drafts.extend((!moves.is_empty()).then_some(Draft::Parallel(moves, busy)));
    }
}
