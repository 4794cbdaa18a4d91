//! What the JIT promises besides right results.
#![expect(unsafe_code, reason = "it runs generated code")]

use std::process::Command;

use hemi_ir::{Diagnostic, text};
use hemi_jit::Image;
use hemi_microarch::{Arch, Model};

fn generic() -> Model {
    Model::generic(Arch::host().unwrap())
}

fn load(source: &str, host: &dyn Fn(&str) -> Option<*const u8>) -> Result<Image, Diagnostic> {
    let (module, model) = (text::parse("test.hemi", source).unwrap(), generic());
    Image::load(&module, &crate::compile(&module, &model), &model, host)
}

/// The permissions of each mapping of the process, and whether it holds the address.
fn mappings(address: usize) -> Vec<(String, bool)> {
    let parse = |line: &str| {
        let (range, rest) = line.split_once(' ').unwrap();
        let [start, end] =
            [0, 1].map(|side| usize::from_str_radix(range.split('-').nth(side).unwrap(), 16).unwrap());
        (rest[..3].to_owned(), (start..end).contains(&address))
    };
    std::fs::read_to_string("/proc/self/maps").unwrap().lines().map(parse).collect()
}

fn permissions(address: usize) -> Option<String> {
    mappings(address).into_iter().find(|(_, holds)| *holds).map(|(permissions, _)| permissions)
}

/// Runs a test again in a process of its own, unless this is that process.
fn in_own_process(test: &str, variant: &str) -> Option<std::process::Output> {
    // Under an emulator, the new process needs one too.
    let (runner, program) =
        (std::env::var("HEMI_RUNNER").unwrap_or_default(), std::env::current_exe().unwrap());
    let mut words = runner.split_whitespace().chain(program.to_str());
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    let run = || command.args(["--exact", test]).env("HEMI_CHILD", variant).output().unwrap();
    std::env::var_os("HEMI_CHILD").is_none().then(run)
}

#[test]
fn memory_has_the_least_permissions_and_is_freed() {
    // Another thread could map the same addresses again.
    if let Some(output) = in_own_process("loading::memory_has_the_least_permissions_and_is_freed", "") {
        return assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    }
    let source = "const @fixed align 8 = @free\ndata @free align 8 = zeros 8\nfunc @f() {\n return\n}\n";
    let image = load(source, &|_| None).unwrap();
    let addresses = ["f", "fixed", "free"].map(|name| image.address(name).unwrap().addr());
    assert_eq!(addresses.map(|address| permissions(address).unwrap()), ["r-x", "r--", "rw-"]);
    assert!(mappings(0).iter().all(|(permissions, _)| permissions != "rwx"));
    drop(image);
    assert_eq!(addresses.map(permissions), [None, None, None]);
}

const CALLS_HOST: &str = "func @host(i64) -> i64
data @number align 8
func @f(%x: i64) -> i64 {
    %y: i64 = load @number
    %z = call @host(%y)
    %sum = add %x, %z
    return %sum
}";

#[test]
fn a_missing_symbol_is_named() {
    let error = load(CALLS_HOST, &|name| (name == "number").then_some(std::ptr::null())).err().unwrap();
    assert!(error.to_string().starts_with("test.hemi:1:") && error.message.contains("`host`"), "{error}");
}

#[test]
fn the_host_is_reached_and_its_panics_pass_through() {
    extern "C-unwind" fn host(number: u64) -> u64 {
        assert!(number != 0, "the host refuses zero");
        number * 10
    }
    for (number, expected) in [(4_u64, Some(42)), (0, None)] {
        let find =
            |name: &str| Some(if name == "host" { host as *const u8 } else { (&raw const number).cast() });
        let image = load(CALLS_HOST, &find).unwrap();
        // SAFETY: the function takes one integer, and what it refers to is alive.
        let call = std::panic::AssertUnwindSafe(|| unsafe { image.call("f", &[2]) }.unwrap());
        assert_eq!(std::panic::catch_unwind(call).ok(), expected);
    }
}

