//! Code that was tuned for each built-in x86-64 model runs on an emulated CPU with that model's features,
//! and code for other targets where those run.

use std::fmt::Write;

use fastrand::Rng;
use hemi_ir::{Module, text};
use hemi_microarch::{Arch, Feature, Model};
use hemi_opt::{FpContract, Options, Report};

use crate::executors::{Emulator, report_skip};
use crate::program::{HELPERS, Program};
use crate::{Call, Input, Outcome, compile, foreign, interpret_with, seeds_or};

/// The CPU with the fewest features that has all of the model's.
fn emulator(model: &Model) -> Emulator {
    let levels = [
        (Feature::Avx512fp16, Emulator::Bochs("sapphire_rapids")),
        (Feature::AvxVnni, Emulator::Bochs("sapphire_rapids")),
        (Feature::Avx512vnni, Emulator::Bochs("tigerlake")),
        (Feature::Avx512f, Emulator::Bochs("corei7_skylake_x")),
        (Feature::Avx2, Emulator::Qemu("Haswell")),
        (Feature::Sse42, Emulator::Qemu("Nehalem")),
    ];
    levels
        .into_iter()
        .find(|&(feature, _)| model.has(feature))
        .map_or(Emulator::Qemu("qemu64,pni=off"), |(_, cpu)| cpu)
}

/// Adds a program to a module's text, with a function that calls it on one buffer: the result, then the arrays.
fn add_program(source: &mut String, seed: u64, flushes: bool) -> Option<(Vec<u8>, Outcome)> {
    let (program, mut random) = (Program::new(seed), Rng::with_seed(seed));
    let input = Input::new(&program, program.some_size(&mut random), &mut random);
    let expected = interpret_with(&text::parse("random", &program.text).unwrap(), &input, flushes).ok()?;
    *source += &program
        .text
        .replace(HELPERS, "")
        .replace("@f(", &format!("@f{seed}("))
        .replace("-> i64 {", "-> i64 noinline {");
    writeln!(source, "func @call{seed}(%buffer: ptr) {{").unwrap();
    for (array, (buffer, offset)) in input.arrays.into_iter().enumerate() {
        let start = 8 + input.buffers[..buffer].iter().map(Vec::len).sum::<usize>();
        writeln!(source, "    %a{array} = ptradd %buffer, {}", start as u64 + offset).unwrap();
    }
    writeln!(source, "    %result = call @f{seed}({}, {}, %a0, %a1, %a2, %a3)", input.n, input.x).unwrap();
    writeln!(source, "    store %buffer, %result, align 1\n    return\n}}").unwrap();
    Some(([&[0; 8], &input.buffers.concat()[..]].concat(), expected))
}

/// Writes a program as a file test, which `hemi reduce` can shrink, and gives its path.
fn keep(seed: u64) -> String {
    let mut text = HELPERS.to_owned();
    let (input, _) = add_program(&mut text, seed, false).expect("the program has a result");
    let bytes: Vec<String> = input.iter().map(|&byte| (byte as i8).to_string()).collect();
    writeln!(text, "; options: --fp-contract off\n; run: @call{seed}(i8{{{}}})", bytes.join(", ")).unwrap();
    let path = format!("{}/nest-{seed}.hemi", env!("CARGO_TARGET_TMPDIR"));
    std::fs::write(&path, text).unwrap();
    path
}

fn check(model: &Model, seeds: impl Iterator<Item = u64>) {
    let mut source = HELPERS.to_owned();
    let cases: Vec<_> =
        seeds.filter_map(|seed| Some((seed, add_program(&mut source, seed, false)?))).collect();
    let mut module: Module = text::parse("random", &source).unwrap();
    let (options, report) = (
        Options { contract: FpContract::Off, verify_each: true, ..Options::default() },
        &mut Report::default(),
    );
    hemi_opt::optimize(&mut module, model, &options, report);
    module
        .functions
        .iter_mut()
        .for_each(|func| hemi_opt::lower(func, &module.symbols, model, &options, report));

    let position = |name: String| {
        module.functions.iter().position(|func| module.symbols[func.symbol].name() == name).unwrap()
    };
    let calls: Vec<Call> = cases
        .iter()
        .map(|(seed, (input, _))| Call { function: position(format!("call{seed}")), input: input.clone() })
        .collect();
    let Some(outputs) = emulator(model).run(&module, &compile(&module, model).unwrap(), model, &calls) else {
        return report_skip(&model.name);
    };
    for ((seed, (_, expected)), bytes) in cases.iter().zip(outputs) {
        let outcome = expected.check(&Outcome { open: vec![0; bytes.len()], bytes });
        outcome.unwrap_or_else(|error| panic!("{} on {}: {error}", keep(*seed), model.name));
    }
}

#[test]
fn code_for_each_model_runs_with_only_its_features() {
    let models = Model::names().filter_map(Model::named).filter(|model| model.arch == Arch::X86_64);
    for (model, index) in models.zip(1..) {
        check(&model, seeds_or(30, 400).map(|seed| index * 1_000_000 + seed));
    }
}

#[test]
fn code_for_other_targets_agrees() {
    use hemi::{Compiler, Datum, Type};
    for (row, index) in foreign::targets().into_iter().zip(100..) {
        // A driver compiles slowly.
        let seeds = if row.arch() == "spirv" { seeds_or(4, 40) } else { seeds_or(40, 400) };
        let mut source = HELPERS.to_owned();
        let seeds = seeds.map(|seed| index * 1_000_000 + seed);
        let flushes = row.target().model().flushes_subnormals();
        let cases: Vec<_> =
            seeds.filter_map(|seed| Some((seed, add_program(&mut source, seed, flushes)?))).collect();
        let call = |(seed, (input, _)): &(u64, (Vec<u8>, Outcome))| {
            hemi::Call::new(&format!("call{seed}"))
                .array(Datum::from_bits(Type::I8, input.iter().map(|&byte| byte.into())))
        };
        let (target, options) = (row.target(), hemi::Options::default().fp_contract(FpContract::Off));
        let (executor, module) = (row.executor(), hemi::Module::parse("random", &source).unwrap());
        let outcomes = executor.run(
            &mut Compiler::new(target, options),
            module,
            &cases.iter().map(call).collect::<Vec<_>>(),
        );
        for ((seed, (input, expected)), found) in cases.iter().zip(outcomes.unwrap()) {
            let bytes = (0..input.len()).map(|index| found.arrays[0].bits(index) as u8).collect();
            let outcome = expected.check(&Outcome { open: vec![0; input.len()], bytes });
            outcome.unwrap_or_else(|error| panic!("{} on {row:?}: {error}", keep(*seed)));
        }
    }
}
