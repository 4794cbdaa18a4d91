//! Turns reads and writes of variables into SSA form.
//!
//! The builder, the promotion of stack slots and the passes that copy blocks all use it. Block
//! parameters go where the iterated dominance frontier of a variable's writes (Cytron et al.) meets
//! the blocks where it is live, so the work for a variable is in step with its live range.

use cranelift_entity::{EntityRef, PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::analysis::{Cfg, Dominators};
use crate::{Block, Function, Type, Value};

/// A variable that can be written many times.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Variable(u32);
entity_impl!(Variable, "var");

struct VariableData {
    ty: Type,
    written_in: SmallVec<[Block; 2]>,
    /// Reads that no write in their own block precedes, with the placeholders that they gave.
    exposed_reads: SmallVec<[(Block, Value); 2]>,
}

/// Collects the reads and writes of variables. Blocks may come in any order, and the accesses
/// within one block in the order that they run.
#[derive(Default)]
pub struct SsaBuilder {
    variables: PrimaryMap<Variable, VariableData>,
    last_writes: FxHashMap<(Variable, Block), Value>,
}

impl SsaBuilder {
    /// Adds a variable. Until it is written, it holds `undef`.
    pub fn declare(&mut self, ty: Type) -> Variable {
        self.variables.push(VariableData { ty, written_in: SmallVec::new(), exposed_reads: SmallVec::new() })
    }

    /// The type of a variable, or `None` for a handle from another builder.
    pub fn ty(&self, variable: Variable) -> Option<Type> {
        self.variables.get(variable).map(|data| data.ty)
    }

    /// Records a write.
    pub fn write(&mut self, block: Block, variable: Variable, value: Value) {
        if self.last_writes.insert((variable, block), value).is_none() {
            self.variables[variable].written_in.push(block);
        }
    }

    /// Records a read, and returns what it yields: a placeholder, unless the block has written it.
    pub fn read(&mut self, func: &mut Function, block: Block, variable: Variable) -> Value {
        if let Some(&value) = self.last_writes.get(&(variable, block)) {
            return value;
        }
        let data = &mut self.variables[variable];
        match data.exposed_reads.last() {
            Some(&(last, placeholder)) if last == block => placeholder,
            _ => {
                let placeholder = func.placeholder(data.ty);
                data.exposed_reads.push((block, placeholder));
                placeholder
            }
        }
    }

    /// Adds the block parameters and edge arguments, and settles every placeholder.
    /// The function's edges must be final.
    pub fn finish(self, func: &mut Function) {
        if self.variables.values().any(|data| !data.exposed_reads.is_empty()) {
            let cfg = Cfg::new(func);
            let dominators = Dominators::new(&cfg);
            let mut placer = Placer::new(func, &cfg, &dominators);
            for (variable, data) in self.variables.iter().filter(|(_, data)| !data.exposed_reads.is_empty()) {
                placer.place(func, data, |block| self.last_writes[&(variable, block)]);
            }
            pad_unreachable_edges(func, &cfg);
        }
        func.resolve_aliases();
    }
}

/// What is known of one variable in one block. It is stale unless `stamp` is the current one.
#[derive(Clone, Copy, Default)]
struct BlockState {
    stamp: u32,
    live_in: bool,
    in_frontier: bool,
    at_entry: Option<Value>,
    last_write: Option<Value>,
}

struct Placer<'a> {
    cfg: &'a Cfg,
    dominators: &'a Dominators,
    frontiers: Vec<SmallVec<[Block; 2]>>,
    states: Vec<BlockState>,
    stamp: u32,
    pending: Vec<Block>,
}

