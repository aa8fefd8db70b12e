//! What the node does about each object: pure functions of the object and the time.

pub mod claim;
pub mod fixtures;
pub mod namespace;
pub mod pod;
mod pod_events;
mod pod_status;
mod rehearsal;
pub mod service;

use jiff::Timestamp;
use serde_json::Value;

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The entry of a list, such as a condition or a container, whose `key` is `wanted`; null if there is none.
fn entry<'a>(list: &'a Value, key: &str, wanted: &str) -> &'a Value {
    items(list).iter().find(|entry| entry[key] == wanted).unwrap_or(&Value::Null)
}

fn timestamp(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// A pod as a kubelet names it.
fn describe(pod: &Value) -> String {
    let [name, namespace, uid] = ["name", "namespace", "uid"].map(|field| text(&pod["metadata"][field]));
    format!("{name}_{namespace}({uid})")
}
