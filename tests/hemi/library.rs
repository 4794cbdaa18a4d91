//! The builder and the rest of the public API, as a frontend uses them.

use std::num::NonZeroUsize;

use hemi::microarch::{self, Model};
use hemi::{
    Call, Compiler, Data, Datum, Flags, FunctionBuilder, IntCond, Interpreter, Linkage, Module, Options,
    Outcome, RemarkKind, Signature, Target, Type,
};

use crate::root;

/// Makes a call on the interpreter and compiled, and gives the outcome on which they agree.
fn run(module: &Module, call: &Call) -> Outcome {
    let expected = Interpreter::new(module).unwrap().run(call).unwrap();
    let jit =
        Compiler::new(Target::host(), Options::default().verify_each(true)).jit(module.clone()).unwrap();
    #[expect(unsafe_code, reason = "it runs generated code")]
    // SAFETY: the interpreter has made the same call without a fault.
    expected.check_same(&unsafe { jit.run(call) }.unwrap()).unwrap();
    expected
}

/// A module with `@f(i64) -> i64`.
fn with_function(body: impl FnOnce(&mut FunctionBuilder<'_>, hemi::Value)) -> hemi::Result<Module> {
    let mut module = Module::new();
    let function =
        module.declare_function("f", Linkage::Global, Signature::new(&[Type::I64], &[Type::I64]))?;
    let mut b = module.build(function);
    let [x] = b.params();
    body(&mut b, x);
    b.finish().map(|()| module)
}

#[test]
fn variables_flow_through_loops_and_conditionals() {
    let collatz = with_function(|b, start| {
        let zero = b.constant(Type::I64, 0);
        let (number, steps) = (b.variable(start), b.variable(zero));
        let is_not_one = |b: &mut FunctionBuilder<'_>| {
            let n = b.get(number);
            b.icmp(IntCond::Ne, n, 1)
        };
        b.while_loop(is_not_one, |b| {
            let (n, so_far) = (b.get(number), b.get(steps));
            let (low_bit, half, triple) = (b.and(n, 1), b.lshr(n, 1), b.mul(n, 3));
            let (is_even, is_zero, after_odd) =
                (b.icmp(IntCond::Eq, low_bit, 0), b.icmp(IntCond::Eq, n, 0), b.add(triple, 1));
            b.if_then(is_zero, |b| b.ret(&[zero]));
            b.if_else(is_even, |b| b.set(number, half), |b| b.set(number, after_odd));
            let more = b.with(Flags::NSW).add(so_far, 1);
            b.set(steps, more);
        });
        let result = b.get(steps);
        b.ret(&[result]);
    });
    let module = collatz.unwrap();
    for (start, steps) in [(27i64, 111), (1, 0), (0, 0)] {
        assert_eq!(run(&module, &Call::new("f").value(start)).results[0].int(0), steps);
    }
}

#[test]
fn checked_arithmetic_agrees_with_rust() {
    let flags = with_function(|b, x| {
        let pairs = [
            b.sadd_checked(x, 3),
            b.uadd_checked(x, 3),
            b.ssub_checked(x, 3),
            b.usub_checked(x, 3),
            b.smul_checked(x, 3),
            b.umul_checked(x, 3),
        ];
        let all = pairs.into_iter().fold(b.constant(Type::I64, 0), |all, [_, overflowed]| {
            let (earlier, bit) = (b.shl(all, 1), b.zext(overflowed, Type::I64));
            b.or(earlier, bit)
        });
        b.ret(&[all]);
    });
    let module = flags.unwrap();
    for x in [0, 2, 3, -1, -4, i64::MAX - 2, i64::MAX / 3, i64::MAX / 3 + 1, i64::MIN, i64::MIN + 3] {
        let u = x as u64;
        let flags = [
            x.overflowing_add(3).1,
            u.overflowing_add(3).1,
            x.overflowing_sub(3).1,
            u.overflowing_sub(3).1,
            x.overflowing_mul(3).1,
            u.overflowing_mul(3).1,
        ];
        let expected = flags.into_iter().fold(0, |all, flag| all << 1 | i128::from(flag));
        assert_eq!(run(&module, &Call::new("f").value(x)).results[0].int(0), expected, "{x}");
    }
}

