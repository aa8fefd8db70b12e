//! How far an operation on a release has come. It is kept on the record, so that another run can carry on.

use bowline_chart::{Hook, HookEvent};
use bowline_core::{Diagnostic, ErrorCode};
use serde::{Deserialize, Serialize};

use super::history::StoredRelease;
use super::record::Record;
use crate::cluster::lock::Address;
use crate::store::history::Operation;

const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
    format: u32,
    #[serde(flatten)]
    pub(crate) operation: Operation,
    /// That of the run at work, if it holds one.
    pub(crate) lease: Option<Address>,
    /// `None` until a Job or a Pod is due. Other hooks can be repeated.
    pub(crate) hooks: Option<HookProgress>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct HookProgress {
    pub event: HookEvent,
    /// How many of the event's hooks have succeeded, in the order in which they run.
    pub finished: usize,
    /// Present if the next one may have been created: the uids of earlier Jobs that could be taken for it.
    pub started: Option<Vec<String>>,
}

impl Progress {
    pub(crate) fn new(operation: Operation, hooks: Option<HookProgress>) -> Self {
        Self { format: FORMAT, operation, lease: None, hooks }
    }

    pub(crate) fn to_text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// `None` if it is damaged. The record then counts as Helm's.
    pub(crate) fn parse(text: &str) -> Result<Option<Self>, Diagnostic> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        match serde_json::from_str(text) {
            Ok(Versioned { format }) if format > FORMAT => Err(Diagnostic::coded(ErrorCode::NewerFormat, format!(
                "a newer bowline left the release unfinished: its progress has format {format}, and this version reads {FORMAT}"
            ))
            .with_hint("upgrade bowline")),
            _ => Ok(serde_json::from_str(text).ok()),
        }
    }
}

impl Record {
    /// The indexes of an event's hooks, in the order in which they run.
    pub(crate) fn hooks_due(&self, event: HookEvent) -> Vec<usize> {
        let hooks = &self.hooks;
        let mut due: Vec<usize> =
            (0..hooks.len()).filter(|&index| hooks[index].hook.events.contains(&event)).collect();
        due.sort_by_key(|&index| (hooks[index].hook.weight, &hooks[index].hook.name));
        due
    }

    pub(crate) fn hooks_of(&self, event: HookEvent) -> Vec<&Hook> {
        self.hooks_due(event).into_iter().map(|index| &self.hooks[index].hook).collect()
    }
}

impl StoredRelease {
    /// Whether this very operation was cut short on the record.
    pub(crate) fn is_unfinished(&self, operation: Operation) -> bool {
        self.progress.as_ref().is_some_and(|progress| progress.operation == operation)
    }

    /// The hooks that need not run again if `operation` brings in `successor` next.
    ///
    /// A hook may depend on the others of its event, so all of them must be the same. One that runs afterwards
    /// depends on the manifest too.
    pub(crate) fn completed_hooks(&self, operation: Operation, successor: &Record) -> Option<HookProgress> {
        let reached = self.progress.as_ref().filter(|_| self.is_unfinished(operation))?.hooks.clone()?;
        let ([before, after], own) = (operation.hook_events(), &self.record);
        let is_same = |event| own.hooks_of(event) == successor.hooks_of(event);
        if !is_same(before) {
            return None;
        }
        if reached.event == before || (is_same(after) && own.manifest == successor.manifest) {
            return Some(reached);
        }
        Some(HookProgress { event: before, finished: own.hooks_due(before).len(), started: None })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const FORMAT_1: &str = r#"{"format":1,"operation":"rollback","to":3,
        "lease":{"namespace":"shop","name":"bowline.lock.00ff00ff00ff00ff.0"},
        "hooks":{"event":"post-rollback","finished":1,"started":["5f0c"]}}"#;

    fn record(manifest: &str, before: &str, after: &str) -> Record {
        let hooks = [("pre-rollback", before), ("post-rollback", after)]
            .map(|(event, manifest)| json!({"name": "h", "events": [event], "manifest": manifest}));
        let record = json!({"name": "a", "version": 1, "info": {}, "manifest": manifest, "hooks": hooks});
        serde_json::from_str(&record.to_string()).unwrap()
    }

    #[test]
    fn format_1_reads_whole_and_a_newer_one_is_refused() {
        assert_eq!(Progress::parse(FORMAT_1).unwrap().unwrap().to_text(), FORMAT_1.replace([' ', '\n'], ""));
        assert!(Progress::parse(r#"{"format":2}"#).unwrap_err().message.contains("a newer bowline"));
        assert_eq!(Progress::parse("{").unwrap(), None);
    }

    #[test]
    fn finished_hooks_count_only_for_the_same_work() {
        let progress = Progress::parse(FORMAT_1).unwrap();
        let stored = StoredRelease { progress, ..StoredRelease::new(record("m", "b", "a")) };
        let reached = |to, successor: Record| {
            let hooks = stored.completed_hooks(Operation::Rollback { to }, &successor)?;
            Some((hooks.event, hooks.started.is_some()))
        };
        assert_eq!(reached(3, record("m", "b", "a")), Some((HookEvent::PostRollback, true)));
        assert_eq!(reached(3, record("new", "b", "a")), Some((HookEvent::PreRollback, false)));
        assert_eq!(reached(3, record("m", "b", "new")), Some((HookEvent::PreRollback, false)));
        assert_eq!(reached(3, record("m", "new", "a")), None);
        assert_eq!(reached(2, record("m", "b", "a")), None);
    }
}
