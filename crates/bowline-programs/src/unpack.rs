//! Takes binaries out of both formats of conda package.

use std::fs::{File, OpenOptions};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use bzip2::bufread::MultiBzDecoder;
use zip::ZipArchive;

/// Copies `bin/<name>` to `<target>/<name>` for each of `names`.
pub(crate) fn unpack(archive: &Path, names: &[&str], target: &Path) -> io::Result<()> {
    let file = BufReader::new(File::open(archive)?);
    if archive.extension().is_some_and(|extension| extension == "conda") {
        let stem = archive.file_stem().unwrap_or_default().display();
        let mut zip = ZipArchive::new(file)?;
        let payload = zip.by_name(&format!("pkg-{stem}.tar.zst"))?;
        copy_from_tar(zstd::Decoder::new(payload)?, names, target)
    } else {
        copy_from_tar(MultiBzDecoder::new(file), names, target)
    }
}

fn copy_from_tar(tar: impl Read, names: &[&str], target: &Path) -> io::Result<()> {
    let mut missing = names.to_vec();
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let Some(index) = missing.iter().position(|name| path == Path::new("bin").join(name)) else {
            continue;
        };
        let path = target.join(missing.swap_remove(index));
        let mut binary = OpenOptions::new().write(true).create_new(true).mode(0o755).open(path)?;
        io::copy(&mut entry, &mut binary)?;
        // Without this, a power cut could leave a complete entry with an empty binary.
        binary.sync_all()?;
        if missing.is_empty() {
            return Ok(());
        }
    }
    Err(io::Error::new(io::ErrorKind::NotFound, format!("it has no bin/{}", missing.join(", bin/"))))
}
