//! Sending a request's log to one listener, at that listener's pace.

use std::path::PathBuf;

use axum::body::Body;
use serde::Deserialize;
use tokio::fs::File;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::watch;

use super::Shared;
use super::store::Key;
use crate::Result;
use crate::http::{Gone, Outlet, Peer, Refusal};
use crate::protocol::{Ending, Message, line};

const CHUNK_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Deserialize)]
pub(super) struct Position {
    /// How many lines the listener has.
    #[serde(default)]
    after: u64,
    #[serde(default)]
    follow: bool,
}

pub(super) fn open(shared: &Shared, key: &Key, position: Position, peer: &Peer) -> Result<Body, Refusal> {
    let place = shared.listeners.clone().try_acquire_owned();
    let limit = shared.limits.listeners;
    let place =
        place.map_err(|_| Refusal::busy(format!("the agent is at its limit of {limit} listeners")))?;
    let progress = shared.worker(key).map(|worker| worker.progress.clone());
    let (path, (outlet, body)) = (shared.store.log(key), Outlet::open(peer));
    tokio::spawn(async move {
        send(path, position, progress, &outlet).await.ok();
        drop(place);
    });
    Ok(body)
}

/// `progress` is `None` once the log is complete.
async fn send(
    path: PathBuf,
    position: Position,
    mut progress: Option<watch::Receiver<()>>,
    outlet: &Outlet,
) -> Result<(), Gone> {
    let lost = || outlet.send(line(&Message::<()>::End(Ending::Lost)));
    let Ok(log) = File::open(path).await else { return lost().await };
    let (mut log, mut to_skip) = (BufReader::new(log), position.after);
    let (mut chunk, mut line, mut has_ended) = (Vec::new(), Vec::new(), false);
    loop {
        log.read_until(b'\n', &mut line).await.map_err(|_| Gone)?;
        let is_whole = line.ends_with(b"\n");
        if is_whole {
            has_ended = line.starts_with(br#"{"end":"#);
            if to_skip == 0 {
                chunk.extend_from_slice(&line);
            }
            to_skip = to_skip.saturating_sub(1);
            line.clear();
        }
        if chunk.len() >= CHUNK_BYTES || (!chunk.is_empty() && (has_ended || !is_whole)) {
            outlet.send(std::mem::take(&mut chunk)).await?;
        }
        match &mut progress {
            _ if has_ended => return Ok(()),
            _ if is_whole => {}
            None => return lost().await,
            Some(_) if !position.follow => return Ok(()),
            Some(grown) => {
                if outlet.idle("\n", grown.changed()).await?.is_err() {
                    progress = None;
                }
            }
        }
    }
}
