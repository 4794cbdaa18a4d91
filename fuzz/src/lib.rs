//! What must hold of any module that a reader accepts.

use hemi_ir::{Module, bitcode, text, verify};

/// Data of this size is slow to print, and teaches nothing.
const MOST_DATA_BYTES: usize = 1 << 16;

/// If the verifier accepts a module, it also accepts what its text and its bitcode are read back as.
pub fn check(module: &Module) {
    let contents = module.symbols.iter().filter_map(|(_, symbol)| symbol.data()?.initializer.as_ref());
    if verify::module(module).is_err() || contents.map(|data| data.bytes.len()).sum::<usize>() > MOST_DATA_BYTES {
        return;
    }
    let printed = text::print(module);
    for read in [text::parse("printed", &printed), bitcode::read("written", &bitcode::write(module))] {
        let read = read.unwrap_or_else(|error| panic!("{error}\n{printed}"));
        verify::module(&read).unwrap_or_else(|error| panic!("{error}\n{printed}"));
    }
}
