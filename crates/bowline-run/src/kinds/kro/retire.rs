//! Deleting the definitions that nothing needs any more.

use std::collections::BTreeSet;

use bowline_core::{Diagnostic, ObjectRef};
use bowline_kube::change::{is_kept, is_shared, loss_on_deletion, remove};
use bowline_kube::json::items;
use bowline_kube::object::Live;
use bowline_kube::{ApiError, Collection, kro};
use serde_json::Value;
use tokio::time::Instant;

use super::kind_of;
use crate::cluster::node_context::NodeContext;
use crate::kinds::composition::schemas::unless_withheld;

/// Deletes those of the shared definitions among `dropped` that have no instance and that no other definition uses.
/// Without its definition nothing would reconcile an instance, or let it be deleted. kro keeps the CRD.
pub(crate) async fn retire(cx: &NodeContext<'_>, dropped: &[ObjectRef]) -> Result<(), Diagnostic> {
    let names: BTreeSet<&str> =
        dropped.iter().filter(|it| kro::is_definition(it)).map(|it| &*it.name).collect();
    if names.is_empty() {
        return Ok(());
    }
    let _turn = cx.connection.take_turn(names.clone()).await;
    let resource = kro::definitions();
    let listing = unless_withheld(cx.cluster.client().list(&Collection::new(&resource, None)).await)?;
    let mut all: Vec<Live> =
        listing.iter().flat_map(|it| &it.items).map(|it| Live::listed(&resource, it)).collect();
    let is_own = |Live { reference, state, .. }: &&Live| {
        names.contains(&*reference.name)
            && is_shared(state)
            && loss_on_deletion(reference, state).is_none()
            && !is_kept(state)
    };
    let mut candidates: Vec<Live> = all.iter().filter(is_own).cloned().collect();
    while let Some(unused) =
        candidates.iter().position(|it| !all.iter().any(|other| uses(&other.state, &it.state)))
    {
        let definition = candidates.remove(unused);
        if !may_have_instances(cx, &definition.state).await? {
            all.retain(|other| other.reference != definition.reference);
            let observer = |object: &ObjectRef, change| cx.changed(object, change);
            cx.until_gone(remove(&cx.cluster, vec![definition], &observer).await?).await?;
        }
    }
    Ok(())
}

fn uses(user: &Value, definition: &Value) -> bool {
    let (api_version, kind) = kind_of(definition);
    let mut objects =
        items(&user["spec"]["resources"]).iter().flat_map(|it| [&it["template"], &it["externalRef"]]);
    objects.any(|object| object["apiVersion"] == api_version && object["kind"] == kind)
}

async fn may_have_instances(cx: &NodeContext<'_>, definition: &Value) -> Result<bool, ApiError> {
    let (api_version, kind) = kind_of(definition);
    let catalog = cx.cluster.catalog_since(Instant::now()).await?;
    let Some(resource) = catalog.find(&api_version, kind) else { return Ok(false) };
    let listing = cx.cluster.client().list_metadata(&Collection::new(resource, None)).await;
    Ok(unless_withheld(listing)?.is_none_or(|listing| !listing.items.is_empty()))
}
