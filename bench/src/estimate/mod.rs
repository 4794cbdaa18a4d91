//! Compares hemi with clang on a CPU that is not at hand.
//!
//! Each compiler's code makes a kernel's call under qemu, which tells which paths it takes and how often.
//! `llvm-mca` then gives the cycles of each path as a loop of its own. No figure depends on qemu's speed.

mod mca;
mod trace;

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use hemi::{Argument, Call, Compiler, Error, Module, Options, Result, Target};

use crate::kernels::{Suite, function_of};
use crate::peers;
use crate::results::SPEED_UP_CAP;
use trace::Program;

/// `llvm-mca` takes every load to hit the first cache, which says nothing of larger arrays.
const MAX_ARRAY_BYTES: usize = 1 << 20;
/// What the C means: no `errno`, and `_Float16` rounded after each operation.
const LANGUAGE: [&str; 3] = ["-fno-math-errno", "-Xclang", "-ffloat16-excess-precision=none"];

/// A CPU, as the tools name it.
struct Machine<'a> {
    arch: &'a str,
    cpu: &'a str,
}

fn output_of(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.output().map_err(|error| Error::new(format!("cannot run {name}: {error}")))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(Error::new(format!("{name} failed: {}", String::from_utf8_lossy(&output.stderr)))),
    }
}

fn write(folder: &Path, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
    let path = folder.join(name);
    std::fs::write(&path, contents)
        .map_err(|error| Error::new(format!("cannot write a temporary file: {error}")))?;
    Ok(path)
}

/// C whose `main` makes the call that its argument numbers, between two calls of `trace::MARK`.
fn driver(folder: &Path, calls: &[Call]) -> Result<PathBuf> {
    let mut c = format!(
        "#include <stdlib.h>\n__attribute__((noinline)) void {}(void) {{ __asm__(\"\"); }}\n",
        trace::MARK
    );
    let mut cases = String::new();
    for (number, call) in calls.iter().enumerate() {
        let mut arguments = Vec::new();
        for (index, argument) in call.arguments().iter().enumerate() {
            let name = format!("array{number}_{index}");
            arguments.push(match argument {
                Argument::Value(value) => format!("{}L", value.bits(0) as i64),
                Argument::Array(contents) => {
                    let file = write(folder, &name, contents.as_bytes())?;
                    let data =
                        format!(".pushsection .data; .balign 64; {name}: .incbin {file:?}; .popsection");
                    _ = writeln!(c, "extern char {name}[]; __asm__({data:?});");
                    name
                }
                _ => return Err(Error::new("this kind of argument cannot be estimated")),
            });
        }
        _ = writeln!(c, "void {}();", call.function());
        _ = writeln!(
            cases,
            "case {number}: {}(); {}({}); break;",
            trace::MARK,
            call.function(),
            arguments.join(", ")
        );
    }
    _ = writeln!(
        c,
        "int main(int, char **); int main(int count, char **words) {{ switch (atoi(words[1])) {{ {cases} }}"
    );
    write(folder, "driver.c", format!("{c}{}(); return 0; }}\n", trace::MARK))
}

/// A program of the kernels from hemi, and one from clang.
fn build(
    folder: &Path,
    source: &str,
    calls: &[Call],
    target: &Target,
    machine: &Machine,
) -> Result<[Program; 2]> {
    let (clang, _) = peers::clang()
        .ok_or_else(|| Error::new("this needs clang 19 to 23: install it, or name it in CLANG"))?;
    let (source, driver) = (write(folder, "kernels.c", source)?, driver(folder, calls)?);
    let compile = |flags: &str, output: &Path| {
        let mut command = Command::new(&clang);
        command.args([format!("--target={}-linux-gnu", machine.arch), format!("-mcpu={}", machine.cpu)]);
        output_of(command.args(LANGUAGE).args(flags.split(' ')).arg("-o").args([output, &source]))
    };
    let ir = compile("-O2 -Xclang -disable-llvm-passes -S -emit-llvm", Path::new("-"))?;
    let object =
        Compiler::new(target.clone(), Options::default()).object(Module::parse_llvm("kernels.ll", &ir)?)?;
    let objects = [write(folder, "hemi.o", object)?, folder.join("clang.o")];
    compile("-O3 -c", &objects[1])?;
    let [ours, theirs] = objects.map(|object| {
        let program = object.with_extension("");
        let mut link = Command::new("clang-19");
        link.arg(format!("--target={}-linux-gnu", machine.arch)).args([
            "-w",
            "-O1",
            "-static",
            "-fuse-ld=lld",
            "-o",
        ]);
        // A kernel that calls a routine that the cross libraries lack is then left out alone.
        output_of(
            link.args([&program, &driver, &object]).args(["-lm", "-Wl,--unresolved-symbols=ignore-all"]),
        )?;
        Program::read(program)
    });
    Ok([ours?, theirs?])
}

