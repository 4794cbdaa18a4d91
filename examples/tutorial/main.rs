//! A small array language over f16, from its parser to the JIT and an executable. `docs/tutorial.md`
//! walks through it.
//!
//! `cargo run --example tutorial -- PROGRAM [EXECUTABLE]`

mod generate;
mod parser;

use std::cell::RefCell;
use std::error::Error;
use std::fmt::Write;
use std::path::Path;
use std::process::{Command, ExitCode};

use hemi::{Compiler, Module, Options, Target};

thread_local! {
    static OUTPUT: RefCell<String> = const { RefCell::new(String::new()) };
}

extern "C" fn show(number: f64, is_last: bool) {
    OUTPUT.with_borrow_mut(|output| _ = write!(output, "{number:.4}{}", if is_last { '\n' } else { ' ' }));
}

/// Runs the program in this process, and returns what it printed.
#[expect(unsafe_code, reason = "it calls generated code")]
fn run(module: Module) -> hemi::Result<String> {
    let mut compiler = Compiler::new(Target::host(), Options::default());
    let jit = compiler.jit_with(module, |name| (name == "show").then_some(show as *const u8))?;
    // SAFETY: `generate` gave `main` this signature, and `jit` outlives the call.
    let main: extern "C" fn() -> i32 = unsafe { std::mem::transmute(jit.address("main")?) };
    main();
    Ok(OUTPUT.take())
}

fn build(mut module: Module, executable: &Path) -> Result<(), Box<dyn Error>> {
    generate::define_show(&mut module)?;
    let target = Target::host().with_cpu("generic")?;
    let object = tempfile::Builder::new().suffix(".o").tempfile()?;
    std::fs::write(&object, Compiler::new(target, Options::default()).object(module)?)?;
    let linked = Command::new("cc").arg(object.path()).arg("-o").arg(executable).status()?;
    if linked.success() { Ok(()) } else { Err("the linker failed".into()) }
}

fn start(arguments: &[String]) -> Result<(), Box<dyn Error>> {
    let ([program] | [program, _]) = arguments else {
        return Err("usage: tutorial PROGRAM [EXECUTABLE]".into());
    };
    let source = std::fs::read_to_string(program).map_err(|error| format!("{program}: {error}"))?;
    let module = generate::generate(program, &source)?;
    match arguments.get(1) {
        Some(executable) => build(module, Path::new(executable))?,
        None => print!("{}", run(module)?),
    }
    Ok(())
}

fn main() -> ExitCode {
    let outcome = start(&std::env::args().skip(1).collect::<Vec<_>>());
    outcome.inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEMO: &str = include_str!("demo.arr");
    const PRINTED: &str = "0.2307 0.3076 0.9229\n2047.0000 2048.0000\n5000.0000\n";

    #[test]
    fn the_demo_prints_the_same_in_the_jit_and_as_an_executable() {
        let module = generate::generate("demo.arr", DEMO).unwrap();
        assert_eq!(run(module.clone()).unwrap(), PRINTED);
        let folder = tempfile::tempdir().unwrap();
        let executable = folder.path().join("demo");
        build(module, &executable).unwrap();
        assert_eq!(String::from_utf8(Command::new(executable).output().unwrap().stdout).unwrap(), PRINTED);
    }

    #[test]
    fn its_loops_are_vectorized() {
        let mut compiler = Compiler::new(Target::host(), Options::default().remarks(true));
        compiler.optimize(generate::generate("demo.arr", DEMO).unwrap()).unwrap();
        let remarks = compiler.take_report().remarks;
        let vectorized = remarks.iter().filter(|remark| remark.message.starts_with("vectorized the loop"));
        assert_eq!(vectorized.map(|remark| remark.line).collect::<Vec<_>>(), [9, 10]);
    }

    #[test]
    fn mistakes_name_their_line() {
        let error = |source| generate::generate("a.arr", source).err().unwrap().to_string();
        assert_eq!(error("x = 1\nprint y"), "a.arr:2: `y` has no value");
        assert_eq!(
            error("print [1, 2] + range(3)"),
            "a.arr:1: `+` has 2 elements on its left and 3 on its right"
        );
        assert_eq!(error("print (1"), "a.arr:1: expected `)`, found the end of the line");
    }

    #[test]
    fn the_tutorial_quotes_this_code() {
        let squeeze = |text: &str| text.split_whitespace().collect::<String>();
        let code = squeeze(
            &[include_str!("parser.rs"), include_str!("generate.rs"), include_str!("main.rs"), DEMO].concat(),
        );
        let blocks = include_str!("../../docs/tutorial.md").split("```").skip(1).step_by(2);
        let quotes: Vec<&str> =
            blocks.filter_map(|block| block.strip_prefix("rust").or(block.strip_prefix("python"))).collect();
        assert!(quotes.len() > 5);
        quotes
            .into_iter()
            .for_each(|quote| assert!(code.contains(&squeeze(quote)), "the code has no such lines:{quote}"));
    }
}
