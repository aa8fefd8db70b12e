//! What a client, an agent and its workers say to each other.
//!
//! `D` stands for a diff. Only the command line knows that type, and the agent passes it on unread.

use std::collections::BTreeMap;
use std::path::PathBuf;

use bowline_core::event::{Event, RunStatus};
use bowline_core::{Diagnostic, ErrorCode};
use bowline_journal::{Journal, RunEntry};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agent::Signing;

/// What an agent tells a client that it knows.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct About {
    pub version: String,
    /// The name under which it records this client's runs.
    pub client: String,
    pub upload_bytes: u64,
}

/// What to do with a bundle.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Request {
    /// The same when a client repeats a request whose answer it has lost.
    pub nonce: String,
    pub run_id: Option<String>,
    /// Whether it only looks, so that its last answer is never good enough.
    pub is_preview: bool,
    /// The command and its flags, for the worker to read.
    pub order: Value,
    /// The client's variables for output, previews, locks and confirmation.
    pub variables: BTreeMap<String, String>,
}

/// A request that an agent has accepted.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ticket {
    pub stack: String,
    /// It counts up within the stack.
    pub number: u64,
    pub run_id: String,
    pub state: State,
    /// Whether another client had already sent it.
    pub is_joined: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Running,
    /// It waits for the answer to a question.
    Asking,
    Ended,
}

/// Which runs a reader means. What is left out does not narrow.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Search {
    pub stack: Option<String>,
    pub profile: Option<String>,
    pub run_id: Option<String>,
    pub limit: Option<usize>,
}

impl Search {
    /// The one run of a stack.
    pub fn for_run(stack: &str, run_id: &str) -> Self {
        Self { stack: Some(stack.to_owned()), run_id: Some(run_id.to_owned()), ..Self::default() }
    }

    pub(crate) fn fits(&self, profile: Option<&String>, run_id: &str) -> bool {
        self.profile.as_ref().is_none_or(|wanted| profile == Some(wanted))
            && self.run_id.as_ref().is_none_or(|wanted| wanted == run_id)
    }

    /// The runs that fit, newest first.
    pub fn in_journal(&self, journal: &Journal) -> Result<Vec<RunEntry>, Diagnostic> {
        let limit = self.limit.unwrap_or(usize::MAX);
        let is_narrowed = self.stack.is_some() || self.profile.is_some() || self.run_id.is_some();
        let fits = |run: &RunEntry| {
            self.stack.as_ref().is_none_or(|stack| *stack == run.stack_name)
                && self.fits(run.profile.as_ref(), &run.run_id)
        };
        let runs = journal.runs(if is_narrowed { usize::MAX } else { limit })?;
        Ok(runs.into_iter().filter(fits).take(limit).collect())
    }

    /// The error for finding none. `place` is a phrase such as "the agent".
    pub fn not_found(&self, place: &str) -> Diagnostic {
        let part = |words: &str, name: &Option<String>| {
            name.as_ref().map(|name| format!("{words} `{name}`")).unwrap_or_default()
        };
        let which = part("", &self.run_id)
            + &part(" of the stack", &self.stack)
            + &part(" with the profile", &self.profile);
        Diagnostic::coded(ErrorCode::RunNotFound, format!("{place} has no run{which}"))
            .with_hint("`bowline runs` lists the runs; one that was refused is not recorded")
    }
}

/// One line of a request's log.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Message<D> {
    /// The stack files are read, and this is how they and the flags want the run shown.
    Opened {
        wants_json: bool,
        is_preview: bool,
    },
    Event(Box<Event>),
    Question(Question<D>),
    /// Always the last.
    End(Ending<D>),
}

/// What a run has to ask before its first write.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Question<D> {
    /// Whether to go on with a deletion that is large, or loses data.
    Deletion { summary: String, lines: Vec<String> },
    /// Whether to apply this.
    Review(D),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ending<D> {
    /// It began, and its events have told all.
    Ran(RunStatus),
    /// The plan as it is to be printed.
    Plan(String),
    Diff(D),
    Refused {
        errors: Vec<Diagnostic>,
        warnings: Vec<Diagnostic>,
    },
    /// Its process ended with no word, alone or with the agent.
    Lost,
}

/// The first line of a worker's input.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    /// It has been verified.
    pub bundle: PathBuf,
    pub signing: Signing,
    /// Empty, and removed afterwards.
    pub scratch: PathBuf,
    pub journal: PathBuf,
    pub run_id: String,
    pub order: Value,
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub secret_config: PathBuf,
}

/// Each further line. When the input ends, the agent is gone.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Control {
    /// As Ctrl-C.
    Stop,
    /// Why the run may not go on, or nothing if it may.
    Answer(Option<Box<Diagnostic>>),
}

/// The body of every response with a status of 400 or more.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Problem {
    pub error: Diagnostic,
}

/// A line of JSON. No type here can fail to serialise.
pub fn line(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default() + "\n"
}
