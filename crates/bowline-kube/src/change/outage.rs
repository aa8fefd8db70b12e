//! Writing past an admission webhook that is down, when the change may be what brings it back.

use futures::future::join_all;

use super::dry_run::with_few_retries;
use super::{ChangeSet, Policy, Step};
use crate::cluster::Cluster;
use crate::json::number;
use crate::object::is_crd;

impl ChangeSet {
    /// If the set mends something that may serve a webhook, the writes before it that a webhook holds up go last.
    pub(super) async fn put_held_up_last(&mut self, cluster: &Cluster, policy: Policy<'_>) {
        let Some(last_repair) = self.steps.iter().rposition(Step::may_revive_webhook) else { return };
        let cluster = &with_few_retries(cluster);
        let trials = self.steps[..last_repair].iter().map(|step| step.is_held_up(cluster, policy));
        let mut held_up = join_all(trials.collect::<Vec<_>>()).await.into_iter();
        let later: Vec<Step> = self.steps.extract_if(.., |_| held_up.next().unwrap_or_default()).collect();
        self.steps.extend(later);
    }
}

impl Step {
    fn may_revive_webhook(&self) -> bool {
        let is_down = match (self.desired.reference.kind.as_str(), &self.live) {
            ("ValidatingWebhookConfiguration" | "MutatingWebhookConfiguration", Some(live)) => {
                !self.desired.is_held_by(live)
            }
            ("Deployment" | "StatefulSet", Some(live)) => number(&live["status"]["availableReplicas"]) == 0,
            ("DaemonSet", Some(live)) => number(&live["status"]["numberAvailable"]) == 0,
            ("Deployment" | "StatefulSet" | "DaemonSet" | "Service", None) => self.previous.is_some(),
            _ => false,
        };
        is_down && !self.is_settled
    }

    async fn is_held_up(&self, cluster: &Cluster, policy: Policy<'_>) -> bool {
        // Nothing that follows can do without these.
        if self.is_settled || is_crd(&self.desired.body) || self.desired.reference.is("", "Namespace") {
            return false;
        }
        let outcome = match &self.live {
            Some(live) => self.dry_run_outcome(cluster, live, policy).await,
            None => self.dry_run_create(cluster, &self.desired.body, policy).await,
        };
        outcome.is_err_and(|error| error.is_webhook_failure())
    }
}
