//! The options that every way of compiling takes.

use std::fmt::Write;
use std::io::Read;
use std::num::NonZeroUsize;
use std::path::Path;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use hemi::microarch::Model;
use hemi::{
    Accumulation, Compiler, Error, FloatKind, FpContract, Level, Module, Options, RemarkKind, Report,
    SimulationMode, Target,
};

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Compilation", args_override_self = true)]
pub struct Settings {
    /// The target's triple [default: the input's, else this machine's]
    #[arg(long, value_name = "TRIPLE")]
    pub target: Option<String>,
    /// native, generic, a name from `hemi cpus`, or a model file
    #[arg(long)]
    pub cpu: Option<String>,
    /// Features to switch on and off, such as +avx2,-f16c
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    pub features: Vec<String>,
    /// 0: no passes; 1: the scalar passes; 2 or 3: all [default: 2]
    #[arg(short = 'O', value_name = "LEVEL", value_parser = clap::value_parser!(u8).range(0..=3))]
    pub level: Option<u8>,
    /// Keep source locations: as line tables for debuggers, or in IR output
    #[arg(short = 'g')]
    pub debug_info: bool,
    /// Where a multiplication and an addition may fuse [default: on]
    #[arg(long, value_name = "WHERE")]
    pub fp_contract: Option<Contraction>,
    /// Give every float operation all permissions, as the flag `fast` does
    #[arg(long)]
    pub fast_math: bool,
    /// Round f32 arithmetic as if it were in f16, bf16, e4m3, e5m2 or e2m1. Sums stay in f32, unless
    /// `:full` follows
    #[arg(long, value_name = "FORMAT[:storage|:full]", value_parser = parse_simulation)]
    pub simulate: Option<(FloatKind, SimulationMode)>,
    /// Keep sums of narrow floats safe: in f32, or `scaled` by 2^-POWER before squaring [default POWER: 2]
    #[arg(long, value_name = "f32|scaled[:POWER]", value_parser = parse_accumulation)]
    pub accumulate: Option<Accumulation>,
    /// Leave passes out; `hemi passes` lists them
    #[arg(long, value_name = "PASS", value_delimiter = ',')]
    pub disable_pass: Vec<String>,
    /// Run passes that the CPU's model leaves off
    #[arg(long, value_name = "PASS", value_delimiter = ',')]
    pub enable_pass: Vec<String>,
    /// Say what each pass did or declined, and why
    #[arg(long, value_name = "FORMAT", num_args = 0..=1, require_equals = true, default_missing_value = "text")]
    pub remarks: Option<RemarkFormat>,
    /// Print each function after a pass, or after `all`
    #[arg(long, value_name = "PASS", value_delimiter = ',')]
    pub print_after: Vec<String>,
    /// Print only these functions
    #[arg(long, value_name = "FUNCTION")]
    pub print_only: Vec<String>,
    /// Print the time that each pass took
    #[arg(long)]
    pub time_passes: bool,
    /// Verify the IR after every pass
    #[arg(long)]
    pub verify_each: bool,
    /// Compile functions on so many threads
    #[arg(short = 'j', value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Contraction {
    /// Nowhere
    Off,
    /// Where the IR allows it
    On,
    /// Everywhere
    Fast,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum RemarkFormat {
    Text,
    /// One object on each line
    Json,
}

fn parse_simulation(text: &str) -> Result<(FloatKind, SimulationMode), String> {
    let (name, mode) = match text.split_once(':') {
        None => (text, SimulationMode::Storage),
        Some((name, "storage")) => (name, SimulationMode::Storage),
        Some((name, "full")) => (name, SimulationMode::Full),
        Some(_) => return Err("the modes are storage and full".into()),
    };
    let narrow = || FloatKind::ALL.iter().copied().filter(|kind| kind.bits() < FloatKind::F32.bits());
    let names = || narrow().map(FloatKind::name).collect::<Vec<_>>().join(", ");
    Ok((
        narrow().find(|kind| kind.name() == name).ok_or_else(|| format!("the formats are {}", names()))?,
        mode,
    ))
}

fn parse_accumulation(text: &str) -> Result<Accumulation, String> {
    let rule = match text {
        "f32" => Some(Accumulation::F32),
        "scaled" => Some(Accumulation::Scaled(2)),
        _ => text.strip_prefix("scaled:").and_then(|power| power.parse().ok()).map(Accumulation::Scaled),
    };
    let rule = rule.ok_or("the rules are f32, scaled and scaled:POWER")?;
    Options::default().accumulation(rule).map(|_| rule).map_err(|error| error.message)
}

/// A module, and how long it took to read.
pub struct Input {
    pub module: Module,
    pub time: Duration,
}

impl Input {
    /// Reads a file, or IR text from standard input for `-`.
    pub fn read(path: &Path) -> hemi::Result<Input> {
        let start = Instant::now();
        let module = if path == Path::new("-") {
            let mut bytes = Vec::new();
            // This is enough for the module to refuse it as too large.
            let read = std::io::stdin().take((1 << 30) + 1).read_to_end(&mut bytes);
            read.map_err(|error| Error::new(format!("cannot read standard input: {error}")))?;
            Module::from_bytes(if bytes.starts_with(b"; ModuleID") { "stdin.ll" } else { "stdin" }, &bytes)?
        } else {
            Module::read(path)?
        };
        Ok(Input { module, time: start.elapsed() })
    }
}

impl Settings {
    pub fn compiler(&self, module: &Module) -> hemi::Result<Compiler> {
        Ok(Compiler::new(self.target(module)?, self.options()?))
    }

