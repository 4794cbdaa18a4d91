//! Turns each C kernel of `bench/kernels` into a file test: at every size up to 70, with arrays that end
//! at an unmapped page, and that overlap where the C allows it.
//!
//! A kernel is a function under a `// bench` line. `// test up to n=19` above that line lowers the
//! largest size, for a kernel whose work grows fast.

use std::fmt::Write;

use hemi::Module;

use crate::{c_files, clang, foreign, run_file_tests, run_file_tests_on, succeed};

const LARGEST_SIZE: usize = 70;
/// Distances in elements between overlapping arrays: either side of each vector width.
const DISTANCES: [usize; 11] = [0, 1, 2, 3, 4, 7, 8, 15, 16, 31, 33];

/// An array argument: its name, element type and length, as in `a=f32[2*n]`.
struct Array<'a> {
    name: &'a str,
    element: String,
    length: &'a str,
}

fn arrays(bench_line: &str) -> Vec<Array<'_>> {
    let array = |item| {
        let (name, rest) = str::split_once(item, '=')?;
        let (element, length) = rest.strip_suffix(']')?.split_once('[')?;
        Some(Array { name, element: element.replace('u', "i"), length })
    };
    bench_line.split_whitespace().filter_map(array).collect()
}

fn run_lines(module: &Module, name: &str, arrays: &[Array<'_>], sizes: &[usize]) -> String {
    let whole: Vec<String> =
        arrays.iter().map(|array| format!("{}[{}]", array.element, array.length)).collect();
    let mut lines = String::new();
    let mut run = |arguments: &[String], sizes: &str| {
        writeln!(lines, "; run: @{name}(n, {}) for n in {sizes}", arguments.join(", ")).unwrap()
    };
    // A kernel may read the first element whatever `n` is, and C allows that only if there is one.
    let reads_a_first_element =
        hemi::Call::parse(module, &format!("@{name}(0, {})", whole.join(", ").replace('n', "0")))
            .is_ok_and(|call| hemi::Interpreter::new(module).unwrap().run(&call).is_err());
    let sizes = sizes[usize::from(reads_a_first_element)..]
        .iter()
        .map(usize::to_string)
        .collect::<Vec<_>>()
        .join(", ");
    run(&whole, &sizes);

    let restricted = |index: usize| module.signature(name).unwrap().params[index + 1].noalias;
    for (index, input) in arrays.iter().enumerate().skip(1) {
        // Inputs may always share memory, as none is written. The output may if neither says `restrict`.
        for other in (0..index).filter(|&other| arrays[other].element == input.element) {
            let distances = match other {
                0 if restricted(0) || restricted(index) => &[][..],
                0 => &DISTANCES,
                _ if arrays[other].length == input.length => &[1],
                _ => &[],
            };
            for (distance, [first, second]) in distances
                .iter()
                .flat_map(|d| [(d, [other, index]), (d, [index, other])])
                .step_by(if other == 0 { 1 } else { 2 })
            {
                let mut arguments = whole.clone();
                let Array { name, element, length } = &arrays[first];
                let longer = if *length == arrays[second].length {
                    length.to_string()
                } else {
                    format!("{length} + {}", arrays[second].length)
                };
                arguments[first] = format!("{name}: {element}[{longer} + {distance}]");
                arguments[second] = format!("{name} + {distance}");
                run(&arguments, &sizes);
            }
        }
    }
    lines
}

/// Writes a file test for each file of kernels, with the IR that clang gives for a triple.
fn write_file_tests(triple: &str, sizes: &[usize]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let extra = c_files("bench/kernels/extra").into_iter().filter(|_| foreign::is_full());
    for path in c_files("bench/kernels").into_iter().chain(extra) {
        let flags = "-O2 -ffreestanding -fno-math-errno -Xclang -ffloat16-excess-precision=none -Xclang -disable-llvm-passes";
        let output = ["-S", "-emit-llvm", "-o", "-", "-target", triple];
        let ir = succeed(clang().args(flags.split(' ')).args(output).arg(&path));
        let module = Module::parse_llvm(&path.display().to_string(), &ir).unwrap();
        let source = std::fs::read_to_string(&path).unwrap();
        let lines: Vec<&str> = [""].into_iter().chain(source.lines()).collect();
        let mut tests = String::new();
        for window in lines.windows(3).filter(|window| window[1].starts_with("// bench ")) {
            let name = window[2]
                .strip_prefix("void ")
                .and_then(|rest| rest.split('(').next())
                .expect("a kernel follows");
            let largest =
                window[0].strip_prefix("// test up to n=").map_or(usize::MAX, |n| n.parse().unwrap());
            let sizes: Vec<_> = sizes.iter().copied().filter(|&size| size <= largest).collect();
            // A table of a fixed size beyond the caches is too slow to fill. `uarch-bench` checks its kernel.
            if !window[1].contains("<<") {
                tests += &run_lines(&module, name, &arrays(window[1]), &sizes);
            }
        }
        std::fs::write(folder.path().join(path.file_name().unwrap()).with_extension("ll"), ir + &tests)
            .unwrap();
    }
    folder
}

#[test]
fn every_kernel_agrees_with_the_interpreter() {
    run_file_tests(write_file_tests("x86_64-linux-gnu", &Vec::from_iter(0..=LARGEST_SIZE)).path());
}

#[test]
fn every_kernel_agrees_on_other_targets() {
    let sizes = if foreign::is_full() { Vec::from_iter(0..=LARGEST_SIZE) } else { vec![0, 3, 37] };
    let without_library =
        foreign::targets().into_iter().filter(|row| row.arch() == "riscv64" && !row.is_linux());
    for row in crate::foreign_linux().chain(without_library) {
        run_file_tests_on(row, &["-O2"], write_file_tests(row.0, &sizes).path());
    }
}
