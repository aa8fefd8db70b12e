//! Which pods use which claims.

use std::collections::{HashMap, HashSet};

use bowline_kube::Snapshot;
use tokio::sync::watch;

/// A claim's namespace and name.
type Key = (Option<String>, String);

/// For each claim in use, the uids of the pods that mount it. Clones share the same state.
#[derive(Clone, Default)]
pub struct Consumers(watch::Sender<HashMap<Key, HashSet<String>>>);

impl Consumers {
    pub fn add(&self, pod: &Snapshot, claims: Vec<String>) {
        for claim in claims {
            self.0.send_if_modified(|all| {
                all.entry(key(pod, &claim)).or_default().insert(pod.uid().to_owned())
            });
        }
    }

    pub fn remove(&self, pod: &Snapshot, claims: Vec<String>) {
        for claim in claims.iter().map(|claim| key(pod, claim)) {
            self.0.send_modify(|all| {
                if all.get_mut(&claim).is_some_and(|pods| pods.remove(pod.uid()) && pods.is_empty()) {
                    all.remove(&claim);
                }
            });
        }
    }

    pub fn exist_for(&self, claim: &Snapshot) -> bool {
        self.0.borrow().contains_key(&key(claim, claim.name()))
    }

    /// Resolves once a pod uses the claim.
    pub async fn first_for(&self, claim: &Snapshot) {
        let claim = key(claim, claim.name());
        // This fails only without a sender, and `self` is one.
        let _ = self.0.subscribe().wait_for(|all| all.contains_key(&claim)).await;
    }
}

fn key(neighbour: &Snapshot, claim: &str) -> Key {
    (neighbour.namespace().map(str::to_owned), claim.to_owned())
}
