//! Safe accumulation.

use std::sync::{Arc, Mutex};

use hemi::{Accumulation, Call, Datum, Module, Options, Outcome, Remark, RemarkKind, Target, Type};

use crate::{compiler, run, run_everywhere};

const ROWS: usize = 1500;
const COLUMNS: usize = 1280;
/// The rows whose squared deviations sum to several times the largest f16.
const LOUD_ROWS: [usize; 4] = [0, 17, 733, 1499];

fn variance_module() -> Module {
    Module::parse("variance.hemi", include_str!("../../examples/variance.hemi")).unwrap()
}

fn under(rule: Accumulation) -> Options {
    Options::default().accumulation(rule).unwrap()
}

/// The IR as the rule leaves it, and its remarks.
fn prepared(module: &Module, rule: Accumulation) -> (String, Vec<Remark>) {
    let mut compiler = compiler(Target::host(), under(rule).remarks(true));
    let text = compiler.prepare(module.clone()).unwrap().to_string();
    (text, compiler.take_report().remarks.into_iter().filter(|remark| remark.pass == "accumulate").collect())
}

fn activations() -> Datum {
    let element = |index: usize| {
        let noise = (index as u64)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            .rotate_left(23)
            .wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let amplitude = if LOUD_ROWS.contains(&(index / COLUMNS)) { 30.0 } else { 4.0 };
        amplitude * ((noise >> 40) as f64 / f64::from(1 << 23) - 1.0)
    };
    Datum::from_numbers(Type::F16, (0..ROWS * COLUMNS).map(element))
}

fn normalize(input: &Datum, rule: Accumulation) -> Outcome {
    let zeros = |count: usize| Datum::from_bytes(Type::F16, &vec![0; 2 * count]);
    let call = Call::new("normalize").value(ROWS as i64).value(COLUMNS as i64);
    let call = call.array(input.clone()).array(zeros(ROWS * COLUMNS)).array(zeros(ROWS));
    run(&compiler(Target::host(), under(rule)).jit(variance_module()).unwrap(), &call)
}

#[test]
fn rows_that_overflow_in_f16_are_right_under_each_rule() {
    let input = activations();
    // Adding 1280 terms in f16 loses some of each, even when nothing overflows.
    let rules =
        [(Accumulation::AsWritten, 0.05), (Accumulation::F32, 0.002), (Accumulation::Scaled(2), 0.05)];
    let outcomes = rules.map(|(rule, tolerance)| (rule, tolerance, normalize(&input, rule)));
    for row in 0..ROWS {
        let columns = row * COLUMNS..(row + 1) * COLUMNS;
        let values: Vec<f64> = columns.clone().map(|index| input.number(index)).collect();
        let mean = values.iter().sum::<f64>() / COLUMNS as f64;
        let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / COLUMNS as f64;
        for (rule, tolerance, outcome) in &outcomes {
            let (found_variance, mut found) =
                (outcome.arrays[2].number(row), columns.clone().map(|index| outcome.arrays[1].number(index)));
            if *rule == Accumulation::AsWritten && LOUD_ROWS.contains(&row) {
                assert_eq!(found_variance, f64::INFINITY);
                assert!(found.all(|value| value == 0.0));
                continue;
            }
            assert!(
                (found_variance / variance - 1.0).abs() < *tolerance,
                "{rule:?}: {found_variance} for {variance}"
            );
            let errors = values
                .iter()
                .zip(found)
                .map(|(value, found)| (found - (value - mean) / (variance + 1e-5).sqrt()).abs());
            assert!(errors.into_iter().all(|error| error < *tolerance), "{rule:?}: row {row}");
        }
    }
}

#[test]
fn the_ir_and_the_remarks_show_each_rule() {
    let module = variance_module();
    let (text, remarks) = prepared(&module, Accumulation::AsWritten);
    assert!(!text.contains("f32"));
    assert!(remarks.iter().all(|remark| remark.kind == RemarkKind::Warning));
    assert!(
        remarks.iter().any(|remark| remark.line == 33
            && remark.message.starts_with("this sum of squares accumulates in f16")),
        "{remarks:?}"
    );

    let (text, remarks) = prepared(&module, Accumulation::F32);
    assert_eq!((text.matches("f32 = fadd").count(), text.matches("f16 = fadd").count()), (3, 0), "{text}");
    assert!(
        remarks.len() == 2 && remarks.iter().all(|remark| remark.message.starts_with("rule `f32`")),
        "{remarks:?}"
    );

    let (text, remarks) = prepared(&module, Accumulation::Scaled(2));
    let position = |part: &str| text.find(part).unwrap_or_else(|| panic!("no {part} in {text}"));
    assert!(
        position("f16 = fmul %delta, 0.25") < position("f16 = fdiv")
            && position("f16 = fdiv") < position(", 16.0")
    );
    assert!(remarks.iter().any(|remark| remark.message.starts_with("rule `scaled`: this sum of squares")));
}

