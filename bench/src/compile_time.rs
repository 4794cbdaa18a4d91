//! `uarch-bench compile`: how long compiling takes, by level and pass, beside Cranelift.

use std::fmt::Write;
use std::time::{Duration, Instant};

use hemi::{Compiler, Level, Module, Options, Result, Target};

const LEVELS: [Level; 3] = [Level::O0, Level::O1, Level::O2];

/// For each row, the least time over the rounds at each level.
#[derive(Default)]
struct Table(Vec<(&'static str, [Option<Duration>; LEVELS.len()])>);

impl Table {
    fn note(&mut self, name: &'static str, level: usize, time: Duration) {
        let row = self.0.iter().position(|row| row.0 == name).unwrap_or(self.0.len());
        if row == self.0.len() {
            self.0.push((name, Default::default()));
        }
        let cell = &mut self.0[row].1[level];
        *cell = Some(cell.map_or(time, |least| least.min(time)));
    }
}

/// `-O1`, with none of the optional passes but these.
fn only(passes: &[&str]) -> Result<Options> {
    let mut others = hemi::passes().filter(|pass| pass.level == Level::O1 && !passes.contains(&pass.name));
    others.try_fold(Options::default().level(Level::O1), |options, pass| options.disable_pass(pass.name))
}

/// Where both compilers start: Cranelift neither promotes stack slots nor inlines.
pub fn in_plain_ssa(module: Module) -> Result<Module> {
    Compiler::new(Target::host(), only(&["promote", "inline", "dead-code"])?).optimize(module)
}

/// Cranelift's code, which hemi only legalizes for it. Above `-O0` its level is `speed`.
#[cfg(feature = "cranelift")]
pub fn with_cranelift(module: Module, level: Level) -> Result<hemi::cranelift::Jit> {
    hemi::cranelift::Jit::new(module, &only(&[])?.level(level.min(Level::O1)))
}

/// Compiles the modules for this machine in each round, and gives a table of milliseconds.
pub fn measure(modules: &[Module], rounds: u32) -> Result<String> {
    let modules: &[Module] = &modules.iter().cloned().map(in_plain_ssa).collect::<Result<Vec<_>>>()?;
    let (mut totals, mut passes) = (Table::default(), Table::default());
    for _ in 0..rounds {
        for (column, level) in LEVELS.into_iter().enumerate() {
            let options = Options::default().level(level);
            let compile = |options: Options| {
                let (mut compiler, modules) = (Compiler::new(Target::host(), options), modules.to_vec());
                let start = Instant::now();
                modules.into_iter().try_for_each(|module| compiler.object(module).map(drop))?;
                Ok::<_, hemi::Error>((start.elapsed(), compiler.take_report()))
            };
            // Timing the passes takes time too, so the total comes from a run without it.
            totals.note("hemi, in all", column, compile(options.clone())?.0);
            for (pass, time) in compile(options.clone().time_passes(true))?.1.times {
                passes.note(pass, column, time);
            }
        }
        #[cfg(feature = "cranelift")]
        for column in 0..LEVELS.len() {
            let time = |module: &Module| Ok(with_cranelift(module.clone(), LEVELS[column])?.compile_time());
            totals.note("Cranelift", column, modules.iter().map(time).sum::<Result<_>>()?);
        }
    }
    let mut text = format!("{:26}{:>10}{:>10}{:>10}\n", "milliseconds", "-O0", "-O1", "-O2");
    for (name, times) in passes.0.into_iter().chain(totals.0) {
        let cell = |time: Option<Duration>| {
            time.map_or(" ".repeat(10), |time| format!("{:10.2}", time.as_secs_f64() * 1e3))
        };
        _ = writeln!(text, "{}", format!("{name:26}{}", times.map(cell).concat()).trim_end());
    }
    if cfg!(not(feature = "cranelift")) {
        text += "Build with `--features cranelift` to race Cranelift.\n";
    }
    Ok(text)
}
