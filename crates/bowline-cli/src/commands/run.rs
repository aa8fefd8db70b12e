//! `bowline apply`, `delete`, `rollback` and `rerun-failed`.

use std::sync::Arc;

use bowline::unstable::event::{Command, RunStatus};
use bowline::unstable::{Context, Diagnostic, Flags, OpenOptions, Output, ResumeOptions, RunOptions, Stack};
use tokio::signal::unix::{SignalKind, signal};

use super::sandbox::Reach;
use super::{confirm, diff, plan, refuse_flags, seal};
use crate::args::{
    ApplyArgs, ClusterArgs, ConsoleArgs, DeleteArgs, GlobalArgs, LogLevel, RerunArgs, ResumeArgs,
    RollbackArgs, RunArgs, SealedArgs,
};
use crate::console::{self, Console, Screen};
use crate::exit::{Exit, Failure};
use crate::output;

pub(super) const SANDBOX_REMOVED: &str =
    "The sandbox has been removed. To keep one, run `bowline sandbox up` first.";

/// All that the flags say about a run.
struct Job {
    command: Command,
    open: OpenOptions,
    sealed: SealedArgs,
    options: RunOptions,
    cluster: ClusterArgs,
    console: ConsoleArgs,
    scope: Scope,
    plan_only: bool,
    is_confirmed: bool,
}

enum Scope {
    Selection,
    /// The one node of a rollback.
    Node(String),
    Resume(ResumeOptions),
    /// The id of a run to roll back.
    Undo(String),
}

impl Job {
    fn new(
        global: &GlobalArgs,
        command: Command,
        args: RunArgs,
        resume: ResumeArgs,
        sealed: SealedArgs,
    ) -> Self {
        let flags = args.runner.add_to(Flags {
            output: args.console.output.map(Into::into),
            dry_run: args.dry_run,
            diff: args.diff,
            ..args.select.flags()
        });
        let flags = resume.add_to(flags);
        let (scope, run_id) = if resume.is_resuming() {
            (Scope::Resume(ResumeOptions { run_id: args.run_id, replan: resume.replan }), None)
        } else {
            (Scope::Selection, args.run_id)
        };
        Self {
            command,
            open: args.source.open_options(global, args.lock.add_to(flags)),
            options: RunOptions {
                is_dry_run: args.plan_only,
                sandbox_hooks: args.sandbox_hooks,
                run_id,
                ..RunOptions::default()
            },
            sealed,
            cluster: args.cluster,
            console: args.console,
            scope,
            plan_only: args.plan_only,
            is_confirmed: true,
        }
    }

    fn open_stack(&self) -> Result<Stack, Failure> {
        let flags = &self.open.flags;
        if self.plan_only {
            let previews = [("--dry-run", flags.dry_run == Some(true)), ("--diff", flags.diff == Some(true))];
            refuse_flags("--plan-only prints no diff", &previews)?;
        }
        Ok(match &self.scope {
            Scope::Selection if flags.allow_drift == Some(true) => {
                return Err(Diagnostic::new("--allow-drift has no effect without --resume").into());
            }
            Scope::Selection => Stack::open(&self.open, self.command)?,
            Scope::Node(reference) => {
                let mut stack = Stack::open(&self.open, self.command)?;
                stack.select_only(&stack.node(reference)?.id.clone());
                stack
            }
            Scope::Resume(resume) => Stack::open_to_resume(&self.open, self.command, resume)?,
            Scope::Undo(run_id) => Stack::open_to_undo(&self.open, run_id)?,
        })
    }

    async fn run(mut self) -> Result<Exit, Failure> {
        let chosen = seal::choose(&self.sealed, &mut self.open).await;
        let stack = chosen.and_then(|()| self.open_stack()).inspect_err(|failure| {
            // The files' own choice of output is unknown, since they could not be read.
            if self.open.flags.output == Some(Output::Json) && !self.plan_only {
                console::print_refusal(failure.errors());
            }
        })?;
        let is_json = stack.settings().output == Output::Json;
        let console =
            Console::open(&self.console, is_json && !self.plan_only && !stack.settings().is_dry_run());
        stack.observe(console.observer());
        let reach = handle_signals(stack.context().clone(), console.screen().clone())
            .and_then(|()| Reach::new(&stack, &self.cluster, console.screen().download_reporter()));
        let reach = match reach {
            Ok(reach) => reach,
            Err(error) => {
                console.close(std::slice::from_ref(&error));
                return Err(error.into());
            }
        };
        let result = self.carry_out(&stack, &reach, &console).await;
        stack.context().release_locks().await;
        console.close(result.as_ref().err().map_or(&[], Failure::errors));
        if reach.close()? && result.is_ok() && self.console.log_level >= LogLevel::Info {
            output::note(SANDBOX_REMOVED);
        }
        result
    }

