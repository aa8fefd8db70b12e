//! One run of a command over a stack, and the checks that prepare it.

pub(crate) mod attempt;
pub(crate) mod binding;
mod changes;
pub(crate) mod conflicts;
pub(crate) mod diff;
pub(crate) mod driver;
pub(crate) mod execute;
pub(crate) mod executor;
pub(crate) mod hooks;
pub(crate) mod journal;
pub(crate) mod preflight;
pub(crate) mod prune;
pub(crate) mod select;
pub(crate) mod walk;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use bowline_core::event::Command;
use bowline_core::{NodeId, ObjectRef};
use bowline_seal::Binding;
use bowline_stack::{Node, Plan, Problems, Settings, Stack};
use jiff::Timestamp;

use self::binding::Sightings;
pub use self::diff::DiffMode;
use self::executor::Executor;
use self::journal::{JournalOptions, NodeDisposition, RecordingBuilder, RunRecording};
use self::preflight::{Checked, Checks, Finding};
use self::prune::Removed;
use crate::cluster::connect::{Access, Clusters};
use crate::cluster::labels::StackLabels;
use crate::cluster::lock::Lock;
use crate::cluster::node_context::NodeOptions;
use crate::context::{Context, interruption};
use crate::node::outputs::{OutputCache, OutputResolver};
use crate::node::render::NodeRenderer;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub allow_destroy: bool,
    /// After an `apply`, delete the nodes that have left the files.
    pub prune: bool,
    /// Look for those nodes all the same, so that a diff shows them.
    pub lists_removed: bool,
    /// Write a new revision even where nothing has changed.
    pub reapply: bool,
    /// Run the stack's hooks in a sandbox too.
    pub sandbox_hooks: bool,
    /// By default, the time at which the run starts.
    pub run_id: Option<String>,
    /// For a rollback; by default, the one deployed before the latest.
    pub revision: Option<u32>,
    pub executor: Executor,
    /// With `None`, the run is not recorded.
    pub journal: Option<JournalOptions>,
    /// The run is only looked at and never executed, so it takes no lock.
    pub is_dry_run: bool,
    /// Dangers are left for [`Run::diff`] to list, rather than stop [`Run::prepare`].
    pub lists_dangers: bool,
    /// Take the fields that other managers have set, in every node.
    pub force_conflicts: bool,
    /// What a bound plan saw. The run is refused unless it finds the same.
    pub binding: Option<Binding>,
}

/// Data that a `delete` would destroy.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Loss {
    /// The node that is deleted.
    pub node: NodeId,
    /// The object that holds the data.
    pub object: ObjectRef,
    /// Completes "this would lose …".
    pub what: String,
}

impl std::fmt::Display for Loss {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "deleting {} ({}) loses {}", self.object, self.node, self.what)
    }
}

/// A run that has passed its checks. It holds the lock, and has written nothing else yet.
pub struct Run {
    context: Arc<Context>,
    command: Command,
    options: Options,
    id: String,
    plan: Plan,
    /// With the nodes that are not selected.
    whole: Plan,
    known: OutputCache,
    settings: Settings,
    clusters: Clusters,
    findings: HashMap<NodeId, Finding>,
    /// The findings once the run executes. Each serves its node's first attempt only.
    unspent: Mutex<HashMap<NodeId, Finding>>,
    removed: Option<Removed>,
    /// The nodes that others need, whether or not those others are selected.
    needed: HashSet<NodeId>,
    /// The nodes that the checks before the run have found free of dangers.
    checked: HashSet<NodeId>,
    recording: Option<RunRecording>,
}

