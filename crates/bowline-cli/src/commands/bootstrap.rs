//! `bowline bootstrap`.

use bowline::Error;
use bowline::bootstrap::{Bootstrap, Phase, Status};
use bowline::stack::{Apply, Delete, Operation};
use bowline::unstable::{OpenOptions, Sandboxes, options_of};
use bowline_stack::Flags;
use jiff::Timestamp;
use serde_json::json;

use super::{confirm, open_for_reading, refuse_stack_flags, run};
use crate::args::{BootstrapArgs, ClusterArgs, Format, GlobalArgs, LogLevel, SourceArgs};
use crate::console::{self, Screen, warning_report};
use crate::exit::Exit;
use crate::output;

pub async fn bootstrap(global: &GlobalArgs, mut args: BootstrapArgs) -> Result<Exit, Error> {
    if !args.reads_stack() {
        refuse_stack_flags(global, "bootstrap")?;
    }
    if !args.cluster.sandbox {
        return carry_out(global, args).await;
    }
    // The cluster is read before the stack exists, and again once it has run, so the sandbox has to outlast it.
    let screen = Screen::open();
    screen.say_busy("Starting the sandbox");
    let sandboxes = Sandboxes::new(screen.download_reporter()).inspect_err(|_| screen.close())?;
    let kubeconfig = sandboxes.default_kubeconfig().await;
    screen.close();
    args.cluster = ClusterArgs::at(kubeconfig?);
    let is_chatty = global.log_level() >= LogLevel::Info;
    let result = carry_out(global, args).await;
    if sandboxes.stop()? && result.is_ok() && is_chatty {
        output::note(run::SANDBOX_REMOVED);
    }
    result
}

async fn carry_out(global: &GlobalArgs, args: BootstrapArgs) -> Result<Exit, Error> {
    let format = args.console.output;
    let bootstrap = args.cluster.kubeconfig.iter().fold(args.bootstrap(), Bootstrap::kubeconfig);
    let mut bootstrap = args.cluster.context.iter().fold(bootstrap, Bootstrap::context);
    if args.reads_stack() {
        let (stack, _) =
            open_for_reading(global, SourceArgs::default().open_options(global, Flags::default()))?;
        bootstrap = bootstrap.for_stack(if args.is_offline() { stack.offline() } else { stack });
    }
    let is_json = format == Some(Format::Json);
    if args.status {
        let status = bootstrap.status().await?;
        if is_json { output::json(&status) } else { output::data(&in_words(&status)) }?;
        return Ok(exit_of(&status));
    }
    let stack = if args.remove { bootstrap.removal().await } else { installation(global, &bootstrap).await };
    let stack = stack.inspect_err(|error| {
        if is_json {
            console::print_refusal(error);
        }
    })?;
    let flags = Flags { output: format.map(Into::into), dry_run: Some(args.dry_run), ..Flags::default() };
    let open = OpenOptions { flags: args.lock.add_to(flags), ..options_of(&stack) };
    let operation = if args.remove {
        Operation::delete(Delete::new())
    } else if args.allow_destroy {
        Operation::apply(Apply::new().allow_destroy())
    } else {
        Operation::apply(Apply::new())
    };
    let mut job = run::Job::new(operation, open, args.cluster, args.console);
    job.conduct.is_confirmed = !args.remove || confirm::is_answered(global, args.yes)?;
    let exit = job.run(global).await?;
    if args.remove || args.dry_run || exit == Exit::Interrupted {
        return Ok(exit);
    }
    let status = bootstrap.status().await?;
    let line = json!({"ts": Timestamp::now(), "type": "bootstrap-status", "status": status});
    output::data(&if is_json { format!("{line}\n") } else { in_words(&status) })?;
    Ok(if exit == Exit::Done { exit_of(&status) } else { exit })
}

async fn installation(global: &GlobalArgs, bootstrap: &Bootstrap) -> bowline::Result<bowline::stack::Stack> {
    let runtime = bootstrap.runtime().await?;
    for warning in runtime.warnings().iter().filter(|_| global.log_level() >= LogLevel::Warn) {
        output::note(&warning_report(None, warning));
    }
    runtime.stack()
}

fn exit_of(status: &Status) -> Exit {
    if status.phase == Phase::Ready { Exit::Done } else { Exit::Failed }
}

fn in_words(Status { phase, components, problems, .. }: &Status) -> String {
    let problems: String =
        problems.iter().map(|problem| format!("  {}\n", output::printable(problem))).collect();
    format!(
        "phase: {phase:?}\n{problems}fluxSystem: {}\nkroSystem: {}\n",
        components.flux_system, components.kro_system
    )
}
