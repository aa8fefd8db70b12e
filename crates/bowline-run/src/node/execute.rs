//! A node's turn in a run: it is planned, checked and carried out, and a revision that fails is undone.

use bowline_core::event::{Outcome, Phase};
use bowline_core::{Diagnostic, ErrorClass};
use bowline_kube::change::{Depth, OnLoss};

use super::dangers::{HooksBefore, refuse};
use super::plan::{Intent, NodePlan, undo_of_failure};
use super::steps::{Execution, Failure};
use crate::cluster::node_context::{NodeContext, NodeOptions, without_contents};
use crate::kinds::inputs::ResolvedOutputs;
use crate::kinds::outputs::Applied;
use crate::kinds::{self, OpenNode, ReadRecords};
use crate::node::plan::{Action, Step};
use crate::store::history::History;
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
            // The composition goes on to undo itself, and says what becomes of the node.
            Err(if cx.options.is_inner && !cx.node.apply.atomic { error } else { error.with_note(note) })
        }
        Err(Failure { error, .. }) => Err(error),
    }
}

/// `None` if the node's latest record is not the stack's.
pub(crate) async fn delete_if_held(cx: &NodeContext<'_>) -> Result<Option<Outcome>, Diagnostic> {
    let mut node = cx.context.interruptible(kinds::of(cx.node).open(cx, ReadRecords::Fresh)).await?;
    let labels = node.store().history().await.labels;
    if labels.is_none_or(|labels| !labels.is_held_by(&cx.options.stack_labels)) {
        return Ok(None);
    }
    let done = carry_out(cx, node.as_mut(), Intent::Delete, None).await;
    done.map(|(outcome, _)| Some(outcome)).map_err(|failure| failure.error)
}

/// Under `atomic`, takes back the revision that has failed. Says what became of the node.
async fn undo(cx: &NodeContext<'_>, before: &History, error: &Diagnostic) -> String {
    let failed = before.next_number();
    let left = format!("revision {failed} is marked as failed, and its objects are left in place");
    let is_due = cx.node.apply.atomic && error.class != ErrorClass::Interrupted;
    let cleans_up = cx.node.apply.cleanup_on_fail && error.class != ErrorClass::Interrupted;
    if !is_due && cleans_up && !before.successes().is_empty() {
        return match remove_created(cx).await {
            Ok(()) => format!(
                "revision {failed} is marked as failed, and what it created is removed, unless that holds data"
            ),
            Err(also) => format!("removing what it created failed too: {also}"),
        };
    }
    let Some(intent) = undo_of_failure(before).filter(|_| is_due) else { return left };

    let kind = kinds::of(cx.node);
    cx.cluster.transfers().retreat(&kind.owner());
    let on_loss = if cx.options.allow_destroy { OnLoss::Destroy } else { OnLoss::Spare };
    let cx = cx.with_options(NodeOptions {
        on_loss,
        is_checked: true,
        // What this run has written, it may take back from the others who share the node.
        adopt: true,
        removes: matches!(intent, Intent::Undo { to: None, .. }),
        ..cx.options.clone()
    });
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

/// Helm's `--cleanup-on-fail`.
async fn remove_created(cx: &NodeContext<'_>) -> Result<(), Diagnostic> {
    let created = cx.rollout.created();
    let cx = cx.with_options(NodeOptions { on_loss: OnLoss::Spare, ..cx.options.clone() });
    let node = kinds::of(cx.node).open(&cx, ReadRecords::Fresh).await?;
    for mut removals in node.plan_removals().await? {
        node.apply(removals.split_off(|live| created.contains(&live.reference))).await?;
    }
    Ok(())
}

async fn carry_out(
    cx: &NodeContext<'_>,
    node: &mut dyn OpenNode,
    intent: Intent,
    upstream: Option<&ResolvedOutputs>,
) -> Result<(Outcome, Applied), Failure> {
    match cx.context.interruptible(plan_and_check(cx, node, intent, upstream)).await {
        Ok((plan, checks_after_hooks)) => {
            Execution::new(cx, node, plan, checks_after_hooks).await.finish().await
        }
        Err(error) => Err(Failure { error: node.masked(error), before: None }),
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
        Action::Revise(_) if hooks.has_job => Some(Depth::Blockers),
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
    for set in &plan.removals.sets {
        set.check(policy)?;
    }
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
}
