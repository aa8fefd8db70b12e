//! A server for one run: its audit page kept current, and its events as a stream that a reader can resume.
//!
//! It has a thread of its own, and the run only ever appends to a list, so no reader can slow the run.

mod routes;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bowline_core::event::{Event, EventKind};
use bowline_core::{Diagnostic, ErrorCode};
use bowline_journal::{Audit, AuditOptions, RawRun, html};
use futures::future::BoxFuture;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::time::{sleep, timeout};

use crate::protocol::Search;
use crate::{Result, http, token};

const MOST_LISTENERS: u32 = 200;
/// The page is drawn no more often than this, and for a large run takes no more than a tenth of a core.
const PAGE_INTERVAL: Duration = Duration::from_millis(400);
/// How long the end of a command waits for readers that are behind.
const LAST_WORDS: Duration = Duration::from_secs(2);
/// For the last bytes to get from a stream's task to its socket.
const FLUSH: Duration = Duration::from_millis(100);

/// Reads a run from its journal.
pub type Loader = Box<dyn Fn(Search) -> BoxFuture<'static, Result<RawRun>> + Send + Sync>;

/// A server that is listening. It stops when this is dropped.
pub struct Live {
    shared: Arc<Shared>,
    addresses: Vec<SocketAddr>,
    close: oneshot::Sender<oneshot::Sender<()>>,
}

struct Shared {
    token: String,
    feed: watch::Sender<Feed>,
    page: watch::Sender<Page>,
    load: Loader,
    listeners: Arc<Semaphore>,
}

/// All that the run has said.
#[derive(Default)]
struct Feed {
    /// Each `seq` with its JSON, in order.
    events: Vec<(u64, Arc<str>)>,
    /// Once it has started.
    run: Option<Search>,
    refusal: Vec<Diagnostic>,
    has_ended: bool,
}

#[derive(Clone, Default, PartialEq)]
struct Page {
    /// Empty while nobody looks.
    main: Arc<str>,
    is_final: bool,
}

impl Live {
    pub fn start(addresses: &[SocketAddr], load: Loader) -> Result<Self> {
        let no_thread =
            |error| Diagnostic::coded(ErrorCode::System, "cannot start a thread").with_cause(error);
        let shared = Arc::new(Shared {
            token: token::random()?,
            feed: watch::Sender::default(),
            page: watch::Sender::default(),
            load,
            listeners: Arc::new(Semaphore::new(MOST_LISTENERS as usize)),
        });
        let bound = addresses.iter().map(|address| http::bind(*address)).collect::<Result<Vec<_>>>()?;
        let addresses = bound.iter().map(|(_, address)| *address).collect();
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(no_thread)?;
        let (close, closing) = oneshot::channel();
        let work = serve(shared.clone(), bound, closing);
        std::thread::Builder::new()
            .name("live".to_owned())
            .spawn(move || runtime.block_on(work))
            .map_err(no_thread)?;
        Ok(Self { shared, addresses, close })
    }

    /// As they were bound, so with the ports that the system chose.
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    pub fn token(&self) -> &str {
        &self.shared.token
    }

    pub fn observer(&self) -> impl Fn(&Event) + Send + Sync + use<> {
        let shared = self.shared.clone();
        move |event| shared.feed.send_modify(|feed| feed.add(event))
    }

    /// Says that no event will follow. The page and the events are still served.
    pub fn end(&self) {
        self.shared.feed.send_modify(|feed| feed.has_ended = true);
    }

    /// Ends it, gives its readers a moment to get the rest, and stops.
    pub async fn close(self) {
        self.end();
        let (done, closed) = oneshot::channel();
        if self.close.send(done).is_ok() {
            closed.await.ok();
        }
    }
}

impl Feed {
    fn add(&mut self, event: &Event) {
        match &event.kind {
            EventKind::RunStarted { stack, run_id, .. } => self.run = Some(Search::for_run(stack, run_id)),
            EventKind::RunRefused { errors, .. } => self.refusal.clone_from(errors),
            _ => {}
        }
        self.events.push((event.seq, serde_json::to_string(event).unwrap_or_default().into()));
    }
}

impl Shared {
    async fn render(&self) -> Page {
        let (run, refusal, is_final) = {
            let feed = self.feed.borrow();
            (feed.run.clone(), feed.refusal.clone(), feed.has_ended)
        };
        let main = match run {
            Some(run) => match self.audit(run).await {
                Ok(main) => main,
                Err(error) if error.code == ErrorCode::RunNotFound && !is_final => {
                    html::notice("Starting", &[])
                }
                Err(error) => html::notice("The run's record cannot be read", &[error]),
            },
            None if !refusal.is_empty() => html::notice("The run was refused", &refusal),
            None if is_final => html::notice("No run was started", &[]),
            None => html::notice("Checking the stack", &[]),
        };
        Page { main: main.into(), is_final }
    }

    async fn audit(&self, run: Search) -> Result<String> {
        let raw = (self.load)(run).await?;
        let options = AuditOptions { events: 0, ..AuditOptions::default() };
        Ok(Audit::new(&raw.read()?, raw.path(), options).main_html())
    }

    /// Keeps the page current for all who look at it. The journal is a little behind the events, so it is polled.
    async fn redraw(&self) {
        while !self.page.borrow().is_final {
            let began = Instant::now();
            let page = if self.page.receiver_count() > 0 { self.render().await } else { Page::default() };
            self.page.send_if_modified(|shown| std::mem::replace(shown, page.clone()) != page);
            sleep(PAGE_INTERVAL.max(began.elapsed() * 9)).await;
        }
    }
}

async fn serve(
    shared: Arc<Shared>,
    bound: Vec<(std::net::TcpListener, SocketAddr)>,
    closing: oneshot::Receiver<oneshot::Sender<()>>,
) {
    for (listener, address) in bound {
        let router = routes::router(shared.clone(), address);
        if let Ok(listener) = TcpListener::from_std(listener) {
            tokio::spawn(http::serve(listener, router, 2 * MOST_LISTENERS as usize, None));
        }
    }
    let drawing = shared.clone();
    let drawing = tokio::spawn(async move { drawing.redraw().await });
    let Ok(done) = closing.await else { return };
    drawing.abort();
    if shared.page.receiver_count() > 0 {
        shared.page.send_replace(shared.render().await);
    }
    if shared.listeners.available_permits() < MOST_LISTENERS as usize {
        timeout(LAST_WORDS, shared.listeners.acquire_many(MOST_LISTENERS)).await.ok();
        sleep(FLUSH).await;
    }
    drop(done);
}
