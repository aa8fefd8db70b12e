//! Reading the parts of an object that every kind has. Whatever is absent reads as empty.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

/// The annotation in which `kubectl apply` keeps a copy of the whole object.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn number(value: &Value) -> i64 {
    value.as_i64().unwrap_or_default()
}

/// The text inside base64, as in a Secret.
pub fn decoded(text: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok()
}

pub fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

pub fn label<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object["metadata"]["labels"][name].as_str()
}

pub fn annotation<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][name].as_str()
}

pub fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

pub fn condition<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"]).iter().find(|condition| condition["type"] == name)
}

/// The condition, if it has that status.
pub fn condition_at<'a>(object: &'a Value, name: &str, status: &str) -> Option<&'a Value> {
    condition(object, name).filter(|condition| condition["status"] == status)
}

/// The `reason` and `message` of a condition, an event or a container state.
pub fn explanation(source: &Value) -> String {
    let parts = [text(&source["reason"]), text(&source["message"]).trim()];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}

/// The tag of the image of a workload's first container.
pub fn image_tag(workload: &Value) -> Option<&str> {
    let image = workload["spec"]["template"]["spec"]["containers"][0]["image"].as_str()?;
    Some(image.split('@').next()?.rsplit('/').next()?.split_once(':')?.1)
}

/// The map at `key`, made if it is absent or something else.
pub fn map_at<'a>(parent: &'a mut Value, key: &str) -> &'a mut Value {
    if !parent.is_object() {
        *parent = Value::Object(Default::default());
    }
    if !parent[key].is_object() {
        parent[key] = Value::Object(Default::default());
    }
    &mut parent[key]
}
