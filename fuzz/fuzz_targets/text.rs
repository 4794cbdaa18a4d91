//! The reader of IR text.

#![no_main]

libfuzzer_sys::fuzz_target!(|source: &str| {
    hemi_ir::text::parse("input", source).iter().for_each(hemi_fuzz::check);
});
