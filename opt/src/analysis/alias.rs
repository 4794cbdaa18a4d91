//! Whether two memory accesses can touch the same bytes.
//!
//! Every pointer has a *root*: the value that it derives from by `ptradd`, also around loops. Slots,
//! symbols and `noalias` parameters are *objects*, which differ from each other. An object *escapes*
//! when its address goes where roots are not followed; until then no other pointer reaches it.

use hemi_ir::analysis::Cfg;
use hemi_ir::{
    AliasClass, Effects, EntitySet, Function, Inst, Opcode, Passing, SecondaryMap, Symbols, Type, Value,
    ValueDef,
};

/// The bytes that an access touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Location {
    /// The address, less any constant offset.
    pub(crate) base: Value,
    pub(crate) offset: i64,
    /// How many bytes, if that is known.
    pub(crate) size: Option<u32>,
    pub(crate) class: AliasClass,
}

impl Location {
    pub(crate) fn new(func: &Function, address: Value, size: Option<u32>, class: AliasClass) -> Location {
        let (base, offset) = split_offset(func, address);
        Location { base, offset, size, class }
    }

    /// What an ordinary load or store touches, or may touch if it has a mask.
    pub(crate) fn of(func: &Function, inst: Inst) -> Option<Location> {
        let access = func[inst].access().filter(|access| !access.volatile)?;
        Some(Location::new(func, func[inst].args[0], Some(accessed_type(func, inst)?.bytes()), access.class))
    }

    /// Whether both are the same bytes.
    pub(crate) fn is_same(self, other: Location) -> bool {
        (self.base, self.offset, self.size) == (other.base, other.offset, other.size) && self.size.is_some()
    }

    /// Whether every byte of `other` is one of these.
    pub(crate) fn covers(self, other: Location) -> bool {
        let (Some(size), Some(other_size)) = (self.size, other.size) else { return false };
        let gap = i128::from(other.offset) - i128::from(self.offset);
        self.base == other.base && gap >= 0 && gap + i128::from(other_size) <= size.into()
    }
}

/// The type that a load or store moves, with or without a mask.
pub(crate) fn accessed_type(func: &Function, inst: Inst) -> Option<Type> {
    match func[inst].opcode {
        Opcode::Load | Opcode::MaskedLoad => Some(func.ty(func.result(inst))),
        Opcode::Store | Opcode::MaskedStore => Some(func.ty(func[inst].args[1])),
        _ => None,
    }
}

/// Whether a value of the type holds every bit of its bytes. An fp4 does not: a load or a bitcast loses the rest.
pub(crate) fn fills_bytes(ty: Type) -> bool {
    ty.float_kind().is_none_or(|kind| kind.bits() % 8 == 0)
}

/// An address as a base and a constant offset.
pub(crate) fn split_offset(func: &Function, address: Value) -> (Value, i64) {
    // The simplifier leaves one constant at most; the rest of the budget is for code that it has not seen.
    const MOST_STEPS: usize = 16;
    let (mut base, mut offset) = (func.resolve(address), 0i64);
    for _ in 0..MOST_STEPS {
        let Some([inner, step]) = func.operands_of(Opcode::PtrAdd, base) else { break };
        let Some(step) = func.as_signed(func.resolve(step)) else { break };
        (base, offset) = (func.resolve(inner), offset.wrapping_add(step as i64));
    }
    (base, offset)
}

/// The roots of a function's pointers, and which of them escape.
pub(crate) struct Aliases<'a> {
    symbols: &'a Symbols,
    roots: SecondaryMap<Value, Option<Value>>,
    escaped: EntitySet<Value>,
    /// The parameters that are objects.
    private_params: EntitySet<Value>,
}