impl<'a> Placer<'a> {
    fn new(func: &Function, cfg: &'a Cfg, dominators: &'a Dominators) -> Placer<'a> {
        let mut frontiers = vec![SmallVec::new(); func.block_capacity()];
        for &join in cfg.rpo() {
            for pred in cfg.preds(join) {
                let mut runner = Some(pred.block);
                while let Some(block) = runner.filter(|_| runner != dominators.parent(join)) {
                    let frontier: &mut SmallVec<_> = &mut frontiers[block.index()];
                    if frontier.last() == Some(&join) {
                        break;
                    }
                    frontier.push(join);
                    runner = dominators.parent(block);
                }
            }
        }
        let states = vec![BlockState::default(); func.block_capacity()];
        Placer { cfg, dominators, frontiers, states, stamp: 0, pending: Vec::new() }
    }

    fn state(&mut self, block: Block) -> &mut BlockState {
        let state = &mut self.states[block.index()];
        if state.stamp != self.stamp {
            *state = BlockState { stamp: self.stamp, ..BlockState::default() };
        }
        state
    }

    fn place(&mut self, func: &mut Function, variable: &VariableData, last_write: impl Fn(Block) -> Value) {
        self.stamp += 1;
        for &block in &variable.written_in {
            self.state(block).last_write = Some(last_write(block));
        }
        let joins = self.joins(variable);
        for &join in &joins {
            self.state(join).at_entry = Some(func.add_param(join, variable.ty));
        }
        for pred in joins.iter().flat_map(|&join| self.cfg.preds(join)) {
            let written = self.state(pred.block).last_write;
            let value = written.unwrap_or_else(|| self.value_at_entry(func, pred.block, variable.ty));
            func.edges_mut(pred.block)[pred.edge].args.push(value);
        }
        for &(block, placeholder) in &variable.exposed_reads {
            let value = self.value_at_entry(func, block, variable.ty);
            func.replace(placeholder, value);
        }
    }

    /// The blocks that need a parameter for the variable.
    fn joins(&mut self, variable: &VariableData) -> SmallVec<[Block; 4]> {
        let mut joins = SmallVec::new();
        // The usual case, one write that dominates every read, needs neither liveness nor parameters.
        if let [only] = variable.written_in[..]
            && variable
                .exposed_reads
                .iter()
                .all(|&(read, _)| read != only && self.dominators.dominates(only, read))
        {
            let value = self.state(only).last_write;
            variable.exposed_reads.iter().for_each(|&(read, _)| self.state(read).at_entry = value);
            return joins;
        }
        self.pending.extend(variable.exposed_reads.iter().map(|&(block, _)| block));
        while let Some(block) = self.pending.pop() {
            if !std::mem::replace(&mut self.state(block).live_in, true) {
                for pred in self.cfg.preds(block) {
                    if self.state(pred.block).last_write.is_none() {
                        self.pending.push(pred.block);
                    }
                }
            }
        }
        self.pending.extend(&variable.written_in);
        while let Some(block) = self.pending.pop() {
            for index in 0..self.frontiers[block.index()].len() {
                let join = self.frontiers[block.index()][index];
                if !std::mem::replace(&mut self.state(join).in_frontier, true) {
                    self.pending.push(join);
                    if self.state(join).live_in {
                        joins.push(join);
                    }
                }
            }
        }
        joins
    }

    /// Climbs the dominator tree to the nearest parameter or write, and notes it on the way.
    fn value_at_entry(&mut self, func: &mut Function, mut block: Block, ty: Type) -> Value {
        let value = loop {
            if let Some(value) = self.state(block).at_entry {
                break value;
            }
            self.pending.push(block);
            let Some(parent) = self.dominators.parent(block) else { break func.undef(ty) };
            if let Some(value) = self.state(parent).last_write {
                break value;
            }
            block = parent;
        };
        while let Some(block) = self.pending.pop() {
            self.state(block).at_entry = Some(value);
        }
        value
    }
}

/// Gives the edges that never run an argument for each parameter that their targets gained.
fn pad_unreachable_edges(func: &mut Function, cfg: &Cfg) {
    let unreachable: Vec<Block> = func.blocks().iter().copied().filter(|&b| !cfg.is_reachable(b)).collect();
    for block in unreachable {
        for index in 0..func.edges(block).len() {
            let edge = &func.edges(block)[index];
            let missing = func.params(edge.target).iter().skip(edge.args.len());
            for ty in missing.map(|&param| func.ty(param)).collect::<Vec<_>>() {
                let filler = func.undef(ty);
                func.edges_mut(block)[index].args.push(filler);
            }
        }
    }
}
