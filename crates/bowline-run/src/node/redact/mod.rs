//! Taking secret and generated values out of a diff.

mod values;

use std::cell::RefCell;

use bowline_core::field::{FieldPath, Step};
use bowline_core::secret::MASK;
use bowline_core::{Diagnostic, ObjectRef};
use bowline_kube::change::{Danger, DangerKind, Difference, PlannedObject, compare};
use bowline_kube::json::{decoded, text};
use bowline_kube::object::is_secret;
use serde_json::Value;

use self::values::{
    is_sealed, keys_only, map_text, without_earlier_secrets, without_generated, without_secrets,
};
use crate::context::diff::{FieldDiff, FieldFlag, NodeAction};
use crate::context::events::Events;
use crate::context::mask::{Masker, Reach, SHORTEST_UNMISTAKABLE, is_plainly_a_password, strings_in};
use crate::context::secrecy::{ListOrder, Masks, Secrecy};
use crate::kinds::dry_run::NodeReport;

/// Gives what may be shown of each part of one node's report.
pub(crate) struct Redactor<'a> {
    events: &'a Events,
    seen: &'a NodeReport,
    /// The passwords in the node's Secrets, old and new.
    passwords: RefCell<Masker>,
}

impl<'a> Redactor<'a> {
    pub(crate) fn new(events: &'a Events, seen: &'a NodeReport) -> Self {
        let dry_run = &seen.dry_run;
        let states =
            dry_run.objects.iter().flat_map(|planned| planned.live.iter().chain([&planned.desired.body]));
        let hooks = seen.hook_changes.iter().flat_map(|change| change.before.iter().chain(&change.after));
        let states =
            states.chain(dry_run.removals.iter().map(|live| &live.state)).chain(hooks.map(|hook| &hook.body));
        let secrets = states.filter(|state| is_secret(state));
        let mut passwords = Masker::default();
        for (key, value) in secrets.filter_map(|secret| secret["data"].as_object()).flatten() {
            let Some(text) = value.as_str().and_then(decoded) else { continue };
            // A Secret also holds plain words and whole files. Masking those in other objects would garble the diff.
            let is_password = text.len() >= SHORTEST_UNMISTAKABLE || is_plainly_a_password(key, &text);
            if is_password && !text.contains(char::is_whitespace) {
                passwords.add(&text);
            }
        }
        Self { events, seen, passwords: passwords.into() }
    }

    /// A message, which may quote anything.
    pub(crate) fn message(&self, text: &str) -> String {
        self.passwords.borrow_mut().mask(&self.events.mask(text))
    }

    /// The server may quote any value of a Secret that it refuses, however short or malformed.
    pub(crate) fn problem(&self, danger: &Danger) -> Diagnostic {
        let mut contents = Masker::default();
        let desired = self.seen.dry_run.objects.iter().map(|planned| &planned.desired);
        let refused = desired.filter(|_| danger.kind == DangerKind::Refusal);
        for object in refused
            .filter(|object| is_secret(&object.body) && danger.object.as_ref() == Some(&object.reference))
        {
            contents.add_contents(&object.body);
        }
        contents.masked(danger.problem.clone()).map_text(|text| self.message(text))
    }

    /// A Secret often holds the name of an object, so the node's passwords are not searched for here.
    pub(crate) fn object(&self, object: &ObjectRef) -> ObjectRef {
        let NodeReport { stored, wanted, .. } = self.seen;
        let metadata = wanted.fields.of(object).and(&stored.fields.of(object)).field("metadata");
        let shown = |key: &str, name: &str| {
            let hidden = metadata.field(key).hide(&name.into());
            self.events.mask_within(text(&hidden), wanted.reach().max(stored.reach()))
        };
        let mut object = object.clone();
        object.name = shown("name", &object.name);
        object.namespace = object.namespace.map(|namespace| shown("namespace", &namespace));
        object
    }

    /// A new object, whole.
    pub(crate) fn body(&self, planned: &PlannedObject) -> Value {
        let body = &planned.desired.body;
        let second = self.seen.second_render.get(&planned.desired.reference).unwrap_or(body);
        let masks = self.wanted_masks(body);
        let [own, second] = [body, second].map(|body| masks.hide_except(body, &self.seen.stand_ins));
        self.searched(&without_generated(&own, &second), &self.seen.wanted)
    }

    /// The values of a new object that are a Secret's, generated or not known yet.
    pub(crate) fn flagged_fields(&self, planned: &PlannedObject) -> Vec<FieldDiff> {
        let body = &planned.desired.body;
        let other = self.seen.second_render.get(&planned.desired.reference).unwrap_or(body);
        let mut other =
            map_text(other, &|text| if self.is_stand_in(text) { String::new() } else { text.to_owned() });
        if is_secret(body) {
            other["data"] = Value::Null;
        }
        let differences = compare(&other, body).into_iter().filter(|difference| difference.after.is_some());
        let fields = differences
            .map(|difference| self.field(planned, &Difference { before: None, ..difference }, Cause::Files));
        fields.filter(|field| field.flag.is_some()).collect()
    }

