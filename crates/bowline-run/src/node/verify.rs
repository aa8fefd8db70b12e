//! The checks after a node is applied: readiness, required conditions and Warning events.

use std::collections::{BTreeSet, HashSet};

use bowline_core::event::Phase;
use bowline_core::text::count;
use bowline_core::{Diagnostic, ErrorClass, ErrorCode, ObjectRef};
use bowline_kube::json::{explanation, is_terminating, items, number, text};
use bowline_kube::object::{Live, is_hook};
use bowline_kube::wait::{Wait, family_uids};
use bowline_kube::{Collection, Goal, Readiness, Snapshot, kinds};
use bowline_stack::{RequiredCondition, VerifyOptions};
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use crate::cluster::node_context::NodeContext;
use crate::kinds::outputs::Applied;

const MAX_EVENTS_SHOWN: usize = 5;

/// `labels` selects the objects in the shared watches.
pub(crate) async fn verify(cx: &NodeContext<'_>, applied: &Applied, labels: &str) -> Result<(), Diagnostic> {
    let options = &cx.node.verify;
    if !options.enabled {
        return Ok(());
    }
    cx.enter(Phase::Verify);
    match cx.context.interruptible(check(cx, applied, labels)).await {
        Err(error) if error.class == ErrorClass::Interrupted => Err(error),
        Err(error) if options.warn_only => {
            cx.warn(error.context("verify failed"));
            Ok(())
        }
        result => result.map_err(|error| error.context("verify failed")),
    }
}

async fn check(cx: &NodeContext<'_>, applied: &Applied, labels: &str) -> Result<(), Diagnostic> {
    let (options, started) = (&cx.node.verify, Instant::now());
    let rule = |object: &ObjectRef, state: &Value, built_in| match cx.judge(object, state, built_in) {
        Readiness::Ready => {
            unmet(object, state, &options.require_conditions).map_or(Readiness::Ready, Readiness::Waiting)
        }
        other => other,
    };
    let not_ready = |error: Diagnostic| error.with_class(ErrorClass::Timeout);
    let wait = Wait { rule: Some(&rule), timeout: options.timeout, ..cx.wait(Goal::Settled, Some(labels)) };
    wait.until_ready(&cx.cluster, applied.objects.clone()).await.map_err(not_ready)?;

    let rule = |object: &ObjectRef, state: &Value, built_in| match built_in {
        _ if is_terminating(state) => Readiness::Ready,
        Readiness::Ready => unmet(object, state, &[]).map_or(Readiness::Ready, Readiness::Waiting),
        other => other,
    };
    let wait = Wait {
        rule: Some(&rule),
        timeout: options.timeout.saturating_sub(started.elapsed()),
        labels: None,
        ..wait
    };
    wait.until_ready(&cx.cluster, companions(cx).await?).await.map_err(not_ready)?;

    if options.fail_on_warnings { check_events(cx, applied).await } else { Ok(()) }
}

/// What verify asks of a ready object besides.
fn unmet(object: &ObjectRef, state: &Value, required: &[RequiredCondition]) -> Option<String> {
    let status = |field: &str| number(&state["status"][field]);
    if object.is("policy", "PodDisruptionBudget") && status("currentHealthy") < status("desiredHealthy") {
        return Some(format!("{} of {} pods healthy", status("currentHealthy"), status("desiredHealthy")));
    }
    // With no metrics yet, an autoscaler reports that it wants none.
    if object.is("autoscaling", "HorizontalPodAutoscaler")
        && ![0, status("currentReplicas")].contains(&status("desiredReplicas"))
    {
        return Some(format!(
            "it is scaling from {} to {} pods",
            status("currentReplicas"),
            status("desiredReplicas")
        ));
    }
    let applies = |wanted: &&RequiredCondition| {
        wanted.group.eq_ignore_ascii_case(&object.group) && wanted.kind.eq_ignore_ascii_case(&object.kind)
    };
    required.iter().filter(applies).find_map(|wanted| {
        let conditions = items(&state["status"]["conditions"]);
        match conditions
            .iter()
            .find(|condition| text(&condition["type"]).eq_ignore_ascii_case(&wanted.condition))
        {
            None => (!wanted.allow_missing).then(|| format!("it has no condition {}", wanted.condition)),
            Some(found) => (!text(&found["status"]).eq_ignore_ascii_case(&wanted.status)).then(|| {
                format!(
                    "its condition {} is {}, not {}",
                    wanted.condition,
                    text(&found["status"]),
                    wanted.status
                )
            }),
        }
    })
}

