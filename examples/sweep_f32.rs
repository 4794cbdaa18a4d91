//! Puts all 2^32 f32 values through each compiled narrowing, and compares the results with the
//! softfloat's. It takes about two minutes: `cargo run --release --example sweep_f32`.

#![expect(unsafe_code, reason = "it runs generated code")]

use std::process::ExitCode;

use hemi::{Compiler, FloatKind, Jit, Linkage, Module, Options, Signature, Target, Type};

const BLOCK: usize = 1 << 12;

/// Compiles `@narrow(out, in)`, a plain loop over one block. Each code is written as an `i16`.
fn compile(target: Target, format: FloatKind, saturating: bool) -> hemi::Result<Jit> {
    let mut module = Module::new();
    let symbol = module.declare_function("narrow", Linkage::Global, Signature::new(&[Type::PTR; 2], &[]))?;
    let mut b = module.build(symbol);
    let ([out, input], ty) = (b.params(), Type::float(format));
    b.for_range(0, BLOCK as u32, |b, i| {
        let single = b.load_element(Type::F32, input, i);
        let narrow = if saturating { b.fconvert_sat(single, ty) } else { b.fconvert(single, ty) };
        let code = b.bitcast(narrow, ty.as_int());
        let code = b.zext(code, Type::I16);
        b.store_element(out, i, code);
    });
    b.ret(&[]);
    b.finish()?;
    Compiler::new(target, Options::default()).jit(module)
}

/// Gives the code of each of some consecutive floats. Rounding is monotonic, so a run whose two ends
/// have the same code has it throughout.
fn fill(codes: &mut [u16], input: &[f32], encode: &impl Fn(f32) -> u16) {
    let (first, middle) = (encode(input[0]), input.len() / 2);
    if first == encode(input[input.len() - 1]) {
        return codes.fill(first);
    }
    fill(&mut codes[..middle], &input[..middle], encode);
    fill(&mut codes[middle..], &input[middle..], encode);
}

/// Counts the wrong results of one narrowing on each target.
fn sweep(targets: &[Target], format: FloatKind, saturating: bool) -> hemi::Result<Vec<u64>> {
    let jits = targets.iter().map(|target| compile(target.clone(), format, saturating));
    let jits = jits.collect::<hemi::Result<Vec<Jit>>>()?;
    let encode = if saturating { FloatKind::encode_saturating } else { FloatKind::encode };
    let mut wrong = vec![0; targets.len()];
    for first in (0..=u32::MAX).step_by(BLOCK) {
        let input: [f32; BLOCK] = std::array::from_fn(|index| f32::from_bits(first + index as u32));
        let [mut expected, mut found] = [[0; BLOCK]; 2];
        fill(&mut expected, &input, &|value| encode(format, value.into()) as u16);
        for (jit, wrong) in jits.iter().zip(&mut wrong) {
            // SAFETY: this is the function's signature, and `jit` outlives the call.
            let narrow: extern "C" fn(&mut [u16; BLOCK], &[f32; BLOCK]) =
                unsafe { std::mem::transmute(jit.address("narrow")?) };
            narrow(&mut found, &input);
            if found != expected {
                let is_nan = |code: &u16| format.decode((*code).into()).is_nan();
                *wrong +=
                    found.iter().zip(&expected).filter(|(a, b)| a != b && !(is_nan(a) && is_nan(b))).count()
                        as u64;
            }
        }
    }
    Ok(wrong)
}

fn main() -> hemi::Result<ExitCode> {
    let targets =
        [Target::host(), Target::host().with_features("-f16c")?, Target::host().with_cpu("generic")?];
    let mut status = ExitCode::SUCCESS;
    for &format in FloatKind::ALL.iter().filter(|format| format.bits() < 32) {
        for (operation, saturating) in [("fconvert", false), ("fconvert_sat", true)] {
            let wrong = sweep(&targets, format, saturating)?;
            let name = format.name();
            println!(
                "{operation:12} to {name:4}: {} wrong on the host, {} without F16C, {} on SSE2",
                wrong[0], wrong[1], wrong[2]
            );
            if wrong.iter().any(|&count| count > 0) {
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}
