//! The bitcode.

use hemi_ir::{Module, bitcode, text};

use crate::text::EVERYTHING;

fn everything() -> Module {
    text::parse("everything.hemi", EVERYTHING).unwrap()
}

#[test]
fn it_holds_all_that_the_text_does_in_less_room() {
    let (module, bytes) = (everything(), bitcode::write(&everything()));
    let read = bitcode::read("a.hbc", &bytes).unwrap();
    assert_eq!(text::print_with_locations(&read), text::print_with_locations(&module));
    assert_eq!(bitcode::write(&read), bytes);
    assert!(2 * bytes.len() < text::print_with_locations(&module).len(), "{} bytes", bytes.len());
}

/// The file was written by the first release. It must never be written again.
#[test]
fn a_file_of_version_1_still_opens() {
    let module = bitcode::read("version-1.hbc", include_bytes!("version-1.hbc")).unwrap();
    assert_eq!(text::print(&module), text::print(&everything()));
}

#[test]
fn other_files_and_newer_versions_are_refused() {
    let error = |bytes: &[u8]| bitcode::read("a.hbc", bytes).unwrap_err().to_string();
    assert_eq!(error(b"hemi 1\n"), "a.hbc: this is not hemi bitcode");
    assert_eq!(error(b"\0hemi\n\x09"), "a.hbc: this is version 9 of the bitcode; this release reads up to 3");
    assert_eq!(
        error(b"\0hemi\n\x01\0\0\0\xff\xff\xff\x7f"),
        "a.hbc: the bitcode is damaged near byte 14: the file ends too soon"
    );
}

#[test]
fn damage_never_causes_a_panic() {
    let bytes = bitcode::write(&everything());
    for position in 0..bytes.len() {
        assert!(bitcode::read("a.hbc", &bytes[..position]).is_err());
        for change in [1, 2, 0x10, 0x80, 0xff] {
            let mut damaged = bytes.clone();
            damaged[position] ^= change;
            if let Ok(module) = bitcode::read("a.hbc", &damaged) {
                crate::text::check_any_module(&module);
            }
        }
    }
}

#[test]
fn it_holds_constructors_and_variables() {
    let source = "func @f() constructor 7 destructor 65535 {\n    $0 = slot 8, align 4, variable \"a b\" i32 unsigned\n    return\n}\n";
    let read = bitcode::read("a.hbc", &bitcode::write(&text::parse("a.hemi", source).unwrap())).unwrap();
    assert!(text::print(&read).ends_with(source), "{}", text::print(&read));
}
