//! Functions that run a module's constructors and destructors. They are plain IR, added before it is lowered.

use std::sync::Arc;

use hemi_ir::{
    Access, Align, Cursor, Function, FunctionDecl, Linkage, Loc, Module, Opcode, Signature, Symbol,
    SymbolKind, Type,
};

/// Adds a function, whose name gets a suffix if it is taken.
fn add(
    module: &mut Module,
    name: &str,
    linkage: Linkage,
    decl: FunctionDecl,
    fill: impl FnOnce(&Module, &mut Cursor),
) -> Symbol {
    let mut names =
        (0..).map(|number| if number == 0 { name.to_owned() } else { format!("{name}.{number}") });
    let symbol = names
        .find_map(|name| module.symbols.declare(&name, linkage, SymbolKind::Function(decl.clone())).ok());
    let mut func = Function::new(symbol.expect("some name is free"), decl.signature);
    let entry = func.entry();
    let c = &mut Cursor::new(&mut func, entry, Loc::UNKNOWN);
    fill(module, c);
    c.terminate(Opcode::Return, &[], []);
    let symbol = func.symbol;
    module.functions.push(func);
    symbol
}

/// Calls functions of the module, with zeros for any parameters.
fn call_each(module: &Module, c: &mut Cursor, hooks: &[Symbol]) {
    for &hook in hooks {
        let signature = &module.symbols[hook].function().expect("a hook is a function").signature;
        let zeros: Vec<_> = signature.param_types().map(|ty| c.func.constant(ty, 0)).collect();
        let callee = c.func.symbol_address(hook);
        c.call(callee, Arc::new(signature.clone()), &zeros);
    }
}

/// For a finished module: gives the function, if it needs one, that writes the addresses of imported data and
/// runs the constructors. Destructors get the export `__wasm_call_dtors`.
pub(crate) fn add_start(module: &mut Module) -> Option<Symbol> {
    let [constructors, destructors] = module.constructors_and_destructors();
    if !destructors.is_empty() {
        add(module, "__wasm_call_dtors", Linkage::Global, FunctionDecl::default(), |module, c| {
            call_each(module, c, &destructors)
        });
    }
    let is_imported =
        |symbol: Symbol| module.symbols[symbol].data().is_some_and(|data| data.initializer.is_none());
    let mut late = Vec::new();
    for (symbol, about) in module.symbols.iter() {
        let relocations = about
            .data()
            .into_iter()
            .flat_map(|data| &data.initializer)
            .flat_map(|contents| &contents.relocations);
        late.extend(
            relocations
                .filter(|relocation| is_imported(relocation.target))
                .map(|&relocation| (symbol, relocation)),
        );
    }
    let fill = |module: &Module, c: &mut Cursor| {
        for &(holder, relocation) in &late {
            let [holder, target] = [holder, relocation.target].map(|symbol| c.func.symbol_address(symbol));
            let (place, address) = (c.ptradd(holder, relocation.offset), c.ptradd(target, relocation.addend));
            let address = c.bitcast(address, Type::I64);
            let word = c.convert(Opcode::Trunc, address, Type::I32);
            c.store(place, word, Access::aligned(Align::ONE));
        }
        call_each(module, c, &constructors);
    };
    (!late.is_empty() || !constructors.is_empty())
        .then(|| add(module, "start", Linkage::Local, FunctionDecl::default(), fill))
}

/// For an object, which has only constructors: one for each destructor hands it to the C library.
pub(crate) fn register_destructors(module: &mut Module) {
    let [_, destructors] = module.constructors_and_destructors();
    let at_exit = Signature::new(&[Type::PTR; 3], &[Type::I32]);
    for &destructor in destructors.iter().rev() {
        let import =
            SymbolKind::Function(FunctionDecl { signature: at_exit.clone(), ..FunctionDecl::default() });
        let (Ok(register) | Err(register)) = module.symbols.declare("__cxa_atexit", Linkage::Global, import);
        let name = module.symbols[destructor].name().to_owned();
        let constructor = module.symbols[destructor].function().and_then(|decl| decl.destructor);
        let decl = FunctionDecl { signature: Signature::new(&[Type::PTR], &[]), ..FunctionDecl::default() };
        let handler = add(module, &format!("{name}.at_exit"), Linkage::Local, decl, |module, c| {
            call_each(module, c, &[destructor])
        });
        let decl = FunctionDecl { constructor, ..FunctionDecl::default() };
        add(module, &format!("{name}.register"), Linkage::Local, decl, |_, c| {
            let ([register, handler], null) =
                ([register, handler].map(|symbol| c.func.symbol_address(symbol)), c.func.int(Type::PTR, 0));
            c.call(register, Arc::new(at_exit.clone()), &[handler, null, null]);
        });
    }
}
