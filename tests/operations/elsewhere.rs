//! The walk on other targets. Many cases make one module, since each run starts an emulator.

use hemi::{Call, Compiler, FpContract, Level, Module, Options, Type};
use hemi_ir::interp::{Datum, Interpreter};

use crate::cases::{self, Case};
use crate::foreign::{self, Foreign};
use crate::inputs::{self, Random};
use crate::{compare, interpret_with};

const CASES_PER_RUN: usize = 200;
/// Without `HEMI_FULL`, each target gets a choice of its own of one case in so many, and so many inputs for each.
const SAMPLED: usize = 5;
const INPUTS: usize = 8;

/// Whether only the lower half of an address takes part in arithmetic.
fn has_short_addresses(row: Foreign) -> bool {
    ["wasm32", "js", "spirv"].contains(&row.arch())
}

/// The operation of a case that the target cannot express. These are all the refusals.
fn refused_operation(row: Foreign, case: &Case) -> Option<&'static str> {
    let is_word = case.name.starts_with("[i32");
    let refused: &[&str] = match row.arch() {
        "spirv" if is_word => &["call %p", "stack_alloc", "thread_local", "va_start"],
        "spirv" => &["call %p", "stack_alloc", "thread_local", "va_start", "atomic_", "compare_swap"],
        _ if row.1 == foreign::ET_SOC.1 => &["thread_local"],
        // gcc has `musttail` from version 15, and C would pass a variable f32 as an f64.
        "c" => match (row.0.contains("gcc"), case.name.starts_with("[f32]")) {
            (true, true) => &["call tail", "va_start"],
            (true, false) => &["call tail"],
            (false, true) => &["va_start"],
            (false, false) => &[],
        },
        _ => &[],
    };
    refused.iter().copied().find(|operation| case.source.contains(operation))
}

/// Compiles a case and does not run it.
fn check_compiles(row: Foreign, case: &Case) -> Option<String> {
    let mut compiler = Compiler::new(row.target(), Options::default().level(Level::O0));
    // It is the C compiler that finds out whether it has tail calls.
    let refused = refused_operation(row, case).filter(|&operation| operation != "call tail");
    match (compiler.object(Module::parse("case", &case.source).unwrap()), refused) {
        (Ok(_), None) => None,
        (Err(error), Some(_)) if error.line > 0 => None,
        (outcome, _) => {
            Some(format!("{row:?} {}: {:?}, and {refused:?} is refused", case.name, outcome.err()))
        }
    }
}

fn check_run(row: Foreign, level: Level, cases: &[&Case], random: &mut Random) -> Vec<String> {
    let (mut source, mut calls, mut all_inputs) = (String::new(), Vec::new(), Vec::new());
    for (number, case) in cases.iter().enumerate() {
        source += &case.source.replace('@', &format!("@c{number}_"));
        let mut inputs = case.inputs(random);
        inputs.truncate(INPUTS);
        for input in &mut inputs {
            if has_short_addresses(row) {
                case.shorten_addresses(input);
            }
            let words = input.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word).into());
            calls.push(Call::new(&format!("c{number}_f")).array(hemi::Datum::from_bits(Type::I64, words)));
        }
        all_inputs.push(inputs);
    }
    let (target, options) = (row.target(), Options::default().level(level).fp_contract(FpContract::Off));
    let (executor, module) = (row.executor(), Module::parse("cases", &source).unwrap());
    let outcomes = executor.run(&mut Compiler::new(target, options), module, &calls);
    let mut outcomes = outcomes.unwrap_or_else(|error| panic!("{row:?} at {level:?}: {error}")).into_iter();
    let check = |(case, inputs): (&&Case, Vec<Vec<u8>>)| {
        let result = |outcome: hemi::Outcome| {
            let words = 0..outcome.arrays[0].len();
            let bytes: Vec<u8> =
                words.flat_map(|word| (outcome.arrays[0].bits(word) as u64).to_le_bytes()).collect();
            Datum::vector(case.result, inputs::lanes_in(case.result, &bytes))
        };
        let mut found: Vec<_> = outcomes.by_ref().take(inputs.len()).map(result).collect();
        let module = case.module();
        let mut interpreter = Interpreter::new(&module).unwrap();
        interpreter.flush_subnormals = row.target().model().flushes_subnormals();
        let mut expected = interpret_with(interpreter, case, &inputs).unwrap();
        if has_short_addresses(row) && case.result.is_ptr() {
            for result in expected.iter_mut().chain(&mut found) {
                *result =
                    Datum::vector(case.result, result.lanes().iter().map(|lane| lane.bits & 0xffff_ffff));
            }
        }
        let error = compare(case, &inputs, &expected, &found).err()?;
        Some(format!("{row:?} {level:?} {}: {error}", case.name))
    };
    cases.iter().zip(all_inputs).filter_map(check).collect()
}

#[test]
fn code_for_other_targets_agrees() {
    let (mut failures, only) = (Vec::new(), std::env::var("HEMI_ONLY").ok());
    for row in foreign::targets() {
        let random = &mut Random::named(&format!("{row:?}"));
        let mut cases = cases::all(random, false);
        // A driver takes seconds to compile many lanes of floats in software.
        let is_slow = row.arch() == "spirv";
        let is_wide = |case: &Case| {
            let mut types =
                case.source.split(|letter: char| !letter.is_alphanumeric()).filter_map(Type::from_name);
            types.any(|ty| ty.lanes() > 3)
        };
        cases.retain(|case| match &only {
            Some(text) => case.source.contains(text),
            None => foreign::is_full() || case.is_rare || random.below(SAMPLED) == 0,
        });
        // A chain of operations stores all 64 bits of an address among its other results.
        let hides_address = |case: &Case| {
            case.name.starts_with("func")
                && case.name.matches("ptr").count() > 1 + case.name.matches("ptradd %buffer").count()
        };
        let is_not_run = |case: &Case| {
            is_slow && is_wide(case)
                || has_short_addresses(row) && hides_address(case)
                || refused_operation(row, case).is_some()
        };
        let (not_run, cases): (Vec<_>, Vec<_>) = cases.into_iter().partition(is_not_run);
        let not_run =
            not_run.iter().filter(|case| foreign::is_full() || !is_wide(case) || random.below(SAMPLED) == 0);
        failures.extend(not_run.filter_map(|case| check_compiles(row, case)));
        let runs = cases.len().div_ceil(CASES_PER_RUN);
        for (run, level) in (0..runs).zip([Level::O2, Level::O0, Level::O1].into_iter().cycle()) {
            failures.extend(check_run(
                row,
                level,
                &cases.iter().skip(run).step_by(runs).collect::<Vec<_>>(),
                random,
            ));
        }
    }
    assert!(failures.is_empty(), "{} cases fail:\n{}", failures.len(), failures.join("\n"));
}
