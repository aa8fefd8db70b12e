//! Takes public charts from one set of values, or one version, to the next and back.
//!
//! `BOWLINE_TEST_CHARTS` sets how many of the corpus's charts are taken. `BOWLINE_TEST_HISTORIES` names a folder with a
//! folder for each chart, whose entries are its versions in the order of their names.
#![expect(clippy::print_stderr, reason = "a long run reports its counts as it goes")]

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bowline_core::Limits;
use serde_json::Value;

use super::{fresh, setting};
use crate::support::{Helm, Run, TestCluster, TestStack, corpus};

/// Charts bring cluster-wide objects that clash, and a smaller cluster is a faster one.
const CHARTS_PER_CLUSTER: usize = 6;
/// A copy under another name says nothing about these, or a controller has a say in them.
const UNCOMPARED: [&str; 4] = ["CustomResourceDefinition", "APIService", "PersistentVolumeClaim", "Pod"];
/// The chart's own `fail`, and a smaller claim for a pod that runs.
const FORBIDDEN: [&str; 2] = ["render-failed", "cannot be replaced while the pod"];

/// A chart and its values.
type Input = (PathBuf, Option<PathBuf>);

#[derive(Debug, Default)]
struct Counts {
    converged: usize,
    /// Of those, how many took a way on that a refusal had named.
    after_a_refusal: usize,
    /// Steps to an input that does not install here.
    unusable: usize,
    /// Upgrades that no tool can make, and that were refused before any write.
    forbidden: usize,
    faults: Vec<String>,
}

fn configure(stack: &TestStack, (chart, values): &Input, replace: &str) {
    let values = Vec::from_iter(values);
    let apply = format!("wait: false, atomic: false, timeout: 20s, replace: [{replace}]");
    stack.releases(&[&format!(
        "name: {}, chart: {chart:?}, values: {values:?}, apply: {{{apply}}}",
        stack.name
    )]);
}

/// How the live objects differ from what an install of the deployed manifest would give.
fn differences(stack: &TestStack) -> Vec<String> {
    let manifest = stack.helm(Helm::V4, &format!("get manifest {}", stack.name)).succeeds().stdout;
    let numbers = bowline_template::yaml::Numbers::Integers;
    let documents =
        bowline_template::yaml::read_all::<Value>(manifest.as_bytes(), numbers, &Limits::default()).unwrap();
    let objects: Vec<Value> =
        documents.into_iter().flat_map(|it| bowline_kube::object::flatten(it.value)).collect();
    let is_scaled = objects.iter().any(|object| object["kind"] == "HorizontalPodAutoscaler");
    let mut lines = Vec::new();
    for object in &objects {
        let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(|it| it.as_str().unwrap());
        let Some(fresh) = fresh::install(stack, object).filter(|_| !UNCOMPARED.contains(&kind)) else {
            continue;
        };
        let resource = stack.cluster().resource_in(object["apiVersion"].as_str().unwrap(), kind).unwrap();
        let namespace = fresh["metadata"]["namespace"].as_str();
        let live =
            stack.cluster().with_client(async |client| client.get(&resource, namespace, name).await).unwrap();
        let is_a_controllers = |line: &String| {
            (is_scaled && line.starts_with("spec.replicas"))
                || (object["aggregationRule"].is_object() && line.starts_with("rules"))
                || (object["type"] == "kubernetes.io/service-account-token")
        };
        let found =
            fresh::differences(live.as_ref(), &fresh).into_iter().filter(|line| !is_a_controllers(line));
        lines.extend(found.map(|line| format!("{kind} {name}: {line}")));
    }
    lines
}

/// Runs the command, and again with the way on that a refusal before any write names. Says whether it had to.
fn run_as_hinted(stack: &TestStack, input: &Input, command: &str) -> (Run, bool) {
    configure(stack, input, "");
    // A rollback goes on past a refusal, so only its dry run names one before any write.
    let is_rollback = command.starts_with("rollback");
    let run = if is_rollback { stack.run(&format!("{command} --dry-run")) } else { stack.run_json(command) };
    let printed = run.to_string();
    let names_a_way = printed.contains("apply.replace") || printed.contains("--allow-destroy");
    if run.code == Some(0) || !names_a_way || !(is_rollback || run.outcomes().is_empty()) {
        return (if is_rollback { stack.run_json(command) } else { run }, false);
    }
    configure(stack, input, "{kind: '*', name: '*'}");
    (stack.run_json(&format!("{command} --allow-destroy")), true)
}

