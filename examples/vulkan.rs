//! Runs the f16 skip normalization on a Vulkan device, and checks every bit against the interpreter.
//!
//! `cargo run --example vulkan --features vulkan`. `HEMI_VULKAN_DEVICE` chooses a device by part of its name.
//!
//! `sum = input + skip + bias`, and `output = sum / sqrt(mean(sum²) + epsilon) * gamma`. A workgroup takes a row.

use hemi::{
    Call, Compiler, Executor, FunctionBuilder, Interpreter, InvocationId, Linkage, Module, Options,
    Reduction, Result, Signature, Type, Value, Workgroup,
};

const INVOCATIONS: u16 = 64;

/// Runs `body` for each column that this invocation has.
fn for_own_columns(
    b: &mut FunctionBuilder,
    hidden: Value,
    mut body: impl FnMut(&mut FunctionBuilder, Value),
) {
    let first = b.invocation(InvocationId::LocalX);
    let left = b.sub(hidden, first);
    let padded = b.add(left, i32::from(INVOCATIONS) - 1);
    let trips = b.udiv(padded, i32::from(INVOCATIONS));
    b.for_range(0, trips, |b, trip| {
        let start = b.mul(trip, i32::from(INVOCATIONS));
        let column = b.add(start, first);
        body(b, column);
    });
}

fn load(b: &mut FunctionBuilder, array: Value, index: Value) -> Value {
    let half = b.load_element(Type::F16, array, index);
    b.fconvert(half, Type::F32)
}

fn kernel() -> Result<Module> {
    let mut module = Module::new();
    let signature = Signature::new(&[&[Type::PTR; 5][..], &[Type::I32, Type::F32]].concat(), &[]);
    let symbol = module.declare_function("skip_norm", Linkage::Global, signature)?;
    module.set_workgroup(symbol, Workgroup::new([INVOCATIONS.into(), 1, 1]))?;

    let mut b = module.build(symbol);
    let [output, input, skip, bias, gamma, hidden, epsilon] = b.params();
    let row = b.invocation(InvocationId::GroupX);
    let start = b.mul(row, hidden);
    let [output, input, skip] = [output, input, skip].map(|array| b.element(Type::F16, array, start));
    let sum = |b: &mut FunctionBuilder, column| {
        let [input, skip, bias] = [input, skip, bias].map(|array| load(b, array, column));
        let sum = b.fadd(input, skip);
        b.fadd(sum, bias)
    };

    // The squares are summed in f32, since f16 overflows at 256².
    let zero = b.constant(Type::F32, 0.0);
    let squares = b.variable(zero);
    for_own_columns(&mut b, hidden, |b, column| {
        let (so_far, term) = (b.get(squares), sum(b, column));
        let square = b.fmul(term, term);
        let more = b.fadd(so_far, square);
        b.set(squares, more);
    });
    let own = b.get(squares);
    let (total, count) =
        (b.subgroup_reduce(Reduction::FAdd, own, Some(INVOCATIONS)), b.stof(hidden, Type::F32));
    let mean = b.fdiv(total, count);
    let padded = b.fadd(mean, epsilon);
    let (one, deviation) = (b.constant(Type::F32, 1.0), b.sqrt(padded));
    let inverse = b.fdiv(one, deviation);

    for_own_columns(&mut b, hidden, |b, column| {
        let (term, gamma) = (sum(b, column), load(b, gamma, column));
        let normal = b.fmul(term, inverse);
        let scaled = b.fmul(normal, gamma);
        let half = b.fconvert(scaled, Type::F16);
        b.store_element(output, column, half);
    });
    b.ret(&[]);
    b.finish().map(|()| module)
}

fn main() -> Result<()> {
    let (module, (device, target)) = (kernel()?, Executor::vulkan_device()?);
    let (rows, hidden) = (8, 333);
    let [matrix, row] = [rows * hidden, hidden].map(|count| format!("f16[{count}]"));
    let call = format!(
        "@skip_norm<{rows}>({matrix}, {matrix} in -900..900, {matrix}, {row}, {row}, {hidden}, 1e-5)"
    );
    let call = Call::parse(&module, &call)?;

    let mut interpreter = Interpreter::new(&module)?;
    interpreter.flush_subnormals(target.model().flushes_subnormals());
    let expected = interpreter.run(&call)?;
    for target in [target.clone(), target.clone().with_cpu("generic")?] {
        let features: Vec<_> = target.model().features().collect();
        let mut compiler = Compiler::new(target.clone(), Options::default());
        let outcomes =
            Executor::new(&target)?.run(&mut compiler, module.clone(), std::slice::from_ref(&call))?;
        expected.check_same(&outcomes[0])?;
        println!("{device} with {features:?}: {rows} rows of {hidden} have the interpreter's bits");
    }
    Ok(())
}

#[test]
fn the_device_gives_the_interpreters_bits() -> Result<()> {
    main()
}
