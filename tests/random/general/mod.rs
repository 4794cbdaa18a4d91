//! General programs agree with the interpreter on every target and at every level.
//!
//! A program that fails is shrunk, and kept as a file test under `target/tmp`. So is one that crashes this process.

mod expressions;
mod program;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use hemi::{Call, Compiler, Error, FpContract, Interpreter, Level, Module, Options, Outcome, Target};
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};

use crate::{foreign, seeds_or};
use program::Plan;

const MOST_SHRINKING_MILLISECONDS: u32 = 20_000;

/// Compiles a module, and makes a call.
type Run<'a> = &'a dyn Fn(Options, Module, &Call) -> hemi::Result<Outcome>;

/// Checks the programs of some seeds, and gives a line for each that fails.
fn failures(name: &str, seeds: Range<u64>, flushes: bool, run: Run<'_>) -> Vec<String> {
    let check_seed = |seed: u64| {
        let level = [Level::O2, Level::O1, Level::O2, Level::O0, Level::O2][seed as usize % 5];
        let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("general-{name}-{seed}.hemi"));
        let check = |plan: &Plan| {
            let text = plan.text();
            std::fs::write(&file, &text).unwrap();
            let module = Module::parse("general", &text)?;
            let call = Call::parse(&module, text.rsplit_once("run:").unwrap().1.trim())?;
            let mut interpreter = Interpreter::new(&module)?;
            interpreter.flush_subnormals(flushes);
            let expected = interpreter.run(&call)?;
            let options = Options::default().level(level).fp_contract(FpContract::Off).verify_each(true);
            expected.check_same(&run(options, module.clone(), &call)?)
        };
        let mut runner = TestRunner::new(Config {
            rng_seed: RngSeed::Fixed(seed),
            max_shrink_iters: u32::MAX - 1,
            max_shrink_time: MOST_SHRINKING_MILLISECONDS,
            failure_persistence: None,
            ..Config::default()
        });
        let tree = program::plans().new_tree(&mut runner).unwrap();
        let plan = tree.current();
        if catch_unwind(AssertUnwindSafe(|| check(&plan))).is_ok_and(|outcome| outcome.is_ok()) {
            std::fs::remove_file(&file).unwrap();
            return None;
        }
        let fails = |plan| check(&plan).map_err(|error: Error| TestCaseError::fail(error.to_string()));
        let (reason, plan) = match runner.run_one(tree, fails) {
            Err(TestError::Fail(reason, smallest)) => (reason.to_string(), smallest),
            _ => ("it failed only once".into(), plan),
        };
        std::fs::write(&file, plan.text()).unwrap();
        Some(format!("{} at {level:?}: {reason}", file.display()))
    };
    seeds.filter_map(check_seed).collect()
}

#[track_caller]
fn assert_none(failures: Vec<String>) {
    assert!(failures.is_empty(), "{} programs fail:\n{}", failures.len(), failures.join("\n"));
}

#[test]
fn general_programs_agree_on_this_machine() {
    let on = |cpu: &str| {
        let target = Target::host().with_cpu(cpu).unwrap();
        failures(cpu, seeds_or(60, 5000), false, &|options, module, call| {
            let jit = Compiler::new(target.clone(), options).jit(module)?;
            #[expect(unsafe_code, reason = "it runs generated code")]
            // SAFETY: the interpreter has made the same call without a fault.
            unsafe {
                jit.run(call)
            }
        })
    };
    assert_none([on("generic"), on("native")].concat());
}

#[test]
fn general_programs_agree_on_other_targets() {
    let on = |row: foreign::Foreign| {
        let (target, executor) = (row.target(), row.executor());
        let (name, flushes) = (format!("{}-{}", row.arch(), row.1), target.model().flushes_subnormals());
        failures(&name, seeds_or(5, 300), flushes, &|options, module, call| {
            let compiler = &mut Compiler::new(target.clone(), options);
            Ok(executor.run(compiler, module, std::slice::from_ref(call))?.remove(0))
        })
    };
    // The programs have atomics of every width, which Vulkan has not.
    assert_none(foreign::targets().into_iter().filter(|row| row.arch() != "spirv").flat_map(on).collect());
}

#[cfg(feature = "cranelift")]
#[test]
#[expect(unsafe_code, reason = "it runs generated code")]
fn general_programs_agree_with_cranelift() {
    assert_none(failures("cranelift", seeds_or(20, 2000), false, &|options, module, call| {
        let [hemi::Argument::Array(input)] = call.arguments() else { panic!("@f takes one buffer") };
        let mut words: Vec<u64> = (0..input.len()).map(|index| input.bits(index) as u64).collect();
        let mut outcome = call.parse_outcome(&module, "")?;
        let jit = hemi::cranelift::Jit::new(module, &options)?;
        // SAFETY: this is the function's signature, and `jit` outlives the call.
        let function: extern "C" fn(*mut u64) = unsafe { std::mem::transmute(jit.address("f")?) };
        function(words.as_mut_ptr());
        outcome.arrays = vec![hemi::Datum::from_bits(hemi::Type::I64, words.into_iter().map(u128::from))];
        Ok(outcome)
    }));
}
