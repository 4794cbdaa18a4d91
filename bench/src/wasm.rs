//! Races hemi's WebAssembly against clang's, on Node. Both start from the same C, and are linked alike.

use std::fmt::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use hemi::{Argument, Call, Compiler, Error, Executor, Interpreter, Module, Options, Result, Target};
use serde_json::json;

use crate::kernels::Suite;
use crate::peers;

/// The built-in kernels that it races by default.
pub const SUITES: [&str; 2] = ["float.c", "integer.c"];
const CLANG_FLAGS: [&str; 4] = ["--target=wasm32-wasip1", "-O3", "-msimd128", "-fno-math-errno"];
/// In the mean, no kernel counts as more.
const LARGEST_GAIN: f64 = 3.0;

fn run(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| Error::new(format!("cannot run {name}: {error}")))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(Error::new(format!("{name} ended with {}", output.status))),
    }
}

fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    std::fs::write(path, bytes).map_err(|error| Error::new(format!("cannot write a temporary file: {error}")))
}

pub fn measure(suites: &[Suite], rounds: u32) -> Result<String> {
    let (clang, version) = peers::clang()
        .ok_or_else(|| Error::new("this needs clang 19 to 23: install it, or name it in CLANG"))?;
    let node = std::env::var_os("HEMI_NODE").unwrap_or("node".into());
    let folder = tempfile::tempdir()
        .map_err(|error| Error::new(format!("cannot make a temporary folder: {error}")))?;
    let path = |name: &str| folder.path().join(name);
    write(&path("race.mjs"), include_str!("race.mjs"))?;
    let mut table = format!(
        "Node {}, against clang {version} -O3 -msimd128. Nanoseconds of CPU time in the best of {rounds} rounds.\n\n{:24}{:>12}{:>12}{:>10}\n",
        run(Command::new(&node).arg("--version"))?.trim(),
        "kernel",
        "hemi",
        "clang",
        "vs clang"
    );
    let mut gains = Vec::new();
    for suite in suites {
        let source =
            suite.c_source.as_ref().ok_or_else(|| Error::at(&suite.name, 0, 0, "this needs a C file"))?;
        write(&path("kernels.c"), source)?;
        let compile = |options: &[&str]| {
            run(Command::new(&clang).current_dir(&folder).args(CLANG_FLAGS).args(options).arg("kernels.c"))
        };
        compile(&["-c", "-o", "clang.o"])?;
        let module = Module::parse_llvm(
            &suite.name,
            &compile(&["-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm", "-o", "-"])?,
        )?;
        let mut compiler = Compiler::new(Target::of(&module)?, Options::default());
        write(&path("hemi.o"), compiler.object(module.clone())?)?;
        link(folder.path(), "hemi")?;
        link(folder.path(), "clang")?;

        let calls = suite.calls.iter().map(|call| Call::parse(&module, call)).collect::<Result<Vec<_>>>()?;
        check(&module, &calls, &mut compiler)?;
        write(
            &path("calls.json"),
            json!(calls.iter().map(describe).collect::<Result<Vec<_>>>()?).to_string(),
        )?;
        // Only the optimizing tier is timed.
        let times = run(Command::new(&node).current_dir(&folder).args([
            "--no-liftoff",
            "--no-warnings",
            "race.mjs",
            &rounds.to_string(),
        ]))?;
        let times: Vec<[f64; 2]> = serde_json::from_str(&times)
            .map_err(|error| Error::new(format!("cannot read Node's times: {error}")))?;
        for (call, [own, peer]) in calls.iter().zip(times) {
            _ = writeln!(table, "{:24}{own:12.0}{peer:12.0}{:10.2}", call.function(), peer / own);
            gains.push((peer / own).min(LARGEST_GAIN).ln());
        }
    }
    let mean = (gains.iter().sum::<f64>() / gains.len() as f64).exp();
    Ok(format!("{table}{:48}{mean:10.2}\n", "geometric mean"))
}

fn link(folder: &Path, name: &str) -> Result<()> {
    let linkers =
        (19..=23).rev().map(|version| format!("wasm-ld-{version}").into()).chain(["wasm-ld".into()]);
    let (linker, _) = peers::find(linkers).ok_or_else(|| Error::new("this needs wasm-ld"))?;
    let options = ["--no-entry", "--export-all", "-L/usr/lib/wasm32-wasi", "-lc", "-o"];
    run(Command::new(linker)
        .current_dir(folder)
        .arg(format!("{name}.o"))
        .args(options)
        .arg(format!("{name}.wasm")))
    .map(drop)
}

fn check(module: &Module, calls: &[Call], compiler: &mut Compiler) -> Result<()> {
    let outcomes = Executor::new(compiler.target())?.run(compiler, module.clone(), calls)?;
    for (call, outcome) in calls.iter().zip(outcomes) {
        let reference = Interpreter::new(module)?.run(call)?;
        let checked = if module.is_strict(call.function()) {
            reference.check_same(&outcome)
        } else {
            reference.check_near(&outcome)
        };
        checked.map_err(|error| Error::new(format!("{} is wrong: {error}", call.function())))?;
    }
    Ok(())
}

/// A call as `race.mjs` takes it: an argument is a number, or the bytes of an array.
fn describe(call: &Call) -> Result<serde_json::Value> {
    let argument = |argument: &Argument| match argument {
        Argument::Value(value) if value.ty() == hemi::Type::I32 => Ok(json!(value.int(0) as i32)),
        Argument::Array(contents) => Ok(json!(contents.as_bytes())),
        _ => Err(Error::new("only 32-bit integers and arrays can be passed")),
    };
    Ok(
        json!({ "name": call.function(), "args": call.arguments().iter().map(argument).collect::<Result<Vec<_>>>()? }),
    )
}
