//! Hands a stored value straight to the next trip, where that one would load it.
//!
//! In `a[i] = f(a[i - 1])`, each trip then waits for `f` alone, and not for a store and a load.

use hemi_ir::{Effects, Function, Inst, InstData, Opcode};

use super::form::{self, Form};
use crate::analysis::alias::{Aliases, Location, accessed_type, fills_bytes};
use crate::analysis::evolution::{Affine, Evolution, View};
use crate::context::{Changed, Context, Flow};
use crate::{RemarkKind, edit};

pub(crate) fn run(func: &mut Function, cx: &mut Context) -> Changed {
    let flow = form::prepare(func, cx);
    let (symbols, aliases) = (cx.symbols, std::cell::OnceCell::new());
    let mut found = Vec::new();
    for form in Form::innermost(&flow)
        .filter(|form| cx.is_untuned(func, form.header) && form.only_exit(func, &flow.loops).is_some())
    {
        let aliases = || aliases.get_or_init(|| Aliases::new(func, &flow.cfg, symbols));
        found.extend(pairs(func, &flow, form, aliases).into_iter().map(|pair| (form, pair)));
    }
    for (form, (load, store, address)) in &found {
        cx.remark(RemarkKind::Applied, func.loc(*load), || {
            "the load takes what the trip before stored".to_owned()
        });
        let (data, loaded, stored) = (func[*load].clone(), func.result(*load), func[*store].args[1]);
        let mut at = edit::cursor_at_end(func, form.preheader);
        let args = [address.start.emit_as(&mut at, hemi_ir::Type::PTR)].into_iter().collect();
        let first = at.value(InstData { args, ..data }, at.ty(loaded));
        let carried = form.add_carried(func, first, |_, _| stored);
        func.retain_insts(func.inst_block(*load), |_, inst| inst != *load);
        func.replace(loaded, carried);
    }
    Changed::Code.when(!found.is_empty())
}

/// Each load that reads what a store wrote one trip earlier, with that store and its own address.
fn pairs<'a>(
    func: &Function,
    flow: &Flow,
    form: Form,
    aliases: impl Fn() -> &'a Aliases<'a>,
) -> Vec<(Inst, Inst, Affine)> {
    const MOST_WRITES: usize = 8;
    let insts = || flow.loops[form.id].blocks.iter().flat_map(|&block| func.body(block)).copied();
    let writes: Vec<Inst> = insts().filter(|&inst| func[inst].effects().contains(Effects::WRITES)).collect();
    if !(1..=MOST_WRITES).contains(&writes.len())
        || writes.iter().any(|&write| Location::of(func, write).is_none())
    {
        return Vec::new();
    }
    let mut evolution = Evolution::new(flow, form.id);
    let mut on_every_trip = |inst: Inst, opcode| {
        let ty = accessed_type(func, inst).filter(|&ty| fills_bytes(ty))?;
        let is_certain =
            func[inst].opcode == opcode && flow.dominators.dominates(func.inst_block(inst), form.latch);
        let address = is_certain.then(|| evolution.affine(func, func[inst].args[0], View::Wrapping))??;
        (address.step.as_constant()?.unsigned_abs() >= ty.bytes().into()).then_some((inst, ty, address))
    };
    let stores: Vec<_> = writes.iter().filter_map(|&write| on_every_trip(write, Opcode::Store)).collect();
    let loads = insts().filter(|_| !stores.is_empty()).filter_map(|inst| on_every_trip(inst, Opcode::Load));
    let pair = |(load, ty, address): (Inst, _, Affine)| {
        let next = Affine { start: address.start.plus(1, &address.step), step: address.step.clone() };
        let &(store, ..) = stores.iter().find(|(_, stored, written)| (*stored, written) == (ty, &next))?;
        let location = Location::of(func, load)?;
        let interferes = |&other: &Inst| {
            other != store
                && Location::of(func, other).is_some_and(|other| aliases().may_share(func, other, location))
        };
        (!writes.iter().any(interferes)).then_some((load, store, address))
    };
    loads.filter_map(pair).collect()
}
