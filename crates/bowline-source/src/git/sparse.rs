//! Taking one path out of a commit, with all that it refers to and the submodules among that.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bowline_core::{Diagnostic, ErrorCode, Limit};
use bowline_net::OnceMap;

use super::commit::{Commit, Entry, Kind};
use super::{scratch_folder, submodule, unpack_into};
use crate::files::{self, FileError};
use crate::http::Address;
use crate::task::{Result, blocking};
use crate::{Follower, Options, signature};

const DEEPEST_SUBMODULE: usize = 8;
/// The size of a header in a tar archive, and half that of its end.
const BLOCK: usize = 512;

/// Why each submodule that is missing could not be fetched, by its path.
pub(crate) type Unfetched = BTreeMap<String, Vec<String>>;

/// The commits that a run has fetched. Sources with different paths share them.
pub(crate) struct Commits {
    options: Arc<Options>,
    fetched: OnceMap<(Address, String), Arc<Commit>>,
}

/// The taking of one path.
struct Sparse<'a> {
    commits: &'a Commits,
    top: Arc<Commit>,
    /// The files, links and submodules that have been chosen.
    chosen: BTreeSet<PathBuf>,
    unfetched: Unfetched,
    size: usize,
}

/// Entries of one commit, by their paths from the top repository.
type Batch = (Arc<Commit>, Vec<(PathBuf, Entry)>);

impl Commits {
    pub fn new(options: Arc<Options>) -> Self {
        Self { options, fetched: OnceMap::default() }
    }

    /// A tar archive of the path and of what that leads to. A submodule below it that cannot be fetched is an empty
    /// folder, since it may be one that nothing reads.
    pub async fn archive(&self, address: &Address, commit: &str, path: &str) -> Result<(Vec<u8>, Unfetched)> {
        let top = self.get(address, commit).await?;
        let mut sparse =
            Sparse { commits: self, top, chosen: BTreeSet::new(), unfetched: Unfetched::new(), size: 0 };
        let scratch = scratch_folder()?;
        let root = files::canonical(scratch.path())?;
        let mut starts = BTreeSet::from([PathBuf::from(path)]);
        if path.ends_with(".tgz") {
            starts.insert(format!("{path}{}", signature::EXTENSION).into());
        }
        let mut wanted = starts.clone();
        let mut archive = Vec::new();
        // Only the files that have arrived can say what else is needed.
        loop {
            let batches = sparse.choose(&wanted).await?;
            if batches.is_empty() {
                archive.extend([0; 2 * BLOCK]);
                return Ok((archive, sparse.unfetched));
            }
            let part = sparse.pack(&batches).await?;
            archive.extend_from_slice(&part[..part.len() - 2 * BLOCK]);
            // A subchart may have `file://` dependencies of its own.
            let charts = sparse.chosen.iter().filter(|path| path.ends_with("Chart.yaml"));
            starts.extend(charts.filter_map(|file| file.parent()).map(Path::to_owned));
            let from: Vec<PathBuf> = starts.iter().map(|path| root.join(path)).collect();
            let (root, limits) = (root.clone(), self.options.limits);
            wanted = blocking(move || {
                unpack_into(&part, &root)?;
                let reached = Follower::new(root.clone(), limits).follow(from).paths;
                Ok(reached
                    .iter()
                    .filter_map(|path| path.strip_prefix(&root).ok())
                    .map(Path::to_owned)
                    .collect())
            })
            .await?;
        }
    }

    /// The paths of a commit's submodules.
    pub async fn submodules(&self, address: &Address, commit: &str) -> Result<Vec<PathBuf>> {
        let commit = self.get(address, commit).await?;
        let submodules = commit.around(Path::new("")).filter(|(_, entry)| entry.kind == Kind::Submodule);
        Ok(submodules.map(|(path, _)| path.clone()).collect())
    }

    async fn get(&self, address: &Address, id: &str) -> Result<Arc<Commit>> {
        let fetch = async { Commit::fetch(address, id, &self.options).await.map(Arc::new) };
        self.fetched.get((address.clone(), id.to_owned()), fetch).await
    }

    async fn submodule(&self, parent: &Commit, path: &Path, id: &str, depth: usize) -> Result<Arc<Commit>> {
        if depth >= DEEPEST_SUBMODULE {
            let message = format!("submodules nest more than {DEEPEST_SUBMODULE} deep");
            return Err(Diagnostic::coded(ErrorCode::LimitExceeded, message));
        }
        self.get(&submodule::address(&parent.address, &parent.submodule_url(path).await?)?, id).await
    }
}

