//! Which resources must have a namespace, and which must not.

use super::Node;
use super::error::Error;
use crate::problems::Problems;
use crate::template::Template;
use crate::{Definition, Resource, Role};

pub(super) fn check(definition: &Definition, resource: &Resource, node: &Node, problems: &mut Problems) {
    let place = resource.body_place.field("metadata").field("namespace").key();
    let is_blank =
        |it: &Template| matches!(it, Template::Scalar(text) if text.as_str().map(str::trim) == Some(""));
    let namespace = resource.body.metadata("namespace").filter(|namespace| !is_blank(namespace));
    let is_needed = !definition.is_namespaced() && resource.role() != Role::Selection;
    match (node.namespaced, namespace) {
        (Some(false), Some(_)) => {
            problems.error(&place, Error::NamespaceOnClusterKind(resource.kind().to_owned()))
        }
        (Some(true), None) if is_needed => {
            problems.error(&place, Error::NamespaceNeeded(resource.kind().to_owned()))
        }
        (Some(true), Some(Template::Expression(expression))) if is_needed => {
            expression.calls_of("omit").for_each(|place| problems.error(&place, Error::NamespaceOmitted));
        }
        _ => {}
    }
}
