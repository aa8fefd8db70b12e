//! Whether admission may change the objects of a kind on their way into the cluster.

use futures::future::join_all;
use serde_json::Value;

use crate::client::Client;
use crate::discovery::Catalog;
use crate::json::items;
use crate::resource::{Collection, Resource};

const API_VERSION: &str = "admissionregistration.k8s.io/v1";

/// The rules of a cluster's mutating webhooks and policies, as far as the credentials may list them.
pub(crate) struct Mutators {
    rules: Vec<Value>,
}

impl Mutators {
    pub(crate) async fn read(client: &Client, catalog: &Catalog) -> Self {
        let kinds = ["MutatingWebhookConfiguration", "MutatingAdmissionPolicy"];
        let resources = kinds.into_iter().filter_map(|kind| catalog.find_successor(API_VERSION, kind));
        let collections: Vec<_> = resources.map(|resource| Collection::new(resource, None)).collect();
        let listings = join_all(collections.iter().map(|it| client.list(it)).collect::<Vec<_>>()).await;
        let mut rules = Vec::new();
        for mutator in listings.iter().flatten().flat_map(|listing| &listing.items) {
            let mutator = mutator.json();
            rules.extend(items(&mutator["webhooks"]).iter().flat_map(|hook| items(&hook["rules"])).cloned());
            rules.extend_from_slice(items(&mutator["spec"]["matchConstraints"]["resourceRules"]));
        }
        Self { rules }
    }

    /// Whether a rule names the kind. Built-in admission changes Pods in every cluster.
    pub(crate) fn cover(&self, resource: &Resource) -> bool {
        let names =
            |list: &Value, name: &str| items(list).iter().any(|it| it == name || it == "*" || it == "*/*");
        (resource.group().is_empty() && resource.kind == "Pod")
            || self.rules.iter().any(|rule| {
                names(&rule["apiGroups"], resource.group()) && names(&rule["resources"], &resource.plural)
            })
    }
}
