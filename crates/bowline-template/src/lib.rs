//! Go templates, Sprig and Helm's YAML rules for bowline.
//!
//! This crate is internal to bowline: its interface may change in any release.

pub mod semver;

mod encode;
pub mod format;
pub mod functions;
pub mod json;
mod toml;
pub mod value;
pub mod yaml;

pub use encode::EncodeError;
pub use functions::{Host, Lookup};
pub use value::{List, ListType, Map, MapType, Object, Str, Value};
