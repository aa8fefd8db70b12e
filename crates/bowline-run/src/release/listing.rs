//! Reading a release as it stands, and changing nothing.

use bowline_core::Diagnostic;
use futures::future::try_join_all;

use super::Release;
use super::content::Content;
use super::record::{Record, Status};
use crate::inventory::Realised;
use crate::items;

impl Release<'_> {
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
    ) -> Result<Option<Realised>, Diagnostic> {
        let (session, history) = (self.session, self.history(true).await?);
        let deployed =
            history.standing().into_iter().find(|stored| stored.record.info.status == Status::Deployed);
        let Some(deployed) = deployed else { return Ok(None) };
        let content = Content::of_record(&deployed.record, &session.context.limits)?;
        let mut objects =
            items::resolve_stored(&session.cluster.catalog(), &content.objects, &session.node.namespace);
        objects.retain(|object| is_wanted(&object.reference.kind));
        let live =
            try_join_all(objects.iter().map(|object| session.read(object)).collect::<Vec<_>>()).await?;
        Ok(Some(Realised { objects: live.into_iter().flatten().collect(), status: None }))
    }
}
