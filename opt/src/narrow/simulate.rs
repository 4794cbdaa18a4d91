//! Makes an f32 program compute as if in a narrow format.
//!
//! Memory, calls and moves keep their f32 types and bits. Each operation narrows its operands,
//! rounds its result once, and widens that again:
//!
//! ```text
//! %z = fmul %x, %y     =>     %a: f16 = fconvert %x
//!                             %b: f16 = fconvert %y
//!                             %c = fmul %a, %b
//!                             %z: f32 = fconvert %c
//! ```

use hemi_ir::{Cursor, Domain, Flags, Form, Function, Imm, Inst, InstData, Opcode, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::sums::{self, Use, Uses};
use super::{Simulation, SimulationMode};
use crate::RemarkKind;
use crate::context::{Changed, Context};
use crate::scalar::{dead_code, promote};

pub(crate) fn run(func: &mut Function, cx: &mut Context) -> Changed {
    let Some(Simulation { format, mode }) = cx.options.simulation else { return Changed::Nothing };
    // Sums are found only in values. No pass that folds f32 arithmetic may run yet.
    for pass in [dead_code::run, promote::run] {
        let changed = pass(func, cx);
        func.resolve_aliases();
        cx.note(changed);
    }
    let flow = cx.flow(func);
    let mut totals = FxHashSet::default();
    if mode == SimulationMode::Storage {
        let uses = Uses::new(func, &flow);
        let mut pending = Vec::new();
        for sum in sums::find(func, &flow, &uses, |lane| lane == Type::F32) {
            cx.remark(RemarkKind::Applied, func.loc(sum.steps[0].0), || "this sum accumulates in f32".into());
            pending.extend(sum.values);
        }
        // A total may reach its user through the parameters of later blocks.
        while let Some(value) = pending.pop() {
            if totals.insert(value) {
                pending.extend(uses.of(value).filter_map(|place| match place {
                    Use::Edge(param) if flow.loops.headed_by(func.def_block(param)?).is_none() => Some(param),
                    _ => None,
                }));
            }
        }
    }
    let c = Cursor::new(func, flow.cfg.rpo()[0], Default::default());
    let mut rounder = Rounder { c, narrow: Type::float(format), mode, totals, rounded: FxHashMap::default() };
    for &block in flow.cfg.rpo() {
        for inst in rounder.c.func.take_insts(block) {
            (rounder.c.block, rounder.c.loc) = (block, rounder.c.func.loc(inst));
            rounder.inst(inst);
        }
    }
    Changed::Code
}

struct Rounder<'f> {
    c: Cursor<'f>,
    narrow: Type,
    mode: SimulationMode,
    /// The values that carry a sum in f32.
    totals: FxHashSet<Value>,
    /// For each f32 that is known to be rounded, its narrow form.
    rounded: FxHashMap<Value, Value>,
}

