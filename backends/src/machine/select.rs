//! Drives instruction selection, and builds the graph of machine blocks.
//!
//! The walk goes forward, and selects every instruction. A pattern folds an operand by reading that
//! operand's own operands, which all have registers by then; if nothing else needs the operand,
//! `prune` drops its instructions. So use counts only guide the choice, and cannot make it wrong.
//! A load is folded only where memory cannot have changed since it.

use hemi_ir::{
    Block, Edge, Effects, EntityRef, Form, Function, Inst, Loc, Opcode, Passing, PrimaryMap, SecondaryMap,
    Symbols, Type, Value, ValueDef,
};
use hemi_microarch::{Class, Model, Shape};
use smallvec::SmallVec;

use super::code::{self, Bank, BlockId, Code, Cost, InstId, Literal, Loop, Op, Operand, Recipe, Reg, Traits};
use super::facts::Facts;
pub(crate) use super::folding::{Origin, Overwrite};
use super::order::BlockOrder;
use super::{Target, abi, switch};
use crate::{Error, Options};

/// Sorts the machine blocks: the position of an IR block, then a rank among those placed beside it.
type Place = (u32, i32);

const RANK_LOOP_EXIT: i32 = -2;
const RANK_PREHEADER: i32 = -1;
const RANK_OWN: i32 = 0;
const RANK_EDGE: i32 = 1;
const RANK_BACK_EDGE: i32 = 2;

/// So many blocks at the start of a function may get copies of its return.
const MAX_EARLY_BLOCKS: usize = 8;

/// The most branches that one condition is split into.
const MAX_BRANCH_TERMS: usize = 4;

/// The state of selection in one function.
pub(crate) struct Selector<'a, T: Target> {
    pub(crate) func: &'a Function,
    pub(crate) symbols: &'a Symbols,
    pub(crate) model: &'a Model,
    pub(crate) options: &'a Options,
    pub(crate) code: Code<T::Inst>,
    pub(crate) state: T::State,
    pub(crate) facts: Facts,
    pub(super) returns: abi::Returns,
    /// The machine block that gets new instructions.
    pub(crate) current: BlockId,
    pub(super) order: &'a BlockOrder,
    /// The IR block and instruction that are being selected.
    pub(super) block: Block,
    pub(super) inst: Option<Inst>,
    /// The register of each value. It may be wider than the value.
    regs: Vec<Option<Reg>>,
    /// Counts the blocks and the writes to memory so far.
    pub(super) epoch: u32,
    /// The epoch in which each load ran.
    pub(super) load_epochs: Vec<u32>,
    places: PrimaryMap<BlockId, Place>,
    /// The blocks that the entry reaches by one path, with no call.
    early: SmallVec<[Block; MAX_EARLY_BLOCKS]>,
    /// For each loop's header, the block that enters the loop.
    preheaders: SecondaryMap<Block, Option<BlockId>>,
}

/// Selects a function.
pub(super) fn select<T: Target>(
    func: &Function,
    symbols: &Symbols,
    model: &Model,
    options: &Options,
    returns_twice: bool,
) -> Result<Code<T::Inst>, Error> {
    let order = BlockOrder::new(func);
    check_legality(func, &order, model)?;
    let mut selector = Selector::<T> {
        func,
        symbols,
        model,
        options,
        code: Code::with_capacity(func.inst_capacity()),
        state: T::state(model),
        facts: Facts::new(func, &order),
        returns: abi::Returns::new(
            returns_twice,
            options.sibling_calls && !returns_twice && !uses_own_stack(func),
        ),
        current: BlockId::new(0),
        order: &order,
        block: func.entry(),
        inst: None,
        regs: vec![None; func.value_capacity()],
        epoch: 0,
        load_epochs: vec![0; func.inst_capacity()],
        places: PrimaryMap::with_capacity(3 * order.blocks.len()),
        early: SmallVec::new(),
        preheaders: hemi_ir::sized_map(func.block_capacity()),
    };
    selector.create_blocks();
    order.blocks.iter().try_for_each(|&block| selector.select_block(block))?;
    Ok(selector.finish())
}

