//! The requests that carry out the node's decisions.

use std::time::Duration;

use bowline_core::Diagnostic;
use bowline_kube::{ApiError, Client, Collection, Patch, Resource, Snapshot};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::consumers::Consumers;
use super::follow::{Duty, Revisit};
use super::rules::pod::Action;
use super::rules::{claim, namespace, pod, service};
use super::{MANAGER, NAME};
use crate::kinds;

pub struct Pods {
    pub consumers: Consumers,
}

impl Duty for Pods {
    fn collection(&self) -> Collection {
        Collection::new(&kinds::pods(), None)
    }

    async fn tend(&self, client: &Client, object: &Snapshot, age: Duration) -> Result<Revisit, Diagnostic> {
        let (namespace, name, uid) = (object.namespace(), object.name(), object.uid());
        let decision = {
            let pod = object.json();
            self.consumers.add(object, claim::used_by(&pod));
            pod::decide(&pod, age, Timestamp::now())
        };
        match decision.action {
            None => {}
            Some(Action::Bind) => {
                let binding = json!({
                    "apiVersion": "v1",
                    "kind": "Binding",
                    "metadata": {"namespace": namespace, "name": name, "uid": uid},
                    "target": {"kind": "Node", "name": NAME},
                });
                client.create_subresource(&kinds::pods(), "binding", &binding).await?;
            }
            Some(Action::Report { status, events }) => {
                write_status(client, &kinds::pods(), object, status).await?;
                for event in events {
                    client.create(&kinds::events(), &event, MANAGER).await?;
                }
            }
            Some(Action::Remove) => {
                let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
                client.delete_with(&kinds::pods(), namespace, name, options).await?;
            }
        }
        Ok(decision.revisit)
    }

    fn forget(&self, pod: &Snapshot) {
        self.consumers.remove(pod, claim::used_by(&pod.json()));
    }
}

pub struct Claims {
    pub consumers: Consumers,
}

impl Duty for Claims {
    fn collection(&self) -> Collection {
        Collection::new(&kinds::claims(), None)
    }

    async fn tend(&self, client: &Client, object: &Snapshot, _: Duration) -> Result<Revisit, Diagnostic> {
        let claim = object.json();
        // Read now, not from a watch that may lag: a chart often brings a class and its claims together.
        let class = match claim::class_to_consult(&claim) {
            Some(class) => client.get(&kinds::storage_classes(), None, class).await?,
            None => None,
        };
        match claim::decide(&claim, class.as_ref(), || self.consumers.exist_for(object)) {
            None => {}
            Some(claim::Action::AwaitConsumer) => {
                // The limit lets the task notice if the claim goes first.
                let _ = timeout(Duration::from_secs(60), self.consumers.first_for(object)).await;
                return Ok(Some(Duration::ZERO));
            }
            Some(claim::Action::Assign { volume }) => {
                let patch = conditional(object, "spec", json!({"volumeName": volume}));
                // Under bowline's own name, the next apply of the claim would take the field for its own, and drop it.
                let reference = kinds::claims().reference(object.namespace(), object.name());
                client.merge_as("kube-controller-manager", &kinds::claims(), &reference, &patch).await?;
            }
            Some(claim::Action::Report { status }) => {
                write_status(client, &kinds::claims(), object, status).await?
            }
        }
        Ok(None)
    }
}

pub struct LoadBalancers;

impl Duty for LoadBalancers {
    fn collection(&self) -> Collection {
        Collection::new(&kinds::services(), None).with_field("spec.type", "LoadBalancer")
    }

    async fn tend(&self, client: &Client, object: &Snapshot, _: Duration) -> Result<Revisit, Diagnostic> {
        if let Some(status) = service::missing_status(&object.json()) {
            write_status(client, &kinds::services(), object, status).await?;
        }
        Ok(None)
    }
}

pub struct Namespaces;

impl Duty for Namespaces {
    fn collection(&self) -> Collection {
        Collection::new(&kinds::namespaces(), None)
    }

    async fn tend(&self, client: &Client, object: &Snapshot, _: Duration) -> Result<Revisit, Diagnostic> {
        let Some(released) = namespace::released(object.json()) else {
            return Ok(None);
        };
        // While pods remain, the controller deletes nothing else and yet reports no content. The service
        // account's going shows that it has reached the rest; if anything there lingers, it says so during
        // the pause, and the write below then fails as stale.
        if client.get(&kinds::service_accounts(), Some(object.name()), "default").await?.is_some() {
            return Ok(Some(Duration::from_millis(500)));
        }
        sleep(Duration::from_secs(2)).await;
        client.replace_subresource(&kinds::namespaces(), "finalize", &released).await?;
        Ok(None)
    }
}

async fn write_status(
    client: &Client,
    kind: &Resource,
    object: &Snapshot,
    status: Value,
) -> Result<(), ApiError> {
    let patch = conditional(object, "status", status);
    client.patch_status(kind, object.namespace(), object.name(), Patch::Strategic(&patch)).await
}

/// A patch that the server refuses if the object has changed.
fn conditional(object: &Snapshot, field: &str, value: Value) -> Value {
    json!({"metadata": {"resourceVersion": object.resource_version()}, field: value})
}
