//! The process that an agent starts for one request. It reads its assignment from standard input, and writes what a
//! console would be told to standard output.

use std::sync::Arc;
use std::time::Duration;

use bowline::diff::Diff;
use bowline::stack::Cancel;
use bowline::unstable::{OpenOptions, limits, open};
use bowline::{Diagnostic, Error, ErrorClass, ErrorCode};
use bowline_remote::protocol::{Assignment, Control, Ending, Message, Question, line};
use bowline_seal::{Bundle, Sealed};
use bowline_stack::{Flags, Output};
use tokio::sync::mpsc;

use super::order::Order;
use super::sandbox::Reach;
use crate::args::ClusterArgs;
use crate::console::Screen;
use crate::exit::Exit;
use crate::output;
use crate::signals::Signals;

/// The run holds the stack's lock while it asks, and its client may be gone.
const ANSWER_TIME: Duration = Duration::from_mins(10);

/// Each is why the run may not go on, or nothing if it may.
type Answers = mpsc::UnboundedReceiver<Option<Box<Diagnostic>>>;

pub async fn work() -> Result<(), Error> {
    let first = std::io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    let assignment: Assignment = serde_json::from_str(&first).map_err(|error| {
        Diagnostic::coded(ErrorCode::Usage, "only an agent starts this command").with_cause(error)
    })?;
    let signals = Signals::listen(Screen::plain())?;
    let answers = obey(signals.cancel.clone());
    let ending = carry_out(assignment, &signals.cancel, answers).await.unwrap_or_else(|error| {
        Ending::Refused { errors: error.problems().to_vec(), warnings: error.warnings().to_vec() }
    });
    tell(&Message::End(ending));
    Ok(())
}

/// A run that has lost its agent ends as if it had been killed with it, and the same request heals both alike.
fn obey(cancel: Cancel) -> Answers {
    let (answer, answers) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        for line in std::io::stdin().lines().map_while(Result::ok) {
            match serde_json::from_str(&line) {
                Ok(Control::Answer(refusal)) => drop(answer.send(refusal)),
                Ok(Control::Stop) | Err(_) => cancel.cancel(),
            }
        }
        cancel.kill();
        std::process::exit(Exit::Interrupted as i32);
    });
    answers
}

fn tell(message: &Message<Diff>) {
    output::data(&line(message)).ok();
}

async fn carry_out(assignment: Assignment, cancel: &Cancel, answers: Answers) -> Result<Ending<Diff>, Error> {
    let Assignment { bundle, signing, scratch, journal, run_id, order, kubeconfig, context, secret_config } =
        assignment;
    let order: Order = serde_json::from_value(order).map_err(|error| {
        Diagnostic::coded(ErrorCode::NotAllowed, "the request has a flag that the agent does not take")
            .with_cause(error)
            .with_hint("if the client is newer than the agent, upgrade the agent")
    })?;
    let limits = limits()?;
    let options = OpenOptions {
        config: Some(scratch),
        flags: order.add_to(Flags::default()),
        secret_config: Some(secret_config),
        secret_provider: order.secret_provider.clone(),
        sealed: Some(Arc::new(Sealed::from_bundle(&Bundle::read(&bundle, &limits)?, &limits)?)),
        state_dir: Some(journal),
        ..OpenOptions::default()
    };
    // `claim` checks again, but only once the clusters have been reached.
    let is_flagged_preview = order.dry_run == Some(true) || order.diff == Some(true);
    if !order.is_diff() && !order.conduct.plan_only && !is_flagged_preview {
        signing.check()?;
    }
    let operation = order.operation().run_id(run_id);
    let (stack, settings) = open(options, &operation)?;
    let is_preview = order.is_diff() || order.conduct.is_preview(&settings);
    tell(&Message::Opened { wants_json: settings.output == Output::Json, is_preview });

    let cluster = ClusterArgs { kubeconfig, context, sandbox: false };
    let stack = Reach::new(&cluster, |_| {})?.direct(stack).cancelled_by(cancel);
    let stack = stack.observe(|event| tell(&Message::Event(Box::new(event.clone()))));
    if order.is_diff() {
        return order.compare(&stack).await.map(Ending::Diff);
    }
    let approve = async |question| {
        if let Some(question) = question {
            ask(question, cancel, answers).await?;
        }
        signing.claim()
    };
    order.conduct.carry_out(stack.prepare(operation).await?, &settings, approve).await
}

async fn ask(question: Question<Diff>, cancel: &Cancel, mut answers: Answers) -> Result<(), Diagnostic> {
    tell(&Message::Question(question));
    tokio::select! {
        Some(refusal) = answers.recv() => refusal.map_or(Ok(()), |refusal| Err(*refusal)),
        () = cancel.cancelled() => {
            Err(Diagnostic::coded(ErrorCode::Interrupted, "the run was interrupted").with_class(ErrorClass::Interrupted))
        }
        () = tokio::time::sleep(ANSWER_TIME) => {
            Err(Diagnostic::coded(ErrorCode::NotConfirmed, "the run's question got no answer within 10 minutes"))
        }
    }
}
