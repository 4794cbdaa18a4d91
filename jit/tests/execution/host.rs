//! Host detection and the JIT on whatever machine this is. `scripts/test-cross` runs these tests, and those of
//! `loading`, on other architectures.

use hemi_microarch::{Feature, Model};

use crate::random::Random;
use crate::{compare, compile, executors, generate_sample};

/// Features with whether the kernel reports them by other means than those that hemi reads.
#[cfg(target_arch = "aarch64")]
fn reported() -> Vec<(Feature, bool)> {
    use std::arch::is_aarch64_feature_detected as has;
    vec![
        (Feature::Neon, has!("neon")),
        (Feature::Lse, has!("lse")),
        (Feature::Rcpc, has!("rcpc")),
        (Feature::DotProd, has!("dotprod")),
        (Feature::FullFp16, has!("fp16")),
        (Feature::Bf16, has!("bf16")),
        (Feature::I8mm, has!("i8mm")),
    ]
}

#[cfg(target_arch = "riscv64")]
#[expect(unsafe_code, reason = "it makes a system call")]
fn reported() -> Vec<(Feature, bool)> {
    use Feature::*;
    const HARDWARE_PROBE: libc::c_long = 258;
    let mut extensions = [4_u64, 0];
    // SAFETY: the call fills in the one pair of key and value that it is given.
    assert_eq!(
        unsafe { libc::syscall(HARDWARE_PROBE, extensions.as_mut_ptr(), 1_usize, 0_usize, 0_usize, 0_usize) },
        0
    );
    let bits = [(D, 0), (C, 1), (V, 2), (Zba, 3), (Zbb, 4), (Zbs, 5), (Zfh, 27), (Zvfh, 30), (Zicond, 35)];
    bits.map(|(feature, bit)| (feature, extensions[1] >> bit & 1 != 0)).into()
}

#[cfg(target_arch = "x86_64")]
fn reported() -> Vec<(Feature, bool)> {
    let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap();
    let has = |feature: Feature| (feature, cpuinfo.split_whitespace().any(|flag| flag == feature.name()));
    [Feature::Ssse3, Feature::Avx, Feature::Avx2, Feature::Bmi2, Feature::Avx512f].map(has).into()
}

#[test]
fn the_hosts_features_are_those_that_the_kernel_reports() {
    for (feature, present) in reported() {
        assert_eq!(Model::host().has(feature), present, "{feature:?}");
    }
}

/// A sample, as under an emulator the compiler itself is slow.
#[test]
fn selected_shapes_run_in_the_jit() {
    let model = Model::host();
    let (module, calls) = generate_sample(&model, &mut Random::named("host"), 23);
    let compiled = compile(&module, &model);
    compare(&module, &compiled, &model, &calls, &executors::jit(&module, &compiled, &model, &calls));
}
