//! Sealing a stack's plan with all that it reads, and opening a stack from such a plan.
//!
//! The stack files are kept as they were written and read again. Everything that they lead to is kept as it was
//! loaded, and what inference and selection decided is kept as a result.

pub(super) mod confine;
mod credentials;
mod for_agent;
mod gather;
mod hook_files;
mod replay;
mod snapshot;

use std::sync::Arc;

use bowline_core::{Diagnostic, Digest, ErrorCode};
use bowline_run::{Access, Diff, DiffMode, Options as RunOptions, Run};
use bowline_seal::{Binding, Inputs, Pruning, SealedNode, SealedPlan};
pub use bowline_seal::{Sealed, unusable};
use bowline_source::redact;
use bowline_stack::{Node, Plan, Problems};
use futures::FutureExt;

pub(super) use self::credentials::stray_secret;
pub(super) use self::replay::Replay;
pub use self::replay::is_run_variable;
pub(super) use self::snapshot::Snapshot;
use super::{OpenOptions, Stack};

/// The time as a signature states it. An agent orders bundles by it, and two may be signed within a second.
pub fn now() -> String {
    jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S%.6fZ").to_string()
}

impl Stack {
    /// Seals the selected nodes for the command that the stack was opened for. It reaches no cluster.
    pub async fn seal(&self) -> Result<Sealed, Problems> {
        let plan = self.plan().await?;
        let (sealed, inputs) = self.masked(self.describe(&plan).await)?;
        self.try_out(Sealed::new(sealed, inputs, None)?, &plan).await
    }

    /// As [`Stack::seal`], with the diff. The plan then runs only while its clusters are as the diff saw them.
    /// With `prune`, it also deletes the removed nodes that its diff shows, and no others.
    pub async fn seal_bound(&self, access: &Access, prune: bool) -> Result<(Sealed, Diff), Problems> {
        let (context, plan) = (self.context(), self.plan().await?);
        // Before the diff, so that a change between the two makes the plan stale and does not go unseen.
        let nodes =
            self.masked(bowline_run::sight(context, self.declared(), &plan, access.clone()).boxed().await)?;
        let files = bowline_stack::Stack { sealed: Some(plan.clone()), ..self.files.clone() };
        let options = RunOptions { prune, is_dry_run: true, lists_dangers: true, ..RunOptions::default() };
        let run = self.masked(
            Run::prepare(context.clone(), &files, self.command, access.clone(), options).boxed().await,
        )?;
        let pruned = self.masked(run.sight_pruned().boxed().await)?;
        let prune = prune.then(|| Pruning { selector: self.settings().selector.clone(), nodes: pruned });
        let diff = self.diff(&run, DiffMode::Changes).await?;
        let uncompared = diff.all_nodes().filter_map(|node| {
            Some(node.error.clone()?.context(format!("cannot seal a diff of `{}`", node.id)))
        });
        let errors: Vec<Diagnostic> = uncompared.collect();
        if !errors.is_empty() {
            return Err(Problems { errors, warnings: Vec::new() });
        }
        let summary = serde_json::to_vec_pretty(&diff).map_err(|error| {
            Diagnostic::coded(ErrorCode::Internal, "cannot write the diff").with_cause(error)
        })?;
        let (mut sealed, inputs) = self.masked(self.describe(&plan).await)?;
        sealed.binding = Some(Binding { nodes, prune, diff_summary_hash: Digest::of(&summary) });
        Ok((self.try_out(Sealed::new(sealed, inputs, Some(summary))?, &plan).await?, diff))
    }

    /// The options of a run, held to the sealed plan if there is one.
    pub(super) fn bound(&self, options: RunOptions) -> Result<RunOptions, Diagnostic> {
        let Some(sealed) = &self.options.sealed else { return Ok(options) };
        if let Some(selection) = &sealed.plan().selection {
            return for_agent::bound(selection, self.command, options);
        }
        let binding = sealed.plan().binding.clone();
        let prune = binding.as_ref().is_some_and(|binding| binding.prune.is_some());
        if options.prune && !prune {
            return Err(Diagnostic::coded(ErrorCode::Usage, "the plan was sealed without --prune")
                .with_hint("seal one with `bowline plan --bundle FILE --bundle-diff-summary --prune`"));
        }
        // Without its selector, a plan cannot tell which removed nodes concern it.
        Ok(RunOptions { binding, prune, lists_removed: false, ..options })
    }

