//! Functions that are added, replaced and freed while others run.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hemi_jit::EntryPoints;

use crate::{Compiler, Error, Jit, Linkage, Module, Result, Signature};

/// A set of compiled functions, each at an address that stays the same when it is replaced. Any
/// thread may define, replace and call them at any time.
///
/// A module calls the functions that it imports through these addresses, so it follows their
/// replacements. Its calls to its own functions are direct, and may be inlined: put each function
/// that will be replaced in a module of its own.
///
/// ```
/// use hemi::{Compiler, LiveJit, Module, Options, Target};
///
/// let giving = |n| Module::parse("f.hemi", &format!("func @f() -> i32 {{\nreturn {n}\n}}"));
/// let (live, compiler) = (LiveJit::new(), &mut Compiler::new(Target::host(), Options::default()));
/// live.define(compiler, giving(1)?)?;
/// // SAFETY: this is the function's signature, and `live` outlives the calls.
/// let f: extern "C" fn() -> i32 = unsafe { std::mem::transmute(live.address("f")?) };
/// assert_eq!(f(), 1);
/// live.define(compiler, giving(2)?)?;
/// assert_eq!(f(), 2);
/// // No thread is in the first version any more.
/// drop(live.take_retired());
/// # Ok::<(), hemi::Error>(())
/// ```
#[derive(Default)]
pub struct LiveJit(Mutex<Table>);

/// Code that a [`LiveJit`] no longer leads to. Dropping it frees that code and its module's data, so
/// keep it until no thread can still be running there, or hold an address from there.
#[derive(Debug)]
#[must_use]
pub struct Retired(Vec<Arc<Jit>>);

impl Retired {
    /// How many modules dropping it frees.
    pub fn modules(&self) -> usize {
        self.0.len()
    }
}

#[derive(Default)]
struct Table {
    entry_points: EntryPoints,
    functions: HashMap<String, Entry>,
    /// The modules of which no function is current.
    retired: Vec<Arc<Jit>>,
}

struct Entry {
    number: usize,
    signature: Signature,
    /// The module with the current code, unless the function was removed.
    code: Option<Arc<Jit>>,
}

extern "C" fn removed() {
    eprintln!("hemi: a function was called after it was removed from its `LiveJit`");
    std::process::abort();
}

fn missing(name: &str) -> Error {
    Error::new(format!("@{} is not defined", name.escape_debug()))
}

/// Whether calls that were compiled for one signature suit the other.
fn same_calls(a: &Signature, b: &Signature) -> bool {
    let passed = |params: &[crate::Param]| -> Vec<_> {
        params.iter().map(|p| (p.ty, p.passing, p.extension)).collect()
    };
    let calls = |signature: &Signature| {
        (passed(&signature.params), passed(&signature.results), signature.fixed_params)
    };
    calls(a) == calls(b)
}

impl Table {
    fn retire(&mut self, code: Option<Arc<Jit>>) {
        self.retired.extend(code.filter(|code| Arc::strong_count(code) == 1));
    }
}

impl fmt::Debug for LiveJit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LiveJit").finish_non_exhaustive()
    }
}

impl LiveJit {
    /// A set with no function.
    pub fn new() -> LiveJit {
        LiveJit::default()
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Compiles a module, and adds each of its functions that is not local, in place of any of the
    /// same name. Imports are looked up here, and then in the process's libraries.
    ///
    /// # Errors
    ///
    /// As for [`Compiler::jit`], or if a name was defined with another signature. Nothing changes then.
    pub fn define(&self, compiler: &mut Compiler, module: Module) -> Result<()> {
        self.define_with(compiler, module, |_| None)
    }

    /// Like [`LiveJit::define`], but `imports` is asked for each import that is not defined here.
    ///
    /// # Errors
    ///
    /// As for [`LiveJit::define`].
    pub fn define_with(
        &self,
        compiler: &mut Compiler,
        module: Module,
        imports: impl Fn(&str) -> Option<*const u8>,
    ) -> Result<()> {
        let symbols = module.inner.functions.iter().map(|func| &module.inner.symbols[func.symbol]);
        let exported = symbols.filter(|symbol| symbol.linkage != Linkage::Local);
        let defined: Vec<_> = exported
            .filter_map(|symbol| Some((symbol.name().to_owned(), symbol.function()?.signature.clone())))
            .collect();
        let code =
            Arc::new(compiler.jit_with(module, |name| self.address(name).ok().or_else(|| imports(name)))?);

        let mut table = self.table();
        let mut numbers = Vec::new();
        for (name, signature) in &defined {
            let number = match table.functions.get(name) {
                Some(old) if same_calls(&old.signature, signature) => old.number,
                Some(_) => {
                    return Err(Error::new(format!(
                        "@{} was defined with another signature",
                        name.escape_debug()
                    )));
                }
                None => table
                    .entry_points
                    .add()
                    .map_err(|error| Error::new(format!("cannot map memory: {error}")))?,
            };
            numbers.push((number, code.address(name)?));
        }
        for ((name, signature), (number, target)) in defined.into_iter().zip(numbers) {
            table.entry_points.point(number, target);
            let old = table.functions.insert(name, Entry { number, signature, code: Some(code.clone()) });
            table.retire(old.and_then(|old| old.code));
        }
        // While the table is locked, the count of each module's references is that of its entries.
        drop(code);
        Ok(())
    }

    /// The address of a function. It stays valid, and leads to the current code, while `self` lives.
    ///
    /// # Errors
    ///
    /// If no function has the name.
    pub fn address(&self, name: &str) -> Result<*const u8> {
        let table = self.table();
        let entry =
            table.functions.get(name).filter(|entry| entry.code.is_some()).ok_or_else(|| missing(name))?;
        Ok(table.entry_points.address(entry.number))
    }

    /// Removes a function. Until it is defined again, a call to its address ends the process.
    ///
    /// # Errors
    ///
    /// If no function has the name.
    pub fn remove(&self, name: &str) -> Result<()> {
        let table = &mut *self.table();
        let entry = table
            .functions
            .get_mut(name)
            .filter(|entry| entry.code.is_some())
            .ok_or_else(|| missing(name))?;
        table.entry_points.point(entry.number, removed as *const u8);
        let code = entry.code.take();
        table.retire(code);
        Ok(())
    }

    /// Takes the modules whose functions have all been replaced or removed. Until then they stay in memory.
    pub fn take_retired(&self) -> Retired {
        Retired(std::mem::take(&mut self.table().retired))
    }
}
