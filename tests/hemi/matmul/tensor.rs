//! Products on the ET-SOC's tensor unit, run on its simulator, against plain loops written here.

use fastrand::Rng;
use hemi::{Argument, Call, Compiler, Datum, FloatKind, Module, Options, RemarkKind, Type};

use super::seeds;
use crate::foreign::{ET_SOC, has_sys_emu};

/// The elements of A, B and C, and the options.
#[derive(Clone, Copy, Debug)]
struct Form(&'static str, &'static str, &'static str, &'static str);

const FORMS: [Form; 12] = [
    Form("f32", "f32", "f32", "approx"),
    Form("f32", "f32", "f32", "approx accumulate"),
    Form("f16", "f16", "f32", "approx"),
    Form("f16", "f16", "f32", "approx accumulate"),
    Form("f16", "f32", "f32", "approx"),
    Form("i8", "i8", "i32", ""),
    Form("u8", "i8", "i32", "accumulate"),
    Form("i8", "u8", "i32", ""),
    Form("u8", "u8", "i32", "accumulate"),
    Form("u8", "i8", "i8", "bias relu column_scales"),
    Form("i8", "i8", "u8", "bias"),
    Form("i8", "u8", "i8", ""),
];

fn type_of(element: &str) -> Type {
    Type::from_name(&element.replace('u', "i")).unwrap()
}

impl Form {
    fn has(self, option: &str) -> bool {
        self.3.contains(option)
    }

    /// A function whose other results are computed from values of every kind that live across the product.
    fn source(self, name: &str) -> String {
        let Form(a, b, c, options) = self;
        let [c_step, a_step, b_step] = [c, a, b].map(|element| type_of(element).bytes());
        let (flag, options) = options.strip_prefix("approx").map_or(("", options), |rest| ("approx", rest));
        let bias = if self.has("bias") { ", %bias" } else { "" };
        let scale = if self.has("column_scales") { "%scales" } else { "%scale" };
        let parameters = if c_step == 1 { format!("{bias}, {scale}, %zero") } else { String::new() };
        format!(
            "func @{name}(%c: ptr, %c.pitch: i64, %a: ptr, %a.pitch: i64, %b: ptr, %b.pitch: i64, %m: i64, %n: i64, %k: i64,
    %bias: ptr, %scales: ptr, %zero: i32, %live: ptr) -> i64, f32, f32x8 {{
    %scale: f32 = load %scales
    %integer: i64 = load volatile %live
    %float: f32 = load volatile %live
    %vector: f32x8 = load volatile %live
    matmul {flag} {a} {b} to {c} {options} %c, %c.pitch, {c_step}, %a, %a.pitch, {a_step}, %b, %b.pitch, {b_step}, %m, %n, %k{parameters}
    %doubled = fadd %vector, %vector
    return %integer, %float, %doubled\n}}\n"
        )
    }
}

/// A matrix with room between its rows. Arrays end at a multiple of 64 bytes, so some pitches align every row.
struct Matrix {
    element: &'static str,
    pitch: usize,
    contents: Datum,
}

impl Matrix {
    fn new(random: &mut Rng, element: &'static str, [rows, columns]: [usize; 2], is_aligned: bool) -> Matrix {
        let pitch = if is_aligned { columns.next_multiple_of(64) } else { columns + random.usize(..3) };
        let (ty, count) = (type_of(element), rows * pitch);
        // Zeros are skipped by the unit, and nearly equal numbers cancel.
        let mut number =
            || [0.0, 1.0, -1.0, random.f64() - 0.5, 64.0 * (random.f64() - 0.5)][random.usize(..8).min(4)];
        let contents = match ty.is_float() {
            true => Datum::from_numbers(ty, (0..count).map(|_| number())),
            false => Datum::from_bits(ty, (0..count).map(|_| random.u32(..).into())),
        };
        Matrix { element, pitch, contents }
    }

    fn numbers(&self) -> Vec<f64> {
        let number = |index| match self.element {
            "u8" => self.contents.bits(index) as f64,
            "i8" | "i32" => self.contents.int(index) as f64,
            _ => self.contents.number(index),
        };
        (0..self.contents.len()).map(number).collect()
    }
}

fn exponent(number: f64) -> i32 {
    if number == 0.0 { i32::MIN / 4 } else { (number.to_bits() >> 52 & 0x7ff) as i32 - 1023 }
}

fn toward_zero(number: f64) -> f32 {
    f64::from_bits(number.to_bits() >> 29 << 29) as f32
}

fn is_positive_zero(number: f64) -> bool {
    number.to_bits() == 0
}

