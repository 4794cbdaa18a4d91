//! Drops the bodies and contents of local symbols that nothing outside the module can reach.

use hemi_ir::{EntitySet, Function, Linkage, Module, SecondaryMap, Symbol, SymbolKind, ValueDef};

/// The symbols that a function refers to, once for each use.
pub(crate) fn references(func: &Function) -> impl Iterator<Item = Symbol> + '_ {
    func.blocks().iter().flat_map(|&block| func.uses(block)).filter_map(|used| match func.def(used) {
        ValueDef::Symbol(symbol) => Some(symbol),
        _ => None,
    })
}

pub(crate) fn run(module: &mut Module) {
    let mut bodies = SecondaryMap::<Symbol, Option<&Function>>::new();
    module.functions.iter().for_each(|func| bodies[func.symbol] = Some(func));
    let (visible, local): (Vec<_>, Vec<_>) = module
        .symbols
        .iter()
        .map(|(symbol, _)| symbol)
        .partition(|&symbol| module.symbols[symbol].linkage != Linkage::Local);
    let (mut pending, mut live) = (visible, EntitySet::new());
    pending.extend(module.constructors_and_destructors().concat());
    while let Some(symbol) = pending.pop() {
        if live.insert(symbol) {
            let contents = module.symbols[symbol].data().and_then(|data| data.initializer.as_ref());
            pending.extend(
                contents
                    .into_iter()
                    .flat_map(|contents| &contents.relocations)
                    .map(|relocation| relocation.target),
            );
            pending.extend(bodies[symbol].into_iter().flat_map(references));
        }
    }
    module.functions.retain(|func| live.contains(func.symbol));
    for symbol in local.into_iter().filter(|&symbol| !live.contains(symbol)) {
        if let SymbolKind::Data(data) = &mut module.symbols[symbol].kind {
            data.initializer = None;
        }
    }
}
