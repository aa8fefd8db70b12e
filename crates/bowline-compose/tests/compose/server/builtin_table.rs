//! Derives `src/schemas/builtin.txt` from the API server. With `BOWLINE_BLESS` set, it rewrites the file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{env, fs};

use bowline_compose::{SchemaSet, Schemas};
use serde_json::Value;

use super::SERVER;

#[test]
fn the_builtin_table_is_what_the_server_describes() {
    let mut table = Table::default();
    for api_version in builtin_versions() {
        table.add_kinds(&api_version);
    }
    let rows: String = table.rows.iter().map(|(name, content)| format!("{name}\t{content}\n")).collect();
    let text = format!("Kubernetes {}\n{rows}", SERVER.sandbox.version());
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/schemas/builtin.txt");
    if env::var_os("BOWLINE_BLESS").is_some() {
        fs::write(&file, &text).unwrap();
    }
    assert!(
        fs::read_to_string(&file).unwrap() == text,
        "builtin.txt is stale; run this test with BOWLINE_BLESS=1"
    );
}

/// Other tests add groups of their own, none of them under `k8s.io`.
fn builtin_versions() -> Vec<String> {
    let groups = SERVER.get("/apis");
    let is_builtin = |group: &&Value| {
        group["name"].as_str().is_some_and(|it| !it.contains('.') || it.ends_with(".k8s.io"))
    };
    let versions = items(&groups["groups"]).filter(is_builtin).flat_map(|group| items(&group["versions"]));
    versions.map(|version| text(&version["groupVersion"])).chain(["v1"]).map(str::to_owned).collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[derive(Default)]
struct Table {
    rows: BTreeMap<String, String>,
    seen: BTreeSet<String>,
}

impl Table {
    fn add_kinds(&mut self, api_version: &str) {
        let path = SchemaSet::openapi_path(api_version);
        let document = SERVER.get(&path);
        let components = &document["components"]["schemas"];
        let mut schemas = SchemaSet::new();
        schemas.add_openapi(document.clone());
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let discovery = SERVER.get(path.strip_prefix("/openapi/v3").unwrap());
        for resource in
            items(&discovery["resources"]).filter(|resource| !text(&resource["name"]).contains('/'))
        {
            let kind = text(&resource["kind"]);
            let is_this = |it: &Value| it["group"] == group && it["version"] == version && it["kind"] == kind;
            let mut named = components.as_object().unwrap().iter();
            let (name, _) =
                named.find(|(_, it)| items(&it["x-kubernetes-group-version-kind"]).any(is_this)).unwrap();
            let namespaced = resource["namespaced"] == true;
            assert_eq!(
                schemas.find(api_version, kind).map(|it| it.is_namespaced()),
                Some(namespaced),
                "{kind}"
            );
            let content = format!(
                "{} {}",
                if namespaced { "Namespaced" } else { "Cluster" },
                self.add_type(name, components)
            );
            self.rows.insert(format!("{api_version} {kind}"), content);
        }
    }

    /// Gives the type's short name, such as `apps.v1.Deployment`.
    fn add_type(&mut self, name: &str, components: &Value) -> String {
        let parts: Vec<&str> = name.split('.').collect();
        let short = parts[parts.len() - 3..].join(".");
        if self.seen.insert(name.to_owned()) {
            let schema = &components[name];
            let content = match schema["properties"].as_object() {
                Some(fields) => {
                    let fields =
                        fields.iter().map(|(name, field)| format!("{name}:{}", self.code(field, components)));
                    fields.collect::<Vec<_>>().join(" ")
                }
                None => self.code(schema, components),
            };
            assert_eq!(self.rows.insert(short.clone(), content), None, "two types are called {short}");
        }
        short
    }

    fn code(&mut self, schema: &Value, components: &Value) -> String {
        if let Some(reference) = schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str()) {
            return self.add_type(reference.rsplit('/').next().unwrap(), components);
        }
        assert!(schema["properties"].is_null(), "an object without a name: {schema}");
        match (schema["type"].as_str(), schema["format"].as_str()) {
            (Some("array"), _) => {
                let keys = match schema["x-kubernetes-list-type"].as_str() {
                    Some("set") => "*".to_owned(),
                    _ => items(&schema["x-kubernetes-list-map-keys"]).map(text).collect::<Vec<_>>().join(","),
                };
                format!("[{keys}]{}", self.code(&schema["items"], components))
            }
            (Some("object"), _) if schema["additionalProperties"].is_object() => {
                format!("{{}}{}", self.code(&schema["additionalProperties"], components))
            }
            (Some("string"), Some(format)) => format!("string/{format}"),
            (Some(name), _) => name.to_owned(),
            (None, _) => "any".to_owned(),
        }
    }
}
