//! `Executor`: calls in another process give the interpreter's outcomes, and faults are noticed.

use hemi::{Call, Compiler, Executor, Interpreter, Module, Options, Outcome, Target};

const SOURCE: &str = "data @calls align 4 = i32 7
func @main(%p: ptr, %at: i64, %flag: bool) -> i32, ptr, bool {
    %old: i32 = load @calls
    %new = add %old, 1
    store @calls, %new
    %q = ptradd %p, %at
    store %q, i8 1
    %not = xor %flag, true
    return %new, %q, %not
}";

fn run(target: &Target, calls: &[&str]) -> hemi::Result<Vec<Outcome>> {
    let module = Module::parse("source", SOURCE)?;
    let calls: Vec<Call> = calls.iter().map(|call| Call::parse(&module, call).unwrap()).collect();
    Executor::new(target)?.run(&mut Compiler::new(target.clone(), Options::default()), module, &calls)
}

#[test]
fn each_call_starts_afresh_and_agrees_with_the_interpreter() {
    let calls = ["@main(i8[3], 2, true)", "@main(i16[9000], 0, false)", "@main(i8[1], 0, true)"];
    let module = Module::parse("source", SOURCE).unwrap();
    for (call, outcome) in calls.iter().zip(run(&Target::host(), &calls).unwrap()) {
        let expected = Interpreter::new(&module).unwrap().run(&Call::parse(&module, call).unwrap());
        expected.unwrap().check_same(&outcome).unwrap();
    }
}

#[test]
fn a_write_beside_an_array_names_its_call() {
    for (call, cause) in [("@main(i8[3], 3, true)", "SIGSEGV"), ("@main(i8[3], -1, true)", "beside array 1")]
    {
        let error = run(&Target::host(), &["@main(i8[1], 0, true)", call]).unwrap_err().message;
        assert!(error.contains("call 2 of 2") && error.contains(cause), "{error}");
    }
}
