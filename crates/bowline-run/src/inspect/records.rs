//! The inventories in a namespace, read without the stack that wrote them.

use std::collections::BTreeMap;
use std::sync::Arc;

use bowline_core::object::group_of;
use bowline_core::{Diagnostic, ObjectRef};
use bowline_kube::change::Owner;
use bowline_kube::json::label;
use bowline_kube::object::expires;
use bowline_kube::{Collection, Goal, Readiness, kinds, readiness};
use bowline_stack::{Mode, Node, NodeKind, Plan};
use futures::future::try_join_all;
use serde_json::Value;

use crate::cluster::connect::{Access, Clusters, Connection};
use crate::cluster::labels::{STACK_LABEL, StackLabels};
use crate::cluster::node_context::NodeContext;
use crate::cluster::ownership::OwnerNames;
use crate::context::Context;
use crate::kinds::inventory::workload::Workload;
use crate::kinds::kro::KroInstance;
use crate::kinds::outputs::Outputs;
use crate::store::history::Status;
use crate::store::inventory::model::Inventory;
use crate::store::inventory::payload::Payload;
use crate::store::inventory::secrets::{InventorySecrets, RECORD_LABEL, StoredInventory, node_of_inventory};

/// Reads the nodes that are stored in one node's cluster and namespace.
pub struct Records<'a> {
    context: &'a Arc<Context>,
    node: &'a Node,
    connection: Arc<Connection>,
    /// The mark that the plan's own stack gives its records.
    pub own_digest: Option<String>,
}

/// What a stored composition is an instance of.
pub struct StoredInstance {
    pub group: String,
    pub kind: String,
    pub mode: Mode,
    pub spec: Value,
}

/// How a stored node is doing.
#[derive(Default)]
pub struct Condition {
    pub deployed: Option<u32>,
    /// The latest revision, unless it is the deployed one: whether it has failed, and how it stands in words.
    pub unsettled: Option<(bool, String)>,
    pub status: Option<Outputs>,
    pub objects: BTreeMap<ObjectRef, Readiness>,
}

impl<'a> Records<'a> {
    pub async fn connect(
        context: &'a Arc<Context>,
        plan: &Plan,
        node: &'a Node,
        access: Access,
    ) -> Result<Self, Diagnostic> {
        let connection = Clusters::new(plan, access, context)?.of(node).await?;
        Ok(Self {
            context,
            node,
            connection,
            own_digest: StackLabels::of(&OwnerNames::of(plan), node).stack().map(str::to_owned),
        })
    }

    /// The name of each node with an inventory, and the mark of its stack.
    pub async fn list(&self) -> Result<BTreeMap<String, Option<String>>, Diagnostic> {
        let inventories = Collection::new(&kinds::secrets(), Some(&self.node.namespace))
            .with_labels(format!("{RECORD_LABEL}=inventory"));
        let listing = self.connection.cluster.client().list_metadata(&inventories).await?;
        let entry = |secret: Value| {
            Some((node_of_inventory(&secret)?.to_owned(), label(&secret, STACK_LABEL).map(str::to_owned)))
        };
        Ok(listing.items.iter().filter_map(|item| entry(item.json())).collect())
    }

    /// `None` unless the node is a composition with a stored revision.
    pub async fn instance(&self, name: &str) -> Result<Option<StoredInstance>, Diagnostic> {
        let node = self.named(name);
        let cx = self.cx(&node);
        let secrets = InventorySecrets { cx: &cx };
        let Some(StoredInventory { inventory, .. }) = secrets.read().await? else { return Ok(None) };
        let Some(revision) = inventory.deployed().or(inventory.revisions.last()) else { return Ok(None) };
        let Some(Payload::Composition(content)) = secrets.find_payload(revision.number).await? else {
            return Ok(None);
        };
        let definition = content.parse(&self.context.limits)?.swap_remove(0);
        let (group, kind) = (group_of(definition.api_version()).to_owned(), definition.kind().to_owned());
        Ok(Some(StoredInstance { group, kind, mode: content.mode, spec: content.spec }))
    }

    pub async fn condition(&self, name: &str) -> Result<Condition, Diagnostic> {
        let node = self.named(name);
        let cx = self.cx(&node);
        let secrets = InventorySecrets { cx: &cx };
        match secrets.read().await? {
            Some(stored) => Condition::of(&secrets, &stored.inventory).await,
            None => Ok(Condition::default()),
        }
    }

    /// How kro is doing with the definition of the plan's own node, if the cluster has it.
    pub async fn definition(&self) -> Result<Option<(ObjectRef, Readiness)>, Diagnostic> {
        let cx = self.cx(self.node);
        let Some(kro_instance) = self.kro_instance(&cx).await? else { return Ok(None) };
        kro_instance.definition_state(&cx).await
    }

