//! The values that a node gives to others, read from its live objects.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use bowline_core::event::facts;
use bowline_core::sync::locked;
use bowline_core::{Diagnostic, ErrorClass, ErrorCode, NodeId, duration};
use bowline_kube::object::Live;
use bowline_stack::{Node, OutputError, Plan};
use futures::FutureExt;
use futures::future::{BoxFuture, try_join_all};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::secret_outputs::Substituted;
use crate::cluster::connect::{Access, Clusters};
use crate::cluster::node_context::{NodeContext, next_look};
use crate::context::Context;
use crate::context::mask::strings_in;
use crate::kinds::inputs::ResolvedOutputs;
use crate::kinds::outputs::{Applied, Outputs};
use crate::kinds::{self, ReadRecords};

pub fn has_outputs(node: &Node) -> bool {
    !node.outputs.is_empty() || kinds::of(node).has_status()
}

/// The live outputs of each of the nodes, or `None` for one that is not deployed.
pub async fn read_outputs(
    context: &Arc<Context>,
    plan: &Plan,
    nodes: &[&Node],
    access: Access,
) -> Result<Vec<Option<Arc<Outputs>>>, Diagnostic> {
    let (clusters, known) = (Clusters::new(plan, access, context)?, OutputCache::default());
    let resolver = OutputResolver { context, clusters: &clusters, whole: plan, known: &known };
    try_join_all(nodes.iter().map(|node| resolver.outputs_of(node))).await
}

/// The outputs that a run has produced or read so far.
#[derive(Default)]
pub(crate) struct OutputCache(Mutex<HashMap<NodeId, Arc<Outputs>>>);

/// Carries outputs from node to node, across clusters too.
pub(crate) struct OutputResolver<'a> {
    pub context: &'a Arc<Context>,
    pub clusters: &'a Clusters,
    /// With the nodes that are not selected.
    pub whole: &'a Plan,
    pub known: &'a OutputCache,
}

