//! The body of a function: blocks, instructions and values in dense arrays.
//!
//! - Constants and the addresses of symbols and stack slots are values that belong to no block, so
//!   they are available everywhere, and equal ones are the same [`Value`].
//! - A block is an array of instructions, of which the last is a terminator. The block, not the
//!   terminator, holds the outgoing [`Edge`]s. A pass edits a block by taking its instructions and
//!   appending those that it keeps, with new ones between them.
//! - There are no use lists. [`Function::replace`] turns a value into an alias of another, and
//!   [`Function::resolve_aliases`] rewrites all uses in one sweep. No operand is an alias between passes.

use std::ops::{Index, IndexMut};

use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{
    Align, Effects, InlineSite, InlinedCall, InstData, Loc, Opcode, Signature, Symbol, Type, sign_extend,
};

/// An SSA value.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);
entity_impl!(Value, "v");

/// A basic block.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Block(u32);
entity_impl!(Block, "b");

/// An instruction.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Inst(u32);
entity_impl!(Inst, "inst");

/// A piece of the stack frame, which lives as long as the call.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Slot(u32);
entity_impl!(Slot, "slot");

/// Most blocks have no more instructions than these.
const USUAL_BLOCK: usize = 10;
/// Most functions have no more constants than these.
const USUAL_CONSTANTS: usize = 14;

/// A short list of values.
pub type Values = SmallVec<[Value; 4]>;

/// A copy of a list. The usual lengths take no call of `memcpy`.
#[inline]
pub(crate) fn list(values: &[Value]) -> Values {
    match *values {
        [] => Values::new(),
        [a] => Values::from_buf_and_len([a; 4], 1),
        [a, b] => Values::from_buf_and_len([a, b, a, b], 2),
        [a, b, c] => Values::from_buf_and_len([a, b, c, c], 3),
        _ => Values::from_slice(values),
    }
}

/// The size and alignment of a stack slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlotData {
    /// The size in bytes.
    pub size: u32,
    /// The alignment of its address.
    pub align: Align,
}

/// The variable of the source that a stack slot holds, for debuggers. It carries no meaning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    /// Its name.
    pub name: Box<str>,
    /// The type of its lanes. If the slot has room for several, it is an array.
    pub ty: Type,
    /// Whether an integer is shown without a sign.
    pub unsigned: bool,
}

/// The bits of a constant. Bits beyond the lane's width are zero.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Constant {
    /// A scalar, or a vector whose lanes are all the same.
    Splat(u128),
    /// A vector whose lanes differ.
    Lanes(Box<[u128]>),
}

impl Constant {
    /// The bits of one lane.
    pub fn lane(&self, index: usize) -> u128 {
        match self {
            Constant::Splat(bits) => *bits,
            Constant::Lanes(lanes) => lanes[index],
        }
    }
}

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ValueDef {
    /// A result of an instruction.
    Result(Inst),
    /// A parameter of a block. Those of the entry block are the function's.
    Param(Block),
    /// A constant, by its index in the function's pool. [`Function::as_constant`] gives its bits.
    Constant(u32),
    /// The address of a function or of data.
    Symbol(Symbol),
    /// The address of a stack slot.
    Slot(Slot),
    /// An open value: any bits.
    Undef,
    /// Another value has replaced this one.
    Alias(Value),
}

/// A way out of a block, with the arguments for its target's parameters.
#[derive(Debug, PartialEq, Eq)]
pub struct Edge {
    /// Where control goes.
    pub target: Block,
    /// One value for each parameter of the target.
    pub args: Values,
}

impl Clone for Edge {
    #[inline]
    fn clone(&self) -> Edge {
        Edge::new(self.target, &self.args)
    }
}

impl Edge {
    /// An edge to `target`.
    #[inline]
    pub fn new(target: Block, args: &[Value]) -> Edge {
        Edge { target, args: list(args) }
    }
}

#[derive(Clone, Debug)]
struct ValueNode {
    ty: Type,
    def: ValueDef,
}