/// Pods, disruption budgets and autoscalers that carry the node's instance label, whoever made them.
async fn companions(cx: &NodeContext<'_>) -> Result<Vec<Live>, Diagnostic> {
    let (node, catalog) = (cx.node, cx.cluster.catalog());
    let mut found = Vec::new();
    for (api_version, kind) in
        [("v1", "Pod"), ("policy/v1", "PodDisruptionBudget"), ("autoscaling/v2", "HorizontalPodAutoscaler")]
    {
        let Some(resource) = catalog.find_successor(api_version, kind) else { continue };
        let collection = Collection::new(resource, Some(&node.namespace))
            .with_labels(format!("app.kubernetes.io/instance={}", node.name));
        let listing = cx.cluster.client().list(&collection).await?;
        found.extend(listing.items.iter().map(|item| Live::listed(resource, item)));
    }
    // A Job answers for its own pods, some of which may fail on the way; a controller replaces an evicted one.
    let is_answered_for = |state: &Value| {
        let owners = items(&state["metadata"]["ownerReferences"]);
        owners.iter().any(|owner| owner["kind"] == "Job" || state["status"]["phase"] == "Failed")
            || is_hook(state)
    };
    found.retain(|object| !is_answered_for(&object.state));
    Ok(found)
}

async fn check_events(cx: &NodeContext<'_>, applied: &Applied) -> Result<(), Diagnostic> {
    let options = &cx.node.verify;
    let objects = &applied.objects;
    let mut subjects = HashSet::new();
    for object in objects {
        subjects.extend(family_uids(&cx.cluster, object).await);
    }
    let window = Timestamp::now().checked_sub(options.events_window).unwrap_or(Timestamp::MIN);
    // Most events tell their time in whole seconds.
    let since = applied.revised.map_or(window, |revised| revised.max(window)).as_second();
    let namespaces: BTreeSet<&str> =
        objects.iter().filter_map(|object| object.reference.namespace.as_deref()).collect();
    let mut warnings = Vec::new();
    for namespace in namespaces {
        let collection = Collection::new(&kinds::events(), Some(namespace)).with_field("type", "Warning");
        warnings.extend(cx.cluster.client().list(&collection).await?.items.iter().map(Snapshot::json));
    }
    warnings.retain(|event| {
        subjects.contains(text(&event["involvedObject"]["uid"]))
            && time_of(event).as_second() >= since
            && counts(text(&event["reason"]), options)
    });
    warnings.sort_by_key(time_of);
    let describe = |event: &Value| {
        format!(
            "{} {}: {}",
            text(&event["involvedObject"]["kind"]),
            text(&event["involvedObject"]["name"]),
            explanation(event)
        )
    };
    let Some((latest, earlier)) = warnings.split_last() else { return Ok(()) };
    let error = Diagnostic::coded(
        ErrorCode::VerifyFailed,
        format!("its objects have {}", count(warnings.len(), "Warning event")),
    )
    .with_cause(describe(latest))
    .with_hint("`verify.denyReasons` narrows the reasons that count, and `verify.eventsWindow` the time");
    Err(earlier.iter().rev().take(MAX_EVENTS_SHOWN - 1).map(describe).fold(error, Diagnostic::with_note))
}

fn time_of(event: &Value) -> Timestamp {
    let times = [
        &event["series"]["lastObservedTime"],
        &event["lastTimestamp"],
        &event["eventTime"],
        &event["metadata"]["creationTimestamp"],
    ];
    times.into_iter().find_map(|time| text(time).parse().ok()).unwrap_or(Timestamp::MAX)
}

/// Both lists name reasons that fail a node. The first that is not empty is the only one consulted.
fn counts(reason: &str, options: &VerifyOptions) -> bool {
    let list = [&options.allow_reasons, &options.deny_reasons].into_iter().find(|list| !list.is_empty());
    list.is_none_or(|list| list.iter().any(|listed| listed.eq_ignore_ascii_case(reason)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn allow_missing_excuses_an_absent_condition_but_not_a_wrong_one() {
        let widget = ObjectRef::new("example.com", "Widget", None, "w");
        let required = |allow_missing| {
            [RequiredCondition {
                group: "Example.com".into(),
                kind: "widget".into(),
                condition: "synced".into(),
                status: "True".into(),
                allow_missing,
            }]
        };
        let with = |status| json!({"status": {"conditions": [{"type": "Synced", "status": status}]}});
        assert_eq!(unmet(&widget, &with("true"), &required(false)), None);
        assert_eq!(unmet(&widget, &json!({}), &required(true)), None);
        assert_eq!(unmet(&widget, &json!({}), &required(false)).unwrap(), "it has no condition synced");
        assert_eq!(
            unmet(&widget, &with("False"), &required(true)).unwrap(),
            "its condition synced is False, not True"
        );
    }

    #[test]
    fn the_first_list_of_reasons_that_is_not_empty_decides() {
        let options = |allow: &[&str], deny: &[&str]| VerifyOptions {
            allow_reasons: allow.iter().map(|reason| reason.to_string()).collect(),
            deny_reasons: deny.iter().map(|reason| reason.to_string()).collect(),
            ..VerifyOptions::default()
        };
        assert!(counts("BackOff", &options(&[], &[])) && counts("BackOff", &options(&[], &["backoff"])));
        assert!(!counts("BackOff", &options(&["Failed"], &["BackOff"])));
    }
}
