//! What the garbage collector would delete along with an object.
//!
//! An object does not name its dependents, so the search starts from the objects worth protecting and follows their
//! owner references upwards.

use std::collections::{HashMap, HashSet};

use futures::future::try_join_all;
use serde_json::{Value, json};

use super::protect::{is_kept, loss_on_deletion};
use crate::cluster::Cluster;
use crate::error::ApiError;
use crate::json::{is_terminating, items, text, uid};
use crate::kinds;
use crate::object::Live;
use crate::resource::{Collection, Resource};
use crate::verbs::Patch;

/// A protected object that would go because its owners do.
pub(super) struct Dependent {
    pub object: Live,
    /// The uids of the deleted objects to which its owners lead.
    pub roots: HashSet<String>,
}

pub(super) struct Dependents {
    pub found: Vec<Dependent>,
    /// The uids of the deleted custom resources whose claims the credentials may not list.
    pub unseen: Vec<String>,
}

/// The protected objects that would be collected after `deleted`. `known` are looked at whatever their kind.
pub(super) async fn protected_dependents(
    cluster: &Cluster,
    deleted: &[&Live],
    known: &[&Live],
) -> Result<Dependents, ApiError> {
    let collections = collections_at_risk(deleted);
    let lists = collections.iter().map(|collection| list_owned(cluster, collection));
    let lists = try_join_all(lists.collect::<Vec<_>>()).await?;
    let withheld: HashSet<&Collection> =
        collections.iter().zip(&lists).filter(|(_, list)| list.is_none()).map(|(it, _)| it).collect();
    // Operators own the claims of their databases. A built-in kind that owns claims says so itself.
    let may_own_claims = |Live { resource, reference, .. }: &Live| {
        !resource.is_built_in()
            && withheld.contains(&Collection::new(&kinds::claims(), reference.namespace.as_deref()))
    };
    let unseen = deleted.iter().filter(|it| may_own_claims(it)).map(|it| uid(&it.state).to_owned()).collect();

    let mut candidates: Vec<Live> = lists.into_iter().flatten().flatten().collect();
    let owned = known.iter().filter(|object| !references(&object.state).is_empty());
    candidates.extend(owned.map(|&object| object.clone()));

    let deleted: HashSet<&str> = deleted.iter().map(|object| uid(&object.state)).collect();
    let mut seen = HashSet::new();
    candidates.retain(|Live { reference, state, .. }| {
        (is_kept(state) || loss_on_deletion(reference, state).is_some())
            && !is_terminating(state)
            && seen.insert(uid(state).to_owned())
    });
    let owners = Owners::read(cluster, &candidates, deleted).await?;
    let dependents = candidates.into_iter().filter(|object| !owners.is_ephemeral_claim(object));
    let found =
        dependents.filter_map(|object| Some(Dependent { roots: owners.roots(&object.state)?, object }));
    Ok(Dependents { found: found.collect(), unseen })
}

/// Takes the owner references off an object, so that it outlives its owners.
pub(super) async fn orphan(cluster: &Cluster, object: &Live) -> Result<(), ApiError> {
    let Live { resource, reference, state } = object;
    let patch = json!({"metadata": {"uid": uid(state), "ownerReferences": null}});
    let namespace = reference.namespace.as_deref();
    match cluster.client().patch(resource, namespace, &reference.name, Patch::Merge(&patch)).await {
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(()),
    }
}

/// Where protected dependents may be. An owner with a namespace has dependents only there.
fn collections_at_risk(deleted: &[&Live]) -> HashSet<Collection> {
    let mut collections = HashSet::new();
    for Live { resource, reference, .. } in deleted {
        let namespace = reference.namespace.as_deref();
        let mut resources = vec![kinds::claims()];
        if namespace.is_none() {
            resources.extend([kinds::volumes(), kinds::namespaces(), kinds::crds()]);
        } else if !resource.is_built_in() {
            // Operators keep passwords and keys in these.
            resources.extend([kinds::secrets(), kinds::config_maps()]);
        }
        collections.extend(resources.iter().map(|resource| Collection::new(resource, namespace)));
    }
    collections
}

/// The metadata of the objects that have an owner. `None` if the credentials may not list them.
async fn list_owned(cluster: &Cluster, collection: &Collection) -> Result<Option<Vec<Live>>, ApiError> {
    let listing = match cluster.list_metadata(collection).await {
        Err(error) if error.is_forbidden() => return Ok(None),
        listing => listing?,
    };
    let owned = listing.items.iter().filter(|item| item.has_owner());
    Ok(Some(owned.map(|item| Live::listed(&collection.resource, item)).collect()))
}

fn references(object: &Value) -> &[Value] {
    items(&object["metadata"]["ownerReferences"])
}

enum OwnerState {
    Present(Value),
    Gone,
    /// Its kind is not served, or may not be read.
    Unknown,
}

/// The owners of some objects, and theirs in turn.
struct Owners<'a> {
    deleted: HashSet<&'a str>,
    /// By uid, apart from those that are deleted.
    others: HashMap<String, OwnerState>,
}

