//! Git sources and changed files, through the `git` program so that the user's own credentials apply.

mod absent;
mod changes;
mod head;
mod network;
mod reference;

use std::path::Path;
use std::time::{Duration, Instant};

use bowline_core::secret::MASK;
use bowline_core::{Diagnostic, ErrorCode, Limits};
use bytes::Bytes;
use tempfile::TempDir;
use tokio::process::Command;

pub(crate) use self::absent::{Absent, is_lfs_pointer, is_submodule};
pub use self::changes::{changed_files, repository_root};
pub use self::head::{Head, head};
pub(crate) use self::reference::{PREFIX, Reference, SHORT_PREFIX, is_commit};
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

/// Makes an archive hold each file exactly as it was committed.
const VERBATIM: &str = "* -export-ignore -export-subst -text -ident -filter !working-tree-encoding\n";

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
pub(crate) struct Repository<'a> {
    address: &'a Address,
    options: &'a Options,
    scratch: TempDir,
}

impl<'a> Repository<'a> {
    pub fn new(address: &'a Address, options: &'a Options) -> Result<Self> {
        Ok(Self { address, options, scratch: scratch_folder()? })
    }

    /// The commit that a tag or branch names now. A tag wins, as it does in git.
    pub async fn resolve(self, revision: &str) -> Result<String> {
        if is_commit(revision) {
            return Ok(revision.to_lowercase());
        }
        let name = if revision.is_empty() { "HEAD" } else { revision };
        let listing = self.git(&["ls-remote", "--", self.url(), name, &format!("{name}^{{}}")]).await?;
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

    /// The commit's files, as a tar archive.
    pub async fn archive(self, commit: &str) -> Result<Bytes> {
        let format = if commit.len() == 64 { "--object-format=sha256" } else { "--object-format=sha1" };
        self.git(&["init", "--quiet", "--bare", "--template=", format]).await?;
        let attributes = self.scratch.path().join("info/attributes");
        crate::files::replace(&attributes, VERBATIM.as_bytes(), crate::files::Keeping::Cached)?;
        let shallow =
            self.git(&["fetch", "--quiet", "--no-tags", "--depth=1", "--", self.url(), commit]).await;
        if let Err(refusal) = shallow {
            // Some servers hand out only whole branches.
            let everything = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
            self.git(&["fetch", "--quiet", "--", self.url(), everything[0], everything[1]]).await?;
            self.git(&["cat-file", "-e", commit]).await.map_err(|_| refusal)?;
        }
        Ok(self.git(&["archive", "--format=tar", commit]).await?.into())
    }

    fn url(&self) -> &str {
        self.address.url().as_str()
    }

    async fn git(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        let stall = format!("http.lowSpeedTime={}", self.options.retry.stall.as_secs().max(1));
        let mut command = git(self.scratch.path(), &self.options.environment);
        command.args(["--git-dir=.", "-c", "http.lowSpeedLimit=1", "-c", &stall, "-c", "gc.auto=0"]);
        let proxy = network::configure(&mut command, self.address, self.scratch.path(), self.options).await?;
        let started = Instant::now();
        let output = run(command.args(arguments), &self.options.limits).await?;
        if arguments.contains(&self.url()) {
            let ms = started.elapsed().as_millis();
            tracing::trace!(method = %arguments[0], url = %self.options.mask.apply(self.address), status = output.status.code(), ms, "source request");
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

/// Unpacks what [`Repository::archive`] made, into a folder that lasts as long as the value.
pub(crate) fn unpack(archive: &[u8]) -> Result<TempDir> {
    let folder = scratch_folder()?;
    tar::Archive::new(archive)
        .unpack(folder.path())
        .map_err(|error| FileError::Write(folder.path().into(), error))?;
    Ok(folder)
}
