//! One module for each command.

mod agent;
mod bootstrap;
mod confirm;
mod describe;
mod diff;
mod explain;
mod handoff;
pub mod helmfile;
mod history;
mod init;
mod journal;
mod list;
mod lock;
mod order;
mod outdated;
mod outputs;
mod plan;
mod prepared;
mod records;
mod remote;
mod run;
mod sandbox;
mod seal;
mod template;
mod test;
mod types;
mod validate;
mod values;
mod watch;
mod worker;

use bowline::event::{Event, EventKind};
use bowline::stack::{Apply, Operation, Stack};
use bowline::unstable::{OpenOptions, open};
use bowline::{Diagnostic, Error, ErrorCode};
use bowline_stack::Settings;

use self::sandbox::Reach;
use crate::args::{Cli, ClusterArgs, Command, GlobalArgs, HandoffCommand, LogLevel, PlanCommandArgs};
use crate::console::{Screen, warning_report};
use crate::exit::Exit;
use crate::output;
use crate::signals::Signals;

pub async fn dispatch(Cli { global, command }: Cli) -> Result<Exit, Error> {
    let global = &global;
    let done = match command.unwrap_or(Command::Plan(PlanCommandArgs::default())) {
        Command::Apply(args) => return run::apply(global, args).await,
        Command::Diff(args) => return diff::diff(global, args).await,
        Command::Delete(args) => return run::delete(global, args).await,
        Command::Rollback(args) => return run::rollback(global, args).await,
        Command::RerunFailed(args) => return run::rerun_failed(global, args).await,
        Command::Helmfile { .. } => {
            let error =
                Diagnostic::coded(ErrorCode::Usage, "`helmfile` has flags of its own, and none of bowline's");
            Err(error.with_hint("write it first, as in `bowline helmfile --no-color apply`").into())
        }
        Command::List(args) => return list::list(global, args).await,
        Command::Test(args) => return test::test(global, args).await,
        Command::Outdated(args) => return outdated::outdated(global, args).await,
        Command::Values(args) => values::values(global, args).await,
        Command::Runs(args) => journal::runs(global, args).await,
        Command::Status(args) => journal::status(global, args).await,
        Command::Audit(args) => journal::audit(global, args).await,
        Command::Export(args) => journal::export(global, args).await,
        Command::Bootstrap(args) => return bootstrap::bootstrap(global, *args).await,
        Command::Agent(args) => agent::agent(global, args).await,
        Command::AgentWorker => worker::work().await,
        Command::Init { dir } => init::init(global, &dir),
        Command::Plan(args) => seal::plan(global, args).await,
        Command::Seal(args) => seal::seal(global, args).await,
        Command::Keygen { out } => seal::keygen(global, out),
        Command::Sign { bundle, key } => seal::sign(global, &bundle, &key),
        Command::Verify { bundle, key, output } => seal::verify(global, &bundle, &key, output),
        Command::Graph { output, select, source } => {
            plan::graph(global, source.open_options(global, select.flags()), output).await
        }
        Command::Explain { node, why: true, plan } => explain::why(global, &node, plan).await,
        Command::Explain { node, plan, .. } => explain::explain(global, &node, plan).await,
        Command::Validate { files, select, source } if files.is_empty() => {
            validate::stack(global, select, source).await
        }
        Command::Validate { files, .. } => validate::files(global, &files),
        Command::Outputs(args) => outputs::outputs(global, args).await,
        Command::Template(args) => template::template(global, *args).await,
        Command::History { node, output, cluster, source } => {
            history::history(global, &node, output, &cluster, source).await
        }
        Command::Lock { update, offline } => lock::lock(global, update, offline).await,
        Command::Handoff(HandoffCommand::Flux(args)) => handoff::flux(global, args).await,
        Command::Types(args) => types::types(global, *args).await,
        Command::Schema => describe::schema(global),
        Command::Completions { shell } => describe::completions(global, shell),
        Command::Man { dir } => describe::man(global, &dir),
        Command::Sandbox(command) => sandbox::sandbox(global, command).await,
    };
    done.map(|()| Exit::Done)
}

/// As [`open`] for a command that has no console, with its warnings going to standard error.
fn open_for_reading(global: &GlobalArgs, options: OpenOptions) -> Result<(Stack, Settings), Error> {
    let (stack, settings) = open(options, &Operation::apply(Apply::new()))?;
    Ok((with_warnings(global.log_level(), stack), settings))
}

/// Does work that may take long in the stack's clusters, and stops it cleanly at a signal.
async fn in_clusters<T>(
    stack: Stack,
    cluster: &ClusterArgs,
    work: impl AsyncFnOnce(Stack) -> Result<T, Error>,
) -> Result<T, Error> {
    let screen = Screen::open();
    let signals = Signals::listen(screen.clone()).inspect_err(|_| screen.close())?;
    let reach = Reach::new(cluster, screen.download_reporter()).inspect_err(|_| screen.close())?;
    let found = work(reach.direct(stack).cancelled_by(&signals.cancel)).await;
    let closed = reach.close();
    drop(signals);
    screen.close();
    closed?;
    found
}

fn with_warnings(level: LogLevel, stack: Stack) -> Stack {
    if level < LogLevel::Warn {
        return stack;
    }
    stack.observe(print_warning)
}

fn print_warning(event: &Event) {
    if let EventKind::Warning { node, warning, .. } = &event.kind {
        output::note(&warning_report(node.as_ref(), warning));
    }
}

/// Warns of each flag that is marked as given.
pub fn warn_unused(global: &GlobalArgs, flags: &[(&str, bool)]) {
    for (flag, _) in flags.iter().filter(|(_, is_given)| *is_given && global.log_level() >= LogLevel::Warn) {
        let warning = Diagnostic::coded(ErrorCode::Usage, format!("{flag} changes nothing in this command"));
        output::note(&warning_report(None, &warning));
    }
}

fn refuse_stack_flags(global: &GlobalArgs, command: &str) -> Result<(), Diagnostic> {
    let flags = [&[("--config", global.config.is_some())][..], &global.reading_flags()].concat();
    refuse_flags(&format!("`{command}` reads no stack"), &flags)
}

/// Refuses the first flag that is marked as given.
fn refuse_flags(why: &str, flags: &[(&str, bool)]) -> Result<(), Diagnostic> {
    let given = flags.iter().find(|(_, is_given)| *is_given);
    given.map_or(Ok(()), |(flag, _)| {
        Err(Diagnostic::coded(ErrorCode::Usage, format!("{why}, so {flag} does not apply")))
    })
}
