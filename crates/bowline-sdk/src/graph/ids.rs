//! Ids that depend only on what a resource is, and not on where it stands.

use bowline_compose::is_reserved;

use super::resource::Draft;
use crate::tree::Node;

/// What a nested call has added to the instance's name is left out, since it starts the id anyway.
pub(super) fn derive(draft: &Draft, scope_name: &Node) -> String {
    let kind = draft.type_meta().1.to_ascii_lowercase();
    let (name, of_calls) =
        (constant_parts(&draft.body.at(&["metadata", "name"])), constant_parts(scope_name));
    let name = name.strip_prefix(&of_calls).unwrap_or(&name);
    let own = camel(name);
    let stands_alone = name.to_ascii_lowercase().contains(&kind) && own.starts_with(char::is_alphabetic);
    let id = if stands_alone { own } else { camel(&format!("{kind}-{name}")) };
    if is_reserved(&id) { id + "Resource" } else { id }
}

pub(super) fn prefixed(prefix: &str, id: &str) -> String {
    if prefix.is_empty() { id.to_owned() } else { prefix.to_owned() + &capitalised(id) }
}

pub(super) fn camel(name: &str) -> String {
    let mut words = name.split(|it: char| !it.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let first = words.next().unwrap_or_default().to_ascii_lowercase();
    words.fold(first, |id, word| id + &capitalised(word))
}

pub(crate) fn capitalised(word: &str) -> String {
    let mut letters = word.chars();
    letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
}

/// `WebApp` is `web-app`, and `HTTPProxy` is `http-proxy`.
pub(super) fn kebab(word: &str) -> String {
    let letters: Vec<char> = word.chars().collect();
    let mut name = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let ends_capitals = letters.get(at + 1).is_some_and(char::is_ascii_lowercase);
        if at > 0 && letter.is_ascii_uppercase() && (ends_capitals || !letters[at - 1].is_ascii_uppercase()) {
            name.push('-');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}

fn constant_parts(name: &Node) -> String {
    match name {
        Node::Text(parts) => parts.iter().filter_map(Node::as_text).collect::<Vec<_>>().join("-"),
        other => other.as_text().unwrap_or_default().to_owned(),
    }
}
