//! Finds the model of the machine that hemi runs on.
//!
//! The CPU's identity only picks the timings. The features come from the feature bits, because a
//! hypervisor can mask either. Identifying is kept apart from asking, so that any host can test it.

use std::sync::OnceLock;

use crate::{Arch, Feature, Features, Model};

impl Model {
    /// The model nearest to this machine's CPU, with the features that it really has. On an
    /// architecture that hemi does not know, it is the generic x86-64.
    pub fn host() -> Model {
        static HOST: OnceLock<Model> = OnceLock::new();
        let cpuinfo = || std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let detect = || match Arch::host() {
            Some(Arch::Aarch64) => arm(&cpuinfo()),
            Some(Arch::Riscv64) => riscv(&cpuinfo()),
            _ => x86_identity().map_or_else(|| Model::generic(Arch::X86_64), |identity| x86(&identity)),
        };
        HOST.get_or_init(detect).clone()
    }
}

impl Arch {
    /// This machine's architecture, if hemi knows it.
    pub fn host() -> Option<Arch> {
        Arch::from_name(std::env::consts::ARCH)
    }

    /// The architecture that a target triple starts with.
    pub fn from_name(name: &str) -> Option<Arch> {
        match name {
            "x86_64" | "amd64" => Some(Arch::X86_64),
            "aarch64" | "arm64" => Some(Arch::Aarch64),
            "riscv64" | "riscv64gc" => Some(Arch::Riscv64),
            "wasm32" => Some(Arch::Wasm32),
            "js" => Some(Arch::Js),
            "c" => Some(Arch::C),
            "spirv" => Some(Arch::Spirv),
            _ => None,
        }
    }
}

fn with_features(name: &str, features: Features) -> Model {
    Model { features, ..Model::named(name).expect("detection names built-in models") }
}

/// What CPUID says.
struct X86Identity {
    vendor: [u8; 12],
    /// EAX of leaf 1.
    version: u32,
    features: Features,
}

#[cfg(target_arch = "x86_64")]
fn x86_identity() -> Option<X86Identity> {
    use std::arch::x86_64::__cpuid;
    // The macro also checks that the operating system saves the wide registers.
    macro_rules! detected {
        ($($name:tt $feature:ident)*) => {
            [$((Feature::$feature, std::arch::is_x86_feature_detected!($name))),*]
        };
    }
    let bits = detected!(
        "sse3" Sse3 "ssse3" Ssse3 "sse4.1" Sse41 "sse4.2" Sse42 "popcnt" Popcnt "lzcnt" Lzcnt "bmi1" Bmi
        "bmi2" Bmi2 "avx" Avx "avx2" Avx2 "fma" Fma "f16c" F16c "avxvnni" AvxVnni "avx512f" Avx512f
        "avx512vl" Avx512vl "avx512bw" Avx512bw "avx512dq" Avx512dq "avx512vnni" Avx512vnni
        "avx512cd" Avx512cd "avx512vbmi" Avx512vbmi "avx512bitalg" Avx512bitalg
        "avx512vpopcntdq" Avx512vpopcntdq "avx512fp16" Avx512fp16
    );
    let names = __cpuid(0);
    let vendor = [names.ebx, names.edx, names.ecx].map(u32::to_le_bytes).as_flattened().try_into().ok()?;
    let present = |feature| bits.contains(&(feature, true));
    Some(X86Identity { vendor, version: __cpuid(1).eax, features: usable(Arch::X86_64, present) })
}

#[cfg(not(target_arch = "x86_64"))]
fn x86_identity() -> Option<X86Identity> {
    None
}

/// The features that are present together with all that they need.
fn usable(arch: Arch, present: impl Fn(Feature) -> bool) -> Features {
    let all = Feature::ALL.iter().copied().filter(|feature| feature.arch() == arch);
    all.filter(|&feature| Features::default().with(feature).iter().all(&present)).collect()
}