    /// Adds the inputs to a plan that was sealed without them, from the stack's files, which must be unchanged.
    pub async fn complete(sealed: Sealed, options: &OpenOptions) -> Result<Sealed, Problems> {
        if sealed.inputs().is_some() {
            return Ok(sealed);
        }
        let explain = |problems: Problems| {
            let note = |error: Diagnostic| error.with_note("the plan was sealed without its inputs");
            Problems { errors: problems.errors.into_iter().map(note).collect(), ..problems }
        };
        let complete = async {
            let mut options = options.clone();
            options.flags.profile.clone_from(&sealed.plan().profile);
            options.helmfile.stack_name.clone_from(&sealed.plan().stack_name);
            options.flags.overrides.clone_from(&sealed.plan().overrides);
            options.secret_provider = options.secret_provider.or(sealed.plan().secret_provider.clone());
            let stack = Self::open(&options, sealed.plan().command)?;
            let plan = stack.declared().placed(sealed.plan().nodes.iter().map(|node| &node.placement))?;
            stack.render(&plan).await.ok();
            let (inputs, _) = stack.masked(gather::inputs(&stack, &plan).boxed().await)?;
            Ok(sealed.with_inputs(inputs)?)
        };
        complete.await.map_err(explain)
    }

    async fn describe(&self, plan: &Plan) -> Result<(SealedPlan, Inputs), Problems> {
        // Only a render finds the documents that values schemas refer to, and inference has made one.
        if !self.settings().infer_deps {
            for error in self.render(plan).await.err().into_iter().flat_map(|problems| problems.errors) {
                self.context()
                    .events
                    .warn(None, error.context("a node is sealed although it does not render here"));
            }
        }
        self.describe_rendered(plan).await
    }

    async fn describe_rendered(&self, plan: &Plan) -> Result<(SealedPlan, Inputs), Problems> {
        let overrides = bowline_run::sealable_overrides(self.context(), plan).boxed().await?;
        let (inputs, chart_versions) = gather::inputs(self, plan).boxed().await?;
        let (hashes, mut nodes) = (inputs.node_hashes()?, Vec::new());
        for node in plan.nodes() {
            nodes.push(SealedNode {
                placement: node.placement(),
                kind: node.kind_name().to_owned(),
                source: redact(node.source()),
                chart_version: chart_versions.get(&node.id).cloned(),
                input_hash: *hashes.get(&node.id).ok_or_else(|| {
                    Diagnostic::coded(ErrorCode::Usage, format!("`{}` has nothing to seal", node.id))
                })?,
            });
        }
        let stack = plan.stack();
        let sealed = SealedPlan {
            command: self.command,
            stack_name: stack.name_is_explicit.then(|| stack.name.clone()),
            profile: stack.profile.clone(),
            runner: stack.runner.clone(),
            fail_fast: self.settings().fail_fast,
            retry: self.settings().attempts,
            helm_driver: replay::helm_driver(&self.context().environment).to_owned(),
            secret_provider: self.options.secret_provider.clone(),
            overrides,
            checks_needs: nodes.len() < self.declared().nodes().len()
                && !self.settings().selector.allow_missing_deps,
            nodes,
            inputs_hash: inputs.hash(),
            binding: None,
            selection: None,
        };
        Ok((sealed, inputs))
    }

    /// Only running a post-renderer shows whether all the files that it reads were sealed.
    async fn try_out(&self, sealed: Sealed, plan: &Plan) -> Result<Sealed, Problems> {
        let sealed = Arc::new(sealed);
        let options =
            OpenOptions { flags: Default::default(), sealed: Some(sealed.clone()), ..self.options.clone() };
        let is_post_rendered = |node: &&Node| node.apply.post_renderer.is_some() && node.release().is_some();
        let placements: Vec<_> = plan.nodes().iter().filter(is_post_rendered).map(Node::placement).collect();
        let replayed = Self::open(&options, self.command)?;
        if self.settings().infer_deps && !placements.is_empty() {
            let hinted = |error: Diagnostic| {
                error
                    .context("the plan does not render from the sealed files alone")
                    .with_hint("list what the post-renderer reads under its `files`")
            };
            let rendered = replayed.render(&replayed.declared().placed(&placements)?).await;
            rendered.map_err(|problems| Problems {
                errors: problems.errors.into_iter().map(hinted).collect(),
                ..problems
            })?;
        }
        drop((replayed, options));
        Ok(Arc::unwrap_or_clone(sealed))
    }

    /// Renders exactly these nodes, offline.
    async fn render(&self, plan: &Plan) -> Result<(), Problems> {
        let mut files = self.files.clone();
        (files.sealed, files.settings.infer_deps) = (Some(plan.clone()), true);
        self.masked(bowline_run::plan(self.context(), &files).boxed().await).map(drop)
    }
}
