//! `--listen`, `--ws-listen` and `--capture`: what follows a run beside its console.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bowline::event::{Event, EventKind};
use bowline::unstable::limits;
use bowline::{Diagnostic, Error, ErrorCode};
use bowline_journal::{Tags, export_refusal, is_export};
use bowline_remote::live::Live;
use bowline_remote::protocol::Search;
use jiff::Timestamp;

use super::records::Records;
use crate::args::{GlobalArgs, ListenArgs, LogLevel, WatchArgs};
use crate::console::warning_report;
use crate::exit::Exit;
use crate::output;

pub struct Watch {
    live: Option<Live>,
    capture: Option<(PathBuf, Tags)>,
    records: Records,
    /// Set when the run starts.
    run: Arc<OnceLock<Search>>,
    level: LogLevel,
}

impl Watch {
    pub fn start(global: &GlobalArgs, args: &WatchArgs, records: Records) -> Result<Self, Diagnostic> {
        let by_time =
            || Timestamp::now().strftime("bowline-capture-%Y%m%d-%H%M%S%.3f.tgz").to_string().into();
        let file = args.capture.clone().map(|file| file.unwrap_or_else(by_time));
        file.as_deref().map(refuse_other_content).transpose()?;
        Ok(Self {
            live: serve(None, &args.listen, &records)?,
            capture: file.map(|file| (file, args.capture_tag.iter().cloned().collect())),
            records,
            run: Arc::default(),
            level: global.log_level(),
        })
    }

    pub fn observer(&self) -> impl Fn(&Event) + Send + Sync + use<> {
        let (live, run) = (self.live.as_ref().map(Live::observer), self.run.clone());
        move |event| {
            if let EventKind::RunStarted { stack, run_id, .. } = &event.kind {
                run.get_or_init(|| Search::for_run(stack, run_id));
            }
            live.iter().for_each(|observe| observe(event));
        }
    }

    /// Gives the run's result, unless that was good and the capture has failed.
    pub async fn finish(mut self, result: Result<Exit, Error>) -> Result<Exit, Error> {
        if let Some(live) = self.live.take() {
            live.close().await;
        }
        let Some((file, tags)) = &self.capture else { return result };
        let written = match (self.run.get(), &result) {
            (Some(run), _) => self.records.raw(run).await.and_then(|raw| raw.export(file, tags)),
            (None, Err(error)) => export_refusal(error.problems(), file, tags),
            (None, Ok(_)) => {
                self.note("Nothing was captured, since a preview is not recorded.");
                return result;
            }
        };
        match written.map_err(|error| error.context("cannot capture the run")) {
            Ok(()) => self.note(&format!("Captured the run in {}, a gzipped tar.", file.display())),
            Err(error) if matches!(result, Ok(Exit::Done)) => {
                return Err(error
                    .with_hint("the run itself has succeeded; `bowline export` writes it elsewhere")
                    .into());
            }
            Err(error) => output::note(&warning_report(None, &error)),
        }
        result
    }

    fn note(&self, text: &str) {
        if self.level >= LogLevel::Info {
            output::log_line(text);
        }
    }
}

/// torque adds each run to one database, which an export must not replace.
fn refuse_other_content(path: &Path) -> Result<(), Diagnostic> {
    // `mktemp` makes an empty one.
    let Ok(about) = path.metadata() else { return Ok(()) };
    if about.is_file() && (about.len() == 0 || is_export(path, &limits()?)) {
        return Ok(());
    }
    Err(Diagnostic::coded(ErrorCode::FileExists, format!("{} exists, and is no export", path.display()))
        .with_hint("name another file for --capture"))
}

/// Starts a server if any address is given, and prints how to reach it.
pub fn serve(
    first: Option<SocketAddr>,
    args: &ListenArgs,
    records: &Records,
) -> Result<Option<Live>, Diagnostic> {
    let mut addresses: Vec<SocketAddr> = [first, args.listen, args.ws_listen].into_iter().flatten().collect();
    addresses.dedup();
    if addresses.is_empty() {
        return Ok(None);
    }
    let records = records.clone();
    let live = Live::start(
        &addresses,
        Box::new(move |run| {
            let records = records.clone();
            Box::pin(async move { records.raw(&run).await })
        }),
    )?;
    let (bound, token) = (live.addresses(), live.token());
    for address in bound {
        output::note(&format!("Live page: http://{address}/?token={token}"));
        output::note(&format!("Events:    http://{address}/events?token={token}"));
    }
    if let Some(address) = args.ws_listen.and(bound.last()) {
        output::note(&format!("WebSocket: ws://{address}/ws?token={token}"));
    }
    for address in bound.iter().filter(|address| !address.ip().is_loopback()) {
        let warning =
            Diagnostic::coded(ErrorCode::Usage, format!("{address} is beyond loopback, and has no TLS"));
        output::note(&warning_report(
            None,
            &warning.with_hint("whoever can watch that network can read the run"),
        ));
    }
    Ok(Some(live))
}
