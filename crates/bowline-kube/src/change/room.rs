//! Making room for an object whose port, address or quota one that is dropped still holds.

use std::time::Duration;

use bowline_core::{Diagnostic, ErrorCode, ObjectRef};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::delete::remove_planned;
use super::{ChangeSet, Danger, DangerKind, Observer, OnLoss, Policy, Removal, Step};
use crate::cluster::Cluster;
use crate::error::ApiError;
use crate::json::{is_terminating, items};
use crate::object::Live;
use crate::retry::backoff;

/// For a port that another write of the same kind gives up.
const HANDOVER_TIME: Duration = Duration::from_secs(10);
pub(super) const PORT_REFUSAL: &str = "already allocated";
pub(super) const QUOTA_REFUSAL: &str = "exceeded quota";

/// An object that the node's new revision no longer has.
#[derive(Clone, Debug)]
pub struct Dropped {
    removal: Removal,
    may_go_first: bool,
}

impl ChangeSet {
    /// Its deletions, for [`ChangeSet::beside`].
    pub fn dropped(&self, may_go_first: impl Fn(&ObjectRef) -> bool) -> Vec<Dropped> {
        let dropped = |removal: &Removal| Dropped {
            may_go_first: may_go_first(&removal.object.reference),
            removal: removal.clone(),
        };
        self.removals.iter().map(dropped).collect()
    }

    /// Tells the set of all that the node drops, in this set or in others.
    pub fn beside(&mut self, dropped: Vec<Dropped>) {
        self.dropped = dropped;
    }

    /// A danger for each object that needs a port or an address of a dropped one which may not go first.
    pub fn blocked_by(&self, dropped: &[Dropped]) -> Vec<Danger> {
        let mut dangers = Vec::new();
        for step in self.steps.iter().filter(|step| !step.is_settled) {
            for holder in
                dropped.iter().filter(|it| !it.may_go_first && step.needs_port_of(&it.removal.object))
            {
                let problem = step.blocked("port or address", &holder.removal.object.reference);
                let danger = Danger::new(DangerKind::Refusal, Some(&step.desired.reference), problem);
                dangers.push(Danger { blocks: true, ..danger });
            }
        }
        dangers
    }

    /// Whether the write that a dry run has refused would get its port or quota on the way.
    pub(super) fn makes_room(&self, step: &Step, refusal: &ApiError) -> bool {
        let Some(want) = Want::of(refusal) else { return false };
        let gives_up_port = |peer: &Step| {
            let before = peer.live.clone().map(|live| peer.desired.live(live));
            before.is_some_and(|before| step.needs_port_of(&before))
                && !step.needs_port_of(&peer.desired.live(peer.desired.body.clone()))
        };
        self.dropped.iter().any(|it| it.may_go_first && want.is_held_by(&it.removal.object, step))
            || (want == Want::Port && self.steps.iter().any(gives_up_port))
    }
}

/// After a wait has failed with `error`: deletes the dropped workloads whose pods hold the quota that those of
/// `waiting` need. Gives the error back if there are none, or none may go first.
pub async fn make_room_for_pods(
    cluster: &Cluster,
    dropped: Vec<Dropped>,
    waiting: &[Live],
    error: Diagnostic,
    observer: Observer<'_>,
) -> Result<(), Diagnostic> {
    if !error.to_string().contains(QUOTA_REFUSAL) {
        return Err(error);
    }
    let mut holders = Vec::new();
    for candidate in dropped {
        let Live { resource, reference, state } = &candidate.removal.object;
        let has_pods = reference.is("", "Pod") || state["spec"]["template"]["spec"]["containers"].is_array();
        if has_pods && waiting.iter().any(|it| it.reference.namespace == reference.namespace) {
            let live =
                cluster.client().get(resource, reference.namespace.as_deref(), &reference.name).await?;
            holders.extend(live.filter(|live| !is_terminating(live)).map(|_| candidate));
        }
    }
    let Some(first) = holders.first() else { return Err(error) };
    if !holders.iter().any(|holder| holder.may_go_first) {
        let holder = &first.removal.object.reference;
        let note = format!("{holder} holds some of the quota, and is deleted only afterwards");
        return Err(error.with_note(note).with_hint(go_first_hint(holder)));
    }
    let removals = holders.into_iter().filter(|it| it.may_go_first).map(|it| it.removal).collect();
    remove_planned(cluster, removals, &[], OnLoss::Spare, None, observer).await.map(drop)
}

fn go_first_hint(ObjectRef { kind, name, .. }: &ObjectRef) -> String {
    format!(
        "let the old one go first with `apply.replace: [{{kind: {kind}, name: {name}}}]`, or drop it in an earlier run"
    )
}

/// What the writes of one set can free.
pub(super) struct Room<'a> {
    dropped: Vec<Dropped>,
    /// The Services that are written, as they were before.
    peers: Vec<Live>,
    deleted: Mutex<Vec<ObjectRef>>,
    timeout: Duration,
    observer: Observer<'a>,
}

