//! From what a node would do to what may be shown of it.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};

use bowline_core::event::Command;
use bowline_core::field::{FieldPath, Step};
use bowline_core::{Diagnostic, ObjectRef};
use bowline_kube::change::{
    Danger, DangerKind, Difference, FieldChange, PlannedObject, Prediction, Replacement, compare,
};
use bowline_kube::json::{decoded, is_terminating};
use bowline_kube::object::{expires, is_secret};
use bowline_stack::{Hooks, Node, When};
use serde_json::Value;

use super::redact::{
    is_sealed, keys_only, map_text, without_earlier_secrets, without_generated, without_secrets,
};
use crate::context::diff::{
    ChartChange, FieldDiff, FieldFlag, HookRun, NodeAction, NodeDiff, ObjectAction, ObjectDiff, Totals,
};
use crate::context::events::Events;
use crate::context::mask::{Masker, is_plainly_a_password, strings_in};
use crate::kinds;
use crate::kinds::dry_run::{HookChange, NodeReport};
use crate::kinds::staying::{StayReason, Staying};
use crate::run::hooks;

const RISKY_KINDS: [&str; 9] = [
    "CustomResourceDefinition",
    "ValidatingWebhookConfiguration",
    "MutatingWebhookConfiguration",
    "ClusterRole",
    "ClusterRoleBinding",
    "Role",
    "RoleBinding",
    "PodDisruptionBudget",
    "NetworkPolicy",
];
const VERSION_LABELS: [&str; 3] = ["helm.sh/chart", "app.kubernetes.io/version", "chart"];
/// A Secret also holds plain words and whole files. Masking those in other objects would garble the diff.
const SHORTEST_PASSWORD: usize = 11;

/// The stack's hooks that would run if all went well.
pub(crate) fn stack_hooks(hooks: &Hooks, command: Command) -> [Vec<HookRun>; 2] {
    let [before, after] = hooks::around(hooks, command);
    [("pre", before), ("post", after)].map(|(moment, hooks)| {
        let due = hooks.iter().filter(|hook| hook.when != When::Failure);
        due.map(|hook| HookRun { stage: format!("{moment}-{command}"), name: hook.name.clone(), kind: None })
            .collect()
    })
}

pub(crate) fn describe(events: &Events, node: &Node, command: Command, seen: NodeReport) -> NodeDiff {
    let builder = DiffBuilder::new(events, node, &seen);
    let dry_run = &seen.dry_run;
    let plain = |object: &ObjectRef, action| ObjectDiff::new(builder.named(object), action);
    let namespace = seen.new_namespace.iter().map(|namespace| plain(namespace, ObjectAction::Add));
    let objects: Vec<ObjectDiff> = namespace
        .chain(dry_run.objects.iter().filter_map(|planned| builder.object(planned)))
        .chain(dry_run.removals.iter().map(|live| plain(&live.reference, ObjectAction::Destroy)))
        .chain(dry_run.spared.iter().map(|spared| {
            let reason = match &spared.loss {
                Some(loss) => format!("so as not to lose {loss}"),
                None => "its resource policy asks for it".to_owned(),
            };
            ObjectDiff { reason: Some(builder.mask(&reason)), ..plain(&spared.object, ObjectAction::Keep) }
        }))
        .chain(seen.staying.iter().map(|Staying { object, reason }| match reason {
            StayReason::BecomesHook => plain(object, ObjectAction::Hook),
            _ => ObjectDiff { reason: Some(reason.to_string()), ..plain(object, ObjectAction::Keep) },
        }))
        .collect();
    let hook_changes: Vec<ObjectDiff> =
        seen.hook_changes.iter().filter_map(|change| builder.hook(change)).collect();

    let changed = objects.iter().chain(&hook_changes).filter(|object| match object.action {
        ObjectAction::Change => !object.fields.is_empty(),
        ObjectAction::Keep | ObjectAction::Hook => false,
        ObjectAction::Add | ObjectAction::Replace | ObjectAction::Destroy => true,
    });
    let first_hooks = seen.hooks.iter().filter(|_| seen.action == NodeAction::Install);
    let first_hooks: HashSet<_> =
        first_hooks.filter_map(|hook| Some((hook.kind.as_ref()?, &hook.name))).collect();
    let kinds =
        changed.map(|object| &object.object.kind).chain(first_hooks.into_iter().map(|(kind, _)| kind));
    let mut risky = BTreeMap::new();
    for kind in kinds.filter(|kind| RISKY_KINDS.contains(&kind.as_str())) {
        *risky.entry(kind.clone()).or_default() += 1;
    }

    let [before, after] = stack_hooks(&node.hooks, command);
    let own_hooks = seen.hooks.iter().map(|hook| HookRun { name: builder.mask(&hook.name), ..hook.clone() });
    let mut dangers = dry_run.dangers.clone();
    for danger in &mut dangers {
        danger.problem = builder.problem(danger);
        danger.object = danger.object.as_ref().map(|object| builder.named(object));
    }
    let mut notes: Vec<String> = seen.notes.iter().map(|note| builder.mask(note)).collect();
    if objects.is_empty()
        && !seen.is_partial
        && matches!(seen.action, NodeAction::Upgrade | NodeAction::Rollback | NodeAction::Repair)
    {
        notes.push("no live object changes, but the node's record does".to_owned());
    }
    NodeDiff {
        id: node.id.clone(),
        action: seen.action,
        revision: seen.revision,
        chart: seen.chart.clone().map(|[before, after]| ChartChange { before, after }),
        hook_changes,
        totals: Totals::of(&objects),
        risky,
        hooks: before.into_iter().chain(own_hooks).chain(after).collect(),
        dangers,
        notes,
        error: seen.error.clone().map(|error| error.map_text(|text| builder.mask(text))),
        objects,
    }
}

