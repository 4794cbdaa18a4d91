//! The stack frame. From the stack pointer upward it holds the arguments of calls, the spilled
//! registers and the slots; above those the target puts the saved registers and the return address.
//!
//! Blocks at the start of a function that need none of this run without a frame, so that an early
//! return pays for no prologue.

use hemi_ir::{EntityRef, EntitySet, Function, SecondaryMap, Slot};
use smallvec::SmallVec;

use super::allocate::{Allocated, Location, RegisterFile, Step};
use super::code::{BlockId, Code, Traits};

/// Offsets and sizes stay well within the 32 bits that instructions have for them.
const MAX_FRAME_BYTES: u64 = 1 << 30;
/// A larger frame may need a scratch register to be set up, which only the entry is sure to have.
pub(crate) const MAX_LATE_FRAME_BYTES: u64 = 1024;

/// A part of the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Area {
    /// The function's own arguments, in its caller's frame.
    Incoming,
    /// [`FrameNeeds::homed_bytes`], which end where those start.
    Homed,
    /// The arguments of the calls that it makes.
    Outgoing,
    Spills,
    /// One of [`FrameNeeds::slots`].
    Slot(u32),
}

/// What selection finds that the frame must hold.
#[derive(Default)]
pub(crate) struct FrameNeeds {
    /// The size and alignment of each slot that is used.
    slots: Vec<(u32, u32)>,
    pub(super) areas: SecondaryMap<Slot, Option<Area>>,
    pub(super) incoming_bytes: u32,
    outgoing_bytes: u32,
    /// The largest alignment of a slot or an outgoing argument.
    pub(crate) align: u32,
    /// The size of the widest vector register that is used.
    pub(crate) vector_bytes: u32,
    /// Whether a value of more than 8 bytes may be live across a call.
    pub(crate) wide_values: bool,
    /// Room for argument registers directly below the incoming arguments. Only a `LinkFrame` has it.
    pub(crate) homed_bytes: u32,
    /// Whether the stack pointer moves after the prologue.
    pub(crate) dynamic: bool,
}

impl FrameNeeds {
    pub(crate) fn new_slot(&mut self, bytes: u32, align: u32) -> Area {
        self.align = self.align.max(align);
        self.slots.push((bytes, align));
        Area::Slot(self.slots.len() as u32 - 1)
    }

    /// The area of one of the function's own slots.
    pub(crate) fn area_of(&mut self, func: &Function, slot: Slot) -> Area {
        let data = func.slots[slot];
        let area = self.areas[slot].unwrap_or_else(|| self.new_slot(data.size, data.align.bytes() as u32));
        self.areas[slot] = Some(area);
        area
    }

    pub(super) fn reserve_outgoing(&mut self, bytes: u32, align: u32) {
        self.outgoing_bytes = self.outgoing_bytes.max(bytes);
        self.align = self.align.max(align);
    }
}

/// The layout of a frame.
pub(crate) struct Frame {
    /// The registers that the prologue saves, as a bit set for each bank.
    pub(crate) saved: [u64; 3],
    /// The size of all areas but the incoming one.
    pub(crate) bytes: u32,
    /// The alignment that the stack pointer needs for them.
    pub(crate) align: u32,
    pub(crate) outgoing_bytes: u32,
    pub(super) homed_bytes: u32,
    pub(crate) makes_calls: bool,
    spill_offset: u32,
    slot_offsets: Vec<u32>,
    /// The blocks that run before the prologue.
    pub(super) frameless: EntitySet<BlockId>,
    /// The blocks that start with the prologue.
    pub(super) prologues: EntitySet<BlockId>,
}

