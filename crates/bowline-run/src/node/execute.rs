//! Carrying out the steps of a node's plan, and undoing a revision that fails.

use std::collections::BTreeSet;

use bowline_chart::HookEvent;
use bowline_core::event::{Outcome, Phase};
use bowline_core::{Diagnostic, ErrorClass, ErrorCode};
use bowline_kube::change::{Depth, OnLoss};
use bowline_kube::object::Live;
use futures::FutureExt;

use super::adoption::retire_release;
use super::dangers::{HooksBefore, refuse};
use super::plan::{Intent, NodePlan, undo_of_failure};
use super::removal::Occupied;
use super::sparing::{Sparing, unowned};
use crate::cluster::node_context::{NodeContext, NodeOptions, without_contents};
use crate::kinds::inputs::ResolvedOutputs;
use crate::kinds::outputs::Applied;
use crate::kinds::{self, OpenNode, ReadRecords, Rollout};
use crate::node::plan::{Action, Step};
use crate::store::history::{History, Operation};
use crate::store::overtaken;

/// Plans the node as it stands now, and carries that out. Gives its live objects too.
pub(crate) async fn execute(
    cx: &NodeContext<'_>,
    intent: Intent,
    records: ReadRecords,
    upstream: Option<&ResolvedOutputs>,
) -> Result<(Outcome, Applied), Diagnostic> {
    let mut node = cx.context.interruptible(kinds::of(cx.node).open(cx, records)).await?;
    match carry_out(cx, node.as_mut(), intent, upstream).await {
        Ok(done) => Ok(done),
        Err(Failure { error, before: Some(before) }) if intent == Intent::Apply => {
            let note = undo(cx, &before, &error).await;
            Err(error.with_note(note))
        }
        Err(Failure { error, .. }) => Err(error),
    }
}

struct Failure {
    error: Diagnostic,
    /// If a new revision is now marked as failed: the records as they were before it.
    before: Option<Box<History>>,
}

/// Under `atomic`, takes back the revision that has failed. Says what became of the node.
async fn undo(cx: &NodeContext<'_>, before: &History, error: &Diagnostic) -> String {
    let failed = before.next_number();
    let left = format!("revision {failed} is marked as failed, and its objects are left in place");
    let is_due = cx.node.apply.atomic && error.class != ErrorClass::Interrupted;
    let Some(intent) = undo_of_failure(before).filter(|_| is_due) else { return left };

    let kind = kinds::of(cx.node);
    cx.cluster.transfers().retreat(&kind.owner());
    let on_loss = if cx.options.allow_destroy { OnLoss::Destroy } else { OnLoss::Spare };
    let cx = cx.with_options(NodeOptions { on_loss, is_checked: true, ..cx.options.clone() });
    let undone = async {
        let mut node = kinds::of(cx.node).open(&cx, ReadRecords::Fresh).await?;
        if node.store().history().await.latest().map(|latest| latest.number) != Some(failed) {
            return Err(overtaken("the node's record"));
        }
        let (outcome, _) =
            carry_out(&cx, node.as_mut(), intent, None).await.map_err(|failure| failure.error)?;
        let is_on_record = node
            .store()
            .history()
            .await
            .latest()
            .and_then(|it| it.details.as_ref())
            .is_some_and(|it| it.withdrawn);
        Ok(match outcome {
            Outcome::RolledBack { revision, to } => {
                format!("rolled back to revision {to}, as revision {revision}")
            }
            _ if is_on_record => {
                "what the failed install created was removed again, and the rest stays".to_owned()
            }
            _ => "the failed install was removed again".to_owned(),
        })
    };
    undone.await.unwrap_or_else(|also: Diagnostic| format!("undoing it failed too: {also}"))
}

async fn carry_out(
    cx: &NodeContext<'_>,
    node: &mut dyn OpenNode,
    intent: Intent,
    upstream: Option<&ResolvedOutputs>,
) -> Result<(Outcome, Applied), Failure> {
    let planned = cx.context.interruptible(plan_and_check(cx, node, intent, upstream)).await;
    let (plan, checks_after_hooks) =
        planned.map_err(|error| Failure { error: node.masked(error), before: None })?;
    let mut execution = Execution {
        cx,
        history: node.store().history().await,
        node,
        plan,
        checks_after_hooks,
        has_run_hooks: false,
        applied: Applied::default(),
        lingering: Vec::new(),
        writes: 0,
    };
    match execution.run().await {
        Ok(()) => {
            Ok((execution.outcome(), Applied { secrecy: execution.node.secrecy(), ..execution.applied }))
        }
        Err(error) => Err(execution.record_failure(error).await),
    }
}

