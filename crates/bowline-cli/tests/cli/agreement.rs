//! A seeded walk through edits, hand edits, failures and rollbacks, in which each run writes what its diff named.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::definitions::settings;
use crate::support::kinds::{BROKEN, for_each_kind};
use crate::support::{Dice, Proxy, Request, Run, TestStack, Verdict};

const STEPS: usize = 30;
const NAMES: [&str; 7] = ["a", "b", "c", "frozen", "kept", "secret", "claim"];

fn kind_of(name: &str) -> &'static str {
    match name {
        "secret" => "Secret",
        "claim" => "PersistentVolumeClaim",
        _ => "ConfigMap",
    }
}

fn object(name: &str, value: usize) -> String {
    let policy = if name == "kept" { ", helm.sh/resource-policy: keep" } else { "" };
    let rest = match name {
        "frozen" => format!("immutable: true, data: {{v: v{value}}}"),
        "secret" => format!("stringData: {{v: v{value}}}"),
        "claim" => "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}".to_owned(),
        _ => format!("data: {{v: v{value}, k{value}: set}}"),
    };
    format!(
        "{{apiVersion: v1, kind: {}, metadata: {{name: {name}, annotations: {{v: v{value}{policy}}}}}, {rest}}}",
        kind_of(name)
    )
}

/// The name of the object that the request changes, unless that is a record, a Lease or the namespace.
fn written(request: &Request) -> Option<String> {
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    if request.method == "GET"
        || query.contains("dryRun")
        || request.is_for_lock()
        || path.ends_with("/namespaces")
    {
        return None;
    }
    let name = match request.method.as_str() {
        "POST" => {
            serde_json::from_str::<Value>(&request.body).unwrap()["metadata"]["name"].as_str()?.to_owned()
        }
        _ => path.rsplit('/').next()?.to_owned(),
    };
    (!name.starts_with("sh.helm.release.") && !name.starts_with("bowline.")).then_some(name)
}

fn named(diff: &Run) -> BTreeSet<String> {
    let objects = diff.json()["nodes"][0]["objects"].as_array().unwrap().clone();
    let changed = objects.iter().filter(|it| it["action"] != "keep" && it["object"]["kind"] != "Namespace");
    changed.map(|it| it["object"]["name"].as_str().unwrap().to_owned()).collect()
}

fn edit_by_hand(stack: &TestStack, dice: &mut Dice) {
    let name = dice.pick(&["a", "b", "c", "kept"]);
    match (stack.has("ConfigMap", name), dice.below(3)) {
        (true, 0) => stack.delete("ConfigMap", name),
        (true, 1) => drop(stack.put(&settings(name, "v: edited"))),
        (true, _) => drop(stack.patch("ConfigMap", name, json!({"data": {"v": null, "added": "by hand"}}))),
        (false, _) => drop(stack.put(&object(name, 9))),
    }
}

fn walk(stack: &TestStack, kind: &str, seed: u64) {
    let mut dice = Dice(seed);
    let failing: Arc<Mutex<Option<String>>> = Arc::default();
    let target = failing.clone();
    let proxy = Proxy::start(stack, move |request| {
        match target.lock().unwrap().take_if(|it| written(request).as_ref() == Some(it)) {
            Some(_) => Verdict::status(403, "Forbidden", "an injected failure"),
            None => Verdict::Forward,
        }
    });
    let mut values: BTreeMap<&str, usize> = [("anchor", 0), ("a", 0), ("frozen", 0), ("claim", 0)].into();
    let mut ends: BTreeMap<&str, usize> = BTreeMap::new();
    for step in 0..STEPS {
        for _ in 0..dice.below(3) {
            let name = dice.pick(&NAMES);
            if dice.below(3) == 0 {
                values.remove(name)
            } else {
                values.insert(name, dice.below(3))
            };
        }
        if step > 0 && dice.below(3) == 0 {
            edit_by_hand(stack, &mut dice);
        }
        let objects: Vec<String> = values.iter().map(|(name, value)| object(name, *value)).collect();
        let mut objects: Vec<&str> = objects.iter().map(String::as_str).collect();
        let is_rollback = step > 3 && dice.below(5) == 0;
        objects.extend((kind != "graph" && dice.below(10) == 0).then_some(BROKEN));
        let options =
            dice.pick(&["", ", apply: {takeOwnership: true, replace: [{kind: ConfigMap, name: frozen}]}"]);
        stack.nodes(&[&(stack.source(kind, "app", &objects) + options)]);
        let flags = dice.pick(&["", "--force-conflicts", "--force-conflicts --allow-destroy"]);
        let command =
            format!("{} {flags} --kubeconfig proxy.yaml", if is_rollback { "rollback app" } else { "apply" });

        let seen = proxy.seen().len();
        let dry_run = stack.run_json(&format!("{command} --dry-run"));
        assert_eq!(proxy.seen()[seen..].iter().find_map(written), None);
        let expected = named(&dry_run);
        let injects = dry_run.code == Some(0) && dice.below(5) == 0;
        *failing.lock().unwrap() = expected.last().cloned().filter(|_| injects);
        let is_injected = failing.lock().unwrap().is_some();
        let run = stack.run(&command);
        let writes: BTreeSet<String> = proxy.seen()[seen..].iter().filter_map(written).collect();

        let story =
            format!("seed {seed}, {kind}, step {step}: {command}\n{}\n{run}", dry_run.json()["nodes"]);
        assert_eq!(run.code == Some(0), dry_run.code == Some(0) && !is_injected, "{story}");
        let is_blocked =
            dry_run.json()["nodes"][0]["dangers"].as_array().unwrap().iter().any(|it| it["blocks"] == true);
        let end = if run.code == Some(0) {
            assert_eq!(writes, expected, "{story}");
            if is_rollback { "rolled back" } else { "applied" }
        } else if is_blocked {
            assert_eq!(writes, BTreeSet::new(), "{story}");
            "refused"
        } else {
            "failed"
        };
        *ends.entry(end).or_default() += 1;
    }
    assert!(ends.contains_key("applied") && ends.len() >= 3, "the walk is too tame: {ends:?}");
}

/// `BOWLINE_TEST_SEED` chooses another walk.
#[test]
fn each_run_writes_exactly_what_its_dry_run_named() {
    let seed = std::env::var("BOWLINE_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    for_each_kind(&format!("agreement-{seed}"), |stack, kind| walk(stack, kind, seed));
}
