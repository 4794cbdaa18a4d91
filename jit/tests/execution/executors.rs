//! Ways to make the calls. Each gives what every call left in its buffer.

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use hemi_backends::{CompiledFunction, write_object};
use hemi_ir::Module;
use hemi_jit::{GuardedBuffer, Image};
use hemi_microarch::{Arch, Model};

use crate::Call;

/// Says, past the capture of the test's output, what could not be run.
pub fn report_skip(features: &str) {
    let line = format!("skipped: code for {features}, which neither this machine nor an emulator runs\n");
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

fn name<'a>(module: &'a Module, call: &Call) -> &'a str {
    module.symbols[module.functions[call.function].symbol].name()
}

#[expect(unsafe_code, reason = "it runs generated code")]
pub fn jit(module: &Module, compiled: &[CompiledFunction], model: &Model, calls: &[Call]) -> Vec<Vec<u8>> {
    let image = Image::load(module, compiled, model, &|_| None).unwrap();
    let run = |call: &Call| {
        let buffer = GuardedBuffer::new(&call.input).unwrap();
        // SAFETY: the function takes the buffer, within which the interpreter saw it stay.
        unsafe { image.call(name(module, call), &[buffer.address().expose_provenance() as u64]) }.unwrap();
        buffer.bytes().to_vec()
    };
    calls.iter().map(run).collect()
}

