//! Narrow floats: exact in every path, and the rules that simulate them and keep their sums safe.

#![expect(unsafe_code, reason = "the tests run generated code")]

mod accumulation;
#[path = "../foreign/mod.rs"]
mod foreign;
mod simulation;
mod vectors;

use hemi::{Call, Compiler, Interpreter, Level, Module, Options, Outcome, Target};

fn compiler(target: Target, options: Options) -> Compiler {
    Compiler::new(target, options.verify_each(true))
}

fn run(jit: &hemi::Jit, call: &Call) -> Outcome {
    // SAFETY: the tests make only calls that stay within their arrays.
    unsafe { jit.run(call) }.unwrap()
}

/// Makes a call under options that change its result, interpreted and compiled at every level,
/// and gives the outcome on which all agree.
fn run_everywhere(module: &Module, options: &Options, call: &Call) -> Outcome {
    let prepared = compiler(Target::host(), options.clone()).prepare(module.clone()).unwrap();
    let expected = Interpreter::new(&prepared).unwrap().run(call).unwrap();
    for level in [Level::O0, Level::O1, Level::O2] {
        let jit = compiler(Target::host(), options.clone().level(level)).jit(module.clone()).unwrap();
        expected
            .check_same(&run(&jit, call))
            .unwrap_or_else(|error| panic!("{level:?}: {error}\n{prepared}"));
    }
    expected
}
