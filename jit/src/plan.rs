//! Where everything goes in an image: first the code, then what is read-only, then what is writable,
//! each on pages of its own. The whole is under 2 GiB, so a 32-bit distance spans it.

use hemi_backends::{CompiledFunction, Piece, Referent, RelocationKind, STUB_BYTES};
use hemi_ir::{Data, Diagnostic, Initializer, Module, SecondaryMap, Symbol};
use rustc_hash::FxHashMap;

use crate::mapping::page_bytes;

/// Hands out aligned offsets.
#[derive(Default)]
pub(crate) struct Extent {
    pub(crate) end: usize,
    pub(crate) align: usize,
}

impl Extent {
    fn take(&mut self, bytes: usize, align: usize) -> usize {
        // A size that saturates is refused in the end.
        let start = self.end.checked_next_multiple_of(align).unwrap_or(usize::MAX);
        (self.end, self.align) = (start.saturating_add(bytes), self.align.max(align));
        start
    }
}

/// Offsets from the start of the image.
#[derive(Default)]
pub(crate) struct Plan {
    /// Those of the functions and data that are defined. For thread-local data it is in `thread_data`.
    pub(crate) symbols: SecondaryMap<Symbol, Option<usize>>,
    /// Those of the two pieces of each function.
    pub(crate) pieces: Vec<[usize; 2]>,
    /// For each function that is called and may be far away, a jump through its cell.
    pub(crate) stubs: FxHashMap<Referent, usize>,
    /// For each referent that code reaches indirectly, two words: its address, or for thread-local
    /// data a [`Descriptor`](crate::thread_data::Descriptor).
    pub(crate) cells: FxHashMap<Referent, usize>,
    pub(crate) unwind_table: usize,
    pub(crate) code_end: usize,
    pub(crate) read_only_end: usize,
    pub(crate) whole: Extent,
    pub(crate) thread_data: Extent,
}

/// The data that a module defines.
pub(crate) fn defined_data(module: &Module) -> impl Iterator<Item = (Symbol, &Data, &Initializer)> {
    module.symbols.iter().filter_map(|(symbol, declared)| {
        declared.data().and_then(|data| Some((symbol, data, data.initializer.as_ref()?)))
    })
}

impl Plan {
    pub(crate) fn new(
        module: &Module,
        functions: &[CompiledFunction],
        unwind_bytes: usize,
    ) -> Result<Plan, Diagnostic> {
        let mut plan = Plan::default();
        for function in functions {
            let start = plan.whole.take(function.code.len(), function.code_align as usize);
            plan.symbols[function.symbol] = Some(start);
            plan.pieces.push([start; 2]);
        }
        let mut indirect = Vec::new();
        for relocation in functions.iter().flat_map(|function| &function.relocations) {
            let near =
                matches!(relocation.referent, Referent::Symbol(symbol) if plan.symbols[symbol].is_some());
            match relocation.kind {
                RelocationKind::Relative => continue,
                RelocationKind::Call if near => continue,
                RelocationKind::Call => {
                    plan.stubs
                        .entry(relocation.referent)
                        .or_insert_with(|| plan.whole.take(STUB_BYTES, STUB_BYTES));
                }
                RelocationKind::Indirect | RelocationKind::ThreadLocal => {}
            }
            indirect.push(relocation.referent);
        }
        plan.code_end = plan.whole.take(0, page_bytes());

        for referent in indirect {
            plan.cells.entry(referent).or_insert_with(|| plan.whole.take(16, 8));
        }
        for (function, pieces) in functions.iter().zip(&mut plan.pieces) {
            pieces[Piece::Constants as usize] =
                plan.whole.take(function.constants.len(), function.constants_align as usize);
        }
        // A zero word ends the table.
        plan.unwind_table = plan.whole.take(unwind_bytes + 4, 8);
        plan.place_data(module, false);
        plan.read_only_end = plan.whole.take(0, page_bytes());
        plan.place_data(module, true);

        if i32::try_from(plan.whole.end.max(plan.thread_data.end)).is_err() {
            return Err(Diagnostic::new("the module's code and data take 2 GiB or more"));
        }
        Ok(plan)
    }

    fn place_data(&mut self, module: &Module, writable: bool) {
        for (symbol, data, contents) in defined_data(module).filter(|(_, data, _)| data.writable == writable)
        {
            let extent = if data.thread_local { &mut self.thread_data } else { &mut self.whole };
            // Even an empty object has an address of its own.
            self.symbols[symbol] =
                Some(extent.take(contents.size.max(1) as usize, data.align.bytes() as usize));
        }
    }
}
