//! A copy of a chart among the files, in a form that reaches Flux whole.

use bowline_chart::{Chart, Ignore};
use bowline_core::{Diagnostic, ErrorCode};
use bowline_seal::Archive;
use bowline_source::{fetched_by_flux, missing_from_artifact, without_dependency_logins};

use super::layout::Layout;
use super::names::Names;

type Files = Vec<(String, Vec<u8>)>;

impl Layout<'_> {
    /// Gives its path among the cluster's files: a folder, or an archive if Flux would make another chart of that.
    pub(super) async fn copy(&mut self, chart: &Chart) -> Result<String, Diagnostic> {
        if let Some(path) = self.copies.get(&chart.digest()) {
            return Ok(path.clone());
        }
        let name = self.copy_names.claim(&chart.metadata().name);
        let (folder, mut files) = (format!("charts/{name}"), Files::new());
        collect(chart, "", &mut files);
        let paths = Vec::from_iter(
            files.iter().map(|(file, _)| self.destination.in_repository(&format!("{folder}/{file}"))),
        );
        let checkout = self.destination.options.checkout.as_deref();
        let is_whole = missing_from_artifact(checkout, &paths, &self.context.environment).await.is_empty();
        let path = if is_whole && fetched_by_flux(chart).is_empty() && !ignores_any(&files) {
            files.into_iter().for_each(|(file, bytes)| self.file(&format!("{folder}/{file}"), bytes));
            folder
        } else {
            self.pack(&name, files)?
        };
        self.copies.insert(chart.digest(), path.clone());
        Ok(path)
    }

    fn pack(&mut self, name: &str, files: Files) -> Result<String, Diagnostic> {
        let (path, mut archive) = (format!("charts/{name}.tgz"), Archive::default());
        for (file, bytes) in files {
            archive.insert(format!("{name}/{file}"), bytes.clone())?;
            self.handoff.packed.insert(format!("{}{path}/{file}", self.destination.folder), bytes);
        }
        let failure =
            |error| Diagnostic::coded(ErrorCode::System, format!("cannot pack {path}")).with_cause(error);
        self.file(&path, archive.pack().map_err(failure)?);
        Ok(path)
    }
}

fn collect(chart: &Chart, prefix: &str, files: &mut Files) {
    for (name, bytes) in chart.own_files() {
        files.push((
            format!("{prefix}{name}"),
            without_dependency_logins(name, bytes).unwrap_or_else(|| bytes.to_vec()),
        ));
    }
    let mut names = Names::default();
    for subchart in chart.subcharts() {
        collect(subchart, &format!("{prefix}charts/{}/", names.claim(&subchart.metadata().name)), files);
    }
}

/// Whether the chart's `.helmignore` would leave out one of the files, as it may those of its dependencies.
fn ignores_any(files: &Files) -> bool {
    let rules = files.iter().find(|(name, _)| name == Ignore::FILE_NAME);
    let Ok(ignore) = rules.map_or(Ok(Ignore::default()), |(name, bytes)| Ignore::parse(bytes, name)) else {
        return true;
    };
    files.iter().any(|(name, _)| {
        ignore.ignores(name, false)
            || name.match_indices('/').any(|(end, _)| ignore.ignores(&name[..end], true))
    })
}
