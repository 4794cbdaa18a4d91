//! The reader of bitcode.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    hemi_ir::bitcode::read("input", bytes).iter().for_each(hemi_fuzz::check);
});
