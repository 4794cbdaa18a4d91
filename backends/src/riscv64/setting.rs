//! The state that vector instructions depend on, and where it is set.
//!
//! With V that is `vl` and `vtype`; on the ET-SOC it is the mask `m0`. Each instruction has a [`Need`].
//! The emitter follows the state through a block with [`Need::meet`], and sets it where it falls short.
//! [`at_entries`] runs the same steps over the whole graph beforehand, to find what each block starts with.
//! Before a loop the state is set to what a trip leaves, so a loop with one setting holds no `vsetvli`.

use hemi_ir::{EntityRef, Loc, SecondaryMap, Type};
use hemi_microarch::Class;

use super::inst::{Inst, Kind};
use crate::machine::allocate::{Allocated, Location, Step};
use crate::machine::code::{Bank, BlockId, Code, Cost, InstId, Op, Traits};

/// With V: so many lanes of so many bytes. Their group of registers is the smallest that holds them at
/// the least vector length, so the ratio of the two depends on the lane count alone.
///
/// On the ET-SOC `lanes` is the mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Setting {
    pub(super) lanes: u8,
    pub(super) lane_bytes: u8,
}

impl Setting {
    pub(super) fn of(ty: Type) -> Setting {
        Setting { lanes: ty.lanes() as u8, lane_bytes: ty.lane_bytes() as u8 }
    }

    pub(super) const fn mask(lanes: u8) -> Setting {
        Setting { lanes, lane_bytes: 4 }
    }

    /// The value of `vtype`, with the tail and the masked lanes left open.
    pub(super) fn vector_type(self) -> i32 {
        const AGNOSTIC: u32 = 0xc0;
        let group = (self.lanes.ilog2() + self.lane_bytes.ilog2()).wrapping_sub(4);
        (AGNOSTIC | self.lane_bytes.ilog2() << 3 | group & 7) as i32
    }
}

/// What an instruction asks of the state. A [`Setting`] is what it is set to if it falls short.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    Nothing,
    /// Any setting, as `vtype` may be invalid after a call.
    Valid,
    /// These lanes, of any size.
    Lanes(Setting),
    /// A lane count that divides so many bytes into lanes.
    Bytes(u8),
    Exactly(Setting),
    /// As `Exactly`, and the instruction then changes the state itself.
    Replaces(Setting),
    /// Nothing, and the state is unknown afterwards.
    Forgets,
}

impl Need {
    /// What a copy of the allocator's asks for, with V.
    pub(super) fn of_copy(bank: Bank, bytes: u32, from: Location, to: Location) -> Need {
        match (bank, from, to) {
            (Bank::Vector, Location::Register(_), Location::Register(_)) => Need::Valid,
            (Bank::Vector, ..) => Need::Bytes(bytes as u8),
            _ => Need::Nothing,
        }
    }

    /// Updates the state for the instruction, and gives what must be set before it.
    pub(super) fn meet(self, state: &mut Option<Setting>) -> Option<Setting> {
        let lanes = state.map_or(0, |setting| setting.lanes);
        let change = match self {
            Need::Nothing | Need::Forgets => None,
            Need::Valid => state.is_none().then_some(Setting { lanes: 4, lane_bytes: 4 }),
            Need::Lanes(wanted) => (lanes != wanted.lanes).then_some(wanted),
            Need::Bytes(bytes) => {
                (!(bytes / 8..=bytes).contains(&lanes)).then_some(Setting { lanes: bytes / 8, lane_bytes: 8 })
            }
            Need::Exactly(wanted) | Need::Replaces(wanted) => (*state != Some(wanted)).then_some(wanted),
        };
        *state = change.or(*state).filter(|_| !matches!(self, Need::Forgets | Need::Replaces(_)));
        change
    }
}

pub(super) fn need_of(code: &Code<Inst>, inst: InstId) -> Need {
    match &code.insts[inst].op {
        Op::Machine(machine) => machine.need,
        _ => Need::Nothing,
    }
}

/// Lets each instruction that takes lanes of any size choose the size that the next one needs, and prepares the loops.
pub(super) fn look_ahead(code: &mut Code<Inst>) {
    for &block in &code.order {
        let mut ahead: Option<Setting> = None;
        for &inst in code.blocks[block].insts.iter().rev() {
            let Op::Machine(Inst { need, .. }) = &mut code.insts[inst].op else { continue };
            match need {
                Need::Exactly(setting) => ahead = Some(*setting),
                Need::Lanes(setting) => {
                    *setting = ahead.filter(|next| next.lanes == setting.lanes).unwrap_or(*setting);
                    ahead = Some(*setting);
                }
                _ => {}
            }
        }
    }
    for index in 0..code.loops.len() {
        let each = code.loops[index].clone();
        let hot =
            code.order[each.blocks].iter().map(|&block| &code.blocks[block]).filter(|block| !block.cold);
        let insts = hot.filter(|_| each.innermost).flat_map(|block| &block.insts);
        let mut needs = insts.map(|&inst| need_of(code, inst)).filter(|&need| need != Need::Nothing);
        let mut state = None;
        needs.clone().for_each(|need| _ = need.meet(&mut state));
        if let (Some(left), Some(first)) = (state, needs.next())
            && first.meet(&mut state).is_none()
        {
            let inst = Op::Machine(Inst { kind: Kind::Prepare, need: Need::Exactly(left) });
            let inst = code.new_inst(inst, &[], Traits::KEPT, Cost::of(Class::IntAlu), Loc::UNKNOWN);
            let insts = &mut code.blocks[each.preheader].insts;
            insts.insert(insts.len() - 1, inst);
        }
    }
}

/// The state at the start of each block, where all paths agree on it.
pub(super) fn at_entries(
    code: &Code<Inst>,
    allocated: &Allocated,
    copies_have_needs: bool,
) -> SecondaryMap<BlockId, Option<Setting>> {
    let mut entries = SecondaryMap::new();
    if code.needs.vector_bytes == 0 {
        return entries;
    }
    // A block is visited when it is reached, and again if its state turns out to be unknown. What the
    // first visit passed on may then be stale, which loses knowledge and no more.
    let mut reached = vec![false; code.blocks.len()];
    let mut pending = vec![code.order[0]];
    while let Some(block) = pending.pop() {
        let mut state = entries[block];
        for &step in allocated.steps(block) {
            match step {
                Step::Inst(inst, _) => _ = need_of(code, inst).meet(&mut state),
                Step::Copy { bank, bytes, from, to } if copies_have_needs => {
                    Need::of_copy(bank, bytes.into(), from, to).meet(&mut state);
                }
                Step::Copy { .. } => {}
            }
        }
        for &next in &code.blocks[block].successors {
            if !std::mem::replace(&mut reached[next.index()], true) {
                entries[next] = state;
                pending.push(next);
            } else if entries[next].take_if(|known| Some(*known) != state).is_some() {
                pending.push(next);
            }
        }
    }
    entries
}
