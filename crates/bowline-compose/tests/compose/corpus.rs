//! kro's own examples and fixtures, read from `shared/corpus` beside the checkout.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bowline_compose::{
    BuiltinSchemas, Definition, Graph, Instance, SchemaSet, compile, compile_all, render_partial,
};
use bowline_core::Limits;
use bowline_template::yaml::{self, Numbers};
pub use bowline_testing::corpus;
use serde_json::Value;

use crate::support::{assert_all_say, check, listed, parse, refusal, rgd};

const REFUSED: [&str; 4] =
    ["aws-ecr-controller", "aws-iam-controller", "aws-sqs-controller", "gcp-gemma-tpu"];

/// Nothing for a file that does not exist.
pub fn documents(file: &Path) -> Vec<Value> {
    let documents =
        yaml::read_all(&fs::read(file).unwrap_or_default(), Numbers::Integers, &Limits::default());
    documents.unwrap().into_iter().map(|document| document.value).collect()
}

/// The definitions that kro accepts, by their folders.
pub fn accepted(corpus: &Path) -> BTreeMap<PathBuf, Definition> {
    let folders = fs::read_dir(corpus.join("rgds")).unwrap().map(|entry| entry.unwrap().path());
    let read = |folder: PathBuf| {
        let file = folder.join("rgd.yaml");
        let parsed =
            Definition::parse_all(file.to_str().unwrap(), &fs::read(&file).unwrap(), &Limits::default());
        (folder, parsed.unwrap_or_else(|errors| panic!("{}", listed(&errors))).remove(0))
    };
    let is_accepted =
        |folder: &PathBuf| folder.is_dir() && !REFUSED.iter().any(|name| folder.ends_with(name));
    folders.filter(is_accepted).map(read).collect()
}

#[test]
fn what_kro_accepts_compiles_offline() {
    let Some(corpus) = corpus() else { return };
    let results: Vec<_> = accepted(&corpus).values().map(|it| compile(it, &BuiltinSchemas)).collect();
    let errors: Vec<_> =
        results.iter().filter_map(|result| result.as_ref().err()).flatten().cloned().collect();
    assert!(errors.is_empty(), "{}", listed(&errors));
    let has_unknown_kind = |graph: &Graph| (0..graph.dag().len()).any(|it| graph.is_namespaced(it).is_none());
    let (custom, builtin): (Vec<_>, Vec<_>) = results.into_iter().flatten().partition(has_unknown_kind);
    assert_eq!((builtin.len(), custom.len()), (31, 23));
    assert!(custom.iter().all(|graph| listed(graph.warnings()).contains("no schema is known")));
}

#[test]
fn chained_definitions_compile_against_each_other() {
    let Some(corpus) = corpus() else { return };
    let all = accepted(&corpus);
    let together = |chain: &[&str]| {
        let definitions: Vec<_> =
            chain.iter().map(|name| all[&corpus.join("rgds").join(name)].clone()).collect();
        compile_all(&definitions, &BuiltinSchemas).map_err(|errors| listed(&errors))
    };
    for chain in [
        &["tenant", "tenant-application", "tenant-environment"][..],
        &["aws-account", "aws-account-eks", "aws-account-network"],
        &["aws-fleet-eks", "aws-fleet-eks-basic", "aws-fleet-vpc"],
        &["aws-valkey", "aws-network"],
    ] {
        let warnings = listed(together(chain).unwrap()[0].warnings());
        assert!(!warnings.contains(" in kro.run/"), "{warnings}");
    }
    // These two have faults that show only against the definitions that they use.
    assert_all_say([
        (
            together(&["aws-service-ingress", "aws-ingress-triangle"]).unwrap_err(),
            "not defined for (string, null)",
        ),
        (
            together(&["lattice-webservice", "lattice", "lattice-webapp"]).unwrap_err(),
            "no field `gatewayClassName`",
        ),
    ]);
}

