//! Parameters, calls and returns.
//!
//! Values take the registers of their bank in order, and then the stack. Results beyond the
//! registers, which C never has, follow the arguments on the stack, where the caller leaves room.

use hemi_ir::{Extension, Imm, Inst, Param, Passing, Signature, Type, Value, ValueDef};
use smallvec::SmallVec;

use super::Target;
use super::code::{Bank, Operand, Reg, Traits};
use super::frame::Area;
use super::select::Selector;
use crate::Referent;

/// The registers of a calling convention, by number. Each pair is for integers and for vectors.
pub(crate) struct Convention {
    pub(crate) params: [&'static [u8]; 2],
    pub(crate) results: [&'static [u8]; 2],
    /// Whether a callee gives back the address of the struct that it returns.
    pub(crate) returns_struct_address: bool,
}

/// What a call goes to.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Callee {
    Direct(Referent),
    Indirect(Reg),
}

#[derive(Clone, Copy, Debug)]
enum Place {
    Register(u8),
    Stack(u32),
}

/// Hands out places.
#[derive(Default)]
struct Assigner {
    /// How many integer and vector registers are taken.
    taken: [usize; 2],
    stack_bytes: u32,
    stack_align: u32,
}

impl Assigner {
    fn stack(&mut self, bytes: u32, align: u32) -> Place {
        // A size that saturates is refused when the frame is laid out.
        let offset = self.stack_bytes.checked_next_multiple_of(align.max(8)).unwrap_or(u32::MAX);
        self.stack_bytes = offset.saturating_add(bytes.max(1));
        self.stack_align = self.stack_align.max(align);
        Place::Stack(offset)
    }

    fn assign<T: Target>(
        &mut self,
        params: &[Param],
        registers: [&[u8]; 2],
        fixed: usize,
    ) -> SmallVec<[Place; 8]> {
        let mut places = SmallVec::new();
        let mut pair_on_stack = false;
        for (index, param) in params.iter().enumerate() {
            let file = usize::from(T::bank(param.ty) == Bank::Vector);
            let free = registers[file].len() - self.taken[file];
            let bytes = param.ty.bytes();
            places.push(match param.passing {
                Passing::ByValue { size, align } => self.stack(size, align.bytes() as u32),
                _ if std::mem::take(&mut pair_on_stack) => self.stack(8, 8),
                Passing::LowHalf if free < 2 => {
                    pair_on_stack = true;
                    self.stack(8, 16)
                }
                // `va_start` keeps only 16 bytes of each vector register.
                _ if free == 0 || index >= fixed && bytes > 16 => self.stack(bytes, bytes),
                _ => {
                    self.taken[file] += 1;
                    Place::Register(registers[file][self.taken[file] - 1])
                }
            });
        }
        self.stack_bytes = self.stack_bytes.checked_next_multiple_of(8).unwrap_or(u32::MAX);
        places
    }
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
    fn of<T: Target>(signature: &Signature) -> Layout {
        let fixed = signature.fixed_params.unwrap_or(usize::MAX);
        let mut after_params = Assigner::default();
        let params = after_params.assign::<T>(&signature.params, T::CONVENTION.params, fixed);
        let mut after_results = Assigner { taken: [0; 2], ..after_params };
        let results = after_results.assign::<T>(&signature.results, T::CONVENTION.results, usize::MAX);
        Layout { params, results, after_params, after_results }
    }
}

/// How the function that is being selected returns.
#[derive(Default)]
pub(super) struct Returns {
    places: SmallVec<[Place; 8]>,
    /// The address of the returned struct, if it must be given back.
    struct_address: Option<Reg>,
}

/// Starts the entry block.
pub(super) fn receive_params<T: Target>(s: &mut Selector<T>) {
    let func = s.func;
    let layout = Layout::of::<T>(&func.signature);
    s.code.needs.incoming_bytes = layout.after_results.stack_bytes;
    let params = || func.params(func.entry()).iter().zip(&func.signature.params).zip(&layout.params);

    let mut operands: SmallVec<[Operand; 16]> = SmallVec::new();
    for ((&value, param), &place) in params() {
        if let Place::Register(number) = place {
            let reg = s.new_reg(param.ty);
            operands.push(Operand::write(reg).fixed(number));
            s.bind(value, reg);
        }
    }
    let named = operands.len();
    if func.signature.fixed_params.is_some() {
        for (file, ty) in [Type::I64, Type::F64].into_iter().enumerate() {
            let leftover = &T::CONVENTION.params[file][layout.after_params.taken[file]..];
            operands.extend(leftover.iter().map(|&number| Operand::write(s.new_reg(ty)).fixed(number)));
        }
    }
    s.define(&operands, Traits::BARRIER);
    if func.signature.fixed_params.is_some() {
        T::save_variadic(s, &operands[named..], layout.after_params.stack_bytes);
    }

    for ((&value, param), &place) in params() {
        if let Place::Stack(offset) = place {
            let reg = match param.passing {
                Passing::ByValue { .. } => T::stack_address(s, Area::Incoming, offset),
                _ => T::load_stack(s, param.ty, Area::Incoming, offset),
            };
            s.bind(value, reg);
        }
        let wanted = T::CONVENTION.returns_struct_address && layout.after_results.taken[0] == 0;
        if param.passing == Passing::StructReturn && wanted {
            s.returns.struct_address = Some(s.reg(value));
        }
    }
    s.returns.places = layout.results;
}

/// The register in which a value leaves the function, and the type that it has there.
fn outgoing<T: Target>(s: &mut Selector<T>, value: Value, param: &Param) -> (Reg, Type) {
    let extension = if param.ty == Type::BOOL { Extension::Zero } else { param.extension };
    let narrow = [Type::BOOL, Type::I8, Type::I16].contains(&param.ty);
    if narrow && extension != Extension::None {
        (T::extend(s, value, extension, 4), Type::I32)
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
            ((reg, _), Place::Register(number)) => operands.push(Operand::read(reg).fixed(number)),
            ((reg, ty), Place::Stack(offset)) => T::store_stack(s, ty, area, offset, reg),
        }
    }
    operands
}

