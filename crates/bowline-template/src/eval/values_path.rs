//! Advice for a value that is not set, in terms of the values file rather than of the template.

use std::collections::VecDeque;

use bowline_core::text::closest;

use crate::value::{Map, Value};

/// Bounds the search, since values may be huge or contain themselves.
const MOST_VISITED: usize = 20_000;
const MOST_DEPTH: usize = 16;

/// What to do about `key`, which the map `owner` lacks or holds as nil.
pub(super) fn advise(root: &Value, owner: &Map, key: &str) -> Option<String> {
    let entries = owner.entries();
    let others = entries.keys().filter_map(|key| str::from_utf8(key).ok());
    let similar = if owner.contains_key(key) { None } else { closest(key, others) };
    let values = root.as_map().and_then(|root| root.get("Values"));
    match (values.and_then(|values| path_to(values, owner)), similar) {
        (Some(path), Some(similar)) => {
            Some(format!("set `{path}{key}` in the values; only `{path}{similar}` is there"))
        }
        (Some(path), None) => Some(format!("set `{path}{key}` in the values")),
        (None, similar) => similar.map(|similar| format!("did you mean `{similar}`?")),
    }
}

/// The keys that lead to the map, each followed by a dot.
fn path_to(values: Value, target: &Map) -> Option<String> {
    let mut queue = VecDeque::from([(String::new(), 0, values)]);
    let mut budget = MOST_VISITED;
    while let Some((path, depth, value)) = queue.pop_front() {
        let mut visit = |step: &dyn Fn() -> String, child: &Value| {
            if depth < MOST_DEPTH && child.is_container() {
                queue.push_back((step(), depth + 1, child.clone()));
            }
            budget = budget.saturating_sub(1);
            budget > 0
        };
        match &value {
            Value::Map(map) if map.is(target) => return Some(path),
            Value::Map(map) => {
                _ = map.entries().iter().all(|(key, child)| visit(&|| format!("{path}{key:.64}."), child))
            }
            Value::List(list) => {
                let path = path.trim_end_matches('.');
                _ = list
                    .iter()
                    .enumerate()
                    .all(|(index, child)| visit(&|| format!("{path}[{index}]."), child));
            }
            _ => {}
        }
        if budget == 0 {
            break;
        }
    }
    None
}