/// Whether an address in the function's frame could reach a callee.
fn uses_own_stack(func: &Function) -> bool {
    let copies = func.signature.params.iter().any(|param| matches!(param.passing, Passing::ByValue { .. }));
    let mut values = func.blocks().iter().flat_map(|&block| func.uses(block));
    copies
        || func.signature.fixed_params.is_some()
        || func.all_insts().any(|inst| func[inst].opcode == Opcode::StackAlloc)
        || !func.slots.is_empty() && values.any(|value| matches!(func.def(value), ValueDef::Slot(_)))
}

/// Finds what the target would not know how to select.
fn check_legality(func: &Function, order: &BlockOrder, model: &Model) -> Result<(), Error> {
    let refusal = |inst: Option<&Inst>, what: String| {
        let message = format!("{what} must be legalized before code is generated for {}", model.name);
        Err(Error::new(inst.map_or(Loc::UNKNOWN, |&inst| func.loc(inst)), message))
    };
    for &block in &order.blocks {
        // A shape names the types of a result and of one operand, which all others follow but for these.
        let is_mixed = |&&inst: &&Inst| {
            use Opcode::*;
            matches!(func[inst].opcode, Call | Return | Select | MaskedLoad | MaskedStore)
        };
        let mixed = func.insts(block).iter().filter(is_mixed);
        let others = mixed.flat_map(|&inst| func[inst].args.iter().copied().chain(func.results(inst)));
        let mut types = func.params(block).iter().copied().chain(others).map(|value| func.ty(value));
        if let Some(ty) = types.find(|&ty| !model.is_legal_type(ty)) {
            return refusal(func.insts(block).first(), format!("the type {ty}"));
        }
        for inst in func.insts(block) {
            let shape = Shape::of(func, *inst);
            if !model.is_legal(shape) {
                return refusal(
                    Some(inst),
                    format!("`{}` from {} to {}", shape.opcode, shape.operand, shape.result),
                );
            }
        }
    }
    Ok(())
}

