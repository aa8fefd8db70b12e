//! What kro would refuse or destroy, found before anything is written. kro itself says so only once a definition is
//! stored, and by then the definition has stopped serving all its instances.

use bowline_compose::Definition;
use bowline_compose::kro::{BreakingChange, breaking_changes, deletion_hazards, unsupported};
use bowline_core::object::group_of;
use bowline_core::{Diagnostic, ErrorCode, ObjectRef};
use bowline_kube::change::{OnLoss, first_loss, loss_on_scale_down};
use bowline_kube::json::{annotation, label, text};
use bowline_kube::object::Live;
use bowline_kube::{kinds, kro};
use serde_json::Value;

use super::documents::{defines, in_order};
use super::{installation, kind_of, served};
use crate::cluster::node_context::NodeContext;
use crate::context::faults::{Errors, merged};
use crate::kinds::composition::Graphs;
use crate::kinds::composition::schemas::unless_withheld;
use crate::kinds::composition::static_render::{Planned, StaticRender};

const ALLOWS_BREAKING: &str = "kro.run/allow-breaking-changes";

/// Whether the cluster has all that the definitions need. An earlier node may yet bring what it lacks.
pub(crate) async fn support(cx: &NodeContext<'_>, graphs: &Graphs) -> Result<(), Diagnostic> {
    let (kro, definitions) = (installation::find(cx).await?, in_order(graphs));
    let mut errors: Vec<Diagnostic> = definitions.iter().flat_map(|it| unsupported(it, &kro)).collect();
    for resource in definitions.iter().flat_map(|definition| definition.resources()) {
        let (api_version, kind) = (resource.api_version(), resource.kind());
        if !definitions.iter().any(|definition| defines(definition, api_version, kind))
            && served(cx, api_version, kind).await?.is_none()
        {
            errors.push(
                Diagnostic::coded(
                    ErrorCode::KindNotServed,
                    format!("the cluster does not serve {kind} in {api_version}"),
                )
                .with_location(resource.location())
                .with_note("kro accepts a definition only if each of its kinds is served already")
                .with_hint("install its CustomResourceDefinition with a node that comes first"),
            );
        }
    }
    if errors.is_empty() { Ok(()) } else { Err(merged(errors)) }
}

/// Whether kro would take each definition in the place of what it has. `on_loss` is for removed fields.
pub(crate) async fn succession(cx: &NodeContext<'_>, graphs: &Graphs, on_loss: OnLoss) -> Result<(), Errors> {
    let (client, mut errors) = (cx.cluster.client(), Vec::new());
    for definition in in_order(graphs) {
        let stored =
            unless_withheld(client.get(&kro::definitions(), None, definition.name()).await)?.flatten();
        let catalog = cx.cluster.catalog();
        let crd = match catalog.find_successor(definition.api_version(), definition.kind()) {
            Some(kind) => {
                let name = format!("{}.{}", kind.plural, kind.group());
                unless_withheld(client.get(&kinds::crds(), None, &name).await)?.flatten()
            }
            None => None,
        };
        let fault = stored.and_then(|stored| changed_kind(definition, &stored));
        let fault = fault.or_else(|| misfit(definition, &crd?, on_loss));
        errors.extend(fault.map(|error| error.with_location(definition.location())));
    }
    if errors.is_empty() { Ok(()) } else { Err(errors.into()) }
}

fn changed_kind(definition: &Definition, stored: &Value) -> Option<Diagnostic> {
    let ((api_version, kind), name) = (kind_of(stored), definition.name());
    let is_namespaced = stored["spec"]["schema"]["scope"] != "Cluster";
    (!defines(definition, &api_version, kind) || is_namespaced != definition.is_namespaced()).then(|| {
        Diagnostic::coded(
            ErrorCode::KroIncompatible,
            format!("kro's definition `{name}` is of {kind} in {api_version}"),
        )
        .with_note("a definition cannot change its kind, group, version or scope")
        .with_hint("give the new definition another `metadata.name`")
    })
}

