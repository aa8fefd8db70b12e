//! What the tests share. All of it blocks, and panics on a fault of its own.

mod cluster;
mod programs;
mod run;
mod stack;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, thread};

pub use self::cluster::TestCluster;
pub use self::programs::Helm;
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
