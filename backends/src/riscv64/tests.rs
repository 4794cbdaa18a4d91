//! LLVM's assembler and disassembler check every row of the standard tables. The ET-SOC's rows, which they
//! lack, are checked by running them.

use std::io::Write;
use std::process::{Command, Stdio};

use super::branches::Branches;
use super::constants::{Plan, split};
use super::encoding::{Field, Row, Syntax, Values};
use super::inst::Test;
use super::listing::{decode, spell};
use super::table::all_rows;
use crate::machine::assembler::BranchEncoding;

fn llvm_mc(options: &[&str], features: &str, input: String) -> Vec<String> {
    let features = format!("-mattr=+m,+a,+f,+d,+v,+zba,+zbb,+zbs,+zicond,+zicbop,+zfh{features}");
    let mut command = Command::new("llvm-mc-19");
    command.args(["-triple=riscv64", "-M", "no-aliases", &features]).args(options);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("llvm-mc-19 is installed");
    let mut stdin = child.stdin.take().unwrap();
    std::thread::spawn(move || stdin.write_all(input.as_bytes()));
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    let lines = String::from_utf8(output.stdout).unwrap();
    lines.lines().map(|line| line.trim().to_owned()).filter(|line| !line.starts_with('.')).collect()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:#04x}")).collect::<Vec<_>>().join(",")
}

fn text(row: &Row, values: &Values) -> String {
    let target = row.fields.iter().zip(values).find(|(field, _)| field.syntax == Syntax::Target);
    spell(row, values, None) + &target.map_or(String::new(), |(_, distance)| distance.to_string())
}

fn check_assembly(features: &str, cases: &[(String, Vec<u8>)]) {
    let lines =
        llvm_mc(&["-show-encoding"], features, cases.iter().map(|(text, _)| format!("{text}\n")).collect());
    assert_eq!(lines.len(), cases.len());
    for ((text, bytes), line) in cases.iter().zip(lines) {
        assert!(
            line.ends_with(&format!("[{}]", hex(bytes))),
            "`{text}` is {}, but LLVM has {line}",
            hex(bytes)
        );
    }
}

/// Values that set each bit of a field in turn.
fn samples(field: &Field) -> Vec<i32> {
    match field.syntax {
        Syntax::Rounding => (0..5).collect(),
        Syntax::VectorType => vec![0xc0, 0xd9, 0xc5, 0xce, 0xd7],
        _ => {
            (0..21).flat_map(|bit| [1 << bit, -1 << bit]).filter(|&value| field.holds(value.into())).collect()
        }
    }
}

#[test]
fn llvm_agrees_with_every_row() {
    let mut cases = Vec::new();
    for row in all_rows(false) {
        // Registers differ from all samples and from each other, as some instructions demand.
        let usual = |index: usize| match row.fields.get(index).map(|field| field.syntax) {
            Some(Syntax::Integer | Syntax::Float | Syntax::Vector | Syntax::Base) => [10, 12, 14, 18][index],
            Some(Syntax::Accesses | Syntax::VectorType) => samples(&row.fields[index])[0],
            _ => 0,
        };
        let mut all = vec![std::array::from_fn(usual)];
        for (index, field) in row.fields.iter().enumerate() {
            let is_group = row.name[0] == "vmv2r.v";
            let values = samples(field).into_iter().filter(|value| !is_group || value % 2 == 0);
            all.extend(
                values.map(|value| {
                    std::array::from_fn(|other| if other == index { value } else { usual(other) })
                }),
            );
        }
        for values in all {
            let bytes = row.encode(&values).to_le_bytes().to_vec();
            assert_eq!(decode(&bytes, false).0.encode(&decode(&bytes, false).1), row.encode(&values));
            cases.push((text(row, &values), bytes));
        }
    }
    assert!(cases.len() > 5000, "the walk covers the tables");
    check_assembly("", &cases);

    let lines = llvm_mc(&["--disassemble"], "", cases.iter().map(|(_, bytes)| hex(bytes) + "\n").collect());
    assert_eq!(lines.len(), cases.len());
    for ((text, _), line) in cases.iter().zip(lines) {
        assert_eq!(text.split_whitespace().next(), line.split_whitespace().next());
    }
}

#[test]
fn llvm_compresses_as_the_table_does() {
    let mut cases = Vec::new();
    for row in all_rows(false) {
        for short in row.shorts {
            let before = cases.len();
            let words = (0..=u16::MAX).filter(|word| word & 0xe003 == short.0 & 0xe003);
            // Nothing makes a constant in the stack pointer, where `c.lui` is another instruction.
            for values in words
                .filter_map(|word| short.decode(word))
                .filter(|values| row.name[0] != "lui" || values[0] != 2)
            {
                let mut bytes = Vec::new();
                row.write(&values, true, &mut bytes);
                assert_eq!((decode(&bytes, false).0.name, decode(&bytes, false).1), (row.name, values));
                cases.push((text(row, &values), bytes));
            }
            assert!(cases.len() > before, "a form of {} is used", row.name.concat());
        }
    }
    check_assembly(",+c", &cases);
}

#[test]
fn branches_reach_their_targets_at_every_size() {
    let branches = Branches { may_compress: true };
    let conditions = [None, Some(Test(0, [8, 0])), Some(Test(5, [8, 9]))];
    let edges = [8, 11, 12, 20, 30].into_iter().flat_map(|bit| [1_i64 << bit, -1 << bit]);
    for (distance, condition) in edges
        .flat_map(|edge| (-5..5).map(move |step| edge + 2 * step))
        .flat_map(|distance| conditions.map(|condition| (distance, condition)))
    {
        let (least, most) = (branches.size(condition, distance), branches.size(condition, i32::MAX.into()));
        for size in [2, 4, 8, 12].into_iter().filter(|size| (least..=most).contains(size)) {
            let mut code = Vec::new();
            branches.write(condition, size, distance, &mut code);
            assert_eq!(code.len(), size as usize);
            let skipped = if condition.is_some() && size > 4 { 4 } else { 0 };
            let reached = match decode(&code[skipped..], false) {
                (row, values, _) if row.name[0] == "auipc" => {
                    (values[1] << 12) + decode(&code[skipped + 4..], false).1[1]
                }
                (row, values, _) => values[row.fields.len() - 1],
            };
            assert_eq!(skipped as i64 + i64::from(reached), distance);
        }
    }
}

#[test]
fn plans_make_their_constants() {
    let patterns =
        [1_i64, -1, 0x7ff, 0x800, 0x7fff_f800, 0x7fff_ffff, 0xffff_ffff, -0x8000_0000, 0x1234_5678];
    for constant in patterns
        .into_iter()
        .flat_map(|bits| (0..64).flat_map(move |count| [bits << count, (bits as u64 >> count) as i64]))
    {
        let Some(Plan { word, shift }) = Plan::of(constant) else { continue };
        let (high, low) = split(word);
        let made = i64::from((high << 12).wrapping_add(low));
        let shifted = shift.map_or(made, |(row, count)| match row.name[0] {
            "slli" => made << count,
            _ => (made as u64 >> count) as i64,
        });
        assert_eq!(shifted, constant);
    }
}
