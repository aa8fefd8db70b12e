//! One run of a command over a stack.

mod preview;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use bowline_core::event::{Command, EventKind, Outcome, PlannedNode, RunStatus};
use bowline_core::sync::locked;
use bowline_core::{Diagnostic, ErrorClass, NodeId, ObjectRef};
use bowline_kube::Target;
use bowline_kube::change::OnLoss;
use bowline_seal::Binding;
use bowline_stack::{Node, Plan, Policy, Problems, Scheduler, Settings, Stack};
use jiff::Timestamp;

pub use self::preview::Scrutiny;
use crate::binding::{self, Sightings};
use crate::connect::{Access, Clusters};
use crate::context::{Context, interruption, random_bytes};
use crate::driver::drive;
use crate::executor::Executor;
use crate::hooks::{self, Mode, Setting};
use crate::inventory::{Realised, Tracked};
use crate::journal::{Chronicle, Chronicler, Course, JournalOptions, Recorder};
use crate::lock::Lock;
use crate::marks::Marks;
use crate::outline::Outliner;
use crate::outputs::{Known, Wiring};
use crate::prepare::{Checked, Checks, Finding};
use crate::release::Release;
use crate::release::draft::Draft;
use crate::removed::{self, Removed};
use crate::session::{Orders, Session, owner_of};
use crate::verify::verify;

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
    findings: Mutex<HashMap<NodeId, Finding>>,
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
            findings: Mutex::new(findings),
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
        let findings = locked(&self.findings);
        let of_nodes = self.due(&self.plan).filter_map(|node| findings.get(&node.id));
        of_nodes
            .filter(|_| self.command == Command::Delete)
            .flat_map(|finding| finding.losses.clone())
            .collect()
    }

    /// Everything that happens, failures included, is told through the context's events.
    pub async fn execute(self) -> RunStatus {
        if self.options.preview {
            return self.refuse_to_execute();
        }
        let context = self.context.clone();
        let recorder = self.chronicle.as_ref().map(|chronicle| Recorder::begin(&context, chronicle));
        let recorder = recorder.and_then(|begun| begun.map_err(|error| context.abort(error)).ok());
        context.events.emit(self.opening());
        if let Some(from) = self.chronicle.as_ref().and_then(|chronicle| chronicle.record.resumes.clone()) {
            context.events.emit(EventKind::RunResumed { from });
        }
        let (mut status, mut error) = match context.abort_reason() {
            None => Arc::new(self).carry_out().await,
            reason => (RunStatus::Failed, reason),
        };
        context.release_locks().await;
        recorder.iter().for_each(|recorder| recorder.commit());
        if let Some(reason) = context.abort_reason() {
            (status, error) = (RunStatus::Failed, Some(reason));
        }
        let has_failed_already = error.is_some();
        context.events.emit(EventKind::RunFinished { status, error });
        if let Some(Err(error)) = recorder.map(Recorder::close).filter(|_| !has_failed_already) {
            context.events.warn(None, error.context("the end of the run is not recorded"));
        }
        status
    }

    /// Gives the status, and any failure of the run itself.
    async fn carry_out(self: Arc<Self>) -> (RunStatus, Option<Diagnostic>) {
        let (run, context, plan) = (&self, &self.context, &self.plan);
        if let Some(lock) = &run.clusters.lock {
            let pruned = run.to_prune().into_iter().flat_map(Removed::losses);
            lock.avoid(&run.losses().into_iter().chain(pruned).collect::<Vec<_>>()).await;
        }

        let namespace = plan.nodes().first().map(|node| node.namespace.as_str());
        let namespace = namespace.filter(|only| plan.nodes().iter().all(|node| node.namespace == *only));
        let setting = run.hook_setting(None, namespace, run.clusters.default_target());
        let [before, after] = hooks::around(&plan.stack().hooks, run.command);

        let mut error = setting.run_before(before).await.err();
        let mut status = match &error {
            Some(error) => status_after(error),
            None => {
                let start = |node: usize| {
                    let id = &plan.nodes()[node].id;
                    run.options.executor.start(id, run.command, run.clone().attempt(node))
                };
                let earlier_attempts =
                    run.chronicle.as_ref().map(Chronicle::earlier_attempts).unwrap_or_default();
                drive(context, plan, run.scheduler(plan, run.command), &earlier_attempts, start).await
            }
        };
        if let Some(Removed { plan, .. }) = run.to_prune().filter(|_| status == RunStatus::Succeeded) {
            let start = |node: usize| {
                let node = &plan.nodes()[node];
                run.options.executor.start(&node.id, Command::Delete, run.clone().prune(node.clone()))
            };
            status = match context.interrupt.is_cancelled() {
                true => RunStatus::Interrupted,
                false => {
                    drive(context, plan, run.scheduler(plan, Command::Delete), &Default::default(), start)
                        .await
                }
            };
        }
        if let Err(failure) = setting.run_after(after, status == RunStatus::Succeeded).await {
            if status == RunStatus::Succeeded {
                status = status_after(&failure);
            }
            error.get_or_insert(failure);
        }
        (status, error)
    }

    /// Where the nodes that it would prune stand.
    pub async fn sight_pruned(&self) -> Result<Sightings, Problems> {
        binding::sight_removed(&self.context, &self.clusters, self.to_prune()).await
    }

    fn to_prune(&self) -> Option<&Removed> {
        self.removed.as_ref().filter(|_| self.options.prune)
    }

    fn opening(&self) -> EventKind {
        let stack = self.plan.stack();
        let pruned = self.to_prune().map(|removed| planned(&removed.plan, Command::Delete));
        EventKind::RunStarted {
            run_id: self.id.clone(),
            command: self.command,
            stack: stack.name.clone(),
            profile: stack.profile.clone(),
            concurrency: stack.runner.concurrency,
            nodes: [planned(&self.plan, self.command), pruned.unwrap_or_default()].concat(),
        }
    }

    fn scheduler(&self, plan: &Plan, command: Command) -> Scheduler {
        let seed = random_bytes().map_or(0, u64::from_le_bytes);
        Scheduler::new(
            plan,
            command,
            Policy { fail_fast: self.settings.fail_fast, attempts: self.settings.attempts, seed },
        )
    }

    /// The nodes that an earlier run has left anything to do for.
    fn due<'p>(&self, plan: &'p Plan) -> impl Iterator<Item = &'p Node> {
        plan.nodes().iter().filter(|node| !matches!(self.course(node), Some(Course::Leave(_))))
    }

    fn course(&self, node: &Node) -> Option<Course> {
        self.chronicle.as_ref()?.courses.get(&node.id).copied()
    }

    async fn prune(self: Arc<Self>, node: Node) -> Result<Outcome, Diagnostic> {
        let mut session =
            Session::new(&self.context, &node, self.clusters.of(&node).await?, node.delete.timeout);
        let marks = self.removed.as_ref().map(|removed| removed.marks_of(&node)).unwrap_or_default();
        session.orders = Orders { marks, ..self.orders(&node) };
        removed::prune(&session).await
    }

    async fn attempt(self: Arc<Self>, node: usize) -> Result<Outcome, Diagnostic> {
        let node = &self.plan.nodes()[node];
        let mut hooks = node.hooks.clone();
        match self.course(node) {
            Some(Course::Leave(outcome)) => return Ok(outcome),
            Some(Course::Verify) => hooks.pre_apply.clear(),
            _ => {}
        }
        let connection = self.clusters.of(node).await?;
        let timeout = if self.command == Command::Delete { node.delete.timeout } else { node.apply.timeout };
        let mut session = Session::new(&self.context, node, connection, timeout);
        session.orders = self.orders(node);
        let setting = self.hook_setting(Some(node), Some(&node.namespace), session.connection.target.clone());
        let result = setting.surround(&hooks, self.work(&session)).await;
        if node.hooks.iter().next().is_some() {
            session.connection.note_change();
        }
        result
    }

    async fn work(&self, session: &Session<'_>) -> Result<Outcome, Diagnostic> {
        let node = session.node;
        // What was found before the run serves the first attempt only.
        let finding = locked(&self.findings).remove(&node.id);
        let follows_hooks = hooks::precede(self.plan.stack(), node, self.command);
        if follows_hooks {
            session.connection.note_change();
        }
        let (release, tracked) = (Release::new(session), Tracked::new(session));
        let (command, revision) = match self.course(node) {
            Some(Course::Remove) => (Command::Delete, None),
            Some(Course::Restore(revision)) => (Command::Rollback, Some(revision)),
            _ => (self.command, self.options.revision),
        };
        match (command, node.release().is_some()) {
            (Command::Delete, true) => {
                release.delete(finding.is_none() || follows_hooks, OnLoss::Destroy).await
            }
            (Command::Delete, false) => tracked.delete(OnLoss::Destroy).await,
            (Command::Rollback, true) => release.rollback(revision).await,
            (Command::Rollback, false) => tracked.rollback(revision).await,
            _ => self.apply(session, finding.and_then(|finding| finding.outline?.draft)).await,
        }
    }

    async fn apply(&self, session: &Session<'_>, draft: Option<Box<Draft>>) -> Result<Outcome, Diagnostic> {
        let (context, node) = (&self.context, session.node);
        let wiring = Wiring { context, clusters: &self.clusters, whole: &self.whole, known: &self.known };
        let feed = context.interruptible(wiring.feed(node)).await?;
        let (outcome, realised) = if node.release().is_some() {
            let (outcome, objects) =
                Release::new(session).apply(context, draft.map(|draft| *draft), &feed).await?;
            (outcome, Realised { objects, status: None })
        } else {
            Tracked::new(session).apply(&feed).await?
        };
        verify(session, &realised.objects, owner_of(node).selector()).await?;
        context.interruptible(wiring.publish(session, realised)).await.map(|()| outcome)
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

    fn hook_setting<'a>(
        &'a self,
        node: Option<&'a Node>,
        namespace: Option<&'a str>,
        target: Target,
    ) -> Setting<'a> {
        let mode = match (self.clusters.is_sandbox(), self.options.sandbox_hooks) {
            (false, _) => Mode::Real,
            (true, true) => Mode::Sandboxed,
            (true, false) => Mode::Skipped,
        };
        Setting {
            context: &self.context,
            stack: self.plan.stack(),
            run_id: &self.id,
            command: self.command,
            node,
            namespace,
            target,
            mode,
        }
    }
}

fn planned(plan: &Plan, command: Command) -> Vec<PlannedNode> {
    let (nodes, dag) = (plan.nodes(), plan.dag());
    let planned = |node: usize| {
        let before = if command == Command::Apply { dag.needs(node) } else { dag.dependents(node) };
        PlannedNode::new(
            nodes[node].id.clone(),
            before.iter().map(|&other| nodes[other].id.clone()).collect(),
        )
    };
    (0..nodes.len()).map(planned).collect()
}

fn status_after(error: &Diagnostic) -> RunStatus {
    if error.class == ErrorClass::Interrupted { RunStatus::Interrupted } else { RunStatus::Failed }
}
