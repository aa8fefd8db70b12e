//! kro's objects: its definitions, and what it has made for an instance.

use std::collections::HashSet;

use bowline_core::ObjectRef;
use futures::future::try_join_all;
use serde_json::Value;

use crate::cluster::Cluster;
use crate::error::ApiError;
use crate::json::{annotation, items, label};
use crate::object::Live;
use crate::resource::{Collection, Resource};

/// The name that stands for all the members of a kind that the credentials may not list.
pub const UNLISTED: &str = "*";
/// Selects the Deployment of kro's chart.
pub const CONTROLLER_LABELS: &str = "app.kubernetes.io/part-of=kro,app.kubernetes.io/component=controller";
const FINALIZER: &str = "kro.run/finalizer";

pub fn definitions() -> Resource {
    Resource::cluster_scoped("kro.run/v1alpha1", "ResourceGraphDefinition", "resourcegraphdefinitions")
}

pub fn is_definition(object: &ObjectRef) -> bool {
    *object == definitions().reference(None, &object.name)
}

/// The objects that kro deletes with an instance, those of nested instances included. Any other object has none.
pub async fn members(cluster: &Cluster, instance: &Value) -> Result<Vec<Live>, ApiError> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    let mut collections = collections_of(cluster, instance);
    while !collections.is_empty() {
        let lists = collections.drain(..).map(|(resource, namespace, selector)| async move {
            let collection = Collection::new(&resource, namespace.as_deref()).with_labels(selector);
            match cluster.client().list(&collection).await {
                Err(error) if error.is_forbidden() => {
                    let reference = resource.reference(namespace.as_deref(), UNLISTED);
                    Ok(vec![Live { resource, reference, state: Value::Null }])
                }
                listing => Ok(listing?.items.iter().map(|item| Live::listed(&resource, item)).collect()),
            }
        });
        let listed: Result<Vec<Vec<Live>>, ApiError> = try_join_all(lists.collect::<Vec<_>>()).await;
        for member in listed?.into_iter().flatten().filter(|member| seen.insert(member.reference.clone())) {
            collections.extend(collections_of(cluster, &member.state));
            found.push(member);
        }
    }
    Ok(found)
}

/// An instance is the parent of an ApplySet, and names the kinds and namespaces of its members.
fn collections_of(cluster: &Cluster, instance: &Value) -> Vec<(Resource, Option<String>, String)> {
    let is_kros = items(&instance["metadata"]["finalizers"]).iter().any(|finalizer| finalizer == FINALIZER);
    let Some(id) = label(instance, "applyset.kubernetes.io/id").filter(|_| is_kros) else {
        return Vec::new();
    };
    let listed = |name| {
        annotation(instance, name).unwrap_or_default().split(',').map(str::trim).filter(|it| !it.is_empty())
    };
    let namespaces: Vec<&str> = listed("applyset.kubernetes.io/additional-namespaces")
        .chain(instance["metadata"]["namespace"].as_str())
        .collect();
    let (catalog, selector) = (cluster.catalog(), format!("applyset.kubernetes.io/part-of={id}"));
    let mut collections = Vec::new();
    for group_kind in listed("applyset.kubernetes.io/contains-group-kinds") {
        let (kind, group) = group_kind.split_once('.').unwrap_or((group_kind, ""));
        let Some(resource) = catalog.of_kind(kind).iter().find(|resource| resource.group() == group) else {
            continue;
        };
        let places: Vec<Option<String>> = match resource.namespaced {
            true => namespaces.iter().map(|&namespace| Some(namespace.to_owned())).collect(),
            false => vec![None],
        };
        collections.extend(places.into_iter().map(|place| (resource.clone(), place, selector.clone())));
    }
    collections
}
