//! Collects a function's bytes, labels and constants, and gives each branch its shortest form.
//!
//! Branches and padding take no room in the buffer: they are *gaps* between its bytes. All branches
//! start short, and those that do not reach grow until none does. Then one pass copies the bytes and
//! fills the gaps.

use cranelift_entity::{PrimaryMap, entity_impl};
use gimli::write::CallFrameInstruction;
use hemi_ir::{Loc, Symbol};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::code::Code;
use super::layout::Flow;
use crate::{CompiledFunction, Field, Piece, Referent, Relocation, RelocationKind};

/// A place in the code. The first ones stand for the blocks of the same index.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Label(u32);
entity_impl!(Label, "label");

/// How a target encodes branches and padding. A condition of `None` means always.
pub(crate) trait BranchEncoding {
    type Condition: Copy;

    /// The alignment of a function.
    const FUNCTION_ALIGN: u32;

    /// The size of the shortest form that reaches so many bytes from its own start, or of the longest.
    fn size(&self, condition: Option<Self::Condition>, distance: i64) -> u32;
    /// Appends the form of a size that [`BranchEncoding::size`] gave for this distance or a longer one.
    fn write(&self, condition: Option<Self::Condition>, size: u32, distance: i64, code: &mut Vec<u8>);
    /// The opposite condition.
    fn negated(condition: Self::Condition) -> Self::Condition;
    /// Appends instructions that do nothing.
    fn pad(&self, bytes: u32, code: &mut Vec<u8>);
}

/// A place in the buffer: so many bytes and so many gaps come before it.
#[derive(Clone, Copy)]
pub(crate) struct Position {
    bytes: u32,
    gaps: u32,
}

enum Gap<C> {
    Branch {
        condition: Option<C>,
        target: Label,
        size: u32,
    },
    /// Padding before a loop of `length` bytes, by which it spans the fewest blocks of `boundary` bytes, and its last
    /// `tail` bytes stay off their ends.
    Align {
        boundary: u32,
        length: u32,
        tail: u32,
    },
    /// Padding that keeps the code up to `end`, a branch and what fuses with it, off the end of a block.
    OffEdge {
        boundary: u32,
        end: Position,
    },
}

/// After so many rounds of growth every branch is given its longest form, so that the time stays linear.
const MAX_ROUNDS: usize = 16;
/// The reach of the longest jump on aarch64, which has the shortest.
const MAX_CODE_BYTES: usize = 1 << 27;
/// A longer loop gains little from saving a fetch block, and its padding moves all that follows.
const MOST_ALIGNED_BLOCKS: u32 = 4;

pub(crate) struct Assembler<B: BranchEncoding> {
    /// The instructions other than branches.
    pub(crate) bytes: Vec<u8>,
    gaps: Vec<(u32, Gap<B::Condition>)>,
    labels: PrimaryMap<Label, Option<Position>>,
    relocations: Vec<(Position, Relocation)>,
    lines: Option<Vec<(Position, Loc)>>,
    unwind: Vec<(Position, CallFrameInstruction)>,
    constants: Vec<u8>,
    constants_align: u32,
    constant_offsets: FxHashMap<SmallVec<[u8; 32]>, u32>,
    table_offsets: FxHashMap<u32, u32>,
    /// The offset of each entry of a jump table in `constants`, with that of its table.
    table_entries: Vec<(u32, u32, Label)>,
    encoding: B,
}

impl<B: BranchEncoding> Assembler<B> {
    pub(crate) fn new(encoding: B) -> Self {
        Assembler {
            bytes: Vec::new(),
            gaps: Vec::new(),
            labels: PrimaryMap::new(),
            relocations: Vec::new(),
            lines: None,
            unwind: Vec::new(),
            constants: Vec::new(),
            constants_align: 1,
            constant_offsets: FxHashMap::default(),
            table_offsets: FxHashMap::default(),
            table_entries: Vec::new(),
            encoding,
        }
    }

    fn position(&self) -> Position {
        Position { bytes: self.bytes.len() as u32, gaps: self.gaps.len() as u32 }
    }

    /// Makes the first `count` labels, and room for so many instructions.
    pub(super) fn reserve(&mut self, count: usize, insts: usize) {
        self.bytes.reserve(5 * insts);
        self.gaps.reserve(count);
        self.labels = std::iter::repeat_n(None, count).collect();
    }

    pub(crate) fn new_label(&mut self) -> Label {
        self.labels.push(None)
    }

