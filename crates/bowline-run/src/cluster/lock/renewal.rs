//! One renewal of a Lease, by whichever verb the credentials allow.

use bowline_kube::json::{text, uid};
use bowline_kube::{ApiError, Client, Patch, kinds};
use jiff::Timestamp;
use serde_json::Value;

use super::lease::{Address, Claim};
use crate::cluster::labels::MANAGER;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    /// Needs no version of the Lease, so several may be on their way at once.
    Patch,
    /// What a role for leader election allows.
    Update,
}

pub(super) enum Outcome {
    /// The Lease as it is now.
    Renewed(Value),
    /// It is still the run's, but has been written since the version that was sent. This is the newer one.
    Outdated(Value),
    Removed,
    /// It names another holder, or none.
    Taken,
    Failed(ApiError),
}

/// Tries once. `last` is the Lease as it was last seen.
pub(super) async fn renew(
    client: &Client,
    claim: &Claim,
    address: &Address,
    verb: Verb,
    last: Value,
) -> Outcome {
    let (leases, namespace) = (kinds::leases(), Some(address.namespace.as_str()));
    let written = match verb {
        Verb::Patch => {
            client
                .patch(&leases, namespace, &address.name, Patch::Json(&claim.renewal(Timestamp::now())))
                .await
        }
        // Without the Lease's uid, an update would bring back one that has been removed.
        Verb::Update if uid(&last).is_empty() => return read_again(client, claim, address).await,
        Verb::Update => client.replace(&leases, &Claim::renewed(last, Timestamp::now()), MANAGER).await,
    };
    match written {
        Ok(lease) => Outcome::Renewed(lease),
        Err(error) if error.is_not_found() => Outcome::Removed,
        Err(error) if verb == Verb::Patch && error.code() == Some(422) => Outcome::Taken,
        Err(error) if verb == Verb::Update && error.code() == Some(409) => {
            read_again(client, claim, address).await
        }
        Err(error) => Outcome::Failed(error),
    }
}

async fn read_again(client: &Client, claim: &Claim, address: &Address) -> Outcome {
    match client.get(&kinds::leases(), Some(&address.namespace), &address.name).await {
        Ok(None) => Outcome::Removed,
        Ok(Some(lease)) if text(&lease["spec"]["holderIdentity"]) == claim.owner => Outcome::Outdated(lease),
        Ok(Some(_)) => Outcome::Taken,
        Err(error) => Outcome::Failed(error),
    }
}
