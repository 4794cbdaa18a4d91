//! The C calling convention for structs, unions and variable arguments.
//!
//! The IR's values are scalars and vectors, and its signatures can say `byval` and `sret`. This module
//! writes the rest in plain IR as a function is built, so that the passes see through it: an aggregate that
//! travels in registers is copied through a stack slot, which promotion then removes.
//!
//! This file and one for each architecture choose each value's [`Route`], and `function` builds the code that follows it.

mod aapcs;
mod function;
mod layout;
mod riscv;
mod system_v;

pub use function::CFunction;
use hemi_microarch::{Arch, Feature};
pub use layout::Layout;

use crate::{
    Align, Error, Extension, FunctionBuilder, IntCond, Param, Passing, Result, Signature, Target, Type, Value,
};

/// The size of the largest argument, which is copied to the stack.
const LARGEST_ARGUMENT: u64 = 1 << 30;

/// A target's C calling convention.
///
/// A scalar or vector is passed as its value, and a struct or union as the address of its bytes.
///
/// ```
/// use hemi::{CAbi, Layout, Linkage, Module, Target, Type};
///
/// // struct Pair { float x; int n; };  struct Pair next(struct Pair p) { p.n++; return p; }
/// let pair = Layout::structure(&[Layout::of(Type::F32), Layout::of(Type::I32)]);
/// let next = CAbi::new(&Target::new("x86_64-linux-gnu")?)?.function(&[pair.clone()], Some(&pair))?;
///
/// let mut module = Module::new();
/// let symbol = next.declare(&mut module, "next", Linkage::Global)?;
/// let mut b = module.build(symbol);
/// let p = next.params(&mut b)?[0];
/// let field = b.ptradd(p, pair.offsets()[1]);
/// let n = b.load(Type::I32, field);
/// let more = b.add(n, 1);
/// b.store(field, more);
/// next.ret(&mut b, Some(p))?;
/// b.finish()?;
/// # Ok::<(), hemi::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct CAbi {
    triple: String,
    rules: Rules,
    /// The size in bytes of the largest vector that can be passed.
    widest_vector: u64,
}

#[derive(Clone, Copy, Debug)]
enum Rules {
    SystemV,
    Aapcs,
    /// With the size of the floats that float registers pass.
    Riscv(u32),
}

/// What one register holds, and from which offset.
type Piece = (u64, Type);

#[derive(Clone, Debug)]
enum Route {
    /// As a value of the IR, which the back end places.
    Value,
    Registers(Vec<Piece>),
    /// In registers if enough are free, and else side by side on the stack, which the back end decides.
    Members(Vec<Piece>),
    /// As a copy on the stack; a result, in the caller's memory.
    Memory,
    /// As the address of a copy that the caller makes.
    Reference,
}

impl CAbi {
    /// The convention of a target. Vectors of more than 16 bytes depend on its features.
    ///
    /// # Errors
    ///
    /// If the target is not x86-64, aarch64 or riscv64.
    pub fn new(target: &Target) -> Result<CAbi> {
        let model = &target.model().0;
        let (rules, widest_vector) = match model.arch {
            Arch::X86_64 => (Rules::SystemV, (model.registers().vector_bits / 8).into()),
            Arch::Aarch64 => (Rules::Aapcs, (model.registers().vector_bits / 8).into()),
            Arch::Riscv64 if model.has(Feature::D) => (Rules::Riscv(8), 16),
            Arch::Riscv64 => (Rules::Riscv(if model.has(Feature::F) { 4 } else { 0 }), 16),
            _ => return Err(Error::new(format!("hemi does not know the C ABI of {target}"))),
        };
        Ok(CAbi { triple: target.to_string(), rules, widest_vector })
    }

    /// The type of a function with these parameters and this result.
    ///
    /// # Errors
    ///
    /// If a value is over 1 GiB, or holds a vector that fills no register: one of masks, or one whose
    /// size is not 8 or 16 bytes, or 32 or 64 where the target has such registers.
    pub fn function(&self, params: &[Layout], result: Option<&Layout>) -> Result<CFunction> {
        self.lower(params, None, result)
    }

    /// The type of a variadic function. To define or declare one, leave `extra` empty. To call one, list
    /// the further arguments, after C's promotions.
    ///
    /// # Errors
    ///
    /// As for [`CAbi::function`].
    pub fn variadic(&self, fixed: &[Layout], extra: &[Layout], result: Option<&Layout>) -> Result<CFunction> {
        self.lower(fixed, Some(extra), result)
    }

    /// The layout of `va_list`. [`FunctionBuilder::va_start`] fills one, and copying its bytes is `va_copy`.
    pub fn va_list(&self) -> Layout {
        match self.rules {
            Rules::SystemV => system_v::va_list(),
            Rules::Aapcs => aapcs::va_list(),
            Rules::Riscv(_) => Layout::of(Type::PTR),
        }
    }

    /// Takes the next argument from the `va_list` at `list`. An aggregate lasts until this place runs again.
    ///
    /// # Errors
    ///
    /// As for [`CAbi::function`].
    #[track_caller]
    pub fn va_arg(&self, b: &mut FunctionBuilder<'_>, list: Value, layout: &Layout) -> Result<Value> {
        self.check(layout)?;
        let copy = temporary(b, layout);
        match (self.rules, self.route(layout, true, &mut [0; 2])) {
            (_, Route::Reference) => {
                let address = self.va_arg(b, list, &Layout::of(Type::PTR))?;
                b.memcopy(copy, address, layout.size());
            }
            (Rules::SystemV, _) => system_v::va_arg(b, list, layout, copy),
            (Rules::Aapcs, _) => aapcs::va_arg(b, list, layout, copy),
            (Rules::Riscv(_), _) => take_from_stack(b, list, layout, copy),
        }
        Ok(value_at(b, layout, copy))
    }

