//! What a release's records say about where it stands.

use std::collections::BTreeMap;

use super::progress::Progress;
use super::record::{Record, ReleaseStatus};

#[derive(Clone, Debug)]
pub(crate) struct StoredRelease {
    pub record: Record,
    pub labels: BTreeMap<String, String>,
    pub fingerprint: Option<String>,
    /// Present while an operation is under way, and after one that was cut short.
    pub progress: Option<Progress>,
    /// The `resourceVersion` of its Secret, once it has one.
    pub version: Option<String>,
}

impl StoredRelease {
    pub(crate) fn new(record: Record) -> Self {
        Self { record, labels: BTreeMap::new(), fingerprint: None, progress: None, version: None }
    }

    /// Whether an operation began on it, and has not come to its end.
    pub(crate) fn is_open(&self) -> bool {
        let status = self.record.info.status;
        status.is_pending() || status == ReleaseStatus::Uninstalling || self.progress.is_some()
    }

    /// When the record was last written, in Unix seconds.
    pub(crate) fn touched_at(&self) -> i64 {
        let times =
            ["modifiedAt", "createdAt"].into_iter().filter_map(|label| self.labels.get(label)?.parse().ok());
        let deployed =
            self.record.info.last_deployed.parse::<jiff::Timestamp>().ok().map(|time| time.as_second());
        times.chain(deployed).max().unwrap_or_default()
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ReleaseHistory {
    /// Every record that is not superseded, oldest first.
    active: Vec<StoredRelease>,
    superseded: Vec<u32>,
}

impl ReleaseHistory {
    pub(crate) fn new(mut active: Vec<StoredRelease>, superseded: Vec<u32>) -> Self {
        active.sort_by_key(|stored| stored.record.version);
        Self { active, superseded }
    }

    /// In ascending order.
    pub(crate) fn revisions(&self) -> Vec<u32> {
        let mut all: Vec<u32> = self
            .active
            .iter()
            .map(|stored| stored.record.version)
            .chain(self.superseded.iter().copied())
            .collect();
        all.sort_unstable();
        all.dedup();
        all
    }

    pub(crate) fn next_revision(&self) -> u32 {
        self.revisions().last().map_or(1, |last| last.saturating_add(1))
    }

    pub(crate) fn latest(&self) -> Option<&StoredRelease> {
        self.active.last()
    }

    pub(crate) fn latest_mut(&mut self) -> Option<&mut StoredRelease> {
        self.active.last_mut()
    }

    /// The latest revision, if it is deployed. Any other state is work to do.
    pub(crate) fn current(&self) -> Option<&StoredRelease> {
        self.latest().filter(|latest| {
            latest.record.info.status == ReleaseStatus::Deployed
                && Some(&latest.record.version) == self.revisions().last()
        })
    }

    /// The revisions whose objects may be in the cluster, newest first: the last deployed one, and all since.
    pub(crate) fn in_effect(&self) -> Vec<&StoredRelease> {
        let mut in_effect = Vec::new();
        for stored in self
            .active
            .iter()
            .rev()
            .take_while(|stored| stored.record.info.status != ReleaseStatus::Uninstalled)
        {
            in_effect.push(stored);
            if stored.record.info.status == ReleaseStatus::Deployed {
                break;
            }
        }
        in_effect
    }

    /// The revisions that once were deployed, since the release was last uninstalled, in ascending order.
    pub(crate) fn successes(&self) -> Vec<u32> {
        let with_status = |status| {
            self.active
                .iter()
                .filter(move |stored| stored.record.info.status == status)
                .map(|stored| stored.record.version)
        };
        let since = with_status(ReleaseStatus::Uninstalled)
            .chain(with_status(ReleaseStatus::Uninstalling))
            .max()
            .unwrap_or(0);
        let mut successes: Vec<u32> = with_status(ReleaseStatus::Deployed)
            .chain(self.superseded.iter().copied())
            .filter(|&revision| revision > since)
            .collect();
        successes.sort_unstable();
        successes
    }

    /// A release that never came up is installed again, so that its install hooks get to run.
    pub(crate) fn needs_install(&self) -> bool {
        self.successes().is_empty()
    }

    pub(crate) fn find(&self, revision: u32) -> Option<&StoredRelease> {
        self.active.iter().find(|stored| stored.record.version == revision)
    }

    pub(crate) fn push(&mut self, stored: StoredRelease) {
        self.active.push(stored);
    }

    pub(crate) fn earlier_mut(&mut self, revision: u32) -> impl Iterator<Item = &mut StoredRelease> {
        self.active.iter_mut().filter(move |stored| stored.record.version < revision)
    }

    /// The oldest revisions beyond `most`, which may be 0 for no limit. Those that still stand are never among
    /// them, since they are the only record of their objects.
    pub(crate) fn surplus(&self, most: usize) -> Vec<u32> {
        let in_effect: Vec<u32> = self.in_effect().iter().map(|stored| stored.record.version).collect();
        let revisions = self.revisions();
        let excess = if most == 0 { 0 } else { revisions.len().saturating_sub(most) };
        revisions.into_iter().filter(|revision| !in_effect.contains(revision)).take(excess).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn history(statuses: &[&str]) -> ReleaseHistory {
        let numbered = || (1..).zip(statuses.iter().copied());
        let stored = |(version, status)| {
            let record = json!({"name": "a", "version": version, "info": {"status": status}});
            StoredRelease::new(serde_json::from_str(&record.to_string()).unwrap())
        };
        ReleaseHistory::new(
            numbered().filter(|(_, status)| *status != "superseded").map(stored).collect(),
            numbered().filter(|(_, status)| *status == "superseded").map(|(version, _)| version).collect(),
        )
    }

    fn in_effect(history: &ReleaseHistory) -> Vec<u32> {
        history.in_effect().iter().map(|stored| stored.record.version).collect()
    }

    #[test]
    fn failed_revisions_stand_beside_the_deployed_one() {
        let history = history(&["superseded", "failed", "deployed", "failed", "failed"]);
        assert_eq!(in_effect(&history), [5, 4, 3]);
        assert!(history.current().is_none() && !history.needs_install());
        assert_eq!(
            (history.surplus(4), history.surplus(1), history.surplus(0)),
            (vec![1], vec![1, 2], vec![])
        );
    }

    #[test]
    fn a_release_that_never_came_up_or_was_uninstalled_is_installed() {
        assert!(history(&[]).needs_install() && history(&["failed", "failed"]).needs_install());
        let reinstalled = history(&["superseded", "uninstalled", "failed"]);
        assert!(reinstalled.needs_install());
        assert_eq!((in_effect(&reinstalled), reinstalled.next_revision()), (vec![3], 4));
    }
}
