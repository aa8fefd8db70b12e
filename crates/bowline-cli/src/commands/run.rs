//! `bowline apply`, `delete`, `rollback` and `rerun-failed`: their flags as an [`Operation`], and its showing.

use bowline::event::Command;
use bowline::journal::Resume;
use bowline::stack::{Operation, Rollback, Stack};
use bowline::unstable::OpenOptions;
use bowline::{Diagnostic, Error, ErrorCode};
use bowline_remote::Client;
use bowline_stack::{Flags, Output, Settings};

use super::order::{Action, Order};
use super::prepared::{self, Conduct};
use super::records::Records;
use super::remote::{self, Submission};
use super::sandbox::Reach;
use super::watch::Watch;
use super::{confirm, refuse_flags, seal};
use crate::args::{
    ApplyArgs, ClusterArgs, ConsoleArgs, DeleteArgs, GlobalArgs, LogLevel, OverrideArgs, RerunArgs,
    ResumeArgs, RollbackArgs, RunArgs, SealedArgs, SendArgs, WatchArgs,
};
use crate::console::{self, Console, Style};
use crate::exit::Exit;
use crate::output;
use crate::signals::Signals;

pub(super) const SANDBOX_REMOVED: &str =
    "The sandbox has been removed. To keep one, run `bowline sandbox up` first.";

/// All that the flags say about a run on this machine.
pub(super) struct Job {
    operation: Operation,
    open: OpenOptions,
    sealed: SealedArgs,
    cluster: ClusterArgs,
    console: ConsoleArgs,
    watch: WatchArgs,
    pub conduct: Conduct,
    /// Whether `--allow-drift` was given without `--resume`.
    has_idle_drift_flag: bool,
}

/// The flags that `apply`, `delete` and `rerun-failed` have in common.
struct Selected {
    run: RunArgs,
    overrides: OverrideArgs,
    resume: ResumeArgs,
    sealed: SealedArgs,
    send: SendArgs,
}

pub async fn apply(global: &GlobalArgs, args: ApplyArgs) -> Result<Exit, Error> {
    let is_confirmed = confirm::is_answered(global, args.yes)?;
    let order = Order {
        action: Action::Apply,
        allow_destroy: args.allow_destroy,
        reapply: args.reapply,
        force_conflicts: args.force_conflicts,
        prune: args.prune,
        adopt: args.adopt,
        confirm_threshold: args.delete_confirm_threshold,
        conduct: Conduct { is_confirmed, is_interactive: args.interactive, ..Conduct::default() },
        ..Order::default()
    };
    let ApplyArgs { run, overrides, resume, sealed, send, .. } = args;
    Selected { run, overrides, resume, sealed, send }.run(global, order).await
}

pub async fn delete(global: &GlobalArgs, args: DeleteArgs) -> Result<Exit, Error> {
    let is_confirmed = confirm::is_answered(global, args.yes)?;
    let order = Order {
        action: Action::Delete,
        allow_destroy: args.allow_destroy,
        prune: args.prune,
        no_hooks: args.no_hooks,
        adopt: args.adopt,
        confirm_threshold: args.delete_confirm_threshold,
        conduct: Conduct { is_confirmed, allows_losses: args.allow_destroy, ..Conduct::default() },
        ..Order::default()
    };
    let DeleteArgs { run, resume, sealed, send, .. } = args;
    Selected { run, overrides: OverrideArgs::default(), resume, sealed, send }.run(global, order).await
}

pub async fn rerun_failed(global: &GlobalArgs, args: RerunArgs) -> Result<Exit, Error> {
    let journal = OpenOptions { config: global.config.clone(), ..OpenOptions::default() }.journal();
    // If the run cannot be read, opening the stack says why.
    let earlier = journal.and_then(|journal| journal.load(args.run.run_id.as_deref()));
    let is_delete = earlier.is_ok_and(|run| run.record.command == Command::Delete);
    let order = Order {
        action: if is_delete { Action::Delete } else { Action::Apply },
        allow_destroy: args.allow_destroy,
        conduct: Conduct {
            is_confirmed: !is_delete || confirm::is_answered(global, args.yes)?,
            ..Conduct::default()
        },
        ..Order::default()
    };
    let resume =
        ResumeArgs { rerun_failed: Some(true), allow_drift: args.allow_drift, ..ResumeArgs::default() };
    let RerunArgs { run, overrides, .. } = args;
    Selected { run, overrides, resume, sealed: SealedArgs::default(), send: SendArgs::default() }
        .run(global, order)
        .await
}

pub async fn rollback(global: &GlobalArgs, args: RollbackArgs) -> Result<Exit, Error> {
    let mut options = Rollback::new();
    if args.allow_destroy {
        options = options.allow_destroy();
    }
    if args.force_conflicts {
        options = options.force_conflicts();
    }
    if args.adopt {
        options = options.adopt();
    }
    if let Some(revision) = args.revision {
        options = options.to_revision(revision);
    }
    let operation = match args.run_id {
        Some(run_id) => Operation::rollback_run(run_id, options),
        None => Operation::rollback(args.node.unwrap_or_default(), options),
    };
    let flags = args.lock.add_to(Flags {
        output: args.console.output.map(Into::into),
        allow_drift: args.allow_drift.then_some(true),
        dry_run: args.dry_run,
        diff: args.diff,
        ..Flags::default()
    });
    let job = Job::new(operation, args.source.open_options(global, flags), args.cluster, args.console);
    Job { watch: args.watch, ..job }.run(global).await
}