pub(super) fn return_values<T: Target>(s: &mut Selector<T>, values: &[Value]) {
    let (func, places) = (s.func, s.returns.places.clone());
    let mut operands = pass(s, values, &func.signature.results, &places, Area::Incoming);
    operands
        .extend(s.returns.struct_address.map(|reg| Operand::read(reg).fixed(T::CONVENTION.results[0][0])));
    T::return_with(s, &operands);
}

pub(super) fn select_call<T: Target>(s: &mut Selector<T>, inst: Inst) {
    let func = s.func;
    let Imm::Signature(signature) = &func[inst].imm else { unreachable!("a call has a signature") };
    let (&address, args) = func[inst].args.split_first().expect("a call has a callee");
    let callee = match func.def(address) {
        ValueDef::Symbol(symbol) if s.symbols[symbol].function().is_some() => {
            Callee::Direct(Referent::Symbol(symbol))
        }
        _ => Callee::Indirect(s.reg(address)),
    };
    let layout = Layout::of::<T>(signature);
    s.code.needs.reserve_outgoing(layout.after_results.stack_bytes, layout.after_results.stack_align);

    let mut operands = pass(s, args, &signature.params, &layout.params, Area::Outgoing);
    for (result, &place) in func.results(inst).zip(&layout.results) {
        if let Place::Register(number) = place {
            let reg = s.new_reg(func.ty(result));
            operands.push(Operand::write(reg).fixed(number));
            s.bind(result, reg);
        }
    }
    T::call(s, callee, &operands, signature.fixed_params.map(|_| layout.after_params.taken[1] as u32));
    for (result, &place) in func.results(inst).zip(&layout.results) {
        if let Place::Stack(offset) = place {
            let reg = T::load_stack(s, func.ty(result), Area::Outgoing, offset);
            s.bind(result, reg);
        }
    }
}

/// Calls a function of the C library whose arguments all fit in registers.
pub(crate) fn call_library<T: Target>(
    s: &mut Selector<T>,
    name: &'static str,
    args: &[Reg],
    result: Type,
) -> Reg {
    let file = |bank| usize::from(bank == Bank::Vector);
    let mut registers = T::CONVENTION.params.map(|numbers| numbers.iter());
    let mut operands: SmallVec<[Operand; 4]> = SmallVec::new();
    for &arg in args {
        let number = registers[file(s.code.regs[arg].bank)].next().expect("the arguments fit in registers");
        operands.push(Operand::read(arg).fixed(*number));
    }
    let reg = s.new_reg(result);
    operands.push(Operand::write(reg).fixed(T::CONVENTION.results[file(T::bank(result))][0]));
    T::call(s, Callee::Direct(Referent::Library(name)), &operands, None);
    reg
}
