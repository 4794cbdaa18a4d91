//! What riscv64 and the ET-SOC need beyond the tests of all targets.

use std::fmt::Write;

use hemi::{Call, Compiler, Executor, Interpreter, Level, Module, Options, Target};

use crate::foreign::{self, ET_SOC};
use crate::{clang, root, succeed};

/// A loop whose body, which one of its branches skips, has so many stores.
fn long_loop(stores: usize) -> Module {
    let mut source = String::from(
        "func @f(%p: ptr, %n: i64) -> i64 {\njump head(0)\nhead(%i: i64):\n%odd = and %i, 1\n%skips = icmp eq %odd, 0\nbranch %skips, latch, body\nbody:\n",
    );
    // Each constant takes three instructions.
    (0..stores).for_each(|index| {
        writeln!(source, "store volatile %p, i64 {}", (0x1234_5001 + 2 * index) << 20).unwrap()
    });
    source += "jump latch\nlatch:\n%next = add %i, 1\n%again = icmp slt %next, %n\nbranch %again, head(%next), done\ndone:\nreturn %next\n}";
    Module::parse("long", &source).unwrap()
}

#[test]
fn branches_reach_across_long_code() {
    let target = Target::new("riscv64-linux-gnu").unwrap();
    let all = [(30, 256), (400, 4 << 10), (90_000, 1 << 20)];
    for (stores, least_bytes) in all.into_iter().take(2 + usize::from(foreign::is_full())) {
        let (module, mut compiler) =
            (long_loop(stores), Compiler::new(target.clone(), Options::default().level(Level::O0)));
        assert!(compiler.object(module.clone()).unwrap().len() > least_bytes);
        let calls = [1, 3].map(|trips| Call::parse(&module, &format!("@f(i64[1], {trips})")).unwrap());
        for (call, found) in calls
            .iter()
            .zip(Executor::new(&target).unwrap().run(&mut compiler, module.clone(), &calls).unwrap())
        {
            Interpreter::new(&module).unwrap().run(call).unwrap().check_same(&found).unwrap();
        }
    }
}

#[test]
fn what_a_core_cannot_do_is_refused_by_name() {
    let atomic = "func @f(%p: ptr) -> i32 {\n%old = atomic_update add seq_cst %p, i32 1\nreturn %old\n}";
    let own = "local data @own thread_local align 4 = i32 [5]\nfunc @f() -> ptr {\n%p = thread_local @own\nreturn %p\n}";
    for (cpu, features, source, words) in [
        ("river-rc1.n", "", atomic, "32-bit core"),
        ("generic", "-m", atomic, "M extension"),
        ("generic", "-a", atomic, "A extension"),
        ("et-soc", "", own, "thread-local"),
        ("et-soc", "+v", atomic, "neither D, V nor Zfh"),
    ] {
        let target = Target::new("riscv64-unknown-none-elf")
            .unwrap()
            .with_cpu(cpu)
            .unwrap()
            .with_features(features)
            .unwrap();
        let error = Compiler::new(target, Options::default())
            .object(Module::parse("refused", source).unwrap())
            .unwrap_err();
        assert!(error.message.contains(words), "{error}");
    }
}

/// With `--nocapture` it prints the counts that the manual gives.
#[test]
fn the_et_socs_units_save_instructions() {
    let kernels = [
        ("float", "@axpy(4096, f32[4096], f32[4096], f32[4096])"),
        ("half", "@gate_f16(4096, f16[4096], f16[4096], f16[4096])"),
        ("integer", "@dot_i8(4096, i32[1], i8[4096], i8[4096])"),
        ("matmul", "@matmul_f32(96, f32[9216], f32[9216], f32[9216])"),
        ("matmul", "@matmul_f16(96, f32[9216], f16[9216], f16[9216])"),
        ("matmul", "@matmul_requantize(96, i8[9216], i8[9216], i8[9216], f32[96])"),
    ];
    let chosen = kernels.into_iter().step_by(if foreign::is_full() { 1 } else { 3 });
    for (file, call) in chosen.filter(|_| foreign::has_sys_emu()) {
        let flags = "-target riscv64-unknown-none-elf -O2 -ffreestanding -fno-math-errno -Xclang -ffloat16-excess-precision=none \
                     -Xclang -disable-llvm-passes -S -emit-llvm -o -";
        let ir = succeed(clang().args(flags.split(' ')).arg(root().join(format!("bench/kernels/{file}.c"))));
        let module = Module::parse_llvm(file, &ir).unwrap();
        let call = [Call::parse(&module, call).unwrap()];
        let count = |options: Options| {
            let executor = ET_SOC.executor();
            executor.run(&mut Compiler::new(ET_SOC.target(), options), module.clone(), &call).unwrap();
            executor.executed_instructions().unwrap()
        };
        // Products of bytes are exact on the tensor unit, so only a loop that is not recognized stays off it.
        let packed = if call[0].function().ends_with("requantize") {
            Options::default().disable_pass("matmul").unwrap()
        } else {
            Options::default()
        };
        let mut counts = vec![count(Options::default().level(Level::O1)), count(packed)];
        counts.extend((file == "matmul").then(|| count(Options::default().fast_math(true))));
        println!("{}: {counts:?}", call[0].function());
        assert!(counts.windows(2).all(|pair| 2 * pair[1] < pair[0]), "{counts:?}");
    }
}

#[test]
fn functions_that_pass_vectors_are_not_bound_lazily() {
    let source = "func @takes(f32x4)\nfunc @plain()\nfunc @gives() -> f32x4 {\ncall @takes(f32x4 1.0)\ncall @plain()\nreturn 2.0\n}";
    let target = Target::new("riscv64-linux-gnu").unwrap().with_cpu("sifive-p670").unwrap();
    let object = Compiler::new(target, Options::default()).object(Module::parse("a.hemi", source).unwrap());
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.o"), object.unwrap()).unwrap();
    let run = |tool: &str, arguments: &[&str]| {
        succeed(
            std::process::Command::new(format!("riscv64-linux-gnu-{tool}"))
                .current_dir(&folder)
                .args(arguments),
        )
    };
    run("gcc", &["-shared", "a.o", "-o", "a.so"]);
    let listing = run("readelf", &["--dynamic", "--dyn-syms", "a.so"]);
    let is_marked =
        |name: &str| listing.lines().any(|line| line.ends_with(name) && line.contains("VARIANT_CC"));
    assert_eq!(["takes", "gives", "plain"].map(is_marked), [true, true, false], "{listing}");
    assert!(listing.contains("RISCV_VARIANT_CC"), "{listing}");
}
