//! The secret fields of a release's revisions: those on record, and those that a render has to find.

use bowline_core::Diagnostic;
use bowline_kube::change::Depth;
use serde_json::Value;

use super::open::ChartNode;
use super::release_render::ReleaseRender;
use crate::context::items;
use crate::context::secrecy::{Secrecy, SecretFields};
use crate::store::helm::content::ReleaseContent;
use crate::store::helm::record::Record;

impl ChartNode<'_> {
    /// Those of what `rendering` wants. They go into the `new` record, or else into the current one if it lacks any.
    pub(super) async fn settle_secrecy(
        &mut self,
        rendering: &ReleaseRender,
        content: &ReleaseContent,
        new: Option<&mut Record>,
    ) -> Result<Secrecy, Diagnostic> {
        let Some(record) = new else { return self.secrecy_of_current(rendering, content).await };
        let fields = self.completed(record.secret_fields(), rendering, content).await?;
        self.conceal_in_effect();
        record.details.get_or_insert_default().secret_fields = Some(fields.clone());
        Ok(Secrecy { fields, is_complete: true })
    }

    async fn secrecy_of_current(
        &mut self,
        rendering: &ReleaseRender,
        content: &ReleaseContent,
    ) -> Result<Secrecy, Diagnostic> {
        let Some(stored) = self.store.history.current().and_then(|current| current.record.secret_fields())
        else {
            // Such a record is left as it is, so further renders would serve only a diff.
            let mut secrecy = Secrecy::default();
            if self.cx.options.dry_run.is_some_and(|depth| depth != Depth::Dangers) {
                secrecy.fields = rendering.secret_fields().await?.clone();
            }
            return Ok(secrecy);
        };
        let fields = self.completed(Some(stored), rendering, content).await?;
        if fields != *stored {
            self.store.amend_secret_fields(fields.clone());
        }
        Ok(Secrecy { fields, is_complete: true })
    }

    /// A value may have become a secret and stayed the same, which `stored` then does not know.
    async fn completed(
        &self,
        stored: Option<&SecretFields>,
        rendering: &ReleaseRender,
        content: &ReleaseContent,
    ) -> Result<SecretFields, Diagnostic> {
        let Some(stored) = stored else { return rendering.secret_fields().await.cloned() };
        self.conceal_content(stored, content);
        let mut fields = stored.clone();
        if !rendering.inputs.secret.iter().all(|pointer| stored.values.contains(pointer)) {
            fields.merge(rendering.secret_fields().await?);
            fields.generated = stored.generated;
        }
        Ok(fields)
    }

    /// Has the secrets of the revisions in effect masked in events and errors.
    pub(super) fn conceal_in_effect(&self) {
        self.store.history.in_effect().into_iter().for_each(|stored| self.conceal_record(&stored.record));
    }

    /// Has the secrets of one revision masked in events and errors, with no provider.
    pub(super) fn conceal_record(&self, record: &Record) {
        let context = self.cx.context;
        let Some(fields) = record.secret_fields() else { return };
        if !fields.values.is_empty() {
            let values = Value::Object(record.config.clone());
            let secrets = fields.values.iter().filter_map(|pointer| values.pointer(pointer));
            secrets.for_each(|secret| context.events.conceal_all(secret));
        }
        if !fields.is_empty()
            && let Ok(content) = ReleaseContent::of_record(record, &context.limits)
        {
            self.conceal_content(fields, &content);
        }
    }

    fn conceal_content(&self, fields: &SecretFields, content: &ReleaseContent) {
        let bodies = items::bodies(&content.objects).chain(items::bodies(&content.hooks));
        fields.conceal(&self.cx.context.events, bodies);
    }
}
