//! Files of each version of the text and the bitcode still open, and mean what they did.
//!
//! Nothing in `tests/stored` is ever written again. A new version adds its own files.

use hemi::{Call, Interpreter, Module};

use crate::root;

#[test]
fn a_file_of_each_version_opens_and_runs() {
    // Version 1 of the bitcode cannot hold this program. Its file is among the tests of `hemi-ir`.
    for (extension, versions) in
        [("hemi", 1..=hemi_ir::text::VERSION), ("hbc", 2..=hemi_ir::bitcode::VERSION)]
    {
        for version in versions {
            let module =
                Module::read(root().join(format!("tests/stored/version-{version}.{extension}"))).unwrap();
            let call = Call::parse(&module, "@f(3, f16{0.5, 1.5, 2.0}, out: i32[4])").unwrap();
            let expected = call.parse_outcome(&module, "7.0, out: {6, 8, 10, 12}").unwrap();
            expected.check_same(&Interpreter::new(&module).unwrap().run(&call).unwrap()).unwrap();
        }
    }
}
