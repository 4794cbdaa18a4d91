//! Exact test vectors, through the interpreter, the folder, scalar code and vector code.

use std::io::Read;

use hemi::{
    Call, Compiler, Datum, FloatKind, FunctionBuilder, Interpreter, InvocationId, Level, Linkage, Module,
    Options, RemarkKind, Signature, Target, Type, Value, Workgroup,
};
use hemi_ir::float::Format;

use crate::{compiler, foreign, run};

/// Cases that released compilers get wrong, in the format of the vectors.
const PITFALLS: &str = include_str!("pitfalls.txt");
/// The lanes of the explicit vectors. Every group is padded to a multiple.
const LANES: usize = 32;

/// Cases of one operation.
struct Group {
    name: String,
    from: Type,
    to: Type,
    /// The operands of each case.
    operands: Vec<Vec<u128>>,
    /// The result of each case, or `None` for any NaN.
    results: Vec<Option<u128>>,
}

fn groups() -> Vec<Group> {
    let mut text = String::from(PITFALLS);
    flate2::read::GzDecoder::new(&include_bytes!("vectors.txt.gz")[..]).read_to_string(&mut text).unwrap();
    let mut groups: Vec<Group> = Vec::new();
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(name) = line.strip_prefix("= ") {
            groups.push(Group::named(name));
            continue;
        }
        let (group, (operands, result)) = (groups.last_mut().unwrap(), line.rsplit_once(' ').unwrap());
        let hex = |digits| u128::from_str_radix(digits, 16).unwrap();
        group.operands.push(operands.split(' ').map(hex).collect());
        group.results.push((result != "nan").then(|| hex(result)));
    }
    assert!(groups.iter().map(|group| group.results.len()).sum::<usize>() > 165_472);
    groups
        .extend(FloatKind::ALL.iter().filter(|kind| kind.bits() <= 16).map(|&kind| Group::round_trip(kind)));
    groups
}

impl Group {
    /// An empty group with a name such as `f16_add` or `u32_to_bf16`.
    fn named(name: &str) -> Group {
        let words: Vec<&str> = name.split('_').collect();
        let ty = |word: &str| Type::from_name(&word.replace('u', "i")).unwrap();
        let to = ty(words[if words[1] == "to" { 2 } else { 0 }]);
        Group { name: name.into(), from: ty(words[0]), to, operands: Vec::new(), results: Vec::new() }
    }

    /// Every code of a format, to f32 and back.
    fn round_trip(kind: FloatKind) -> Group {
        let codes = 0..1u64 << kind.bits();
        Group {
            operands: codes.clone().map(|code| vec![code.into()]).collect(),
            results: codes.map(|code| (!Format::of(kind).is_nan(code)).then_some(code.into())).collect(),
            ..Group::named(&format!("{}_round_trip", kind.name()))
        }
    }

    fn compute(&self, b: &mut FunctionBuilder, x: &[Value]) -> Value {
        match self.name.split_once('_').unwrap().1 {
            "add" => b.fadd(x[0], x[1]),
            "sub" => b.fsub(x[0], x[1]),
            "mul" => b.fmul(x[0], x[1]),
            "div" => b.fdiv(x[0], x[1]),
            "sqrt" => b.sqrt(x[0]),
            "fma" => b.fma(x[0], x[1], x[2]),
            "neg" => b.fneg(x[0]),
            "abs" => b.fabs(x[0]),
            "move" => x[0],
            steps @ ("mul_then_add" | "add_then_add") => {
                let first = if steps == "mul_then_add" { b.fmul(x[0], x[1]) } else { b.fadd(x[0], x[1]) };
                b.fadd(first, x[2])
            }
            "round_trip" => {
                let single = b.fconvert(x[0], Type::F32);
                b.fconvert(single, self.to)
            }
            _ if self.to.is_int() => b.ftos_sat(x[0], self.to),
            _ if self.name.starts_with('u') => b.utof(x[0], self.to),
            _ if self.from.is_int() => b.stof(x[0], self.to),
            conversion if conversion.ends_with("_sat") => b.fconvert_sat(x[0], self.to),
            _ => b.fconvert(x[0], self.to),
        }
    }

    /// `@f(n, out, a, b, c)`: a plain loop that takes so many lanes in each of `n` trips.
    fn as_loop(&self, lanes: usize) -> Module {
        self.add_loop(Module::new(), "f", lanes)
    }

    fn add_loop(&self, module: Module, name: &str, lanes: usize) -> Module {
        let arity = self.operands[0].len();
        build(module, name, &[&[Type::I64][..], &vec![Type::PTR; 1 + arity]].concat(), |b, params| {
            b.for_range(0, params[0], |b, i| {
                let load = |&array: &Value| b.load_element(self.from.with_lanes(lanes), array, i);
                let operands: Vec<Value> = params[2..].iter().map(load).collect();
                let result = self.compute(b, &operands);
                b.store_element(params[1], i, result);
            });
        })
    }

