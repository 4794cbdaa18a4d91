//! Replays an allocation, and panics unless every operand finds its value and meets its constraint.
//!
//! It follows which values each location holds, on all paths, and trusts nothing that the walk recorded. Liveness
//! only prunes what it knows, so a fault there makes the check fail and not pass.

use super::lives::Lives;
use super::timeline::Timeline;
use super::{Allocated, Location, RegisterFile, Step};
use crate::machine::code::{Bank, Code, Constraint, InstId, Reg, Role, Traits};

/// The time grows with the square of the size.
const MOST_POINTS: u32 = 4000;

/// Pairs of a location and a value that it holds.
type Contents = Vec<(Location, Reg)>;

struct Replay<'a, I> {
    code: &'a Code<I>,
    file: &'a RegisterFile,
    contents: Contents,
}

pub(super) fn check<I>(
    code: &Code<I>,
    file: &RegisterFile,
    timeline: &Timeline,
    lives: &Lives,
    allocated: &Allocated,
) {
    let count = code.order.len();
    if timeline.end(count - 1) > MOST_POINTS {
        return;
    }
    let (mut starts, mut is_due): (Vec<Option<Contents>>, _) = (vec![None; count], vec![false; count]);
    (starts[0], is_due[0]) = (Some(Vec::new()), true);
    while let Some(position) = is_due.iter().position(|&due| due) {
        is_due[position] = false;
        let (block, mut point) = (code.order[position], timeline.start(position));
        let mut replay = Replay { code, file, contents: starts[position].clone().unwrap_or_default() };
        for &step in allocated.steps(block) {
            match step {
                Step::Copy { bank, from, to, .. } => replay.copy(bank, from, to),
                Step::Inst(inst, first) => {
                    replay.contents.retain(|&(_, reg)| lives.is_live(reg, point));
                    replay.run(inst, allocated.locations(code, inst, first));
                    point += 2;
                }
            }
        }
        let data = &code.blocks[block];
        for &next in &data.successors {
            let (params, next) = (&code.blocks[next].params, timeline.positions[next] as usize);
            let passed = data.args.iter().zip(params).flat_map(|(&arg, &param)| {
                replay
                    .contents
                    .iter()
                    .filter(move |pair| pair.1 == arg)
                    .map(move |&(location, _)| (location, param))
            });
            let arriving: Contents = replay
                .contents
                .iter()
                .copied()
                .filter(|pair| !params.contains(&pair.1))
                .chain(passed)
                .collect();
            let before = starts[next].as_ref().map(Vec::len);
            let known = starts[next].get_or_insert_with(|| arriving.clone());
            known.retain(|pair| arriving.contains(pair));
            is_due[next] |= before != Some(known.len());
        }
    }
}

impl<I> Replay<'_, I> {
    fn overwrite(&mut self, bank: Bank, location: Location) {
        let is_slot = matches!(location, Location::Spill(_));
        self.contents.retain(|&(at, reg)| at != location || !is_slot && self.code.regs[reg].bank != bank);
    }

    fn copy(&mut self, bank: Bank, from: Location, to: Location) {
        self.overwrite(bank, to);
        let copied: Contents = self
            .contents
            .iter()
            .filter(|&&(at, reg)| at == from && self.code.regs[reg].bank == bank)
            .map(|&(_, reg)| (to, reg))
            .collect();
        self.contents.extend(copied);
    }

    fn run(&mut self, inst: InstId, locations: &[Location]) {
        let (code, file) = (self.code, self.file);
        let operands = || code.operands(inst).iter().zip(locations.iter().copied());
        for (operand, at) in operands() {
            let usable = file.usable[code.regs[operand.reg].bank as usize];
            let suits = match (operand.constraint, at) {
                (Constraint::Literal, at) => matches!(at, Location::Literal(_)),
                (Constraint::Fixed(number), at) => at == Location::Register(number),
                (Constraint::Tied(input), Location::Register(_)) => at == locations[usize::from(input)],
                (Constraint::Below(limit), Location::Register(number)) => {
                    number < limit && usable >> number & 1 != 0
                }
                (_, Location::Register(number)) => usable >> number & 1 != 0,
                _ => operand.memory,
            };
            assert!(suits, "{operand:?} of {inst} is at {at:?}");
        }
        let require = |replay: &Self, role: Role| {
            for (operand, at) in operands()
                .filter(|(operand, _)| operand.role == role && operand.constraint != Constraint::Literal)
            {
                assert!(
                    replay.contents.contains(&(at, operand.reg)),
                    "{inst} does not find {} at {at:?}",
                    operand.reg
                );
            }
        };
        require(self, Role::Use);
        if code.has(inst, Traits::CALL) {
            let survives = |at: Location, bank: usize| !matches!(at, Location::Register(number) if file.kept(bank) >> number & 1 == 0);
            self.contents.retain(|&(at, reg)| survives(at, code.regs[reg].bank as usize));
        }
        for (operand, at) in operands().filter(|(operand, _)| operand.is_def()) {
            self.overwrite(code.regs[operand.reg].bank, at);
            self.contents.retain(|pair| pair.1 != operand.reg);
            self.contents.push((at, operand.reg));
        }
        require(self, Role::LateUse);
        require(self, Role::Def);
    }
}