impl OutputResolver<'_> {
    /// A producer that this run has not applied is read from its cluster.
    pub(crate) async fn upstream(&self, node: &Node) -> Result<ResolvedOutputs, Diagnostic> {
        let mut upstream = ResolvedOutputs::new();
        for reference in &node.references {
            upstream.insert(reference.producer.clone(), self.require(reference).await?);
        }
        Ok(upstream)
    }

    pub(crate) async fn require(
        &self,
        reference: &bowline_stack::Reference,
    ) -> Result<Arc<Outputs>, Diagnostic> {
        let unreadable = |error: Diagnostic| {
            error
                .context(format!("cannot read the outputs of `{}`", reference.producer))
                .or_location(&reference.place.location())
        };
        let not_deployed = || {
            Diagnostic::coded(ErrorCode::NotInstalled, "it is not deployed")
                .with_hint("select it too, or pass --include-deps")
        };
        let producer =
            self.whole.position(&reference.producer).ok_or_else(not_deployed).map_err(unreadable)?;
        self.outputs_of(&self.whole.nodes()[producer])
            .await
            .and_then(|outputs| outputs.ok_or_else(not_deployed))
            .map_err(unreadable)
    }

    fn outputs_of<'w>(&'w self, node: &'w Node) -> BoxFuture<'w, Result<Option<Arc<Outputs>>, Diagnostic>> {
        async move {
            if let Some(known) = locked(&self.known.0).get(&node.id) {
                return Ok(Some(known.clone()));
            }
            let cx = NodeContext::new(self.context, node, self.clusters.of(node).await?, node.apply.timeout);
            let open = kinds::of(node).open(&cx, ReadRecords::Listed).await?;
            // A secret that went into a node stays one when it comes out of an object of any kind.
            let upstream = self.upstream(node).await.ok();
            let knows_secrets = open.conceal_secrets(upstream.as_ref()).await && upstream.is_some();
            let Some(mut applied) = open.observe(&|kind| is_read(node, kind)).await? else { return Ok(None) };
            applied.secrecy = open.store().history().await.secrecy();
            let mut outputs = self.evaluate(node, &applied)?;
            if !applied.secrecy.is_complete && !knows_secrets {
                // With neither paths nor texts, it cannot be told which hold a secret.
                outputs.secret.extend(node.outputs.keys().cloned());
            }
            Ok(Some(self.remember(node, outputs)))
        }
        .boxed()
    }

    /// Evaluates the outputs of a node that was just applied. Waits for those that it declares, and for the
    /// fields of a status that another node reads.
    pub(crate) async fn publish(&self, cx: &NodeContext<'_>, mut applied: Applied) -> Result<(), Diagnostic> {
        let (node, started) = (cx.node, Instant::now());
        if !has_outputs(node) {
            return Ok(());
        }
        let readers = self
            .whole
            .nodes()
            .iter()
            .flat_map(|other| &other.references)
            .filter(|reference| reference.producer == node.id && !reference.is_optional);
        let awaited: BTreeSet<&String> =
            node.outputs.keys().chain(readers.filter_map(|reference| reference.output.as_ref())).collect();
        loop {
            let read = applied.objects.iter_mut().filter(|object| is_read(node, &object.reference.kind));
            try_join_all(read.map(|object| cx.refresh(object)).collect::<Vec<_>>()).await?;
            let outputs = self.evaluate(node, &applied)?;
            let Some((name, why)) = outputs.missing.iter().find(|(name, _)| awaited.contains(name)) else {
                self.context
                    .events
                    .emit(facts::NodeOutputs { node: node.id.clone(), outputs: outputs.masked() });
                self.remember(node, outputs);
                return Ok(());
            };
            if started.elapsed() >= cx.timeout {
                let message =
                    format!("the output `{name}` has no value after {}", duration::format(cx.timeout));
                return Err(why.clone().context(message).with_class(ErrorClass::Timeout));
            }
            if let Some(object) = applied
                .objects
                .iter()
                .find(|object| is_read(node, &object.reference.kind))
                .or(applied.objects.first())
            {
                cx.hold(
                    &object.reference,
                    format!("the output `{name}` has no value yet: {}", why.message),
                    0,
                );
            }
            sleep_until(next_look(started)).await;
            if applied.status.is_some() {
                let open = kinds::of(node).open(cx, ReadRecords::Fresh).await?;
                if let Some(fresh) = open.observe(&|_| true).await? {
                    applied = Applied { secrecy: applied.secrecy, ..fresh };
                }
            }
        }
    }

    pub(crate) fn evaluate(&self, node: &Node, applied: &Applied) -> Result<Outputs, Diagnostic> {
        let mut outputs = applied.status.clone().unwrap_or_default();
        let objects: Vec<_> =
            applied.objects.iter().map(|Live { reference, state, .. }| (reference, state)).collect();
        let read = applied.objects.iter().filter(|live| is_read(node, &live.reference.kind));
        let substituted = Substituted::new(&read.collect::<Vec<_>>(), &applied.secrecy.fields);
        for (name, declared) in &node.outputs {
            match declared.evaluate(&objects) {
                Ok(value) => {
                    if declared.is_secret() {
                        self.context.events.conceal_all(&value);
                        outputs.secret.insert(name.clone());
                    } else if substituted.changes(declared, &value) {
                        outputs.secret.insert(name.clone());
                    }
                    outputs.values.insert(name.clone(), value);
                }
                Err(OutputError::Pending { problem, .. }) => {
                    drop(outputs.missing.insert(name.clone(), problem))
                }
                Err(OutputError::Failed(error)) => return Err(error),
            }
        }
        let reach = applied.secrecy.reach();
        let holds_secret = |value: &Value| {
            strings_in(value).any(|text| self.context.events.mask_within(text, reach) != text)
        };
        outputs.secret.extend(
            outputs.values.iter().filter(|(_, value)| holds_secret(value)).map(|(name, _)| name.clone()),
        );
        Ok(outputs)
    }

    fn remember(&self, node: &Node, outputs: Outputs) -> Arc<Outputs> {
        let outputs = Arc::new(outputs);
        locked(&self.known.0).insert(node.id.clone(), outputs.clone());
        outputs
    }
}

/// Whether one of the node's declared outputs may read an object of that kind.
fn is_read(node: &Node, kind: &str) -> bool {
    node.outputs.values().any(|output| output.kinds().is_none_or(|kinds| kinds.contains(kind)))
}
