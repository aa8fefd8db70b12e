//! What a dry run says about a release's new revision, beside the changes to its objects.

use bowline_core::{Diagnostic, ObjectRef};
use bowline_kube::change::Depth;
use bowline_kube::object::{Kinds, Object};
use serde_json::Value;

use super::open::{ChartNode, WantedRelease};
use crate::context::items::Item;
use crate::kinds::dry_run::{DryRunner, HookChange};
use crate::store::helm::content::ReleaseContent;
use crate::store::helm::record::Record;
use crate::store::history::Operation;

impl ChartNode<'_> {
    pub(super) async fn compare_revisions(
        &self,
        dry_runner: &DryRunner<'_>,
        wanted: &WantedRelease,
        operation: Operation,
    ) -> Result<(), Diagnostic> {
        let Some(new) = wanted.new.as_ref().filter(|_| dry_runner.depth != Depth::Dangers) else {
            return Ok(());
        };
        let history = &self.store.history;
        let deployed = history.deployed().map(|stored| &stored.record);
        let charts = deployed.map(|old| [old, &new.record].map(Record::chart_identity));
        let old_content =
            deployed.map(|old| ReleaseContent::of_record(old, &self.cx.context.limits)).transpose()?;
        let hooks = self.resolve_hooks(&wanted.content.hooks);
        let second_render = self.second_render(wanted, &hooks).await?;

        let mut seen = dry_runner.seen();
        seen.second_render = second_render.into_iter().collect();
        seen.chart = charts.filter(|[old, new]| old != new);
        if let Some(old) = old_content {
            seen.hook_changes = pair_hooks(self.resolve_hooks(&old.hooks), hooks);
        }
        if history.latest().is_some_and(|latest| latest.completed_hooks(operation, &new.record).is_some()) {
            seen.notes.push("hooks that a run which was cut short began do not start again".to_owned());
        }
        Ok(())
    }

    /// Each with its template. One of a kind that is not served yet is left out.
    fn resolve_hooks(&self, hooks: &[Item]) -> Vec<(String, Object)> {
        let catalog = self.cx.cluster.catalog();
        let kinds = Kinds::new(&catalog, []).expecting(self.cx.cluster.expected());
        let resolve = |item: &Item| {
            let mut object = kinds.resolve(item.body.clone(), &self.cx.node.namespace).ok()?;
            if object.reference.name.is_empty() {
                object.reference.name = format!("{}*", object.body["metadata"]["generateName"].as_str()?);
            }
            Some((item.source.clone(), object))
        };
        hooks.iter().filter_map(resolve).collect()
    }

    /// Each object and hook as another render gives it, if the chart generates values.
    async fn second_render(
        &self,
        wanted: &WantedRelease,
        hooks: &[(String, Object)],
    ) -> Result<Vec<(ObjectRef, Value)>, Diagnostic> {
        let Some(rendering) = &self.rendering else { return Ok(Vec::new()) };
        let Some(again) = rendering.render_again(self.cx.context, &self.cx.cluster).await? else {
            return Ok(Vec::new());
        };
        let mut first = self.resolve(&wanted.content).await?;
        let mut second = self.resolve(&again).await?;
        second.iter_mut().for_each(|object| self.owner.stamp(&mut object.body));
        // Names may be generated too, so the objects of two renders pair up by position.
        second.truncate(first.len());
        first.truncate(second.len());
        first.extend(hooks.iter().map(|(_, hook)| hook.clone()));
        second.extend(self.resolve_hooks(&again.hooks).into_iter().map(|(_, hook)| hook));
        let pairs = first.into_iter().zip(second).filter(|(first, second)| first.resource == second.resource);
        Ok(pairs.map(|(first, second)| (first.reference, second.body)).collect())
    }
}

/// The hooks that differ. A name often holds the revision, so a hook that has none in common pairs up by template.
fn pair_hooks(mut old: Vec<(String, Object)>, new: Vec<(String, Object)>) -> Vec<HookChange> {
    let mut changes = Vec::new();
    for (source, after) in &new {
        let is_renamed = |(own, before): &(String, Object)| {
            own == source
                && before.resource == after.resource
                && new.iter().all(|(_, other)| other.reference != before.reference)
        };
        let found = old.iter().position(|(_, before)| before.reference == after.reference);
        let before = found.or_else(|| old.iter().position(is_renamed)).map(|at| old.remove(at).1);
        if before.as_ref().is_none_or(|before| before.body != after.body) {
            changes.push(HookChange { before, after: Some(after.clone()) });
        }
    }
    changes.extend(old.into_iter().map(|(_, before)| HookChange { before: Some(before), after: None }));
    changes
}