#[derive(Clone, Debug)]
struct InstNode {
    data: InstData,
    block: Block,
    loc: Loc,
    /// The results are consecutive values.
    results: std::ops::Range<u32>,
}

#[derive(Clone, Debug, Default)]
struct BlockNode {
    params: Values,
    insts: Vec<Inst>,
    edges: SmallVec<[Edge; 2]>,
    cold: bool,
}

/// The body of a function.
#[derive(Clone, Debug)]
pub struct Function {
    /// The symbol that it defines.
    pub symbol: Symbol,
    /// The parameters and results. The legalizer splits those that the target cannot hold.
    pub signature: Signature,
    /// The stack slots. Those whose address no instruction uses take no space.
    pub slots: PrimaryMap<Slot, SlotData>,
    /// What the slots hold.
    pub variables: SecondaryMap<Slot, Option<Variable>>,
    /// The inlined calls that locations refer to.
    pub inlined_calls: PrimaryMap<InlineSite, InlinedCall>,
    /// Names for the IR text. They need not be unique, and carry no meaning.
    pub value_names: FxHashMap<Value, Box<str>>,
    /// Names for the IR text, like `value_names`.
    pub block_names: FxHashMap<Block, Box<str>>,
    layout: Vec<Block>,
    blocks: PrimaryMap<Block, BlockNode>,
    insts: PrimaryMap<Inst, InstNode>,
    values: PrimaryMap<Value, ValueNode>,
    constants: Vec<Constant>,
    constant_values: FxHashMap<(Type, Constant), Value>,
    floating_values: FxHashMap<(Type, ValueDef), Value>,
    has_aliases: bool,
}

/// Blocks and edges.
impl Function {
    /// A body with an empty entry block, which has the signature's parameters.
    pub fn new(symbol: Symbol, signature: Signature) -> Function {
        let mut func = Function {
            symbol,
            signature,
            slots: PrimaryMap::new(),
            variables: SecondaryMap::new(),
            inlined_calls: PrimaryMap::new(),
            value_names: FxHashMap::default(),
            block_names: FxHashMap::default(),
            layout: Vec::new(),
            blocks: PrimaryMap::new(),
            insts: PrimaryMap::new(),
            values: PrimaryMap::new(),
            constants: Vec::new(),
            constant_values: FxHashMap::default(),
            floating_values: FxHashMap::default(),
            has_aliases: false,
        };
        let entry = func.create_block();
        for index in 0..func.signature.params.len() {
            func.add_param(entry, func.signature.params[index].ty);
        }
        func
    }

    /// The block where a call starts. No edge leads to it.
    #[inline]
    pub fn entry(&self) -> Block {
        self.layout[0]
    }

    /// The blocks of the function, the entry first.
    #[inline]
    pub fn blocks(&self) -> &[Block] {
        &self.layout
    }

    /// Reorders the blocks, and removes those that are left out.
    pub fn set_blocks(&mut self, blocks: Vec<Block>) {
        self.layout = blocks;
    }

    /// One more than the highest index of any block, removed ones included.
    #[inline]
    pub fn block_capacity(&self) -> usize {
        self.blocks.len()
    }

    /// Adds an empty block after all others.
    pub fn create_block(&mut self) -> Block {
        let block = self.blocks.push(BlockNode::default());
        self.layout.push(block);
        block
    }

    /// Whether the block rarely runs.
    #[inline]
    pub fn is_cold(&self, block: Block) -> bool {
        self.blocks[block].cold
    }

    /// Says whether the block rarely runs.
    pub fn set_cold(&mut self, block: Block, cold: bool) {
        self.blocks[block].cold = cold;
    }

    /// The parameters of a block.
    #[inline]
    pub fn params(&self, block: Block) -> &[Value] {
        &self.blocks[block].params
    }

    /// Adds a parameter to a block. The caller adds an argument to each edge that leads there.
    pub fn add_param(&mut self, block: Block, ty: Type) -> Value {
        let value = self.values.push(ValueNode { ty, def: ValueDef::Param(block) });
        self.blocks[block].params.push(value);
        value
    }

