//! The description of one CPU, and the questions that passes ask of it.

use hemi_ir::{Diagnostic, Opcode, Type};
use serde::Deserialize;

use crate::isa::{self, Addressing, Isa, Registers};
use crate::{Arch, Class, Feature, Features, Shape, Timing};

/// A pair of adjacent instructions that the core runs as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fusion {
    /// A comparison and the branch on it.
    CompareBranch,
    /// Arithmetic that sets flags, and the branch on them.
    ArithmeticBranch,
    /// A shift and the addition of its result.
    ShiftAdd,
    /// The two halves of an address.
    AddressHalves,
}

/// How a core runs instructions.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Core {
    /// Micro-operations that can start in a cycle.
    pub issue_width: u32,
    /// Micro-operations that can be in flight out of order: 0 for a core that runs in order.
    pub reorder_buffer: u32,
    /// Cycles that a wrongly predicted branch loses.
    pub mispredict_penalty: u32,
    /// The alignment in bytes of the blocks in which it fetches instructions.
    pub fetch_alignment: u32,
    /// Whether a branch that touches the end of such a block, or crosses it, is slow.
    #[serde(default)]
    pub slow_edge_branches: bool,
    /// The hardware threads that take turns at fetching and issuing.
    #[serde(default = "one")]
    pub threads: u32,
    /// The widest vectors that pay, in bits. The features may allow less.
    pub vector_bits: u32,
    /// The width of its vector units, if wider vectors pass through them in several turns.
    pub datapath_bits: Option<u32>,
    /// The widest vectors that run at the full clock rate, if wider ones lower it for a while.
    pub full_rate_bits: Option<u32>,
    /// The pairs that it fuses.
    #[serde(default)]
    pub fusion: Vec<Fusion>,
    /// The names of its execution ports.
    pub ports: Vec<String>,
    /// The passes that do not pay on it, and that run only on request.
    #[serde(default)]
    pub passes_off: Vec<String>,
}

fn one() -> u32 {
    1
}

/// The data caches, as one core sees them. Sizes are in bytes, and 0 for a level that is absent.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Caches {
    /// The size of a line.
    pub line: u32,
    /// The first level.
    pub l1: u64,
    /// The second level.
    pub l2: u64,
    /// The third level.
    pub l3: u64,
    /// Cycles that a load takes when it misses every level.
    pub memory_latency: u32,
    /// The longest stride that the hardware prefetches by itself: 0 if it does not.
    pub prefetched_stride: u32,
}

/// The timings of one class: one for any type, and exceptions for a lane type, a width or an exact vector type.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Timings {
    pub(crate) any: Timing,
    /// For each 128 bits of any vector, on a core whose vectors have units of their own.
    pub(crate) vector: Option<Timing>,
    /// For any vector of so many bits.
    pub(crate) by_width: Vec<(u32, Timing)>,
    pub(crate) by_type: Vec<(Type, Timing)>,
}

/// A CPU: its architecture, its features, and what its instructions cost.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// The name that `--cpu` takes.
    pub name: String,
    /// Where the figures came from.
    pub source: String,
    /// The architecture.
    pub arch: Arch,
    /// The extensions that code may use.
    pub features: Features,
    /// How it runs instructions.
    pub core: Core,
    /// Its caches.
    pub caches: Caches,
    /// One entry for each of [`Class::ALL`].
    pub(crate) timings: Vec<Timings>,
    /// Whether only the operations that every machine has are legal.
    pub(crate) is_plain: bool,
}

