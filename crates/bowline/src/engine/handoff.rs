//! Writing a stack's hand-off to Flux into a folder.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bowline_core::{Diagnostic, ErrorCode, dns};
use bowline_run::{Access, FluxOptions, Handoff, Rights};
use bowline_source::CIPHERTEXT;
use bowline_stack::{Problems, paths};
use futures::FutureExt;

use super::Stack;
use super::seal::stray_secret;

/// Where a hand-off goes, and how Flux is to find it.
#[derive(Clone, Debug)]
pub struct FluxTarget {
    pub out: PathBuf,
    pub namespace: String,
    /// The GitRepository that will serve `out`.
    pub source: String,
    pub interval: Duration,
    pub is_dry_run: bool,
}

impl Stack {
    /// Also gives the way to the folder from the root of its git repository, if it is in one.
    pub async fn handoff_flux(
        &self,
        target: FluxTarget,
        access: Access,
    ) -> Result<(Handoff, Option<String>), Problems> {
        let FluxTarget { out, namespace, source, interval, is_dry_run } = target;
        if namespace.len() > 63 || !dns::is_label(&namespace) {
            return Err(Diagnostic::coded(
                ErrorCode::Usage,
                format!("`{namespace}` is not a valid name for a namespace"),
            )
            .into());
        }
        if !source.split('.').all(dns::is_label) {
            return Err(Diagnostic::coded(
                ErrorCode::Usage,
                format!("`{source}` is not a valid name for a GitRepository"),
            )
            .into());
        }
        let real = resolved(&out).map_err(|error| unwritable(&out, error))?;
        let checkout = real.ancestors().find(|folder| folder.join(".git").exists()).map(Path::to_owned);
        let way =
            checkout.as_ref().and_then(|root| Some(real.strip_prefix(root).ok()?.display().to_string()));
        let folder = way.clone().unwrap_or_default();
        let options = FluxOptions { namespace, source, interval, out: real, checkout, folder, is_dry_run };
        let provider_files = self.context().secrets.files().await.unwrap_or_default();
        let write_files = |handoff: &Handoff| {
            refuse_secrets(handoff, &provider_files)?;
            write(&out, handoff)
        };
        let handoff = bowline_run::handoff_flux(self.context(), &self.files, access, &options, write_files);
        Ok((self.masked(handoff.boxed().await)?, way))
    }

    /// What Flux and kro need in order to apply the selected nodes in that cluster.
    pub async fn rights(&self, cluster: &bowline_kube::Cluster) -> Result<Rights, Problems> {
        self.masked(bowline_run::rights_of(self.context(), &self.files, cluster).boxed().await)
    }
}

fn refuse_secrets(handoff: &Handoff, provider_files: &[PathBuf]) -> Result<(), Diagnostic> {
    let files =
        handoff.files.iter().chain(&handoff.packed).map(|(name, bytes)| (name.as_str(), bytes.as_slice()));
    let is_clear = |file: &&PathBuf| {
        fs::read(file).is_ok_and(|bytes| !String::from_utf8_lossy(&bytes).contains(CIPHERTEXT))
    };
    let secret_files: Vec<PathBuf> =
        provider_files.iter().chain(handoff.referenced.iter().filter(is_clear)).cloned().collect();
    let Some((name, what)) = stray_secret(files, &secret_files) else { return Ok(()) };
    let message = format!("the hand-off would hold {what}, in clear, so nothing was written");
    Err(Diagnostic::coded(ErrorCode::SecretExposed, message)
        .with_note(format!("it would be copied to {name}"))
        .with_hint("move it out of the chart, or list it in the chart's .helmignore"))
}

/// The absolute path with links resolved, as far as it exists.
fn resolved(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let existing = path.ancestors().find(|folder| folder.exists()).unwrap_or(&path);
    Ok(paths::join(&existing.canonicalize()?, path.strip_prefix(existing).map_err(io::Error::other)?))
}

/// After a hand-off the files are the user's to edit, so none is replaced.
fn write(out: &Path, handoff: &Handoff) -> Result<(), Diagnostic> {
    let files = || handoff.files.iter().map(|(name, bytes)| (out.join(name), bytes));
    if let Some((path, _)) = files().find(|(path, bytes)| fs::read(path).is_ok_and(|found| found != **bytes))
    {
        return Err(Diagnostic::coded(
            ErrorCode::FileExists,
            format!("{} exists with other content, so nothing was written", path.display()),
        )
        .with_hint("remove the earlier hand-off, or give --out another folder; what Flux already has in the cluster keeps its name"));
    }
    for (path, bytes) in files() {
        let written = fs::create_dir_all(path.parent().unwrap_or(out)).and_then(|()| fs::write(&path, bytes));
        written.map_err(|error| unwritable(&path, error))?;
    }
    Ok(())
}

fn unwritable(path: &Path, error: io::Error) -> Diagnostic {
    bowline_seal::ArchiveError::Write(path.to_owned(), error).into()
}
