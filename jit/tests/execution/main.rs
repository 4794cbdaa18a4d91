//! Runs what the back end selects, and compares it with the interpreter.
//!
//! At each level of features, every legal shape is computed from operands that are loads, constants
//! and other random operations, so that the patterns that fold them are met too. The code runs on an
//! emulated CPU that has nothing beyond that level, and in the JIT if this machine can run it.
//!
//! `HEMI_FULL` makes the runs longer, and `HEMI_SEED` makes them different.

mod executors;
mod flow;
mod host;
mod loading;
mod program;
mod random;
mod shapes;

use executors::Emulator;
use hemi_backends::{CompiledFunction, Options, compile_function};
use hemi_ir::interp::{Datum, Interpreter};
use hemi_ir::{Align, Function, Module, text, verify};
use hemi_microarch::{Arch, Feature, Model};
use program::Program;
use random::Random;

/// A function of one pointer, to a buffer from which it reads its operands and to which it writes.
struct Case {
    func: Function,
    inputs: Vec<Vec<u8>>,
}

/// A call of a function of the module, and what the interpreter left in its buffer.
struct Call {
    function: usize,
    input: Vec<u8>,
    expected: Vec<u8>,
    open_bits: Vec<u8>,
}

fn model(features: &str) -> Model {
    Model::generic(Arch::X86_64).with_features(features).unwrap()
}

fn generate(model: &Model, random: &mut Random) -> (Module, Vec<Call>) {
    generate_sample(model, random, 1)
}

/// The cases for one shape in every `stride`.
fn generate_sample(model: &Model, random: &mut Random, stride: usize) -> (Module, Vec<Call>) {
    let mut module = Module::default();
    let legal = shapes::Legal::new(model);
    assert!(legal.all.len() > if model.vector_bits() > 0 { 1000 } else { 200 }, "the walk covers the table");
    let mut cases = Vec::new();
    for &shape in legal.all.iter().step_by(stride) {
        cases.push(Program::new(&mut module, &legal, random).of_shape(shape));
    }
    for _ in (0..30).step_by(stride) {
        cases.push(Program::new(&mut module, &legal, random).permuting_loop());
        cases.push(Program::new(&mut module, &legal, random).switch());
        cases.extend((0..4).map(|_| Program::new(&mut module, &legal, random).branch()));
    }
    let first = module.functions.len();
    let inputs: Vec<_> = cases.iter_mut().map(|case| std::mem::take(&mut case.inputs)).collect();
    module.functions.extend(cases.into_iter().map(|case| case.func));
    verify::module(&module).unwrap();

    let mut interpreter = Interpreter::new(&module).unwrap();
    let mut calls = Vec::new();
    for (function, inputs) in (first..).zip(inputs) {
        let name = module.symbols[module.functions[function].symbol].name();
        for input in inputs {
            let size = input.len() as u64;
            let buffer = interpreter.memory.allocate(size, Align::new(64).unwrap()).unwrap();
            interpreter.memory.write(buffer, &input).unwrap();
            // A call that faults, as by dividing by zero, has no right result.
            if interpreter.call(name, &[Datum::address(buffer)]).is_ok() {
                let expected = interpreter.memory.read(buffer, size).unwrap().to_vec();
                let open_bits = interpreter.memory.open_bits(buffer, size).unwrap().to_vec();
                calls.push(Call { function, input, expected, open_bits });
            }
        }
    }
    assert!(calls.len() > 2 * legal.all.len() / stride, "most calls have a right result");
    drop(interpreter);
    (module, calls)
}

fn compile(module: &Module, model: &Model) -> Vec<CompiledFunction> {
    let compile = |(index, func): (usize, &Function)| {
        let options = Options { schedule: index % 2 == 0, ..Options::default() };
        let attempt = std::panic::AssertUnwindSafe(|| {
            compile_function(func, &module.symbols, model, &options).unwrap()
        });
        std::panic::catch_unwind(attempt).map_err(|_| text::print_function(func, &module.symbols))
    };
    let (compiled, failed): (Vec<_>, Vec<_>) =
        module.functions.iter().enumerate().map(compile).partition(Result::is_ok);
    let shortest =
        failed.iter().filter_map(|failure| failure.as_ref().err()).min_by_key(|source| source.len());
    assert!(shortest.is_none(), "{} functions do not compile, such as\n{}", failed.len(), shortest.unwrap());
    compiled.into_iter().flatten().collect()
}

/// `outputs` has what each call left in its buffer.
fn compare(
    module: &Module,
    compiled: &[CompiledFunction],
    model: &Model,
    calls: &[Call],
    outputs: &[Vec<u8>],
) {
    assert_eq!(outputs.len(), calls.len());
    let first_wrong = |(call, found): (&Call, &Vec<u8>)| {
        (0..found.len()).find(|&at| (found[at] ^ call.expected[at]) & !call.open_bits[at] != 0)
    };
    let wrong: Vec<_> =
        calls.iter().zip(outputs).filter_map(|pair| Some((pair, first_wrong(pair)?))).collect();
    let Some(&((call, found), at)) =
        wrong.iter().min_by_key(|((call, _), _)| compiled[call.function].code.len())
    else {
        return;
    };
    let source = text::print_function(&module.functions[call.function], &module.symbols);
    let listing =
        hemi_backends::write_listing(module, &compiled[call.function..=call.function], model).unwrap();
    let near = at / 16 * 16..(at / 16 + 1) * 16;
    panic!(
        "{} calls are wrong, such as\n{source}\n{listing}\n   input {:02x?}\nfrom byte {}:\nexpected {:02x?}\n   found {:02x?}",
        wrong.len(),
        call.input,
        near.start,
        &call.expected[near.clone()],
        &found[near.clone()],
    );
}

