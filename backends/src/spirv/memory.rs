//! Loads, stores and atomics. Every region is an array of words.
//!
//! A store of less than a word must keep the bytes beside it, which another invocation may be writing: so it is
//! two atomic operations, unless the device can store half words or the region is the invocation's own.

use hemi_ir::{AtomicOp, Imm, Inst, MemoryOrder, Opcode, Symbol, Type};
use hemi_microarch::Feature;
use rspirv::dr::Operand;
use rspirv::spirv::{Decoration, MemorySemantics, Op, Scope, StorageClass, Word};

use super::assembly::{Kind, ids, statement};
use super::entry::{Entry, kind_of};
use super::regions::Space;
use crate::Error;

/// A region's number, and an offset in bytes.
type Place = (u32, Word);

fn class_of(space: Space) -> StorageClass {
    match space {
        Space::Buffer { .. } => StorageClass::StorageBuffer,
        Space::PushConstants => StorageClass::PushConstant,
        Space::Workgroup => StorageClass::Workgroup,
        Space::Slot => StorageClass::Function,
        Space::Constant(_) | Space::Function => StorageClass::Private,
    }
}

/// The invocations that share a region, if several do.
fn scope_of(space: Space) -> Option<Scope> {
    match space {
        Space::Buffer { .. } => Some(Scope::Device),
        Space::Workgroup => Some(Scope::Workgroup),
        _ => None,
    }
}

/// Variables.
impl Entry<'_> {
    fn contents(&mut self, symbol: Symbol, array: Word, words: u32) -> Word {
        let data = self.module.symbols[symbol].data().and_then(|data| data.initializer.as_ref());
        let data = data.expect("the region is a constant");
        let mut bytes = data.bytes.clone();
        bytes.resize(4 * words as usize, 0);
        for relocation in &data.relocations {
            let address = u64::from(self.regions.of_symbol(relocation.target)) << 32
                | u64::from(relocation.addend as u32);
            bytes[relocation.offset as usize..][..8].copy_from_slice(&address.to_le_bytes());
        }
        let words: Vec<Word> =
            bytes.as_chunks().0.iter().map(|&word| self.out.word(u32::from_le_bytes(word))).collect();
        self.out.fresh(Op::ConstantComposite, Some(array), ids(&words))
    }

    fn declare_view(&mut self, space: Space, bytes: u32, element: Kind) -> Word {
        let (class, words, number) = (class_of(space), bytes.div_ceil(4).max(1), Operand::LiteralBit32);
        let (stride, element) = (if element == Kind::U16 { 2 } else { 4 }, self.out.ty(element));
        let mut ty = match space {
            Space::Buffer { .. } => self.out.fresh(Op::TypeRuntimeArray, None, ids(&[element])),
            _ => {
                let length = self.out.word(words);
                self.out.fresh(Op::TypeArray, None, ids(&[element, length]))
            }
        };
        let mut operands = vec![class.into()];
        match space {
            Space::Slot => return self.local(ty, None),
            Space::Constant(symbol) => operands.push(Operand::IdRef(self.contents(symbol, ty, words))),
            Space::Buffer { .. } | Space::PushConstants => {
                self.out.decorate(ty, Decoration::ArrayStride, Some(number(stride)));
                ty = self.out.fresh(Op::TypeStruct, None, ids(&[ty]));
                self.out.decorate(ty, Decoration::Block, None);
                let offset = vec![Operand::IdRef(ty), number(0), Decoration::Offset.into(), number(0)];
                self.out.module.annotations.push(statement(Op::MemberDecorate, offset));
            }
            Space::Workgroup | Space::Function => {}
        }
        let pointer = self.out.pointer(class, ty);
        self.out.fresh(Op::Variable, Some(pointer), operands)
    }

    pub fn decorate_buffers(&mut self) {
        for region in self.regions.all() {
            let Space::Buffer { binding } = region.space else { continue };
            for view in region.views.into_iter().flatten() {
                self.out.decorate(view, Decoration::DescriptorSet, Some(Operand::LiteralBit32(0)));
                self.out.decorate(view, Decoration::Binding, Some(Operand::LiteralBit32(binding)));
                let traits = [
                    (Decoration::Aliased, true),
                    (Decoration::Coherent, self.regions.is_coherent),
                    (Decoration::Volatile, self.regions.is_volatile),
                ];
                for (decoration, _) in traits.into_iter().filter(|&(_, holds)| holds) {
                    self.out.decorate(view, decoration, None);
                }
            }
        }
    }

    /// The pointer to the word or half word that a place is in.
    fn element(&mut self, (number, offset): Place, element: Kind) -> Word {
        let (region, is_half) = (self.regions.get(number), element == Kind::U16);
        let (space, bytes) = (region.space, region.bytes);
        let view =
            region.views[usize::from(is_half)].unwrap_or_else(|| self.declare_view(space, bytes, element));
        self.regions.get(number).views[usize::from(is_half)] = Some(view);
        let mut path = vec![view];
        path.extend(matches!(space, Space::Buffer { .. } | Space::PushConstants).then(|| self.out.word(0)));
        path.push(self.with_word(Op::ShiftRightLogical, Kind::U32, offset, if is_half { 1 } else { 2 }));
        let element = self.out.ty(element);
        let pointer = self.out.pointer(class_of(space), element);
        self.typed(Op::AccessChain, pointer, ids(&path))
    }
}

