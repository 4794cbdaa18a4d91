//! Runs the stages of the pass table over a module.

use std::time::Instant;

use hemi_ir::{Function, Module, Symbols};
use hemi_microarch::Model;

use crate::context::{Changed, Context};
use crate::passes::{self, Pass, PassInfo, Step};
use crate::{Dump, Level, Options, Report};

/// Optimizes a verified module, adding to `report`. The result is still IR for any target.
pub fn optimize(module: &mut Module, model: &Model, options: &Options, report: &mut Report) {
    for func in &mut module.functions {
        let cx = &mut Context::new(func.symbol, &module.symbols, model, options, report);
        for stage in [passes::PREPARE, passes::SCALAR, passes::TUNE] {
            run_steps(stage, func, cx);
        }
    }
}

/// Optimizes one verified function for a model: all that [`optimize`] does, except to inline.
pub fn tune(func: &mut Function, symbols: &Symbols, model: &Model, options: &Options, report: &mut Report) {
    let cx = &mut Context::new(func.symbol, symbols, model, options, report);
    for stage in [passes::PREPARE, passes::SCALAR, passes::TUNE] {
        run_steps(stage, func, cx);
    }
}

/// Makes every type and instruction of a function legal for the model, and readies it for selection.
pub fn lower(func: &mut Function, symbols: &Symbols, model: &Model, options: &Options, report: &mut Report) {
    run_steps(passes::LOWER, func, &mut Context::new(func.symbol, symbols, model, options, report));
}

fn run_steps(steps: &[Step], func: &mut Function, cx: &mut Context) {
    for step in steps {
        let (pass, follow_ups) = match step {
            Step::Run(pass) => (pass, &[][..]),
            Step::Then(pass, follow_ups) => (pass, *follow_ups),
        };
        let Pass { info, run } = pass;
        if run_pass(info, func, cx, run) != Changed::Nothing {
            run_steps(follow_ups, func, cx);
        }
    }
}

fn is_enabled(pass: &PassInfo, cx: &Context) -> bool {
    let listed = |names: &[String]| names.iter().any(|name| name == pass.name);
    let wanted = !listed(&cx.model.core.passes_off) || listed(&cx.options.enabled);
    pass.level == Level::O0 || (pass.level <= cx.options.level && wanted && !listed(&cx.options.disabled))
}

/// Gives a pass its off switch, timing, dump and check.
fn run_pass(
    pass: &PassInfo,
    func: &mut Function,
    cx: &mut Context,
    run: impl FnOnce(&mut Function, &mut Context) -> Changed,
) -> Changed {
    if !is_enabled(pass, cx) {
        return Changed::Nothing;
    }
    cx.pass = pass.name;
    let start = cx.options.time_passes.then(Instant::now);
    let changed = run(func, cx);
    func.resolve_aliases();
    if let Some(start) = start {
        cx.report.add_time(pass.name, start.elapsed());
    }
    if cx.options.print_after.iter().any(|name| name == pass.name || name == "all") {
        cx.report.dumps.push(Dump { pass: pass.name, function: func.clone() });
    }
    cx.note(changed)
}
