//! Writes the body of a function: its statements, their operands, calls and accesses.

use hemi_ir::{Cursor, Extension, Flags, Function, Imm, Inst, Loc, Opcode, Param, Type, Value, ValueDef};
use wasm_encoder::{Encode, Ieee32, Ieee64, InstructionSink, MemArg, MemArgTarget, ValType};

use super::linker::{Linker, Piece, value_type};
use super::locals::Locals;
use super::{scalar, vector};
use crate::linear::is_zero_extended;
use crate::structured::{Step, Trees, signature_of, structure};

/// What the JavaScript API of WebAssembly allows a function.
const MOST_LOCALS: u32 = 50_000;
const MOST_PARAMS_OR_RESULTS: usize = 1000;
const MOST_BYTES: usize = 7_654_321;
/// It bounds the recursion.
const DEEPEST_EXPRESSION: u8 = 48;
/// No object lies below this address, so the base of an access at a smaller offset has not wrapped.
const LOWEST_OBJECT: u128 = 1024;

pub(super) struct Emitter<'a, 'l> {
    pub func: &'a Function,
    pub trees: &'a Trees,
    pub locals: Locals,
    linker: &'a mut Linker<'l>,
    out: Piece,
}

/// Rewrites operands, so that an instruction finds what it absorbs in its own expression.
pub(super) fn expose_patterns(func: &mut Function) {
    use Opcode::*;
    for block in func.blocks().to_vec() {
        let c = &mut Cursor::new(func, block, Loc::UNKNOWN);
        for inst in c.func.take_insts(block) {
            let data = c.func[inst].clone();
            match (data.opcode, &data.imm) {
                (Load | Store, _) if constant_offset(c.func, data.args[0]).is_some() => {
                    let sum = c.func.def_data(data.args[0]).expect("the address is a sum").clone();
                    c.func[inst].args[0] = c.value(sum, Type::I32);
                }
                // A vector is shifted by a scalar.
                (Shl | LShr | AShr, _) => {
                    c.func[inst].args[1] =
                        c.func.operands_of(Splat, data.args[1]).map_or(data.args[1], |[count]| count);
                }
                (_, Imm::Shuffle(indices)) if data.args[0] == data.args[1] => {
                    let ty = c.ty(data.args[0]);
                    let indices = indices.iter().map(|index| index % ty.lanes() as u16).collect::<Vec<_>>();
                    c.func[inst].args[1] = c.func.undef(ty);
                    c.func[inst].imm = Imm::Shuffle(indices.into());
                }
                _ => {}
            }
            c.func.append(block, inst);
        }
    }
}

/// An address as a base and an offset that an access can add. That sum does not wrap, unlike the IR's.
fn constant_offset(func: &Function, address: Value) -> Option<(Value, u64)> {
    let sum = func.def_data(address).filter(|data| data.opcode == Opcode::PtrAdd)?;
    let is_within =
        sum.flags.contains(Flags::INBOUNDS) || matches!(func.def(sum.args[0]), ValueDef::Symbol(_));
    let limit = if is_within { 1 << 31 } else { LOWEST_OBJECT };
    Some((sum.args[0], func.as_bits(sum.args[1]).filter(|&offset| offset < limit)? as u64))
}

pub(super) fn write(func: &Function, linker: &mut Linker) -> Result<Piece, String> {
    let repeats = |inst| {
        func[inst].opcode == Opcode::Switch
            || scalar::repeats_operands(&func[inst])
            || vector::repeats_operands(func, inst)
    };
    let (trees, steps) = (&Trees::new(func, DEEPEST_EXPRESSION, repeats), structure(func, |_| true));
    let locals = Locals::new(func, trees, &steps);
    let count = locals.choice + locals.counts.iter().map(|(count, _)| count).sum::<u32>();
    let widest = func.signature.params.len().max(func.signature.results.len());
    if count > MOST_LOCALS || widest > MOST_PARAMS_OR_RESULTS {
        return Err(format!(
            "the function needs {count} locals and {widest} parameters or results, and WebAssembly's engines allow \
             {MOST_LOCALS} and {MOST_PARAMS_OR_RESULTS}"
        ));
    }
    let mut out = Piece::default();
    let groups = || locals.counts.iter().filter(|(count, _)| *count > 0);
    groups().count().encode(&mut out.bytes);
    for (count, ty) in groups() {
        count.encode(&mut out.bytes);
        ty.encode(&mut out.bytes);
    }
    let mut emitter = Emitter { func, trees, locals, linker, out };
    emitter.steps(&steps);
    if !matches!(steps.last(), Some(Step::Leave(_))) {
        emitter.code().unreachable();
    }
    emitter.code().end();
    match emitter.out.bytes.len() {
        ..=MOST_BYTES => Ok(emitter.out),
        bytes => {
            Err(format!("the function takes {bytes} bytes, and WebAssembly's engines allow {MOST_BYTES}"))
        }
    }
}

