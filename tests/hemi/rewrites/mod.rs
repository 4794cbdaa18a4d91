//! Small programs that sit on the edges of the optimizer's conditions. Each keeps its results through the passes,
//! and opens no bit that was known: a flag that a pass keeps wrongly shows at once, without a later pass that uses it.

mod chains;
mod counters;
mod lanes;
mod memory;

use hemi_ir::interp::{Datum, Fault, Interpreter, Lane};
use hemi_ir::{Align, Module, Type, text, verify};
use hemi_microarch::Model;
use hemi_opt::{FpContract, Level, Options, Report};

/// So many in a usual run, and twenty times that in a full one.
fn rounds(usual: usize) -> usize {
    if crate::foreign::is_full() { 20 * usual } else { usual }
}

/// A module as it was written, and after the passes.
struct Versions([Module; 2]);

impl Versions {
    fn new(source: &str, cpu: &str, level: Level) -> Versions {
        let written =
            text::parse("written", source).and_then(|module| verify::module(&module).map(|()| module));
        let written = written.unwrap_or_else(|error| panic!("{error}\n{source}"));
        let (mut optimized, model) = (written.clone(), Model::named(cpu).unwrap());
        let (options, report) =
            (Options { level, contract: FpContract::Off, ..Options::default() }, &mut Report::default());
        hemi_opt::optimize(&mut optimized, &model, &options, report);
        for func in &mut optimized.functions {
            hemi_opt::lower(func, &optimized.symbols, &model, &options, report);
        }
        verify::module(&optimized).unwrap_or_else(|error| panic!("{error}\n{source}"));
        Versions([written, optimized])
    }

    /// Calls `@f` with a buffer and these arguments, and says whether the call has a meaning as written.
    fn check(&self, buffer: &[u8], args: impl Fn(u64) -> Vec<Datum>) -> bool {
        let run = |module| -> Result<Vec<Datum>, Fault> {
            let mut interpreter = interpreter(module);
            let address = interpreter.memory.allocate(buffer.len() as u64, Align::new(64).unwrap())?;
            interpreter.memory.write(address, buffer)?;
            let mut outcome = interpreter.call("f", &args(address))?;
            outcome.push(interpreter.memory.load(Type::I8.with_lanes(buffer.len()), address)?);
            Ok(outcome)
        };
        let Ok(expected) = run(&self.0[0]) else { return false };
        let found = run(&self.0[1]).map_err(|fault| fault.to_string());
        if !found.as_ref().is_ok_and(|found| expected.iter().zip(found).all(|(a, b)| is_kept(a, b))) {
            let [written, optimized] = self.0.each_ref().map(text::print);
            let shown =
                |outcome: &[Datum]| outcome.iter().map(Datum::to_string).collect::<Vec<_>>().join("; ");
            let (args, found) = (shown(&args(0)), found.map(|found| shown(&found)));
            panic!("@f({args}) gives\n{found:?}, not\n{}\n{written}\n{optimized}", shown(&expected));
        }
        true
    }
}

fn interpreter(module: &Module) -> Interpreter<'_> {
    let mut interpreter = Interpreter::new(module).unwrap();
    interpreter.allow_open_results = true;
    interpreter
}

fn is_kept(expected: &Datum, found: &Datum) -> bool {
    let ty = expected.ty();
    let stays_known = |(a, b): (&Lane, &Lane)| b.open & !a.open & ty.lane_ones() == 0;
    expected.admits(found) && expected.lanes().iter().zip(found.lanes()).all(stays_known)
}
