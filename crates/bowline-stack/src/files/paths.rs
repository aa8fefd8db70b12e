//! Paths, handled as text: nothing here looks at the disk.

use std::path::{Component, Path, PathBuf};

/// Joins `path` to the absolute `base`, and takes out `.` and `..`.
pub(crate) fn join(base: &Path, path: &Path) -> PathBuf {
    let mut joined = PathBuf::new();
    for component in base.join(path).components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => {
                joined.pop();
            }
            other => joined.push(other),
        }
    }
    joined
}

pub(super) fn is_url(text: &str) -> bool {
    text.contains("://")
}
