//! Measures cycles: by the CPU's counter where Linux offers it, and else by the wall clock.
//!
//! Without a counter, a chain of additions follows each turn. They take one cycle each on every CPU, and so show
//! the clock rate of that turn, which wide vectors may have lowered. Contestants take turns within a round, so that they
//! meet the same conditions. Noise only adds time, so a contestant's cycles are those of its best round. Two
//! contestants are compared round by round, since their best rounds may have met different conditions.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::{Duration, Instant};

use hemi::{Compiler, Jit, Level, Module, Options, Result, Target};

/// How long one turn should last: far above the clock's step, and short enough to dodge interruptions.
const TURN: Duration = Duration::from_micros(100);
/// After so long, three rounds are enough.
const PATIENCE: Duration = Duration::from_secs(3);
const CHAIN_LENGTH: usize = 100;
const CHAIN_TRIPS: u64 = 300;

/// The cycles of one repetition.
#[derive(Clone, serde::Serialize)]
pub struct Measurement {
    /// In the best round.
    pub cycles: f64,
    /// By what share the median round was slower.
    pub spread: f64,
    #[serde(skip)]
    rounds: Vec<f64>,
}

impl Measurement {
    /// Its time over that of another in the same race: the median of the rounds' ratios.
    pub fn over(&self, other: &Measurement) -> f64 {
        let mut ratios: Vec<f64> =
            self.rounds.iter().zip(&other.rounds).map(|(own, other)| own / other).collect();
        ratios.sort_by(f64::total_cmp);
        ratios[ratios.len() / 2]
    }
}

pub struct Clock {
    counter: Option<Counter>,
    additions: Jit,
}

impl Clock {
    pub fn new() -> Result<Clock> {
        let chain: String =
            (0..CHAIN_LENGTH).map(|step| format!("%x{} = add %x{step}, %n\n", step + 1)).collect();
        let source = format!(
            "func @additions(%n: i64) -> i64 {{\njump loop(%n, %n)\nloop(%i: i64, %x0: i64):\n{chain}%left = sub %i, 1\n\
             %more = icmp sgt %left, 0\nbranch %more, loop(%left, %x{CHAIN_LENGTH}), done\ndone:\nreturn %x{CHAIN_LENGTH}\n}}"
        );
        let additions = Compiler::new(Target::host(), Options::default().level(Level::O0))
            .jit(Module::parse("clock", &source)?)?;
        Ok(Clock { counter: Counter::open(), additions })
    }

    pub fn description(&self) -> &'static str {
        match self.counter {
            Some(_) => "the CPU's performance counter",
            None => "the wall clock, scaled by the measured clock rate",
        }
    }

    /// Counter ticks, or else seconds.
    fn ticks(&mut self, work: impl FnOnce()) -> f64 {
        let before = self.counter.as_mut().map(Counter::read);
        let start = Instant::now();
        work();
        let seconds = start.elapsed().as_secs_f64();
        before
            .zip(self.counter.as_mut())
            .map_or(seconds, |(before, counter)| counter.read().wrapping_sub(before) as f64)
    }

    /// Measures contestants, each of which repeats its work as often as it is told. It is told the round first.
    pub fn race(&mut self, contestants: &[impl Fn(u32, u64)], rounds: u32) -> Result<Vec<Measurement>> {
        #[expect(unsafe_code, reason = "it runs generated code")]
        // SAFETY: this is the signature that `new` gave it, and the clock keeps it loaded.
        let additions: extern "C" fn(u64) -> u64 =
            unsafe { std::mem::transmute(self.additions.address("additions")?) };
        let counts: Vec<u64> = contestants.iter().map(repetitions_in_a_turn).collect();
        let mut samples = vec![Vec::new(); contestants.len()];
        // For each contestant, the ticks of a cycle.
        let mut cycles = vec![if self.counter.is_some() { 1.0 } else { f64::INFINITY }; contestants.len()];
        let start = Instant::now();
        let mut order: Vec<usize> = (0..contestants.len()).collect();
        for round in (0..rounds).take_while(|&round| round < 3 || start.elapsed() < PATIENCE) {
            // A long scalar turn slows the vector code after it for a millisecond, so no turn has a fixed predecessor.
            order.sort_by_cached_key(|&index| {
                BuildHasherDefault::<DefaultHasher>::default().hash_one((round, index))
            });
            for &index in &order {
                let (contestant, count) = (&contestants[index], counts[index]);
                // The turn before has had the caches and the predictors.
                contestant(round, count.div_ceil(4));
                samples[index].push(self.ticks(|| contestant(round, count)) / count as f64);
                if self.counter.is_none() {
                    let chain = self.ticks(|| _ = additions(CHAIN_TRIPS));
                    cycles[index] = cycles[index].min(chain / (CHAIN_TRIPS as f64 * CHAIN_LENGTH as f64));
                }
            }
        }
        let summarize = |(rounds, cycle): (Vec<f64>, f64)| {
            let mut samples = rounds.clone();
            samples.sort_by(f64::total_cmp);
            Measurement {
                cycles: samples[0] / cycle,
                spread: samples[samples.len() / 2] / samples[0] - 1.0,
                rounds,
            }
        };
        Ok(samples.into_iter().zip(cycles).map(summarize).collect())
    }
}

/// It also warms the caches and the branch predictor.
fn repetitions_in_a_turn(contestant: &impl Fn(u32, u64)) -> u64 {
    let time = |count| {
        let start = Instant::now();
        contestant(0, count);
        start.elapsed()
    };
    // A turn that seems long enough may only have been interrupted, so it gets a second try.
    (0..40).map(|power| 1 << power).find(|&count| time(count) >= TURN && time(count) >= TURN).unwrap_or(1)
}

#[cfg(target_os = "linux")]
struct Counter(perf_event::Counter);

#[cfg(target_os = "linux")]
impl Counter {
    /// Some virtual machines offer a counter that stands still.
    fn open() -> Option<Counter> {
        let mut counter =
            Counter(perf_event::Builder::new().kind(perf_event::events::Hardware::CPU_CYCLES).build().ok()?);
        counter.0.enable().ok()?;
        (counter.read() != counter.read()).then_some(counter)
    }

    fn read(&mut self) -> u64 {
        self.0.read().unwrap_or_default()
    }
}

#[cfg(not(target_os = "linux"))]
enum Counter {}

#[cfg(not(target_os = "linux"))]
impl Counter {
    fn open() -> Option<Counter> {
        None
    }

    fn read(&mut self) -> u64 {
        match *self {}
    }
}
