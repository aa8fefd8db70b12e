//! What the tests share. All of it blocks, and panics on a fault of its own.

mod agent;
mod browser;
mod cluster;
pub mod daemon;
pub mod definitions;
mod dice;
mod diff;
pub mod documents;
pub mod examples;
mod file_server;
pub mod flux;
pub mod kinds;
pub mod kro;
pub mod objects;
mod programs;
mod proxy;
mod run;
mod stack;
mod webhook;
mod witness;
mod workloads;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, thread};

pub use bowline_testing::{corpus, program as find_program};

pub use self::agent::{TestAgent, http};
pub use self::browser::{Browser, Relay};
pub use self::cluster::TestCluster;
pub use self::dice::Dice;
pub use self::file_server::FileServer;
pub use self::programs::Helm;
pub use self::proxy::{Proxy, Request, Verdict};
pub use self::run::{Run, Running};
pub use self::stack::TestStack;
pub use self::webhook::{Admission, Webhook};
pub use self::witness::Witness;

/// Generous, since it only passes in full when a test fails.
const PATIENCE: Duration = Duration::from_secs(180);

/// A path in the checkout.
pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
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