impl Sparse<'_> {
    /// The entries for these paths that have not been chosen before.
    async fn choose(&mut self, wanted: &BTreeSet<PathBuf>) -> Result<Vec<Batch>> {
        let mut batches = Vec::new();
        // Each commit with the path that it lies at, its depth, and the paths that are wanted inside it.
        let mut pending = vec![(Arc::clone(&self.top), PathBuf::new(), 0, wanted.clone())];
        while let Some((commit, prefix, depth, wanted)) = pending.pop() {
            let mut entries = Vec::new();
            let mut submodules: BTreeMap<&PathBuf, (&Entry, BTreeSet<PathBuf>)> = BTreeMap::new();
            for goal in &wanted {
                for (path, entry) in commit.around(goal) {
                    if entry.kind == Kind::Submodule {
                        let inner = goal.strip_prefix(path).unwrap_or(Path::new("")).to_owned();
                        submodules.entry(path).or_insert((entry, BTreeSet::new())).1.insert(inner);
                    } else if self.add(prefix.join(path))? {
                        entries.push((prefix.join(path), entry.clone()));
                    }
                }
            }
            for (path, (entry, inner)) in submodules {
                let place = prefix.join(path);
                let is_new = self.add(place.clone())?;
                match self.commits.submodule(&commit, path, &entry.object, depth).await {
                    Ok(inside) => pending.push((inside, place, depth + 1, inner)),
                    Err(error) if wanted.iter().any(|goal| goal.starts_with(path)) => {
                        return Err(
                            error.context(format!("cannot fetch the git submodule {}", place.display()))
                        );
                    }
                    Err(error) if is_new => {
                        let reasons = [error.gist()].into_iter().chain(error.notes.iter().cloned());
                        self.unfetched.insert(place.to_string_lossy().into_owned(), reasons.collect());
                        entries.push((place, entry.clone()));
                    }
                    Err(_) => {}
                }
            }
            if !entries.is_empty() {
                batches.push((Arc::clone(&commit), entries));
            }
        }
        Ok(batches)
    }

    /// Whether the path is new.
    fn add(&mut self, path: PathBuf) -> Result<bool> {
        let is_new = self.chosen.insert(path);
        self.grow(if is_new { BLOCK } else { 0 }).map(|()| is_new)
    }

    fn grow(&mut self, bytes: usize) -> Result<()> {
        self.size = self.size.saturating_add(bytes);
        self.commits.options.limits.check(Limit::DownloadBytes, self.size).map_err(|limit| {
            Diagnostic::from(limit).context(format!("what is needed of {} is too large", self.top.address))
        })
    }

    /// Fetches the entries, and gives them as a tar archive.
    async fn pack(&mut self, batches: &[Batch]) -> Result<Vec<u8>> {
        let unwritable = |path: &Path, error| FileError::Write(path.to_owned(), error);
        let mut archive = tar::Builder::new(Vec::new());
        for (commit, entries) in batches {
            let (folders, files): (Vec<_>, Vec<_>) =
                entries.iter().partition(|(_, it)| it.kind == Kind::Submodule);
            let objects: Vec<&str> = files.iter().map(|(_, entry)| entry.object.as_str()).collect();
            let contents = if objects.is_empty() { Vec::new() } else { commit.read(&objects).await? };
            let empty = folders.into_iter().map(|folder| (folder, Vec::new()));
            for ((path, entry), content) in files.into_iter().zip(contents).chain(empty) {
                self.grow(content.len())?;
                append(&mut archive, path, entry.kind, &content).map_err(|error| unwritable(path, error))?;
            }
        }
        Ok(archive.into_inner().map_err(|error| unwritable(Path::new("an archive"), error))?)
    }
}

fn append(archive: &mut tar::Builder<Vec<u8>>, path: &Path, kind: Kind, content: &[u8]) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_mode(if kind == Kind::File { 0o644 } else { 0o755 });
    header.set_size(if kind == Kind::Link { 0 } else { content.len() as u64 });
    header.set_entry_type(match kind {
        Kind::File | Kind::Program => tar::EntryType::Regular,
        Kind::Link => tar::EntryType::Symlink,
        Kind::Submodule => tar::EntryType::Directory,
    });
    match kind {
        Kind::Link => archive.append_link(&mut header, path, OsStr::from_bytes(content)),
        _ => archive.append_data(&mut header, path, content),
    }
}