/// Accesses.
impl Entry<'_> {
    /// Makes an instruction's access in whichever region its address points into.
    fn at_address(&mut self, inst: Inst, access: impl Fn(&mut Self, Place) -> Option<Word>) -> Option<Word> {
        let (data, result) = (&self.func[inst], self.func.results(inst).next());
        let kind = result.map(|result| kind_of(self.func.ty(result)));
        let address = self.value(data.args[0]);
        let [offset, region] = self.parts(address);
        let numbers = self.regions.reached(self.func, data.args[0], data.args.len() > 1);
        if let [number] = numbers[..] {
            return access(self, (number, offset));
        }
        let variable = kind.map(|kind| self.variable(kind));
        for number in numbers {
            let is_here = self.with_word(Op::IEqual, Kind::Bool, region, number);
            self.when(is_here, |this| {
                variable
                    .zip(access(this, (number, offset)))
                    .into_iter()
                    .for_each(|(to, value)| this.assign(to, value));
            });
        }
        Some(self.op(Op::Load, kind?, &[variable?]))
    }

    /// A `load` or a `store`, in pieces that are aligned.
    pub fn access(&mut self, inst: Inst) -> Option<Word> {
        let data = &self.func[inst];
        let access = data.access().expect("the instruction is verified");
        self.regions.is_volatile |= access.volatile;
        let ty = self.func.ty(data.args.get(1).copied().unwrap_or_else(|| self.func.result(inst)));
        let (size, kind) = (ty.bytes().min(4).min(access.align.bytes() as u32), kind_of(ty));
        let pieces = || (0..ty.bytes()).step_by(size as usize);
        let further = |this: &mut Self, (number, offset): Place, bytes| match bytes {
            0 => (number, offset),
            _ => (number, this.with_word(Op::IAdd, Kind::U32, offset, bytes)),
        };
        if let Some(&value) = data.args.get(1) {
            let value = self.value(value);
            let words = if kind == Kind::U32 { [value; 2] } else { self.words_of(kind, value) };
            return self.at_address(inst, |this, place| {
                for start in pieces() {
                    let (mut piece, place) = (words[start as usize / 4], further(this, place, start));
                    if size < ty.bytes().min(4) {
                        piece = this.with_word(Op::ShiftRightLogical, Kind::U32, piece, start % 4 * 8);
                        piece = this.low_bits(piece, 8 * size);
                    }
                    this.store_piece(place, size, piece);
                }
                None
            });
        }
        self.at_address(inst, |this, place| {
            let mut words = [0; 2];
            for start in pieces() {
                let (word, place) = (&mut words[start as usize / 4], further(this, place, start));
                let piece = this.load_piece(place, size);
                *word = if start % 4 == 0 {
                    piece
                } else {
                    let raised = this.with_word(Op::ShiftLeftLogical, Kind::U32, piece, start % 4 * 8);
                    this.op(Op::BitwiseOr, Kind::U32, &[*word, raised])
                };
            }
            if kind == Kind::U32 {
                return Some(words[0]);
            }
            let pair = this.op(Op::CompositeConstruct, Kind::Pair, &words);
            Some(this.recast(Kind::Pair, kind, pair))
        })
    }

    fn has_half_words(&mut self, (number, _): Place, size: u32) -> bool {
        size == 2
            && self.model.has(Feature::Storage16)
            && matches!(self.regions.get(number).space, Space::Buffer { .. })
    }

    /// How many bits of its word lie below a place.
    fn shift(&mut self, (_, offset): Place) -> Word {
        let byte = self.low_bits(offset, 2);
        self.with_word(Op::ShiftLeftLogical, Kind::U32, byte, 3)
    }

    fn load_piece(&mut self, place: Place, size: u32) -> Word {
        let kind = if self.has_half_words(place, size) { Kind::U16 } else { Kind::U32 };
        let pointer = self.element(place, kind);
        let loaded = self.op(Op::Load, kind, &[pointer]);
        match (kind, size) {
            (Kind::U16, _) => self.op(Op::UConvert, Kind::U32, &[loaded]),
            (_, 4) => loaded,
            _ => {
                let shift = self.shift(place);
                let lowered = self.op(Op::ShiftRightLogical, Kind::U32, &[loaded, shift]);
                self.low_bits(lowered, 8 * size)
            }
        }
    }

    fn store_piece(&mut self, place: Place, size: u32, piece: Word) {
        if self.has_half_words(place, size) {
            let (pointer, half) =
                (self.element(place, Kind::U16), self.op(Op::UConvert, Kind::U16, &[piece]));
            return self.assign(pointer, half);
        }
        let pointer = self.element(place, Kind::U32);
        if size == 4 {
            return self.assign(pointer, piece);
        }
        let (shift, ones) = (self.shift(place), self.out.word((1 << (8 * size)) - 1));
        let [field, bits] = [ones, piece].map(|low| self.op(Op::ShiftLeftLogical, Kind::U32, &[low, shift]));
        let rest = self.op(Op::Not, Kind::U32, &[field]);
        self.update(place, pointer, AtomicOp::And, rest, MemoryOrder::Relaxed);
        self.update(place, pointer, AtomicOp::Or, bits, MemoryOrder::Relaxed);
    }
}

