//! What a fetched commit holds only a stand-in for: the files of a submodule that is out of reach, and the content of a file in Git LFS.

use std::path::Path;

use bowline_core::{Diagnose, ErrorCode};

const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/v1\n";

/// Each holds the name that messages give it.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Absent {
    #[error("{0} is a git submodule, which cannot be fetched")]
    Submodule(String, Vec<String>),
    #[error("{0} is kept in Git LFS, whose content is not fetched")]
    Lfs(String),
}

impl Diagnose for Absent {
    fn code(&self) -> ErrorCode {
        ErrorCode::Unsupported
    }

    fn notes(&self) -> Vec<String> {
        match self {
            Self::Submodule(_, reasons) => reasons.clone(),
            Self::Lfs(_) => Vec::new(),
        }
    }

    fn hint(&self) -> Option<String> {
        Some("check the repository out with git and name that folder, or leave this part out with .helmignore or `exclude`".to_owned())
    }
}

/// For a folder of a checkout. Git has no other empty folders.
pub(crate) fn is_submodule(folder: &Path) -> bool {
    folder.read_dir().is_ok_and(|mut entries| entries.next().is_none())
}

pub(crate) fn is_lfs_pointer(content: &[u8]) -> bool {
    content.starts_with(LFS_POINTER)
}
