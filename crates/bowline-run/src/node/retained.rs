//! The claims and Secrets that outlive their node. A label lets a later `delete --allow-destroy` find them.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use bowline_core::{Diagnostic, ErrorCode, Hasher, ObjectRef};
use bowline_kube::change::{Loss, is_kept, loss_on_deletion, remove};
use bowline_kube::json::{is_terminating, items, label, text};
use bowline_kube::object::{Live, mounts};
use bowline_kube::{ApiError, Collection, Resource, kinds};
use futures::future::join_all;
use serde_json::{Value, json};

use super::occupants::Owners;
use crate::cluster::labels::RETAINED_LABEL;
use crate::cluster::node_context::NodeContext;

/// Not the manager of any node, so that no apply takes the label for its own.
const LABEL_MANAGER: &str = "bowline-retention";

#[derive(Debug, Default)]
pub(crate) struct Retained {
    /// Those that stay: of the StatefulSets that go, and what an earlier run has retained.
    pub claims: Vec<ObjectRef>,
    /// Those that an earlier run has retained, and that stay.
    pub secrets: Vec<ObjectRef>,
    /// Whether there may be such claims, which the credentials cannot list.
    pub has_unseen_claims: bool,
    /// The claims and Secrets that get the label.
    pub marked: Vec<ObjectRef>,
    /// Under `delete --allow-destroy`, what goes too: claims first.
    pub destroyed: Vec<Live>,
}

pub(crate) fn is_claim(object: &ObjectRef) -> bool {
    object.is("", "PersistentVolumeClaim")
}

impl Retained {
    /// `leaving` are the node's objects that are about to be deleted. If the node `is_going`, or under
    /// `delete --allow-destroy`, what earlier runs have retained counts too.
    pub(crate) async fn find(
        cx: &NodeContext<'_>,
        leaving: &[&Live],
        is_going: bool,
    ) -> Result<Self, ApiError> {
        let mut retained = Self::default();
        // A StatefulSet whose deletion is a loss takes its claims along.
        let leaves_claims = |it: &&&Live| {
            it.reference.is("apps", "StatefulSet")
                && !items(&it.state["spec"]["volumeClaimTemplates"]).is_empty()
                && loss_on_deletion(&it.reference, &it.state) != Some(Loss::Volume)
        };
        let sets: Vec<&Live> = leaving.iter().filter(leaves_claims).copied().collect();
        let mut found = Vec::new();
        for namespace in sets.iter().map(|set| set.reference.namespace.as_deref()).collect::<BTreeSet<_>>() {
            let claims = list(cx, &kinds::claims(), namespace, "").await?;
            retained.has_unseen_claims |= claims.is_none();
            found.extend(
                claims.into_iter().flatten().filter(|claim| sets.iter().any(|set| is_claim_of(set, claim))),
            );
        }
        retained.marked = found.iter().map(|claim| claim.reference.clone()).collect();
        if is_going || cx.options.removes_retained {
            found.extend(retained_earlier(cx).await?);
        }

        let owner = crate::kinds::of(cx.node).owner();
        let mut seen: HashSet<ObjectRef> = leaving.iter().map(|live| live.reference.clone()).collect();
        for live in found.into_iter().filter(|live| seen.insert(live.reference.clone())) {
            let is_anothers = owner.other_owner(&live.state).is_some_and(|other| other != owner.to_string());
            if cx.options.removes_retained && !is_kept(&live.state) && !is_anothers {
                retained.destroyed.push(live);
            } else if is_claim(&live.reference) {
                retained.claims.push(live.reference);
            } else if !is_anothers {
                retained.secrets.push(live.reference);
            }
        }
        Ok(retained)
    }

    /// For when a claim stays after all.
    pub(crate) fn keep_secrets(&mut self) {
        let secrets = self.destroyed.extract_if(.., |live| !is_claim(&live.reference));
        self.secrets.extend(secrets.map(|live| live.reference));
    }

    /// Comes before the deletions, so that a killed run leaves nothing that cannot be found.
    pub(crate) async fn label(&self, cx: &NodeContext<'_>) {
        let patch = json!({"metadata": {"labels": {RETAINED_LABEL: mark(cx)}}});
        let label = async |object: &ObjectRef| {
            let resource = if is_claim(object) { kinds::claims() } else { kinds::secrets() };
            match cx.cluster.client().merge_as(LABEL_MANAGER, &resource, object, &patch).await {
                Err(error) if !error.is_not_found() => {
                    cx.warn(
                        Diagnostic::from(error).context(format!("a later `delete` will not find {object}")),
                    );
                }
                _ => {}
            }
        };
        join_all(self.marked.iter().map(label).collect::<Vec<_>>()).await;
    }

