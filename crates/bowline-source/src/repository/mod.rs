//! Chart repositories: what the stack and Helm say about them, and their indexes.

mod entry;
mod helm;
mod index;

use std::sync::Arc;

use bowline_core::{Digest, Limits};
use bytes::Bytes;
use reqwest::StatusCode;

pub(crate) use self::entry::{Entries, Entry, variable_prefix};
pub(crate) use self::helm::HelmRepositories;
pub(crate) use self::index::Index;
use crate::cache::Cache;
use crate::http::{Address, Http};
use crate::remote::Access;
use crate::task::{Result, blocking};

pub(crate) const INDEX: &str = "index.yaml";
const RECORDS: &str = "indexes";

/// Always asks the server. If that answers that nothing has changed, the last index is used without parsing.
pub(crate) async fn fetch_index(
    repository: &Address,
    access: &Access,
    http: &Http,
    cache: &Cache,
    limits: Limits,
) -> Result<Arc<Index>> {
    let address = repository.below(INDEX)?;
    let name = Digest::of(address.identity());
    let known: Option<(String, Arc<Index>)> = cache.record(RECORDS, name).await;
    let request = access
        .request(&address)
        .header("accept-encoding", Some("gzip"))
        .header("if-none-match", known.as_ref().map(|(etag, _)| etag.as_str()));
    let response = http.send(&request).await?;
    if let (StatusCode::NOT_MODIFIED, Some((_, index))) = (response.status, known) {
        return Ok(index);
    }
    let not_a_repository = format!("{repository} is not a chart repository");
    if response.status == StatusCode::NOT_FOUND {
        return Err(response
            .failure()
            .context(not_a_repository)
            .with_hint("check the URL; a registry's starts with oci://"));
    }
    let response = access.accepted(response)?;
    let etag = response.header("etag").map(str::to_owned);
    let index = parse_index(repository, response.body, limits).await?;
    if let Some(etag) = etag {
        cache.keep_record(RECORDS, name, (etag, Arc::clone(&index))).await?;
    }
    Ok(index)
}

pub(crate) async fn parse_index(repository: &Address, body: Bytes, limits: Limits) -> Result<Arc<Index>> {
    let file = repository.below(INDEX)?.to_string();
    let parsed = blocking(move || Index::parse(&body, &file, &limits).map(Arc::new)).await;
    parsed.map_err(|error| error.context(format!("cannot read the index of {repository}")))
}
