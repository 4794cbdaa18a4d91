//! The other compilers, and OpenBLAS, where they are installed.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use hemi::{Error, Result};
use libloading::Library;

/// What the C means, for every compiler: no `errno`, and `_Float16` rounded after each operation.
const LANGUAGE: [&str; 2] = ["-fno-math-errno", "-fexcess-precision=16"];

pub struct Peer {
    pub name: &'static str,
    version: String,
    library: Library,
}

/// One C file, as each peer compiled it.
#[derive(Default)]
pub struct Peers {
    pub built: Vec<Peer>,
    /// The installed compilers that could not build it.
    pub refusals: Vec<String>,
}

/// An installed compiler, and its version.
pub fn find(candidates: impl IntoIterator<Item = OsString>) -> Option<(OsString, String)> {
    candidates.into_iter().find_map(|program| {
        let output = Command::new(&program).arg("--version").output().ok()?;
        let banner = String::from_utf8_lossy(&output.stdout).into_owned();
        let version = banner
            .lines()
            .next()?
            .split_whitespace()
            .find(|word| word.starts_with(|first: char| first.is_ascii_digit()))?;
        Some((program, version.split('-').next()?.to_owned()))
    })
}

pub fn clang() -> Option<(OsString, String)> {
    let versions = (19..=23).rev().map(|version| format!("clang-{version}").into());
    find(std::env::var_os("CLANG").into_iter().chain(versions).chain(["clang".into()]))
}

/// A C file as unoptimized LLVM IR.
pub fn c_to_llvm(path: &Path) -> Result<String> {
    let refusal = |message: &str| Error::at(&path.display().to_string(), 0, 0, message);
    let (clang, _) =
        clang().ok_or_else(|| refusal("a C file needs clang 19 to 23: install it, or name it in CLANG"))?;
    let flags =
        "-O2 -march=native -gline-tables-only -Xclang -disable-llvm-passes -S -emit-llvm -o -".split(' ');
    let output = Command::new(clang).args(LANGUAGE).args(flags).arg(path).stderr(Stdio::inherit()).output();
    let output = output
        .ok()
        .filter(|output| output.status.success())
        .ok_or_else(|| refusal("clang cannot compile it"))?;
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

impl Peers {
    /// A source that mentions `WITH_BLAS` is also built with that macro set, against OpenBLAS.
    pub fn build(source: &str, blas_prefix: Option<&Path>) -> Result<Peers> {
        let failure = |error: std::io::Error| Error::new(format!("cannot write a temporary file: {error}"));
        let folder = tempfile::tempdir().map_err(failure)?;
        let file = folder.path().join("kernels.c");
        std::fs::write(&file, source).map_err(failure)?;
        let compile = |name: &str, program: &OsString, attempts: &[Vec<OsString>]| {
            let output = folder.path().join(format!("{name}.so"));
            attempts.iter().find_map(|extra| {
                let mut command = Command::new(program);
                command
                    .args(["-O3", "-march=native", "-fPIC", "-shared", "-Wl,-z,defs", "-o"])
                    .args([&output, &file]);
                command.args(extra).arg("-lm").output().ok().filter(|done| done.status.success())?;
                #[expect(unsafe_code, reason = "it loads a library")]
                // SAFETY: the library is the C that the user asked to measure.
                unsafe {
                    Library::new(&output).ok()
                }
            })
        };
        let flags = |flags: &[&str]| flags.iter().map(OsString::from).collect::<Vec<_>>();
        // Some libgcc lack the bf16 conversions, and some gcc the option, which only narrow floats need.
        let mut attempts = vec![flags(&LANGUAGE), flags(&[LANGUAGE[0], LANGUAGE[1], "--rtlib=compiler-rt"])];
        attempts.extend(
            (!source.contains("_Float16") && !source.contains("__bf16")).then(|| flags(&LANGUAGE[..1])),
        );

        let mut peers = Peers::default();
        let compilers = [("clang", clang()), ("gcc", find(["gcc".into()]))];
        let installed = || compilers.iter().filter_map(|(name, found)| Some((*name, found.as_ref()?)));
        for (name, (program, version)) in installed() {
            match compile(name, program, &attempts) {
                Some(library) => peers.built.push(Peer {
                    name,
                    version: format!("{name} {version} -O3 -march=native"),
                    library,
                }),
                None => peers.refusals.push(format!("{name} {version} cannot build it")),
            }
        }
        if let Some((_, (program, _))) = installed().next().filter(|_| source.contains("WITH_BLAS")) {
            let mut linking = flags(&["-DWITH_BLAS=1", "-l:libopenblas.so.0"]);
            if let Some(folder) = blas_prefix.map(|prefix| prefix.join("lib")) {
                linking.extend(
                    [format!("-L{}", folder.display()), format!("-Wl,-rpath,{}", folder.display())]
                        .map(OsString::from),
                );
            }
            match compile("OpenBLAS", program, &[linking]) {
                Some(library) => peers.built.push(Peer::single_threaded_blas(library)),
                None => peers.refusals.push("OpenBLAS was not found: --blas names its prefix".to_owned()),
            }
        }
        Ok(peers)
    }

    pub fn versions(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.built.iter().map(|peer| (peer.name, peer.version.clone()))
    }
}

#[expect(unsafe_code, reason = "it looks up symbols")]
impl Peer {
    fn single_threaded_blas(library: Library) -> Peer {
        // SAFETY: this is the function's signature in OpenBLAS's header.
        if let Ok(set_threads) = unsafe { library.get::<extern "C" fn(i32)>("openblas_set_num_threads") } {
            set_threads(1);
        }
        Peer { name: "OpenBLAS", version: "OpenBLAS on one thread".to_owned(), library }
    }

    pub fn address(&self, function: &str) -> Option<*const u8> {
        // SAFETY: the symbol is only taken as an address.
        unsafe { self.library.get::<*const u8>(function) }.ok().map(|symbol| *symbol)
    }
}
