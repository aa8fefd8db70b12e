//! Changes one thing in each of many objects of the common kinds, and upgrades a release that Helm or bowline made.
//!
//! `BOWLINE_CONVERGENCE_STEPS` sets the number of changes, and `BOWLINE_CONVERGENCE_SEED` chooses them. With
//! `BOWLINE_CONVERGENCE_PEERS=1`, each Helm makes the same upgrades too, for its count.

use std::collections::{BTreeMap, BTreeSet};

use bowline_core::Limits;
use serde_json::{Value, json};

use super::edits::Schemas;
use super::{fresh, setting};
use crate::support::{Dice, Helm, TestStack};

const POD: &str = "{metadata: {labels: {app: a}}, spec: {nodeSelector: {none: node}, serviceAccountName: a, \
    volumes: [{name: a, emptyDir: {}}], containers: [{name: a, image: app, ports: [{containerPort: 80}], \
    env: [{name: a, value: a}, {name: b, valueFrom: {fieldRef: {fieldPath: metadata.name}}}], \
    readinessProbe: {httpGet: {port: 80}}, lifecycle: {preStop: {sleep: {seconds: 1}}}}]}}";
const SELECTOR: &str = "selector: {matchLabels: {app: a}}";
const FIRST_STATES: [(&str, &str, &str); 18] = [
    ("apps/v1", "Deployment", "spec: {replicas: 0, SELECTOR, template: POD}"),
    ("apps/v1", "Deployment", "spec: {replicas: 0, SELECTOR, strategy: {}, template: POD}"),
    ("apps/v1", "StatefulSet", "spec: {replicas: 0, SELECTOR, updateStrategy: {}, template: POD}"),
    ("apps/v1", "DaemonSet", "spec: {SELECTOR, updateStrategy: {}, template: POD}"),
    ("batch/v1", "Job", "spec: {suspend: true, template: JOB}"),
    (
        "batch/v1",
        "CronJob",
        "spec: {suspend: true, schedule: '0 0 1 1 *', jobTemplate: {spec: {template: JOB}}}",
    ),
    ("v1", "Service", "spec: {ports: [{name: a, port: 80}], selector: {app: a}}"),
    ("v1", "Service", "spec: {clusterIP: None, ports: [{port: 80}]}"),
    ("v1", "Service", "spec: {type: NodePort, externalTrafficPolicy: Local, ports: [{port: 80}]}"),
    ("v1", "ConfigMap", "data: {a: a}"),
    ("v1", "Secret", "stringData: {a: a}"),
    ("v1", "ServiceAccount", "imagePullSecrets: [{name: a}]"),
    ("networking.k8s.io/v1", "Ingress", "spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}"),
    ("networking.k8s.io/v1", "NetworkPolicy", "spec: {podSelector: {}, ingress: [{ports: [{port: 80}]}]}"),
    (
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        "spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}",
    ),
    ("policy/v1", "PodDisruptionBudget", "spec: {minAvailable: 1, SELECTOR}"),
    ("rbac.authorization.k8s.io/v1", "Role", "rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]"),
    (
        "rbac.authorization.k8s.io/v1",
        "RoleBinding",
        "roleRef: {kind: Role, name: a}, subjects: [{kind: User, name: a}]",
    ),
];
/// Who installs. `None` is bowline.
const ORIGINS: [Option<Helm>; 3] = [Some(Helm::V3), Some(Helm::V4), None];
/// After so many rounds the objects start afresh, so that they do not wander too far from the usual.
const ROUNDS_PER_WALK: usize = 5;
/// An object with no valid edit in so many, such as a Role that has lost its rules, goes back to its first state.
const MAX_DRAWS: usize = 200;

/// An object as the files have it, and as an install would make it.
#[derive(Clone)]
struct State {
    document: Value,
    fresh: Value,
}

/// What went wrong, by the name of the object.
type Faults = BTreeMap<String, Vec<String>>;

fn first_documents() -> Vec<Value> {
    let job = POD.replace("spec: {", "spec: {restartPolicy: Never, ");
    let document = |(index, (version, kind, rest)): (usize, &(&str, &str, &str))| {
        let rest = rest.replace("SELECTOR", SELECTOR).replace("POD", POD).replace("JOB", &job);
        let text = format!("{{apiVersion: {version}, kind: {kind}, metadata: {{name: o{index}}}, {rest}}}");
        bowline_template::yaml::deserialize(text.as_bytes(), &Limits::default()).unwrap()
    };
    FIRST_STATES.iter().enumerate().map(document).collect()
}

fn write_chart(stack: &TestStack, states: &[State]) {
    let documents: Vec<String> = states.iter().map(|state| format!("{:#}", state.document)).collect();
    stack.chart("app", &Vec::from_iter(documents.iter().map(String::as_str)));
}

fn check(stack: &TestStack, states: &[State], when: &str, faults: &mut Faults) {
    for State { document, fresh } in states {
        let [kind, name] = [&document["kind"], &document["metadata"]["name"]].map(|it| it.as_str().unwrap());
        for line in fresh::differences(stack.cluster().get(kind, &stack.name, name).as_ref(), fresh) {
            faults.entry(name.to_owned()).or_default().push(format!("after the {when}, {line}"));
        }
    }
}