    /// The name, spec and condition of each instance of that definition which is no node's.
    pub async fn strangers(&self) -> Result<Vec<(String, Value, Condition)>, Diagnostic> {
        let (cx, mut found) = (self.cx(self.node), Vec::new());
        let Some(kro_instance) = self.kro_instance(&cx).await? else { return Ok(found) };
        for instance in kro_instance.instances(&cx).await? {
            let name = instance.reference.name.clone();
            if !Owner::inventory(&self.node.namespace, &name).owns(&instance.state) {
                let (status, verdicts) = kro_instance.inspect(&cx, &instance).await?;
                let objects = verdicts.into_iter().collect();
                let condition = Condition { status: Some(status), objects, ..Condition::default() };
                found.push((name, instance.state["spec"].clone(), condition));
            }
        }
        Ok(found)
    }

    async fn kro_instance(&self, cx: &NodeContext<'_>) -> Result<Option<KroInstance>, Diagnostic> {
        let NodeKind::Composition(composition) = &self.node.kind else { return Ok(None) };
        KroInstance::of_kind(cx, composition, &StoredInventory::unsaved()?.inventory).await.map(Some)
    }

    /// Any object, if it exists and is ready.
    pub async fn ready_object(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, Diagnostic> {
        let cluster = &self.connection.cluster;
        let Some(resource) = cluster.catalog().find(api_version, kind).cloned() else { return Ok(None) };
        let reference = resource.reference(Some(namespace), name);
        let live = cluster.client().get(&resource, reference.namespace.as_deref(), name).await?;
        Ok(live.filter(|live| readiness(&reference, live, Goal::Settled) == Readiness::Ready))
    }

    fn named(&self, name: &str) -> Node {
        Node { name: name.to_owned(), ..self.node.clone() }
    }

    fn cx<'s>(&'s self, node: &'s Node) -> NodeContext<'s> {
        NodeContext::new(self.context, node, self.connection.clone(), node.apply.timeout)
    }
}

impl Condition {
    async fn of(secrets: &InventorySecrets<'_>, inventory: &Inventory) -> Result<Self, Diagnostic> {
        let cx = secrets.cx;
        let unsettled =
            inventory.revisions.last().filter(|latest| latest.status != Status::Deployed).map(|latest| {
                let words =
                    format!("revision {} is {}: {}", latest.number, latest.status, latest.description);
                (latest.status == Status::Failed, words)
            });
        let mut condition = Condition { unsettled, ..Condition::default() };
        let mut expiring = Vec::new();
        if let Some(revision) = inventory.deployed() {
            condition.deployed = Some(revision.number);
            let payload = secrets.payload(revision.number).await?;
            match Workload::new(cx, &payload, inventory, revision.number).await? {
                Workload::Composition(direct) => {
                    let (status, verdicts) = direct.inspect(cx, revision.updated).await?;
                    (condition.status, condition.objects) = (Some(status), verdicts.into_iter().collect());
                }
                Workload::Kro(kro_instance) => {
                    if let Some(instance) = kro_instance.read(cx).await? {
                        let (status, verdicts) = kro_instance.inspect(cx, &instance).await?;
                        (condition.status, condition.objects) =
                            (Some(status), verdicts.into_iter().collect());
                    }
                }
                Workload::Manifests(objects, _) => {
                    let objects = objects.into_iter().map(|ranked| ranked.object);
                    let jobs = objects.filter(|object| expires(&object.body));
                    expiring.extend(jobs.map(|job| job.reference));
                }
            }
        }
        let (catalog, expiring) = (cx.cluster.catalog(), &expiring);
        let unjudged = inventory
            .objects
            .iter()
            .filter(|(it, entry)| !entry.spared && !condition.objects.contains_key(it));
        let verdicts = unjudged.map(|(object, entry)| {
            let resource = catalog.find_successor(&entry.api_version, &object.kind);
            async move {
                let live = match resource {
                    Some(it) => {
                        cx.cluster.client().get(it, object.namespace.as_deref(), &object.name).await?
                    }
                    None => None,
                };
                let verdict = match live {
                    Some(live) => readiness(object, &live, Goal::Running),
                    None if expiring.contains(object) => Readiness::Ready,
                    None => Readiness::Failed("it does not exist".to_owned()),
                };
                Ok::<_, Diagnostic>((object.clone(), verdict))
            }
        });
        let verdicts = try_join_all(verdicts.collect::<Vec<_>>()).await?;
        condition.objects.extend(verdicts);
        Ok(condition)
    }
}