    /// Without `--target`, a `--cpu` of any architecture brings its own.
    pub fn target(&self, module: &Module) -> hemi::Result<Target> {
        let target = match (&self.target, self.cpu.as_deref()) {
            (Some(triple), Some(cpu)) => Target::new(triple)?.with_cpu(cpu)?,
            (Some(triple), None) => Target::new(triple)?.with_cpu_of(module),
            (None, Some("generic")) => Target::of(module)?.with_cpu("generic")?,
            (None, Some(cpu)) => Model::find(cpu)?.into(),
            (None, None) => Target::of(module)?,
        };
        self.features.iter().try_fold(target, |target, list| target.with_features(list))
    }

    pub fn options(&self) -> hemi::Result<Options> {
        let mut options = Options::default()
            .debug_info(self.debug_info)
            .level(match self.level {
                Some(0) => Level::O0,
                Some(1) => Level::O1,
                _ => Level::O2,
            })
            .fp_contract(match self.fp_contract {
                Some(Contraction::Off) => FpContract::Off,
                Some(Contraction::Fast) => FpContract::Fast,
                _ => FpContract::On,
            })
            .fast_math(self.fast_math)
            .threads(self.jobs.unwrap_or(NonZeroUsize::MIN))
            .remarks(self.remarks.is_some())
            .time_passes(self.time_passes)
            .verify_each(self.verify_each);
        options = self
            .simulate
            .into_iter()
            .try_fold(options, |options, (format, mode)| options.simulate(format, mode))?;
        options = options.accumulation(self.accumulate.unwrap_or_default())?;
        options = self.disable_pass.iter().try_fold(options, |options, pass| options.disable_pass(pass))?;
        options = self.enable_pass.iter().try_fold(options, |options, pass| options.enable_pass(pass))?;
        options = self.print_only.iter().fold(options, |options, function| options.print_only(function));
        self.print_after.iter().try_fold(options, |options, pass| options.print_after(pass))
    }

    /// The dumps, remarks and times, as they go to standard error.
    pub fn show(&self, report: Report, reading: Duration) -> String {
        let mut text = String::new();
        for dump in &report.dumps {
            _ = writeln!(text, "{dump}");
        }
        for remark in &report.remarks {
            _ = match self.remarks {
                Some(RemarkFormat::Json) => writeln!(text, "{}", as_json(remark)),
                _ => writeln!(text, "{remark}"),
            };
        }
        if self.time_passes {
            let times: Vec<_> = [("read", reading)].into_iter().chain(report.times).collect();
            let total: Duration = times.iter().map(|(_, time)| time).sum();
            for (pass, time) in times.into_iter().chain([("total", total)]) {
                _ = writeln!(
                    text,
                    "{pass:20}{:10.3} ms{:6.1}%",
                    time.as_secs_f64() * 1e3,
                    100.0 * time.div_duration_f64(total)
                );
            }
        }
        text
    }
}

fn as_json(remark: &hemi::Remark) -> serde_json::Value {
    let kind = match remark.kind {
        RemarkKind::Applied => "applied",
        RemarkKind::Declined => "declined",
        _ => "warning",
    };
    serde_json::json!({
        "pass": remark.pass, "kind": kind, "function": remark.function, "file": remark.file,
        "line": remark.line, "column": remark.column, "message": remark.message,
    })
}