impl Run {
    /// Selects the nodes, reaches their clusters and, for `apply`, renders each. Lists all that is wrong.
    pub async fn prepare(
        context: Arc<Context>,
        stack: &Stack,
        command: Command,
        access: Access,
        mut options: Options,
    ) -> Result<Self, Problems> {
        if stack.settings.is_dry_run() {
            (options.is_dry_run, options.lists_dangers) = (true, true);
        }
        let id = options
            .run_id
            .clone()
            .unwrap_or_else(|| Timestamp::now().strftime("%Y-%m-%dT%H-%M-%S%.9fZ").to_string());
        let mut clusters = Clusters::new(&stack.plan, access, &context)?;
        if !options.is_dry_run {
            clusters.lock = Lock::new(&context, stack, command, &id)?;
        }
        let known = OutputCache::default();
        let checks = Checks {
            renderer: NodeRenderer {
                context: &context,
                clusters: Some(&clusters),
                reapply: options.reapply,
                shows_names: true,
            },
            resolver: OutputResolver {
                context: &context,
                clusters: &clusters,
                whole: &stack.plan,
                known: &known,
            },
            command,
            options: &options,
        };
        let all_checks = async {
            if let Some((plan, seen)) = stack.sealed.as_ref().zip(options.binding.as_ref()) {
                clusters.aim_at(plan);
                binding::check(&context, &clusters, &stack.plan, &seen.nodes).await?;
            }
            let mut checked = checks.run(stack).await?;
            if let Some(seen) = options.binding.as_ref().and_then(|binding| binding.prune.as_ref()) {
                binding::check_removed(&context, &clusters, checked.removed.as_ref(), &seen.nodes).await?;
            }
            let builder = RecordingBuilder {
                context: &context,
                clusters: &clusters,
                stack,
                command,
                prunes: options.prune,
            };
            let recording =
                match options.journal.as_ref().filter(|it| it.resume_mode.is_some() || !options.is_dry_run) {
                    Some(journal) => Some(builder.build(&id, journal, &mut checked.plan).await?),
                    None => None,
                };
            Ok::<_, Problems>((checked, recording))
        };
        let interrupted = || Err(context.abort_reason().unwrap_or_else(interruption).into());
        let checked = context.interrupt.run_until_cancelled(all_checks).await.unwrap_or_else(interrupted);
        if checked.is_err() {
            context.release_locks().await;
        }
        let (Checked { plan, findings, removed }, recording) = checked?;
        let needs = stack.plan.nodes().iter().chain(plan.nodes()).flat_map(|node| &node.needs);
        let run = Self {
            id,
            checked: HashSet::new(),
            needed: needs.map(|need| need.id.clone()).collect(),
            settings: stack.settings.clone(),
            unspent: Mutex::default(),
            findings,
            whole: stack.plan.clone(),
            recording,
            known,
            removed,
            context,
            command,
            options,
            plan,
            clusters,
        };
        run.checked().await
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// For `delete`: what the user has to agree to before [`Run::execute`].
    pub fn losses(&self) -> Vec<Loss> {
        let of_nodes = self.due(&self.plan).filter_map(|node| self.findings.get(&node.id));
        of_nodes
            .filter(|_| self.command == Command::Delete)
            .flat_map(|finding| finding.losses.clone())
            .collect()
    }

    /// Where the nodes that it would prune stand.
    pub async fn sight_pruned(&self) -> Result<Sightings, Problems> {
        binding::sight_removed(&self.context, &self.clusters, self.to_prune()).await
    }

    fn to_prune(&self) -> Option<&Removed> {
        self.removed.as_ref().filter(|_| self.options.prune)
    }

    /// The nodes that an earlier run has left anything to do for.
    fn due<'p>(&self, plan: &'p Plan) -> impl Iterator<Item = &'p Node> {
        plan.nodes().iter().filter(|node| !matches!(self.disposition(node), Some(NodeDisposition::Leave(_))))
    }

    fn disposition(&self, node: &Node) -> Option<NodeDisposition> {
        self.recording.as_ref()?.dispositions.get(&node.id).copied()
    }

    fn options(&self, node: &Node) -> NodeOptions {
        let declared = self.whole.position(&node.id).map_or(node, |at| &self.whole.nodes()[at]);
        NodeOptions {
            allow_destroy: self.options.allow_destroy,
            force_conflicts: self.options.force_conflicts,
            is_checked: self.checked.contains(&node.id),
            dry_run: None,
            spares_data: matches!(
                self.disposition(node),
                Some(NodeDisposition::Remove | NodeDisposition::Restore(_))
            ),
            reapply: self.options.reapply,
            takeover: self.settings.lock.takeover.value,
            has_dependents: self.needed.contains(&node.id),
            stack_labels: StackLabels::of(self.whole.stack(), declared),
        }
    }
}
