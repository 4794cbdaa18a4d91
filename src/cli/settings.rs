//! The options that every way of compiling takes.

use std::num::NonZeroUsize;

use clap::ValueEnum;
use hemi::microarch::Model;
use hemi::{
    Accumulation, Compiler, Error, FloatKind, FpContract, Level, Module, Options, SimulationMode, Target,
};

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Compilation", args_override_self = true)]
pub struct Settings {
    /// x86_64-linux-gnu, aarch64-linux-gnu, riscv64-linux-gnu, riscv64-unknown-none-elf, wasm32-wasip1, js, c or spirv
    /// [default: that of --cpu, else the input's, else this machine's]
    #[arg(long, value_name = "TRIPLE")]
    pub target: Option<String>,
    /// native, generic, a name from `hemi cpus`, or a model file [default: for `run`, native; else the input's, or generic]
    #[arg(long)]
    pub cpu: Option<String>,
    /// Features to switch on and off, such as +avx2,-f16c
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    pub features: Vec<String>,
    /// 0: no passes; 1: the scalar passes; 2 or 3: all [default: 2]
    #[arg(short = 'O', value_name = "LEVEL", value_parser = clap::value_parser!(u8).range(0..=3))]
    pub level: Option<u8>,
    /// Add debug data to machine code, or source locations to IR text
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
    /// Limit --print-after and --html to this function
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

    /// Checks that `--print-only` names functions of the one input.
    pub fn check_names(&self, module: &Module) -> hemi::Result<()> {
        match self.print_only.iter().find(|name| !module.function_names().any(|known| known == *name)) {
            Some(name) => Err(Error::new(format!("the input defines no function `{}`", name.escape_debug()))),
            None => Ok(()),
        }
    }
}