#[test]
fn what_kro_refuses_fails_for_the_same_reason() {
    let Some(corpus) = corpus() else { return };
    let read = |name: &str| fs::read_to_string(corpus.join("rgds").join(name).join("rgd.yaml")).unwrap();
    let without_first_fault = |name| {
        let text = read(name);
        let lines = text.lines().map(|line| match line.split_once("roleDescription: string |") {
            Some((margin, _)) => format!("{margin}roleDescription: string"),
            None => line.to_owned(),
        });
        lines.collect::<Vec<_>>().join("\n")
    };
    let (bare_word, boolean) = ("is not a marker of the form `key=value`", "longer text, and this is bool");
    assert_all_say([
        (
            refusal(&read("gcp-gemma-tpu")),
            "unknown key `name` [`name`, `namespace` and `selector` belong under",
        ),
        (refusal(&read("aws-ecr-controller")), bare_word),
        (refusal(&read("aws-sqs-controller")), bare_word),
        (refusal(&read("aws-iam-controller")), boolean),
        (refusal(&without_first_fault("aws-ecr-controller")), boolean),
        (refusal(&without_first_fault("aws-sqs-controller")), boolean),
    ]);
}

#[test]
fn the_invalid_instances_are_refused_with_their_fields() {
    let Some(corpus) = corpus() else { return };
    let folder = corpus.join("rgds/validation-markers");
    let definition = parse(&fs::read_to_string(folder.join("rgd.yaml")).unwrap()).unwrap();
    let messages = |instance: &Value| {
        let violations = definition.spec().admit(&instance["spec"], None, &[]).unwrap_err();
        violations.iter().map(|it| it.error.to_string()).collect::<Vec<_>>().join("; ")
    };
    assert_eq!(
        documents(&folder.join("invalid-instances.yaml")).iter().map(messages).collect::<Vec<_>>(),
        [
            "`spec.priorities` must have at most 3 items; `spec.tags` must have at most 3 items",
            "`spec.tags` must have at most 3 items",
            "`spec.tags` must have at least 1 item",
            "`spec.priorities` must have at most 3 items",
            "`spec.username` must have at least 3 characters",
            r"`spec.email` must match the pattern `^[a-zA-Z0-9._%+-]+@[a-zA-Z0-9.-]+\.[a-zA-Z]{2,}$`",
            "`spec.tags[2]` repeats item 0, and the items must be unique",
        ]
    );
}

pub fn instance_of(graph: &Graph, document: &Value) -> Result<Instance, String> {
    let spec = graph.definition().spec().admit(&document["spec"], None, &[]);
    Ok(Instance {
        name: document["metadata"]["name"].as_str().unwrap().to_owned(),
        namespace: "default".to_owned(),
        spec: spec.map_err(|found| listed(&found.into_iter().map(|it| it.error).collect::<Vec<_>>()))?,
        metadata: document["metadata"].as_object().unwrap().clone(),
        ..Instance::default()
    })
}

#[test]
fn every_instance_is_admitted_and_previewed() {
    let Some(corpus) = corpus() else { return };
    let (mut previewed, mut failures) = (0, Vec::new());
    for (folder, definition) in accepted(&corpus) {
        let graph = Arc::new(compile(&definition, &BuiltinSchemas).unwrap());
        for document in documents(&folder.join("instance.yaml")) {
            match instance_of(&graph, &document)
                .and_then(|it| render_partial(&graph, &it).map_err(|it| listed(&it)))
            {
                Ok(_) => previewed += 1,
                Err(error) => failures.push(format!("{}: {error}", folder.display())),
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(previewed > 30);
}

#[test]
fn templates_are_checked_against_real_crds() {
    let Some(corpus) = corpus() else { return };
    let mut schemas = SchemaSet::new();
    documents(&corpus.join("crds/flux-install/install.yaml"))
        .iter()
        .for_each(|object| schemas.add_crd(object));
    let text = rgd(
        "status: {revision: '${release.status.lastAttemptedRevison}'}",
        "- id: release
  template:
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: a}
    spec: {intervall: 5m, suspend: '${schema.metadata.name}', values: {any: [thing]}}",
    );
    assert!(check(&text).is_ok());
    let errors = compile(&parse(&text).unwrap(), &schemas).unwrap_err();
    assert_eq!(errors.len(), 3);
    let expected =
        ["did you mean `lastAttemptedRevision`?", "did you mean `interval`?", "expected bool, found string"];
    assert_all_say(expected.map(|expected| (listed(&errors), expected)));
}
