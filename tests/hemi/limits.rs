//! Input that is deep or large compiles on a small stack, or is refused by name.

use hemi::{Compiler, Level, Module, Options, Target};

const TARGETS: [&str; 6] =
    ["x86_64-linux-gnu", "aarch64-linux-gnu", "riscv64-linux-gnu", "wasm32-wasip1", "js", "c"];

fn lines(numbers: impl Iterator<Item = usize>, line: impl Fn(usize, usize) -> String) -> String {
    numbers.map(|number| line(number, number + 1) + "\n").collect()
}

fn nest(depth: usize) -> String {
    let heads = lines(0..depth, |i, _| format!("jump head{i}\nhead{i}:"));
    let ends = lines((0..depth).rev(), |i, _| format!("branch %again, head{i}, end{i}\nend{i}:"));
    format!("{heads}{ends}")
}

/// Checks the limits, and runs no pass.
fn check(body: &str) -> Result<(), String> {
    let module =
        Module::parse("a.hemi", &format!("func @f(%again: bool, %p: ptr) {{\n{body}return\n}}")).unwrap();
    let mut compiler = Compiler::new(Target::host(), Options::default().level(Level::O0));
    compiler.optimize(module).map(drop).map_err(|error| error.to_string())
}

#[test]
fn loops_nest_a_thousand_deep() {
    assert_eq!(check(&nest(1000)), Ok(()));
    assert_eq!(
        check(&nest(1001)),
        Err("a.hemi:1:1: in @f: its loops nest 1001 deep, and the limit is 1000".into())
    );
    let in_a_row = lines(0..2000, |i, _| nest(1).replace('0', &i.to_string()));
    assert_eq!(check(&in_a_row), Ok(()));
}

#[test]
fn wide_vectors_count_by_their_lanes() {
    let loads = |ty: &str| lines(0..4096, |i, _| format!("%v{i}: {ty} = load %p"));
    assert_eq!(check(&loads("i8x1023")), Ok(()));
    assert!(check(&loads("i8x1024")).unwrap_err().contains("it has 4194305 instructions"));
}

#[test]
fn nothing_recurses_on_the_depth_of_the_input() {
    const DEPTH: usize = 1500;
    let sums = lines(0..DEPTH, |i, next| format!("%v{next} = {} %v{i}, %x", ["add", "xor", "mul"][i % 3]));
    let tests = lines(0..DEPTH, |i, next| {
        format!("%t{i} = icmp ne %x, {i}\n%b{next} = {} %b{i}, %t{i}", ["and", "or"][i % 2])
    });
    let inwards = lines(0..DEPTH, |i, _| {
        format!("%w{i}: i64 = load volatile %p\nswitch %w{i}, in{i}, [0: out{i}]\nin{i}:")
    });
    let outwards = lines((0..DEPTH).rev(), |i, _| format!("store volatile %p, %x\njump out{i}\nout{i}:"));
    let source = format!(
        "func @f(%p: ptr, %v0: i64, %x: i64, %b0: bool) -> i64 {{\n{sums}{tests}branch %b{DEPTH}, deep, out0\n\
         deep:\n{inwards}{outwards}return %v{DEPTH}\n}}"
    );
    let compile = move || {
        for target in TARGETS {
            let module = Module::parse("deep.hemi", &source).unwrap();
            let output =
                Compiler::new(Target::new(target).unwrap(), Options::default()).object(module).unwrap();
            assert!(output.len() > 4 * DEPTH, "{target}");
        }
    };
    // This leaves each level less than a frame's worth.
    std::thread::Builder::new().stack_size(192 << 10).spawn(compile).unwrap().join().unwrap();
}

#[test]
fn a_file_that_is_too_large_is_not_read() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len((1 << 30) + 1).unwrap();
    assert_eq!(Module::read(file.path()).unwrap_err().message, "the input is larger than the limit, 1 GiB");
}

#[test]
fn webassembly_keeps_within_what_engines_allow() {
    if !crate::foreign::is_full() {
        return;
    }
    const PIECES: usize = 100_001;
    let target = Target::new("wasm32-wasip1").unwrap();
    let compiler = &mut Compiler::new(target.clone(), Options::default().level(Level::O0));
    let pieces = lines(0..PIECES, |i, _| format!("local const @d{i} = i32 {i}, i8 1"));
    let sum = format!(
        "func @f() -> i32 {{\n%x: i32 = load @d{}\n%y: i32 = load @d7\n%z = add %x, %y\nreturn %z\n}}",
        PIECES - 1
    );
    let table = (0..PIECES).map(|i| format!("@d{i}")).collect::<Vec<_>>().join(", ");
    let module = Module::parse("a.hemi", &format!("{pieces}const @all = {table}\n{sum}")).unwrap();
    let outcomes =
        hemi::Executor::new(&target).unwrap().run(compiler, module, &[hemi::Call::new("f")]).unwrap();
    assert_eq!(outcomes[0].results[0].bits(0), PIECES as u128 + 6);

    let stores = lines(0..330_000, |i, _| format!("store volatile %p, i32x4 [{i}, 1, 2, 3]"));
    let module = Module::parse("a.hemi", &format!("func @f(%p: ptr) {{\n{stores}return\n}}")).unwrap();
    assert!(compiler.object(module).unwrap_err().message.contains("engines allow 7654321"));
}
