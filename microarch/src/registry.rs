//! The models that come with hemi. Each is a file in `models/`, and `docs/models.md` lists them.

use std::sync::OnceLock;

use crate::{Arch, Feature, Model};

macro_rules! model_files {
    ($($name:literal,)*) => {
        &[$(($name, include_str!(concat!("../models/", $name, ".toml"))),)*]
    };
}

const FILES: &[(&str, &str)] = model_files![
    "x86-64",
    "haswell",
    "skylake-avx512",
    "cascadelake",
    "sapphirerapids",
    "znver3",
    "znver4",
    "znver5",
    "aarch64",
    "neoverse-n1",
    "neoverse-v2",
    "riscv64",
    "sifive-u74",
    "sifive-p670",
    "et-soc",
    "river-rc1.n",
    "river-rc1.mi",
    "river-rc1.s",
    "river-rc1.f",
    "river-rc1.ma",
    "wasm32",
    "js",
    "c",
    "spirv",
];

/// Models that are a file's with other features: the name, the file, and the change.
const VARIANTS: &[(&str, &str, &str)] = &[
    ("x86-64-v2", "x86-64", "+sse4.2,+popcnt"),
    ("x86-64-v3", "x86-64", "+avx2,+fma,+f16c,+bmi,+bmi2,+lzcnt,+popcnt"),
    ("x86-64-v4", "x86-64", "+avx512vl,+avx512bw,+avx512dq,+avx512cd,+bmi,+bmi2,+lzcnt,+popcnt"),
    ("skylake", "skylake-avx512", "-avx512f"),
    ("ampere-altra", "neoverse-n1", ""),
];

/// For CPUs that LLVM names and hemi has no model of: how the name starts, and the nearest model.
const RELATIVES: &[(&str, &str)] = &[
    ("znver1", "znver3"),
    ("znver2", "znver3"),
    ("znver", "znver5"),
    ("broadwell", "haswell"),
    ("cooperlake", "cascadelake"),
    ("cannonlake", "cascadelake"),
    ("icelake", "cascadelake"),
    ("tigerlake", "cascadelake"),
    ("rocketlake", "cascadelake"),
    ("alderlake", "sapphirerapids"),
    ("raptorlake", "sapphirerapids"),
    ("meteorlake", "sapphirerapids"),
    ("arrowlake", "sapphirerapids"),
    ("lunarlake", "sapphirerapids"),
    ("emeraldrapids", "sapphirerapids"),
    ("graniterapids", "sapphirerapids"),
    ("neoverse-n", "neoverse-n1"),
    ("cortex-a7", "neoverse-n1"),
    ("neoverse-v", "neoverse-v2"),
    ("cortex-x", "neoverse-v2"),
    ("apple-", "neoverse-v2"),
    ("sifive-u", "sifive-u74"),
    ("sifive-p", "sifive-p670"),
];

impl Model {
    /// The names of the built-in models.
    pub fn names() -> impl Iterator<Item = &'static str> {
        FILES.iter().map(|&(name, _)| name).chain(VARIANTS.iter().map(|&(name, ..)| name))
    }

    /// The built-in model with this name.
    pub fn named(name: &str) -> Option<Model> {
        static PARSED: [OnceLock<Model>; FILES.len()] = [const { OnceLock::new() }; FILES.len()];
        if let Some(&(_, file, change)) = VARIANTS.iter().find(|&&(known, ..)| known == name) {
            let model = Model::named(file)?.with_features(change).expect("a variant names real features");
            return Some(Model { name: name.to_owned(), ..model });
        }
        let index = FILES.iter().position(|&(known, _)| known == name)?;
        let parse = || Model::parse(name, FILES[index].1).expect("the built-in models are valid");
        Some(PARSED[index].get_or_init(parse).clone())
    }

    /// The model that assumes nothing beyond an architecture's baseline.
    pub fn generic(arch: Arch) -> Model {
        let name = match arch {
            Arch::X86_64 => "x86-64",
            Arch::Aarch64 => "aarch64",
            Arch::Riscv64 => "riscv64",
            Arch::Wasm32 => "wasm32",
            Arch::Js => "js",
            Arch::C => "c",
            Arch::Spirv => "spirv",
        };
        Model::named(name).expect("every architecture has a generic model")
    }

    /// The model for a CPU as another compiler describes it: by any name, and perhaps by a complete
    /// list of features such as `+avx2,-sse4a`. Features that hemi has no use for are ignored.
    pub fn nearest(arch: Arch, cpu: &str, features: Option<&str>) -> Model {
        let of_arch = |name| Model::named(name).filter(|model| model.arch == arch);
        let mut model = of_arch(cpu).unwrap_or_else(|| {
            let generic = Model::generic(arch);
            let relative = RELATIVES.iter().find(|(start, _)| cpu.starts_with(start));
            let relative = relative.and_then(|&(_, name)| of_arch(name));
            relative.map_or(generic.clone(), |model| Model { features: generic.features, ..model })
        });
        if let Some(list) = features {
            let signed = |sign| {
                list.split(',').filter_map(move |item| Feature::from_name(arch, item.strip_prefix(sign)?))
            };
            model.features = signed('-').fold(signed('+').collect(), crate::Features::without);
        }
        model
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_model_is_valid_and_has_its_own_name() {
        for name in Model::names() {
            let model = Model::named(name).unwrap();
            assert_eq!(model.name, name);
            assert!(!model.source.is_empty());
        }
        assert!(RELATIVES.iter().all(|(_, name)| Model::named(name).is_some()));
    }

    #[test]
    fn a_relative_lends_its_timings_and_never_its_features() {
        let bare = Model::nearest(Arch::X86_64, "alderlake", None);
        assert_eq!(
            (&bare.name[..], bare.features),
            ("sapphirerapids", Model::generic(Arch::X86_64).features)
        );
        let listed = Model::nearest(Arch::X86_64, "znver4", Some("+avx2,+xsave,-avx512f,+bmi"));
        assert!(listed.has(Feature::Avx2) && listed.has(Feature::Bmi) && !listed.has(Feature::Avx512f));
        assert_eq!(Model::nearest(Arch::X86_64, "neoverse-n1", None).name, "x86-64");
    }
}
