//! Fetching and transforming a composition's YAML steps.

use bowline_core::event::Command;
use bowline_run::{Records, fetch_manifests, read_manifests};
use bowline_sdk::{StepParts, Strategy};
use serde_json::Value;

use super::Core;
use super::nodes::{Steps, step_name};
use crate::stack::Node;
use crate::{Diagnostic, Error, Result};

impl Core {
    /// Without those that are skipped. Offline, a failed fetch always stands.
    pub(super) async fn load_steps(&self, instance: &str, may_skip: bool) -> Result<Steps> {
        let mut steps = Steps::default();
        for step in &self.steps {
            let name = step_name(instance, &step.name);
            let Some(objects) = self.objects(instance, &name, step, may_skip).await? else { continue };
            let strategy = match step.strategy {
                Strategy::Replace => "replace",
                Strategy::SkipIfExists => "skipIfExists",
                Strategy::Fail => "fail",
                _ => "serverSideApply",
            };
            let mut node = Node::objects(&name, objects).key("strategy", strategy);
            node = step.field_manager.iter().fold(node, |node, manager| node.key("fieldManager", manager));
            let switches = [
                ("apply.forceConflicts", step.force_conflicts),
                ("apply.takeOwnership", step.take_ownership),
            ];
            node = switches
                .into_iter()
                .filter(|&(_, is_on)| is_on)
                .fold(node, |node, (key, _)| node.key(key, true));
            if step.is_after_resources { &mut steps.after } else { &mut steps.before }.push((name, node));
        }
        Ok(steps)
    }

    async fn objects(
        &self,
        instance: &str,
        name: &str,
        step: &StepParts,
        may_skip: bool,
    ) -> Result<Option<Vec<Value>>> {
        let mut source = Node::manifests(name, &step.path).key("recursive", step.recursive.unwrap_or(true));
        for (key, globs) in [("include", &step.include), ("exclude", &step.exclude)] {
            source = if globs.is_empty() { source } else { source.key(key, globs) };
        }
        let namespace = step.namespace.clone().unwrap_or_else(|| self.namespace.clone());
        let stack = self.stack(instance, [source.namespace(&namespace)])?;
        let loaded = stack.call(Command::Apply, async |call| {
            let (context, plan) = (call.loaded.context(), call.loaded.declared());
            let node = &plan.nodes()[0];
            let Err(failure) = fetch_manifests(context, node).await else {
                return read_manifests(context, node).await.map(Some).map_err(Error::from);
            };
            // A refusal, such as a 404 for a mistyped version, is an answer. git does not say which it met.
            let is_unreachable = failure.class.is_retryable() || step.path.starts_with("git+");
            if !may_skip || !is_unreachable || step.fallback.is_empty() {
                return Err(failure.into());
            }
            let records = Records::connect(context, plan, node, call.access.clone()).await?;
            for probe in &step.fallback {
                let namespace = probe.namespace.as_ref().unwrap_or(&namespace);
                let live =
                    records.ready_object(&probe.api_version, &probe.kind, namespace, &probe.name).await?;
                if !live.is_some_and(|live| probe.tests.iter().all(|test| test(&live))) {
                    let note = format!(
                        "it is not skipped, since {} `{}` is not there as required",
                        probe.kind, probe.name
                    );
                    return Err(failure.with_note(note).into());
                }
            }
            context
                .events
                .warn(Some(&node.id), failure.context(format!("the YAML step `{}` is skipped", step.name)));
            Ok(None)
        });
        let within = |error: Error| {
            let note =
                |problem: &Diagnostic| problem.clone().with_note(format!("in the YAML step `{}`", step.name));
            Error::from(error.problems().iter().map(note).collect::<Vec<_>>())
        };
        let finish = |object: Value| {
            let mut object =
                step.transforms.iter().try_fold(object, |object, transform| transform(object))?;
            if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut)
                && metadata.get("namespace").and_then(Value::as_str).is_none_or(str::is_empty)
            {
                metadata.insert("namespace".to_owned(), namespace.as_str().into());
            }
            Some(object)
        };
        Ok(loaded.await.map_err(within)?.map(|objects| objects.into_iter().filter_map(finish).collect()))
    }
}
