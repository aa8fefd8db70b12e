//! Text in a stack's values that looks as if it would be replaced, and is not; and the escape for it.

use bowline_core::{Diagnose, Diagnostic, ErrorCode, Limits, Location};
use bowline_template::yaml::{self, Numbers, Part};
use serde_json::{Map, Value as Json};

use super::reference::PREFIX;

/// A string that starts with this stands for the rest of it, which is not searched for references.
pub const LITERAL: &str = "literal://";

/// A reference that bowline does not resolve.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{}` holds {}", path.join("."), kind.description())]
pub struct Unsupported {
    /// The keys and list positions that lead to it.
    pub path: Vec<String>,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    /// `ref+BACKEND://`, of the program vals.
    Vals,
    /// `secret://` anywhere but at the start.
    Embedded,
}

impl Kind {
    fn of(text: &str) -> Option<Self> {
        if text.starts_with(LITERAL) {
            None
        } else if has_vals_reference(text) {
            Some(Self::Vals)
        } else {
            text.strip_prefix(PREFIX).unwrap_or(text).contains(PREFIX).then_some(Self::Embedded)
        }
    }

    fn description(self) -> &'static str {
        match self {
            Self::Vals => "a `ref+` reference of Helmfile's, which bowline does not resolve",
            Self::Embedded => "`secret://` inside a longer text, where it is not resolved",
        }
    }
}

fn has_vals_reference(text: &str) -> bool {
    text.match_indices("ref+").any(|(at, _)| starts_with_vals_reference(&text[at..]))
}

fn starts_with_vals_reference(text: &str) -> bool {
    let Some(rest) = text.strip_prefix("ref+") else { return false };
    let after_backend = rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    after_backend.len() < rest.len() && after_backend.starts_with("://")
}

impl Diagnose for Unsupported {
    fn code(&self) -> ErrorCode {
        ErrorCode::Unsupported
    }

    fn hint(&self) -> Option<String> {
        Some(format!(
            "make the whole value one secret://PROVIDER/PATH; if this very text is meant, put {LITERAL} in front of the value"
        ))
    }
}

impl Unsupported {
    /// Every one in the values, in the order of the keys.
    pub fn all_in(values: &Map<String, Json>) -> Vec<Self> {
        let mut found = Vec::new();
        search_map(values, &mut Vec::new(), &mut found);
        found
    }
}

fn search_map<'v>(map: &'v Map<String, Json>, path: &mut Vec<Step<'v>>, found: &mut Vec<Unsupported>) {
    for (key, value) in map {
        path.push(Step::Key(key));
        // vals merges the map that such a key names into its parent.
        if starts_with_vals_reference(key) {
            found.push(at(path, Kind::Vals));
        }
        search(value, path, found);
        path.pop();
    }
}

fn search<'v>(value: &'v Json, path: &mut Vec<Step<'v>>, found: &mut Vec<Unsupported>) {
    match value {
        Json::String(text) => found.extend(Kind::of(text).map(|kind| at(path, kind))),
        Json::Object(map) => search_map(map, path, found),
        Json::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                path.push(Step::Index(index));
                search(item, path, found);
                path.pop();
            }
        }
        _ => {}
    }
}

/// A step that borrows its key, since nearly every search finds nothing.
enum Step<'v> {
    Key(&'v str),
    Index(usize),
}

fn at(path: &[Step], kind: Kind) -> Unsupported {
    let text = |step: &Step| match step {
        Step::Key(key) => (*key).to_owned(),
        Step::Index(index) => index.to_string(),
    };
    Unsupported { path: path.iter().map(text).collect(), kind }
}

/// Reads a values file of a stack. Unlike Helm, it refuses a template and references that would stay as they are.
pub fn read_values(bytes: &[u8], file: &str, limits: &Limits) -> Result<Map<String, Json>, Diagnostic> {
    refuse_template(file)?;
    let values = bowline_chart::values::read(bytes, file, limits)?;
    let Some(first) = Unsupported::all_in(&values).into_iter().next() else { return Ok(values) };
    let documents = yaml::read_all(bytes, Numbers::Floats, limits).unwrap_or_default();
    let holds_it = |document: &&yaml::Document<Json>| {
        document.value.as_object().is_some_and(|map| Unsupported::all_in(map).contains(&first))
    };
    let line = documents.iter().rfind(holds_it).map_or(1, |document| document.line);
    let mut location = yaml::locate(file, bytes, line, &first.path, Part::Key, limits).unwrap_or_default();
    // The line may hold a password too, and the file may have been decrypted.
    location.excerpt = None;
    Err(Diagnostic::from(first).with_location(location))
}

