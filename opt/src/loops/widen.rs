//! Gives a 64-bit counter to a loop that indexes with a narrow one.
//!
//! The narrow counter becomes a truncation of the wide one that promises to lose nothing. The
//! simplifier then cancels it against the extensions, and moves the loop's test to the wide counter.

use hemi_ir::{Cursor, EntitySet, Flags, Function, InstData, Opcode, Type, Value};

use super::form::{self, Form};
use crate::context::{Changed, Context, Flow};
use crate::edit;

pub(crate) fn run(func: &mut Function, cx: &mut Context) -> Changed {
    let flow = form::prepare(func, cx);
    if flow.loops.inner_first().len() == 0 {
        return Changed::Nothing;
    }
    let extended = [Opcode::SExt, Opcode::ZExt].map(|extension| feeding(func, &flow, extension));
    let mut changed = false;
    for form in flow.loops.inner_first().map(|id| Form::of(&flow, id)) {
        for index in (0..func.params(form.header).len()).rev() {
            let param = func.params(form.header)[index];
            let kinds = [(Opcode::SExt, Flags::NSW), (Opcode::ZExt, Flags::NUW)].into_iter().zip(&extended);
            let mut wanted = kinds.filter(|(_, extended)| extended.contains(param));
            changed |= wanted.any(|((extension, promise), _)| {
                widen(func, &flow, form, index, extension, promise).is_some()
            });
        }
        edit::retain_params(func, &flow.cfg, form.header, |func, param| func.resolve(param) == param);
    }
    Changed::Code.when(changed)
}

/// The values from which index arithmetic leads to an `extension` to 64 bits.
fn feeding(func: &Function, flow: &Flow, extension: Opcode) -> EntitySet<Value> {
    let mut found = EntitySet::new();
    for &inst in flow.cfg.rpo().iter().rev().flat_map(|&block| func.body(block).iter().rev()) {
        let data = &func[inst];
        let feeds = match data.opcode {
            Opcode::Add | Opcode::Sub | Opcode::Mul | Opcode::Shl => found.contains(func.result(inst)),
            opcode => opcode == extension && func.ty(func.result(inst)) == Type::I64,
        };
        found.extend(data.args.iter().copied().filter(|_| feeds));
    }
    found
}

fn widen(
    func: &mut Function,
    flow: &Flow,
    form: Form,
    index: usize,
    extension: Opcode,
    promise: Flags,
) -> Option<()> {
    let (param, first, next) =
        (func.params(form.header)[index], form.first_values(func)[index], form.next_values(func)[index]);
    let increment = func
        .def_inst(next)
        .filter(|&inst| func[inst].opcode == Opcode::Add && func[inst].flags.contains(promise))?;
    let step = func[increment].args[1 - func[increment].args.iter().position(|&arg| arg == param)?];
    if !flow.loops.is_invariant(form.id, func, func.resolve(step)) {
        return None;
    }

    let mut at = edit::cursor_at_end(func, form.preheader);
    let [first, step] = [first, step].map(|narrow| at.convert(extension, narrow, Type::I64));
    let (ty, loc, home) = (func.ty(param), func.loc(increment), func.inst_block(increment));
    let narrowed = |wide| InstData::new(Opcode::Trunc, &[wide]).with_flags(promise);
    form.add_carried(func, first, |at, wide| {
        let rest = at.func.take_insts(form.header);
        let narrow = Cursor::new(at.func, form.header, loc).value(narrowed(wide), ty);
        rest.into_iter().for_each(|inst| at.func.append(form.header, inst));
        at.func.replace(param, narrow);

        let mut wide_next = wide;
        for inst in at.func.take_insts(home) {
            if inst == increment {
                wide_next =
                    Cursor::new(at.func, home, loc).op(Opcode::Add, promise | Flags::NSW, &[wide, step]);
                at.func[inst] = narrowed(wide_next);
            }
            at.func.append(home, inst);
        }
        wide_next
    });
    Some(())
}
