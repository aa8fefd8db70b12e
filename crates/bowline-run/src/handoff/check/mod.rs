//! Finding out, before anything is written, what Flux would change.

pub(super) mod checksums;
mod differences;
mod inventory;
mod kustomize;
mod passwords;
mod regenerated;
pub(super) mod release;
mod render;
pub(super) mod values;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use bowline_core::field::FieldPath;
use bowline_core::object::group_of;
use bowline_core::{Diagnostic, ErrorCode, Limits, NodeId, ObjectRef};
use bowline_kube::change::{Depth, contested_fields, replicas_path, scaled_by};
use bowline_kube::json::{label, text};
use bowline_kube::object::{Kinds, Live, expires, fold_string_data, is_secret};
use bowline_stack::Node;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use self::differences::Difference;
use super::content::{Content, SecretData};
use super::destination::{self, Destination};
use super::rights::Rights;
use super::{Gap, order};
use crate::cluster::labels::StackLabels;
use crate::cluster::node_context::{NodeContext, NodeOptions};
use crate::context::Context;
use crate::kinds::flux::KUSTOMIZATION_LABEL;
use crate::kinds::{self, ReadRecords};

const READS_AT_ONCE: usize = 16;
/// Of the things that one message lists.
const MOST_NAMED: usize = 5;

/// What the check of one node has found.
#[derive(Default)]
pub(super) struct Findings {
    /// What Flux would apply.
    pub objects: Vec<FluxObject>,
    /// What kustomize would make otherwise of the text of a release's manifest.
    misread: Vec<String>,
    /// Where the objects are not what is deployed.
    differences: Vec<Difference>,
    /// The field managers whose writes are the node's own.
    pub managers: Vec<String>,
    /// Each is a reason to suspend the node.
    pub objections: Vec<Gap>,
    /// What there is to say of a node that is not suspended for it.
    pub remarks: Vec<Gap>,
    /// The secret values that Flux needs, as they are deployed.
    pub secret: Option<SecretData>,
    /// Those of the Flux controller that applies it, and those of kro.
    pub rights: [Rights; 2],
}

pub(super) struct FluxObject {
    pub id: ObjectRef,
    pub body: Value,
    /// Unless it does not exist, or Flux is to leave it as it is.
    pub live: Option<Live>,
    /// Whether Flux is to create it, and never to write it again.
    pub is_create_only: bool,
    /// The fields that belong to an autoscaler or another controller, and that Flux must not be given.
    pub left_to_others: Vec<FieldPath>,
}

impl FluxObject {
    /// Those of [`Self::left_to_others`] that the document sets, by their paths in it.
    pub(super) fn fields_to_drop(&self, document: &Value) -> Vec<FieldPath> {
        let as_written = |path: &FieldPath| match path.keys()[..] {
            ["data", key] if is_secret(document) && document["stringData"].get(key).is_some() => {
                FieldPath::from_keys(["stringData", key])
            }
            _ => path.clone(),
        };
        self.left_to_others.iter().map(as_written).filter(|path| path.find(document).is_some()).collect()
    }
}

/// What tells an object from the others of its node. It needs no cluster, so every object has a namespace in it.
pub(super) fn identity(body: &Value, namespace: &str) -> ObjectRef {
    let metadata = &body["metadata"];
    let own = metadata["namespace"].as_str().filter(|own| !own.is_empty());
    let group = group_of(text(&body["apiVersion"]));
    ObjectRef::new(group, text(&body["kind"]), Some(own.unwrap_or(namespace)), text(&metadata["name"]))
}

/// The node's handle on its cluster, for reading. Fails if the node is another stack's.
pub(super) async fn node_context<'a>(
    context: &'a Arc<Context>,
    destination: &Destination<'_>,
    node: &'a Node,
) -> Result<Option<NodeContext<'a>>, Diagnostic> {
    let Some(connection) = destination.connection.clone() else { return Ok(None) };
    let stack_labels = StackLabels::of(&destination.owner, node);
    let options = NodeOptions { stack_labels, dry_run: Some(Depth::Local), ..NodeOptions::default() };
    let cx = NodeContext::new(context, node, connection, node.apply.timeout).with_options(options);
    let labels = kinds::history_of(&cx, ReadRecords::Listed).await?.labels;
    if let Some(owner) = labels.and_then(|labels| labels.other_owner(&cx.options.stack_labels)) {
        return Err(Diagnostic::coded(ErrorCode::NotOwned, format!("it belongs to {owner}"))
            .with_location(node.place.location())
            .with_hint("hand it over from there, or take it first with `bowline apply --adopt`"));
    }
    Ok(Some(cx))
}

