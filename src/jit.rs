//! Compiled code in this process, and calls to it with any signature.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use hemi_jit::{GuardedBuffer, Image};

use crate::call::packed;
use crate::interpreter::main_parameter_count;
use crate::{
    Call, Compiler, Datum, Error, Level, Linkage, Module, Options, Outcome, Result, Signature, Target, Type,
};

/// A module's code and data, loaded into this process. Dropping it frees them.
///
/// ```
/// use hemi::{Compiler, Module, Options, Target};
///
/// let module = Module::parse("twice.hemi", "func @twice(%x: i32) -> i32 {\n%y = add %x, %x\nreturn %y\n}")?;
/// let jit = Compiler::new(Target::host(), Options::default()).jit(module)?;
/// // SAFETY: this is the function's signature, and `jit` outlives the call.
/// let twice: extern "C" fn(i32) -> i32 = unsafe { std::mem::transmute(jit.address("twice")?) };
/// assert_eq!(twice(21), 42);
/// # Ok::<(), hemi::Error>(())
/// ```
pub struct Jit {
    image: Image,
    target: Target,
    signatures: HashMap<String, Signature>,
    /// The names of the constructors and of the destructors, in the order of running.
    hooks: [Vec<String>; 2],
    trampolines: Mutex<HashMap<Signature, Arc<Jit>>>,
}

impl fmt::Debug for Jit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jit").field("functions", &self.signatures.keys()).finish_non_exhaustive()
    }
}

impl Jit {
    pub(crate) fn new(image: Image, module: &hemi_ir::Module, target: Target) -> Jit {
        let symbols = module.functions.iter().map(|func| &module.symbols[func.symbol]);
        let signatures =
            symbols.filter_map(|data| Some((data.name().to_owned(), data.function()?.signature.clone())));
        let name = |symbol| module.symbols[symbol].name().to_owned();
        let hooks = module.constructors_and_destructors().map(|list| list.into_iter().map(name).collect());
        Jit { image, target, hooks, signatures: signatures.collect(), trampolines: Mutex::default() }
    }

    /// The address of a function or of data, valid while the `Jit` lives. Functions follow the C ABI.
    ///
    /// # Errors
    ///
    /// If the module does not define it. The optimizer may remove a local symbol.
    pub fn address(&self, name: &str) -> Result<*const u8> {
        self.image
            .address(name)
            .ok_or_else(|| Error::new(format!("the module does not define @{}", name.escape_debug())))
    }

    /// Makes a call, as [`Interpreter::run`](crate::Interpreter::run) does. Each array is copied to
    /// end at an unmapped page, so that reaching past its end stops the process.
    ///
    /// # Errors
    ///
    /// If the call does not suit the function, or the function wrote in front of an array.
    ///
    /// # Safety
    ///
    /// The code runs unchecked, so the call must be one that the interpreter runs without a fault.
    #[expect(unsafe_code, reason = "it runs generated code")]
    pub unsafe fn run(&self, call: &Call) -> Result<Outcome> {
        let signature = self.signatures.get(call.function());
        let signature = call.check(signature)?;
        let copy = |array: &Datum| GuardedBuffer::new(array.as_bytes());
        let buffers: std::io::Result<Vec<_>> = call.arrays().map(copy).collect();
        let buffers = buffers.map_err(|error| Error::new(format!("cannot map an array: {error}")))?;
        let addresses: Vec<u64> = buffers.iter().map(|buffer| buffer.address() as u64).collect();
        let arguments: Vec<u8> =
            call.values(&addresses).flat_map(|value| value.as_bytes().to_vec()).collect();
        let mut results = vec![0u8; packed::size(signature.result_types())];

        let trampoline = self.trampoline(signature)?;
        let words = [self.address(call.function())?, arguments.as_ptr(), results.as_mut_ptr()]
            .map(|pointer| pointer as u64);
        // SAFETY: the trampoline takes these three addresses, and the caller vouches for the function.
        unsafe { trampoline.image.call("call", &words) };

        if !buffers.iter().all(GuardedBuffer::is_front_intact) {
            return Err(Error::new(format!(
                "@{} wrote in front of an array",
                call.function().escape_debug()
            )));
        }
        let arrays =
            call.arrays().zip(&buffers).map(|(array, buffer)| Datum::from_bytes(array.ty(), buffer.bytes()));
        Ok(Outcome::new(packed::results(signature, &results), arrays.collect(), &addresses))
    }

    /// Runs a C `main` with these arguments, the program's name first, and gives its exit status.
    /// The module's constructors run before it, and its destructors if it returns.
    ///
    /// # Errors
    ///
    /// If the function has no signature that `main` may have.
    ///
    /// # Safety
    ///
    /// The code runs unchecked, and can do whatever a C program can.
    #[expect(unsafe_code, reason = "it runs generated code")]
    pub unsafe fn run_main(&self, function: &str, arguments: &[&[u8]]) -> Result<i32> {
        main_parameter_count(function, self.signatures.get(function))?;
        let mut strings: Vec<Vec<u8>> =
            arguments.iter().map(|argument| [argument, &b"\0"[..]].concat()).collect();
        let mut table: Vec<u64> =
            strings.iter_mut().map(|string| string.as_mut_ptr() as u64).chain([0]).collect();
        let argv = table.as_mut_ptr() as u64;
        let no_environment = argv + 8 * arguments.len() as u64;
        // SAFETY: the C ABI lets a function ignore arguments, and the caller vouches for the function.
        let call =
            |name: &str| unsafe { self.image.call(name, &[arguments.len() as u64, argv, no_environment]) };
        self.hooks[0].iter().for_each(|name| _ = call(name));
        let status = call(function);
        self.hooks[1].iter().for_each(|name| _ = call(name));
        Ok(status.filter(|_| !self.signatures[function].results.is_empty()).unwrap_or(0) as i32)
    }

    /// Code for `call(function, arguments, results)`, whose values lie packed in memory.
    fn trampoline(&self, signature: &Signature) -> Result<Arc<Jit>> {
        let mut known = self.trampolines.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        if let Some(trampoline) = known.get(signature) {
            return Ok(trampoline.clone());
        }
        let mut module = Module::new();
        let symbol =
            module.declare_function("call", Linkage::Global, Signature::new(&[Type::PTR; 3], &[]))?;
        let mut b = module.build(symbol);
        let [function, from, to] = b.params();
        packed::call(&mut b, function, signature, from, to);
        b.ret(&[]);
        b.finish()?;
        let trampoline =
            Compiler::new(self.target.clone(), Options::default().level(Level::O0)).jit(module)?;
        Ok(known.entry(signature.clone()).or_insert(Arc::new(trampoline)).clone())
    }
}
