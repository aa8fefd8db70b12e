//! Building a kustomization with the user's own program.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use bowline_core::Limits;
use bowline_stack::paths;
use bytes::Bytes;
use serde_json::{Value as Json, json};

use super::{ManifestsError, api_version};
use crate::Options;
use crate::confinement::{Capability, require};
use crate::files::FileError;
use crate::program::{self, ProgramError};
use crate::task::Result;

pub(crate) const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const BUILDERS: [(&str, &str); 2] = [("kustomize", "build"), ("kubectl", "kustomize")];

/// Long enough to clone remote bases.
const TIMEOUT: Duration = Duration::from_mins(10);

/// Flux has a kind of the same name, whose objects are often saved under the same file name.
pub(super) fn is_kustomization(file: &Path, limits: &Limits) -> bool {
    FILE_NAMES.iter().any(|name| file.ends_with(name))
        && file.is_file()
        && !api_version(file, limits)
            .is_some_and(|version| version.starts_with("kustomize.toolkit.fluxcd.io/"))
}

/// What a kustomization that is not on disk builds, with `files` beside it and the folder `base` among its resources.
///
/// As under Helmfile, it may read any file and use plugins.
pub async fn kustomized(
    mut kustomization: Json,
    files: &[(&str, String)],
    base: Option<&Path>,
    shown: &str,
    options: &Options,
) -> Result<Bytes> {
    let unwritable = |error| FileError::Write(std::env::temp_dir(), error);
    let private =
        tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir().map_err(unwritable)?;
    let folder = private.path().canonicalize().map_err(unwritable)?;
    if let Some(base) = base {
        kustomization["resources"] = json!([paths::relative(&folder, base)]);
    }
    for (name, text) in files.iter().chain([&(FILE_NAMES[0], kustomization.to_string())]) {
        std::fs::write(folder.join(name), text).map_err(unwritable)?;
    }
    let arguments = ["--load-restrictor=LoadRestrictionsNone", "--enable-alpha-plugins", "--enable-helm"];
    build(&folder, shown, &arguments.map(str::to_owned), options).await
}

pub(super) async fn build(
    folder: &Path,
    shown: &str,
    arguments: &[String],
    options: &Options,
) -> Result<Bytes> {
    let writes = |word: &&String| word.starts_with("-o") || word.split('=').next() == Some("--output");
    if let Some(option) = arguments.iter().find(writes) {
        return Err(ManifestsError::Redirected(option.clone()).into());
    }
    require(&options.environment, Capability::Transformers, &format!("kustomize to build {shown}"))?;
    for (name, verb) in BUILDERS {
        let mut command = program::command(name, &options.environment);
        // Paths among the arguments then mean the same wherever bowline is run.
        command.arg(verb).arg(folder).args(arguments).current_dir(folder);
        match program::run(&mut command, b"", TIMEOUT, &options.limits).await {
            Err(ProgramError::NotFound(_)) => {}
            Err(error) => return Err(error.into()),
            Ok(output) if output.status.success() => return Ok(output.stdout.into()),
            Ok(output) => return Err(output.failure(format!("`{name} {verb}` cannot build {shown}"))),
        }
    }
    Err(ManifestsError::NoBuilder(shown.to_owned()).into())
}