fn misfit(definition: &Definition, crd: &Value, on_loss: OnLoss) -> Option<Diagnostic> {
    let (kind, crd_name) = (definition.kind(), text(&crd["metadata"]["name"]));
    let origin = label(crd, "kro.run/resource-graph-definition-name");
    if origin != Some(definition.name()) {
        let origin =
            origin.map_or_else(|| "no definition".to_owned(), |name| format!("the definition `{name}`"));
        return Some(
            Diagnostic::coded(
                ErrorCode::KroIncompatible,
                format!("the cluster has {kind} already, as the CRD {crd_name} of {origin}"),
            )
            .with_hint("choose another `kind` or `group`"),
        );
    }
    let mut changes = breaking_changes(&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], definition);
    let error = if annotation(definition.document(), ALLOWS_BREAKING) == Some("true") {
        changes.retain(|change| change.loses_data() && on_loss != OnLoss::Destroy);
        Diagnostic::coded(
            ErrorCode::DataLoss,
            format!("updating the definition would lose fields of every {kind}"),
        )
        .with_hint("pass --allow-destroy if that is intended")
    } else {
        Diagnostic::coded(
            ErrorCode::KroIncompatible,
            format!("kro would refuse the definition, as a breaking change to the CRD {crd_name}"),
        )
        .with_hint(format!(
            "if no {kind} depends on that, annotate the definition `{ALLOWS_BREAKING}: \"true\"`"
        ))
    };
    (!changes.is_empty())
        .then(|| changes.iter().map(BreakingChange::to_string).fold(error, Diagnostic::with_note))
}

/// Deleting the Namespace would wait for the instance, and the instance for the Namespace.
pub(crate) fn home(graphs: &Graphs, static_render: &StaticRender, namespace: &str) -> Result<(), Diagnostic> {
    let (root, home) = (graphs.root().definition(), kinds::namespaces().reference(None, namespace));
    if !root.is_namespaced()
        || !static_render.objects.iter().any(|planned| planned.rendered.reference == home)
    {
        return Ok(());
    }
    Err(Diagnostic::coded(
        ErrorCode::KroIncompatible,
        format!("the instance would own {home} and live in it, so kro could never delete it"),
    )
    .with_location(root.location())
    .with_hint("put the node into another namespace, or leave the Namespace to `apply.createNamespace`"))
}

/// Fails if the change would lose data. kro prunes what an instance no longer renders, and spares nothing.
pub(crate) async fn data_loss(
    cx: &NodeContext<'_>,
    members: &[Live],
    static_render: &StaticRender,
) -> Result<(), Diagnostic> {
    let may_be = |planned: &Planned, member: &ObjectRef| {
        let (object, planned) = (&planned.rendered.object, &planned.rendered);
        let has_its_name = planned.reference.name == member.name
            && (member.namespace.is_none() || planned.reference.namespace == member.namespace);
        member.is(group_of(text(&object["apiVersion"])), text(&object["kind"]))
            && (has_its_name || !planned.has_identity() || member.name == kro::UNLISTED)
    };
    let loses = |verb: &str, member: &Live, loss| {
        Diagnostic::coded(
            ErrorCode::DataLoss,
            format!("kro would {verb} {}, and so lose {loss}", member.reference),
        )
        .with_hint("pass --allow-destroy if that is intended")
    };
    let mut dropped = Vec::new();
    for member in members {
        let Some(planned) = static_render.objects.iter().find(|planned| may_be(planned, &member.reference))
        else {
            dropped.push(member);
            continue;
        };
        if let Some(loss) = loss_on_scale_down(member, &planned.rendered.object) {
            return Err(loses("scale down", member, loss));
        }
    }
    match first_loss(&cx.cluster, &dropped).await? {
        Some((member, loss)) => Err(loses("delete", member, loss)),
        None => Ok(()),
    }
}

pub(crate) fn warnings(graphs: &Graphs) -> Vec<Diagnostic> {
    in_order(graphs).into_iter().flat_map(deletion_hazards).collect()
}