/// Atomics.
impl Entry<'_> {
    /// The operand for an order. Vulkan has nothing stronger than to acquire and release.
    pub fn semantics(&mut self, order: MemoryOrder) -> Word {
        let memory = MemorySemantics::UNIFORM_MEMORY | MemorySemantics::WORKGROUP_MEMORY;
        let semantics = match (order.acquires(), order.releases()) {
            (false, false) => MemorySemantics::empty(),
            (true, false) => MemorySemantics::ACQUIRE | memory,
            (false, true) => MemorySemantics::RELEASE | memory,
            (true, true) => MemorySemantics::ACQUIRE_RELEASE | memory,
        };
        self.out.word(semantics.bits())
    }

    /// The first operands of an atomic instruction, unless only one invocation has the region.
    fn shared(&mut self, (number, _): Place, pointer: Word, order: MemoryOrder) -> Option<Vec<Word>> {
        let scope = scope_of(self.regions.get(number).space)?;
        self.regions.is_coherent |= scope == Scope::Device;
        Some(vec![pointer, self.out.word(scope as u32), self.semantics(order)])
    }

    fn update(
        &mut self,
        place: Place,
        pointer: Word,
        update: AtomicOp,
        operand: Word,
        order: MemoryOrder,
    ) -> Word {
        let (atomic, plain) = match update {
            AtomicOp::Swap => (Op::AtomicExchange, None),
            AtomicOp::Add => (Op::AtomicIAdd, Some(Op::IAdd)),
            AtomicOp::And => (Op::AtomicAnd, Some(Op::BitwiseAnd)),
            AtomicOp::Or => (Op::AtomicOr, Some(Op::BitwiseOr)),
            AtomicOp::Xor => (Op::AtomicXor, Some(Op::BitwiseXor)),
            _ => unreachable!("`{}` is not selected", update.name()),
        };
        if let Some(first) = self.shared(place, pointer, order) {
            return self.op(atomic, Kind::U32, &[&first[..], &[operand]].concat());
        }
        let old = self.op(Op::Load, Kind::U32, &[pointer]);
        let new = plain.map_or(operand, |op| self.op(op, Kind::U32, &[old, operand]));
        self.assign(pointer, new);
        old
    }

    fn compare_swap(
        &mut self,
        place: Place,
        pointer: Word,
        [expected, new]: [Word; 2],
        order: MemoryOrder,
    ) -> Word {
        if let Some(first) = self.shared(place, pointer, order) {
            let failing =
                self.semantics(if order.acquires() { MemoryOrder::Acquire } else { MemoryOrder::Relaxed });
            return self.op(
                Op::AtomicCompareExchange,
                Kind::U32,
                &[&first[..], &[failing, new, expected]].concat(),
            );
        }
        let old = self.op(Op::Load, Kind::U32, &[pointer]);
        let is_expected = self.op(Op::IEqual, Kind::Bool, &[old, expected]);
        self.when(is_expected, |this| this.assign(pointer, new));
        old
    }

    pub fn atomic(&mut self, inst: Inst) -> Result<Option<Word>, Error> {
        let data = &self.func[inst];
        if self.func.ty(data.args.get(1).copied().unwrap_or_else(|| self.func.result(inst))) != Type::I32 {
            return Err(self.refusal(inst, "Vulkan promises atomic operations on i32 alone"));
        }
        let operands: Vec<Word> = data.args[1..].iter().map(|&arg| self.value(arg)).collect();
        Ok(self.at_address(inst, |this, place| {
            let pointer = this.element(place, Kind::U32);
            match (data.opcode, &data.imm) {
                (_, &Imm::Atomic(update, order)) => {
                    Some(this.update(place, pointer, update, operands[0], order))
                }
                (Opcode::AtomicStore, &Imm::Order(order)) => {
                    this.update(place, pointer, AtomicOp::Swap, operands[0], order);
                    None
                }
                (Opcode::CompareSwap, &Imm::Order(order)) => {
                    Some(this.compare_swap(place, pointer, [operands[0], operands[1]], order))
                }
                (_, imm) => {
                    let is_relaxed = *imm == Imm::Order(MemoryOrder::Relaxed);
                    let order = if is_relaxed { MemoryOrder::Relaxed } else { MemoryOrder::Acquire };
                    Some(match this.shared(place, pointer, order) {
                        Some(operands) => this.op(Op::AtomicLoad, Kind::U32, &operands),
                        None => this.op(Op::Load, Kind::U32, &[pointer]),
                    })
                }
            }
        }))
    }
}
