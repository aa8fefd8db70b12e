//! From Rust types to SimpleSchema.

use std::collections::{BTreeMap, BTreeSet};

use bowline::k8s_openapi::api::core::v1::ResourceRequirements;
use bowline::prelude::*;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::support::{definition, refusal};

fn of<S: JsonSchema>() -> Composition<S, ()> {
    Composition::new("Sample", |_: &mut Graph, _: Expr<S>| ())
}

#[schema]
#[derive(Default)]
enum Tier {
    /// Costs nothing.
    #[default]
    Free,
    PayAsYouGo,
}

#[schema]
struct Database {
    #[schema(default = "10Gi", pattern = r"^\d+Gi$")]
    size: String,
    #[schema(immutable, one_of = [16, 17])]
    major_version: i32,
}

#[schema]
struct Everything {
    /// Says "what" to run.
    #[schema(min_length = 1, validation = "self != 'latest'")]
    image: String,
    #[schema(default = 2, minimum = 0, maximum = 9)]
    replicas: i32,
    #[schema(default = 0.5)]
    ratio: f64,
    #[schema(default)]
    tier: Tier,
    fallback_tier: Option<Tier>,
    #[schema(default = vec![80], max_items = 4)]
    ports: Vec<u16>,
    #[schema(default)]
    zones: BTreeSet<String>,
    database: Database,
    replicas_by_tier: Option<BTreeMap<String, Vec<Tier>>>,
    extra: Option<Json>,
}

#[test]
fn types_defaults_bounds_enums_and_comments_become_markers() {
    let definition = definition(&of::<Everything>());
    let schema = &definition.document()["spec"]["schema"];
    let spec = json!({
        "image": r#"string | required=true minLength=1 validation="self != 'latest'" description="Says \"what\" to run.""#,
        "replicas": "integer | default=2 minimum=0 maximum=9",
        "ratio": "float | default=0.5",
        "tier": r#"string | default="free" enum="payAsYouGo,free""#,
        "fallbackTier": r#"string | enum="payAsYouGo,free""#,
        "ports": "[]PortsItem | default=[80] maxItems=4",
        "zones": "[]string | default=[] uniqueItems=true",
        "database": "Database | required=true",
        "replicasByTier": "map[string][]Tier",
        "extra": "object",
    });
    assert_eq!(schema["spec"], spec);
    let database = json!({
        "size": r#"string | default="10Gi" pattern="^\\d+Gi$""#,
        "majorVersion": r#"integer | required=true enum="16,17" immutable=true"#,
    });
    assert_eq!(
        schema["types"],
        json!({"Database": database, "Tier": r#"string | enum="payAsYouGo,free""#, "PortsItem": "integer | minimum=0 maximum=65535"})
    );
}

#[test]
fn a_default_reads_back_whatever_it_holds() {
    const AWKWARD: &str = "a \"b\" \\n\n[{ c=d";

    #[schema]
    struct Spec {
        #[schema(default = AWKWARD.to_owned())]
        text: String,
        #[schema(default = vec![AWKWARD.to_owned()])]
        list: Vec<String>,
    }
    let admitted = definition(&of::<Spec>()).spec().admit(&json!({}), None, &[]).unwrap();
    assert_eq!(admitted, json!({"text": AWKWARD, "list": [AWKWARD]}));
}

#[test]
fn plain_derives_and_kubernetes_types_work_too() {
    #[derive(Serialize, JsonSchema)]
    struct Spec {
        #[schemars(range(min = 1))]
        shard_count: i32,
        resources: Option<ResourceRequirements>,
    }
    let spec = json!({"shard_count": 1, "resources": {"limits": {"cpu": "1"}}});
    let definition = definition(&of::<Spec>());
    assert_eq!(definition.spec().admit(&spec, None, &[]).unwrap(), spec);
    assert!(definition.spec().admit(&json!({"shard_count": 0}), None, &[]).is_err());
}

#[test]
fn what_no_schema_can_say_is_refused_by_its_path() {
    #[schema]
    enum Source {
        Git { url: String },
        Folder(String),
    }

    #[schema]
    struct Tree {
        children: Vec<Tree>,
        source: Source,
        pair: (i32, String),
    }
    let message = refusal(of::<Tree>());
    for expected in
        ["`spec.children` contains itself", "`spec.source` is a tuple, or an enum", "`spec.pair` is a tuple"]
    {
        assert!(message.contains(expected), "{message}");
    }
    assert!(refusal(of::<String>()).contains("a spec must be a struct"));
}
