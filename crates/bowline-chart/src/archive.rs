//! Unpacking a chart archive in memory, within a budget that nested archives share.

use std::io::{self, Read};

use bowline_core::{Diagnose, ErrorCode, Limit, LimitExceeded, Limits};
use flate2::bufread::MultiGzDecoder;
use tar::EntryType;

use crate::chart::File;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ArchiveError {
    #[error("this is not a gzipped chart archive")]
    NotGzip,
    #[error("the chart archive is damaged")]
    Damaged(#[source] io::Error),
    #[error("the chart archive holds no files")]
    Empty,
    #[error("the chart archive holds `{0}`, which is outside the chart's folder")]
    Outside(String),
    #[error("`{0}` is too large")]
    FileTooLarge(String, #[source] LimitExceeded),
    #[error("the chart is too large")]
    TooLarge(#[source] LimitExceeded),
}

impl Diagnose for ArchiveError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::FileTooLarge(..) | Self::TooLarge(..) => ErrorCode::LimitExceeded,
            _ => ErrorCode::InvalidChart,
        }
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::FileTooLarge(_, limit) | Self::TooLarge(limit) => limit.hint(),
            Self::NotGzip | Self::Outside(_) => {
                Some("a chart archive is a .tgz of one folder that holds Chart.yaml".to_owned())
            }
            Self::Damaged(_) | Self::Empty => None,
        }
    }
}

/// What one chart has used of the limits so far, its subcharts included.
pub(crate) struct Budget<'a> {
    pub limits: &'a Limits,
    bytes: usize,
}

impl<'a> Budget<'a> {
    pub fn new(limits: &'a Limits) -> Self {
        Self { limits, bytes: 0 }
    }

    pub fn admit(&mut self, name: &str, size: usize) -> Result<(), ArchiveError> {
        self.limits
            .check(Limit::ChartFileBytes, size)
            .map_err(|limit| ArchiveError::FileTooLarge(name.to_owned(), limit))?;
        self.bytes = self.bytes.saturating_add(size);
        self.limits.check(Limit::ChartBytes, self.bytes).map_err(ArchiveError::TooLarge)
    }

    /// Unpacks the files of an archive, in its order and without the folder that holds them.
    pub fn unpack(&mut self, archive: &[u8]) -> Result<Vec<File>, ArchiveError> {
        if !archive.starts_with(b"\x1f\x8b") {
            return Err(ArchiveError::NotGzip);
        }
        // Headers, long names and folders count as well, or an archive of nothing else would never end.
        let before = self.bytes;
        let allowance = (self.limits.get(Limit::ChartBytes).saturating_sub(before) as u64).saturating_add(1);
        let mut tar = tar::Archive::new(MultiGzDecoder::new(archive).take(allowance));
        let files = self.read_entries(&mut tar);
        let streamed = (allowance - tar.into_inner().limit()) as usize;
        self.bytes = self.bytes.max(before.saturating_add(streamed));
        self.limits.check(Limit::ChartBytes, self.bytes).map_err(ArchiveError::TooLarge)?;
        files.and_then(|files| if files.is_empty() { Err(ArchiveError::Empty) } else { Ok(files) })
    }

    fn read_entries(&mut self, tar: &mut tar::Archive<impl Read>) -> Result<Vec<File>, ArchiveError> {
        let (mut files, mut data) = (Vec::new(), Vec::new());
        for entry in tar.entries().map_err(ArchiveError::Damaged)? {
            let mut entry = entry.map_err(ArchiveError::Damaged)?;
            let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let kind = entry.header().entry_type();
            if matches!(kind, EntryType::Directory | EntryType::XGlobalHeader | EntryType::XHeader)
                || (path.ends_with('/') && entry.size() == 0)
            {
                continue;
            }
            let name = name_in_chart(&path).ok_or(ArchiveError::Outside(path))?;
            let size = usize::try_from(entry.size()).unwrap_or(usize::MAX);
            self.admit(&name, size)?;
            data.resize(size, 0);
            entry.read_exact(&mut data).map_err(ArchiveError::Damaged)?;
            files.push(File::new(name, &data));
        }
        Ok(files)
    }
}

