//! Calls that return twice, such as `setjmp`.
//!
//! The second return finds the preserved registers as they were, but a spill slot may have been
//! given to another value since. So in a function with such a call, each value that could be live
//! across it gets a slot of its own, and every use reads it from there.

use hemi_ir::{
    Access, Align, Cursor, Flags, Function, Inst, IntCond, Loc, Opcode, SecondaryMap, Type, Value,
};

fn returns_twice(func: &Function, inst: Inst) -> bool {
    func[inst].flags.contains(Flags::RETURNS_TWICE)
}

pub(super) fn has_such_call(func: &Function) -> bool {
    func.all_insts().any(|inst| returns_twice(func, inst))
}

/// The value that is kept for `value`. A `splat` is made again, since a shift may be legal only
/// with one in sight.
fn source(func: &Function, value: Value) -> Value {
    func.operands_of(Opcode::Splat, value).map_or(value, |[scalar]| scalar)
}

struct Homes(SecondaryMap<Value, Option<Value>>);

impl Homes {
    fn access() -> Access {
        let mut access = Access::aligned(Align::ONE);
        access.volatile = true;
        access
    }

    fn save(&self, at: &mut Cursor, value: Value) {
        if let Some(home) = self.0[value] {
            let stored =
                if at.ty(value).is_bool() { at.convert(Opcode::ZExt, value, Type::I8) } else { value };
            at.store(home, stored, Homes::access());
        }
    }

    fn restore(&self, at: &mut Cursor, value: Value) -> Value {
        let kept = source(at.func, value);
        let Some(home) = self.0[kept] else { return value };
        let ty = at.ty(kept);
        let loaded = at.load(if ty.is_bool() { Type::I8 } else { ty }, home, Homes::access());
        match (ty.is_bool(), kept == value) {
            (true, _) => at.icmp(IntCond::Ne, loaded, 0),
            (_, true) => loaded,
            _ => at.splat(loaded, at.ty(value).lanes()),
        }
    }
}

/// The function with its values in slots.
pub(super) fn with_values_in_slots(original: &Function) -> Function {
    let mut func = original.clone();
    let mut homes = Homes(SecondaryMap::new());
    for &block in original.blocks() {
        let interrupted = original.insts(block).iter().any(|&inst| returns_twice(original, inst));
        for value in original.uses(block).map(|value| source(original, value)) {
            if original.def_block(value).is_some_and(|home| interrupted || home != block)
                && homes.0[value].is_none()
            {
                homes.0[value] = Some(func.create_slot(original.ty(value).bytes(), Align::ONE));
            }
        }
    }
    for &block in original.blocks() {
        // A constant is kept in a register across a call that rarely runs.
        func.set_cold(block, false);
        let insts = func.take_insts(block);
        let at = &mut Cursor::new(&mut func, block, Loc::UNKNOWN);
        original.params(block).iter().for_each(|&param| homes.save(at, param));
        for inst in insts {
            at.loc = original.loc(inst);
            at.func[inst].args = original[inst].args.iter().map(|&arg| homes.restore(at, arg)).collect();
            at.func.append(block, inst);
            original.results(inst).for_each(|result| homes.save(at, result));
        }
        for (index, edge) in original.edges(block).iter().enumerate() {
            at.func.edges_mut(block)[index].args =
                edge.args.iter().map(|&arg| homes.restore(at, arg)).collect();
        }
    }
    func
}
