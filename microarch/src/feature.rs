//! Architectures and their optional extensions.

use std::fmt;

use serde::Deserialize;

/// An instruction-set architecture, or a language that stands in for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Arch {
    /// x86-64, with SSE2.
    X86_64,
    /// 64-bit Arm.
    Aarch64,
    /// 64-bit RISC-V.
    Riscv64,
    /// WebAssembly 2.0, with 32-bit addresses.
    Wasm32,
    /// JavaScript, with a memory like WebAssembly's.
    Js,
    /// C11 source.
    C,
    /// SPIR-V, for Vulkan compute.
    Spirv,
}

impl Arch {
    /// The name, as a target triple starts.
    pub const fn name(self) -> &'static str {
        match self {
            Arch::X86_64 => "x86_64",
            Arch::Aarch64 => "aarch64",
            Arch::Riscv64 => "riscv64",
            Arch::Wasm32 => "wasm32",
            Arch::Js => "js",
            Arch::C => "c",
            Arch::Spirv => "spirv",
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

macro_rules! features {
    ($($arch:ident { $($feature:ident = $name:literal [$($needs:ident),*],)* })*) => {
        /// An optional extension of an architecture.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Feature {
            $($(#[doc = concat!("`", $name, "`.")] $feature,)*)*
        }

        impl Feature {
            /// Every feature, each after those that it needs.
            pub const ALL: &[Feature] = &[$($(Feature::$feature,)*)*];

            fn row(self) -> (Arch, &'static str, &'static [Feature]) {
                match self {
                    $($(Feature::$feature => (Arch::$arch, $name, &[$(Feature::$needs),*]),)*)*
                }
            }
        }
    };
}

// name in LLVM's spelling, and the features that it needs
features! {
    X86_64 {
        Sse3 = "sse3" [],
        Ssse3 = "ssse3" [Sse3],
        Sse41 = "sse4.1" [Ssse3],
        Sse42 = "sse4.2" [Sse41],
        Popcnt = "popcnt" [],
        Lzcnt = "lzcnt" [],
        Bmi = "bmi" [],
        Bmi2 = "bmi2" [],
        Avx = "avx" [Sse42],
        Avx2 = "avx2" [Avx],
        Fma = "fma" [Avx],
        F16c = "f16c" [Avx],
        AvxVnni = "avxvnni" [Avx2],
        Avx512f = "avx512f" [Avx2, Fma, F16c],
        Avx512vl = "avx512vl" [Avx512f],
        Avx512bw = "avx512bw" [Avx512f],
        Avx512dq = "avx512dq" [Avx512f],
        Avx512cd = "avx512cd" [Avx512f],
        Avx512vnni = "avx512vnni" [Avx512f],
        Avx512vbmi = "avx512vbmi" [Avx512bw],
        Avx512bitalg = "avx512bitalg" [Avx512bw],
        Avx512vpopcntdq = "avx512vpopcntdq" [Avx512f],
        Avx512fp16 = "avx512fp16" [Avx512vl, Avx512bw, Avx512dq],
    }
    Aarch64 {
        Neon = "neon" [],
        Lse = "lse" [],
        Rcpc = "rcpc" [],
        DotProd = "dotprod" [Neon],
        FullFp16 = "fullfp16" [Neon],
        Bf16 = "bf16" [Neon],
        I8mm = "i8mm" [Neon],
        Sve = "sve" [FullFp16],
        Sve2 = "sve2" [Sve],
    }
    Wasm32 {
        Simd128 = "simd128" [],
    }
    Spirv {
        Float16 = "float16" [],
        Denorm16 = "denorm16" [Float16],
        Storage16 = "storage16" [],
    }
    Riscv64 {
        M = "m" [],
        A = "a" [],
        F = "f" [],
        D = "d" [F],
        C = "c" [],
        V = "v" [D],
        Zba = "zba" [],
        Zbb = "zbb" [],
        Zbs = "zbs" [],
        Zicond = "zicond" [],
        Zicbop = "zicbop" [],
        Zfhmin = "zfhmin" [F],
        Zfh = "zfh" [Zfhmin],
        Zvfhmin = "zvfhmin" [V],
        Zvfh = "zvfh" [Zvfhmin, Zfhmin],
        Xaifet = "xaifet" [F],
        Rv32 = "32bit" [],
    }
}

impl Feature {
    /// The architecture that it extends.
    pub fn arch(self) -> Arch {
        self.row().0
    }

    /// The name, in LLVM's spelling.
    pub fn name(self) -> &'static str {
        self.row().1
    }

    /// The feature of `arch` with this name.
    pub fn from_name(arch: Arch, name: &str) -> Option<Feature> {
        Feature::ALL.iter().copied().find(|feature| feature.arch() == arch && feature.name() == name)
    }
}

/// A set of features. It holds whatever its members need.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Features(u128);

impl Features {
    /// Whether the set has a feature.
    #[inline]
    pub fn has(self, feature: Feature) -> bool {
        self.0 >> feature as u32 & 1 != 0
    }

    /// The set with a feature and those that it needs.
    pub fn with(self, feature: Feature) -> Features {
        feature.row().2.iter().fold(Features(self.0 | 1 << feature as u32), |set, &needed| set.with(needed))
    }

    /// The set without a feature and those that need it.
    pub fn without(self, feature: Feature) -> Features {
        // Each feature comes after those that it needs.
        self.iter().fold(Features::default(), |set, kept| {
            let stays = kept != feature && kept.row().2.iter().all(|&needed| set.has(needed));
            Features(set.0 | u128::from(stays) << kept as u32)
        })
    }

    /// The members.
    pub fn iter(self) -> impl Iterator<Item = Feature> {
        Feature::ALL.iter().copied().filter(move |&feature| self.has(feature))
    }
}

impl FromIterator<Feature> for Features {
    fn from_iter<I: IntoIterator<Item = Feature>>(features: I) -> Features {
        features.into_iter().fold(Features::default(), Features::with)
    }
}

impl fmt::Debug for Features {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter().map(Feature::name)).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_holds_what_its_members_need() {
        let set: Features = [Feature::Avx2, Feature::F16c, Feature::Bmi2].into_iter().collect();
        assert!(set.has(Feature::Ssse3));
        let rest = set.without(Feature::Avx);
        assert!(rest.has(Feature::Sse42) && rest.has(Feature::Bmi2));
        assert!(!rest.has(Feature::Avx2) && !rest.has(Feature::F16c));
    }
}
