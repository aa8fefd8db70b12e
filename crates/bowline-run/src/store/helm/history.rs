//! The records of one release, as they were read.

use std::collections::BTreeMap;

use super::record::Record;
use crate::cluster::labels::StackLabels;
use crate::cluster::ownership::OwnerNames;
use crate::store::helm::progress::Progress;
use crate::store::history::{History, RevisionSummary, Status, in_effect, restored_revision};

/// One revision's record, with the metadata of its Secret.
#[derive(Clone, Debug)]
pub(crate) struct StoredRelease {
    pub record: Record,
    pub labels: BTreeMap<String, String>,
    pub owner: Option<OwnerNames>,
    pub fingerprint: Option<String>,
    /// Present while an operation is under way, and after one that was cut short.
    pub progress: Option<Progress>,
    /// The `resourceVersion` of its Secret, once it has one.
    pub version: Option<String>,
}

impl StoredRelease {
    pub(crate) fn new(record: Record) -> Self {
        Self {
            record,
            labels: BTreeMap::new(),
            owner: None,
            fingerprint: None,
            progress: None,
            version: None,
        }
    }

    pub(crate) fn stack_labels(&self) -> StackLabels {
        StackLabels::among(&self.labels, self.owner.clone())
    }

    pub(crate) fn set_stack_labels(&mut self, labels: &StackLabels) {
        labels.replace_in(&mut self.labels);
        self.owner.clone_from(&labels.owner);
    }

    /// When the record was last written, in Unix seconds.
    pub(crate) fn touched_at(&self) -> i64 {
        let times =
            ["modifiedAt", "createdAt"].into_iter().filter_map(|label| self.labels.get(label)?.parse().ok());
        let deployed =
            self.record.info.last_deployed.parse::<jiff::Timestamp>().ok().map(|time| time.as_second());
        times.chain(deployed).max().unwrap_or_default()
    }

    pub(crate) fn summary(&self) -> RevisionSummary {
        let Record { version, info, details, .. } = &self.record;
        RevisionSummary {
            number: *version,
            status: info.status,
            updated: info.last_deployed.parse().ok(),
            description: info.description.clone(),
            restores: restored_revision(details.as_ref(), &info.description),
            unfinished: self.progress.as_ref().map(|progress| progress.operation),
            is_helms: details.is_none() && self.fingerprint.is_none() && self.progress.is_none(),
            details: details.clone(),
            chart: None,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ReleaseHistory {
    /// Every record that was not superseded when it was read, oldest first.
    pub active: Vec<StoredRelease>,
    superseded: Vec<u32>,
}

impl ReleaseHistory {
    pub(crate) fn new(mut active: Vec<StoredRelease>, superseded: Vec<u32>) -> Self {
        active.sort_by_key(|stored| stored.record.version);
        Self { active, superseded }
    }

    pub(crate) fn summary(&self) -> History {
        let superseded =
            |&number| RevisionSummary { number, status: Status::Superseded, ..RevisionSummary::default() };
        let mut revisions: Vec<_> = self.active.iter().map(StoredRelease::summary).collect();
        revisions.extend(self.superseded.iter().map(superseded));
        revisions.sort_by_key(|revision| revision.number);
        revisions.dedup_by_key(|revision| revision.number);
        History { revisions, labels: self.in_effect().first().map(|latest| latest.stack_labels()) }
    }

    pub(crate) fn latest(&self) -> Option<&StoredRelease> {
        self.active.last()
    }

    /// The record of [`History::current`].
    pub(crate) fn current(&self) -> Option<&StoredRelease> {
        let is_last = |latest: &StoredRelease| self.superseded.iter().all(|&it| it <= latest.record.version);
        self.latest().filter(|latest| latest.record.info.status == Status::Deployed && is_last(latest))
    }

    /// The records of [`History::in_effect`].
    pub(crate) fn in_effect(&self) -> Vec<&StoredRelease> {
        in_effect(&self.active, |stored| stored.record.info.status)
    }

    /// The record of the last revision that succeeded, unless the release has been uninstalled since.
    pub(crate) fn deployed(&self) -> Option<&StoredRelease> {
        self.in_effect().into_iter().find(|stored| stored.record.info.status == Status::Deployed)
    }

    pub(crate) fn find(&self, revision: u32) -> Option<&StoredRelease> {
        self.active.iter().find(|stored| stored.record.version == revision)
    }
}
