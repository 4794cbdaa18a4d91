//! Runs everything under `tests/files`, and checks that a file test can fail.

use crate::{foreign, hemi, output_of, root, run_file_tests, run_file_tests_on, text};

#[test]
fn every_file_test_passes() {
    run_file_tests(&root().join("tests/files"));
}

#[test]
fn every_file_test_passes_on_other_targets() {
    let levels: &[&str] = if foreign::is_full() { &[] } else { &["-O2"] };
    foreign::targets()
        .into_iter()
        .for_each(|row| run_file_tests_on(row, levels, &root().join("tests/files")));
}

#[test]
fn a_wrong_expectation_fails() {
    let code = "func @f(%p: ptr, %x: i32) -> i32 {\n%y = add %x, 1\nstore %p, %y\nreturn %y\n}\n";
    for (directive, complaint) in [
        ("run: @f(i32[1], 1) == 3", "lane 0 of result 1 is 2 (0x2), not 3"),
        ("run: @f(a: i32[1], 1) == a: {5}", "lane 0 of array 1 is 2 (0x2), not 5"),
        ("run: @f(i32[n], 1) for n in 1, 0", "@f(i32[0], 1)"),
        ("run: @f(i32[1], 1) faults", "does not fault"),
        ("run: @g()", "no function @g"),
        ("run: @f(1)", "takes 2 arguments, not 1"),
        ("check: mul", "does not match"),
        ("compile: -O1", "no `check:` line follows"),
        ("error: anything", "the file compiles"),
        ("rum: @f(i32[1], 1)", "no `run:`"),
    ] {
        let file = tempfile::Builder::new().suffix(".hemi").tempfile().unwrap();
        std::fs::write(&file, format!("{code}; {directive}\n")).unwrap();
        let output = output_of(hemi().arg("test").arg(file.path()));
        assert_eq!(output.status.code(), Some(1), "{directive}");
        assert!(text(&output.stderr).contains(complaint), "{directive}: {}", text(&output.stderr));
    }
}
