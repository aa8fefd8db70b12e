//! What tests need from the machine that runs them. A test that lacks it is skipped, or fails if `CI` is set.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, io, thread};

/// The folder of public charts, stacks and definitions: `BOWLINE_CORPUS`, or `shared/corpus` beside the checkout.
///
/// A plain clone has none, so CI fails for want of it only if the variable names one.
pub fn corpus() -> Option<PathBuf> {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/corpus");
    let named = env::var_os("BOWLINE_CORPUS");
    let folder = named.as_ref().map_or_else(beside, PathBuf::from);
    if folder.is_dir() {
        return Some(folder);
    }
    let reason = format!("there is no corpus at {}", folder.display());
    if named.is_some() { skip(&reason) } else { say_skipped(&reason) }
}

/// A program that the test cannot do without.
pub fn program(name: &str) -> Option<PathBuf> {
    on_path(name).or_else(|| skip(&format!("`{name}` is not on the PATH")))
}

/// A program that nothing can fetch, by the variable that holds its path. A test that needs one is marked `#[ignore]`.
pub fn program_in(variable: &str) -> PathBuf {
    let path = env::var_os(variable).map(PathBuf::from).filter(|path| path.is_file());
    path.unwrap_or_else(|| panic!("set {variable} to the program's path"))
}

/// A file that only a wider build makes, with the command that does.
pub fn built(file: PathBuf, command: &str) -> Option<PathBuf> {
    if file.is_file() { Some(file) } else { skip(&format!("{} is missing: run `{command}`", file.display())) }
}

pub fn installed(programs: &[&str]) -> bool {
    programs.iter().all(|name| program(name).is_some())
}

/// Looks a program up, and skips nothing.
pub fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(|file| file.is_file())
}

fn skip<T>(reason: &str) -> Option<T> {
    assert!(env::var_os("CI").is_none(), "{reason}");
    say_skipped(reason)
}

/// Says that this test is skipped, in the form that `.ci/tally.awk` counts. Even CI goes on.
pub fn say_skipped<T>(reason: &str) -> Option<T> {
    // The test harness would swallow `eprintln!` from a test that passes.
    let line = format!("skipped {}: {reason}\n", thread::current().name().unwrap_or("a test"));
    io::stderr().write_all(line.as_bytes()).ok();
    None
}
