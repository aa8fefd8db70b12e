//! Which versions of its missing dependencies a chart is to get.

use bowline_chart::{Chart, Dependency, Lock};
use bowline_core::{Diagnostic, Digest, Location};
use serde::Serialize;

use crate::folder::Site;
use crate::locate::Locator;
use crate::task::Result;

/// The dependencies that are not under `charts/`, with aliases expanded and the versions of `Chart.lock`.
pub(crate) async fn missing(chart: &Chart, site: &Site, locator: &Locator) -> Result<Vec<Dependency>> {
    let is_missing = |name: &str| chart.missing_dependencies().any(|missing| missing.name == name);
    let mut declared = chart.metadata().dependencies.clone();
    for (at, dependency) in declared.iter_mut().enumerate() {
        let locked = chart
            .lock()
            .and_then(|lock| lock.dependencies.get(at))
            .filter(|locked| locked.name == dependency.name);
        dependency.repository = match (locator.expand(&dependency.repository).await, locked) {
            (Ok(url), _) => url,
            // The lock says what the alias meant where it was written; its digest vouches for that.
            (Err(_), Some(locked)) => locked.repository.clone(),
            (Err(_), None) if !is_missing(&dependency.name) => continue,
            (Err(error), None) => return Err(error.or_location(&Location::file(site.name_of("Chart.yaml")))),
        };
    }
    let mut wanted = match chart.lock() {
        Some(lock) if !is_current(chart, &declared, lock) => return Err(stale(site)),
        Some(lock) => lock.dependencies.clone(),
        None => declared,
    };
    wanted.retain(|dependency| is_missing(&dependency.name));
    Ok(wanted)
}

fn is_current(chart: &Chart, declared: &[Dependency], lock: &Lock) -> bool {
    #[derive(Serialize)]
    struct Helm2<'a> {
        dependencies: &'a [Dependency],
    }
    let metadata = chart.metadata();
    lock.digest == hash(&[declared, &lock.dependencies])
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
    Diagnostic::new(format!("{file} is out of date: the dependencies have changed since it was written"))
        .with_location(Location::file(site.name_of(file)))
        .with_hint(format!(
            "run `helm dependency update`, or delete {file} and pin versions with `bowline lock`"
        ))
}
