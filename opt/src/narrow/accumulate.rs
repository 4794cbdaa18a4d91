//! Keeps sums of narrow floats from overflowing, or warns that they may.
//!
//! A rule gives the values of a sum a *safe form*: f32, or the same format scaled down. It reaches
//! past the loop, to the arithmetic that turns the sum into a mean or a deviation, because those fit
//! the narrow format when the sum does not. Each such value is computed in the safe form, and
//! brought back for any other user:
//!
//! ```text
//! %square = fmul %d, %d             %w: f32 = fconvert %d
//! %more = fadd %sum, %square   =>   %square = fmul %w, %w
//! ...                               %more = fadd %sum, %square
//! %variance = fdiv %sum, %n         ...
//!                                   %wide = fdiv %sum, %n.wide
//!                                   %variance: f16 = fconvert %wide
//! ```

use hemi_ir::{Block, Cursor, Domain, Function, Imm, Inst, InstData, Loc, Opcode, Type, Value, ValueDef};
use rustc_hash::FxHashMap;

use super::Accumulation;
use super::sums::{self, Sum, Use, Uses, adds_to, is_f32_conversion};
use crate::RemarkKind;
use crate::context::{Changed, Context, Flow};
use crate::scalar::dead_code;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rule {
    Widen,
    /// Squares are of terms that are divided by 2 to this power.
    Scale(u8),
}

fn is_narrow(ty: Type) -> bool {
    ty.is_float() && ty.lane_bits() < 32
}

fn is_narrow_reduction(func: &Function, inst: Inst) -> bool {
    func[inst].imm == Imm::Reduce(Opcode::FAdd) && is_narrow(func.ty(func.result(inst)))
}

pub(crate) fn run(func: &mut Function, cx: &mut Context) -> Changed {
    let wanted = cx.options.accumulation != Accumulation::AsWritten;
    let has_narrow =
        || func.all_insts().flat_map(|inst| func.results(inst)).any(|value| is_narrow(func.ty(value)));
    if !(wanted || cx.options.remarks) || !has_narrow() {
        return Changed::Nothing;
    }
    let flow = cx.flow(func);
    let uses = Uses::new(func, &flow);
    let mut plan = Plan { func, flow: &flow, uses: &uses, rules: FxHashMap::default() };
    let sums = sums::find(func, &flow, &uses, is_narrow);
    let mut seeds = Vec::new();
    for sum in &sums {
        let (ty, what) = (func.ty(sum.values[0]).lane(), plan.describe(sum));
        let rule = match cx.options.accumulation {
            Accumulation::Scaled(power) if what == SQUARES && Domain::Real.contains(ty) => Rule::Scale(power),
            _ => Rule::Widen,
        };
        report(cx, func, func.loc(sum.steps[0].0), what, ty, wanted.then_some(rule));
        plan.rules.extend(sum.values.iter().map(|&value| (value, rule)));
        seeds.push((sum.values.clone(), flow.loops[sum.home].header));
    }
    for inst in flow.cfg.rpo().iter().flat_map(|&block| func.insts(block)).copied() {
        if is_narrow_reduction(func, inst) {
            let total = func.result(inst);
            report(cx, func, func.loc(inst), "sum of lanes", func.ty(total), wanted.then_some(Rule::Widen));
            plan.rules.insert(total, Rule::Widen);
            seeds.push((vec![total], func.inst_block(inst)));
        } else if plan.is_sum_in_memory(inst) {
            let (place, ty) = (func.def(func[inst].args[0]), func.ty(func[inst].args[1]));
            if !wanted && matches!(place, ValueDef::Slot(_)) {
                // Under a rule, the slot would have become a value by now.
                report(cx, func, func.loc(inst), "sum", ty, None);
                continue;
            }
            cx.remark(RemarkKind::Warning, func.loc(inst), || {
                format!("this sum accumulates in {ty} in memory, where no rule can widen it: keep it in a variable")
            });
        }
    }
    if !wanted || seeds.is_empty() {
        return Changed::Nothing;
    }
    seeds.into_iter().for_each(|(values, home)| plan.extend(values, home));

    let rules = plan.rules;
    let mut rewriter =
        Rewriter { c: Cursor::new(func, flow.cfg.rpo()[0], Loc::UNKNOWN), rules, safe: FxHashMap::default() };
    rewriter.run(flow.cfg.rpo());
    func.resolve_aliases();
    // The interpreter would report an overflow in a narrow value that nothing uses any more.
    dead_code::run(func, cx).max(Changed::Code)
}

const SQUARES: &str = "sum of squares";

fn report(cx: &mut Context, func: &Function, loc: Loc, what: &str, ty: Type, rule: Option<Rule>) {
    let Some(rule) = rule else {
        return cx.remark(RemarkKind::Warning, loc, || {
            let largest = ty.float_kind().expect("the sum is of floats").max_finite() as f32;
            format!(
                "this {what} accumulates in {ty}, which loses small terms and overflows beyond {largest:?}; \
                 the rule `f32` (--accumulate f32) avoids both"
            )
        });
    };
    let (name, effect) = match rule {
        Rule::Widen => ("f32", format!("accumulates in f32, not in {ty}")),
        Rule::Scale(power) => {
            ("scaled", format!("stays in {ty}, and squares each term times 1/{}", 1 << power))
        }
    };
    let function = cx.symbols[func.symbol].name();
    tracing::info!(target: "hemi::accumulate", rule = name, function, line = loc.line(), "this {what} {effect}");
    cx.remark(RemarkKind::Applied, loc, || format!("rule `{name}`: this {what} {effect}"));
}

