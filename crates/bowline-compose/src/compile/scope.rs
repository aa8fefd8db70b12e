//! Which resources must have a namespace, and which must not.

use super::Node;
use super::error::Error;
use crate::problems::Problems;
use crate::template::Template;
use crate::{Definition, Resource, Role};

pub(super) fn check(definition: &Definition, resource: &Resource, node: &Node, problems: &mut Problems) {
    let place = resource.body_place.field("metadata").field("namespace").key();
    let kind = || resource.kind().to_owned();
    let is_needed = !definition.is_namespaced() && resource.role() != Role::Selection;
    let is_blank =
        |it: &Template| matches!(it, Template::Scalar(text) if text.as_str().map(str::trim) == Some(""));
    match (node.namespaced, resource.body.metadata("namespace")) {
        (Some(false), Some(_)) => problems.error(&place, Error::NamespaceOnClusterKind(kind())),
        (Some(true), namespace) if is_needed && namespace.is_none_or(is_blank) => {
            problems.error(&place, Error::NamespaceNeeded(kind()));
        }
        (Some(true), Some(Template::Expression(expression))) if is_needed => {
            expression.calls_of("omit").for_each(|place| problems.error(&place, Error::NamespaceOmitted));
        }
        _ => {}
    }
}
