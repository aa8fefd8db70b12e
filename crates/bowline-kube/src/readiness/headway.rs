//! How far a rollout has come.

use serde_json::Value;

use super::stall::{container_statuses, is_ready};
use crate::json::{number, text};

/// The best that each measure of a rollout has been. Only a new best is progress, so that a pod which flaps makes none.
#[derive(Debug, Default)]
pub(crate) struct Headway(Option<[i64; 7]>);

impl Headway {
    /// Takes in a workload and the pods of its present revision, and says whether it has advanced.
    pub(crate) fn advances(&mut self, live: &Value, pods: &[Value]) -> bool {
        let now = measures(live, pods);
        let before = self.0.unwrap_or(now);
        let best = std::array::from_fn(|at| before[at].max(now[at]));
        self.0 = Some(best);
        best != before
    }
}

fn measures(live: &Value, pods: &[Value]) -> [i64; 7] {
    let status = |field: &str| number(&live["status"][field]);
    let pods = || pods.iter().filter(|pod| pod["status"]["phase"] != "Failed");
    let containers = || pods().flat_map(container_statuses);
    let has_started = |container: &&Value| {
        container["state"]["running"].is_object() || container["state"]["terminated"]["exitCode"] == 0
    };
    let old_pods = status("replicas").saturating_sub(status("updatedReplicas"));
    [
        pods().count() as i64,
        pods().filter(|pod| !text(&pod["spec"]["nodeName"]).is_empty()).count() as i64,
        containers().filter(has_started).count() as i64,
        containers().filter(|container| container["ready"] == true).count() as i64,
        pods().filter(|pod| is_ready(pod)).count() as i64,
        status("succeeded"),
        old_pods.saturating_neg(),
    ]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_new_best_is_progress() {
        let pod = |state: &str| json!({"spec": {"nodeName": "a"}, "status": {"containerStatuses": [{"state": {state: {}}}]}});
        let failed = json!({"status": {"phase": "Failed"}});
        let mut headway = Headway::default();
        for (old_pods, pods, expected) in [
            (2, vec![json!({})], false),
            (2, vec![pod("waiting")], true),
            (2, vec![pod("running")], true),
            (2, vec![pod("waiting")], false),
            (2, vec![pod("running"), failed], false),
            (1, vec![pod("running")], true),
            (1, vec![pod("running"), json!({})], true),
        ] {
            let live = json!({"status": {"replicas": old_pods + 1, "updatedReplicas": 1}});
            assert_eq!(headway.advances(&live, &pods), expected, "{old_pods} old pods and {pods:?}");
        }
    }
}
