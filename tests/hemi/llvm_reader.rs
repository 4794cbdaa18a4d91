//! The LLVM reader on text that it must refuse, and on text that is damaged.

use hemi::Module;

use crate::root;

#[test]
fn a_refusal_names_the_construct_and_its_line() {
    let nested = format!("%a = alloca {}i8{}", "[1 x ".repeat(50_000), "]".repeat(50_000));
    for (line, complaint) in [
        ("%a = fadd x86_fp80 undef, undef", "`x86_fp80` is not supported"),
        ("%a = add i256 0, 0", "`add` on `i256` is not supported"),
        ("%a = load <vscale x 4 x i32>, ptr %p", "scalable vector"),
        ("%a = load i32, ptr addrspace(1) null", "addrspace"),
        ("%a = call i32 @llvm.x86.sse2.pmovmskb.128(<16 x i8> undef)", "`llvm.x86.sse2.pmovmskb.128`"),
        ("%a = call i32 asm \"nop\", \"=r\"()", "inline assembly"),
        ("%a = call win64cc i32 %p()", "`win64cc`"),
        ("invoke void %p() to label %a unwind label %b", "`invoke`"),
        ("%a = load atomic i128, ptr %p seq_cst, align 16", "atomic `i128`"),
        ("%a = add i32 %missing, 1", "`%missing` is not defined"),
        ("%a = add i32 %p, 1", "has type `ptr`, not `i32`"),
        ("%p = add i32 1, 1", "defined twice"),
        ("call void @missing()", "`@missing` is not defined"),
        ("%a = alloca %missing", "`%missing` is not defined"),
        ("%a = alloca %cycle", "nests more than"),
        (&nested, "nests more than"),
        ("%a = alloca [99999999999 x [99999999999 x i8]]", "larger than the address space"),
        ("%a = load [100000 x i8], ptr %p", "more than 4096 scalars"),
        ("%a = frobnicate i32 1", "expected an instruction, found `frobnicate`"),
    ] {
        let source =
            format!("%cycle = type {{ %cycle }}\ndefine void @f(ptr %p) {{\n  {line}\n  ret void\n}}\n");
        let error = Module::parse_llvm("f.ll", &source).unwrap_err();
        let expected_line = if line.contains("%cycle") { 1 } else { 3 };
        assert!(error.message.contains(complaint) && error.line == expected_line, "{line:.80}: {error}");
    }
    for (source, complaint) in [
        ("module asm \"nop\"", "inline assembly"),
        ("target datalayout = \"e-p:32:32\"", "pointers are not 64 bits"),
        ("@a = global i32 0, section \".init_array\"", "`section`"),
        ("@a = alias i32, ptr @b", "alias"),
        ("@a = global [2 x i8] c\"abc\"", "3 bytes"),
        ("define void @f() {", "no closing `}`"),
    ] {
        let error = Module::parse_llvm("f.ll", source).unwrap_err();
        assert!(error.message.contains(complaint) && error.line == 1, "{source}: {error}");
    }
}

fn samples() -> impl Iterator<Item = String> {
    let read = |name| std::fs::read_to_string(root().join(format!("tests/files/llvm/{name}.ll"))).unwrap();
    ["clang19", "clang23", "facts", "odd_widths"].into_iter().map(read)
}

#[test]
fn text_as_people_save_it_reads_alike() {
    for sample in samples() {
        let saved = format!("\u{feff}{}", sample.trim_end().replace('\n', " \r\n").replace("\n  ", "\n\t"));
        let on_an_old_mac = Module::from_bytes("F.LL", sample.replace('\n', "\r").as_bytes()).unwrap();
        let [clean, saved] =
            [sample, saved].map(|text| Module::parse_llvm("f.ll", &text).unwrap().to_string());
        assert_eq!(clean, saved);
        assert_eq!(clean, on_an_old_mac.to_string());
    }
}

/// Each word in turn is cut off, or replaced by others from the same text.
#[test]
fn damaged_text_is_refused_with_a_place_or_read() {
    let (mut refused, mut read) = (0, 0);
    for sample in samples() {
        let code: String =
            sample.lines().filter(|line| !line.starts_with(';')).flat_map(|line| [line, "\n"]).collect();
        let words: Vec<&str> = code.split_inclusive([' ', '\n', '(']).collect();
        for index in 0..words.len() {
            let others = [1, 7, 31, 101].map(|step| words[(index * step + step) % words.len()]);
            let replaced = others
                .into_iter()
                .chain(["", "é", "0 ", "<1 x i1> "])
                .map(|word| [&words[..index], &[word], &words[index + 1..]].concat());
            for damaged in replaced.chain([words[..index].to_vec()]) {
                match Module::parse_llvm("f.ll", &damaged.concat()) {
                    Ok(_) => read += 1,
                    Err(error) => {
                        assert!(error.line > 0, "{error}");
                        refused += 1;
                    }
                }
            }
        }
    }
    assert!(refused > read && read > 0);
}
