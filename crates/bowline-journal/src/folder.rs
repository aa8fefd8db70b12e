//! The files around the database.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// Under the stack's root.
pub const DEFAULT_FOLDER: &str = ".bowline/stack";
pub const DATABASE: &str = "state.sqlite";

/// Creates the folder so that it ignores itself in git, unless it is one that the user keeps other things in.
pub fn make_folder(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let ignore = folder.join(".gitignore");
    let is_own = folder.ends_with(DEFAULT_FOLDER) || fs::read_dir(folder)?.next().is_none();
    if is_own && !ignore.metadata().is_ok_and(|about| about.len() > 0) {
        fs::write(ignore, "*\n")?;
    }
    Ok(())
}

/// Opens the file, which only its owner may read if it is new.
pub(crate) fn private_file(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).mode(0o600).open(path)
}

/// A locked file that shows a run's process to be alive. The system frees the lock however the process ends.
pub(crate) struct Presence {
    path: PathBuf,
    _lock: File,
}

impl Presence {
    pub(crate) fn announce(database: &Path, run: i64) -> io::Result<Self> {
        let path = Self::path(database, run);
        let lock = private_file(&path)?;
        lock.lock()?;
        Ok(Self { path, _lock: lock })
    }

    pub(crate) fn is_there(database: &Path, run: i64) -> bool {
        File::open(Self::path(database, run))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Removes what a killed run left.
    pub(crate) fn clear(database: &Path, run: i64) {
        fs::remove_file(Self::path(database, run)).ok();
    }

    fn path(database: &Path, run: i64) -> PathBuf {
        database.with_file_name(format!("run-{run}.lock"))
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
    }
}
