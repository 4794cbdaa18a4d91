//! Puts slots and copied arguments on the stack in memory, as WebAssembly's C ABI does, and makes plain
//! accesses of atomic ones.
//!
//! A variadic function takes one more parameter: the address of its variable arguments, each aligned to its
//! size and to four bytes. A `va_list` is such an address.

use std::sync::Arc;

use hemi_ir::{
    Access, Align, Cursor, Extension, Flags, Function, Imm, Inst, InstData, IntCond, Loc, Opcode, Param,
    Passing, SecondaryMap, Signature, Slot, SlotData, Symbols, Type, Value, ValueDef,
};

use crate::Error;
use crate::structured::{ends_in_tail_call, refusal, signature_of, terminator};

const STACK_ALIGN: Align = Align::of_lane(Type::I128);
const LARGEST_FRAME: u64 = 1 << 30;

pub(super) fn lower(func: &mut Function, symbols: &Symbols) -> Result<(), Error> {
    for inst in func.all_insts() {
        if func[inst].flags.contains(Flags::RETURNS_TWICE) {
            return Err(refusal(
                func,
                symbols,
                inst,
                "a call cannot return twice in WebAssembly or JavaScript",
            ));
        }
        if func[inst].flags.contains(Flags::TAIL) && signature_of(func, inst).fixed_params.is_some() {
            return Err(refusal(
                func,
                symbols,
                inst,
                "a tail call cannot put variable arguments on the stack",
            ));
        }
    }
    let received = func.signature.fixed_params.map(|_| func.add_param(func.entry(), Type::PTR));
    func.signature = fixed(&func.signature);
    let mut lowering = Lowering { received, passed: None, grows: false };
    for block in func.blocks().to_vec() {
        for inst in func.take_insts(block) {
            func.resolve_args(inst);
            let c = &mut Cursor::new(func, block, Loc::UNKNOWN);
            c.loc = c.func.loc(inst);
            lowering.inst(c, inst);
        }
    }
    func.resolve_aliases();
    make_frame(func, lowering.grows)
}

/// The signature with an address in place of any variable arguments.
pub(crate) fn fixed(signature: &Signature) -> Signature {
    let mut signature = signature.clone();
    if let Some(count) = signature.fixed_params.take() {
        signature.params.truncate(count);
        signature.params.push(Type::PTR.into());
    }
    signature
}

struct Lowering {
    /// The address of the function's own variable arguments.
    received: Option<Value>,
    /// The slot that all of its calls pass theirs in.
    passed: Option<Slot>,
    /// Whether it moves the stack pointer itself.
    grows: bool,
}

impl Lowering {
    fn inst(&mut self, c: &mut Cursor, inst: Inst) {
        use Opcode::*;
        let data = c.func[inst].clone();
        let old = |c: &mut Cursor| {
            let ty = c.ty(c.func.result(inst));
            c.load(ty, data.args[0], Access::of(ty))
        };
        let store = |c: &mut Cursor, value| _ = c.store(data.args[0], value, Access::of(c.ty(value)));
        let result = match (data.opcode, &data.imm) {
            (Prefetch | Fence, _) => return,
            (ThreadLocal, _) => data.args[0],
            (AtomicLoad, _) => old(c),
            (AtomicStore, _) => return store(c, data.args[1]),
            (_, &Imm::Atomic(update, _)) => {
                let (old, operand) = (old(c), data.args[1]);
                let new = update.opcode().map_or(operand, |opcode| c.binary(opcode, old, operand));
                store(c, new);
                old
            }
            (CompareSwap, _) => {
                let old = old(c);
                let expected = c.icmp(IntCond::Eq, old, data.args[1]);
                let new = c.select(expected, data.args[2], old);
                store(c, new);
                old
            }
            (VaStart, _) => {
                let address = as_word(c, self.received.expect("the function is variadic"), Extension::None);
                return store(c, address);
            }
            (_, &Imm::Align(align)) => {
                self.grows = true;
                let top = stack_pointer(c);
                grow(c, top, data.args[0], align.max(STACK_ALIGN))
            }
            (opcode, _) => {
                if opcode == Call {
                    self.call(c, inst);
                }
                return c.func.append(c.block, inst);
            }
        };
        c.func.replace(c.func.result(inst), result);
    }

