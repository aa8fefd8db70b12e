//! One run of a command over a stack, and the checks that prepare it.

pub(crate) mod attempt;
pub(crate) mod binding;
pub(crate) mod changes;
pub(crate) mod conflicts;
pub(crate) mod declarations;
pub(crate) mod dependents;
pub(crate) mod diff;
pub(crate) mod driver;
pub(crate) mod execute;
pub(crate) mod executor;
pub(crate) mod hooks;
pub(crate) mod journal;
pub(crate) mod namespaces;
mod on_change;
pub(crate) mod options;
pub(crate) mod parameters;
pub(crate) mod preflight;
pub(crate) mod prune;
pub(crate) mod render;
pub(crate) mod select;
pub(crate) mod walk;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use bowline_core::event::Command;
use bowline_core::{Diagnostic, NodeId, ObjectRef};
use bowline_stack::{Node, Plan, Problems, Settings, Stack};

use self::binding::Sightings;
use self::declarations::Declarations;
use self::journal::{NodeDisposition, RecordingBuilder, RunRecording};
use self::namespaces::CreatedNamespace;
use self::options::NodeDefaults;
use self::parameters::ShownParameters;
use self::preflight::{Checked, Checks, Finding};
use self::prune::Removed;
use self::prune::named::with_departed;
use self::render::NodeRenderer;
use crate::cluster::connect::{Access, Clusters};
use crate::cluster::lock::Lock;
use crate::cluster::node_context::NodeOptions;
use crate::context::{Context, interruption};
use crate::node::outputs::{OutputCache, OutputResolver};
use crate::node::plan::Intent;

pub use self::diff::DiffMode;
pub use self::options::Options;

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
    defaults: NodeDefaults,
    unselected: Declarations,
    /// For `delete`: those that `createNamespace` made for its nodes.
    namespaces: Vec<CreatedNamespace>,
    /// For `delete`: the uids of the objects that go.
    deleted: Arc<HashSet<String>>,
    /// The nodes that others need, whether or not those others are selected.
    needed: HashSet<NodeId>,
    /// The nodes that the checks before the run have found free of dangers.
    checked: HashSet<NodeId>,
    /// The nodes that those checks have failed, in a run that goes on without them.
    refused: HashMap<NodeId, Diagnostic>,
    /// The nodes that it has changed so far.
    changed: Mutex<HashSet<NodeId>>,
    parameters: ShownParameters,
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
        let id = options.run_id.clone().unwrap_or_else(bowline_journal::new_run_id);
        let mut clusters = Clusters::new(&stack.plan, access, &context)?;
        if !options.is_dry_run {
            clusters.lock = Lock::new(&context, stack, command, &id)?;
        }
        let mut defaults = NodeDefaults::new(&options, stack, command);
        let mut extended = None;
        if command == Command::Delete {
            let found = context
                .interruptible(async {
                    Ok(with_departed(&context, &clusters, stack, &defaults, options.deletes_removed).await)
                })
                .await??;
            extended = found.map(|(stack, labels)| {
                defaults.departed = labels;
                stack
            });
        }
        let stack = extended.as_ref().unwrap_or(stack);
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
            defaults: &defaults,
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
            let parameters = ShownParameters::of(&context.events, &checked.plan, &checked.findings);
            let builder = RecordingBuilder {
                parameters: &parameters,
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
            Ok::<_, Problems>((checked, parameters, recording))
        };
        let interrupted = || Err(context.abort_reason().unwrap_or_else(interruption).into());
        let checked = context.interrupt.run_until_cancelled(all_checks).await.unwrap_or_else(interrupted);
        if checked.is_err() {
            context.release_locks().await;
        }
        let (Checked { plan, findings, removed, unselected, namespaces }, parameters, recording) = checked?;
        defaults.departed.extend(removed.iter().flat_map(Removed::labels));
        let needs = stack.plan.nodes().iter().chain(plan.nodes()).flat_map(|node| &node.needs);
        let selected = plan
            .nodes()
            .iter()
            .filter(|_| command == Command::Delete)
            .filter_map(|node| findings.get(&node.id));
        let deleted = selected.flat_map(|finding| finding.leaving.objects.values().cloned()).collect();
        let run = Self {
            deleted: Arc::new(deleted),
            id,
            checked: HashSet::new(),
            refused: HashMap::new(),
            needed: needs.map(|need| need.id.clone()).collect(),
            settings: stack.settings.clone(),
            unspent: Mutex::default(),
            findings,
            whole: stack.plan.clone(),
            changed: Mutex::default(),
            parameters,
            recording,
            known,
            removed,
            defaults,
            unselected,
            namespaces,
            context,
            command,
            options,
            plan,
            clusters,
        };
        run.checked().await
    }

    pub fn command(&self) -> Command {
        self.command
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// For `delete`: what the user has to agree to before [`Run::execute`].
    pub fn losses(&self) -> Vec<Loss> {
        let of_nodes = self.due(&self.plan).filter_map(|node| self.findings.get(&node.id));
        let of_nodes =
            of_nodes.filter(|_| self.command == Command::Delete).flat_map(|finding| finding.losses.clone());
        let namespaces = self.namespaces.iter().filter(|_| self.options.removes_retained);
        of_nodes.chain(namespaces.map(CreatedNamespace::loss)).collect()
    }

    /// The nodes that it will prune.
    pub fn pruned(&self) -> Vec<NodeId> {
        self.to_prune().iter().flat_map(|removed| removed.plan.nodes()).map(|node| node.id.clone()).collect()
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

    fn intent(&self, node: &Node) -> Intent {
        match (self.disposition(node), self.command) {
            (Some(NodeDisposition::Undo { since, to }), _) => Intent::Undo { since, to },
            (_, Command::Delete) => Intent::Delete,
            (_, Command::Rollback) => Intent::Rollback { to: self.options.revision },
            _ if node.apply.uninstalls => Intent::Delete,
            _ => Intent::Apply,
        }
    }

    fn options(&self, node: &Node, intent: Intent) -> NodeOptions {
        NodeOptions {
            is_checked: self.checked.contains(&node.id),
            has_dependents: self.needed.contains(&node.id),
            deleted_by_run: self.deleted.clone(),
            declared_elsewhere: self.unselected.beside(node),
            ..self.defaults.of(&self.whole, node, intent)
        }
    }
}