    fn call(&self, lanes: usize) -> Call {
        self.call_named("f", lanes)
    }

    fn call_named(&self, name: &str, lanes: usize) -> Call {
        // Three more cases leave a remainder for the scalar tail of a vectorized loop.
        let count = self.results.len().next_multiple_of(LANES) + if lanes == 1 { 3 } else { 0 };
        let column = |index| {
            Datum::from_bits(
                self.from,
                self.operands.iter().cycle().take(count).map(|case: &Vec<_>| case[index]),
            )
        };
        let call =
            Call::new(name).value((count / lanes) as i64).array(Datum::from_bits(self.to, vec![0; count]));
        (0..self.operands[0].len()).map(column).fold(call, Call::array)
    }

    /// Checks results that start at the case `first`, and may go round again.
    fn check(&self, path: &str, first: usize, results: &Datum) {
        for index in 0..results.len() {
            let (case, found) = ((first + index) % self.results.len(), results.bits(index));
            let right = self.results[case]
                .map_or_else(|| results.number(index).is_nan(), |expected| expected == found);
            let (name, operands, expected) = (&self.name, &self.operands[case], self.results[case]);
            assert!(right, "{path}: {name} of {operands:x?} gives {found:x}, not {expected:x?}");
        }
    }
}

fn build(
    mut module: Module,
    name: &str,
    params: &[Type],
    body: impl FnOnce(&mut FunctionBuilder, &[Value]),
) -> Module {
    let symbol = module.declare_function(name, Linkage::Global, Signature::new(params, &[])).unwrap();
    let mut b = module.build(symbol);
    let params = b.block_params(b.current_block()).to_vec();
    body(&mut b, &params);
    b.ret(&[]);
    b.finish().unwrap();
    module
}

#[test]
fn the_interpreter_is_exact() {
    for group in groups() {
        let outcome = Interpreter::new(&group.as_loop(1)).unwrap().run(&group.call(1)).unwrap();
        group.check("interpreted", 0, &outcome.arrays[0]);
    }
}

#[test]
fn folding_is_exact() {
    const CASES: usize = 256;
    for group in groups() {
        for (chunk, cases) in group.operands.chunks(CASES).enumerate() {
            // One vector holds the cases. The scalar path is the same, and the first case takes it too.
            let module = build(Module::new(), "f", &[Type::PTR], |b, out| {
                for cases in [cases, &cases[..1]] {
                    let column = |index| {
                        let lanes: Vec<u128> = cases.iter().map(|case| case[index]).collect();
                        b.constant_bits(group.from.with_lanes(cases.len()), &lanes)
                    };
                    let operands: Vec<Value> = (0..cases[0].len()).map(column).collect();
                    let result = group.compute(b, &operands);
                    b.store(out[0], result);
                }
            });
            let folded =
                Compiler::new(Target::host(), Options::default().level(Level::O1)).optimize(module).unwrap();
            assert!(!folded.to_string().contains(" = "), "only stores are left:\n{folded}");
            let call = Call::new("f").array(Datum::from_bits(group.to, vec![0; cases.len()]));
            group.check(
                "folded",
                chunk * CASES,
                &Interpreter::new(&folded).unwrap().run(&call).unwrap().arrays[0],
            );
        }
    }
}

fn compiled_code_is_exact(target: Target) {
    for group in groups() {
        let (scalar_call, vector_call) = (group.call(1), group.call(LANES));
        for (level, lanes) in [(Level::O0, 1), (Level::O1, 1), (Level::O2, 1), (Level::O2, LANES)] {
            let mut compiler = compiler(target.clone(), Options::default().level(level).remarks(true));
            let jit = compiler.jit(group.as_loop(lanes)).unwrap();
            let outcome = run(&jit, if lanes == 1 { &scalar_call } else { &vector_call });
            group.check(&format!("{level:?} with {lanes} lanes"), 0, &outcome.arrays[0]);
            if (level, lanes) == (Level::O2, 1) {
                let remarks = compiler.take_report().remarks;
                let vectorized = remarks
                    .iter()
                    .any(|remark| remark.pass == "vectorize-loops" && remark.kind == RemarkKind::Applied);
                assert!(vectorized, "{} is left scalar: {remarks:?}", group.name);
            }
        }
    }
}

#[test]
fn code_for_the_host_is_exact() {
    compiled_code_is_exact(Target::host());
}

#[test]
fn code_without_f16c_is_exact() {
    compiled_code_is_exact(Target::host().with_features("-f16c").unwrap());
}

#[test]
fn baseline_code_is_exact() {
    compiled_code_is_exact(Target::host().with_cpu("generic").unwrap());
}

