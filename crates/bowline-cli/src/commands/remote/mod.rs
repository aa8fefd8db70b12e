//! `--remote-agent`: sending a signed bundle to an agent, and showing its run as if it were made here.

mod bundle;
mod follow;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use bowline::diff::Diff;
use bowline::event::Event;
use bowline::stack::Cancel;
use bowline::unstable::{OpenOptions, is_run_variable, limits};
use bowline::{Diagnostic, Error, ErrorClass, ErrorCode};
use bowline_core::{Secret, text};
use bowline_remote::protocol::{Ending, Request, Ticket};
use bowline_remote::{Client, Connection};
use bowline_source::{Environment, read_file};
use bowline_stack::Output;

use self::bundle::Packed;
use self::follow::Follower;
use super::order::Order;
use super::refuse_flags;
use crate::args::{GlobalArgs, LogLevel, RemoteArgs, SealedArgs, View};
use crate::console::{self, Screen};
use crate::output::printable;
use crate::signals::Signals;

/// How long an agent that is busy, or is being replaced, is tried again.
const PATIENCE: Duration = Duration::from_mins(15);
const PAUSE: Duration = Duration::from_secs(2);

/// `None` if the flags name no agent. Nothing is sent yet.
pub fn connect(args: &RemoteArgs) -> Result<Option<Client>, Diagnostic> {
    let Some(address) = args.remote_agent.clone() else { return Ok(None) };
    let limits = limits()?;
    let token = match &args.remote_token_file {
        Some(file) => Some(text::decode(&read_file(file, &limits)?).unwrap_or_default().into_owned()),
        None => args.remote_token.clone().or_else(|| std::env::var("BOWLINE_REMOTE_TOKEN").ok()),
    };
    let connection = Connection {
        address,
        wants_tls: args.remote_tls,
        token: token.as_deref().map(str::trim).filter(|token| !token.is_empty()).map(Secret::new),
        tls: bowline_remote::Tls {
            ca_file: args.remote_tls_ca.clone(),
            cert_file: args.remote_tls_client_cert.clone(),
            key_file: args.remote_tls_client_key.clone(),
            insecure: args.remote_tls_insecure_skip_verify,
        },
        server_name: args.remote_tls_server_name.clone(),
    };
    Client::new(&connection, &limits).map(Some)
}

/// What the flags say about a run on an agent.
pub struct Submission {
    pub order: Order,
    /// For sealing, unless a bundle is given.
    pub open: OpenOptions,
    pub sealed: SealedArgs,
    pub key: Option<PathBuf>,
    pub run_id: Option<String>,
}

impl Submission {
    /// Shows the run to its end. Gives that, and the format in which the stack wants it printed.
    pub async fn send(
        self,
        global: &GlobalArgs,
        agent: &Client,
        view: View,
        observer: &dyn Fn(&Event),
    ) -> Result<(Ending<Diff>, Output), Error> {
        let screen = Screen::open();
        let signals = Signals::listen(screen.clone()).inspect_err(|_| screen.close())?;
        let mut follower =
            Follower::new(agent, &self.order, global.log_level(), view, &screen, &signals.cancel);
        let ending = match self.submit(global, agent, &screen, &signals.cancel).await {
            Ok((ticket, warnings)) => follower.follow(&ticket, &warnings, observer).await,
            Err(error) => Err(error),
        };
        if let Err(error) = &ending
            && follower.owes_json_refusal()
        {
            console::print_refusal(error);
        }
        let format = follower.close();
        Ok((ending?, format))
    }

    /// Also gives the warnings that sealing has printed.
    async fn submit(
        &self,
        global: &GlobalArgs,
        agent: &Client,
        screen: &Screen,
        cancel: &Cancel,
    ) -> Result<(Ticket, Vec<Diagnostic>), Error> {
        let cluster = &global.cluster;
        let flags = [
            ("--kubeconfig", cluster.kubeconfig.is_some()),
            ("--context", cluster.context.is_some()),
            ("--sandbox", cluster.sandbox),
        ];
        refuse_flags("the agent's configuration chooses the clusters", &flags)?;
        screen.say_busy("Asking the agent");
        let about = tokio::select! {
            about = agent.about() => about?,
            () = cancel.cancelled() => return Err(interrupted().into()),
        };
        screen.say_busy("Sealing the plan");
        let Packed { bytes, is_preview, warnings } = bundle::pack(self, global, screen, cancel).await?;
        if bytes.len() as u64 > about.upload_bytes {
            let message = format!(
                "the bundle has {} bytes, and the agent's limit is {}",
                bytes.len(),
                about.upload_bytes
            );
            let hint = "have its operator raise `limits.uploadBytes`";
            return Err(Diagnostic::coded(ErrorCode::LimitExceeded, message).with_hint(hint).into());
        }
        let request = self.request(is_preview)?;
        screen.say_busy("Sending the bundle");
        let (bytes, began, mut told) = (bytes::Bytes::from(bytes), Instant::now(), String::new());
        // A request that is on its way is not abandoned: only its ticket can stop the run.
        while !cancel.is_cancelled() {
            let error = match agent.submit(&request, bytes.clone()).await {
                Ok(ticket) => return Ok((ticket, warnings)),
                Err(error) if error.class.is_retryable() && began.elapsed() < PATIENCE => error,
                Err(error) => return Err(error.into()),
            };
            if told != error.message && global.log_level() >= LogLevel::Warn {
                screen.print(&printable(&format!("Trying again for up to 15 minutes: {}", error.message)));
                told.clone_from(&error.message);
            }
            tokio::time::timeout(PAUSE, cancel.cancelled()).await.ok();
        }
        Err(interrupted().into())
    }

    fn request(&self, is_preview: bool) -> Result<Request, Diagnostic> {
        let order = Order {
            // Two clients that show a run differently still ask for the same run.
            output: self.order.output.filter(|_| self.order.conduct.plan_only),
            secret_provider: self.open.secret_provider.clone(),
            ..self.order.clone()
        };
        let environment = Environment::from_process();
        let names = environment.names().filter(|name| is_run_variable(name));
        Ok(Request {
            nonce: Client::nonce()?,
            run_id: self.run_id.clone(),
            is_preview: is_preview || order.is_diff() || order.conduct.plan_only,
            order: without_defaults(serde_json::json!(order)),
            variables: names
                .filter_map(|name| Some((name.to_owned(), environment.text(name)?.to_owned())))
                .collect(),
        })
    }
}

/// An older agent refuses a flag that it does not know, so only those that were given are sent.
fn without_defaults(order: serde_json::Value) -> serde_json::Value {
    fn strip(mut given: serde_json::Value, usual: &serde_json::Value) -> serde_json::Value {
        if let (Some(fields), Some(usual)) = (given.as_object_mut(), usual.as_object()) {
            fields.retain(|name, value| usual.get(name) != Some(value));
            fields
                .iter_mut()
                .for_each(|(name, value)| *value = strip(value.take(), usual.get(name).unwrap_or_default()));
        }
        given
    }
    strip(order, &serde_json::json!(Order::default()))
}

fn interrupted() -> Diagnostic {
    Diagnostic::coded(ErrorCode::Interrupted, "it was interrupted before the agent had accepted the request")
        .with_class(ErrorClass::Interrupted)
}
