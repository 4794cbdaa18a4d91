//! The paths that a call takes, from qemu's log of the blocks that it runs.
//!
//! A path ends wherever control goes backward, so each trip of an inner loop is one.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use hemi::{Error, Result};

use super::{Machine, output_of};

/// The function that the driver calls before and after the kernel.
pub const MARK: &str = "mark_call";
/// A longer call would take minutes to trace.
const MAX_BLOCKS: usize = 4_000_000;

/// Instructions that ran one after the other.
pub struct Path {
    pub instructions: Vec<String>,
    /// On RISC-V, the last instruction before them that set the type of the vectors.
    pub vector_type: Option<String>,
    pub count: u64,
}

/// A static executable, with the text of each of its instructions.
pub struct Program {
    path: PathBuf,
    instructions: HashMap<u64, String>,
    mark: u64,
}

fn hex(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits.trim().trim_start_matches("0x"), 16).ok()
}

fn qemu(arch: &str) -> Command {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let name = format!("qemu-{arch}");
    let unpacked = variable("HEMI_QEMU")
        .or_else(|| Some(cache?.join("hemi/qemu")))
        .map(|root| root.join("usr/bin").join(&name));
    let mut command = Command::new(unpacked.filter(|path| path.exists()).unwrap_or(name.into()));
    // The library picks its routines by the CPU, and must not pick those for SVE.
    command.args(["-cpu", if arch == "aarch64" { "max,sve=off,pauth=off" } else { "max,vlen=128" }]);
    command
}

impl Program {
    pub fn read(path: PathBuf) -> Result<Program> {
        let extensions = "--mattr=+all,+v,+zvfh,+zfh,+zba,+zbb,+zbs,+zicond,+zvbb";
        let listing = output_of(
            Command::new("llvm-objdump-19").args(["-d", "--no-show-raw-insn", extensions]).arg(&path),
        )?;
        let instruction = |line: &str| {
            let (address, text) = line.split_once(':')?;
            // A branch goes to a label of its own, as its target means nothing to llvm-mca.
            let text = match text.split("//").next()?.split_once(" <") {
                Some((text, _)) => text
                    .rsplit_once("0x")
                    .filter(|(_, digits)| hex(digits).is_some())
                    .map_or(text.to_owned(), |(text, _)| format!("{text}target")),
                None => text.to_owned(),
            };
            Some((hex(address)?, text.trim().to_owned()))
        };
        let mark = listing.lines().find_map(|line| hex(line.strip_suffix(&format!(" <{MARK}>:"))?));
        let mark = mark.ok_or_else(|| Error::new("the driver has no mark"))?;
        Ok(Program { path, instructions: listing.lines().filter_map(instruction).collect(), mark })
    }

    /// The paths of the call with this number.
    pub fn paths(&self, call: usize, machine: &Machine) -> Result<Vec<Path>> {
        let mut command = qemu(machine.arch);
        command
            .args(["-d", "in_asm,exec,nochain"])
            .arg(&self.path)
            .arg(call.to_string())
            .stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|error| Error::new(format!("cannot run qemu: {error}")))?;
        let log = BufReader::new(child.stderr.take().expect("it is piped"));
        let paths = self.follow(log.lines().map_while(std::result::Result::ok));
        _ = child.kill();
        _ = child.wait();
        paths
    }

    fn follow(&self, log: impl Iterator<Item = String>) -> Result<Vec<Path>> {
        let text = |address: &u64| self.instructions.get(address).cloned();
        // The addresses of each block, and that of its last `vsetvli`.
        let mut blocks: HashMap<u64, (Vec<u64>, Option<u64>)> = HashMap::new();
        let mut counts: HashMap<(Option<u64>, Vec<u64>), u64> = HashMap::new();
        let (mut translated, mut path, mut started) = (Vec::new(), (None, Vec::new()), false);
        let (mut last, mut vector_type, mut seen) = (0, None, 0);
        for line in log {
            let Some(entry) = line.strip_prefix("Trace ") else {
                translated.extend(
                    line.split_once(':')
                        .filter(|_| line.starts_with("0x"))
                        .and_then(|(address, _)| hex(address)),
                );
                continue;
            };
            let start = entry.split('/').nth(1).and_then(hex).unwrap_or_default();
            if !translated.is_empty() {
                let sets = translated
                    .iter()
                    .rfind(|address| text(address).is_some_and(|text| text.starts_with("vset")))
                    .copied();
                blocks.insert(start, (std::mem::take(&mut translated), sets));
            }
            if start <= last || start == self.mark {
                *counts.entry(std::mem::replace(&mut path, (vector_type, Vec::new()))).or_default() += 1;
            }
            if start == self.mark && std::mem::replace(&mut started, true) {
                let spelled = |((vector_type, starts), count): ((Option<u64>, Vec<u64>), u64)| Path {
                    instructions: starts.iter().flat_map(|start| &blocks[start].0).filter_map(text).collect(),
                    vector_type: vector_type.as_ref().and_then(text),
                    count,
                };
                return Ok(counts
                    .into_iter()
                    .map(spelled)
                    .filter(|path| !path.instructions.is_empty())
                    .collect());
            }
            if let Some((addresses, sets)) = blocks.get(&start).filter(|_| started) {
                path.1.push(start);
                (last, vector_type, seen) = (addresses[addresses.len() - 1], sets.or(vector_type), seen + 1);
            }
            if seen > MAX_BLOCKS {
                return Err(Error::new("it runs too long to be traced"));
            }
        }
        Err(Error::new("the call did not return"))
    }
}
