//! WebAssembly, JavaScript and C as their users meet them: exports and imports, linking, names and refusals.

use std::path::Path;
use std::process::Command;

use hemi::{Call, Compiler, Interpreter, Module, Options, Target};

use crate::{c_files, clang, foreign, hemi, root, succeed};

/// Without contraction and `errno`, each builtin is an intrinsic with one right result.
const C_FLAGS: [&str; 3] = ["-w", "-ffp-contract=off", "-fno-math-errno"];

fn compile(input: &Path, options: &str, output: &Path) {
    succeed(hemi().arg("compile").arg(input).args(options.split(' ')).arg("-o").arg(output));
}

fn write_llvm(source: &Path, options: &str, output: &Path) {
    succeed(
        clang()
            .args(C_FLAGS)
            .args(options.split(' '))
            .args(["-S", "-emit-llvm", "-o"])
            .args([output, source]),
    );
}

fn built_by(compiler: &mut Command, source: &Path, program: &Path) -> String {
    succeed(compiler.args(C_FLAGS).arg(source).args(["-lm", "-o"]).arg(program));
    succeed(&mut Command::new(program))
}

#[test]
fn wasm_and_javascript_have_the_same_boundary() {
    let (folder, source) = (tempfile::tempdir().unwrap(), root().join("tests/web/boundary.hemi"));
    let [wasm, js, types] = ["a.wasm", "a.mjs", "a.d.ts"].map(|name| folder.path().join(name));
    compile(&source, "-O0 --target wasm32-wasip1", &wasm);
    compile(&source, "-O0 --target js", &js);
    for node in ["node".to_owned()].into_iter().chain(foreign::node_24()) {
        succeed(Command::new(node).arg(root().join("tests/web/boundary.mjs")).args([&wasm, &js]));
    }
    compile(&source, "--target js --emit dts", &types);
    let types = std::fs::read_to_string(types).unwrap();
    assert!(
        types.contains(
            "readonly \"forward\": (i64_0: bigint, f16_1: number) => [number, bigint, number, number];"
        ),
        "{types}"
    );
    assert!(types.contains("readonly \"base\": number | Address;") && !types.contains("optional"), "{types}");
}

#[test]
fn c_programs_run_as_wasm_and_interpreted() {
    let folder = tempfile::tempdir().unwrap();
    let [native, wasm, ir] = ["program", "program.wasm", "program.ll"].map(|name| folder.path().join(name));
    let run = || {
        succeed(Command::new("node").arg("--no-warnings").arg(root().join("tests/web/wasi.mjs")).arg(&wasm))
    };
    let cc = |options: &str, source: &Path| {
        let mut cc = hemi();
        cc.env("CLANG", clang().get_program()).args(["cc", "--target", "wasm32-wasip1", "--verify-each"]);
        succeed(cc.args(C_FLAGS).args(options.split(' ')).arg(source).arg("-o").arg(&wasm));
    };
    // The other programs of tests/c need threads, `setjmp`, unwinding or `_Float16`, which WASI's C lacks.
    for source in
        ["tests/web/pointers.c", "tests/c/control.c", "tests/c/printing.c"].map(|path| root().join(path))
    {
        succeed(clang().args(C_FLAGS).arg("--target=wasm32-wasi").arg(&source).arg("-o").arg(&wasm));
        let expected = run();
        for options in ["-O0", "-O2 -msimd128"] {
            cc(options, &source);
            assert_eq!(run(), expected, "{source:?} {options}");
        }
    }
    let source = root().join("tests/web/pointers.c");
    let expected = built_by(&mut clang(), &source, &native);
    for options in ["--target=wasm32-wasi -O0", "--target=wasm32-wasi -O2"] {
        write_llvm(&source, options, &ir);
        for format in ["ir", "bitcode"] {
            let stored = folder.path().join(if format == "ir" { "program.hemi" } else { "program.hbc" });
            compile(&ir, &format!("--emit {format}"), &stored);
            assert_eq!(
                succeed(hemi().args(["run", "--interpret"]).arg(stored)),
                expected,
                "{options} {format}"
            );
        }
    }
}

#[test]
fn c_programs_come_back_as_c() {
    let folder = tempfile::tempdir().unwrap();
    let [program, ir, c] = ["program", "program.ll", "program.c"].map(|name| folder.path().join(name));
    let compilers = ["gcc -O2", "clang-19 -O0", "gcc -O0 -fsanitize=undefined -fno-sanitize-recover"];
    // That program counts its own frames, which are the C compiler's to choose.
    let sources = c_files("tests/c").into_iter().filter(|source| !source.ends_with("frames.c"));
    for (index, source) in sources.chain([root().join("tests/web/pointers.c")]).enumerate() {
        let expected = built_by(&mut clang(), &source, &program);
        write_llvm(&source, "-O2 -Xclang -disable-llvm-passes", &ir);
        compile(&ir, "--target c", &c);
        for words in compilers.iter().cycle().skip(index).take(if foreign::is_full() { 3 } else { 1 }) {
            let (name, options) = words.split_once(' ').unwrap();
            let has_tail_calls = std::fs::read_to_string(&c).unwrap().contains("HEMI_TAIL");
            let (name, options) = if has_tail_calls { ("clang-19", "-O0") } else { (name, options) };
            let mut compiler = if name == "gcc" { Command::new(name) } else { clang() };
            assert_eq!(
                built_by(compiler.arg("-std=c11").args(options.split(' ')), &c, &program),
                expected,
                "{source:?} {words}"
            );
        }
    }
}

