//! The objects of a revision, parsed from its text.

use bowline_chart::{CrdFile, Document, Hook, Rendered, install_rank, split_manifest, uninstall_rank};
use bowline_core::{Diagnostic, Limits};
use bowline_kube::Catalog;
use bowline_kube::json::text;
use bowline_kube::object::{Kinds, Object, flatten};
use bowline_template::yaml::{self, Numbers};
use serde_json::Value;

use super::record::Record;

/// One object, and the template that gave it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Item {
    pub source: String,
    pub body: Value,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Content {
    /// In install order.
    pub objects: Vec<Item>,
    pub hooks: Vec<Item>,
}

impl Content {
    pub(crate) fn of_render(rendered: &Rendered, limits: &Limits) -> Result<Self, Diagnostic> {
        Self::parse(&rendered.documents, rendered.hooks.iter(), limits)
    }

    pub(crate) fn of_record(record: &Record, limits: &Limits) -> Result<Self, Diagnostic> {
        let hooks = record.hooks.iter().map(|recorded| &recorded.hook);
        split_manifest(&record.manifest, limits)
            .and_then(|documents| Self::parse(&documents, hooks, limits))
            .map_err(|error| {
                error.context(format!("cannot read the manifest of revision {}", record.version))
            })
    }

    fn parse<'h>(
        documents: &[Document],
        hooks: impl Iterator<Item = &'h Hook>,
        limits: &Limits,
    ) -> Result<Self, Diagnostic> {
        let mut content = Self::default();
        for document in documents {
            content.objects.extend(items_of(&document.source, document.parse(limits)?));
        }
        for hook in hooks {
            // Helm 3 trims a hook's text and Helm 4 does not.
            let trimmed = Document {
                source: hook.path.clone(),
                text: hook.manifest.trim_end().to_owned(),
                kind: String::new(),
            };
            content.hooks.extend(items_of(&hook.path, trimmed.parse(limits)?));
        }
        // The items of a `List` were sorted as one document.
        content
            .objects
            .sort_by(|a, b| install_rank(text(&a.body["kind"])).cmp(&install_rank(text(&b.body["kind"]))));
        Ok(content)
    }
}

fn items_of(source: &str, document: Value) -> impl Iterator<Item = Item> {
    flatten(document).into_iter().map(move |body| Item { source: source.to_owned(), body })
}

/// The objects in text that may hold several documents.
pub(crate) fn parse_all(source: &str, text: &[u8], limits: &Limits) -> Result<Vec<Item>, Diagnostic> {
    // YAML lacks some of JSON's escapes.
    if let Ok(document @ Value::Object(_)) = serde_json::from_slice(text) {
        return Ok(items_of(source, document).collect());
    }
    let documents =
        yaml::read_all::<Value>(text, Numbers::Integers, limits).map_err(|error| error.in_file(source))?;
    Ok(documents.into_iter().flat_map(|document| items_of(source, document.value)).collect())
}

pub(crate) fn parse_crds(files: &[CrdFile], limits: &Limits) -> Result<Vec<Item>, Diagnostic> {
    let parsed = files.iter().map(|file| parse_all(&file.source, file.text.as_bytes(), limits));
    Ok(parsed.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
}

pub(crate) fn bodies(items: &[Item]) -> impl Iterator<Item = &Value> + Clone {
    items.iter().map(|item| &item.body)
}

impl Item {
    pub(crate) fn blame(&self, error: impl Into<Diagnostic>) -> Diagnostic {
        error.into().or_location(&bowline_core::Location::file(&self.source))
    }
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
