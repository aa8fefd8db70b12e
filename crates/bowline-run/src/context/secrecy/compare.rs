//! Finding the secret fields of a render, by comparing it with renders that had substitutes for the secrets.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::Hash;

use bowline_core::secret::MASK;
use bowline_kube::json::text;
use bowline_kube::object::is_secret;
use serde_json::Value;

use super::SecretFields;
use super::field_mask::{DEEPEST, FieldMask, ItemMask, unique_name};
use super::lines::shared_text;
use crate::context::items::Item;

/// How much text a revision stores to show the public lines of its texts. A record has little room to spare.
const MOST_SHOWN_BYTES: usize = 64 << 10;

impl SecretFields {
    /// The fields of `objects` in which one of the `others` differs. With no others, that is all of them.
    /// `public_names` are the node's own name and namespace.
    pub(crate) fn by_comparison(objects: &[&Item], others: &[Vec<&Item>], public_names: &[&str]) -> Self {
        let template = |item: &&Item| (item.source.clone(), text(&item.body["kind"]).to_owned());
        let identity = |item: &&Item| ["namespace", "name"].map(|key| item.body["metadata"][key].to_string());
        let pairings: Vec<_> = others.iter().map(|other| pair(objects, other, template, identity)).collect();
        let mut comparer = Comparer { room: MOST_SHOWN_BYTES };
        let mut fields = Self::default();
        for (index, Item { body, .. }) in objects.iter().enumerate() {
            let counterparts: Vec<&Value> =
                pairings.iter().filter_map(|pairs| Some(&pairs[index]?.body)).collect();
            let mask = if others.is_empty() || counterparts.len() < others.len() {
                Some(whole_object(body, &counterparts, public_names))
            } else if is_secret(body) {
                Comparer { room: 0 }.compare(body, &counterparts, 0)
            } else {
                comparer.compare(body, &counterparts, 0)
            };
            if let Some(mask) = mask {
                fields.add(body, mask);
            }
        }
        fields
    }
}

/// For an object that a secret brings about, or of which nothing can be told.
fn whole_object(body: &Value, counterparts: &[&Value], public_names: &[&str]) -> FieldMask {
    let all_but = |value: &Value, is_public: &dyn Fn(&str) -> bool| -> BTreeMap<String, FieldMask> {
        let keys = value.as_object().into_iter().flat_map(|fields| fields.keys());
        keys.filter(|key| !is_public(key)).map(|key| (key.clone(), FieldMask::Value)).collect()
    };
    let is_public_name = |key: &str| {
        let name = &body["metadata"][key];
        let is_shared =
            !counterparts.is_empty() && counterparts.iter().all(|it| it["metadata"][key] == *name);
        matches!(key, "name" | "namespace") && (is_shared || public_names.contains(&text(name)))
    };
    let mut fields = all_but(body, &|key| matches!(key, "apiVersion" | "kind"));
    fields.insert("metadata".to_owned(), FieldMask::Fields(all_but(&body["metadata"], &is_public_name)));
    FieldMask::Fields(fields)
}

/// For each of `own`, its counterpart among `others` of the same group: the one with its identity, or else the one
/// in its position among the rest, if both have as many left.
fn pair<T: Copy, G: Eq + Hash, I: Eq + Hash>(
    own: &[T],
    others: &[T],
    group: impl Fn(&T) -> G,
    identity: impl Fn(&T) -> I,
) -> Vec<Option<T>> {
    let mut by_identity: HashMap<(G, I), VecDeque<usize>> = HashMap::new();
    for (index, other) in others.iter().enumerate() {
        by_identity.entry((group(other), identity(other))).or_default().push_back(index);
    }
    let mut pairs: Vec<Option<usize>> =
        own.iter().map(|item| by_identity.get_mut(&(group(item), identity(item)))?.pop_front()).collect();

    let mut left: HashMap<G, [Vec<usize>; 2]> = HashMap::new();
    for index in (0..own.len()).filter(|&index| pairs[index].is_none()) {
        left.entry(group(&own[index])).or_default()[0].push(index);
    }
    for ((group, _), indexes) in by_identity {
        left.entry(group).or_default()[1].extend(indexes);
    }
    for [own, mut others] in left.into_values().filter(|[own, others]| own.len() == others.len()) {
        others.sort_unstable();
        own.into_iter().zip(others).for_each(|(own, other)| pairs[own] = Some(other));
    }
    pairs.into_iter().map(|index| Some(others[index?])).collect()
}

struct Comparer {
    /// What is left of [`MOST_SHOWN_BYTES`].
    room: usize,
}