    pub(crate) fn bind(&mut self, label: Label) {
        self.labels[label] = Some(self.position());
    }

    fn is_bound(&self, label: Label) -> bool {
        self.labels[label].is_some()
    }

    pub(crate) fn jump(&mut self, target: Label) {
        self.leave_gap(None, target);
    }

    pub(crate) fn branch(&mut self, condition: B::Condition, target: Label) {
        self.leave_gap(Some(condition), target);
    }

    fn leave_gap(&mut self, condition: Option<B::Condition>, target: Label) {
        self.gaps.push((
            self.bytes.len() as u32,
            Gap::Branch { condition, target, size: self.encoding.size(condition, 0) },
        ));
    }

    /// Ends a block that goes to its first successor if the condition holds, and else to its second.
    pub(crate) fn branch_two_ways(&mut self, condition: B::Condition, flow: &Flow) {
        let (negate, taken, other) = self.arrange(flow);
        self.branch(if negate { B::negated(condition) } else { condition }, taken);
        other.into_iter().for_each(|other| self.jump(other));
    }

    /// Whether a block with two successors should negate its condition, where it then branches, and where
    /// it jumps after that.
    pub(crate) fn arrange(&self, flow: &Flow) -> (bool, Label, Option<Label>) {
        let [if_true, if_false] = [flow.successors[0], flow.successors[1]];
        // Of two jumps, the conditional one should be the one that repeats a loop.
        let negate = flow.next == Some(if_true) || flow.next != Some(if_false) && self.is_bound(if_false);
        let (taken, other) = if negate { (if_false, if_true) } else { (if_true, if_false) };
        (negate, taken, Some(other).filter(|&other| flow.next != Some(other)))
    }

    /// Leaves room for the padding before a loop.
    pub(super) fn open_loop(&mut self) -> Position {
        let start = self.position();
        self.gaps.push((start.bytes, Gap::Align { boundary: 1, length: 0, tail: 0 }));
        start
    }

    /// Ends the loop that was opened at `start`. Returns about how long it is, and if it is aligned.
    pub(super) fn close_loop(&mut self, start: Position, boundary: u32) -> (u32, bool) {
        let (bytes, gaps) = (self.bytes.len() as u32, &self.gaps[start.gaps as usize..]);
        let size = |(_, gap): &(u32, Gap<B::Condition>)| match *gap {
            Gap::Branch { condition, .. } => self.encoding.size(condition, -i64::from(bytes - start.bytes)),
            _ => 0,
        };
        let length_from = |index: usize| bytes - gaps[index].0 + gaps[index..].iter().map(size).sum::<u32>();
        let tail =
            gaps.iter().rposition(|(_, gap)| matches!(gap, Gap::OffEdge { .. })).map_or(0, length_from);
        let length = length_from(0);
        let aligned = length <= MOST_ALIGNED_BLOCKS * boundary;
        if aligned || tail > 0 {
            self.gaps[start.gaps as usize].1 = Gap::Align { boundary, length, tail };
        }
        (length, aligned)
    }

    /// Leaves room for padding before a branch, which [`Assembler::close_branch`] must follow.
    pub(super) fn open_branch(&mut self, boundary: u32) -> Position {
        let start = self.position();
        self.gaps.push((start.bytes, Gap::OffEdge { boundary, end: start }));
        start
    }

    pub(super) fn close_branch(&mut self, start: Position) {
        let position = self.position();
        if let Gap::OffEdge { end, .. } = &mut self.gaps[start.gaps as usize].1 {
            *end = position;
        }
    }

    /// Starts a line table, with the place of the function itself.
    pub(super) fn record_lines(&mut self, first: Loc) {
        self.lines = Some(Vec::new());
        self.set_loc(first);
    }

    /// Says where in the source the following bytes come from.
    pub(super) fn set_loc(&mut self, loc: Loc) {
        let position = self.position();
        if let Some(lines) = self.lines.as_mut().filter(|_| loc.is_known())
            && lines.last().is_none_or(|&(_, last)| last != loc)
        {
            lines.push((position, loc));
        }
    }

    /// Adds a rule for unwinding from the following bytes.
    pub(crate) fn unwind(&mut self, rule: CallFrameInstruction) {
        self.unwind.push((self.position(), rule));
    }

