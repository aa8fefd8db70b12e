//! Reaching the clusters of a plan, each once.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use bowline_compose::SchemaSet;
use bowline_core::event::TargetCluster;
use bowline_core::sync::locked;
use bowline_core::{Diagnostic, ErrorCode};
use bowline_kube::{ApiError, Client, Cluster, RateLimit, Reach, Target, kinds};
use bowline_net::{Mask, OnceMap};
use bowline_source::redact;
use bowline_stack::{Node, Plan};
use serde_json::json;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use super::labels::{CREATOR_ANNOTATION, HELM_MANAGER, StackLabels};
use super::lock::{LeaseRenewer, Lock};
use super::ownership::stack_digest;
use super::releases::{ReleaseListing, StorageDriver};
use crate::context::Context;
use crate::context::variables::with_helm_variables;

pub(crate) use super::access::Access;

/// With more namespaces than this, one list of the whole cluster is cheaper than one for each.
const FEW_NAMESPACES: usize = 3;
/// How long a failure to connect answers for a cluster, so that a thousand nodes do not wait for it in turn.
/// It is shorter than the pause before a node's next attempt.
const FAILURE_HOLDS: Duration = Duration::from_millis(500);

pub(crate) struct Clusters {
    access: Access,
    rate: Option<RateLimit>,
    driver: StorageDriver,
    mask: Mask,
    sites: BTreeMap<bowline_stack::Cluster, Site>,
    connections: OnceMap<bowline_stack::Cluster, Arc<Connection>>,
    /// Each cluster's latest failure to connect, and when that was.
    failures: Mutex<BTreeMap<bowline_stack::Cluster, (Instant, Diagnostic)>>,
    /// For a run that writes.
    pub lock: Option<Lock>,
}

/// The nodes of one cluster.
struct Site {
    namespaces: BTreeSet<String>,
    /// By namespace and name.
    nodes: BTreeSet<(String, String)>,
    /// What the stack labels its records with, if it has a name.
    mark: Option<String>,
}

pub(crate) struct Connection {
    pub cluster: Cluster,
    pub target: Target,
    pub is_sandbox: bool,
    pub releases: ReleaseListing,
    /// The same for the releases that have left the files, once a prune has found them.
    pub removed_releases: OnceLock<ReleaseListing>,
    /// Its OpenAPI documents, by API version. Each is megabytes, and is fetched once.
    pub schemas: OnceMap<String, SchemaSet, ApiError>,
    /// Once the run has locked the cluster.
    pub renewer: OnceLock<LeaseRenewer>,
    last_change: Mutex<Option<Instant>>,
    namespaces: OnceMap<String, ()>,
    shared_objects: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

impl Clusters {
    pub(crate) fn new(plan: &Plan, mut access: Access, context: &Context) -> Result<Self, Diagnostic> {
        let driver = StorageDriver::named(context.environment.text("HELM_DRIVER").unwrap_or_default())?;
        if access.sandboxes.is_none() && access.config.is_none() {
            access.target = with_helm_variables(access.target, &context.environment)?;
        }
        let mut sites: BTreeMap<bowline_stack::Cluster, Site> = BTreeMap::new();
        let stack = plan.stack();
        for node in plan.nodes() {
            let site = sites.entry(node.cluster.clone()).or_insert_with(|| Site {
                namespaces: BTreeSet::new(),
                nodes: BTreeSet::new(),
                mark: stack
                    .name_is_explicit
                    .then(|| stack_digest(&stack.name, stack.profile.as_deref(), &node.cluster.name)),
            });
            site.namespaces.insert(node.namespace.clone());
            site.nodes.insert((node.namespace.clone(), node.name.clone()));
        }
        let runner = &stack.runner;
        let rate = (runner.kube_qps > 0.0).then(|| RateLimit {
            per_second: runner.kube_qps,
            burst: if runner.kube_burst > 0 { runner.kube_burst } else { runner.kube_qps.ceil() as u32 },
        });
        Ok(Self {
            access,
            rate,
            driver,
            mask: context.events.trace_mask(),
            sites,
            connections: OnceMap::default(),
            failures: Mutex::default(),
            lock: None,
        })
    }

    /// From now on, the lock covers the plan's clusters too.
    pub(crate) fn aim_at(&self, plan: &Plan) {
        self.lock.iter().for_each(|lock| lock.aim_at(plan));
    }

    pub(crate) fn namespaces_in(&self, named: &bowline_stack::Cluster) -> BTreeSet<String> {
        self.sites.get(named).map(|site| site.namespaces.clone()).unwrap_or_default()
    }

    pub(crate) fn is_sandbox(&self) -> bool {
        self.access.sandboxes.is_some()
    }

    /// The clusters in which a run of these nodes writes. The checks before it have reached them.
    pub(crate) fn targets(&self, selected: &Plan, pruned: Option<&Plan>) -> Vec<TargetCluster> {
        let nodes = selected.nodes().iter().chain(pruned.into_iter().flat_map(Plan::nodes));
        let used: BTreeSet<&bowline_stack::Cluster> = nodes.map(|node| &node.cluster).collect();
        let target = |named: &bowline_stack::Cluster| {
            let connection = self.connections.peek(named)?;
            let client = connection.cluster.client();
            let context = client.context().map(str::to_owned);
            let server = redact(&client.server()).trim_end_matches('/').to_owned();
            Some(TargetCluster::new(named.name.clone(), context, server))
        };
        used.into_iter().filter_map(target).collect()
    }

    /// Where hooks that belong to no node reach a cluster.
    pub(crate) fn default_target(&self) -> Target {
        if !self.is_sandbox() {
            return self.access.target.clone();
        }
        let mut connections = self.sites.keys().filter_map(|named| self.connections.peek(named));
        connections.next().map(|connection| connection.target.clone()).unwrap_or_default()
    }

