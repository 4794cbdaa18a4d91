//! Makes a file's calls at each level and on each CPU: on the optimized IR, which must agree with the reference, and on
//! the compiled code, which must match the optimized IR bit for bit.

use std::time::Duration;

use hemi::{Call, Compiler, Error, Executor, Module, Outcome, Result, Target};

use super::Progress;
use super::cases::{Case, Likeness};
use crate::settings::Settings;

pub fn run_everywhere(
    module: &Module,
    cases: &[Case<'_>],
    settings: &Settings,
    targets: &[(String, Target)],
    tell: &mut dyn FnMut(Progress<'_>),
) -> Result<()> {
    // Levels and CPUs often give the same IR, which need not be interpreted again.
    let mut interpreted: Vec<(String, Vec<Outcome>)> = Vec::new();
    if cases.iter().all(|case| !matches!(case.likeness, Likeness::Free)) {
        interpreted.push((module.to_string(), cases.iter().map(|case| case.reference.clone()).collect()));
    }
    for level in settings.level.map_or(0..=2, |level| level..=level) {
        for (cpu, target) in targets {
            let setup = format!("-O{level} for {cpu}");
            tell(Progress::Step(&format!("compiling at {setup}")));
            let mut compiler =
                Compiler::new(target.clone(), Settings { level: Some(level), ..settings.clone() }.options()?);
            let optimized = compiler.optimize(module.clone())?;
            eprint!("{}", settings.show(compiler.take_report(), Duration::ZERO));
            let text = optimized.to_string();
            let index = interpreted.iter().position(|(known, _)| *known == text).unwrap_or(interpreted.len());
            if index == interpreted.len() {
                let outcomes = cases.iter().map(|case| {
                    case.step(&format!("interpreted after {setup}"), tell, || {
                        case.check_optimized(&optimized)
                    })
                });
                interpreted.push((text, outcomes.collect::<Result<_>>()?));
            }
            let trial = Trial { module, cases, expected: &interpreted[index].1, setup: &setup };
            if target.check_runs_here().is_ok() {
                trial.run_here(&mut compiler, tell)?;
                continue;
            }
            match Executor::new(target) {
                Ok(executor) => trial.run_outside(&executor, &mut compiler, tell)?,
                Err(reason) => tell(Progress::Skipped(&reason.message)),
            }
        }
    }
    Ok(())
}

/// The calls at one level and on one CPU, with what the optimized IR gives for each.
#[derive(Clone, Copy)]
struct Trial<'a> {
    module: &'a Module,
    cases: &'a [Case<'a>],
    expected: &'a [Outcome],
    setup: &'a str,
}

impl Trial<'_> {
    fn run_outside(
        self,
        executor: &Executor,
        compiler: &mut Compiler,
        tell: &mut dyn FnMut(Progress<'_>),
    ) -> Result<()> {
        let Trial { module, cases, expected, setup } = self;
        tell(Progress::Step(&format!("running what was compiled at {setup}")));
        let calls: Vec<Call> = cases.iter().map(|case| case.call.clone()).collect();
        let outcomes =
            executor.run(compiler, module.clone(), &calls).map_err(|error| at_setup(setup, &error))?;
        cases.iter().zip(expected).zip(outcomes).try_for_each(|((case, expected), outcome)| {
            case.step(&format!("compiled at {setup}"), tell, || expected.check_same(&outcome))
        })
    }

    fn run_here(self, compiler: &mut Compiler, tell: &mut dyn FnMut(Progress<'_>)) -> Result<()> {
        let Trial { module, cases, expected, setup } = self;
        let mut jit = compiler.jit(module.clone()).map_err(|error| at_setup(setup, &error))?;
        for (index, (case, expected)) in cases.iter().zip(expected).enumerate() {
            if index > 0 && module.has_variables() {
                jit = compiler.jit(module.clone())?;
            }
            case.step(&format!("compiled at {setup}"), tell, || {
                #[expect(unsafe_code, reason = "it runs generated code")]
                // SAFETY: the interpreter has made the same call without a fault.
                let outcome = unsafe { jit.run(&case.call)? };
                expected.check_same(&outcome)
            })?;
        }
        Ok(())
    }
}

fn at_setup(setup: &str, error: &Error) -> Error {
    Error::at(&error.file, error.line, error.column, format!("at {setup}: {}", error.message))
}
