//! Receiving a bundle, and finding out whether a key that may deploy it has signed it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use bowline_core::{Diagnostic, Digest, ErrorCode, Limit, Limits};
use bowline_seal::{Archive, ArchiveError, Bundle, PublicKey, Sealed};
use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use super::Shared;
use super::config::{Config, Grant};
use super::store::unwritable;
use crate::Result;
use crate::http::{Refusal, STALL, blocking};

/// How long an upload waits for its turn before the client is told to try again.
const QUEUEING: Duration = Duration::from_secs(30);
const UPLOADING: Duration = Duration::from_mins(10);
/// A signature from further ahead would shut out every honest one until that time.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

/// A bundle on disk that may be run.
pub(super) struct Upload {
    /// Holds the bundle, and later the worker's own files.
    pub folder: TempDir,
    pub stack: String,
    pub profile: Option<String>,
    pub plan_hash: Digest,
    pub key: PublicKey,
    pub signed_at: Timestamp,
    pub grant: Grant,
}

pub(super) fn bundle_in(folder: &Path) -> PathBuf {
    folder.join("bundle.tgz")
}

pub(super) async fn receive(shared: &Shared, body: Body) -> Result<Upload, Refusal> {
    let most = shared.limits.upload_bytes.get();
    if body.size_hint().lower() > most {
        return Err(too_large(most, "uploadBytes").into());
    }
    let Ok(_turn) = timeout(QUEUEING, shared.uploads.acquire()).await else {
        return Err(Refusal::busy("the agent is receiving too many bundles"));
    };
    let folder = shared.store.scratch()?;
    timeout(UPLOADING, save(body, &bundle_in(folder.path()), most))
        .await
        .map_err(|_| broken("it took too long"))??;
    let (config, unpacked) = (shared.config(), shared.limits.unpacked_bytes.get());
    Ok(blocking(move || verify(folder, &config, unpacked)).await?)
}

async fn save(body: Body, path: &Path, most: u64) -> Result<()> {
    let mut file = tokio::fs::File::create(path).await.map_err(|error| unwritable(path, error))?;
    let (mut chunks, mut size) = (body.into_data_stream(), 0);
    while let Some(chunk) = timeout(STALL, chunks.next()).await.map_err(|_| broken("it has stalled"))? {
        let chunk = chunk.map_err(broken)?;
        size += chunk.len() as u64;
        if size > most {
            return Err(too_large(most, "uploadBytes"));
        }
        file.write_all(&chunk).await.map_err(|error| unwritable(path, error))?;
    }
    file.flush().await.map_err(|error| unwritable(path, error))
}

/// Nothing but the signature is looked at until a trusted key is known to have made it.
fn verify(folder: TempDir, config: &Config, unpacked_bytes: u64) -> Result<Upload> {
    let limits =
        Limits::default().with(Limit::BundleBytes, usize::try_from(unpacked_bytes).unwrap_or(usize::MAX));
    let archive = Archive::read(&bundle_in(folder.path()), &limits).map_err(|error| match error {
        ArchiveError::TooLarge(_) => too_large(unpacked_bytes, "unpackedBytes"),
        error => error.into(),
    })?;
    let bundle = Bundle::from_archive(archive)?;
    let key = bundle.signer()?;
    let grants: Vec<&Grant> = config.grants.iter().filter(|grant| grant.keys.contains(&key)).collect();
    if grants.is_empty() {
        return Err(Diagnostic::coded(
            ErrorCode::BadSignature,
            format!("the agent does not trust the key {key}"),
        )
        .with_hint(
            "sign with another, or have its operator add this one's public file to a grant's `keys`",
        ));
    }
    let signed_at = signing_time(&bundle.verify(&key)?)?;
    let sealed = Sealed::from_bundle(&bundle, &limits).map_err(|error| match error.code {
        ErrorCode::LimitExceeded => too_large(unpacked_bytes, "unpackedBytes"),
        _ => error,
    })?;
    let profile = sealed.plan().profile.clone();
    let stack = sealed.plan().stack_name.clone().ok_or_else(|| {
        Diagnostic::coded(ErrorCode::NotAllowed, "the agent runs only stacks that have a name")
            .with_hint("add `name` to stack.yaml, or seal a Helmfile project with --stack-name")
    })?;
    let fits = |grant: &&Grant| {
        grant.stacks.matches(&stack) && grant.profiles.matches(profile.as_deref().unwrap_or(""))
    };
    let grant = grants.into_iter().find(fits).cloned().ok_or_else(|| {
        let with = profile.as_ref().map_or("no profile".to_owned(), |name| format!("the profile `{name}`"));
        Diagnostic::coded(
            ErrorCode::NotAllowed,
            format!("the key {key} may not deploy the stack `{stack}` with {with}"),
        )
        .with_hint("sign with that stack's key, or have the agent's operator add a grant")
    })?;
    Ok(Upload { folder, stack, profile, plan_hash: sealed.hash(), key, signed_at, grant })
}

fn signing_time(text: &str) -> Result<Timestamp> {
    let (time, now) = (text.parse::<Timestamp>().ok(), Timestamp::now());
    time.filter(|time| time.duration_since(now) <= CLOCK_SKEW).ok_or_else(|| {
        Diagnostic::coded(
            ErrorCode::BadSignature,
            format!("the bundle is signed at {text}, and here it is {now:.0}"),
        )
        .with_hint("set the clock of the machine that signs, and sign it again")
    })
}

fn too_large(most: u64, key: &str) -> Diagnostic {
    Diagnostic::coded(
        ErrorCode::LimitExceeded,
        format!("the bundle is larger than the agent's limit of {most} bytes"),
    )
    .with_hint(format!("have its operator raise `limits.{key}`"))
}

fn broken(cause: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::coded(ErrorCode::InvalidBundle, "the bundle did not arrive whole").with_cause(cause)
}
