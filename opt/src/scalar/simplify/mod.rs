//! Folds constants, applies algebraic rules and numbers values, in one walk down the dominator tree.
//!
//! A rule sees operands that are simplified already. It may put its instruction into a canonical
//! form, or return another value for it; what it builds is simplified in turn. A rule holds for every
//! lane count, and its result is never worse than its input, even when the operands have other uses.
//!
//! Canonical forms: a constant is the right operand, `sub x, 1` is `add x, -1`, `mul x, 4` is a shift,
//! a comparison with a constant is strict, and the constant part of an address is added last.

mod address;
mod compare;
mod conditions;
mod convert;
mod float;
mod idioms;
mod integer;
mod params;
mod select;
mod vector;

use std::hash::{Hash, Hasher};

use hemi_ir::analysis::Pred;
use hemi_ir::{
    Block, Effects, EntitySet, Flags, Function, Imm, Inst, InstData, IntCond, Loc, Opcode, Operand,
    SecondaryMap, Symbols, Type, Value, ValueDef,
};
use rustc_hash::FxHashMap;

use self::conditions::Conditions;
use crate::analysis::ranges::Ranges;
use crate::context::{Changed, Context, Flow};
use crate::edit;

/// How deep rules may build on each other's results.
const MOST_NESTED_RULES: u32 = 8;

pub(crate) fn run(func: &mut Function, cx: &mut Context) -> Changed {
    simplify(func, cx, false)
}

/// Like [`run`], with only the rules that keep legal code legal.
pub(crate) fn run_on_legal(func: &mut Function, cx: &mut Context) -> Changed {
    simplify(func, cx, true)
}

fn simplify(func: &mut Function, cx: &mut Context, stay_legal: bool) -> Changed {
    let (changed, is_worth_repeating) = walk(func, cx, stay_legal);
    if !is_worth_repeating {
        return changed;
    }
    func.resolve_aliases();
    cx.note(changed);
    changed.max(walk(func, cx, stay_legal).0)
}

/// Also says whether a loop lost a parameter afterwards: the walk sees a header before what its back edge passes.
fn walk(func: &mut Function, cx: &mut Context, stay_legal: bool) -> (Changed, bool) {
    let flow = cx.flow(func);
    let changed = edit::drop_unreachable_blocks(func, &flow.cfg);
    let mut simplifier = Simplifier {
        block: func.entry(),
        numbers: FxHashMap::with_capacity_and_hasher(
            func.blocks().iter().map(|&block| func.insts(block).len()).sum(),
            Default::default(),
        ),
        ranges: if stay_legal { Ranges::default() } else { Ranges::for_walk(func) },
        func,
        flow: &flow,
        symbols: cx.symbols,
        stay_legal,
        flushes: cx.model.flushes_subnormals(),
        loc: Loc::UNKNOWN,
        depth: 0,
        conditions: Conditions::default(),
        taken: SecondaryMap::new(),
        dead: EntitySet::new(),
        changed,
    };
    flow.dominators.preorder().iter().for_each(|&block| simplifier.visit_block(block));

    let changed = std::mem::take(&mut simplifier.changed);
    for header in flow.loops.inner_first().map(|id| flow.loops[id].header).filter(|_| changed) {
        if !simplifier.dead.contains(header) {
            simplifier.block = header;
            simplifier.simplify_params();
        }
    }

    let Simplifier { taken, changed: lost_params, .. } = simplifier;
    let mut changed = Changed::Code.when(changed);
    for (block, edge) in taken.iter().filter_map(|(block, edge)| Some((block, (*edge)?))) {
        edit::keep_only_edge(func, block, edge);
        changed = Changed::Flow;
    }
    (changed, lost_params)
}

/// A hash of all that makes two instructions the same. Flags do not count.
fn fingerprint(data: &InstData, ty: Type) -> u64 {
    let mut hasher = rustc_hash::FxHasher::default();
    (data.opcode, ty).hash(&mut hasher);
    data.args.iter().for_each(|arg| arg.hash(&mut hasher));
    if !matches!(data.imm, Imm::None) {
        data.imm.hash(&mut hasher);
    }
    hasher.finish()
}

struct Simplifier<'a> {
    func: &'a mut Function,
    flow: &'a Flow,
    symbols: &'a Symbols,
    stay_legal: bool,
    /// Whether f32 arithmetic has no subnormals.
    flushes: bool,
    block: Block,
    loc: Loc,
    depth: u32,
    /// The latest instruction with each [`fingerprint`]. One that is out of scope stays so.
    numbers: FxHashMap<u64, Inst>,
    ranges: Ranges,
    conditions: Conditions,
    /// The one edge that a block is known to take. Edges change after the walk, so `flow` holds.
    taken: SecondaryMap<Block, Option<usize>>,
    dead: EntitySet<Block>,
    changed: bool,
}

