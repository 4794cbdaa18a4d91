//! The targets whose code the test suites run on an emulator or another engine, with and without each feature.

#![allow(dead_code, reason = "each suite includes this file, and uses a part")]

use hemi::Target;

/// A triple, a CPU and changes to its features.
#[derive(Clone, Copy, Debug)]
pub struct Foreign(pub &'static str, pub &'static str, pub &'static str);

/// Those that every run tests.
const ALWAYS: &[Foreign] = &[
    Foreign("aarch64-linux-gnu", "generic", ""),
    Foreign("aarch64-linux-gnu", "neoverse-n1", ""),
    Foreign("riscv64-linux-gnu", "generic", ""),
    Foreign("riscv64-linux-gnu", "sifive-p670", "+zfh,+zvfh,+zicond"),
];

/// Those that `HEMI_FULL` adds.
const FULL: &[Foreign] = &[
    Foreign("aarch64-linux-gnu", "neoverse-v2", ""),
    Foreign("aarch64-linux-gnu", "neoverse-n1", "-fullfp16"),
    Foreign("aarch64-linux-gnu", "neoverse-n1", "-dotprod,-lse,-rcpc"),
    Foreign("aarch64-linux-gnu", "generic", "-neon"),
    Foreign("riscv64-linux-gnu", "sifive-p670", ""),
    Foreign("riscv64-linux-gnu", "generic", "+v,+zvfhmin,-c"),
    Foreign("riscv64-linux-gnu", "river-rc1.f", ""),
];

pub fn is_full() -> bool {
    std::env::var_os("HEMI_FULL").is_some()
}

/// The targets of this run. `HEMI_TARGETS=TEXT` keeps those of all whose triple, CPU and features contain the text.
pub fn targets() -> Vec<Foreign> {
    let all = ALWAYS.iter().chain(FULL).copied();
    match std::env::var("HEMI_TARGETS") {
        Ok(text) => all.filter(|each| [each.0, each.1, each.2].join(" ").contains(&text)).collect(),
        Err(_) => all.take(if is_full() { usize::MAX } else { ALWAYS.len() }).collect(),
    }
}

impl Foreign {
    pub fn target(self) -> Target {
        Target::new(self.0).unwrap().with_cpu(self.1).unwrap().with_features(self.2).unwrap()
    }

    /// The options of the `hemi` command that choose it.
    pub fn options(self) -> [String; 3] {
        [format!("--target={}", self.0), format!("--cpu={}", self.1), format!("--features={}", self.2)]
    }

    pub fn arch(self) -> &'static str {
        self.0.split('-').next().unwrap()
    }

    /// Whether it is Linux, for which C programs can be linked.
    pub fn is_linux(self) -> bool {
        self.0.ends_with("-linux-gnu")
    }
}
