//! The values of `format` that Helm checks more loosely than the standard says, or under more drafts.

use bowline_template::regexp::Pattern;
use bowline_template::semver::Version;

type Check = fn(&str) -> bool;

pub(super) const FORMATS: [(&str, Check); 9] = [
    ("uri", is_url),
    ("iri", is_url),
    ("uri-reference", is_url_reference),
    ("iri-reference", is_url_reference),
    ("hostname", is_hostname),
    ("regex", |text| Pattern::cached(text.as_bytes()).is_ok()),
    ("semver", |text| Version::parse_strict(text).is_ok()),
    ("uuid", |text| text.split('-').map(hex_digits).eq([8, 4, 4, 4, 12].map(Some))),
    ("duration", |text| text.starts_with('P') && text.parse::<jiff::Span>().is_ok()),
];

fn hex_digits(text: &str) -> Option<usize> {
    text.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(text.len())
}

fn is_url(text: &str) -> bool {
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|first: char| first.is_ascii_alphabetic())
            && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
    };
    text.split_once(':').is_some_and(|(scheme, _)| is_scheme(scheme)) && is_url_reference(text)
}

/// Only the host is held to a set of characters, so a path may hold blanks or a template's braces.
fn is_url_reference(text: &str) -> bool {
    let authority = text.split_once("://").and_then(|(_, rest)| rest.split(['/', '?', '#']).next());
    !text.contains(|character: char| character.is_ascii_control())
        && !authority.is_some_and(|authority| authority.contains([' ', '{', '}', '|', '\\', '^', '`']))
}

fn is_hostname(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.trim_matches('-') == label
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let name = text.strip_suffix('.').unwrap_or(text);
    name.len() <= 253 && name.split('.').all(is_label)
}
