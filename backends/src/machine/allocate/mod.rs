//! Register allocation: one walk forward over SSA, guided by a few decisions about whole values.
//!
//! The walk keeps track of what each register holds. It loads a value when an instruction needs it, and
//! evicts the one that is needed latest. Where paths meet it settles on one state, and at a loop's header it
//! makes room for the loop beforehand, so that spill code lands outside. This follows Braun and Hack, "Register
//! Spilling and Live-Range Splitting for SSA-Form Programs" (2009), but assigns registers in the same walk.
//!
//! | Module | Job |
//! |---|---|
//! | `timeline` | numbers the instructions, and guesses how often each block runs |
//! | `lives` | finds where each value is used and live |
//! | `webs` | joins block parameters with their arguments, and gives what lives across calls a preserved register |
//! | `walk`, `operands`, `joins` | the walk: its state, one instruction, and the start of a block |
//! | `finish`, `moves` | assigns slots, places each value's store, and orders parallel moves |
//! | `check` | replays the result, in builds with debug assertions |
//!
//! A value is in one register at most. It never changes, so once stored it need not be stored again.

mod check;
mod finish;
mod joins;
mod lives;
mod moves;
mod operands;
mod timeline;
mod walk;
mod webs;

use std::ops::Range;

use hemi_ir::SecondaryMap;

use super::code::{Bank, BlockId, Code, InstId, Literal};

/// The registers that a function may use, as a bit set for each [`Bank`].
pub(crate) struct RegisterFile {
    pub(crate) usable: [u64; 3],
    /// Those that a callee must restore.
    pub(crate) preserved: [u64; 3],
    /// Those among them that a call destroys all the same: a link register, or one that is saved only in part.
    pub(crate) clobbered: [u64; 3],
    /// Those that are taken last: the preserved ones, and those with longer encodings.
    pub(crate) costly: [u64; 3],
}

impl RegisterFile {
    pub(super) fn count(&self, bank: Bank) -> u32 {
        self.usable[bank as usize].count_ones()
    }

    /// The usable registers that a call leaves as they are.
    fn kept(&self, bank: usize) -> u64 {
        self.usable[bank] & self.preserved[bank] & !self.clobbered[bank]
    }
}

/// The numbers in a set of registers.
pub(crate) fn members(set: u64) -> impl DoubleEndedIterator<Item = u8> + Clone {
    (set.trailing_zeros() as u8..64 - set.leading_zeros() as u8).filter(move |number| set >> number & 1 != 0)
}

/// Where an operand is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Location {
    /// In the register of its bank with this number.
    Register(u8),
    /// At this offset in the spill area.
    Spill(u32),
    /// In the constant pool.
    Literal(Literal),
}

/// An instruction, or a move that the allocator added.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    /// The operands' locations start at this index of [`Allocated::locations`].
    Inst(InstId, u32),
    Copy {
        bank: Bank,
        bytes: u8,
        from: Location,
        to: Location,
    },
}

/// The result of allocation.
pub(crate) struct Allocated {
    steps: Vec<Step>,
    blocks: SecondaryMap<BlockId, Range<u32>>,
    locations: Vec<Location>,
    pub(super) spill_bytes: u64,
}

impl Allocated {
    pub(crate) fn steps(&self, block: BlockId) -> &[Step] {
        let Range { start, end } = self.blocks[block];
        &self.steps[start as usize..end as usize]
    }

    /// The locations of the operands of a [`Step::Inst`].
    pub(super) fn locations<I>(&self, code: &Code<I>, inst: InstId, start: u32) -> &[Location] {
        &self.locations[start as usize..][..code.operands(inst).len()]
    }

    /// Calls `visit` with the bank and the location of everything that a step reads or writes.
    pub(super) fn visit<I>(&self, code: &Code<I>, step: Step, mut visit: impl FnMut(Bank, Location)) {
        match step {
            Step::Copy { bank, from, to, .. } => [from, to].into_iter().for_each(|at| visit(bank, at)),
            Step::Inst(inst, start) => {
                let pairs = code.operands(inst).iter().zip(self.locations(code, inst, start));
                pairs.for_each(|(operand, &at)| visit(code.regs[operand.reg].bank, at));
            }
        }
    }
}

/// Allocates registers.
pub(super) fn allocate<I>(code: &Code<I>, file: &RegisterFile) -> Allocated {
    let timeline = timeline::Timeline::new(code);
    let lives = lives::Lives::new(code, &timeline);
    let webs = webs::Webs::new(code, file, &timeline, &lives);
    let mut walk = walk::Walk::new(code, file, &timeline, &lives, &webs);
    walk.run();
    let allocated = finish::finish(walk);
    if cfg!(debug_assertions) {
        check::check(code, file, &timeline, &lives, &allocated);
    }
    allocated
}

/// Lists of items in one array.
struct Lists<T> {
    items: Vec<T>,
    ends: Vec<u32>,
}

impl<T: Clone> Lists<T> {
    fn with_capacity(lists: usize) -> Lists<T> {
        let mut ends = Vec::with_capacity(lists + 1);
        ends.push(0);
        Lists { items: Vec::with_capacity(lists), ends }
    }

    /// So many lists of the items that name them, each in the given order.
    fn grouped(lists: usize, items: &[(u32, T)]) -> Lists<T> {
        let mut ends = vec![0; lists + 2];
        items.iter().for_each(|&(list, _)| ends[list as usize + 2] += 1);
        (2..ends.len()).for_each(|list| ends[list] += ends[list - 1]);
        let mut sorted = items.first().map_or(Vec::new(), |(_, any)| vec![any.clone(); items.len()]);
        for &(list, ref item) in items {
            sorted[ends[list as usize + 1] as usize] = item.clone();
            ends[list as usize + 1] += 1;
        }
        Lists { items: sorted, ends }
    }

    /// Ends the list to which items were last pushed.
    fn close(&mut self) {
        self.ends.push(self.items.len() as u32);
    }

    fn get(&self, list: usize) -> &[T] {
        &self.items[self.ends[list] as usize..self.ends[list + 1] as usize]
    }
}