    /// Takes the lock first, so that no other run can outdate anything that this one reads.
    pub(crate) async fn of(&self, node: &Node) -> Result<Arc<Connection>, Diagnostic> {
        let connection = self.reach(&node.cluster).await?;
        if let Some(lock) = &self.lock {
            lock.take(self).await?;
        }
        Ok(connection)
    }

    /// The connection to a cluster. Nodes that ask at the same time share one attempt.
    pub(crate) async fn reach(&self, named: &bowline_stack::Cluster) -> Result<Arc<Connection>, Diagnostic> {
        let site = self.sites.get(named).ok_or_else(|| {
            Diagnostic::coded(
                ErrorCode::Internal,
                format!("the cluster `{}` is not in the stack", named.name),
            )
        })?;
        let connect = async {
            if let Some((at, error)) = locked(&self.failures).get(named)
                && at.elapsed() < FAILURE_HOLDS
            {
                return Err(error.clone());
            }
            self.connect(named, site).await.map_err(|error| {
                let error = error.context(format!("cannot use the cluster `{}`", named.name));
                locked(&self.failures).insert(named.clone(), (Instant::now(), error.clone()));
                error
            })
        };
        self.connections.get(named.clone(), connect).await
    }

    /// Whether nothing says where the cluster is.
    pub(crate) fn is_unset(&self, named: &bowline_stack::Cluster, context: &Context) -> bool {
        let Access { target, config, sandboxes, .. } = &self.access;
        let is_named = config.is_some() || sandboxes.is_some() || named.kubeconfig.is_some();
        !is_named && target.is_unset(&context.environment)
    }

    /// The address that the kubeconfig gives for a cluster. It asks no server.
    pub(crate) async fn server_of(&self, named: &bowline_stack::Cluster) -> Option<String> {
        self.access.client(named, None).await.ok().map(|(client, _)| client.server())
    }

    async fn connect(
        &self,
        named: &bowline_stack::Cluster,
        site: &Site,
    ) -> Result<Arc<Connection>, Diagnostic> {
        let (client, target) = self.access.client(named, self.rate).await?;
        let reach = if site.namespaces.len() > FEW_NAMESPACES { Reach::Cluster } else { Reach::Namespace };
        let cluster = Cluster::connect(client.with_trace(self.mask.clone()), reach).await?;
        if let Some(expected) = named.uid.as_ref().filter(|_| !self.is_sandbox()) {
            check_identity(&cluster, expected).await?;
        }
        let releases = ReleaseListing::new(self.driver, &site.nodes, site.mark.clone());
        Ok(Arc::new(Connection {
            cluster,
            target,
            is_sandbox: self.is_sandbox(),
            releases,
            removed_releases: OnceLock::new(),
            schemas: OnceMap::default(),
            renewer: OnceLock::new(),
            last_change: Mutex::default(),
            namespaces: OnceMap::default(),
            shared_objects: Mutex::default(),
        }))
    }
}

async fn check_identity(cluster: &Cluster, expected: &str) -> Result<(), Diagnostic> {
    let unreadable = |error| {
        Diagnostic::from(error).with_hint("`cluster.uid` needs the right to get the Namespace kube-system")
    };
    match cluster.uid().await.map_err(unreadable)? {
        Some(uid) if uid.eq_ignore_ascii_case(expected) => Ok(()),
        found => Err(Diagnostic::coded(
            ErrorCode::WrongCluster,
            format!(
                "the cluster at {} has the uid {}, but the stack expects {expected}",
                cluster.client().server(),
                found.as_deref().unwrap_or("of no kube-system Namespace")
            ),
        )
        .with_hint("check the kubeconfig and context; if the cluster was rebuilt, correct `cluster.uid`")),
    }
}

impl Connection {
    /// Records that the run may have changed what renders would find in the cluster.
    pub(crate) fn note_change(&self) {
        *locked(&self.last_change) = Some(Instant::now());
    }

    pub(crate) fn last_change(&self) -> Option<Instant> {
        *locked(&self.last_change)
    }

    /// Waits until no other node is at work on the shared objects of these names. They are taken in order, so two
    /// nodes cannot wait for each other.
    pub(crate) async fn take_turn(&self, names: BTreeSet<&str>) -> Vec<OwnedMutexGuard<()>> {
        let mut held = Vec::new();
        for name in names {
            let turn = locked(&self.shared_objects).entry(name.to_owned()).or_default().clone();
            held.push(turn.lock_owned().await);
        }
        held
    }

    /// Creates the node's namespace unless it exists. Says whether this call made it.
    pub(crate) async fn ensure_namespace(
        &self,
        client: &Client,
        node: &Node,
        creator: &StackLabels,
    ) -> Result<bool, Diagnostic> {
        let name = &node.namespace;
        let mut created = false;
        self.namespaces
            .get(name.to_owned(), async {
                let annotations = json!({CREATOR_ANNOTATION: creator.mark()});
                let mut metadata =
                    json!({"name": name, "labels": {"name": name}, "annotations": annotations});
                for (section, key, value) in node.apply.namespace_metadata.entries() {
                    metadata[section][key] = value.as_str().into();
                }
                let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
                match client.create(&kinds::namespaces(), &namespace, HELM_MANAGER).await {
                    Ok(_) => created = true,
                    // Whoever may not create namespaces may well use one that exists; if not, the next write says so.
                    Err(error) if error.is_already_exists() || error.is_forbidden() => {}
                    Err(error) => return Err(error.into()),
                }
                Ok(())
            })
            .await?;
        Ok(created)
    }
}
