//! Replaces calls by the bodies of their callees.
//!
//! Functions are simplified callees first, so a callee is judged by its final size, and its body is
//! not searched for calls again. Within a cycle of calls, the callee that is not finished stays a call.

use hemi_ir::{
    Access, Block, Cursor, EntityRef, EntitySet, Function, Imm, InlinedCall, Inlining, Inst, InstData,
    Linkage, Module, Opcode, Passing, SecondaryMap, Symbol, Type, ValueDef, Values,
};
use rustc_hash::FxHashMap;

use super::dead_symbols::references;
use crate::context::{Changed, Context};
use crate::{Level, RemarkKind, copy};

/// A callee of this many instructions costs no more than its call, once its arguments are counted.
const CALL_SIZE: usize = 4;
/// The size up to which a callee is inlined at `-O1` and at `-O2`. In a loop it may be twice as large.
const SMALL_SIZES: [usize; 2] = [16, 48];
/// What is added to that for each argument that is a constant or the address of a slot.
const KNOWN_ARGUMENT_BONUS: usize = 8;
/// The size up to which the only call of a local function is inlined.
const ONLY_CALL_SIZE: usize = 2_000;
/// A caller this large takes in nothing that would grow it.
const LARGEST_CALLER: usize = 20_000;
/// Slots last as long as their caller's frame, which recursion multiplies.
const MOST_SLOT_BYTES: u64 = 1024;
/// How deep inlined calls are recorded. Without a limit a chain of calls takes quadratic time, and the
/// DWARF writer's recursion overflows the stack.
const DEEPEST_RECORDED_CALL: usize = 256;

struct Callee {
    func: Function,
    size: usize,
    slot_bytes: u64,
    /// Whether it does something that is tied to its own frame.
    needs_frame: bool,
}

/// The functions that are finished, and how often each symbol is referred to.
#[derive(Default)]
pub(crate) struct Callees {
    finished: Vec<Callee>,
    positions: SecondaryMap<Symbol, Option<usize>>,
    references: SecondaryMap<Symbol, u32>,
}

/// Takes a module's functions, each after those that it calls, cycles aside.
pub(crate) fn take_callees_first(module: &mut Module) -> (Vec<Function>, Callees) {
    let mut callees = Callees::default();
    let mut referred = SecondaryMap::<Symbol, Vec<Symbol>>::new();
    for func in &module.functions {
        referred[func.symbol] = references(func).collect();
        referred[func.symbol].iter().for_each(|&symbol| callees.references[symbol] += 1);
    }
    let contents = module.symbols.iter().filter_map(|(_, symbol)| symbol.data()?.initializer.as_ref());
    contents
        .flat_map(|contents| &contents.relocations)
        .for_each(|relocation| callees.references[relocation.target] += 1);

    let (mut seen, mut ranks, mut next_rank) = (EntitySet::new(), SecondaryMap::<Symbol, u32>::new(), 0);
    let mut path = Vec::new();
    for func in &module.functions {
        path.extend(seen.insert(func.symbol).then_some(func.symbol));
        while let Some(&caller) = path.last() {
            match referred[caller].pop() {
                Some(callee) => path.extend(seen.insert(callee).then_some(callee)),
                None => {
                    (ranks[caller], next_rank) = (next_rank, next_rank + 1);
                    path.pop();
                }
            }
        }
    }
    let mut functions = std::mem::take(&mut module.functions);
    functions.sort_by_cached_key(|func| ranks[func.symbol]);
    (functions, callees)
}

impl Callees {
    /// Makes a function available for inlining.
    pub(crate) fn finish(&mut self, func: Function) {
        use Opcode::*;
        let size = func
            .all_insts()
            .filter(|&inst| !matches!(func[inst].opcode, Jump | Return | PtrAdd | Bitcast | Trunc))
            .count();
        let slot_bytes = func.slots.values().map(|slot| u64::from(slot.size)).sum();
        let special = hemi_ir::Flags::TAIL | hemi_ir::Flags::RETURNS_TWICE;
        let needs_frame = func.all_insts().any(|inst| {
            matches!(func[inst].opcode, VaStart | StackAlloc) || func[inst].flags.intersects(special)
        });
        self.positions[func.symbol] = Some(self.finished.len());
        self.finished.push(Callee { func, size, slot_bytes, needs_frame });
    }

    /// All functions, in the order of their symbols.
    pub(crate) fn into_functions(self) -> Vec<Function> {
        let mut functions: Vec<Function> = self.finished.into_iter().map(|callee| callee.func).collect();
        functions.sort_by_cached_key(|func| func.symbol);
        functions
    }

    fn of_call(&self, func: &Function, inst: Inst) -> Option<&Callee> {
        let Imm::Signature(signature) = &func[inst].imm else { return None };
        let ValueDef::Symbol(symbol) = func.def(func[inst].args[0]) else { return None };
        let callee = &self.finished[self.positions[symbol]?];
        let own = &callee.func.signature;
        let passings = |signature: &hemi_ir::Signature| -> Vec<_> {
            signature.params.iter().map(|p| (p.ty, p.passing)).collect()
        };
        (passings(signature) == passings(own) && signature.result_types().eq(own.result_types()))
            .then_some(callee)
    }
}