impl Rounder<'_> {
    fn is_single(&self, value: Value) -> bool {
        self.c.ty(value).lane() == Type::F32
    }

    fn has_arithmetic(&self) -> bool {
        Domain::Real.contains(self.narrow)
    }

    /// Converts to the narrow format. Those without arithmetic saturate, as hardware for them does.
    fn narrowed(&mut self, opcode: Opcode, value: Value) -> Value {
        if let Some(&narrow) = self.rounded.get(&value) {
            return narrow;
        }
        let opcode = match opcode {
            _ if self.has_arithmetic() => opcode,
            Opcode::SToF | Opcode::SToFSat => Opcode::SToFSat,
            Opcode::UToF | Opcode::UToFSat => Opcode::UToFSat,
            _ => Opcode::FConvertSat,
        };
        self.c.convert(opcode, value, self.narrow)
    }

    fn widened(&mut self, narrow: Value) -> Value {
        let single = self.c.convert(Opcode::FConvert, narrow, Type::F32);
        self.rounded.insert(single, narrow);
        single
    }

    fn round(&mut self, value: Value) -> Value {
        if self.rounded.contains_key(&value) {
            return value;
        }
        let narrow = self.narrowed(Opcode::FConvert, value);
        self.widened(narrow)
    }

    fn arithmetic(&mut self, opcode: Opcode, args: &[Value]) -> Value {
        if opcode == Opcode::FMulAdd {
            let product = self.arithmetic(Opcode::FMul, &args[..2]);
            return self.arithmetic(Opcode::FAdd, &[product, args[2]]);
        }
        // A total is used whole, so that a mean is right even if its sum does not fit.
        let is_direct = self.has_arithmetic() && !args.iter().any(|arg| self.totals.contains(arg));
        let mut operands = Vec::new();
        for &arg in args {
            let arg = if self.totals.contains(&arg) { arg } else { self.narrowed(Opcode::FConvert, arg) };
            operands.push(if is_direct { arg } else { self.c.convert(Opcode::FConvert, arg, Type::F64) });
        }
        let result = self.c.op(opcode, Flags::NONE, &operands);
        let narrow = self.narrowed(Opcode::FConvert, result);
        self.widened(narrow)
    }

    fn reduce(&mut self, step: Opcode, flags: Flags, vector: Value) -> Value {
        let vector = self.round(vector);
        if self.mode == SimulationMode::Storage {
            let total = self.c.reduce(step, flags, vector);
            self.totals.insert(total);
            return total;
        }
        let mut lanes: Vec<Value> =
            (0..self.c.ty(vector).lanes()).map(|lane| self.c.extract(vector, lane)).collect();
        while lanes.len() > 1 {
            for (index, other) in lanes.split_off(lanes.len().div_ceil(2)).into_iter().enumerate() {
                lanes[index] = self.arithmetic(step, &[lanes[index], other]);
            }
        }
        lanes[0]
    }

    fn inst(&mut self, inst: Inst) {
        self.c.func.resolve_args(inst);
        // What holds in f32, such as that nothing is infinite, need not hold in the narrow format.
        self.c.func[inst].flags -= Flags::NO_NAN | Flags::NO_INF | Flags::CONTRACT;
        let (data, result) = (self.c.func[inst].clone(), self.c.func.results(inst).next());
        let computes = data.opcode.domain() == Domain::Real;
        let Some(result) = result.filter(|&result| self.is_single(result) && data.opcode != Opcode::Call)
        else {
            return self.keep(inst, computes || matches!(data.opcode.form(), Form::Convert(_) | Form::Test));
        };
        let new = match (data.opcode.form(), &data.imm) {
            _ if self.totals.contains(&result) => return self.step(inst),
            (_, &Imm::Reduce(step)) => self.reduce(step, data.flags, data.args[0]),
            (Form::Convert(_), _) => {
                let narrow = self.narrowed(data.opcode, data.args[0]);
                self.widened(narrow)
            }
            _ if computes => self.arithmetic(data.opcode, &data.args),
            _ => return self.keep(inst, false),
        };
        self.c.func.replace(result, new);
    }

    /// A step of a sum stays in f32. Only its terms are rounded.
    fn step(&mut self, inst: Inst) {
        for (index, arg) in self.c.func[inst].args.clone().into_iter().enumerate() {
            if self.is_single(arg) && !self.totals.contains(&arg) {
                self.c.func[inst].args[index] = self.round(arg);
            }
        }
        self.c.func.append(self.c.block, inst);
    }

    /// Keeps an instruction. It gets totals rounded, and all other f32 operands too if it `inspects` them.
    fn keep(&mut self, inst: Inst, inspects: bool) {
        let mut data: InstData = self.c.func[inst].clone();
        for arg in &mut data.args {
            if self.is_single(*arg) && (inspects || self.totals.contains(arg)) {
                *arg = self.round(*arg);
            }
        }
        // A callee such as `expf` is an operation too.
        let results: Vec<Value> = self.c.func.results(inst).collect();
        if data.opcode == Opcode::Call && results.iter().any(|&result| self.is_single(result)) {
            let types: Vec<Type> = results.iter().map(|&result| self.c.ty(result)).collect();
            let call = self.c.func.append_new(self.c.block, data, types, self.c.loc);
            for (old, new) in results.into_iter().zip(self.c.func.results(call)) {
                let new = if self.is_single(new) { self.round(new) } else { new };
                self.c.func.replace(old, new);
            }
        } else {
            self.c.func[inst] = data;
            self.c.func.append(self.c.block, inst);
        }
    }
}
