//! Where runs are recorded: the stack's own journal, or an agent's.

use std::sync::Arc;
use std::time::Duration;

use bowline::event::Event;
use bowline::unstable::OpenOptions;
use bowline::{Diagnostic, ErrorCode};
use bowline_journal::{RawRun, RunEntry, StoredRun};
use bowline_remote::Client;
use bowline_remote::protocol::{Message, Search, State, Ticket};
use serde::de::IgnoredAny;
use tokio::time::sleep;

use crate::args::GlobalArgs;

const FOLLOW_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub enum Records {
    Local(Arc<OpenOptions>),
    Remote(Client),
}

/// A run, and the way to its further events.
pub struct Found {
    pub run: StoredRun,
    /// An agent's log has the output of hooks too, and needs no polling.
    log: Option<Ticket>,
}

impl Records {
    pub fn local(global: &GlobalArgs) -> Self {
        Self::Local(Arc::new(OpenOptions { config: global.config.clone(), ..OpenOptions::default() }))
    }

    /// Newest first.
    pub async fn list(&self, search: &Search) -> Result<Vec<RunEntry>, Diagnostic> {
        match self {
            Self::Local(options) => search.in_journal(&options.journal()?),
            Self::Remote(agent) => agent.runs(search).await,
        }
    }

    /// The newest that fits.
    pub async fn raw(&self, search: &Search) -> Result<RawRun, Diagnostic> {
        let journal = match self {
            Self::Local(options) => options.journal()?,
            Self::Remote(agent) => return agent.run(search).await,
        };
        // An id names one run, and this way a damaged row of another is no obstacle.
        if search.run_id.is_some() || (search.stack.is_none() && search.profile.is_none()) {
            return journal.raw(search.run_id.as_deref());
        }
        let latest = search.in_journal(&journal)?.into_iter().next();
        journal.raw(Some(&latest.ok_or_else(|| search.not_found("the journal"))?.run_id))
    }

    /// With `follow`, waits for a run whose checks an agent is still making.
    pub async fn find(&self, search: &Search, follow: bool) -> Result<Found, Diagnostic> {
        let mut has_ended = false;
        while let Self::Remote(agent) = self
            && let Some(ticket) = agent.find(search).await?
        {
            match agent.run(&Search::for_run(&ticket.stack, &ticket.run_id)).await {
                Ok(raw) => return Ok(Found { run: raw.read()?, log: Some(ticket) }),
                Err(error) if error.code != ErrorCode::RunNotFound => return Err(error),
                Err(_) if !follow || has_ended => break,
                Err(_) => sleep(FOLLOW_INTERVAL).await,
            }
            has_ended = ticket.state == State::Ended;
        }
        Ok(Found { run: self.raw(search).await?.read()?, log: None })
    }

    /// Shows the run's events after `seq`. With `follow`, goes on for as long as the run's process lives.
    pub async fn replay(
        &self,
        Found { run, log }: &Found,
        seq: u64,
        follow: bool,
        mut show: impl FnMut(&Event) -> Result<(), Diagnostic>,
    ) -> Result<(), Diagnostic> {
        if let (Self::Remote(agent), Some(ticket)) = (self, log) {
            let mut messages = agent.messages(ticket, follow);
            loop {
                match messages.next::<IgnoredAny>().await? {
                    Some(Message::Event(event)) if event.seq > seq => show(&event)?,
                    Some(Message::End(_)) | None => return Ok(()),
                    Some(_) => {}
                }
            }
        }
        run.events.iter().filter(|event| event.seq > seq).try_for_each(&mut show)?;
        let (mut seen, mut is_alive) = (run.events.last().map_or(0, |event| event.seq), follow);
        while is_alive {
            let events;
            (events, is_alive) = self.events_after(run, seen).await?;
            events.iter().try_for_each(&mut show)?;
            seen = events.last().map_or(seen, |event| event.seq);
            if is_alive {
                sleep(FOLLOW_INTERVAL).await;
            }
        }
        Ok(())
    }

    /// The run as it stands now.
    pub async fn reload(&self, run: &StoredRun) -> Result<StoredRun, Diagnostic> {
        self.raw(&Search::for_run(&run.record.stack_name, run.id())).await?.read()
    }

    /// Also says whether more may come.
    async fn events_after(&self, run: &StoredRun, seq: u64) -> Result<(Vec<Event>, bool), Diagnostic> {
        if let Self::Local(options) = self {
            return options.journal()?.events_after(run.id(), seq);
        }
        let mut now = self.reload(run).await?;
        now.events.retain(|event| event.seq > seq);
        Ok((now.events, now.summary.entry.status == bowline_journal::Status::Running))
    }
}
