//! Works on a module's functions a few at a time, from any number of threads, with the same outcome.
//!
//! The compiler's own code outgrows the processor's caches and branch tables, and a small function is gone
//! before they are warm. So each step runs on a whole batch before the next step starts.

use std::sync::Mutex;

use hemi_ir::{Function, Module, Symbols};

use crate::{Options, Report};

/// A set of a batch's functions, with a bit for each.
pub(crate) type Members = u16;

/// A batch takes no further function beyond so many instructions, so that its data stays in the cache too.
const BATCH_INSTS: usize = 4096;

/// Calls `work` on each batch of functions, with a report for each function. Its results, and what it
/// reports, come in the module's order.
pub fn for_each_batch<T: Send>(
    module: &mut Module,
    options: &Options,
    report: &mut Report,
    work: impl Fn(&mut [Function], &Symbols, &mut [Report]) -> T + Sync,
) -> Vec<T> {
    let Module { functions, symbols, .. } = module;
    let threads = options.threads.map_or(1, usize::from).min(functions.len()).max(1);
    let most = (functions.len() / threads).min(Members::BITS as usize);
    let queue = Mutex::new(batches(functions, most).enumerate());
    let drain = || {
        let jobs = std::iter::from_fn(|| queue.lock().expect("taking a job cannot panic").next());
        let run = |(index, batch): (usize, &mut [Function])| {
            let mut reports: Vec<_> = batch.iter().map(|_| Report::default()).collect();
            (index, work(batch, symbols, &mut reports), reports)
        };
        jobs.map(run).collect::<Vec<_>>()
    };
    let mut done = if threads == 1 { drain() } else { on_threads(threads, drain) };
    done.sort_by_key(|&(index, ..)| index);
    let keep = |(_, result, reports): (usize, T, Vec<Report>)| {
        reports.into_iter().for_each(|own| report.append(own));
        result
    };
    done.into_iter().map(keep).collect()
}

/// Runs of up to `most` functions. A large function is a batch by itself.
fn batches(mut rest: &mut [Function], most: usize) -> impl Iterator<Item = &mut [Function]> {
    std::iter::from_fn(move || {
        let mut insts = 0;
        let fits = |func: &&Function| {
            insts += func.blocks().iter().map(|&block| func.insts(block).len()).sum::<usize>();
            insts <= BATCH_INSTS
        };
        let count = rest.iter().take(most).take_while(fits).count();
        rest.split_off_mut(..count.max(1))
    })
}

fn on_threads<T: Send>(threads: usize, drain: impl Fn() -> Vec<T> + Send + Copy) -> Vec<T> {
    std::thread::scope(|scope| {
        // A thread that cannot start only leaves more work to the others.
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, drain).ok();
        let helpers: Vec<_> = (1..threads).filter_map(spawn).collect();
        let mut done = drain();
        for helper in helpers {
            done.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        done
    })
}