/// Refuses a Secret among manifests whose password would be the text of a reference. A file that does not parse is
/// left for its reader to report.
pub(crate) fn refuse_in_manifest(bytes: &[u8], file: &str, limits: &Limits) -> Result<(), Diagnostic> {
    let has_reference = |text: &str| text.contains(PREFIX) || has_vals_reference(text);
    if !bowline_core::text::decode(bytes).is_ok_and(|text| has_reference(&text)) {
        return Ok(());
    }
    for document in yaml::read_all::<Json>(bytes, Numbers::Integers, limits).unwrap_or_default() {
        let listed = document.value["items"].as_array().into_iter().flatten();
        let secrets = listed.chain([&document.value]).filter(|object| object["kind"] == "Secret");
        let mut entries = secrets.filter_map(|secret| secret["stringData"].as_object()).flatten();
        if let Some((key, _)) = entries.find(|(_, value)| value.as_str().is_some_and(has_reference)) {
            return Err(Diagnostic::coded(ErrorCode::Unsupported, format!("`stringData.{key}` holds a secret reference, which is not resolved in manifests"))
                .with_location(Location::at(file, document.line, 1))
                .with_hint("make the Secret in a chart or a composition, whose values take references; if this very text is meant, put its base64 under `data`"));
        }
    }
    Ok(())
}

/// Refuses a file that Helmfile would render before reading it. `file` is a path or a redacted URL.
pub fn refuse_template(file: &str) -> Result<(), Diagnostic> {
    if !super::has_extension(file, "gotmpl") {
        return Ok(());
    }
    Err(Diagnostic::coded(
        ErrorCode::Unsupported,
        format!("{file} is a template of Helmfile's, which bowline does not render"),
    )
    .with_hint(
        "write out what it comes to, as `helmfile write-values` does; if its `{{ }}` is meant for the chart, \
         take `.gotmpl` off its name",
    ))
}

/// The text as a stack has to write it for no reference in it to be refused. One that starts with `secret://` stays a reference.
pub fn escape(text: &str) -> String {
    let needs_escape = text.starts_with(LITERAL) || (!text.starts_with(PREFIX) && Kind::of(text).is_some());
    if needs_escape { format!("{LITERAL}{text}") } else { text.to_owned() }
}

/// Takes the escape off every string that has it.
pub fn unescape<'v>(values: impl IntoIterator<Item = &'v mut Json>) {
    for text in super::strings_in(values).into_iter().filter(|text| text.starts_with(LITERAL)) {
        text.drain(..LITERAL.len());
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    #[test]
    fn only_what_would_stay_unresolved_is_refused() {
        for (text, kind) in [
            ("ref+vault://a#/b", Some(Kind::Vals)),
            ("user:secretref+awsssm://a+@host", Some(Kind::Vals)),
            ("Bearer secret://ci/TOKEN", Some(Kind::Embedded)),
            (" secret://ci/TOKEN", Some(Kind::Embedded)),
            ("secret://ci/USER:secret://ci/PASSWORD", Some(Kind::Embedded)),
            ("secret://ci/TOKEN", None),
            ("literal://ref+vault://a secret://b", None),
            ("ref+1 = https://example.com", None),
            ("ref+://", None),
        ] {
            assert_eq!(Kind::of(text), kind, "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn escaped_text_is_accepted_and_arrives_as_it_was(text in "(ref\\+|secret|literal|://|[aé ]){0,7}") {
            prop_assume!(!text.starts_with(PREFIX));
            let escaped = escape(&text);
            prop_assert_eq!(Kind::of(&escaped), None);
            let mut value = Json::from(escaped);
            unescape([&mut value]);
            prop_assert_eq!(value, text);
        }
    }
}
