//! The values that a chart generates into Secrets: which Secrets hold any, and using those that the cluster has.
//!
//! A database is initialised with the password of its first install. While its claim exists, no other will do.

use bowline_kube::json::map_at;
use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bowline_chart::{Cluster, Rendered};
use bowline_core::{Diagnostic, Limits, ObjectRef};
use bowline_kube::change::Owner;
use bowline_kube::json::{decoded, items as list, label, text};
use bowline_kube::object::{is_hook, is_secret};
use bowline_template::yaml::{self, Dialect};
use serde_json::Value;

use super::answers::{Answers, LiveCluster};
use super::compare::{fixed_ends, same_text};
use super::inputs::Inputs;
use crate::cluster::labels::RETAINED_LABEL;
use crate::context::items;
use crate::store::helm::content::ReleaseContent;
use crate::store::helm::history::ReleaseHistory;

/// A shorter value may turn up by chance, so it is replaced only in its own Secret.
const SHORTEST_SPREAD: usize = 6;

/// What it takes to deal with the generated values of one new revision. Its methods block.
pub(crate) struct GeneratedValues<'a> {
    pub inputs: &'a Inputs,
    pub history: &'a ReleaseHistory,
    pub live: &'a LiveCluster,
    pub limits: &'a Limits,
}

impl GeneratedValues<'_> {
    /// Puts the values of Secrets that were kept into the render. Gives the Secrets that hold generated values,
    /// if that is known. `again` renders once more, and is called only where it matters.
    pub(crate) fn settle(
        &self,
        rendered: &mut Rendered,
        content: &mut ReleaseContent,
        answers: &Answers,
        again: impl FnOnce() -> Result<ReleaseContent, Diagnostic>,
    ) -> Result<Option<BTreeSet<ObjectRef>>, Diagnostic> {
        let namespace = &self.inputs.namespace;
        let own = secrets(content, namespace);
        // A template that finds its Secret generates nothing, and passes on what an earlier render did.
        let looked_up = own.iter().map(|(secret, _)| secret).filter(|secret| answers.looked_up(secret));
        let inherited = self.history.summary().generated_secrets();
        let mut generated =
            inherited.map(|earlier| earlier.into_iter().chain(looked_up.cloned()).collect::<BTreeSet<_>>());
        if !rendered.generated || own.is_empty() {
            return Ok(generated);
        }
        let kept = self.kept_secrets(&own)?;
        if kept.is_empty() && !has_claims(content) {
            return Ok(None);
        }
        let other = again()?;
        if let Some(generated) = &mut generated {
            generated.extend(differing(content, &other, namespace));
        }
        let mut reuse = Reuse::default();
        for (secret, second) in secrets(&other, namespace) {
            if let Some((fresh, live)) = kept.get(&secret) {
                reuse.add(&secret, fresh, second, live);
            }
        }
        if !kept.is_empty() {
            reuse.apply(rendered, namespace, self.limits)?;
            *content = ReleaseContent::of_render(rendered, self.limits)?;
        }
        Ok(generated)
    }

    /// Those of the Secrets that exist already and that the deployed revision lacks, as rendered and as live.
    fn kept_secrets<'s>(
        &self,
        rendered: &[(ObjectRef, &'s Value)],
    ) -> Result<BTreeMap<ObjectRef, (&'s Value, Value)>, Diagnostic> {
        let Inputs { name, namespace, .. } = self.inputs;
        let deployed =
            self.history.deployed().map(|stored| ReleaseContent::of_record(&stored.record, self.limits));
        let deployed = deployed.transpose()?.unwrap_or_default();
        let deployed = secrets(&deployed, namespace);
        let mut kept = BTreeMap::new();
        for (secret, body) in rendered {
            if secret.name.is_empty() || deployed.iter().any(|(own, _)| own == secret) {
                continue;
            }
            let live = self.live.lookup(
                "v1",
                "Secret",
                secret.namespace.as_deref().unwrap_or(namespace),
                &secret.name,
            )?;
            let is_left = |live: &Value| {
                let is_failed_hook = !self.history.in_effect().is_empty() && is_hook(live);
                // An ordinary object that exists is moved or adopted with its values, or else refused.
                !is_hook(body)
                    || Owner::release(namespace, name).owns(live)
                    || label(live, RETAINED_LABEL).is_some()
                    || is_failed_hook
            };
            kept.extend(live.filter(is_left).map(|live| (secret.clone(), (*body, live))));
        }
        Ok(kept)
    }
}

