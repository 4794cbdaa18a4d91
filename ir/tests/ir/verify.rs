//! The verifier.

use hemi_ir::{Function, InstData, Loc, Module, Opcode, Type, text, verify};

/// A function of these statements, with `|` between them.
fn function(statements: &str) -> Module {
    let head = "data @tls thread_local = zeros 4\nlocal func @nowhere()";
    let params = "%i: i32, %f: f32, %v: f32x4, %p: ptr, %c: bool, %e: e4m3";
    text::parse("a.hemi", &format!("{head}\nfunc @f({params}) {{\n{}\n}}", statements.replace('|', "\n")))
        .unwrap()
}

#[test]
fn an_error_shows_its_place_and_instruction() {
    let error = verify::module(&function("  %x = add %i, %f|return")).unwrap_err();
    let expected =
        "a.hemi:4:3: in @f: operand 2 of `add` must be of type i32, not f32\n    %x: i32 = add %i, %f";
    assert_eq!(error.to_string(), expected);
}

#[test]
fn ill_formed_code_is_rejected() {
    for (statements, cause) in [
        ("%x = add %f, %f", "`add` takes integers, not f32"),
        ("%x = fadd %e, %e", "e4m3 has no arithmetic"),
        ("%x: i64 = add %i, %i", "gives i32, not i64"),
        ("%x = fadd nsw %f, %f", "cannot carry these flags"),
        ("add %i, %i", "has 1 results, not 0"),
        ("%x: i8 = sext %i", "a wider type"),
        ("%x: f32 = fconvert %f", "another type"),
        ("%x: f16x2 = fconvert %v", "keeps the lane count"),
        ("%x: i64 = bitcast %f", "keeps the size"),
        ("%x: i16x4 = fcmp oeq %v, %v", "gives boolx4"),
        ("%x = select %i, %f, %f", "must be of type bool"),
        ("%x = extract %v, 4", "has no lane 4"),
        ("%x = shuffle %v, %v, [0, 8]", "have no lane 8"),
        ("%x = reduce fsub %v", "cannot combine lanes"),
        ("%x = reduce add %v", "takes integers"),
        ("%x = sdot %i, i8x8 0, 0", "the factors must be"),
        ("%x: bool = load %p", "a form in memory"),
        ("%x: i128 = atomic_load seq_cst %p", "at most 64 bits"),
        ("atomic_store acquire %p, %i", "cannot have the order"),
        ("va_start %p", "variable arguments"),
        ("call @f(%i)", "the call passes (i32) where"),
        ("call %p(%i) as (i32 noalias)", "is no ptr"),
        ("%x: i32 = load @tls", "is thread-local"),
        ("%x = thread_local @f", "is not thread-local"),
        ("call @nowhere()", "has no definition"),
        ("return %i|next:", "returns (i32) where () is expected"),
        ("jump next(%f)|next(%x: i32):", "passes (f32) where (i32)"),
        ("switch %i, next, [1: next, 1: next]|next:", "two cases for 1"),
        ("switch %i, next, [%i: next]|next:", "must be constants"),
        ("entry:|branch %c, entry(%i, %f, %v, %p, %c, %e), next|next:", "lead to the entry"),
        ("fence seq_cst|next:", "must end in a terminator"),
        ("jump next|empty:|next:", "`empty` is empty"),
        ("%x: i32 = add %y, 1|%y: i32 = add %x, 1", "used before it is defined"),
        (
            "branch %c, arm, join|arm:|%x = add %i, 1|jump join|join:|%y = add %x, 1",
            "not defined on every path",
        ),
    ] {
        let error = verify::module(&function(&format!("{statements}|return"))).expect_err(statements);
        assert!(error.message.contains(cause), "{statements}: {error}");
    }
}

#[test]
fn mistakes_of_passes_are_rejected_and_still_print() {
    type Mistake = fn(&mut Function);
    let mistakes: [(Mistake, &str); 5] = [
        (
            |func| func.retain_insts(func.entry(), |func, inst| func[inst].opcode != Opcode::Add),
            "is not in the function",
        ),
        (
            |func| func.replace(func.result(func.insts(func.entry())[0]), func.params(func.entry())[0]),
            "was replaced",
        ),
        (|func| func.append(func.entry(), func.insts(func.entry())[0]), "placed twice"),
        (|func| func.set_blocks(vec![func.entry()]), "a block that is not in the function"),
        (
            |func| {
                _ = func.append_new(func.entry(), InstData::new(Opcode::Load, &[]), [Type::I8], Loc::UNKNOWN)
            },
            "wrong kind of immediate",
        ),
    ];
    for (mistake, cause) in mistakes {
        let mut module = function("%x = add %i, 1|jump next(%x)|next(%y: i32):|return");
        verify::module(&module).unwrap();
        mistake(&mut module.functions[0]);
        let error = verify::function(&module.functions[0], &module.symbols).expect_err(cause);
        assert!(error.message.contains(cause), "{error}");
        assert!(text::print(&module).contains("func @f("));
    }
}
