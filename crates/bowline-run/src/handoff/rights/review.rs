//! Asking a cluster which of the needed rights its controllers lack.

use std::collections::{BTreeMap, BTreeSet};

use bowline_kube::json::text;
use bowline_kube::{ApiError, Cluster, Collection, Resource, kro};
use bowline_stack::Node;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::{Rights, Subject};
use crate::cluster::labels::MANAGER;
use crate::handoff::Gap;
use crate::handoff::content::Content;
use crate::handoff::destination::{Destination, HELM_CONTROLLER, KUSTOMIZE_CONTROLLER};

const FLUX_LABELS: &str = "app.kubernetes.io/part-of=flux";
const KRO: &str = "kro";
const REVIEWS_AT_ONCE: usize = 16;

/// A gap for each node and controller. A controller that is not installed is not asked about.
pub(in crate::handoff) async fn missing(
    destination: &Destination<'_>,
    nodes: &[(&Node, Content)],
) -> Vec<Gap> {
    let Some(cluster) = destination.cluster() else { return Vec::new() };
    review(cluster, nodes).await.unwrap_or_else(|error| {
        let message = format!("the controllers' rights are not checked: {error}");
        vec![Gap::passing(
            None,
            message,
            "that takes the rights to list Deployments and to create SubjectAccessReviews",
        )]
    })
}

async fn review(cluster: &Cluster, nodes: &[(&Node, Content)]) -> Result<Vec<Gap>, ApiError> {
    let mut gaps = Vec::new();
    for (controller, mut account) in accounts(cluster).await? {
        let everything = Subject::Resource { group: "*".to_owned(), resource: "*".to_owned(), name: None };
        if account.may(&everything, "*", None).await? {
            continue;
        }
        for (node, content) in nodes {
            let [of_flux, of_kro] = &content.findings.rights;
            let applier = if node.release().is_some() { HELM_CONTROLLER } else { KUSTOMIZE_CONTROLLER };
            let lacking = match controller {
                KRO => account.lacks(of_kro, &node.namespace).await?,
                _ if controller == applier => account.lacks(of_flux, &node.namespace).await?,
                _ => continue,
            };
            if !lacking.is_empty() {
                let message = format!("{controller} lacks rights that it needs: {}", lacking.join("; "));
                let hint = "grant them before Flux gets the files, as `bowline bootstrap --rbac scoped --for-stack` does";
                gaps.push(Gap::passing(Some(node), message, hint));
            }
        }
    }
    Ok(gaps)
}

/// The service account of each controller that is installed.
async fn accounts(cluster: &Cluster) -> Result<Vec<(&'static str, Account<'_>)>, ApiError> {
    let deployments = Resource::namespaced("apps/v1", "Deployment", "deployments");
    let mut accounts = Vec::new();
    for (controller, labels) in
        [(HELM_CONTROLLER, FLUX_LABELS), (KUSTOMIZE_CONTROLLER, FLUX_LABELS), (KRO, kro::CONTROLLER_LABELS)]
    {
        let listing = cluster.client().list(&Collection::new(&deployments, None).with_labels(labels)).await?;
        let Some(found) = listing.items.iter().find(|it| controller == KRO || it.name() == controller) else {
            continue;
        };
        let name = text(&found.json()["spec"]["template"]["spec"]["serviceAccountName"]).to_owned();
        let namespace = found.namespace().unwrap_or_default().to_owned();
        accounts.push((controller, Account { cluster, namespace, name, held: BTreeSet::new() }));
    }
    Ok(accounts)
}

struct Account<'a> {
    cluster: &'a Cluster,
    namespace: String,
    name: String,
    /// The rights that it is known to have in all namespaces.
    held: BTreeSet<(Subject, String)>,
}

impl Account<'_> {
    /// The rights that it has neither everywhere nor in the namespace, in words.
    async fn lacks(&mut self, rights: &Rights, namespace: &str) -> Result<Vec<String>, ApiError> {
        let wanted = rights
            .0
            .iter()
            .flat_map(|(subject, verbs)| verbs.iter().map(|verb| (subject.clone(), verb.clone())));
        let ask = async |right: (Subject, String)| {
            let everywhere = self.may(&right.0, &right.1, None).await?;
            let here = everywhere || self.may(&right.0, &right.1, Some(namespace)).await?;
            Ok::<_, ApiError>((right, everywhere, here))
        };
        let questions: Vec<_> = wanted.filter(|right| !self.held.contains(right)).map(ask).collect();
        let answers: Vec<_> = stream::iter(questions).buffered(REVIEWS_AT_ONCE).try_collect().await?;
        let mut lacking = BTreeMap::<Subject, Vec<String>>::new();
        for (right, everywhere, here) in answers {
            if everywhere {
                self.held.insert(right);
            } else if !here {
                lacking.entry(right.0).or_default().push(right.1);
            }
        }
        Ok(lacking.iter().map(|(subject, verbs)| format!("{} {subject}", verbs.join(", "))).collect())
    }

    async fn may(&self, subject: &Subject, verb: &str, within: Option<&str>) -> Result<bool, ApiError> {
        let Self { namespace, name, .. } = self;
        let mut spec = json!({
            "user": format!("system:serviceaccount:{namespace}:{name}"),
            "groups": ["system:authenticated", "system:serviceaccounts", format!("system:serviceaccounts:{namespace}")],
        });
        match subject {
            Subject::Url(path) => spec["nonResourceAttributes"] = json!({"path": path, "verb": verb}),
            Subject::Resource { group, resource, name } => {
                let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
                spec["resourceAttributes"] = json!({
                    "group": group, "resource": resource, "subresource": subresource,
                    "name": name, "namespace": within, "verb": verb,
                });
            }
        }
        let reviews = Resource::cluster_scoped(
            "authorization.k8s.io/v1",
            "SubjectAccessReview",
            "subjectaccessreviews",
        );
        let answer =
            self.cluster.client().create(&reviews, &json!({"metadata": {}, "spec": spec}), MANAGER).await?;
        Ok(answer["status"]["allowed"] == true)
    }
}
