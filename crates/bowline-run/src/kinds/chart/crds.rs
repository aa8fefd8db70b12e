//! The files of a chart's `crds/`. They belong to no release: several may share one, and none deletes it.

use bowline_core::event::Phase;
use bowline_core::{Diagnostic, ErrorCode};
use bowline_kube::change::{ChangeSet, OnLoss, PlanError, Policy};
use bowline_kube::json::text;
use bowline_kube::served_by;
use bowline_stack::CrdPolicy;

use super::open::ChartNode;
use super::reconcile::crds_digest;
use crate::context::items::{self, Item};
use crate::kinds::OpenNode;
use crate::store::helm::record::Record;

/// For each problem with one of the files.
pub(crate) const CRDS_NOTE: &str =
    "it is in the chart's crds/; `apply.crds: create` leaves those that exist alone";

impl ChartNode<'_> {
    /// The files that are to be applied. A repair brings back only those that have gone.
    pub(super) fn crds(&self) -> Vec<Item> {
        let Some(rendering) = self.rendering.as_ref().filter(|_| self.cx.node.apply.crds != CrdPolicy::Skip)
        else {
            return Vec::new();
        };
        rendering.crds.iter().filter(|crd| !self.is_repair() || self.is_missing(crd)).cloned().collect()
    }

    pub(super) async fn crd_changes(&self) -> Result<ChangeSet, Diagnostic> {
        let cx = self.cx;
        let creates_only = self.is_repair() || cx.node.apply.crds == CrdPolicy::Create;
        let policy =
            if creates_only { Policy { on_loss: OnLoss::Spare, ..self.policy() } } else { self.policy() };
        let crds = self.crds();
        let desired = cx.resolve(&crds, &[]).await?;
        let mut changes = match ChangeSet::plan(&cx.cluster, desired, Vec::new(), None, policy).await {
            // Discovery tells anyone that they exist.
            Err(PlanError::Read(error))
                if error.is_forbidden() && !crds.iter().any(|crd| self.is_missing(crd)) =>
            {
                if creates_only || self.has_deployed(&crds) {
                    return Ok(ChangeSet::default());
                }
                let problem =
                    Diagnostic::coded(ErrorCode::Forbidden, "the chart's crds/ cannot be brought up to date");
                return Err(problem.with_cause(Diagnostic::from(error)).with_hint(
                    "have someone who may do so apply them, and set `apply.crds: create` to leave them alone",
                ));
            }
            changes => changes?,
        };
        if creates_only {
            changes.create_only();
        }
        cx.follow_rules(&mut changes, policy).await?;
        // A write that changes nothing would still take the right to write.
        cx.settle(&mut changes, policy).await?;
        Ok(changes)
    }

    /// Two charts may carry different versions of one CRD. Taking turns lets each see what the other wrote, so
    /// that the older cannot drop fields unnoticed. Says how many were written.
    pub(super) async fn write_crds(&self) -> Result<usize, Diagnostic> {
        let cx = self.cx;
        let crds = self.crds();
        if crds.is_empty() {
            return Ok(0);
        }
        let names = items::bodies(&crds).map(|crd| text(&crd["metadata"]["name"])).collect();
        let _turn = cx.connection.take_turn(names).await;
        let changes = self.crd_changes().await?;
        changes.check(self.policy()).map_err(|error| Diagnostic::from(error).with_note(CRDS_NOTE))?;
        let written = changes.unsettled().count();
        if written > 0 {
            if self.is_repair() {
                self.store().check_unchanged().await?;
            }
            cx.enter(Phase::Crds);
            cx.execute(changes, self.policy(), None).await.map_err(|error| match error.code {
                ErrorCode::Forbidden | ErrorCode::FieldConflict => error.with_note(CRDS_NOTE),
                _ => error,
            })?;
        }
        Ok(written)
    }

    /// Whether the revision's `crds/` had one of this name. Helm's record has only the top chart's.
    pub(super) fn lists_crd(&self, record: &Record, name: &str) -> bool {
        record.details.as_ref().is_some_and(|details| details.crd_names.contains(name))
            || self.crds_in(record).iter().any(|crd| crd.body["metadata"]["name"] == name)
    }

    pub(super) fn crds_in(&self, record: &Record) -> Vec<Item> {
        let files = record.crd_files();
        files.iter().flat_map(|file| items::parse_all("", file, &self.cx.context.limits)).flatten().collect()
    }

    /// Whether the deployed revision came with the same files, as far as its record tells.
    fn has_deployed(&self, crds: &[Item]) -> bool {
        let Some(deployed) = self.store.history.deployed() else { return false };
        if let Some(digest) = deployed.record.details.as_ref().and_then(|details| details.crds) {
            return digest == crds_digest(crds);
        }
        let stored = self.crds_in(&deployed.record);
        let mut own = crds.iter().filter(|crd| crd.source.split('/').nth(1) == Some("crds"));
        own.all(|crd| stored.iter().any(|it| it.body == crd.body))
    }

    fn is_missing(&self, crd: &Item) -> bool {
        let catalog = self.cx.cluster.catalog();
        served_by(&crd.body).iter().any(|kind| catalog.find(&kind.api_version, &kind.kind).is_none())
    }
}