    /// Asks for a relocation of the field that starts `back` bytes before the end of the buffer.
    pub(crate) fn relocate(
        &mut self,
        back: u32,
        field: Field,
        kind: RelocationKind,
        referent: Referent,
        addend: i64,
    ) {
        let start = Position { bytes: self.bytes.len() as u32 - back, ..self.position() };
        self.relocations
            .push((start, Relocation { piece: Piece::Code, offset: 0, field, kind, referent, addend }));
    }

    fn reserve_constant(&mut self, bytes: usize, align: u32) -> u32 {
        let offset = self.constants.len().next_multiple_of(align as usize);
        self.constants.resize(offset + bytes, 0);
        self.constants_align = self.constants_align.max(align);
        offset as u32
    }

    /// The offset among the constants of `bytes`, cut or padded to `size` and aligned to that.
    pub(crate) fn constant(&mut self, bytes: &[u8], size: u32) -> u32 {
        let mut entry = SmallVec::from_slice(bytes);
        entry.resize(size as usize, 0);
        self.constant_offsets.get(&entry).copied().unwrap_or_else(|| {
            let offset = self.reserve_constant(entry.len(), size);
            self.constants[offset as usize..].copy_from_slice(&entry);
            self.constant_offsets.insert(entry, offset);
            offset
        })
    }

    /// The offset among the constants of one of the code's jump tables: 32-bit distances from its start.
    pub(crate) fn jump_table<I>(&mut self, code: &Code<I>, index: u32, flow: &Flow) -> u32 {
        if let Some(&table) = self.table_offsets.get(&index) {
            return table;
        }
        let targets = code.tables[index as usize].iter().map(|&block| flow.label(block));
        let table = self.reserve_constant(4 * targets.len(), 4);
        self.table_offsets.insert(index, table);
        self.table_entries
            .extend((table..).step_by(4).zip(targets).map(|(entry, label)| (entry, table, label)));
        table
    }

    /// Sizes the gaps. Entry `i` of the result is the size of the first `i` together.
    fn relax(&mut self) -> Vec<u32> {
        let mut shifts = vec![0; self.gaps.len() + 1];
        for round in 0.. {
            for (index, (bytes, gap)) in self.gaps.iter().enumerate() {
                let start = bytes + shifts[index];
                shifts[index + 1] = shifts[index]
                    + match *gap {
                        Gap::Branch { size, .. } => size,
                        Gap::Align { boundary, length, tail } => loop_padding(start, boundary, length, tail),
                        Gap::OffEdge { boundary, end } => {
                            let branches =
                                self.gaps[index..end.gaps as usize].iter().map(|(_, gap)| match gap {
                                    Gap::Branch { size, .. } => *size,
                                    _ => 0,
                                });
                            edge_padding(start, boundary, end.bytes - bytes + branches.sum::<u32>())
                        }
                    };
            }
            let mut grown = false;
            for (index, (bytes, gap)) in self.gaps.iter_mut().enumerate() {
                let Gap::Branch { condition, target, size } = gap else { continue };
                let distance = i64::from(address(&shifts, bound(self.labels[*target])))
                    - i64::from(*bytes + shifts[index]);
                let needed = self
                    .encoding
                    .size(*condition, if round == MAX_ROUNDS { i32::MAX.into() } else { distance });
                grown |= needed > *size;
                *size = needed.max(*size);
            }
            if !grown {
                break;
            }
        }
        shifts
    }

