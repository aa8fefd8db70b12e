//! `bowline handoff flux`.

mod controllers;
mod files;
mod names;
mod rights;
mod rule;
mod sources;

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::support::{Helm, TestCluster, TestStack, corpus, examples, find_program, flux};

fn documents(stack: &TestStack, path: &str) -> Vec<Value> {
    examples::documents(&stack.path(path))
}

/// The name without the digest that makes it unique.
fn stem(name: &Value) -> &str {
    name.as_str().unwrap().rsplit_once('-').unwrap_or_default().0
}

/// The HelmRelease, the Kustomization or the instance in the file that stands for the node.
#[track_caller]
fn object_of(stack: &TestStack, path: &str, node: &str) -> Value {
    let is_its = |object: &Value| {
        let name = &object["metadata"]["name"];
        [name.as_str().unwrap(), stem(name)].contains(&node)
            || object["spec"]["releaseName"] == node
            || stem(name) == format!("{}-{node}", stack.name)
    };
    documents(stack, path).into_iter().find(is_its).unwrap_or_else(|| panic!("{path} has no {node}"))
}

#[track_caller]
fn spec_of(stack: &TestStack, path: &str, node: &str) -> Value {
    object_of(stack, path, node)["spec"].take()
}

fn all_text(folder: &Path) -> String {
    let text_of = |path: &Path| match path.is_dir() {
        true => all_text(path),
        false => String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned(),
    };
    fs::read_dir(folder).unwrap().map(|entry| text_of(&entry.unwrap().path())).collect()
}

/// Runs kubectl against the stack's cluster, and gives what it printed.
#[track_caller]
fn kubectl(stack: &TestStack, arguments: &str) -> String {
    let mut command = Command::new(find_program("kubectl").unwrap());
    command.args(arguments.split(' ')).current_dir(stack.path("")).env("HOME", stack.path("../home"));
    stack.start(command.env("KUBECONFIG", stack.cluster().kubeconfig())).finish().succeeds().stdout
}

/// On a cluster of its own, which has Flux's CRDs and no controller.
fn with_flux_crds(name: &str) -> Option<TestStack> {
    let (corpus, _) = corpus().zip(find_program("kubectl"))?;
    let stack = TestStack::on(TestCluster::start(), name);
    flux::install_crds(stack.cluster(), corpus.join("crds/flux"));
    Some(stack)
}

/// Packs `./NAME` and pushes it under `charts/`. Gives the digest of its manifest.
fn push(stack: &TestStack, name: &str, registry: &str, flags: &str) -> String {
    stack.helm(Helm::V4, &format!("package {name} -d ../packed")).succeeds();
    let arguments = format!("push ../packed/{name}-1.0.0.tgz oci://{registry}/charts --plain-http {flags}");
    let run = stack.helm(Helm::V4, &arguments).succeeds();
    (run.stdout + &run.stderr).lines().find_map(|line| line.strip_prefix("Digest: ")).unwrap().to_owned()
}

/// `me:HUSH`.
const HTPASSWD: &str = "me:$2b$04$2arduU7WT19CLFcI8a5OTew0a5T.PCl7l6zeqs.U6uhbZEcSB/Y9S";

const AUTOSCALER: &str = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, \
    spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 9}}";

/// The Secret `db` gets a new password at each render, unless the value `auth.password` gives one.
const GENERATED: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData:
  url: db://admin:{{ .Values.auth.password | default (randAlpha 12) }}@db";

/// The ConfigMap `counts` tells an integer from a float and from text.
const COUNTS: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: counts}, data: {
  size: '{{ printf \"%d\" .Values.size }}', port: '{{ printf \"%d\" (index .Values.ports 0).number }}' }}";