/// An emulator, with the name of its CPU.
#[derive(Clone, Copy)]
pub enum Emulator {
    Qemu(&'static str),
    Bochs(&'static str),
    /// qemu for the model's architecture, which is not this machine's.
    Cross(&'static str),
}

fn run(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?}: {}\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}

/// Writes the buffers to standard output.
const HOSTED_END: &str =
    "mov edi, 1\nlea rsi, [rip + buffers]\nmov edx, offset size\ncall write@PLT\nxor eax, eax";

/// Writes the buffers to Bochs's console, a letter for every four bits, between brackets.
const BARE_END: &str =
    "lea rsi, [rip + buffers]\nmov ecx, offset size\nmov al, '<'\nout 0xe9, al\nout 0xe9, al
1: mov al, [rsi]\nshr al, 4\nadd al, 'a'\nout 0xe9, al\nlodsb\nand al, 15\nadd al, 'a'\nout 0xe9, al\nloop 1b
mov al, '\\n'\nout 0xe9, al";

/// What compiled code may call of the C library, which a bare machine lacks.
const BARE_LIBRARY: &str = ".intel_syntax noprefix\n.globl memset, memcpy, memmove
memset: mov r8, rdi\nmov eax, esi\nmov rcx, rdx\nrep stosb\nmov rax, r8\nret
memcpy:\nmemmove: mov rax, rdi\nmov rcx, rdx\ncmp rdi, rsi\njbe 1f
lea rdi, [rdi + rcx - 1]\nlea rsi, [rsi + rcx - 1]\nstd\n1: rep movsb\ncld\nret\n.section .note.GNU-stack\n";

const BUFFERS: &str = ".data\n.balign 64\nbuffers: .incbin \"inputs\"\n.section .note.GNU-stack\n";

/// Makes the calls of a table, and writes the buffers to standard output.
const CROSS_DRIVER: &str = "#include <stdio.h>
extern struct call { void (*function)(char *); long offset; } calls[];
extern char buffers[];
int main(void) {
    struct call *call = calls;
    for (; call->function; call++) call->function(buffers + call->offset);
    return fwrite(buffers, call->offset, 1, stdout) != 1;
}
";

/// Where a tool was unpacked: in the folder that a variable names, or else in the cache.
fn unpacked(name: &str, folder: &str, program: &str) -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    variable(name)
        .or_else(|| Some(cache?.join("hemi").join(folder)))
        .filter(|root| root.join(program).exists())
}

fn qemu(arch: Arch, cpu: &str) -> Command {
    let program = format!("usr/bin/qemu-{arch}");
    let root = unpacked("HEMI_QEMU", "qemu", &program).expect("qemu 10 is unpacked: run scripts/fetch-qemu");
    let mut command = Command::new(root.join(program));
    command.args(["-cpu", cpu]);
    command
}

impl Emulator {
    /// Gives `None` if Bochs is missing, which only CI holds against it.
    pub fn run(
        self,
        module: &Module,
        compiled: &[CompiledFunction],
        model: &Model,
        calls: &[Call],
    ) -> Option<Vec<Vec<u8>>> {
        let (Emulator::Qemu(cpu) | Emulator::Bochs(cpu) | Emulator::Cross(cpu)) = self;
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR"))
            .join("execution")
            .join(std::thread::current().name().unwrap_or(cpu));
        std::fs::create_dir_all(&folder).unwrap();
        let write = |name: &str, bytes: &[u8]| std::fs::write(folder.join(name), bytes).unwrap();
        let tool = |line: &str| {
            run(Command::new(line.split(' ').next().unwrap())
                .args(line.split(' ').skip(1))
                .current_dir(&folder))
        };

        let mut driver = String::from(".intel_syntax noprefix\n.globl main\nmain: push rax\n");
        let (mut inputs, mut table) =
            (Vec::new(), String::from(".data\n.globl calls, buffers\n.balign 8\ncalls:\n"));
        for call in calls {
            writeln!(table, ".quad {}, {}", name(module, call), inputs.len()).unwrap();
            writeln!(driver, "lea rdi, [rip + buffers + {}]\ncall {}", inputs.len(), name(module, call))
                .unwrap();
            inputs.extend(&call.input);
        }
        let end = if let Emulator::Qemu(_) = self { HOSTED_END } else { BARE_END };
        writeln!(driver, "size = {}\n{end}\npop rcx\nret", inputs.len()).unwrap();
        driver += BUFFERS;
        write("inputs", &inputs);
        write("driver.s", driver.as_bytes());
        write("code.o", &write_object(module, compiled, model).unwrap());

        let all = if let Emulator::Cross(_) = self {
            writeln!(table, ".quad 0, {}\n{BUFFERS}", inputs.len()).unwrap();
            write("table.s", table.as_bytes());
            write("driver.c", CROSS_DRIVER.as_bytes());
            tool(&format!("{}-linux-gnu-gcc -static -o program driver.c table.s code.o -lm", model.arch));
            run(qemu(model.arch, cpu).arg(folder.join("program")))
        } else if let Emulator::Qemu(_) = self {
            tool("cc -o program driver.s code.o -lm");
            tool(&format!("qemu-x86_64 -cpu {cpu},check=off program"))
        } else {
            write("boot.s", include_bytes!("boot.s"));
            write("library.s", BARE_LIBRARY.as_bytes());
            tool("cc -c boot.s driver.s library.s");
            tool("ld -Ttext=0x7c00 --oformat=binary -o disk boot.o");
            tool("ld -Ttext=0x100000 -e main -o program driver.o library.o code.o");
            tool("objcopy -O binary -j .text -j .rodata -j .data -j .got program memory");
            bochs(&folder, cpu)?
        };
        assert_eq!(all.len(), inputs.len(), "the program ran to its end");
        let mut rest = &all[..];
        Some(calls.iter().map(|call| rest.split_off(..call.input.len()).unwrap().to_vec()).collect())
    }
}

/// Boots `disk` with `memory` loaded at 1 MiB, and decodes what the program writes.
fn bochs(folder: &Path, cpu: &str) -> Option<Vec<u8>> {
    let Some(root) = unpacked("HEMI_BOCHS", "bochs", "usr/bin/bochs-bin") else {
        assert!(std::env::var_os("CI").is_none(), "Bochs is missing: run scripts/fetch-bochs");
        return None;
    };
    // Bochs loads an image into one block of its memory.
    assert!(std::fs::metadata(folder.join("memory")).unwrap().len() < 7 << 20);
    let share = root.join("usr/share").display().to_string();
    let configuration = format!(
        "memory: guest=32, host=32, block_size=8192\ncpu: model={cpu}, reset_on_triple_fault=0\nromimage: file=\"{share}/bochs/BIOS-bochs-latest\"
vgaromimage: file=\"{share}/vgabios/vgabios.bin\"\noptramimage1: file=memory, address=0x100000
ata0-master: type=disk, path=disk, mode=flat, cylinders=1, heads=16, spt=63\nboot: disk\ndisplay_library: term
port_e9_hack: enabled=1\nspeaker: enabled=0\nsound: driver=dummy\nlog: log\npanic: action=fatal\n"
    );
    std::fs::write(folder.join("configuration"), configuration).unwrap();
    std::fs::write(folder.join("commands"), "c\n").unwrap();
    std::fs::File::options().write(true).open(folder.join("disk")).unwrap().set_len(16 * 63 * 512).unwrap();
    let libraries = root.join("usr/lib/x86_64-linux-gnu");
    let mut command = Command::new("timeout");
    command.arg("600").arg(libraries.join("ld-linux-x86-64.so.2")).arg("--library-path").arg(&libraries);
    command.arg(root.join("usr/bin/bochs-bin")).args([
        "-q",
        "-unlock",
        "-f",
        "configuration",
        "-rc",
        "commands",
    ]);
    command.env("TERM", "vt100").env("LTDL_LIBRARY_PATH", libraries.join("bochs/plugins"));
    // Its exit status is the same after a fault as after the end.
    let output = command.current_dir(folder).stdin(Stdio::null()).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    let Some((_, letters)) = text.split_once("<<") else {
        panic!("the program stopped early; see {}/log", folder.display())
    };
    let letters: Vec<_> =
        letters.bytes().take_while(u8::is_ascii_lowercase).map(|letter| letter - b'a').collect();
    Some(letters.chunks_exact(2).map(|pair| pair[0] << 4 | pair[1]).collect())
}
