//! Puts the blocks in their final order, and has the target encode them.
//!
//! Blocks that only jump vanish. Cold blocks go last. A loop is turned so that its one taken branch
//! is the conditional one. A jump to a short block is replaced by a copy of that block.

use hemi_ir::{EntityRef, SecondaryMap};
use smallvec::SmallVec;

use super::allocate::{Allocated, Step};
use super::assembler::Label;
use super::code::{Bank, BlockId, Code, Loop, Op, Traits};
use super::frame::Frame;
use super::{Emitter, Remarks, Target};

/// A block of at most so many steps is copied in place of a jump to it.
const MAX_COPIED_STEPS: usize = 4;

/// How loops should lie in the blocks that the core fetches.
#[derive(Clone, Copy)]
pub(super) struct Alignment {
    pub(super) boundary: u32,
    /// Whether their branches should stay off the ends of those blocks.
    pub(super) moves_branches: bool,
}

/// Where control can go from the block that is being encoded.
pub(crate) struct Flow<'a> {
    /// The labels of its successors.
    pub(crate) successors: &'a [Label],
    /// The label that follows it directly.
    pub(crate) next: Option<Label>,
    destinations: &'a SecondaryMap<BlockId, Option<BlockId>>,
}

impl Flow<'_> {
    /// The label at which control continues when it goes to a block.
    pub(crate) fn label(&self, block: BlockId) -> Label {
        Label::new(self.destinations[block].unwrap_or(block).index())
    }
}

struct Layout<'a, I> {
    code: &'a Code<I>,
    allocated: &'a Allocated,
    frame: &'a Frame,
    /// For a block that only jumps, the first block after it that does more.
    destinations: SecondaryMap<BlockId, Option<BlockId>>,
}

impl<I> Layout<'_, I> {
    /// The successor of a block that ends in a jump.
    fn jump_target(&self, block: BlockId) -> Option<BlockId> {
        let data = &self.code.blocks[block];
        matches!(self.code.insts[*data.insts.last()?].op, Op::Jump).then(|| self.resolve(data.successors[0]))
    }

    fn resolve(&self, block: BlockId) -> BlockId {
        self.destinations[block].unwrap_or(block)
    }

    fn skip_empty_blocks(&mut self) {
        let code = self.code;
        let silent = |step: &Step| match *step {
            Step::Inst(inst, _) => !matches!(code.insts[inst].op, Op::Machine(_)),
            Step::Copy { .. } => false,
        };
        let empty =
            |block| self.allocated.steps(block).iter().all(silent) && !self.frame.prologues.contains(block);
        for &block in code.order[1..].iter().rev().filter(|&&block| empty(block)) {
            let mut target = code.blocks[block].successors[0];
            while let Some(next) = self.destinations[target] {
                target = next;
            }
            // An empty endless loop keeps one of its blocks.
            self.destinations[block] = Some(target).filter(|&target| target != block);
        }
        for &block in &code.order {
            while let Some(next) = self.destinations[block].and_then(|target| self.destinations[target]) {
                self.destinations[block] = Some(next);
            }
        }
    }

    fn is_hot(&self, block: BlockId) -> bool {
        self.destinations[block].is_none() && !self.code.blocks[block].cold
    }

    /// Turns a loop whose last block jumps to its header, if that puts an exit test at the bottom.
    fn rotate(&self, blocks: &mut [BlockId], header: BlockId) {
        let hot: Vec<_> = (0..blocks.len()).filter(|&index| self.is_hot(blocks[index])).collect();
        let [first, .., last] = hot[..] else { return };
        let leaves = |index: usize| {
            let successors = &self.code.blocks[blocks[index]].successors;
            let outside =
                |&next: &BlockId| !blocks.contains(&self.resolve(next)) && !self.code.blocks[next].cold;
            successors.len() == 2 && successors.iter().any(outside)
        };
        if blocks[first] != header || self.jump_target(blocks[last]) != Some(header) {
            return;
        }
        if leaves(hot[hot.len() - 2]) {
            blocks[..=last].rotate_right(1);
        } else if leaves(first) {
            blocks[first..].rotate_left(1);
        }
    }

    /// Whether a copy of a block should take the place of a jump to it.
    fn is_worth_copying(&self, block: BlockId) -> bool {
        let (code, data) = (self.code, &self.code.blocks[block]);
        let short =
            self.allocated.steps(block).len() <= MAX_COPIED_STEPS && !self.frame.prologues.contains(block);
        let cheap_return = self.frame.frameless.contains(block) || self.frame.saved == [0; 3];
        let ends_well = data.successors.len() == 2 || data.successors.is_empty() && cheap_return;
        short && ends_well && !data.cold && !data.insts.iter().any(|&inst| code.has(inst, Traits::BARRIER))
    }
}