/// Collects the `rule` field of each event.
struct Rules(Arc<Mutex<Vec<String>>>);

impl tracing::Subscriber for Rules {
    fn enabled(&self, metadata: &tracing::Metadata) -> bool {
        metadata.target() == "hemi::accumulate"
    }

    fn event(&self, event: &tracing::Event) {
        event.record(&mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            self.0.lock().unwrap().extend((field.name() == "rule").then(|| format!("{value:?}")));
        });
    }

    fn new_span(&self, _: &tracing::span::Attributes) -> tracing::Id {
        tracing::Id::from_u64(1)
    }

    fn record(&self, _: &tracing::Id, _: &tracing::span::Record) {}
    fn record_follows_from(&self, _: &tracing::Id, _: &tracing::Id) {}
    fn enter(&self, _: &tracing::Id) {}
    fn exit(&self, _: &tracing::Id) {}
}

#[test]
fn a_tracing_event_names_the_rule() {
    let rules = Arc::new(Mutex::new(Vec::new()));
    // A global subscriber sees the other tests too, but no thread can cache a lack of interest.
    tracing::subscriber::set_global_default(Rules(rules.clone())).unwrap();
    prepared(&variance_module(), Accumulation::Scaled(2));
    assert!(
        ["\"f32\"", "\"scaled\""].iter().all(|rule| rules.lock().unwrap().iter().any(|seen| seen == rule))
    );
}

/// A loop over `%x` whose statements, with `|` between them, make `%next` from `%sum`; and a mean of it.
fn mean_of(statements: &str) -> Module {
    let source = format!(
        "func @f(%a: ptr, %bytes: i64) -> f16 {{
            jump loop(0, 0.0)
        loop(%i: i64, %sum: f16):
            %p = ptradd %a, %i
            %x: f16 = load %p
            {}
            %j = add %i, 2
            %more = icmp slt %j, %bytes
            branch %more, loop(%j, %next), done(%next)
        done(%total: f16):
            %mean = fdiv %total, 4.0
            return %mean
        }}",
        statements.replace('|', "\n")
    );
    Module::parse("mean.hemi", &source).unwrap()
}

#[test]
fn sums_are_found_in_each_form_and_nothing_else_is() {
    let infinite = f64::INFINITY;
    let in_c = "%s: f32 = fconvert %sum|%y: f32 = fconvert %x";
    for (statements, expected) in [
        ("%next = fma %x, %x, %sum".into(), 40000.0),
        ("%y: f16 = load %p|%q = fmul %x, %y|%next = fadd %q, %sum".into(), 40000.0),
        ("%q = fmul %x, %x|%next = fsub %sum, %q".into(), -40000.0),
        ("%q = fmul %x, 200|%next = fadd %sum, %q".into(), 40000.0),
        ("%c = icmp ne %i, 0|%t = fmuladd %x, %x, %sum|%next = select %c, %t, %sum".into(), 30000.0),
        (format!("{in_c}|%t = fmuladd %y, %y, %s|%next: f16 = fconvert %t"), 40000.0),
        (
            format!(
                "{in_c}|%q = fmul %y, %y|%h: f16 = fconvert %q|%w: f32 = fconvert %h|%t = fadd %s, %w|%next: f16 = fconvert %t"
            ),
            40000.0,
        ),
        ("%v: f16x2 = splat %x|%w = fmul %v, 200|%t = reduce fadd %w|%next = fdiv %t, 2".into(), 10000.0),
        ("%next = fma %x, %x, %sum|store %p, %sum".into(), infinite),
        ("%t = fma %x, %x, %sum|%next = fadd %t, %t".into(), infinite),
        ("%t = fadd %sum, %x|%next = fmul %t, %x".into(), infinite),
    ] {
        let module = mean_of(&statements);
        let call = Call::parse(&module, "@f(f16{200, 200, 200, 200}, 8)").unwrap();
        let mean = |rule| {
            run_everywhere(&module, &under(rule).fp_contract(hemi::FpContract::Off), &call).results[0]
                .number(0)
        };
        assert!(mean(Accumulation::AsWritten).is_infinite(), "{statements}");
        assert_eq!([mean(Accumulation::F32), mean(Accumulation::Scaled(2))], [expected; 2], "{statements}");
    }
}

#[test]
fn a_sum_in_memory_gets_a_warning_even_under_a_rule() {
    let module = mean_of("%old: f16 = load volatile %a|%next = fadd %old, %x|store %a, %next");
    let (_, remarks) = prepared(&module, Accumulation::F32);
    assert!(remarks[0].kind == RemarkKind::Warning && remarks[0].message.contains("in memory"));
}

#[test]
fn a_scale_that_cannot_be_restored_is_refused() {
    assert!(
        [0, 8].iter().all(|&power| Options::default().accumulation(Accumulation::Scaled(power)).is_err())
    );
}
