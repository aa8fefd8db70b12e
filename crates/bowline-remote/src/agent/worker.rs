//! The process that carries out one request.

use std::ffi::OsString;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bowline_core::event::RunStatus;
use bowline_core::{Diagnostic, ErrorCode};
use bowline_source::confinement::Confinement;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::config::Grant;
use super::store::{Key, Outcome, Record, unwritable};
use super::upload::{Upload, bundle_in};
use super::{Shared, Signing};
use crate::Result;
use crate::http::blocking;
use crate::protocol::{Assignment, Control, Ending, Request, State, Ticket, line};

/// How long a run that was told to stop has to close its records. Its hooks for a failure run in that time.
const STOPPING: Duration = Duration::from_mins(5);
/// How long one that has lost its input has to kill its hooks.
const EXITING: Duration = Duration::from_secs(5);

/// The agent's variables that every run gets. They say how this machine finds programs and reaches servers.
const INHERITED: [&str; 11] = [
    "PATH",
    "HELM_DRIVER",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "BOWLINE_CA_FILE",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];
const IN_CLUSTER: [&str; 2] = ["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"];

/// The agent's handle on a worker.
pub(super) struct Worker {
    stop: CancellationToken,
    answers: mpsc::UnboundedSender<Control>,
    is_asking: AtomicBool,
    /// Changes when the log grows, and closes once the request has ended.
    pub progress: watch::Receiver<()>,
}

/// As much of a message as the agent has to know.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Heard {
    Opened(IgnoredAny),
    Event(IgnoredAny),
    Question(IgnoredAny),
    End(Ending<IgnoredAny>),
}

impl Worker {
    pub fn stop(&self) {
        self.stop.cancel();
    }

    /// Only the first answer to a question counts, and none that comes before it.
    pub fn answer(&self, refusal: Option<Box<Diagnostic>>) {
        if self.is_asking.swap(false, Ordering::Relaxed) {
            self.answers.send(Control::Answer(refusal)).ok();
        }
    }
}

impl Shared {
    pub(super) fn ticket(&self, stack: &str, record: &Record) -> Ticket {
        let state = match self.worker(&Key { stack: stack.to_owned(), number: record.number }) {
            Some(worker) if worker.is_asking.load(Ordering::Relaxed) => State::Asking,
            Some(_) => State::Running,
            None => State::Ended,
        };
        Ticket {
            stack: stack.to_owned(),
            number: record.number,
            run_id: record.run_id.clone(),
            state,
            is_joined: false,
        }
    }
}

pub(super) fn start(
    shared: &Arc<Shared>,
    mut record: Record,
    request: Request,
    upload: Upload,
) -> Result<()> {
    let key = Key { stack: upload.stack.clone(), number: record.number };
    let assignment = assign(shared, &record, &request, &upload)?;
    let path = shared.store.log(&key);
    let log = std::fs::File::create(&path).map_err(|error| unwritable(&path, error))?;
    let child =
        command(shared, &record, &request, &upload, &assignment.scratch).spawn().map_err(|error| {
            Diagnostic::coded(ErrorCode::AgentFailed, "the agent cannot start a process for the run")
                .with_cause(error)
        })?;
    let (grown, progress) = watch::channel(());
    let (answers, controls) = mpsc::unbounded_channel();
    let worker =
        Arc::new(Worker { stop: CancellationToken::new(), answers, is_asking: false.into(), progress });
    shared.workers.send_modify(|workers| drop(workers.insert(key.clone(), worker.clone())));

    let shared = shared.clone();
    tokio::spawn(async move {
        let began = Instant::now();
        let supervisor = Supervisor { shared: &shared, worker: &worker, grown: &grown };
        let (outcome, last_line) = supervisor.run(child, &assignment, controls, log.into()).await;
        record.outcome = Some(outcome);
        shared.metrics.count_request(outcome, began.elapsed());
        shared.log("request-ended", json!({"stack": key.stack, "runId": record.run_id, "outcome": outcome}));

        // A client that has read the last line may send the request again at once, and must find this one closed.
        let _turn = shared.admitting.lock().await;
        let (writer, stack) = (shared.clone(), key.stack.clone());
        let close = move || {
            drop(upload);
            writer.store.save(&stack, &record)?;
            let log = std::fs::File::options().append(true).open(&path);
            log.and_then(|mut log| std::io::Write::write_all(&mut log, &last_line))
                .map_err(|error| unwritable(&path, error))
        };
        if let Err(error) = blocking(close).await {
            shared.log("store-failed", json!({"error": error}));
        }
        shared.workers.send_modify(|workers| drop(workers.remove(&key)));
    });
    Ok(())
}

