//! The reader of model files.

#![no_main]

libfuzzer_sys::fuzz_target!(|source: &str| {
    if let Ok(model) = hemi_microarch::Model::parse("input", source) {
        hemi_microarch::Model::parse("written", &model.to_file()).expect("a written model is read back");
    }
});
