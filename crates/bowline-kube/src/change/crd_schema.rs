//! Waiting until the server serves the new schema of a CRD. A changed CRD stays `Established` throughout, and until
//! then the server refuses its new fields, or drops them in silence.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bowline_core::{Diagnostic, ErrorCode, ObjectRef, duration};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::cluster::Cluster;
use crate::json::{items, text};
use crate::object::Live;
use crate::wait::Wait;

/// It takes well under a second, unless the server is overloaded.
const LONGEST_WAIT: Duration = Duration::from_secs(15);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
/// Also all that there is to go by, where the schemas may not be read.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// The server publishes its own schemas for these.
const STANDARD_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// How the schema of one version has changed.
struct SchemaChange<'c> {
    crd: &'c ObjectRef,
    /// As the published schema names its kind.
    identity: Value,
    /// The keys that lead to each keyword that differs, and its new value, which is null if it has gone.
    keywords: Vec<(Vec<&'c str>, &'c Value)>,
}

/// Returns once the server's OpenAPI documents, which follow its handlers, show the changes from `before` to `after`.
pub(super) async fn until_served(cluster: &Cluster, before: &[Live], after: &[Live], wait: Wait<'_>) {
    let mut unserved: BTreeMap<String, Vec<SchemaChange>> = BTreeMap::new();
    for old in before {
        let new = after.iter().filter(|new| new.reference == old.reference);
        for change in new.flat_map(|new| changes(&old.state, new)) {
            let [group, version] = ["group", "version"].map(|key| text(&change.identity[key]));
            unserved.entry(format!("/openapi/v3/apis/{group}/{version}")).or_default().push(change);
        }
    }
    let client = cluster.client().with_retry_budget(Duration::ZERO);
    let (started, limit) = (Instant::now(), LONGEST_WAIT.min(wait.timeout));
    for (path, mut changes) in unserved {
        let mut pause = FIRST_PAUSE;
        loop {
            match client.document(&path).await {
                Ok(document) => changes.retain(|change| !change.shows_in(&document)),
                Err(error) if error.is_forbidden() => break sleep(LONGEST_PAUSE).await,
                // A new version has no document at first.
                Err(_) => {}
            }
            let Some(SchemaChange { crd, .. }) = changes.first() else { break };
            if started.elapsed() >= limit {
                let message = format!(
                    "the server has not published the new schema of {crd} after {}",
                    duration::format(limit)
                );
                let warning = Diagnostic::coded(ErrorCode::NotReady, message);
                break (wait.on_warning)(
                    warning.with_hint("if a new field is refused or dropped, apply again"),
                );
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}

fn changes<'c>(old: &'c Value, new: &'c Live) -> Vec<SchemaChange<'c>> {
    let served =
        |crd: &'c Value| items(&crd["spec"]["versions"]).iter().filter(|version| version["served"] == true);
    let spec = &new.state["spec"];
    let change = |version: &'c Value| {
        let earlier = served(old).find(|earlier| earlier["name"] == version["name"]).unwrap_or(&Value::Null);
        let [before, after] = [earlier, version].map(|version| &version["schema"]["openAPIV3Schema"]);
        let mut keywords = Vec::new();
        collect_keywords(before, after, &mut Vec::new(), &mut keywords);
        let identity =
            json!({"group": spec["group"], "version": version["name"], "kind": spec["names"]["kind"]});
        (!keywords.is_empty()).then_some(SchemaChange { crd: &new.reference, identity, keywords })
    };
    served(&new.state).filter_map(change).collect()
}

fn collect_keywords<'c>(
    before: &'c Value,
    after: &'c Value,
    path: &mut Vec<&'c str>,
    found: &mut Vec<(Vec<&'c str>, &'c Value)>,
) {
    if before == after || matches!(path[..], ["properties", field] if STANDARD_FIELDS.contains(&field)) {
        return;
    }
    if !after.is_object() {
        return found.push((path.clone(), after));
    }
    let keys: BTreeSet<&String> =
        [before, after].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys()).collect();
    for key in keys {
        path.push(key);
        collect_keywords(&before[key], &after[key], path, found);
        path.pop();
    }
}

impl SchemaChange<'_> {
    /// A schema is published whole, but not every keyword of it. So one that is there is proof, and one that is not
    /// counts only where nothing was added.
    fn shows_in(&self, document: &Value) -> bool {
        let mut schemas =
            document["components"]["schemas"].as_object().into_iter().flat_map(|map| map.values());
        let Some(schema) =
            schemas.find(|it| items(&it["x-kubernetes-group-version-kind"]).contains(&self.identity))
        else {
            return false;
        };
        let shows = |(path, value): &(Vec<&str>, &Value)| {
            path.iter().fold(schema, |parent, key| &parent[key]) == *value
        };
        let mut added = self.keywords.iter().filter(|(_, value)| !value.is_null()).peekable();
        if added.peek().is_some() { added.any(shows) } else { self.keywords.iter().all(shows) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kinds;

    fn crd(properties: &Value) -> Live {
        let version =
            json!({"name": "v1", "served": true, "schema": {"openAPIV3Schema": {"properties": properties}}});
        let state = json!({"spec": {"group": "a.test", "names": {"kind": "Widget"}, "versions": [version]}});
        Live { resource: kinds::crds(), reference: kinds::crds().reference(None, "widgets.a.test"), state }
    }

    fn document(kind: &str, properties: &Value) -> Value {
        let identity = json!([{"group": "a.test", "version": "v1", "kind": kind}]);
        json!({"components": {"schemas": {"x": {"x-kubernetes-group-version-kind": identity, "properties": properties}}}})
    }

    #[test]
    fn a_change_shows_in_the_new_document_alone() {
        let old = json!({"a": {"type": "string", "enum": ["x"]}});
        for new in [
            json!({"a": old["a"], "b": {"type": "string"}}),
            json!({"a": {"type": "string", "enum": ["x", "y"]}}),
            json!({"a": {"type": "string"}}),
            json!({}),
        ] {
            let (before, after) = (crd(&old), crd(&new));
            let found = changes(&before.state, &after);
            let documents = [document("Widget", &old), document("Other", &new), document("Widget", &new)];
            assert_eq!(documents.map(|it| found[0].shows_in(&it)), [false, false, true], "{new}");
        }
    }

    #[test]
    fn what_is_never_published_is_not_waited_for() {
        let new = crd(&json!({"metadata": {"type": "object"}}));
        assert!(changes(&crd(&json!({})).state, &new).is_empty());
    }
}