/// The objects with their live states.
async fn read(
    cx: Option<&NodeContext<'_>>,
    node: &Node,
    bodies: Vec<Value>,
) -> Result<Vec<FluxObject>, Diagnostic> {
    let catalog = cx.map(|cx| cx.cluster.catalog());
    let with_live = async |body: Value| {
        let kinds = catalog.as_deref().map(|catalog| Kinds::new(catalog, []));
        let live = match cx.zip(kinds.and_then(|kinds| kinds.resolve_stored(body.clone(), &node.namespace))) {
            Some((cx, object)) => cx.read(&object).await?,
            None => None,
        };
        let id = identity(&body, &node.namespace);
        Ok(FluxObject { id, body, live, is_create_only: false, left_to_others: Vec::new() })
    };
    let reads: Vec<_> = bodies.into_iter().map(with_live).collect();
    stream::iter(reads).buffered(READS_AT_ONCE).try_collect().await
}

/// Finishes the checks of one cluster's nodes with what takes all of them. Needs come before the nodes that have them.
pub(super) async fn together(
    context: &Context,
    destination: &Destination<'_>,
    nodes: &mut [(&Node, Content)],
) -> Result<(), Diagnostic> {
    let scaled = autoscaled(destination, nodes).await?;
    let edges = order::edges(&Vec::from_iter(nodes.iter().map(|&(node, _)| node)));
    let mut suspended = HashSet::<&NodeId>::new();
    for (node, Content { findings, .. }) in nodes {
        findings.leave_fields_to_others(node, &scaled);
        findings.object_to_differences(node);
        findings.object_to_kustomize(node, &context.limits);
        for job in findings
            .objects
            .iter()
            .filter(|it| expires(&it.body))
            .map(|it| it.id.name.clone())
            .collect::<Vec<_>>()
        {
            let reason = format!("Flux runs the Job `{job}` again once its TTL has removed it");
            findings.object(
                node,
                reason,
                "remove `ttlSecondsAfterFinished`, or the Job, and hand over again",
            );
        }
        let awaited = edges[&node.id].iter().filter(|need| suspended.contains(&need.id));
        let awaited: Vec<String> = awaited.map(|need| format!("`{}`", need.id)).collect();
        if !awaited.is_empty() {
            let reason = format!("Flux would wait for ever for the suspended {}", listed(awaited));
            findings.object(node, reason, "clear what stands in the way of that, and hand over again");
        }
        for gap in findings.objections.iter_mut().chain(&mut findings.remarks) {
            gap.message = context.events.mask(&gap.message);
        }
        if findings.is_suspended() {
            suspended.insert(&node.id);
        }
    }
    Ok(())
}

/// The workloads that an autoscaler scales, be it in one of the nodes or only in the cluster.
async fn autoscaled(
    destination: &Destination<'_>,
    nodes: &[(&Node, Content)],
) -> Result<HashSet<ObjectRef>, Diagnostic> {
    let objects = || nodes.iter().flat_map(|(_, content)| &content.findings.objects);
    let mut scaled: HashSet<ObjectRef> = objects().filter_map(|it| scaled_by(&it.id, &it.body)).collect();
    let Some(cluster) = destination.cluster() else { return Ok(scaled) };
    let scalable =
        objects().filter_map(|it| it.live.as_ref()).filter(|it| replicas_path().find(&it.state).is_some());
    for namespace in scalable.filter_map(|it| it.reference.namespace.as_deref()).collect::<BTreeSet<_>>() {
        let autoscalers =
            destination::list(cluster, "autoscaling/v2", "HorizontalPodAutoscaler", Some(namespace));
        // Without the right, a count that one has changed still shows as someone else's field.
        let autoscalers = match autoscalers.await {
            Err(error) if error.is_forbidden() => continue,
            autoscalers => autoscalers?,
        };
        scaled.extend(autoscalers.iter().filter_map(|it| scaled_by(&identity(it, namespace), it)));
    }
    Ok(scaled)
}

