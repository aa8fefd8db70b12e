//! Plain manifests: reading them, and their order.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use bowline_chart::{Offline, Rendered};
use bowline_core::object::group_of;
use bowline_core::{Diagnostic, ErrorCode, Location, paste};
use bowline_kube::change::Owner;
use bowline_kube::json::text;
use bowline_kube::object::{Object, is_crd};
use bowline_kube::served_by;
use bowline_source::ManifestsRequest;
use bowline_stack::{Footprint, Manifests, Node, NodeKind, Strategy};
use futures::{StreamExt, TryStreamExt, stream};

use super::inputs::ResolvedOutputs;
use super::inventory::writer::Ranked;
use super::inventory::{InventoryNode, PayloadSource};
use super::render::{NodeRender, RenderSetting, declared, document, identities, unserved};
use super::{Kind, OpenNode, ReadRecords, encrypted};
use crate::cluster::node_context::NodeContext;
use crate::context::Context;
use crate::context::faults::{Errors, merged};
use crate::context::items::{self, Item};
use crate::context::patches::Patching;
use crate::context::secrecy::SecretFields;
use crate::store::inventory::InventoryStore;
use crate::store::inventory::payload::Payload;

/// How many `sops` programs one node runs at a time.
const MOST_DECRYPTIONS: usize = 8;

pub fn manifests_request(manifests: &Manifests) -> ManifestsRequest {
    ManifestsRequest {
        reference: manifests.path.reference.clone(),
        base: manifests.path.base.clone(),
        recursive: manifests.recursive,
        include: manifests.include.clone(),
        exclude: manifests.exclude.clone(),
        kustomize_args: manifests.kustomize_args.clone(),
    }
}

/// Gets the files of a manifests node, without reading them.
pub async fn fetch_manifests(context: &Context, node: &Node) -> Result<(), Diagnostic> {
    let NodeKind::Manifests(manifests) = &node.kind else { return Ok(()) };
    context.sources.manifests(&manifests_request(manifests)).await.map(drop)
}

/// The objects of a manifests node.
pub async fn read_manifests(context: &Context, node: &Node) -> Result<Vec<serde_json::Value>, Diagnostic> {
    let NodeKind::Manifests(manifests) = &node.kind else { return Ok(Vec::new()) };
    let (items, _) = load(context, node, manifests).await.map_err(merged)?;
    Ok(items.into_iter().map(|item| item.body).collect())
}

/// The objects in the order of application: Namespaces and CRDs, then the rest in Helm's order of kinds.
///
/// Also gives the fields that SOPS had encrypted, whose values are masked from here on.
pub(crate) async fn load(
    context: &Context,
    node: &Node,
    manifests: &Manifests,
) -> Result<(Vec<Item>, SecretFields), Errors> {
    let place = manifests.path.place.location();
    let files = context.sources.manifests(&manifests_request(manifests)).await;
    let files = files.map_err(|error| error.or_location(&place))?;
    for (name, bytes) in &files {
        paste::false_space(name, bytes).into_iter().for_each(|it| context.events.warn(Some(&node.id), it));
        bowline_source::refuse_template(name).map_err(|error| error.or_location(&place))?;
    }
    let decryptions: Vec<_> =
        files.iter().map(|(name, bytes)| context.secrets.decrypt_manifest(bytes, name)).collect();
    let decrypted: Vec<_> = stream::iter(decryptions).buffered(MOST_DECRYPTIONS).try_collect().await?;
    let mut secret = SecretFields::default();
    for document in decrypted.iter().flatten().flatten() {
        encrypted::note_secrets(document, &mut secret, &context.events);
    }
    let (limits, namespace) = (context.limits, node.namespace.clone());
    let read = move || {
        let mut reader = Reader { namespace, ..Reader::default() };
        for ((name, bytes), decrypted) in files.into_iter().zip(decrypted) {
            let documents = match decrypted {
                Some(documents) => Ok(documents.into_iter().map(|it| (it.line, it.clear)).collect()),
                None => items::documents(&name, &bytes, &limits),
            };
            match documents {
                Ok(documents) => {
                    documents.into_iter().for_each(|(line, document)| reader.add(&name, line, document))
                }
                Err(error) => reader.errors.push(error.discreet_about(&bytes)),
            }
        }
        Ok(reader)
    };
    let Reader { mut items, mut errors, .. } = context.compute(read).await?;
    if errors.is_empty() {
        let patching = Patching::new(context, &node.patches);
        items.iter_mut().try_for_each(|item| patching.apply(&mut item.body).map(drop))?;
        items.retain(|item| !item.body.is_null());
        patching.finish()?;
    }
    if items.is_empty() && errors.is_empty() {
        // Applying nothing would prune everything.
        errors.push(
            Diagnostic::coded(ErrorCode::InvalidManifest, "the manifests hold no object")
                .with_location(place)
                .with_hint("to remove the node's objects, use `bowline delete`"),
        );
    }
    items::sort_for_install(&mut items);
    items.sort_by_key(|item| {
        !(is_crd(&item.body) || (item.body["kind"] == "Namespace" && item.body["apiVersion"] == "v1"))
    });
    if errors.is_empty() { Ok((items, secret)) } else { Err(errors.into()) }
}

