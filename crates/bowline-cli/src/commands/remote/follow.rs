//! Showing the messages of a request, and passing Ctrl-C and answers back to the agent.

use bowline::diff::Diff;
use bowline::event::{Event, EventKind};
use bowline::stack::Cancel;
use bowline::{Diagnostic, Error};
use bowline_remote::Client;
use bowline_remote::protocol::{Ending, Message, Question, State, Ticket};
use bowline_stack::Output;

use crate::args::{LogLevel, View};
use crate::commands::confirm;
use crate::commands::order::Order;
use crate::console::{Console, Screen, Style, warning_report};
use crate::output::printable;

pub struct Follower<'a> {
    agent: &'a Client,
    order: &'a Order,
    level: LogLevel,
    view: View,
    screen: &'a Screen,
    cancel: &'a Cancel,
    /// From when the agent has read the stack's files. A diff has none.
    console: Option<Console>,
    format: Output,
    is_preview: bool,
    /// Whether the events have said that the run started, or that it was refused.
    is_decided: bool,
}

impl<'a> Follower<'a> {
    pub fn new(
        agent: &'a Client,
        order: &'a Order,
        level: LogLevel,
        view: View,
        screen: &'a Screen,
        cancel: &'a Cancel,
    ) -> Self {
        let format = order.output.map_or(Output::Table, Into::into);
        let is_preview = order.is_diff() || order.conduct.plan_only;
        Self {
            agent,
            order,
            level,
            view,
            screen,
            cancel,
            console: None,
            format,
            is_preview,
            is_decided: false,
        }
    }

    /// `told` are the warnings that have been printed already.
    pub async fn follow(
        &mut self,
        ticket: &Ticket,
        told: &[Diagnostic],
        observer: &dyn Fn(&Event),
    ) -> Result<Ending<Diff>, Error> {
        if ticket.is_joined {
            let run = printable(&ticket.run_id);
            self.screen.print(&match ticket.state {
                State::Ended => format!(
                    "The agent has already carried out this request, as run {run}. What follows is a replay."
                ),
                _ => format!("The agent is already carrying out this request, as run {run}."),
            });
        }
        self.screen.say_busy("The agent is checking the stack");
        let stopping = tokio::spawn(stop_when_cancelled(
            self.agent.clone(),
            ticket.clone(),
            self.cancel.clone(),
            self.screen.clone(),
        ));
        let ending = self.read(ticket, told, observer).await;
        stopping.abort();
        match ending.map_err(|error| lost_contact(error, ticket))? {
            Ending::Refused { errors, warnings } => {
                warnings
                    .iter()
                    .filter(|warning| !is_among(told, warning))
                    .for_each(|warning| self.screen.print(&warning_report(None, warning)));
                Err(errors.into())
            }
            ending => Ok(ending),
        }
    }

    /// Whether a reader of JSON events has yet to hear that there is no run.
    pub fn owes_json_refusal(&self) -> bool {
        self.is_json() && !self.is_decided
    }

    /// Gives the format that the flags and the stack have come to.
    pub fn close(self) -> Output {
        self.console.into_iter().for_each(Console::close);
        self.screen.close();
        self.format
    }

    fn is_json(&self) -> bool {
        self.format == Output::Json && !self.is_preview
    }

    async fn read(
        &mut self,
        ticket: &Ticket,
        told: &[Diagnostic],
        observer: &dyn Fn(&Event),
    ) -> Result<Ending<Diff>, Diagnostic> {
        let mut messages = self.agent.messages(ticket, true);
        while let Some(message) = messages.next().await? {
            match message {
                Message::Opened { wants_json, is_preview } => self.open_console(wants_json, is_preview),
                Message::Event(event) => {
                    observer(&event);
                    self.show(&event, told);
                }
                Message::Question(question) => self.answer(ticket, question).await?,
                Message::End(ending) => return Ok(ending),
            }
        }
        Ok(Ending::Lost)
    }

    fn open_console(&mut self, wants_json: bool, is_preview: bool) {
        if wants_json && self.order.output.is_none() {
            self.format = Output::Json;
        }
        self.is_preview = is_preview;
        if self.is_json() {
            self.screen.close();
        }
        let style = if self.is_json() { Style::Json } else { Style::Text(self.view) };
        self.console = (!self.order.is_diff()).then(|| Console::on(self.screen.clone(), self.level, style));
    }

    fn show(&mut self, event: &Event, told: &[Diagnostic]) {
        self.is_decided |= matches!(event.kind, EventKind::RunStarted { .. } | EventKind::RunRefused { .. });
        match (&event.kind, &self.console) {
            (EventKind::Warning { warning, .. }, _) if !self.is_json() && is_among(told, warning) => {}
            (_, Some(console)) => console.observer()(event),
            (EventKind::Warning { node, warning, .. }, None) if self.level >= LogLevel::Warn => {
                self.screen.print(&warning_report(node.as_ref(), warning));
            }
            _ => {}
        }
    }

    async fn answer(&self, ticket: &Ticket, question: Question<Diff>) -> Result<(), Diagnostic> {
        // In a replay it has had its answer.
        if self.agent.refresh(ticket).await?.state != State::Asking {
            return Ok(());
        }
        let refusal = confirm::put(question, self.format, self.screen, self.cancel).await.err();
        self.agent.answer(ticket, refusal).await
    }
}

/// The agent names the files of a bundle differently, so the places are not compared.
fn is_among(told: &[Diagnostic], warning: &Diagnostic) -> bool {
    told.iter().any(|earlier| earlier.message == warning.message)
}

async fn stop_when_cancelled(agent: Client, ticket: Ticket, cancel: Cancel, screen: Screen) {
    cancel.cancelled().await;
    let Err(error) = agent.stop(&ticket).await else { return };
    let error = error.context("the agent has not heard that it is to stop the run");
    screen.print(&warning_report(
        None,
        &error.with_hint("it is asked until it has; interrupt again to leave the run going"),
    ));
    while agent.stop(&ticket).await.is_err() {
        tokio::time::sleep(super::PAUSE).await;
    }
}

fn lost_contact(error: Diagnostic, ticket: &Ticket) -> Diagnostic {
    error
        .context(format!("cannot follow run {}, which may still be going", ticket.run_id))
        .with_hint("`bowline status --follow --remote-agent URL` joins it, and the same request finishes one that was cut short")
}