impl<'a> Owners<'a> {
    async fn read(cluster: &Cluster, objects: &[Live], deleted: HashSet<&'a str>) -> Result<Self, ApiError> {
        let mut others = HashMap::new();
        let mut generation: Vec<Value> = objects.iter().map(|object| object.state.clone()).collect();
        while !generation.is_empty() {
            let mut reads = HashMap::new();
            for object in &generation {
                for reference in references(object) {
                    let id = text(&reference["uid"]);
                    // A deleted Pod is read all the same, for its ephemeral volumes.
                    if !others.contains_key(id) && (!deleted.contains(id) || reference["kind"] == "Pod") {
                        reads.insert(id.to_owned(), read_owner(cluster, object, reference));
                    }
                }
            }
            let (ids, reads): (Vec<_>, Vec<_>) = reads.into_iter().unzip();
            let states = try_join_all(reads).await?;
            generation = states.iter().filter_map(OwnerState::present).cloned().collect();
            others.extend(ids.into_iter().zip(states));
        }
        Ok(Self { deleted, others })
    }

    /// The deleted objects to which the object's owners lead. `None` unless it would be collected because of them,
    /// for which every one of its owners has to go.
    fn roots(&self, object: &Value) -> Option<HashSet<String>> {
        let mut roots = HashSet::new();
        let mut seen = HashSet::new();
        let mut open: Vec<&Value> = references(object).iter().collect();
        while let Some(reference) = open.pop() {
            let id = text(&reference["uid"]);
            if self.deleted.contains(id) {
                roots.insert(id.to_owned());
            } else if seen.insert(id) {
                match self.others.get(id)? {
                    OwnerState::Gone => {}
                    OwnerState::Present(owner) if is_terminating(owner) => {}
                    OwnerState::Present(owner) if references(owner).is_empty() => return None,
                    OwnerState::Present(owner) => open.extend(references(owner)),
                    OwnerState::Unknown => return None,
                }
            }
        }
        (!roots.is_empty()).then_some(roots)
    }

    /// Whether it is the claim of a generic ephemeral volume, which is meant to go with its pod.
    fn is_ephemeral_claim(&self, object: &Live) -> bool {
        let owners = references(&object.state).iter().filter(|reference| reference["kind"] == "Pod");
        let mut pods = owners.filter_map(|reference| self.others.get(text(&reference["uid"]))?.present());
        object.reference.is("", "PersistentVolumeClaim")
            && pods.any(|pod| {
                items(&pod["spec"]["volumes"]).iter().any(|volume| {
                    let name = format!("{}-{}", text(&pod["metadata"]["name"]), text(&volume["name"]));
                    volume["ephemeral"].is_object() && name == object.reference.name
                })
            })
    }
}

impl OwnerState {
    fn present(&self) -> Option<&Value> {
        match self {
            Self::Present(state) => Some(state),
            Self::Gone | Self::Unknown => None,
        }
    }
}

async fn read_owner(cluster: &Cluster, object: &Value, reference: &Value) -> Result<OwnerState, ApiError> {
    let catalog = cluster.catalog();
    let namespace = object["metadata"]["namespace"].as_str();
    let resource = catalog.find_successor(text(&reference["apiVersion"]), text(&reference["kind"]));
    let Some(resource) = resource.filter(|it: &&Resource| namespace.is_some() || !it.namespaced) else {
        return Ok(OwnerState::Unknown);
    };
    match cluster.client().get(resource, namespace, text(&reference["name"])).await {
        Ok(Some(owner)) if uid(&owner) == text(&reference["uid"]) => Ok(OwnerState::Present(owner)),
        Ok(_) => Ok(OwnerState::Gone),
        Err(error) if error.is_forbidden() => Ok(OwnerState::Unknown),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owned_by(owners: &[&str]) -> Value {
        json!({"metadata": {"ownerReferences": Vec::from_iter(owners.iter().map(|id| json!({"uid": id})))}})
    }

    #[test]
    fn an_object_is_collected_only_once_every_owner_goes() {
        let others = [
            ("set", OwnerState::Present(owned_by(&["database"]))),
            ("stays", OwnerState::Present(owned_by(&[]))),
            ("loop", OwnerState::Present(owned_by(&["loop"]))),
            ("gone", OwnerState::Gone),
            ("hidden", OwnerState::Unknown),
        ];
        let owners = Owners {
            deleted: ["database"].into(),
            others: others.map(|(id, it)| (id.to_owned(), it)).into(),
        };
        for (references, is_collected) in [
            (&["database"][..], true),
            (&["set"], true),
            (&["set", "gone"], true),
            (&["database", "stays"], false),
            (&["database", "hidden"], false),
            (&["gone"], false),
            (&["loop"], false),
            (&[], false),
        ] {
            assert_eq!(owners.roots(&owned_by(references)).is_some(), is_collected, "{references:?}");
        }
    }
}