/// Whether the objects have storage that may outlive them.
fn has_claims(content: &ReleaseContent) -> bool {
    let mut all = items::bodies(&content.objects).chain(items::bodies(&content.hooks));
    all.any(|it| {
        it["kind"] == "PersistentVolumeClaim" || !list(&it["spec"]["volumeClaimTemplates"]).is_empty()
    })
}

/// The Secrets among the objects and hooks.
fn secrets<'c>(content: &'c ReleaseContent, namespace: &str) -> Vec<(ObjectRef, &'c Value)> {
    let all = items::bodies(&content.objects).chain(items::bodies(&content.hooks));
    all.filter(|body| is_secret(body)).map(|body| (identity(body, namespace), body)).collect()
}

fn identity(secret: &Value, namespace: &str) -> ObjectRef {
    let metadata = &secret["metadata"];
    let own = metadata["namespace"].as_str().filter(|own| !own.is_empty());
    ObjectRef::new("", "Secret", Some(own.unwrap_or(namespace)), text(&metadata["name"]))
}

/// The Secrets of `fresh` whose contents are not those of `other`, a second render.
fn differing(fresh: &ReleaseContent, other: &ReleaseContent, namespace: &str) -> BTreeSet<ObjectRef> {
    let others = secrets(other, namespace);
    let is_same = |secret: &ObjectRef, body: &Value| {
        others.iter().any(|(own, it)| {
            own == secret && it["data"] == body["data"] && it["stringData"] == body["stringData"]
        })
    };
    let all = secrets(fresh, namespace).into_iter();
    all.filter(|(secret, body)| !is_same(secret, body)).map(|(secret, _)| secret).collect()
}

/// The live values that take the place of freshly generated ones.
#[derive(Default)]
struct Reuse {
    /// Whole entries: the Secret, the key, and the live value in base64.
    entries: Vec<(ObjectRef, String, String)>,
    /// Fresh texts and live ones, for wherever else the chart has put them.
    texts: Vec<(String, String)>,
}

impl Reuse {
    /// Takes what `live` has for the entries in which `fresh` and `other`, two renders of one Secret, differ.
    fn add(&mut self, secret: &ObjectRef, fresh: &Value, other: &Value, live: &Value) {
        for (key, kept) in live["data"].as_object().into_iter().flatten() {
            let (Some(fresh), Some(other)) = (entry(fresh, key), entry(other, key)) else { continue };
            if fresh == other {
                continue;
            }
            let [fresh_text, other_text, kept_text] = [&fresh, &other, text(kept)].map(decoded);
            if let (Some(fresh), Some(other), Some(kept)) = (&fresh_text, &other_text, &kept_text) {
                for (line, other_line) in fresh.lines().zip(other.lines()).filter(|(a, b)| a != b) {
                    self.texts.extend(generated_part(line, other_line, kept));
                }
                // The rest of a file may have changed on purpose.
                if fresh.lines().count() > 1 && !same_text(kept, fresh, other)
                    || fixed_part_differs(kept, fresh, other)
                {
                    continue;
                }
                self.texts.push((fresh.clone(), kept.clone()));
            }
            self.entries.push((secret.clone(), key.clone(), text(kept).to_owned()));
        }
        self.texts.retain(|(fresh, _)| fresh.len() >= SHORTEST_SPREAD);
        self.texts.sort_by_key(|(fresh, _)| std::cmp::Reverse(fresh.len()));
    }