#[test]
fn data_holds_addresses_and_imports_are_supplied() {
    extern "C" fn negate(x: i32) -> i32 {
        -x
    }
    let mut module = Module::new();
    let signature = Signature::new(&[Type::I32], &[Type::I32]);
    let import = module.declare_function("negate", Linkage::Global, signature.clone()).unwrap();
    let function = module.declare_function("f", Linkage::Global, signature).unwrap();
    let table = module
        .declare_data("table", Linkage::Local, Data::constant(Datum::from(&[5, 6, 7][..]).as_bytes()))
        .unwrap();
    let pointer = module.declare_data("pointer", Linkage::Global, Data::zeroed(8)).unwrap();
    module.set_address(pointer, 0, table, 4).unwrap();
    let mut b = module.build(function);
    let ([index], address) = (b.params(), b.address_of(pointer));
    let base = b.load(Type::PTR, address);
    let element = b.load_element(Type::I32, base, index);
    let results = b.call(import, &[element]);
    b.ret(&results);
    b.finish().unwrap();

    let mut interpreter = Interpreter::new(&module).unwrap();
    interpreter.define("negate", |_, args| Ok(vec![negate(args[0].int(0) as i32).into()]));
    assert_eq!(interpreter.run(&Call::new("f").value(-1)).unwrap().results[0].int(0), -5);

    let mut compiler = Compiler::new(Target::host(), Options::default());
    assert!(compiler.jit(module.clone()).err().unwrap().message.contains("negate"));
    let jit =
        compiler.jit_with(module.clone(), |name| (name == "negate").then_some(negate as *const u8)).unwrap();
    #[expect(unsafe_code, reason = "it runs generated code")]
    // SAFETY: the index is within the table.
    let outcome = unsafe { jit.run(&Call::new("f").value(1)) };
    assert_eq!(outcome.unwrap().results[0].int(0), -7);
}

