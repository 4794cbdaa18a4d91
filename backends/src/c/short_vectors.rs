//! clang passes a struct of two floats, or of a few halves, as one short vector. Split into lanes, it would
//! take several registers, so here it travels as the float of its size, which takes the same one.

use std::sync::Arc;

use hemi_ir::{Cursor, Function, Imm, Loc, Module, Opcode, Signature, Type, Value};

pub(crate) fn carry_short_vectors(module: &mut Module) {
    if module.triple.as_deref().is_some_and(|triple| !triple.starts_with("wasm32")) {
        module.functions.iter_mut().for_each(carry_in);
    }
}

fn carrier(ty: Type) -> Type {
    match ty.bits() {
        32 if ty.is_vector() && ty.is_float() => Type::F32,
        64 if ty.is_vector() && !ty.is_bool() => Type::F64,
        _ => ty,
    }
}

fn carried(signature: &Signature) -> Signature {
    let mut signature = signature.clone();
    signature.params.iter_mut().chain(&mut signature.results).for_each(|param| param.ty = carrier(param.ty));
    signature
}

/// Makes `old` the vector that `new` carries.
fn receive(c: &mut Cursor, old: Value, new: Value) {
    let vector = c.bitcast(new, c.ty(old));
    c.func.replace(old, vector);
}

fn carry_in(func: &mut Function) {
    func.signature = carried(&func.signature);
    for block in func.blocks().to_vec() {
        let insts = func.take_insts(block);
        let c = &mut Cursor::new(func, block, Loc::UNKNOWN);
        if block == c.func.entry() {
            for old in c.func.take_params(block) {
                match carrier(c.ty(old)) {
                    ty if ty == c.ty(old) => c.func.attach_param(block, old),
                    ty => {
                        let new = c.func.add_param(block, ty);
                        receive(c, old, new);
                    }
                }
            }
        }
        for inst in insts {
            let mut data = c.func[inst].clone();
            c.loc = c.func.loc(inst);
            if matches!(data.opcode, Opcode::Call | Opcode::Return) {
                data.args.iter_mut().for_each(|arg| *arg = c.bitcast(*arg, carrier(c.ty(*arg))));
            }
            match &data.imm {
                Imm::Signature(signature) if carried(signature) != **signature => {
                    let new = c.call(data.args[0], Arc::new(carried(signature)), &data.args[1..]);
                    c.func[new].flags = data.flags;
                    c.func.results(inst).zip(c.func.results(new)).for_each(|(old, new)| receive(c, old, new));
                }
                _ => {
                    c.func[inst] = data;
                    c.func.append(block, inst);
                }
            }
        }
    }
    func.resolve_aliases();
}