fn check(features: &str, emulator: Emulator) {
    check_on(Arch::X86_64, features, emulator);
}

fn check_on(arch: Arch, features: &str, emulator: Emulator) {
    let (model, mut random) =
        (Model::generic(arch).with_features(features).unwrap(), Random::named(features));
    for _ in 0..if std::env::var_os("HEMI_FULL").is_some() { 8 } else { 1 } {
        check_round(&model, emulator, &mut random);
    }
}

fn check_round(model: &Model, emulator: Emulator, random: &mut Random) {
    let (module, calls) = generate(model, random);
    let compiled = compile(&module, model);
    let missing: Vec<_> = model.features.iter().filter(|&feature| !Model::host().has(feature)).collect();
    if missing.is_empty() && Arch::host() == Some(model.arch) {
        compare(&module, &compiled, model, &calls, &executors::jit(&module, &compiled, model, &calls));
    }
    match emulator.run(&module, &compiled, model, &calls) {
        Some(outputs) => compare(&module, &compiled, model, &calls, &outputs),
        None if missing.is_empty() => {}
        None => {
            executors::report_skip(&missing.into_iter().map(Feature::name).collect::<Vec<_>>().join(", "))
        }
    }
}

const HASWELL: &str = "+avx2,+fma,+f16c,+bmi,+bmi2,+lzcnt,+popcnt";

#[test]
fn sse2() {
    check("", Emulator::Qemu("qemu64,pni=off"));
}

#[test]
fn ssse3() {
    check("+ssse3", Emulator::Qemu("core2duo"));
}

#[test]
fn sse42() {
    check("+sse4.2,+popcnt", Emulator::Qemu("Nehalem"));
}

#[test]
fn avx() {
    check("+avx,+f16c,+popcnt", Emulator::Qemu("IvyBridge"));
}

#[test]
fn avx2() {
    check(HASWELL, Emulator::Qemu("Haswell"));
}

#[test]
fn avx_vnni() {
    check(&format!("{HASWELL},+avxvnni"), Emulator::Bochs("sapphire_rapids"));
}

#[test]
fn avx512() {
    check(&format!("{HASWELL},+avx512vl,+avx512bw,+avx512dq"), Emulator::Bochs("corei7_skylake_x"));
}

#[test]
fn avx512_fp16() {
    check(&format!("{HASWELL},+avx512fp16,+avx512vnni,+avxvnni"), Emulator::Bochs("sapphire_rapids"));
}

#[test]
fn avx512_with_byte_permutations_and_bit_counts() {
    let features = "+avx512vl,+avx512dq,+avx512cd,+avx512vnni,+avx512vbmi,+avx512bitalg,+avx512vpopcntdq";
    check(&format!("{HASWELL},{features}"), Emulator::Bochs("tigerlake"));
}

const RV64GC: &str = "rv64,zba=false,zbb=false,zbs=false,zfa=false";

#[test]
fn riscv64_base() {
    check_on(Arch::Riscv64, "", Emulator::Cross(RV64GC));
}

#[test]
fn riscv64_with_vectors_of_128_bits() {
    let cpu = "rv64,zfa=false,zfhmin=true,v=true,vlen=128,rvv_ta_all_1s=true,rvv_ma_all_1s=true";
    check_on(Arch::Riscv64, "+v,+zba,+zbb,+zbs,+zfhmin", Emulator::Cross(cpu));
}

#[test]
fn riscv64_with_f16_and_vectors_of_256_bits() {
    let cpu = "rv64,zba=false,zbb=false,zbs=false,zicond=true,zfh=true,v=true,zvfh=true,vlen=256,rvv_ta_all_1s=true,rvv_ma_all_1s=true";
    check_on(Arch::Riscv64, "+zfh,+zvfh,+zicond,-c", Emulator::Cross(cpu));
}

#[test]
fn aarch64_base() {
    check_on(Arch::Aarch64, "", Emulator::Cross("cortex-a53"));
}

#[test]
fn aarch64_without_vectors() {
    check_on(Arch::Aarch64, "-neon", Emulator::Cross("cortex-a53"));
}

#[test]
fn aarch64_with_fp16_and_dot_products() {
    check_on(Arch::Aarch64, "+fullfp16,+dotprod,+lse,+rcpc", Emulator::Cross("neoverse-n1"));
}

#[test]
fn aarch64_with_bf16_and_i8mm() {
    check_on(Arch::Aarch64, "+bf16,+i8mm", Emulator::Cross("max,sve=off,pauth-impdef=on"));
}

/// A feature that is switched off, or that is of no use without another, leaves no trace.
#[test]
fn a_feature_that_is_off_changes_no_byte() {
    let plain = model(HASWELL);
    let (mut sample, _) = generate(&plain, &mut Random::named("off"));
    sample.functions = sample.functions.iter().step_by(8).cloned().collect();
    let bytes = |model: &Model| -> Vec<_> {
        compile(&sample, model).into_iter().map(|function| (function.code, function.constants)).collect()
    };
    let expected = bytes(&plain);
    for change in ["+avx512fp16,+avx512vnni,+avxvnni,-avx512f,-avxvnni", "+avx512bw,+avx512vnni"] {
        assert!(bytes(&plain.clone().with_features(change).unwrap()) == expected, "{change}");
    }
    assert!(
        bytes(&plain.clone().with_features("-bmi2").unwrap()) != expected,
        "a feature that is on is used"
    );
}
