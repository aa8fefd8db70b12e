//! The randomness and the time of a render, given beforehand so that a render can be repeated.

use std::cell::Cell;

use bowline_core::{Diagnostic, Hasher};
use bowline_template::{Host, Lookup};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::cluster::Cluster;

/// What `randAlphaNum`, `genCA`, `now` and their like draw on.
#[derive(Clone)]
pub struct Entropy {
    /// Passwords and keys follow from it, so for a real release it must be random and stay secret.
    pub seed: [u8; 32],
    pub now: Timestamp,
    /// The zone in which `date` prints. Few charts ask, and finding the system's takes a millisecond.
    pub time_zone: fn() -> TimeZone,
}

impl Entropy {
    pub fn new(seed: [u8; 32], now: Timestamp) -> Self {
        Self { seed, now, time_zone: || TimeZone::UTC }
    }
}

pub(crate) struct RenderHost<'a> {
    entropy: &'a Entropy,
    cluster: &'a dyn Cluster,
    blocks_drawn: Cell<u64>,
}

impl<'a> RenderHost<'a> {
    pub fn new(entropy: &'a Entropy, cluster: &'a dyn Cluster) -> Self {
        Self { entropy, cluster, blocks_drawn: Cell::new(0) }
    }
}

impl Host for RenderHost<'_> {
    /// SHA-256 of the seed and a counter.
    fn fill_random(&self, buffer: &mut [u8]) {
        for chunk in buffer.chunks_mut(32) {
            let counter = self.blocks_drawn.replace(self.blocks_drawn.get() + 1);
            let block = Hasher::default().field(self.entropy.seed).field(counter.to_be_bytes()).finish();
            chunk.copy_from_slice(&block.as_bytes()[..chunk.len()]);
        }
    }

    fn now(&self) -> Timestamp {
        self.entropy.now
    }

    fn time_zone(&self) -> TimeZone {
        (self.entropy.time_zone)()
    }

    fn lookup(&self, query: Lookup<'_>) -> Result<Option<serde_json::Value>, Diagnostic> {
        self.cluster.lookup(query.api_version, query.kind, query.namespace, query.name)
    }
}
