//! Writing one run.

use bowline_core::Diagnostic;
use bowline_core::event::{Event, EventKind, ObjectChange, Phase};
use serde_json::Value;

use crate::chain::{Chain, Link, Row};
use crate::error::{Doing, Fault};
use crate::folder::Presence;
use crate::{Journal, RunRecord, Summary};

/// Events wait in memory until [`Writer::commit`]. Whenever the process dies, what is stored verifies.
pub struct Writer {
    journal: Journal,
    number: i64,
    chain: Chain,
    summary: Summary,
    waiting: Vec<Link>,
    _presence: Presence,
}

impl Writer {
    pub fn begin(journal: Journal, record: &RunRecord) -> Result<Self, Diagnostic> {
        let summary = Summary::new(record);
        let (number, chain, presence) = Doing::Write.on(&journal.path, || {
            let (transaction, text) = (journal.writing()?, serde_json::to_string(record)?);
            let (number, chain) =
                (journal.add_run(&record.run_id, &text)?, Chain::new(&record.run_id, &text));
            journal.add_events(&row(number, &chain, &summary)?, &[])?;
            let presence = Presence::announce(&journal.path, number)?;
            transaction.commit()?;
            Ok((number, chain, presence))
        })?;
        Ok(Self { journal, number, chain, summary, waiting: Vec::new(), _presence: presence })
    }

    /// Says whether the event is one to commit before the run goes on: it announces a change or the end,
    /// or a rollback has to know of it.
    pub fn append(&mut self, event: &Event) -> Result<bool, Diagnostic> {
        // A script may print anything, and without end.
        if matches!(event.kind, EventKind::HookOutput { .. }) {
            return Ok(false);
        }
        let (seq, body) = (event.seq.cast_signed(), Doing::Write.on(&self.journal.path, || body_of(event))?);
        self.waiting.push(Link { digest: self.chain.extend(seq, &body).to_string(), seq, body });
        self.summary.record(event);
        Ok(matches!(
            event.kind,
            EventKind::RunStarted { .. }
                | EventKind::RevisionStarted { .. }
                | EventKind::PhaseStarted { phase: Phase::Crds | Phase::Repair | Phase::Uninstall, .. }
                | EventKind::ObjectChanged { change: ObjectChange::Moved, .. }
                | EventKind::HookStarted { .. }
                | EventKind::RunInterrupted { .. }
                | EventKind::RunFinished { .. }
        ))
    }

    /// After a failure the events still wait, so that a later commit leaves no gap.
    pub fn commit(&mut self) -> Result<(), Diagnostic> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        Doing::Write.on(&self.journal.path, || {
            let transaction = self.journal.writing()?;
            self.journal.add_events(&row(self.number, &self.chain, &self.summary)?, &self.waiting)?;
            Ok(transaction.commit()?)
        })?;
        self.waiting.clear();
        Ok(())
    }
}

fn row(number: i64, chain: &Chain, summary: &Summary) -> Result<Row, Fault> {
    let text = serde_json::to_string(&summary.entry)?;
    Ok(Row {
        number,
        id: summary.entry.run_id.clone(),
        last_digest: chain.last().to_string(),
        digest: chain.run_digest(&text).to_string(),
        summary: text,
    })
}

/// The line that an error quotes from a file is left out: it may hold a `set` value or a hook's header.
fn body_of(event: &Event) -> Result<String, Fault> {
    let body = serde_json::to_string(event)?;
    if !body.contains(r#""excerpt":"#) {
        return Ok(body);
    }
    let mut fields: Value = serde_json::from_str(&body)?;
    for path in ["/error/location", "/warning/location"] {
        if let Some(Value::Object(location)) = fields.pointer_mut(path) {
            location.remove("excerpt");
        }
    }
    Ok(fields.to_string())
}