impl<'a> Room<'a> {
    pub(super) fn of(set: &mut ChangeSet, timeout: Duration, observer: Observer<'a>) -> Self {
        let services = set.steps.iter().filter(|it| !it.is_settled && it.desired.reference.is("", "Service"));
        let peers = services.filter_map(|step| Some(step.desired.live(step.live.clone()?))).collect();
        Self {
            dropped: std::mem::take(&mut set.dropped),
            peers,
            deleted: Mutex::default(),
            timeout,
            observer,
        }
    }

    /// Those that have not gone first.
    pub(super) fn remaining(self, mut removals: Vec<Removal>) -> Vec<Removal> {
        let deleted = self.deleted.into_inner();
        removals.retain(|removal| !deleted.contains(&removal.object.reference));
        removals
    }

    /// Writes the object. If a dropped one is in its way, that is deleted, and the write repeated until it succeeds.
    pub(super) async fn write(
        &self,
        step: &Step,
        cluster: &Cluster,
        policy: Policy<'_>,
    ) -> Result<Result<Value, ApiError>, Diagnostic> {
        let mut result = step.write(cluster, policy).await;
        let Some(want) = result.as_ref().err().and_then(Want::of) else { return Ok(result) };
        let holders: Vec<&Dropped> =
            self.dropped.iter().filter(|it| want.is_held_by(&it.removal.object, step)).collect();
        let patience = if let Some(first) = holders.first() {
            if !holders.iter().any(|holder| holder.may_go_first) {
                return result.map(Ok).map_err(|error| {
                    step.blocked(want.name(), &first.removal.object.reference)
                        .with_cause(Diagnostic::from(error))
                });
            }
            self.delete(&holders, cluster, policy).await?;
            self.timeout
        } else if want == Want::Port && self.peers.iter().any(|peer| step.needs_port_of(peer)) {
            HANDOVER_TIME
        } else {
            return Ok(result);
        };
        let (started, mut tries) = (Instant::now(), 0);
        while result.as_ref().err().and_then(Want::of).is_some() && started.elapsed() < patience {
            tries += 1;
            sleep(backoff(tries)).await;
            result = step.write(cluster, policy).await;
        }
        Ok(result)
    }

    async fn delete(
        &self,
        holders: &[&Dropped],
        cluster: &Cluster,
        policy: Policy<'_>,
    ) -> Result<(), Diagnostic> {
        let mut deleted = self.deleted.lock().await;
        let due =
            holders.iter().filter(|it| it.may_go_first && !deleted.contains(&it.removal.object.reference));
        let removals: Vec<Removal> = due.map(|holder| holder.removal.clone()).collect();
        deleted.extend(removals.iter().map(|removal| removal.object.reference.clone()));
        remove_planned(cluster, removals, &[], policy.on_loss, None, self.observer).await.map(drop)
    }
}

/// What the server lacks for a write. Only the words of its refusal tell.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Want {
    Port,
    Quota,
}

impl Want {
    fn of(error: &ApiError) -> Option<Self> {
        let status = error.status()?;
        match status.code {
            403 if status.message.contains(QUOTA_REFUSAL) => Some(Self::Quota),
            422 | 500 if status.message.contains(PORT_REFUSAL) => Some(Self::Port),
            _ => None,
        }
    }

    fn is_held_by(self, holder: &Live, step: &Step) -> bool {
        let (theirs, own) = (&holder.reference, &step.desired.reference);
        match self {
            Self::Port => step.needs_port_of(holder),
            Self::Quota => theirs.is(&own.group, &own.kind) && theirs.namespace == own.namespace,
        }
    }

    fn name(self) -> &'static str {
        if self == Self::Port { "port or address" } else { "quota" }
    }
}

impl Step {
    fn needs_port_of(&self, other: &Live) -> bool {
        let own = &self.desired.reference;
        [own, &other.reference].iter().all(|object| object.is("", "Service"))
            && *own != other.reference
            && allocations(&self.desired.body)
                .any(|wanted| allocations(&other.state).any(|held| held == wanted))
    }

    fn blocked(&self, what: &str, holder: &ObjectRef) -> Diagnostic {
        let message = format!(
            "{} needs the {what} of {holder}, which is deleted only after it",
            self.desired.reference
        );
        Diagnostic::coded(ErrorCode::ApiRejected, message).with_hint(go_first_hint(holder))
    }
}

/// The node ports and addresses of a Service, which no other can have.
fn allocations(service: &Value) -> impl Iterator<Item = &Value> {
    let spec = &service["spec"];
    let node_ports = items(&spec["ports"]).iter().map(|port| &port["nodePort"]);
    let all = node_ports
        .chain([&spec["healthCheckNodePort"], &spec["clusterIP"]])
        .chain(items(&spec["clusterIPs"]));
    all.filter(|value| !(value.is_null() || **value == 0 || *value == "" || *value == "None"))
}
