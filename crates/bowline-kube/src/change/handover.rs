//! Giving an object to another field manager: what its writes would undo, and moving the fields to it.

use bowline_core::field::{FieldPath, Step};
use serde_json::{Value, json};

use super::blanks::{is_blank_field, is_controller};
use super::fields::{compare, is_inside_atomic, key_path, owners};
use super::hand_edits;
use super::managed_fields::{disown, is_entry, markers, unite};
use crate::cluster::Cluster;
use crate::error::ApiError;
use crate::json::{items, text};
use crate::object::Live;
use crate::verbs::Patch;

/// A controller may write the object between a read of it and the patch.
const MAX_STALE_WRITES: usize = 10;

/// A field that a manifest sets, and to which someone else has given another value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contested {
    pub path: FieldPath,
    pub manager: String,
    /// Whether the manifest only leaves it empty for a controller to fill, and could do without it.
    pub is_placeholder: bool,
}

/// The fields that a forced write of `desired` would take from others than the `own` managers.
pub fn contested_fields(desired: &Value, live: &Live, own: &[&str]) -> Vec<Contested> {
    let own = [own, &markers(&live.state)].concat();
    let aggregated = desired["aggregationRule"].is_object().then(|| key_path(&["rules"]));
    let changed = compare(&live.state, desired).into_iter().filter(|it| it.before.is_some() && !it.is_order);
    let mut found = Vec::new();
    for difference in changed {
        let Some(wanted) = &difference.after else { continue };
        let path = difference.path;
        let mut managers = owners(&live.state, &path).into_iter().map(|entry| text(&entry["manager"]));
        let Some(manager) = managers.find(|name| !own.contains(name)) else { continue };
        if let Some(rules) = aggregated.clone().filter(|rules| rules.contains(&path)) {
            found.push(Contested { path: rules, manager: manager.to_owned(), is_placeholder: true });
            continue;
        }
        let is_placeholder = is_controller(manager)
            && is_blank_field(&live.reference, &path, wanted)
            && !is_inside_atomic(&live.state, &path);
        found.push(Contested { path, manager: manager.to_owned(), is_placeholder });
    }
    found.dedup();
    found
}

/// Which of a manager's fields move. A path that leads through a list names none.
#[derive(Clone, Debug)]
pub enum Fields {
    Only(Vec<FieldPath>),
    AllBut(Vec<FieldPath>),
}

/// A move of fields to the server-side apply of another manager, which then removes those that it stops sending.
#[derive(Clone, Debug)]
pub struct FieldTransfer {
    /// Whichever manager has marked the object as a node's counts too.
    pub from: Vec<String>,
    pub to: &'static str,
    pub fields: Fields,
    /// Whether kustomize-controller will apply the object, and has to leave what was added with kubectl.
    pub keeps_hand_edits: bool,
}

impl FieldTransfer {
    /// Changes nothing but `managedFields`. Says whether there was anything to move.
    pub async fn carry_out(&self, cluster: &Cluster, object: &Live) -> Result<bool, ApiError> {
        let (namespace, name) = (object.reference.namespace.as_deref(), &object.reference.name);
        let mut attempts = 0;
        loop {
            let live = cluster.client().get(&object.resource, namespace, name).await?;
            let Some(live) = live else { return Ok(false) };
            let Some(entries) = self.entries_after(&live) else { return Ok(false) };
            let patch = json!([
                {"op": "replace", "path": "/metadata/managedFields", "value": entries},
                {"op": "replace", "path": "/metadata/resourceVersion", "value": live["metadata"]["resourceVersion"]},
            ]);
            attempts += 1;
            match cluster.client().patch(&object.resource, namespace, name, Patch::Json(&patch)).await {
                Err(error) if error.is_stale() && attempts < MAX_STALE_WRITES => {}
                written => return written.map(|_| true),
            }
        }
    }

