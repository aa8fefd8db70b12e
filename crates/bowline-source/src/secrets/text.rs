//! Finding the references in a text: `secret://…` for all of it, and `$(secret://…)` or `ref+BACKEND://…` anywhere.

use super::reference::PREFIX;

/// A string that starts with this stands for the rest of it, which is not searched for references.
pub const LITERAL: &str = "literal://";

const OPENING: &str = "$(secret://";
const VALS: &str = "ref+";

/// A piece of a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part<'a> {
    Text(&'a str),
    /// From `secret://` on, without any brackets.
    Secret(&'a str),
    /// As the program `vals` takes it, with the `+` that may end it.
    Vals(&'a str),
}

impl<'a> Part<'a> {
    /// The reference as a message may show it. The options of `vals` can hold credentials, and `echo` its value.
    pub fn shown(self) -> Option<&'a str> {
        match self {
            Self::Text(_) => None,
            Self::Secret(reference) => Some(reference),
            Self::Vals(reference) => {
                reference.trim_end_matches('+').split('?').next()?.split_inclusive("ref+echo://").next()
            }
        }
    }
}

/// The pieces, of which none is an empty text.
pub(super) fn parts(text: &str) -> Vec<Part<'_>> {
    if let Some(escaped) = text.strip_prefix(LITERAL) {
        return Vec::from_iter((!escaped.is_empty()).then_some(Part::Text(escaped)));
    }
    if text.starts_with(PREFIX) {
        return vec![Part::Secret(text)];
    }
    let mut parts = Vec::new();
    let mut taken = 0;
    for (at, _) in text.match_indices(['$', 'r', 's']) {
        if at < taken {
            continue;
        }
        let rest = &text[at..];
        let Some((part, length)) = bracketed(rest).or_else(|| of_vals(rest)) else { continue };
        parts.extend((at > taken).then(|| Part::Text(&text[taken..at])));
        parts.push(part);
        taken = at + length;
    }
    parts.extend((taken < text.len()).then(|| Part::Text(&text[taken..])));
    parts
}

/// The `$(secret://…)` that starts the text, with its length.
fn bracketed(text: &str) -> Option<(Part<'_>, usize)> {
    let inside = text.strip_prefix(OPENING)?;
    let end = OPENING.len() + inside.find(['(', ')', '\n'])?;
    text[end..].starts_with(')').then(|| (Part::Secret(&text[2..end]), end + 1))
}

/// The reference of `vals` that starts the text, with its length. A `+`, a space or the line's end ends it.
fn of_vals(text: &str) -> Option<(Part<'_>, usize)> {
    let start = after_backend(text.strip_prefix("secret").unwrap_or(text))?;
    let whole = &start[..start.find(['+', ' ', '\n']).unwrap_or(start.len())];
    let body = whole.trim_end_matches(['"', ',']);
    let is_nested = body.ends_with("ref") && after_backend(&start[body.len() - 3..]).is_some();
    let length = if is_nested {
        start.find([' ', '\n']).unwrap_or(start.len())
    } else {
        body.len() + usize::from(start[body.len()..].starts_with('+'))
    };
    let end = text.len() - start.len() + length;
    (!body.is_empty()).then(|| (Part::Vals(&text[..end]), end))
}

/// What follows the `ref+BACKEND://` that starts the text.
fn after_backend(text: &str) -> Option<&str> {
    let named = text.strip_prefix(VALS)?;
    let rest = named.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    if rest.len() < named.len() { rest.strip_prefix("://") } else { None }
}

/// The first reference in the text, as a message may show it. Whatever has one is secret once it is resolved.
pub fn reference_in(text: &str) -> Option<&str> {
    if !may_hold_reference(text) {
        return None;
    }
    parts(text).into_iter().find_map(Part::shown)
}

/// Whether the text, or the text of a whole file, has what any reference starts with.
pub fn may_hold_reference(text: &str) -> bool {
    text.contains(PREFIX) || text.match_indices(VALS).any(|(at, _)| after_backend(&text[at..]).is_some())
}

/// The first reference in a computed text that the expression which gave it does not spell out.
///
/// The path of a `secret://` may be computed. A reference of `vals` names servers and programs too, so it may not.
pub fn unwritten_reference<'a>(computed: &'a str, expression: &str) -> Option<&'a str> {
    let mut allowed = expression.matches(PREFIX).count();
    let is_unwritten = |part: &Part| match part {
        Part::Text(_) => false,
        Part::Vals(reference) => !expression.contains(reference),
        Part::Secret(_) if allowed == 0 => true,
        Part::Secret(_) => {
            allowed -= 1;
            false
        }
    };
    parts(computed).into_iter().find(is_unwritten)?.shown()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Part::{Secret, Text, Vals};
    use super::*;
    use crate::seeded;

    #[test]
    fn references_end_where_their_form_says() {
        for (text, expected) in [
            ("secret://a/b c", &[Secret("secret://a/b c")][..]),
            (
                "é:$(secret://a/b#c)@h$(secret://d)",
                &[Text("é:"), Secret("secret://a/b#c"), Text("@h"), Secret("secret://d")],
            ),
            ("$(secret://a $(HOME)", &[Text("$(secret://a $(HOME)")]),
            ("ref+vault://a?b=c#/d", &[Vals("ref+vault://a?b=c#/d")]),
            (
                "u:secretref+awsssm://a+@ref+b://c d",
                &[Text("u:"), Vals("secretref+awsssm://a+"), Text("@"), Vals("ref+b://c"), Text(" d")],
            ),
            ("[\"ref+a://b\",\n1]", &[Text("[\""), Vals("ref+a://b"), Text("\",\n1]")]),
            ("ref+echo://ref+envsubst://$A+/b c", &[Vals("ref+echo://ref+envsubst://$A+/b"), Text(" c")]),
            ("ref+1 = https://a ref+:// ref+a://", &[Text("ref+1 = https://a ref+:// ref+a://")]),
            ("literal://$(secret://a)", &[Text("$(secret://a)")]),
        ] {
            assert_eq!(parts(text), expected, "{text}");
        }
    }

    #[test]
    fn an_expression_cannot_compute_a_reference() {
        for (computed, expression, expected) in [
            ("secret://ci/A", r#"${a ? "secret://ci/A" : "secret://ci/B"}"#, None),
            ("$(secret://ci/x)@h", "$(secret://ci/${name})@${host}", None),
            ("ref+a://b+@h", "ref+a://b+@${host}", None),
            ("$(secret://ci/x)", "${a}${b}", Some("secret://ci/x")),
            ("$(secret://a)$(secret://b)", "$(secret://a)${a}${b}", Some("secret://b")),
            ("ref+a://b?host=c", "ref+a://${path}", Some("ref+a://b")),
        ] {
            assert_eq!(unwritten_reference(computed, expression), expected, "{computed}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_parts_make_up_the_text(text in r#"x(\$\(|secret://|secret|ref\+a://|ref|[+)"é ,\n]){0,9}"#) {
            let spelt = |part: &Part| match part {
                Text(text) | Vals(text) => (*text).to_owned(),
                Secret(reference) => format!("$({reference})"),
            };
            let parts = parts(&text);
            prop_assert_eq!(&parts.iter().map(spelt).collect::<String>(), &text);
            prop_assert_eq!(reference_in(&text), parts.into_iter().find_map(Part::shown));
        }
    }
}
