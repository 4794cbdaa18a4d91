//! Breaks each value that no register holds into parts that one does.
//!
//! Blocks are visited in reverse postorder, so an operand has its [`Parts`] before it is used. A
//! result keeps the grouping that its instruction gave it, and is regrouped only for a user that
//! needs another: a narrowing that feeds a store or a widening joins nothing. Parameters, edges and
//! calls use the *standard* grouping of a type, which fills registers.

mod instructions;
mod memory;
mod moves;
mod order;
mod parts;
mod shuffles;

use std::sync::Arc;

use hemi_ir::analysis::Cfg;
use hemi_ir::{
    Block, Cursor, Effects, Function, Imm, Inst, InstData, Loc, Opcode, Param, Passing, Signature, Type,
    Value, Values,
};
use parts::Parts;
use rustc_hash::FxHashMap;

use super::target::{Target, has_spare_bits};

/// Whether a block defines or uses a value that no register holds.
pub(super) fn is_needed(func: &Function, target: Target, block: Block) -> bool {
    let is_split = |value: Value| !target.holds(func.ty(value));
    // Any other operand is a result or a parameter somewhere.
    let is_split_constant = |&value: &Value| func.def_block(value).is_none() && is_split(value);
    let needs_it =
        |&inst: &Inst| func.results(inst).any(is_split) || func[inst].args.iter().any(is_split_constant);
    let returns = block == func.entry() && !func.signature.result_types().all(|ty| target.holds(ty));
    returns || func.params(block).iter().copied().any(is_split) || func.insts(block).iter().any(needs_it)
}

struct Splitter<'f, 't> {
    c: Cursor<'f>,
    target: Target<'t>,
    /// The parts of each value that is gone.
    parts: FxHashMap<Value, Parts>,
    /// Other groupings that were made in this block, by value, type of the lanes and lanes per part.
    regrouped: FxHashMap<(Value, Type), Parts>,
    /// The vectors that memory still holds, each with the load that read it.
    origins: FxHashMap<Value, memory::Origin>,
    order: order::Order,
}

/// Splits a function that has no unreachable block, and no operation that needs expansion.
pub(super) fn run(func: &mut Function, target: Target, cfg: &Cfg) {
    let entry = func.entry();
    let c = Cursor::new(func, entry, Loc::UNKNOWN);
    let (parts, regrouped, origins, order) = Default::default();
    let mut splitter = Splitter { c, target, parts, regrouped, origins, order };
    splitter.c.func.signature = splitter.signature(&splitter.c.func.signature);
    cfg.rpo().iter().for_each(|&block| splitter.block(block));
    func.resolve_aliases();
}

impl Splitter<'_, '_> {
    fn block(&mut self, block: Block) {
        self.c.block = block;
        self.regrouped.clear();
        self.origins.clear();
        let insts = self.c.func.take_insts(block);
        self.c.loc = self.c.func.loc(insts[0]);
        for param in self.c.func.take_params(block) {
            let ty = self.c.ty(param);
            if self.target.holds(ty) {
                self.c.func.attach_param(block, param);
                continue;
            }
            let values = self.standard_types(ty).map(|part| self.c.func.add_param(block, part)).collect();
            self.define(param, values, block == self.c.func.entry());
        }
        for inst in insts {
            self.c.loc = self.c.func.loc(inst);
            self.c.func.resolve_args(inst);
            if self.c.func[inst].opcode.is_terminator() {
                self.edges(block);
            }
            self.inst(inst);
        }
        self.order.apply(self.c.func, block);
    }

    fn edges(&mut self, block: Block) {
        for index in 0..self.c.func.edges(block).len() {
            let args = std::mem::take(&mut self.c.func.edges_mut(block)[index].args);
            self.c.func.edges_mut(block)[index].args = self.flatten(&args);
        }
    }

    /// Whether the value reaches the back end as it is.
    fn stays(&self, value: Value) -> bool {
        self.target.holds(self.c.ty(value)) && !self.parts.contains_key(&value)
    }

