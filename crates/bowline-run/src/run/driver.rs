//! The loop that feeds the scheduler and carries out what it decides.

use std::collections::HashMap;
use std::time::Duration;

use bowline_core::event::{EventKind, Outcome, RunStatus, facts};
use bowline_core::{Diagnostic, NodeId};
use bowline_stack::{Action, Input, Plan, Scheduler};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::context::{Context, bug};

struct RunLoop<'a> {
    context: &'a Context,
    plan: &'a Plan,
    earlier_attempts: &'a HashMap<NodeId, u32>,
    running: JoinSet<Result<Outcome, Diagnostic>>,
    /// The node and attempt of each running task.
    tasks: HashMap<tokio::task::Id, (usize, u32)>,
    /// Each node's latest failed attempt. It becomes final later if the run ends before the retry is due.
    failures: HashMap<usize, (u32, Diagnostic)>,
    began: Instant,
    wake_at: Option<Instant>,
    is_interrupted: bool,
}

/// Runs the plan to its end. `start` gives the work of one attempt at one node, and attempts are numbered on from
/// `earlier_attempts`.
pub(crate) async fn drive<Work>(
    context: &Context,
    plan: &Plan,
    mut scheduler: Scheduler,
    earlier_attempts: &HashMap<NodeId, u32>,
    start: impl Fn(usize) -> Work,
) -> RunStatus
where
    Work: Future<Output = Result<Outcome, Diagnostic>> + Send + 'static,
{
    let mut run_loop = RunLoop {
        context,
        plan,
        earlier_attempts,
        running: JoinSet::new(),
        tasks: HashMap::new(),
        failures: HashMap::new(),
        began: Instant::now(),
        wake_at: None,
        is_interrupted: false,
    };
    let mut input = Input::Begin;
    loop {
        for action in scheduler.step(run_loop.began.elapsed(), input) {
            if let Some(status) = run_loop.perform(action, &start) {
                return status;
            }
        }
        input = run_loop.next_input().await;
    }
}

impl RunLoop<'_> {
    fn perform<Work>(&mut self, action: Action, start: impl Fn(usize) -> Work) -> Option<RunStatus>
    where
        Work: Future<Output = Result<Outcome, Diagnostic>> + Send + 'static,
    {
        match action {
            Action::Start { node, attempt } => {
                let attempt =
                    attempt.saturating_add(self.earlier_attempts.get(&self.id(node)).copied().unwrap_or(0));
                self.emit(facts::NodeStarted { node: self.id(node), attempt });
                self.tasks.insert(self.running.spawn(start(node)).id(), (node, attempt));
            }
            Action::WakeAt(time) => self.wake_at = Some(self.began + time),
            Action::Queued { .. } => {}
            Action::BudgetWait { node, budget } => {
                self.emit(facts::BudgetWait {
                    node: self.id(node),
                    budget: budget.scope.to_string(),
                    limit: budget.limit,
                });
            }
            Action::Retrying { node, delay, .. } => self.report_failure(node, Some(delay)),
            Action::Failed { node } => self.report_failure(node, None),
            Action::Blocked { node, by } => {
                self.emit(facts::NodeBlocked { node: self.id(node), by: self.id(by) })
            }
            Action::ConcurrencyChanged { from, to } => self.emit(facts::ConcurrencyChanged { from, to }),
            Action::Finish(bowline_stack::Outcome::Succeeded) => return Some(RunStatus::Succeeded),
            Action::Finish(_) if self.is_interrupted => return Some(RunStatus::Interrupted),
            Action::Finish(_) => return Some(RunStatus::Failed),
        }
        None
    }

    async fn next_input(&mut self) -> Input {
        tokio::select! {
            biased;
            () = self.context.interrupt.cancelled(), if !self.is_interrupted => {
                self.is_interrupted = true;
                self.emit(facts::RunInterrupted {});
                Input::Interrupted
            }
            Some(joined) = self.running.join_next_with_id() => match joined {
                Ok((task, result)) => self.finish(task, result),
                Err(error) => self.finish(error.id(), Err(bug(error))),
            },
            () = sleep_until(self.wake_at.unwrap_or(self.began)), if self.wake_at.is_some() => {
                self.wake_at = None;
                Input::Woke
            }
            // Nothing runs and nothing is due, so all that the scheduler can do is finish.
            else => Input::Interrupted,
        }
    }

    fn finish(&mut self, task: tokio::task::Id, result: Result<Outcome, Diagnostic>) -> Input {
        let Some((node, attempt)) = self.tasks.remove(&task) else { return Input::Woke };
        match result {
            Ok(outcome) => {
                self.emit(facts::NodeSucceeded { node: self.id(node), outcome });
                Input::Succeeded(node)
            }
            Err(error) => {
                let class = error.class;
                self.failures.insert(node, (attempt, error));
                Input::Failed(node, class)
            }
        }
    }

    fn report_failure(&self, node: usize, retry_in: Option<Duration>) {
        if let Some((attempt, error)) = self.failures.get(&node).cloned() {
            let retry_in_ms = retry_in.map(|delay| delay.as_millis() as u64);
            self.emit(facts::NodeFailed { node: self.id(node), attempt, error, retry_in_ms });
        }
    }

    fn id(&self, node: usize) -> NodeId {
        self.plan.nodes()[node].id.clone()
    }

    fn emit(&self, kind: impl Into<EventKind>) {
        self.context.events.emit(kind);
    }
}
