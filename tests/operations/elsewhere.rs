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

fn check_run(row: Foreign, level: Level, cases: &[&Case], random: &mut Random) -> Vec<String> {
    let (mut source, mut calls, mut all_inputs) = (String::new(), Vec::new(), Vec::new());
    for (number, case) in cases.iter().enumerate() {
        source += &case
            .source
            .replace("@f(", &format!("@f{number}("))
            .replace("@second", &format!("@second{number}"));
        let mut inputs = case.inputs(random);
        inputs.truncate(INPUTS);
        for input in &inputs {
            let words = input.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word).into());
            calls.push(Call::new(&format!("f{number}")).array(hemi::Datum::from_bits(Type::I64, words)));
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
        let found: Vec<_> = outcomes.by_ref().take(inputs.len()).map(result).collect();
        let module = case.module();
        let mut interpreter = Interpreter::new(&module).unwrap();
        interpreter.flush_subnormals = row.target().model().flushes_subnormals();
        let error =
            compare(case, &inputs, &interpret_with(interpreter, case, &inputs).unwrap(), &found).err()?;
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
        // The inputs have 64 random bits, which no address there can hold.
        cases.retain(|case| !(["wasm32", "js", "spirv"].contains(&row.arch()) && case.name.contains("ptr")));
        // A driver takes seconds to compile many lanes of floats in software.
        let is_slow = row.arch() == "spirv";
        let is_wide = |case: &Case| {
            let mut types =
                case.source.split(|letter: char| !letter.is_alphanumeric()).filter_map(Type::from_name);
            types.any(|ty| ty.lanes() > 3)
        };
        cases.retain(|case| !(is_slow && is_wide(case)));
        cases.retain(|case| match &only {
            Some(text) => case.source.contains(text),
            None => foreign::is_full() || random.below(SAMPLED) == 0,
        });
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
