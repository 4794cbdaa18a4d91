//! Links compiled functions and data into the running process.

use std::ffi::CString;
use std::io;
use std::sync::Arc;

use hemi_backends::{
    CompiledFunction, Piece, Referent, RelocationKind, UnwindTable, jump_stub, write_debug_object,
};
use hemi_ir::{Diagnostic, Initializer, Linkage, Module, Symbol};
use hemi_microarch::{Arch, Model};
use rustc_hash::FxHashMap;

use crate::mapping::Mapping;
use crate::plan::{Plan, defined_data};
use crate::process::{self, RegisteredFrames};
use crate::thread_data::{self, Descriptor, ThreadData, Variable};
use crate::tools::{DebugObject, list_for_perf};

/// Functions and data in memory, ready to run. Dropping it frees them.
pub struct Image {
    // Fields are dropped in order, and the unwinder must forget the table before it is unmapped.
    _frames: Option<RegisteredFrames>,
    _debug_object: Option<DebugObject>,
    _mapping: Mapping,
    _variables: Vec<Arc<Variable>>,
    addresses: FxHashMap<Box<str>, usize>,
}

fn no_memory(error: io::Error) -> Diagnostic {
    Diagnostic::new(format!("cannot set up the memory for the compiled code: {error}"))
}

impl Image {
    /// Loads a module's data and its functions, which were compiled for the model. An imported symbol
    /// is what `host` gives for its name, or else the process's own symbol of that name.
    ///
    /// # Errors
    ///
    /// If the model is of another architecture, a symbol that is used is missing, or memory is short.
    pub fn load(
        module: &Module,
        functions: &[CompiledFunction],
        model: &Model,
        host: &dyn Fn(&str) -> Option<*const u8>,
    ) -> Result<Image, Diagnostic> {
        if Some(model.arch) != Arch::host() {
            let host = std::env::consts::ARCH;
            return Err(Diagnostic::new(format!(
                "code for {} cannot be run on this {host} machine",
                model.arch
            )));
        }
        let table = UnwindTable::new(functions, model.arch)?;
        let plan = Plan::new(module, functions, table.bytes.len())?;
        let mut mapping = Mapping::new(plan.whole.end, plan.whole.align).map_err(no_memory)?;
        let linker = Linker { module, plan: &plan, host, start: mapping.start(), arch: model.arch };

        let memory = mapping.bytes();
        let thread_data = linker.write_data(memory)?;
        let variables = linker.write_cells(memory, thread_data.as_ref())?;
        for (function, &pieces) in functions.iter().zip(&plan.pieces) {
            linker.write_function(memory, function, pieces)?;
        }
        memory[plan.unwind_table..][..table.bytes.len()].copy_from_slice(&table.bytes);
        for (field, [code, _]) in table.starts.iter().map(|field| plan.unwind_table + field).zip(&plan.pieces)
        {
            put(memory, field, (*code as i32 - field as i32).to_le_bytes());
        }
        mapping.seal(0..plan.code_end, true).map_err(no_memory)?;
        mapping.seal(plan.code_end..plan.read_only_end, false).map_err(no_memory)?;

        let has_lines = functions.iter().any(|function| !function.lines.is_empty());
        let debug_object =
            has_lines.then(|| write_debug_object(module, functions, model, linker.start as u64));
        let debug_object = debug_object.transpose()?.map(DebugObject::new);
        let ranges = functions.iter().zip(&plan.pieces).map(|(function, [code, _])| {
            (linker.start + code, function.code.len(), module.symbols[function.symbol].name())
        });
        list_for_perf(ranges)
            .map_err(|error| Diagnostic::new(format!("cannot write the map for perf: {error}")))?;

        // SAFETY: the table was just written, with zeros after it, and is sealed. `Image` drops the
        // registration before the mapping.
        let frames = (!functions.is_empty())
            .then(|| unsafe { RegisteredFrames::new(linker.start + plan.unwind_table) });
        let shared = module
            .symbols
            .iter()
            .filter(|(_, declared)| !declared.data().is_some_and(|data| data.thread_local));
        let addresses = shared.filter_map(|(symbol, declared)| {
            Some((declared.name().into(), linker.start + plan.symbols[symbol]?))
        });
        Ok(Image {
            _frames: frames,
            _debug_object: debug_object,
            _mapping: mapping,
            _variables: variables,
            addresses: addresses.collect(),
        })
    }

