//! What a frontend needs around the builder: its runtime in the interpreter, a module's target, and its symbols.

use hemi::microarch::{self, Model};
use hemi::{
    Accumulation, Align, CAbi, Call, Compiler, Data, Datum, Executor, Flags, FloatClass, Interpreter,
    Linkage, Module, Options, Signature, Target, Type,
};

#[test]
fn a_host_function_reaches_the_interpreters_memory() {
    let text = r#"
        data @name
        func @shout(ptr) -> ptr
        func @f() -> i32 {
            %loud = call @shout(@name)
            %word: i32 = load %loud
            return %word
        }
        func @stray() {
            %loud = call @shout(null)
            return
        }"#;
    let module = Module::parse("host.hemi", text).unwrap();
    let mut interpreter = Interpreter::new(&module).unwrap();
    interpreter.define_data("name", b"hemi\0");
    interpreter.define("shout", |memory, args| {
        let loud = memory.read_c_string(args[0].bits(0) as u64)?.to_ascii_uppercase();
        let copy = memory.allocate(loud.len() as u64, Align::of_lane(Type::I32))?;
        memory.write(copy, &loud)?;
        assert_eq!(memory.read(copy, 4)?, loud);
        let spare = memory.allocate(1, Align::ONE)?;
        memory.free(spare)?;
        assert!(memory.read(spare, 1).is_err());
        Ok(vec![Datum::from_bits(Type::PTR, [copy.into()])])
    });
    assert_eq!(interpreter.run(&Call::new("f")).unwrap().results[0].as_bytes(), b"HEMI");
    assert_eq!(interpreter.run(&Call::new("stray")).unwrap_err().diagnostic.line, 10);
}

#[test]
fn a_module_for_wasm32_has_short_addresses_in_its_data() {
    for name in ["wasm32-wasip1", "js"] {
        let target = Target::new(name).unwrap();
        let mut module = Module::for_target(&target);
        let bytes = module.declare_data("bytes", Linkage::Local, Data::constant([5, 6, 7])).unwrap();
        let table = module.declare_data("table", Linkage::Global, Data::zeroed(8)).unwrap();
        module.set_address(table, 0, bytes, 0).unwrap();
        module.set_address(table, 4, bytes, 2).unwrap();
        let f = module.declare_function("f", Linkage::Global, Signature::new(&[], &[Type::I8])).unwrap();
        let mut b = module.build(f);
        let table = b.address_of(table);
        let short = b.load_element(Type::I32, table, 1usize);
        let wide = b.zext(short, Type::I64);
        let address = b.bitcast(wide, Type::PTR);
        let byte = b.load(Type::I8, address);
        b.ret(&[byte]);
        b.finish().unwrap();

        let x86 = Target::new("x86_64-linux-gnu").unwrap();
        let refusal = Compiler::new(x86, Options::default()).object(module.clone()).unwrap_err();
        assert!(refusal.message.contains("made for wasm32"), "{refusal}");
        let (executor, compiler) =
            (Executor::new(&target).unwrap(), &mut Compiler::new(target, Options::default()));
        assert_eq!(
            executor.run(compiler, module, &[Call::new("f")]).unwrap()[0].results[0].int(0),
            7,
            "{name}"
        );
    }
}

#[test]
fn the_setters_give_what_the_text_says() {
    let mut module = Module::new();
    let f = module.declare_function("f", Linkage::Global, Signature::default()).unwrap();
    let mut b = module.build(f);
    b.ret(&[]);
    b.finish().unwrap();
    module.hide(f).unwrap();
    module.set_constructor(f, 101).unwrap();
    module.set_destructor(f, 102).unwrap();
    assert!(module.to_string().contains("hidden func @f() constructor 101 destructor 102 {"), "{module}");
    let data = module.declare_data("data", Linkage::Global, Data::zeroed(1)).unwrap();
    assert!(module.set_constructor(data, 1).is_err());
}

#[test]
fn flags_do_not_outlive_the_call_that_they_were_meant_for() {
    let mut module = Module::new();
    let f = module.declare_function("f", Linkage::Global, Signature::new(&[Type::I8], &[Type::I8])).unwrap();
    let mut b = module.build(f);
    let [x] = b.params();
    let [sum, _] = b.with(Flags::NSW).sadd_checked(x, 0);
    let twice = b.add(sum, sum);
    let same = b.with(Flags::NSW).bitcast(twice, Type::I8);
    let more = b.mul(same, 3u8);
    b.ret(&[more]);
    b.finish().unwrap();
    let outcome = Interpreter::new(&module).unwrap().run(&Call::new("f").value(100i8)).unwrap();
    assert_eq!(outcome.results[0].int(0), 600 % 256);
}

#[test]
fn a_function_is_not_strict_if_its_table_leads_to_float_flags() {
    let text = |flag| {
        format!(
            "local const @table = @twice + 0
            local func @twice(%x: f32) -> f32 {{
                %y = fadd {flag} %x, %x
                return %y
            }}
            func @f(%x: f32) -> f32 {{
                %callee: ptr = load @table
                %y: f32 = call %callee(%x)
                return %y
            }}"
        )
    };
    assert!(Module::parse("strict", &text("")).unwrap().is_strict("f"));
    assert!(!Module::parse("free", &text("reassoc")).unwrap().is_strict("f"));
}

#[test]
fn a_float_class_that_does_not_exist_is_a_mistake() {
    let mut module = Module::new();
    let f = module.declare_function("f", Linkage::Global, Signature::new(&[Type::F32], &[])).unwrap();
    let mut b = module.build(f);
    let [x] = b.params();
    b.fclass(FloatClass::from_bits_retain(1 << 12), x);
    b.ret(&[]);
    assert!(b.finish().unwrap_err().message.contains("a class that does not exist"));
}

#[test]
fn a_kernel_sees_the_others_stores_under_every_model() {
    let text = "
        func @f(%p: ptr noalias, %out: ptr) workgroup 2 {
            %id = invocation local_index
            %before: i32 = load %p
            barrier
            %second = icmp eq %id, 1
            branch %second, write, wait
        write:
            store %p, i32 7
            jump wait
        wait:
            barrier
            %after: i32 = load %p
            %sum = add %before, %after
            %old = atomic_update add relaxed %out, %sum
            return
        }";
    let module = Module::parse("kernel.hemi", text).unwrap();
    let call = Call::parse(&module, "@f(i32{1}, i32{0})").unwrap();
    for model in ["spirv", "znver3"].map(|name| Model::named(name).unwrap()) {
        let mut tuned = module.clone();
        microarch::optimize(tuned.function("f").unwrap(), &model);
        let options = Options::default().accumulation(Accumulation::F32).unwrap();
        let prepared = Compiler::new(model.clone().into(), options).prepare(module.clone()).unwrap();
        for module in [tuned, prepared] {
            let outcome = Interpreter::new(&module).unwrap().run(&call).unwrap();
            assert_eq!(outcome.arrays[1].int(0), 16, "{}:\n{module}", model.name());
        }
    }
}

#[test]
fn a_module_takes_c_functions_of_one_architecture() {
    let mut module = Module::new();
    let mut declare = |name, triple| {
        let function = CAbi::new(&Target::new(triple)?)?.function(&[], None)?;
        function.declare(&mut module, name, Linkage::Global)
    };
    declare("f", "riscv64-linux-gnu").unwrap();
    declare("g", "riscv64-unknown-none-elf").unwrap();
    assert!(declare("h", "aarch64-linux-gnu").unwrap_err().message.contains("made for riscv64-linux-gnu"));
}
