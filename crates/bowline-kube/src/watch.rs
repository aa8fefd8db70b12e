//! Following a collection: list once, then watch, resuming after every break.

use std::time::Duration;

use bytes::{Buf, BytesMut};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use tokio::time::{Instant, sleep_until, timeout};

use crate::client::{Client, Request};
use crate::error::{ApiError, Fault};
use crate::resource::{Collection, escaped};
use crate::retry::backoff;
use crate::snapshot::Snapshot;
use crate::verbs::parse;

/// The server ends each watch after this long, so a longer silence means a dead connection.
const WATCH_SECONDS: u64 = 60;
const SILENCE: Duration = Duration::from_secs(WATCH_SECONDS + 15);
/// A watch that ends sooner than this, again and again, is being cut off on the way.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
const MAX_SHORT_WATCHES: u32 = 3;

/// One piece of news about a watched collection.
#[derive(Debug)]
pub enum Change {
    /// All that exists now. It comes first, and again whenever the server can no longer resume.
    Listed(Vec<Snapshot>),
    Put(Snapshot),
    Gone(Snapshot),
    /// A list or the watch failed, so changes may go unseen. The next call tries again, after a pause.
    Failed(ApiError),
    /// The watch works again, and what it missed follows.
    Resumed,
}

/// The changes of a collection, as a stream that never ends.
pub struct Watch {
    client: Client,
    collection: Collection,
    /// `None` when the next step is to list.
    resume_from: Option<String>,
    stream: Option<Lines>,
    breaks: u32,
    /// Whether the last news was a failure.
    has_failed: bool,
    not_before: Instant,
}

#[derive(Deserialize)]
struct Event {
    r#type: String,
    object: Snapshot,
}

impl Watch {
    pub fn new(client: Client, collection: Collection) -> Self {
        Self {
            client,
            collection,
            resume_from: None,
            stream: None,
            breaks: 0,
            has_failed: false,
            not_before: Instant::now(),
        }
    }

    /// The next change. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Change {
        loop {
            let change = match (&mut self.stream, self.resume_from.clone()) {
                (Some(stream), _) => {
                    let line = stream.next().await;
                    self.read_event(line.as_deref())
                }
                (None, Some(version)) => self.resume(&version).await,
                (None, None) => Some(self.list().await),
            };
            if let Some(change) = change {
                self.has_failed = matches!(change, Change::Failed(_));
                return change;
            }
        }
    }

    /// Whether the server has taken the watch, and has not ended it.
    pub(crate) fn is_open(&self) -> bool {
        self.stream.is_some()
    }

    async fn list(&mut self) -> Change {
        self.pause().await;
        match self.client.list(&self.collection).await {
            Ok(listing) => {
                self.resume_from = Some(listing.resource_version);
                Change::Listed(listing.items)
            }
            Err(error) => {
                self.note_break();
                Change::Failed(error)
            }
        }
    }

    async fn resume(&mut self, version: &str) -> Option<Change> {
        self.pause().await;
        let query = format!(
            "watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={}",
            escaped(version)
        );
        match self.client.open(&Request::get(self.collection.path(&query))).await {
            Ok(body) => {
                self.stream =
                    Some(Lines { body, buffer: BytesMut::new(), searched: 0, opened: Instant::now() });
                self.has_failed.then_some(Change::Resumed)
            }
            Err(fault) => {
                self.note_break();
                if !fault.is_transient() {
                    self.resume_from = None;
                }
                let Fault::Refused(status) = &fault else { return Some(self.failure(fault)) };
                if let Some(pause) = status.retry_after {
                    self.not_before = self.not_before.max(Instant::now() + pause);
                }
                (status.code != 410).then(|| self.failure(fault))
            }
        }
    }

    fn failure(&self, fault: Fault) -> Change {
        Change::Failed(ApiError::new(format!("watch {}", self.collection), fault))
    }

    fn read_event(&mut self, line: Option<&[u8]>) -> Option<Change> {
        match line.map(parse::<Event>) {
            Some(Ok(Event { r#type, object })) if r#type != "ERROR" => {
                self.breaks = 0;
                self.resume_from = Some(object.resource_version().to_owned());
                match r#type.as_str() {
                    "ADDED" | "MODIFIED" => Some(Change::Put(object)),
                    "DELETED" => Some(Change::Gone(object)),
                    _ => None,
                }
            }
            ended => {
                // After an error, most often that the version is too old, only a new list is safe.
                self.resume_from.take_if(|_| ended.is_some());
                let was_short = self.stream.take().is_some_and(|it| it.opened.elapsed() < SHORTEST_WATCH);
                self.note_break();
                let is_cut_off = was_short && self.breaks >= MAX_SHORT_WATCHES;
                is_cut_off.then(|| self.failure(Fault::Transport("it keeps ending at once".to_owned())))
            }
        }
    }

    fn note_break(&mut self) {
        self.not_before =
            Instant::now() + if self.breaks == 0 { Duration::ZERO } else { backoff(self.breaks) };
        self.breaks = self.breaks.saturating_add(1);
    }

    async fn pause(&mut self) {
        if self.not_before > Instant::now() {
            sleep_until(self.not_before).await;
        }
    }
}

struct Lines {
    body: Body,
    buffer: BytesMut,
    /// How much of the buffer is known to hold no line end.
    searched: usize,
    opened: Instant,
}

impl Lines {
    /// `None` once the stream has ended, for whatever reason.
    async fn next(&mut self) -> Option<BytesMut> {
        loop {
            if let Some(offset) = memchr::memchr(b'\n', &self.buffer[self.searched..]) {
                let line = self.buffer.split_to(std::mem::take(&mut self.searched) + offset);
                self.buffer.advance(1);
                return Some(line);
            }
            self.searched = self.buffer.len();
            let frame = timeout(SILENCE, self.body.frame()).await.ok()??.ok()?;
            self.buffer.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        }
    }
}