impl<'a> Aliases<'a> {
    pub(crate) fn new(func: &Function, cfg: &Cfg, symbols: &'a Symbols) -> Aliases<'a> {
        let mut aliases = Aliases {
            symbols,
            roots: hemi_ir::sized_map(func.value_capacity()),
            escaped: EntitySet::with_capacity(func.value_capacity()),
            private_params: EntitySet::new(),
        };
        aliases.roots.resize(func.value_capacity());
        for (param, &value) in func.signature.params.iter().zip(func.params(func.entry())) {
            if param.noalias || matches!(param.passing, Passing::ByValue { .. }) {
                aliases.private_params.insert(value);
            }
        }
        // A loop's parameter is first taken to keep its root. Each round that proves one wrong marks
        // it as mixed; the last round assumes nothing.
        const OPTIMISTIC_ROUNDS: usize = 3;
        let mut mixed = EntitySet::new();
        for round in 0..=OPTIMISTIC_ROUNDS {
            aliases.find_roots(func, cfg, &mixed, round < OPTIMISTIC_ROUNDS);
            if !aliases.find_escapes(func, cfg, &mut mixed) {
                break;
            }
        }
        aliases
    }

    fn find_roots(&mut self, func: &Function, cfg: &Cfg, mixed: &EntitySet<Value>, through_params: bool) {
        for &block in cfg.rpo() {
            for (index, &param) in
                func.params(block).iter().enumerate().filter(|(_, p)| func.ty(**p) == Type::PTR)
            {
                let preds =
                    cfg.preds(block).iter().filter(|pred| cfg.position(pred.block) < cfg.position(block));
                let mut roots = preds.map(|pred| self.root(func.edges(pred.block)[pred.edge].args[index]));
                let first = roots.next().filter(|&first| roots.all(|root| root == first));
                self.roots[param] = first.filter(|_| through_params && !mixed.contains(param));
            }
            for &inst in func.insts(block) {
                let root = match (func[inst].opcode, &func[inst].args[..]) {
                    (Opcode::PtrAdd, &[base, _]) => Some(self.root(base)),
                    (Opcode::Select, &[_, a, b]) if func.ty(a).is_ptr() => {
                        Some(self.root(a)).filter(|&r| r == self.root(b))
                    }
                    _ => continue,
                };
                self.roots[func.result(inst)] = root;
            }
        }
    }

    /// Says whether a parameter turned out to mix roots.
    fn find_escapes(&mut self, func: &Function, cfg: &Cfg, mixed: &mut EntitySet<Value>) -> bool {
        use Opcode::*;
        self.escaped.clear();
        let mut refuted = false;
        for &block in cfg.rpo() {
            for &inst in func.insts(block) {
                let data = &func[inst];
                let followed = match data.opcode {
                    Load | Store | MaskedLoad | MaskedStore | MemSet | PtrAdd | Prefetch => 1,
                    MemCopy | MemMove | ICmp => 2,
                    Select if self.roots[func.result(inst)].is_some() => 3,
                    _ => 0,
                };
                for &arg in data.args[followed..].iter().filter(|&&arg| func.ty(arg).is_ptr()) {
                    self.escaped.insert(self.root(arg));
                }
            }
            for edge in func.edges(block) {
                for (&arg, &param) in edge.args.iter().zip(func.params(edge.target)) {
                    if func.ty(arg).is_ptr() && self.root(arg) != self.root(param) {
                        self.escaped.insert(self.root(arg));
                        refuted |= self.roots[param].is_some() && mixed.insert(param);
                    }
                }
            }
        }
        refuted
    }

    /// The pointer that this one derives from.
    pub(crate) fn root(&self, pointer: Value) -> Value {
        self.roots[pointer].unwrap_or(pointer)
    }

    fn is_object(&self, func: &Function, root: Value) -> bool {
        matches!(func.def(root), ValueDef::Slot(_) | ValueDef::Symbol(_))
            || self.private_params.contains(root)
    }

    /// Whether the root is an object that came to be with this call, as far as its parameters go.
    fn is_private(&self, func: &Function, root: Value) -> bool {
        matches!(func.def(root), ValueDef::Slot(_)) || self.private_params.contains(root)
    }

    /// Whether only pointers with this one's root reach its memory.
    pub(crate) fn is_confined(&self, func: &Function, pointer: Value) -> bool {
        self.is_private(func, self.root(pointer)) && !self.escaped.contains(self.root(pointer))
    }

    fn is_constant(&self, func: &Function, pointer: Value) -> bool {
        let ValueDef::Symbol(symbol) = func.def(self.root(pointer)) else { return false };
        self.symbols[symbol].data().is_some_and(|data| !data.writable)
    }

    /// Whether a write through one pointer can touch what the other reaches, at any offsets.
    pub(crate) fn may_share(&self, func: &Function, a: Location, b: Location) -> bool {
        let (root_a, root_b) = (self.root(a.base), self.root(b.base));
        let apart = |object, other| {
            let is_param = func.def(other) == ValueDef::Param(func.entry());
            self.is_confined(func, object)
                || self.is_constant(func, object)
                || (self.is_object(func, object) && self.is_object(func, other))
                || (self.is_private(func, object) && is_param)
        };
        a.class.may_overlap(b.class)
            && (root_a == root_b || !(apart(root_a, root_b) || apart(root_b, root_a)))
    }

    /// Whether two accesses, of which one writes, can overlap. A base that both have must have the
    /// same value at both.
    pub(crate) fn may_overlap(&self, func: &Function, a: Location, b: Location) -> bool {
        let ends_before = |x: Location, y: Location| {
            x.size.is_some_and(|size| i128::from(x.offset) + i128::from(size) <= y.offset.into())
        };
        if a.base == b.base { !ends_before(a, b) && !ends_before(b, a) } else { self.may_share(func, a, b) }
    }

    /// Whether an instruction can write any of the bytes.
    pub(crate) fn may_write(&self, func: &Function, inst: Inst, location: Location) -> bool {
        func[inst].effects().contains(Effects::WRITES) && self.may_touch(func, inst, 0, location)
    }

    /// Whether an instruction can read any of the bytes, which something writes.
    pub(crate) fn may_read(&self, func: &Function, inst: Inst, location: Location) -> bool {
        let source = usize::from(matches!(func[inst].opcode, Opcode::MemCopy | Opcode::MemMove));
        func[inst].effects().contains(Effects::READS) && self.may_touch(func, inst, source, location)
    }

    fn may_touch(&self, func: &Function, inst: Inst, operand: usize, location: Location) -> bool {
        let Some(access) = func[inst].access() else {
            return !self.is_confined(func, location.base) && !self.is_constant(func, location.base);
        };
        let args = &func[inst].args;
        let size =
            accessed_type(func, inst).map(Type::bytes).or_else(|| func.as_bits(args[2])?.try_into().ok());
        self.may_overlap(func, Location::new(func, args[operand], size, access.class), location)
    }

    /// Whether a load cannot fault: it lies within a slot or within data defined here, and is as aligned as it says.
    pub(crate) fn is_readable(&self, func: &Function, load: Inst) -> bool {
        let is_within = |location: Location| {
            let (size, align) = match func.def(location.base) {
                ValueDef::Slot(slot) => (func.slots[slot].size.into(), func.slots[slot].align),
                ValueDef::Symbol(symbol) => {
                    let data = self.symbols[symbol].data()?;
                    (data.initializer.as_ref()?.size, data.align)
                }
                _ => return None,
            };
            let end = u64::try_from(location.offset).ok()? + u64::from(location.size?);
            Some(end <= size && align.at_offset(location.offset) >= func[load].access()?.align)
        };
        Location::of(func, load).and_then(is_within) == Some(true)
    }
}