pub(super) fn emit<'a, T: Target>(
    code: &'a Code<T::Inst>,
    allocated: &'a Allocated,
    frame: &'a Frame,
    emitter: &mut T::Emitter<'a>,
    alignment: Option<Alignment>,
    remarks: &mut Remarks,
) {
    let mut layout = Layout { code, allocated, frame, destinations: hemi_ir::sized_map(code.blocks.len()) };
    layout.skip_empty_blocks();
    let mut order = code.order.clone();
    for each in &code.loops {
        layout.rotate(&mut order[each.blocks.clone()], layout.resolve(code.order[each.blocks.start]));
    }
    // For the first block of each inner loop, its last.
    let mut loop_ends: SecondaryMap<BlockId, Option<BlockId>> = hemi_ir::sized_map(code.blocks.len());
    for Loop { blocks, .. } in code.loops.iter().filter(|each| each.innermost) {
        let mut hot = order[blocks.clone()].iter().copied().filter(|&block| layout.is_hot(block));
        if let Some(first) = hot.next() {
            loop_ends[first] = hot.next_back().or(Some(first));
        }
    }
    // For each block whose branch should stay off the edges, their distance.
    let mut edges: SecondaryMap<BlockId, Option<u32>> = SecondaryMap::new();
    if let Some(Alignment { boundary, moves_branches: true }) = alignment {
        let mut end = 0;
        let mut ranges: Vec<_> = code.loops.iter().map(|each| &each.blocks).collect();
        ranges.sort_by_key(|blocks| blocks.start);
        for blocks in ranges {
            let new = (blocks.start.max(end)..blocks.end).map(|index| order[index]);
            new.filter(|&block| layout.is_hot(block)).for_each(|block| edges[block] = Some(boundary));
            end = end.max(blocks.end);
        }
    }
    order.retain(|&block| layout.destinations[block].is_none());
    order.sort_by_key(|&block| code.blocks[block].cold);

    emitter.assembler().reserve(code.blocks.len(), code.insts.len());
    let mut open_loop = None;
    for (position, &block) in order.iter().enumerate() {
        if let Some(last) = loop_ends[block].filter(|_| alignment.is_some()) {
            open_loop =
                Some((emitter.assembler().open_loop(), last, code.insts[code.blocks[block].insts[0]].loc));
        }
        emitter.assembler().bind(Label::new(block.index()));
        let sets_up = frame.prologues.contains(block);
        emitter.enter_block(block, !sets_up && !frame.frameless.contains(block));
        if sets_up {
            emitter.prologue();
        }
        let next = order.get(position + 1).copied();
        emit_steps::<T>(&layout, emitter, block, next, edges[block]);
        match layout.jump_target(block).filter(|&target| Some(target) != next) {
            Some(target)
                if layout.is_worth_copying(target)
                    && !code.blocks[block].cold
                    && loop_ends[target].is_none() =>
            {
                emitter.enter_block(target, !frame.frameless.contains(target));
                emit_steps::<T>(&layout, emitter, target, next, edges[block]);
            }
            Some(target) => {
                let assembler = emitter.assembler();
                let start = edges[block].map(|boundary| assembler.open_branch(boundary));
                assembler.jump(Label::new(target.index()));
                start.into_iter().for_each(|start| assembler.close_branch(start));
            }
            None => {}
        }
        if let (Some((start, _, loc)), Some(Alignment { boundary, .. })) =
            (open_loop.take_if(|open| open.1 == block), alignment)
        {
            let (bytes, aligned) = emitter.assembler().close_loop(start, boundary);
            remarks.add("align-loops", loc, aligned, || match aligned {
                true => {
                    format!("a loop of about {bytes} bytes spans the fewest {boundary}-byte fetch blocks")
                }
                false => format!("a loop of about {bytes} bytes is too long to gain from alignment"),
            });
        }
    }
}

/// Encodes a block, but not the jump that may end it. Its branch stays off the multiples of `edge`.
fn emit_steps<'a, T: Target>(
    layout: &Layout<T::Inst>,
    emitter: &mut T::Emitter<'a>,
    block: BlockId,
    next: Option<BlockId>,
    edge: Option<u32>,
) {
    let (code, allocated) = (layout.code, layout.allocated);
    let label = |block: BlockId| Label::new(layout.resolve(block).index());
    let successors: SmallVec<[Label; 2]> = code.blocks[block].successors.iter().copied().map(label).collect();
    let flow = Flow { successors: &successors, next: next.map(label), destinations: &layout.destinations };
    let mut steps = allocated.steps(block).iter().copied().peekable();
    let (mut edge, mut branch) = (edge.filter(|_| successors.len() > 1), None);
    // A conditional branch fuses with the step before it.
    let steps_after_start = usize::from(successors.len() == 2);
    while let Some(step) = steps.next() {
        if let Some(boundary) = edge.take_if(|_| steps.len() <= steps_after_start) {
            branch = Some(emitter.assembler().open_branch(boundary));
        }
        if let (Step::Copy { bank: Bank::Integer, from, to, .. }, Some(&Step::Inst(inst, start))) =
            (step, steps.peek())
            && let Op::Machine(machine) = &code.insts[inst].op
        {
            emitter.assembler().set_loc(code.insts[inst].loc);
            if emitter.inst_with_copy(machine, allocated.locations(code, inst, start), from, to) {
                steps.next();
                continue;
            }
        }
        match step {
            Step::Copy { bank, bytes, from, to } => emitter.copy(bank, bytes.into(), from, to),
            Step::Inst(inst, start) => {
                if let Op::Machine(machine) = &code.insts[inst].op {
                    emitter.assembler().set_loc(code.insts[inst].loc);
                    emitter.inst(inst, machine, allocated.locations(code, inst, start), &flow);
                }
            }
        }
    }
    branch.into_iter().for_each(|start| emitter.assembler().close_branch(start));
}
