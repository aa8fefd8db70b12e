//! A set of files in memory, and the gzipped tar that holds it. Equal files give equal bytes.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use bowline_core::{Diagnose, ErrorCode, Limit, LimitExceeded, Limits};
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use tar::EntryType;

#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    #[error("cannot read {}", .0.display())]
    Read(PathBuf, #[source] io::Error),
    #[error("cannot write {}", .0.display())]
    Write(PathBuf, #[source] io::Error),
    #[error("this is not a gzipped archive")]
    NotGzip,
    #[error("the archive is damaged")]
    Damaged(#[source] io::Error),
    #[error("the name `{}` is not a plain relative path", .0.escape_debug())]
    Name(String),
    #[error("`{}` is not a regular file", .0.escape_debug())]
    Irregular(String),
    #[error("the archive holds `{0}` twice")]
    Repeated(String),
    #[error("the archive is too large")]
    TooLarge(#[source] LimitExceeded),
}

impl Diagnose for ArchiveError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Read(..) => ErrorCode::FileUnreadable,
            Self::Write(..) => ErrorCode::FileUnwritable,
            Self::TooLarge(..) => ErrorCode::LimitExceeded,
            _ => ErrorCode::InvalidBundle,
        }
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::TooLarge(limit) => limit.hint(),
            Self::Damaged(_) => Some("fetch or copy it again".to_owned()),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    pub bytes: Vec<u8>,
    pub is_executable: bool,
}

/// Files by name. A name is relative, is written with `/`, and has no empty, `.` or `..` part.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Archive(BTreeMap<String, File>);

impl Archive {
    /// Adds a file that is not executable, in place of any of that name.
    pub fn insert(&mut self, name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Result<(), ArchiveError> {
        self.insert_file(name.into(), File { bytes: bytes.into(), is_executable: false })
    }

    pub(crate) fn insert_file(&mut self, name: String, file: File) -> Result<(), ArchiveError> {
        if !is_plain(&name) {
            return Err(ArchiveError::Name(name));
        }
        self.0.insert(name, file);
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.0.get(name).map(|file| file.bytes.as_slice())
    }

    pub fn remove(&mut self, name: &str) -> Option<Vec<u8>> {
        self.0.remove(name).map(|file| file.bytes)
    }

    /// In the order of their names.
    pub fn files(&self) -> impl Iterator<Item = (&str, &File)> {
        self.0.iter().map(|(name, file)| (name.as_str(), file))
    }

    /// Entries are sorted, and have owner 0, time 0 and mode 0644 or 0755.
    pub fn pack(&self) -> io::Result<Vec<u8>> {
        let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), flate2::Compression::default()));
        for (name, file) in self.files() {
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(EntryType::Regular);
            header.set_size(file.bytes.len() as u64);
            header.set_mode(if file.is_executable { 0o755 } else { 0o644 });
            header.set_uid(0);
            header.set_gid(0);
            header.set_mtime(0);
            tar.append_data(&mut header, name, file.bytes.as_slice())?;
        }
        tar.into_inner()?.finish()
    }

    /// Takes regular files only, and stops at [`Limit::BundleBytes`] whatever the headers claim.
    pub fn unpack(mut packed: impl BufRead, limits: &Limits) -> Result<Self, ArchiveError> {
        if !packed.fill_buf().map_err(ArchiveError::Damaged)?.starts_with(b"\x1f\x8b") {
            return Err(ArchiveError::NotGzip);
        }
        let allowance = (limits.get(Limit::BundleBytes) as u64).saturating_add(1);
        let mut tar = tar::Archive::new(MultiGzDecoder::new(packed).take(allowance));
        let archive = Self::read_entries(&mut tar);
        let mut rest = tar.into_inner();
        let archive = archive.and_then(|archive| require_padding(&mut rest).map(|()| archive));
        let streamed = usize::try_from(allowance - rest.limit()).unwrap_or(usize::MAX);
        limits.check(Limit::BundleBytes, streamed).map_err(ArchiveError::TooLarge)?;
        archive
    }

    fn read_entries(tar: &mut tar::Archive<impl Read>) -> Result<Self, ArchiveError> {
        let mut archive = Self::default();
        for entry in tar.entries().map_err(ArchiveError::Damaged)? {
            let mut entry = entry.map_err(ArchiveError::Damaged)?;
            let path = String::from_utf8(entry.path_bytes().into_owned()).map_err(|error| {
                ArchiveError::Name(String::from_utf8_lossy(error.as_bytes()).into_owned())
            })?;
            match entry.header().entry_type() {
                EntryType::Regular => {}
                EntryType::Directory => continue,
                _ => return Err(ArchiveError::Irregular(path)),
            }
            // As `tar -C folder .` writes names.
            let name = path.strip_prefix("./").unwrap_or(&path).to_owned();
            if archive.0.contains_key(&name) {
                return Err(ArchiveError::Repeated(name));
            }
            let is_executable = entry.header().mode().map_err(ArchiveError::Damaged)? & 0o100 != 0;
            let mut bytes = Vec::new();
            entry.read_to_end(&mut bytes).map_err(ArchiveError::Damaged)?;
            if bytes.len() as u64 != entry.size() {
                return Err(ArchiveError::Damaged(io::ErrorKind::UnexpectedEof.into()));
            }
            archive.insert_file(name, File { bytes, is_executable })?;
        }
        Ok(archive)
    }

    pub fn read(path: &Path, limits: &Limits) -> Result<Self, ArchiveError> {
        let unreadable = |error| ArchiveError::Read(path.to_owned(), error);
        let mut file = BufReader::new(std::fs::File::open(path).map_err(unreadable)?);
        file.fill_buf().map_err(unreadable)?;
        Self::unpack(file, limits)
    }

    /// Replaces the file in one step, making its folder if need be. Only its owner may read it.
    pub fn write(&self, path: &Path) -> Result<(), ArchiveError> {
        write_atomically(path, &self.pack().map_err(|error| ArchiveError::Write(path.to_owned(), error))?)
    }
}

