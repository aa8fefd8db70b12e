//! Writing a run's events to the journal, on a thread of its own, and stopping the run if they cannot be written.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bowline_core::Diagnostic;
use bowline_core::event::{Event, EventKind};
use bowline_journal::{Journal, RunRecord, Writer};
use jiff::Timestamp;
use tokio::sync::oneshot;

use super::RunRecording;
use crate::context::queue::{Inbox, Message, Queue};
use crate::context::{Context, bug};

/// How long an event that announces no change may wait, and so how far a reader or a kill can be behind.
const COMMIT_INTERVAL: Duration = Duration::from_millis(200);

/// A handle on the thread that journals a run, up to the event that ends the run.
pub(crate) struct JournalWriter {
    last_commit: oneshot::Receiver<Result<(), Diagnostic>>,
}

struct Worker {
    context: Weak<Context>,
    writer: Writer,
    /// When the oldest event that is not committed came.
    waiting_since: Option<Instant>,
    /// Whether such an event announces a change, which is then held back by [`Context::before_write`].
    is_due: bool,
    /// From then on, only the end of the run is reason to try again.
    has_failed: bool,
}

impl JournalWriter {
    /// Adds the run to the journal, and has it hear the context's events.
    pub(crate) async fn start(context: &Arc<Context>, recording: &RunRecording) -> Result<Self, Diagnostic> {
        let record = RunRecord { created_at: Timestamp::now(), ..recording.record.clone() };
        let folder = recording.folder.clone();
        let begin = move || Writer::begin(Journal::create(&folder)?, &record);
        let writer = tokio::task::spawn_blocking(begin).await.map_err(bug)??;
        let worker = Worker {
            context: Arc::downgrade(context),
            writer,
            waiting_since: None,
            is_due: false,
            has_failed: false,
        };
        let (report, last_commit) = oneshot::channel();
        let queue = Queue::spawn("journal", move |inbox| drop(report.send(worker.serve(&inbox))))?;
        context.events.attach_journal(queue);
        Ok(Self { last_commit })
    }

    /// For after the last event. If there is room again, the record is whole even after a failure.
    pub(crate) async fn finish(self) -> Result<(), Diagnostic> {
        self.last_commit.await.unwrap_or(Ok(()))
    }
}

impl Worker {
    fn serve(mut self, inbox: &Inbox) -> Result<(), Diagnostic> {
        let mut flushes: Vec<oneshot::Sender<()>> = Vec::new();
        loop {
            let message = match self.waiting_since {
                // What has piled up goes into the same commit, so that many nodes share one.
                Some(_) if self.is_due => inbox.next_within(Duration::ZERO),
                Some(since) if since.elapsed() >= COMMIT_INTERVAL => None,
                Some(since) => inbox.next_within(COMMIT_INTERVAL.saturating_sub(since.elapsed())),
                None => inbox.next(),
            };
            match message {
                Some(Message::Event(event)) => {
                    self.append(&event);
                    if matches!(event.kind, EventKind::RunFinished { .. }) {
                        return self.writer.commit();
                    }
                }
                Some(Message::Flush(done)) => flushes.push(done),
                None if self.waiting_since.is_some() => self.commit(),
                None => return self.writer.commit(),
            }
            if !self.is_due {
                for done in flushes.drain(..) {
                    done.send(()).ok();
                }
            }
        }
    }

    fn append(&mut self, event: &Event) {
        self.waiting_since.get_or_insert_with(Instant::now);
        match self.writer.append(event) {
            Ok(is_due) => self.is_due |= is_due,
            Err(error) => self.fail(error),
        }
    }

    fn commit(&mut self) {
        self.waiting_since = None;
        self.is_due = false;
        if !self.has_failed
            && let Err(error) = self.writer.commit()
        {
            self.fail(error);
        }
    }

    /// The run is aborted before any flush is answered, and so before the change that an event announces.
    fn fail(&mut self, error: Diagnostic) {
        self.has_failed = true;
        if let Some(context) = self.context.upgrade() {
            context.abort(error);
        }
    }
}
