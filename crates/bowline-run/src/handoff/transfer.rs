//! What the hand-off writes to a cluster: the Secrets that the files name, and who owns the objects' fields.
//!
//! Each write can be repeated, so a hand-off that broke off is finished by the next.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bowline_chart::{join_manifest, split_manifest};
use bowline_core::field::FieldPath;
use bowline_core::{Diagnostic, ErrorCode, Limits, NodeId};
use bowline_kube::change::{FieldTransfer, Fields, SHARED};
use bowline_kube::json::{decoded, text};
use bowline_kube::object::{Live, flatten};
use bowline_kube::{ApiError, Cluster, kinds as resources};
use bowline_stack::Node;
use bowline_template::yaml::{self, Dialect, Numbers};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::check::{FluxObject, identity};
use super::content::{Body, Content, SecretData};
use super::destination::{Destination, HELM_CONTROLLER, KUSTOMIZE_CONTROLLER};
use super::release::WATCH_LABEL;
use super::{Gap, Handoff};
use crate::cluster::labels::{HELM_MANAGER, MANAGER};
use crate::cluster::node_context::NodeContext;
use crate::context::Context;
use crate::kinds;
use crate::store::helm::history::StoredRelease;
use crate::store::helm::records::HelmRecords;
use crate::store::history::Status;

/// The key of a Secret that holds the logins for registries.
pub(super) const DOCKER_CONFIG: &str = ".dockerconfigjson";
/// The manager of `kubectl apply --server-side`. kustomize-controller takes its fields over.
const KUBECTL: &str = "kubectl";
const WRITES_AT_ONCE: usize = 16;

/// What the files of one cluster count on, beside the nodes' own objects.
#[derive(Default)]
pub(super) struct Preparations {
    pub secrets: Vec<WantedSecret>,
    /// Each with the labels and annotations that the files give it.
    namespaces: Vec<(Live, Vec<FieldPath>)>,
}

pub(super) struct WantedSecret {
    pub node: NodeId,
    pub name: String,
    pub data: Option<SecretData>,
    /// Whether it holds the node's values, and not a login.
    pub is_values: bool,
}

impl Preparations {
    pub(super) fn add_namespace(&mut self, state: Value, entries: &[(&str, &String, &String)]) {
        let resource = resources::namespaces();
        let reference = resource.reference(None, &identity(&state, "").name);
        let paths = entries.iter().map(|(section, key, _)| FieldPath::from_keys(["metadata", section, key]));
        self.namespaces.push((Live { resource, reference, state }, paths.collect()));
    }
}

pub(super) struct Transfer<'a> {
    pub destination: Destination<'a>,
    pub nodes: Vec<(&'a Node, Content)>,
    pub preparations: Preparations,
}

