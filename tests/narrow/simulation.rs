//! f32 programs that run as if in a narrow format.

use hemi::{
    Call, Datum, FloatEventKind, FloatKind, Interpreter, Module, Options, SimulationMode, Target, Type,
};

use crate::{compiler, run_everywhere};

fn simulating(format: FloatKind, mode: SimulationMode) -> Options {
    Options::default().simulate(format, mode).unwrap()
}

/// A sum and its mean, with the accumulator in a stack slot as a naive frontend leaves it.
const MEAN: &str = "func @f(%a: ptr, %n: i64) -> f32, f32 {
    $sum = slot 4
    store $sum, f32 0.0
    jump loop(0)
loop(%i: i64):
    %offset = mul %i, 4
    %p = ptradd %a, %offset
    %x: f32 = load %p
    %old: f32 = load $sum
    %new = fadd %old, %x
    store $sum, %new
    %j = add %i, 1
    %more = icmp slt %j, %n
    branch %more, loop(%j), done
done:
    %total: f32 = load $sum
    %count: f32 = stof %n
    %mean = fdiv %total, %count
    return %total, %mean
}";

#[test]
fn storage_mode_accumulates_in_f32_and_full_mode_does_not() {
    use SimulationMode::{Full, Storage};
    let module = Module::parse("mean.hemi", MEAN).unwrap();
    for (format, mode, term, count, expected) in [
        (FloatKind::F16, Storage, 1.0001, 4096, [4096.0, 1.0]),
        (FloatKind::F16, Full, 1.0001, 4096, [2048.0, 0.5]),
        (FloatKind::F16, Storage, 1000.0, 128, [f64::INFINITY, 1000.0]),
        (FloatKind::BF16, Full, 1.0, 512, [256.0, 0.5]),
        (FloatKind::E4M3, Storage, 1.05, 64, [64.0, 1.0]),
        (FloatKind::E4M3, Full, 1.05, 64, [16.0, 0.25]),
        (FloatKind::E2M1, Storage, 2.9, 4, [6.0, 3.0]),
    ] {
        let call =
            Call::new("f").array(Datum::from_numbers(Type::F32, vec![term; count])).value(count as i64);
        let results = run_everywhere(&module, &simulating(format, mode), &call).results;
        assert_eq!([results[0].number(0), results[1].number(0)], expected, "{format:?} {mode:?}");
    }
}

#[test]
fn each_operation_rounds_as_the_narrow_one_does() {
    let program = "func @f(%a: Tx4, %b: Tx4, %c: Tx4, %n: i32x4) -> Tx4, i32x4, T {
        %fused = fma %a, %b, %c
        %twice = fmuladd %fused, %a, 0.1
        %count: Tx4 = stof %n
        %quotient = fdiv %twice, %count
        %size = fabs %quotient
        %root = sqrt %size
        %less = fcmp olt %a, %b
        %chosen = select %less, %root, %fused
        %whole: i32x4 = ftos_sat %c
        %total = reduce fadd %chosen
        return %chosen, %whole, %total
    }";
    let module = |ty| Module::parse("f.hemi", &program.replace('T', ty)).unwrap();
    for format in [FloatKind::F16, FloatKind::BF16] {
        let (wide, narrow) = (module("f32"), module(format.name()));
        let options = simulating(format, SimulationMode::Full);
        let arguments = "@f([1.001, -3.3, 77.7, 0.01], [1.5, 9.1, 77.701, 7], [-6e-8, 0.3, 2049.1, -1], [3, 2051, -7, 1])";
        let simulated = run_everywhere(&wide, &options, &Call::parse(&wide, arguments).unwrap());
        let native =
            Interpreter::new(&narrow).unwrap().run(&Call::parse(&narrow, arguments).unwrap()).unwrap();
        let numbers = |results: &[Datum]| -> Vec<f64> {
            results.iter().flat_map(|result| (0..result.len()).map(|lane| result.number(lane))).collect()
        };
        assert_eq!(numbers(&simulated.results), numbers(&native.results));
    }
}

#[test]
fn constants_fold_in_the_narrow_format_and_copies_keep_their_bits() {
    let source = "func @f(%x: f32) -> f32, f32 {\n%a = fadd f32 2048, 1\n%b = fadd %a, 1\nreturn %b, %x\n}";
    let module = Module::parse("f.hemi", source).unwrap();
    let options = simulating(FloatKind::F16, SimulationMode::Storage);
    let results = run_everywhere(&module, &options, &Call::new("f").value(0.1f32)).results;
    assert_eq!([results[0].number(0), results[1].number(0)], [2048.0, f64::from(0.1f32)]);
}

#[test]
fn the_interpreter_names_the_line_that_overflows() {
    let module = Module::parse("mean.hemi", MEAN).unwrap();
    let options = simulating(FloatKind::F16, SimulationMode::Full);
    let module = compiler(Target::host(), options).prepare(module).unwrap();
    let mut interpreter = Interpreter::new(&module).unwrap();
    interpreter.watch_floats(true);
    interpreter.run(&Call::parse(&module, "@f(f32{1e-9, 60000, 60000, -inf}, 4)").unwrap()).unwrap();
    let events: Vec<_> =
        interpreter.float_events().iter().map(|event| (event.kind, event.diagnostic.line)).collect();
    assert_eq!(
        events,
        [(FloatEventKind::FlushToZero, 10), (FloatEventKind::Overflow, 10), (FloatEventKind::Nan, 10)]
    );
}

#[test]
fn only_a_narrow_format_can_be_simulated() {
    assert!(Options::default().simulate(FloatKind::F64, SimulationMode::Full).is_err());
}
