//! What follows a run's checks, here or on an agent: a preview, or a question and the run. Then how it is told.

use bowline::diff::Diff;
use bowline::event::RunStatus;
use bowline::stack::{PreparedRun, Report};
use bowline::{Diagnostic, Error, ErrorCode};
use bowline_remote::protocol::{Ending, Question};
use bowline_stack::{Output, Settings};
use serde::{Deserialize, Serialize};

use super::{confirm, diff, plan};
use crate::exit::Exit;
use crate::output;

/// How far a run goes by itself.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Conduct {
    pub plan_only: bool,
    /// Whether it goes on without asking.
    pub is_confirmed: bool,
    /// Whether it shows the diff, and asks if there is any.
    pub is_interactive: bool,
    /// Whether a loss of data alone is no reason to ask.
    pub allows_losses: bool,
}

impl Conduct {
    pub fn is_preview(self, settings: &Settings) -> bool {
        self.plan_only || settings.is_dry_run()
    }

    /// `approve` has the last word before the first write, and gets the question if there is one.
    pub async fn carry_out(
        self,
        run: PreparedRun,
        settings: &Settings,
        approve: impl AsyncFnOnce(Option<Question<Diff>>) -> Result<(), Diagnostic>,
    ) -> Result<Ending<Diff>, Error> {
        if self.plan_only {
            run.flush_events().await;
            return Ok(Ending::Plan(plan::render(&run.plan(), settings.output)?));
        }
        if settings.is_dry_run() {
            return if settings.dry_run.value { run.dry_run().await } else { run.diff().await }
                .map(Ending::Diff);
        }
        let approval = async { Ok(approve(self.question(&run, settings).await?).await?) };
        if let Err::<(), Error>(error) = approval.await {
            return Err(run.refuse(error).await);
        }
        let Err(error) = run.confirm().execute().await else { return Ok(Ending::Ran(RunStatus::Succeeded)) };
        error.report().and_then(Report::status).map(Ending::Ran).ok_or(error)
    }

    async fn question(self, run: &PreparedRun, settings: &Settings) -> Result<Option<Question<Diff>>, Error> {
        if self.is_interactive {
            return Ok(Some(Question::Review(run.diff().await?)));
        }
        if self.is_confirmed {
            return Ok(None);
        }
        let question = confirm::question(run, settings.confirm_threshold, self.allows_losses);
        if question.is_some() {
            run.flush_events().await;
        }
        Ok(question)
    }
}

/// Prints what the console has not shown.
pub fn conclude(ending: Ending<Diff>, format: Output) -> Result<Exit, Error> {
    match ending {
        Ending::Ran(RunStatus::Succeeded) => Ok(Exit::Done),
        Ending::Ran(RunStatus::Interrupted) => Ok(Exit::Interrupted),
        Ending::Ran(_) => Ok(Exit::Failed),
        Ending::Plan(text) => Ok(output::data(&text).map(|()| Exit::Done)?),
        Ending::Diff(found) => diff::conclude_dry_run(&found, format),
        Ending::Refused { errors, .. } => Err(errors.into()),
        Ending::Lost => Err(Diagnostic::coded(ErrorCode::AgentFailed, "the agent has lost the run")
            .with_note("it was restarted, or the run's process was killed")
            .with_hint("send the same request again, which finishes what is left")
            .into()),
    }
}
