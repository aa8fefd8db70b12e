//! A pod's status at each stage, in the words of a scheduler and a kubelet.

use bowline_core::duration;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::pod::Stage;
use super::rehearsal::invalid_host;
use super::{describe, entry, items, text, timestamp};

pub const CONTAINER_LISTS: [&str; 2] = ["initContainerStatuses", "containerStatuses"];

pub fn of(pod: &Value, stage: &Stage, now: Timestamp) -> Value {
    let writer = Writer { pod, stage, now: timestamp(now) };
    match stage {
        Stage::Unschedulable => {
            let mut scheduled = writer.condition("PodScheduled", false, "Unschedulable");
            scheduled["message"] = json!("0/1 nodes are available: 1 Insufficient cpu.");
            json!({"phase": "Pending", "conditions": [scheduled]})
        }
        _ => writer.on_node(),
    }
}

/// Whether `wanted` says something new. Times and readiness do not count, so a pod that someone made
/// unready by hand stays so.
pub fn differs(current: &Value, wanted: &Value) -> bool {
    gist(current) != gist(wanted)
}

fn gist(status: &Value) -> Vec<&Value> {
    let containers = CONTAINER_LISTS.iter().flat_map(|list| items(&status[list]));
    let states = containers.flat_map(|container| {
        let (waiting, terminated) = (&container["state"]["waiting"], &container["state"]["terminated"]);
        [
            &container["image"],
            &container["restartCount"],
            &waiting["reason"],
            &waiting["message"],
            &terminated["reason"],
        ]
    });
    [&status["phase"], &entry(&status["conditions"], "type", "PodScheduled")["status"]]
        .into_iter()
        .chain(states)
        .collect()
}

struct Writer<'a> {
    pod: &'a Value,
    stage: &'a Stage,
    now: String,
}

impl Writer<'_> {
    fn on_node(&self) -> Value {
        let (init, is_initialized) = self.init_containers();
        let main: Vec<Value> = items(&self.pod["spec"]["containers"])
            .iter()
            .map(|spec| self.container(spec, if is_initialized { self.state(spec) } else { initializing() }))
            .collect();
        let is_ready = main.iter().all(|container| container["ready"] == true);
        let (phase, unready_reason) = match self.stage {
            Stage::Exited { code: 0 } => ("Succeeded", "PodCompleted"),
            Stage::Exited { .. } => ("Failed", "PodFailed"),
            Stage::Running | Stage::CrashLoop { .. } => ("Running", "ContainersNotReady"),
            _ if self.pod["status"]["phase"] == "Running" => ("Running", "ContainersNotReady"),
            _ => ("Pending", "ContainersNotReady"),
        };
        let mut conditions = vec![
            self.condition("PodScheduled", true, ""),
            self.condition("Initialized", is_initialized, "ContainersNotInitialized"),
        ];
        let gates =
            items(&self.pod["spec"]["readinessGates"]).iter().map(|gate| text(&gate["conditionType"]));
        let readiness = ["ContainersReady", "Ready"].into_iter().chain(gates);
        conditions.extend(readiness.map(|kind| self.condition(kind, is_ready, unready_reason)));
        json!({
            "phase": phase,
            "startTime": self.pod["status"]["startTime"].as_str().unwrap_or(&self.now),
            "conditions": conditions,
            "initContainerStatuses": init,
            "containerStatuses": main,
        })
    }

    /// They run in turn, so one that waits holds up all after it. Says whether all have run.
    fn init_containers(&self) -> (Vec<Value>, bool) {
        let mut is_clear = true;
        let status_of = |spec: &Value| {
            let is_sidecar = spec["restartPolicy"] == "Always";
            let state = match self.stage {
                _ if !is_clear => initializing(),
                Stage::Creating => initializing(),
                Stage::Exited { .. } => self.terminated(0),
                _ => self
                    .obstacle(spec)
                    .unwrap_or_else(|| if is_sidecar { self.running() } else { self.terminated(0) }),
            };
            is_clear = state["waiting"].is_null();
            let mut status = self.container(spec, state);
            status["ready"] = json!(status["ready"] == true || (is_clear && !is_sidecar));
            status
        };
        let statuses = items(&self.pod["spec"]["initContainers"]).iter().map(status_of).collect();
        (statuses, is_clear)
    }

    fn state(&self, spec: &Value) -> Value {
        match self.stage {
            Stage::Creating => json!({"waiting": {"reason": "ContainerCreating"}}),
            Stage::Exited { code } => self.terminated(*code),
            Stage::CrashLoop { backoff, .. } => {
                let (backoff, name) = (duration::format(*backoff), text(&spec["name"]));
                let pod = describe(self.pod);
                waiting(
                    "CrashLoopBackOff",
                    &format!("back-off {backoff} restarting failed container={name} pod={pod}"),
                )
            }
            _ => self.obstacle(spec).unwrap_or_else(|| self.running()),
        }
    }

    /// What keeps a container from being created.
    fn obstacle(&self, spec: &Value) -> Option<Value> {
        match self.stage {
            Stage::Misconfigured(message) => Some(waiting("CreateContainerConfigError", message)),
            Stage::PullFailed { all } => {
                let image = text(&spec["image"]);
                let cause = (*all || invalid_host(image).is_some()).then(|| pull_error(image))?;
                Some(waiting(
                    "ImagePullBackOff",
                    &format!("Back-off pulling image \"{image}\": ErrImagePull: {cause}"),
                ))
            }
            _ => None,
        }
    }

    fn container(&self, spec: &Value, state: Value) -> Value {
        let earlier =
            CONTAINER_LISTS.map(|list| entry(&self.pod["status"][list], "name", text(&spec["name"])));
        let earlier_restarts = earlier.iter().find_map(|status| status["restartCount"].as_u64()).unwrap_or(0);
        let (restarts, last_state) = match self.stage {
            Stage::CrashLoop { restarts, .. } if state["waiting"].is_object() => {
                (*restarts, self.terminated(1))
            }
            _ => (0, json!({})),
        };
        let is_running = state["running"].is_object();
        json!({
            "name": spec["name"],
            "image": spec["image"],
            "imageID": "",
            "ready": is_running,
            "started": is_running,
            "restartCount": restarts.max(earlier_restarts),
            "state": state,
            "lastState": last_state,
        })
    }

    fn running(&self) -> Value {
        json!({"running": {"startedAt": self.now}})
    }

    fn terminated(&self, code: u8) -> Value {
        let reason = if code == 0 { "Completed" } else { "Error" };
        json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": self.now, "finishedAt": self.now}})
    }

    /// The nulls clear what an earlier stage wrote.
    fn condition(&self, kind: &str, holds: bool, reason_if_not: &str) -> Value {
        let status = if holds { "True" } else { "False" };
        let earlier = entry(&self.pod["status"]["conditions"], "type", kind);
        let since = earlier["lastTransitionTime"].as_str().filter(|_| earlier["status"] == status);
        json!({
            "type": kind,
            "status": status,
            "reason": (!holds).then_some(reason_if_not),
            "message": null,
            "lastTransitionTime": since.unwrap_or(&self.now),
        })
    }
}

pub fn pull_error(image: &str) -> String {
    let cause =
        invalid_host(image).map_or("not found".to_owned(), |host| format!("lookup {host}: no such host"));
    format!("failed to resolve reference \"{image}\": {cause}")
}

fn waiting(reason: &str, message: &str) -> Value {
    json!({"waiting": {"reason": reason, "message": message}})
}

fn initializing() -> Value {
    json!({"waiting": {"reason": "PodInitializing"}})
}