impl Simplifier<'_> {
    /// The edges into a block that can run.
    fn live_preds(&self, block: Block) -> impl Iterator<Item = Pred> {
        let can_run = |pred: &Pred| {
            !self.dead.contains(pred.block) && self.taken[pred.block].is_none_or(|edge| edge == pred.edge)
        };
        self.flow.cfg.preds(block).iter().copied().filter(can_run)
    }

    fn visit_block(&mut self, block: Block) {
        let Flow { cfg, dominators, .. } = self.flow;
        self.block = block;
        if block != self.func.entry() {
            if self.live_preds(block).all(|pred| dominators.dominates(block, pred.block)) {
                self.dead.insert(block);
                return;
            }
            self.simplify_params();
            if !self.stay_legal {
                self.ranges.record_params(self.func, cfg, block);
            }
            if let ([pred], false) = (cfg.preds(block), self.stay_legal) {
                self.conditions.learn_edge(self.func, dominators, *pred);
            }
        }
        for inst in self.func.take_insts(block) {
            self.func.resolve_args(inst);
            self.visit_inst(inst);
        }
    }

    fn visit_inst(&mut self, inst: Inst) {
        self.loc = self.func.loc(inst);
        let is_plain =
            self.func.results(inst).len() == 1 && Effects::FAULTS.contains(self.func[inst].effects());
        if !is_plain {
            return self.visit_effect(inst);
        }
        let result = self.func.result(inst);
        let value = self.settle(self.func[inst].clone(), self.ty(result), Some(inst));
        if value != result {
            self.func.replace(result, value);
            self.changed = true;
        }
    }

    fn visit_effect(&mut self, inst: Inst) {
        let data = &self.func[inst];
        let ordinary = data.access().is_some_and(|access| !access.volatile);
        match (data.opcode, &data.args[..]) {
            (Opcode::Branch | Opcode::Switch, _) => self.decide_branch(inst),
            (Opcode::Store, &[_, value]) if ordinary && self.func.def(value) == ValueDef::Undef => {
                self.changed = true;
                return;
            }
            (Opcode::Load, &[address]) if ordinary => {
                let result = self.func.result(inst);
                if let Some(constant) = self.load_constant(address, self.ty(result)) {
                    self.changed = true;
                    return self.func.replace(result, constant);
                }
            }
            _ => {}
        }
        self.func.append(self.block, inst);
    }

    fn decide_branch(&mut self, inst: Inst) {
        let selector = self.func[inst].args[0];
        let selector = self.known_truth(selector).map_or(selector, |truth| self.boolean(Type::BOOL, truth));
        if let Some(edge) = edit::edge_for(self.func, inst, selector) {
            self.taken[self.block] = Some(edge);
        }
    }

    /// Simplifies an operation, and appends it unless a value for it exists. `inst` is its old self.
    fn settle(&mut self, mut data: InstData, ty: Type, inst: Option<Inst>) -> Value {
        if self.depth < MOST_NESTED_RULES {
            self.depth += 1;
            let better = self.rewrite(&mut data, ty);
            self.depth -= 1;
            if let Some(better) = better {
                return better;
            }
        }
        let (func, entry) = (&*self.func, self.numbers.entry(fingerprint(&data, ty)));
        let is_same = |known: Inst| {
            (func[known].opcode, &func[known].args[..], &func[known].imm)
                == (data.opcode, &data.args[..], &data.imm)
                && func.ty(func.result(known)) == ty
        };
        if let std::collections::hash_map::Entry::Occupied(known) = &entry
            && self.flow.dominators.dominates(func.inst_block(*known.get()), self.block)
            && is_same(*known.get())
        {
            let known = *known.get();
            // Its range may rest on a flag that it, or an operand, has now lost.
            self.func[known].flags &= data.flags;
            self.record_range(known);
            return self.func.result(known);
        }
        let inst = match inst {
            Some(inst) => {
                self.changed |= self.func[inst].opcode != data.opcode || self.func[inst].args != data.args;
                self.func[inst] = data;
                self.func.append(self.block, inst);
                inst
            }
            None => {
                self.changed = true;
                self.func.append_new(self.block, data, [ty], self.loc)
            }
        };
        entry.insert_entry(inst);
        self.record_range(inst);
        self.func.result(inst)
    }

    /// The rules for legal code do without ranges.
    fn record_range(&mut self, inst: Inst) {
        if !self.stay_legal {
            self.ranges.record(self.func, inst);
        }
    }

    fn rewrite(&mut self, data: &mut InstData, ty: Type) -> Option<Value> {
        use Opcode::*;
        if let Some(constant) = edit::fold(self.func, data, ty, self.flushes) {
            return Some(constant);
        }
        let is_constant = |value| self.func.as_constant(value).is_some();
        if data.opcode.is_commutative()
            && (is_constant(data.args[0]), data.args[0]) > (is_constant(data.args[1]), data.args[1])
        {
            data.args.swap(0, 1);
        }
        match data.opcode {
            PtrAdd => self.rewrite_address(data),
            Splat | Extract | Insert | Shuffle => self.rewrite_vector(data, ty),
            Bitcast => self.rewrite_bitcast(data.args[0], ty),
            Add if self.stay_legal => {
                self.rewrite_add(data).or_else(|| self.merge_constants(Add, data.args[0], data.args[1]))
            }
            Sub if self.stay_legal => self.spread_bit(data, ty),
            _ if self.stay_legal => None,
            _ if ty.is_vector()
                && let Some(reversed) = self.reverse_last(data, ty) =>
            {
                Some(reversed)
            }
            Select => self.rewrite_select(data, ty),
            Reduce => self.gathered_bits(data, ty),
            ICmp if ty.is_bool() => self.rewrite_compare(data, ty),
            SExt | ZExt | Trunc | FConvert | SToF | UToF => self.rewrite_conversion(data, ty),
            _ if !data.opcode.is_lanewise() || self.ty(data.args[0]) != ty => None,
            _ if ty.is_float() => self.rewrite_float(data, ty),
            _ => self.rewrite_integer(data, ty),
        }
    }
}