    async fn carry_out(&self, stack: &Stack, reach: &Reach, console: &Console) -> Result<Exit, Failure> {
        console.screen().say_busy(if self.cluster.sandbox {
            "Checking the stack against a sandbox"
        } else {
            "Checking the stack"
        });
        let run = stack.prepare(reach.access(), self.options.clone()).await?;
        console.screen().clear();
        if self.plan_only {
            plan::print(run.plan(), stack.settings().output)?;
            return Ok(Exit::Done);
        }
        if stack.settings().is_dry_run() {
            return diff::dry_run(&run, stack.settings()).await;
        }
        if let Some(question) =
            confirm::question(&run, stack.settings().confirm_threshold).filter(|_| !self.is_confirmed)
        {
            stack.context().interruptible(confirm::ask(question)).await?;
        }
        Ok(match run.execute().await {
            RunStatus::Succeeded => Exit::Done,
            RunStatus::Interrupted => Exit::Interrupted,
            _ => Exit::Failed,
        })
    }
}

pub async fn apply(global: &GlobalArgs, args: ApplyArgs) -> Result<Exit, Failure> {
    let mut job = Job::new(global, Command::Apply, args.run, args.resume, args.sealed);
    (job.options.allow_destroy, job.options.reapply) = (args.allow_destroy, args.reapply);
    job.options.force_conflicts = args.force_conflicts;
    job.options.prune = args.prune;
    job.run().await
}

pub async fn delete(global: &GlobalArgs, args: DeleteArgs) -> Result<Exit, Failure> {
    let mut job = Job::new(global, Command::Delete, args.run, args.resume, args.sealed);
    job.open.flags.confirm_threshold = args.delete_confirm_threshold;
    job.is_confirmed = args.yes || confirm::is_answered_by_variable()?;
    job.run().await
}

pub async fn rerun_failed(global: &GlobalArgs, args: RerunArgs) -> Result<Exit, Failure> {
    let resume =
        ResumeArgs { rerun_failed: Some(true), allow_drift: args.allow_drift, ..ResumeArgs::default() };
    let run_id = args.run.run_id.clone();
    let mut job = Job::new(global, Command::Apply, args.run, resume, SealedArgs::default());
    job.options.allow_destroy = args.allow_destroy;
    // If the run cannot be read, opening the stack says why.
    let earlier = job.open.journal().and_then(|journal| journal.load(run_id.as_deref()));
    if earlier.is_ok_and(|run| run.record.command == Command::Delete) {
        (job.command, job.is_confirmed) = (Command::Delete, args.yes || confirm::is_answered_by_variable()?);
    }
    job.run().await
}

pub async fn rollback(global: &GlobalArgs, args: RollbackArgs) -> Result<Exit, Failure> {
    let flags = args.lock.add_to(Flags { output: args.console.output.map(Into::into), ..Flags::default() });
    let flags = Flags { allow_drift: args.allow_drift.then_some(true), ..flags };
    let job = Job {
        command: Command::Rollback,
        open: args.source.open_options(global, flags),
        options: RunOptions {
            allow_destroy: args.allow_destroy,
            revision: args.revision,
            ..RunOptions::default()
        },
        cluster: args.cluster,
        console: args.console,
        sealed: SealedArgs::default(),
        scope: args.run_id.map_or_else(|| Scope::Node(args.node.unwrap_or_default()), Scope::Undo),
        plan_only: false,
        is_confirmed: true,
    };
    job.run().await
}

/// Runs a stack that another command has built.
pub(super) async fn built(
    command: Command,
    open: OpenOptions,
    options: RunOptions,
    cluster: ClusterArgs,
    console: ConsoleArgs,
    is_confirmed: bool,
) -> Result<Exit, Failure> {
    let (sealed, scope) = (SealedArgs::default(), Scope::Selection);
    Job { command, open, sealed, options, cluster, console, scope, plan_only: false, is_confirmed }
        .run()
        .await
}

/// The first SIGINT or SIGTERM lets running nodes close their records; a second ends the process.
pub(super) fn handle_signals(context: Arc<Context>, screen: Screen) -> Result<(), Diagnostic> {
    let listen =
        |kind| signal(kind).map_err(|error| Diagnostic::new("cannot listen for signals").with_cause(error));
    let (mut interrupts, mut terminations) =
        (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    tokio::spawn(async move {
        let mut next = async || {
            tokio::select! {
                _ = interrupts.recv() => {}
                _ = terminations.recv() => {}
            }
        };
        next().await;
        context.interrupt.cancel();
        next().await;
        context.kill_hooks();
        screen.close();
        std::process::exit(Exit::Interrupted as i32);
    });
    Ok(())
}
