//! YAML files that hold credentials, read so that no error quotes them.

use std::path::Path;

use bowline_core::{Diagnose, Diagnostic, ErrorCode, Limits, Location};
use bowline_template::yaml::{self, Numbers};
use granit_parser::{Event, Parser, ScalarStyle};
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use crate::task::Result;

/// What YAML 1.1 takes for a boolean, and YAML 1.2 for text.
const OLD_BOOLEANS: [&str; 6] = ["y", "n", "yes", "no", "on", "off"];

pub(crate) fn parse(text: &str, path: &Path, limits: &Limits) -> Result<Json> {
    yaml::read(text.as_bytes(), Numbers::Integers, limits).map_err(|error| unquoted(&error, path))
}

/// As [`parse`], but only `true` and `false` are booleans, as for `vals` and SOPS.
pub(crate) fn parse_secrets(text: &str, path: &Path, limits: &Limits) -> Result<Json> {
    // This applies the limits, and gives errors their true columns.
    let document = parse(text, path, limits)?;
    let mut quoted = String::new();
    let mut copied = 0;
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        if let Event::Scalar { value, style: ScalarStyle::Plain { .. }, tag: None, .. } = event
            && OLD_BOOLEANS.iter().any(|word| word.eq_ignore_ascii_case(&value))
            && let Some(range) = span.byte_range()
        {
            quoted.extend([&text[copied..range.start], "'", &value, "'"]);
            copied = range.end;
        }
    }
    if copied == 0 { Ok(document) } else { parse(&(quoted + &text[copied..]), path, limits) }
}

pub(crate) fn deserialize<T: DeserializeOwned>(text: &str, path: &Path, limits: &Limits) -> Result<T> {
    yaml::deserialize(text.as_bytes(), limits).map_err(|error| unquoted(&error, path))
}

pub(crate) fn unquoted(error: &yaml::Error, path: &Path) -> Diagnostic {
    let diagnostic = Diagnostic::coded(ErrorCode::InvalidYaml, "the YAML cannot be read here")
        .with_location(Location::at(path.display().to_string(), error.line(), error.column()))
        .with_note("the text is not shown because it may be secret");
    error.hint().into_iter().fold(diagnostic, Diagnostic::with_hint)
}
