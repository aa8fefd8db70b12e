//! Taking out of a node's deletions what has to stay. The rules are the same for every kind of node and command.

use std::collections::BTreeSet;

use bowline_chart::HookEvent;
use bowline_core::{Diagnostic, ObjectRef};
use bowline_kube::change::{ChangeSet, Loss, Spared};
use bowline_kube::json::{is_terminating, text};
use bowline_kube::object::{Live, Object, is_crd};
use bowline_kube::{ApiError, served_by};
use futures::future::join_all;
use jiff::Timestamp;
use serde_json::Value;

use super::removal::Removals;
use super::retained::{Retained, is_claim, with_older_claims};
use crate::cluster::node_context::NodeContext;
use crate::context::items::{self, Item};
use crate::kinds::staying::{StayReason, Staying};
use crate::kinds::{self, OpenNode};
use crate::store::history::{History, RevisionSummary};

const ROLLOUT_EVENTS: [HookEvent; 4] =
    [HookEvent::PreInstall, HookEvent::PostInstall, HookEvent::PreUpgrade, HookEvent::PostUpgrade];

/// What the revisions that are being undone have created.
#[derive(Debug, Default)]
pub(crate) struct Created {
    listed: BTreeSet<ObjectRef>,
    /// The start of the first of them that keeps no such list, in Unix seconds.
    unlisted_since: Option<i64>,
}

impl Created {
    pub(crate) fn since(first: u32, revisions: &[RevisionSummary]) -> Self {
        let mut created = Self::default();
        for revision in revisions.iter().filter(|revision| revision.number >= first) {
            match (&revision.details, revision.updated) {
                (Some(details), _) => created.listed.extend(details.created.iter().cloned()),
                (None, Some(started)) => drop(created.unlisted_since.get_or_insert(started.as_second())),
                (None, None) => {}
            }
        }
        created
    }

    fn contains(&self, object: &Live) -> bool {
        let born = text(&object.state["metadata"]["creationTimestamp"]).parse::<Timestamp>().ok();
        self.listed.contains(&object.reference)
            || self.unlisted_since.zip(born).is_some_and(|(since, born)| born.as_second() >= since)
    }
}

/// Plans the deletions of one node.
pub(crate) struct Sparing<'s> {
    pub cx: &'s NodeContext<'s>,
    pub node: &'s dyn OpenNode,
    pub history: &'s History,
    /// Present for an undo.
    pub created: Option<&'s Created>,
}

