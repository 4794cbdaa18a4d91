//! Finds the slots that can be promoted, and where to cut each into pieces.

use std::ops::Range;

use hemi_ir::analysis::Cfg;
use hemi_ir::{Function, Inst, Opcode, SecondaryMap, Slot, Type, Value, ValueDef};
use smallvec::SmallVec;

use crate::analysis::alias::{accessed_type, fills_bytes};

/// A longer copy or fill is cheaper in memory than piece by piece.
const MOST_BYTES_COPIED: u32 = 128;

/// A part of a slot that every access covers whole or not at all.
#[derive(Clone, Copy, Debug)]
pub(super) struct Piece {
    pub(super) offset: u32,
    pub(super) ty: Type,
}

impl Piece {
    /// The integer type of the same size. A piece that is part of a scalar has one.
    pub(super) fn as_int(self) -> Type {
        Type::int(self.ty.bits()).expect("a part of a scalar has a power-of-two size")
    }

    fn bytes(self) -> Range<u32> {
        self.offset..self.offset + self.ty.bytes()
    }
}

/// How one slot is used.
#[derive(Clone, Default)]
struct Uses {
    stays_in_memory: bool,
    /// The distinct loads and stores, and those that copies bring from other slots.
    typed: SmallVec<[Piece; 1]>,
    /// The bytes that are copied or filled.
    untyped: Vec<Range<u32>>,
    /// The boundaries of the pieces, in order once `cut` has run.
    cuts: SmallVec<[u32; 2]>,
}

/// A copy between two slots. The pieces on both sides must match.
#[derive(Clone, Copy)]
struct SlotCopy {
    ends: [(Slot, u32); 2],
    size: u32,
}

/// The uses of all slots of a function.
#[derive(Default)]
pub(super) struct Survey {
    offsets: SecondaryMap<Value, Option<(Slot, i64)>>,
    slots: SecondaryMap<Slot, Uses>,
    copies: Vec<SlotCopy>,
    has_stored_addresses: bool,
}

impl Survey {
    pub(super) fn new(func: &Function, cfg: &Cfg) -> Survey {
        let mut survey = Survey::default();
        for &block in cfg.rpo() {
            for &inst in func.insts(block) {
                let understood = survey.visit(func, inst).unwrap_or(0);
                func[inst].args[understood..].iter().for_each(|&arg| survey.pin(func, arg));
            }
            func.edges(block).iter().flat_map(|edge| &edge.args).for_each(|&arg| survey.pin(func, arg));
        }
        survey.cut();
        survey
    }

    /// The slot and offset of an address that is a constant distance into one.
    pub(super) fn place(&self, func: &Function, address: Value) -> Option<(Slot, i64)> {
        match func.def(address) {
            ValueDef::Slot(slot) => Some((slot, 0)),
            _ => self.offsets[address],
        }
    }

    /// Whether one slot held the address of another, or an offset into it, so that another round may find more.
    pub(super) fn has_stored_addresses(&self) -> bool {
        self.has_stored_addresses
    }

    fn pin(&mut self, func: &Function, address: Value) {
        if let Some((slot, _)) = self.place(func, address) {
            self.slots[slot].stays_in_memory = true;
        }
    }

    /// Where an access starts, if it is to a slot. One that leaves the slot keeps it in memory.
    fn locate(&mut self, func: &Function, address: Value, size: u32) -> Option<(Slot, u32)> {
        let (slot, offset) = self.place(func, address)?;
        let start =
            u32::try_from(offset).ok().filter(|start| start.saturating_add(size) <= func.slots[slot].size);
        self.slots[slot].stays_in_memory |= start.is_none();
        Some((slot, start?))
    }

    /// Records an instruction, and returns how many of its leading operands it accounts for.
    fn visit(&mut self, func: &Function, inst: Inst) -> Option<usize> {
        let data = &func[inst];
        match data.opcode {
            _ if data.access().is_some_and(|access| access.volatile) => None,
            Opcode::Prefetch => Some(1),
            Opcode::PtrAdd => {
                let (slot, offset) = self.place(func, data.args[0])?;
                self.offsets[func.result(inst)] =
                    Some((slot, offset.checked_add(func.as_signed(data.args[1])? as i64)?));
                Some(1)
            }
            Opcode::Load | Opcode::Store => {
                let ty = accessed_type(func, inst)?;
                if let Some((slot, offset)) = self.locate(func, data.args[0], ty.bytes()) {
                    self.slots[slot].typed.push(Piece { offset, ty });
                    self.has_stored_addresses |=
                        data.args.get(1).is_some_and(|&arg| self.place(func, arg).is_some());
                }
                Some(1)
            }
            Opcode::MemSet | Opcode::MemCopy | Opcode::MemMove => {
                let size =
                    func.as_bits(data.args[2]).filter(|&size| size <= MOST_BYTES_COPIED.into())? as u32;
                let ends = [0, 1].map(|index| self.locate(func, data.args[index], size));
                for (slot, start) in ends.into_iter().flatten() {
                    self.slots[slot].untyped.push(start..start + size);
                }
                if let [Some(to), Some(from)] = ends {
                    self.copies.push(SlotCopy { ends: [to, from], size });
                }
                Some(2)
            }
            _ => None,
        }
    }

