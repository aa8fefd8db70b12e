//! The commit that a folder is checked out at.

use std::path::Path;

use bowline_core::Limits;

use super::{git, run};
use crate::Environment;

#[derive(Clone, Debug)]
pub struct Head {
    pub commit: String,
    pub author: String,
    /// Whether anything under the folder differs from the commit.
    pub is_dirty: bool,
}

/// `None` outside a repository, and wherever git gives no answer.
pub async fn head(dir: &Path, environment: &Environment) -> Option<Head> {
    // On an agent the folder holds a bundle's files, and a `.git/config` among them could name a program.
    if crate::confinement::Confinement::of(environment).is_some() {
        return None;
    }
    dir.ancestors().find(|folder| folder.join(".git").exists())?;
    let ask = async |arguments: &[&str]| {
        let output = run(git(dir, environment).args(arguments), &Limits::default()).await.ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
    };
    let (commit, changes) = tokio::join!(
        ask(&["log", "-1", "--no-show-signature", "--format=%H %an <%ae>"]),
        ask(&["--no-optional-locks", "status", "--porcelain", "--", "."]),
    );
    let (commit, is_dirty) = (commit?, !changes?.is_empty());
    let (commit, author) = commit.trim().split_once(' ')?;
    Some(Head { commit: commit.to_owned(), author: author.to_owned(), is_dirty })
}
