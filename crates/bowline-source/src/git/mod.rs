//! Git sources and changed files, through the `git` program so that the user's own credentials apply.

mod absent;
mod changes;
mod commit;
mod head;
mod network;
mod reference;
mod sparse;
mod submodule;
mod work_tree;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bowline_core::secret::MASK;
use bowline_core::{Diagnostic, ErrorCode, Limit, Limits};
use tempfile::TempDir;
use tokio::process::Command;

pub(crate) use self::absent::{Absent, is_lfs_pointer, is_submodule};
pub use self::changes::{changed_files, repository_root};
pub use self::head::{Head, head};
pub(crate) use self::reference::{PREFIX, Reference, SHORT_PREFIX, is_commit};
pub(crate) use self::sparse::{Commits, Unfetched};
pub(crate) use self::work_tree::{filtered, has_uncommitted_changes, ignored};
use crate::files::FileError;
use crate::http::Address;
use crate::program::{self, Output};
use crate::task::Result;
use crate::{Environment, Options};

const TIMEOUT: Duration = Duration::from_secs(600);

/// Set inside git hooks, where they would point every command at the hook's own repository.
const REPOSITORY_VARIABLES: [&str; 6] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
];

/// The name that a local copy has for its server. The URL may hold a token, so it is never written to the copy.
const REMOTE: &str = "bowline-source";

fn git(folder: &Path, environment: &Environment) -> Command {
    let mut command = program::command("git", environment);
    for name in REPOSITORY_VARIABLES {
        command.env_remove(name);
    }
    command.env("GIT_TERMINAL_PROMPT", "0").arg("-C").arg(folder);
    command
}

async fn run(command: &mut Command, limits: &Limits) -> Result<Output> {
    Ok(program::run(command, b"", TIMEOUT, limits).await?)
}

pub(crate) fn scratch_folder() -> Result<TempDir> {
    Ok(TempDir::with_prefix("bowline-git-").map_err(|error| FileError::Write(std::env::temp_dir(), error))?)
}

/// A remote repository, reached from an empty one so that the working directory has no say.
pub(crate) struct Repository {
    address: Address,
    options: Arc<Options>,
    scratch: TempDir,
}

impl Repository {
    pub fn new(address: &Address, options: &Arc<Options>) -> Result<Self> {
        Ok(Self { address: address.clone(), options: Arc::clone(options), scratch: scratch_folder()? })
    }

    /// One that can hold this commit.
    async fn empty(address: &Address, commit: &str, options: &Arc<Options>) -> Result<Self> {
        let repository = Self::new(address, options)?;
        let format = if commit.len() == 64 { "--object-format=sha256" } else { "--object-format=sha1" };
        repository.git(&["init", "--quiet", "--bare", "--template=", format], b"").await?;
        Ok(repository)
    }

    /// The commit that a tag or branch names now. A tag wins, as it does in git.
    pub async fn resolve(self, revision: &str) -> Result<String> {
        let name = if revision.is_empty() { "HEAD" } else { revision };
        let listing = self.git(&["ls-remote", "--", self.url(), name, &format!("{name}^{{}}")], b"").await?;
        let listing = String::from_utf8_lossy(&listing);
        let refs: Vec<(&str, &str)> = listing.lines().filter_map(|line| line.split_once('\t')).collect();
        let mut spellings = ["", "refs/tags/", "refs/heads/"]
            .into_iter()
            .flat_map(|prefix| [format!("{prefix}{name}^{{}}"), format!("{prefix}{name}")]);
        let found =
            spellings.find_map(|spelling| refs.iter().find(|&&(id, name)| name == spelling && is_commit(id)));
        found.map(|&(commit, _)| commit.to_owned()).ok_or_else(|| {
            Diagnostic::coded(
                ErrorCode::SourceNotFound,
                format!("{} has no branch or tag `{name}`", self.address),
            )
            .with_hint("check the ref; a commit must be written in full")
        })
    }

    async fn fetch(&self, arguments: &[&str], input: &[u8]) -> Result<()> {
        let arguments = [&["fetch", "--quiet", "--no-tags", "--recurse-submodules=no"], arguments].concat();
        self.git(&arguments, input).await.map(drop)
    }

    fn url(&self) -> &str {
        self.address.url().as_str()
    }

    async fn git(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let mut command = git(self.scratch.path(), &self.options.environment);
        command.arg("--git-dir=.");
        for setting in [
            "http.lowSpeedLimit=1",
            &format!("http.lowSpeedTime={}", self.options.retry.stall.as_secs().max(1)),
            "gc.auto=0",
            "maintenance.auto=false",
            // A server that is told of the commit takes its files for fetched too.
            "fetch.negotiationAlgorithm=noop",
            &format!("remote.{REMOTE}.url={}", self.url()),
        ] {
            command.args(["-c", setting]);
        }
        let proxy =
            network::configure(&mut command, &self.address, self.scratch.path(), &self.options).await?;
        let mut limits = self.options.limits;
        if arguments[0] == "ls-tree" {
            // The names of a commit's files are not what a lowered limit is about.
            let most = limits.get(Limit::DownloadBytes).max(Limits::default().get(Limit::DownloadBytes));
            limits = limits.with(Limit::DownloadBytes, most);
        }
        let started = Instant::now();
        let output = program::run(command.args(arguments), input, TIMEOUT, &limits).await?;
        if matches!(arguments[0], "ls-remote" | "fetch") {
            let ms = started.elapsed().as_millis();
            tracing::trace!(method = %arguments[0], url = %self.options.mask.apply(&self.address), status = output.status.code(), ms, "source request");
        }
        if output.status.success() {
            return Ok(output.stdout);
        }
        let error = output.failure(format!("git cannot fetch from {}", self.address));
        Err(proxy
            .iter()
            .fold(error, |error, proxy| error.with_note(proxy.note()))
            .with_code(ErrorCode::SourceFailed)
            .map_text(|text| self.mask(text)))
    }

    /// Over HTTP a token often stands where the user's name would.
    fn mask(&self, text: &str) -> String {
        let url = self.address.url();
        let secret = url.password().unwrap_or(if url.scheme() == "ssh" { "" } else { url.username() });
        if secret.is_empty() {
            return text.to_owned();
        }
        let decoded = percent_encoding::percent_decode_str(secret).decode_utf8_lossy();
        text.replace(secret, MASK).replace(&*decoded, MASK)
    }
}

/// Unpacks what [`Commits::archive`] made, into a folder that lasts as long as the value.
pub(crate) fn unpack(archive: &[u8]) -> Result<TempDir> {
    let folder = scratch_folder()?;
    unpack_into(archive, folder.path())?;
    Ok(folder)
}

fn unpack_into(archive: &[u8], folder: &Path) -> Result<(), FileError> {
    tar::Archive::new(archive).unpack(folder).map_err(|error| FileError::Write(folder.into(), error))
}