/// One step of the unit on two pairs of f16: three terms, each cut off 25 bits below the largest.
fn half_step(sum: Option<f32>, a: [f64; 2], b: [f64; 2]) -> f32 {
    let is_skipped = [a, b].iter().any(|pair| pair.iter().all(|&factor| is_positive_zero(factor)));
    let [a, b] =
        [a, b].map(|pair| pair.map(|x| if x.abs() < FloatKind::F16.min_normal() { x * 0.0 } else { x }));
    let [first, second] = [0, 1].map(|index| (a[index] * b[index], exponent(a[index]) + exponent(b[index])));
    let old = match sum {
        None => return toward_zero(first.0 + second.0),
        Some(sum) if is_skipped => return sum,
        Some(sum) => (f64::from(sum), exponent(sum.into())),
    };
    let largest = old.1.max(first.1).max(second.1);
    let orders = [[old, second, first], [first, second, old], [second, first, old]];
    let [anchor, x, y] = orders.into_iter().find(|order| order[0].1 == largest).unwrap().map(|term| term.0);
    let unit = 2_f64.powi(largest.max(-200) - 25);
    let share = |term: f64, borrowed: f64| {
        let (whole, lost) = ((term.abs() / unit).floor(), f64::from((term / unit).fract() != 0.0));
        match term.is_sign_negative() == anchor.is_sign_negative() {
            true => 8.0 * whole + lost,
            false => -8.0 * whole - borrowed * lost,
        }
    };
    let total = share(anchor, 0.0) + share(x, 7.0) + share(y, 3.0);
    if total == 0.0 {
        return if [anchor, x, y].iter().all(|term| term.is_sign_negative()) { -0.0 } else { 0.0 };
    }
    let magnitude = if total.abs() < 4.0 { 0.0 } else { (total.abs() / 8.0).floor().max(1.0) * unit };
    toward_zero(magnitude * anchor.signum() * total.signum())
}

fn single_step(sum: Option<f32>, a: f64, b: f64) -> f32 {
    match sum {
        None => a as f32 * b as f32,
        Some(sum) if is_positive_zero(a) || is_positive_zero(b) => sum,
        Some(sum) => (a as f32).mul_add(b as f32, sum),
    }
}

struct Case {
    form: Form,
    size: [usize; 3],
    matrices: [Matrix; 3],
    biases: Vec<i32>,
    scales: Vec<f32>,
    zero_point: i32,
}

const LIVE: [f32; 8] = [1.5, -2.25, 3.0, 4.5, 5.0, -6.0, 7.25, 8.0];

impl Case {
    fn new(random: &mut Rng, form: Form, size @ [m, n, k]: [usize; 3], is_aligned: bool) -> Case {
        let matrices = [(form.2, [m, n]), (form.0, [m, k]), (form.1, [k, n])];
        let matrices = matrices.map(|(element, size)| Matrix::new(random, element, size, is_aligned));
        let biases = (0..n).map(|_| random.i32(-30_000..30_000)).collect();
        let mut scales: Vec<f32> = (0..=n).map(|_| (random.f32() - 0.25) / 512.0).collect();
        // Beyond the first of these, the unit's own requantization would be wrong.
        let (scale, zero_point) = [(0.5, 100), (f32::NAN, 1), (1e30, 3), (1e-3, i32::MAX), (scales[0], -7)]
            [random.usize(..12).min(4)];
        scales[0] = scale;
        Case { form, size, matrices, biases, scales, zero_point }
    }

    fn call(&self, name: &str) -> Call {
        let integer = |number: usize| Argument::Value(Datum::from_bits(Type::I64, [number as u128]));
        let place = |it: &Matrix| {
            [Argument::Array(it.contents.clone()), integer(it.pitch * it.contents.ty().bytes() as usize)]
        };
        let floats = |numbers: &[f32]| {
            Datum::from_bits(Type::F32, numbers.iter().map(|number| number.to_bits().into()))
        };
        let arguments = self.matrices.iter().flat_map(place).chain(self.size.map(integer));
        let biases = Datum::from_bits(Type::I32, self.biases.iter().map(|&bias| bias as u128));
        let call = arguments.fold(Call::new(name), Call::argument).array(biases).array(floats(&self.scales));
        call.value(self.zero_point).array(floats(&LIVE))
    }

    /// The bits of C afterwards.
    fn expected(&self) -> Vec<u128> {
        let ([c, a, b], [m, n, k], form) = (&self.matrices, self.size, self.form);
        let [old, left, right] = [c, a, b].map(Matrix::numbers);
        let mut bits: Vec<u128> = (0..old.len()).map(|index| c.contents.bits(index)).collect();
        for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
            let at = i * c.pitch + j;
            let factors = |step| {
                if step < k { [left[i * a.pitch + step], right[step * b.pitch + j]] } else { [0.0; 2] }
            };
            let start = form.has("accumulate").then_some(old[at]);
            bits[at] = if form.2 == "f32" {
                let in_pairs = (form.0, form.1) == ("f16", "f16");
                let sum = (0..k).step_by(1 + usize::from(in_pairs)).fold(
                    start.map(|sum| sum as f32),
                    |sum, step| {
                        let ([a0, b0], [a1, b1]) = (factors(step), factors(step + 1));
                        Some(if in_pairs {
                            half_step(sum, [a0, a1], [b0, b1])
                        } else {
                            single_step(sum, a0, b0)
                        })
                    },
                );
                sum.unwrap_or(0.0).to_bits().into()
            } else {
                let sum = (0..k)
                    .map(factors)
                    .fold(start.unwrap_or(0.0) as i32, |sum, [a, b]| sum.wrapping_add((a * b) as i32));
                if form.2 == "i32" { (sum as u32).into() } else { self.requantized(sum, j).into() }
            };
        }
        bits
    }

    fn requantized(&self, sum: i32, column: usize) -> u8 {
        let biased = sum + if self.form.has("bias") { self.biases[column] } else { 0 };
        let rectified = if self.form.has("relu") { biased.max(0) } else { biased };
        let scale = self.scales[if self.form.has("column_scales") { column } else { 0 }];
        let moved = ((rectified as f32 * scale).round_ties_even() as i32).saturating_add(self.zero_point);
        (if self.form.2 == "u8" { moved.clamp(0, 255) } else { moved.clamp(-128, 127) }) as u8
    }
}

