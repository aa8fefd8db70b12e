use serde_json::{Value, json};

use super::items;

/// The status for a Service of type LoadBalancer that has no address yet.
pub fn missing_status(service: &Value) -> Option<Value> {
    let lacks_address = items(&service["status"]["loadBalancer"]["ingress"]).is_empty();
    lacks_address.then(|| json!({"loadBalancer": {"ingress": [{"ip": service["spec"]["clusterIP"]}]}}))
}
