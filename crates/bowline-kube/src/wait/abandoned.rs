//! Replacing the pods at which a StatefulSet's controller is stuck.

use std::time::Duration;

use bowline_core::event::ObjectChange;
use bowline_core::{Diagnostic, ErrorClass, ObjectRef};
use serde_json::{Value, json};

use super::Wait;
use super::pods::{Rollout, Source, rollout_of};
use crate::change::Observer;
use crate::cluster::Cluster;
use crate::json::{number, text, uid};
use crate::kinds;
use crate::object::Live;
use crate::readiness::Readiness;
use crate::readiness::stall::is_observed;
use crate::readiness::stateful_pods::{Predecessor, is_abandoned};

/// How long a node that does not wait gives the controller to see a change.
const OBSERVATION_TIMEOUT: Duration = Duration::from_secs(10);

/// Leave to delete a StatefulSet's unready pods of an abandoned revision.
#[derive(Clone, Copy)]
pub struct PodReplacer<'a> {
    pub predecessor: Predecessor,
    pub observer: Observer<'a>,
}

impl Wait<'_> {
    /// For objects that are not waited for: replaces the pods that are abandoned by now.
    pub async fn replace_abandoned_pods(
        &self,
        cluster: &Cluster,
        objects: &[Live],
    ) -> Result<(), Diagnostic> {
        let rule = |_: &ObjectRef, state: &Value, _| {
            if is_observed(state) {
                return Readiness::Ready;
            }
            Readiness::Waiting("its controller has not seen the change yet".to_owned())
        };
        let wait = Wait { rule: Some(&rule), timeout: OBSERVATION_TIMEOUT, replacer: None, ..*self };
        for set in objects.iter().filter(|object| may_have_abandoned_pods(object)) {
            match wait.until_ready(cluster, vec![set.clone()]).await {
                Err(error) if error.class == ErrorClass::Timeout => continue,
                result => result?,
            }
            let Live { resource, reference, .. } = set;
            if let Some(state) =
                cluster.client().get(resource, reference.namespace.as_deref(), &reference.name).await?
            {
                let set = Live { state, ..set.clone() };
                let rollout = rollout_of(cluster, &set, Source::Server).await;
                self.replace_pods(cluster, &set, &rollout, &mut Vec::new()).await;
            }
        }
        Ok(())
    }

    /// Deletes the abandoned pods but for those whose uids are in `tried`, and adds theirs. Says whether any went.
    pub(super) async fn replace_pods(
        &self,
        cluster: &Cluster,
        set: &Live,
        rollout: &Rollout,
        tried: &mut Vec<String>,
    ) -> bool {
        let Some(replacer) = self.replacer.filter(|_| set.reference.is("apps", "StatefulSet")) else {
            return false;
        };
        let (pods, namespace) = (kinds::pods(), set.reference.namespace.as_deref());
        let mut has_replaced = false;
        for pod in rollout.outdated.iter().filter(|pod| is_abandoned(&set.state, pod, replacer.predecessor)) {
            if tried.iter().any(|known| known == uid(pod)) {
                continue;
            }
            let reference = pods.reference(namespace, text(&pod["metadata"]["name"]));
            // Only as it was judged: it may have become ready since.
            let preconditions =
                json!({"uid": uid(pod), "resourceVersion": pod["metadata"]["resourceVersion"]});
            let options = json!({"preconditions": preconditions});
            match cluster.client().delete_with(&pods, namespace, &reference.name, options).await {
                Err(error) if error.is_stale() => continue,
                Err(error) => (self.on_warning)(
                    Diagnostic::from(error)
                        .context(format!("{} is stuck at a pod of an abandoned revision", set.reference))
                        .with_hint(format!("delete {reference}")),
                ),
                Ok(_) => {
                    (replacer.observer)(&reference, ObjectChange::Deleted);
                    has_replaced = true;
                }
            }
            tried.push(uid(pod).to_owned());
        }
        has_replaced
    }
}

fn may_have_abandoned_pods(object: &Live) -> bool {
    let count = |field: &str| number(&object.state["status"][field]);
    object.reference.is("apps", "StatefulSet")
        && count("readyReplicas") < count("replicas")
        && (!is_observed(&object.state) || count("updatedReplicas") < count("replicas"))
}