impl Findings {
    pub(super) fn is_suspended(&self) -> bool {
        !self.objections.is_empty()
    }

    pub(super) fn object(&mut self, node: &Node, reason: impl AsRef<str>, hint: &str) {
        self.objections.push(Gap::new(Some(node), format!("it is suspended: {}", reason.as_ref()), hint));
    }

    /// Leaves alone the objects that exist and are not the node's, and objects to those that Flux would take.
    fn object_to_foreign(&mut self, node: &Node, is_own: impl Fn(&Live) -> bool) {
        let foreign = self.objects.iter_mut().filter_map(|object| object.live.take_if(|live| !is_own(live)));
        // Flux has made those of a node that bowline never deployed.
        let foreign = foreign.filter(|live| label(&live.state, KUSTOMIZATION_LABEL).is_none());
        let foreign: Vec<String> = foreign.map(|live| live.reference.to_string()).collect();
        if !foreign.is_empty() {
            let hint = "apply with `takeOwnership`, or take it out of the node, and hand over again";
            self.object(node, format!("these are not its own: {}", listed(foreign)), hint);
        }
    }

    /// Flux forces its writes, so it must not be given a field that others have set.
    fn leave_fields_to_others(&mut self, node: &Node, scaled: &HashSet<ObjectRef>) {
        let own: Vec<&str> = self.managers.iter().map(String::as_str).collect();
        let (mut filled, mut taken) = (Vec::new(), Vec::new());
        for object in &mut self.objects {
            object.left_to_others.extend(scaled.contains(&object.id).then(replicas_path));
            let Some(live) = &object.live else { continue };
            let mut desired = object.body.clone();
            if is_secret(&desired) {
                fold_string_data(&mut desired);
            }
            for field in contested_fields(&desired, live, &own) {
                let named = format!("`{}` of {}", field.path, live.reference);
                if object.left_to_others.contains(&field.path) {
                    continue;
                } else if field.is_placeholder {
                    filled.push(named);
                    object.left_to_others.push(field.path);
                } else {
                    taken.push(format!("{named} (set by {})", field.manager));
                }
            }
        }
        if !filled.is_empty() {
            let message = format!("Flux is not given what a controller has filled in: {}", listed(filled));
            self.remarks.push(Gap::new(Some(node), message, "to set it from the files, put it back there"));
        }
        if !taken.is_empty() {
            let hint = "put the value into the stack, or take it back with `bowline apply --force-conflicts`, and hand over again";
            self.object(node, format!("Flux would overwrite {}", listed(taken)), hint);
        }
    }

    fn object_to_kustomize(&mut self, node: &Node, limits: &Limits) {
        let mut found = std::mem::take(&mut self.misread);
        found.extend(self.objects.iter().flat_map(|object| kustomize::mishandlings(object, limits)));
        if !found.is_empty() {
            let hint = "write that otherwise, apply, and hand over again";
            self.object(node, format!("Flux's kustomize would change or refuse {}", listed(found)), hint);
        }
    }

    fn object_to_differences(&mut self, node: &Node) {
        // An earlier hand-off has taken those out of the deployed manifest.
        let is_left = |difference: &Difference| {
            let object = self.objects.iter().find(|object| object.id == difference.object);
            object.is_some_and(|it| it.left_to_others.iter().any(|left| left.contains(&difference.path)))
        };
        let changes: Vec<String> =
            self.differences.iter().filter(|it| !is_left(it)).map(|it| it.to_string()).collect();
        if !changes.is_empty() {
            let hint = "make that change with `bowline apply --reapply`, and hand over again; what the chart makes anew at \
                        each upgrade needs a fixed value";
            self.object(node, format!("Flux would {}", listed(changes)), hint);
        }
    }
}

/// The first few, and how many more there are.
pub(super) fn listed(mut all: Vec<String>) -> String {
    all.dedup();
    let more = all.len().saturating_sub(MOST_NAMED);
    all.truncate(MOST_NAMED);
    all.extend((more > 0).then(|| format!("and {more} more")));
    all.join("; ")
}
