//! A label selector in the text form that the API takes.

use serde_json::Value as Json;

use crate::definition::is_subdomain;

const MAX_LABEL: usize = 63;

/// Keys and values are checked, so that none can add a term of its own. The error is the rule that is broken.
pub(super) fn to_text(selector: &Json) -> Result<String, &'static str> {
    let mut terms = Vec::new();
    for (name, wanted) in selector["matchLabels"].as_object().into_iter().flatten() {
        terms.push(format!("{}={}", key(name)?, value(wanted)?));
    }
    for term in selector["matchExpressions"].as_array().into_iter().flatten() {
        let key = key(term["key"].as_str().unwrap_or_default())?;
        let values: Vec<&str> =
            term["values"].as_array().into_iter().flatten().map(value).collect::<Result<_, _>>()?;
        terms.push(match (term["operator"].as_str(), values.is_empty()) {
            (Some("In"), false) => format!("{key} in ({})", values.join(",")),
            (Some("NotIn"), false) => format!("{key} notin ({})", values.join(",")),
            (Some("Exists"), true) => key.to_owned(),
            (Some("DoesNotExist"), true) => format!("!{key}"),
            (Some("In" | "NotIn"), true) => return Err("`In` and `NotIn` need values"),
            (Some("Exists" | "DoesNotExist"), false) => {
                return Err("`Exists` and `DoesNotExist` take no values");
            }
            _ => return Err("an operator must be `In`, `NotIn`, `Exists` or `DoesNotExist`"),
        });
    }
    Ok(terms.join(","))
}

fn key(text: &str) -> Result<&str, &'static str> {
    let is_valid = match text.split_once('/') {
        Some((prefix, name)) => is_subdomain(prefix) && is_label(name),
        None => is_label(text),
    };
    if is_valid {
        Ok(text)
    } else {
        Err("a key must be a label name, with or without a domain and `/` before it")
    }
}

fn value(value: &Json) -> Result<&str, &'static str> {
    match value {
        Json::Null => Ok(""),
        Json::String(text) if text.is_empty() || is_label(text) => Ok(text),
        _ => Err(
            "a value must be up to 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end",
        ),
    }
}

fn is_label(text: &str) -> bool {
    let is_end = |letter: char| letter.is_ascii_alphanumeric();
    text.len() <= MAX_LABEL
        && text.starts_with(is_end)
        && text.ends_with(is_end)
        && text.chars().all(|letter| is_end(letter) || "-_.".contains(letter))
}
