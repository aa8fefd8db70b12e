//! The Secrets that hold a node's inventory and the payload of each of its revisions.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bowline_core::{Diagnostic, ErrorClass, Limits};
use bowline_kube::json::text;
use bowline_kube::{ApiError, Client, kinds};
use futures::future::try_join_all;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::model::Inventory;
use super::payload::Payload;
use crate::packing;
use crate::session::{STACK_LABEL, Session};

const FORMAT: u32 = 1;
const FORMAT_LABEL: &str = "bowline.dev/format";
const MANAGER: &str = "bowline";

/// An inventory, and which state of its Secret it was read from.
#[derive(Clone, Debug)]
pub(super) struct Held {
    pub inventory: Inventory,
    /// The inventory as the cluster has it, with the Secret's version. `None` before the first write.
    pub saved: Option<(Inventory, String)>,
}

pub(super) struct Store<'a> {
    pub session: &'a Session<'a>,
}

impl Store<'_> {
    pub(super) async fn read(&self) -> Result<Option<Held>, Diagnostic> {
        let Some(secret) = self.get(&self.inventory_name()).await? else { return Ok(None) };
        let inventory: Inventory = unpack(&secret, &self.session.context.limits)?;
        Ok(Some(Held { saved: Some((inventory.clone(), version_of(&secret))), inventory }))
    }

    /// Writes nothing if nothing has changed, and fails if someone else has written since.
    pub(super) async fn save(&self, client: &Client, held: &mut Held) -> Result<(), Diagnostic> {
        if held.saved.as_ref().is_some_and(|(saved, _)| *saved == held.inventory) {
            return Ok(());
        }
        let mut secret = self.pack(&self.inventory_name(), "inventory", &held.inventory)?;
        let written = match &held.saved {
            None => client.create(&kinds::secrets(), &secret, MANAGER).await,
            Some((_, version)) => {
                secret["metadata"]["resourceVersion"] = version.as_str().into();
                client.replace(&kinds::secrets(), &secret, MANAGER).await
            }
        };
        let written = match written {
            // Our own first try looks the same, if its reply was lost.
            Err(error) if error.is_stale() || error.is_already_exists() => self
                .get(&self.inventory_name())
                .await?
                .filter(|live| live["data"] == secret["data"])
                .ok_or_else(overtaken)?,
            written => written.map_err(|error| self.session.explain_record_error(error))?,
        };
        held.saved = Some((held.inventory.clone(), version_of(&written)));
        Ok(())
    }

    pub(super) async fn payload(&self, revision: u32) -> Result<Payload, Diagnostic> {
        let name = self.payload_name(revision);
        let missing =
            || Diagnostic::new(format!("the Secret {name}, which holds revision {revision}, is missing"));
        unpack(&self.get(&name).await?.ok_or_else(missing)?, &self.session.context.limits)
    }

    /// Encodes first, so that a payload which is too large is refused before anything is written.
    pub(super) fn pack_payload(&self, revision: u32, payload: &Payload) -> Result<Value, Diagnostic> {
        self.pack(&self.payload_name(revision), "revision", payload)
    }

    pub(super) async fn write_payload(&self, packed: &Value) -> Result<(), ApiError> {
        match self.client().create(&kinds::secrets(), packed, MANAGER).await {
            Err(error) if error.is_already_exists() => {
                self.client().replace(&kinds::secrets(), packed, MANAGER).await.map(drop)
            }
            created => created.map(drop),
        }
    }

    pub(super) async fn delete_payloads(
        &self,
        revisions: impl IntoIterator<Item = u32>,
    ) -> Result<(), ApiError> {
        try_join_all(revisions.into_iter().map(|revision| self.delete(self.payload_name(revision))))
            .await
            .map(drop)
    }

    /// The inventory goes last: while it stands, a run that was cut short can be repeated.
    pub(super) async fn delete_all(&self, inventory: &Inventory) -> Result<(), ApiError> {
        self.delete_payloads(inventory.revisions.iter().map(|revision| revision.number).collect::<Vec<_>>())
            .await?;
        self.delete(self.inventory_name()).await
    }

    fn pack(&self, name: &str, role: &str, content: &impl Serialize) -> Result<Value, Diagnostic> {
        let node = self.session.node;
        let mut labels = json!({"bowline.dev/record": role, "bowline.dev/node": node.name, FORMAT_LABEL: FORMAT.to_string()});
        if let Some(mark) = &self.session.orders.stack_mark {
            labels[STACK_LABEL] = mark.as_str().into();
        }
        Ok(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": format!("bowline.dev/{role}"),
            "metadata": {"name": name, "namespace": node.namespace, "labels": labels},
            "data": {"content": BASE64_STANDARD.encode(packing::pack(content, packing::MAX_STORED_BYTES)?)},
        }))
    }

    async fn get(&self, name: &str) -> Result<Option<Value>, ApiError> {
        self.client().get(&kinds::secrets(), Some(&self.session.node.namespace), name).await
    }

    async fn delete(&self, name: String) -> Result<(), ApiError> {
        self.client()
            .delete(&kinds::secrets(), Some(&self.session.node.namespace), &name, None)
            .await
            .map(drop)
    }

    fn inventory_name(&self) -> String {
        format!("bowline.inventory.{}", self.session.node.name)
    }

    fn payload_name(&self, revision: u32) -> String {
        format!("bowline.revision.{}.v{revision}", self.session.node.name)
    }

    fn client(&self) -> &Client {
        self.session.cluster.client()
    }
}

fn version_of(secret: &Value) -> String {
    text(&secret["metadata"]["resourceVersion"]).to_owned()
}

fn overtaken() -> Diagnostic {
    Diagnostic::new("another run has written this node's inventory since this one read it")
        .with_class(ErrorClass::HelmBusy)
        .with_hint("run again once the other has finished")
}

fn unpack<T: DeserializeOwned>(secret: &Value, limits: &Limits) -> Result<T, Diagnostic> {
    let name = text(&secret["metadata"]["name"]);
    if let Some(format) = text(&secret["metadata"]["labels"][FORMAT_LABEL])
        .parse::<u32>()
        .ok()
        .filter(|&format| format > FORMAT)
    {
        let message = format!(
            "a newer bowline wrote the Secret {name}: it has format {format}, and this version reads {FORMAT}"
        );
        return Err(Diagnostic::new(message).with_hint("upgrade bowline"));
    }
    packing::unpack_base64(text(&secret["data"]["content"]).as_bytes(), limits)
        .map_err(|error| Diagnostic::from(error).context(format!("cannot read the Secret {name}")))
}