struct DiffBuilder<'a> {
    events: &'a Events,
    seen: &'a NodeReport,
    /// The passwords in the node's Secrets, old and new.
    passwords: RefCell<Masker>,
    /// Neither the files have changed nor, as they can for a composition, live values that the objects follow.
    is_all_drift: bool,
}

impl<'a> DiffBuilder<'a> {
    fn new(events: &'a Events, node: &Node, seen: &'a NodeReport) -> Self {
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
            let is_password = text.len() >= SHORTEST_PASSWORD || is_plainly_a_password(key, &text);
            if is_password && !text.contains(char::is_whitespace) {
                passwords.add(&text);
            }
        }
        let is_all_drift = seen.action == NodeAction::Repair && !kinds::of(node).has_status();
        Self { events, seen, passwords: passwords.into(), is_all_drift }
    }

    fn mask(&self, text: &str) -> String {
        self.passwords.borrow_mut().mask(&self.events.mask(text))
    }

    fn masked(&self, value: &Value) -> Value {
        map_text(&without_secrets(value), &|text| self.mask(text))
    }

    /// The server may quote any value of a Secret that it refuses, however short or malformed.
    fn problem(&self, danger: &Danger) -> Diagnostic {
        let mut contents = Masker::default();
        let desired = self.seen.dry_run.objects.iter().map(|planned| &planned.desired);
        let refused = desired.filter(|_| danger.kind == DangerKind::Refusal);
        for object in refused
            .filter(|object| is_secret(&object.body) && danger.object.as_ref() == Some(&object.reference))
        {
            contents.add_contents(&object.body);
        }
        contents.masked(danger.problem.clone()).map_text(|text| self.mask(text))
    }

    /// A Secret often holds the name of an object, so only what came from a provider is masked here.
    fn named(&self, object: &ObjectRef) -> ObjectRef {
        let mut object = object.clone();
        object.name = self.events.mask(&object.name);
        object
    }

    fn object(&self, planned: &PlannedObject) -> Option<ObjectDiff> {
        let PlannedObject { desired, live, prediction, is_adoption, moved_from, .. } = planned;
        let is_new = live.as_ref().is_none_or(is_terminating);
        if !planned.is_written
            || !(is_new
                || *is_adoption
                || moved_from.is_some()
                || prediction.ignored > 0
                || !prediction.changes.is_empty())
        {
            return None;
        }
        let mut diff = ObjectDiff::new(self.named(&desired.reference), ObjectAction::Add);
        if is_new {
            let was_there = planned.is_known || self.is_all_drift;
            diff.drift = was_there && !expires(&desired.body) && self.seen.action != NodeAction::Install;
            (diff.fields, diff.body) = (self.flagged_fields(planned), Some(self.body(planned)));
            return Some(diff);
        }
        diff.action =
            if prediction.replacement.is_some() { ObjectAction::Replace } else { ObjectAction::Change };
        diff.keeps_pods = prediction.replacement == Some(Replacement::KeepingPods);
        (diff.adopted, diff.ignored) = (*is_adoption, prediction.ignored);
        diff.moved_from.clone_from(moved_from);
        for change in &prediction.changes {
            let FieldChange { difference, is_drift, managers } = change;
            let is_drift = *is_drift || self.is_all_drift;
            let field =
                FieldDiff { drift: is_drift, managers: managers.clone(), ..self.field(planned, difference) };
            diff.drift |= is_drift;
            let is_churn = is_new_version(difference) && !is_drift && diff.action == ObjectAction::Change;
            if is_churn { &mut diff.version_labels } else { &mut diff.fields }.push(field);
        }
        Some(diff)
    }

    /// A hook is shown as an object whose live state is what the deployed revision has for it.
    fn hook(&self, HookChange { before, after }: &HookChange) -> Option<ObjectDiff> {
        let Some(after) = after else {
            return before
                .as_ref()
                .map(|gone| ObjectDiff::new(self.named(&gone.reference), ObjectAction::Destroy));
        };
        let differences = before.iter().flat_map(|before| compare(&before.body, &after.body));
        let mut prediction = Prediction::default();
        prediction.changes = differences
            .map(|difference| FieldChange { difference, is_drift: false, managers: Vec::new() })
            .collect();
        self.object(&PlannedObject {
            desired: after.clone(),
            live: before.as_ref().map(|before| before.body.clone()),
            is_written: true,
            is_adoption: false,
            moved_from: None,
            is_known: false,
            prediction,
        })
    }

    fn field(&self, planned: &PlannedObject, difference: &Difference) -> FieldDiff {
        let Difference { path, before, after, is_order } = difference;
        let (wanted, second) =
            (path.find(&planned.desired.body), self.seen.second_render.get(&planned.desired.reference));
        let fixed = wanted.zip(second).filter(|_| !is_order).and_then(|(wanted, second)| {
            Some(without_generated(wanted, path.find(second).unwrap_or(&Value::Null)))
                .filter(|fixed| fixed != wanted)
        });
        let is_sealed =
            planned.live.iter().chain([&planned.desired.body]).any(|root| leads_into_secret(path, root));
        let shown = |value: &Value| if is_sealed { keys_only(value) } else { self.masked(value) };
        let shown_after = fixed.as_ref().or(after.as_ref()).map(shown);
        let flag = if *is_order {
            Some(FieldFlag::Order)
        } else if after.iter().flat_map(strings_in).any(|text| self.is_stand_in(text)) {
            Some(FieldFlag::KnownAtApply)
        } else if fixed.is_some() {
            Some(FieldFlag::Generated)
        } else {
            (is_sealed || shown_after != *after).then_some(FieldFlag::Secret)
        };
        // What an unknown value replaces may be a secret output, too.
        let replaces_secret = flag.is_some_and(|flag| flag != FieldFlag::Order);
        let shown_before = before.as_ref().map(|before| {
            without_earlier_secrets(&shown(before), shown_after.as_ref(), &called(path), replaces_secret)
        });
        FieldDiff {
            path: self.events.mask(&path.to_string()),
            flag: flag.or((shown_before != *before).then_some(FieldFlag::Secret)),
            before: shown_before,
            after: shown_after,
            drift: false,
            managers: Vec::new(),
        }
    }

    /// The values of a new object that are secret, generated or not known yet.
    fn flagged_fields(&self, planned: &PlannedObject) -> Vec<FieldDiff> {
        let body = &planned.desired.body;
        let other = self.seen.second_render.get(&planned.desired.reference).unwrap_or(body);
        let mut other =
            map_text(other, &|text| if self.is_stand_in(text) { String::new() } else { text.to_owned() });
        if is_secret(body) {
            other["data"] = Value::Null;
        }
        let differences = compare(&other, body).into_iter().filter(|difference| difference.after.is_some());
        let fields =
            differences.map(|difference| self.field(planned, &Difference { before: None, ..difference }));
        fields.filter(|field| field.flag.is_some()).collect()
    }

    fn body(&self, planned: &PlannedObject) -> Value {
        let body = &planned.desired.body;
        let second = self.seen.second_render.get(&planned.desired.reference).unwrap_or(body);
        self.masked(&without_generated(body, second))
    }

    fn is_stand_in(&self, text: &str) -> bool {
        let holds_one = |text: &str| self.seen.stand_ins.iter().any(|stand_in| text.contains(stand_in));
        !self.seen.stand_ins.is_empty()
            && (holds_one(text) || decoded(text).is_some_and(|text| holds_one(&text)))
    }
}

fn is_new_version(Difference { path, before, after, .. }: &Difference) -> bool {
    let [.., "labels", label] = path.keys()[..] else { return false };
    VERSION_LABELS.contains(&label) && before.is_some() && after.is_some()
}

fn leads_into_secret(path: &FieldPath, root: &Value) -> bool {
    let mut parent = root;
    path.steps().iter().any(|step| {
        let enters = matches!(step, Step::Key(key) if is_sealed(parent, key));
        parent = step.find(parent).unwrap_or(&Value::Null);
        enters
    })
}

/// The last step of the path or, for the `value` of a list's item, that item.
fn called(path: &FieldPath) -> String {
    match path.steps() {
        [.., Step::Item(keys), Step::Key(key)] if key == "value" => {
            keys.iter().map(|(_, name)| name.as_str()).collect()
        }
        [.., Step::Key(key)] => key.clone(),
        _ => String::new(),
    }
}