    /// Removes all parameters from a block. [`Function::attach_param`] puts one back.
    pub fn take_params(&mut self, block: Block) -> Values {
        std::mem::take(&mut self.blocks[block].params)
    }

    /// Makes a value that was taken from some block the last parameter of this one.
    pub fn attach_param(&mut self, block: Block, value: Value) {
        self.values[value].def = ValueDef::Param(block);
        self.blocks[block].params.push(value);
    }

    /// The edges that leave a block, in the order that its terminator gives them.
    #[inline]
    pub fn edges(&self, block: Block) -> &[Edge] {
        &self.blocks[block].edges
    }

    /// The edges that leave a block, for editing.
    #[inline]
    pub fn edges_mut(&mut self, block: Block) -> &mut SmallVec<[Edge; 2]> {
        &mut self.blocks[block].edges
    }

    /// The targets of a block's edges. A target may repeat.
    #[inline]
    pub fn successors(&self, block: Block) -> impl ExactSizeIterator<Item = Block> + '_ {
        self.edges(block).iter().map(|edge| edge.target)
    }

    /// Puts a new block on an edge, and returns it. The new block passes the edge's arguments on.
    pub fn split_edge(&mut self, from: Block, index: usize) -> Block {
        let middle = self.create_block();
        let edge = std::mem::replace(&mut self.blocks[from].edges[index], Edge::new(middle, &[]));
        self.blocks[middle].cold = self.is_cold(from) || self.is_cold(edge.target);
        let loc = self.terminator(from).map_or(Loc::UNKNOWN, |inst| self.loc(inst));
        self.set_terminator(middle, InstData::new(Opcode::Jump, &[]), [edge], loc);
        middle
    }
}

/// Instructions.
impl Function {
    /// The instructions of a block, in order.
    #[inline]
    pub fn insts(&self, block: Block) -> &[Inst] {
        &self.blocks[block].insts
    }

    /// The instructions of a block, without its terminator.
    #[inline]
    pub fn body(&self, block: Block) -> &[Inst] {
        let insts = self.insts(block);
        &insts[..insts.len() - usize::from(self.terminator(block).is_some())]
    }