impl Comparer {
    /// `None` if all agree.
    fn compare(&mut self, value: &Value, others: &[&Value], depth: usize) -> Option<FieldMask> {
        if others.iter().all(|other| *other == value) {
            return None;
        }
        if depth == DEEPEST {
            return Some(FieldMask::Value);
        }
        match value {
            Value::Object(fields) if others.iter().all(|other| other.is_object()) => {
                let mut masks = BTreeMap::new();
                for (key, field) in fields {
                    let mask = match others.iter().map(|other| other.get(key)).collect::<Option<Vec<_>>>() {
                        Some(others) => self.compare(field, &others, depth + 1),
                        None => Some(FieldMask::Key),
                    };
                    masks.extend(mask.map(|mask| (key.clone(), mask)));
                }
                (!masks.is_empty()).then_some(FieldMask::Fields(masks))
            }
            Value::Array(list) => {
                match others.iter().map(|other| other.as_array()).collect::<Option<Vec<_>>>() {
                    Some(others) => self.compare_items(list, &others, depth),
                    None => Some(FieldMask::Value),
                }
            }
            Value::String(text) => {
                let others: Option<Vec<&str>> = others.iter().map(|other| other.as_str()).collect();
                match others.map(|others| shared_text(text, &others)) {
                    Some(shown) if shown != MASK && shown.len() <= self.room => {
                        self.room -= shown.len();
                        Some(FieldMask::Text(shown))
                    }
                    _ => Some(FieldMask::Value),
                }
            }
            _ => Some(FieldMask::Value),
        }
    }

    fn compare_items(&mut self, list: &[Value], others: &[&Vec<Value>], depth: usize) -> Option<FieldMask> {
        let own: Vec<&Value> = list.iter().collect();
        let identity = |item: &&Value| item.get("name").unwrap_or(item).to_string();
        let mut pairings = Vec::new();
        for other in others {
            pairings.push(if other.len() == list.len() {
                other.iter().map(Some).collect()
            } else {
                pair(&own, &other.iter().collect::<Vec<_>>(), |_| (), identity)
            });
        }
        let mut items = Vec::new();
        for (index, item) in list.iter().enumerate() {
            let mask = match pairings.iter().map(|pairs| pairs[index]).collect::<Option<Vec<_>>>() {
                Some(others) => self.compare(item, &others, depth + 1),
                None => Some(FieldMask::Value),
            };
            items.extend(mask.map(|mask| ItemMask {
                index,
                name: unique_name(list, item).map(str::to_owned),
                mask,
            }));
        }
        (!items.is_empty()).then_some(FieldMask::Items { length: list.len(), items })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The objects of the first render, as they may be shown.
    fn shown(renders: &[Value]) -> Value {
        let item = |body: &Value| Item { source: "all.yaml".to_owned(), body: body.clone() };
        let renders: Vec<Vec<Item>> =
            renders.iter().map(|render| render.as_array().unwrap().iter().map(item).collect()).collect();
        let renders: Vec<Vec<&Item>> = renders.iter().map(|items| items.iter().collect()).collect();
        let fields = SecretFields::by_comparison(&renders[0], &renders[1..], &["app"]);
        let hide = |Item { body, .. }: &&Item| fields.of_body(body).hide(body);
        renders[0].iter().map(hide).collect()
    }

    fn object(name: &str, data: Value) -> Value {
        json!({"kind": "ConfigMap", "metadata": {"name": name}, "data": data})
    }

    #[test]
    fn only_what_differs_is_masked() {
        let render = |secret: &str, length: usize| {
            json!([object(
                &format!("app-{secret}"),
                json!({"image": "app:1", "length": length, secret: "x"})
            )])
        };
        let expected = object("app-***", json!({"image": "app:1", "length": MASK, MASK: MASK}));
        assert_eq!(shown(&[render("ab", 2), render("cd", 2), render("e", 1)]), json!([expected]));
    }

    #[test]
    fn an_item_that_a_secret_brings_about_leaves_its_neighbours_readable() {
        let renders =
            [json!(["a", "secret", "b"]), json!(["a", "b"])].map(|list| json!([object("app", list)]));
        assert_eq!(shown(&renders)[0]["data"], json!(["a", MASK, "b"]));
    }

    #[test]
    fn an_object_that_a_secret_brings_about_is_masked_whole() {
        let (always, extra) = (object("app", json!({"a": "1"})), object("extra", json!({"a": "1"})));
        assert_eq!(
            shown(&[json!([extra, always]), json!([always])]),
            json!([object(MASK, MASK.into()), always])
        );
    }

    #[test]
    fn with_nothing_to_compare_all_is_masked() {
        assert_eq!(shown(&[json!([object("app", json!({"a": "1"}))])]), json!([object("app", MASK.into())]));
    }
}
