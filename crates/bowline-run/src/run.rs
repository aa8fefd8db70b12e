//! One run of a command over a stack, and the checks that prepare it.

mod attempt;
mod execute;
mod preview;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use bowline_core::event::Command;
use bowline_core::{NodeId, ObjectRef};
use bowline_seal::Binding;
use bowline_stack::{Node, Plan, Problems, Settings, Stack};
use jiff::Timestamp;

pub use self::preview::Scrutiny;
use crate::binding::{self, Sightings};
use crate::connect::{Access, Clusters};
use crate::context::{Context, interruption};
use crate::executor::Executor;
use crate::journal::{Chronicle, Chronicler, Course, JournalOptions};
use crate::lock::Lock;
use crate::marks::Marks;
use crate::outline::Outliner;
use crate::outputs::{Known, Wiring};
use crate::prepare::{Checked, Checks, Finding};
use crate::removed::Removed;
use crate::session::Orders;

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
    pub preview: bool,
    /// Dangers are left for [`Run::diff`] to list, rather than stop [`Run::prepare`].
    pub lists_dangers: bool,
    /// Take the fields that other managers have set, in every node.
    pub force_conflicts: bool,
    /// What a bound plan saw. The run is refused unless it finds the same.
    pub binding: Option<Binding>,
}

/// Data that a `delete` would destroy.
#[derive(Clone, Debug)]
pub struct Loss {
    pub node: NodeId,
    pub object: ObjectRef,
    /// Completes "this would lose …".
    pub what: String,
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
    known: Known,
    settings: Settings,
    clusters: Clusters,
    findings: HashMap<NodeId, Finding>,
    /// The findings once the run executes. Each serves its node's first attempt only.
    unspent: Mutex<HashMap<NodeId, Finding>>,
    removed: Option<Removed>,
    /// The nodes that others need, whether or not those others are selected.
    needed: HashSet<NodeId>,
    /// The nodes that the checks before the run have found free of dangers.
    vetted: HashSet<NodeId>,
    chronicle: Option<Chronicle>,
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
            (options.preview, options.lists_dangers) = (true, true);
        }
        let id = options
            .run_id
            .clone()
            .unwrap_or_else(|| Timestamp::now().strftime("%Y-%m-%dT%H-%M-%S%.9fZ").to_string());
        let mut clusters = Clusters::new(&stack.plan, access, &context)?;
        if !options.preview {
            clusters.lock = Lock::new(&context, stack, command, &id)?;
        }
        let known = Known::default();
        let checks = Checks {
            outliner: Outliner { context: &context, clusters: Some(&clusters), reapply: options.reapply },
            wiring: Wiring { context: &context, clusters: &clusters, whole: &stack.plan, known: &known },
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
            let chronicler =
                Chronicler { context: &context, clusters: &clusters, stack, command, prunes: options.prune };
            let chronicle =
                match options.journal.as_ref().filter(|it| it.sequel.is_some() || !options.preview) {
                    Some(journal) => Some(chronicler.draw_up(&id, journal, &mut checked.plan).await?),
                    None => None,
                };
            Ok::<_, Problems>((checked, chronicle))
        };
        let interrupted = || Err(context.abort_reason().unwrap_or_else(interruption).into());
        let checked = context.interrupt.run_until_cancelled(all_checks).await.unwrap_or_else(interrupted);
        if checked.is_err() {
            context.release_locks().await;
        }
        let (Checked { plan, findings, removed }, chronicle) = checked?;
        let needs = stack.plan.nodes().iter().chain(plan.nodes()).flat_map(|node| &node.needs);
        let run = Self {
            id,
            vetted: HashSet::new(),
            needed: needs.map(|need| need.id.clone()).collect(),
            settings: stack.settings.clone(),
            unspent: Mutex::default(),
            findings,
            whole: stack.plan.clone(),
            chronicle,
            known,
            removed,
            context,
            command,
            options,
            plan,
            clusters,
        };
        run.vetted().await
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
        plan.nodes().iter().filter(|node| !matches!(self.course(node), Some(Course::Leave(_))))
    }

    fn course(&self, node: &Node) -> Option<Course> {
        self.chronicle.as_ref()?.courses.get(&node.id).copied()
    }

    fn orders(&self, node: &Node) -> Orders {
        let declared = self.whole.position(&node.id).map_or(node, |at| &self.whole.nodes()[at]);
        Orders {
            allow_destroy: self.options.allow_destroy,
            force_conflicts: self.options.force_conflicts,
            is_vetted: self.vetted.contains(&node.id),
            foresight: None,
            spares_data: matches!(self.course(node), Some(Course::Remove | Course::Restore(_))),
            reapply: self.options.reapply,
            takeover: self.settings.lock.takeover.value,
            has_dependents: self.needed.contains(&node.id),
            marks: Marks::of(self.whole.stack(), declared),
        }
    }
}
