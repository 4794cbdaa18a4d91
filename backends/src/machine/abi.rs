//! Parameters, calls and returns.
//!
//! The target's `place` gives each value a register or a place on the stack. Results beyond the
//! registers, which C never has, follow the arguments on the stack, where the caller leaves room.

use hemi_ir::{Flags, Function, Imm, Inst, Opcode, Param, Passing, Signature, Type, Value, ValueDef};
use hemi_microarch::Features;
use smallvec::SmallVec;

use super::Target;
use super::code::{Bank, Operand, Reg, Traits};
use super::frame::Area;
use super::select::Selector;
use crate::{Error, Referent};

/// The registers of a calling convention, by number, for each [`Bank`].
pub(crate) struct Convention {
    pub(crate) params: [&'static [u8]; 3],
    pub(crate) results: [&'static [u8]; 3],
    /// Whether a callee gives back the address of the struct that it returns.
    pub(crate) returns_struct_address: bool,
}

/// What a call goes to.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Callee {
    Direct(Referent),
    Indirect(Reg),
}

/// Where a value travels.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Place {
    /// In a register, which may be of another bank than the value's own: see [`Target::transfer`].
    Register(Bank, u8),
    /// At this offset among the arguments on the stack.
    Stack(u32),
}

/// The places of adjacent parameters or results.
pub(crate) type Places = SmallVec<[Place; 8]>;

/// Hands out places.
#[derive(Clone, Copy, Default)]
pub(crate) struct Assigner {
    pub(crate) features: Features,
    registers: [&'static [u8]; 3],
    /// How many registers of each bank are taken.
    pub(crate) taken: [usize; 3],
    stack_bytes: u32,
    stack_align: u32,
}

impl Assigner {
    /// How many registers of a bank are left.
    pub(crate) fn free(&self, bank: Bank) -> usize {
        self.registers[bank as usize].len() - self.taken[bank as usize]
    }

    /// The next register of a bank, if one is left.
    pub(crate) fn register(&mut self, bank: Bank) -> Option<Place> {
        let &number = self.registers[bank as usize].get(self.taken[bank as usize])?;
        self.taken[bank as usize] += 1;
        Some(Place::Register(bank, number))
    }

    /// The next bytes of the stack, at a multiple of 8 or more.
    pub(crate) fn stack(&mut self, bytes: u32, align: u32) -> Place {
        Place::Stack(self.stack_offset(bytes, align))
    }

    /// The offset of the same.
    pub(crate) fn stack_offset(&mut self, bytes: u32, align: u32) -> u32 {
        // A size that saturates is refused when the frame is laid out.
        let offset = self.stack_bytes.checked_next_multiple_of(align.max(8)).unwrap_or(u32::MAX);
        self.stack_bytes = offset.saturating_add(bytes.max(1));
        self.stack_align = self.stack_align.max(align);
        offset
    }

    /// The next register of a bank, or else bytes of the stack that are aligned to their number.
    pub(crate) fn register_or_stack(&mut self, bank: Bank, bytes: u32) -> Place {
        self.register(bank).unwrap_or_else(|| self.stack(bytes, bytes))
    }

