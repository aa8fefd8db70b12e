//! Feeding a run's events to the journal, and stopping the run if they cannot be written.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bowline_core::Diagnostic;
use bowline_core::event::Event;
use bowline_core::sync::locked;
use bowline_journal::{Journal, RunRecord, Writer};
use jiff::Timestamp;

use super::RunRecording;
use crate::context::Context;

/// How long an event that announces no change may wait, and so how far a reader or a kill can be behind.
const COMMIT_INTERVAL: Duration = Duration::from_millis(200);

/// Records until it is dropped.
pub(crate) struct Recorder {
    context: Arc<Context>,
    state: Mutex<State>,
}

struct State {
    writer: Writer,
    /// From then on, only [`Recorder::close`] tries to commit.
    has_failed: bool,
}

impl Recorder {
    pub(crate) fn begin(context: &Arc<Context>, recording: &RunRecording) -> Result<Arc<Self>, Diagnostic> {
        let record = RunRecord { created_at: Timestamp::now(), ..recording.record.clone() };
        let writer = Writer::begin(Journal::create(&recording.folder)?, &record)?;
        let recorder = Arc::new(Self {
            context: context.clone(),
            state: Mutex::new(State { writer, has_failed: false }),
        });
        let (listener, ticker) = (Arc::downgrade(&recorder), Arc::downgrade(&recorder));
        context.events.observe_with_earlier_warnings(Box::new(move |event| {
            listener.upgrade().iter().for_each(|recorder| recorder.write(Some(event)));
        }));
        tokio::spawn(async move {
            while ticker.upgrade().map(|recorder| recorder.commit()).is_some() {
                tokio::time::sleep(COMMIT_INTERVAL).await;
            }
        });
        Ok(recorder)
    }

    pub(crate) fn commit(&self) {
        self.write(None);
    }

    /// After the last event. If there is room again, the record is whole even after a failure.
    pub(crate) fn close(self: Arc<Self>) -> Result<(), Diagnostic> {
        locked(&self.state).writer.commit()
    }

    /// The run is aborted before this returns, and so before the change that the event announces.
    fn write(&self, event: Option<&Event>) {
        let state = &mut *locked(&self.state);
        let is_due = event.map_or(Ok(true), |event| state.writer.append(event));
        let written = is_due
            .and_then(|is_due| if is_due && !state.has_failed { state.writer.commit() } else { Ok(()) });
        if let Err(error) = written {
            state.has_failed = true;
            self.context.abort(error);
        }
    }
}
