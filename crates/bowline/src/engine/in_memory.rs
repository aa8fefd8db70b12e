//! The files of a stack that was built in code.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use bowline_stack::{Entry, FileTree};
use bytes::Bytes;

/// Where messages say that these files are.
pub(crate) const FOLDER: &str = "(code)";

#[derive(Clone, Debug, Default)]
pub struct InMemory {
    pub stack_file: String,
    /// Definitions and manifests, by the relative paths that the stack file gives them.
    pub files: BTreeMap<String, Bytes>,
}

impl InMemory {
    pub(super) fn sources(&self, root: &Path) -> Vec<(PathBuf, Bytes)> {
        self.files.iter().map(|(path, bytes)| (root.join(path), bytes.clone())).collect()
    }
}

impl FileTree for InMemory {
    fn list(&self, _: &Path) -> io::Result<Vec<Entry>> {
        Ok(vec![Entry { name: "stack.yaml".into(), is_dir: false }])
    }

    fn read(&self, _: &Path, max_bytes: usize) -> io::Result<Vec<u8>> {
        Ok(self.stack_file.bytes().take(max_bytes).collect())
    }
}