    fn check(&self, layout: &Layout) -> Result<()> {
        let fills_register = |ty: Type| {
            let size = u64::from(ty.bytes());
            !ty.is_bool() && size.is_power_of_two() && (8..=self.widest_vector).contains(&size)
        };
        match layout.leaves.iter().find(|&&(_, ty)| ty.is_vector() && !fills_register(ty)) {
            Some((_, ty)) => Err(Error::new(format!(
                "{ty} fills no register of the target, so C compilers pass it differently"
            ))),
            None if layout.size() > LARGEST_ARGUMENT => {
                Err(Error::new("an argument or result can have 1 GiB at most"))
            }
            None => Ok(()),
        }
    }

    /// The route of a value, which takes from the `free` integer and float registers.
    fn route(&self, layout: &Layout, is_variable: bool, free: &mut [usize; 2]) -> Route {
        match self.rules {
            // The registers that a variadic function saves have 16 bytes.
            Rules::SystemV => {
                system_v::route(layout, if is_variable { 16 } else { self.widest_vector }, free)
            }
            Rules::Aapcs => aapcs::route(layout),
            Rules::Riscv(float_bytes) => {
                riscv::route(layout, if is_variable { 0 } else { float_bytes }, free)
            }
        }
    }

    fn params(&self, route: &Route, layout: &Layout) -> Vec<Param> {
        match (route, layout.value) {
            (Route::Value, Some((ty, extension))) => {
                let mut param = Param::from(ty);
                let always_signed = ty == Type::I32 && matches!(self.rules, Rules::Riscv(_));
                param.extension = if always_signed { Extension::Sign } else { extension };
                vec![param]
            }
            (Route::Registers(pieces) | Route::Members(pieces), _) => {
                let mut params: Vec<Param> = pieces.iter().map(|&(_, ty)| ty.into()).collect();
                if let (Route::Members(_), Some(first)) = (route, params.first_mut()) {
                    first.passing = Passing::Members { count: pieces.len() as u8, align: layout.align() };
                }
                params
            }
            (Route::Reference, _) => vec![Type::PTR.into()],
            _ => vec![pointer(Passing::ByValue { size: layout.size() as u32, align: layout.align() })],
        }
    }

    fn lower(
        &self,
        fixed: &[Layout],
        extra: Option<&[Layout]>,
        result: Option<&Layout>,
    ) -> Result<CFunction> {
        let all = || fixed.iter().chain(extra.unwrap_or_default());
        all().chain(result).try_for_each(|layout| self.check(layout))?;
        let mut signature = Signature::default();
        let mut free = if let Rules::Riscv(_) = self.rules { riscv::REGISTERS } else { system_v::REGISTERS };
        let result = result.map(|layout| {
            let route = match self.route(layout, false, &mut free.clone()) {
                Route::Reference => Route::Memory,
                Route::Members(pieces) => Route::Registers(pieces),
                route => route,
            };
            if let Route::Memory = route {
                signature.params.push(pointer(Passing::StructReturn));
                free[0] -= 1;
            } else {
                signature.results = self.params(&route, layout);
            }
            (layout.clone(), route)
        });
        let (mut params, mut fixed_count) = (Vec::new(), signature.params.len());
        for (index, layout) in all().enumerate() {
            let route = self.route(layout, index >= fixed.len(), &mut free);
            signature.params.extend(self.params(&route, layout));
            params.push((layout.clone(), route));
            if index < fixed.len() {
                fixed_count = signature.params.len();
            }
        }
        signature.fixed_params = extra.map(|_| fixed_count);
        Ok(CFunction { triple: self.triple.clone(), signature, params, result })
    }
}

fn pointer(passing: Passing) -> Param {
    let mut param = Param::from(Type::PTR);
    param.passing = passing;
    param
}

/// Copies a variable argument from where the pointer at `cursor` points, and moves that past it.
#[track_caller]
fn take_from_stack(b: &mut FunctionBuilder<'_>, cursor: Value, layout: &Layout, copy: Value) {
    let mut next = b.load(Type::PTR, cursor);
    if layout.align().bytes() > 8 {
        let (address, zero) = (b.bitcast(next, Type::I64), b.constant(Type::I64, 0));
        let negated = b.sub(zero, address);
        let padding = b.and(negated, layout.align().bytes() - 1);
        next = b.ptradd(next, padding);
    }
    b.memcopy(copy, next, layout.size());
    let after = b.ptradd(next, layout.size().next_multiple_of(8));
    b.store(cursor, after);
}

/// Stack space for whole eightbytes of a checked layout.
fn temporary(b: &mut FunctionBuilder<'_>, layout: &Layout) -> Value {
    b.slot(layout.size().next_multiple_of(8) as u32, layout.align().max(Align::of_lane(Type::I64)))
}

/// The scalar or vector at an address. An aggregate is that address.
#[track_caller]
fn value_at(b: &mut FunctionBuilder<'_>, layout: &Layout, address: Value) -> Value {
    match layout.value {
        Some((Type::BOOL, _)) => {
            let byte = b.load(Type::I8, address);
            b.icmp(IntCond::Ne, byte, 0)
        }
        Some((ty, _)) => b.load(ty, address),
        None => address,
    }
}
