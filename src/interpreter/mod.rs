//! The interpreter, behind the same calls that the JIT takes.

mod c_library;
mod memory;
mod printf;

use std::fmt;

use hemi_ir::interp;
pub use memory::Memory;

use crate::{Align, Call, Datum, Fault, FaultKind, FloatEvent, Module, Outcome, Result, Type};

/// Runs IR without compiling it. It is the specification: compiled code gives the same bits.
///
/// It stops with a [`Fault`] wherever compiled code could do anything, such as at an access outside an
/// object. Global data lasts from one call to the next. It supplies these imports itself: libm's common
/// functions, `malloc`, `calloc`, `free`, `exit`, `abort`, `strlen`, `strcmp`, `memcmp`, `putchar`,
/// `puts` and `printf`.
pub struct Interpreter<'m> {
    module: &'m Module,
    machine: interp::Interpreter<'m>,
}

impl fmt::Debug for Interpreter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Interpreter").finish_non_exhaustive()
    }
}

impl<'m> Interpreter<'m> {
    /// Loads a module.
    ///
    /// # Errors
    ///
    /// If it is malformed, or its data takes too much memory.
    pub fn new(module: &'m Module) -> Result<Interpreter<'m>> {
        module.verify()?;
        let mut machine = interp::Interpreter::new(&module.inner)?;
        c_library::define(&mut machine);
        Ok(Interpreter { module, machine })
    }

    /// Supplies an imported function, which gets the program's memory and the arguments, and gives the results. An
    /// error that it returns stops the program. Nothing happens if the module does not import the name.
    pub fn define(
        &mut self,
        name: &str,
        mut function: impl FnMut(&mut Memory<'_>, &[Datum]) -> Result<Vec<Datum>> + 'm,
    ) {
        self.machine.define(name, move |memory, args| {
            let args: Vec<Datum> = args.iter().map(Datum::from_interpreter).collect();
            let results = function(&mut Memory(memory), &args);
            let results = results.map_err(|error| Fault::new(FaultKind::Host, error.message))?;
            let typed = |result: &Datum| {
                result.to_interpreter(result.ty().try_with_lanes(result.len()).unwrap_or(result.ty()))
            };
            Ok(results.iter().map(typed).collect())
        });
    }

    /// Supplies the contents of imported data. Nothing happens if the module does not import the name.
    pub fn define_data(&mut self, name: &str, bytes: &[u8]) {
        self.machine.define_data(name, bytes);
    }

    /// Limits how many more instructions may run. There is no limit at first.
    pub fn set_fuel(&mut self, instructions: u64) {
        self.machine.fuel = instructions;
    }

    /// Whether to collect [`Interpreter::float_events`].
    pub fn watch_floats(&mut self, on: bool) {
        self.machine.watch_floats = on;
    }

    /// Whether f32 arithmetic takes subnormal operands and results for zeros. Turn it on to match a CPU of which
    /// [`Model::flushes_subnormals`](crate::microarch::Model::flushes_subnormals) holds.
    pub fn flush_subnormals(&mut self, on: bool) {
        self.machine.flush_subnormals = on;
    }

    /// How many invocations a kernel's native subgroups have. It is 32 at first.
    pub fn set_subgroup_size(&mut self, invocations: std::num::NonZeroU32) {
        self.machine.subgroup_size = invocations;
    }

    /// The first instruction that overflowed, the first that flushed to zero and the first that made a NaN.
    pub fn float_events(&self) -> &[FloatEvent] {
        self.machine.float_events()
    }

    /// Makes a call.
    ///
    /// # Errors
    ///
    /// If the call does not suit the function, or the function faults.
    pub fn run(&mut self, call: &Call) -> std::result::Result<Outcome, Fault> {
        let signature = call.check(self.module.signature(call.function()));
        let signature = signature.map_err(|error| Fault::new(FaultKind::Call, error.message))?;
        let mut addresses = Vec::new();
        for array in call.arrays() {
            addresses.push(self.place(array.as_bytes())?);
        }
        let values = call.values(&addresses).zip(signature.param_types());
        let arguments: Vec<_> = values.map(|(value, ty)| value.to_interpreter(ty)).collect();
        let results = self.machine.dispatch(call.function(), &arguments, call.workgroups())?;
        let mut arrays = Vec::new();
        for (array, &address) in call.arrays().zip(&addresses) {
            let (memory, size) = (&mut self.machine.memory, array.as_bytes().len() as u64);
            arrays.push(
                Datum::from_bytes(array.ty(), memory.read(address, size)?)
                    .with_open_bits(memory.open_bits(address, size)?),
            );
            memory.free(address)?;
        }
        Ok(Outcome::new(results.iter().map(Datum::from_interpreter).collect(), arrays, &addresses))
    }

    /// Runs a C `main` with these arguments, the program's name first, and gives its exit status.
    ///
    /// # Errors
    ///
    /// If the function has no signature that `main` may have, or it faults.
    pub fn run_main(&mut self, function: &str, arguments: &[&[u8]]) -> std::result::Result<i32, Fault> {
        let count = main_parameter_count(function, self.module.signature(function));
        let count = count.map_err(|error| Fault::new(FaultKind::Call, error.message))?;
        let (mut table, size) = (Vec::new(), self.machine.memory.address_bytes() as usize);
        for argument in arguments {
            table.extend(&self.place(&[argument, &b"\0"[..]].concat())?.to_le_bytes()[..size]);
        }
        table.extend(&[0; 8][..size]);
        let start = self.place(&table)?;
        let (argv, no_environment) = (start, start + (table.len() - size) as u64);
        let argc = interp::Datum::new(Type::I32, arguments.len() as u128);
        let values = [argc, interp::Datum::address(argv), interp::Datum::address(no_environment)];
        let module = self.module;
        let [constructors, destructors] = module.inner.constructors_and_destructors();
        let run_hooks = |machine: &mut interp::Interpreter, hooks: &[crate::Symbol]| {
            hooks.iter().map(|&hook| &module.inner.symbols[hook]).try_for_each(|hook| {
                let count = hook.function().map_or(0, |decl| decl.signature.params.len().min(values.len()));
                machine.call(hook.name(), &values[..count]).map(drop)
            })
        };
        let outcome = run_hooks(&mut self.machine, &constructors)
            .and_then(|()| self.machine.call(function, &values[..count]));
        match outcome.and_then(|results| run_hooks(&mut self.machine, &destructors).map(|()| results)) {
            Ok(results) => Ok(results.first().map_or(0, |status| status.bits() as i32)),
            Err(Fault { kind: FaultKind::Exit(status), .. }) => Ok(status),
            Err(fault) => Err(fault),
        }
    }

    /// Copies bytes into a new object, aligned as it would be if it ended at a page's end.
    fn place(&mut self, bytes: &[u8]) -> std::result::Result<u64, Fault> {
        let align = Align::new(1 << bytes.len().trailing_zeros().min(12)).unwrap_or(Align::ONE);
        let address = self.machine.memory.allocate(bytes.len() as u64, align)?;
        self.machine.memory.write(address, bytes).map(|()| address)
    }
}

/// How many of `argc`, `argv` and `envp` a `main` takes.
pub(crate) fn main_parameter_count(function: &str, signature: Option<&crate::Signature>) -> Result<usize> {
    let function = function.escape_debug();
    let signature =
        signature.ok_or_else(|| crate::Error::new(format!("the module defines no function @{function}")))?;
    let (params, results): (Vec<Type>, Vec<Type>) =
        (signature.param_types().collect(), signature.result_types().collect());
    if [Type::I32, Type::PTR, Type::PTR].starts_with(&params) && [Type::I32].starts_with(&results) {
        return Ok(params.len());
    }
    Err(crate::Error::new(format!(
        "@{function} must take `()` or `(i32, ptr)`, and return an i32 or nothing"
    )))
}
