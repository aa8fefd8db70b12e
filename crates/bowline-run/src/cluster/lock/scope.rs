//! One cluster, as the lock sees it.

use std::collections::BTreeSet;
use std::sync::Arc;

use bowline_kube::{ApiError, Client, Collection, kinds};
use futures::future::try_join_all;

use super::lease::{Claim, Sighting};

/// Every cluster has it, so it holds the Lease until one of the stack's own namespaces exists.
const SPARE_NAMESPACE: &str = "default";
/// In an empty cluster, trying them all would cost a request for each.
const MAX_HOMES_TRIED: usize = 3;

pub(crate) struct LockScope {
    pub claim: Arc<Claim>,
    /// The cluster's name in the stack.
    pub name: String,
    pub client: Client,
    pub lease_name: String,
    /// Those of all the stack's nodes.
    pub namespaces: BTreeSet<String>,
    /// Those of the selected nodes, where the credentials must be good.
    pub homes: BTreeSet<String>,
}

impl LockScope {
    /// The namespaces to try for the Lease, in order.
    pub(crate) fn places(&self, avoided: &BTreeSet<String>) -> Vec<String> {
        let homes = self.homes.difference(avoided).take(MAX_HOMES_TRIED).map(String::as_str);
        homes.chain([SPARE_NAMESPACE]).map(str::to_owned).collect()
    }

    /// The Leases of other runs that this one must not run beside. `None` if the credentials may list none.
    pub(crate) async fn holders(&self) -> Result<Option<Vec<Sighting>>, ApiError> {
        if let Some(holders) = self.holders_in(None).await? {
            return Ok(Some(holders));
        }
        let scopes: BTreeSet<&str> =
            self.namespaces.iter().map(String::as_str).chain([SPARE_NAMESPACE]).collect();
        let lists: Vec<_> = scopes.into_iter().map(|namespace| self.holders_in(Some(namespace))).collect();
        Ok(try_join_all(lists).await?.into_iter().flatten().reduce(|all, more| [all, more].concat()))
    }

    async fn holders_in(&self, namespace: Option<&str>) -> Result<Option<Vec<Sighting>>, ApiError> {
        let leases = Collection::new(&kinds::leases(), namespace).with_labels(self.claim.selector());
        let listing = match self.client.list(&leases).await {
            Err(error) if error.is_forbidden() => return Ok(None),
            listing => listing?,
        };
        let is_holder =
            |lease: &Sighting| !self.claim.is_behind(&lease.address) && lease.shares_any(&self.namespaces);
        Ok(Some(listing.items.iter().map(|lease| Sighting::of(&lease.json())).filter(is_holder).collect()))
    }
}
