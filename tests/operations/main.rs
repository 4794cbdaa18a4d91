//! Walks the opcode table: every operation, at every type that the verifier accepts, gives what the
//! interpreter gives, after legalization and as machine code.
//!
//! Each operation is tried as a scalar and at a seeded choice of lane counts. With `HEMI_FULL` set,
//! it is tried at all of them. `HEMI_ONLY=TEXT` keeps the cases whose IR contains the text.

mod cases;
mod inputs;

use cases::Case;
use hemi_ir::interp::{Datum, Interpreter};
use hemi_ir::{Align, Module, text, verify};
use hemi_microarch::{Arch, Model, Shape};
use hemi_opt::{Level, Options, Report};
use inputs::Random;

/// Runs a case's function on each input, and gives the results.
fn interpret(module: &Module, case: &Case, inputs: &[Vec<u8>]) -> Result<Vec<Datum>, String> {
    let mut interpreter = Interpreter::new(module).unwrap();
    let mut run = |input: &Vec<u8>| {
        let buffer = interpreter.memory.allocate(input.len() as u64, Align::new(16).unwrap())?;
        interpreter.memory.write(buffer, input)?;
        interpreter.call("f", &[Datum::address(buffer)])?;
        interpreter.memory.load(case.result, buffer)
    };
    inputs.iter().map(|input| run(input).map_err(|fault| fault.to_string())).collect()
}

fn compile(module: &Module, model: &Model, level: Level) -> Result<Module, String> {
    let (mut module, report) = (module.clone(), &mut Report::default());
    let options = Options { level, contract: hemi_opt::FpContract::Off, ..Options::default() };
    hemi_opt::optimize(&mut module, model, &options, report);
    for func in &mut module.functions {
        hemi_opt::lower(func, &module.symbols, model, &options, report);
    }
    verify::module(&module).map_err(|error| error.to_string())?;
    for func in &module.functions {
        let held = |value| model.is_legal_type(func.ty(value));
        let is_legal =
            |&inst: &_| model.is_legal(Shape::of(func, inst)) && func[inst].args.iter().copied().all(held);
        if let Some(inst) = func.all_insts().find(|inst| !is_legal(inst)) {
            return Err(format!("illegal: {}", text::print_inst(func, &module.symbols, inst)));
        }
    }
    Ok(module)
}

fn compare(case: &Case, inputs: &[Vec<u8>], expected: &[Datum], found: &[Datum]) -> Result<(), String> {
    for ((input, expected), found) in inputs.iter().zip(expected).zip(found) {
        if !expected.admits(found) {
            let bits = |value: &Datum| value.lanes().iter().map(|lane| lane.bits).collect::<Vec<_>>();
            let (operands, wanted, got) = (case.describe(input), bits(expected), bits(found));
            return Err(format!("{operands}\nexpected {wanted:x?}\n   found {got:x?}"));
        }
    }
    Ok(())
}

/// Checks every case on a model. `run` gives the results of the compiled module.
fn walk(model: &Model, run: impl Fn(&Module, &Case, &[Vec<u8>]) -> Result<Vec<Datum>, String>) {
    let random = &mut Random::named(&format!("{} {:?}", model.name, model.features));
    let only = std::env::var("HEMI_ONLY").unwrap_or_default();
    let cases = cases::all(random, std::env::var_os("HEMI_FULL").is_some());
    assert!(cases.len() > 2000, "the walk covers the table");
    let mut failures = Vec::new();
    for case in cases.iter().filter(|case| case.source.contains(&only)) {
        let (module, inputs) = (case.module(), case.inputs(random));
        let expected =
            interpret(&module, case, &inputs).unwrap_or_else(|error| panic!("{error}\n{}", case.source));
        let level = *random.pick(&[Level::O0, Level::O2]);
        let check =
            || compare(case, &inputs, &expected, &run(&compile(&module, model, level)?, case, &inputs)?);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(check));
        if let Err(error) = outcome.unwrap_or(Err("a panic".into())) {
            failures.push(format!("{level:?} {}: {error}", case.name));
        }
    }
    assert!(
        failures.is_empty(),
        "{} of {} cases fail:\n{}",
        failures.len(),
        cases.len(),
        failures.join("\n")
    );
}

fn x86(features: &str) -> Model {
    Model::generic(Arch::X86_64).with_features(features).unwrap()
}

#[test]
fn legalizing_for_sse2_keeps_results() {
    walk(&x86(""), interpret);
}

#[test]
fn legalizing_for_avx2_keeps_results() {
    walk(&x86("+avx2,+fma,+f16c,+bmi,+bmi2,+lzcnt,+popcnt"), interpret);
}

#[test]
fn legalizing_for_a_target_without_vectors_keeps_results() {
    walk(&Model::generic(Arch::Riscv64), interpret);
}
