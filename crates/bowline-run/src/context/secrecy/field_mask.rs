//! The secret parts of one value, and hiding them in that value or in a later state of it.

use std::collections::BTreeMap;

use bowline_core::field::{FieldPath, Step};
use bowline_core::secret::MASK;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::lines::ShownLines;

/// A mask is stored as JSON, of which readers take only so many levels. Whatever lies deeper is masked as a whole.
pub(super) const DEEPEST: usize = 24;

/// Fields that the API server copies to another beside them, unless that is set.
const DEFAULTED_FROM: [(&str, &str); 4] = [
    ("port", "targetPort"),
    ("serviceAccountName", "serviceAccount"),
    ("clusterIP", "clusterIPs"),
    ("limits", "requests"),
];

/// A tree that leads to the secret parts of a value. What it leaves out is public.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum FieldMask {
    /// The whole value.
    Value,
    /// The value, and the key that it has in its map.
    Key,
    /// Parts of a text. This is the text with a mask in their place, line for line.
    Text(String),
    Fields(BTreeMap<String, FieldMask>),
    Items {
        length: usize,
        items: Vec<ItemMask>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ItemMask {
    pub(super) index: usize,
    /// The item's `name`, by which it is found wherever it has moved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) name: Option<String>,
    pub(super) mask: FieldMask,
}

impl FieldMask {
    /// The mask for these paths into `value`. `None` if there are none.
    pub(crate) fn of_paths(value: &Value, paths: &[FieldPath]) -> Option<Self> {
        let paths: Vec<&[Step]> = paths.iter().map(FieldPath::steps).collect();
        (!paths.is_empty()).then(|| Self::below(value, &paths, 0))
    }

    fn below(value: &Value, paths: &[&[Step]], depth: usize) -> Self {
        let leads_on = |path: &&[Step]| path.first().is_some_and(|step| step.find(value).is_some());
        if depth == DEEPEST || !paths.iter().all(leads_on) {
            return Self::Value;
        }
        let child = |step: Step, child: &Value| {
            let rests: Vec<&[Step]> =
                paths.iter().filter_map(|path| path.strip_prefix(std::slice::from_ref(&step))).collect();
            (!rests.is_empty()).then(|| Self::below(child, &rests, depth + 1))
        };
        match value {
            Value::Object(fields) => Self::Fields(
                fields
                    .iter()
                    .filter_map(|(key, field)| Some((key.clone(), child(Step::Key(key.clone()), field)?)))
                    .collect(),
            ),
            Value::Array(list) => {
                let item = |(index, item)| {
                    // An expression that is still to be evaluated names nothing.
                    let name = unique_name(list, item).filter(|name| !name.contains("${"));
                    Some(ItemMask {
                        index,
                        name: name.map(str::to_owned),
                        mask: child(Step::Index(index), item)?,
                    })
                };
                Self::Items { length: list.len(), items: list.iter().enumerate().filter_map(item).collect() }
            }
            _ => Self::Value,
        }
    }

    /// Also masks the fields that `value` lacks, and that the API server fills in from secret ones.
    pub(super) fn cover_defaults(&mut self, value: &Value) {
        match self {
            Self::Fields(fields) => {
                fields.iter_mut().for_each(|(key, mask)| mask.cover_defaults(&value[key]));
                for (from, to) in DEFAULTED_FROM {
                    if fields.contains_key(from) && value[to].is_null() {
                        fields.insert(to.to_owned(), Self::Value);
                    }
                }
            }
            Self::Items { items, .. } => {
                items.iter_mut().for_each(|item| item.mask.cover_defaults(&value[item.index]))
            }
            Self::Value | Self::Key | Self::Text(_) => {}
        }
    }

    /// For a Secret, whose `stringData` is applied as `data`. No part of either is ever shown.
    pub(super) fn fold_string_data(&mut self) {
        let Self::Fields(fields) = self else { return };
        let mut entries = BTreeMap::new();
        for mask in ["data", "stringData"].into_iter().filter_map(|key| fields.get(key)) {
            let Self::Fields(own) = mask else {
                fields.insert("data".to_owned(), Self::Value);
                return;
            };
            let whole = |mask: &Self| if *mask == Self::Key { Self::Key } else { Self::Value };
            entries.extend(own.iter().map(|(key, mask)| (key.clone(), whole(mask))));
        }
        if !entries.is_empty() {
            fields.entry("stringData".to_owned()).and_modify(|mask| *mask = Self::Fields(entries.clone()));
            fields.insert("data".to_owned(), Self::Fields(entries));
        }
    }
}

/// The `name` of an item, if no other in the list has it.
pub(super) fn unique_name<'v>(list: &[Value], item: &'v Value) -> Option<&'v str> {
    let name = item["name"].as_str()?;
    (list.iter().filter(|other| other["name"] == name).count() == 1).then_some(name)
}

