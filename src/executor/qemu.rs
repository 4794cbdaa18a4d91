//! qemu's user mode, with the CPU that is nearest to a model.

use std::path::{Path, PathBuf};
use std::process::Command;

use hemi_microarch::{Arch, Feature, Model};

use super::tool_folder;
use crate::{Error, Result};

pub(super) struct Qemu {
    arch: Arch,
    cpu: String,
}

impl Qemu {
    pub(super) fn new(model: &Model) -> Result<Qemu> {
        let cpu = match model.arch {
            Arch::X86_64 => x86_64_cpu(model)?,
            Arch::Aarch64 => aarch64_cpu(model).to_owned(),
            Arch::Riscv64 => riscv64_cpu(model),
            arch => return Err(Error::new(format!("qemu does not run {arch}"))),
        };
        Ok(Qemu { arch: model.arch, cpu })
    }

    pub(super) fn command(&self, program: &Path) -> Command {
        let name = format!("qemu-{}", self.arch);
        let unpacked = tool_folder("HEMI_QEMU", "qemu").map(|folder| folder.join("usr/bin").join(&name));
        let mut command =
            Command::new(unpacked.filter(|path| path.exists()).unwrap_or_else(|| PathBuf::from(name)));
        if Arch::host() != Some(self.arch) {
            command.args(["-L", &format!("/usr/{}-linux-gnu", self.arch)]);
        }
        command.args(["-cpu", &self.cpu]).arg(program);
        command
    }
}

fn x86_64_cpu(model: &Model) -> Result<String> {
    if let Some(feature) =
        [Feature::Avx512f, Feature::AvxVnni].into_iter().find(|&feature| model.has(feature))
    {
        return Err(Error::new(format!("qemu has no {} for {}", feature.name(), model.name)));
    }
    let switch = |feature: Feature| match feature {
        Feature::Sse3 => ",+pni".to_owned(),
        Feature::Lzcnt => ",+abm".to_owned(),
        Feature::Bmi => ",+bmi1".to_owned(),
        Feature::Avx => ",+xsave,+avx".to_owned(),
        _ => format!(",+{}", feature.name()),
    };
    Ok(format!("qemu64,check=off,-pni{}", model.features.iter().map(switch).collect::<String>())
        .replace(",-pni,+pni", ""))
}

/// qemu's Arm CPUs have no switches for single features.
fn aarch64_cpu(model: &Model) -> &'static str {
    let has_any = |features: &[Feature]| features.iter().any(|&feature| model.has(feature));
    match () {
        () if has_any(&[Feature::I8mm, Feature::Bf16, Feature::Sve]) => "max,sve=off,pauth-impdef=on",
        () if has_any(&[Feature::Lse, Feature::Rcpc, Feature::DotProd, Feature::FullFp16]) => "neoverse-n1",
        () => "cortex-a53",
    }
}

/// The C library needs RV64GC, so the CPU has that whatever the model lacks.
fn riscv64_cpu(model: &Model) -> String {
    let mut cpu = "rv64,zfa=false".to_owned();
    for &feature in Feature::ALL.iter().filter(|feature| feature.arch() == Arch::Riscv64) {
        if feature.name().starts_with('z') || feature == Feature::V {
            cpu += &format!(",{}={}", feature.name(), model.has(feature));
        }
    }
    if model.has(Feature::V) {
        let length = std::env::var("HEMI_VLEN").unwrap_or_else(|_| "128".to_owned());
        // Otherwise lanes that an instruction may clobber keep their values, which hides faults.
        cpu += &format!(",vlen={length},rvv_ta_all_1s=true,rvv_ma_all_1s=true");
    }
    cpu
}
