//! SPIR-V: the stated bits of subgroup sums, the capabilities of a module, and what is refused.

use hemi::{Call, Compiler, Datum, Interpreter, Level, Module, Options, Target, Type};

use crate::{foreign, root};

const SUMS: &str = "func @sums(%halves: ptr, %singles: ptr) workgroup 32 {
    %id = invocation local_x
    %index: i64 = zext %id
    %offset = mul %index, 2
    %own = ptradd %halves, %offset
    %half: f16 = load %own
    %single: f32 = fconvert %half
    %half_sum = subgroup_reduce fadd %half, width 32
    %single_sum = subgroup_reduce fadd %single, width 32
    store %own, %half_sum
    %wide_offset = mul %index, 4
    %own_single = ptradd %singles, %wide_offset
    store %own_single, %single_sum
    return
}";

#[test]
fn a_sum_of_halves_rounds_at_every_stage() {
    const NAN: u128 = 0x7e00;
    // The codes that repeat over 32 lanes, and their sums in f16 and in f32.
    let cases: [(&[u128], u128, f64); 8] = [
        (&[0x6800, 0x3c00, 0xe800, 0x3c00], 0x4800, 16.0),
        (&[0x7bff], 0x7c00, 32.0 * 65504.0),
        (&[0x8000], 0x8000, -0.0),
        (&[0x8000, 0], 0, 0.0),
        (&[0x0001], 0x0020, 32.0 / f64::from(1 << 24)),
        (&[0xfc00, 0x3c00], 0xfc00, f64::NEG_INFINITY),
        (&[0x7c00, 0xfc00], NAN, f64::NAN),
        (&[0x3c00, 0x7d01], NAN, f64::NAN),
    ];
    let module = Module::parse("sums", SUMS).unwrap();
    let calls = cases.map(|(codes, ..)| {
        let halves = Datum::from_bits(Type::F16, codes.iter().copied().cycle().take(32));
        Call::new("sums").array(halves).array(Datum::from_bits(Type::F32, [0; 32]))
    });
    let expected = calls.each_ref().map(|call| Interpreter::new(&module).unwrap().run(call).unwrap());
    for (outcome, (_, half, single)) in expected.iter().zip(cases) {
        let [halves, singles] = &outcome.arrays[..] else { panic!("there are two arrays") };
        assert!(halves.bits(31) == half || half == NAN && halves.number(31).is_nan(), "{halves}");
        assert_eq!(singles.number(0).to_string(), single.to_string());
    }
    // The executor checks the guard words around each buffer.
    for row in foreign::SPIRV {
        for level in [Level::O0, Level::O2] {
            let compiler = &mut Compiler::new(row.target(), Options::default().level(level));
            let found = row.executor().run(compiler, module.clone(), &calls).unwrap();
            expected.iter().zip(&found).for_each(|(expected, found)| expected.check_same(found).unwrap());
        }
    }
}

#[test]
fn a_store_beside_a_buffer_is_noticed() {
    let module =
        Module::parse("past", "func @f(%p: ptr) {\n%q = ptradd %p, 3\nstore %q, i8 0\nreturn\n}").unwrap();
    let (target, call) = (Target::new("spirv").unwrap(), Call::parse(&module, "@f(i8[3])").unwrap());
    let outcome = hemi::Executor::new(&target).unwrap().run(
        &mut Compiler::new(target, Options::default()),
        module,
        &[call],
    );
    assert!(outcome.unwrap_err().message.contains("wrote beside array 1"));
}

fn listing(triple: &str, features: &str, source: &str) -> hemi::Result<String> {
    let target = Target::new(triple)?.with_features(features)?;
    Compiler::new(target, Options::default()).assembly(Module::parse("source", source)?)
}

