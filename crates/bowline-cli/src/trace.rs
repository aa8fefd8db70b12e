//! `--log-level trace`: a line on standard error for each request to a cluster or a source.
//!
//! The lines go through a queue, so that no request waits for their reader.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use bowline_core::text::count;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use crate::output;

/// Beyond this many lines that wait for the reader, new ones are only counted.
const MAX_WAITING: usize = 50_000;
/// How long the end of the process waits for the reader.
const LAST_LINES: Duration = Duration::from_secs(2);

static QUEUE: OnceLock<SyncSender<Message>> = OnceLock::new();
static DROPPED: AtomicUsize = AtomicUsize::new(0);

enum Message {
    Line(String),
    /// The sender is dropped once all earlier lines are written.
    End(mpsc::Sender<()>),
}

/// Installs the subscriber. Other crates' events are left out, since they may quote headers and bodies.
pub fn start() {
    let (queue, lines) = mpsc::sync_channel(MAX_WAITING);
    QUEUE.get_or_init(|| queue);
    std::thread::spawn(move || print(&lines));
    let subscriber = tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(|| LineWriter))
        .with(Targets::new().with_target("bowline", Level::TRACE));
    tracing::subscriber::set_global_default(subscriber).ok();
}

pub fn is_on() -> bool {
    QUEUE.get().is_some()
}

/// Waits for the lines that are not written yet.
pub fn finish() {
    let (done, ended) = mpsc::channel();
    if QUEUE.get().is_some_and(|queue| queue.try_send(Message::End(done)).is_ok()) {
        ended.recv_timeout(LAST_LINES).ok();
    }
}

fn print(messages: &Receiver<Message>) {
    for message in messages {
        let dropped = DROPPED.swap(0, Ordering::Relaxed);
        if dropped > 0 {
            output::note(&format!(
                "Left out {} of the trace, which was read too slowly.",
                count(dropped, "line")
            ));
        }
        match message {
            Message::Line(line) => output::note(&output::printable(line.trim_end())),
            Message::End(done) => drop(done),
        }
    }
}

/// The subscriber writes each event whole, in one call.
struct LineWriter;

impl io::Write for LineWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let line = Message::Line(String::from_utf8_lossy(bytes).into_owned());
        if QUEUE.get().is_some_and(|queue| queue.try_send(line).is_err()) {
            DROPPED.fetch_add(1, Ordering::Relaxed);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
