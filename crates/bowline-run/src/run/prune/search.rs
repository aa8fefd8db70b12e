//! Finding the records that carry a stack's mark.

use std::collections::BTreeSet;

use bowline_core::Diagnostic;
use bowline_kube::json::label;
use bowline_kube::{ApiError, Client, Collection, Resource, kinds};
use futures::future::try_join_all;

use crate::cluster::connect::Connection;
use crate::cluster::labels::STACK_LABEL;
use crate::kinds::inventory::node_of_inventory;

/// A node as its record names it. A release and an inventory may share a name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Recorded {
    pub namespace: String,
    pub name: String,
    pub is_release: bool,
}

/// Looks in all namespaces, or failing the right to, in `namespaces` alone, and then gives a warning too.
pub(crate) async fn marked(
    connection: &Connection,
    mark: &str,
    namespaces: &BTreeSet<&str>,
) -> Result<(BTreeSet<Recorded>, Option<Diagnostic>), Diagnostic> {
    let mut resources = vec![kinds::secrets(), connection.releases.resource()];
    resources.dedup();
    let client = connection.cluster.client();
    match list(client, &resources, &[None], mark).await {
        Err(error) if error.is_forbidden() => {
            let scopes: Vec<_> = namespaces.iter().copied().map(Some).collect();
            let warning =
                Diagnostic::new("removed nodes are looked for only in the namespaces that the stack has now")
                    .with_cause("these credentials may not list the records of all namespaces");
            Ok((list(client, &resources, &scopes, mark).await?, Some(warning)))
        }
        found => Ok((found?, None)),
    }
}

async fn list(
    client: &Client,
    resources: &[Resource],
    scopes: &[Option<&str>],
    mark: &str,
) -> Result<BTreeSet<Recorded>, ApiError> {
    let selector = format!("{STACK_LABEL}={mark},status!=superseded");
    let collections: Vec<Collection> = resources
        .iter()
        .flat_map(|resource| {
            scopes.iter().map(|&scope| Collection::new(resource, scope).with_labels(&selector))
        })
        .collect();
    let listings =
        try_join_all(collections.iter().map(|collection| client.list_metadata(collection))).await?;
    let recorded = listings.iter().flat_map(|listing| &listing.items).filter_map(|item| {
        let record = item.json();
        let release = label(&record, "name").filter(|_| label(&record, "owner") == Some("helm"));
        Some(Recorded {
            namespace: item.namespace()?.to_owned(),
            name: release.or_else(|| node_of_inventory(&record))?.to_owned(),
            is_release: release.is_some(),
        })
    });
    Ok(recorded.collect())
}
