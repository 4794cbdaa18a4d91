//! Removes loads whose value is at hand, and stores that nothing reads.
//!
//! One forward walk keeps a short list of what memory is known to hold. Where paths join, what all
//! of them know is kept, in a new block parameter if the values differ. At a loop's header, what
//! the loop may write is forgotten.

use hemi_ir::{Block, Cursor, Effects, EntitySet, Function, Inst, Opcode, SecondaryMap, Value, ValueDef};

use crate::analysis::alias::{Aliases, Location, fills_bytes};
use crate::context::{Changed, Context, Flow};
use crate::edit;

/// The most locations that are tracked at once, which bounds the work for each access.
const MOST_KNOWN: usize = 48;
/// Knowledge survives a loop with at most so many instructions that write.
const MOST_LOOP_WRITES: usize = 32;
/// Knowledge survives a join of at most so many edges.
const MOST_JOINED: usize = 8;

type Known = Vec<(Location, Value)>;

pub(crate) fn run(func: &mut Function, cx: &mut Context) -> Changed {
    let flow = cx.flow(func);
    edit::drop_unreachable_blocks(func, &flow.cfg);
    let aliases = Aliases::new(func, &flow.cfg, cx.symbols);
    let mut at_end = hemi_ir::sized_map::<Block, Known>(func.block_capacity());
    let (mut changed, mut has_new_roots) = (false, false);
    for &block in flow.cfg.rpo() {
        let mut known = known_at_entry(func, &flow, &aliases, block, &at_end);
        for inst in func.take_insts(block) {
            func.resolve_args(inst);
            if forward(func, &aliases, block, inst, &mut known) {
                changed = true;
                has_new_roots |= func.results(inst).any(|result| func.ty(result).is_ptr());
            } else {
                func.append(block, inst);
            }
        }
        at_end[block] = known;
    }
    // Loads that were replaced have changed the roots of pointers.
    func.resolve_aliases();
    let aliases = if has_new_roots { Aliases::new(func, &flow.cfg, cx.symbols) } else { aliases };
    Changed::Code.when(remove_dead_stores(func, &flow, &aliases) | changed)
}

fn known_at_entry(
    func: &mut Function,
    flow: &Flow,
    aliases: &Aliases,
    block: Block,
    at_end: &SecondaryMap<Block, Known>,
) -> Known {
    let own_loop = flow.loops.headed_by(block);
    let entering = flow
        .cfg
        .preds(block)
        .iter()
        .filter(|pred| own_loop.is_none_or(|id| !flow.loops.contains(id, pred.block)));
    let entering: Vec<_> = entering.take(MOST_JOINED + 1).collect();
    let Some(first) = entering.first().filter(|_| entering.len() <= MOST_JOINED) else { return Known::new() };
    let mut known = at_end[first.block].clone();
    if entering.len() > 1 {
        known.retain_mut(|(location, value)| {
            let held = |pred: Block| {
                let same = at_end[pred]
                    .iter()
                    .find(|other| other.0 == *location && func.ty(other.1) == func.ty(*value));
                same.map(|other| other.1)
            };
            let Some(values) = entering.iter().map(|pred| held(pred.block)).collect::<Option<Vec<Value>>>()
            else {
                return false;
            };
            if values.iter().all(|other| other == value) {
                return true;
            }
            // A pointer in a new parameter would have a root that the analysis has not seen.
            if own_loop.is_some() || func.ty(*value).is_ptr() {
                return false;
            }
            *value = func.add_param(block, func.ty(*value));
            entering
                .iter()
                .zip(values)
                .for_each(|(pred, arg)| func.edges_mut(pred.block)[pred.edge].args.push(arg));
            true
        });
    }
    if let Some(id) = own_loop.filter(|_| !known.is_empty()) {
        let insts = flow.loops[id].blocks.iter().flat_map(|&inner| func.insts(inner));
        let writes = insts.filter(|&&inst| func[inst].effects().contains(Effects::WRITES));
        let writes: Vec<Inst> = writes.take(MOST_LOOP_WRITES + 1).copied().collect();
        known.retain(|&(location, _)| {
            writes.len() <= MOST_LOOP_WRITES
                && !writes.iter().any(|&write| aliases.may_write(func, write, location))
        });
    }
    known
}

/// Learns from an instruction, and says whether it is needless.
fn forward(func: &mut Function, aliases: &Aliases, block: Block, inst: Inst, known: &mut Known) -> bool {
    let opcode = func[inst].opcode;
    let location = Location::of(func, inst).filter(|_| matches!(opcode, Opcode::Load | Opcode::Store));
    let value = location.map(|_| if opcode == Opcode::Load { func.result(inst) } else { func[inst].args[1] });
    let access = location.zip(value).filter(|&(_, value)| fills_bytes(func.ty(value)));
    if let Some((location, value)) = access
        && let Some(&(_, held)) = known.iter().rfind(|(other, _)| other.is_same(location))
    {
        if opcode == Opcode::Store && held == value {
            return true;
        }
        if opcode == Opcode::Load {
            let loc = func.loc(inst);
            let ty = func.ty(value);
            let held = Cursor::new(func, block, loc).bitcast(held, ty);
            func.replace(value, held);
            return true;
        }
    }
    if func[inst].effects().contains(Effects::WRITES) {
        known.retain(|&(location, _)| !aliases.may_write(func, inst, location));
    }
    if access.is_some() && known.len() == MOST_KNOWN {
        known.remove(0);
    }
    known.extend(access);
    false
}

/// Removes stores that are overwritten within their block, and those to slots that are never read.
fn remove_dead_stores(func: &mut Function, flow: &Flow, aliases: &Aliases) -> bool {
    let mut read_roots = EntitySet::new();
    for inst in func.all_insts().filter(|&inst| func[inst].access().is_some()) {
        if func[inst].effects().contains(Effects::READS) {
            let source = usize::from(matches!(func[inst].opcode, Opcode::MemCopy | Opcode::MemMove));
            read_roots.insert(aliases.root(func[inst].args[source]));
        }
    }
    let is_never_read = |func: &Function, address| {
        let root = aliases.root(address);
        matches!(func.def(root), ValueDef::Slot(_))
            && aliases.is_confined(func, root)
            && !read_roots.contains(root)
    };

    let mut dead = EntitySet::new();
    let mut overwritten = Vec::<Location>::new();
    for &block in flow.cfg.rpo() {
        overwritten.clear();
        let mut any = false;
        for &inst in func.body(block).iter().rev() {
            let data = &func[inst];
            let writes = data.effects().contains(Effects::WRITES)
                && data.access().is_some_and(|access| !access.volatile);
            let location = Location::of(func, inst).filter(|_| writes);
            let is_covered =
                location.is_some_and(|location| overwritten.iter().any(|later| later.covers(location)));
            if is_covered || (writes && is_never_read(func, data.args[0])) {
                any |= dead.insert(inst);
                continue;
            }
            if data.effects().contains(Effects::READS) {
                overwritten.retain(|&later| !aliases.may_read(func, inst, later));
            }
            overwritten
                .extend(location.filter(|_| data.opcode == Opcode::Store && overwritten.len() < MOST_KNOWN));
        }
        if any {
            func.retain_insts(block, |_, inst| !dead.contains(inst));
        }
    }
    !dead.is_empty()
}