/// Fails with what stops the node. Also says whether any danger is left to its hooks.
async fn plan_and_check(
    cx: &NodeContext<'_>,
    node: &mut dyn OpenNode,
    intent: Intent,
    upstream: Option<&ResolvedOutputs>,
) -> Result<(NodePlan, bool), Diagnostic> {
    if intent == Intent::Apply {
        cx.enter(Phase::Render);
    }
    let mut plan = NodePlan::make(cx, node, intent, upstream).await?;
    refuse(plan.blockers.drain(..))?;
    if intent != Intent::Apply && plan.steps.iter().any(|step| step.may_show_secrets(node)) {
        node.conceal_secrets(None).await;
    }
    let policy = node.policy();
    let hooks = HooksBefore::of(cx, node, plan.action);
    // A cleanup goes as far as it can, and a repair has been through the server's dry run.
    let depth = match plan.action {
        Action::Revise(_) if policy.on_loss == OnLoss::Spare || matches!(intent, Intent::Undo { .. }) => None,
        Action::Revise(_) if hooks.has_job => Some(Depth::Everything),
        Action::Revise(_) if !cx.options.is_checked => Some(Depth::Dangers),
        _ => None,
    };
    let mut checks_after_hooks = false;
    match depth {
        Some(depth) => {
            let mut dangers = plan.changes.dangers(&cx.cluster, policy, depth).await;
            checks_after_hooks = hooks.weigh(&mut dangers);
            refuse(dangers).map_err(|error| without_contents(error, plan.changes.secrets()))?;
        }
        None => plan.changes.check(policy)?,
    }
    plan.removals.sets.iter().try_for_each(|set| set.check(policy))?;
    Ok((plan, checks_after_hooks))
}

impl Step {
    /// Whether an error or a hook's output may quote the node's values.
    fn may_show_secrets(self, node: &dyn OpenNode) -> bool {
        match self {
            Self::Hooks(event) => !node.hooks(event).is_empty(),
            _ => self == Self::Apply,
        }
    }

    /// A write of a record is never broken off, since it could not be told whether it has landed.
    fn is_interruptible(self) -> bool {
        !matches!(self, Self::Begin(_) | Self::Commit | Self::Tidy | Self::Withdraw | Self::Purge)
    }
}

/// One plan on its way through its steps.
struct Execution<'e> {
    cx: &'e NodeContext<'e>,
    node: &'e mut dyn OpenNode,
    /// As it was when the plan was made.
    history: History,
    plan: NodePlan,
    checks_after_hooks: bool,
    has_run_hooks: bool,
    applied: Applied,
    /// Dropped objects that finalizers still hold.
    lingering: Vec<Live>,
    /// How many objects have been written or deleted.
    writes: usize,
}

