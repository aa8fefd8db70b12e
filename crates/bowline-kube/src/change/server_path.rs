//! Paths as server-side apply spells them in its errors, such as `.spec.containers[name="web"].image`.
//!
//! A key may hold dots, so a path can be read only beside the object that it is about.

use bowline_core::field::{FieldPath, Step};
use serde_json::Value;

/// `None` if the object has no such field.
pub(super) fn resolve(spelling: &str, object: &Value) -> Option<FieldPath> {
    let (mut rest, mut value) = (spelling, object);
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let (step, after) = match rest.strip_prefix('.') {
            Some(keys) => longest_key(keys, value)?,
            None => item(rest.strip_prefix('[')?)?,
        };
        value = step.find(value)?;
        steps.push(step);
        rest = after;
    }
    Some(steps.into_iter().collect())
}

fn longest_key<'t>(text: &'t str, map: &Value) -> Option<(Step, &'t str)> {
    let fitting = map.as_object()?.keys().filter_map(|key| {
        let rest = text.strip_prefix(key.as_str())?;
        (rest.is_empty() || rest.starts_with(['.', '['])).then_some((key, rest))
    });
    fitting.max_by_key(|(key, _)| key.len()).map(|(key, rest)| (Step::Key(key.clone()), rest))
}

/// Reads `3]` or `port=80,protocol="TCP"]`.
fn item(text: &str) -> Option<(Step, &str)> {
    if let Some((digits, rest)) = text.split_once(']')
        && let Ok(index) = digits.parse()
    {
        return Some((Step::Index(index), rest));
    }
    let (mut keys, mut rest) = (Vec::new(), text);
    loop {
        let (name, after) = rest.split_once('=')?;
        let (value, after) = scalar(after)?;
        keys.push((name.to_owned(), value));
        match after.strip_prefix(',') {
            Some(more) => rest = more,
            None => return Some((Step::Item(keys), after.strip_prefix(']')?)),
        }
    }
}

fn scalar(text: &str) -> Option<(String, &str)> {
    if !text.starts_with('"') {
        let (bare, rest) = text.split_at(text.find([',', ']'])?);
        return Some((bare.to_owned(), rest));
    }
    let mut quoted = serde_json::Deserializer::from_str(text).into_iter::<String>();
    let value = quoted.next()?.ok()?;
    Some((value, text.get(quoted.byte_offset()..)?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_path_leads_through_keys_with_dots_and_items_with_several_keys() {
        let object =
            json!({"a": {"b": 0, "b.c": 1}, "ports": [{"port": 1}, {"port": 80, "protocol": "TCP", "x": 2}]});
        let at = |spelling| resolve(spelling, &object).and_then(|path| path.get(&object).cloned());
        assert_eq!(at(".a.b"), Some(json!(0)));
        assert_eq!(at(".a.b.c"), Some(json!(1)));
        assert_eq!(at(r#".ports[port=80,protocol="TCP"].x"#), Some(json!(2)));
        assert_eq!(at(".ports[0].port"), Some(json!(1)));
        assert_eq!([".a.c", ".ports[2]", ".ports[port=80", "a"].map(at), [None, None, None, None]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_key_and_name_are_found_and_junk_does_not_panic(key in ".*", name in ".*", junk in r#"[.\[\]=,"a0é]*"#) {
            let object = json!({&key: [{"name": format!("{name}'")}, {"name": name, "value": 7}]});
            let path = resolve(&format!(".{key}[name={}].value", json!(name)), &object);
            prop_assert_eq!(path.and_then(|path| path.get(&object).cloned()), Some(json!(7)));
            resolve(&junk, &json!({"a": [{"a": "0"}]}));
        }
    }
}
