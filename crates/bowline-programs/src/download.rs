//! One file over HTTP, retried and verified.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::thread;
use std::time::Duration;

use bowline_core::dns::is_loopback;
use bowline_core::{Diagnose, Hasher};
use reqwest::Url;
use reqwest::blocking::Client;

use crate::Error;

/// Several times the largest package: a server that never stops sending cannot fill the disk.
const MAX_SIZE: u64 = 512 << 20;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Patience {
    pub retries: u32,
    /// Doubles with each retry.
    pub backoff: Duration,
    /// How long the server may send nothing.
    pub stall: Duration,
}

impl Default for Patience {
    fn default() -> Self {
        Self { retries: 3, backoff: Duration::from_millis(500), stall: Duration::from_secs(30) }
    }
}

/// Writes `url` to `target`, telling `progress` the bytes received and expected.
pub(crate) fn download(
    url: &Url,
    sha256: &str,
    target: &Path,
    patience: Patience,
    progress: &dyn Fn(u64, Option<u64>),
) -> Result<(), Error> {
    // The blocking client applies its timeout to each read, not to the whole body.
    let builder = Client::builder().user_agent("bowline").timeout(patience.stall);
    let builder = if url.host_str().is_some_and(is_loopback) { builder.no_proxy() } else { builder };
    let client = builder.build().map_err(|error| transfer_error(url, error))?;
    for retry in 0..patience.retries {
        match attempt(&client, url, sha256, target, progress) {
            Err(error) if error.class().is_retryable() => thread::sleep(patience.backoff * (1 << retry)),
            outcome => return outcome,
        }
    }
    attempt(&client, url, sha256, target, progress)
}

fn attempt(
    client: &Client,
    url: &Url,
    sha256: &str,
    target: &Path,
    progress: &dyn Fn(u64, Option<u64>),
) -> Result<(), Error> {
    progress(0, None);
    let response =
        client.get(url.clone()).send().map_err(|error| transfer_error(url, error.without_url()))?;
    if !response.status().is_success() {
        return Err(Error::Status { url: without_credentials(url), status: response.status() });
    }
    let total = response.content_length();
    let mut body = response.take(MAX_SIZE);
    let mut file = File::create(target).map_err(Error::writing(target))?;
    let (mut hasher, mut buffer, mut received) = (Hasher::default(), vec![0; 256 << 10], 0);
    while let length @ 1.. = body.read(&mut buffer).map_err(|error| transfer_error(url, error))? {
        hasher.update(&buffer[..length]);
        file.write_all(&buffer[..length]).map_err(Error::writing(target))?;
        received += length as u64;
        progress(received, total);
    }
    match hasher.finish() {
        actual if actual.hex() == sha256 => Ok(()),
        actual => Err(Error::Checksum { url: without_credentials(url), expected: sha256.to_owned(), actual }),
    }
}

fn transfer_error(url: &Url, source: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::Transfer { url: without_credentials(url), source: Box::new(source) }
}

fn without_credentials(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}