impl Execution<'_> {
    async fn run(&mut self) -> Result<(), Diagnostic> {
        let cx = self.cx;
        if let Some(former) =
            self.history.labels.as_ref().and_then(|it| it.other_owner(&cx.options.stack_labels))
        {
            cx.warn(Diagnostic::coded(ErrorCode::NotOwned, format!("the node is adopted from {former}")));
        }
        if matches!(self.plan.action, Action::Remove | Action::Withdraw) {
            cx.enter(Phase::Uninstall);
            cx.context.before_write().await?;
        }
        for step in std::mem::take(&mut self.plan.steps) {
            let work = self.step(step).boxed();
            if step.is_interruptible() { cx.context.interruptible(work).await? } else { work.await? }
        }
        Ok(())
    }

    async fn step(&mut self, step: Step) -> Result<(), Diagnostic> {
        match step {
            Step::CloseAbandoned(next) => self.node.close_abandoned(next).await,
            Step::Tidy => self.node.store_mut().tidy().await,
            Step::Crds => self.node.apply_crds().await.map(|written| self.writes += written),
            Step::Begin(operation) => self.begin(operation).await,
            Step::Hooks(event) => self.run_hooks(event).await,
            Step::Apply => self.apply().await,
            Step::Graph => self.node.apply_graph().await.map(|(applied, written)| {
                self.applied = applied;
                self.writes += written;
            }),
            Step::Wait => self.wait().await,
            Step::Prune => self.prune().await,
            Step::RetireAdopted => self.retire_adopted().await,
            Step::Commit => self.node.store_mut().commit().await,
            Step::Relabel => self.node.store_mut().relabel().await,
            Step::BeginUninstall => self.node.store_mut().begin_uninstall().await,
            Step::Withdraw => self.node.store_mut().withdraw().await,
            Step::Remove => self.remove().await,
            Step::Purge => self.purge().await,
        }
    }

    async fn begin(&mut self, operation: Operation) -> Result<(), Diagnostic> {
        let Some(revision) = &self.plan.revision else { return Ok(()) };
        self.cx.enter(match operation {
            Operation::Install => Phase::Install,
            Operation::Upgrade => Phase::Upgrade,
            Operation::Rollback { .. } => Phase::Rollback,
            Operation::Uninstall => Phase::Uninstall,
        });
        self.cx.announce(revision.number, revision.started, self.history.successes().pop()).await?;
        if operation == Operation::Install {
            self.node.create_namespace().await?;
        }
        self.node.store_mut().begin().await?;
        self.cx.connection.note_change();
        Ok(())
    }

    async fn run_hooks(&mut self, event: HookEvent) -> Result<(), Diagnostic> {
        if self.node.hooks(event).is_empty() {
            return Ok(());
        }
        // After a deletion the record may have gone with its namespace.
        if self.writes > 0 && self.plan.action != Action::Remove {
            self.node.store().check_unchanged().await?;
        }
        self.has_run_hooks = true;
        let result = self.node.run_hooks(event).await;
        self.cx.connection.note_change();
        result
    }

    async fn apply(&mut self) -> Result<(), Diagnostic> {
        let cx = self.cx;
        let policy = self.node.policy();
        let mut changes = std::mem::take(&mut self.plan.changes);
        if self.has_run_hooks {
            self.node.store().check_unchanged().await?;
            changes.refresh(&cx.cluster, Some(&kinds::of(cx.node).owner())).await?;
            cx.follow_rules(&mut changes, policy).await?;
        }
        if self.checks_after_hooks {
            let dangers = changes.dangers(&cx.cluster, policy, Depth::Dangers).await;
            refuse(dangers).map_err(|error| without_contents(error, changes.secrets()))?;
        }
        let writes = changes.unsettled().count() + changes.removals().count();
        if matches!(self.plan.action, Action::Keep(_)) && writes > 0 {
            // What looks like drift may be someone's upgrade, made after this run read the records.
            self.node.store().check_unchanged().await?;
            cx.enter(Phase::Repair);
        }
        self.writes += writes;
        cx.report_spared(&changes);
        if self.node.rollout() == Rollout::Helm {
            self.plan.removals.announce(cx).await;
        }
        let executed = self.node.apply(changes).await?;
        self.applied.objects = executed.objects;
        self.lingering = executed.lingering;
        Ok(())
    }

    async fn wait(&mut self) -> Result<(), Diagnostic> {
        let cx = self.cx;
        cx.await_ready(&self.applied.objects, kinds::of(cx.node).owner().selector()).await?;
        cx.report_lingering(std::mem::take(&mut self.lingering)).await;
        Ok(())
    }

    fn sparing(&self) -> Sparing<'_> {
        Sparing { cx: self.cx, node: self.node, history: &self.history, created: self.plan.created.as_ref() }
    }

    /// Time has passed, and a composition's objects are known only now, so the removals are planned again.
    async fn prune(&mut self) -> Result<(), Diagnostic> {
        let removals = self.sparing().of_dropped().await?;
        if removals.count() > 0 {
            self.node.store().check_unchanged().await?;
        }
        self.writes += removals.count();
        let left = removals.carry_out(self.cx, self.node, Occupied::Delete).await?;
        self.node.removed(&left).await
    }

    async fn remove(&mut self) -> Result<(), Diagnostic> {
        let mut removals = std::mem::take(&mut self.plan.removals);
        if self.has_run_hooks {
            removals = self.sparing().of_whole_node().await?;
        }
        self.writes += removals.count();
        let occupied = if self.plan.created.is_some() { Occupied::Leave } else { Occupied::Fail };
        let left = removals.carry_out(self.cx, self.node, occupied).await?;
        self.node.removed(&left).await
    }

    async fn purge(&mut self) -> Result<(), Diagnostic> {
        // What a failed install leaves is picked up by the next.
        if self.plan.created.is_none() {
            unowned(self.cx, self.node).await?.iter().for_each(|staying| self.cx.warn(staying.notice()));
        }
        self.node.store_mut().purge().await
    }

    async fn retire_adopted(&self) -> Result<(), Diagnostic> {
        // A composition notes its adoptions on the record as it comes to them.
        let history = self.node.store().history().await;
        let pending =
            history.latest().filter(|latest| latest.status.is_pending()).and_then(|it| it.details.as_ref());
        let planned = self.plan.revision.as_ref().map(|revision| &revision.details);
        let releases: BTreeSet<_> =
            pending.into_iter().chain(planned).flat_map(|it| &it.adopts_from).collect();
        for (namespace, name) in releases {
            retire_release(self.cx, namespace, name).await;
        }
        Ok(())
    }

    fn outcome(&self) -> Outcome {
        let revision = self.history.next_number();
        match self.plan.action {
            Action::Keep(revision) if self.writes == 0 => Outcome::Unchanged { revision },
            Action::Keep(revision) => Outcome::Repaired { revision, objects: self.writes },
            Action::Revise(Operation::Install) => Outcome::Installed { revision },
            Action::Revise(Operation::Upgrade) => Outcome::Upgraded { revision },
            Action::Revise(Operation::Rollback { to }) => Outcome::RolledBack { revision, to },
            Action::Absent | Action::Withdraw if self.writes == 0 => Outcome::Absent,
            Action::Revise(Operation::Uninstall) | Action::Remove | Action::Withdraw | Action::Absent => {
                Outcome::Deleted
            }
        }
    }

    /// A record that someone else has changed or removed is theirs, and nothing more is written to the node.
    async fn record_failure(self, error: Diagnostic) -> Failure {
        let error = self.node.masked(error);
        self.cx.connection.note_change();
        if error.class == ErrorClass::HelmBusy {
            return Failure { error, before: None };
        }
        match self.node.store_mut().fail(&error).await {
            Ok(is_marked) => Failure { error, before: is_marked.then(|| self.history.into()) },
            Err(also) => Failure {
                error: error.with_note(format!("the failure could not be recorded: {also}")),
                before: None,
            },
        }
    }
}
