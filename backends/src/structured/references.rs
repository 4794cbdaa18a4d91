//! Which symbols a module uses, and how.

use hemi_ir::{EntitySet, Module, Opcode, SecondaryMap, Signature, Symbol, ValueDef};

use super::signature_of;

pub(crate) struct References {
    /// For a function, the legal signature of its body, or else of its first call. C declares some
    /// functions without their parameters, so a call knows better than a declaration.
    signatures: SecondaryMap<Symbol, Option<Signature>>,
    defined: EntitySet<Symbol>,
    address_taken: EntitySet<Symbol>,
}

impl References {
    pub fn new(module: &Module) -> References {
        let (mut signatures, mut defined, mut address_taken) =
            (SecondaryMap::<Symbol, Option<Signature>>::new(), EntitySet::new(), EntitySet::new());
        for func in &module.functions {
            defined.insert(func.symbol);
            signatures[func.symbol] = Some(func.signature.clone());
            let symbol =
                |&value| if let ValueDef::Symbol(symbol) = func.def(value) { Some(symbol) } else { None };
            for inst in func.all_insts() {
                let is_call = func[inst].opcode == Opcode::Call;
                if let Some(callee) = func[inst].args.first().filter(|_| is_call).and_then(symbol) {
                    match module.symbols[callee].function() {
                        Some(_) => {
                            _ = signatures[callee].get_or_insert_with(|| signature_of(func, inst).clone())
                        }
                        None => _ = address_taken.insert(callee),
                    }
                }
                address_taken.extend(func[inst].args[usize::from(is_call)..].iter().filter_map(symbol));
            }
            let edges = func.blocks().iter().flat_map(|&block| func.edges(block));
            address_taken.extend(edges.flat_map(|edge| &edge.args).filter_map(symbol));
        }
        for (symbol, data) in module.symbols.iter() {
            if let Some(contents) = data.data().and_then(|data| data.initializer.as_ref()) {
                defined.insert(symbol);
                address_taken.extend(contents.relocations.iter().map(|relocation| relocation.target));
            }
        }
        for symbol in address_taken.keys().filter(|&symbol| address_taken.contains(symbol)) {
            if let Some(decl) = module.symbols[symbol].function() {
                signatures[symbol].get_or_insert_with(|| decl.signature.clone());
            }
        }
        References { signatures, defined, address_taken }
    }

    pub fn is_defined(&self, symbol: Symbol) -> bool {
        self.defined.contains(symbol)
    }

    /// Whether the module defines the symbol or refers to it. No output has the others.
    pub fn is_used(&self, symbol: Symbol) -> bool {
        self.is_defined(symbol) || self.is_address_taken(symbol) || self.signatures[symbol].is_some()
    }

    /// Whether it is used other than by calling it.
    pub fn is_address_taken(&self, symbol: Symbol) -> bool {
        self.address_taken.contains(symbol)
    }

    /// The signature of a function that is used.
    pub fn signature(&self, symbol: Symbol) -> Option<&Signature> {
        self.signatures[symbol].as_ref()
    }
}
