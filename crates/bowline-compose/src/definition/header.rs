//! The outer keys of a definition, and those that describe the kind it defines.

use std::collections::BTreeSet;

use super::error::Error;
use super::names;
use super::reader::Reader;
use crate::place::Entry;
use crate::schemas::metadata_fields;

const API_VERSION: &str = "kro.run/v1alpha1";
const DEFAULT_GROUP: &str = "kro.run";
const MAX_ALIASES: usize = 32;
const SCHEMA_KEYS: [&str; 11] = [
    "apiVersion",
    "kind",
    "group",
    "scope",
    "spec",
    "types",
    "status",
    "additionalPrinterColumns",
    "shortNames",
    "categories",
    "metadata",
];

#[derive(Debug, Default)]
pub(super) struct Header {
    pub name: String,
    pub api_version: String,
    pub kind: String,
    pub namespaced: bool,
}

impl Header {
    /// What is missing or wrong is reported, and left empty.
    pub fn read(root: &Entry<'_>, reader: &mut Reader) -> Self {
        // A definition that was saved from a cluster has a status.
        reader.record(root, &["apiVersion", "kind", "metadata", "spec", "status"]);
        reader.choice(&root.field("apiVersion"), &[API_VERSION]);
        let name = read_name(&root.field("metadata"), reader).unwrap_or_default().to_owned();
        Self { name, ..Self::read_kind(&root.field("spec"), reader).unwrap_or_default() }
    }

    fn read_kind(spec: &Entry<'_>, reader: &mut Reader) -> Option<Self> {
        reader.required_record(spec, &["schema", "resources"])?;
        let schema = spec.field("schema");
        reader.required_record(&schema, &SCHEMA_KEYS)?;
        check_presentation(&schema, reader);
        let given = |key| Some(schema.field(key)).filter(Entry::is_set);
        let group = given("group").and_then(|group| reader.name(&group, &names::GROUP));
        let scope = given("scope").and_then(|scope| reader.choice(&scope, &["Namespaced", "Cluster"]));
        let version = reader.name(&schema.field("apiVersion"), &names::VERSION);
        let kind = reader.name(&schema.field("kind"), &names::KIND);
        Some(Self {
            name: String::new(),
            api_version: format!("{}/{}", group.unwrap_or(DEFAULT_GROUP), version?),
            kind: kind?.to_owned(),
            namespaced: scope != Some("Cluster"),
        })
    }
}

fn read_name<'a>(metadata: &Entry<'a>, reader: &mut Reader) -> Option<&'a str> {
    reader.required_record(metadata, &metadata_fields())?;
    reader.text_map(&metadata.field("labels"));
    reader.text_map(&metadata.field("annotations"));
    reader.name(&metadata.field("name"), &names::NAME)
}

/// The keys that shape only the CRD which kro generates.
fn check_presentation(schema: &Entry<'_>, reader: &mut Reader) {
    let metadata = schema.field("metadata");
    reader.record(&metadata, &["labels", "annotations"]);
    reader.text_map(&metadata.field("labels"));
    reader.text_map(&metadata.field("annotations"));
    for key in ["shortNames", "categories"] {
        let mut seen = BTreeSet::new();
        for item in reader.short_list(&schema.field(key), MAX_ALIASES) {
            if let Some(alias) = reader.name(&item, &names::ALIAS).filter(|&alias| !seen.insert(alias)) {
                reader.error(&item, Error::Duplicate(alias.to_owned()));
            }
        }
    }
    for column in reader.list(&schema.field("additionalPrinterColumns")) {
        let keys = ["name", "type", "jsonPath", "description", "format", "priority"];
        if reader.required_record(&column, &keys).is_some() {
            reader.required_text(&column.field("name"));
            reader.choice(&column.field("type"), &["string", "integer", "number", "boolean", "date"]);
            reader.required_text(&column.field("jsonPath"));
            reader.text(&column.field("description"));
            reader.text(&column.field("format"));
            reader.expect(&column.field("priority"), "an integer");
        }
    }
}
