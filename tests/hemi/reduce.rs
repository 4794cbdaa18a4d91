//! `hemi reduce`. A false `noalias` stands in for a wrong pass: the interpreter ignores it, and the passes do not.

use crate::{hemi, output_of, text};

const WRONG: &str = "\
const @table = i32 [1, 2, 3]

func @unrelated(%x: i32) -> i32 {
    %first: i32 = load @table
    %y = mul %x, %first
    return %y
}

func @f(%p: ptr noalias, %q: ptr noalias, %n: i32) -> i32 {
    jump loop(0, 0)
loop(%i: i32, %sum: i32):
    %term = call @unrelated(%i)
    %more = add %sum, %term
    %next = add %i, 1
    %again = icmp slt %next, %n
    branch %again, loop(%next, %more), done
done:
    store %p, i32 1
    store %q, i32 2
    %seen: i32 = load %p
    %result = add %seen, %more
    return %result
}
; run: @unrelated(3) == 3
; run: @f(a: i32[1], a, n) for n in 3..=5
";

/// The exit status, the output and the messages of a subcommand.
fn run(command: &str, source: &str, options: &[&str]) -> (Option<i32>, String, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.hemi"), source).unwrap();
    let output = output_of(hemi().current_dir(&folder).args([command, "a.hemi"]).args(options));
    (output.status.code(), text(&output.stdout), text(&output.stderr))
}

#[test]
fn a_wrong_result_shrinks_and_names_its_pass() {
    let (status, reduced, story) = run("reduce", WRONG, &[]);
    assert_eq!(status, Some(0), "{story}");
    assert!(story.contains("the first pass that changes the result is `memory`, in @f"), "{story}");
    assert!(reduced.lines().filter(|line| line.starts_with("    ")).count() <= 4, "{reduced}");
    assert!(!reduced.contains("@unrelated") && !reduced.contains("@table"), "{reduced}");
    assert!(run("test", &reduced, &[]).2.contains("@f(a: i32[1], a, 3), interpreted after -O1"));
}

#[test]
fn a_refusal_shrinks() {
    let source = WRONG.replace("; run", ";").replace("call @", "call returns_twice @");
    let (status, reduced, story) = run("reduce", &source, &["--target", "js", "-O0"]);
    assert_eq!(status, Some(0), "{story}");
    assert!(reduced.contains("returns_twice") && !reduced.contains("store"), "{reduced}");
}

#[test]
fn what_hemi_gets_right_is_left_alone() {
    let (status, _, story) = run("reduce", &WRONG.replace(" noalias", ""), &[]);
    assert!(status == Some(1) && story.contains("nothing to reduce"), "{story}");
    let (status, _, story) = run("reduce", &WRONG.replace(" noalias", "").replace("== 3", "== 4"), &[]);
    assert!(status == Some(1) && story.contains("it is not the compiler that fails"), "{story}");
    assert_eq!(run("reduce", WRONG, &["-o", "a.hemi"]).0, Some(2));
}
