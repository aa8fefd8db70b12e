//! An APIService never has a backend here, and while one is unavailable the namespace controller empties a
//! namespace but does not let it go.

use serde_json::Value;

use super::entry;

const FINALIZER: &str = "kubernetes";

/// The namespace without the controller's finalizer, if only a failure of discovery holds it back.
pub fn released(mut namespace: Value) -> Option<Value> {
    let says =
        |condition, status| entry(&namespace["status"]["conditions"], "type", condition)["status"] == status;
    let obstacles =
        ["NamespaceDeletionContentFailure", "NamespaceContentRemaining", "NamespaceFinalizersRemaining"];
    if !says("NamespaceDeletionDiscoveryFailure", "True")
        || !obstacles.iter().all(|&name| says(name, "False"))
    {
        return None;
    }
    let finalizers = namespace.pointer_mut("/spec/finalizers")?.as_array_mut()?;
    finalizers.remove(finalizers.iter().position(|finalizer| finalizer == FINALIZER)?);
    Some(namespace)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn namespace(discovery_fails: &str, content_remains: &str) -> Value {
        json!({"spec": {"finalizers": ["kubernetes", "example.com/other"]}, "status": {"conditions": [
            {"type": "NamespaceDeletionDiscoveryFailure", "status": discovery_fails},
            {"type": "NamespaceDeletionContentFailure", "status": "False"},
            {"type": "NamespaceContentRemaining", "status": content_remains},
            {"type": "NamespaceFinalizersRemaining", "status": "False"},
        ]}})
    }

    #[test]
    fn only_an_empty_namespace_that_discovery_holds_is_released() {
        let once = released(namespace("True", "False")).unwrap();
        assert_eq!(once["spec"]["finalizers"], json!(["example.com/other"]));
        assert_eq!(released(once), None);
        assert_eq!(released(namespace("True", "True")), None);
        assert_eq!(released(namespace("False", "False")), None);
    }
}
