//! The CLIF reader's refusals and traps. `tests/files/clif` has its results.

use hemi_import::clif;
use hemi_ir::interp::{Datum, FaultKind, Interpreter};
use hemi_ir::{Type, verify};

fn function(statements: &str) -> String {
    format!("function %f(i32, f32) {{\nblock0(v0: i32, v1: f32):\n{statements}\nreturn\n}}")
}

#[test]
fn errors_name_the_place_and_the_cause() {
    for (source, expected) in [
        (function("v2 = get_pinned_reg.i64"), "3:6: the instruction `get_pinned_reg.i64` is not supported"),
        (function("v2 = iadd v0, v9"), "3:15: `v9` is not defined here"),
        (function("v2 = iadd v0"), "3:13: expected `,`, found the end of the line"),
        (function("v2 = iconst 1"), "3:6: `iconst` needs a type, as in `.i32`"),
        (
            function("v2 = f32const 0x1.0000001p0"),
            "3:15: expected a value of type f32, found `0x1.0000001p0`",
        ),
        (function("v2 = swiden_low v0"), "3:6: the operands do not suit `swiden_low`"),
        (function("jump block7"), "3:6: there is no `block7`"),
        ("function %f(f128) {\n}".into(), "1:13: the type `f128` is not supported"),
        ("function %f() winch {\n}".into(), "1:15: the calling convention `winch` is not supported"),
        (
            "function %f() {\nblock0:\nreturn".into(),
            "1:1: the function has no closing `}` on a line of its own",
        ),
    ] {
        assert_eq!(clif::read("a.clif", &source).unwrap_err().to_string(), format!("a.clif:{expected}"));
    }
}

#[test]
fn what_traps_in_clif_traps() {
    for (statement, integer, float) in [
        ("v2 = udiv v0, v0", 0, 0.0),
        ("v2 = sdiv_imm v0, -1", i32::MIN, 0.0),
        ("v2 = fcvt_to_sint.i32 v1", 1, 2147483648.0),
        ("v2 = fcvt_to_uint.i32 v1", 1, -1.0),
        ("v2 = fcvt_to_uint.i64 v1", 1, f32::NAN),
        ("v2 = uadd_overflow_trap v0, v0, user1", -1, 0.0),
        ("trapz v0, user1", 0, 0.0),
    ] {
        let module = clif::read("a.clif", &function(statement)).unwrap();
        let run = |integer: i32, float: f32| {
            let arguments =
                [Datum::new(Type::I32, integer as u128), Datum::new(Type::F32, float.to_bits().into())];
            Interpreter::new(&module).unwrap().call("f", &arguments).map_err(|fault| fault.kind)
        };
        assert_eq!(
            [run(1, -0.5), run(integer, float)],
            [Ok(Vec::new()), Err(FaultKind::Trap)],
            "{statement}"
        );
    }
}

#[test]
fn line_ends_do_not_matter_and_damage_never_causes_a_panic() {
    for source in [
        include_str!("../../tests/files/clif/scalars.clif"),
        include_str!("../../tests/files/clif/vectors.clif"),
    ] {
        let directives = |source: &str| clif::test_directives("a.clif", source);
        for line_end in ["\r\n", "\r"] {
            assert_eq!(
                directives(&format!("\u{feff}{}", source.replace('\n', line_end))).unwrap(),
                directives(source).unwrap()
            );
        }
        let words: Vec<&str> =
            source.split_inclusive([' ', '\n', '(', '.']).filter(|word| *word != " ").collect();
        for position in 0..words.len() {
            for other in ["é", words[position * 37 % words.len()], words[position.saturating_sub(3)]] {
                let damaged = [&words[..position], &[other], &words[position + 1..]].concat().concat();
                if let Err(error) =
                    directives(&damaged).and_then(|_| verify::module(&clif::read("a.clif", &damaged)?))
                {
                    assert!(error.line > 0, "{error} has no place");
                }
            }
        }
    }
}