#[test]
fn each_thread_has_its_own_data() {
    let source = "data @count thread_local align 8 = i64 40
    func @f(%step: i64) -> i64 {
        %count = thread_local @count
        %old: i64 = load %count
        %new = add %old, %step
        store %count, %new
        return %new
    }";
    let image = load(source, &|_| None).unwrap();
    // SAFETY: the function takes one integer, and touches only its own data.
    let add = |step| unsafe { image.call("f", &[step]) }.unwrap();
    assert_eq!(
        [add(1), std::thread::scope(|scope| scope.spawn(|| add(5)).join().unwrap()), add(1)],
        [41, 45, 42]
    );
}

#[test]
fn a_frame_larger_than_the_stack_hits_its_guard() {
    // Neither function touches its memory, so only a probe can fault.
    let sources = [
        "func @f(%n: i64) -> ptr {\n $big = slot 1000000, align 8\n return $big\n}",
        "func @f(%n: i64) -> ptr {\n %big: ptr = stack_alloc %n, align 8\n return %big\n}",
    ];
    if let Some(which) = std::env::var_os("HEMI_CHILD") {
        let image = load(sources[usize::from(which == "dynamic")], &|_| None).unwrap();
        // SAFETY: the function takes one integer. That it ends the process is the point.
        let overflow = move || unsafe { image.call("f", &[1_000_000]) };
        std::thread::Builder::new().stack_size(200_000).spawn(overflow).unwrap().join().unwrap();
        return;
    }
    for which in ["fixed", "dynamic"] {
        let output = in_own_process("loading::a_frame_larger_than_the_stack_hits_its_guard", which).unwrap();
        assert!(
            String::from_utf8_lossy(&output.stderr).contains("overflowed its stack"),
            "{which}: {output:?}"
        );
    }
}

#[test]
fn what_cannot_be_compiled_is_refused() {
    let refusal = |source: &str| {
        let module = text::parse("test.hemi", source).unwrap();
        let options = hemi_backends::Options::default();
        hemi_backends::compile_function(&module.functions[0], &module.symbols, &generic(), &options)
            .unwrap_err()
            .message
    };
    assert!(
        refusal("func @f() -> ptr {\n $a = slot 4000000000, align 8\n return $a\n}").contains("stack frame")
    );
    assert!(refusal("func @f(%x: i128) {\n return\n}").contains("i128"));
    assert!(refusal("func @f(%x: f32) {\n %y = fmuladd %x, %x, %x\n return\n}").contains("`fmuladd`"));
}

#[test]
fn a_very_long_block_is_scheduled_and_keeps_its_result() {
    let mut source = String::from("func @f(%v0: i64, %v1: i64, %v2: i64) -> i64 {\n");
    let mut values = vec![3_u64, 5, 7];
    for index in 3..20_000 {
        let (a, b) = (values[index - 3], values[index - 1 - index % 2]);
        let (name, value) =
            [("add", a.wrapping_add(b)), ("mul", a.wrapping_mul(b)), ("rotl", a.rotate_left(b as u32))]
                [index % 7 % 3];
        source += &format!("%v{index} = {name} %v{}, %v{}\n", index - 3, index - 1 - index % 2);
        values.push(value);
    }
    let module = text::parse("test.hemi", &(source + "return %v19999\n}")).unwrap();
    let mut in_order = generic();
    in_order.core.reorder_buffer = 0;
    let compiled = crate::compile(&module, &in_order);
    assert!(compiled[0].code != crate::compile(&module, &generic())[0].code, "the order changes");
    let image = Image::load(&module, &compiled, &in_order, &|_| None).unwrap();
    // SAFETY: the function takes three integers, and touches no memory.
    assert_eq!(unsafe { image.call("f", &values[..3]) }, values.last().copied());
}
