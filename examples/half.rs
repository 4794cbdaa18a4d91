//! Compiles the plain f16 loop of `half.hemi` to scalar code and to vector code, checks both against
//! the interpreter, and times them.

use std::time::Instant;

use hemi::{Call, Compiler, Interpreter, Jit, Level, Module, Options, RemarkKind, Target};

const ELEMENTS: usize = 4099;

fn main() -> hemi::Result<()> {
    let module = Module::parse("examples/half.hemi", include_str!("half.hemi"))?;
    let array = format!("f16[{ELEMENTS}] bits");
    let call = Call::parse(&module, &format!("@layer({ELEMENTS}, {array}, {array}, {array}, 0.25)"))?;
    let expected = Interpreter::new(&module)?.run(&call)?;
    println!(
        "out[i] = max(a[i] * b[i] + bias, 0) on {ELEMENTS} f16 elements, for {}\n",
        Target::host().model().name()
    );

    let mut times = Vec::new();
    for (name, level) in [("scalar", Level::O1), ("vector", Level::O2)] {
        let mut compiler = Compiler::new(Target::host(), Options::default().level(level).remarks(true));
        let jit = compiler.jit(module.clone())?;
        #[expect(unsafe_code, reason = "it calls generated code")]
        // SAFETY: the interpreter has made the same call without a fault.
        expected.check_same(&unsafe { jit.run(&call)? })?;
        times.push(best_seconds(&jit)?);
        println!(
            "{name} (-{level:?}): {:7.2} us, and the same bits as the interpreter",
            times[times.len() - 1] * 1e6
        );
        let remarks = compiler.take_report().remarks;
        for remark in remarks
            .iter()
            .filter(|remark| remark.kind == RemarkKind::Applied && remark.pass.starts_with("vectorize"))
        {
            println!("    {remark}");
        }
    }
    println!("\nspeed-up: {:.1}x", times[0] / times[1]);
    Ok(())
}

fn best_seconds(jit: &Jit) -> hemi::Result<f64> {
    /// An f16 travels in the low bits of the register that an f32 would take.
    type Layer = extern "C" fn(usize, *mut u16, *const u16, *const u16, f32);
    #[expect(unsafe_code, reason = "it calls generated code")]
    // SAFETY: the function takes these arguments, and `jit` outlives the calls.
    let layer: Layer = unsafe { std::mem::transmute(jit.address("layer")?) };
    let code = |number: f64| hemi::FloatKind::F16.encode(number) as u16;
    let input: Vec<u16> = (0..ELEMENTS).map(|i| code((i as f64).sin())).collect();
    let (mut output, bias) = (vec![0; ELEMENTS], f32::from_bits(code(0.25).into()));
    let mut round = || {
        let start = Instant::now();
        (0..50).for_each(|_| layer(ELEMENTS, output.as_mut_ptr(), input.as_ptr(), input.as_ptr(), bias));
        start.elapsed().as_secs_f64() / 50.0
    };
    Ok((0..40).map(|_| round()).fold(f64::INFINITY, f64::min))
}