fn x86(&X86Identity { ref vendor, version, features }: &X86Identity) -> Model {
    let base_family = version >> 8 & 0xf;
    let family = base_family + if base_family == 0xf { version >> 20 & 0xff } else { 0 };
    let model = version >> 4 & 0xf | if matches!(base_family, 6 | 0xf) { version >> 12 & 0xf0 } else { 0 };
    let name = match (vendor, family, model) {
        (b"AuthenticAMD", 0x19, 0x10..=0x1f | 0x60..=0x7f | 0xa0..=0xaf) => "znver4",
        (b"AuthenticAMD" | b"HygonGenuine", 0x17..=0x19, _) => "znver3",
        (b"AuthenticAMD", 0x1a.., _) => "znver5",
        (b"GenuineIntel", 6, 0x4e | 0x5e | 0x8e | 0x9e | 0xa5 | 0xa6) => "skylake",
        (b"GenuineIntel", 6, 0x8f | 0xcf) => "sapphirerapids",
        // Model 0x55 is Skylake-SP and its successors. Like unknown models, they differ by features.
        (b"GenuineIntel", ..) if features.has(Feature::AvxVnni) => "sapphirerapids",
        (b"GenuineIntel", ..) if features.has(Feature::Avx512vnni) => "cascadelake",
        (b"GenuineIntel", ..) if features.has(Feature::Avx512f) || model == 0x55 => "skylake-avx512",
        (b"GenuineIntel", ..) if features.has(Feature::Avx2) => "haswell",
        _ => "x86-64",
    };
    with_features(name, features)
}

/// The values of a field in Linux's `/proc/cpuinfo`, one for each core.
fn fields<'a>(cpuinfo: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    let pairs = cpuinfo.lines().filter_map(|line| line.split_once(':'));
    pairs.filter(move |(name, _)| name.trim() == key).map(|(_, value)| value.trim())
}

/// The last core's number. Where cores differ, the large ones come last.
fn number(cpuinfo: &str, key: &str) -> Option<u64> {
    u64::from_str_radix(fields(cpuinfo, key).last()?.strip_prefix("0x")?, 16).ok()
}

/// The features that every core lists, or the baseline where nothing is listed.
fn listed(arch: Arch, cpuinfo: &str, key: &str, lists: impl Fn(&str, Feature) -> bool) -> Features {
    match fields(cpuinfo, key).next() {
        Some(_) => usable(arch, |feature| fields(cpuinfo, key).all(|core| lists(core, feature))),
        None => Model::generic(arch).features,
    }
}

fn arm(cpuinfo: &str) -> Model {
    let features = listed(Arch::Aarch64, cpuinfo, "Features", |core, feature| {
        let linux_name = match feature {
            Feature::Neon => "asimd",
            Feature::Lse => "atomics",
            Feature::Rcpc => "lrcpc",
            Feature::DotProd => "asimddp",
            Feature::FullFp16 => "asimdhp",
            _ => feature.name(),
        };
        core.split_whitespace().any(|name| name == linux_name)
    });
    let name = match (number(cpuinfo, "CPU implementer"), number(cpuinfo, "CPU part")) {
        (Some(0x41), Some(0xd0c | 0xd49)) => "neoverse-n1",
        (Some(0x41), Some(0xd40 | 0xd4f)) | (Some(0x61), _) => "neoverse-v2",
        _ if features.has(Feature::Sve) => "neoverse-v2",
        _ if features.has(Feature::DotProd) => "neoverse-n1",
        _ => "aarch64",
    };
    with_features(name, features)
}