pub(crate) fn run(func: &mut Function, cx: &mut Context, callees: &Callees) -> Changed {
    let flow = cx.flow(func);
    let mut size = func.all_insts().count();
    let mut changed = false;
    for &block in flow.cfg.rpo() {
        if !func.insts(block).iter().any(|&inst| callees.of_call(func, inst).is_some()) {
            continue;
        }
        let site = Site { in_loop: flow.loops.depth(block) > 0, cold: func.is_cold(block) };
        let edges = std::mem::take(func.edges_mut(block));
        let mut current = block;
        for inst in func.take_insts(block) {
            let verdict = callees
                .of_call(func, inst)
                .map(|callee| (callee, judge(func, inst, callee, site, size, cx, callees)));
            let name = |callee: &Callee| cx.symbols[callee.func.symbol].name();
            match verdict {
                Some((callee, Ok(()))) => {
                    let name = name(callee);
                    cx.remark(RemarkKind::Applied, func.loc(inst), || format!("inlined `{name}`"));
                    current = inline_call(func, current, inst, &callee.func, cx.options.debug_info);
                    size += callee.size;
                    changed = true;
                    continue;
                }
                Some((callee, Err(reason))) => {
                    let name = name(callee);
                    cx.remark(RemarkKind::Declined, func.loc(inst), || {
                        format!("`{name}` is not inlined: {reason}")
                    });
                }
                None => {}
            }
            func.append(current, inst);
        }
        *func.edges_mut(current) = edges;
    }
    Changed::Flow.when(changed)
}

#[derive(Clone, Copy)]
struct Site {
    in_loop: bool,
    cold: bool,
}

fn judge(
    func: &Function,
    call: Inst,
    callee: &Callee,
    site: Site,
    caller_size: usize,
    cx: &Context,
    callees: &Callees,
) -> Result<(), &'static str> {
    let symbol = &cx.symbols[callee.func.symbol];
    let inlining = symbol.function().map_or(Inlining::Never, |decl| decl.inlining);
    let args = &func[call].args[1..];
    let known = args.iter().filter(|&&arg| func.def_block(func.resolve(arg)).is_none()).count();
    let small = (SMALL_SIZES[usize::from(cx.options.level >= Level::O2)] + known * KNOWN_ARGUMENT_BONUS)
        << u32::from(site.in_loop);
    let is_only_call = symbol.linkage == Linkage::Local && callees.references[callee.func.symbol] == 1;
    match () {
        _ if inlining == Inlining::Never => Err("it is marked so"),
        _ if symbol.linkage == Linkage::Weak => Err("another definition may replace it"),
        _ if func[call].flags.contains(hemi_ir::Flags::RETURNS_TWICE) => Err("it returns twice"),
        _ if func[call].flags.contains(hemi_ir::Flags::TAIL) => Err("the call must free the frame"),
        _ if callee.needs_frame => Err("it needs a frame of its own"),
        _ if inlining == Inlining::Always && caller_size < 50 * LARGEST_CALLER => Ok(()),
        _ if callee.slot_bytes > MOST_SLOT_BYTES => Err("its stack slots are large"),
        _ if callee.size <= CALL_SIZE + args.len() => Ok(()),
        _ if caller_size > LARGEST_CALLER => Err("the caller is large"),
        _ if is_only_call && callee.size <= ONLY_CALL_SIZE => Ok(()),
        _ if site.cold => Err("the call rarely runs"),
        _ if callee.size > small => Err("it is large"),
        _ => Ok(()),
    }
}

/// Appends the callee's body to a block, and returns the block where control goes on.
fn inline_call(func: &mut Function, block: Block, call: Inst, callee: &Function, debug_info: bool) -> Block {
    let mut args = Values::from_slice(&func[call].args[1..]);
    let loc = func.loc(call);
    let mut at = Cursor::new(func, block, loc);
    for (arg, param) in args.iter_mut().zip(&callee.signature.params) {
        if let Passing::ByValue { size, align } = param.passing {
            let operands = [at.func.create_slot(size, align), *arg, at.func.int(Type::I64, size.into())];
            at.effect(InstData::new(Opcode::MemCopy, &operands).with_imm(Imm::Access(Access::of(Type::I8))));
            *arg = operands[0];
        }
    }
    let first_copy = at.func.inst_capacity();
    let results = copy::splice(&mut at, callee, &args);
    let after = at.block;
    func.results(call).zip(results).for_each(|(old, new)| func.replace(old, new));
    if debug_info {
        record_call(func, first_copy, callee, InlinedCall { callee: callee.symbol, loc });
    }
    after
}

/// Puts the instructions from `first_copy` on, whose locations are still the callee's, within `call`.
///
/// Of the calls inlined into the callee, only those with code left are taken over: all of them could
/// double in number at each level.
fn record_call(func: &mut Function, first_copy: usize, callee: &Function, call: InlinedCall) {
    // What each site of the callee has become, and how deep that lies.
    let mut sites = FxHashMap::default();
    sites.insert(None, (func.inlined_calls.push(call), 1));
    let mut missing = Vec::new();
    for inst in (first_copy..func.inst_capacity()).map(Inst::new) {
        let loc = func.loc(inst);
        let outwards = std::iter::successors(loc.site(), |&site| callee.inlined_calls[site].loc.site());
        missing.extend(outwards.take_while(|&site| !sites.contains_key(&Some(site))));
        while let Some(site) = missing.pop() {
            let inner = callee.inlined_calls[site];
            let (outer, depth) = sites[&inner.loc.site()];
            let copy = InlinedCall { loc: inner.loc.with_site(outer), ..inner };
            let new = match depth < DEEPEST_RECORDED_CALL {
                true => (func.inlined_calls.push(copy), depth + 1),
                false => (outer, depth),
            };
            sites.insert(Some(site), new);
        }
        if loc.is_known() {
            func.set_loc(inst, loc.with_site(sites[&loc.site()].0));
        }
    }
}