/// What a value is converted from, if it only went between f32 and a narrow format.
fn unconverted(func: &Function, value: Value) -> Option<Value> {
    let inst = func.def_inst(value).filter(|&inst| is_f32_conversion(func, inst))?;
    Some(func.resolve(func[inst].args[0]))
}

/// The factors of a term that is a product, perhaps rounded and widened again.
fn factors(func: &Function, term: Value) -> Option<[Value; 2]> {
    let mut forms = std::iter::successors(Some(term), |&value| unconverted(func, value)).take(3);
    forms
        .find_map(|value| func.operands_of(Opcode::FMul, value))
        .map(|pair| pair.map(|factor| func.resolve(factor)))
}

/// Chooses the values that get a safe form.
struct Plan<'a> {
    func: &'a Function,
    flow: &'a Flow,
    uses: &'a Uses,
    rules: FxHashMap<Value, Rule>,
}

impl Plan<'_> {
    fn describe(&self, sum: &Sum) -> &'static str {
        let product = |&(step, index): &(Inst, usize)| match self.func[step].args[..] {
            [a, b, _] => Some([a, b]),
            ref both => factors(self.func, both[1 - index]),
        };
        match sum.steps.iter().map(product).collect::<Option<Vec<_>>>() {
            Some(products) if products.iter().all(|[a, b]| a == b) => SQUARES,
            Some(_) => "dot product",
            None => "sum",
        }
    }

    /// Whether an instruction in a loop stores a sum to the place that it was loaded from in every trip.
    fn is_sum_in_memory(&self, inst: Inst) -> bool {
        let (func, loops) = (self.func, &self.flow.loops);
        let (Opcode::Store, &[address, stored]) = (func[inst].opcode, &func[inst].args[..]) else {
            return false;
        };
        let plain = |value| unconverted(func, value).unwrap_or(value);
        let reloads = |value| func.operands_of(Opcode::Load, plain(value)) == Some([address]);
        is_narrow(func.ty(stored))
            && loops
                .innermost(func.inst_block(inst))
                .is_some_and(|home| loops.is_invariant(home, func, address))
            && func.def_data(plain(stored)).is_some_and(|step| {
                step.args.iter().enumerate().any(|(index, &arg)| adds_to(step, index) && reloads(arg))
            })
    }

    /// Follows a sum out of its loop, for as long as the arithmetic is done once for each sum.
    fn extend(&mut self, mut pending: Vec<Value>, home: Block) {
        use Opcode::*;
        let (func, loops, rule) = (self.func, &self.flow.loops, self.rules[&pending[0]]);
        while let Some(value) = pending.pop() {
            for place in self.uses.of(value) {
                let next = match place {
                    Use::Edge(param)
                        if func.def_block(param).and_then(|block| loops.headed_by(block)).is_none() =>
                    {
                        param
                    }
                    Use::Edge(_) => continue,
                    Use::Operand(inst, index) => {
                        let data = &func[inst];
                        let fits = match (rule, data.opcode) {
                            _ if is_f32_conversion(func, inst) => {
                                rule == Rule::Widen || Domain::Real.contains(func.ty(func.result(inst)))
                            }
                            (Rule::Widen, opcode) => opcode.domain() == Domain::Real && opcode != FCmp,
                            // One scaled operand gives a scaled result. A sum of squares is divided once.
                            (Rule::Scale(_), FDiv | FMul) => {
                                let is_quotient =
                                    func.def_data(value).is_some_and(|def| matches!(def.opcode, FDiv | FMul));
                                (index == 0 || data.opcode == FMul)
                                    && !self.rules.contains_key(&data.args[1 - index])
                                    && !is_quotient
                            }
                            (Rule::Scale(_), _) => false,
                        };
                        let runs_once = loops.innermost(func.inst_block(inst)).is_none_or(|other| {
                            let is_fixed = |arg: &Value| {
                                self.rules.contains_key(arg) || loops.is_invariant(other, func, *arg)
                            };
                            loops.contains(other, home) || data.args.iter().all(is_fixed)
                        });
                        if !(fits && runs_once) {
                            continue;
                        }
                        func.result(inst)
                    }
                };
                if let std::collections::hash_map::Entry::Vacant(entry) = self.rules.entry(next) {
                    entry.insert(rule);
                    pending.push(next);
                }
            }
        }
    }
}

struct Rewriter<'f> {
    c: Cursor<'f>,
    rules: FxHashMap<Value, Rule>,
    /// The safe form of each value that was brought back from one.
    safe: FxHashMap<Value, (Rule, Value)>,
}

