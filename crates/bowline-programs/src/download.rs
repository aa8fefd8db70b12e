//! One file over HTTP, retried and verified.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::Instant;

use bowline_core::{Hasher, Limits};
use bowline_net::{Environment, Proxies, Proxy, RetryPolicy, Tls, client_builder, if_retryable};
use reqwest::redirect::Policy;
use reqwest::{Client, Url};

use crate::Error;

/// Several times the largest package: a server that never stops sending cannot fill the disk.
const MAX_SIZE: u64 = 512 << 20;

/// Writes `url` to `target`, telling `progress` the bytes received and expected.
///
/// It blocks, and so must not be called on a thread that runs async tasks.
pub(crate) fn download(
    url: &Url,
    sha256: &str,
    target: &Path,
    retry: RetryPolicy,
    progress: &dyn Fn(u64, Option<u64>),
) -> Result<(), Error> {
    let environment = Environment::from_process();
    let proxy = Proxies::new(&environment).for_url(url).map_err(|error| Error::Client(error.into()))?;
    let builder = client_builder(&environment, &Tls::default(), &Limits::default());
    let builder = builder.map_err(|error| Error::Client(error.into()))?;
    let builder = builder.redirect(Policy::default()).connect_timeout(retry.stall).read_timeout(retry.stall);
    let client = builder.build().map_err(|error| Error::Client(error.into()))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Error::Client(error.into()))?;
    runtime
        .block_on(retry.run(|| attempt(&client, url, proxy.as_ref(), sha256, target, progress), if_retryable))
}

async fn attempt(
    client: &Client,
    url: &Url,
    proxy: Option<&Proxy>,
    sha256: &str,
    target: &Path,
    progress: &dyn Fn(u64, Option<u64>),
) -> Result<(), Error> {
    let shown = || format!("{}{}", url.origin().ascii_serialization(), url.path());
    let route = || proxy.map(Proxy::note);
    let broken =
        |error: reqwest::Error| Error::Transfer { url: shown(), route: route(), source: error.without_url() };
    progress(0, None);
    let started = Instant::now();
    let response = client.get(url.clone()).send().await;
    let status = response.as_ref().ok().map(|response| response.status().as_u16());
    let ms = started.elapsed().as_millis();
    tracing::trace!(method = %"GET", url = %shown(), status, ms, "source request");
    let mut response = response.map_err(broken)?;
    if !response.status().is_success() {
        return Err(Error::Status { url: shown(), route: route(), status: response.status() });
    }
    let total = response.content_length();
    let mut file = File::create(target).map_err(Error::writing(target))?;
    let mut hasher = Hasher::default();
    let mut received = 0;
    while received < MAX_SIZE
        && let Some(chunk) = response.chunk().await.map_err(broken)?
    {
        hasher.update(&chunk);
        file.write_all(&chunk).map_err(Error::writing(target))?;
        received += chunk.len() as u64;
        progress(received, total);
    }
    match hasher.finish() {
        actual if actual.hex() == sha256 => Ok(()),
        actual => Err(Error::Checksum { url: shown(), expected: sha256.to_owned(), actual }),
    }
}
