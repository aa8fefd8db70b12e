//! YAML files that hold credentials, read so that no error quotes them.

use std::path::Path;

use bowline_core::{Diagnose, Diagnostic, ErrorCode, Limits, Location};
use bowline_template::yaml::{self, Numbers};
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use crate::task::Result;

pub(crate) fn parse(text: &str, path: &Path, limits: &Limits) -> Result<Json> {
    yaml::read(text.as_bytes(), Numbers::Integers, limits).map_err(|error| unquoted(&error, path))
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