/// An entry's path below the archive's top folder, unless it leads elsewhere.
fn name_in_chart(path: &str) -> Option<String> {
    // Archives made on Windows use backslashes throughout.
    let (folder, inside) = path.split_once(if path.contains('\\') { '\\' } else { '/' })?;
    if folder == "Chart.yaml" || inside.starts_with(['/', '\\']) {
        return None;
    }
    let mut parts = Vec::new();
    for part in inside.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            _ => parts.push(part),
        }
    }
    let name = parts.join("/");
    let has_drive = matches!(name.as_bytes(), [letter, b':', b'/', ..] if letter.is_ascii_alphabetic());
    (!name.is_empty() && !name.starts_with("..") && !has_drive).then_some(name)
}

#[cfg(test)]
pub(crate) mod tests {
    use std::io::Write;

    use flate2::write::GzEncoder;
    use proptest::prelude::*;

    use super::*;

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    /// Writes names into the headers as they are, which the builder would refuse for the bad ones.
    fn tar_of(entries: &[(&str, &[u8])]) -> Vec<u8> {
        let mut builder = tar::Builder::new(Vec::new());
        for (name, data) in entries {
            let mut header = tar::Header::new_old();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_size(data.len() as u64);
            header.set_cksum();
            builder.append(&header, *data).unwrap();
        }
        builder.into_inner().unwrap()
    }

    pub(crate) fn archive_of(entries: &[(&str, &[u8])]) -> Vec<u8> {
        gzip(&tar_of(entries))
    }

    #[test]
    fn names_are_cleaned_and_must_stay_inside() {
        assert_eq!(name_in_chart("c/templates//./x/../a.yaml").as_deref(), Some("templates/a.yaml"));
        assert_eq!(name_in_chart("c\\templates\\a.yaml").as_deref(), Some("templates/a.yaml"));
        for path in ["c/../x", "c/a/../../x", "c//etc/x", "c\\..\\x", "c/C:/x", "x", "c/.", "Chart.yaml/x"] {
            let error = Budget::new(&Limits::default()).unpack(&archive_of(&[(path, b"a")])).unwrap_err();
            assert!(matches!(error, ArchiveError::Outside(_)), "{path}: {error}");
        }
    }

    #[test]
    fn each_way_to_be_large_names_its_limit() {
        let limits = Limits::default().with(Limit::ChartFileBytes, 4096).with(Limit::ChartBytes, 16_384);
        let hint = |entries: &[(&str, &[u8])]| {
            Budget::new(&limits).unpack(&archive_of(entries)).unwrap_err().hint().unwrap()
        };
        assert!(hint(&[("c/a", &[0; 4097])]).ends_with("BOWLINE_LIMIT_CHART_FILE_BYTES"));
        assert!(hint(&[("c/a", &[0; 4096][..]); 5]).ends_with("BOWLINE_LIMIT_CHART_BYTES"));
        assert!(hint(&[("c/a", &[][..]); 40]).ends_with("BOWLINE_LIMIT_CHART_BYTES"));
        assert!(hint(&[("c/a/", &[][..]); 40]).ends_with("BOWLINE_LIMIT_CHART_BYTES"));
    }

    #[test]
    fn a_cut_archive_is_damaged() {
        let archive = gzip(&tar_of(&[("c/a", &[7; 2000])])[..1024]);
        assert!(matches!(Budget::new(&Limits::default()).unpack(&archive), Err(ArchiveError::Damaged(_))));
    }

    proptest! {
        #![proptest_config(crate::property_config())]

        #[test]
        fn no_name_leads_outside(path in r"[a./\\:]{0,12}") {
            if let Some(name) = name_in_chart(&path) {
                prop_assert!(name.split('/').all(|part| !matches!(part, "" | "." | "..")), "{name}");
            }
        }

        #[test]
        fn a_corrupt_archive_never_yields_more_than_it_holds(at in 0..2048_usize, byte: u8) {
            let mut tar = tar_of(&[("c/a", b"one"), ("c/b", b"two")]);
            tar[at] = byte;
            if let Ok(files) = Budget::new(&Limits::default()).unpack(&gzip(&tar)) {
                prop_assert!(files.iter().map(|file| file.data.len()).sum::<usize>() <= 6);
            }
        }
    }
}
