//! The layers that a release's values are merged from.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use bowline_core::secret::MASK;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::{Place, Templated, json};

/// One step in the making of a release's values. Each is laid over those before it, whatever its kind.
#[derive(Clone, Debug)]
pub enum ValuesLayer {
    File(Values),
    /// Values that are written in place, and may read other nodes' outputs.
    Inline(Templated),
    Set(SetValue),
}

/// A values file, and where it is named.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Values {
    pub source: ValuesSource,
    #[serde(skip)]
    pub place: Place,
}

/// One pair, as Helm's `--set key=value`.
#[derive(Clone, Debug)]
pub struct SetValue {
    pub key: String,
    pub value: String,
    /// Where the key is written.
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum ValuesSource {
    /// Absolute.
    Path(PathBuf),
    Url(#[serde(serialize_with = "json::reference")] String),
}

impl ValuesSource {
    /// The path, if the file is on this machine.
    pub fn local(&self) -> Option<&Path> {
        match self {
            Self::Path(path) => Some(path),
            Self::Url(url) => url.strip_prefix("file://").map(Path::new),
        }
    }
}

impl fmt::Display for ValuesSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(f),
            Self::Url(url) => url.fmt(f),
        }
    }
}

/// The layers as the keys `values`, `inputs` and `set` of a plan's JSON, with all that may be secret masked.
pub(crate) fn serialize_layers<S: Serializer>(
    layers: &[ValuesLayer],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mut files = Vec::new();
    let mut inputs = BTreeMap::new();
    let mut set = BTreeMap::new();
    for layer in layers {
        match layer {
            ValuesLayer::File(file) => files.push(file),
            ValuesLayer::Inline(values) => inputs.extend(values.masked_entries()),
            ValuesLayer::Set(pair) => set.extend([(&pair.key, MASK)]),
        }
    }
    let mut map = serializer.serialize_map(None)?;
    map.serialize_entry("values", &files)?;
    if !inputs.is_empty() {
        map.serialize_entry("inputs", &inputs)?;
    }
    map.serialize_entry("set", &set)?;
    map.end()
}