#[test]
fn only_the_capabilities_in_use_are_declared() {
    let all = "+float16,+denorm16,+storage16";
    let floats = "RoundingModeRTE Shader SignedZeroInfNanPreserve";
    for (ty, operation, features, expected) in [
        ("i32", "add %x, %x", all, "Shader"),
        ("i8", "mul %x, %x", all, "Shader"),
        ("i64", "mul %x, %x", all, "Int64 Shader"),
        ("f32", "fmul %x, %x", all, floats),
        ("f16", "fmul %x, %x", "", floats),
        ("f16", "fneg %x", all, "Shader StorageBuffer16BitAccess"),
        ("f16", "fmul %x, %x", "+float16", &format!("Float16 {floats}")),
        ("f16", "fmul %x, %x", all, &format!("DenormPreserve Float16 {floats} StorageBuffer16BitAccess")),
        ("i32", "subgroup_reduce add %x, width 4", all, "Shader"),
        ("i32", "subgroup_reduce add %x", all, "GroupNonUniformArithmetic Shader"),
    ] {
        let source = format!(
            "func @f(%p: ptr) workgroup 8 {{\n%id = invocation global_x\n%wide: i64 = zext %id\n%offset = mul %wide, 8\n\
             %q = ptradd %p, %offset\n%x: {ty} = load %q\n%y = {operation}\nstore %q, %y\nreturn\n}}"
        );
        let text = listing("spirv", features, &source).unwrap();
        let mut found: Vec<&str> =
            text.lines().filter_map(|line| line.strip_prefix("OpCapability ")).collect();
        found.sort_unstable();
        assert_eq!(found.join(" "), expected, "{operation} of {ty} with `{features}`");
    }
}

#[test]
fn refusals_name_the_instruction_and_the_reason() {
    for (instruction, reason) in [
        ("call @f(%p, %n)", "no recursion"),
        ("call %p() as ()", "no indirect calls"),
        ("call @host()", "does not define"),
        ("store @variable, %n", "pass @variable in a buffer"),
        ("%x = stack_alloc %n", "no stack"),
        ("%x = atomic_update add relaxed %p, %n", "i32 alone"),
        ("%x = subgroup_reduce add %n", "state a `width`"),
    ] {
        let source = format!(
            "func @host()\ndata @variable = zeros 8\nfunc @f(%p: ptr, %n: i64) {{\n{instruction}\nstore %p, %n\nreturn\n}}"
        );
        let error = listing("spirv", "", &source).unwrap_err();
        let operation = instruction.trim_start_matches("%x = ").split(' ').next().unwrap();
        assert!(
            error.line == 4 && error.message.contains(reason) && error.message.contains(operation),
            "{error}"
        );
    }
    for triple in ["x86_64-linux-gnu", "wasm32-wasip1", "c"] {
        let error = listing(triple, "", SUMS).unwrap_err();
        assert!(error.line == 1 && error.message.contains("kernel @sums needs the target spirv"), "{error}");
    }
    for (head, instruction, reason) in [
        ("workgroup 0", "", "from 1 to"),
        ("workgroup 65536, 65536", "", "from 1 to"),
        ("-> i8 workgroup 1", "trap\nnever:", "no results"),
        ("", "%x = subgroup_reduce add i32 1, width 3", "power of two"),
        ("", "%x = subgroup_reduce sub i32 1", "cannot combine"),
        ("", "%x = subgroup_reduce add i32x2 1", "takes a scalar"),
    ] {
        let error =
            Module::parse("source", &format!("func @k() {head} {{\n{instruction}\ntrap\n}}")).unwrap_err();
        assert!(error.message.contains(reason), "{error}");
    }
}

#[test]
fn kernels_survive_text_and_bitcode() {
    for name in ["kernels", "subgroups"] {
        let module = Module::read(root().join(format!("tests/files/spirv/{name}.hemi"))).unwrap();
        let text = module.to_string();
        assert!(text.contains(" memory "), "{text}");
        assert_eq!(Module::parse("text", &text).unwrap().to_string(), text);
        assert_eq!(Module::from_bytes("a.hbc", &module.to_bitcode()).unwrap().to_string(), text);
    }
}
