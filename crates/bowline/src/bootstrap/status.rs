//! How Flux and kro are doing, as measured in the cluster.

use bowline_kube::json::{annotation, condition_at};
use serde::Serialize;
use serde_json::Value;

use super::nodes::{FLUX_NODE, KRO_NODE};
use super::survey::Controllers;
use super::{Bootstrap, FluxInstallation};
use crate::Result;
use crate::stack::{Revision, Stack};

/// It serialises as `bowline bootstrap --status --output json`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// That of whichever is doing worse. Flux does not count for a bootstrap of kro alone.
    pub phase: Phase,
    /// Which of the two are healthy.
    pub components: Components,
    /// Why the phase is not `Ready`.
    pub problems: Vec<String>,
}

/// Each is true if the CRDs are served and every controller is rolled out and available.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Components {
    /// Flux, whoever installed it.
    pub flux_system: bool,
    /// kro, whoever installed it.
    pub kro_system: bool,
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub enum Phase {
    /// Healthy.
    Ready,
    /// Not installed.
    Pending,
    /// The first rollout is under way.
    Installing,
    /// A later one is.
    Upgrading,
    /// The last bootstrap failed, or a controller is unhealthy and no rollout is under way.
    Failed,
}

impl Bootstrap {
    /// Reads the controllers and the records of earlier runs. It needs no download.
    pub async fn status(&self) -> Result<Status> {
        let survey = self.survey().await?;
        let installed = self.installed(&survey)?;
        let mut measured =
            vec![measure(&survey.kro, &installed, survey.record.is_some().then_some(KRO_NODE)).await?];
        if survey.choices.flux != FluxInstallation::None {
            let node = (survey.choices.flux == FluxInstallation::Managed).then_some(FLUX_NODE);
            measured.insert(0, measure(&survey.flux, &installed, node).await?);
        }
        Ok(Status {
            phase: measured.iter().map(|(phase, _)| *phase).max().unwrap_or(Phase::Pending),
            components: Components {
                flux_system: survey.flux.problems().is_empty(),
                kro_system: survey.kro.problems().is_empty(),
            },
            problems: measured.into_iter().flat_map(|(_, problems)| problems).collect(),
        })
    }
}

async fn measure(
    controllers: &Controllers,
    stack: &Stack,
    node: Option<&str>,
) -> Result<(Phase, Vec<String>)> {
    let history = match node.filter(|_| controllers.is_own || controllers.deployments.is_empty()) {
        Some(node) => stack.history(node).await?,
        None => Vec::new(),
    };
    let mut problems = controllers.problems();
    let deployments: Vec<&Value> = controllers.deployments.iter().map(|it| &it.state).collect();
    let phase = phase(problems.is_empty(), &deployments, &history);
    if let Some(Revision { revision, status, description, .. }) =
        history.last().filter(|it| it.status != "deployed")
    {
        problems.push(format!("revision {revision} of {} is {status}: {description}", controllers.name));
    }
    Ok((phase, problems))
}

fn phase(is_healthy: bool, deployments: &[&Value], history: &[Revision]) -> Phase {
    let rolling = |is_first| if is_first { Phase::Installing } else { Phase::Upgrading };
    let is_rolling = |deployment: &&&Value| {
        deployment["status"]["observedGeneration"] != deployment["metadata"]["generation"]
            || condition_at(deployment, "Progressing", "True")
                .is_some_and(|it| it["reason"] != "NewReplicaSetAvailable")
    };
    match history.last().map(|latest| latest.status.as_str()) {
        Some("failed") => Phase::Failed,
        Some(status) if status.starts_with("pending") => {
            rolling(history.iter().all(|it| it.status != "deployed"))
        }
        _ if is_healthy => Phase::Ready,
        None if deployments.is_empty() => Phase::Pending,
        _ => deployments.iter().find(is_rolling).map_or(Phase::Failed, |deployment| {
            rolling(annotation(deployment, "deployment.kubernetes.io/revision").is_none_or(|it| it == "1"))
        }),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_phase_can_be_reached() {
        let deployment = |revision: &str, reason: &str| {
            json!({
                "metadata": {"annotations": {"deployment.kubernetes.io/revision": revision}},
                "status": {"conditions": [{"type": "Progressing", "status": "True", "reason": reason}]},
            })
        };
        let done = deployment("1", "NewReplicaSetAvailable");
        let [first, later] = ["1", "2"].map(|revision| deployment(revision, "ReplicaSetUpdated"));
        let cases: [(bool, &[&Value], &[&str], Phase); 9] = [
            (false, &[], &[], Phase::Pending),
            (false, &[], &["pending"], Phase::Installing),
            (false, &[&first], &[], Phase::Installing),
            (true, &[&done], &["deployed"], Phase::Ready),
            (true, &[&done], &["deployed", "pending-upgrade"], Phase::Upgrading),
            (false, &[&done, &later], &[], Phase::Upgrading),
            (true, &[&done], &["deployed", "failed"], Phase::Failed),
            (false, &[&done], &["deployed"], Phase::Failed),
            (false, &[], &["deployed"], Phase::Failed),
        ];
        for (is_healthy, deployments, statuses, expected) in cases {
            let revision = |status: &&str| {
                let mut revision = Revision::default();
                revision.status = (*status).to_owned();
                revision
            };
            let history: Vec<Revision> = statuses.iter().map(revision).collect();
            assert_eq!(phase(is_healthy, deployments, &history), expected, "{statuses:?} {deployments:?}");
        }
    }
}
