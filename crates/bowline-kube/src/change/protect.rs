//! Which changes lose data.

use std::fmt;
use std::time::Duration;

use bowline_core::ObjectRef;
use bowline_core::text::count;
use serde_json::Value;

use crate::cluster::Cluster;
use crate::discovery::served_by;

use crate::json::{annotation, items, text};
use crate::kinds::{CRD_GROUP, CRD_KIND};

use crate::object::is_crd;
use crate::resource::Collection;

/// Marks an object that existed before its node did. Another field manager sets it, so no apply removes it.
pub(super) const ADOPTED: &str = "bowline.dev/adopted";
pub(super) const RESOURCE_POLICY: &str = "helm.sh/resource-policy";

/// What a change would destroy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Loss {
    Volume,
    CustomResources,
    /// The same, where they could be counted.
    Instances(usize),
    NamespaceContents,
    Adopted,
    /// An object that kro deletes with its instance, and whose own deletion is a loss.
    Member(Box<ObjectRef>),
    /// An object that the garbage collector deletes after its owners, and whose own deletion is a loss.
    Dependent(Box<ObjectRef>),
    /// Whatever claims a custom resource owns, where they cannot be listed.
    UnseenClaims,
    /// The claims of this many replicas of a StatefulSet, under `whenScaled: Delete`.
    Replicas(usize),
    /// Versions and fields of a CRD, such as `v1 .spec.size`.
    Schema(Vec<String>),
}

/// Completes "this would lose …".
impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 5;
        match self {
            Self::Volume => f.write_str("the data in its storage"),
            Self::CustomResources => f.write_str("every object of its kind"),
            Self::Instances(0) => f.write_str("its kind, which has 0 instances now"),
            Self::Instances(number) => write!(f, "its {}", count(*number, "instance")),
            Self::NamespaceContents => f.write_str("everything in it"),
            Self::Adopted => f.write_str("an object that was adopted, not created"),
            Self::Member(object) => write!(f, "{object}, which kro deletes with it"),
            Self::Dependent(object) => write!(f, "{object}, which it owns"),
            Self::UnseenClaims => {
                f.write_str("any claims that it owns, which these credentials may not list")
            }
            Self::Replicas(number) => {
                write!(f, "the claims of {}, by `whenScaled: Delete`", count(*number, "replica"))
            }
            Self::Schema(parts) if parts.len() > SHOWN => {
                write!(f, "{} and {} more", parts[..SHOWN].join(", "), parts.len() - SHOWN)
            }
            Self::Schema(parts) => f.write_str(&parts.join(", ")),
        }
    }
}

/// Whether the object asks never to be deleted.
pub fn is_kept(object: &Value) -> bool {
    annotation(object, RESOURCE_POLICY).is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
}

