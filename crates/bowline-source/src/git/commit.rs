//! One commit of a remote repository, whose files are fetched as they are asked for.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::Bound;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bowline_core::{Diagnostic, ErrorCode};
use tokio::sync::Mutex;

use super::{REMOTE, Repository, is_commit};
use crate::Options;
use crate::http::Address;
use crate::task::Result;

const WITHOUT_FILES: &str = "--filter=blob:none";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    File,
    Program,
    Link,
    Submodule,
}

/// What a commit has at one path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub kind: Kind,
    /// The id of the content, or of a submodule's commit.
    pub object: String,
}

pub(super) struct Commit {
    pub address: Address,
    id: String,
    entries: BTreeMap<PathBuf, Entry>,
    /// Two fetches into one repository would get in each other's way.
    copy: Mutex<LocalCopy>,
}

struct LocalCopy {
    repository: Repository,
    /// Whether the content of files was left on the server.
    is_partial: bool,
}

impl Commit {
    /// Gets the names of the files, and their content only from a server that cannot leave it out.
    pub async fn fetch(address: &Address, id: &str, options: &Arc<Options>) -> Result<Self> {
        let repository = Repository::empty(address, id, options).await?;
        let copy = match repository.fetch(&["--depth=1", WITHOUT_FILES, REMOTE, id], b"").await {
            Ok(()) => LocalCopy { repository, is_partial: true },
            Err(_) => LocalCopy::whole(address, id, options).await?,
        };
        let listing = copy.repository.git(&["ls-tree", "-r", "-z", id], b"").await?;
        let entries = parse_listing(&listing).ok_or_else(|| unreadable(address))?;
        Ok(Self { address: address.clone(), id: id.to_owned(), entries, copy: Mutex::new(copy) })
    }

    /// The entries at and below the path, or else the link or submodule that it leads through.
    pub fn around<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = (&'a PathBuf, &'a Entry)> {
        let above = path.ancestors().skip(1).filter_map(|folder| self.entries.get_key_value(folder));
        let from_here = self.entries.range::<Path, _>((Bound::Included(path), Bound::Unbounded));
        above.chain(from_here.take_while(move |(below, _)| below.starts_with(path)))
    }

    /// The content of each object, exactly as it was committed.
    pub async fn read(&self, objects: &[&str]) -> Result<Vec<Vec<u8>>> {
        let list = objects.join("\n") + "\n";
        let copy = self.copy_with(&list).await?;
        let batch = copy.repository.git(&["cat-file", "--batch"], list.as_bytes()).await?;
        parse_batch(&batch)
            .filter(|read| read.len() == objects.len())
            .ok_or_else(|| unreadable(&self.address))
    }

    /// The URL that `.gitmodules` gives the submodule at this path.
    pub async fn submodule_url(&self, path: &Path) -> Result<String> {
        let unlisted = || Diagnostic::coded(ErrorCode::InvalidSource, ".gitmodules gives it no URL");
        let file = &self.entries.get(Path::new(".gitmodules")).ok_or_else(unlisted)?.object;
        let copy = self.copy_with(&format!("{file}\n")).await?;
        let listing =
            copy.repository.git(&["config", "--no-includes", "--blob", file, "-z", "--list"], b"").await?;
        let listing = String::from_utf8_lossy(&listing);
        let settings: BTreeMap<&str, &str> =
            listing.split('\0').filter_map(|it| it.split_once('\n')).collect();
        let mut here = settings.iter().filter(|(_, value)| Path::new(value) == path);
        let url =
            here.find_map(|(key, _)| settings.get(format!("{}.url", key.strip_suffix(".path")?).as_str()));
        url.map(|url| (*url).to_owned()).ok_or_else(unlisted)
    }

    /// The local copy, once it has the objects that are listed one to a line. They come in one request.
    async fn copy_with(&self, list: &str) -> Result<tokio::sync::MutexGuard<'_, LocalCopy>> {
        let mut copy = self.copy.lock().await;
        let arguments = ["--no-write-fetch-head", WITHOUT_FILES, "--stdin", REMOTE];
        // A server may leave files out and then refuse to hand them out one by one.
        if copy.is_partial && copy.repository.fetch(&arguments, list.as_bytes()).await.is_err() {
            let options = Arc::clone(&copy.repository.options);
            *copy = LocalCopy::whole(&self.address, &self.id, &options).await?;
        }
        Ok(copy)
    }
}

impl LocalCopy {
    async fn whole(address: &Address, id: &str, options: &Arc<Options>) -> Result<Self> {
        let repository = Repository::empty(address, id, options).await?;
        if let Err(refusal) = repository.fetch(&["--depth=1", REMOTE, id], b"").await {
            // Some servers hand out only whole branches.
            repository
                .fetch(&[REMOTE, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"], b"")
                .await?;
            repository.git(&["cat-file", "-e", id], b"").await.map_err(|_| refusal)?;
        }
        Ok(Self { repository, is_partial: false })
    }
}

fn unreadable(address: &Address) -> Diagnostic {
    Diagnostic::coded(ErrorCode::SourceFailed, format!("git cannot read what it fetched from {address}"))
}

/// Reads what `git ls-tree -r -z` prints: `MODE TYPE OBJECT\tPATH\0` for each entry.
fn parse_listing(listing: &[u8]) -> Option<BTreeMap<PathBuf, Entry>> {
    let entry = |record: &[u8]| {
        let (about, path) = record.split_at(record.iter().position(|&byte| byte == b'\t')?);
        let mut words = str::from_utf8(about).ok()?.split(' ');
        let kind = match words.next()? {
            "160000" => Kind::Submodule,
            "120000" => Kind::Link,
            "100755" => Kind::Program,
            _ => Kind::File,
        };
        let object = words.nth(1).filter(|id| is_commit(id))?.to_owned();
        Some((PathBuf::from(OsStr::from_bytes(&path[1..])), Entry { kind, object }))
    };
    listing.split(|&byte| byte == 0).filter(|record| !record.is_empty()).map(entry).collect()
}

/// Reads what `git cat-file --batch` prints: `OBJECT TYPE SIZE\nCONTENT\n` for each object.
fn parse_batch(mut batch: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut contents = Vec::new();
    while !batch.is_empty() {
        let end = batch.iter().position(|&byte| byte == b'\n')?;
        let header = str::from_utf8(batch.split_off(..=end)?).ok()?;
        let size: usize = header.trim_end().split(' ').nth(2)?.parse().ok()?;
        contents.push(batch.split_off(..size)?.to_vec());
        batch.split_off_first()?;
    }
    Some(contents)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_name_and_content_read_back(
            name in "[a é\t\n]{1,6}",
            contents in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..20), 1..4),
        ) {
            let object = "1".repeat(40);
            let entries = parse_listing(format!("120000 blob {object}\t{name}\0").as_bytes());
            let entry = Entry { kind: Kind::Link, object: object.clone() };
            prop_assert_eq!(entries, Some([(PathBuf::from(name), entry)].into()));

            let record = |it: &Vec<u8>| [format!("{object} blob {}\n", it.len()).as_bytes(), it, b"\n"].concat();
            let batch: Vec<u8> = contents.iter().flat_map(record).collect();
            prop_assert_eq!(parse_batch(&batch[..batch.len() - 1]), None);
            prop_assert_eq!(parse_batch(&batch), Some(contents));
            prop_assert_eq!(parse_batch(format!("{object} missing\n").as_bytes()), None);
        }
    }
}
