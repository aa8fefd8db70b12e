//! A sandbox's state folder, and the lock that tells whether it is alive.
//!
//! Every process of a sandbox inherits the lock, and the system frees it when the last of them ends. So
//! nothing depends on process ids, which are recycled.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{self, Path, PathBuf};

use crate::{Error, Webhooks};

pub(crate) const KUBECONFIG: &str = "kubeconfig";

/// There if the sandbox calls webhooks.
const WEBHOOKS_MARK: &str = "webhooks";
const LOG_TAIL_BYTES: u64 = 16 << 10;
const LOG_TAIL_LINES: usize = 12;

#[derive(Clone, Debug)]
pub(crate) struct Folder(PathBuf);

impl Folder {
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    /// Makes the folder, readable by its owner alone, and gives its lock, held.
    pub fn create(&self, webhooks: Webhooks) -> Result<File, Error> {
        DirBuilder::new().mode(0o700).create(&self.0).map_err(Error::state(&self.0))?;
        if webhooks == Webhooks::Loopback {
            self.write(WEBHOOKS_MARK, "")?;
        }
        take_lock(&self.lock_path())
    }

    pub fn webhooks(&self) -> Webhooks {
        if self.0.join(WEBHOOKS_MARK).exists() { Webhooks::Loopback } else { Webhooks::Skipped }
    }

    pub fn remove(&self) -> Result<(), Error> {
        ignore_absence(fs::remove_dir_all(&self.0)).map_err(Error::state(&self.0))
    }

    pub fn is_alive(&self) -> bool {
        File::open(self.lock_path()).is_ok_and(|lock| is_held(&lock))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn lock_path(&self) -> PathBuf {
        self.0.join("lock")
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.0.join(KUBECONFIG)
    }

    /// The file appears whole or not at all.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<(), Error> {
        let (path, draft) = (self.0.join(name), self.0.join(format!("{name}.draft")));
        let written = File::options().write(true).create_new(true).mode(0o600).open(&draft);
        written
            .and_then(|mut file| file.write_all(content.as_ref()))
            .and_then(|()| fs::rename(&draft, &path))
            .map_err(Error::state(&path))
    }

    pub fn open_log(&self, name: &str) -> Result<File, Error> {
        let path = self.log_path(name);
        File::options().create(true).append(true).open(&path).map_err(Error::state(&path))
    }

    /// The last lines of a log; none if it cannot be read.
    pub fn log_tail(&self, name: &str) -> Vec<String> {
        let bytes = read_end(&self.log_path(name)).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
        lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].iter().map(|&line| line.to_owned()).collect()
    }

    fn log_path(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.log"))
    }
}

/// Makes sure that a folder for sandboxes exists, and gives its absolute path.
pub(crate) fn ensure_parent(parent: &Path) -> Result<PathBuf, Error> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(parent);
    created.and_then(|()| path::absolute(parent)).map_err(Error::state(parent))
}

/// The sandboxes in `parent`, in the order of their names.
pub(crate) fn folders_in(parent: &Path) -> Result<Vec<Folder>, Error> {
    let entries = ignore_absence(fs::read_dir(parent).and_then(Iterator::collect::<io::Result<Vec<_>>>));
    let mut paths: Vec<_> = entries.map_err(Error::state(parent))?.iter().map(fs::DirEntry::path).collect();
    paths.sort();
    Ok(paths.into_iter().filter(|path| path.is_dir()).map(Folder).collect())
}

/// Blocks until the lock is free.
pub(crate) fn take_lock(path: &Path) -> Result<File, Error> {
    let file = File::options().read(true).append(true).create(true).open(path);
    file.and_then(|file| file.lock().map(|()| file)).map_err(Error::state(path))
}

pub(crate) fn is_held(lock: &File) -> bool {
    matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock))
}

pub(crate) fn ignore_absence<T: Default>(result: io::Result<T>) -> io::Result<T> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(T::default()),
        result => result,
    }
}

fn read_end(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LOG_TAIL_BYTES)))?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}
