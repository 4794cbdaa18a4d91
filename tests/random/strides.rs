//! Shuffles that take fields apart or interleave them, and near misses of those, for each way to split them.

use std::fmt::Write;

use fastrand::Rng;
use hemi::{Call, Compiler, Executor, Interpreter, Module, Options, Target};

use crate::seeds_or;

/// A function that loads fields, shuffles them and stores the result, and its call.
fn shuffle(seed: u64, register_bits: usize) -> (String, String) {
    let mut random = Rng::with_seed(seed);
    let (bits, stride) = (8 << random.usize(..4), random.usize(2..=8));
    let trips = (register_bits / bits) << random.usize(..2);
    let all = trips * stride;
    let (field, is_reversed) = (random.usize(..stride), random.u8(..8) == 0);
    let mut picks: Vec<usize> = match random.u8(..3) {
        0 => (0..trips).map(|trip| trip * stride + field).collect(),
        1 => (0..all).map(|lane| lane % trips * stride + lane / trips).collect(),
        _ => (0..all).map(|lane| lane % stride * trips + lane / stride).collect(),
    };
    if is_reversed {
        picks.reverse();
    }
    for _ in 0..random.usize(..8).saturating_sub(5) {
        let lane = random.usize(..picks.len());
        picks[lane] = random.usize(..all);
    }
    // An addition hides that the lanes are in memory.
    let (source, count) = (if random.bool() { "%loaded" } else { "%computed" }, picks.len());
    let text = format!(
        "func @f{seed}(%to: ptr, %from: ptr) {{\n%loaded: i{bits}x{all} = load %from\n%computed = add %loaded, 1\n\
         %picked = shuffle {source}, {source}, {picks:?}\nstore %to, %picked\nreturn\n}}\n"
    );
    (text, format!("@f{seed}(i{bits}[{count}], i{bits}[{all}])"))
}

#[test]
fn strided_shuffles_agree_on_avx2() {
    check("haswell", 256);
}

#[test]
fn strided_shuffles_agree_on_avx512() {
    if hemi_microarch::Model::host().vector_bits() == 512 {
        check("skylake-avx512", 512);
    } else {
        // The test harness does not capture this.
        let skipped = b"skipped strided shuffles with avx512f, which this machine lacks\n";
        std::io::Write::write_all(&mut std::io::stderr(), skipped).unwrap();
    }
}

fn check(cpu: &str, register_bits: usize) {
    let (mut text, mut calls) = (String::new(), Vec::new());
    for (function, call) in seeds_or(150, 5000).map(|seed| shuffle(seed, register_bits)) {
        writeln!(text, "{function}").unwrap();
        calls.push(call);
    }
    let module = Module::parse("strides", &text).unwrap();
    let parsed: Vec<Call> = calls.iter().map(|call| Call::parse(&module, call).unwrap()).collect();
    let target = Target::new("x86_64-linux-gnu").unwrap().with_cpu(cpu).unwrap();
    let executor = Executor::new(&target).unwrap();
    let found =
        executor.run(&mut Compiler::new(target, Options::default()), module.clone(), &parsed).unwrap();
    let mut interpreter = Interpreter::new(&module).unwrap();
    for ((call, text), found) in parsed.iter().zip(&calls).zip(found) {
        interpreter.run(call).unwrap().check_same(&found).unwrap_or_else(|error| panic!("{text}: {error}"));
    }
}
