//! Inlines every call, callees first, and writes out copies of memory as loops.

use hemi_ir::{
    Access, Align, Cursor, Diagnostic, Flags, Function, Imm, Inst, InstData, IntCond, Module, Opcode,
    Passing, SecondaryMap, Symbol, SymbolData, Type, Value, ValueDef, Values, text,
};

use super::rewrite;
use crate::copy;
use crate::matmul::control::fold_range;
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
            let mut args = Values::from_slice(&data.args[1..]);
            for (arg, param) in args.iter_mut().zip(&callee.signature.params) {
                if let Passing::ByValue { size, align } = param.passing {
                    let operands =
                        [at.func.create_slot(size, align), *arg, at.func.int(Type::I64, size.into())];
                    fill(at, &InstData::new(MemCopy, &operands));
                    *arg = operands[0];
                }
            }
            return Some(copy::splice(at, callee, &args));
        }
        MemCopy | MemMove | MemSet => fill(at, &data),
        StackSave => return Some(Values::from_slice(&[at.func.undef(Type::PTR)])),
        StackRestore | Prefetch => {}
        _ => return None,
    }
    Some(Values::new())
}

/// Appends the loop for a `memcopy`, `memmove` or `memset`.
fn fill(at: &mut Cursor, data: &InstData) {
    let [to, source, size]: [Value; 3] = [0, 1, 2].map(|index| at.func.resolve(data.args[index]));
    let access = data.access().unwrap_or(Access::aligned(Align::ONE));
    let in_words = access.align.bytes() >= 4 && at.func.as_bits(size).is_some_and(|size| size % 4 == 0);
    let unit = if in_words { Type::I32 } else { Type::I8 };
    let mut access = access;
    access.align = Align::of_lane(unit);
    let (start, size) = (at.func.int(Type::I32, 0), at.convert(Opcode::Trunc, size, Type::I32));
    let step = at.like(start, unit.bytes());
    fold_range(at, [start, size, step], &[], |at, mut offset, _| {
        if data.opcode == Opcode::MemMove {
            let (last, runs_backwards) = (at.sub(size, step), at.icmp(IntCond::Ugt, to, source));
            let mirrored = at.sub(last, offset);
            offset = at.select(runs_backwards, mirrored, offset);
        }
        let offset = at.convert(Opcode::ZExt, offset, Type::I64);
        let value = if data.opcode == Opcode::MemSet {
            let byte = at.convert(Opcode::ZExt, source, unit);
            at.mul(byte, 0x0101_0101)
        } else {
            let address = at.ptradd(source, offset);
            at.load(unit, address, access)
        };
        let address = at.ptradd(to, offset);
        at.store(address, value, access);
        Values::new()
    });
}
