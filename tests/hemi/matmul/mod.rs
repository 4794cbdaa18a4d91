//! Random matrix products, as the operation and as loops in C, give the interpreter's bits on every target.

mod nests;
mod operation;
mod tensor;

use std::ops::Range;

use fastrand::Rng;
use hemi::{Call, Compiler, Executor, Interpreter, Level, Module, Options, Outcome, Target};

/// `HEMI_SEEDS=7..8` picks the cases.
fn seeds(usual: u64) -> Range<u64> {
    let full = if std::env::var_os("HEMI_FULL").is_some() { 20 * usual } else { usual };
    let parse = |text: String| {
        text.split_once("..").and_then(|(low, high)| Some(low.parse().ok()?..high.parse().ok()?))
    };
    std::env::var("HEMI_SEEDS").ok().and_then(parse).unwrap_or(0..full)
}

/// Sizes `[m, n, k]`: from 0 up, and with one that passes the end of a block.
fn some_sizes(random: &mut Rng) -> Vec<[usize; 3]> {
    let mut sizes = vec![[0; 3].map(|_| random.usize(0..4)), [0; 3].map(|_| random.usize(0..14))];
    sizes.push([random.usize(1..10), random.usize(1..70), random.usize(1..10)]);
    sizes.push([random.usize(33..45), random.usize(1..30), random.usize(1..4)]);
    let (mut long, axis) = ([0; 3].map(|_| random.usize(1..4)), random.usize(..3));
    long[axis] = if random.u8(..4) == 0 { random.usize(1020..1100) } else { random.usize(90..300) };
    sizes.push(long);
    sizes
}

/// The host with and without its features, and the emulated machines. Those are slow, so in a short run they take turns.
fn targets(turn: usize) -> Vec<Target> {
    let mut emulated: Vec<Target> = crate::foreign_linux().map(|row| row.target()).collect();
    if !crate::foreign::is_full() && !emulated.is_empty() {
        emulated = vec![emulated.swap_remove(turn % emulated.len())];
    }
    [Target::host(), Target::new("x86_64-linux-gnu").unwrap()].into_iter().chain(emulated).collect()
}

/// Checks calls of a module, as it is written, against its compiled code.
fn check(module: &Module, calls: &[String], targets: &[Target], level: Level, story: &str) {
    let parsed: Vec<Call> = calls
        .iter()
        .map(|call| Call::parse(module, call).unwrap_or_else(|error| panic!("{call}: {error}")))
        .collect();
    let interpret =
        |call| Interpreter::new(module).unwrap().run(call).unwrap_or_else(|fault| panic!("{fault}\n{story}"));
    let expected: Vec<Outcome> = parsed.iter().map(interpret).collect();
    for target in targets {
        let place = format!("{} at {level:?}\n{story}", target.model().name());
        let mut compiler = Compiler::new(target.clone(), Options::default().level(level).verify_each(true));
        let outcomes =
            Executor::new(target).and_then(|executor| executor.run(&mut compiler, module.clone(), &parsed));
        for ((call, expected), found) in
            calls.iter().zip(&expected).zip(outcomes.unwrap_or_else(|error| panic!("{error} on {place}")))
        {
            expected.check_same(&found).unwrap_or_else(|error| panic!("{call}: {error} on {place}"));
        }
    }
}