    fn call(&mut self, c: &mut Cursor, inst: Inst) {
        let Imm::Signature(signature) = c.func[inst].imm.clone() else {
            unreachable!("a call has a signature")
        };
        for (index, param) in signature.params.iter().enumerate() {
            if let Passing::ByValue { size, align } = param.passing {
                let copy = c.func.create_slot(size, align);
                let args = [copy, c.func[inst].args[1 + index], c.func.int(Type::I64, size.into())];
                c.effect(
                    InstData::new(Opcode::MemCopy, &args).with_imm(Imm::Access(Access::aligned(Align::ONE))),
                );
                c.func[inst].args[1 + index] = copy;
            }
        }
        let Some(count) = signature.fixed_params else { return };
        let slot =
            *self.passed.get_or_insert_with(|| c.func.slots.push(SlotData { size: 0, align: STACK_ALIGN }));
        let (area, mut size) = (c.func.slot_address(slot), 0u32);
        let rest: Vec<Value> = c.func[inst].args.drain(1 + count..).collect();
        for (value, &Param { extension, passing, .. }) in rest.into_iter().zip(&signature.params[count..]) {
            let value = as_word(c, value, extension);
            let bytes = c.ty(value).bytes();
            size = size.next_multiple_of(if passing == Passing::LowHalf { 16 } else { bytes.max(4) });
            let address = c.ptradd(area, size);
            c.store(address, value, Access::of(c.ty(value)));
            size += bytes;
        }
        c.func.slots[slot].size = c.func.slots[slot].size.max(size);
        c.func[inst].args.push(area);
        c.func[inst].imm = Imm::Signature(Arc::new(fixed(&signature)));
    }
}

/// An address or a small integer as an `i32`. Any other value stays as it is.
fn as_word(c: &mut Cursor, value: Value, extension: Extension) -> Value {
    match c.ty(value) {
        Type::PTR => {
            let bits = c.bitcast(value, Type::I64);
            c.convert(Opcode::Trunc, bits, Type::I32)
        }
        Type::BOOL | Type::I8 | Type::I16 => c.convert(
            if extension == Extension::Sign { Opcode::SExt } else { Opcode::ZExt },
            value,
            Type::I32,
        ),
        _ => value,
    }
}

fn stack_pointer(c: &mut Cursor) -> Value {
    c.value(InstData::new(Opcode::StackSave, &[]), Type::PTR)
}

/// Moves the stack pointer to `bytes` below `top`, and gives it.
fn grow(c: &mut Cursor, top: Value, bytes: Value, align: Align) -> Value {
    let top = c.bitcast(top, Type::I64);
    let mut bottom = c.sub(top, bytes);
    if align > STACK_ALIGN
        || c.func.as_bits(bytes).is_none_or(|bytes| !(bytes as u64).is_multiple_of(STACK_ALIGN.bytes()))
    {
        bottom = c.and(bottom, align.bytes().wrapping_neg());
    }
    let bottom = c.bitcast(bottom, Type::PTR);
    c.effect(InstData::new(Opcode::StackRestore, &[bottom]));
    bottom
}

/// Opens the frame at the entry, closes it at each way out, and computes a slot's address at each use.
fn make_frame(func: &mut Function, grows: bool) -> Result<(), Error> {
    let (mut offsets, mut size, mut align) = (SecondaryMap::<Slot, Option<u64>>::new(), 0u64, STACK_ALIGN);
    for value in func.blocks().iter().flat_map(|&block| func.uses(block)) {
        if let ValueDef::Slot(slot) = func.def(value) {
            offsets[slot].get_or_insert_with(|| {
                let offset = size.next_multiple_of(func.slots[slot].align.bytes());
                (size, align) =
                    (offset + u64::from(func.slots[slot].size.max(1)), align.max(func.slots[slot].align));
                offset
            });
        }
    }
    let (entry, loc) = (func.entry(), func.loc(func.insts(func.entry())[0]));
    if size >= LARGEST_FRAME {
        return Err(Error::new(loc, format!("the frame takes {size} bytes, and must be under 1 GiB")));
    }
    if size == 0 && !grows {
        return Ok(());
    }
    let mut ends = None;
    for block in func.blocks().to_vec() {
        let last = func.insts(block).len() - 1 - usize::from(ends_in_tail_call(func, block));
        let closing = (func[terminator(func, block)].opcode == Opcode::Return).then_some(last);
        let insts = func.take_insts(block);
        let c = &mut Cursor::new(func, block, loc);
        let (outer, frame) = *ends.get_or_insert_with(|| {
            debug_assert_eq!(block, entry);
            let (outer, size) = (stack_pointer(c), size.next_multiple_of(STACK_ALIGN.bytes()));
            let size = c.func.constant(Type::I64, size.into());
            let frame = grow(c, outer, size, align);
            c.func.value_names.extend([(outer, "outer_sp".into()), (frame, "frame".into())]);
            (outer, frame)
        });
        let place = |c: &mut Cursor, value: Value| match c.func.def(value) {
            ValueDef::Slot(slot) => match offsets[slot].expect("the slot is used") {
                0 => frame,
                offset => {
                    let offset = c.func.constant(Type::I64, offset.into());
                    c.op(Opcode::PtrAdd, Flags::INBOUNDS, &[frame, offset])
                }
            },
            _ => value,
        };
        for (index, inst) in insts.into_iter().enumerate() {
            if closing == Some(index) {
                c.effect(InstData::new(Opcode::StackRestore, &[outer]));
            }
            c.func[inst].args = c.func[inst].args.clone().into_iter().map(|arg| place(c, arg)).collect();
            c.func.append(block, inst);
        }
        for edge in 0..c.func.edges(block).len() {
            let args = c.func.edges(block)[edge].args.clone();
            c.func.edges_mut(block)[edge].args = args.into_iter().map(|arg| place(c, arg)).collect();
        }
    }
    Ok(())
}
