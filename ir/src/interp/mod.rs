//! The interpreter, which is the specification of the IR.
//!
//! It runs a verified module in a memory of its own, and stops with a [`Fault`] where compiled code
//! would trap or could do anything: at an access outside an object, a broken alignment, a division
//! by zero, or a decision that rests on an open value. Calls nest on the heap, not on the host's stack.

mod events;
mod machine;
mod matmul;
mod memory;
mod program;
mod varargs;
mod workgroups;

use std::fmt;
use std::num::NonZeroU32;

pub use events::{FloatEvent, FloatEventKind};
pub use memory::Memory;
use memory::Role;

pub use crate::eval::Lane;
use crate::eval::{Lanes, code_mask};
use crate::{Align, Diagnostic, Function, Linkage, Module, SecondaryMap, Symbol, SymbolKind, Type, text};

/// An argument or a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Datum {
    ty: Type,
    lanes: Lanes,
}

impl Datum {
    /// A value with the low bits of `bits` in every lane.
    pub fn new(ty: Type, bits: u128) -> Datum {
        Datum::vector(ty, std::iter::repeat(bits))
    }

    /// A value with the low bits of each of `lanes`. Lanes that are not given are zero.
    pub fn vector(ty: Type, lanes: impl IntoIterator<Item = u128>) -> Datum {
        let lanes = lanes.into_iter().chain(std::iter::repeat(0)).take(ty.lanes());
        Datum { ty, lanes: lanes.map(|bits| Lane::known(bits & code_mask(ty))).collect() }
    }

    /// An address.
    pub fn address(address: u64) -> Datum {
        Datum::new(Type::PTR, address.into())
    }

    /// The type.
    pub fn ty(&self) -> Type {
        self.ty
    }

    /// The bits of the first lane.
    pub fn bits(&self) -> u128 {
        self.lanes[0].bits
    }

    /// Every lane, with its open bits.
    pub fn lanes(&self) -> &[Lane] {
        &self.lanes
    }

    /// Whether some bit is open, other than which NaN a lane is.
    pub fn is_open(&self) -> bool {
        self.lanes.iter().any(|lane| lane.open != 0 && !lane.is_nan(self.ty))
    }

    /// Whether compiled code may give `other` where the interpreter gives this value.
    pub fn admits(&self, other: &Datum) -> bool {
        self.ty == other.ty && self.lanes.iter().zip(&other.lanes).all(|(a, b)| a.admits(self.ty, b.bits))
    }
}

/// The value as a literal of the IR text. A lane that is open, and no NaN, is `undef`.
impl fmt::Display for Datum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lanes = self.lanes.iter().map(|lane| match lane.open != 0 && !lane.is_nan(self.ty) {
            true => "undef".to_owned(),
            false => text::print_literal(self.ty, lane.bits),
        });
        let lanes = lanes.collect::<Vec<_>>().join(", ");
        if self.ty.is_vector() { write!(f, "[{lanes}]") } else { f.write_str(&lanes) }
    }
}

/// The kinds of reason for which a run stops early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultKind {
    /// The program ran `trap`.
    Trap,
    /// The program ran `unreachable`.
    Unreachable,
    /// An integer division by zero, or one that overflows.
    Division,
    /// The program relied on an open value.
    OpenValue,
    /// An access outside an object, to one that does not allow it, or with a broken alignment.
    Memory,
    /// A call of something that is no defined function, or with the wrong arguments.
    Call,
    /// The fuel ran out.
    OutOfFuel,
    /// Calls nest too deep, or the program takes too much memory.
    OutOfMemory,
    /// A host function failed.
    Host,
    /// A host function ended the program with this status, as C's `exit` does.
    Exit(i32),
    /// Only some invocations of a workgroup reached a `barrier` or `subgroup_reduce`.
    Divergence,
}

/// Why and where a run stopped early.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// The kind of reason.
    pub kind: FaultKind,
    /// The place and the cause.
    pub diagnostic: Box<Diagnostic>,
}

impl Fault {
    /// A fault that has no place yet. The interpreter adds that of the running instruction.
    #[doc(hidden)]
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Fault {
        Fault { kind, diagnostic: Box::new(Diagnostic::new(message)) }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.diagnostic.fmt(f)
    }
}

impl std::error::Error for Fault {}

impl From<Fault> for Diagnostic {
    fn from(fault: Fault) -> Diagnostic {
        *fault.diagnostic
    }
}

type HostFunction<'m> = Box<dyn FnMut(&mut Memory, &[Datum]) -> Result<Vec<Datum>, Fault> + 'm>;

/// A module's data, and the means to call its functions. Memory lasts from one call to the next.
pub struct Interpreter<'m> {
    /// The program's memory.
    pub memory: Memory,
    /// How many more instructions may run. There is no limit at first.
    pub fuel: u64,
    /// Whether [`Interpreter::call`] hands back an open result, rather than report it.
    pub allow_open_results: bool,
    /// Whether to collect [`Interpreter::float_events`].
    pub watch_floats: bool,
    /// Whether f32 arithmetic takes subnormal operands and results for zeros, as some hardware does.
    pub flush_subnormals: bool,
    /// How many invocations a native subgroup has: 32 at first.
    pub subgroup_size: NonZeroU32,
    module: &'m Module,
    addresses: SecondaryMap<Symbol, u64>,
    bodies: SecondaryMap<Symbol, Option<&'m Function>>,
    programs: SecondaryMap<Symbol, Option<std::rc::Rc<program::Program<'m>>>>,
    hosts: rustc_hash::FxHashMap<Symbol, HostFunction<'m>>,
    events: Vec<FloatEvent>,
}

