//! Gives the operands of one instruction their registers.
//!
//! Fixed operands come first, by one parallel move that also clears the registers which the instruction
//! destroys. Then the other inputs are loaded, those that die are released, and the results take their places.

use smallvec::SmallVec;

use super::walk::{Draft, Held, Move, Place, Walk};
use super::{Location, members};
use crate::machine::code::{Constraint, InstId, Operand, Reg, Role, Traits};

/// A value is loaded, though the instruction could read it from its slot, if it is used again within so many points.
const SOON: u64 = 32;

/// The registers that one instruction has claimed so far, for each bank.
#[derive(Default)]
struct Claims {
    /// Those that hold inputs.
    read: [u64; 3],
    /// Those that no further result may take.
    closed: [u64; 3],
    /// Those that fixed results and calls destroy.
    destroyed: [u64; 3],
}

fn is_input(operand: &Operand) -> bool {
    !operand.is_def() && !matches!(operand.constraint, Constraint::Fixed(_) | Constraint::Literal)
}

impl<I> Walk<'_, I> {
    pub(super) fn instruction(&mut self, inst: InstId, is_pinned: bool) {
        let (code, first) = (self.code, self.locations.len());
        let (operands, mut claims) = (code.operands(inst), Claims::default());
        self.locations.extend(operands.iter().map(|operand| match operand.constraint {
            Constraint::Fixed(number) => Location::Register(number),
            Constraint::Literal => Location::Literal(
                code.regs[operand.reg].recipe.and_then(|recipe| recipe.literal).expect("it is a constant"),
            ),
            _ => Location::Spill(operand.reg.as_u32()),
        }));
        if is_pinned {
            self.pin(operands, code.has(inst, Traits::CALL), &mut claims);
        }
        self.read_inputs(operands, first, &mut claims);
        for (index, operand) in operands.iter().enumerate() {
            if let Constraint::Tied(input) = operand.constraint {
                let number = self.tie(operands, operand, usize::from(input), first, &mut claims);
                self.locations[first + index] = Location::Register(number);
                self.locations[first + usize::from(input)] = Location::Register(number);
            }
        }

        for operand in operands.iter().filter(|operand| !operand.is_def()) {
            let (reg, bank) = (operand.reg, self.bank(operand.reg));
            match self.number(reg) {
                Some(_) if !self.survives(reg) => _ = self.release(reg),
                Some(number) if claims.destroyed[bank] >> number & 1 != 0 => self.evict(reg),
                _ => {}
            }
        }
        for (index, operand) in operands.iter().enumerate() {
            if operand.is_def() && matches!(operand.constraint, Constraint::Register | Constraint::Below(_)) {
                let bank = self.bank(operand.reg);
                let number = self.make_room(
                    operand.reg,
                    self.allowed(operand) & !claims.closed[bank],
                    claims.read[bank],
                );
                claims.closed[bank] |= 1 << number;
                self.locations[first + index] = Location::Register(number);
            }
        }
        self.drafts.items.push(Draft::Inst(inst, first as u32));
        for (index, operand) in operands.iter().enumerate() {
            if let (true, Location::Register(number)) = (operand.is_def(), self.locations[first + index]) {
                self.touched[self.bank(operand.reg)] |= 1 << number;
                if !self.lives.uses(operand.reg).is_empty() {
                    self.define(operand.reg, number);
                }
            }
        }
    }

    fn survives(&self, reg: Reg) -> bool {
        self.lives.is_live(reg, self.point + 1)
    }

    fn allowed(&self, operand: &Operand) -> u64 {
        let limit =
            if let Constraint::Below(count) = operand.constraint { (1 << count) - 1 } else { u64::MAX };
        self.file.usable[self.bank(operand.reg)] & limit
    }

    fn pin(&mut self, operands: &[Operand], is_call: bool, claims: &mut Claims) {
        let (first_move, mut busy) = (self.moves.len(), self.taken);
        // The fixed inputs, and those of their registers that hold the right value already.
        let (mut wanted, mut right) = (SmallVec::<[(Reg, u8); 8]>::new(), [0_u64; 3]);
        for operand in operands {
            let (Constraint::Fixed(number), reg) = (operand.constraint, operand.reg) else { continue };
            let (bank, bit) = (self.bank(reg), 1 << number);
            if operand.role != Role::Use {
                claims.closed[bank] |= bit;
            }
            if operand.is_def() {
                claims.destroyed[bank] |= bit;
            } else if claims.read[bank] & bit == 0 {
                claims.read[bank] |= bit;
                wanted.push((reg, number));
                match self.place(reg) {
                    from if from == Place::Register(number) => right[bank] |= bit,
                    from => self.moves.push(Move { reg, from, to: Place::Register(number) }),
                }
            }
        }
        for &(reg, _) in &wanted {
            if !self.survives(reg) && !operands.iter().any(|operand| operand.reg == reg && is_input(operand))
            {
                self.release(reg);
            }
        }
        for (bank, right) in right.into_iter().enumerate() {
            if is_call {
                claims.destroyed[bank] |= self.file.usable[bank] & !self.file.kept(bank);
            }
            let (overwritten, destroyed) = (claims.read[bank] & !right, claims.destroyed[bank]);
            let is_in_the_way = |held: &Held| overwritten >> held.number & 1 != 0 || self.survives(held.reg);
            let held =
                members(self.taken[bank] & (overwritten | destroyed)).map(|number| self.held(bank, number));
            let mut leaving: SmallVec<[Held; 16]> = held.filter(is_in_the_way).collect();
            leaving.sort_by_key(|held| self.webs.home(held.reg).is_none());
            for held in leaving {
                let closed = claims.read[bank] | if self.survives(held.reg) { destroyed } else { 0 };
                self.move_aside(held, closed, is_call, first_move);
            }
        }
        for (reg, number) in wanted {
            let bank = self.bank(reg);
            if self.number(reg).is_none() && self.survives(reg) && claims.destroyed[bank] >> number & 1 == 0 {
                self.hold(Held { reg, number, is_stored: true });
            }
        }
        (0..3).for_each(|bank| busy[bank] |= self.taken[bank] | claims.read[bank]);
        if self.moves.len() > first_move {
            self.drafts.items.push(Draft::Parallel(first_move as u32..self.moves.len() as u32, busy));
        }
    }

    /// Adds to the parallel move that starts at `first_move` one that takes a value to a register outside `closed`, or evicts it.
    fn move_aside(&mut self, held: Held, closed: u64, is_call: bool, first_move: usize) {
        let (reg, bank) = (held.reg, self.bank(held.reg));
        let home =
            self.webs.home(reg).filter(|&home| is_call && closed >> home & 1 == 0 && self.survives(reg));
        if let Some(home) = home.filter(|&home| self.taken[bank] >> home & 1 != 0) {
            // A value in another's home makes way, unless it is a dying input or has only just come.
            let guest = self.held(bank, home);
            let has_come = self.moves[first_move..]
                .iter()
                .any(|each| each.reg == guest.reg && each.to == Place::Register(home));
            if self.survives(guest.reg) && !has_come && !self.code.blocks[self.code.order[self.block]].cold {
                match self.webs.home(guest.reg).filter(|&own| self.free(bank) & !closed & 1 << own != 0) {
                    Some(own) => self.relocate(guest, own),
                    None => self.evict(guest.reg),
                }
            }
        }
        // Across a call, only a register that is saved anyway is better than a slot.
        let spare = if is_call && self.survives(reg) {
            self.touched[bank]
        } else {
            !self.file.costly[bank] | self.touched[bank]
        };
        match self.choose(reg, self.free(bank) & !closed & (spare | home.map_or(0, |home| 1 << home)), 0) {
            Some(number) if home.is_some() || !held.is_stored || !is_call || !self.survives(reg) => {
                self.relocate(held, number)
            }
            _ => self.evict(reg),
        }
    }

    fn relocate(&mut self, held: Held, number: u8) {
        self.release(held.reg);
        self.hold(Held { number, ..held });
        self.moves.push(Move {
            reg: held.reg,
            from: Place::Register(held.number),
            to: Place::Register(number),
        });
    }

    fn read_inputs(&mut self, operands: &[Operand], first: usize, claims: &mut Claims) {
        // Those that are in place are claimed first, so that no load evicts them.
        for is_loading in [false, true] {
            let mut is_done = true;
            for (index, operand) in operands.iter().enumerate().filter(|(_, operand)| is_input(operand)) {
                let (reg, bank) = (operand.reg, self.bank(operand.reg));
                let is_late = operand.role == Role::LateUse;
                let allowed = self.allowed(operand) & !if is_late { claims.destroyed[bank] } else { 0 };
                let number = match self.number(reg) {
                    _ if matches!(self.locations[first + index], Location::Register(_)) => continue,
                    Some(number) if allowed >> number & 1 != 0 => number,
                    _ if !is_loading => {
                        is_done = false;
                        continue;
                    }
                    None if operand.memory && !self.is_worth_loading(reg, operands) => continue,
                    // `tie` loads it, straight to where the result belongs.
                    None if self.survives(reg)
                        && operands.iter().any(|other| other.constraint == Constraint::Tied(index as u8)) =>
                    {
                        continue;
                    }
                    _ => self.load(reg, allowed & !claims.read[bank]),
                };
                claims.read[bank] |= 1 << number;
                claims.closed[bank] |= u64::from(is_late) << number;
                self.locations[first + index] = Location::Register(number);
            }
            if is_done {
                return;
            }
        }
    }

    fn is_worth_loading(&self, reg: Reg, operands: &[Operand]) -> bool {
        let bank = self.bank(reg);
        let has_room = (self.free(bank) & (!self.file.costly[bank] | self.touched[bank])).count_ones() > 1;
        operands.iter().filter(|operand| operand.reg == reg).count() > 1
            || has_room && self.survives(reg) && self.distance_to_use(reg, self.point + 1, false) < SOON
    }

    /// Brings a value to one of some registers, from its slot or from another register.
    fn load(&mut self, reg: Reg, allowed: u64) -> u8 {
        let number = self.make_room(reg, allowed, 0);
        let (from, is_stored) = (self.place(reg), self.release(reg).is_none_or(|held| held.is_stored));
        self.hold(Held { reg, number, is_stored });
        self.drafts.items.push(Draft::Move(Move { reg, from, to: Place::Register(number) }));
        number
    }

    /// Gives the register in which a result overwrites an input, after any move that this needs.
    fn tie(
        &mut self,
        operands: &[Operand],
        result: &Operand,
        input: usize,
        first: usize,
        claims: &mut Claims,
    ) -> u8 {
        let (reg, bank) = (operands[input].reg, self.bank(result.reg));
        let allowed = self.allowed(result)
            & self.allowed(&operands[input])
            & !claims.closed[bank]
            & !claims.destroyed[bank];
        let here = match self.locations[first + input] {
            Location::Register(number) if allowed >> number & 1 != 0 => Some(number),
            _ => None,
        };
        let others = allowed & !claims.read[bank];
        let number = match here {
            Some(number) if !self.survives(reg) || self.number(reg) != Some(number) => number,
            // Either way it takes one move, and this way the result is where it belongs.
            Some(number) if self.hint(result.reg, 1 << number).is_some() && self.free(bank) & others != 0 => {
                claims.read[bank] |= 1 << self.load(reg, others & self.free(bank));
                number
            }
            Some(number)
                if self.free(bank) & others == 0
                    && self.needed_latest(bank, others | 1 << number).is_some_and(|held| held.reg == reg) =>
            {
                self.evict(reg);
                number
            }
            _ => {
                let number = self.make_room(result.reg, others, 0);
                self.drafts.items.push(Draft::Move(Move {
                    reg,
                    from: self.place(reg),
                    to: Place::Register(number),
                }));
                number
            }
        };
        claims.read[bank] |= 1 << number;
        claims.closed[bank] |= 1 << number;
        number
    }
}