impl Sparing<'_> {
    /// For a node that goes.
    pub(crate) async fn of_whole_node(&self) -> Result<Removals, Diagnostic> {
        let mut sets = self.node.plan_removals().await?;
        let hooks = self.node.hook_objects(&HookEvent::ALL);
        let removals = self.spare(&mut sets, &hooks).await?;
        Ok(Removals { sets, ..removals })
    }

    /// For the objects that a node which stays has dropped.
    pub(crate) async fn of_dropped(&self) -> Result<Removals, Diagnostic> {
        let mut sets = self.node.plan_removals().await?;
        let removals = self.spare(&mut sets, &[]).await?;
        Ok(Removals { sets, ..removals })
    }

    /// The same, where they are deleted with the other `changes`.
    pub(crate) async fn within(&self, changes: &mut ChangeSet) -> Result<Removals, Diagnostic> {
        if changes.removals().next().is_none() && changes.spared().is_empty() {
            return Ok(Removals::default());
        }
        let sets = std::slice::from_mut(changes);
        let objects = self.node.hook_objects(&ROLLOUT_EVENTS);
        let is_hook = |live: &Live| objects.iter().any(|hook| hook.reference == live.reference);
        let mut in_other_roles = take(sets, |live| is_hook(live).then_some(StayReason::BecomesHook));
        let is_brought = |live: &Live| is_crd(&live.state) && self.node.brings_crd(&live.reference.name);
        in_other_roles.extend(take(sets, |live| is_brought(live).then_some(StayReason::ChartCrd)));
        let mut removals = self.spare(sets, &[]).await?;
        removals.staying.extend(in_other_roles);
        Ok(removals)
    }

    /// `hooks` are those of a node that goes, whose objects stay.
    async fn spare(&self, sets: &mut [ChangeSet], hooks: &[Object]) -> Result<Removals, Diagnostic> {
        let cx = self.cx;
        let mut staying = take(sets, |live| {
            if self.created.is_some_and(|created| !created.contains(live)) {
                return Some(StayReason::NotCreated);
            }
            cx.options.declared_elsewhere.get(&live.reference).cloned().map(StayReason::Declared)
        });
        if self.created.is_some() {
            let takers = with_older_claims(cx, sets.iter().flat_map(ChangeSet::removals).collect()).await?;
            staying.extend(take(sets, |live| {
                takers.contains(&live.reference).then_some(StayReason::OlderClaims)
            }));
        }
        let spared: Vec<Spared> = sets.iter().flat_map(ChangeSet::spared).cloned().collect();
        let mut has_survivors = false;
        if let Some(created) = self.created {
            let older = staying.iter().filter(|it| it.reason.is_leftover()).map(|it| &it.object);
            // What stays for the sake of its claims goes on running, so the record has to go on listing it.
            let spared = spared.iter().filter(|it| !created.listed.contains(&it.object) || has_claims(it));
            has_survivors = self.owns_any(older.chain(spared.map(|it| &it.object)).collect()).await?;
        }

        let leaving: Vec<&Live> = sets.iter().flat_map(ChangeSet::removals).collect();
        let mut retained =
            Retained::find(cx, &leaving, self.history.labels.is_some() && cx.options.removes).await?;
        let spared_claims = spared.iter().filter(|it| is_claim(&it.object));
        retained.marked.extend(spared_claims.map(|it| it.object.clone()));
        staying.extend(
            retained
                .claims
                .iter()
                .filter(|claim| spared.iter().all(|it| it.object != **claim))
                .map(|claim| Staying { object: claim.clone(), reason: StayReason::Claim }),
        );

        let mut has_hook_claim = false;
        for claim in hooks.iter().filter(|hook| is_claim(&hook.reference)) {
            has_hook_claim |= cx.read(claim).await?.is_some();
        }
        let keeps_data = has_hook_claim
            || retained.has_unseen_claims
            || staying.iter().any(|it| holds_data(&it.object))
            || spared.iter().any(|it| holds_data(&it.object) || has_claims(it));
        if keeps_data {
            // Where it is not known which Secrets hold generated values, any may.
            let generated = self.history.generated_secrets().or_else(|| self.generated_by_kind());
            let is_generated = |object: &ObjectRef| {
                object.is("", "Secret")
                    && generated.as_ref().is_none_or(|generated| generated.contains(object))
            };
            let secrets =
                take(sets, |live| is_generated(&live.reference).then_some(StayReason::GeneratedValues));
            let of_hooks =
                hooks.iter().map(|hook| &hook.reference).filter(|it| is_generated(it) && !it.name.is_empty());
            retained.marked.extend(secrets.iter().map(|secret| &secret.object).chain(of_hooks).cloned());
            staying.extend(secrets);
            retained.keep_secrets();
        }
        let earlier = retained.secrets.iter().cloned();
        staying.extend(earlier.map(|object| Staying { object, reason: StayReason::GeneratedValues }));
        Ok(Removals { sets: Vec::new(), staying, retained, has_survivors })
    }

    /// A revision that failed early lists objects that it never came to adopt.
    async fn owns_any(&self, objects: Vec<&ObjectRef>) -> Result<bool, ApiError> {
        let cx = self.cx;
        let catalog = cx.cluster.catalog();
        let stubs: Vec<Item> =
            objects.into_iter().filter_map(|object| items::stub(&catalog, object)).collect();
        let owner = kinds::of(cx.node).owner();
        for object in items::resolve_stored(&catalog, &stubs, &cx.node.namespace) {
            if cx.read(&object).await?.is_some_and(|live| owner.owns(&live.state)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// For records without details. Only a chart generates values.
    fn generated_by_kind(&self) -> Option<BTreeSet<ObjectRef>> {
        (!kinds::of(self.cx.node).owner().is_release()).then(BTreeSet::new)
    }
}

/// Takes out of the sets each deletion for which there is a reason to stay.
fn take(sets: &mut [ChangeSet], reason: impl Fn(&Live) -> Option<StayReason>) -> Vec<Staying> {
    let mut staying = Vec::new();
    for set in sets {
        let taken = set.split_off(|live| reason(live).is_some());
        let explained = |live: &Live| Some(Staying { object: live.reference.clone(), reason: reason(live)? });
        staying.extend(taken.removals().filter_map(explained));
    }
    staying
}

/// Whether it was spared because claims would go with it.
fn has_claims(spared: &Spared) -> bool {
    match spared.loss {
        Some(Loss::Dependent(_) | Loss::Member(_) | Loss::UnseenClaims) => true,
        Some(Loss::Volume) => spared.object.is("apps", "StatefulSet"),
        _ => false,
    }
}

fn holds_data(object: &ObjectRef) -> bool {
    is_claim(object) || object.is("", "PersistentVolume") || object.is("apps", "StatefulSet")
}

/// What a node has brought that is not deleted with it, and exists: a chart's `crds/`, and the objects of its hooks.
pub(crate) async fn unowned(cx: &NodeContext<'_>, node: &dyn OpenNode) -> Result<Vec<Staying>, Diagnostic> {
    let catalog = cx.cluster.catalog();
    let is_served =
        |crd: &&Value| served_by(crd).iter().any(|it| catalog.find(&it.api_version, &it.kind).is_some());
    let crd = |crd: &Value| Staying {
        object: bowline_kube::kinds::crds().reference(None, text(&crd["metadata"]["name"])),
        reason: StayReason::ChartCrd,
    };
    let mut staying: Vec<Staying> = node.recorded()?.crds.iter().filter(is_served).map(crd).collect();
    let mut hooks = node.hook_objects(&HookEvent::ALL);
    hooks.retain(|hook| !hook.reference.name.is_empty());
    // One that cannot be read cannot be listed, which is no reason to fail.
    let live = join_all(hooks.iter().map(|hook| cx.read(hook)).collect::<Vec<_>>()).await;
    let left = live.into_iter().flatten().flatten().filter(|live| !is_terminating(&live.state));
    staying.extend(left.map(|live| Staying { object: live.reference, reason: StayReason::Hook }));
    Ok(staying)
}