/// Whether the items of a list are where the revision put them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ListOrder {
    /// They are, unless the list has another length.
    #[default]
    AsWritten,
    /// Someone has edited the value, so the mask of any item without a name holds for each.
    Unknown,
}

/// The masks that apply to one value, of one revision or several.
#[derive(Clone, Debug, Default)]
pub(crate) struct Masks<'m> {
    masks: Vec<&'m FieldMask>,
    order: ListOrder,
}

impl<'m> FromIterator<&'m FieldMask> for Masks<'m> {
    fn from_iter<I: IntoIterator<Item = &'m FieldMask>>(masks: I) -> Self {
        Self { masks: masks.into_iter().collect(), order: ListOrder::default() }
    }
}

impl<'m> Masks<'m> {
    pub(crate) fn is_empty(&self) -> bool {
        self.masks.is_empty()
    }

    pub(crate) fn and(mut self, more: &Self) -> Self {
        self.masks.extend(&more.masks);
        self
    }

    pub(crate) fn with_order(self, order: ListOrder) -> Self {
        Self { order, ..self }
    }

    fn is_whole(&self) -> bool {
        self.masks.iter().any(|mask| matches!(mask, FieldMask::Value | FieldMask::Key))
    }

    fn hides_key(&self) -> bool {
        self.masks.contains(&&FieldMask::Key)
    }

