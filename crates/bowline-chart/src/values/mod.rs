//! A user's values: read from files, merged, and changed by the `--set` family.
//!
//! Helm applies them in a fixed order, whatever the order of its flags: files, then [`set_json`], [`set`],
//! [`set_string`], [`set_file`] and [`set_literal`].

mod set;

use bowline_core::{Diagnose, Diagnostic, ErrorCode, Limits, Location};
use bowline_template::yaml::{self, Numbers};
use serde_json::Value as Json;
use serde_json::map::Entry;

pub use set::{SetError, set, set_file, set_json, set_literal, set_string};

/// Templates see a number held as a float as a `float64`, and one held as an integer as an `int64`.
pub type Values = serde_json::Map<String, Json>;

#[derive(Debug, thiserror::Error)]
#[error("a values file must be a map of keys to values")]
struct NotMap(Location);

impl Diagnose for NotMap {
    fn code(&self) -> ErrorCode {
        ErrorCode::InvalidValues
    }

    fn location(&self) -> Option<Location> {
        Some(self.0.clone())
    }

    fn hint(&self) -> Option<String> {
        Some("write each value as `key: value`".to_owned())
    }
}

/// Reads a values file, later documents over earlier ones. `file` names it in errors.
pub fn read(bytes: &[u8], file: &str, limits: &Limits) -> Result<Values, Diagnostic> {
    let documents = yaml::read_all(bytes, Numbers::Floats, limits).map_err(|error| error.in_file(file))?;
    let mut values = Values::new();
    for document in documents {
        let Json::Object(map) = document.value else {
            return Err(NotMap(Location::at(file, document.line, 1)).into());
        };
        merge(&mut values, map);
    }
    Ok(values)
}

/// Lays `over` on `base`: maps merge at any depth, and anything else replaces, null included.
pub fn merge(base: &mut Values, over: Values) {
    for (key, value) in over {
        match base.entry(key) {
            Entry::Vacant(place) => drop(place.insert(value)),
            Entry::Occupied(place) => match (place.into_mut(), value) {
                (Json::Object(below), Json::Object(above)) => merge(below, above),
                (place, value) => *place = value,
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parsed(bytes: &[u8]) -> Result<Json, String> {
        read(bytes, "v.yaml", &Limits::default()).map(Json::Object).map_err(|error| error.to_string())
    }

    #[test]
    fn documents_merge_however_the_file_was_saved() {
        let text = "a: {b: 1, c: [1]}\nd: x\n---\n---\na: {c: [2]}\nd: null\n";
        let expected = Ok(json!({"a": {"b": 1.0, "c": [2.0]}, "d": null}));
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), windows.as_bytes(), &utf16] {
            assert_eq!(parsed(bytes), expected);
        }
        assert_eq!(parsed(b"# nothing"), Ok(json!({})));
    }

    #[test]
    fn errors_give_the_line() {
        assert_eq!(
            parsed(b"a: 1\n---\n- b").unwrap_err(),
            "v.yaml:3:1: a values file must be a map of keys to values"
        );
        assert!(parsed(b"a: 1\nb: c: d").unwrap_err().starts_with("v.yaml:2:"));
    }
}
