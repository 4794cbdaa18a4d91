//! Replaces the stores to one address that end all arms of a conditional by one store after it.
//!
//! The arms are then often pure, so they can become a `select`, and a vector loop needs no masked store.

use hemi_ir::analysis::Cfg;
use hemi_ir::{Block, Cursor, Effects, Function, Inst, Opcode, Value};

use crate::context::{Changed, Context};

/// How deep two addresses are compared.
const MOST_ADDRESS_DEPTH: u32 = 5;
/// The most stores that sink into one block.
const MOST_STORES: usize = 8;

pub(crate) fn run(func: &mut Function, cx: &mut Context) -> Changed {
    let flow = cx.flow(func);
    crate::edit::drop_unreachable_blocks(func, &flow.cfg);
    let mut changed = false;
    for &join in flow.cfg.rpo() {
        if flow.cfg.preds(join).len() > 1 && flow.loops.headed_by(join).is_none() {
            changed |= (0..MOST_STORES).map_while(|_| sink_one(func, &flow.cfg, join)).count() > 0;
        }
    }
    Changed::Code.when(changed)
}

fn sink_one(func: &mut Function, cfg: &Cfg, join: Block) -> Option<()> {
    let last_store = |arm: Block| {
        let last = func.body(arm).iter().rfind(|&&inst| func[inst].effects() != Effects::PURE)?;
        (func.edges(arm).len() == 1 && func[*last].opcode == Opcode::Store).then_some(*last)
    };
    let stores: Vec<Inst> =
        cfg.preds(join).iter().map(|pred| last_store(pred.block)).collect::<Option<_>>()?;
    let first = func[stores[0]].clone();
    let matches = |&store: &Inst| {
        func[store].imm == first.imm
            && func.ty(func[store].args[1]) == func.ty(first.args[1])
            && are_congruent(func, func[store].args[0], first.args[0], MOST_ADDRESS_DEPTH)
    };
    if !stores.iter().all(matches) {
        return None;
    }

    let value = func.add_param(join, func.ty(first.args[1]));
    for (pred, &store) in cfg.preds(join).iter().zip(&stores) {
        let stored = func[store].args[1];
        func.edges_mut(pred.block)[0].args.push(stored);
        func.retain_insts(pred.block, |_, inst| inst != store);
    }
    let rest = func.take_insts(join);
    let addresses: Vec<Value> = stores.iter().map(|&store| func[store].args[0]).collect();
    let loc = func.loc(stores[0]);
    let mut at = Cursor::new(func, join, loc);
    let address = rebuild(&mut at, &addresses);
    at.store(address, value, first.access()?);
    rest.into_iter().for_each(|inst| func.append(join, inst));
    Some(())
}

/// Whether two values are computed alike from the same ones.
fn are_congruent(func: &Function, a: Value, b: Value, depth: u32) -> bool {
    let Some((x, y)) = func.def_data(a).zip(func.def_data(b)).filter(|_| a != b && depth > 0) else {
        return a == b;
    };
    (x.opcode, &x.imm, func.ty(a), x.effects()) == (y.opcode, &y.imm, func.ty(b), Effects::PURE)
        && x.args.iter().zip(&y.args).all(|(&a, &b)| are_congruent(func, a, b, depth - 1))
}

/// Computes at the cursor what congruent values, one from each arm, all are.
fn rebuild(at: &mut Cursor, values: &[Value]) -> Value {
    let Some(mut data) =
        at.func.def_data(values[0]).filter(|_| values.iter().any(|&value| value != values[0])).cloned()
    else {
        return values[0];
    };
    let defs: Vec<_> = values.iter().filter_map(|&value| at.func.def_data(value).cloned()).collect();
    for index in 0..data.args.len() {
        data.args[index] = rebuild(at, &defs.iter().map(|def| def.args[index]).collect::<Vec<_>>());
    }
    data.flags = defs.iter().fold(data.flags, |flags, def| flags & def.flags);
    at.value(data, at.ty(values[0]))
}
