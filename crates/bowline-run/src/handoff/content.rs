//! Loading what a node hands over.

use std::collections::BTreeMap;
use std::sync::Arc;

use bowline_compose::SchemaSet;
use bowline_core::Diagnostic;
use bowline_kube::object::drop_server_fields;
use bowline_stack::{Composition, Manifests, Mode, Node, NodeKind, Release, Templated};
use serde_json::{Map, Value};

use super::check::release::CheckedRelease;
use super::check::{self, Findings};
use super::destination::Destination;
use super::folder_chart::with_manifests;
use super::withheld::{self, FROM_OUTPUTS, Variable, WAS_ENCRYPTED};
use crate::cluster::node_context::NodeContext;
use crate::context::Context;
use crate::context::faults::Errors;
use crate::context::items::Item;
use crate::kinds::chart::inputs::{chart_request, values_as_written};
use crate::kinds::composition::static_render::static_render;
use crate::kinds::inputs::{ResolvedOutputs, fill, pointer};
use crate::kinds::manifests;
use crate::node::outputs::OutputResolver;

pub(super) struct Content {
    pub body: Body,
    /// Why the outputs that the node refers to are not filled in.
    pub unread: Option<Diagnostic>,
    pub findings: Findings,
}

pub(super) enum Body {
    Release(Box<CheckedRelease>),
    /// The objects that are written, and the kind and name of each that holds a secret.
    Manifests {
        objects: Vec<Value>,
        withheld: Vec<(String, String)>,
    },
    /// With no secret value. The instance has `variables` in their place.
    Composition {
        definitions: Vec<Definition>,
        instance: Value,
        variables: Vec<Variable>,
    },
}

pub(super) struct Definition {
    pub document: Value,
    /// The values of its Secrets that have been taken out.
    pub removed: Vec<String>,
}

/// The entries of a Secret that Flux reads.
pub(super) type SecretData = BTreeMap<String, String>;

/// The loading of one node.
pub(super) struct Loading<'a> {
    pub context: &'a Arc<Context>,
    pub destination: &'a Destination<'a>,
    pub node: &'a Node,
    pub upstream: Option<ResolvedOutputs>,
    /// Unless the cluster is out of reach.
    pub cx: Option<NodeContext<'a>>,
}

impl Content {
    pub(super) async fn load(
        resolver: &OutputResolver<'_>,
        destination: &Destination<'_>,
        node: &Node,
    ) -> Result<Self, Errors> {
        let context = resolver.context;
        let (upstream, unread) = match resolver.upstream(node).await {
            Ok(upstream) => (Some(upstream), None),
            Err(error) => (None, Some(context.events.masked(error))),
        };
        let cx = check::node_context(context, destination, node).await?;
        let loading = Loading { context, destination, node, upstream, cx };
        let (body, findings) = match &node.kind {
            NodeKind::Release(release) => Box::pin(loading.release(release)).await?,
            NodeKind::Manifests(source) => Box::pin(loading.manifests(source)).await?,
            NodeKind::Composition(written) => Box::pin(loading.composition(written)).await?,
        };
        Ok(Self { body, unread, findings })
    }

    /// Those of a manifests node.
    pub(super) fn objects(&self) -> &[Value] {
        if let Body::Manifests { objects, .. } = &self.body { objects } else { &[] }
    }
}

impl Loading<'_> {
    /// With a mark in the place of each output that is secret or unknown.
    fn marked(&self, templated: &Templated) -> Result<Map<String, Value>, Diagnostic> {
        let filled = fill(self.context, templated, self.upstream.as_ref())?;
        let mut values = Value::Object(filled.values);
        for path in filled.unknown.iter().chain(&filled.secret) {
            values.pointer_mut(&pointer(path)).into_iter().for_each(|value| *value = FROM_OUTPUTS.into());
        }
        Ok(values.as_object_mut().map(std::mem::take).unwrap_or_default())
    }

    async fn release(&self, release: &Release) -> Result<(Body, Findings), Errors> {
        let (context, request) = (self.context, chart_request(release));
        let located = |error: Diagnostic| error.or_location(&release.chart.place.location());
        let original = context.sources.chart(&request).await.map_err(located)?.chart;
        let chart = match release.build.as_deref() {
            Some(build) => with_manifests(context, original.clone(), build).map_err(located)?,
            None => original.clone(),
        };
        let checkout = self.destination.options.checkout.as_deref();
        let provenance = context.sources.provenance(&request, checkout).await.map_err(located)?;
        let values = values_as_written(context, release, |templated| self.marked(templated)).await?;
        let (checked, findings) = self.check_release(release, original, chart, provenance, values).await?;
        Ok((Body::Release(checked.into()), findings))
    }

    async fn manifests(&self, source: &Manifests) -> Result<(Body, Findings), Errors> {
        let (items, secret) = manifests::load(self.context, self.node, source).await?;
        let (mut objects, mut withheld) = (Vec::new(), Vec::new());
        for item in &items {
            let mut object = item.body.clone();
            if !secret.of_body(&object).is_empty() {
                object[WAS_ENCRYPTED] = true.into();
            }
            if withheld::holds_secret_values(&object) {
                let id = check::identity(&object, "");
                withheld.push((id.kind, id.name));
            } else {
                drop_server_fields(&mut object);
                objects.push(object);
            }
        }
        let findings = self.check_manifests(source, &items, &objects).await?;
        Ok((Body::Manifests { objects, withheld }, findings))
    }

    async fn composition(&self, written: &Composition) -> Result<(Body, Findings), Errors> {
        let context = self.context;
        let items = for_kro(context, self.node, written, &SchemaSet::new()).await?;
        let mut documents: Vec<Value> = items.into_iter().map(|item| item.body).collect();
        let mut findings = self.check_composition(written, &documents).await?;
        let mut instance = documents.pop().unwrap_or_default();
        let (_, file) = context.library.root_of(context, &self.node.id, written).await?;
        let mut spec = file.map(|file| file.spec).unwrap_or_default();
        bowline_chart::values::merge(&mut spec, self.marked(&written.spec)?);
        instance["spec"] = spec.into();
        let variables = withheld::from_spec(&mut instance["spec"]);
        findings.secret = findings.values_of(&variables);

        let mut definitions = Vec::new();
        for mut document in documents {
            let removed = withheld::from_definition(&mut document);
            if !removed.is_empty() {
                let name = check::identity(&document, "").name;
                let reason = format!(
                    "these Secret values of the definition `{name}` are not written: {}",
                    removed.join(", ")
                );
                findings.object(self.node, reason, "take them from its spec, apply, and hand over again");
            }
            definitions.push(Definition { document, removed });
        }
        Ok((Body::Composition { definitions, instance, variables }, findings))
    }
}

/// The definitions and then the instance, whichever mode the composition has.
pub(super) async fn for_kro(
    context: &Context,
    node: &Node,
    written: &Composition,
    schemas: &SchemaSet,
) -> Result<Vec<Item>, Errors> {
    // No secret is written. Whether Flux is to put one into the instance is the user's choice.
    let for_kro =
        Composition { mode: Mode::Kro, allow_secrets_in_spec: true, runs_charts: false, ..written.clone() };
    let node = Node { kind: NodeKind::Composition(for_kro), patches: Vec::new(), ..node.clone() };
    Ok(static_render(context, &node, schemas, None).await?.for_kro)
}
