//! `diff`, `apply`, `sync` and `destroy`, for one batch.

use std::collections::HashSet;
use std::sync::Arc;

use bowline::diff::Diff;
use bowline::event::{Outcome, RunStatus};
use bowline::stack::{Apply, Delete, NodeState, Operation, Report};
use bowline::unstable::diff_of_declared;
use bowline::unstable::helmfile::Batch;
use bowline::{Diagnostic, Error, ErrorCode, NodeId};
use bowline_core::text::count;
use bowline_stack::Flags;

use super::Session;
use super::suppress::suppressed;
use crate::args::{DiffFormat, View};
use crate::commands::{confirm, diff};
use crate::console::{Console, Style, warning_report};
use crate::exit::Exit;
use crate::output;

const LOSS_HINT: &str = "if that is intended, pass --allow-destroy or set BOWLINE_ALLOW_DESTROY=true";

impl Session<'_> {
    pub(super) async fn diff(&self, batch: &Arc<Batch>) -> Result<Exit, Error> {
        let found = self.shown_diff(batch).await?;
        diff::check(&found, false)?;
        Ok(if found.has_changes() { Exit::Findings } else { Exit::Done })
    }

    /// Only the releases that differ are in the run, so the others fire no hook of it and are not waited for.
    pub(super) async fn apply(&self, batch: &Arc<Batch>) -> Result<Exit, Error> {
        let found = self.shown_diff(batch).await?;
        diff::check(&found, false)?;
        let changed: HashSet<&NodeId> =
            found.nodes.iter().filter(|node| node.has_changes()).map(|node| &node.id).collect();
        if changed.is_empty() {
            return Ok(Exit::Done);
        }
        self.ask("apply", changed.len()).await?;
        let all = || batch.releases.iter().map(|info| &info.id);
        self.project.fire("preapply", batch, all().rev())?;
        let mut flags = Flags { allow_missing_deps: Some(true), ..Flags::default() };
        if changed.len() < batch.releases.len() {
            flags.releases = Some(changed.iter().map(ToString::to_string).collect());
        }
        let result = self.run(batch, flags, Operation::apply(self.apply_options())).await;
        self.clean_up_after(batch, all().filter(|id| !changed.contains(id)));
        conclude(result)
    }

    pub(super) async fn sync(&self, batch: &Arc<Batch>) -> Result<Exit, Error> {
        self.ask("sync", batch.releases.len()).await?;
        let result = self.run(batch, Flags::default(), Operation::apply(self.apply_options())).await;
        let nodes = result.as_ref().map_or_else(Error::report, Some).into_iter().flat_map(Report::nodes);
        let absent = nodes.filter(|node| node.state == NodeState::Succeeded(Outcome::Absent));
        self.clean_up_after(batch, absent.map(|node| &node.id));
        conclude(result)
    }

    /// For the releases that had nothing to do. As in Helmfile, a failure is only a warning.
    fn clean_up_after<'i>(&self, batch: &Batch, idle: impl Iterator<Item = &'i NodeId>) {
        for id in idle {
            if let Err(error) = self.project.fire("cleanup", batch, [id]) {
                output::note(&warning_report(Some(id), &error));
            }
        }
    }

    pub(super) async fn destroy(&self, batch: &Arc<Batch>) -> Result<Exit, Error> {
        self.ask("uninstall", batch.releases.len()).await?;
        let options = if self.args.is_on("adopt") { Delete::new().adopt() } else { Delete::new() };
        if batch.releases.iter().any(|info| info.has_hooks) {
            let looking = Operation::delete(options.clone()).read_only();
            let found = self.open(batch, Flags::default(), &looking)?.prepare(looking).await?.diff().await?;
            self.clean_up_after(
                batch,
                found.nodes.iter().filter(|node| !node.has_changes()).map(|node| &node.id),
            );
        }
        conclude(self.run(batch, Flags::default(), Operation::delete(options)).await)
    }

    fn apply_options(&self) -> Apply {
        type Choose = fn(Apply) -> Apply;
        let choices: [(&str, Choose); 4] = [
            ("allow-destroy", Apply::allow_destroy),
            ("force-conflicts", Apply::force_conflicts),
            ("adopt", Apply::adopt),
            ("reapply", Apply::reapply),
        ];
        choices
            .into_iter()
            .filter(|(flag, _)| self.args.is_on(flag))
            .fold(Apply::new(), |options, (_, add)| add(options))
    }

    async fn shown_diff(&self, batch: &Arc<Batch>) -> Result<Diff, Error> {
        if self.args.is_on("show-secrets") {
            self.say("Secrets stay masked in a diff; `values --reveal` and `template` show them.");
        }
        let found = diff_of_declared(&self.for_reading(batch)?, self.apply_options()).await?;
        let format = match self.args.text("output") {
            Some("json") => DiffFormat::Json,
            Some("markdown") => DiffFormat::Markdown,
            _ => DiffFormat::Text,
        };
        if !self.args.is_on("suppress-diff") {
            diff::print(&suppressed(found.clone(), batch, self.args)?, format, false)?;
        }
        Ok(found)
    }

    async fn ask(&self, verb: &str, releases: usize) -> Result<(), Diagnostic> {
        if !self.args.is_on("interactive") {
            return Ok(());
        }
        output::note(&format!("Type `yes` to {verb} {}:", count(releases, "release")));
        confirm::read_answer("changed", &["y", "yes"], &self.cancel).await
    }

    async fn run(&self, batch: &Arc<Batch>, flags: Flags, operation: Operation) -> Result<Report, Error> {
        let stack = self.open(batch, flags, &operation)?;
        let console = Console::open(self.level, Style::Text(View::default()));
        console.screen().say_busy("Checking the releases");
        let result = async {
            let run = stack.observe(console.observer()).prepare(operation).await?;
            let losses = run.losses().into_iter().filter(|_| !self.args.is_on("allow-destroy"));
            let refusals: Vec<_> = losses
                .map(|loss| Diagnostic::coded(ErrorCode::DataLoss, loss.to_string()).with_hint(LOSS_HINT))
                .collect();
            if refusals.is_empty() { run.confirm().execute().await } else { Err(run.refuse(refusals).await) }
        }
        .await;
        console.close();
        result
    }
}

/// [`Exit::Findings`] if the run has changed anything.
fn conclude(result: Result<Report, Error>) -> Result<Exit, Error> {
    let is_idle = |state: &NodeState| {
        matches!(state, NodeState::Succeeded(Outcome::Unchanged { .. } | Outcome::Absent))
    };
    match result {
        Ok(report) if report.nodes().iter().all(|node| is_idle(&node.state)) => Ok(Exit::Done),
        Ok(_) => Ok(Exit::Findings),
        // The console has shown what became of a run that began.
        Err(error) => match error.report().and_then(Report::status) {
            Some(RunStatus::Interrupted) => Ok(Exit::Interrupted),
            Some(_) => Ok(Exit::Failed),
            None => Err(error),
        },
    }
}
