//! Which files a range of commits touches.

use std::path::{Path, PathBuf};

use bowline_core::{Diagnostic, ErrorCode, Limits};

use super::{git, run};
use crate::task::Result;
use crate::{Environment, files};

/// The files that `git diff RANGE` lists in the whole repository around `dir`, with both sides of each rename.
///
/// The paths are absolute and sorted, and start with the repository's root with its symbolic links resolved.
pub async fn changed_files(dir: &Path, range: &str, environment: &Environment) -> Result<Vec<PathBuf>> {
    if range.is_empty() || range.starts_with('-') {
        return Err(Diagnostic::coded(ErrorCode::Usage, format!("`{range}` is not a git range"))
            .with_hint("write one such as `origin/main...HEAD`"));
    }
    let root = repository_root(dir, environment).await?;
    let arguments = ["diff", "--name-only", "--no-renames", "-z", "--end-of-options", range, "--"];
    let diff = run(git(&root, environment).args(arguments), &Limits::default()).await?;
    if !diff.status.success() {
        return Err(diff.failure(format!("git cannot compare `{range}`")).with_hint(
            "check the range; a shallow clone, as is usual in CI, must fetch both ends and their merge base",
        ));
    }
    let names = diff.stdout.split(|&byte| byte == 0).filter(|name| !name.is_empty());
    let mut changed: Vec<PathBuf> = names.map(|name| root.join(path(name))).collect();
    changed.sort();
    Ok(changed)
}

/// The root of the repository around `dir`, with its symbolic links resolved.
pub async fn repository_root(dir: &Path, environment: &Environment) -> Result<PathBuf> {
    let hint = "it has no checkout; select the nodes in another way";
    crate::confinement::refuse_local(environment, "to prune by a git range", hint)?;
    let root = run(git(dir, environment).args(["rev-parse", "--show-toplevel"]), &Limits::default()).await?;
    if !root.status.success() {
        return Err(root.failure(format!("{} is not in a git repository", dir.display())));
    }
    Ok(files::canonical(&path(root.stdout.strip_suffix(b"\n").unwrap_or(&root.stdout)))?)
}

fn path(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}
