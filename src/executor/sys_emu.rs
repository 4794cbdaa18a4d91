//! Runs an object on `sys_emu`, the ET-SOC's simulator: on one hart in machine mode, after `sys_emu.s`.

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};

use super::memory::{self, Layout, Step};
use super::{Failure, Platform, Scratch, run_tool};
use crate::{Compiler, Error, Module};

/// Where memory that every mode may use starts.
const CODE: u64 = 0x80_0080_0000;
/// The stack ends here, and the start-up code's report begins: the cause of a trap plus one, its address and its value.
const REPORT: u64 = 0x81_0000_0000;
const REPORT_BYTES: usize = 64;
const FRAMES: u64 = REPORT + REPORT_BYTES as u64;
/// About a minute of the simulator's time.
const MAX_INSTRUCTIONS: u64 = 1_000_000_000;

pub(super) struct SysEmu {
    simulator: PathBuf,
    executed: AtomicU64,
}

impl SysEmu {
    pub(super) fn new(simulator: PathBuf) -> SysEmu {
        SysEmu { simulator, executed: AtomicU64::new(0) }
    }
}

/// The simulator: the file in `SYS_EMU`, or `sys_emu` on the path.
pub(super) fn find() -> Option<PathBuf> {
    let on_path = || {
        let folders = std::env::var_os("PATH")?;
        std::env::split_paths(&folders).map(|folder| folder.join("sys_emu")).find(|path| path.is_file())
    };
    std::env::var_os("SYS_EMU").map(PathBuf::from).or_else(on_path)
}

impl Platform for SysEmu {
    fn layout(&self) -> Layout {
        Layout::Dense { base: FRAMES }
    }

    fn executed_instructions(&self) -> Option<u64> {
        Some(self.executed.load(Ordering::Relaxed)).filter(|&count| count > 0)
    }

    fn run(&self, compiler: &mut Compiler, module: Module, steps: &mut [Step]) -> Result<(), Failure> {
        let scratch = Scratch::new()?;
        let (start, object) = (
            scratch.write("start.s", include_str!("sys_emu.s"))?,
            scratch.write("module.o", compiler.object(module)?)?,
        );
        let [code, dump] = ["code", "dump"].map(|name| scratch.path(name));
        let script =
            format!("report = {REPORT}; SECTIONS {{ . = {CODE}; .text : {{ *(.start) *(.text*) }} }}");
        let mut link = Command::new("riscv64-linux-gnu-gcc");
        link.args([
            "-march=rv64imfc_zicsr",
            "-mabi=lp64f",
            "-nostdlib",
            "-static",
            "-Wl,--no-relax,--build-id=none",
            "-T",
        ]);
        run_tool(link.arg(scratch.write("layout.ld", script)?).arg("-o").args([&code, &start, &object]))?;
        run_tool(Command::new("riscv64-linux-gnu-objcopy").args(["-O", "binary"]).arg(&code))?;

        let image = [vec![0; REPORT_BYTES], memory::image(steps)].concat();
        let input = scratch.write("input", &image)?;
        let mut command = Command::new(&self.simulator);
        command.args("-single_thread -minions 0x1 -shires 0x1 -l1_scp_check -Werror".split(' '));
        command.args(std::env::var("HEMI_SYS_EMU_OPTIONS").unwrap_or_default().split_whitespace());
        command.args(["-reset_pc", &format!("{CODE:#x}"), "-max_cycles", &MAX_INSTRUCTIONS.to_string()]);
        for (address, file) in [(CODE, &code), (REPORT, &input)] {
            command.args(["-file_load", &format!("{address:#x},{}", file.display())]);
        }
        command.args([
            "-dump_addr",
            &format!("{REPORT:#x}"),
            "-dump_size",
            &image.len().to_string(),
            "-dump_file",
        ]);
        let log = run_tool(command.arg(&dump))?;
        self.executed.store(cycles(&String::from_utf8_lossy(&log)).unwrap_or(0), Ordering::Relaxed);

        let left = std::fs::read(dump).unwrap_or_default();
        let (report, frames) =
            left.split_at_checked(REPORT_BYTES).ok_or_else(|| Error::new("`sys_emu` dumped no memory"))?;
        match std::array::from_fn(|index| u64::from_le_bytes(report.as_chunks().0[index])) {
            [0, _, _] => Ok(memory::read_image(steps, frames)?),
            [cause, address, value] => Err(Error::new(format!(
                "a trap of cause {} at {address:#x}, with the value {value:#x}",
                cause - 1
            ))
            .into()),
        }
    }
}

/// The cycle of the log's last message. The simulator runs one instruction in each.
fn cycles(log: &str) -> Option<u64> {
    log.lines().rev().find_map(|line| line.split_once(": ")?.0.trim().parse().ok())
}
