//! Measures this machine's latencies and throughputs, and writes them as a model file.
//!
//! Each probe is one step of IR, compiled without optimization. One long chain of dependent steps gives
//! the latency, and many short independent chains the throughput. Which ports run what cannot be seen
//! this way, so ports, caches and the classes without a probe stay those of the nearest built-in model.

use std::fmt::Write;

use hemi::{Compiler, Level, Module, Options, Result, Target, Type};
use hemi_microarch::{Class, Model, Timing};

use crate::clock::Clock;

const STEPS: usize = 120;

struct Probe {
    class: Class,
    /// The lanes of the chained value. `None` stands for the widest vector that takes one turn of a unit.
    lanes: Option<usize>,
    lane: Type,
    /// Whether the figure is for this lane type alone, and not the class's own.
    is_exception: bool,
    /// Computes `%Y` from `%X`, and may use `%one`.
    step: &'static str,
    /// How many micro-operations of the class that is.
    count: f64,
}

macro_rules! probes {
    ($($class:ident $lane:ident $lanes:expr, $is_exception:literal, $count:literal, $step:literal;)*) => {
        &[$(Probe { class: Class::$class, lanes: $lanes, lane: Type::$lane, is_exception: $is_exception, step: $step, count: $count },)*]
    };
}

const SCALAR: Option<usize> = Some(1);
const VECTOR: Option<usize> = None;

// Every chain keeps its value near its start, since some divisions are quicker on small operands.
const PROBES: &[Probe] = probes! {
    IntAlu I64 SCALAR, false, 1.0, "%Y = xor %X, %one";
    IntShift I64 SCALAR, false, 1.0, "%Y = rotl %X, 7";
    IntMul I64 SCALAR, false, 1.0, "%Y = mul %X, %one";
    IntDiv I32 SCALAR, false, 1.0, "%Y = udiv %X, %one";
    IntDiv I64 SCALAR, true, 1.0, "%Y = udiv %X, %one";
    BitCount I64 SCALAR, false, 1.0, "%Y = popcount %X";
    Load PTR SCALAR, false, 1.0, "%Y: ptr = load %X";
    FloatAdd F32 VECTOR, false, 1.0, "%Y = fadd %X, %one";
    FloatMul F32 VECTOR, false, 1.0, "%Y = fmul %X, %one";
    FloatFma F32 VECTOR, false, 1.0, "%Y = fma %one, %one, %X";
    FloatDiv F32 VECTOR, false, 1.0, "%Y = fdiv %X, %one";
    FloatDiv F64 VECTOR, true, 1.0, "%Y = fdiv %X, %one";
    FloatSqrt F32 VECTOR, false, 1.0, "%Y = sqrt %X";
    FloatSqrt F64 VECTOR, true, 1.0, "%Y = sqrt %X";
    FloatConvert F32 VECTOR, false, 2.0, "%Y.int: INT = ftos %X\n%Y: TYPE = stof %Y.int";
    VectorAlu I32 VECTOR, false, 1.0, "%Y = add %X, %one";
    VectorShift I32 VECTOR, false, 1.0, "%Y = ashr %X, 1";
    VectorMul I16 VECTOR, false, 1.0, "%Y = mul %X, %one";
    VectorMul I32 VECTOR, true, 1.0, "%Y = mul %X, %one";
    Shuffle I32 Some(4), false, 1.0, "%Y = shuffle %X, %X, [2, 0, 3, 1]";
};

impl Probe {
    fn ty(&self, model: &Model) -> Type {
        self.lane.with_lanes(self.lanes.unwrap_or((model.datapath_bits() / self.lane.bits()).max(1) as usize))
    }

    /// Whether each instruction of the step is one micro-operation of the class on this machine.
    fn is_native(&self, model: &Model, source: &str) -> Result<bool> {
        let module = hemi_ir::text::parse("probe", source)?;
        let func = &module.functions[0];
        let steps = func.body(func.blocks()[1]).iter().take(self.count as usize);
        Ok(steps
            .into_iter()
            .all(|&inst| model.micro_ops(hemi_microarch::Shape::of(func, inst)) == Some(&[self.class])))
    }

