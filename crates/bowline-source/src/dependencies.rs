//! Which versions of its missing dependencies a chart is to get.

use bowline_chart::{Chart, Dependency, Lock};
use bowline_core::{Diagnostic, Digest, ErrorCode, Location};
use serde::Serialize;

use crate::folder::Site;
use crate::locate::Locator;
use crate::task::Result;

/// Says whether a subchart can stand for a dependency.
pub(crate) type Provides = fn(&Chart, &Dependency) -> bool;

pub(crate) fn has_name(subchart: &Chart, dependency: &Dependency) -> bool {
    subchart.metadata().name == dependency.name
}

fn is_absent(chart: &Chart, dependency: &Dependency, provides: Provides) -> bool {
    !chart.subcharts().iter().any(|subchart| provides(subchart, dependency))
}

pub(crate) fn any_missing(chart: &Chart, provides: Provides) -> bool {
    chart.metadata().dependencies.iter().any(|dependency| is_absent(chart, dependency, provides))
}

/// The dependencies that are not under `charts/`, with aliases expanded and the versions of `Chart.lock`.
pub(crate) async fn missing(
    chart: &Chart,
    site: &Site,
    locator: &Locator,
    provides: Provides,
) -> Result<Vec<Dependency>> {
    let declared = &chart.metadata().dependencies;
    let chosen = match chart.lock() {
        Some(lock) if !is_current(chart, lock) => return Err(stale(site)),
        Some(lock) => &lock.dependencies,
        None => declared,
    };
    let mut wanted = Vec::new();
    for (declared, chosen) in
        declared.iter().zip(chosen).filter(|(declared, _)| is_absent(chart, declared, provides))
    {
        let repository = match alias_of(declared) {
            None => chosen.repository.clone(),
            Some(alias) => match locator.url_of(alias).await {
                Ok(url) => url,
                // The lock says what the alias meant where it was written.
                Err(_) if chart.lock().is_some() => chosen.repository.clone(),
                Err(error) => return Err(error.or_location(&Location::file(site.name_of("Chart.yaml")))),
            },
        };
        wanted.push(Dependency { repository, ..chosen.clone() });
    }
    Ok(wanted)
}

fn alias_of(dependency: &Dependency) -> Option<&str> {
    dependency.repository.strip_prefix('@').or_else(|| dependency.repository.strip_prefix("alias:"))
}

fn is_current(chart: &Chart, lock: &Lock) -> bool {
    #[derive(Serialize)]
    struct Helm2<'a> {
        dependencies: &'a [Dependency],
    }
    let metadata = chart.metadata();
    // Helm hashes aliases as the URLs that it then writes into the lock.
    let mut expanded = metadata.dependencies.clone();
    for (declared, locked) in expanded.iter_mut().zip(&lock.dependencies) {
        if alias_of(declared).is_some() {
            declared.repository.clone_from(&locked.repository);
        }
    }
    lock.digest == hash(&[&expanded, &lock.dependencies])
        || (metadata.api_version == "v1"
            && lock.digest == hash(&Helm2 { dependencies: &metadata.dependencies }))
}

/// The digest of the JSON that Go would write.
fn hash(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("dependencies serialise");
    Digest::of(json.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026")).to_string()
}

fn stale(site: &Site) -> Diagnostic {
    let file = if site.path.join("Chart.lock").exists() { "Chart.lock" } else { "requirements.lock" };
    Diagnostic::coded(
        ErrorCode::ChartDependencies,
        format!("{file} is out of date: the dependencies have changed since it was written"),
    )
    .with_location(Location::file(site.name_of(file)))
    .with_hint(format!("delete {file} and pin versions with `bowline lock`, or have Helm write it anew"))
}
