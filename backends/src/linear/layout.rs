//! The addresses in a finished module: the stack first, so that it traps when it overflows, then the data,
//! then the heap. The address of a function is its place in a table, whose first entry is null.

use hemi_ir::{Diagnostic, Initializer, Linkage, Module, SecondaryMap, Symbol};

use crate::structured::References;

pub(crate) const PAGE_BYTES: u32 = 1 << 16;
pub(crate) const STACK_BYTES: u32 = 1 << 20;
const LARGEST_ADDRESS: u64 = (1 << 31) - PAGE_BYTES as u64;

pub(crate) struct Layout {
    /// Imported data has none: the host gives it. A weak symbol that the module lacks is null.
    pub addresses: SecondaryMap<Symbol, Option<u32>>,
    /// The functions from address 1 on.
    pub table: Vec<Symbol>,
    pub heap_base: u32,
}

impl Layout {
    pub fn new(module: &Module, references: &References) -> Result<Layout, Diagnostic> {
        let (mut addresses, mut table, mut end) = (SecondaryMap::new(), Vec::new(), u64::from(STACK_BYTES));
        for (symbol, about) in module.symbols.iter() {
            addresses[symbol] = match about.data().map(|data| (data.align, &data.initializer)) {
                _ if about.linkage == Linkage::Weak && !references.is_defined(symbol) => Some(0),
                None => references.is_address_taken(symbol).then(|| {
                    table.push(symbol);
                    table.len() as u32
                }),
                Some((_, None)) => None,
                Some((align, Some(contents))) => {
                    let address = end.next_multiple_of(align.bytes());
                    end = address.saturating_add(contents.size.max(1));
                    if end > LARGEST_ADDRESS {
                        return Err(module.files.diagnostic(about.loc, "the data must total under 2 GiB"));
                    }
                    Some(address as u32)
                }
            };
        }
        Ok(Layout { addresses, table, heap_base: (end as u32).next_multiple_of(16) })
    }

    /// The pages that the memory starts with, which leave one for the heap.
    pub fn pages(&self) -> u32 {
        self.heap_base.div_ceil(PAGE_BYTES) + 1
    }

    /// Whether the host gives the symbol.
    pub fn imports(&self, references: &References, symbol: Symbol) -> bool {
        references.is_used(symbol) && !references.is_defined(symbol) && self.addresses[symbol] != Some(0)
    }

    /// Each piece of data that is not all zeros, with its address and its bytes up to the last that is set.
    pub fn segments<'a>(&'a self, module: &'a Module) -> impl Iterator<Item = (Symbol, u32, Vec<u8>)> + 'a {
        module.symbols.iter().filter_map(|(symbol, about)| {
            let bytes = self.contents(about.data()?.initializer.as_ref()?);
            Some((symbol, self.addresses[symbol]?, bytes)).filter(|(_, _, bytes)| !bytes.is_empty())
        })
    }

    fn contents(&self, contents: &Initializer) -> Vec<u8> {
        let mut bytes = contents.bytes.clone();
        for relocation in &contents.relocations {
            let (start, size) = (relocation.offset as usize, relocation.bytes as usize);
            let address =
                self.addresses[relocation.target].unwrap_or(0).wrapping_add(relocation.addend as u32);
            bytes.resize(bytes.len().max(start + size), 0);
            bytes[start..][..size].copy_from_slice(&u64::from(address).to_le_bytes()[..size]);
        }
        bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
        bytes
    }
}

/// What a finished module exports besides `memory` and `__heap_base`: its functions, and the addresses of its data.
/// Hidden symbols are among them, since clang hides all that it compiles for WebAssembly.
pub(crate) fn exports(module: &Module, references: &References) -> Result<Vec<Symbol>, Diagnostic> {
    let mut exports = Vec::new();
    for (symbol, about) in module.symbols.iter() {
        if references.is_defined(symbol) && about.linkage != Linkage::Local {
            if ["memory", "__heap_base"].contains(&about.name()) {
                let message = format!("`{}` cannot be exported: the module exports its own", about.name());
                return Err(module.files.diagnostic(about.loc, message));
            }
            exports.push(symbol);
        }
    }
    Ok(exports)
}
