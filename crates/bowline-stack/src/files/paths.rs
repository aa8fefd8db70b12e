//! Paths, handled as text: nothing here looks at the disk.

use std::path::{Component, Path, PathBuf};

/// Joins `path` to the absolute `base`, and takes out `.` and `..`.
pub fn join(base: &Path, path: &Path) -> PathBuf {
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

/// The way from `base` to `path`, both absolute.
pub fn relative(base: &Path, path: &Path) -> PathBuf {
    let shared = base.components().zip(path.components()).take_while(|(a, b)| a == b).count();
    let up = base.components().skip(shared).map(|_| Component::ParentDir);
    let way: PathBuf = up.chain(path.components().skip(shared)).collect();
    if way.as_os_str().is_empty() { PathBuf::from(".") } else { way }
}

pub(super) fn is_remote(text: &str) -> bool {
    is_url(text) || text.starts_with("git:") || text.starts_with("git+")
}

pub(super) fn is_url(text: &str) -> bool {
    text.contains("://")
}
