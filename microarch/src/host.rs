//! Finds the model of the machine that hemi runs on.

use crate::{Arch, Feature, Model};

impl Model {
    /// The model nearest to this machine's CPU, with the features that it really has.
    pub fn host() -> Model {
        macro_rules! detected {
            ($($name:tt $feature:ident)*) => {
                [$(std::arch::is_x86_feature_detected!($name).then_some(Feature::$feature)),*]
            };
        }
        let features = detected!(
            "sse3" Sse3 "ssse3" Ssse3 "sse4.1" Sse41 "sse4.2" Sse42 "popcnt" Popcnt "lzcnt" Lzcnt "bmi1" Bmi
            "bmi2" Bmi2 "avx" Avx "avx2" Avx2 "fma" Fma "f16c" F16c
        );
        let mut model = Model::named("znver3").unwrap_or_else(|| Model::generic(Arch::X86_64));
        model.features = features.into_iter().flatten().collect();
        model
    }
}