impl Emitter<'_, '_> {
    pub fn code(&mut self) -> InstructionSink<'_> {
        InstructionSink::new(&mut self.out.bytes)
    }

    /// The instruction that is written in place of a value, if it has this opcode.
    pub fn nested(&self, opcode: Opcode, value: Value) -> Option<Inst> {
        self.trees.nested(self.func, value).filter(|&inst| self.func[inst].opcode == opcode)
    }

    pub fn statement(&mut self, inst: Inst) {
        self.inst(inst);
        let results: hemi_ir::Values = self.func.results(inst).collect();
        results.into_iter().rev().for_each(|result| self.pop(result));
    }

    pub fn pop(&mut self, variable: Value) {
        let (local, is_used) = (self.locals.indices[variable], self.trees.is_used(variable));
        let mut code = self.code();
        _ = if is_used { code.local_set(local) } else { code.drop() };
    }

    pub fn push(&mut self, value: Value) {
        let (func, ty) = (self.func, self.func.ty(value));
        match (self.trees.nested(func, value), func.def(value), func.as_constant(value)) {
            (Some(inst), ..) => self.inst(inst),
            (_, ValueDef::Symbol(symbol), _) => self.linker.push_address(&mut self.out, symbol),
            (_, ValueDef::Undef, _) => self.push_bits(ty, 0),
            (.., Some(constant)) => {
                let lanes = (0..ty.lanes()).rev().map(|lane| constant.lane(lane));
                self.push_bits(ty, lanes.fold(0, |bits, lane| bits << ty.lane_bits() | lane));
            }
            _ => {
                let local = self.locals.indices[value];
                self.code().local_get(local);
            }
        }
    }

    pub fn push_all(&mut self, values: &[Value]) {
        values.iter().for_each(|&value| self.push(value));
    }

    pub fn push_bits(&mut self, ty: Type, bits: u128) {
        let mut code = self.code();
        match value_type(ty) {
            ValType::I32 => code.i32_const(bits as i32),
            ValType::I64 => code.i64_const(bits as i64),
            ValType::F32 => code.f32_const(Ieee32::new(bits as u32)),
            ValType::F64 => code.f64_const(Ieee64::new(bits as u64)),
            _ => code.v128_const(bits as i128),
        };
    }

    /// Pushes a value so that, if it has under 32 bits, the rest are zeros or copies of its sign.
    pub fn push_extended(&mut self, value: Value, signed: bool) {
        let ty = self.func.ty(value);
        if ty.bits() >= 32 || ty.is_vector() || !signed && is_zero_extended(self.func, value) {
            return self.push(value);
        }
        if let Some(number) = self.func.as_signed(value) {
            return self.push_bits(ty, number as u128);
        }
        if let Some(load) = self.nested(Opcode::Load, value) {
            let place = self.push_place(load);
            let mut code = self.code();
            _ = if ty.bits() == 8 { code.i32_load8_s(place) } else { code.i32_load16_s(place) };
            return;
        }
        self.push(value);
        let mut code = self.code();
        match (ty.bits(), signed) {
            (_, false) => code.i32_const(ty.lane_ones() as i32).i32_and(),
            (1, _) => code.i32_const(-1).i32_mul(),
            (8, _) => code.i32_extend8_s(),
            _ => code.i32_extend16_s(),
        };
    }

    /// Pushes arguments or results. A small one has no stray bits, so JavaScript may take it as it is.
    pub fn push_passed(&mut self, values: &[Value], params: &[Param]) {
        for (&value, param) in values.iter().zip(params) {
            self.push_extended(value, param.extension == Extension::Sign && param.ty != Type::BOOL);
        }
    }

    /// Pushes the base of an access's address, and gives the rest.
    pub fn push_place(&mut self, access: Inst) -> MemArg {
        let (func, data) = (self.func, &self.func[access]);
        let address = data.args[0];
        let split = self.nested(Opcode::PtrAdd, address).and_then(|_| constant_offset(func, address));
        let (base, offset) = split.unwrap_or((address, 0));
        self.push(base);
        let bytes = func.ty(data.args.get(1).copied().unwrap_or_else(|| func.result(access))).bytes();
        let align = data.access().map_or(1, |access| access.align.bytes()).min(bytes.into());
        MemArg { offset, align: align.ilog2(), target: MemArgTarget::Memory(0), ordering: None }
    }

    /// Pushes the results of an instruction.
    fn inst(&mut self, inst: Inst) {
        use Opcode::*;
        let (func, data) = (self.func, &self.func[inst]);
        match data.opcode {
            Call => self.call(inst),
            Load => self.load(inst),
            Store => self.store(inst),
            MemCopy | MemMove | MemSet => {
                self.push_all(&data.args);
                let mut code = self.code();
                _ = if data.opcode == MemSet { code.memory_fill(0) } else { code.memory_copy(0, 0) };
            }
            StackSave | StackRestore => {
                self.push_all(&data.args);
                self.linker.access_stack_pointer(&mut self.out, data.opcode == StackRestore);
            }
            Select if !func.ty(data.args[0]).is_vector() => {
                self.push_all(&[data.args[1], data.args[2], data.args[0]]);
                self.code().select();
            }
            _ if func.ty(data.args[0]).is_vector() || func.ty(func.result(inst)).is_vector() => {
                self.vector(inst)
            }
            _ => self.scalar(inst),
        }
    }

    fn call(&mut self, inst: Inst) {
        let (data, signature) = (&self.func[inst], signature_of(self.func, inst));
        let is_tail = data.flags.contains(Flags::TAIL);
        self.push_passed(&data.args[1..], &signature.params);
        if let ValueDef::Symbol(callee) = self.func.def(data.args[0]) {
            return self.linker.call(&mut self.out, callee, signature, is_tail);
        }
        self.push(data.args[0]);
        self.linker.call_indirect(&mut self.out, signature, is_tail);
    }

    fn load(&mut self, inst: Inst) {
        let (ty, place) = (self.func.ty(self.func.result(inst)), self.push_place(inst));
        let mut code = self.code();
        match (value_type(ty), ty.bits()) {
            (ValType::I32, 8) => code.i32_load8_u(place),
            (ValType::I32, 16) => code.i32_load16_u(place),
            (ValType::I32, _) => code.i32_load(place),
            (ValType::I64, _) => code.i64_load(place),
            (ValType::F32, _) => code.f32_load(place),
            (ValType::F64, _) => code.f64_load(place),
            (_, 16) => code.v128_load16_splat(place),
            (_, 32) => code.v128_load32_zero(place),
            (_, 64) => code.v128_load64_zero(place),
            _ => code.v128_load(place),
        };
    }

    fn store(&mut self, inst: Inst) {
        let (value, place) = (self.func[inst].args[1], self.push_place(inst));
        let ty = self.func.ty(value);
        self.push(value);
        let mut code = self.code();
        match (value_type(ty), ty.bits()) {
            (ValType::I32, 8) => code.i32_store8(place),
            (ValType::I32, 16) => code.i32_store16(place),
            (ValType::I32, _) => code.i32_store(place),
            (ValType::I64, _) => code.i64_store(place),
            (ValType::F32, _) => code.f32_store(place),
            (ValType::F64, _) => code.f64_store(place),
            (_, 16) => code.v128_store16_lane(place, 0),
            (_, 32) => code.v128_store32_lane(place, 0),
            (_, 64) => code.v128_store64_lane(place, 0),
            _ => code.v128_store(place),
        };
    }
}