    /// Those of a field of the value.
    pub(crate) fn field(&self, key: &str) -> Self {
        let below = |mask: &&'m FieldMask| match mask {
            FieldMask::Fields(fields) => fields.get(key),
            _ => Some(&FieldMask::Value),
        };
        Self { masks: self.masks.iter().filter_map(below).collect(), order: self.order }
    }

    fn item(&self, list: &[Value], index: usize) -> Self {
        let mut masks = Vec::new();
        for mask in &self.masks {
            let FieldMask::Items { length, items } = mask else {
                masks.push(&FieldMask::Value);
                continue;
            };
            let may_have_moved = self.order == ListOrder::Unknown || *length != list.len();
            let applies = |item: &&ItemMask| match &item.name {
                Some(name) => list[index]["name"] == **name,
                None => item.index == index || may_have_moved,
            };
            masks.extend(items.iter().filter(applies).map(|item| &item.mask));
        }
        Self { masks, order: self.order }
    }

    fn step(&self, step: &Step, parent: &Value) -> Self {
        if let Step::Key(key) = step {
            return self.field(key);
        }
        let list = parent.as_array().map_or(&[][..], Vec::as_slice);
        match step.position_in(list) {
            Some(index) => self.item(list, index),
            // The server may spell the item's keys otherwise, so it could be any.
            None => {
                let all = (0..list.len()).flat_map(|index| self.item(list, index).masks);
                Self {
                    masks: all.chain(self.is_whole().then_some(&FieldMask::Value)).collect(),
                    order: self.order,
                }
            }
        }
    }

    /// Those of the field at `path`, if these are the masks of `root`.
    pub(crate) fn at(&self, path: &FieldPath, root: &Value) -> Self {
        let mut masks = self.clone();
        let mut parent = root;
        for step in path.steps() {
            masks = masks.step(step, parent);
            parent = step.find(parent).unwrap_or(&Value::Null);
        }
        masks
    }

    /// The path without the keys and the names of items that are secret. It ends where a secret value begins.
    pub(crate) fn hide_path(&self, path: &FieldPath, roots: &[&Value]) -> FieldPath {
        let mut places: Vec<(Self, &Value)> = roots.iter().map(|root| (self.clone(), *root)).collect();
        let mut shown = FieldPath::default();
        for step in path.steps() {
            let is_inside = places.iter().any(|(masks, _)| masks.is_whole());
            for (masks, parent) in &mut places {
                *masks = masks.step(step, parent);
                *parent = step.find(parent).unwrap_or(&Value::Null);
            }
            if is_inside || places.iter().any(|(masks, _)| masks.hides_key()) {
                return shown.then(Step::Key(MASK.to_owned()));
            }
            let hide_pair = |(key, value): &(String, String)| {
                let is_secret = places.iter().any(|(masks, _)| !masks.field(key).is_empty());
                (key.clone(), if is_secret { MASK.to_owned() } else { value.clone() })
            };
            shown = shown.then(match step {
                Step::Item(pairs) => Step::Item(pairs.iter().map(hide_pair).collect()),
                _ => step.clone(),
            });
        }
        shown
    }

    /// The value with a mask in the place of each secret part.
    pub(crate) fn hide(&self, value: &Value) -> Value {
        self.hide_except(value, &[])
    }

    /// As [`Self::hide`], but for these texts.
    pub(crate) fn hide_except(&self, value: &Value, public: &[String]) -> Value {
        let mut hidden_keys = 0;
        self.rewrite(value, &mut |part| match part {
            Part::Value(value @ Value::String(text)) if public.contains(text) => value.clone(),
            Part::Value(_) => MASK.into(),
            Part::Text(text, shown) => shown.hide(text).into(),
            Part::Key(_) => {
                hidden_keys += 1;
                if hidden_keys == 1 { MASK.into() } else { format!("{MASK} ({hidden_keys})").into() }
            }
        })
    }

    /// The value with what `replace` makes of each secret key, and of each value that holds a secret.
    pub(crate) fn replace(&self, value: &Value, replace: &dyn Fn(&Value) -> Value) -> Value {
        self.rewrite(value, &mut |part| match part {
            Part::Value(value) => replace(value),
            Part::Text(text, _) | Part::Key(text) => replace(&text.into()),
        })
    }

    /// The texts that [`Self::hide`] takes out.
    pub(crate) fn secret_parts(&self, value: &Value) -> Vec<String> {
        let mut parts = Vec::new();
        self.rewrite(value, &mut |part| {
            match part {
                Part::Value(value) => parts.extend(texts_in(value)),
                Part::Text(text, shown) => parts.extend(shown.secret_parts(text).map(str::to_owned)),
                Part::Key(key) => parts.push(key.to_owned()),
            }
            Value::Null
        });
        parts
    }

    /// Those of [`Self::secret_parts`] that are keys, which a message gives in a path.
    pub(crate) fn secret_keys(&self, value: &Value) -> Vec<String> {
        let mut keys = Vec::new();
        self.rewrite(value, &mut |part| {
            if let Part::Key(key) = part {
                keys.push(key.to_owned());
            }
            Value::Null
        });
        keys
    }

    fn rewrite(&self, value: &Value, rewrite: &mut dyn FnMut(Part<'_>) -> Value) -> Value {
        match value {
            _ if self.is_empty() => value.clone(),
            _ if self.is_whole() => rewrite(Part::Value(value)),
            Value::Object(fields) => {
                let mut rewritten = Map::new();
                for (key, field) in fields {
                    let masks = self.field(key);
                    let other_key = masks.hides_key().then(|| rewrite(Part::Key(key)));
                    let key = other_key.as_ref().map_or(key.as_str(), |it| it.as_str().unwrap_or(MASK));
                    rewritten.insert(key.to_owned(), masks.rewrite(field, rewrite));
                }
                rewritten.into()
            }
            Value::Array(list) => list
                .iter()
                .enumerate()
                .map(|(index, item)| self.item(list, index).rewrite(item, rewrite))
                .collect(),
            Value::String(text) => {
                let shown = self.masks.iter().filter_map(|mask| match mask {
                    FieldMask::Text(shown) => Some(shown.as_str()),
                    _ => None,
                });
                rewrite(Part::Text(text, ShownLines::new(shown)))
            }
            _ => rewrite(Part::Value(value)),
        }
    }
}

