//! Chains of operations with constants at the edges, and with every promise, for the simplifier's rules.

use std::fmt::Write;

use fastrand::Rng;
use hemi_ir::interp::Datum;
use hemi_ir::{FloatCond, IntCond, Type};
use hemi_opt::Level;

use super::{Versions, interpreter, is_kept, rounds};

const CHAINS_PER_FUNCTION: usize = 40;

/// Statements, with `|` between them, that compute `%r` from the value before, `%v`, and another operand, `%c`.
/// `%x` is the start of the chain, and `#` makes a label its own.
type Step = String;

/// Each step alone with every constant, every pair of steps, and some longer chains.
fn chains(steps: &[Step], constants: &[&str], random: &mut Rng) -> Vec<Vec<Step>> {
    let with = |step: &Step, operand: &str| step.replace("%c", operand);
    let divides = |step: &Step| step.contains("div") && !step.contains("fdiv") || step.contains("rem");
    // A division that faults would leave the other chains of its function without a meaning.
    let suits = |step: &Step, operand: &str| !divides(step) || !["0", "-1", "%x"].contains(&operand);
    let forms = |step: &Step| -> Vec<Step> {
        let operands = constants.iter().chain(&["%x"]).filter(|operand| suits(step, operand));
        let mirrored = Some(step.replace("%v, %c", "%c, %v")).filter(|other| other != step && !divides(step));
        let mut forms: Vec<Step> = [step]
            .into_iter()
            .chain(&mirrored)
            .flat_map(|step| operands.clone().map(|c| with(step, c)))
            .collect();
        forms.dedup();
        forms
    };
    let forms: Vec<Vec<Step>> = steps.iter().map(forms).collect();
    let mut chains: Vec<Vec<Step>> = forms.iter().flatten().map(|step| vec![step.clone()]).collect();
    let mut any = |of: Option<usize>| {
        let forms = &forms[of.unwrap_or_else(|| random.usize(..forms.len()))];
        forms[random.usize(..forms.len())].clone()
    };
    let opcode = |step: &Step| step.split(' ').nth(2).map(str::to_owned);
    for (i, first) in steps.iter().enumerate() {
        for (j, second) in steps.iter().enumerate() {
            chains.extend((0..rounds(1)).map(|_| vec![any(Some(i)), any(Some(j))]));
            // The range of an operation with one operand is fixed, so it meets every constant.
            if forms[i].len() == 1 {
                chains.extend(forms[j].iter().map(|second| vec![first.clone(), second.clone()]));
            }
            // Where two of a kind merge, what they may still promise depends on both constants.
            if opcode(first) == opcode(second) && !first.contains('|') && !first.contains("= f") {
                let usable =
                    || constants.iter().filter(|constant| suits(first, constant) && **constant != "0");
                chains.extend(usable().flat_map(|c| usable().map(|d| vec![with(first, c), with(second, d)])));
            }
        }
    }
    chains.extend((0..rounds(400)).map(|_| vec![any(None), any(None), any(None)]));
    chains
}

/// Choices whose constants differ by one, and comparisons behind the branch on another.
fn decisions() -> Vec<Step> {
    let (mut steps, conds) = (Vec::new(), IntCond::ALL.iter().map(|cond| cond.name()));
    for (cond, constant) in conds.clone().flat_map(|cond| [0, 100, i8::MIN, -100].map(|c| (cond, c))) {
        let test = format!("%t = icmp {cond} %v, {constant}");
        for other in [constant.wrapping_sub(1), constant.wrapping_add(1)] {
            steps.push(format!("{test}|%r = select %t, %v, {other}"));
            steps.push(format!("{test}|%r = select %t, {other}, %v"));
        }
        for scaled in ["ashr %v, 2", "lshr exact %v, 1", "shl nsw %v, 1", "mul nuw %v, 3"] {
            for test in [-1, 0, 1].map(|edge| format!("%t = icmp {cond} %v, {}", constant.wrapping_add(edge)))
            {
                steps.push(format!("{test}|%u = {scaled}|%r = select %t, %u, 0"));
                steps.push(format!("{test}|%u = {scaled}|%r = select %t, 0, %u"));
            }
        }
        for (inner, other) in conds.clone().flat_map(|inner| [(inner, constant), (inner, 28)]) {
            steps.push(format!(
                "{test}|branch %t, yes#, end#(7)|yes#:|%u = icmp {inner} %v, {other}|%u.byte: i8 = zext %u|\
                 jump end#(%u.byte)|end#(%r: i8):"
            ));
        }
    }
    steps
}

