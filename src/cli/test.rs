//! `hemi test`: finds the files, and runs each in a process of its own, because wrong code may crash.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::Mutex;
use std::time::Duration;

use hemi::Error;

use crate::Result;
use crate::file_test::{self, Progress};
use crate::settings::Settings;

/// Names the one file that a child process tests.
const CHILD_FILE: &str = "HEMI_TEST_FILE";
/// How the lines start that a child prints for its parent, apart from what the tested code prints.
const STEP: &str = "\x1estep ";
const SKIP: &str = "\x1eskip ";
const ELSEWHERE: &str = "\x1eelsewhere";

#[derive(clap::Args)]
pub struct Arguments {
    /// .hemi, .ll and .clif files, or folders of them
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Fail a file that takes longer
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    timeout: u64,
    #[command(flatten)]
    settings: Settings,
}

/// How a file failed.
pub struct Failed {
    pub story: String,
    /// The last step that it began.
    pub step: String,
}

/// The file to test, if this process was started by [`run_child`].
pub fn file_of_child() -> Option<PathBuf> {
    std::env::var_os(CHILD_FILE).map(PathBuf::from)
}

pub fn main(arguments: &Arguments) -> Result<ExitCode> {
    if let Some(file) = file_of_child() {
        return child(arguments.timeout, |tell| file_test::run(&file, &arguments.settings, tell));
    }
    drop(arguments.settings.options()?);
    let files = find_files(&arguments.files)?;
    let jobs = arguments.settings.jobs.or(std::thread::available_parallelism().ok()).map_or(1, usize::from);
    let (queue, failures, skipped) = (Mutex::new(files.iter()), Mutex::new(0), Mutex::new(BTreeSet::new()));
    let elsewhere = Mutex::new(0);
    let poisoned = "a worker holds a lock only for a moment";
    std::thread::scope(|scope| {
        for _ in 0..jobs.min(files.len()) {
            scope.spawn(|| {
                for file in std::iter::from_fn(|| queue.lock().expect(poisoned).next()) {
                    match run_child(file) {
                        Ok(Some(skips)) => skipped.lock().expect(poisoned).extend(skips),
                        Ok(None) => *elsewhere.lock().expect(poisoned) += 1,
                        Err(Failed { story, .. }) => {
                            eprintln!("FAILED {}\n{}\n", file.display(), story.trim_end());
                            *failures.lock().expect(poisoned) += 1;
                        }
                    }
                }
            });
        }
    });
    let failures = failures.into_inner().expect(poisoned);
    let skips = skipped
        .into_inner()
        .expect(poisoned)
        .into_iter()
        .map(|reason| format!("interpreted only: {reason}\n"));
    let elsewhere = elsewhere.into_inner().expect(poisoned);
    let mut summary = format!("{} passed, {failures} failed", files.len() - failures - elsewhere);
    if elsewhere > 0 {
        summary += &format!(", {elsewhere} with no calls for this target");
    }
    crate::print(format!("{}{summary}\n", skips.collect::<String>()).as_bytes())?;
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn find_files(paths: &[PathBuf]) -> hemi::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        let unreadable = |message: String| Error::at(&path.display().to_string(), 0, 0, message);
        let before = files.len();
        for entry in walkdir::WalkDir::new(path).sort_by_file_name() {
            let entry = entry.map_err(|error| {
                unreadable(error.io_error().map_or(error.to_string(), ToString::to_string))
            })?;
            let is_test = entry.path().extension().is_some_and(|extension| {
                ["hemi", "ll", "clif"].iter().any(|known| extension.eq_ignore_ascii_case(known))
            });
            if !entry.path().is_dir() && (is_test || entry.depth() == 0) {
                files.push(entry.into_path());
            }
        }
        if files.len() == before {
            return Err(unreadable("the folder has no .hemi, .ll or .clif file".to_owned()));
        }
    }
    Ok(files)
}

/// Runs this command again for one file. Returns what was skipped, or `None` if it is for other targets.
pub fn run_child(file: &Path) -> std::result::Result<Option<Vec<String>>, Failed> {
    let run =
        |program| Command::new(program).args(std::env::args_os().skip(1)).env(CHILD_FILE, file).output();
    let output = std::env::current_exe()
        .and_then(run)
        .map_err(|error| Failed { story: format!("cannot start hemi: {error}"), step: String::new() })?;
    let (printed, errors) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let marked = |mark| printed.lines().filter_map(move |line| Some(line.split_once(mark)?.1));
    let step = marked(STEP).next_back().unwrap_or("its start").to_owned();
    match output.status.code() {
        Some(0) if step == "done" => {
            Ok(marked(ELSEWHERE).next().is_none().then(|| marked(SKIP).map(str::to_owned).collect()))
        }
        Some(1) if !errors.is_empty() => Err(Failed { story: errors.into_owned(), step }),
        _ => Err(Failed { story: format!("{errors}the test ended with {} at {step}", output.status), step }),
    }
}

/// Does a child's work, and tells its parent of each step.
pub fn child(
    timeout: u64,
    work: impl FnOnce(&mut dyn FnMut(Progress<'_>)) -> hemi::Result<()>,
) -> Result<ExitCode> {
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_secs(timeout));
        eprintln!("the test took more than {timeout} seconds");
        std::process::exit(124);
    });
    let mut tell = |progress: Progress<'_>| {
        _ = match progress {
            Progress::Step(step) => writeln!(std::io::stdout(), "{STEP}{step}"),
            Progress::Skipped(reason) => writeln!(std::io::stdout(), "{SKIP}{reason}"),
            Progress::ForOtherTargets => writeln!(std::io::stdout(), "{ELSEWHERE}"),
        };
    };
    work(&mut tell)?;
    tell(Progress::Step("done"));
    Ok(ExitCode::SUCCESS)
}