fn error_of(run: &Run) -> String {
    let errors =
        run.events().into_iter().filter(|event| !event["error"].is_null() || !event["errors"].is_null());
    errors
        .map(|event| event.to_string())
        .chain([run.stderr.clone()])
        .collect::<String>()
        .chars()
        .take(900)
        .collect()
}

/// Whether the input installs, once the release is out of the way.
fn installs(stack: &TestStack, input: &Input) -> bool {
    stack.run("delete --allow-destroy");
    configure(stack, input, "");
    stack.run("apply").code == Some(0)
}

fn walk(stack: &TestStack, inputs: &[Input], counts: &mut Counts) {
    let mut is_installed = false;
    for input in inputs {
        if !is_installed {
            is_installed = installs(stack, input);
            counts.unusable += usize::from(!is_installed);
            continue;
        }
        let (upgrade, was_refused) = run_as_hinted(stack, input, "apply");
        let mut faults = Vec::new();
        if upgrade.code != Some(0) {
            is_installed = installs(stack, input);
            if !is_installed {
                counts.unusable += 1;
                continue;
            }
            if upgrade.outcomes().is_empty() && FORBIDDEN.iter().any(|sign| upgrade.stdout.contains(sign)) {
                counts.forbidden += 1;
                continue;
            }
            faults.push(error_of(&upgrade));
        } else if upgrade.outcomes().contains("upgraded") {
            faults.extend(differences(stack));
            let diff = stack.run("diff --detailed-exitcode");
            faults.extend((diff.code != Some(0)).then(|| diff.to_string()));
            let (rollback, _) = run_as_hinted(stack, input, &format!("rollback {}", stack.name));
            faults.extend((rollback.code != Some(0)).then(|| format!("rollback: {}", error_of(&rollback))));
            faults.extend(differences(stack).iter().map(|line| format!("after the rollback, {line}")));
            let (again, _) = run_as_hinted(stack, input, "apply");
            faults.extend((again.code != Some(0)).then(|| format!("once more: {}", error_of(&again))));
        }
        if faults.is_empty() {
            counts.converged += 1;
            counts.after_a_refusal += usize::from(was_refused);
        } else {
            eprintln!("{input:?}:\n{}\n", faults.join("\n"));
            counts.faults.push(format!("{input:?}"));
        }
    }
}

fn walk_all(charts: &[Vec<Input>]) {
    let mut counts = Counts::default();
    for (number, batch) in charts.chunks(CHARTS_PER_CLUSTER).enumerate() {
        let cluster = TestCluster::start();
        for (index, inputs) in batch.iter().enumerate() {
            walk(&TestStack::on(cluster.clone(), &format!("r{index}")), inputs, &mut counts);
        }
        eprintln!("after batch {number} of {} charts: {counts:?}", charts.len());
    }
    assert!(counts.faults.is_empty() && counts.converged > 0, "{counts:#?}");
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut all: Vec<PathBuf> =
        std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    all.sort();
    all
}

#[test]
fn public_charts_go_from_one_input_to_the_next_and_back() {
    if let Some(folder) = std::env::var_os("BOWLINE_TEST_HISTORIES") {
        let versions = |chart: &PathBuf| entries(chart).into_iter().map(|version| (version, None)).collect();
        return walk_all(&Vec::from_iter(entries(Path::new(&folder)).iter().map(versions)));
    }
    let Some(corpus) = corpus() else { return };
    let folder = corpus.join("charts").canonicalize().unwrap();
    let mut charts: BTreeMap<&str, Vec<Input>> = BTreeMap::new();
    let table = std::fs::read_to_string(folder.join("cases.tsv")).unwrap();
    for row in table.lines().skip(1).map(|line| Vec::from_iter(line.split('\t'))) {
        charts
            .entry(row[0])
            .or_default()
            .push((folder.join(row[0]), (row[1] != "-").then(|| folder.join(row[1]))));
    }
    let mut several: Vec<Vec<Input>> = charts.into_values().filter(|inputs| inputs.len() > 1).collect();
    // The smallest first, so that a short run is quick.
    several.sort_by_key(|inputs| std::fs::metadata(&inputs[0].0).unwrap().len());
    several.truncate(setting("BOWLINE_TEST_CHARTS", 2));
    walk_all(&several);
}