/// What is lost with the object, as far as the object itself tells.
pub fn loss_on_deletion(object: &ObjectRef, live: &Value) -> Option<Loss> {
    let takes_its_claims = || {
        live["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
            && !items(&live["spec"]["volumeClaimTemplates"]).is_empty()
    };
    match (object.group.as_str(), object.kind.as_str()) {
        ("", "PersistentVolumeClaim" | "PersistentVolume") => Some(Loss::Volume),
        ("apps", "StatefulSet") if takes_its_claims() => Some(Loss::Volume),
        ("", "Namespace") => Some(Loss::NamespaceContents),
        (CRD_GROUP, CRD_KIND) => Some(Loss::CustomResources),
        _ => annotation(live, ADOPTED).map(|_| Loss::Adopted),
    }
}

/// For a CRD whose objects can be listed.
pub(super) async fn counted_instances(cluster: &Cluster, live: &Value) -> Option<Loss> {
    let resource = served_by(Some(live).filter(|live| is_crd(live))?).pop()?;
    // A conversion webhook that is down must not hold up the deletion of its CRD.
    let client = cluster.client().with_retry_budget(Duration::ZERO).with_listener(|_| {});
    Some(Loss::Instances(client.list_metadata(&Collection::new(&resource, None)).await.ok()?.items.len()))
}

/// The server refuses a CRD that lacks them.
pub(super) fn dropped_stored_versions(object: &ObjectRef, live: &Value, desired: &Value) -> Vec<String> {
    let stays =
        |name: &Value| items(&desired["spec"]["versions"]).iter().any(|version| version["name"] == *name);
    let stored = items(&live["status"]["storedVersions"]).iter().filter(|_| object.is(CRD_GROUP, CRD_KIND));
    stored.filter(|name| !stays(name)).map(|name| text(name).to_owned()).collect()
}

pub(super) fn loss_on_update(object: &ObjectRef, live: &Value, desired: &Value) -> Option<Loss> {
    if !object.is(CRD_GROUP, CRD_KIND) {
        return None;
    }
    let mut lost = Vec::new();
    for old in served_versions(live) {
        let name = text(&old["name"]);
        match served_versions(desired).find(|new| new["name"] == name) {
            Some(new) => {
                let (old, new) = (&old["schema"]["openAPIV3Schema"], &new["schema"]["openAPIV3Schema"]);
                lost_fields(old, new, &format!("the {name} field "), &mut lost);
            }
            None => lost.push(format!("the served version {name}")),
        }
    }
    (!lost.is_empty()).then_some(Loss::Schema(lost))
}

fn served_versions(crd: &Value) -> impl Iterator<Item = &Value> {
    items(&crd["spec"]["versions"]).iter().filter(|version| version["served"] == true)
}

/// The server prunes from stored objects whatever their schema no longer has.
fn lost_fields(old: &Value, new: &Value, path: &str, lost: &mut Vec<String>) {
    const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
    let keeps_unknown = new[KEEPS_UNKNOWN] == true
        || !matches!(new["additionalProperties"], Value::Null | Value::Bool(false));
    let is_root = path.ends_with(' ');
    if old[KEEPS_UNKNOWN] == true && !keeps_unknown {
        lost.push(format!("{path}.*"));
    }
    for (name, old_field) in old["properties"].as_object().into_iter().flatten() {
        match &new["properties"][name] {
            _ if is_root && matches!(name.as_str(), "apiVersion" | "kind" | "metadata") => {}
            Value::Null if keeps_unknown => {}
            Value::Null => lost.push(format!("{path}.{name}")),
            new_field => lost_fields(old_field, new_field, &format!("{path}.{name}"), lost),
        }
    }
    for (part, step) in [("items", "[]"), ("additionalProperties", ".*")] {
        match (old[part].is_object(), new[part].is_object()) {
            (true, true) => lost_fields(&old[part], &new[part], &format!("{path}{step}"), lost),
            (true, false) if !keeps_unknown => lost.push(format!("{path}{step}")),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn crd(version: &str, spec: Value) -> Value {
        json!({"spec": {"versions": [{"name": version, "served": true, "schema": {"openAPIV3Schema": {"properties": {"spec": spec}}}}]}})
    }

    #[test]
    fn a_crd_loses_what_its_new_schema_would_prune() {
        let live =
            crd("v1", json!({"properties": {"size": {}, "parts": {"items": {"properties": {"id": {}}}}}}));
        let loss = |desired| {
            loss_on_update(&ObjectRef::new(CRD_GROUP, CRD_KIND, None, "w"), &live, &desired)
                .map(|loss| loss.to_string())
        };
        assert_eq!(loss(live.clone()), None);
        assert_eq!(loss(crd("v1", json!({"x-kubernetes-preserve-unknown-fields": true}))), None);
        assert_eq!(loss(crd("v2", json!({}))).unwrap(), "the served version v1");
        assert_eq!(
            loss(crd("v1", json!({"properties": {"parts": {"items": {}}, "new": {}}}))).unwrap(),
            "the v1 field .spec.parts[].id, the v1 field .spec.size"
        );
    }

    #[test]
    fn a_stateful_set_is_protected_only_if_it_takes_its_claims_along() {
        let set = ObjectRef::new("apps", "StatefulSet", Some("a"), "db");
        let live = |policy| json!({"spec": {"volumeClaimTemplates": [{}], "persistentVolumeClaimRetentionPolicy": {"whenDeleted": policy}}});
        assert_eq!(loss_on_deletion(&set, &live("Delete")), Some(Loss::Volume));
        assert_eq!(loss_on_deletion(&set, &live("Retain")), None);
    }
}