impl Frame {
    /// Lays out the frame, unless it is too large.
    pub(super) fn new<I>(code: &Code<I>, allocated: &Allocated, file: &RegisterFile) -> Option<Frame> {
        let needs = &code.needs;
        let mut saved = [0; 3];
        let mut makes_calls = false;
        let mut needy = EntitySet::with_capacity(code.blocks.len());
        for &block in &code.order {
            let mut needs_frame = false;
            for &step in allocated.steps(block) {
                allocated.visit(code, step, |bank, location| match location {
                    Location::Register(number) if file.preserved[bank as usize] >> number & 1 != 0 => {
                        saved[bank as usize] |= 1 << number;
                        needs_frame = true;
                    }
                    Location::Spill(_) => needs_frame = true,
                    _ => {}
                });
                if let Step::Inst(inst, _) = step {
                    makes_calls |= code.has(inst, Traits::CALL);
                    needs_frame |= code.has(inst, Traits::CALL) || code.has(inst, Traits::FRAME);
                }
            }
            if needs_frame {
                needy.insert(block);
            }
        }

        let spill_align = if allocated.spill_bytes > 0 { needs.vector_bytes.max(8) } else { 8 };
        let spill_offset = u64::from(needs.outgoing_bytes).next_multiple_of(spill_align.into());
        let mut end = spill_offset + allocated.spill_bytes;
        // Small slots come first, where their offsets take the fewest bytes.
        let mut by_size: Vec<_> = (0..needs.slots.len()).collect();
        by_size.sort_by_key(|&slot| needs.slots[slot].0);
        let mut slot_offsets = vec![0; needs.slots.len()];
        for slot in by_size {
            let (bytes, align) = needs.slots[slot];
            end = end.next_multiple_of(align.into());
            slot_offsets[slot] = end as u32;
            end += u64::from(bytes.max(1));
        }
        let align = needs.align.max(spill_align);
        if end + u64::from(align) > MAX_LATE_FRAME_BYTES {
            needy.insert(code.order[0]);
        }
        let (frameless, prologues) = place_prologues(code, &needy);
        (end + u64::from(align) + u64::from(needs.incoming_bytes) < MAX_FRAME_BYTES).then(|| Frame {
            saved,
            bytes: end.next_multiple_of(8) as u32,
            align,
            outgoing_bytes: needs.outgoing_bytes,
            homed_bytes: needs.homed_bytes,
            makes_calls,
            spill_offset: spill_offset as u32,
            slot_offsets,
            frameless,
            prologues,
        })
    }

    /// The distance of an area from the bottom of the frame. Those above the saved registers have none.
    pub(crate) fn offset(&self, area: Area) -> Option<u32> {
        match area {
            Area::Incoming | Area::Homed => None,
            Area::Outgoing => Some(0),
            Area::Spills => Some(self.spill_offset),
            Area::Slot(slot) => Some(self.slot_offsets[slot as usize]),
        }
    }
}

/// Finds the blocks that run without a frame, and those that set it up.
///
/// A block has a frame if it needs one, or follows a block that has. The prologue starts each such
/// block that follows one without. No edge is critical, so if a join has a frame, giving one to all
/// its predecessors makes the paths agree.
fn place_prologues<I>(
    code: &Code<I>,
    needy: &EntitySet<BlockId>,
) -> (EntitySet<BlockId>, EntitySet<BlockId>) {
    /// Each copy of the prologue costs space, so with more than these it goes to the entry.
    const MAX_PROLOGUES: usize = 2;
    let entry = code.order[0];
    let at_entry = || (EntitySet::new(), set_of([entry]));
    if needy.contains(entry) {
        return at_entry();
    }
    let mut predecessors = vec![SmallVec::<[BlockId; 4]>::new(); code.blocks.len()];
    for &block in &code.order {
        code.blocks[block].successors.iter().for_each(|next| predecessors[next.index()].push(block));
    }
    let mut framed = EntitySet::with_capacity(code.blocks.len());
    let mut pending: Vec<_> = needy.iter().collect();
    while let Some(block) = pending.pop() {
        if framed.insert(block) {
            pending.extend(&code.blocks[block].successors);
            pending
                .extend(predecessors[block.index()].iter().filter(|_| predecessors[block.index()].len() > 1));
        }
    }
    let mut frameless = EntitySet::with_capacity(code.blocks.len());
    frameless.extend(code.order.iter().copied().filter(|&block| !framed.contains(block)));
    let follows_frameless =
        |block: &BlockId| predecessors[block.index()].iter().any(|&p| frameless.contains(p));
    let prologues: Vec<_> = framed.iter().filter(follows_frameless).collect();
    let returns_early = frameless.iter().any(|block| code.blocks[block].successors.is_empty());
    if prologues.len() > MAX_PROLOGUES || !returns_early {
        return at_entry();
    }
    (frameless, set_of(prologues))
}

fn set_of(blocks: impl IntoIterator<Item = BlockId>) -> EntitySet<BlockId> {
    let mut set = EntitySet::new();
    set.extend(blocks);
    set
}
