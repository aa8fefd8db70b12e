//! Telling a dead holder from a live one by watching its Lease. No clock but our own is read.

use std::time::Duration;

use bowline_core::{Diagnostic, ErrorClass, ErrorCode, duration};
use bowline_kube::{ApiError, Client, Patch, kinds};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::lease::{Address, Sighting, is_vacated, vacated};
use crate::cluster::labels::MANAGER;

const LOOK_INTERVAL: Duration = Duration::from_millis(400);
const MAX_TRIES_TO_VACATE: u32 = 5;

pub(crate) enum HolderState {
    /// It released its Lease, or let it run out.
    Gone,
    Alive(Box<Sighting>),
}

pub(crate) async fn look(client: &Client, lease: &Address) -> Result<Option<Sighting>, ApiError> {
    let found = client.get(&kinds::leases(), Some(&lease.namespace), &lease.name).await?;
    Ok(found.as_ref().filter(|lease| !is_vacated(lease)).map(Sighting::of))
}

/// Returns once the Lease is gone, or once it has been renewed and `deadline` has passed.
pub(crate) async fn wait_for_expiry(
    client: &Client,
    mut last: Sighting,
    deadline: Instant,
) -> Result<HolderState, ApiError> {
    let (mut quiet_since, mut has_renewed) = (Instant::now(), false);
    loop {
        sleep(LOOK_INTERVAL.min(last.ttl.renewal_interval())).await;
        let seen = match look(&client.with_retry_budget(Duration::ZERO), &last.address).await {
            Ok(seen) => seen,
            // While the server was away, the holder could not have renewed either.
            Err(_) => look(client, &last.address).await.inspect(|_| quiet_since = Instant::now())?,
        };
        let Some(seen) = seen else { return Ok(HolderState::Gone) };
        if seen.renewed != last.renewed {
            (quiet_since, has_renewed) = (Instant::now(), true);
        }
        last = seen;
        if quiet_since.elapsed() >= last.ttl.time() {
            match remove(client, &last.address, Some(&last.version)).await {
                Err(error) if error.is_stale() => {}
                removed => return removed.map(|()| HolderState::Gone),
            }
        } else if has_renewed && Instant::now() >= deadline {
            return Ok(HolderState::Alive(last.into()));
        }
    }
}

/// Removes a Lease whose holder may be alive, and gives that the time to notice.
pub(crate) async fn evict(client: &Client, lease: &Sighting) -> Result<(), ApiError> {
    remove(client, &lease.address, None).await?;
    sleep(lease.ttl.renewal_interval() * 5 / 4).await;
    Ok(())
}

/// Deletes a Lease, or marks it as released if the credentials may not. With a `version`, only if it has not been
/// written since.
pub(crate) async fn remove(client: &Client, lease: &Address, version: Option<&str>) -> Result<(), ApiError> {
    let options = json!({"preconditions": {"resourceVersion": version}});
    let client = client.for_lock();
    match client.delete_with(&kinds::leases(), Some(&lease.namespace), &lease.name, options).await {
        Err(refusal) if refusal.is_forbidden() => match vacate(&client, lease, version).await {
            Err(error) if error.is_forbidden() => Err(refusal),
            outcome => outcome,
        },
        outcome => outcome.map(drop),
    }
}

async fn vacate(client: &Client, address: &Address, version: Option<&str>) -> Result<(), ApiError> {
    let (leases, namespace) = (kinds::leases(), Some(address.namespace.as_str()));
    let mut tries = 0;
    loop {
        let Some(mut lease) = client.get(&leases, namespace, &address.name).await? else { return Ok(()) };
        if let Some(version) = version {
            lease["metadata"]["resourceVersion"] = version.into();
        }
        let lease = vacated(lease);
        let written = match client.replace(&leases, &lease, MANAGER).await {
            Err(error) if error.is_forbidden() => {
                client.patch(&leases, namespace, &address.name, Patch::Merge(&lease)).await
            }
            written => written,
        };
        tries += 1;
        match written {
            // A renewal has come in between.
            Err(error) if error.is_stale() && version.is_none() && tries < MAX_TRIES_TO_VACATE => {}
            written => return written.map(drop),
        }
    }
}

pub(crate) fn refusal(holder: &Sighting, waited: Duration) -> Diagnostic {
    let hint = if waited.is_zero() {
        "let it finish, or wait for it with `--lock-wait 10m`; --takeover stops it".to_owned()
    } else {
        format!(
            "it did not finish within {}; raise --lock-wait, or stop it with --takeover",
            duration::format(waited)
        )
    };
    Diagnostic::coded(ErrorCode::LockHeld, format!("the stack is locked by {}", holder.holder()))
        .with_class(ErrorClass::HelmBusy)
        .with_note(format!("that run is alive: it keeps renewing {}", holder.address))
        .with_hint(hint)
}
