//! The reader of LLVM IR.

#![no_main]

libfuzzer_sys::fuzz_target!(|source: &str| {
    hemi_import::llvm::read("input", source).iter().for_each(hemi_fuzz::check);
});