    /// Every instruction of every block.
    pub fn all_insts(&self) -> impl Iterator<Item = Inst> + '_ {
        self.layout.iter().flat_map(|&block| self.insts(block)).copied()
    }

    /// One more than the highest index of any instruction, removed ones included.
    #[inline]
    pub fn inst_capacity(&self) -> usize {
        self.insts.len()
    }

    /// Makes room for so many more instructions, with their results.
    pub fn reserve(&mut self, insts: usize) {
        self.insts.reserve(insts);
        self.values.reserve(insts + insts / 4);
        self.blocks.reserve(insts / 12);
        self.layout.reserve(insts / 12);
    }

    /// The instruction that ends the block, once it has one.
    #[inline]
    pub fn terminator(&self, block: Block) -> Option<Inst> {
        self.insts(block).last().copied().filter(|&inst| self[inst].opcode.is_terminator())
    }

    /// Ends a block, in place of any terminator and edges that it had.
    pub fn set_terminator(
        &mut self,
        block: Block,
        data: InstData,
        edges: impl IntoIterator<Item = Edge>,
        loc: Loc,
    ) -> Inst {
        self.remove_terminator(block);
        self.blocks[block].edges = edges.into_iter().collect();
        self.append_new(block, data, [], loc)
    }

    /// Removes a block's terminator and edges.
    pub fn remove_terminator(&mut self, block: Block) {
        let body = self.body(block).len();
        self.blocks[block].insts.truncate(body);
        self.blocks[block].edges.clear();
    }

    /// Makes an instruction with results of these types, and appends it to a block.
    pub fn append_new(
        &mut self,
        block: Block,
        data: InstData,
        results: impl IntoIterator<Item = Type>,
        loc: Loc,
    ) -> Inst {
        let inst = self.insts.next_key();
        let first = self.values.next_key().as_u32();
        for ty in results {
            self.values.push(ValueNode { ty, def: ValueDef::Result(inst) });
        }
        self.insts.push(InstNode { data, block, loc, results: first..self.values.next_key().as_u32() });
        self.append(block, inst);
        inst
    }

    /// Puts an instruction that is in no block at the end of this one, before any terminator.
    #[inline]
    pub fn append(&mut self, block: Block, inst: Inst) {
        self.insts[inst].block = block;
        let insts = &mut self.blocks[block].insts;
        if insts.len() == insts.capacity() {
            insts.reserve_exact((3 * insts.len()).clamp(USUAL_BLOCK, insts.len().max(64)));
        }
        match insts.last_mut() {
            Some(last) if self.insts[*last].data.opcode.is_terminator() => {
                let terminator = std::mem::replace(last, inst);
                insts.push(terminator);
            }
            _ => insts.push(inst),
        }
    }

    /// Removes all instructions from a block, the terminator too. The edges stay.
    #[inline]
    pub fn take_insts(&mut self, block: Block) -> SmallVec<[Inst; 32]> {
        let insts = &mut self.blocks[block].insts;
        let taken = SmallVec::from_slice(insts);
        insts.clear();
        taken
    }

    /// Removes from a block the instructions that `keep` rejects.
    pub fn retain_insts(&mut self, block: Block, mut keep: impl FnMut(&Function, Inst) -> bool) {
        let mut insts = std::mem::take(&mut self.blocks[block].insts);
        insts.retain(|&inst| keep(self, inst));
        self.blocks[block].insts = insts;
    }

    /// The block that the instruction was last put in.
    #[inline]
    pub fn inst_block(&self, inst: Inst) -> Block {
        self.insts[inst].block
    }

    /// Where in the source the instruction comes from.
    #[inline]
    pub fn loc(&self, inst: Inst) -> Loc {
        self.insts[inst].loc
    }

    /// Changes where the instruction comes from.
    pub fn set_loc(&mut self, inst: Inst, loc: Loc) {
        self.insts[inst].loc = loc;
    }

    /// The results of an instruction.
    #[inline]
    pub fn results(&self, inst: Inst) -> impl ExactSizeIterator<Item = Value> + Clone + use<> {
        self.insts[inst].results.clone().map(Value::from_u32)
    }

    /// The result of an instruction that has exactly one.
    #[inline]
    pub fn result(&self, inst: Inst) -> Value {
        debug_assert_eq!(self.insts[inst].results.len(), 1, "`{}` has one result", self[inst].opcode);
        Value::from_u32(self.insts[inst].results.start)
    }

    /// Whether the instruction may run where it would not have: it has no effect and cannot fault.
    pub fn is_speculatable(&self, inst: Inst) -> bool {
        let data = &self[inst];
        let divisor = || self.as_signed(data.args[1]);
        match data.opcode {
            Opcode::UDiv | Opcode::URem => divisor().is_some_and(|d| d != 0),
            Opcode::SDiv | Opcode::SRem => divisor().is_some_and(|d| d != 0 && d != -1),
            _ => data.effects() == Effects::PURE,
        }
    }

    /// Every value that a block uses: the operands of its instructions and the arguments of its edges.
    pub fn uses(&self, block: Block) -> impl Iterator<Item = Value> + '_ {
        let operands = self.insts(block).iter().flat_map(|&inst| &self[inst].args);
        operands.chain(self.edges(block).iter().flat_map(|edge| &edge.args)).copied()
    }

    /// Replaces every value that a block uses by what `map` gives for it.
    pub fn map_uses(&mut self, block: Block, mut map: impl FnMut(Value) -> Value) {
        let node = &mut self.blocks[block];
        for &inst in &node.insts {
            self.insts[inst].data.args.iter_mut().for_each(|arg| *arg = map(*arg));
        }
        node.edges.iter_mut().flat_map(|edge| &mut edge.args).for_each(|arg| *arg = map(*arg));
    }
}