    pub(crate) fn field(&self, planned: &PlannedObject, difference: &Difference, cause: Cause) -> FieldDiff {
        let field = Field::new(self, planned, difference, cause);
        let (flag, before, after) = if difference.is_order { field.order() } else { field.values() };
        FieldDiff {
            path: field.path(),
            flag,
            before,
            after,
            drift: cause == Cause::Drift,
            managers: Vec::new(),
        }
    }

    /// Those of the wanted revision. If it does not tell, the same fields are likely to be secret as are now.
    fn wanted_masks(&self, body: &Value) -> Masks<'a> {
        let NodeReport { stored, wanted, .. } = self.seen;
        let own = wanted.fields.of_body(body);
        if wanted.is_complete { own } else { own.and(&stored.fields.of_body(body)) }
    }

    /// The value without the contents of Secrets, and without the text of any secret that no mask has covered.
    fn searched(&self, value: &Value, secrecy: &Secrecy) -> Value {
        let search = |text: &str| {
            let text = self.events.mask_within(text, secrecy.reach());
            self.passwords.borrow_mut().mask_within(&text, Reach::Secrets)
        };
        map_text(&without_secrets(value), &search)
    }

    fn is_stand_in(&self, text: &str) -> bool {
        let holds_one = |text: &str| self.seen.stand_ins.iter().any(|stand_in| text.contains(stand_in));
        !self.seen.stand_ins.is_empty()
            && (holds_one(text) || decoded(text).is_some_and(|text| holds_one(&text)))
    }
}

/// Why a live field is not as it is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    Files,
    Drift,
}

/// A field's flag, and its value before and after.
type Shown = (Option<FieldFlag>, Option<Value>, Option<Value>);

/// One difference, with what is known of the secrets on either side.
struct Field<'a> {
    redactor: &'a Redactor<'a>,
    difference: &'a Difference,
    cause: Cause,
    live: &'a Value,
    desired: &'a Value,
    /// The object as the update would leave it.
    updated: &'a Value,
    second_render: Option<&'a Value>,
    /// Of the revisions that wrote the live object. `None` if their record is not to be had.
    origin: Option<&'a Secrecy>,
    /// For the whole object, as are the next.
    stored: Masks<'a>,
    wanted: Masks<'a>,
}

impl<'a> Field<'a> {
    fn new(
        redactor: &'a Redactor<'a>,
        planned: &'a PlannedObject,
        difference: &'a Difference,
        cause: Cause,
    ) -> Self {
        let seen = redactor.seen;
        let desired = &planned.desired;
        let live = planned.live.as_ref().unwrap_or(&Value::Null);
        let mut stored = seen.stored.fields.of_body(live);
        let mut origin = Some(&seen.stored);
        if let Some(foreign) = seen.foreign.get(&desired.reference) {
            origin = foreign.as_deref();
            stored = origin.into_iter().fold(stored, |own, origin| own.and(&origin.fields.of_body(live)));
        }
        Self {
            redactor,
            difference,
            cause,
            live,
            desired: &desired.body,
            updated: planned.prediction.updated.as_ref().unwrap_or(&desired.body),
            second_render: seen.second_render.get(&desired.reference),
            origin,
            stored,
            wanted: redactor.wanted_masks(&desired.body),
        }
    }

