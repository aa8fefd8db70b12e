//! Hashing what decides a node's outcome: contents and not paths, and secrets as the references that they are.

use std::collections::BTreeSet;
use std::path::Path;

use bowline_core::event::Command;
use bowline_core::{Diagnostic, Digest, Hasher};
use bowline_journal::EffectiveInput;
use bowline_source::redact;
use bowline_stack::{HookAction, Hooks, Node, NodeKind, Release, StackInfo};
use serde::Serialize;
use serde_json::json;

use crate::context::Context;
use crate::context::faults::merged;
use crate::kinds::chart::inputs::chart_request;
use crate::kinds::manifests::manifests_request;
use crate::run::hooks;

/// `node` is as the files declare it. Only `apply` reads its sources, which may be gone by the time of a `delete`.
pub(crate) async fn effective_input(
    context: &Context,
    root: &Path,
    node: &Node,
    command: Command,
) -> Result<EffectiveInput, Diagnostic> {
    let mut parts = Parts { input: EffectiveInput::default(), root };
    let needs = node.needs.iter().filter(|need| need.place().is_some()).map(|need| &need.id);
    parts.setting("cluster", &(&node.id, &node.cluster.context));
    parts.setting("`needs`", &needs.collect::<BTreeSet<_>>());
    parts.setting("`wave`", &node.wave);
    parts.hooks("`hooks`", &node.hooks, command);
    if command != Command::Apply {
        parts.setting("`delete`", &node.delete);
        return Ok(parts.input);
    }
    parts.setting("`apply`", &node.apply);
    parts.setting("`verify`", &node.verify);
    parts.setting(
        "`outputs`",
        &Vec::from_iter(node.outputs.iter().map(|(name, output)| (name, output.as_written()))),
    );
    match &node.kind {
        NodeKind::Release(release) => parts.release(context, release).await?,
        NodeKind::Manifests(manifests) => {
            let files = context.sources.manifests(&manifests_request(manifests)).await?;
            let digest = digest_of_all(files.iter().map(|(_, content)| content));
            parts.input.add("manifests", redact(node.source()), digest);
            parts.setting("`strategy` or `fieldManager`", &(manifests.strategy, &manifests.field_manager));
        }
        NodeKind::Composition(composition) => {
            let definitions = context.library.definitions_for(context, composition).await.map_err(merged)?;
            let digest = digest_of_all(definitions.iter().map(|(file, _)| &file.text));
            parts.input.add("definition", redact(node.source()), digest);
            parts.setting("`mode`", &composition.mode);
            parts.setting("`spec`", &composition.spec.partial().values);
        }
    }
    Ok(parts.input)
}

pub(crate) fn of_stack(stack: &StackInfo, command: Command) -> EffectiveInput {
    let mut parts = Parts { input: EffectiveInput::default(), root: &stack.root };
    parts.hooks("the `runOnce` hooks", &stack.hooks, command);
    parts.input
}

struct Parts<'a> {
    input: EffectiveInput,
    root: &'a Path,
}

impl Parts<'_> {
    /// The paths in settings are absolute, so the root is cut from them. An empty setting is left out.
    fn setting(&mut self, name: &str, value: &impl Serialize) {
        let text = serde_json::to_string(value).unwrap_or_default();
        if !matches!(text.as_str(), "[]" | "{}") {
            let root = json!(self.root.to_string_lossy()).to_string();
            self.input.add(name, "", Digest::of(text.replace(root.trim_end_matches('"'), "\".")));
        }
    }

    /// Only those of the command. A hook's own JSON masks its environment and its headers.
    fn hooks(&mut self, name: &str, all: &Hooks, command: Command) {
        let mut whole = Vec::new();
        for (stage, hooks) in hooks::around(all, command).into_iter().enumerate() {
            whole.extend(hooks.iter().map(|hook| match &hook.action {
                HookAction::Script { env: masked, .. } | HookAction::Http { headers: masked, .. } => {
                    (stage, hook, Some(masked))
                }
                HookAction::Kubectl { .. } => (stage, hook, None),
            }));
        }
        self.setting(name, &whole);
    }

    async fn release(&mut self, context: &Context, release: &Release) -> Result<(), Diagnostic> {
        let loaded = context.sources.chart(&chart_request(release)).await?;
        let label = format!("{} {}", loaded.chart.metadata().name, loaded.version);
        self.input.add("chart", label, loaded.chart.digest());
        for (number, file) in (1..).zip(&release.values) {
            let reference = file.source.to_string();
            let label = Path::new(&reference)
                .strip_prefix(self.root)
                .map_or_else(|_| redact(&reference), |path| path.display().to_string());
            let content = context.sources.values(&reference).await?;
            self.input.add(format!("values file {number}"), label, Digest::of(content));
        }
        self.setting("`inputs`", &release.inputs.partial().values);
        self.setting("`set`", &release.set.iter().map(|(key, pair)| (key, &pair.value)).collect::<Vec<_>>());
        Ok(())
    }
}

fn digest_of_all(contents: impl Iterator<Item = impl AsRef<[u8]>>) -> Digest {
    contents.fold(&mut Hasher::default(), |hasher, content| hasher.field(content)).finish()
}