    /// The address of a function or of data that the module defines, unless that is thread-local.
    pub fn address(&self, name: &str) -> Option<*const u8> {
        self.addresses.get(name).map(|&address| std::ptr::with_exposed_provenance(address))
    }

    /// Calls a function, if there is one of that name, and gives the register of its first integer result.
    ///
    /// # Panics
    ///
    /// If there are more than six arguments.
    ///
    /// # Safety
    ///
    /// The name must be a function's, whose parameters are integers and addresses that `args` gives.
    /// The machine must have the model's features, and what the function does must be sound.
    pub unsafe fn call(&self, name: &str, args: &[u64]) -> Option<u64> {
        type Function = extern "C-unwind" fn(u64, u64, u64, u64, u64, u64) -> u64;
        let mut all = [0; 6];
        all[..args.len()].copy_from_slice(args);
        // SAFETY: the caller vouches for the function. It ignores the registers that it has no parameters for.
        let function = unsafe { std::mem::transmute::<*const u8, Function>(self.address(name)?) };
        Some(function(all[0], all[1], all[2], all[3], all[4], all[5]))
    }
}

fn put<const N: usize>(memory: &mut [u8], offset: usize, bytes: [u8; N]) {
    memory[offset..offset + N].copy_from_slice(&bytes);
}

struct Linker<'a> {
    module: &'a Module,
    plan: &'a Plan,
    host: &'a dyn Fn(&str) -> Option<*const u8>,
    /// The address of the image.
    start: usize,
    arch: Arch,
}

