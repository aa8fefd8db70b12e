//! Reading a release as it stands, and changing nothing.

use bowline_core::Diagnostic;
use futures::future::try_join_all;

use super::ChartNode;
use crate::context::items;
use crate::kinds::inventory::Applied;
use crate::store::helm::content::ReleaseContent;
use crate::store::helm::record::{Record, ReleaseStatus};

impl ChartNode<'_> {
    /// Oldest first.
    pub(crate) async fn records(&self) -> Result<Vec<Record>, Diagnostic> {
        let revisions = self.history(true).await?.revisions();
        let found = try_join_all(revisions.into_iter().map(|revision| self.store.get(revision))).await?;
        Ok(found.into_iter().flatten().map(|stored| stored.record).collect())
    }

    /// The deployed revision's live objects of the wanted kinds. `None` if no revision is deployed.
    pub(crate) async fn observe(
        &self,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Option<Applied>, Diagnostic> {
        let (cx, history) = (self.cx, self.history(true).await?);
        let deployed = history
            .in_effect()
            .into_iter()
            .find(|stored| stored.record.info.status == ReleaseStatus::Deployed);
        let Some(deployed) = deployed else { return Ok(None) };
        let content = ReleaseContent::of_record(&deployed.record, &cx.context.limits)?;
        let mut objects = items::resolve_stored(&cx.cluster.catalog(), &content.objects, &cx.node.namespace);
        objects.retain(|object| is_wanted(&object.reference.kind));
        let live = try_join_all(objects.iter().map(|object| cx.read(object)).collect::<Vec<_>>()).await?;
        Ok(Some(Applied { objects: live.into_iter().flatten().collect(), status: None }))
    }
}
