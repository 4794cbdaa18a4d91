//! Walks the opcode table: every operation, at every type that the verifier accepts, gives what the
//! interpreter gives, after legalization and as machine code.
//!
//! The walk fails if an opcode has no case. Each operation is tried as a scalar and at a seeded choice of lane counts. With `HEMI_FULL` set,
//! it is tried at all of them. `HEMI_ONLY=TEXT` keeps and prints the cases whose IR contains the text,
//! and `HEMI_SEED=TEXT` gives other choices and inputs.

#![expect(unsafe_code, reason = "the tests run generated code")]

mod cases;
mod effects;
mod elsewhere;
#[path = "../foreign/mod.rs"]
mod foreign;
mod inputs;
mod stray_bits;

use std::io::Write;

use cases::{Case, STRIDE};
use hemi::{Compiler, FpContract, Target};
use hemi_ir::interp::{Datum, Interpreter};
use hemi_ir::{Align, Module, text, verify};
use hemi_microarch::{Arch, Model, Shape};
use hemi_opt::{Level, Options, Report};
use inputs::Random;

/// Runs a case's function on each input, and gives the results.
fn interpret(module: &Module, case: &Case, inputs: &[Vec<u8>]) -> Result<Vec<Datum>, String> {
    interpret_with(Interpreter::new(module).unwrap(), case, inputs)
}

fn interpret_with(
    mut interpreter: Interpreter,
    case: &Case,
    inputs: &[Vec<u8>],
) -> Result<Vec<Datum>, String> {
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
    let options = Options { level, contract: FpContract::Off, ..Options::default() };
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
        let mut lanes = expected.lanes().iter().zip(found.lanes()).enumerate();
        if let Some((lane, (expected, found))) = lanes.find(|(_, (a, b))| !a.admits(case.result, b.bits)) {
            return Err(format!(
                "lane {lane} is {:x}, not {expected:x?}, for {}",
                found.bits,
                case.describe(input)
            ));
        }
    }
    Ok(())
}

/// Checks every case but those with a `refused` operation. `run` gives its results at some level.
fn walk(name: &str, refused: &[&str], run: impl Fn(&Case, Level, &[Vec<u8>]) -> Result<Vec<Datum>, String>) {
    let random = &mut Random::named(name);
    let only = std::env::var("HEMI_ONLY").unwrap_or_default();
    let mut cases = cases::all(random, std::env::var_os("HEMI_FULL").is_some());
    cases.retain(|case| !refused.iter().any(|operation| case.source.contains(operation)));
    assert!(cases.len() > 2000, "the walk covers the table");
    let mut failures = Vec::new();
    for case in cases.iter().filter(|case| case.source.contains(&only)) {
        let (inputs, level) = (case.inputs(random), *random.pick(&[Level::O0, Level::O1, Level::O2]));
        if !only.is_empty() {
            eprintln!("; {name} at {level:?}\n{}", case.source);
        }
        let expected = interpret(&case.module(), case, &inputs)
            .unwrap_or_else(|error| panic!("{error}\n{}", case.source));
        let check = || compare(case, &inputs, &expected, &run(case, level, &inputs)?);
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

/// The interpreter sees what a machine forgives, such as a read past the end of a value.
fn walk_legalized(name: &str, model: &Model) {
    walk(name, &[], |case, level, inputs| interpret(&compile(&case.module(), model, level)?, case, inputs));
}

fn walk_natively(features: &str) {
    let target = Target::new("x86_64-linux-gnu").unwrap().with_features(features).unwrap();
    if let Err(reason) = target.check_runs_here() {
        // The test harness does not capture this.
        return std::io::stderr()
            .write_all(format!("skipped the walk for {features}: {reason}\n").as_bytes())
            .unwrap();
    }
    walk(features, &[], |case, level, inputs| {
        let options = hemi::Options::default().level(level).fp_contract(FpContract::Off).verify_each(true);
        let module = hemi::Module::parse("case", &case.source).unwrap();
        let jit = Compiler::new(target.clone(), options).jit(module).map_err(|error| error.to_string())?;
        Ok(execute(jit.address("f").unwrap(), case, inputs))
    });
}

/// Runs a case's compiled function on each input, and gives the results.
fn execute(function: *const u8, case: &Case, inputs: &[Vec<u8>]) -> Vec<Datum> {
    let run = |input: &Vec<u8>| {
        let mut buffer = input.clone();
        // SAFETY: this is the function's signature, and the interpreter ran it on this input.
        unsafe { std::mem::transmute::<*const u8, extern "C" fn(*mut u8)>(function)(buffer.as_mut_ptr()) };
        let (written, rest) = buffer.split_at(case.result.bytes() as usize);
        assert!(rest[..STRIDE - written.len()] == input[written.len()..STRIDE], "it wrote past its result");
        let result = Datum::vector(case.result, inputs::lanes_in(case.result, written));
        assert!(
            result.lanes().iter().map(|lane| lane.bits).eq(inputs::lanes_in(case.result, written)),
            "spare bits are set"
        );
        result
    };
    inputs.iter().map(run).collect()
}

const AVX2: &str = "+avx2,+fma,+f16c,+bmi,+bmi2,+lzcnt,+popcnt";

#[test]
fn legalizing_for_avx2_keeps_results() {
    walk_legalized("avx2", &Model::generic(Arch::X86_64).with_features(AVX2).unwrap());
}

#[test]
fn legalizing_for_avx512_keeps_results() {
    walk_legalized("avx512", &Model::named("sapphirerapids").unwrap());
}

#[test]
fn legalizing_for_a_target_without_vectors_keeps_results() {
    walk_legalized("scalar", &Model::plain());
}

#[test]
fn sse2_code_agrees() {
    walk_natively("");
}

#[test]
fn sse4_code_agrees() {
    walk_natively("+sse4.2,+popcnt");
}

#[test]
fn avx2_code_agrees() {
    walk_natively(AVX2);
}

#[cfg(feature = "cranelift")]
#[test]
fn cranelift_agrees() {
    let refused = ["stack_alloc", "matmul", "call tail", "va_start", "thread_local"];
    walk("cranelift", &refused, |case, level, inputs| {
        let options = hemi::Options::default().level(level).fp_contract(FpContract::Off);
        let module = hemi::Module::parse("case", &case.source).unwrap();
        let jit = hemi::cranelift::Jit::new(module, &options).map_err(|error| error.to_string())?;
        Ok(execute(jit.address("f").unwrap(), case, inputs))
    });
}

/// What the walk does not reach: data, slots, imports, ranges and atomics.
#[cfg(feature = "cranelift")]
#[test]
fn cranelift_links_programs_and_refuses_what_it_lacks() {
    let load =
        |source: &str| hemi::cranelift::Jit::new(hemi::Module::parse("a.hemi", source)?, &Default::default());
    let jit = load(include_str!("linked.hemi")).unwrap();
    // SAFETY: this is the function's signature, and `jit` outlives the call.
    let main: extern "C" fn() -> i64 = unsafe { std::mem::transmute(jit.address("main").unwrap()) };
    assert_eq!([main(), main()], [47, 52]);
    for (source, cause) in [
        (
            "func @f() -> ptr {\n%p = stack_alloc 8\nreturn %p\n}",
            "a.hemi:2:1: Cranelift has no `stack_alloc`",
        ),
        ("func @f(f16)", "@f passes f16"),
        ("func @nowhere()\nfunc @f() {\ncall @nowhere()\nreturn\n}", "no address for the import @nowhere"),
    ] {
        assert!(load(source).err().is_some_and(|error| error.to_string().contains(cause)), "{source}");
    }
}