impl Transfer<'_> {
    fn is_suspended(&self, node: &NodeId) -> bool {
        self.nodes.iter().any(|(own, content)| own.id == *node && content.findings.is_suspended())
    }

    /// Fails if a Secret exists from which Flux would take other values than are deployed.
    pub(super) async fn refuse_stale_values(&self, limits: &Limits) -> Result<(), Diagnostic> {
        let parsed = |text: &str| yaml::read::<Value>(text.as_bytes(), Numbers::Floats, limits).ok();
        let used = self.preparations.secrets.iter().filter(|it| it.is_values && !self.is_suspended(&it.node));
        for WantedSecret { node, name, data, .. } in used {
            let Some((data, existing)) = data.as_ref().zip(self.existing(name).await?) else { continue };
            let held = |key: &String| parsed(&decoded(text(&existing["data"][key]))?);
            if data.iter().any(|(key, value)| held(key) != parsed(value)) {
                let namespace = &self.destination.options.namespace;
                let message = format!(
                    "the Secret {namespace}/{name} has other values than `{node}` is deployed with, and Flux would apply them"
                );
                return Err(Diagnostic::coded(ErrorCode::HandoffGap, message).with_hint(format!(
                    "run `kubectl delete secret -n {namespace} {name}`, and hand over again"
                )));
            }
        }
        Ok(())
    }

    /// The Secret of that name in Flux's namespace.
    async fn existing(&self, name: &str) -> Result<Option<Value>, ApiError> {
        let (options, Some(cluster)) = (self.destination.options, self.destination.cluster()) else {
            return Ok(None);
        };
        match cluster.client().get(&resources::secrets(), Some(&options.namespace), name).await {
            Err(error) if error.is_forbidden() && options.is_dry_run => Ok(None),
            existing => existing,
        }
    }

    pub(super) async fn carry_out(
        self,
        context: &Arc<Context>,
        handoff: &mut Handoff,
    ) -> Result<(), Diagnostic> {
        let unfinished = |error: Diagnostic| {
            error
                .context(format!(
                    "the files are written, but the cluster `{}` is not ready for Flux",
                    self.destination.name
                ))
                .with_hint("run the same command again before Flux gets the files")
        };
        for secret in &self.preparations.secrets {
            handoff.gaps.extend(self.provide(secret).await.map_err(|error| unfinished(error.into()))?);
        }
        let Some(connection) =
            self.destination.connection.as_ref().filter(|_| !self.destination.options.is_dry_run)
        else {
            return Ok(());
        };
        // A suspended node stays bowline's, so that what stands in its way can be put right with `apply`.
        for (node, content) in self.nodes.iter().filter(|(_, content)| !content.findings.is_suspended()) {
            let cx = NodeContext::new(context, node, connection.clone(), node.apply.timeout);
            handoff.transferred +=
                context.interruptible(move_node(&cx, content)).await.map_err(unfinished)?;
        }
        for (namespace, paths) in &self.preparations.namespaces {
            let from = [HELM_MANAGER, MANAGER].map(str::to_owned).into();
            let transfer = FieldTransfer {
                from,
                to: KUBECTL,
                fields: Fields::Only(paths.clone()),
                keeps_hand_edits: true,
            };
            let moved = transfer.carry_out(&connection.cluster, namespace).await;
            handoff.transferred += usize::from(moved.map_err(|error| unfinished(error.into()))?);
        }
        Ok(())
    }

    /// Makes the Secret. One that exists is never changed. Says what is left for the user to do.
    async fn provide(
        &self,
        WantedSecret { node, name, data, is_values }: &WantedSecret,
    ) -> Result<Option<Gap>, ApiError> {
        let options = self.destination.options;
        let namespace = &options.namespace;
        let remark = |what: &str, hint: &str| {
            let gap = Gap::passing(None, format!("the Secret {namespace}/{name} {what}"), hint);
            Ok(Some(Gap { node: Some(node.clone()), ..gap }))
        };
        let (cluster, existing) = (self.destination.cluster(), self.existing(name).await?);
        let encode = |(key, value): (&String, &String)| (key.clone(), BASE64_STANDARD.encode(value));
        let encoded: Option<Value> = data.as_ref().map(|data| data.iter().map(encode).collect());
        match (existing, encoded, cluster.filter(|_| !options.is_dry_run)) {
            (Some(existing), Some(data), _) if !is_values && existing["data"] != data => remark(
                "exists with another login than the stack's, and Flux will use that",
                "if that is not meant, delete it and hand over again",
            ),
            (Some(_), ..) => Ok(None),
            (None, None, _) => {
                remark("is not made, since the node is not deployed", "Flux waits until you have made it")
            }
            // bowline goes on deploying it, and its values may change.
            (None, Some(_), _) if *is_values && self.is_suspended(node) => {
                remark("is not made while the node is suspended", "the hand-off that frees the node makes it")
            }
            (None, Some(_), None) => {
                remark("is not made", "Flux waits for it; a hand-off that writes to the cluster makes it")
            }
            (None, Some(data), Some(cluster)) => {
                let kind =
                    if data[DOCKER_CONFIG].is_null() { "Opaque" } else { "kubernetes.io/dockerconfigjson" };
                let metadata =
                    json!({"name": name, "namespace": namespace, "labels": {WATCH_LABEL.0: WATCH_LABEL.1}});
                let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": kind, "data": data});
                create_with_namespace(cluster, &secret).await.map(|()| None)
            }
        }
    }
}