    /// Gives nothing if the code is too long.
    pub(super) fn finish(&mut self, symbol: Symbol) -> Option<CompiledFunction> {
        let shifts = self.relax();
        if self.bytes.len() + shifts[self.gaps.len()] as usize >= MAX_CODE_BYTES {
            return None;
        }
        let at = |position| address(&shifts, position);
        let mut code = Vec::with_capacity(at(self.position()) as usize);
        let mut code_align = B::FUNCTION_ALIGN;
        let mut copied = 0;
        for (index, (bytes, gap)) in self.gaps.iter().enumerate() {
            code.extend_from_slice(&self.bytes[copied..*bytes as usize]);
            copied = *bytes as usize;
            match *gap {
                Gap::Branch { condition, target, size } => {
                    self.encoding.write(
                        condition,
                        size,
                        i64::from(at(bound(self.labels[target]))) - code.len() as i64,
                        &mut code,
                    );
                }
                Gap::Align { boundary, .. } | Gap::OffEdge { boundary, .. } => {
                    code_align = code_align.max(boundary);
                    self.encoding.pad(shifts[index + 1] - shifts[index], &mut code);
                }
            }
        }
        code.extend_from_slice(&self.bytes[copied..]);

        let in_code =
            self.relocations.iter().map(|&(field, entry)| Relocation { offset: at(field), ..entry });
        let in_tables = self.table_entries.iter().map(|&(offset, table, label)| Relocation {
            piece: Piece::Constants,
            offset,
            field: Field::Word,
            kind: RelocationKind::Relative,
            referent: Referent::Own(Piece::Code),
            addend: i64::from(at(bound(self.labels[label])) + offset - table),
        });
        Some(CompiledFunction {
            symbol,
            code,
            code_align,
            constants: std::mem::take(&mut self.constants),
            constants_align: self.constants_align,
            relocations: in_code.chain(in_tables).collect(),
            lines: self.lines.iter().flatten().map(|&(position, loc)| (at(position), loc)).collect(),
            remarks: Vec::new(),
            variables: Vec::new(),
            inlined_calls: PrimaryMap::new(),
            unwind: self.unwind.drain(..).map(|(position, rule)| (at(position), rule)).collect(),
        })
    }
}

fn bound(label: Option<Position>) -> Position {
    label.expect("every label that is used is bound")
}

fn address(shifts: &[u32], position: Position) -> u32 {
    position.bytes + shifts[position.gaps as usize]
}

fn loop_padding(start: u32, boundary: u32, length: u32, tail: u32) -> u32 {
    let into = start % boundary;
    let spans_more = (into + length).div_ceil(boundary) > length.div_ceil(boundary);
    let head = if spans_more && length <= MOST_ALIGNED_BLOCKS * boundary { boundary - into } else { 0 };
    // Here the padding for the last branch runs once, not on every trip.
    head + edge_padding(start + head + length - tail, boundary, tail)
}

/// What moves `length` bytes to the next block, if they would reach the end of their own.
fn edge_padding(start: u32, boundary: u32, length: u32) -> u32 {
    let room = boundary - start % boundary;
    if (room..boundary).contains(&length) { room } else { 0 }
}

#[cfg(test)]
mod tests {
    use cranelift_entity::EntityRef;

    use super::*;

    /// Jumps that are their own distance, and reach as far as aarch64's.
    struct Words;

    impl BranchEncoding for Words {
        type Condition = ();
        const FUNCTION_ALIGN: u32 = 4;

        fn size(&self, _: Option<()>, _: i64) -> u32 {
            4
        }
        fn write(&self, _: Option<()>, _: u32, distance: i64, code: &mut Vec<u8>) {
            assert!(distance.abs() < 1 << 27);
            code.extend((distance as i32).to_le_bytes());
        }
        fn negated((): ()) {}
        fn pad(&self, bytes: u32, code: &mut Vec<u8>) {
            code.extend(std::iter::repeat_n(0, bytes as usize));
        }
    }

    #[test]
    fn a_loops_branches_stay_off_the_ends_of_blocks() {
        const TEST: u8 = 0x55;
        for (before, body) in (0..32).flat_map(|before| (1..70).map(move |body| (before, body))) {
            let mut assembler = Assembler::new(Words);
            let header = assembler.new_label();
            assembler.bytes = vec![1; before];
            let start = assembler.open_loop();
            assembler.bind(header);
            for _ in 0..2 {
                assembler.bytes.extend(vec![1; body]);
                let branch = assembler.open_branch(32);
                assembler.bytes.extend([TEST; 3]);
                assembler.branch((), header);
                assembler.close_branch(branch);
            }
            assembler.close_loop(start, 32);
            let code = assembler.finish(Symbol::new(0)).unwrap().code;
            let pairs: Vec<_> = (0..code.len()).filter(|&at| code[at..].starts_with(&[TEST; 3])).collect();
            assert!(pairs.len() == 2 && pairs.iter().all(|at| at % 32 + 7 < 32), "{before} {body}");
        }
    }

    #[test]
    fn code_that_a_jump_cannot_span_is_refused() {
        let fits = |bytes: usize| {
            let mut assembler = Assembler::new(Words);
            let end = assembler.new_label();
            assembler.jump(end);
            assembler.bytes = vec![0; bytes - 4];
            assembler.bind(end);
            assembler.finish(Symbol::new(0)).is_some()
        };
        assert!(fits(MAX_CODE_BYTES - 4) && !fits(MAX_CODE_BYTES));
    }
}