#[derive(Default)]
struct Reader {
    namespace: String,
    items: Vec<Item>,
    errors: Vec<Diagnostic>,
    /// Where each object is, by group, kind, namespace and name.
    seen: HashMap<[String; 4], Location>,
}

impl Reader {
    fn add(&mut self, file: &str, line: usize, document: serde_json::Value) {
        let place = Location::at(file, line, 1);
        for item in items::of_document(&format!("{file}:{line}"), document) {
            let (body, metadata) = (&item.body, &item.body["metadata"]);
            let required = [
                ("apiVersion", &body["apiVersion"]),
                ("kind", &body["kind"]),
                ("metadata.name", &metadata["name"]),
            ];
            if let Some((field, _)) = required.into_iter().find(|(_, value)| text(value).is_empty()) {
                let error =
                    Diagnostic::coded(ErrorCode::InvalidManifest, format!("this document has no `{field}`"))
                        .with_location(place.clone());
                self.errors.push(
                    error.with_hint("if the file holds no Kubernetes objects, list it under `exclude`"),
                );
                continue;
            }
            let namespace = metadata["namespace"].as_str().unwrap_or(&self.namespace);
            let identity = [
                group_of(text(&body["apiVersion"])),
                text(&body["kind"]),
                namespace,
                text(&metadata["name"]),
            ];
            if let Some(first) = self.seen.insert(identity.map(str::to_owned), place.clone()) {
                let error = Diagnostic::coded(
                    ErrorCode::DuplicateObject,
                    format!("{} `{}` is declared twice", identity[1], identity[3]),
                );
                self.errors
                    .push(error.with_location(place.clone()).with_note(format!("the first is at {first}")));
            }
            self.items.push(item);
        }
    }
}

/// The custom resources of the node's own CRDs are deleted first, while their controller still runs.
pub(crate) fn rank(objects: Vec<Object>) -> Vec<Ranked> {
    let crds = objects.iter().filter(|object| is_crd(&object.body));
    let own_kinds: HashSet<(String, String)> =
        crds.flat_map(|crd| served_by(&crd.body)).map(|kind| (kind.group().to_owned(), kind.kind)).collect();
    let ranked = |object: Object| {
        let kind = (object.reference.group.clone(), object.reference.kind.clone());
        Ranked { rank: vec![usize::from(own_kinds.contains(&kind))], object }
    };
    objects.into_iter().map(ranked).collect()
}

#[derive(Clone, Copy)]
pub(crate) struct ManifestsKind<'a> {
    pub node: &'a Node,
    pub manifests: &'a Manifests,
}

#[async_trait]
impl<'a> Kind<'a> for ManifestsKind<'a> {
    fn owner(&self) -> Owner {
        Owner::inventory(&self.node.namespace, &self.node.name)
    }

    async fn template(&self, context: &Arc<Context>, _cluster: &Offline) -> Result<Rendered, Errors> {
        let mut documents = Vec::new();
        let (objects, _) = load(context, self.node, self.manifests).await?;
        for Item { source, body } in objects {
            let file = source.rsplit_once(':').map_or(&*source, |(file, _line)| file);
            documents.push(document(file.to_owned(), &body, &[], &context.limits)?);
        }
        Ok(Rendered { documents, ..Rendered::default() })
    }

    async fn render(&self, setting: &RenderSetting<'_>) -> Result<NodeRender, Errors> {
        let node = self.node;
        let (objects, _) = load(setting.context, node, self.manifests).await?;
        let catalog = setting.connect(node).await?.map(|cx| cx.cluster.catalog());
        let all = identities(node, catalog.as_deref(), items::bodies(&objects));
        let owns_all = self.manifests.strategy != Strategy::SkipIfExists;
        let (claims, relies_on) = if owns_all { (all, Vec::new()) } else { (Vec::new(), all) };
        let footprint = Footprint::new(&node.namespace, items::bodies(&objects), [""; 0]);
        Ok(NodeRender {
            declares: declared(node, catalog.as_deref(), items::bodies(&objects)),
            claims,
            claims_are_all: owns_all,
            relies_on,
            owns_what_it_creates: true,
            doubt: unserved(catalog.as_deref(), &objects, &[])?,
            secret_texts: Some(setting.secret_texts(items::bodies(&objects))),
            crds: setting.crds_among(items::bodies(&objects)),
            ..NodeRender::new(footprint)
        })
    }

    async fn open(
        &self,
        cx: &'a NodeContext<'a>,
        _: ReadRecords,
    ) -> Result<Box<dyn OpenNode + 'a>, Diagnostic> {
        InventoryNode::open(cx, *self, &self.manifests.field_manager, self.manifests.strategy).await
    }
}

#[async_trait]
impl PayloadSource for ManifestsKind<'_> {
    async fn load(
        &self,
        _store: &InventoryStore<'_>,
        context: &Context,
        _upstream: Option<&ResolvedOutputs>,
    ) -> Result<Option<Payload>, Errors> {
        let (objects, secret) = load(context, self.node, self.manifests).await?;
        Ok(Some(Payload::Manifests { objects, secret }))
    }
}