#[test]
fn c_keeps_odd_names_and_tail_calls() {
    let folder = tempfile::tempdir().unwrap();
    let [source, object] = ["names.c", "names.o"].map(|name| folder.path().join(name));
    let write = |text: &str| {
        let mut compiler =
            Compiler::new(Target::new("c").unwrap(), Options::default().level(hemi::Level::O0));
        std::fs::write(&source, compiler.object(Module::parse("names.hemi", text).unwrap()).unwrap())
            .unwrap();
    };
    let names = ["*/ int x; /*", "a b", "hemi_offset", "int", "sqrt", "uint8_t", "ünï"];
    write(&names.map(|name| format!("func @\"{name}\"(%if: i32) -> i32 {{\nreturn %if\n}}\n")).concat());
    for mut compiler in [Command::new("gcc"), clang()] {
        succeed(
            compiler
                .args(["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror", "-c", "-o"])
                .args([&object, &source]),
        );
        let symbols =
            succeed(Command::new("nm").env("LC_ALL", "C").args(["--defined-only", "-j"]).arg(&object));
        assert_eq!(symbols.lines().collect::<Vec<_>>(), names);
    }

    let module = Module::read(root().join("tests/files/x86_64/tail.hemi")).unwrap();
    let (target, calls) = (Target::new("c").unwrap(), [Call::parse(&module, "@gcd(84, 36)").unwrap()]);
    let executor = hemi::Executor::with_tool(&target, &clang().get_program().to_string_lossy()).unwrap();
    let outcomes =
        executor.run(&mut Compiler::new(target, Options::default().level(hemi::Level::O0)), module, &calls);
    assert_eq!(outcomes.unwrap()[0].results[0].int(0), 12);
}

#[test]
fn what_a_target_cannot_express_is_refused_with_its_place() {
    let twice = "func @g() -> i32\nfunc @f() -> i32 {\n%r = call returns_twice @g()\nreturn %r\n}";
    let late = "func @g() -> i32\nfunc @f() -> i32 {\n%r = call tail @g()\nreturn 1\n}";
    for (target, source, complaint) in [
        ("wasm32-wasip1", twice, "a.hemi:3:1: a call cannot return twice"),
        ("js", twice, "call returns_twice @g()"),
        ("js", late, "a.hemi:3:1: a tail call's results must be returned at once"),
        ("js", "func @memory() {\nreturn\n}", "`memory` cannot be exported"),
        ("js", "data @big = zeros 2146435072", "under 2 GiB"),
        ("c", "func @\"a\\n.text\"() {\nreturn\n}", "C cannot name a symbol"),
        ("js", "target \"x86_64-linux-gnu\"", "cannot be compiled for js"),
        ("x86_64-linux-gnu", "target \"wasm32-wasip1\"", "cannot be compiled for x86_64"),
    ] {
        let mut compiler = Compiler::new(Target::new(target).unwrap(), Options::default());
        let error = compiler.object(Module::parse("a.hemi", source).unwrap()).expect_err(source).to_string();
        assert!(error.contains(complaint), "{error}");
    }
}

/// Chromium is large, so only the full run needs it. The other uses Node in its place.
#[test]
fn the_example_page_gives_the_interpreters_bits() {
    let (folder, source) = (tempfile::tempdir().unwrap(), root().join("examples/half.hemi"));
    let page = std::fs::read_to_string(root().join("examples/web/index.html")).unwrap();
    compile(&source, "--target wasm32-wasip1", &folder.path().join("half.wasm"));
    compile(&source, "--target js", &folder.path().join("half.mjs"));
    let between = |start: &str, end: &str| page.split_once(start).unwrap().1.split_once(end).unwrap().0;
    let shown = if foreign::is_full() {
        std::fs::write(folder.path().join("index.html"), &page).unwrap();
        let options = "--headless --no-sandbox --disable-background-networking --allow-file-access-from-files \
                       --virtual-time-budget=9000 --user-data-dir=profile --dump-dom";
        succeed(
            Command::new("chromium")
                .current_dir(&folder)
                .args(options.split(' '))
                .arg(folder.path().join("index.html")),
        )
    } else {
        let browser = "import { readFileSync } from 'node:fs';
            const fetch = (name) => new Response(readFileSync(name));
            const document = { getElementById: () => ({ set textContent(text) { console.log(text); } }) };";
        std::fs::write(
            folder.path().join("page.mjs"),
            browser.to_owned() + between("<script type=\"module\">", "</script>"),
        )
        .unwrap();
        succeed(Command::new("node").current_dir(&folder).arg("page.mjs"))
    };

    let module = Module::read(&source).unwrap();
    let (a, b) = (between("const a = [", "]"), between("const b = [", "]"));
    let call = format!("@layer(9, f16[9], f16{{{a}}}, f16{{{b}}}, {})", between("const bias = ", ";"));
    let outcome = Interpreter::new(&module).unwrap().run(&Call::parse(&module, &call).unwrap()).unwrap();
    let bits =
        (0..9).map(|lane| format!("{:04x}", outcome.arrays[0].bits(lane))).collect::<Vec<_>>().join(" ");
    assert!(shown.contains(&format!("wasm: {bits}\njs: {bits}")), "not {bits}:\n{shown}");
}
