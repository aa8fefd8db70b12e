//! Which versions of its missing dependencies a chart is to get, and the logins in their addresses.

use std::cmp::Reverse;

use bowline_chart::{Chart, Dependency, Lock};
use bowline_core::{Diagnostic, Digest, ErrorCode, Limits, Location, text};
use bowline_template::yaml;
use serde::{Deserialize, Serialize};

use crate::folder::Site;
use crate::http::redact;
use crate::locate::Locator;
use crate::task::Result;

const LISTING_FILES: [&str; 4] = ["Chart.yaml", "Chart.lock", "requirements.yaml", "requirements.lock"];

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

/// A file of a chart without the credentials in the addresses of its dependencies. `None` if it has none.
///
/// A chart that is packed with its dependencies has no use for them. An address that the file spells with escapes stays.
pub fn without_dependency_logins(name: &str, bytes: &[u8]) -> Option<Vec<u8>> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Listing {
        dependencies: Vec<Dependency>,
    }
    if !LISTING_FILES.contains(&name.rsplit('/').next()?) {
        return None;
    }
    let text = text::decode(bytes).ok()?;
    let listing: Listing = yaml::deserialize(bytes, &Limits::default()).unwrap_or_default();
    let listed = listing.dependencies.iter().map(|dependency| dependency.repository.as_str());
    // Such as those in comments.
    let others = text.split(|c: char| c.is_whitespace() || "\"'[]{}".contains(c));
    let others = others.filter_map(|word| word.find("http").or(word.find("oci")).map(|at| &word[at..]));
    let others = others.map(|word| word.trim_end_matches(',')).filter(|word| has_password(word));
    let has_credentials = |address: &&str| {
        address.contains(['@', '?']) && !address.contains("ssh://") && redact(address) != *address
    };
    let mut addresses: Vec<&str> = listed.chain(others).filter(has_credentials).collect();
    if addresses.is_empty() {
        return None;
    }
    // One may be the start of another.
    addresses.sort_by_key(|address| Reverse(address.len()));
    let cleaned =
        addresses.iter().fold(text.to_string(), |text, address| text.replace(address, &redact(address)));
    Some(cleaned.into_bytes())
}

fn has_password(address: &str) -> bool {
    url::Url::parse(address).is_ok_and(|url| url.password().is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_credentials_leave_a_list_of_dependencies() {
        let clean = |address: &str| {
            let text = format!("dependencies: [{{name: a, repository: '{address}'}}]");
            without_dependency_logins("a/Chart.lock", text.as_bytes())
                .map(|it| String::from_utf8(it).unwrap())
        };
        for address in
            ["https://u:HUSH@a/b", "https://HUSH@a/b", "oci://u:HU/SH@a/b", "https://a/b?token=HUSH"]
        {
            assert!(clean(address).unwrap().ends_with("://a/b'}]"), "{address}");
        }
        for address in ["https://a", "@shop", "file://../a@b", "git+ssh://git@a/b", "oci://a/b@sha256:0"] {
            assert_eq!(clean(address), None);
        }
        assert_eq!(without_dependency_logins("Chart.yaml", b"#https://u:HUSH@a/b").unwrap(), b"#https://a/b");
        assert_eq!(without_dependency_logins("values.yaml", b"a: https://u:HUSH@a/b"), None);
    }
}
