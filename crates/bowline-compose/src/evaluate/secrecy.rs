//! Which values of a status are secret, for an instance that something else evaluates.

use std::convert::Infallible;
use std::sync::Arc;

use serde_json::Value as Json;

use super::scope::Scope;
use super::{Evaluation, Instance};
use crate::template::Template;
use crate::{FieldPath, Graph};

/// The paths in the status that can draw on a Secret, or on one of the `secret` paths of the spec.
///
/// `nested` answers the same for a resource that is an instance of another definition.
pub fn secret_status(
    graph: &Arc<Graph>,
    secret: Vec<FieldPath>,
    nested: &dyn Fn(usize, Vec<FieldPath>) -> Vec<FieldPath>,
) -> Vec<FieldPath> {
    let mut evaluation = Evaluation::new(Arc::clone(graph), &Instance { secret, ..Instance::default() });
    let [spec, status] = ["spec", "status"].map(|key| FieldPath::from_keys([key]));
    for &resource in graph.dag().order() {
        let body = &graph.definition().resources()[resource].body;
        let own = secret_paths(evaluation.scope(Some(resource)), body, &FieldPath::default());
        let inner = nested(resource, own.iter().filter_map(|path| path.within(&spec)).collect());
        evaluation.mark_secret(resource, own.into_iter().chain(inner.iter().map(|path| status.join(path))));
    }
    let (declared, scope) = (graph.definition().status(), evaluation.scope(None));
    let fields = declared.fields.iter();
    let fields = fields.flat_map(|(key, field)| secret_paths(scope, field, &FieldPath::from_keys([key])));
    let has_secret_condition = declared.conditions.iter().any(|condition| scope.is_secret(condition));
    fields.chain(has_secret_condition.then(|| FieldPath::from_keys(["conditions"]))).collect()
}

fn secret_paths(scope: Scope<'_>, template: &Template, root: &FieldPath) -> Vec<FieldPath> {
    let mut paths = Vec::new();
    let Ok(_) = template.fill::<Infallible>(root, &mut |expression, path| {
        paths.extend(scope.is_secret(expression).then(|| path.clone()));
        Ok(Some(Json::Null))
    });
    paths
}