#[test]
fn a_mistake_is_an_error_that_names_its_line() {
    let mut foreign = None;
    with_function(|b, x| {
        let value = (0..20).fold(x, |x, _| b.add(x, x));
        foreign = Some((value, b.variable(x), b.create_block(&[])));
        b.jump(foreign.unwrap().2, &[]);
        b.switch_to(foreign.unwrap().2);
        b.ret(&[value]);
    })
    .unwrap();
    let (value, variable, block) = foreign.unwrap();
    type Mistake<'a> = &'a dyn Fn(&mut FunctionBuilder<'_>, hemi::Value);
    let mistakes: [(Mistake<'_>, &str); 11] = [
        (&|b, x| _ = b.fadd(x, x), "fadd"),
        (&|b, x| _ = b.add(x, 0.5), "0.5 is not a value of type i64"),
        (&|b, x| _ = b.add(value, x), "another function"),
        (&|b, _| _ = b.get(variable), "another function"),
        (&|b, _| b.switch_to(block), "another function"),
        (&|b, _| _ = b.params::<2>(), "1 parameters, not 2"),
        (&|b, x| _ = b.splat(x, 0), "0 lanes"),
        (&|b, x| _ = b.extract(x, 3), "extract"),
        (&|b, x| _ = b.load(Type::I8, x), "load"),
        (&|b, x| _ = b.with(Flags::CONTRACT).add(x, x), "flags"),
        (&|b, _| b.trap(), "has ended"),
    ];
    for (mistake, complaint) in mistakes {
        let error = with_function(|b, x| {
            mistake(b, x);
            b.ret(&[x]);
        })
        .unwrap_err();
        assert!(
            error.message.contains(complaint) && error.file == file!() && error.line > 0,
            "{complaint}: {error}"
        );
    }
    let placed = with_function(|b, x| {
        b.set_location("source.lang", 12, 3);
        b.ret(&[x, x]);
    });
    assert!(placed.unwrap_err().to_string().starts_with("source.lang:12:3: "));
    assert!(with_function(|_, _| {}).unwrap_err().message.contains("terminator"));
}

#[test]
fn optimize_tunes_one_function_for_any_model() {
    let original = Module::read(root().join("examples/half.hemi")).unwrap();
    let call = Call::parse(&original, "@layer(67, f16[67], f16[67] bits, f16[67] bits, 0.5)").unwrap();
    let expected = Interpreter::new(&original).unwrap().run(&call).unwrap();
    for model in Model::all() {
        let mut module = original.clone();
        let remarks = microarch::optimize(module.function("layer").unwrap(), &model);
        let vectorized = remarks
            .iter()
            .any(|remark| remark.pass == "vectorize-loops" && remark.kind == RemarkKind::Applied);
        // The P670 converts f16 in hardware, but only scalars.
        assert_eq!(vectorized, model.vector_bits() > 0 && model.name() != "sifive-p670", "{}", model.name());
        expected.check_same(&Interpreter::new(&module).unwrap().run(&call).unwrap()).unwrap();
    }
}

#[test]
fn the_documented_model_drives_the_compiler_and_its_prediction() {
    let page = std::fs::read_to_string(root().join("docs/models.md")).unwrap();
    let file = page.split("```toml").nth(1).unwrap().split("```").next().unwrap();
    let module = Module::read(root().join("examples/half.hemi")).unwrap();
    let cycles = |file: &str, n: u32| {
        let mut compiler =
            Compiler::new(Model::parse("small.toml", file).unwrap().into(), Options::default());
        let call = Call::parse(&module, &format!("@layer({n}, f16[{n}], f16[{n}], f16[{n}], 1)")).unwrap();
        compiler.predict(module.clone(), &call).unwrap().vector_cycles
    };
    assert!((cycles(file, 1024) / cycles(file, 512) - 2.0).abs() < 0.1);
    let slow = file.replace("float_mul = { latency = 4,", "float_mul = { latency = 400, throughput = 400,");
    assert!(cycles(&slow, 512) > cycles(file, 512));
}

#[test]
fn threads_change_no_byte() {
    let layer = std::fs::read_to_string(root().join("examples/half.hemi")).unwrap();
    let source: String = (0..12)
        .map(|copy| layer.replace("@layer", &format!("@layer{copy}")).replace("0.0", &format!("{copy}.0")))
        .collect();
    let object = |threads| {
        let options = Options::default().threads(NonZeroUsize::new(threads).unwrap());
        Compiler::new(Target::new("x86_64").unwrap(), options)
            .object(Module::parse("layers", &source).unwrap())
            .unwrap()
    };
    assert!(object(1) == object(5));
}

#[test]
fn outcomes_differ_unless_the_bits_are_open_or_near() {
    let module = Module::parse("f", "func @f(%x: f32) -> f32 {\nreturn %x\n}").unwrap();
    let outcome = |text| Call::new("f").value(0f32).parse_outcome(&module, text).unwrap();
    assert!(outcome("nan").check_same(&outcome("0xffc00123")).is_ok());
    assert!(outcome("").check_same(&outcome("1")).is_ok());
    assert!(outcome("1").check_near(&outcome("1.00005")).is_ok());
    for (expected, found) in
        [("nan", "inf"), ("0x7fc00001", "0x7fc00002"), ("0.0", "-0.0"), ("0", ""), ("1", "1.00005")]
    {
        assert!(outcome(expected).check_same(&outcome(found)).is_err(), "{expected} and {found}");
    }
    for (expected, found) in [("1", "1.001"), ("1", "nan"), ("inf", "1")] {
        assert!(outcome(expected).check_near(&outcome(found)).is_err(), "{expected} and {found}");
    }
}
