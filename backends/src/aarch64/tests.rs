//! Checks the table against LLVM's assembler and disassembler.

use std::io::Write;
use std::process::{Command, Stdio};

use hemi_microarch::{Arch, Feature};

use super::encoding::{Row, Size, Slot, View};
use super::immediates::{mask_bits, mask_from_bits};
use super::{listing, table};

/// What `llvm-mc` prints for some lines, and its complaints.
fn llvm_mc(action: &str, features: &[Feature], input: String) -> (Vec<String>, String) {
    let switch = |feature: &Feature| {
        format!("{}{}", if features.contains(feature) { '+' } else { '-' }, feature.name())
    };
    let known = Feature::ALL.iter().filter(|feature| feature.arch() == Arch::Aarch64);
    let (on, off): (Vec<_>, Vec<_>) = known.map(switch).partition(|switch| switch.starts_with('+'));
    let mut command = Command::new("llvm-mc-19");
    command.args(["--triple=aarch64", action, &format!("--mattr={}", [off, on].concat().join(","))]);
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().expect("llvm-mc-19 is installed: run scripts/install-tools");
    let mut stdin = child.stdin.take().unwrap();
    let writer = std::thread::spawn(move || stdin.write_all(input.as_bytes()));
    let output = child.wait_with_output().unwrap();
    writer.join().unwrap().unwrap();
    let lines = String::from_utf8(output.stdout).unwrap();
    let lines = lines.lines().map(str::trim).filter(|line| !line.starts_with(['.', '/']));
    (lines.map(|line| line.replace('\t', " ")).collect(), String::from_utf8(output.stderr).unwrap())
}

/// A value for the slot at an index, made from random bits.
fn sample(row: &Row, size: Size, index: usize, random: u32) -> u32 {
    let (slot, value) = row.decode(size, random).nth(index).unwrap();
    match slot {
        // Registers that are equal, or the last, would make other instructions of some rows.
        Slot::Register(View::Factor, _) => value,
        Slot::Register(..) => 6 * index as u32 + random % 6,
        Slot::Mask => mask_bits(mask_from_bits(value & !1), size.bits()).unwrap_or(0),
        Slot::Shift => (value >> 6) % 3 * 64 + (value % size.bits()).max(1),
        Slot::Extend => [0, 1, 2, 4, 5, 6][random as usize % 6] * 8 + value % 5,
        Slot::Index => value & !0b1110 | [0b0100, 0b0110, 0b1100][random as usize % 3],
        Slot::Cond(_) | Slot::Inverse => value % 14,
        Slot::Halfword | Slot::Addend | Slot::Left => value | 1,
        _ => value,
    }
}

/// Some words of each row at each size, with their text.
fn samples() -> Vec<(&'static Row, Size, u32, String)> {
    let mut state = 1_u64;
    let mut random = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 32) as u32
    };
    let sized = table::rows().flat_map(|row| row.sizes().flat_map(move |size| [(row, size); 6]));
    let example = |(row, size): (&'static Row, Size)| {
        let slots = (0..row.slots().len()).filter(|&index| !matches!(row.slots[index], Slot::Word(_)));
        let word =
            row.encode(size, &slots.map(|index| sample(row, size, index, random())).collect::<Vec<_>>());
        let decoded = listing::decode(word);
        (
            row,
            size,
            word,
            decoded.text + &decoded.branch.map(|distance| format!("#{distance}")).unwrap_or_default(),
        )
    };
    sized.map(example).collect()
}

fn spelled(word: u32) -> String {
    word.to_le_bytes().map(|byte| format!("{byte:#04x}")).join(",")
}

#[test]
fn llvm_agrees_with_every_row() {
    let (samples, features) = (samples(), Feature::ALL);
    assert!(table::rows().all(|row| row.sizes().next().is_some()));
    let source = samples.iter().map(|(.., text)| format!("{text}\n")).collect();
    let (assembled, complaints) = llvm_mc("--show-encoding", features, source);
    assert_eq!((assembled.len(), &complaints[..]), (samples.len(), ""));
    let words = samples.iter().map(|&(_, _, word, _)| spelled(word) + "\n").collect();
    let (disassembled, complaints) = llvm_mc("--disassemble", features, words);
    assert_eq!((disassembled.len(), &complaints[..]), (samples.len(), ""));
    for (((.., word, text), assembled), disassembled) in samples.iter().zip(assembled).zip(disassembled) {
        // The assembler repeats an instruction in the disassembler's own spelling, before its bytes.
        let bare = |line: &str| line.split("//").next().unwrap().trim().to_owned();
        assert_eq!(bare(&assembled), bare(&disassembled), "{text}");
        assert!(
            assembled.contains(&spelled(*word)) || text.starts_with("adrp"),
            "{text} is {word:08x}: {assembled}"
        );
    }
}

#[test]
fn llvm_agrees_on_the_feature_of_every_row() {
    let samples = samples();
    let extensions =
        [Feature::Lse, Feature::Rcpc, Feature::DotProd, Feature::FullFp16, Feature::Bf16, Feature::I8mm];
    for missing in extensions.into_iter().chain([Feature::Neon]) {
        let all: hemi_microarch::Features = extensions.into_iter().collect();
        let features = all.without(missing);
        let source = samples.iter().map(|(.., text)| format!("{text}\n")).collect();
        let (_, complaints) = llvm_mc("--show-encoding", &features.iter().collect::<Vec<_>>(), source);
        let line = |complaint: &str| complaint.strip_prefix("<stdin>:")?.split(':').next()?.parse().ok();
        let refused: Vec<usize> = complaints.lines().filter_map(line).collect();
        for (line, (row, size, _, text)) in (1..).zip(&samples) {
            let is_missing = row.needs(*size).is_some_and(|feature| !features.has(feature));
            assert_eq!(refused.binary_search(&line).is_ok(), is_missing, "{text} without {missing:?}");
        }
    }
}
