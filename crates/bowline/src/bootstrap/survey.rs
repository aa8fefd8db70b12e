//! What a cluster has of Flux and kro, whoever installed it.

use bowline_core::Diagnostic;
use bowline_kube::change::Owner;
use bowline_kube::json::{annotation, text};
use bowline_kube::object::Live;
use bowline_kube::{
    ApiError, Client, Cluster, Collection, Goal, Reach, Readiness, Resource, kinds, kro, readiness,
};
use serde_json::{Value, json};

use super::flux::CONTROLLERS;
use super::nodes::{FLUX_NODE, KRO_NODE};
use super::rbac::{API_VERSION, KRO_ROLE};
use super::{Bootstrap, FluxInstallation, Rbac};

const RBAC_MARK: &str = "bowline.dev/rbac";
const FLUX_MARK: &str = "bowline.dev/flux-installation";

pub(super) struct Survey {
    pub cluster: Cluster,
    pub flux: Controllers,
    pub kro: Controllers,
    /// The ClusterRole that every bootstrap makes for kro, with its choices as annotations.
    pub record: Option<Value>,
    pub choices: Choices,
}

/// The options, with those that were left out as the cluster has them.
pub(super) struct Choices {
    pub namespace: String,
    pub kro_namespace: String,
    pub rbac: Rbac,
    pub flux: FluxInstallation,
}

pub(super) struct Controllers {
    pub name: &'static str,
    pub deployments: Vec<Live>,
    /// Whether a bootstrap installed them.
    pub is_own: bool,
    /// The parts that the cluster lacks.
    missing: Vec<String>,
}

impl Choices {
    pub fn as_annotations(&self) -> Value {
        json!({RBAC_MARK: self.rbac.to_string(), FLUX_MARK: self.flux})
    }
}

impl Controllers {
    pub fn namespace(&self) -> Option<&str> {
        self.deployments.first()?.reference.namespace.as_deref()
    }

    /// Why they are not healthy. Empty if they are.
    pub fn problems(&self) -> Vec<String> {
        if self.deployments.is_empty() {
            return vec![format!("{} is not installed", self.name)];
        }
        let unready = self.deployments.iter().filter_map(|Live { reference, state, .. }| {
            match readiness(reference, state, Goal::Running) {
                Readiness::Ready if state["spec"]["replicas"] == 0 => {
                    Some(format!("{reference} is scaled to zero"))
                }
                Readiness::Ready => None,
                Readiness::Waiting(reason) | Readiness::Failed(reason) => {
                    Some(format!("{reference}: {reason}"))
                }
            }
        });
        self.missing.iter().map(|part| format!("{} lacks {part}", self.name)).chain(unready).collect()
    }
}