impl Rewriter<'_> {
    fn run(&mut self, blocks: &[Block]) {
        let param_rules = |&block: &Block| {
            (block, self.c.func.params(block).iter().map(|param| self.rules.get(param).copied()).collect())
        };
        let param_rules: FxHashMap<Block, Vec<Option<Rule>>> = blocks.iter().map(param_rules).collect();
        for &block in blocks {
            let insts = self.c.func.take_insts(block);
            (self.c.block, self.c.loc) = (block, self.c.func.loc(insts[0]));
            for (param, rule) in self.c.func.take_params(block).into_iter().zip(&param_rules[&block]) {
                match *rule {
                    None => self.c.func.attach_param(block, param),
                    Some(rule) => {
                        let ty = self.safe_type(rule, param);
                        let safe = self.c.func.add_param(block, ty);
                        self.bring_back(rule, param, safe);
                    }
                }
            }
            insts.into_iter().for_each(|inst| self.inst(inst));
            for index in 0..self.c.func.edges(block).len() {
                let mut edge = self.c.func.edges(block)[index].clone();
                for (arg, rule) in edge.args.iter_mut().zip(&param_rules[&edge.target]) {
                    *arg = rule.map_or(*arg, |rule| self.safe_form(rule, self.c.func.resolve(*arg)));
                }
                self.c.func.edges_mut(block)[index] = edge;
            }
        }
    }

    fn safe_type(&self, rule: Rule, value: Value) -> Type {
        if rule == Rule::Widen { self.c.ty(value).with_lane(Type::F32) } else { self.c.ty(value) }
    }

    fn times_two_to(&mut self, value: Value, power: i32) -> Value {
        let kind = self.c.ty(value).float_kind().expect("the value is a float");
        self.c.fmul(value, kind.encode(2f64.powi(power)))
    }

    fn bring_back(&mut self, rule: Rule, old: Value, safe: Value) {
        let saturates = self.c.func.def_data(old).is_some_and(|def| def.opcode == Opcode::FConvertSat);
        let back = match rule {
            Rule::Widen => self.c.convert(
                if saturates { Opcode::FConvertSat } else { Opcode::FConvert },
                safe,
                self.c.ty(old),
            ),
            Rule::Scale(power) => self.times_two_to(safe, 2 * i32::from(power)),
        };
        self.safe.insert(back, (rule, safe));
        self.c.func.replace(old, back);
    }

    /// The safe form of an operand. A term is computed again if its own rounding could overflow.
    fn safe_form(&mut self, rule: Rule, value: Value) -> Value {
        let func = &self.c.func;
        match (self.safe.get(&value), rule, factors(func, value)) {
            (Some(&(own, safe)), ..) if own == rule => safe,
            (_, Rule::Widen, Some([a, b])) => {
                let [a, b] = [a, b].map(|factor| self.c.convert(Opcode::FConvert, factor, Type::F32));
                self.c.fmul(a, b)
            }
            (_, Rule::Widen, None) => {
                match func.def_data(value).map(|def| (def.opcode, def.args.first().copied())) {
                    // A count that is too large for the narrow format is still a good divisor.
                    Some((opcode @ (Opcode::SToF | Opcode::UToF), Some(count))) => {
                        self.c.convert(opcode, count, Type::F32)
                    }
                    _ => self.c.convert(Opcode::FConvert, value, Type::F32),
                }
            }
            (_, Rule::Scale(power), Some([a, b])) if a == b => {
                let scaled = self.times_two_to(a, -i32::from(power));
                let square = self.c.fmul(scaled, scaled);
                self.c.convert(Opcode::FConvert, square, self.c.ty(value))
            }
            (_, Rule::Scale(power), _) => self.times_two_to(value, -2 * i32::from(power)),
        }
    }

    fn inst(&mut self, inst: Inst) {
        self.c.loc = self.c.func.loc(inst);
        self.c.func.resolve_args(inst);
        let result = self.c.func.results(inst).next();
        let Some((result, &rule)) = result.and_then(|result| Some((result, self.rules.get(&result)?))) else {
            return self.c.func.append(self.c.block, inst);
        };
        let mut data: InstData = self.c.func[inst].clone();
        let scaled_operand =
            data.args.iter().position(|arg| self.safe.get(arg).is_some_and(|safe| safe.0 == rule));
        for (index, arg) in data.args.iter_mut().enumerate() {
            *arg = match (rule, data.opcode, index) {
                (_, Opcode::Select, 0) => continue,
                (Rule::Scale(_), Opcode::FMul | Opcode::FDiv, _) if Some(index) != scaled_operand => continue,
                (Rule::Scale(power), Opcode::Fma | Opcode::FMulAdd, 0 | 1) => {
                    self.times_two_to(*arg, -i32::from(power))
                }
                _ => self.safe_form(rule, *arg),
            };
        }
        let ty = self.safe_type(rule, result);
        let safe = match rule {
            Rule::Widen if is_f32_conversion(self.c.func, inst) => data.args[0],
            _ => self.c.value(data, ty),
        };
        self.bring_back(rule, result, safe);
    }
}