    fn inst(&mut self, inst: Inst) {
        let func = &self.c.func;
        let stays = func[inst].args.iter().all(|&arg| self.stays(arg))
            && func.results(inst).all(|result| self.stays(result));
        if stays && func[inst].opcode != Opcode::Bitcast && func[inst].effects() == Effects::PURE {
            return self.c.func.append(self.c.block, inst);
        }
        let data = func[inst].clone();
        if stays {
            self.c.func.append(self.c.block, inst);
        } else if matches!(data.opcode.form(), hemi_ir::Form::Variadic) {
            self.call_or_return(inst, &data);
        } else {
            let result = func.results(inst).next();
            let parts = self.split(&data, result.map(|result| self.c.ty(result)));
            result.into_iter().zip(parts).for_each(|(result, parts)| self.record(result, parts));
        }
        if data.effects().contains(Effects::WRITES) {
            self.origins.clear();
        }
        self.note_origin(inst, &data);
    }

    fn call_or_return(&mut self, inst: Inst, data: &InstData) {
        let mut new = InstData { args: self.flatten(&data.args), ..data.clone() };
        let mut results = Vec::new();
        if let Imm::Signature(signature) = &data.imm {
            let signature = self.signature(signature);
            results.extend(signature.result_types());
            new.imm = Imm::Signature(Arc::new(signature));
        }
        let new = self.c.func.append_new(self.c.block, new, results, self.c.loc);
        let mut values = self.c.func.results(new);
        // Nothing may follow a tail call. The caller that gets its results clears their spare bits.
        let is_read_here = !data.flags.contains(hemi_ir::Flags::TAIL);
        for result in self.c.func.results(inst) {
            let count = self.standard_types(self.c.ty(result)).len();
            self.define(result, values.by_ref().take(count).collect(), is_read_here);
        }
    }

    /// Gives a value parts in the standard grouping. `foreign` ones come from another function.
    fn define(&mut self, value: Value, values: Values, foreign: bool) {
        let ty = self.c.ty(value);
        let parts = Parts { ty: self.standard_form(ty), values };
        let parts = if foreign { self.clear_spare_bits(parts, ty) } else { parts };
        self.record(value, parts);
    }

    fn record(&mut self, value: Value, parts: Parts) {
        match parts.values[..] {
            [only] if self.c.ty(only) == self.c.ty(value) => self.c.func.replace(value, only),
            _ => {
                self.order.note(self.c.func, &parts.values);
                self.parts.insert(value, parts);
            }
        }
    }

    /// Clears the bits that a value of type `ty` does not use, which memory and callers may have set.
    fn clear_spare_bits(&mut self, mut parts: Parts, ty: Type) -> Parts {
        if let Some(kind) = ty.float_kind().filter(|_| has_spare_bits(ty)) {
            parts.values.iter_mut().for_each(|part| *part = self.c.and(*part, (1 << kind.bits()) - 1));
        }
        parts
    }

    /// The parts of all the values, in the standard grouping.
    fn flatten(&mut self, values: &[Value]) -> Values {
        let mut flat = Values::new();
        for &value in values {
            match self.c.func.resolve(value) {
                value if self.stays(value) => flat.push(value),
                value => flat.extend(self.standard(value).values),
            }
        }
        flat
    }

    fn signature(&self, signature: &Signature) -> Signature {
        let flatten = |params: &[Param]| {
            let mut flat = Vec::new();
            for &param in params {
                if self.target.holds(param.ty) {
                    flat.push(param);
                    continue;
                }
                for (index, ty) in self.standard_types(param.ty).enumerate() {
                    let mut part = Param::from(ty);
                    if param.ty.lane() == Type::I128 && index % 2 == 0 {
                        part.passing = Passing::LowHalf;
                    }
                    flat.push(part);
                }
            }
            flat
        };
        let mut flat = Signature::default();
        (flat.params, flat.results) = (flatten(&signature.params), flatten(&signature.results));
        flat.fixed_params = signature.fixed_params.map(|fixed| flatten(&signature.params[..fixed]).len());
        flat
    }
}