/// Runs cases of one form, and gives how many instructions that took.
fn check(form: Form, cases: &[Case], options: Options) -> u64 {
    let (module, executor) = (Module::parse("product", &form.source("f")).unwrap(), ET_SOC.executor());
    let calls: Vec<Call> = cases.iter().map(|case| case.call("f")).collect();
    let outcomes =
        executor.run(&mut Compiler::new(ET_SOC.target(), options.verify_each(true)), module, &calls);
    for (case, outcome) in cases.iter().zip(outcomes.unwrap_or_else(|error| panic!("{form:?}: {error}"))) {
        for (index, expected) in case.expected().into_iter().enumerate() {
            assert_eq!(
                outcome.arrays[0].bits(index),
                expected,
                "element {index} of {form:?} at {:?}",
                case.size
            );
        }
        assert_eq!(
            outcome.results[0].bits(0),
            u128::from(LIVE[1].to_bits()) << 32 | u128::from(LIVE[0].to_bits())
        );
        assert_eq!(outcome.results[1].number(0), f64::from(LIVE[0]));
        assert!((0..8).all(|lane| outcome.results[2].number(lane) == f64::from(2.0 * LIVE[lane])));
    }
    executor.executed_instructions().unwrap()
}

#[test]
fn every_form_matches_its_reference() {
    for seed in seeds(FORMS.len() as u64).filter(|_| has_sys_emu()) {
        let (random, form) = (&mut Rng::with_seed(seed), FORMS[seed as usize % FORMS.len()]);
        let mut sizes = vec![[16, 16, 64], [32, 48, 128], [3, 5, 0], [0, 4, 4], [17, 130, 5], [2, 17, 1100]];
        sizes.extend((0..4).map(|_| [40, 40, 140].map(|limit| random.usize(1..limit))));
        let mut cases: Vec<Case> = Vec::new();
        for (size, is_aligned) in sizes.into_iter().flat_map(|size| [(size, false), (size, true)]) {
            cases.push(Case::new(random, form, size, is_aligned));
        }
        let level = if seed % 5 == 4 { hemi::Level::O0 } else { hemi::Level::O2 };
        check(form, &cases, Options::default().level(level));
    }
}

/// With `--nocapture` it prints the counts that the manual gives.
#[test]
fn large_products_match_their_references() {
    let forms = [FORMS[9], FORMS[0], FORMS[2], FORMS[5]];
    for form in
        forms.into_iter().take(if crate::foreign::is_full() { 4 } else { 1 }).filter(|_| has_sys_emu())
    {
        let mut case = Case::new(&mut Rng::with_seed(1), form, [200, 300, 500], false);
        (case.scales[0], case.zero_point) = (1e-3, 5);
        let count = check(form, &[case], Options::default());
        println!("{form:?}: {count} instructions");
        assert!(count < 200 * 300 * 500 / 16, "the packed unit would take more");
    }
}

#[test]
fn floats_go_to_the_tensor_unit_only_with_approx() {
    for (options, kind, words) in
        [("", RemarkKind::Declined, "needs `approx`"), ("approx", RemarkKind::Applied, "tensor unit")]
    {
        let target = ET_SOC.target();
        let mut compiler = Compiler::new(target, Options::default().remarks(true));
        let module = Module::parse("product", &Form("f32", "f32", "f32", options).source("f")).unwrap();
        assert_eq!(compiler.assembly(module).unwrap().contains("csrrw"), kind == RemarkKind::Applied);
        assert!(
            compiler
                .take_report()
                .remarks
                .iter()
                .any(|remark| remark.kind == kind && remark.message.contains(words))
        );
    }
}

#[test]
fn the_reference_for_f16_gives_the_simulators_known_steps() {
    let half = |bits: u16| Datum::from_bits(Type::F16, [bits.into()]).number(0);
    for (a, b, sum, expected) in [
        ([0x3555, 0x3e01], [0x4248, 0xb801], 0x4120_0000, 0x4124_b9f3),
        ([0x3c00, 0x0400], [0x3c00, 0x0400], 0xbf80_0000, 0x3300_0000),
        ([0x3c00, 0x8400], [0x3c00, 0x0400], 0xbf80_0000, 0x8000_0000),
        ([0x3c00, 0xbc00], [0x3c00, 0x3c00], 0x3000_0000, 0),
    ] {
        assert_eq!(half_step(Some(f32::from_bits(sum)), a.map(half), b.map(half)).to_bits(), expected);
    }
}
