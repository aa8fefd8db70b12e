//! The account of a wait that failed: the object, its pod, their events and the last lines of the log.

use std::time::Duration;

use bowline_core::{Diagnostic, ErrorClass, ErrorCode, duration};
use serde_json::Value;

use super::pending::Pending;
use super::pods::{Source, events_of, rollout_of};
use crate::cluster::Cluster;
use crate::json::{condition_at, explanation, number, text};
use crate::object::Live;
use crate::readiness::stall::{Grace, StallKind, container_statuses};

const MAX_OBJECTS: usize = 6;
const MAX_EVENTS: usize = 5;
const MAX_LOG_LINES: usize = 15;
/// Evidence must not hold up the failure that it explains.
const EVIDENCE_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) async fn failure(cluster: &Cluster, failed: &Pending<'_>) -> Diagnostic {
    let report = Diagnostic::coded(
        ErrorCode::RolloutFailed,
        format!("{} cannot become ready", failed.object.reference),
    )
    .with_cause(failed.reason());
    with_evidence(cluster, report, failed).await
}

pub(super) async fn stall(cluster: &Cluster, stalled: &Pending<'_>, grace: Grace) -> Diagnostic {
    let (setting, grace) = match stalled.stall.as_ref().map(|stall| stall.kind) {
        Some(StallKind::Hopeless) => ("failureGrace", grace.failure),
        _ => ("crashLoopGrace", grace.recovery),
    };
    let hint =
        format!("if this mends itself in more than {}, raise `apply.{setting}`", duration::format(grace));
    failure(cluster, stalled).await.with_hint(hint)
}

pub(super) async fn timeout(cluster: &Cluster, pending: &[Pending<'_>], timeout: Duration) -> Diagnostic {
    let waited = duration::format(timeout);
    let Some((first, others)) = pending.split_first() else {
        return Diagnostic::coded(ErrorCode::NotReady, format!("not ready after {waited}"));
    };
    let mut report = Diagnostic::coded(
        ErrorCode::NotReady,
        format!("{} is not ready after {waited}", first.object.reference),
    )
    .with_class(ErrorClass::Timeout)
    .with_cause(first.reason())
    .with_hint("if it only needs more time, raise the node's `timeout`");
    for other in others.iter().take(MAX_OBJECTS - 1) {
        report =
            report.with_note(format!("{} is not ready either: {}", other.object.reference, other.reason()));
    }
    if pending.len() > MAX_OBJECTS {
        report = report.with_note(format!("and {} more", pending.len() - MAX_OBJECTS));
    }
    with_evidence(cluster, report, first).await
}

async fn with_evidence(cluster: &Cluster, report: Diagnostic, pending: &Pending<'_>) -> Diagnostic {
    let cluster = &hurried(cluster);
    let object = &pending.object;
    let pod = match pending.stall.as_ref().and_then(|stall| stall.pod.clone()) {
        Some(pod) => Some(pod),
        None => rollout_of(cluster, object, Source::Watch)
            .await
            .pods
            .into_iter()
            .rfind(|pod| condition_at(pod, "Ready", "True").is_none()),
    };
    let mut notes = Vec::new();
    for subject in [&object.state].into_iter().chain(pod.as_ref().filter(|_| object.reference.kind != "Pod"))
    {
        let events = events_of(cluster, &object.reference, subject).await;
        let warnings: Vec<&Value> = events.iter().filter(|event| event["type"] == "Warning").collect();
        let latest = &warnings[warnings.len().saturating_sub(MAX_EVENTS)..];
        notes.extend(
            latest.iter().map(|event| {
                format!("event of {}: {}", text(&subject["metadata"]["name"]), explanation(event))
            }),
        );
    }
    if let Some(pod) = &pod {
        notes.extend(container_evidence(cluster, pod).await);
    }
    notes.into_iter().fold(report, Diagnostic::with_note)
}

fn hurried(cluster: &Cluster) -> Cluster {
    cluster.through(cluster.client().with_retry_budget(Duration::ZERO).with_reply_timeout(EVIDENCE_TIMEOUT))
}

/// How the first container in trouble ended, and what it last wrote.
async fn container_evidence(cluster: &Cluster, pod: &Value) -> Vec<String> {
    let has_succeeded = |status: &Value| status["state"]["terminated"]["exitCode"] == 0;
    let Some(status) =
        container_statuses(pod).find(|status| status["ready"] != true && !has_succeeded(status))
    else {
        return Vec::new();
    };
    let (container, exit) = (text(&status["name"]), &status["state"]["terminated"]);
    let pod_name = text(&pod["metadata"]["name"]);
    let mut notes = Vec::new();
    if exit.is_object() {
        notes.push(format!(
            "pod {pod_name}: container {container} exited with code {} ({})",
            number(&exit["exitCode"]),
            explanation(exit)
        ));
    }
    let previous = !exit.is_object() && status["lastState"]["terminated"].is_object();
    if previous || !status["state"]["waiting"].is_object() {
        let lines = log_lines(cluster, pod, container, previous, MAX_LOG_LINES).await;
        notes.extend(lines.iter().map(|line| format!("log of {container}: {line}")));
    }
    notes
}

async fn log_lines(
    cluster: &Cluster,
    pod: &Value,
    container: &str,
    previous: bool,
    most: usize,
) -> Vec<String> {
    let (namespace, name) = (text(&pod["metadata"]["namespace"]), text(&pod["metadata"]["name"]));
    let log = cluster.client().log_tail(namespace, name, container, previous, most).await.unwrap_or_default();
    log.lines().filter(|line| !line.trim().is_empty()).map(str::to_owned).collect()
}

/// The last lines of each container of the pods that a Job or Pod ran.
pub async fn pod_logs(cluster: &Cluster, object: &Live, most: usize) -> Vec<String> {
    let cluster = &hurried(cluster);
    let mut lines = Vec::new();
    for pod in rollout_of(cluster, object, Source::Watch).await.pods {
        for container in crate::json::items(&pod["spec"]["containers"]) {
            lines.extend(log_lines(cluster, &pod, text(&container["name"]), false, most).await);
        }
    }
    lines
}
