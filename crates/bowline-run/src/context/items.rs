//! Objects as files and templates give them, before their kinds are looked up.

use bowline_chart::{install_rank, uninstall_rank};
use bowline_core::{Diagnostic, Limits, Location, ObjectRef};
use bowline_kube::Catalog;
use bowline_kube::json::text;
use bowline_kube::object::{Kinds, Object, flatten};
use bowline_template::yaml::{self, Numbers};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// One object, and the file or template that gave it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Item {
    pub source: String,
    pub body: Value,
}

impl Item {
    pub(crate) fn blame(&self, error: impl Into<Diagnostic>) -> Diagnostic {
        error.into().or_location(&Location::file(&self.source))
    }
}

pub(crate) fn of_document(source: &str, document: Value) -> impl Iterator<Item = Item> {
    flatten(document).into_iter().map(move |body| Item { source: source.to_owned(), body })
}

/// Each document of the text, with the line on which it starts.
pub(crate) fn documents(
    source: &str,
    text: &[u8],
    limits: &Limits,
) -> Result<Vec<(usize, Value)>, Diagnostic> {
    // YAML lacks some of JSON's escapes.
    if let Ok(document @ Value::Object(_)) = serde_json::from_slice(text) {
        return Ok(vec![(1, document)]);
    }
    let documents =
        yaml::read_all::<Value>(text, Numbers::Integers, limits).map_err(|error| error.in_file(source))?;
    Ok(documents.into_iter().map(|document| (document.line, document.value)).collect())
}

/// The objects in text that may hold several documents.
pub(crate) fn parse_all(source: &str, text: &[u8], limits: &Limits) -> Result<Vec<Item>, Diagnostic> {
    Ok(documents(source, text, limits)?
        .into_iter()
        .flat_map(|(_, document)| of_document(source, document))
        .collect())
}

pub(crate) fn sort_for_install(items: &mut [Item]) {
    items.sort_by(|a, b| install_rank(text(&a.body["kind"])).cmp(&install_rank(text(&b.body["kind"]))));
}

pub(crate) fn bodies(items: &[Item]) -> impl Iterator<Item = &Value> + Clone {
    items.iter().map(|item| &item.body)
}

pub(crate) fn resolve(kinds: &Kinds<'_>, items: &[Item], namespace: &str) -> Result<Vec<Object>, Diagnostic> {
    items
        .iter()
        .map(|item| kinds.resolve(item.body.clone(), namespace).map_err(|error| item.blame(error)))
        .collect()
}

/// The objects of earlier revisions that can still exist, in uninstall order and otherwise as given.
pub(crate) fn resolve_stored<'i>(
    catalog: &Catalog,
    items: impl IntoIterator<Item = &'i Item>,
    namespace: &str,
) -> Vec<Object> {
    let kinds = Kinds::new(catalog, []);
    let mut objects: Vec<Object> =
        items.into_iter().filter_map(|item| kinds.resolve_stored(item.body.clone(), namespace)).collect();
    objects.sort_by(|a, b| uninstall_rank(&a.reference.kind).cmp(&uninstall_rank(&b.reference.kind)));
    objects
}

/// Just enough of an object to find it. `None` if its kind is no longer served.
pub(crate) fn stub(catalog: &Catalog, object: &ObjectRef) -> Option<Item> {
    let resource = catalog.of_kind(&object.kind).iter().find(|resource| resource.group() == object.group)?;
    let metadata = json!({"name": object.name, "namespace": object.namespace});
    let body = json!({"apiVersion": resource.api_version, "kind": object.kind, "metadata": metadata});
    Some(Item { source: String::new(), body })
}
