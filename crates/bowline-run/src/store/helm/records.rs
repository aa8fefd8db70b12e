//! Reading and writing single release records.

use bowline_core::Diagnostic;
use bowline_kube::json::label;
use bowline_kube::{ApiError, Client, Collection, Patch, Snapshot};
use futures::future::try_join_all;
use jiff::Timestamp;
use serde_json::Value;

use super::driver;
use super::history::{ReleaseHistory, StoredRelease};
use crate::cluster::labels::{HELM_MANAGER, StackLabels};
use crate::cluster::node_context::NodeContext;
use crate::cluster::releases::{self, StorageDriver};
use crate::store::history::Status;
use crate::store::overtaken;

/// Others, such as a backup tool, may annotate a record between two writes of it.
const MAX_STALE_WRITES: usize = 5;

/// The requests for the records of one release.
#[derive(Clone, Copy)]
pub(crate) struct HelmRecords<'a> {
    cx: &'a NodeContext<'a>,
    driver: StorageDriver,
}

impl<'a> HelmRecords<'a> {
    pub(crate) fn new(cx: &'a NodeContext<'a>) -> Self {
        Self { cx, driver: cx.connection.releases.driver() }
    }

    /// From the lists that all of the cluster's releases share.
    pub(crate) async fn listed(&self) -> Result<ReleaseHistory, Diagnostic> {
        let (node, connection) = (self.cx.node, &self.cx.connection);
        let mut listings = [&connection.releases].into_iter().chain(connection.removed_releases.get());
        let Some(listing) = listings.find(|listing| listing.covers(&node.name)) else {
            return self.read().await;
        };
        self.assemble(listing.find(&connection.cluster, &node.namespace, &node.name).await?).await
    }

    pub(crate) async fn read(&self) -> Result<ReleaseHistory, Diagnostic> {
        let node = self.cx.node;
        let found = releases::list(
            self.client(),
            self.driver,
            Some(&node.namespace),
            &format!(",name={}", node.name),
        )
        .await?;
        self.assemble(found.into_values().next().unwrap_or_default()).await
    }

    async fn assemble(&self, found: releases::Found) -> Result<ReleaseHistory, Diagnostic> {
        let (driver, limits) = (self.driver, self.cx.context.limits);
        let decode = move || {
            found.active.iter().map(|object| driver.unpack(&Snapshot::json(object), &limits)).collect()
        };
        let history = ReleaseHistory::new(self.cx.context.compute(decode).await?, found.superseded);
        for fields in history.active.iter().filter_map(|stored| stored.record.secret_fields()) {
            fields.conceal_names(&self.cx.context.events);
        }
        Ok(history)
    }

    pub(crate) async fn get(&self, revision: u32) -> Result<Option<StoredRelease>, Diagnostic> {
        let node = self.cx.node;
        let name = driver::object_name(&node.name, revision);
        let object = self.client().get(&self.driver.resource(), Some(&node.namespace), &name).await?;
        object.map(|object| self.driver.unpack(&object, &self.cx.context.limits)).transpose()
    }

    /// Creating the record is also what keeps out a concurrent Helm or bowline.
    pub(crate) async fn create(
        &self,
        stored: &mut StoredRelease,
        mut object: Value,
    ) -> Result<(), Diagnostic> {
        driver::note_progress(&mut object, stored);
        let created = match self.client().create(&self.driver.resource(), &object, HELM_MANAGER).await {
            Err(error) if error.is_already_exists() => {
                // It may be our own first try, whose reply was lost.
                let own = self.object_of(stored).await?.filter(|existing| existing["data"] == object["data"]);
                own.ok_or_else(|| overtaken_at(stored))?
            }
            created => created.map_err(|error| self.cx.explain_record_error(error))?,
        };
        stored.version = driver::version_of(&created);
        Ok(())
    }

