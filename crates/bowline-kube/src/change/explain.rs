//! What a write would change in a live object, and why: the files, or drift.

use std::borrow::Cow;

use bowline_core::field::FieldPath;
use serde_json::{Map, Value};

use super::extras::Extra;
use super::fields::{Difference, SELECTORS, compare, is_empty, owners};
use super::managed_fields::{is_main_entry, set_by};
use super::normalise::may_be_stored_as;
use super::{Admission, Policy, Step, three_way};
use crate::json::{items, text};

/// One field that a write would change.
#[derive(Clone, Debug)]
pub struct FieldChange {
    pub difference: Difference,
    /// The files want what they wanted before, and the cluster has something else.
    pub is_drift: bool,
    /// The other field managers that have set the live value.
    pub managers: Vec<String>,
}

impl Step {
    /// The live object after the write, as far as can be told without the server.
    pub(super) fn merged(&self, live: &Value, policy: Policy<'_>) -> Value {
        self.merged_without(live, &self.stale_fields(live, policy), policy)
    }

    pub(super) fn merged_without(&self, live: &Value, stale: &[Extra], policy: Policy<'_>) -> Value {
        let mut previous = Cow::Borrowed(self.previous.as_ref().unwrap_or(&Value::Null));
        // An inventory may know only that it has the object. An apply would drop what its manager owns.
        if policy.server_side && self.previous.as_ref().is_some_and(is_stub) {
            three_way::widen(previous.to_mut(), set_by(live, &self.own_managers(live, policy)));
        }
        let mut merged = three_way::merge(&previous, &self.desired.body, live);
        stale.iter().for_each(|extra| extra.path.put(&mut merged, None));
        merged
    }

    /// Sets or removes a field in what is sent, and in what was sent before, so that it is no change.
    pub(super) fn put(&mut self, path: &FieldPath, value: Option<&Value>) {
        for body in self.previous.iter_mut().chain([&mut self.desired.body]) {
            path.put(body, value.cloned());
        }
    }

    /// The changes by a merge here, less what the server is known to default and normalise.
    pub(super) fn local_changes(&self, live: &Value, policy: Policy<'_>) -> Vec<FieldChange> {
        let mut edits = self.suspect_additions(live, policy);
        edits.retain(|added| self.is_surely_an_edit(added));
        let mut changes = self.changes(live, &self.merged(live, policy), policy);
        changes.retain(|change| {
            edits.iter().any(|added| added.path.covers(&change.difference.path, live))
                || self.would_last(change, live, policy)
        });
        changes
    }

    /// Whether a field that no other manager has set differs by more than its spelling.
    pub(super) fn has_unexplained_drift(&self, live: &Value, policy: Policy<'_>) -> bool {
        let changes = self.changes(live, &self.merged(live, policy), policy);
        changes
            .iter()
            .any(|change| change.is_drift && change.managers.is_empty() && !is_respelt(&change.difference))
    }

    /// The changes from `live` to `outcome`, without the defaults that the server adds on the way.
    pub(super) fn changes(&self, live: &Value, outcome: &Value, policy: Policy<'_>) -> Vec<FieldChange> {
        let own = self.own_managers(live, policy);
        let added = self.suspect_additions(live, policy);
        let explain = |mut difference: Difference| {
            let path = &difference.path;
            let (previous, wanted) = (self.sent_before(path), path.find(&self.desired.body));
            let managers = other_managers(live, path, &own);
            let is_added = added.iter().any(|added| added.path.covers(path, live));
            let is_drift = previous == wanted && (wanted.is_some() || is_added || !managers.is_empty());
            let is_bookkeeping =
                matches!(path.keys()[..], ["metadata", "finalizers" | "ownerReferences", ..]);
            if (is_drift && is_bookkeeping) || (previous.or(wanted).is_none() && difference.after.is_some()) {
                return None;
            }
            if difference.before.is_none() {
                difference.after = wanted.cloned().or(difference.after);
            }
            Some(FieldChange { difference, is_drift, managers })
        };
        compare(live, outcome).into_iter().filter_map(explain).collect()
    }

    /// Whether the server, too, would make this change, rather than turn the value back into the live one.
    fn would_last(&self, change: &FieldChange, live: &Value, policy: Policy<'_>) -> bool {
        let Difference { path, before, after, is_order } = &change.difference;
        // What was never sent, and is lost with an atomic list, is a default.
        let Some(after) = after else {
            let is_in_selector = matches!(path.keys()[..], [.., map, _] if SELECTORS.contains(&map));
            return self.sent_before(path).is_some() || (is_in_selector && !change.managers.is_empty());
        };
        if *is_order {
            // The merge puts the items of others last, and the server leaves them where they are.
            let wanted = path.find(&self.desired.body).map_or(0, |list| items(list).len());
            let own = &items(after)[..wanted.min(items(after).len())];
            return before.iter().flat_map(items).filter(|key| own.contains(key)).ne(own);
        }
        let own = self.own_managers(live, policy);
        let is_ours = |entry: &&Value| own.iter().any(|&name| entry["manager"] == name);
        let holders = owners(live, path);
        let is_held = holders.iter().any(is_ours);
        let is_zero = *after == false || *after == 0 || *after == "";
        if !change.is_drift {
            return !(before.is_none() && (is_empty(after) || is_zero) && is_held);
        }
        // Whoever changes a field takes it from its manager. If it is still ours, the server has put the value its own
        // way, admission has changed it, someone has written under our name, or a rollback has kept another's value.
        if is_held {
            let is_from_last_write = holders.iter().any(|entry| is_main_entry(live, entry, &own));
            return !is_respelt(&change.difference)
                && (!is_from_last_write
                    || self.admission == Admission::LeavesAlone
                    || !change.managers.is_empty());
        }
        // A client-side write records no field that it left at zero.
        let mut ours = items(&live["metadata"]["managedFields"]).iter().filter(is_ours);
        let was_applied = ours.any(|entry| entry["operation"] == "Apply");
        let is_unrecorded = is_empty(after) || (is_zero && !was_applied);
        !(is_unrecorded && change.managers.is_empty())
    }

    pub(super) fn sent_before(&self, path: &FieldPath) -> Option<&Value> {
        path.find(self.previous.as_ref()?)
    }
}

fn is_stub(object: &Value) -> bool {
    let mut keys = object.as_object().into_iter().flat_map(Map::keys);
    keys.all(|key| matches!(key.as_str(), "apiVersion" | "kind" | "metadata"))
}

/// Whether the live value may be the server's spelling of the wanted one.
fn is_respelt(Difference { path, before, after, .. }: &Difference) -> bool {
    let [stored, sent] = [before, after].map(|value| value.as_ref().unwrap_or(&Value::Null));
    may_be_stored_as(&path.keys(), sent, stored)
}

fn other_managers(live: &Value, path: &FieldPath, own: &[&str]) -> Vec<String> {
    let names = owners(live, path).into_iter().map(|entry| text(&entry["manager"]));
    let mut others: Vec<String> = names.filter(|name| !own.contains(name)).map(str::to_owned).collect();
    others.sort_unstable();
    others.dedup();
    others
}