fn riscv(cpuinfo: &str) -> Model {
    // An ISA string has the one-letter extensions first: `rv64imafdc_zba_zbb`.
    let features = listed(Arch::Riscv64, cpuinfo, "isa", |isa, feature| {
        let mut names = isa.trim_start_matches("rv64").split('_');
        let letters = names.next().unwrap_or_default().replace('g', "imafd");
        let implied = |name| feature == Feature::Zfhmin && name == "zfh";
        // Some cores list `v` for the draft 0.7, which is another instruction set and has no `zve64d`.
        let is_draft =
            feature == Feature::V && number(cpuinfo, "mvendorid") == Some(0x5b7) && !isa.contains("zve64d");
        !is_draft
            && (letters.contains(feature.name()) || names.any(|name| name == feature.name() || implied(name)))
    });
    let name = match (number(cpuinfo, "mvendorid"), number(cpuinfo, "marchid")) {
        (Some(0x489), Some(0x8000_0000_0000_0007)) => "sifive-u74",
        _ if features.has(Feature::V) => "sifive-p670",
        _ => "riscv64",
    };
    with_features(name, features)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn x86_cpus_get_their_own_or_the_nearest_model() {
        use Feature::*;
        for (vendor, version, features, expected) in [
            (b"AuthenticAMD", 0x00a0_0f11, &[Avx2][..], "znver3"),
            (b"AuthenticAMD", 0x00a6_0f12, &[Avx2], "znver4"),
            (b"AuthenticAMD", 0x00b4_0f40, &[Avx512f], "znver5"),
            (b"AuthenticAMD", 0x0083_0f10, &[Avx2], "znver3"),
            (b"GenuineIntel", 0x0003_06c3, &[Avx2], "haswell"),
            (b"GenuineIntel", 0x0009_06ea, &[Avx2], "skylake"),
            (b"GenuineIntel", 0x0005_0654, &[Avx512f], "skylake-avx512"),
            (b"GenuineIntel", 0x0005_0657, &[Avx512vnni], "cascadelake"),
            (b"GenuineIntel", 0x0008_06f8, &[Sse42], "sapphirerapids"),
            (b"GenuineIntel", 0x0009_0672, &[AvxVnni], "sapphirerapids"),
            (b"CentaurHauls", 0x0000_06f2, &[Sse3], "x86-64"),
        ] {
            let features = features.iter().copied().collect();
            let model = x86(&X86Identity { vendor: *vendor, version, features });
            assert_eq!((&model.name[..], model.features), (expected, features), "{version:#x}");
        }
    }

    #[test]
    fn a_feature_is_unusable_when_one_that_it_needs_is_masked() {
        let features = usable(Arch::X86_64, |feature| feature != Feature::Avx);
        assert!(features.has(Feature::Sse42) && features.has(Feature::Bmi2));
        assert!(!features.has(Feature::Avx) && !features.has(Feature::Avx2) && !features.has(Feature::F16c));
    }

    #[test]
    fn arm_cores_share_only_their_common_features() {
        let core = |features, part| {
            format!("Features\t: {features}\nCPU implementer\t: 0x41\nCPU part\t: {part}\n\n")
        };
        let model = arm(&(core("fp asimd atomics", "0xd05") + &core("fp asimd atomics asimddp", "0xd0c")));
        assert_eq!(model.name, "neoverse-n1");
        assert_eq!(model.features, [Feature::Neon, Feature::Lse].into_iter().collect());
        assert_eq!(arm(&core("asimd asimdhp sve", "0xfff")).name, "neoverse-v2");
        assert_eq!(arm(""), Model::generic(Arch::Aarch64));
    }

    #[test]
    fn riscv_features_come_from_the_isa_string() {
        let u74 = riscv("isa\t\t: rv64imafdc_zba_zfh\nmvendorid\t: 0x489\nmarchid\t\t: 0x8000000000000007\n");
        assert_eq!(u74.name, "sifive-u74");
        assert_eq!(u74.features, Model::generic(Arch::Riscv64).with_features("+zba,+zfh").unwrap().features);
        assert_eq!(riscv("isa : rv64gcv_zve64d\nmvendorid : 0x710\n").name, "sifive-p670");
        assert!(!riscv("isa : rv64imafdcv\nmvendorid : 0x5b7\n").has(Feature::V));
    }
}
