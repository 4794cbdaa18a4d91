//! Carries the element that a loop has chosen beside its index, so that no trip loads it again.
//!
//! In `if (a[i] < a[best]) best = i`, each trip then waits for a comparison, and not for a load as well.

use hemi_ir::{Effects, Function, Inst, InstData, Opcode, Type, Value};

use super::form::{self, Form};
use crate::analysis::alias::{Aliases, Location};
use crate::analysis::evolution::{Evolution, View};
use crate::context::{Changed, Context, Flow};
use crate::{RemarkKind, edit};

/// How many operations may lie between an index and its address.
const MOST_DEPTH: u32 = 4;
/// Longer bodies hide the load's latency.
const LONGEST_BODY: usize = 64;

/// A parameter that each trip keeps, or sets to a candidate.
#[derive(Clone, Copy)]
struct Choice {
    form: Form,
    index: usize,
    param: Value,
    candidate: Value,
    select: Inst,
}

pub(crate) fn run(func: &mut Function, cx: &mut Context) -> Changed {
    let flow = form::prepare(func, cx);
    let (aliases, mut found) = (std::cell::OnceCell::new(), Vec::new());
    for form in Form::innermost(&flow).filter(|form| form.header == form.latch) {
        for choice in (0..func.params(form.header).len()).filter_map(|index| Choice::at(func, form, index)) {
            let aliases = || aliases.get_or_init(|| Aliases::new(func, &flow.cfg, cx.symbols));
            found.extend(choice.loads(func, &flow, aliases).map(|loads| (choice, loads)));
        }
    }
    for &(choice, [kept, offered]) in &found {
        cx.remark(RemarkKind::Applied, func.loc(kept), || {
            "the chosen element stays in a register".to_owned()
        });
        let (old, offered, select) = (func.result(kept), func.result(offered), func[choice.select].clone());
        let first = choice.in_first_trip(func, &flow, old);
        let carried = choice.form.add_carried(func, first, |at, carried| {
            let [a, b] = [1, 2].map(|arm| if select.args[arm] == choice.param { carried } else { offered });
            at.select(select.args[0], a, b)
        });
        func.retain_insts(choice.form.header, |_, inst| inst != kept);
        func.replace(old, carried);
    }
    Changed::Code.when(!found.is_empty())
}

impl Choice {
    fn at(func: &Function, form: Form, index: usize) -> Option<Choice> {
        let param = func.params(form.header)[index];
        let select =
            func.def_inst(form.next_values(func)[index]).filter(|&def| func[def].opcode == Opcode::Select)?;
        let candidate = func[select].args[2 - func[select].args[1..].iter().position(|&arm| arm == param)?];
        (func.ty(param).is_int() && !func.ty(param).is_vector() || func.ty(param) == Type::PTR)
            .then_some(Choice { form, index, param, candidate, select })
    }

    /// The loads of the kept element and of the candidate's, if the loop changes neither and surely reaches both.
    fn loads<'a>(
        &self,
        func: &Function,
        flow: &Flow,
        aliases: impl Fn() -> &'a Aliases<'a>,
    ) -> Option<[Inst; 2]> {
        let body = Some(func.body(self.form.header)).filter(|body| body.len() <= LONGEST_BODY)?;
        let loads = || {
            let is_plain =
                |&inst: &Inst| func[inst].opcode == Opcode::Load && func[inst].effects() == Effects::READS;
            body.iter().copied().filter(is_plain)
        };
        let kept =
            loads().find(|&load| self.decides(func, flow, func[load].args[0], MOST_DEPTH) == Some(true))?;
        let mut evolution = Evolution::new(flow, self.form.id);
        let mut if_chosen = Evolution::new(flow, self.form.id);
        if_chosen.same.insert(self.param, self.candidate);
        let address = if_chosen.affine(func, func[kept].args[0], View::Wrapping)?;
        let offered = loads().find(|&load| {
            func.ty(func.result(load)) == func.ty(func.result(kept))
                && evolution.affine(func, func[load].args[0], View::Wrapping).as_ref() == Some(&address)
        })?;
        let is_left_alone = |load| {
            let Some(location) = Location::of(func, load) else { return false };
            body.iter().filter(|&&inst| func[inst].effects().contains(Effects::WRITES)).all(|&write| {
                Location::of(func, write).is_some_and(|written| !aliases().may_share(func, written, location))
            })
        };
        (is_left_alone(kept) && is_left_alone(offered)).then_some([kept, offered])
    }

    /// Whether a value depends on the parameter, if all else that it depends on is invariant.
    fn decides(&self, func: &Function, flow: &Flow, value: Value, depth: u32) -> Option<bool> {
        if value == self.param || flow.loops.is_invariant(self.form.id, func, value) {
            return Some(value == self.param);
        }
        let def = func
            .def_inst(value)
            .filter(|&def| func.is_speculatable(def) && func.results(def).count() == 1)?;
        let mut args = func[def].args.iter();
        args.try_fold(false, |any, &arg| Some(any | self.decides(func, flow, arg, depth.checked_sub(1)?)?))
    }

    /// Appends to the preheader what a value that follows from the parameter is in the first trip.
    fn in_first_trip(&self, func: &mut Function, flow: &Flow, value: Value) -> Value {
        match func.def_inst(value) {
            _ if value == self.param => self.form.first_values(func)[self.index],
            Some(def) if !flow.loops.is_invariant(self.form.id, func, value) => {
                let data = func[def].clone();
                let args = data.args.iter().map(|&arg| self.in_first_trip(func, flow, arg)).collect();
                let ty = func.ty(value);
                edit::cursor_at_end(func, self.form.preheader).value(InstData { args, ..data }, ty)
            }
            _ => value,
        }
    }
}
