//! Works on a module's functions from several threads, with the same outcome as from one.

use std::sync::Mutex;

use hemi_ir::{Function, Module, Symbols};

use crate::{Options, Report};

/// Calls `work` on every function. Its results, and what it reports, come in the module's order.
pub fn for_each_function<T: Send>(
    module: &mut Module,
    options: &Options,
    report: &mut Report,
    work: impl Fn(&mut Function, &Symbols, &mut Report) -> T + Sync,
) -> Vec<T> {
    let Module { functions, symbols, .. } = module;
    let threads = options.threads.map_or(1, usize::from).min(functions.len());
    if threads < 2 {
        return functions.iter_mut().map(|func| work(func, symbols, report)).collect();
    }
    let queue = Mutex::new(functions.iter_mut().enumerate());
    let drain = || {
        let jobs = std::iter::from_fn(|| queue.lock().expect("taking a job cannot panic").next());
        let run = |(index, func)| {
            let mut report = Report::default();
            (index, work(func, symbols, &mut report), report)
        };
        jobs.map(run).collect::<Vec<_>>()
    };
    let mut done = std::thread::scope(|scope| {
        // A thread that cannot start only leaves more work to the others.
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, drain).ok();
        let helpers: Vec<_> = (1..threads).filter_map(spawn).collect();
        let mut done = drain();
        for helper in helpers {
            done.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        done
    });
    done.sort_by_key(|&(index, ..)| index);
    let keep = |(_, result, own)| {
        report.append(own);
        result
    };
    done.into_iter().map(keep).collect()
}