fn check(ty: Type, chains: &[Vec<Step>], inputs: &[u128]) {
    let mut failures = Vec::new();
    for batch in chains.chunks(CHAINS_PER_FUNCTION) {
        let (mut params, mut body, mut results) = (Vec::new(), String::new(), Vec::new());
        // A parameter of its own keeps a chain from sharing values, and so flags, with the others.
        for (number, chain) in batch.iter().enumerate() {
            let start = format!("%in{number}");
            let mut last = start.clone();
            for (place, step) in chain.iter().enumerate() {
                let own = |name: &str| format!("%{number}.{place}.{name}");
                let named = step.replace("%r", &own("r")).replace("%t", &own("t")).replace("%u", &own("u"));
                writeln!(
                    body,
                    "{}",
                    named
                        .replace("%v", &last)
                        .replace("%x", &start)
                        .replace('#', &format!("{number}.{place}"))
                        .replace('|', "\n")
                )
                .unwrap();
                last = own("r");
            }
            params.push(format!("{start}: {ty}"));
            results.push(last);
        }
        let types = vec![ty.to_string(); batch.len()].join(", ");
        let source =
            format!("func @f({}) -> {types} {{\n{body}return {}\n}}", params.join(", "), results.join(", "));
        let versions = Versions::new(&source, "x86-64-v3", Level::O1);
        let mut interpreters = versions.0.each_ref().map(interpreter);
        for &input in inputs {
            let args = vec![Datum::new(ty, input); batch.len()];
            let [expected, found] = interpreters.each_mut().map(|each| each.call("f", &args).unwrap());
            for ((chain, expected), found) in batch.iter().zip(&expected).zip(&found) {
                if !is_kept(expected, found) {
                    failures.push(format!("{chain:?} of {} gives {found}, not {expected}", args[0]));
                }
            }
        }
    }
    assert!(
        failures.is_empty(),
        "{} fail, such as\n{}",
        failures.len(),
        failures[..failures.len().min(20)].join("\n")
    );
}

#[test]
fn integer_chains_keep_their_results() {
    let mut steps = Vec::new();
    for (opcodes, promises) in [
        ("add sub mul shl", &["", "nsw", "nuw"][..]),
        ("lshr ashr udiv sdiv", &["", "exact"]),
        ("and or xor urem srem smin smax umin umax rotl", &[""]),
    ] {
        for opcode in opcodes.split(' ') {
            steps.extend(promises.iter().map(|promise| format!("%r = {opcode} {promise} %v, %c")));
        }
    }
    for cond in IntCond::ALL.iter().map(|cond| cond.name()) {
        steps.push(format!("%t = icmp {cond} %v, %c|%r: i8 = zext %t"));
        steps.push(format!("%t = icmp {cond} %v, %c|%r = select %t, %v, %c"));
    }
    for (extension, wide) in [("sext", "i64"), ("zext", "i64"), ("sext", "i16"), ("zext", "i32")] {
        steps.push(format!("%t: {wide} = {extension} %v|%u = lshr %t, 4|%r: i8 = trunc %u"));
    }
    steps.extend(["abs", "clz", "ctz", "popcount"].map(|opcode| format!("%r = {opcode} %v")));
    let mut chains =
        chains(&steps, &["0", "1", "4", "7", "100", "-128", "-100", "-1"], &mut Rng::with_seed(1));
    chains.extend(decisions().into_iter().map(|step| vec![step]));
    let near = [0, 28, 100, 128, 156, 228].into_iter().flat_map(|edge| [edge + 255, edge, edge + 1]);
    let inputs: Vec<u128> = match crate::foreign::is_full() {
        true => (0..256).collect(),
        false => near.chain([4, 7, 16, 64, 192, 252]).map(|bits| bits % 256).collect(),
    };
    check(Type::I8, &chains, &inputs);
}

#[test]
fn float_chains_keep_their_results() {
    let binary = ["fadd", "fsub", "fmul", "fdiv", "fmin", "fmaximum"];
    let mut steps: Vec<Step> = binary.iter().map(|opcode| format!("%r = {opcode} %v, %c")).collect();
    steps.extend(["fneg", "fabs", "floor", "sqrt"].map(|opcode| format!("%r = {opcode} %v")));
    steps.extend(["%r = fma %v, %c, %x", "%r = fma %v, %x, %c"].map(String::from));
    steps.extend(["f16", "f64"].map(|other| format!("%t: {other} = fconvert %v|%r: f32 = fconvert %t")));
    for cond in FloatCond::ALL.iter().map(|cond| cond.name()) {
        steps.push(format!("%t = fcmp {cond} %v, %c|%r = select %t, %v, %c"));
    }
    // The reciprocal of the largest power of two is subnormal.
    let constants = ["0.0", "-0.0", "1.0", "-1.0", "2.0", "3.0", "0x7f000000", "inf"];
    let magnitudes = [0.0, 1.0, 3.0, 0.1, f32::from_bits(3), f32::MAX, f32::INFINITY, f32::NAN];
    let inputs: Vec<u128> =
        magnitudes.into_iter().flat_map(|x| [x, -x]).map(|x| x.to_bits().into()).collect();
    check(Type::F32, &chains(&steps, &constants, &mut Rng::with_seed(2)), &inputs);
}
