//! What admission has made of the fields that were written. A revision keeps a digest of each such change, so that it
//! is not taken for drift, also where a webhook is called only at creation or cannot be reached.

use bowline_core::{Digest, Hasher};
use serde_json::Value;

use super::atomic::additions;
use super::drift::satisfies;
use super::fields::{Difference, compare, is_empty, owners};
use super::normalise::may_be_stored_as;
use super::{Policy, Step, three_way};
use crate::json::text;

impl Step {
    /// Has the write send each field as admission left it, as long as the files want the same of it.
    pub(super) fn keep_admitted(&mut self, policy: Policy<'_>) {
        let (Some(known), Some(live)) = (&self.rules.admitted, &self.live) else { return };
        if known.is_empty() {
            return;
        }
        let is_unchanged = self.previous.as_ref() == Some(&self.desired.body);
        let mut kept = self.mutations(&self.desired.body, live, policy);
        // A field that was dropped is tried again with each change: a newer server may have the feature.
        kept.retain(|it| known.contains(&self.digest(it)) && (it.before.is_some() || is_unchanged));
        if !kept.is_empty() && self.unadmitted.is_none() {
            self.unadmitted = Some(self.desired.body.clone());
        }
        kept.iter().for_each(|mutation| self.put(&mutation.path, mutation.before.as_ref()));
    }

    /// A digest of each change that admission has made to the object. `state` is the server's reply to the write.
    pub(super) fn admitted(&self, state: &Value, policy: Policy<'_>) -> Vec<Digest> {
        if self.is_settled && self.unadmitted.is_none() {
            return Vec::new();
        }
        let sent = self.unadmitted.as_ref().unwrap_or(&self.desired.body);
        self.mutations(sent, state, policy).iter().map(|mutation| self.digest(mutation)).collect()
    }

    /// The fields that are the node's own and yet are not as it sent them, each with its stored value as `before`.
    fn mutations(&self, sent: &Value, state: &Value, policy: Policy<'_>) -> Vec<Difference> {
        let own = self.own_managers(state, policy);
        let added = additions(sent, state, &own);
        if added.is_empty() && satisfies(state, sent) {
            return Vec::new();
        }
        let is_mutation = |Difference { path, before, after, is_order }: &Difference| {
            let is_changed = match (before, after) {
                (Some(stored), Some(sent)) => !may_be_stored_as(&path.keys(), sent, stored),
                (Some(_), None) => added.iter().any(|added| added.path.contains(path)),
                (None, Some(sent)) => !(is_empty(sent) || *sent == false || *sent == 0 || sent == ""),
                (None, None) => false,
            };
            is_changed
                && !is_order
                && owners(state, path).iter().any(|it| own.contains(&text(&it["manager"])))
        };
        compare(state, &three_way::merge(sent, sent, state)).into_iter().filter(is_mutation).collect()
    }

    fn digest(&self, Difference { path, before, after, .. }: &Difference) -> Digest {
        let [stored, sent] = [before, after].map(|value| value.as_ref().unwrap_or(&Value::Null).to_string());
        let object = self.desired.reference.to_string();
        Hasher::default().field(object).field(path.to_string()).field(sent).field(stored).finish()
    }
}