    fn assign<T: Target>(&mut self, params: &[Param], fixed: usize) -> Places {
        let mut places = Places::new();
        while let Some(param) = params.get(places.len()) {
            match param.passing {
                Passing::ByValue { size, align } => places.push(self.stack(size, align.bytes() as u32)),
                _ => places.extend(T::place(self, &params[places.len()..], places.len() >= fixed)),
            }
        }
        self.stack_bytes = self.stack_bytes.checked_next_multiple_of(8).unwrap_or(u32::MAX);
        places
    }
}

/// A new register of `bank`, in which a value of type `ty` arrives.
fn carrier<T: Target>(s: &mut Selector<T>, bank: Bank, ty: Type) -> Reg {
    s.new_reg(if s.bank(ty) == bank { ty } else { Type::I64 })
}

/// Binds a value that has arrived in a register, of its own bank or of another.
fn receive<T: Target>(s: &mut Selector<T>, value: Value, reg: Reg) {
    let ty = s.ty(value);
    let reg = if s.code.regs[reg].bank == s.bank(ty) { reg } else { T::transfer(s, reg, Type::I64, ty) };
    s.bind(value, reg);
}

/// Where the parameters and results of a signature travel.
struct Layout {
    params: SmallVec<[Place; 8]>,
    results: SmallVec<[Place; 8]>,
    /// What the parameters take.
    after_params: Assigner,
    /// What the stack holds with the results, and the registers that those take.
    after_results: Assigner,
}

impl Layout {
    fn of<T: Target>(s: &Selector<T>, signature: &Signature) -> Layout {
        let fixed = signature.fixed_params.unwrap_or(usize::MAX);
        let mut after_params =
            Assigner { features: s.model.features, registers: T::CONVENTION.params, ..Assigner::default() };
        let params = after_params.assign::<T>(&signature.params, fixed);
        let mut after_results = Assigner { registers: T::CONVENTION.results, taken: [0; 3], ..after_params };
        let results = after_results.assign::<T>(&signature.results, usize::MAX);
        Layout { params, results, after_params, after_results }
    }
}

/// How the function that is being selected returns.
pub(super) struct Returns {
    places: SmallVec<[Place; 8]>,
    /// The address of the returned struct, if it must be given back.
    struct_address: Option<Reg>,
    /// Whether a call returns twice, so that the address must be kept in a slot, and that slot.
    twice: bool,
    struct_slot: Option<Area>,
    /// Whether any call in tail position may replace the frame.
    sibling_calls: bool,
    /// The bytes of the function's own arguments on the stack.
    argument_bytes: u32,
}

impl Returns {
    pub(super) fn new(twice: bool, sibling_calls: bool) -> Returns {
        Returns {
            places: SmallVec::new(),
            struct_address: None,
            twice,
            struct_slot: None,
            sibling_calls,
            argument_bytes: 0,
        }
    }
}

/// Starts the entry block.
pub(super) fn receive_params<T: Target>(s: &mut Selector<T>) {
    let func = s.func;
    let layout = Layout::of(s, &func.signature);
    s.code.needs.incoming_bytes = layout.after_results.stack_bytes;
    let params = || func.params(func.entry()).iter().zip(&func.signature.params).zip(&layout.params);

    let mut operands: SmallVec<[Operand; 16]> = SmallVec::new();
    for ((_, param), &place) in params() {
        if let Place::Register(bank, number) = place {
            operands.push(Operand::write(carrier(s, bank, param.ty)).fixed(number));
        }
    }
    let named = operands.len();
    if func.signature.fixed_params.is_some() {
        for &ty in T::VARIADIC_TYPES {
            let file = s.bank(ty) as usize;
            let leftover = &T::CONVENTION.params[file][layout.after_params.taken[file]..];
            operands.extend(leftover.iter().map(|&number| Operand::write(s.new_reg(ty)).fixed(number)));
        }
    }
    s.define(&operands, Traits::BARRIER);
    if func.signature.fixed_params.is_some() {
        T::save_variadic(s, &operands[named..], layout.after_params.stack_bytes);
    }

    let mut in_registers = operands.iter();
    for ((&value, param), &place) in params() {
        let reg = match (place, param.passing) {
            (Place::Register(..), _) => {
                T::arrived(s, in_registers.next().expect("each has an operand").reg, param)
            }
            (Place::Stack(offset), Passing::ByValue { .. }) => T::stack_address(s, Area::Incoming, offset),
            (Place::Stack(offset), _) => T::load_stack(s, param.ty, Area::Incoming, offset),
        };
        receive(s, value, reg);
        let wanted = T::CONVENTION.returns_struct_address && layout.after_results.taken[0] == 0;
        if param.passing == Passing::StructReturn && wanted {
            s.returns.struct_address = Some(s.reg(value));
        }
    }
    if let Some(address) = s.returns.struct_address.filter(|_| s.returns.twice) {
        let slot = s.code.needs.new_slot(8, 8);
        T::store_stack(s, Type::PTR, slot, 0, address);
        s.returns.struct_slot = Some(slot);
    }
    s.returns.argument_bytes = layout.after_params.stack_bytes;
    s.returns.places = layout.results;
}

/// The register in which a value leaves the function, and the type that it has there.
fn outgoing<T: Target>(s: &mut Selector<T>, value: Value, param: &Param) -> (Reg, Type) {
    if let Some((extension, ty)) = T::widening(param) {
        (T::extend(s, value, extension, ty.bytes()), ty)
    } else {
        let reg = s.reg(value);
        (s.resized(reg, param.ty), param.ty)
    }
}

/// Puts values in their places, and returns the operands for those in registers.
fn pass<T: Target>(
    s: &mut Selector<T>,
    values: &[Value],
    params: &[Param],
    places: &[Place],
    area: Area,
) -> SmallVec<[Operand; 16]> {
    let mut operands = SmallVec::new();
    for ((&value, param), &place) in values.iter().zip(params).zip(places) {
        if let (Passing::ByValue { size, .. }, Place::Stack(offset)) = (param.passing, place) {
            T::copy_argument(s, offset, value, size);
            continue;
        }
        match (outgoing(s, value, param), place) {
            ((reg, ty), Place::Register(bank, number)) => {
                let reg = if s.bank(ty) == bank { reg } else { T::transfer(s, reg, ty, Type::I64) };
                operands.push(Operand::read(reg).fixed(number));
            }
            ((reg, ty), Place::Stack(offset)) => T::store_stack(s, ty, area, offset, reg),
        }
    }
    operands
}

pub(super) fn return_values<T: Target>(s: &mut Selector<T>, values: &[Value]) {
    let (func, places) = (s.func, s.returns.places.clone());
    let mut operands = pass(s, values, &func.signature.results, &places, Area::Incoming);
    let struct_address =
        s.returns.struct_slot.map(|slot| T::load_stack(s, Type::PTR, slot, 0)).or(s.returns.struct_address);
    operands.extend(struct_address.map(|reg| Operand::read(reg).fixed(T::CONVENTION.results[0][0])));
    s.append_return(&operands);
}

/// Whether a call's results are returned at once, if only after jumps.
fn is_in_tail_position(func: &Function, call: Inst) -> bool {
    const MAX_JUMPS: usize = 8;
    let mut block = func.inst_block(call);
    if func.body(block).last() != Some(&call) {
        return false;
    }
    // The names that the results have by now, each with the index of its result.
    let mut names: SmallVec<[(Value, usize); 4]> = func.results(call).zip(0..).collect();
    for _ in 0..MAX_JUMPS {
        let end = &func[func.terminator(block).expect("a block has a terminator")];
        match (end.opcode, func.edges(block)) {
            (Opcode::Return, _) => {
                return end.args.iter().copied().zip(0..).all(|name| names.contains(&name));
            }
            (Opcode::Jump, [edge]) if func.body(edge.target).is_empty() => {
                let passed = |(arg, &param): (&Value, _)| {
                    names.iter().find(|(name, _)| name == arg).map(|&(_, index)| (param, index))
                };
                let renamed: SmallVec<[_; 4]> =
                    edge.args.iter().zip(func.params(edge.target)).filter_map(passed).collect();
                names.retain(|(name, _)| !func.params(edge.target).contains(name));
                names.extend(renamed);
                block = edge.target;
            }
            _ => return false,
        }
    }
    false
}

/// Selects a call as a jump that ends the block, if it must or may be one.
pub(super) fn select_tail_call<T: Target>(s: &mut Selector<T>, inst: Inst) -> Result<bool, Error> {
    let (func, required) = (s.func, s.func[inst].flags.contains(Flags::TAIL));
    let refuse = |cause: &str| match required {
        true => Err(Error::new(
            func.loc(inst),
            format!("this `tail` call cannot replace its caller's frame: {cause}"),
        )),
        false => Ok(false),
    };
    if !(required || s.returns.sibling_calls) || !is_in_tail_position(func, inst) {
        return refuse("its results are not returned at once");
    }
    let (signature, callee, args) = parts_of_call(s, inst);
    let layout = Layout::of(s, signature);
    let passes = |signature: &Signature, wanted: fn(Passing) -> bool| {
        signature.params.iter().any(|param| wanted(param.passing))
    };
    let struct_return = |passing| passing == Passing::StructReturn;
    let own = &func.signature;
    if !own.results.is_empty() && own.results != signature.results
        || !required && passes(own, struct_return)
        || passes(own, struct_return) && !passes(signature, struct_return)
    {
        return refuse("the callee returns other results than the caller");
    } else if passes(signature, |passing| matches!(passing, Passing::ByValue { .. })) {
        return refuse("it copies an argument to the stack");
    } else if layout.after_params.stack_bytes > s.returns.argument_bytes
        || layout.after_params.stack_align > 16
        || layout.results.iter().any(|place| matches!(place, Place::Stack(_)))
    {
        return refuse("it needs more of the stack than the caller's own arguments take");
    }
    let operands = pass(s, args, &signature.params, &layout.params, Area::Incoming);
    s.append_tail_call(
        callee,
        &operands,
        signature.fixed_params.map(|_| layout.after_params.taken[1] as u32),
    );
    // The blocks that would have returned the results are still selected, though nothing reaches them.
    for result in func.results(inst) {
        let reg = s.new_reg(func.ty(result));
        s.bind(result, reg);
    }
    Ok(true)
}

fn parts_of_call<'a, T: Target>(s: &mut Selector<'a, T>, inst: Inst) -> (&'a Signature, Callee, &'a [Value]) {
    let func = s.func;
    let Imm::Signature(signature) = &func[inst].imm else { unreachable!("a call has a signature") };
    let (&address, args) = func[inst].args.split_first().expect("a call has a callee");
    let callee = match func.def(address) {
        ValueDef::Symbol(symbol) if s.symbols[symbol].function().is_some() => {
            Callee::Direct(Referent::Symbol(symbol))
        }
        _ => Callee::Indirect(s.reg(address)),
    };
    (signature, callee, args)
}

