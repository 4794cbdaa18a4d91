//! The cycles of a call, as `llvm-mca` estimates those of its paths.

use std::fmt::Write;
use std::process::Command;

use hemi::{Error, Result};

use super::trace::Path;
use super::{Machine, output_of, write};

/// So many paths are estimated. The others are taken to run as many instructions in a cycle.
const HOTTEST: usize = 24;
/// Enough trips to make the filling of the pipeline a small part.
const TRIPS: u32 = 100;
/// A longer path is estimated by its start.
const LONGEST: usize = 1000;

pub fn cycles(folder: &std::path::Path, paths: &[Path], machine: &Machine) -> Result<f64> {
    let weight = |path: &Path| path.count as f64 * path.instructions.len() as f64;
    let mut hottest: Vec<&Path> = paths.iter().collect();
    hottest.sort_by(|a, b| weight(b).total_cmp(&weight(a)).then_with(|| a.instructions.cmp(&b.instructions)));
    hottest.truncate(HOTTEST);

    let mut source = String::from("target:\n");
    for path in &hottest {
        // `vsetvli a0, a1, e32, m2, ta, ma` has the width of the lanes and the size of the group.
        let settings = path.vector_type.iter().flat_map(|text| text.split(", ").skip(2));
        for (name, setting) in ["SEW", "LMUL"].into_iter().zip(settings) {
            _ = writeln!(source, "# LLVM-MCA-RISCV-{name} {}", setting.to_uppercase());
        }
        let instructions = &path.instructions[..path.instructions.len().min(LONGEST)];
        _ = writeln!(source, "# LLVM-MCA-BEGIN\n{}\n# LLVM-MCA-END", instructions.join("\n"));
    }
    let mut command = Command::new("llvm-mca-19");
    command.args([
        format!("--mtriple={}", machine.arch),
        format!("--mcpu={}", machine.cpu),
        format!("--iterations={TRIPS}"),
    ]);
    command.args(["--call-latency=1", "--all-views=false", "--summary-view"]);
    let report = output_of(command.arg(write(folder, "paths.s", source)?))?;
    let totals: Vec<f64> =
        report.lines().filter_map(|line| line.strip_prefix("Total Cycles:")?.trim().parse().ok()).collect();
    if totals.len() != hottest.len() {
        return Err(Error::new("llvm-mca does not give the cycles of every path"));
    }
    let per_instruction =
        |(path, total): (&&Path, f64)| total / f64::from(TRIPS) / path.instructions.len().min(LONGEST) as f64;
    let estimated: f64 = hottest.iter().zip(totals).map(|each| weight(each.0) * per_instruction(each)).sum();
    Ok(estimated * paths.iter().map(weight).sum::<f64>() / hottest.into_iter().map(weight).sum::<f64>())
}
