//! Gives the pointers of a 32-bit target their four bytes.
//!
//! A `ptr` is 64 bits wide everywhere, and holds such an address with zeros above it. So a function is read
//! as for any target, and then its accesses of pointers become accesses of `i32`. A slot that only ever holds
//! one pointer is widened instead, which keeps plain what the pointer derives from.

use hemi_ir::{
    Align, Cursor, EntitySet, Flags, Function, Imm, Inst, InstData, Loc, Opcode, Slot, SlotData, Type, Value,
    ValueDef,
};

pub fn shorten(func: &mut Function) {
    let widened = widen_slots(func);
    for block in func.blocks().to_vec() {
        for inst in func.take_insts(block) {
            let c = &mut Cursor::new(func, block, Loc::UNKNOWN);
            c.loc = c.func.loc(inst);
            match c.func[inst].args.first().map(|&address| c.func.def(address)) {
                Some(ValueDef::Slot(slot)) if widened.contains(slot) => c.func.append(block, inst),
                _ => rewrite(c, inst),
            }
        }
    }
    func.resolve_aliases();
}

fn accessed_type(func: &Function, inst: Inst) -> Option<Type> {
    use Opcode::*;
    match func[inst].opcode {
        Load | MaskedLoad | AtomicLoad => Some(func.ty(func.result(inst))),
        Store | MaskedStore | AtomicStore | CompareSwap => Some(func.ty(func[inst].args[1])),
        _ => None,
    }
}

fn widen_slots(func: &mut Function) -> EntitySet<Slot> {
    let mut other_uses = EntitySet::new();
    let slot_of = |&value: &Value| if let ValueDef::Slot(slot) = func.def(value) { Some(slot) } else { None };
    for inst in func.all_insts() {
        let is_whole = func[inst].access().is_some() && accessed_type(func, inst) == Some(Type::PTR);
        other_uses.extend(func[inst].args.iter().skip(is_whole.into()).filter_map(slot_of));
    }
    let edges = func.blocks().iter().flat_map(|&block| func.edges(block));
    other_uses.extend(edges.flat_map(|edge| &edge.args).filter_map(slot_of));
    let mut widened = EntitySet::new();
    for (slot, data) in
        func.slots.iter_mut().filter(|(slot, data)| data.size == 4 && !other_uses.contains(*slot))
    {
        *data = SlotData { size: Type::PTR.bytes(), align: data.align.max(Align::of_lane(Type::PTR)) };
        widened.insert(slot);
    }
    widened
}

fn word(c: &mut Cursor, pointer: Value, flags: Flags) -> Value {
    let bits = c.bitcast(pointer, c.ty(pointer).as_int());
    c.value(InstData::new(Opcode::Trunc, &[bits]).with_flags(flags), c.ty(pointer).with_lane(Type::I32))
}

fn pointer(c: &mut Cursor, word: Value) -> Value {
    let bits = c.convert(Opcode::ZExt, word, Type::I64);
    c.bitcast(bits, c.ty(word).with_lane(Type::PTR))
}

/// Whether a sum may pass the end of the 32 bits. Constant addresses within data lose their flag, and do not.
fn may_wrap(func: &Function, sum: &InstData) -> bool {
    let is_near = func.as_bits(sum.args[1]).is_some_and(|offset| offset < 1 << 31);
    !(sum.flags.contains(Flags::INBOUNDS) || is_near && matches!(func.def(sum.args[0]), ValueDef::Symbol(_)))
}

fn rewrite(c: &mut Cursor, inst: Inst) {
    let mut data = c.func[inst].clone();
    let new = match accessed_type(c.func, inst) {
        Some(ty) if ty.is_ptr() => {
            for arg in &mut data.args[1..] {
                *arg = if c.ty(*arg).is_ptr() { word(c, *arg, Flags::NUW) } else { *arg };
            }
            if c.func.results(inst).len() == 0 {
                c.effect(data);
                return;
            }
            c.value(data, ty.with_lane(Type::I32))
        }
        _ if data.opcode == Opcode::PtrAdd && may_wrap(c.func, &data) => {
            let sum = c.value(data.clone(), c.ty(data.args[0]));
            word(c, sum, Flags::NONE)
        }
        _ => {
            if let Imm::IntCond(cond) = data.imm
                && cond.is_signed()
                && c.ty(data.args[0]).is_ptr()
            {
                c.func[inst].args = data.args.iter().map(|&arg| word(c, arg, Flags::NUW)).collect();
            }
            return c.func.append(c.block, inst);
        }
    };
    let new = pointer(c, new);
    c.func.replace(c.func.result(inst), new);
}