impl Linker<'_> {
    fn find(&self, name: &str) -> Option<usize> {
        (self.host)(name).map(<*const u8>::expose_provenance).or_else(|| process::find_by_name(name))
    }

    fn complaint(&self, symbol: Symbol, problem: &str) -> Diagnostic {
        let declared = &self.module.symbols[symbol];
        self.module.files.diagnostic(declared.loc, format!("the symbol `{}` {problem}", declared.name()))
    }

    fn symbol(&self, symbol: Symbol) -> Result<usize, Diagnostic> {
        let declared = &self.module.symbols[symbol];
        let defined = self.plan.symbols[symbol].map(|offset| self.start + offset);
        let imported = || (declared.linkage != Linkage::Local).then(|| self.find(declared.name())).flatten();
        let address = defined.or_else(imported).or((declared.linkage == Linkage::Weak).then_some(0));
        address.ok_or_else(|| self.complaint(symbol, "is not defined by the module, the host or the process"))
    }

    fn library_function(&self, name: &str) -> Result<usize, Diagnostic> {
        let symbols = &self.module.symbols;
        if name == "__tls_get_addr" {
            return Ok((thread_data::address as *const ()).expose_provenance());
        }
        match symbols.lookup(name).filter(|&own| symbols[own].linkage != Linkage::Local) {
            Some(own) => self.symbol(own),
            None => self.find(name).ok_or_else(|| Diagnostic::new(format!("the C library has no `{name}`"))),
        }
    }

    fn write_contents(&self, memory: &mut [u8], contents: &Initializer) -> Result<(), Diagnostic> {
        memory[..contents.bytes.len()].copy_from_slice(&contents.bytes);
        for relocation in &contents.relocations {
            let address = (self.symbol(relocation.target)? as u64).wrapping_add_signed(relocation.addend);
            put(memory, relocation.offset as usize, address.to_le_bytes());
        }
        Ok(())
    }

    /// Writes the shared data, and returns the thread-local data if there is any.
    fn write_data(&self, memory: &mut [u8]) -> Result<Option<Arc<ThreadData>>, Diagnostic> {
        let mut template = vec![0; self.plan.thread_data.end];
        for (symbol, data, contents) in defined_data(self.module) {
            let offset = self.plan.symbols[symbol].expect("the plan has all defined data");
            self.write_contents(
                if data.thread_local { &mut template[offset..] } else { &mut memory[offset..] },
                contents,
            )?;
        }
        let thread_data =
            (!template.is_empty()).then(|| ThreadData::new(template, self.plan.thread_data.align));
        Ok(thread_data.transpose().map_err(no_memory)?.map(Arc::new))
    }

    fn variable(
        &self,
        symbol: Symbol,
        thread_data: Option<&Arc<ThreadData>>,
    ) -> Result<Variable, Diagnostic> {
        if let (Some(data), Some(offset)) = (thread_data, self.plan.symbols[symbol]) {
            return Ok(Variable::Defined(data.clone(), offset));
        }
        let name = CString::new(self.module.symbols[symbol].name())
            .ok()
            .filter(|name| process::find(name).is_some());
        name.map(Variable::Imported)
            .ok_or_else(|| self.complaint(symbol, "is not defined by the module or the process"))
    }

    /// Writes the cells and the stubs, and returns the thread-local variables that cells point to.
    fn write_cells(
        &self,
        memory: &mut [u8],
        thread_data: Option<&Arc<ThreadData>>,
    ) -> Result<Vec<Arc<Variable>>, Diagnostic> {
        let mut variables = Vec::new();
        let mut cells: Vec<_> = self.plan.cells.iter().collect();
        cells.sort_unstable_by_key(|&(_, cell)| cell);
        for (&referent, &cell) in cells {
            let address = match referent {
                Referent::Symbol(symbol)
                    if self.module.symbols[symbol].data().is_some_and(|data| data.thread_local) =>
                {
                    let variable = Arc::new(self.variable(symbol, thread_data)?);
                    let [first, second] = Descriptor::words(&variable);
                    put(memory, cell + 8, second.to_le_bytes());
                    variables.push(variable);
                    first
                }
                Referent::Symbol(symbol) => self.symbol(symbol)?,
                Referent::Library(name) => self.library_function(name)?,
                Referent::Own(_) => unreachable!("a function reaches its own pieces directly"),
            };
            put(memory, cell, address.to_le_bytes());
            if let Some(&stub) = self.plan.stubs.get(&referent) {
                put(
                    memory,
                    stub,
                    jump_stub(self.arch, (self.start + stub) as u64, (self.start + cell) as u64),
                );
            }
        }
        Ok(variables)
    }

    fn write_function(
        &self,
        memory: &mut [u8],
        function: &CompiledFunction,
        pieces: [usize; 2],
    ) -> Result<(), Diagnostic> {
        let start = |piece: Piece| pieces[piece as usize];
        memory[start(Piece::Code)..][..function.code.len()].copy_from_slice(&function.code);
        memory[start(Piece::Constants)..][..function.constants.len()].copy_from_slice(&function.constants);
        for relocation in &function.relocations {
            let referent = relocation.referent;
            let target = match (relocation.kind, referent, self.plan.stubs.get(&referent)) {
                (RelocationKind::Call, _, Some(stub)) => self.start + stub,
                (RelocationKind::Relative | RelocationKind::Call, Referent::Symbol(symbol), _) => {
                    self.symbol(symbol)?
                }
                (_, Referent::Own(piece), _) => self.start + start(piece),
                _ => self.start + self.plan.cells[&referent],
            };
            let field = start(relocation.piece) + relocation.offset as usize;
            let target = (target as u64).wrapping_add_signed(relocation.addend);
            if !relocation.field.fill(&mut memory[field..], (self.start + field) as u64, target) {
                return Err(match referent {
                    Referent::Symbol(symbol) => {
                        self.complaint(symbol, "is out of the reach of the code that uses it")
                    }
                    _ => Diagnostic::new("the module is too large for its code to reach all of it"),
                });
            }
        }
        Ok(())
    }
}