    fn all_masks(&self) -> Masks<'a> {
        let order = if self.cause == Cause::Drift { ListOrder::Unknown } else { ListOrder::AsWritten };
        self.stored.clone().and(&self.wanted).with_order(order)
    }

    fn path(&self) -> String {
        let path = &self.difference.path;
        let mut roots = vec![self.live, self.updated, self.desired];
        if roots.iter().any(|root| path.find(root).is_some()) {
            roots.retain(|root| path.find(root).is_some());
        }
        let mut shown = self.all_masks().hide_path(path, &roots);
        if self.origin.is_none() && self.difference.after.is_none() {
            shown = up_to_missing(&shown, self.desired);
        }
        let seen = self.redactor.seen;
        let reach = seen.wanted.reach().max(self.origin.unwrap_or(&seen.stored).reach());
        self.redactor.events.mask_within(&shown.to_string(), reach)
    }

    /// The values are the keys of a list's items, such as `name=HOST`.
    fn order(&self) -> Shown {
        let Difference { path, before, after, .. } = self.difference;
        let parts_in = |root: &Value| {
            self.all_masks().at(path, root).secret_parts(path.find(root).unwrap_or(&Value::Null))
        };
        let parts = [parts_in(self.live), parts_in(self.desired)].concat();
        let hide = |keys: &str| {
            let is_secret =
                parts.iter().any(|part| keys.split_once('=').is_none_or(|(_, values)| values.contains(part)));
            if is_secret { MASK.to_owned() } else { keys.to_owned() }
        };
        let shown = |keys: &Value| self.redactor.searched(&map_text(keys, &hide), &self.redactor.seen.wanted);
        (Some(FieldFlag::Order), before.as_ref().map(shown), after.as_ref().map(shown))
    }

    fn values(&self) -> Shown {
        let Difference { before, after, .. } = self.difference;
        let mut shown_after = after.as_ref().map(|after| self.after(after));
        let flag = if after.iter().flat_map(strings_in).any(|text| self.redactor.is_stand_in(text)) {
            Some(FieldFlag::KnownAtApply)
        } else if self.generated().is_some() {
            Some(FieldFlag::Generated)
        } else {
            (self.is_sealed() || shown_after != *after).then_some(FieldFlag::Secret)
        };
        let shown_before = before.as_ref().map(|before| self.before(before, shown_after.as_ref(), flag));
        let seen = self.redactor.seen;
        if seen.action == NodeAction::Rollback && (!seen.wanted.is_complete || seen.wanted.fields.generated) {
            // What comes back is an old value too.
            let guess = |after| without_earlier_secrets(&after, shown_before.as_ref(), &self.name(), false);
            shown_after = shown_after.map(guess);
        }
        let is_masked = shown_before != *before || shown_after != *after;
        (flag.or(is_masked.then_some(FieldFlag::Secret)), shown_before, shown_after)
    }

    /// The wanted value and that of a second render, if they differ.
    fn generated(&self) -> Option<[&'a Value; 2]> {
        let path = &self.difference.path;
        let own = path.find(self.desired)?;
        let second = path.find(self.second_render?).unwrap_or(&Value::Null);
        (without_generated(own, second) != *own).then_some([own, second])
    }

    fn after(&self, after: &Value) -> Value {
        let path = &self.difference.path;
        let seen = self.redactor.seen;
        let mut masks = self.wanted.at(path, self.updated);
        if path.find(self.desired).is_some() {
            masks = masks.and(&self.wanted.at(path, self.desired));
        }
        let hide = |value: &Value| masks.hide_except(value, &seen.stand_ins);
        let hidden = match self.generated() {
            Some([own, second]) => without_generated(&hide(own), &hide(second)),
            None => hide(after),
        };
        self.searched(&hidden, &seen.wanted)
    }

    /// `after` is masked already, and `flag` says why.
    fn before(&self, before: &Value, after: Option<&Value>, flag: Option<FieldFlag>) -> Value {
        let path = &self.difference.path;
        let Some(origin) = self.origin else { return MASK.into() };
        let shown = self.searched(&self.all_masks().at(path, self.live).hide(before), origin);
        // A plain value that a secret replaces is often that very secret.
        let becomes_secret = flag == Some(FieldFlag::Secret) && self.stored.at(path, self.live).is_empty();
        let replaces_secret =
            becomes_secret || flag == Some(FieldFlag::Generated) || (flag.is_some() && !origin.is_complete);
        if replaces_secret || !origin.is_complete || origin.fields.generated || self.cause == Cause::Drift {
            return without_earlier_secrets(&shown, after, &self.name(), replaces_secret);
        }
        shown
    }

    fn searched(&self, value: &Value, secrecy: &Secrecy) -> Value {
        if self.is_sealed() { keys_only(value) } else { self.redactor.searched(value, secrecy) }
    }

    /// Whether the path leads into the contents of a Secret.
    fn is_sealed(&self) -> bool {
        [self.live, self.desired].into_iter().any(|mut parent| {
            self.difference.path.steps().iter().any(|step| {
                let enters = matches!(step, Step::Key(key) if is_sealed(parent, key));
                parent = step.find(parent).unwrap_or(&Value::Null);
                enters
            })
        })
    }

    /// The last step of the path or, for the `value` of a list's item, that item.
    fn name(&self) -> String {
        match self.difference.path.steps() {
            [.., Step::Item(keys), Step::Key(key)] if key == "value" => {
                keys.iter().map(|(_, name)| name.as_str()).collect()
            }
            [.., Step::Key(key)] => key.clone(),
            _ => String::new(),
        }
    }
}

/// The path, with a mask for the first step that `root` lacks and all that follows.
fn up_to_missing(path: &FieldPath, root: &Value) -> FieldPath {
    let mut shown = FieldPath::default();
    let mut parent = root;
    for step in path.steps() {
        let Some(child) = step.find(parent) else { return shown.key(MASK) };
        shown = shown.then(step.clone());
        parent = child;
    }
    shown
}
