//! Seeded changes of one thing in an object, drawn from the server's OpenAPI.

use serde_json::{Map, Value, json};

use crate::support::{Dice, TestCluster};

/// The fields whose values have a form that their schema does not give.
const SAMPLES: [(&str, &str); 13] = [
    ("image", r#"["app", "app:1", "app:latest"]"#),
    ("clusterIP", r#"["None"]"#),
    ("path", r#"["/a", "/b", "a"]"#),
    ("mountPath", r#"["/a", "/b"]"#),
    ("fieldPath", r#"["metadata.name"]"#),
    ("resource", r#"["limits.cpu"]"#),
    ("schedule", r#"["0 0 1 1 *", "0 0 2 2 *"]"#),
    ("cidr", r#"["10.0.0.0/8"]"#),
    ("ip", r#"["10.1.1.1"]"#),
    ("operator", r#"["Exists"]"#),
    ("host", r#"["a.example.com"]"#),
    ("port", "[80, 81]"),
    ("data", r#"[{"a": "YQ=="}, {"b": "Yg=="}]"#),
];
/// Those that name the object, that would start pods, or that the whole cluster shares.
const FIXED: [&str; 9] = [
    "apiVersion",
    "kind",
    "metadata",
    "status",
    "replicas",
    "suspend",
    "nodeSelector",
    "nodePort",
    "healthCheckNodePort",
];
/// Where one choice excludes the others, though the schema has no mark for it.
const UNIONS: [&str; 7] = ["Probe", "Handler", "VarSource", "EnvVar", "Strategy", "ServiceSpec", "Backend"];

pub struct Schemas(Map<String, Value>);

/// A map or a list inside an object.
struct Place<'s> {
    pointer: String,
    schema: &'s Value,
    is_union: bool,
}

impl Schemas {
    pub fn read(cluster: &TestCluster, objects: &[Value]) -> Self {
        let mut all = Map::new();
        for object in objects {
            let version = object["apiVersion"].as_str().unwrap();
            let path = format!("/openapi/v3/{}/{version}", if version == "v1" { "api" } else { "apis" });
            let mut document = cluster.with_client(async |client| client.document(&path).await).unwrap();
            all.append(document["components"]["schemas"].as_object_mut().unwrap());
        }
        Self(all)
    }

    /// Adds, drops, changes or switches one field. The server may well refuse the result.
    pub fn edit(&self, object: &Value, dice: &mut Dice) -> Value {
        let is_its = |schema: &&Value| {
            let kind = &schema["x-kubernetes-group-version-kind"][0];
            kind["kind"] == object["kind"]
                && object["apiVersion"].as_str().unwrap().ends_with(kind["version"].as_str().unwrap())
        };
        let mut places = Vec::new();
        self.find_places(String::new(), object, self.0.values().find(is_its).unwrap(), false, &mut places);
        if dice.below(3) == 0 && places.iter().any(|place| place.is_union) {
            places.retain(|place| place.is_union);
        }
        let Place { pointer, schema, is_union } = &places[dice.below(places.len())];
        let mut edited = object.clone();
        match edited.pointer_mut(pointer).unwrap() {
            Value::Array(items) if !items.is_empty() && dice.below(2) == 0 => {
                drop(items.remove(dice.below(items.len())))
            }
            Value::Array(items) => items.push(self.sample("", &schema["items"], dice, 0)),
            Value::Object(fields) => {
                let present: Vec<String> =
                    fields.keys().filter(|key| !FIXED.contains(&key.as_str())).cloned().collect();
                // 0 adds, 1 drops, 2 changes, and the others switch.
                let action = if present.is_empty() { 0 } else { dice.below(if *is_union { 6 } else { 4 }) };
                let mut key = self.any_key(schema, dice);
                if action > 0 {
                    let old = &present[dice.below(present.len())];
                    fields.remove(old);
                    key = if action == 2 { old.clone() } else { key };
                }
                if action != 1 {
                    fields.insert(key.clone(), self.sample(&key, field_of(schema, &key), dice, 0));
                }
            }
            _ => unreachable!(),
        }
        edited
    }

    fn find_places<'s>(
        &'s self,
        pointer: String,
        value: &Value,
        field: &'s Value,
        is_in_union_list: bool,
        found: &mut Vec<Place<'s>>,
    ) {
        let (name, schema) = self.resolve(field);
        let retains_keys =
            field["x-kubernetes-patch-strategy"].as_str().is_some_and(|it| it.contains("retainKeys"));
        match value {
            Value::Object(fields) => {
                for (key, value) in fields.iter().filter(|(key, _)| !FIXED.contains(&key.as_str())) {
                    self.find_places(format!("{pointer}/{key}"), value, field_of(schema, key), false, found);
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.find_places(
                        format!("{pointer}/{index}"),
                        item,
                        &schema["items"],
                        retains_keys,
                        found,
                    );
                }
            }
            _ => return,
        }
        let is_marked = is_in_union_list || retains_keys || schema["x-kubernetes-unions"].is_array();
        found.push(Place {
            pointer,
            schema,
            is_union: is_marked || UNIONS.iter().any(|end| name.ends_with(end)),
        });
    }

    fn resolve<'s>(&'s self, schema: &'s Value) -> (&'s str, &'s Value) {
        let reference = schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str());
        reference.and_then(|it| it.rsplit('/').next()).map_or(("", schema), |name| (name, &self.0[name]))
    }

    fn any_key(&self, schema: &Value, dice: &mut Dice) -> String {
        let declared = schema["properties"].as_object().into_iter().flat_map(Map::keys).map(String::as_str);
        let keys: Vec<&str> = declared.filter(|key| !FIXED.contains(key)).collect();
        dice.pick(if keys.is_empty() { &["a", "b", "cpu"] } else { &keys }).to_owned()
    }

    fn sample(&self, key: &str, field: &Value, dice: &mut Dice, depth: usize) -> Value {
        let (name, schema) = self.resolve(field);
        let known =
            SAMPLES.iter().find(|(own, _)| *own == key && (key == "data" || schema["type"] != "object"));
        let choices = match (known, schema["type"].as_str()) {
            (Some((_, samples)), _) => serde_json::from_str(samples).unwrap(),
            _ if schema["enum"].is_array() => schema["enum"].clone(),
            _ if name.ends_with("Quantity") => json!(["1", "0.5", "2Gi"]),
            _ if name.ends_with("IntOrString") => json!([1, 80, "50%"]),
            (_, Some("integer")) => json!([0, 1, 2, 60]),
            (_, Some("boolean")) => json!([true, false]),
            (_, Some("array")) => return json!([self.sample(key, &schema["items"], dice, depth + 1)]),
            (_, Some("object")) => {
                let required = schema["required"].as_array().into_iter().flatten();
                let mut keys: Vec<String> = required.map(|key| key.as_str().unwrap().to_owned()).collect();
                keys.extend((depth < 4 && dice.below(4) > 0).then(|| self.any_key(schema, dice)));
                let filled = keys.into_iter().map(|key| {
                    let value = self.sample(&key, field_of(schema, &key), dice, depth + 1);
                    (key, value)
                });
                return Value::Object(filled.collect());
            }
            _ => json!(["a", "b"]),
        };
        choices[dice.below(choices.as_array().unwrap().len())].clone()
    }
}

fn field_of<'s>(schema: &'s Value, key: &str) -> &'s Value {
    schema["properties"].get(key).unwrap_or(&schema["additionalProperties"])
}