    /// `@probe(trips, cell)`: a loop of `STEPS` steps, dealt among `chains` chains. The cell holds its own
    /// address. Operands pass through it, so that the back end cannot know them.
    fn source(&self, ty: Type, chains: usize) -> String {
        let (start, one) = match ty.lane() {
            Type::PTR => ("%cell", "%cell"),
            lane if lane.is_float() => ("1.2345", "1.0000001"),
            Type::I16 => ("12345", "1"),
            Type::I32 => ("0x7654321f", "1"),
            _ => ("0x76543210fedcba9f", "1"),
        };
        let typed = |value: &str| if ty.is_ptr() { value.to_owned() } else { format!("{ty} {value}") };
        let mut text =
            "func @probe(%n: i64, %cell: ptr) {\nstore volatile %cell, %cell\n%spare = ptradd %cell, 64\n"
                .to_owned();
        for (name, value) in
            [("one".to_owned(), one)].into_iter().chain((0..chains).map(|chain| (format!("s{chain}"), start)))
        {
            _ = writeln!(
                text,
                "store volatile %spare, {}\n%{name}: {ty} = load volatile %spare",
                typed(value)
            );
        }
        let list = |item: &dyn Fn(usize) -> String| (0..chains).map(item).collect::<Vec<_>>().join(", ");
        _ = writeln!(
            text,
            "jump loop(%n, {})\nloop(%i: i64, {}):",
            list(&|chain| format!("%s{chain}")),
            list(&|chain| format!("%x{chain}: {ty}"))
        );
        let step = self.step.replace("INT", &ty.as_int().to_string()).replace("TYPE", &ty.to_string());
        for index in 0..STEPS {
            _ = writeln!(
                text,
                "{}",
                step.replace("%X", &format!("%x{index}")).replace("%Y", &format!("%x{}", index + chains))
            );
        }
        let last = list(&|chain| format!("%x{}", STEPS + chain));
        _ = writeln!(
            text,
            "%left = sub %i, 1\n%more = icmp sgt %left, 0\nbranch %more, loop(%left, {last}), done\ndone:"
        );
        (0..chains).for_each(|chain| _ = writeln!(text, "store volatile %spare, %x{}", STEPS + chain));
        text + "return\n}\n"
    }
}

pub fn model_file(rounds: u32) -> Result<String> {
    let (mut model, mut clock) = (Model::host(), Clock::new()?);
    let progress = crate::progress_bar(PROBES.len());
    let mut measured = Vec::new();
    for probe in progress.wrap_iter(PROBES.iter()) {
        progress.set_message(probe.class.name());
        let ty = probe.ty(&model);
        // As many chains as leave a few registers free. Both counts divide `STEPS`.
        let sources = [1, if ty.is_vector() { 12 } else { 10 }].map(|chains| probe.source(ty, chains));
        if !probe.is_native(&model, &sources[0])? {
            continue;
        }
        let [latency, throughput] =
            time(&mut clock, &sources, rounds)?.map(|cycles| cycles / STEPS as f64 / probe.count);
        let rounded = |cycles: f64, step: f64| ((cycles / step).round().max(1.0) * step) as f32;
        let timing = Timing {
            latency: rounded(latency, 1.0),
            throughput: rounded(throughput, 0.01),
            ..model.timing(probe.class, ty)
        };
        model.set_timing(probe.class, probe.is_exception.then_some(probe.lane), timing);
        measured.push(probe.class.name());
    }
    progress.finish_and_clear();
    measured.dedup();
    let (classes, base) = (measured.join(", "), &model.name);
    model.source = format!(
        "Measured by `uarch-bench calibrate`, with {}: {classes}. The rest is the model {base}.",
        clock.description()
    );
    model.name = format!("{base}-calibrated");
    Ok(model.to_file())
}

/// The cycles of one trip of each probe.
fn time(clock: &mut Clock, sources: &[String; 2], rounds: u32) -> Result<[f64; 2]> {
    #[repr(align(64))]
    struct Cell([u8; 128]);
    let mut cell = Cell([0; 128]);
    let cell = cell.0.as_mut_ptr();
    let mut compiler = Compiler::new(Target::host(), Options::default().level(Level::O0));
    let mut contestants = Vec::new();
    for source in sources {
        let jit = compiler.jit(Module::parse("probe", source)?)?;
        contestants.push(move |_, trips| {
            let address = jit.address("probe").expect("every probe has this name");
            #[expect(unsafe_code, reason = "it runs generated code")]
            // SAFETY: this is the signature that `source` gave it, and it touches only the cell.
            let probe: extern "C" fn(u64, *mut u8) = unsafe { std::mem::transmute(address) };
            probe(trips, cell);
        });
    }
    let times = clock.race(&contestants, rounds)?;
    Ok([times[0].cycles, times[1].cycles])
}
