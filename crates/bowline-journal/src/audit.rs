//! All that can be said of one run.

use std::path::{Path, PathBuf};

use bowline_core::NodeId;
use bowline_core::event::Event;
use jiff::Timestamp;
use serde::Serialize;

use crate::{FailureCluster, Integrity, Provenance, RunRecord, Status, StoredRun, Summary, causes, html};

const MOST_CLUSTERS: usize = 5;

#[derive(Clone, Copy, Debug)]
pub struct AuditOptions {
    pub verify: bool,
    pub include_plan: bool,
    /// How many events to include, from the first.
    pub events: usize,
}

impl Default for AuditOptions {
    fn default() -> Self {
        Self { verify: true, include_plan: true, events: 1000 }
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Audit<'a> {
    api_version: &'static str,
    pub run_id: &'a str,
    pub status: Status,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub completed_at: Option<Timestamp>,
    #[serde(flatten)]
    pub provenance: &'a Provenance,
    pub state_path: PathBuf,
    pub follow_command: String,
    pub run_digest: &'a str,
    /// `None` if it was not asked for.
    pub integrity: Option<&'a Integrity>,
    pub summary: &'a Summary,
    pub critical_path: Vec<&'a NodeId>,
    /// The widest few.
    pub failure_clusters: Vec<FailureCluster>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<&'a RunRecord>,
    #[serde(skip_serializing_if = "<[Event]>::is_empty")]
    pub events: &'a [Event],
    #[serde(skip)]
    pub(crate) run: &'a StoredRun,
}

impl<'a> Audit<'a> {
    pub fn new(run: &'a StoredRun, state_path: &Path, options: AuditOptions) -> Self {
        let entry = &run.summary.entry;
        Self {
            api_version: "bowline-audit/v1",
            run_id: run.id(),
            status: entry.status,
            created_at: entry.started_at,
            updated_at: entry.updated_at,
            completed_at: entry.status.has_ended().then_some(entry.updated_at),
            provenance: &run.record.provenance,
            state_path: state_path.to_owned(),
            follow_command: format!("bowline status --follow --run-id='{}'", run.id().replace('\'', r"'\''")),
            run_digest: &run.integrity.run_digest_stored,
            integrity: options.verify.then_some(&run.integrity),
            summary: &run.summary,
            critical_path: run.summary.critical_path(),
            failure_clusters: causes::clusters(run).into_iter().take(MOST_CLUSTERS).collect(),
            plan: options.include_plan.then_some(&run.record),
            events: &run.events[..options.events.min(run.events.len())],
            run,
        }
    }

    /// Who ran it, when, from what and against what, each under its heading.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let (record, by) = (&self.run.record, self.provenance);
        let (user, host) = (&by.created_by, &by.host);
        let commit = by.git_commit.as_ref().map(|commit| {
            let dirty = if by.git_dirty == Some(true) { ", with uncommitted changes" } else { "" };
            format!("{commit}{dirty}")
        });
        let facts = [
            ("Run", Some(self.run_id.to_owned())),
            ("Resumes", record.resumes.clone()),
            ("Rolls back", record.undoes.clone()),
            ("Sealed plan", record.sealed_plan.map(|hash| hash.to_string())),
            ("Started", Some(self.created_at.strftime("%F %T UTC").to_string())),
            ("By", Some(format!("{user}@{host}, pid {}, bowline {}", by.pid, by.bowline_version))),
            ("Asked for by", by.requested_by.clone()),
            ("CI run", by.ci_run_url.clone()),
            ("Commit", commit),
            ("Author", by.git_author.clone()),
        ];
        let clusters =
            record.clusters.iter().map(|(name, identity)| ("Cluster", format!("{name}: {identity}")));
        let known = facts.into_iter().filter_map(|(heading, fact)| Some((heading, fact?)));
        let overrides = record.overrides.iter().map(|given| {
            let [flag, node, argument] =
                ["flag", "node", "argument"].map(|key| given[key].as_str().unwrap_or_default());
            ("Override", format!("--{flag} {node}{}{argument}", if node.is_empty() { "" } else { ":" }))
        });
        let variables = record.variables.iter().map(|pair| ("Variable", pair.clone()));
        known
            .chain(clusters)
            .chain(overrides)
            .chain(variables)
            .chain([("Digest", self.run_digest.to_owned())])
            .collect()
    }

    /// What checking the digests came to, as a phrase.
    pub fn verdict(&self) -> String {
        match self.integrity.map(Integrity::fault) {
            None => "not verified".to_owned(),
            Some(None) => format!("the plan and all {} events verify", self.run.events.len()),
            Some(Some(fault)) => format!("ALTERED: {fault}"),
        }
    }

    /// One page, which loads nothing and runs no script.
    pub fn to_html(&self) -> String {
        let title = format!("{}: {}", self.summary.entry.heading(), self.status);
        html::document(&title, &self.main_html(), None)
    }

    /// What that page has inside `<main>`.
    pub fn main_html(&self) -> String {
        html::Page::new(self).to_string()
    }
}
