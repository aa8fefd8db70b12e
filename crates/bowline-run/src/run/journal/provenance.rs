//! Who started a run, where, and from which commit.

use std::path::Path;

use bowline_journal::Provenance;
use bowline_source::confinement::Confinement;
use bowline_source::{Environment, head, redact};

use crate::context::machine::{host, user};

const CI_URLS: [&str; 4] = ["GITHUB_RUN_URL", "CI_PIPELINE_URL", "BUILDKITE_BUILD_URL", "CIRCLE_BUILD_URL"];

pub(crate) async fn gather(root: &Path, environment: &Environment) -> Provenance {
    let variable = |name: &str| environment.text(name).filter(|text| !text.is_empty()).map(str::to_owned);
    let on_github = || {
        let [server, repository, run] =
            ["GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID"].map(variable);
        Some(format!("{}/{}/actions/runs/{}", server?.trim_end_matches('/'), repository?, run?))
    };
    let head = head(root, environment).await;
    Provenance {
        created_by: user(environment),
        host: host(environment),
        pid: std::process::id(),
        ci_run_url: on_github().or_else(|| CI_URLS.into_iter().find_map(variable)).map(|url| redact(&url)),
        git_commit: head.as_ref().map(|head| head.commit.clone()),
        git_dirty: head.as_ref().map(|head| head.is_dirty),
        git_author: head.map(|head| head.author),
        bowline_version: env!("CARGO_PKG_VERSION").to_owned(),
        requested_by: Confinement::of(environment).map(|confinement| confinement.requested_by),
    }
}