    /// Settles the cuts of every slot. They only ever grow, and a copied range has few bytes.
    fn cut(&mut self) {
        for uses in self.slots.values_mut() {
            uses.typed.sort_by_key(|piece| (piece.offset, piece.ty));
            uses.typed.dedup_by_key(|piece| (piece.offset, piece.ty));
            let ranges = uses.typed.iter().map(|piece| piece.bytes()).chain(uses.untyped.iter().cloned());
            uses.cuts = ranges.flat_map(|range| [range.start, range.end]).collect();
            uses.cuts.sort_unstable();
            uses.cuts.dedup();
        }
        loop {
            // Sweeping both ways carries fields along a chain of copies in one round.
            let mut changed = false;
            for index in (0..self.copies.len()).chain((0..self.copies.len()).rev()) {
                let SlotCopy { ends: [a, b], size } = self.copies[index];
                changed |= self.carry(a, b, size) | self.carry(b, a, size);
            }
            if !changed && !self.slots.values_mut().fold(false, |changed, uses| uses.refine() | changed) {
                break;
            }
        }
    }

    /// Gives one end of a copy the cuts and types of the other.
    fn carry(&mut self, (from, from_start): (Slot, u32), (to, to_start): (Slot, u32), size: u32) -> bool {
        let source = &self.slots[from];
        let within = |offset: u32| (from_start..=from_start + size).contains(&offset);
        let moved = |offset: u32| offset - from_start + to_start;
        let cuts: Vec<u32> = source.cuts.iter().copied().filter(|&cut| within(cut)).map(moved).collect();
        let typed = source.typed.iter().filter(|piece| within(piece.offset) && within(piece.bytes().end));
        let typed: Vec<Piece> = typed.map(|&piece| Piece { offset: moved(piece.offset), ..piece }).collect();
        let target = &mut self.slots[to];
        for piece in typed {
            let position = target
                .typed
                .binary_search_by_key(&(piece.offset, piece.ty), |known| (known.offset, known.ty));
            position.err().into_iter().for_each(|position| target.typed.insert(position, piece));
        }
        target.add_cuts(cuts)
    }

    /// The slots that can be promoted, each with its pieces by rising offset.
    pub(super) fn promotable(&self) -> impl Iterator<Item = (Slot, SmallVec<[Piece; 1]>)> {
        let used = self.slots.iter().filter(|(_, uses)| !uses.stays_in_memory && !uses.cuts.is_empty());
        used.map(|(slot, uses)| (slot, uses.spans().filter_map(|bytes| uses.piece(bytes)).collect()))
    }
}

impl Uses {
    fn add_cuts(&mut self, cuts: impl IntoIterator<Item = u32>) -> bool {
        let before = self.cuts.len();
        self.cuts.extend(cuts);
        self.cuts.sort_unstable();
        self.cuts.dedup();
        self.cuts.len() != before
    }

    fn spans(&self) -> impl Iterator<Item = Range<u32>> {
        self.cuts.windows(2).map(|pair| pair[0]..pair[1])
    }

    /// The piece between two neighbouring cuts, with the type of an access that matches it.
    fn piece(&self, bytes: Range<u32>) -> Option<Piece> {
        let first = self.typed.partition_point(|piece| piece.offset < bytes.start);
        let here = self.typed[first..].iter().take_while(|piece| piece.offset == bytes.start);
        // The last type in their order is a pointer rather than an integer, which keeps its origin known.
        let ty = match here.filter(|piece| piece.bytes() == bytes).last() {
            // A format that leaves bits unused would lose what another access wrote there.
            Some(piece) if !fills_bytes(piece.ty) => piece.ty.as_int(),
            Some(piece) => piece.ty,
            None => {
                Type::int(bytes.len().saturating_mul(8).try_into().ok()?).filter(|&ty| ty != Type::I128)?
            }
        };
        Some(Piece { offset: bytes.start, ty })
    }

    /// Cuts further until every access can be put together: a vector of several pieces is cut at
    /// each lane, and accessed bytes without a type are cut to the size of an integer.
    fn refine(&mut self) -> bool {
        if self.stays_in_memory || (self.typed.len() == 1 && self.untyped.is_empty()) {
            return false;
        }
        let inner_cuts = |bytes: Range<u32>| {
            &self.cuts[self.cuts.partition_point(|&cut| cut < bytes.start)
                ..self.cuts.partition_point(|&cut| cut <= bytes.end)]
        };
        let split_vectors = self.typed.iter().filter(|piece| inner_cuts(piece.bytes()).len() > 2);
        let mut cuts: Vec<u32> =
            split_vectors.flat_map(|piece| piece.bytes().step_by(piece.ty.lane_bytes() as usize)).collect();
        for access in self.typed.iter().map(|piece| piece.bytes()).chain(self.untyped.iter().cloned()) {
            for pair in inner_cuts(access.clone()).windows(2) {
                let size = pair[1] - pair[0];
                let is_whole = access == (pair[0]..pair[1]) || size.is_power_of_two();
                if !is_whole || self.piece(pair[0]..pair[1]).is_none() {
                    let step = 1 << size.ilog2().min(3);
                    cuts.extend((pair[0]..pair[1]).step_by(step));
                }
            }
        }
        self.add_cuts(cuts)
    }
}