impl Selected {
    async fn run(self, global: &GlobalArgs, order: Order) -> Result<Exit, Error> {
        let Self { run: args, overrides, resume, sealed, send } = self;
        let order = Order {
            conduct: Conduct { plan_only: args.plan_only, ..order.conduct },
            dry_run: args.dry_run,
            diff: args.diff,
            output: args.console.output,
            runner: args.runner,
            lock: args.lock,
            ..order
        };
        let mut open = args.source.open_options(global, resume.add_to(order.add_to(args.select.flags())));
        open.flags = overrides.add_to(open.flags)?;
        if args.plan_only {
            let flags = [("--dry-run", args.dry_run == Some(true)), ("--diff", args.diff == Some(true))];
            refuse_flags("--plan-only prints no diff", &flags)?;
        }
        if let Some(agent) = remote::connect(&send.remote)? {
            if resume.is_resuming() || resume.allow_drift == Some(true) {
                let error = Diagnostic::coded(ErrorCode::Usage, "a run on an agent is not resumed");
                return Err(error
                    .with_hint("send it again, which leaves alone the nodes that are done")
                    .into());
            }
            let submission = Submission { order, open, sealed, key: send.key, run_id: args.run_id };
            return run_remotely(global, agent, submission, &args.console, args.watch).await;
        }
        let mut operation = order.operation();
        if resume.is_resuming() {
            let earlier = args.run_id.map_or_else(Resume::latest, Resume::run);
            operation = operation.resume(if resume.replan { earlier.replan() } else { earlier });
        } else if let Some(id) = args.run_id {
            operation = operation.run_id(id);
        }
        if args.sandbox_hooks {
            operation = operation.sandbox_hooks();
        }
        let job = Job {
            sealed,
            watch: args.watch,
            conduct: order.conduct,
            has_idle_drift_flag: resume.allow_drift == Some(true) && !resume.is_resuming(),
            ..Job::new(operation, open, args.cluster, args.console)
        };
        job.run(global).await
    }
}

async fn run_remotely(
    global: &GlobalArgs,
    agent: Client,
    submission: Submission,
    console: &ConsoleArgs,
    watch: WatchArgs,
) -> Result<Exit, Error> {
    let watch = Watch::start(global, &watch, Records::Remote(agent.clone()))?;
    let sent = submission.send(global, &agent, console.view, &watch.observer()).await;
    watch.finish(sent.and_then(|(ending, format)| prepared::conclude(ending, format))).await
}

impl Job {
    pub(super) fn new(
        operation: Operation,
        open: OpenOptions,
        cluster: ClusterArgs,
        console: ConsoleArgs,
    ) -> Self {
        Self {
            operation,
            open,
            sealed: SealedArgs::default(),
            cluster,
            console,
            watch: WatchArgs::default(),
            conduct: Conduct { is_confirmed: true, ..Conduct::default() },
            has_idle_drift_flag: false,
        }
    }

    pub(super) async fn run(self, global: &GlobalArgs) -> Result<Exit, Error> {
        let watch = Watch::start(global, &self.watch, Records::local(global))?;
        let result = self.show(global, &watch).await;
        watch.finish(result).await
    }

    async fn show(&self, global: &GlobalArgs, watch: &Watch) -> Result<Exit, Error> {
        let (stack, settings) = self.open_stack().await.inspect_err(|error| {
            // The files' own choice of output is unknown, since they could not be read.
            if self.open.flags.output == Some(Output::Json) && !self.conduct.plan_only {
                console::print_refusal(error);
            }
        })?;
        let style = if settings.output == Output::Json && !self.conduct.is_preview(&settings) {
            Style::Json
        } else {
            Style::Text(self.console.view)
        };
        let console = Console::open(global.log_level(), style);
        let screen = console.screen();
        let set_up = Signals::listen(screen.clone())
            .and_then(|signals| Ok((signals, Reach::new(&self.cluster, screen.download_reporter())?)));
        let (signals, reach) = match set_up {
            Ok(set_up) => set_up,
            Err(error) => {
                console.close();
                let error = Error::from(error);
                if style == Style::Json {
                    console::print_refusal(&error);
                }
                return Err(error);
            }
        };
        let cancel = &signals.cancel;
        let stack =
            reach.direct(stack).cancelled_by(cancel).observe(watch.observer()).observe(console.observer());
        screen.say_busy(if self.cluster.sandbox {
            "Checking the stack against a sandbox"
        } else {
            "Checking the stack"
        });
        let approve = async |question| match question {
            Some(question) => confirm::put(question, settings.output, screen, cancel).await,
            None => Ok(()),
        };
        let ending = match stack.prepare(self.operation.clone()).await {
            Ok(run) => self.conduct.carry_out(run, &settings, approve).await,
            Err(error) => Err(error),
        };
        let closed = reach.close();
        drop(signals);
        console.close();
        let result = ending.and_then(|ending| prepared::conclude(ending, settings.output));
        if closed? && result.is_ok() && global.log_level() >= LogLevel::Info {
            output::note(SANDBOX_REMOVED);
        }
        result
    }

    async fn open_stack(&self) -> Result<(Stack, Settings), Error> {
        let mut open = seal::choose(&self.sealed, self.open.clone()).await?;
        open.helmfile.is_for_run = !self.conduct.plan_only;
        if self.has_idle_drift_flag {
            return Err(
                Diagnostic::coded(ErrorCode::Usage, "--allow-drift has no effect without --resume").into()
            );
        }
        super::open(open, &self.operation)
    }
}
