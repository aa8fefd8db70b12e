//! The cache of unpacked packages. An entry appears by one rename, so it is whole or absent.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use crate::Error;
use crate::program::Package;

/// The last part is the version of the layout.
const LAYOUT: &str = "programs/v1";

pub(crate) struct Entry<'a> {
    parent: PathBuf,
    package: &'a Package<'a>,
}

/// The right to write an entry. The system releases it when its holder dies.
pub(crate) struct Lock<'a> {
    entry: &'a Entry<'a>,
    _file: File,
}

impl<'a> Entry<'a> {
    pub fn new(cache: &Path, package: &'a Package) -> Self {
        Self { parent: cache.join(LAYOUT).join(package.subdir), package }
    }

    pub fn into_folder(self) -> PathBuf {
        self.path("")
    }

    pub fn is_complete(&self) -> bool {
        self.package.binaries.iter().all(|binary| self.path("").join(binary).is_file())
    }

    pub fn lock(&self, on_wait: impl FnOnce()) -> Result<Lock<'_>, Error> {
        fs::create_dir_all(&self.parent).map_err(Error::writing(&self.parent))?;
        let path = self.path(".lock");
        let file = File::create(&path).map_err(Error::writing(&path))?;
        let locked = file.try_lock().or_else(|error| match error {
            TryLockError::Error(error) => Err(error),
            TryLockError::WouldBlock => {
                on_wait();
                file.lock()
            }
        });
        locked.map_err(Error::writing(&path))?;
        Ok(Lock { entry: self, _file: file })
    }

    fn path(&self, suffix: &str) -> PathBuf {
        self.parent.join(format!("{}{suffix}", self.package.stem()))
    }
}

impl Lock<'_> {
    /// Gives `write` a scratch folder and the folder that becomes the entry.
    pub fn fill(&self, write: impl FnOnce(&Path, &Path) -> Result<(), Error>) -> Result<(), Error> {
        let (scratch, folder) = (self.entry.path(".partial"), self.entry.path(""));
        let staged = scratch.join("bin");
        remove(&scratch)?;
        fs::create_dir_all(&staged).map_err(Error::writing(&staged))?;
        let filled = write(&scratch, &staged).and_then(|()| {
            remove(&folder)?;
            fs::rename(&staged, &folder).map_err(Error::writing(&folder))
        });
        filled.and(remove(&scratch))
    }
}

fn remove(folder: &Path) -> Result<(), Error> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::writing(folder)(error)),
        _ => Ok(()),
    }
}
