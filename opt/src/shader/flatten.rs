//! Inlines every call, callees first, and refuses what then still needs a stack or the host.

use hemi_ir::{
    Cursor, Diagnostic, Flags, Function, Imm, Inst, InstData, Module, Opcode, Passing, SecondaryMap, Symbol,
    SymbolData, Type, Value, ValueDef, Values, text,
};

use super::{ranges, rewrite};
use crate::copy;
use crate::scalar::inline::take_callees_first;

/// Inlining can double a function at each level, so there is a limit to the instructions of one.
const LARGEST: usize = 1 << 20;

#[derive(Clone, Default)]
enum State {
    #[default]
    Imported,
    Unfinished,
    Flat(Box<Function>),
    /// It matters only if a function that is wanted calls it.
    Refused(Diagnostic),
}

/// Takes all functions from the module, and gives those that are wanted.
pub(super) fn run(
    module: &mut Module,
    is_wanted: fn(&SymbolData) -> bool,
) -> Result<Vec<Function>, Diagnostic> {
    let symbols: Vec<Symbol> = module.functions.iter().map(|func| func.symbol).collect();
    let mut states = SecondaryMap::<Symbol, State>::new();
    symbols.iter().for_each(|&symbol| states[symbol] = State::Unfinished);
    for mut func in take_callees_first(module).0 {
        let symbol = func.symbol;
        states[symbol] = check(&func, module, &states).map_or_else(State::Refused, |()| {
            rewrite(&mut func, |at, inst| expand(at, inst, &states));
            State::Flat(func.into())
        });
    }
    let wanted = symbols.into_iter().filter(|&symbol| is_wanted(&module.symbols[symbol]));
    let take = |symbol| match std::mem::take(&mut states[symbol]) {
        State::Flat(func) => Ok(*func),
        State::Refused(error) => Err(error),
        _ => unreachable!("every function was visited"),
    };
    wanted.map(take).collect()
}

fn callee<'a>(func: &Function, call: Inst, states: &'a SecondaryMap<Symbol, State>) -> Option<&'a State> {
    if let ValueDef::Symbol(symbol) = func.def(func[call].args[0]) { Some(&states[symbol]) } else { None }
}

fn check(func: &Function, module: &Module, states: &SecondaryMap<Symbol, State>) -> Result<(), Diagnostic> {
    let mut size = 0;
    for inst in func.all_insts() {
        let reason = match (func[inst].opcode, &func[inst].imm) {
            (Opcode::StackAlloc, _) => "SPIR-V has no stack: use a slot of a fixed size",
            (Opcode::VaStart, _) => "SPIR-V has no variable arguments",
            _ if func[inst].flags.contains(Flags::RETURNS_TWICE) => "a call cannot return twice in SPIR-V",
            (_, Imm::Signature(passed)) => match callee(func, inst, states) {
                None => "SPIR-V has no indirect calls",
                Some(State::Imported) => "SPIR-V cannot call a function that the module does not define",
                Some(State::Unfinished) => "SPIR-V has no recursion",
                Some(State::Refused(error)) => return Err(error.clone()),
                Some(State::Flat(callee)) => {
                    size += callee.inst_capacity();
                    let own = &callee.signature;
                    if !own.param_types().eq(passed.param_types())
                        || !own.result_types().eq(passed.result_types())
                    {
                        "in SPIR-V a call must have its callee's signature"
                    } else if size > LARGEST {
                        "with all calls inlined, as SPIR-V needs, the function is too large"
                    } else {
                        continue;
                    }
                }
            },
            _ => continue,
        };
        let message = format!("{reason}\n    {}", text::print_inst(func, &module.symbols, inst));
        return Err(module.files.diagnostic(func.loc(inst), message));
    }
    Ok(())
}

fn expand(at: &mut Cursor, inst: Inst, states: &SecondaryMap<Symbol, State>) -> Option<Values> {
    use Opcode::*;
    let data = at.func[inst].clone();
    match data.opcode {
        Call => {
            let Some(State::Flat(callee)) = callee(at.func, inst, states) else {
                unreachable!("it was checked")
            };
            return Some(splice(at, callee, &data.args[1..]));
        }
        MemCopy | MemMove | MemSet => ranges::expand(at, &data),
        StackSave => return Some(Values::from_slice(&[at.func.undef(Type::PTR)])),
        StackRestore | Prefetch => {}
        _ => return None,
    }
    Some(Values::new())
}

/// Appends the body of a flat function in place of a call, and gives its results.
pub(super) fn splice(at: &mut Cursor, callee: &Function, args: &[Value]) -> Values {
    let mut args = Values::from_slice(args);
    for (arg, param) in args.iter_mut().zip(&callee.signature.params) {
        if let Passing::ByValue { size, align } = param.passing {
            let operands = [at.func.create_slot(size, align), *arg, at.func.int(Type::I64, size.into())];
            ranges::expand(at, &InstData::new(Opcode::MemCopy, &operands));
            *arg = operands[0];
        }
    }
    copy::splice(at, callee, &args)
}