pub(super) fn select_call<T: Target>(s: &mut Selector<T>, inst: Inst) {
    let func = s.func;
    let (signature, callee, args) = parts_of_call(s, inst);
    let layout = Layout::of(s, signature);
    s.code.needs.reserve_outgoing(layout.after_results.stack_bytes, layout.after_results.stack_align);

    let mut operands = pass(s, args, &signature.params, &layout.params, Area::Outgoing);
    let inputs = operands.len();
    for (result, &place) in func.results(inst).zip(&layout.results) {
        if let Place::Register(bank, number) = place {
            operands.push(Operand::write(carrier(s, bank, func.ty(result))).fixed(number));
        }
    }
    s.append_call(callee, &operands, signature.fixed_params.map(|_| layout.after_params.taken[1] as u32));
    let mut in_registers = operands[inputs..].iter();
    for ((result, param), &place) in func.results(inst).zip(&signature.results).zip(&layout.results) {
        let reg = match place {
            Place::Register(..) => {
                T::arrived(s, in_registers.next().expect("each has an operand").reg, param)
            }
            Place::Stack(offset) => T::load_stack(s, func.ty(result), Area::Outgoing, offset),
        };
        receive(s, result, reg);
    }
}

/// Calls a function of the C library whose arguments all fit in registers.
pub(crate) fn call_library<T: Target>(
    s: &mut Selector<T>,
    name: &'static str,
    args: &[Reg],
    result: Type,
) -> Reg {
    let mut registers = T::CONVENTION.params.map(|numbers| numbers.iter());
    let mut operands: SmallVec<[Operand; 4]> = SmallVec::new();
    for &arg in args {
        let number =
            registers[s.code.regs[arg].bank as usize].next().expect("the arguments fit in registers");
        operands.push(Operand::read(arg).fixed(*number));
    }
    let reg = s.new_reg(result);
    operands.push(Operand::write(reg).fixed(T::CONVENTION.results[s.bank(result) as usize][0]));
    s.append_call(Callee::Direct(Referent::Library(name)), &operands, None);
    reg
}
