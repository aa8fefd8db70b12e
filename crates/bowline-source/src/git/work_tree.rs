//! How the files of a checkout differ from those that a clone of it would get.
//!
//! Where git gives no answer, nothing is known to differ.

use std::path::Path;

use bowline_core::Limits;

use super::{TIMEOUT, git};
use crate::{Environment, program};

/// Those of the paths that `git add` passes over.
pub(crate) async fn ignored(root: &Path, paths: &[String], environment: &Environment) -> Vec<String> {
    ask(root, &["check-ignore", "--stdin", "-z"], paths, environment).await
}

/// Those of the paths whose committed content is not the file's own.
pub(crate) async fn filtered(root: &Path, paths: &[String], environment: &Environment) -> Vec<String> {
    let answers = ask(root, &["check-attr", "--stdin", "-z", "filter"], paths, environment).await;
    let is_set = |answer: &&[String]| !matches!(answer[2].as_str(), "unspecified" | "unset");
    answers.chunks_exact(3).filter(is_set).map(|answer| answer[0].clone()).collect()
}

/// Whether the last commit has the file or folder, with other content.
pub(crate) async fn has_uncommitted_changes(root: &Path, path: &str, environment: &Environment) -> bool {
    let path = format!("./{path}");
    let committed = ["--literal-pathspecs", "ls-tree", "-z", "--name-only", "HEAD", "--", &path];
    let changed = ["--literal-pathspecs", "--no-optional-locks", "status", "--porcelain", "-z", "--", &path];
    !ask(root, &committed, &[], environment).await.is_empty()
        && !ask(root, &changed, &[], environment).await.is_empty()
}

/// Input and output are lists whose items end in NUL.
async fn ask(root: &Path, arguments: &[&str], input: &[String], environment: &Environment) -> Vec<String> {
    let input: String = input.iter().map(|path| format!("{path}\0")).collect();
    let mut command = git(root, environment);
    let output = program::run(command.args(arguments), input.as_bytes(), TIMEOUT, &Limits::default()).await;
    let printed = output.map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&printed).split_terminator('\0').map(str::to_owned).collect()
}