/// Reading to the end has gzip compare its checksum, and finds entries hidden behind the tar's end.
fn require_padding(rest: &mut impl Read) -> Result<(), ArchiveError> {
    let mut block = [0; 4096];
    loop {
        match rest.read(&mut block).map_err(ArchiveError::Damaged)? {
            0 => return Ok(()),
            count if block[..count].iter().all(|&byte| byte == 0) => {}
            _ => return Err(ArchiveError::Damaged(io::Error::other("data follows its last file"))),
        }
    }
}

fn is_plain(name: &str) -> bool {
    !name.contains(char::is_control) && name.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

/// Replaces the file in one step, making its folder if need be. Only its owner may read it.
pub(crate) fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), ArchiveError> {
    let written = staged(path, bytes).and_then(|file| Ok(file.persist(path)?));
    written.map(drop).map_err(|error| ArchiveError::Write(path.to_owned(), error))
}

/// The bytes, safely on disk beside `path` under a temporary name.
pub(crate) fn staged(path: &Path, bytes: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn archive_of(files: &[(&str, &[u8])]) -> Archive {
        let mut archive = Archive::default();
        files.iter().for_each(|&(name, bytes)| archive.insert(name, bytes).unwrap());
        archive
    }

    /// Writes names into the headers as they are, which the builder would refuse for the bad ones.
    fn raw(entries: &[(&str, EntryType)], tail: &[u8]) -> Vec<u8> {
        let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        for (name, kind) in entries {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(*kind);
            header.set_mode(0o644);
            header.set_size(0);
            header.set_cksum();
            tar.append(&header, io::empty()).unwrap();
        }
        let mut gzip = tar.into_inner().unwrap();
        gzip.write_all(tail).unwrap();
        gzip.finish().unwrap()
    }

    fn unpack(packed: &[u8]) -> Result<Archive, ArchiveError> {
        Archive::unpack(packed, &Limits::default())
    }

    #[test]
    fn the_order_of_insertion_does_not_show() {
        let packed = |files| archive_of(files).pack().unwrap();
        assert_eq!(packed(&[("a", b"1"), ("b/c", b"2")]), packed(&[("b/c", b"2"), ("a", b"1")]));
    }

    #[test]
    fn only_regular_files_with_plain_names_are_taken() {
        for name in ["../x", "/etc/x", "a/../../x", "a//b", "a/./b", "a\nb"] {
            let error = unpack(&raw(&[(name, EntryType::Regular)], b"")).unwrap_err();
            assert!(matches!(error, ArchiveError::Name(_)), "{name}: {error}");
        }
        for kind in [EntryType::Symlink, EntryType::Link, EntryType::Fifo] {
            assert!(matches!(unpack(&raw(&[("a", kind)], b"")), Err(ArchiveError::Irregular(_))));
        }
        let twice = raw(&[("a", EntryType::Regular), ("./a", EntryType::Regular)], b"");
        assert!(matches!(unpack(&twice), Err(ArchiveError::Repeated(_))));
        let by_hand = raw(&[("./", EntryType::Directory), ("./a", EntryType::Regular)], &[0; 512]);
        assert_eq!(unpack(&by_hand).unwrap(), archive_of(&[("a", b"")]));
        assert!(matches!(unpack(&raw(&[], b"more")), Err(ArchiveError::Damaged(_))));
    }

    #[test]
    fn unpacking_stops_at_the_limit() {
        let limits = Limits::default().with(Limit::BundleBytes, 10_000);
        for packed in [
            archive_of(&[("a", &[0; 20_000])]).pack().unwrap(),
            raw(&[("a/", EntryType::Directory); 40], b""),
        ] {
            assert!(matches!(Archive::unpack(packed.as_slice(), &limits), Err(ArchiveError::TooLarge(_))));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_is_packed_is_unpacked(
            files in prop::collection::vec(("[a-zé ]{1,80}(/[a-z]{1,80}){0,3}", any::<Vec<u8>>(), any::<bool>()), 0..4),
        ) {
            let mut archive = Archive::default();
            for (name, bytes, is_executable) in files {
                archive.insert_file(name, File { bytes, is_executable }).unwrap();
            }
            prop_assert_eq!(unpack(&archive.pack().unwrap()).unwrap(), archive);
        }

        #[test]
        fn damage_never_yields_other_files(at: prop::sample::Index, byte: u8, is_cut: bool) {
            let archive = archive_of(&[("a", b"one"), ("b", b"two")]);
            let mut packed = archive.pack().unwrap();
            let at = at.index(packed.len());
            if is_cut { packed.truncate(at) } else { packed[at] = byte }
            if let Ok(unpacked) = unpack(&packed) {
                prop_assert!(!is_cut);
                prop_assert_eq!(unpacked, archive);
            }
        }
    }
}
