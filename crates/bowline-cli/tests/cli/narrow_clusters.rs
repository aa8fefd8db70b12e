//! Clusters that are slow, that grant little, or that other teams share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::locks::{gated, hold, leases};
use crate::support::documents::SETTINGS;
use crate::support::{Helm, Proxy, Request, TestStack, Verdict, eventually};

const SECRET: &str = "{apiVersion: v1, kind: Secret, metadata: {name: own}, stringData: {a: b}}";

/// Writes `narrow.yaml`, for a user with these verbs on Leases and all on the stack's other objects.
fn grant(stack: &TestStack, verbs: &str) {
    let rbac = "apiVersion: rbac.authorization.k8s.io/v1";
    stack.put(&format!(
        "{{{rbac}, kind: Role, metadata: {{name: narrow}}, rules: [{{apiGroups: [''], resources: ['*'], verbs: ['*']}}, \
         {{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [{verbs}]}}]}}"
    ));
    stack.put(&format!(
        "{{{rbac}, kind: RoleBinding, metadata: {{name: narrow}}, subjects: [{{kind: User, name: narrow}}], \
         roleRef: {{kind: Role, name: narrow}}}}"
    ));
    let mut config: Value =
        serde_json::from_slice(&std::fs::read(stack.cluster().kubeconfig()).unwrap()).unwrap();
    config["users"][0]["user"]["as"] = "narrow".into();
    stack.file("narrow.yaml", config.to_string());
    eventually("the role is in force", || stack.run("diff -k narrow.yaml").code == Some(0));
}

fn held(stack: &TestStack) -> Vec<Value> {
    leases(stack).into_iter().filter(|lease| lease["spec"]["holderIdentity"].is_string()).collect()
}

fn wait_for_renewal(stack: &TestStack) {
    let renewed = || held(stack)[0]["spec"]["renewTime"].clone();
    let before = renewed();
    eventually("the Lease is renewed", || renewed() != before);
}

#[test]
fn the_lock_holds_at_five_seconds_a_reply() {
    let stack = gated(TestStack::new("slow-replies"), &["name: next, chart: ./settings, needs: [slow]"]);
    let (is_slow, delayed) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicUsize::new(0)));
    let (switch, count) = (is_slow.clone(), delayed.clone());
    Proxy::start(&stack, move |request| {
        if request.is_for_lock() && switch.load(Ordering::Relaxed) {
            thread::sleep(Duration::from_secs(5));
            count.fetch_add(1, Ordering::Relaxed);
        }
        Verdict::Forward
    });
    let running = hold(&stack, "-k proxy.yaml");
    is_slow.store(true, Ordering::Relaxed);
    eventually("no fast renewal counts any more", || delayed.load(Ordering::Relaxed) >= 3);
    stack.file("go", "");
    assert_eq!(running.finish().succeeds().outcomes(), "next installed 1, slow installed 1");
    assert!(leases(&stack).is_empty());
}

#[test]
fn a_role_for_leader_election_keeps_the_lock_and_gives_it_up() {
    let stack = gated(TestStack::new("lease-update"), &["name: next, chart: ./settings, needs: [slow]"]);
    grant(&stack, "get, list, create, update");
    let running = hold(&stack, "-k narrow.yaml --lock-owner first --lock-ttl 8s");
    wait_for_renewal(&stack);
    // Someone else's write outdates the version that the run has.
    let name = held(&stack)[0]["metadata"]["name"].as_str().unwrap().to_owned();
    stack.patch("Lease", &name, json!({"metadata": {"annotations": {"seen": "yes"}}}));
    wait_for_renewal(&stack);
    stack.run("apply -k narrow.yaml").fails_with(&["locked by first"]);
    stack.file("go", "");
    let run = running.finish().succeeds();
    assert_eq!(run.outcomes(), "next installed 1, slow installed 1");
    assert!(run.events_of("warning").is_empty() && held(&stack).is_empty(), "{run}");
    assert!(stack.run_json("apply -k narrow.yaml").succeeds().events_of("lock-waiting").is_empty());
}