    /// Comes after the node's own objects have gone, so that whatever still uses a claim is someone else's.
    pub(crate) async fn destroy(&mut self, cx: &NodeContext<'_>) -> Result<(), Diagnostic> {
        let mut objects = std::mem::take(&mut self.destroyed);
        let users = users_of_claims(cx, &objects).await?;
        for (claim, user) in &users {
            cx.warn(Diagnostic::coded(
                ErrorCode::ObjectKept,
                format!("{claim} stays, with the node's Secrets, since {user} uses it"),
            ));
        }
        objects.retain(|live| {
            users.is_empty() || (is_claim(&live.reference) && !users.contains_key(&live.reference))
        });
        if objects.is_empty() {
            return Ok(());
        }
        cx.context.before_write().await?;
        let lingering = remove(&cx.cluster, objects, &|object, change| cx.changed(object, change)).await?;
        cx.until_gone(lingering).await
    }
}

/// The claims and then the Secrets that have the node's label. Secrets stay only with claims, so one list mostly tells.
pub(crate) async fn retained_earlier(cx: &NodeContext<'_>) -> Result<Vec<Live>, ApiError> {
    let (mark, namespace) = (mark(cx), Some(cx.node.namespace.as_str()));
    // With the label's key alone, the nodes of a namespace share the request.
    let mut found = list(cx, &kinds::claims(), namespace, RETAINED_LABEL).await?.unwrap_or_default();
    found.retain(|claim| label(&claim.state, RETAINED_LABEL) == Some(&mark));
    if !found.is_empty() || cx.options.removes_retained {
        let selector = format!("{RETAINED_LABEL}={mark}");
        found.extend(list(cx, &kinds::secrets(), namespace, &selector).await?.into_iter().flatten());
    }
    Ok(found)
}

/// The StatefulSets among `leaving` that would take along a claim which they did not make.
pub(crate) async fn with_older_claims(
    cx: &NodeContext<'_>,
    leaving: Vec<&Live>,
) -> Result<Vec<ObjectRef>, ApiError> {
    // These times are all in one format, and so sort as text.
    let born = |live: &Live| text(&live.state["metadata"]["creationTimestamp"]).to_owned();
    let mut takers = Vec::new();
    for set in leaving.into_iter().filter(|it| it.reference.is("apps", "StatefulSet")) {
        if loss_on_deletion(&set.reference, &set.state) != Some(Loss::Volume) {
            continue;
        }
        let claims = list(cx, &kinds::claims(), set.reference.namespace.as_deref(), "").await?;
        if claims.is_none_or(|claims| {
            claims.iter().any(|claim| is_claim_of(set, claim) && born(claim) < born(set))
        }) {
            takers.push(set.reference.clone());
        }
    }
    Ok(takers)
}

/// The value of the label.
fn mark(cx: &NodeContext<'_>) -> String {
    let digest = Hasher::default()
        .field(cx.options.stack_labels.mark())
        .field(&cx.node.namespace)
        .field(&cx.node.name)
        .finish();
    digest.hex()[..40].to_owned()
}

/// Whether the claim has the name that the StatefulSet gives to one of its replicas' claims.
fn is_claim_of(set: &Live, claim: &Live) -> bool {
    let is_from = |template: &Value| {
        let prefix = format!("{}-{}-", text(&template["metadata"]["name"]), set.reference.name);
        claim.reference.name.strip_prefix(&prefix).is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
    };
    set.reference.namespace == claim.reference.namespace
        && items(&set.state["spec"]["volumeClaimTemplates"]).iter().any(is_from)
}

/// For each of the claims among `objects`, a StatefulSet or a Pod that stays and uses it.
async fn users_of_claims(
    cx: &NodeContext<'_>,
    objects: &[Live],
) -> Result<BTreeMap<ObjectRef, ObjectRef>, ApiError> {
    let claims: Vec<&Live> = objects.iter().filter(|live| is_claim(&live.reference)).collect();
    let stateful_sets = cx.cluster.catalog().find("apps/v1", "StatefulSet").cloned();
    let mut owners = Owners::new(cx);
    let mut users = BTreeMap::new();
    for namespace in claims.iter().map(|claim| claim.reference.namespace.as_deref()).collect::<BTreeSet<_>>()
    {
        for resource in stateful_sets.iter().chain([&kinds::pods()]) {
            for user in list(cx, resource, namespace, "").await?.into_iter().flatten() {
                for claim in claims.iter().filter(|claim| is_claim_of(&user, claim) || mounts(&user, claim)) {
                    if !cx.is_spent_hook(&user).await?
                        && !owners.is_leaving(user.state.clone(), namespace, &|_| false).await?
                    {
                        users.entry(claim.reference.clone()).or_insert_with(|| user.reference.clone());
                    }
                }
            }
        }
    }
    Ok(users)
}

/// Those that are not being deleted. `None` if the credentials may not list them.
async fn list(
    cx: &NodeContext<'_>,
    resource: &Resource,
    namespace: Option<&str>,
    labels: &str,
) -> Result<Option<Vec<Live>>, ApiError> {
    let listing = match cx.cluster.list(&Collection::new(resource, namespace).with_labels(labels)).await {
        Err(error) if error.is_forbidden() => return Ok(None),
        listing => listing?,
    };
    let all = listing.items.iter().map(|item| Live::listed(resource, item));
    Ok(Some(all.filter(|live| !is_terminating(&live.state)).collect()))
}