/// Blocks and edges.
impl<T: Target> Selector<'_, T> {
    fn machine_block(&self, block: Block) -> BlockId {
        BlockId::from_u32(self.order.positions[block])
    }

    fn new_block(&mut self, place: Place, cold: bool) -> BlockId {
        let id = self.code.blocks.push(code::Block { cold, ..code::Block::default() });
        self.places.push(place);
        id
    }

    fn create_blocks(&mut self) {
        let (func, order) = (self.func, self.order);
        self.code.blocks.reserve(3 * order.blocks.len());
        for &block in &order.blocks {
            let id = self.new_block((order.positions[block], RANK_OWN), order.cold.contains(block));
            for &param in func.params(block).iter().filter(|_| block != func.entry()) {
                let reg = self.new_reg(func.ty(param));
                self.bind(param, reg);
                self.code.blocks[id].params.push(reg);
            }
        }
        // Where several edges enter a loop, they first meet in a block of their own.
        for header in order.loops.inner_first().map(|id| order.loops[id].header) {
            let entries =
                order.cfg.preds(header).iter().filter(|pred| !order.is_back_edge(pred.block, header));
            let switches =
                |block| func.terminator(block).is_some_and(|inst| func[inst].opcode == Opcode::Switch);
            if entries.map(|pred| 1 + u32::from(switches(pred.block))).sum::<u32>() > 1 {
                let id =
                    self.new_block((order.positions[header], RANK_PREHEADER), order.cold.contains(header));
                let params: SmallVec<_> =
                    func.params(header).iter().map(|&p| self.new_reg(func.ty(p))).collect();
                self.code.blocks[id].params = params.clone();
                self.end_with_jump(id, self.machine_block(header), params);
                self.preheaders[header] = Some(id);
            }
        }
    }

    fn end_with_jump(&mut self, block: BlockId, target: BlockId, args: SmallVec<[Reg; 4]>) {
        let jump = self.code.new_inst(Op::Jump, &[], Traits::KEPT, Cost::of(Class::Branch), self.loc());
        let block = &mut self.code.blocks[block];
        block.insts.push(jump);
        block.successors.push(target);
        block.args = args;
    }

    /// Whether an edge leads to a return from a block that may need no frame. It gets a return of its own.
    fn returns_early(&self, edge: &Edge) -> bool {
        let only_returns =
            matches!(self.func.insts(edge.target), &[only] if self.func[only].opcode == Opcode::Return);
        only_returns && self.early.contains(&self.block)
    }

    /// Ends a machine block with a jump along an edge of the current IR block.
    pub(super) fn jump_along(&mut self, from: BlockId, edge: &Edge) {
        if self.returns_early(edge) {
            let passed = |&value| {
                self.func
                    .params(edge.target)
                    .iter()
                    .position(|&param| param == value)
                    .map_or(value, |index| edge.args[index])
            };
            let results: SmallVec<[Value; 4]> =
                self.func[self.func.insts(edge.target)[0]].args.iter().map(passed).collect();
            let current = std::mem::replace(&mut self.current, from);
            abi::return_values(self, &results);
            self.current = current;
            return;
        }
        let mut target = self.machine_block(edge.target);
        if self.order.loops.headed_by(edge.target).is_some()
            && !self.order.is_back_edge(self.block, edge.target)
        {
            match self.preheaders[edge.target] {
                Some(preheader) => target = preheader,
                None => self.preheaders[edge.target] = Some(from),
            }
        }
        let args = edge.args.iter().map(|&arg| self.reg(arg)).collect();
        self.end_with_jump(from, target, args);
    }

    /// A new block that only jumps along an edge of the current IR block. It has room for the moves
    /// that the edge needs, and lies in no loop that the edge leaves.
    pub(super) fn edge_block(&mut self, edge: &Edge) -> BlockId {
        let (order, from, to) = (self.order, self.block, edge.target);
        let place = match (order.loops.headed_by(to), order.loops.innermost(from)) {
            (Some(repeated), _) if order.contains(repeated, from) => {
                let left = order.loops.depth(from) - order.loops.depth(to);
                let position = if left == 0 { order.positions[from] } else { order.end_of(repeated) };
                let depth_there = order.loops.depth(order.blocks[position as usize]);
                (position, RANK_BACK_EDGE + (depth_there - order.loops.depth(to)) as i32)
            }
            (_, Some(left)) if order.positions[to] > order.end_of(left) => {
                (order.positions[to], RANK_LOOP_EXIT)
            }
            _ => (order.positions[from], RANK_EDGE),
        };
        let id = self.new_block(place, order.cold.contains(from) || order.cold.contains(to));
        self.jump_along(id, edge);
        id
    }

    /// A new block that continues the current IR block.
    pub(super) fn continuation(&mut self) -> BlockId {
        self.new_block((self.order.positions[self.block], RANK_OWN), self.order.cold.contains(self.block))
    }

    fn select_block(&mut self, block: Block) -> Result<(), Error> {
        let func = self.func;
        (self.block, self.current) = (block, self.machine_block(block));
        self.code.blocks[self.current].insts.reserve(func.insts(block).len() + 2);
        self.epoch += 1;
        if block == func.entry() {
            abi::receive_params(self);
        }
        let preds = self.order.cfg.preds(block);
        let is_simple = |&inst: &Inst| !matches!(func[inst].opcode, Opcode::Call | Opcode::Switch);
        if preds.len() <= 1
            && preds.iter().all(|pred| self.early.contains(&pred.block))
            && func.insts(block).iter().all(is_simple)
            && self.early.len() < MAX_EARLY_BLOCKS
        {
            self.early.push(block);
        }
        for &inst in func.insts(block) {
            self.inst = Some(inst);
            let data = &func[inst];
            match data.opcode {
                Opcode::Jump => self.jump_along(self.current, &func.edges(block)[0]),
                Opcode::Branch => self.select_branch(data.args[0]),
                Opcode::Switch => switch::select(self, &data.args, func.edges(block)),
                Opcode::Return => abi::return_values(self, &data.args),
                Opcode::Trap | Opcode::Unreachable => T::trap(self),
                Opcode::Call if abi::select_tail_call(self, inst)? => break,
                Opcode::Call => abi::select_call(self, inst),
                _ => T::select(self, inst),
            }
            self.load_epochs[inst.index()] = self.epoch;
            if data.opcode == Opcode::Call || data.effects().contains(Effects::WRITES) {
                self.epoch += 1;
            }
        }
        Ok(())
    }

    /// The comparisons of which a condition is the conjunction or the disjunction, the first last, and
    /// the index of the edge that any one of them can decide on. Otherwise it is its own only term.
    fn terms(&self, condition: Value) -> (SmallVec<[Value; 4]>, usize) {
        let is_comparison = |value| {
            self.is_local(value)
                && self.func.def_data(value).is_some_and(|data| data.opcode.form() == Form::Compare)
        };
        let (opcode, decided) =
            if self.sole::<2>(Opcode::And, condition).is_some() { (Opcode::And, 1) } else { (Opcode::Or, 0) };
        let target = self.func.edges(self.block)[decided].target;
        // A loop is entered by one block.
        let may_repeat =
            self.order.loops.headed_by(target).is_none() || self.order.is_back_edge(self.block, target);
        let (mut terms, mut rest) = (SmallVec::new(), condition);
        while let Some([a, b]) =
            self.sole(opcode, rest).filter(|_| may_repeat && terms.len() + 1 < MAX_BRANCH_TERMS)
        {
            match (is_comparison(a), is_comparison(b)) {
                (_, true) => {
                    terms.push(b);
                    rest = a;
                }
                (true, false) => {
                    terms.push(a);
                    rest = b;
                }
                (false, false) => break,
            }
        }
        terms.push(rest);
        (terms, decided)
    }

    /// A branch for each comparison is shorter than combining their results in registers.
    fn select_branch(&mut self, condition: Value) {
        let edges = self.func.edges(self.block);
        let (terms, decided) = self.terms(condition);
        for &term in terms[1..].iter().rev() {
            T::branch(self, term);
            let mut successors = [self.continuation(); 2];
            successors[decided] = self.edge_block(&edges[decided]);
            self.code.blocks[self.current].successors.extend(successors);
            self.current = successors[1 - decided];
        }
        T::branch(self, terms[0]);
        for (index, (edge, other)) in edges.iter().zip(edges.iter().rev()).enumerate() {
            let repeated = index == decided && terms.len() > 1;
            let direct = !repeated && edge.args.is_empty() && self.order.cfg.preds(edge.target).len() == 1;
            let successor = if direct { self.machine_block(edge.target) } else { self.edge_block(edge) };
            // The moves for skipping a loop stay out of the way into it.
            self.code.blocks[successor].cold |= !direct
                && self.enters_loop(other)
                && !self.enters_loop(edge)
                && !self.order.is_back_edge(self.block, edge.target);
            // So does an early return.
            self.code.blocks[successor].cold |=
                !direct && self.returns_early(edge) && !self.returns_early(other);
            self.code.blocks[self.current].successors.push(successor);
        }
    }

    /// Whether an edge leads to the header of another loop, or to a block that only goes there.
    fn enters_loop(&self, edge: &Edge) -> bool {
        let enters =
            |from, to| self.order.loops.headed_by(to).is_some() && !self.order.is_back_edge(from, to);
        enters(self.block, edge.target)
            || matches!(self.func.edges(edge.target), [only] if enters(edge.target, only.target))
    }

    fn finish(mut self) -> Code<T::Inst> {
        // A switch may leave out edges, and so blocks, that it can never take.
        let mut reached = vec![false; self.code.blocks.len()];
        let mut pending = vec![BlockId::new(0)];
        while let Some(block) = pending.pop() {
            if !std::mem::replace(&mut reached[block.index()], true) {
                pending.extend(&self.code.blocks[block].successors);
            }
        }
        let mut sorted: Vec<_> = self.code.blocks.keys().filter(|block| reached[block.index()]).collect();
        sorted.sort_by_key(|&block| self.places[block]);

        let (order, places) = (self.order, &self.places);
        let first_after = |place: Place| sorted.partition_point(|&block| places[block] <= place);
        for id in order.loops.inner_first() {
            let data = &order.loops[id];
            let Some(preheader) = self.preheaders[data.header].filter(|block| reached[block.index()]) else {
                continue;
            };
            let deeper = order.loops.depth(order.blocks[order.end_of(id) as usize]) - data.depth;
            let start = first_after((order.positions[data.header], RANK_PREHEADER));
            let end = first_after((order.end_of(id), RANK_BACK_EDGE + deeper as i32));
            self.code.loops.push(Loop { preheader, blocks: start..end, innermost: data.children.is_empty() });
        }
        self.code.order = sorted;
        self.code
    }
}