/// Gives the faults, and how many objects were refused at first and then replaced.
fn with_bowline(stack: &TestStack, origin: Option<Helm>, [before, after]: [&[State]; 2]) -> (Faults, usize) {
    let configure =
        |replace: &Value| stack.app(&format!("apply: {{wait: false, atomic: false, replace: {replace}}}"));
    write_chart(stack, before);
    match origin {
        Some(helm) => stack.helm(helm, "install app ./app --create-namespace").succeeds(),
        None => configure(&json!([])).run("apply").succeeds(),
    };
    write_chart(stack, after);
    let mut replaced = BTreeSet::new();
    let mut run = configure(&json!([])).run_json("apply");
    if run.outcomes().is_empty() {
        let hint = regex::Regex::new(r"apply.replace: \[\{kind: (\w+), name: (\w+)\}\]").unwrap();
        let printed = run.to_string();
        replaced.extend(hint.captures_iter(&printed).map(|found| (found[1].to_owned(), found[2].to_owned())));
        assert_eq!(stack.revisions("app"), "1 deployed", "{run}");
        let rules = replaced.iter().map(|(kind, name)| json!({"kind": kind, "name": name})).collect();
        run = configure(&rules).run_json("apply");
    }
    let mut faults = Faults::new();
    check(stack, after, "upgrade", &mut faults);
    let diff = stack.run("diff --detailed-exitcode");
    // A rollback may meet a field that could be set, and cannot be unset.
    let rollback = configure(&json!([{"kind": "*", "name": "*"}])).run("rollback app");
    check(stack, before, "rollback", &mut faults);
    for failed in [run, diff, rollback].iter().filter(|run| run.code != Some(0)) {
        faults
            .entry("a run".to_owned())
            .or_default()
            .push(failed.to_string().lines().rev().take(12).collect::<Vec<_>>().join("\n"));
    }
    (faults, replaced.len())
}

/// Helm goes on past an object that is refused, so each can be judged by itself.
fn with_helm(stack: &TestStack, helm: Helm, [before, after]: [&[State]; 2]) -> Faults {
    let mut faults = Faults::new();
    write_chart(stack, before);
    stack.helm(helm, "install app ./app --create-namespace").succeeds();
    write_chart(stack, after);
    stack.helm(helm, "upgrade app ./app");
    check(stack, after, "upgrade", &mut faults);
    stack.helm(helm, "rollback app 1");
    check(stack, before, "rollback", &mut faults);
    faults
}

#[test]
fn one_change_at_a_time_ends_where_an_install_would() {
    let rounds = setting("BOWLINE_CONVERGENCE_STEPS", 100).div_ceil(FIRST_STATES.len());
    let mut dice = Dice(setting("BOWLINE_CONVERGENCE_SEED", 1) as u64);
    let peers = if setting("BOWLINE_CONVERGENCE_PEERS", 0) == 1 { &[Helm::V3, Helm::V4][..] } else { &[] };
    let judge = TestStack::new("converge");
    judge.put("{apiVersion: v1, kind: ConfigMap, metadata: {name: home}}");
    let schemas = Schemas::read(judge.cluster(), &first_documents());
    let state = |document: Value| Some(State { fresh: fresh::install(&judge, &document)?, document });
    let first: Vec<State> =
        first_documents().into_iter().map(|it| state(it.clone()).unwrap_or_else(|| panic!("{it}"))).collect();

    let (mut before, mut report) = (Vec::new(), Vec::new());
    let (mut failed, mut replaced, mut failed_by_peers) = (0, 0, [0; 2]);
    for round in 0..rounds {
        if round % ROUNDS_PER_WALK == 0 {
            before.clone_from(&first);
        }
        let step = |(old, first): (&State, &State)| {
            let mut edits = std::iter::repeat_with(|| schemas.edit(&old.document, &mut dice)).take(MAX_DRAWS);
            let valid = edits.find_map(|edited| (edited != old.document).then(|| state(edited)).flatten());
            valid.unwrap_or_else(|| first.clone())
        };
        let after: Vec<State> = before.iter().zip(&first).map(step).collect();
        let origin = ORIGINS[round % ORIGINS.len()];
        let stack = TestStack::new(&format!("converge-{round}"));
        let (faults, count) = with_bowline(&stack, origin, [&before, &after]);
        (failed, replaced) = (failed + faults.len(), replaced + count);
        for (name, lines) in faults {
            let index = name.strip_prefix('o').and_then(|digits| digits.parse::<usize>().ok());
            let change = index.map(|at| {
                (
                    &after[at].document["kind"],
                    fresh::differences(Some(&before[at].document), &after[at].document),
                )
            });
            report.push(format!("round {round} from {origin:?}, {name} {change:?}:\n{}", lines.join("\n")));
        }
        let mut used = vec![stack];
        for (index, &helm) in peers.iter().enumerate() {
            let stack = TestStack::new(&format!("converge-{round}-{index}"));
            failed_by_peers[index] += with_helm(&stack, helm, [&before, &after]).len();
            used.push(stack);
        }
        // A long run would use up the cluster's addresses.
        for stack in used {
            for service in stack.list("Service") {
                stack.delete("Service", service["metadata"]["name"].as_str().unwrap());
            }
        }
        before = after;
    }
    let steps = rounds * FIRST_STATES.len();
    eprintln!(
        "of {steps} steps, bowline converges in {}; {replaced} of them took a replacement",
        steps - failed
    );
    peers
        .iter()
        .zip(failed_by_peers)
        .for_each(|(helm, failed)| eprintln!("Helm {helm:?} in {}", steps - failed));
    assert!(report.is_empty(), "{}", report.join("\n\n"));
}
