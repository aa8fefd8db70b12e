//! Where programs come from: a folder of ready binaries, the cache, or a download.

use std::path::{Path, PathBuf};
use std::{env, panic, thread};

use bowline_net::RetryPolicy;
use reqwest::Url;

use crate::download::download;
use crate::program::Package;
use crate::unpack::unpack;
use crate::{Error, Program, cache};

pub(crate) const CACHE_VARIABLE: &str = "BOWLINE_CACHE_DIR";
pub(crate) const MIRROR_VARIABLE: &str = "BOWLINE_PROGRAMS_MIRROR";
pub(crate) const FOLDER_VARIABLE: &str = "BOWLINE_PROGRAMS_DIR";

/// A step in fetching a package. A program that is already at hand reports none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress<'a> {
    /// Another process is fetching the same package.
    Waiting {
        package: &'a str,
    },
    /// Counts bytes, from zero again after a retry.
    Downloading {
        package: &'a str,
        received: u64,
        total: Option<u64>,
    },
    Unpacking {
        package: &'a str,
    },
    Finished {
        package: &'a str,
    },
}

#[derive(Clone, Debug)]
pub struct Store(Source);

#[derive(Clone, Debug)]
enum Source {
    Folder(PathBuf),
    Channel(Channel),
}

/// A conda channel, and the cache of what came from it.
#[derive(Clone, Debug)]
struct Channel {
    url: Option<Url>,
    cache: PathBuf,
    retry: RetryPolicy,
}

impl Store {
    /// Follows `BOWLINE_PROGRAMS_DIR`, or else `BOWLINE_CACHE_DIR` and `BOWLINE_PROGRAMS_MIRROR`.
    pub fn from_env() -> Result<Self, Error> {
        if let Some(folder) = path_variable(FOLDER_VARIABLE) {
            return Ok(Self::folder(folder));
        }
        let cache = path_variable(CACHE_VARIABLE).or_else(default_cache).ok_or(Error::NoCacheFolder)?;
        let url = match env::var_os(MIRROR_VARIABLE).filter(|mirror| !mirror.is_empty()) {
            Some(mirror) => Some(mirror.to_str().and_then(mirror_url).ok_or(Error::InvalidMirror)?),
            None => conda_forge(),
        };
        Ok(Self(Source::Channel(Channel { url, cache, retry: RetryPolicy::default() })))
    }

    /// Takes every program from `folder`, by its [`Program::name`], and downloads nothing.
    pub fn folder(folder: impl Into<PathBuf>) -> Self {
        Self(Source::Folder(folder.into()))
    }

    /// The path of the executable, downloaded first if need be. Blocks meanwhile.
    pub fn path(&self, program: Program, progress: &(dyn Fn(Progress) + Sync)) -> Result<PathBuf, Error> {
        let name = program.name();
        match &self.0 {
            Source::Folder(folder) => Some(folder.join(name))
                .filter(|path| path.is_file())
                .ok_or_else(|| Error::NotInFolder { program: name, folder: folder.clone() }),
            Source::Channel(channel) => {
                let package = program.package().ok_or(Error::UnsupportedPlatform { program: name })?;
                // A download starts a runtime of its own, which panics on a thread that runs async tasks, as a caller's may.
                let folder =
                    thread::scope(|scope| scope.spawn(|| channel.install(&package, progress)).join());
                Ok(folder.unwrap_or_else(|cause| panic::resume_unwind(cause))?.join(program.binary()))
            }
        }
    }
}

impl Channel {
    /// The folder that holds the package's binaries.
    fn install(&self, package: &Package, progress: &dyn Fn(Progress)) -> Result<PathBuf, Error> {
        let entry = cache::Entry::new(&self.cache, package);
        if entry.is_complete() {
            return Ok(entry.into_folder());
        }
        let name = package.stem();
        let lock = entry.lock(|| progress(Progress::Waiting { package: name }))?;
        if !entry.is_complete() {
            lock.fill(|scratch, binaries| self.fetch(package, scratch, binaries, progress))?;
        }
        drop(lock);
        progress(Progress::Finished { package: name });
        Ok(entry.into_folder())
    }

    fn fetch(
        &self,
        package: &Package,
        scratch: &Path,
        binaries: &Path,
        progress: &dyn Fn(Progress),
    ) -> Result<(), Error> {
        let mut url = self.url.clone().ok_or(Error::NoChannel)?;
        url.path_segments_mut()
            .map_err(|()| Error::InvalidMirror)?
            .pop_if_empty()
            .extend([package.subdir, package.file]);
        let (name, archive) = (package.stem(), scratch.join(package.file));
        download(&url, package.sha256, &archive, self.retry, &|received, total| {
            progress(Progress::Downloading { package: name, received, total });
        })?;
        progress(Progress::Unpacking { package: name });
        unpack(&archive, package.binaries, binaries)
            .map_err(|source| Error::Unpack { package: package.file.to_owned(), source })
    }
}

/// Absolute, since programs are started in other working folders.
fn path_variable(name: &str) -> Option<PathBuf> {
    std::path::absolute(env::var_os(name)?).ok()
}

fn default_cache() -> Option<PathBuf> {
    let base = path_variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")))?;
    Some(base.join("bowline"))
}

fn mirror_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

#[cfg(feature = "conda-forge")]
fn conda_forge() -> Option<Url> {
    use rattler_conda_types::{Channel, ChannelConfig};

    let channel = Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir(PathBuf::new()));
    mirror_url(channel.base_url.as_str())
}

#[cfg(not(feature = "conda-forge"))]
fn conda_forge() -> Option<Url> {
    None
}

#[cfg(test)]
mod tests;