impl Bootstrap {
    /// A refusal to read is an error, and never taken for absence.
    pub(super) async fn survey(&self) -> Result<Survey, Diagnostic> {
        let environment = bowline_source::Environment::from_process();
        bowline_run::variables::refuse_torque_variables(&environment)?;
        let target = bowline_run::variables::with_helm_variables(self.target.clone(), &environment)?;
        let cluster = Cluster::connect(
            Client::new(&target, None).await?.with_trace(Default::default()),
            Reach::Cluster,
        )
        .await?;
        let deployments = Resource::namespaced("apps/v1", "Deployment", "deployments");
        let (flux, kro, record) = futures::try_join!(
            list(&cluster, &deployments, "app.kubernetes.io/part-of=flux"),
            list(&cluster, &deployments, kro::CONTROLLER_LABELS),
            cluster_role(&cluster, KRO_ROLE),
        )?;
        let catalog = cluster.catalog();
        let unserved = |group: &str, kind: &str| {
            catalog.find_successor(&format!("{group}/"), kind).is_none().then(|| format!("the CRD of {kind}"))
        };
        let absent = CONTROLLERS.iter().filter(|name| flux.iter().all(|it| it.reference.name != **name));
        let missing =
            absent.map(|name| format!("its {name}")).chain(unserved("helm.toolkit.fluxcd.io", "HelmRelease"));
        let is_owned = |it: &Live, owner: fn(&str, &str) -> Owner, name| {
            owner(it.reference.namespace.as_deref().unwrap_or_default(), name).owns(&it.state)
        };
        let flux = Controllers {
            name: "Flux",
            is_own: flux.iter().any(|it| is_owned(it, Owner::inventory, FLUX_NODE)),
            missing: missing.collect(),
            deployments: flux,
        };
        let kro = Controllers {
            name: "kro",
            is_own: record.is_some() && kro.iter().any(|it| is_owned(it, Owner::release, KRO_NODE)),
            missing: Vec::from_iter(unserved("kro.run", &kro::definitions().kind)),
            deployments: kro,
        };
        let recorded = |mark| annotation(record.as_ref()?, mark);
        let chosen = |asked: &Option<String>, found: Option<&str>, default: &str| {
            asked.as_deref().or(found).unwrap_or(default).to_owned()
        };
        let kro_home = kro.namespace().or(recorded("bowline.dev/node-namespace"));
        let last_installation = || serde_json::from_value(recorded(FLUX_MARK)?.into()).ok();
        let choices = Choices {
            namespace: chosen(&self.flux_namespace, flux.namespace(), "flux-system"),
            kro_namespace: chosen(&self.kro_namespace, kro_home, "kro-system"),
            rbac: self.rbac.clone().or(recorded(RBAC_MARK).map(Rbac::from)).unwrap_or_default(),
            flux: self.flux_installation.or_else(last_installation).unwrap_or_default(),
        };
        Ok(Survey { cluster, flux, kro, record, choices })
    }
}

impl Survey {
    pub async fn has_role(&self, name: &str) -> Result<bool, ApiError> {
        Ok(cluster_role(&self.cluster, name).await?.is_some())
    }

    pub async fn bindings(&self) -> Result<Vec<Live>, ApiError> {
        let bindings = Resource::cluster_scoped(API_VERSION, "ClusterRoleBinding", "clusterrolebindings");
        list(&self.cluster, &bindings, "").await
    }

    pub async fn roles(&self, labels: &str) -> Result<Vec<Live>, ApiError> {
        list(&self.cluster, &cluster_roles(), labels).await
    }

    pub fn flux_owner(&self) -> Owner {
        Owner::inventory(&self.choices.namespace, FLUX_NODE)
    }

    /// Whether Flux's namespace exists and is someone else's.
    pub async fn has_foreign_namespace(&self) -> Result<bool, ApiError> {
        let found = self.cluster.client().get(&kinds::namespaces(), None, &self.choices.namespace).await?;
        Ok(found.is_some_and(|namespace| !self.flux_owner().owns(&namespace)))
    }

    /// The names of kro's definitions.
    pub async fn definitions(&self) -> Result<Vec<String>, ApiError> {
        let resource = kro::definitions();
        if self.cluster.catalog().find(&resource.api_version, &resource.kind).is_none() {
            return Ok(Vec::new());
        }
        let all = list(&self.cluster, &resource, "").await?;
        Ok(all.iter().map(|it| text(&it.state["metadata"]["name"]).to_owned()).collect())
    }
}

async fn cluster_role(cluster: &Cluster, name: &str) -> Result<Option<Value>, ApiError> {
    cluster.client().get(&cluster_roles(), None, name).await
}

fn cluster_roles() -> Resource {
    Resource::cluster_scoped(API_VERSION, "ClusterRole", "clusterroles")
}

async fn list(cluster: &Cluster, resource: &Resource, labels: &str) -> Result<Vec<Live>, ApiError> {
    let listing = cluster.client().list(&Collection::new(resource, None).with_labels(labels)).await?;
    Ok(listing.items.iter().map(|item| Live::listed(resource, item)).collect())
}