/// Values.
impl Function {
    /// One more than the highest index of any value.
    #[inline]
    pub fn value_capacity(&self) -> usize {
        self.values.len()
    }

    /// The type of a value.
    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.values[value].ty
    }

    /// Changes the type of a result or parameter. The caller keeps its uses well typed.
    pub fn set_type(&mut self, value: Value, ty: Type) {
        self.values[value].ty = ty;
    }

    /// Where a value comes from.
    #[inline]
    pub fn def(&self, value: Value) -> ValueDef {
        self.values[value].def
    }

    /// The instruction that computes a value, if one does.
    #[inline]
    pub fn def_inst(&self, value: Value) -> Option<Inst> {
        match self.def(value) {
            ValueDef::Result(inst) => Some(inst),
            _ => None,
        }
    }

    /// The operation and operands that compute a value, if an instruction does.
    #[inline]
    pub fn def_data(&self, value: Value) -> Option<&InstData> {
        self.def_inst(value).map(|inst| &self[inst])
    }

    /// The operands of `value`, if it is the result of `opcode`, which has `N` of them.
    #[inline]
    pub fn operands_of<const N: usize>(&self, opcode: Opcode, value: Value) -> Option<[Value; N]> {
        self.def_data(value).filter(|data| data.opcode == opcode)?.args.as_slice().try_into().ok()
    }

    /// The block that defines a value, or `None` if it is available everywhere.
    #[inline]
    pub fn def_block(&self, value: Value) -> Option<Block> {
        match self.def(value) {
            ValueDef::Result(inst) => Some(self.inst_block(inst)),
            ValueDef::Param(block) => Some(block),
            _ => None,
        }
    }

    /// The constant with the low bits of `bits` in every lane.
    pub fn constant(&mut self, ty: Type, bits: u128) -> Value {
        self.intern_constant(ty, Constant::Splat(bits & code_mask(ty)))
    }

    /// The integer constant with `value` in every lane.
    pub fn int(&mut self, ty: Type, value: i64) -> Value {
        self.constant(ty, value as u128)
    }

    /// The constant with the low bits of each of `lanes`, of which `ty` has as many.
    pub fn vector_constant(&mut self, ty: Type, lanes: impl IntoIterator<Item = u128>) -> Value {
        let lanes: Box<[u128]> = lanes.into_iter().map(|bits| bits & code_mask(ty)).collect();
        assert_eq!(lanes.len(), ty.lanes(), "a constant of type {ty} has one value for each lane");
        let same = lanes.iter().all(|&bits| bits == lanes[0]);
        self.intern_constant(ty, if same { Constant::Splat(lanes[0]) } else { Constant::Lanes(lanes) })
    }

    fn intern_constant(&mut self, ty: Type, constant: Constant) -> Value {
        if self.constants.is_empty() {
            self.constants.reserve(USUAL_CONSTANTS);
            self.constant_values.reserve(USUAL_CONSTANTS);
        }
        *self.constant_values.entry((ty, constant)).or_insert_with_key(|(_, constant)| {
            self.constants.push(constant.clone());
            self.values.push(ValueNode { ty, def: ValueDef::Constant(self.constants.len() as u32 - 1) })
        })
    }

    /// The bits of a value, if it is a constant.
    #[inline]
    pub fn as_constant(&self, value: Value) -> Option<&Constant> {
        match self.def(value) {
            ValueDef::Constant(index) => Some(&self.constants[index as usize]),
            _ => None,
        }
    }

    /// The bits of every lane of a value, if it is a scalar constant or a splat of one.
    #[inline]
    pub fn as_bits(&self, value: Value) -> Option<u128> {
        match self.as_constant(value)? {
            Constant::Splat(bits) => Some(*bits),
            Constant::Lanes(_) => None,
        }
    }

    /// Like [`Function::as_bits`], read as a signed number.
    #[inline]
    pub fn as_signed(&self, value: Value) -> Option<i128> {
        self.as_bits(value).map(|bits| sign_extend(bits, self.ty(value).lane_bits()))
    }

    /// An open value of a type.
    pub fn undef(&mut self, ty: Type) -> Value {
        self.floating(ty, ValueDef::Undef)
    }

    /// The address of a symbol.
    pub fn symbol_address(&mut self, symbol: Symbol) -> Value {
        self.floating(Type::PTR, ValueDef::Symbol(symbol))
    }

    /// The address of a stack slot.
    pub fn slot_address(&mut self, slot: Slot) -> Value {
        self.floating(Type::PTR, ValueDef::Slot(slot))
    }

    /// Adds a stack slot, and returns its address.
    pub fn create_slot(&mut self, size: u32, align: Align) -> Value {
        let slot = self.slots.push(SlotData { size, align });
        self.slot_address(slot)
    }

    fn floating(&mut self, ty: Type, def: ValueDef) -> Value {
        *self.floating_values.entry((ty, def)).or_insert_with(|| self.values.push(ValueNode { ty, def }))
    }

    /// A value that stands for one that is not known yet. [`Function::replace`] settles it.
    pub fn placeholder(&mut self, ty: Type) -> Value {
        self.values.push(ValueNode { ty, def: ValueDef::Undef })
    }

    /// Makes `old`, a result, parameter or placeholder, an alias of `new`. The caller removes
    /// whatever defined it.
    pub fn replace(&mut self, old: Value, new: Value) {
        let new = self.resolve(new);
        // Only unreachable code defines a value by itself, and there any value will do.
        self.values[old].def = if new == old { ValueDef::Undef } else { ValueDef::Alias(new) };
        self.has_aliases = true;
    }

    /// The value that stands for `value`, after all replacements.
    #[inline]
    pub fn resolve(&self, mut value: Value) -> Value {
        while let ValueDef::Alias(target) = self.def(value) {
            value = target;
        }
        value
    }

    /// Rewrites the operands of one instruction that are aliases.
    #[inline]
    pub fn resolve_args(&mut self, inst: Inst) {
        for arg in &mut self.insts[inst].data.args {
            while let ValueDef::Alias(target) = self.values[*arg].def {
                *arg = target;
            }
        }
    }

    /// Rewrites every use of an alias.
    pub fn resolve_aliases(&mut self) {
        if !std::mem::take(&mut self.has_aliases) {
            return;
        }
        let Function { layout, blocks, insts, values, .. } = self;
        let mut rewrite = |list: &mut [Value]| {
            for value in list {
                if matches!(values[*value].def, ValueDef::Alias(_)) {
                    *value = shorten_aliases(values, *value);
                }
            }
        };
        for &block in layout.iter() {
            let node = &mut blocks[block];
            node.insts.iter().for_each(|&inst| rewrite(&mut insts[inst].data.args));
            node.edges.iter_mut().for_each(|edge| rewrite(&mut edge.args));
        }
    }
}

/// Gives the end of a chain of aliases, and points each link there, which keeps a sweep linear.
fn shorten_aliases(values: &mut PrimaryMap<Value, ValueNode>, mut link: Value) -> Value {
    let mut end = link;
    while let ValueDef::Alias(target) = values[end].def {
        end = target;
    }
    while let ValueDef::Alias(next) = values[link].def {
        (values[link].def, link) = (ValueDef::Alias(end), next);
    }
    end
}

/// The bits that a lane's value can have set, which for fp4 are fewer than it takes.
fn code_mask(ty: Type) -> u128 {
    ty.float_kind().map_or(ty.lane_ones(), |kind| (1 << kind.bits()) - 1)
}

impl Index<Inst> for Function {
    type Output = InstData;

    #[inline]
    fn index(&self, inst: Inst) -> &InstData {
        &self.insts[inst].data
    }
}

impl IndexMut<Inst> for Function {
    #[inline]
    fn index_mut(&mut self, inst: Inst) -> &mut InstData {
        &mut self.insts[inst].data
    }
}
