//! Makes addresses 32 bits wide, and with them every `i64` whose upper half nothing reads.
//!
//! The IR computes offsets in `i64`. The low half of a sum, a product or a left shift depends only on the
//! low halves of its operands, so whole chains from a 32-bit index to an access shrink back to `i32`.

use hemi_ir::analysis::Cfg;
use hemi_ir::{
    Cursor, EntityRef, EntitySet, Function, Imm, Inst, InstData, Loc, Opcode, Type, Value, ValueDef,
};

pub(super) fn shorten(func: &mut Function) {
    separate_bitcasts(func);
    shrink(func, true);
}

/// Like [`shorten`], but addresses keep their type. What is added to one is an `i32`.
pub(crate) fn shorten_offsets(func: &mut Function) {
    shrink(func, false);
}

fn shrink(func: &mut Function, addresses_too: bool) {
    let wide = wide_values(func);
    let values = || (0..func.value_capacity()).map(Value::new);
    let shrinks =
        |&value: &Value| func.ty(value) == Type::I64 && !wide.contains(value) && can_shrink(func, value);
    let shortened: Vec<Value> =
        values().filter(|value| addresses_too && func.ty(*value) == Type::PTR || shrinks(value)).collect();
    shortened.into_iter().for_each(|value| func.set_type(value, Type::I32));

    for block in func.blocks().to_vec() {
        let c = &mut Cursor::new(func, block, Loc::UNKNOWN);
        for inst in c.func.take_insts(block) {
            c.loc = c.func.loc(inst);
            c.func.resolve_args(inst);
            shorten_inst(c, inst);
        }
        for index in 0..c.func.edges(block).len() {
            let edge = c.func.edges(block)[index].clone();
            for (position, arg) in edge.args.into_iter().enumerate() {
                if c.ty(c.func.params(edge.target)[position]) == Type::I32 {
                    c.func.edges_mut(block)[index].args[position] = low_half(c, c.func.resolve(arg));
                }
            }
        }
    }
    func.resolve_aliases();
}

/// Leaves addresses only in operations that mean the same on an `i32`, and in extensions and truncations.
fn separate_bitcasts(func: &mut Function) {
    for block in func.blocks().to_vec() {
        let c = &mut Cursor::new(func, block, Loc::UNKNOWN);
        for inst in c.func.take_insts(block) {
            c.loc = c.func.loc(inst);
            let data = c.func[inst].clone();
            let is_address = |c: &Cursor, index: usize| c.ty(data.args[index]) == Type::PTR;
            let widen = |c: &mut Cursor, address| c.convert(Opcode::ZExt, address, Type::I64);
            match (data.opcode, &data.imm) {
                // In memory an address keeps its eight bytes, of which a load needs the first four.
                (Opcode::Store, _) if is_address(c, 1) => c.func[inst].args[1] = widen(c, data.args[1]),
                (Opcode::Bitcast, _) if c.ty(c.func.result(inst)) == Type::PTR => {
                    let bits =
                        if is_address(c, 0) { data.args[0] } else { c.bitcast(data.args[0], Type::I64) };
                    c.func[inst] = InstData::new(Opcode::Trunc, &[bits]);
                }
                (Opcode::Bitcast, _) if is_address(c, 0) => match c.ty(c.func.result(inst)) {
                    Type::I64 => c.func[inst].opcode = Opcode::ZExt,
                    _ => c.func[inst].args[0] = widen(c, data.args[0]),
                },
                (_, Imm::IntCond(cond)) if is_address(c, 0) => {
                    c.func[inst].imm = Imm::IntCond(cond.unsigned())
                }
                _ => {}
            }
            c.func.append(block, inst);
        }
    }
}

/// Whether the low half of an instruction's result follows from the low halves of its operands.
fn keeps_halves_apart(func: &Function, data: &InstData) -> bool {
    use Opcode::*;
    matches!(data.opcode, Add | Sub | Mul | And | Or | Xor | Select | SExt | ZExt)
        || data.opcode == Shl && func.as_bits(data.args[1]).is_some_and(|count| count < 32)
}

/// Whether an instruction reads only the low half of any `i64` operand.
fn reads_low_halves(data: &InstData) -> bool {
    use Opcode::*;
    matches!(data.opcode, PtrAdd | Trunc | MemCopy | MemMove | MemSet)
}

fn can_shrink(func: &Function, value: Value) -> bool {
    match func.def(value) {
        ValueDef::Result(inst) => keeps_halves_apart(func, &func[inst]),
        ValueDef::Param(block) => block != func.entry(),
        _ => false,
    }
}

/// The `i64` values whose upper half is read.
fn wide_values(func: &Function) -> EntitySet<Value> {
    let (cfg, mut wide) = (Cfg::new(func), EntitySet::new());
    let mut positions = hemi_ir::SecondaryMap::<Value, usize>::new();
    for &block in func.blocks() {
        func.params(block).iter().enumerate().for_each(|(position, &param)| positions[param] = position);
    }
    let readers = func.all_insts().map(|inst| &func[inst]);
    let readers = readers.filter(|data| !keeps_halves_apart(func, data) && !reads_low_halves(data));
    let mut pending: Vec<Value> = readers.flat_map(|data| &data.args).copied().collect();
    while let Some(value) = pending.pop() {
        if func.ty(value) != Type::I64 || !can_shrink(func, value) || !wide.insert(value) {
            continue;
        }
        match func.def(value) {
            ValueDef::Param(block) => {
                let edges = cfg.preds(block).iter().map(|pred| &func.edges(pred.block)[pred.edge]);
                pending.extend(edges.map(|edge| edge.args[positions[value]]));
            }
            _ => pending.extend(func.def_data(value).into_iter().flat_map(|data| &data.args)),
        }
    }
    wide
}

fn shorten_inst(c: &mut Cursor, inst: Inst) {
    let data = c.func[inst].clone();
    let gives_word = c.func.results(inst).any(|result| c.ty(result) == Type::I32);
    if reads_low_halves(&data) || gives_word && keeps_halves_apart(c.func, &data) {
        c.func[inst].args = data.args.iter().map(|&arg| low_half(c, arg)).collect();
    }
    let is_resize = matches!(data.opcode, Opcode::SExt | Opcode::ZExt | Opcode::Trunc);
    match c.func[inst].args[..] {
        [word] if is_resize && gives_word && c.ty(word) == Type::I32 => {
            let result = c.func.result(inst);
            if let Some(name) = c.func.value_names.remove(&result) {
                c.func.value_names.entry(word).or_insert(name);
            }
            c.func.replace(result, word);
        }
        _ => c.func.append(c.block, inst),
    }
}

/// An `i64` as an `i32`. Any other value stays as it is.
fn low_half(c: &mut Cursor, value: Value) -> Value {
    if c.ty(value) != Type::I64 {
        return value;
    }
    if let Some(bits) = c.func.as_bits(value) {
        return c.func.constant(Type::I32, bits);
    }
    let extended =
        [Opcode::SExt, Opcode::ZExt].into_iter().find_map(|opcode| c.func.operands_of(opcode, value));
    match extended.map(|[word]| c.func.resolve(word)) {
        Some(word) if c.ty(word) == Type::I32 => word,
        _ => c.convert(Opcode::Trunc, value, Type::I32),
    }
}
