//! The text form.

use hemi_ir::{Module, Opcode, text, verify};

/// Every construct of version 1, as the printer writes it.
pub const EVERYTHING: &str = include_str!("everything.hemi");

/// Any module prints; and if the verifier accepts it, the text reads back as the same.
pub fn check_any_module(module: &Module) {
    let printed = text::print(module);
    if verify::module(module).is_ok() {
        let read = text::parse("printed", &printed).unwrap_or_else(|error| panic!("{error}\n{printed}"));
        assert_eq!(text::print(&read), printed);
    }
}

fn reprinted(source: &str) -> String {
    text::print(&text::parse("a.hemi", source).unwrap())
}

#[test]
fn printing_gives_back_the_text() {
    let module = text::parse("everything.hemi", EVERYTHING).unwrap();
    verify::module(&module).unwrap();
    assert_eq!(text::print(&module), EVERYTHING);
}

#[test]
fn locations_are_kept() {
    let source = "func @f() {\n  fence seq_cst at \"a b.c\":7:2\n  fence seq_cst at unknown\n\treturn\n}";
    let printed = text::print_with_locations(&text::parse("a.hemi", source).unwrap());
    for line in
        ["@f() at \"a.hemi\":1:1 {", "seq_cst at \"a b.c\":7:2", "at unknown", "return at \"a.hemi\":4:2"]
    {
        assert!(printed.contains(line), "{printed}");
    }
    assert_eq!(text::print_with_locations(&text::parse("other", &printed).unwrap()), printed);
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    let saved = format!(
        "\u{feff}; é\r\n\r\n{}",
        EVERYTHING.trim_end().replace('\n', " ; note\r\n").replace("    ", "\t")
    );
    assert_eq!(reprinted(&saved), EVERYTHING);
    assert_eq!(reprinted(&saved.replace('\n', "")), EVERYTHING);
}

#[test]
fn types_are_inferred_across_blocks_and_data_takes_typed_values() {
    let source = "const @d = f16 [1.0,
        -2], i8 255
    func @f(%x: f16x2) -> bool {
        jump second
    first:
        %c = fcmp olt 1, %y
        return %c
    second:
        %y = extract %x, 0
        jump first
    }";
    let printed = reprinted(source);
    assert!(printed.contains(r#"const @d align 16 = "\00<\00\c0\ff""#), "{printed}");
    assert!(printed.contains("%c: bool = fcmp olt 1.0, %y"), "{printed}");
}

#[test]
fn clashing_names_are_told_apart() {
    let mut module =
        text::parse("a", "func @f(%a: i8, %b: i8, %c: i8, %d: i8, %e: i8) {\nreturn\n}").unwrap();
    let func = &mut module.functions[0];
    for (param, name) in func.params(func.entry()).to_vec().into_iter().zip(["x", "x.1", "x", "7", "\n"]) {
        func.value_names.insert(param, name.into());
    }
    assert!(text::print(&module).contains(r#"(%x: i8, %x.1: i8, %x.2: i8, %0: i8, %"\n": i8)"#));
    check_any_module(&module);
}

#[test]
fn errors_name_the_place_and_the_cause() {
    let body = |statements: &str| format!("func @f(%x: i8) {{\n{statements}\nreturn\n}}");
    for (source, expected) in [
        ("hemi 2\n#".into(), "1:6: this is version 2 of the IR text; this release reads up to 1"),
        ("fun @f()".into(), "1:1: expected `func`, `data` or `const`, found `fun`"),
        ("func @été()".into(), "1:7: a name with 'é' needs quotes around it"),
        ("func @f(i7)".into(), "1:9: expected a type, found `i7`"),
        ("func @f()\ndata @f".into(), "2:6: `@f` is declared twice"),
        ("func @f() {\nreturn\n".into(), "1:6: the body of `@f` has no closing `}`"),
        ("data @d = \"abc".into(), "1:11: this string has no closing quote"),
        ("data @d = zeros 9999999999, i8 1".into(), "1:29: too many `zeros` come before these bytes"),
        (body("%y = plus %x, 1"), "2:6: there is no operation `plus`"),
        (body("%y = add %x"), "2:12: expected `,`, since `add` takes 2 operands, found the end of the line"),
        (body("%y = add %x, 256"), "2:14: `256` is not a value of type i8"),
        (body("%y = add %x, [1, 2]"), "2:14: a list of 2 values is not of type i8"),
        (body("%y = add %z, 1"), "2:10: `%z` is not defined"),
        (body("%x = add %x, 1"), "2:1: `%x` is defined twice"),
        (body("%y = add %z, 1\n%z = add %y, 1"), "2:1: `%y` is defined in terms of itself"),
        (body("%y = sext %x"), "2:1: `%y` needs a type, as in `%x: i32 = sext ...`"),
        (body("store null, 1"), "2:13: `1` needs a type before it, as in `i32 0`"),
        (body("call @g()"), "2:6: `@g` is not declared"),
        (body("jump next\nlast:"), "2:6: there is no block `next`"),
        (body("trap"), "3:1: expected a label such as `next:`, since the block has ended, found `return`"),
    ] {
        assert_eq!(text::parse("a.hemi", &source).unwrap_err().to_string(), format!("a.hemi:{expected}"));
    }
}

#[test]
fn damage_never_causes_a_panic() {
    let words: Vec<&str> =
        EVERYTHING.split_inclusive([' ', '\n', '(', ',']).filter(|word| *word != " ").collect();
    for position in 0..words.len() {
        let other = words[position * 37 % words.len()];
        for changed in [&words[..position], &[&words[..position], &[other], &words[position + 1..]].concat()]
        {
            text::parse("a.hemi", &changed.concat()).iter().for_each(check_any_module);
        }
    }
}

#[test]
fn long_chains_need_no_deep_stack() {
    let chain: String = (0..20_000).map(|index| format!("%{index} = add %{}, 1\n", index + 1)).collect();
    let module = text::parse("a", &format!("func @f(%20000: i8) {{\n{chain}return\n}}")).unwrap();
    assert!(verify::module(&module).unwrap_err().message.contains("used before it is defined"));
}

#[test]
fn the_reference_names_every_operation_and_its_examples_verify() {
    let reference = include_str!("../../../docs/ir.md");
    for opcode in Opcode::ALL {
        assert!(reference.contains(&format!("`{opcode}`")), "{opcode}");
    }
    for example in reference.split("```hemi\n").skip(1) {
        crate::interp::module(example.split("```").next().unwrap());
    }
}

#[test]
fn a_label_may_be_spelled_like_any_other_word() {
    for word in
        ["tail", "fast", "exact", "volatile", "at", "cold", "align", "i32", "true", "undef", "jump", "slot"]
    {
        let source = format!(
            "func @f(%c: bool) {{\n    jump {word}(%c)\n{word}(%d: bool):\n    branch %d, {word}(%c), {word}(%d)\n}}\n"
        );
        assert!(reprinted(&source).ends_with(&source), "{}", reprinted(&source));
    }
}