/// Registers and instructions.
impl<T: Target> Selector<'_, T> {
    pub(crate) fn ty(&self, value: Value) -> Type {
        self.func.ty(value)
    }

    /// The registers that hold values of a legal type.
    pub(crate) fn bank(&self, ty: Type) -> Bank {
        T::bank_with(self.model.features, ty)
    }

    fn loc(&self) -> Loc {
        self.inst.map_or(self.symbols[self.func.symbol].loc, |inst| self.func.loc(inst))
    }

    fn bytes_in_register(&self, ty: Type) -> u32 {
        if self.bank(ty) == Bank::Vector { T::vector_bytes(self.model.features, ty) } else { 8 }
    }

    /// A new register for a value of the type.
    pub(crate) fn new_reg(&mut self, ty: Type) -> Reg {
        self.code.new_reg(self.bank(ty), self.bytes_in_register(ty))
    }

    /// The register that holds a value. This appends no instruction, so it keeps the flags.
    pub(crate) fn reg(&mut self, value: Value) -> Reg {
        if let Some(reg) = self.regs[value.index()] {
            return reg;
        }
        let ty = self.ty(value);
        let reg = match self.func.def(value) {
            // Even an open `bool` is 0 or 1, as `or` with true relies on.
            ValueDef::Undef if !ty.is_bool() => self.recipe(None, true, |s| {
                let reg = s.new_reg(ty);
                s.define(&[Operand::write(reg)], Traits::empty());
                reg
            }),
            _ => T::materialize(self, value),
        };
        self.code.needs.wide_values |= ty.bytes() > 8;
        self.regs[value.index()] = Some(reg);
        reg
    }

    /// Says that a register holds a value.
    pub(crate) fn bind(&mut self, value: Value, reg: Reg) {
        let ty = self.ty(value);
        debug_assert_eq!(self.code.regs[reg].bank, self.bank(ty), "the bank of a value of type {ty}");
        let too_narrow = u32::from(self.code.regs[reg].bytes) < self.bytes_in_register(ty);
        self.code.needs.wide_values |= ty.bytes() > 8;
        self.regs[value.index()] = Some(if too_narrow { self.resized(reg, ty) } else { reg });
    }

    /// The same contents in a register that is exactly as wide as the type needs.
    pub(super) fn resized(&mut self, reg: Reg, ty: Type) -> Reg {
        if u32::from(self.code.regs[reg].bytes) == self.bytes_in_register(ty) {
            return reg;
        }
        let resized = self.new_reg(ty);
        self.define(&[Operand::write(resized).tied(1), Operand::read(reg)], Traits::empty());
        resized
    }

    /// Appends an instruction to the current block.
    pub(crate) fn emit(&mut self, inst: T::Inst, operands: &[Operand], traits: Traits, cost: Cost) -> InstId {
        let id = self.code.new_inst(Op::Machine(inst), operands, traits, cost, self.loc());
        self.code.blocks[self.current].insts.push(id);
        id
    }

    /// Appends an instruction that takes no bytes, and gives registers their values.
    pub(crate) fn define(&mut self, operands: &[Operand], traits: Traits) {
        let id = self.code.new_inst(Op::Define, operands, traits, Cost::of(Class::IntAlu), self.loc());
        self.code.blocks[self.current].insts.push(id);
    }

    /// The instruction that was appended last.
    pub(crate) fn last_inst(&mut self) -> &mut code::Inst<T::Inst> {
        let last = *self.code.blocks[self.current].insts.last().expect("an instruction was appended");
        &mut self.code.insts[last]
    }

    /// Makes a constant of the one instruction that `build` appends, which must read no register.
    pub(crate) fn recipe(
        &mut self,
        literal: Option<Literal>,
        cheap: bool,
        build: impl FnOnce(&mut Self) -> Reg,
    ) -> Reg {
        let reg = build(self);
        let inst = self.code.blocks[self.current].insts.pop().expect("a recipe is one instruction");
        self.code.regs[reg].recipe = Some(Recipe { inst, literal, cheap });
        reg
    }
}