/// The table for all calls of the suites that have C, on a CPU of aarch64 or riscv64.
pub fn table(suites: &[Suite], cpu: &str, features: &str) -> Result<String> {
    let on = |arch| {
        Some((Machine { arch, cpu }, Target::new(&format!("{arch}-linux-gnu")).ok()?.with_cpu(cpu).ok()?))
    };
    let (machine, target) = (on("aarch64").or_else(|| on("riscv64"))).ok_or_else(|| {
        Error::new(format!("`{cpu}` is no model of aarch64 or riscv64: `hemi cpus` lists them"))
    })?;
    let (target, version) = (target.with_features(features)?, peers::clang().unwrap_or_default().1);
    let mut text = format!(
        "llvm-mca's estimates for {cpu}, in cycles for each of a call's n elements. The peer is clang {version} -O3.\n\n"
    );
    _ = writeln!(text, "{:<22}{:>12} {:>12}{:>10}", "kernel", "hemi", "clang", "speed-up");
    let (mut speed_ups, mut left_out) = (Vec::new(), Vec::new());
    for (suite, source) in suites.iter().filter_map(|suite| Some((suite, suite.c_source.as_ref()?))) {
        let mut calls = Vec::new();
        for line in &suite.calls {
            let call = Call::parse(&suite.module, line)?;
            let bytes = |argument: &Argument| {
                if let Argument::Array(array) = argument { array.as_bytes().len() } else { 0 }
            };
            match call.arguments().iter().map(bytes).sum::<usize>() <= MAX_ARRAY_BYTES {
                true => calls.push(call),
                false => left_out.push(format!("{}: its arrays exceed the caches", function_of(line))),
            }
        }
        if calls.is_empty() {
            continue;
        }
        let folder =
            tempfile::tempdir().map_err(|error| Error::new(format!("cannot make a folder: {error}")))?;
        let programs = build(folder.path(), source, &calls, &target, &machine)?;
        for (number, call) in calls.iter().enumerate() {
            let elements =
                if let Some(Argument::Value(n)) = call.arguments().first() { n.bits(0) as f64 } else { 1.0 };
            let cycles = |program: &Program| {
                Ok::<_, Error>(
                    mca::cycles(folder.path(), &program.paths(number, &machine)?, &machine)? / elements,
                )
            };
            match cycles(&programs[0]).and_then(|ours| Ok((ours, cycles(&programs[1])?))) {
                Ok((ours, theirs)) => {
                    _ = writeln!(
                        text,
                        "{:<22}{ours:>12.3} {theirs:>12.3}{:>10.2}",
                        call.function(),
                        theirs / ours
                    );
                    speed_ups.push((theirs / ours).min(SPEED_UP_CAP));
                }
                Err(error) => left_out.push(format!("{}: {}", call.function(), error.message)),
            }
        }
    }
    if speed_ups.is_empty() {
        return Err(Error::new(format!("no kernel in C could be estimated\n{}", left_out.join("\n"))));
    }
    let mean = (speed_ups.iter().map(|ratio| ratio.ln()).sum::<f64>() / speed_ups.len() as f64).exp();
    _ = writeln!(text, "\ngeometric mean of {}, each {SPEED_UP_CAP} at most: {mean:.2}", speed_ups.len());
    left_out.iter().for_each(|note| _ = writeln!(text, "left out: {note}"));
    Ok(text)
}
