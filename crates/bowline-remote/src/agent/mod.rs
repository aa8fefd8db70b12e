//! A server that runs signed bundles near the clusters.
//!
//! Each request gets a worker: a process with an environment of its own. So a run cannot see another's credentials or
//! take the agent down, and its memory goes back to the system. The agent keeps the worker's messages in a file,
//! which each listener reads at its own pace, and holds nothing of a request that has ended.

mod access;
mod admission;
mod config;
mod history;
mod listening;
mod metrics;
mod routes;
mod signing;
mod store;
mod upload;
mod worker;

use std::collections::HashMap;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bowline_core::sync::locked;
use bowline_core::{Diagnostic, ErrorCode};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};

use self::access::Caller;
use self::config::Config;
use self::metrics::Metrics;
pub use self::signing::Signing;
use self::store::{Key, Store};
use self::worker::Worker;
use crate::{Result, http};

/// How soon a renewed certificate, a new token or a revoked key counts.
const RELOAD_INTERVAL: Duration = Duration::from_secs(5);
/// For listeners to hear the end of the last run.
const LAST_WORDS: Duration = Duration::from_secs(3);
/// Beside listeners: for uploads that wait their turn, probes and short requests.
const SPARE_CONNECTIONS: usize = 512;

pub struct Options {
    pub config: PathBuf,
    /// In place of the configuration's.
    pub listen: Option<SocketAddr>,
    /// The program and the arguments that start a worker.
    pub worker: (PathBuf, Vec<OsString>),
    /// Whether a client may set this variable for its run.
    pub is_run_variable: fn(&str) -> bool,
    /// Takes each line of the log.
    pub log: fn(&str),
}

/// An agent that has its address and its folder.
pub struct Agent {
    shared: Arc<Shared>,
    listener: std::net::TcpListener,
}

struct Shared {
    options: Options,
    address: SocketAddr,
    config: Mutex<Arc<Config>>,
    /// Those of the start.
    limits: config::Limits,
    store: Store,
    workers: watch::Sender<HashMap<Key, Arc<Worker>>>,
    /// Held while a request is compared with the earlier ones and started, and while one is closed.
    admitting: tokio::sync::Mutex<()>,
    uploads: Semaphore,
    listeners: Arc<Semaphore>,
    is_draining: AtomicBool,
    metrics: Metrics,
}

impl Agent {
    /// Refuses a configuration that would leave it open to a network.
    pub fn open(options: Options) -> Result<Self> {
        let config = Config::read(&options.config, options.listen)?;
        let store = Store::open(&config.state_dir)?;
        let (listener, address) = http::bind(config.listen)?;
        let limits = config.limits;
        let shared = Shared {
            options,
            address,
            config: Mutex::new(Arc::new(config)),
            limits,
            store,
            workers: watch::Sender::default(),
            admitting: tokio::sync::Mutex::default(),
            uploads: Semaphore::new(limits.uploads.get().into()),
            listeners: Arc::new(Semaphore::new(limits.listeners.get().into())),
            is_draining: AtomicBool::new(false),
            metrics: Metrics::default(),
        };
        Ok(Self { shared: Arc::new(shared), listener })
    }

    /// Serves until `signalled` first returns, and then until its runs have ended. A second signal stops them.
    pub async fn serve(self, mut signalled: impl AsyncFnMut()) -> Result<()> {
        let shared = self.shared;
        let listener = TcpListener::from_std(self.listener)
            .map_err(|error| Diagnostic::coded(ErrorCode::System, "cannot listen").with_cause(error))?;
        let scheme = if shared.config().tls.is_some() { "https" } else { "http" };
        shared.log("listening", json!({"url": format!("{scheme}://{}", shared.address)}));
        let connections = usize::from(shared.limits.listeners.get()) + SPARE_CONNECTIONS;
        let logger = shared.clone();
        let tls = http::Tls {
            config: &|| shared.config().tls.clone(),
            refused: Arc::new(move |address, reason| {
                logger.metrics.count_refusal(ErrorCode::Tls);
                logger.log("login-refused", json!({"address": address.ip(), "error": reason.to_string()}));
            }),
        };
        let serving = http::serve(listener, routes::router(shared.clone()), connections, Some(tls));
        let ending = async {
            signalled().await;
            shared.drain(signalled()).await;
        };
        tokio::select! {
            never = serving => match never {},
            () = shared.reload() => {}
            () = ending => {}
        }
        shared.log("stopped", json!({}));
        Ok(())
    }
}

impl Shared {
    fn config(&self) -> Arc<Config> {
        locked(&self.config).clone()
    }

    fn worker(&self, key: &Key) -> Option<Arc<Worker>> {
        self.workers.borrow().get(key).cloned()
    }

    /// One line of JSON, so that no name in it can pass for another line.
    fn log(&self, kind: &str, mut fields: Value) {
        fields["ts"] = json!(jiff::Timestamp::now());
        fields["type"] = kind.into();
        (self.options.log)(&fields.to_string());
    }

    fn note_refusal(&self, caller: &Caller, error: &Diagnostic) {
        self.metrics.count_refusal(error.code);
        self.log(
            "request-refused",
            json!({"by": caller.to_string(), "code": error.code, "error": error.message}),
        );
    }

    /// Reads the configuration again and again. While it is wrong, no client can log in.
    async fn reload(&self) {
        let mut last_error = None;
        loop {
            sleep(RELOAD_INTERVAL).await;
            let (file, address) = (self.options.config.clone(), self.address);
            let error = match http::blocking(move || Config::read(&file, Some(address))).await {
                Ok(config) => {
                    *locked(&self.config) = Arc::new(config);
                    None
                }
                Err(error) => Some(error),
            };
            self.metrics.is_config_stale.store(error.is_some(), Ordering::Relaxed);
            if error != last_error {
                self.log(
                    if error.is_some() { "config-refused" } else { "config-read" },
                    json!({"error": error}),
                );
                last_error = error;
            }
        }
    }

    async fn drain(&self, hurried: impl Future<Output = ()>) {
        self.is_draining.store(true, Ordering::Relaxed);
        // A request that is being admitted is a run too.
        drop(self.admitting.lock().await);
        let mut workers = self.workers.subscribe();
        self.log("draining", json!({"runs": workers.borrow().len()}));
        tokio::select! {
            _ = workers.wait_for(HashMap::is_empty) => {}
            () = sleep(self.limits.drain_time) => {}
            () = hurried => {}
        }
        workers.borrow().values().for_each(|worker| worker.stop());
        workers.wait_for(HashMap::is_empty).await.ok();
        timeout(LAST_WORDS, self.listeners.acquire_many(self.limits.listeners.get().into())).await.ok();
        // For the last bytes to get from a listener's task to its socket.
        sleep(Duration::from_millis(100)).await;
    }
}
