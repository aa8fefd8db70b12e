//! Whether a workload's pods are being refused, and whether that is going to last.

use serde_json::Value;

use super::pods::{Rollout, Source, events_of};
use crate::change::quantity;
use crate::cluster::Cluster;
use crate::json::{condition, condition_at, text, uid};
use crate::kinds;
use crate::object::Live;
use crate::readiness::stall::{Stall, is_observed, is_on_its_way};
use crate::resource::Collection;

/// Tells a refusal of this run from an earlier one, which its controller may not try again for minutes.
pub(super) struct RefusalHistory {
    /// The workload's `ReplicaFailure` when the wait began.
    condition: Option<Value>,
    /// Whether its controller had nothing new to act on by then.
    was_at_rest: bool,
    /// The latest refusal when it was first looked for, as the uid and count of its event.
    first_event: Option<String>,
}

impl RefusalHistory {
    pub(super) fn of(workload: &Value) -> Self {
        Self {
            condition: condition(workload, "ReplicaFailure").cloned(),
            was_at_rest: is_observed(workload) || workload["status"]["startTime"].is_string(),
            first_event: None,
        }
    }

    /// The refusal that holds the rollout up. None does while one of its pods is on its way.
    pub(super) async fn stall(
        &mut self,
        cluster: &Cluster,
        object: &Live,
        rollout: &Rollout,
        source: Source,
    ) -> Option<Stall> {
        if rollout.pods.iter().chain(&rollout.outdated).any(is_on_its_way) {
            return None;
        }
        let (refusal, is_old) = self.latest(cluster, object, rollout).await?;
        let stall = Stall::without_pod(&refusal);
        // The server is asked only before the wait gives up.
        let passes =
            is_old || (source == Source::Server && quota_may_yield(cluster, object, rollout, &refusal).await);
        Some(if passes { stall.passing() } else { stall })
    }

    /// The condition or event that tells of the latest refusal, and whether that is from before the wait.
    async fn latest(&mut self, cluster: &Cluster, object: &Live, rollout: &Rollout) -> Option<(Value, bool)> {
        let latest_event = async || {
            let mut events = events_of(cluster, &object.reference, &rollout.creator).await;
            events.pop().filter(|event| event["reason"] == "FailedCreate")
        };
        if let Some(failure) = condition_at(&rollout.creator, "ReplicaFailure", "True") {
            // A condition stays as it is through further refusals, so only an event shows one.
            let is_same = |earlier: &Value| {
                ["lastTransitionTime", "message"].iter().all(|key| earlier[key] == failure[key])
            };
            if !self.condition.as_ref().is_some_and(is_same) {
                return Some((failure.clone(), false));
            }
            let event = latest_event().await;
            let is_old = !self.has_changed(event.as_ref());
            return Some((event.unwrap_or_else(|| failure.clone()), is_old));
        }
        // The other controllers tell of a refused pod only in an event.
        let has_no_condition = match object.reference.kind.as_str() {
            "StatefulSet" | "DaemonSet" => true,
            "Job" => rollout.pods.is_empty(),
            _ => false,
        };
        if !has_no_condition || rollout.creator.is_null() {
            return None;
        }
        let event = latest_event().await;
        let is_old = self.was_at_rest && !self.has_changed(event.as_ref());
        Some((event?, is_old))
    }

    fn has_changed(&mut self, event: Option<&Value>) -> bool {
        let stamp = event.map(|event| format!("{} {}", uid(event), event["count"])).unwrap_or_default();
        *self.first_event.get_or_insert_with(|| stamp.clone()) != stamp && event.is_some()
    }
}

/// Whether a quota has refused the pod, and has room for it by now or may soon.
async fn quota_may_yield(cluster: &Cluster, object: &Live, rollout: &Rollout, refusal: &Value) -> bool {
    let Some(request) = QuotaRequest::parse(text(&refusal["message"])) else { return false };
    let namespace = object.reference.namespace.as_deref();
    match cluster.client().get(&kinds::quotas(), namespace, request.quota).await {
        Ok(Some(quota)) if !request.fits(&quota) => {}
        Ok(_) => return true,
        // With no way to tell, a rollout that has begun gets the benefit of the doubt.
        Err(_) => return !rollout.pods.is_empty(),
    }
    // A pod that stops frees its share, and one that starts lets an older one stop.
    let pods = cluster.client().list(&Collection::new(&kinds::pods(), namespace)).await;
    pods.is_ok_and(|listing| listing.items.iter().any(|pod| is_on_its_way(&pod.json())))
}

/// What a pod asked of the quota that refused it.
struct QuotaRequest<'m> {
    quota: &'m str,
    amounts: Vec<(&'m str, f64)>,
}

impl<'m> QuotaRequest<'m> {
    /// Reads `exceeded quota: NAME, requested: cpu=1,pods=1, used: ...`.
    fn parse(message: &'m str) -> Option<Self> {
        let (quota, rest) = message.split_once("exceeded quota: ")?.1.split_once(", requested: ")?;
        let amount = |pair: &'m str| {
            let (resource, amount) = pair.split_once('=')?;
            Some((resource, quantity(&amount.into())?))
        };
        Some(Self {
            quota,
            amounts: rest.split_once(", used: ")?.0.split(',').map(amount).collect::<Option<_>>()?,
        })
    }

    fn fits(&self, quota: &Value) -> bool {
        self.amounts.iter().all(|&(resource, amount)| {
            let used = quantity(&quota["status"]["used"][resource]).unwrap_or(0.0);
            // Thousandths do not add up exactly.
            quantity(&quota["spec"]["hard"][resource]).is_none_or(|hard| used + amount <= hard + 1e-6)
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_request_fits_once_each_of_its_resources_does() {
        let message = r#"pods "a" is forbidden: exceeded quota: team, requested: cpu=200m,pods=1, used: cpu=1,pods=2, limited: cpu=1,pods=2"#;
        let request = QuotaRequest::parse(message).unwrap();
        let fits = |hard: Value| {
            request.fits(&json!({"spec": {"hard": hard}, "status": {"used": {"cpu": "100m", "pods": "2"}}}))
        };
        assert_eq!(request.quota, "team");
        assert!(fits(json!({"cpu": "300m", "pods": "3"})) && fits(json!({"cpu": "1"})));
        assert!(!fits(json!({"cpu": "299m", "pods": "3"})) && !fits(json!({"cpu": "1", "pods": "2"})));
        assert!(QuotaRequest::parse("failed quota: team: must specify cpu").is_none());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_message_is_read_or_passed_over(name in "[a-z.-]{1,9}", pods in 0..99_u32, junk in "[a-z0-9=, :é]{0,30}") {
            let message = format!("{junk}exceeded quota: {name}, requested: pods={pods}, used: {junk}");
            let request = QuotaRequest::parse(&message).unwrap();
            prop_assert_eq!((request.quota, request.amounts), (name.as_str(), vec![("pods", f64::from(pods))]));
            let garbled = format!("exceeded quota: {name}, requested: {junk}, used: ");
            prop_assert!(QuotaRequest::parse(&garbled).is_none_or(|request| request.fits(&Value::Null)));
        }
    }
}
