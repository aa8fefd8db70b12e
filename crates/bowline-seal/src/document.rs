//! The JSON files of bundles and keys. Each says in `apiVersion` what it is.

use bowline_core::{Diagnose, Digest, ErrorCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

#[derive(Debug, thiserror::Error)]
pub(crate) enum DocumentError {
    #[error("{0} is missing")]
    Missing(String),
    #[error("{0} is not valid")]
    Invalid(String, #[source] serde_json::Error),
    #[error("{name} is not of the format {wanted}")]
    Foreign { name: String, wanted: &'static str },
    #[error("{name} has the format {found}, but this version of bowline reads {wanted}")]
    Version { name: String, found: String, wanted: &'static str },
}

impl Diagnose for DocumentError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Version { .. } => ErrorCode::NewerFormat,
            _ => ErrorCode::InvalidBundle,
        }
    }

    fn hint(&self) -> Option<String> {
        matches!(self, Self::Version { .. }).then(|| "upgrade bowline".to_owned())
    }
}

/// The version is looked at first, since a newer one may have any shape.
pub(crate) fn read<T: DeserializeOwned>(
    name: &str,
    bytes: Option<&[u8]>,
    wanted: &'static str,
) -> Result<T, DocumentError> {
    let invalid = |error| DocumentError::Invalid(name.to_owned(), error);
    let bytes = bytes.ok_or_else(|| DocumentError::Missing(name.to_owned()))?;
    let document: Value = serde_json::from_slice(bytes).map_err(invalid)?;
    let (name, found) = (name.to_owned(), document["apiVersion"].as_str().unwrap_or_default());
    if found == wanted {
        serde_json::from_value(document).map_err(invalid)
    } else if found.split('/').next() == wanted.split('/').next() {
        Err(DocumentError::Version { name, found: found.escape_debug().to_string(), wanted })
    } else {
        Err(DocumentError::Foreign { name, wanted })
    }
}

/// No type of this crate can fail to serialise: the keys of all its maps are text.
pub(crate) fn sorted(content: &impl Serialize) -> Value {
    let mut document = serde_json::to_value(content).unwrap_or_default();
    document.sort_all_objects();
    document
}

pub(crate) fn versioned(content: &impl Serialize, version: &str) -> Value {
    let mut document = sorted(content);
    document["apiVersion"] = version.into();
    sorted(&document)
}

pub(crate) fn pretty(document: &Value) -> Vec<u8> {
    format!("{document:#}\n").into_bytes()
}

/// Of the compact form with sorted keys, without the field that is to hold the result.
pub(crate) fn digest_without(document: &Value, field: &str) -> Digest {
    let mut document = document.clone();
    document.as_object_mut().map(|fields| fields.remove(field));
    Digest::of(sorted(&document).to_string())
}