fn assign(shared: &Shared, record: &Record, request: &Request, upload: &Upload) -> Result<Assignment> {
    let (folder, grant) = (upload.folder.path(), &upload.grant);
    let (scratch, no_providers) = (folder.join("work"), folder.join("no-providers.yaml"));
    std::fs::create_dir(&scratch)
        .and_then(|()| std::fs::write(&no_providers, ""))
        .map_err(|error| unwritable(folder, error))?;
    Ok(Assignment {
        bundle: bundle_in(folder),
        signing: Signing {
            signed_at: upload.signed_at,
            plan_hash: upload.plan_hash,
            latest: shared.store.latest_signing(&upload.stack, upload.profile.as_deref()),
        },
        scratch,
        journal: shared.store.folder(&upload.stack),
        run_id: record.run_id.clone(),
        order: request.order.clone(),
        kubeconfig: grant.kubeconfig.clone(),
        context: grant.context.clone(),
        // Otherwise the folders above would be searched for some.
        secret_config: grant.secret_config.clone().unwrap_or(no_providers),
    })
}

fn command(shared: &Shared, record: &Record, request: &Request, upload: &Upload, scratch: &Path) -> Command {
    let confinement = Confinement {
        allow: upload.grant.allow.clone(),
        stack: upload.stack.clone(),
        profile: upload.profile.clone(),
        context: upload.grant.context.clone(),
        requested_by: record.requested_by.clone(),
    };
    let (program, arguments) = &shared.options.worker;
    let mut command = Command::new(program);
    command.args(arguments).current_dir(scratch).env_clear().envs(&request.variables);
    command
        .env("HOME", scratch)
        .env("TMPDIR", scratch)
        .env("USER", "bowline-agent")
        .envs(inherited(&upload.grant));
    command.env(Confinement::VARIABLE, json!(confinement).to_string());
    // In a group of its own, so that Ctrl-C at the agent's terminal drains and does not interrupt.
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0).kill_on_drop(true);
    command
}

fn inherited(grant: &Grant) -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os().filter(|(name, _)| {
        name.to_str().is_some_and(|name| {
            INHERITED.contains(&name)
                || name.starts_with("BOWLINE_LIMIT_")
                || (grant.in_cluster && IN_CLUSTER.contains(&name))
                || grant.env.iter().any(|listed| listed == name)
        })
    })
}

struct Supervisor<'a> {
    shared: &'a Shared,
    worker: &'a Worker,
    grown: &'a watch::Sender<()>,
}

impl Supervisor<'_> {
    /// Gives the outcome, and the line that tells it, which is not in the log yet.
    async fn run(
        &self,
        mut child: Child,
        assignment: &Assignment,
        controls: mpsc::UnboundedReceiver<Control>,
        log: tokio::fs::File,
    ) -> (Outcome, Vec<u8>) {
        let mut end = None;
        if let (Some(input), Some(output)) = (child.stdin.take(), child.stdout.take()) {
            tokio::select! {
                heard = self.listen(output, log) => end = heard,
                () = self.direct(input, assignment, controls) => {}
            }
        }
        // Its input is closed now, at which it exits.
        if timeout(EXITING, child.wait()).await.is_err() {
            child.kill().await.ok();
        }
        end.unwrap_or((Outcome::Lost, Vec::new()))
    }

    /// Returns when the worker has had its time to stop.
    async fn direct(
        &self,
        mut input: ChildStdin,
        assignment: &Assignment,
        mut controls: mpsc::UnboundedReceiver<Control>,
    ) {
        // If it cannot be written to it has ended, which its output shows.
        input.write_all(line(assignment).as_bytes()).await.ok();
        let mut overtime = std::pin::pin!(sleep(self.shared.limits.run_time));
        loop {
            tokio::select! {
                Some(control) = controls.recv() => drop(input.write_all(line(&control).as_bytes()).await),
                () = self.worker.stop.cancelled() => break,
                () = &mut overtime => {
                    self.shared.log("request-overdue", json!({"runId": assignment.run_id}));
                    break;
                }
            }
        }
        input.write_all(line(&Control::Stop).as_bytes()).await.ok();
        sleep(STOPPING).await;
    }

    async fn listen(&self, output: ChildStdout, log: tokio::fs::File) -> Option<(Outcome, Vec<u8>)> {
        let (mut output, mut log) = (BufReader::new(output), Some(log));
        loop {
            let mut line = Vec::new();
            output.read_until(b'\n', &mut line).await.ok()?;
            let heard = serde_json::from_slice(&line).ok()?;
            if let Heard::End(ending) = heard {
                return Some((outcome_of(&ending), line));
            }
            self.worker.is_asking.store(matches!(heard, Heard::Question(_)), Ordering::Relaxed);
            if let Some(file) = &mut log
                && let Err(error) = file.write_all(&line).await.and(file.flush().await)
            {
                // Nobody could follow the run any more. It still has to be heard out.
                self.shared.log("store-failed", json!({"error": error.to_string()}));
                self.worker.stop();
                log = None;
            }
            self.grown.send_replace(());
        }
    }
}

fn outcome_of(ending: &Ending<IgnoredAny>) -> Outcome {
    match ending {
        Ending::Ran(RunStatus::Succeeded) => Outcome::Succeeded,
        Ending::Ran(RunStatus::Interrupted) => Outcome::Interrupted,
        Ending::Ran(_) => Outcome::Failed,
        Ending::Plan(_) | Ending::Diff(_) => Outcome::Previewed,
        Ending::Refused { .. } => Outcome::Refused,
        Ending::Lost => Outcome::Lost,
    }
}
