//! Whether the archives under a chart folder's `charts/` are those that `Chart.yaml` and `Chart.lock` ask for.
//!
//! They are usually ignored by git, so they outlive an upgrade or a removal that someone else has committed.

use bowline_chart::{Chart, Dependency};
use bowline_core::{Diagnostic, ErrorCode, Location};

use crate::version;

/// What becomes of an archive under a chart folder's `charts/` that does not fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StaleArchives {
    /// It is left out, and the dependency is fetched as if it were missing.
    #[default]
    Replace,
    /// It is used, as Helm uses it.
    Keep,
}

pub(crate) fn is_archive(subchart: &Chart) -> bool {
    subchart.entry().is_some_and(|entry| entry.ends_with(".tgz"))
}

/// Whether the subchart can stand for the dependency. A folder always can, since someone maintains it there.
pub(crate) fn provides(subchart: &Chart, dependency: &Dependency) -> bool {
    let found = subchart.metadata();
    // Helm passes over a range that it cannot read.
    let admits = || {
        dependency.version.is_empty() || version::admits(&dependency.version, &found.version).unwrap_or(true)
    };
    found.name == dependency.name && (!is_archive(subchart) || admits())
}

/// Why the subchart does not belong under the chart's `charts/`, if it does not.
pub(crate) fn misfit(chart: &Chart, subchart: &Chart) -> Option<String> {
    if !is_archive(subchart) {
        return None;
    }
    let name = &subchart.metadata().name;
    let declared = &chart.metadata().dependencies;
    if declared.iter().all(|dependency| dependency.name != *name) {
        // With no lock, Helm does not manage the folder, and the archive was put there on purpose.
        return chart.lock().map(|_| format!("Chart.yaml does not list `{name}`"));
    }
    let locked = chart.lock().map_or(&[][..], |lock| &lock.dependencies);
    [("Chart.yaml", &declared[..]), ("Chart.lock", locked)].into_iter().find_map(|(file, dependencies)| {
        let wanted: Vec<_> = dependencies.iter().filter(|dependency| dependency.name == *name).collect();
        let first = wanted.first()?;
        let fits = wanted.iter().any(|dependency| provides(subchart, dependency));
        (!fits).then(|| format!("{file} asks for {name} {}", first.version))
    })
}

/// A warning for each archive that does not fit, in the folder `shown` and in the folders of its subcharts.
pub(crate) fn warnings(chart: &Chart, shown: &str, policy: StaleArchives) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for subchart in chart.subcharts() {
        let path = format!("{shown}/charts/{}", subchart.entry().unwrap_or_default());
        if !is_archive(subchart) {
            found.extend(warnings(subchart, &path, policy));
        } else if let Some(reason) = misfit(chart, subchart) {
            let outcome = match policy {
                StaleArchives::Replace => "it is not used",
                StaleArchives::Keep => "it is rendered all the same, as by Helm",
            };
            let metadata = subchart.metadata();
            let message =
                format!("the archive holds {} {}, but {reason}; {outcome}", metadata.name, metadata.version);
            let hint = "delete it; bowline fetches the dependencies that are missing";
            found.push(
                Diagnostic::coded(ErrorCode::ChartDependencies, message)
                    .with_location(Location::file(path))
                    .with_hint(hint),
            );
        }
    }
    found
}

/// Whether the chart, or a folder under its `charts/`, has an archive that does not fit.
pub(crate) fn has_misfit(chart: &Chart) -> bool {
    let is_bad = |subchart: &Chart| {
        misfit(chart, subchart).is_some() || (!is_archive(subchart) && has_misfit(subchart))
    };
    chart.subcharts().iter().any(|subchart| is_bad(subchart))
}