    /// Fails if someone else has given the record another status. For the same reason a write that an interrupt
    /// broke off cannot land after this one.
    pub(crate) async fn update(
        &self,
        stored: &mut StoredRelease,
        status: Status,
        description: Option<String>,
    ) -> Result<(), Diagnostic> {
        let info = &mut stored.record.info;
        let expected = [std::mem::replace(&mut info.status, status), status].map(|status| status.to_string());
        if let Some(description) = description {
            info.description = description;
        }
        stored.labels.insert("modifiedAt".to_owned(), Timestamp::now().as_second().to_string());
        let cluster = if status == Status::Failed { self.cx.for_cleanup() } else { self.cx.cluster.clone() };
        let mut object = self.pack(stored).await?;
        for _ in 0..MAX_STALE_WRITES {
            object["metadata"]["resourceVersion"] = stored.version.clone().into();
            match cluster.client().replace(&self.driver.resource(), &object, HELM_MANAGER).await {
                Err(error) if error.is_stale() => {}
                Err(error) if error.is_not_found() => break,
                written => {
                    stored.version = driver::version_of(&written?);
                    return Ok(());
                }
            }
            let is_expected = |live: &Value| expected.iter().any(|own| label(live, "status") == Some(own));
            let Some(live) = self.object_of(stored).await?.filter(is_expected) else { break };
            stored.version = driver::version_of(&live);
        }
        Err(overtaken_at(stored))
    }

    async fn object_of(&self, stored: &StoredRelease) -> Result<Option<Value>, ApiError> {
        let node = self.cx.node;
        let name = driver::object_name(&node.name, stored.record.version);
        self.client().get(&self.driver.resource(), Some(&node.namespace), &name).await
    }

    /// Fails if the record is gone, or has another status than `stored`.
    pub(crate) async fn check(&self, stored: &StoredRelease) -> Result<(), Diagnostic> {
        let status = stored.record.info.status.to_string();
        match self.object_of(stored).await? {
            Some(live) if label(&live, "status") == Some(&status) => Ok(()),
            _ => Err(overtaken_at(stored)),
        }
    }

    /// Gives the record of a revision that stands other labels.
    pub(crate) async fn relabel(&self, stored: &StoredRelease, labels: &StackLabels) -> Result<(), ApiError> {
        let node = self.cx.node;
        let patch = labels.patch_over(&stored.stack_labels());
        let name = driver::object_name(&node.name, stored.record.version);
        let resource = self.driver.resource();
        self.client().patch(&resource, Some(&node.namespace), &name, Patch::Merge(&patch)).await.map(drop)
    }

    /// Gives a shared release's earlier records its present users, since `helm rollback` copies their labels.
    pub(crate) async fn relabel_superseded(&self, labels: &StackLabels) -> Result<(), Diagnostic> {
        if !labels.is_shared() {
            return Ok(());
        }
        let (namespace, resource) = (Some(self.cx.node.namespace.as_str()), self.driver.resource());
        let selector = format!("owner=helm,status=superseded,name={}", self.cx.node.name);
        let earlier = self
            .client()
            .list_metadata(&Collection::new(&resource, namespace).with_labels(&selector))
            .await?;
        for record in earlier.items.iter().map(|item| item.json()) {
            let found = StackLabels::on(&record)?;
            if found != *labels {
                let name = record["metadata"]["name"].as_str().unwrap_or_default();
                self.client()
                    .patch(&resource, namespace, name, Patch::Merge(&labels.patch_over(&found)))
                    .await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn delete(&self, revisions: &[u32]) -> Result<(), ApiError> {
        let (node, resource) = (self.cx.node, self.driver.resource());
        let names: Vec<String> =
            revisions.iter().map(|&revision| driver::object_name(&node.name, revision)).collect();
        let deletions: Vec<_> = names
            .iter()
            .map(|name| self.client().delete(&resource, Some(&node.namespace), name, None))
            .collect();
        try_join_all(deletions).await.map(drop)
    }

    pub(crate) async fn pack(&self, stored: &StoredRelease) -> Result<Value, Diagnostic> {
        let (driver, stored) = (self.driver, stored.clone());
        self.cx.context.compute(move || Ok(driver.pack(&stored)?)).await
    }

    fn client(&self) -> &Client {
        self.cx.cluster.client()
    }
}

fn overtaken_at(stored: &StoredRelease) -> Diagnostic {
    overtaken(&format!("revision {}", stored.record.version))
}