/// The words in which rules are written.
impl Simplifier<'_> {
    fn ty(&self, value: Value) -> Type {
        self.func.ty(value)
    }

    fn bits(&self, value: Value) -> Option<u128> {
        self.func.as_bits(value)
    }

    fn signed(&self, value: Value) -> Option<i128> {
        self.func.as_signed(value)
    }

    /// The operands of `value`, if it is the result of `opcode`.
    fn is<const N: usize>(&self, opcode: Opcode, value: Value) -> Option<[Value; N]> {
        self.func.operands_of(opcode, value)
    }

    /// The left operand and the constant right one, if `value` is such a result of `opcode`.
    fn is_with_constant(&self, opcode: Opcode, value: Value) -> Option<(Value, i128)> {
        self.is(opcode, value).and_then(|[x, constant]| Some((x, self.signed(constant)?)))
    }

    /// `x`, if `value` is its complement.
    fn is_not(&self, value: Value) -> Option<Value> {
        self.is_with_constant(Opcode::Xor, value).and_then(|(x, constant)| (constant == -1).then_some(x))
    }

    /// `x`, if `value` is its negation.
    fn is_negation(&self, value: Value) -> Option<Value> {
        self.is(Opcode::Sub, value).and_then(|[zero, x]| (self.bits(zero) == Some(0)).then_some(x))
    }

    fn is_compare(&self, value: Value) -> Option<(IntCond, Value, Value)> {
        conditions::as_compare(self.func, value)
    }

    fn flags(&self, value: Value) -> Flags {
        self.func.def_data(value).map_or(Flags::NONE, |data| data.flags)
    }

    fn known_truth(&self, condition: Value) -> Option<bool> {
        self.conditions.truth(&self.flow.dominators, self.block, condition)
    }

    fn boolean(&mut self, ty: Type, truth: bool) -> Value {
        self.func.constant(ty, truth.into())
    }

    fn build(&mut self, data: InstData, ty: Type) -> Value {
        self.settle(data, ty, None)
    }

    fn op(&mut self, opcode: Opcode, a: Value, b: impl Operand) -> Value {
        self.op_with(opcode, Flags::NONE, a, b)
    }

    fn op_with(&mut self, opcode: Opcode, flags: Flags, a: Value, b: impl Operand) -> Value {
        let ty = self.ty(a);
        let b = b.into_value(self.func, if ty.is_ptr() { ty.as_int() } else { ty });
        self.build(InstData::new(opcode, &[a, b]).with_flags(flags), ty)
    }

    fn unary(&mut self, opcode: Opcode, a: Value, ty: Type) -> Value {
        self.build(InstData::new(opcode, &[a]), ty)
    }

    fn negate(&mut self, a: Value) -> Value {
        let zero = self.func.int(self.ty(a), 0);
        self.op(Opcode::Sub, zero, a)
    }

    /// Brings integer lanes to the type `ty`, by truncation or by `extension`.
    fn resize(&mut self, extension: Opcode, a: Value, ty: Type) -> Value {
        match ty.lane_bits().cmp(&self.ty(a).lane_bits()) {
            std::cmp::Ordering::Less => self.unary(Opcode::Trunc, a, ty),
            std::cmp::Ordering::Equal => a,
            std::cmp::Ordering::Greater => self.unary(extension, a, ty),
        }
    }

    fn compare(&mut self, cond: IntCond, a: Value, b: impl Operand) -> Value {
        let ty = self.ty(a);
        let b = b.into_value(self.func, ty);
        self.build(InstData::new(Opcode::ICmp, &[a, b]).with_imm(Imm::IntCond(cond)), ty.mask())
    }

    fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        self.build(InstData::new(Opcode::Select, &[condition, a, b]), self.ty(a))
    }
}