impl Model {
    #[inline]
    fn isa(&self) -> &'static Isa {
        if self.is_plain { &isa::PLAIN } else { isa::of(self.arch) }
    }

    /// A model with only the scalar operations that every 64-bit machine has.
    pub fn plain() -> Model {
        Model { is_plain: true, ..Model::generic(Arch::Riscv64) }
    }

    /// Whether code may use a feature.
    #[inline]
    pub fn has(&self, feature: Feature) -> bool {
        self.features.has(feature)
    }

    /// Whether f32 arithmetic takes subnormal operands and results for zeros.
    pub fn flushes_subnormals(&self) -> bool {
        self.has(Feature::Xaifet) || self.arch == Arch::Spirv
    }

    /// Whether it has a unit that multiplies tiles of matrices.
    pub fn has_tensor_unit(&self) -> bool {
        self.has(Feature::Xaifet)
    }

    /// Whether a scalar load is about as fast at any address. Elsewhere a misaligned one traps, or goes byte by byte.
    pub fn loads_misaligned(&self) -> bool {
        matches!(self.arch, Arch::X86_64 | Arch::Aarch64 | Arch::Wasm32)
    }

    /// Whether it runs kernels. Such a target has no stack, and so no calls.
    pub fn has_workgroups(&self) -> bool {
        self.arch == Arch::Spirv
    }

    /// The model with features switched on and off by a list such as `+avx2,-f16c`.
    ///
    /// # Errors
    ///
    /// If an item has no sign, or names no feature of the architecture.
    pub fn with_features(mut self, list: &str) -> Result<Model, Diagnostic> {
        for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let name = item.strip_prefix(['+', '-']).ok_or_else(|| {
                Diagnostic::new(format!("the feature `{item}` needs a sign: `+{item}` or `-{item}`"))
            })?;
            let feature = Feature::from_name(self.arch, name)
                .ok_or_else(|| Diagnostic::new(unknown_feature(self.arch, name)))?;
            self.features = if item.starts_with('+') {
                self.features.with(feature)
            } else {
                self.features.without(feature)
            };
        }
        Ok(self)
    }

    /// The registers that hold values.
    pub fn registers(&self) -> Registers {
        (self.isa().registers)(self.features)
    }

    /// The addresses that a load or store computes by itself.
    pub fn addressing(&self) -> Addressing {
        self.isa().addressing
    }

    /// The width in bits of the vectors that loops should use: 0 if there are none.
    pub fn vector_bits(&self) -> u32 {
        self.core.vector_bits.min(self.registers().vector_bits)
    }

    /// The width in bits of the vectors that take one turn of a unit.
    pub fn datapath_bits(&self) -> u32 {
        self.core.datapath_bits.unwrap_or(u32::MAX).min(self.vector_bits())
    }

    /// Whether one register holds a value of the type.
    #[inline]
    pub fn is_legal_type(&self, ty: Type) -> bool {
        let fits =
            || ty.lanes().is_power_of_two() && !ty.is_bool() && (self.isa().holds_vector)(ty, self.features);
        ty.lane_bits() != 128 && (!ty.is_vector() || fits())
    }

    /// Whether the back end selects the shape. The legalizer expands all others.
    #[inline]
    pub fn is_legal(&self, shape: Shape) -> bool {
        self.micro_ops(shape).is_some()
    }

    /// The micro-operations that a legal shape becomes, each depending on the one before.
    #[inline]
    pub fn micro_ops(&self, shape: Shape) -> Option<&'static [Class]> {
        let held = self.is_legal_type(shape.operand)
            && (shape.result == shape.operand || self.is_legal_type(shape.result));
        held.then(|| (self.isa().select)(shape, self.features)).flatten()
    }

    /// Whether its vector instructions take masks from registers of their own.
    pub fn has_predicates(&self) -> bool {
        self.has(Feature::Avx512bw) && self.registers().vector_bits == 512
    }

    /// Whether loads and stores of a vector type are nearly as quick under a mask as without.
    pub fn masks_freely(&self, ty: Type) -> bool {
        let is_quick = |opcode, masked, plain| {
            self.is_legal(Shape::new(opcode, ty))
                && (self.has_predicates()
                    || self.timing(masked, ty).throughput <= 2.0 * self.timing(plain, ty).throughput)
        };
        is_quick(Opcode::MaskedLoad, Class::MaskedLoad, Class::VectorLoad)
            && is_quick(Opcode::MaskedStore, Class::MaskedStore, Class::VectorStore)
    }

    /// The timing of a micro-operation on a type.
    pub fn timing(&self, class: Class, ty: Type) -> Timing {
        let timings = &self.timings[class as usize];
        let row = |key| timings.by_type.iter().find(|(ty, _)| *ty == key).map(|&(_, timing)| timing);
        let by_width =
            || timings.by_width.iter().find(|row| row.0 == ty.bits() && ty.is_vector()).map(|row| row.1);
        let by_parts = || {
            let timing = timings.vector.filter(|_| ty.is_vector())?;
            Some(Timing { throughput: timing.throughput * ty.bits().div_ceil(128) as f32, ..timing })
        };
        row(ty).or_else(by_width).or_else(by_parts).unwrap_or_else(|| {
            let timing = row(ty.lane()).unwrap_or(timings.any);
            let turns = self.core.datapath_bits.map_or(1, |bits| ty.bits().div_ceil(bits));
            Timing { throughput: timing.throughput * turns as f32, ..timing }
        })
    }
}

pub(crate) fn unknown_feature(arch: Arch, name: &str) -> String {
    let known: Vec<_> =
        Feature::ALL.iter().filter(|known| known.arch() == arch).map(|known| known.name()).collect();
    format!("{arch} has no feature `{name}`; it has {}", known.join(", "))
}
