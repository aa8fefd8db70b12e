//! What the tests share. All of it blocks, and panics on a fault of its own.

mod cluster;
pub mod definitions;
pub mod documents;
mod programs;
mod proxy;
mod run;
mod stack;
mod workloads;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, thread};

pub use self::cluster::TestCluster;
pub use self::programs::Helm;
pub use self::proxy::{Proxy, Verdict};
pub use self::run::{Run, Running};
pub use self::stack::TestStack;

/// Generous, since it only passes in full when a test fails.
const PATIENCE: Duration = Duration::from_secs(180);

/// A path in the checkout.
pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// The folder that holds `charts` and `platform`: `shared/corpus` beside the checkout, or the parent of the
/// one that `BOWLINE_CORPUS` names. Without it a test is skipped, or fails in CI.
#[expect(clippy::print_stderr, reason = "a skipped test must say so")]
pub fn corpus() -> Option<PathBuf> {
    let charts =
        env::var_os("BOWLINE_CORPUS").map_or_else(|| checkout("../shared/corpus/charts"), PathBuf::from);
    if !charts.is_dir() {
        assert!(env::var_os("CI").is_none(), "no corpus at {}", charts.display());
        eprintln!("skipped: no corpus at {}", charts.display());
        return None;
    }
    Some(charts.join(".."))
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(50));
    }
}

/// What `read` gives once controllers have stopped changing it.
pub fn at_rest<T: PartialEq>(read: impl Fn() -> T) -> T {
    let mut last = read();
    eventually("the cluster is at rest", || {
        thread::sleep(Duration::from_millis(300));
        std::mem::replace(&mut last, read()) == last
    });
    last
}

/// A program on the `PATH` of whoever runs the tests. Without it a test is skipped, or fails in CI.
#[expect(clippy::print_stderr, reason = "a skipped test must say so")]
pub fn find_program(name: &str) -> Option<PathBuf> {
    let found =
        env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(|file| file.is_file());
    if found.is_none() {
        assert!(env::var_os("CI").is_none(), "`{name}` is not on the PATH");
        eprintln!("skipped: `{name}` is not on the PATH");
    }
    found
}