/// Something secret in a value.
enum Part<'a> {
    Value(&'a Value),
    Text(&'a str, ShownLines<'a>),
    Key(&'a str),
}

/// Each string and number in a value, and each key that is not like the name of a field.
pub(crate) fn texts_in(value: &Value) -> Vec<String> {
    let is_field_name = |key: &str| {
        key.starts_with(|c: char| c.is_ascii_lowercase()) && key.chars().all(|c| c.is_ascii_alphabetic())
    };
    let mut texts = Vec::new();
    let mut pending = vec![value];
    while let Some(value) = pending.pop() {
        match value {
            Value::String(text) => texts.push(text.clone()),
            Value::Number(number) => texts.push(number.to_string()),
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => {
                texts.extend(fields.keys().filter(|key| !is_field_name(key)).cloned());
                pending.extend(fields.values());
            }
            Value::Bool(_) | Value::Null => {}
        }
    }
    texts
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn mask_of(value: &Value, paths: &[&str]) -> FieldMask {
        let paths: Vec<FieldPath> = paths.iter().map(|path| path.parse().unwrap()).collect();
        FieldMask::of_paths(value, &paths).unwrap()
    }

    #[test]
    fn a_named_item_is_found_wherever_it_has_moved() {
        let (open, secret) = (json!({"name": "A", "value": "open"}), json!({"name": "B", "value": "secret"}));
        let mask = mask_of(&json!({"env": [open, secret]}), &["env[1].value"]);
        let hidden = Masks::from_iter([&mask]).hide(&json!({"env": [secret, open]}));
        assert_eq!(hidden, json!({"env": [{"name": "B", "value": MASK}, open]}));
    }

    #[test]
    fn any_item_may_be_the_secret_one_in_a_list_that_was_edited() {
        let mask = mask_of(&json!(["open", "secret"]), &["[1]"]);
        let masks = Masks::from_iter([&mask]);
        assert_eq!(masks.hide(&json!(["open", "secret"])), json!(["open", MASK]));
        assert_eq!(masks.hide(&json!(["secret"])), json!([MASK]));
        assert_eq!(
            masks.with_order(ListOrder::Unknown).hide(&json!(["secret", "open"])),
            json!([MASK, MASK])
        );
    }

    #[test]
    fn a_path_shows_no_secret_key_and_no_secret_name() {
        let root = json!({"ports": [{"port": 81, "name": "web"}], "map": {"k": {"inner": 1}}});
        let mask = mask_of(&root, &["ports[0].port", "map"]);
        let shown =
            |path: &str| Masks::from_iter([&mask]).hide_path(&path.parse().unwrap(), &[&root]).to_string();
        assert_eq!(shown("ports[port=81].name"), "ports[port=***].name");
        assert_eq!(shown("map.k.inner"), "map.***");
    }

    #[test]
    fn the_mask_of_a_deep_value_can_be_read_back() {
        let value = (0..100).fold(json!("secret"), |inner, _| json!([inner]));
        let mask = mask_of(&value, &[&"[0]".repeat(100)]);
        let stored = json!({"record": {"details": {"secret": [{"mask": mask}]}}}).to_string();
        assert!(serde_json::from_str::<Value>(&stored).is_ok());
        assert!(!Masks::from_iter([&mask]).hide(&value).to_string().contains("secret"));
    }
}
