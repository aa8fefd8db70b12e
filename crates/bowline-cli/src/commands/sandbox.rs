//! `bowline sandbox`, and `--sandbox` on other commands.

use bowline::stack::Stack;
use bowline::unstable::{Sandboxes, in_sandboxes};
use bowline::{Diagnostic, Error, ErrorCode};
use bowline_sandbox::named::{self, State, Status};
use bowline_sandbox::{Options, Progress, Webhooks};
use serde_json::json;

use super::refuse_stack_flags;
use crate::args::{ClusterArgs, Format, GlobalArgs, SandboxCommand};
use crate::console::Screen;
use crate::{output, table};

/// Where a command finds its clusters.
pub struct Reach<'a> {
    args: &'a ClusterArgs,
    sandboxes: Option<Sandboxes>,
}

impl<'a> Reach<'a> {
    pub fn new(
        args: &'a ClusterArgs,
        on_progress: impl Fn(Progress) + Send + Sync + 'static,
    ) -> Result<Self, Diagnostic> {
        let sandboxes = if args.sandbox { Some(Sandboxes::new(on_progress)?) } else { None };
        Ok(Self { args, sandboxes })
    }

    /// Sends the stack's calls there.
    pub fn direct(&self, mut stack: Stack) -> Stack {
        if let Some(sandboxes) = &self.sandboxes {
            stack = in_sandboxes(stack, sandboxes);
        }
        if let Some(path) = &self.args.kubeconfig {
            stack = stack.kubeconfig(path);
        }
        if let Some(name) = &self.args.context {
            stack = stack.context(name);
        }
        stack
    }

    /// Says whether a throwaway sandbox was ended.
    pub fn close(self) -> Result<bool, Diagnostic> {
        self.sandboxes.map_or(Ok(false), |sandboxes| sandboxes.stop())
    }
}

pub async fn sandbox(global: &GlobalArgs, command: SandboxCommand) -> Result<(), Error> {
    refuse_stack_flags(global, "sandbox")?;
    let options = Options::from_env().map_err(Diagnostic::from)?;
    Ok(match command {
        SandboxCommand::Up { name, webhooks: false } => up(&options, &name).await,
        SandboxCommand::Up { name, webhooks: true } => {
            up(&options.with_webhooks(Webhooks::Loopback), &name).await
        }
        SandboxCommand::Down { name, all } => down(&options, name, all).await,
        SandboxCommand::Status { output } => status(&options, output),
        SandboxCommand::Serve => named::serve().await.map_err(Diagnostic::from),
    }?)
}

async fn up(options: &Options, name: &str) -> Result<(), Diagnostic> {
    let own_path = std::env::current_exe().map_err(|error| {
        Diagnostic::coded(ErrorCode::System, "cannot find bowline's own program").with_cause(error)
    })?;
    let mut serve = std::process::Command::new(own_path);
    serve.args(["sandbox", "serve"]);
    let screen = Screen::open();
    screen.say_busy("Starting the sandbox");
    let started = named::up(options, name, serve, screen.download_reporter()).await;
    screen.close();
    let running = started?;
    let calls_webhooks =
        named::find(options, name)?.is_some_and(|status| status.webhooks == Webhooks::Loopback);
    let webhooks = if calls_webhooks { " It calls admission webhooks that have a loopback url." } else { "" };
    output::note(&format!(
        "Kubernetes {} is up at {}. No container runs in it.{webhooks}\nTo use it with kubectl or helm, set KUBECONFIG to:",
        running.version, running.server
    ));
    output::data(&format!("{}\n", running.kubeconfig.display()))
}

async fn down(options: &Options, name: String, all: bool) -> Result<(), Diagnostic> {
    let names =
        if all { named::list(options)?.into_iter().map(|status| status.name).collect() } else { vec![name] };
    for name in names {
        let was_there = named::down(options, &name).await?;
        output::note(&output::printable(&if was_there {
            format!("sandbox `{name}` is down")
        } else {
            format!("there is no sandbox `{name}`")
        }));
    }
    Ok(())
}

fn status(options: &Options, format: Format) -> Result<(), Diagnostic> {
    let rows: Vec<[String; 5]> = named::list(options)?.into_iter().map(row).collect();
    match format {
        Format::Json => {
            let some = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
            let entry = |[name, state, version, server, kubeconfig]: &[String; 5]| json!({"name": name, "state": state, "version": some(version), "server": some(server), "kubeconfig": some(kubeconfig)});
            output::json(&rows.iter().map(entry).collect::<Vec<_>>())
        }
        Format::Table if rows.is_empty() => {
            output::data("No sandbox is up. `bowline sandbox up` starts one.\n")
        }
        Format::Table => {
            output::data(&table::render(["NAME", "STATE", "VERSION", "SERVER", "KUBECONFIG"], rows))
        }
    }
}

fn row(Status { name, state, .. }: Status) -> [String; 5] {
    let not_running =
        |state: &str| [name.clone(), state.to_owned(), String::new(), String::new(), String::new()];
    match state {
        State::Starting => not_running("starting"),
        State::Stale => not_running("stale"),
        State::Running(running) => [
            name,
            "running".to_owned(),
            running.version,
            running.server,
            running.kubeconfig.display().to_string(),
        ],
    }
}
