//! Comparing a stored revision with a fresh render, apart from the values that the chart generates.
//!
//! Whatever differs between two renders of the same inputs was generated. There, and only there, the stored
//! revision may hold anything.

use bowline_kube::json::{decoded, text};
use serde_json::Value;

use crate::context::items::Item;
use crate::store::helm::content::ReleaseContent;

/// `other` is a second render of the same inputs, or `fresh` again if the chart generates nothing.
pub(crate) fn is_same(stored: &ReleaseContent, fresh: &ReleaseContent, other: &ReleaseContent) -> bool {
    same_items(&stored.objects, &fresh.objects, &other.objects)
        && same_items(&stored.hooks, &fresh.hooks, &other.hooks)
}

/// Names may be generated too, so objects pair up by template, kind and position.
fn same_items(stored: &[Item], fresh: &[Item], other: &[Item]) -> bool {
    fn sorted(items: &[Item]) -> Vec<&Value> {
        let mut items: Vec<&Item> = items.iter().collect();
        items.sort_by_key(|item| (&item.source, text(&item.body["kind"])));
        items.into_iter().map(|item| &item.body).collect()
    }
    stored.len() == fresh.len()
        && fresh.len() == other.len()
        && sorted(stored)
            .into_iter()
            .zip(sorted(fresh))
            .zip(sorted(other))
            .all(|((stored, fresh), other)| same(stored, fresh, other))
}

fn same(stored: &Value, fresh: &Value, other: &Value) -> bool {
    match (stored, fresh, other) {
        _ if fresh == other => stored == fresh,
        (Value::Object(stored), Value::Object(fresh), Value::Object(other)) => {
            stored.len() == fresh.len()
                && fresh.iter().all(|(key, fresh)| match (stored.get(key), other.get(key)) {
                    (Some(stored), Some(other)) => same(stored, fresh, other),
                    // The key itself was generated.
                    (_, other) => other.is_none(),
                })
        }
        (Value::Array(stored), Value::Array(fresh), Value::Array(other)) if fresh.len() == other.len() => {
            stored.len() == fresh.len()
                && stored
                    .iter()
                    .zip(fresh)
                    .zip(other)
                    .all(|((stored, fresh), other)| same(stored, fresh, other))
        }
        (Value::String(stored), Value::String(fresh), Value::String(other)) => {
            match [stored, fresh, other].map(|text| decoded(text)) {
                [Some(stored), Some(fresh), Some(other)] => same_text(&stored, &fresh, &other),
                _ => same_text(stored, fresh, other),
            }
        }
        (_, Value::Object(_), Value::Object(_)) => false,
        _ => true,
    }
}

/// A file with one generated password in it can still change elsewhere.
pub(crate) fn same_text(stored: &str, fresh: &str, other: &str) -> bool {
    let [stored, fresh, other] = [stored, fresh, other].map(lines_with_whole_pem_bodies);
    stored.len() == fresh.len()
        && fresh.len() == other.len()
        && stored
            .iter()
            .zip(&fresh)
            .zip(&other)
            .all(|((stored, fresh), other)| same_line(stored, fresh, other))
}

/// A key or certificate is generated as a whole. It varies in length, and the lines that two of bowline's have in
/// common need not be in one of Helm's.
fn lines_with_whole_pem_bodies(text: &str) -> Vec<String> {
    let is_base64 =
        |line: &str| line.trim().bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
    let (mut lines, mut rest) = (Vec::new(), text.lines().peekable());
    while let Some(line) = rest.next() {
        lines.push(line.to_owned());
        if line.contains("-----BEGIN ") {
            lines.push(std::iter::from_fn(|| rest.next_if(|line| is_base64(line))).map(str::trim).collect());
        }
    }
    lines
}

/// Checks what comes before and after the generated part.
fn same_line(stored: &str, fresh: &str, other: &str) -> bool {
    if fresh == other {
        return stored == fresh;
    }
    let (prefix, suffix) = fixed_ends(fresh, other);
    stored.starts_with(prefix) && stored.ends_with(suffix)
}

/// What two renders of a line have in common at its start and at its end. Two random words often share a
/// character there, so only the part up to a separator counts.
pub(crate) fn fixed_ends<'f>(fresh: &'f str, other: &str) -> (&'f str, &'f str) {
    let is_word = |c: char| c.is_alphanumeric() || "+/=.$".contains(c);
    let shared = |pairs: &mut dyn Iterator<Item = (char, char)>| {
        pairs.take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum::<usize>()
    };
    let prefix = fresh[..shared(&mut fresh.chars().zip(other.chars()))].trim_end_matches(is_word);
    let suffix = fresh[fresh.len() - shared(&mut fresh.chars().rev().zip(other.chars().rev()))..]
        .trim_start_matches(is_word);
    (prefix, suffix)
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::prelude::BASE64_STANDARD;
    use serde_json::json;

    use super::*;

    #[test]
    fn only_generated_parts_may_differ() {
        let secret = |host: &str, password: &str, replicas: u32| {
            let file = format!("host: {host}\nurl: db://admin:{password}@{host}:5432 \n");
            json!({"name": format!("job-{password}"), "replicas": replicas, "data": {"file": BASE64_STANDARD.encode(file)}})
        };
        let (fresh, other) = (secret("db", "aaX1", 1), secret("db", "aaY1", 1));
        assert!(same(&secret("db", "zzzz", 1), &fresh, &other));
        assert!(!same(&secret("db", "zzzz", 2), &fresh, &other));
        assert!(!same(&secret("old", "zzzz", 1), &fresh, &other));
        assert!(!same_line("db://root:zz@db", "db://admin:aa@db", "db://admin:bb@db"));
        assert!(!same(
            &json!({"name": "x"}),
            &json!({"name": "a", "new": 1}),
            &json!({"name": "b", "new": 1})
        ));
    }

    #[test]
    fn a_key_may_vary_in_length_but_not_gain_neighbours() {
        let pem = |body: &str| format!("-----BEGIN KEY-----\n{body}\n-----END KEY-----\n");
        assert!(same_text(&pem("AAAA\nBB=="), &pem("CCCC"), &pem("DDDD\nEEEE\nFF==")));
        assert!(same_text(&pem("AAAA\nBBBB"), &pem("CCCC\nDDDD"), &pem("CCCC\nEEEE")));
        let [old, fresh, other] =
            [("AAAA", "x"), ("BBBB", "y"), ("BBBB", "z")].map(|(body, password)| pem(body) + password);
        assert!(!same_text(&old, &fresh, &other));
        assert!(!same_text(&pem("AAAA\nmode: old"), &pem("CCCC"), &pem("DDDD")));
    }
}