    /// The object's `managedFields` after the move. `None` if they stay as they are.
    fn entries_after(&self, live: &Value) -> Option<Vec<Value>> {
        let mut givers = markers(live);
        givers.extend(self.from.iter().map(String::as_str));
        givers.retain(|&name| name != self.to);
        let (mut entries, mut moved) = (Vec::new(), None::<Value>);
        for entry in items(&live["metadata"]["managedFields"]) {
            let mut entry = entry.clone();
            if entry["subresource"].is_null() && givers.contains(&text(&entry["manager"])) {
                let (going, staying) = self.split(&entry["fieldsV1"]);
                if going != json!({}) {
                    let receiver = moved.get_or_insert_with(|| self.empty_entry_like(&entry));
                    unite(&mut receiver["fieldsV1"], &going);
                    entry["fieldsV1"] = staying;
                }
            }
            if entry["fieldsV1"] != json!({}) {
                entries.push(entry);
            }
        }
        let has_moved = moved.is_some();
        if let Some(moved) = moved {
            match entries.iter_mut().find(|entry| is_entry(entry, self.to, "Apply")) {
                Some(applied) => unite(&mut applied["fieldsV1"], &moved["fieldsV1"]),
                None => entries.push(moved),
            }
        }
        givers.push(self.to);
        let has_kept = self.keeps_hand_edits && hand_edits::keep(live, &givers, &mut entries);
        (has_moved || has_kept).then_some(entries)
    }

    fn empty_entry_like(&self, entry: &Value) -> Value {
        let mut empty = entry.clone();
        empty["manager"] = self.to.into();
        empty["operation"] = "Apply".into();
        empty["fieldsV1"] = json!({});
        empty
    }

    /// The part of a field set that moves, and the part that stays.
    fn split(&self, set: &Value) -> (Value, Value) {
        let (Fields::Only(paths) | Fields::AllBut(paths)) = &self.fields;
        let (mut named, mut rest) = (json!({}), set.clone());
        for member in paths.iter().filter_map(member_at) {
            let Some(inner) = member.iter().try_fold(set, |set, name| set.get(name)) else { continue };
            unite(&mut named, &member.iter().rfold(inner.clone(), |inner, name| json!({name: inner})));
            disown(&mut rest, &member);
        }
        match self.fields {
            Fields::Only(_) => (named, rest),
            Fields::AllBut(_) => (rest, named),
        }
    }
}

/// The path as `managedFields` spell it.
fn member_at(path: &FieldPath) -> Option<Vec<String>> {
    let name = |step: &Step| if let Step::Key(key) = step { Some(format!("f:{key}")) } else { None };
    path.steps().iter().map(name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kinds;

    fn entry(manager: &str, operation: &str, fields: Value) -> Value {
        json!({"manager": manager, "operation": operation, "fieldsV1": fields})
    }

    #[test]
    fn the_fields_move_once_and_those_that_are_named_stay() {
        let other = entry("scaler", "Update", json!({"f:spec": {"f:replicas": {}}}));
        let own = entry("bowline", "Apply", json!({"f:spec": {"f:paused": {}, "f:replicas": {}}}));
        let transfer = FieldTransfer {
            from: vec!["bowline".to_owned()],
            to: "flux",
            fields: Fields::AllBut(vec![key_path(&["spec", "replicas"])]),
            keeps_hand_edits: true,
        };
        let after = transfer.entries_after(&json!({"metadata": {"managedFields": [own, other]}})).unwrap();
        let kept = entry("bowline", "Apply", json!({"f:spec": {"f:replicas": {}}}));
        assert_eq!(after, [kept, other, entry("flux", "Apply", json!({"f:spec": {"f:paused": {}}}))]);
        assert_eq!(transfer.entries_after(&json!({"metadata": {"managedFields": after}})), None);
    }

    #[test]
    fn a_filled_blank_is_told_from_an_edit() {
        let entries = [
            entry("bowline", "Apply", json!({"f:data": {"f:own": {}}})),
            entry("injector", "Update", json!({"f:data": {"f:filled": {}}})),
            entry("kubectl-edit", "Update", json!({"f:data": {"f:edited": {}}})),
        ];
        let state = json!({"metadata": {"managedFields": entries}, "data": {"own": "1", "filled": "1", "edited": "1"}});
        let resource = kinds::config_maps();
        let live = Live { reference: resource.reference(Some("a"), "b"), resource, state };
        let desired = json!({"data": {"own": "2", "filled": "", "edited": ""}});
        let found = contested_fields(&desired, &live, &["bowline"]);
        let found = Vec::from_iter(found.iter().map(|it| (it.path.to_string(), it.is_placeholder)));
        assert_eq!(found, [("data.edited".to_owned(), false), ("data.filled".to_owned(), true)]);
    }
}