#[test]
fn code_for_other_targets_is_exact() {
    let groups = groups();
    let name = |number| format!("f{number}");
    let paths = [(Level::O1, 1), (Level::O2, 1), (Level::O0, 1), (Level::O2, LANES)];
    for &(level, lanes) in &paths[..if foreign::is_full() { 4 } else { 2 }] {
        let numbered = || groups.iter().enumerate();
        let module = numbered()
            .fold(Module::new(), |module, (number, group)| group.add_loop(module, &name(number), lanes));
        let calls: Vec<_> =
            numbered().map(|(number, group)| group.call_named(&name(number), lanes)).collect();
        for row in foreign::targets().into_iter().filter(|row| row.arch() != "spirv") {
            let (target, options) = (row.target(), Options::default().level(level));
            let outcomes = row.executor().run(&mut compiler(target, options), module.clone(), &calls);
            for (group, outcome) in groups.iter().zip(outcomes.unwrap()) {
                group.check(&format!("{row:?} at {level:?} with {lanes} lanes"), 0, &outcome.arrays[0]);
            }
        }
    }
}

/// Each case has an invocation of its own.
#[test]
fn kernels_for_other_targets_are_exact() {
    const INVOCATIONS: usize = LANES;
    let (groups, mut module, mut calls) = (groups(), Module::new(), Vec::new());
    for (number, group) in groups.iter().enumerate() {
        let (name, arrays) = (format!("f{number}"), vec![Type::PTR; 1 + group.operands[0].len()]);
        module = build(module, &name, &[&[Type::I64][..], &arrays].concat(), |b, params| {
            let i = b.invocation(InvocationId::GlobalX);
            let operands: Vec<Value> =
                params[2..].iter().map(|&array| b.load_element(group.from, array, i)).collect();
            let result = group.compute(b, &operands);
            b.store_element(params[1], i, result);
        });
        module
            .set_workgroup(module.symbol(&name).unwrap(), Workgroup::new([INVOCATIONS as u32, 1, 1]))
            .unwrap();
        let workgroups = group.results.len().div_ceil(INVOCATIONS) as u32;
        calls.push(group.call_named(&name, INVOCATIONS).in_workgroups([workgroups, 1, 1]));
    }
    for row in foreign::SPIRV {
        for &level in &[Level::O2, Level::O0][..1 + usize::from(foreign::is_full())] {
            let compiler = &mut compiler(row.target(), Options::default().level(level));
            for (group, outcome) in
                groups.iter().zip(row.executor().run(compiler, module.clone(), &calls).unwrap())
            {
                group.check(&format!("{row:?} at {level:?}"), 0, &outcome.arrays[0]);
            }
        }
    }
}

#[test]
fn objects_link_without_any_library() {
    let mut module = Module::new();
    for (number, group) in groups().iter().enumerate() {
        let signature = Signature::new(&vec![group.from; group.operands[0].len()], &[group.to]);
        let symbol = module.declare_function(&format!("f{number}"), Linkage::Global, signature).unwrap();
        let mut b = module.build(symbol);
        let operands = b.block_params(b.current_block()).to_vec();
        let result = group.compute(&mut b, &operands);
        b.ret(&[result]);
        b.finish().unwrap();
    }
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"));
    let target = Target::host().with_cpu("generic").unwrap();
    std::fs::write(folder.join("narrow.o"), compiler(target, Options::default()).object(module).unwrap())
        .unwrap();
    let arguments = ["-shared", "-nostdlib", "-Wl,--no-undefined", "narrow.o", "-o", "narrow.so"];
    assert!(std::process::Command::new("cc").args(arguments).current_dir(folder).status().unwrap().success());
}

#[test]
fn a_signalling_nan_that_is_passed_stored_and_returned_keeps_its_bits() {
    for (ty, bits) in [("f16", 0x7c01), ("bf16", 0xff81), ("e5m2", 0x7d), ("f32", 0x7f80_0001)] {
        let source = format!(
            "func @keep(%x: {ty}, %p: ptr) -> {ty} noinline {{
                store volatile %p, %x
                %y: {ty} = load volatile %p
                return %y
            }}
            func @f(%x: {ty}, %p: ptr, %c: bool) -> {ty} {{
                %y = call @keep(%x, %p)
                %z = select %c, %y, 1.0
                return %z
            }}"
        );
        let module = Module::parse("keep.hemi", &source).unwrap();
        let call = Call::parse(&module, &format!("@f({bits:#x}, {ty}[1], true)")).unwrap();
        let outcome = crate::run_everywhere(&module, &Options::default(), &call);
        assert_eq!([outcome.results[0].bits(0), outcome.arrays[0].bits(0)], [bits; 2]);
    }
}