impl<'m> Interpreter<'m> {
    /// Loads a module, which the verifier must accept.
    ///
    /// # Errors
    ///
    /// If its data takes too much memory.
    pub fn new(module: &'m Module) -> Result<Interpreter<'m>, Fault> {
        let mut this = Interpreter {
            memory: Memory::new(module.address_bytes()),
            fuel: u64::MAX,
            allow_open_results: false,
            watch_floats: false,
            flush_subnormals: false,
            subgroup_size: NonZeroU32::new(32).expect("32 is not zero"),
            module,
            addresses: SecondaryMap::new(),
            bodies: SecondaryMap::new(),
            programs: SecondaryMap::new(),
            hosts: Default::default(),
            events: Vec::new(),
        };
        module.functions.iter().for_each(|func| this.bodies[func.symbol] = Some(func));
        let contents = |symbol: Symbol| module.symbols[symbol].data()?.initializer.as_ref();
        for (symbol, data) in module.symbols.iter() {
            let defined = this.bodies[symbol].is_some() || contents(symbol).is_some();
            this.addresses[symbol] = match (&data.kind, contents(symbol)) {
                _ if !defined && data.linkage == Linkage::Weak => 0,
                (SymbolKind::Function(_), _) => this.memory.create(0, Align::ONE, Role::Function(symbol))?,
                (SymbolKind::Data(data), None) => this.memory.create(0, data.align, Role::Imported)?,
                (SymbolKind::Data(data), Some(contents)) => {
                    this.memory.create(contents.size, data.align, Role::Global)?
                }
            };
        }
        for (symbol, data) in module.symbols.iter() {
            let (Some(contents), address) = (contents(symbol), this.addresses[symbol]) else { continue };
            this.memory.fill(address, Lane::known(0), contents.size)?;
            this.memory.write(address, &contents.bytes)?;
            for relocation in &contents.relocations {
                let target = this.addresses[relocation.target].wrapping_add_signed(relocation.addend);
                this.memory
                    .write(address + relocation.offset, &target.to_le_bytes()[..relocation.bytes as usize])?;
            }
            if data.data().is_some_and(|data| !data.writable) {
                this.memory.protect(address);
            }
        }
        Ok(this)
    }

    /// Supplies an imported function. Nothing happens if the module does not import it.
    pub fn define(
        &mut self,
        name: &str,
        function: impl FnMut(&mut Memory, &[Datum]) -> Result<Vec<Datum>, Fault> + 'm,
    ) {
        if let Some(symbol) = self.module.symbols.lookup(name) {
            self.hosts.insert(symbol, Box::new(function));
        }
    }

    /// Supplies the contents of imported data. Nothing happens if the module does not import it.
    pub fn define_data(&mut self, name: &str, bytes: &[u8]) {
        self.address(name).into_iter().for_each(|address| self.memory.supply(address, bytes));
    }

    /// The address of a symbol.
    pub fn address(&self, name: &str) -> Option<u64> {
        self.module.symbols.lookup(name).map(|symbol| self.addresses[symbol])
    }

    /// Runs a function to its end, and gives its results.
    ///
    /// # Errors
    ///
    /// If the function is not defined, the arguments do not suit it, or it faults.
    pub fn call(&mut self, name: &str, args: &[Datum]) -> Result<Vec<Datum>, Fault> {
        self.dispatch(name, args, [1; 3])
    }

    /// Like [`Interpreter::call`], but a kernel runs in so many workgroups along x, y and z.
    ///
    /// # Errors
    ///
    /// As for [`Interpreter::call`].
    pub fn dispatch(&mut self, name: &str, args: &[Datum], groups: [u32; 3]) -> Result<Vec<Datum>, Fault> {
        let wrong =
            |message: String| Fault::new(FaultKind::Call, format!("@{} {message}", name.escape_debug()));
        let func = self.module.symbols.lookup(name).and_then(|symbol| self.bodies[symbol]);
        let func = func.ok_or_else(|| wrong("is not a function that the module defines".into()))?;
        let wanted: Vec<Type> = func.signature.param_types().collect();
        let given: Vec<Type> = args.iter().map(Datum::ty).collect();
        if given != wanted && !(func.signature.fixed_params.is_some() && given.starts_with(&wanted)) {
            return Err(wrong(format!("takes {wanted:?}, not {given:?}")));
        }
        match self.module.workgroup(func.symbol) {
            Some(workgroup) => {
                workgroups::dispatch(self, (func, workgroup), args, groups).map(|()| Vec::new())
            }
            None => machine::run(self, func, args),
        }
    }

    /// The first overflow, the first flush to zero and so on, in the order in which they happened.
    pub fn float_events(&self) -> &[FloatEvent] {
        &self.events
    }
}