#[test]
fn without_patch_or_delete_a_holder_is_still_taken_over_or_waited_out() {
    let stack = gated(TestStack::new("lease-takeover"), &[]);
    grant(&stack, "get, list, create, update");
    for flags in ["-k narrow.yaml --takeover", "--takeover"] {
        let first = hold(&stack, "-k narrow.yaml --lock-ttl 3s --reapply");
        wait_for_renewal(&stack);
        let second = hold(&stack, &format!("{flags} --lock-ttl 2s --reapply"));
        first.finish().fails_with(&["has lost its lock"]);
        drop(second);
    }
    stack.file("go", "");
    stack.run("apply -k narrow.yaml").succeeds();
    assert!(held(&stack).is_empty());
}

#[test]
fn a_run_that_may_not_renew_its_lease_goes_on_without_it() {
    let stack = gated(TestStack::new("lease-unrenewable"), &["name: next, chart: ./settings, needs: [slow]"]);
    grant(&stack, "get, list, create, delete");
    let mut running = hold(&stack, "-k narrow.yaml --lock-ttl 2s");
    running.wait_for("this run holds no lock");
    stack.file("go", "");
    assert_eq!(running.finish().succeeds().outcomes(), "next installed 1, slow installed 1");
    assert!(leases(&stack).is_empty());
}

/// The namespaces of the Secrets whose data the requests get.
fn namespaces_read(stack: &TestStack, requests: &[Request]) -> Vec<String> {
    let mut namespaces = Vec::new();
    for request in requests.iter().filter(|request| request.path.contains("/secrets")) {
        assert!(!request.path.contains("watch=true"), "{}", request.path);
        if !request.headers.iter().any(|(_, value)| value.contains("PartialObjectMetadata")) {
            let reply = stack
                .cluster()
                .with_client(async |client| client.document(&request.path).await)
                .unwrap_or_default();
            let objects = reply["items"].as_array().cloned().unwrap_or_else(|| vec![reply]);
            namespaces.extend(
                objects
                    .iter()
                    .filter_map(|object| Some(object["metadata"]["namespace"].as_str()?.to_owned())),
            );
        }
    }
    namespaces
}

#[test]
fn a_stack_in_many_namespaces_reads_no_other_teams_secrets() {
    let theirs = TestStack::new("neighbours");
    theirs.chart("app", &[SECRET]).file("own.yaml", SECRET.replace("own", "plain"));
    theirs
        .stack("releases: [{name: shared-name, chart: ./app}]\nmanifests: [{name: plain, path: own.yaml}]")
        .run("apply")
        .succeeds();

    let stack = TestStack::new("spread");
    stack.chart("app", &[SECRET, SETTINGS]).file("own.yaml", SECRET.replace("own", "plain"));
    let releases =
        [1, 2, 3, 4].map(|it| format!("{{name: shared-name, chart: ./app, namespace: spread-{it}}}"));
    stack
        .stack(&format!("releases: [{}]\nmanifests: [{{name: plain, path: own.yaml}}]", releases.join(", ")));
    stack.run("apply").succeeds();
    let lists_of_records = |flags: &str| {
        let proxy = Proxy::start(&stack, |_| Verdict::Forward);
        let run = stack.run_json(&format!("{flags} -k proxy.yaml")).succeeds();
        let seen = proxy.seen();
        let read = namespaces_read(&stack, &seen);
        assert!(!read.is_empty() && read.iter().all(|namespace| namespace.starts_with("spread")), "{read:?}");
        (
            run,
            seen.iter()
                .filter(|request| request.path.contains("owner%3Dhelm") || request.path.contains("sh.helm"))
                .count(),
        )
    };
    let (run, lists) = lists_of_records("apply");
    assert_eq!((run.outcomes().matches("unchanged").count(), lists), (5, 2));

    // Helm's own record has no mark of the stack.
    stack.helm(Helm::V4, "uninstall shared-name -n spread-1").succeeds();
    stack.helm(Helm::V4, "install shared-name ./app -n spread-1").succeeds();
    let (run, lists) = lists_of_records("diff");
    assert!(lists == 3 && !run.stdout.contains("\"install\""), "{lists}: {run}");
}
