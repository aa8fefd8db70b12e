//! Waiting for deleted objects to go.

use std::time::Duration;

use bowline_core::{Diagnostic, ErrorClass, ErrorCode, duration};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout_at};

use super::{WaitReason, for_last_read};
use crate::cluster::Cluster;
use crate::error::ApiError;
use crate::json::{condition_at, items, text, uid};
use crate::object::Live;

/// Only while the object cannot be watched.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Waits until the objects are gone. Fails after `timeout`, naming the finalizers that hold an object back.
pub async fn until_gone(
    cluster: &Cluster,
    mut lingering: Vec<Live>,
    timeout: Duration,
    on_wait: &(dyn Fn(WaitReason) + Sync),
) -> Result<(), Diagnostic> {
    let deadline = Instant::now() + timeout;
    while let Some(mut object) = lingering.pop() {
        let reason = holding_back(&object.state);
        on_wait(WaitReason {
            object: object.reference.clone(),
            reason,
            is_stalled: false,
            others: lingering.len(),
        });
        match timeout_at(deadline, follow_until_gone(cluster, &mut object)).await {
            Ok(result) => result?,
            Err(_) if has_gone(&for_last_read(cluster), &mut object).await? => {}
            Err(_) => {
                return Err(Diagnostic::coded(
                    ErrorCode::NotDeleted,
                    format!("{} is still there after {}", object.reference, duration::format(timeout)),
                )
                .with_class(ErrorClass::Timeout)
                .with_cause(holding_back(&object.state))
                .with_hint("check that the controller behind each finalizer is running"));
            }
        }
    }
    Ok(())
}

async fn follow_until_gone(cluster: &Cluster, object: &mut Live) -> Result<(), ApiError> {
    let failure = match cluster.own_cache(&object.resource, &object.reference).await {
        Ok(mut cache) => loop {
            if let Some(failure) = cache.failure() {
                break failure;
            }
            let snapshot = cache.get(object.reference.namespace.as_deref(), &object.reference.name);
            match snapshot.filter(|snapshot| snapshot.uid() == uid(&object.state)) {
                Some(snapshot) => object.state = snapshot.json(),
                None => return Ok(()),
            }
            cache.changed().await;
        },
        Err(failure) => failure,
    };
    while !has_gone(cluster, object).await? {
        cluster.report_watch_failure(&object.resource, &failure);
        sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

/// Asks the server. If the object is still there, it takes in its state.
async fn has_gone(cluster: &Cluster, object: &mut Live) -> Result<bool, ApiError> {
    let Live { resource, reference, .. } = &*object;
    let state = cluster.client().get(resource, reference.namespace.as_deref(), &reference.name).await?;
    let Some(state) = state.filter(|state| uid(state) == uid(&object.state)) else { return Ok(true) };
    object.state = state;
    Ok(false)
}

/// Why an object that was deleted is still there.
pub fn holding_back(state: &Value) -> String {
    // A Namespace keeps its own in `spec`, and says in its status which ones hold the objects inside it.
    let finalizers =
        items(&state["metadata"]["finalizers"]).iter().chain(items(&state["spec"]["finalizers"]));
    let own = match finalizers.map(text).collect::<Vec<_>>()[..] {
        [] => "it is being deleted".to_owned(),
        [one] => format!("its deletion waits for the finalizer {one}"),
        ref several => format!("its deletion waits for the finalizers {}", several.join(", ")),
    };
    match condition_at(state, "NamespaceFinalizersRemaining", "True") {
        Some(inside) => format!("{own}. {}", text(&inside["message"])),
        None => own,
    }
}