/// Flux may be installed only later.
async fn create_with_namespace(cluster: &Cluster, secret: &Value) -> Result<(), ApiError> {
    let create = async |resource, object| match cluster.client().create(&resource, object, MANAGER).await {
        Err(error) if error.is_already_exists() => Ok(()),
        created => created.map(drop),
    };
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": secret["metadata"]["namespace"]}});
    match create(resources::secrets(), secret).await {
        Err(error) if error.is_not_found() => {
            create(resources::namespaces(), &namespace).await?;
            create(resources::secrets(), secret).await
        }
        created => created,
    }
}

/// Gives the number of objects whose fields have moved.
async fn move_node(
    cx: &NodeContext<'_>,
    Content { body, findings, .. }: &Content,
) -> Result<usize, Diagnostic> {
    // helm-controller sends Helm's marks itself. kustomize-controller would remove bowline's.
    let (to, marks) = match body {
        Body::Release(release) => {
            if let Some(stored) = &release.deployed {
                drop_from_record(cx, stored, &findings.objects).await?;
            }
            (HELM_CONTROLLER, Vec::new())
        }
        _ => {
            let shared = FieldPath::from_keys(["metadata", "annotations", SHARED]);
            (KUSTOMIZE_CONTROLLER, [kinds::of(cx.node).owner().marks(), vec![shared]].concat())
        }
    };
    let move_fields = async |object: &FluxObject| {
        let Some(live) = &object.live else { return Ok(false) };
        let fields = Fields::AllBut([&marks[..], &object.left_to_others].concat());
        FieldTransfer {
            from: findings.managers.clone(),
            to,
            fields,
            keeps_hand_edits: to == KUSTOMIZE_CONTROLLER,
        }
        .carry_out(&cx.cluster, live)
        .await
    };
    let moves: Vec<_> = findings.objects.iter().map(move_fields).collect();
    let moved: Vec<bool> = stream::iter(moves).buffer_unordered(WRITES_AT_ONCE).try_collect().await?;
    Ok(moved.into_iter().filter(|&has_moved| has_moved).count())
}

/// Takes the fields that are left to others out of the deployed manifest. A client-side upgrade deletes each field
/// that the last manifest has and the next lacks, whoever owns it.
async fn drop_from_record(
    cx: &NodeContext<'_>,
    stored: &StoredRelease,
    objects: &[FluxObject],
) -> Result<(), Diagnostic> {
    if objects.iter().all(|object| object.left_to_others.is_empty()) {
        return Ok(());
    }
    let (limits, mut is_changed) = (&cx.context.limits, false);
    let mut documents = split_manifest(&stored.record.manifest, limits)?;
    for document in &mut documents {
        let before = flatten(document.parse(limits)?);
        let mut after = before.clone();
        for body in &mut after {
            let id = identity(body, &cx.node.namespace);
            let Some(object) = objects.iter().find(|object| object.id == id) else { continue };
            object.fields_to_drop(body).iter().for_each(|path| path.put(body, None));
        }
        if after != before {
            let texts = after.iter().map(|body| yaml::to_string(&body.into(), Dialect::Kubernetes, limits));
            document.text = texts.collect::<Result<Vec<_>, _>>()?.join("---\n");
            is_changed = true;
        }
    }
    if is_changed {
        let mut stored = stored.clone();
        stored.record.manifest = join_manifest(&documents).into();
        HelmRecords::new(cx).update(&mut stored, Status::Deployed, None).await?;
    }
    Ok(())
}