    /// Rewrites the documents and hooks that hold any of the fresh values.
    fn apply(&self, rendered: &mut Rendered, namespace: &str, limits: &Limits) -> Result<(), Diagnostic> {
        let documents = rendered.documents.iter_mut().map(|document| &mut document.text);
        for document in documents.chain(rendered.hooks.iter_mut().map(|hook| &mut hook.manifest)) {
            let Some((_, before)) = items::documents("", document.as_bytes(), limits)?.pop() else {
                continue;
            };
            let mut after = before.clone();
            self.rewrite(&mut after, namespace);
            if after != before {
                *document = yaml::to_string(&(&after).into(), Dialect::Kubernetes, limits)?;
            }
        }
        rendered.notes = self.replaced(&rendered.notes);
        Ok(())
    }

    fn rewrite(&self, value: &mut Value, namespace: &str) {
        match value {
            Value::String(own) => {
                let inner = decoded(own).map(|inner| (self.replaced(&inner), inner));
                *own = match inner {
                    Some((new, old)) if new != old => BASE64_STANDARD.encode(new),
                    _ => self.replaced(own),
                };
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.rewrite(item, namespace)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.rewrite(field, namespace)),
            _ => {}
        }
        if !is_secret(value) {
            return;
        }
        let secret = identity(value, namespace);
        for (_, key, kept) in self.entries.iter().filter(|(own, ..)| *own == secret) {
            if let Some(plain) = value.get_mut("stringData").and_then(Value::as_object_mut) {
                plain.remove(key);
            }
            map_at(value, "data")[key] = kept.as_str().into();
        }
    }

    fn replaced(&self, text: &str) -> String {
        self.texts.iter().fold(text.to_owned(), |text, (fresh, kept)| text.replace(fresh, kept))
    }
}

/// A Secret's entry in base64, wherever the template has put it.
fn entry(secret: &Value, key: &str) -> Option<String> {
    match secret["stringData"][key].as_str() {
        Some(plain) => Some(BASE64_STANDARD.encode(plain)),
        None => secret["data"][key].as_str().map(str::to_owned),
    }
}

/// Whether one line, such as an address with a password, has changed around what is generated in it.
fn fixed_part_differs(kept: &str, fresh: &str, other: &str) -> bool {
    let (prefix, suffix) = fixed_ends(fresh, other);
    fresh.lines().count() == 1 && !(kept.starts_with(prefix) && kept.ends_with(suffix))
}

/// What is generated in a line, and what stands in its place in the one line of `kept` that starts alike.
fn generated_part(line: &str, other_line: &str, kept: &str) -> Option<(String, String)> {
    let (prefix, suffix) = fixed_ends(line, other_line);
    let fresh = line.strip_prefix(prefix)?.strip_suffix(suffix)?;
    let mut alike = kept.lines().filter_map(|line| line.strip_prefix(prefix));
    let rest = alike.next().filter(|_| alike.next().is_none())?;
    let kept = rest.strip_suffix(suffix).or_else(|| Some(rest.rsplit_once(suffix.chars().next()?)?.0))?;
    Some((fresh.to_owned(), kept.to_owned()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secret(password: &str, host: &str) -> Value {
        let data = json!({
            "password": BASE64_STANDARD.encode(password),
            "url": BASE64_STANDARD.encode(format!("db://app:{password}@{host}/shop")),
            "file": BASE64_STANDARD.encode(format!("host: {host}\ntoken: t{}\n", password.to_uppercase())),
        });
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "data": data})
    }

    #[test]
    fn live_values_replace_generated_ones_and_nothing_else() {
        let fresh = secret("freshvalue", "new");
        let mut reuse = Reuse::default();
        reuse.add(&identity(&fresh, "ns"), &fresh, &secret("othervalue", "new"), &secret("keptvalue", "old"));
        let mut objects = json!([fresh, {"env": "--password=freshvalue", "image": "fresh"}]);
        reuse.rewrite(&mut objects, "ns");
        assert_eq!(
            objects,
            json!([secret("keptvalue", "new"), {"env": "--password=keptvalue", "image": "fresh"}])
        );
    }
}
