//! Twelve public charts as one stack.

use crate::support::{Helm, TestCluster, TestStack, at_rest, corpus};

#[test]
fn the_platform_installs_stays_upgrades_and_goes() {
    let Some(corpus) = corpus() else { return };
    let stack = TestStack::on(TestCluster::start(), "data");
    stack.copy(&corpus.join("platform"), ".");
    for chart in stack.read("stack.yaml").lines().filter_map(|line| line.trim().strip_prefix("chart: ")) {
        stack.copy(&corpus.join("platform").join(chart), chart);
    }
    let listed = || stack.helm(Helm::V4, "list -A -o json").succeeds().json().as_array().unwrap().clone();
    let changed = |outcomes: String| {
        outcomes
            .split(", ")
            .filter(|outcome| !outcome.ends_with("unchanged 1"))
            .collect::<Vec<_>>()
            .join(", ")
    };

    for rights in ["", stack.reader()] {
        let run =
            stack.run(&format!("diff --detailed-exitcode {rights}")).prints("Changes in 12 of 12 nodes");
        assert_eq!((run.code, run.stderr.contains("error")), (Some(2), false), "{run}");
    }
    stack.run("apply").succeeds();
    stack.differs_by("", &[]);
    assert_eq!(listed().iter().filter(|release| release["status"] == "deployed").count(), 12);

    let before = at_rest(|| stack.cluster().versions(None));
    assert_eq!(changed(stack.run_json("apply").succeeds().outcomes()), "");
    let mut written = stack.cluster().versions(None);
    // The stand-in node reports on itself.
    written.retain(|object, version| before.get(object) != Some(version) && !object.starts_with("Node "));
    assert!(written.is_empty(), "{written:?}");

    let replicas = || stack.get("StatefulSet", "redis-replicas")["spec"]["replicas"].clone();
    let password = stack.get("Secret", "redis")["data"].clone();
    stack.edit("stack.yaml", "bitnami-redis.tgz", "bitnami-redis.tgz\n    set: {replica.replicaCount: 1}");
    assert_eq!(changed(stack.run_json("apply").succeeds().outcomes()), "redis upgraded 2");
    assert_eq!((replicas(), &stack.get("Secret", "redis")["data"]), (1.into(), &password));
    stack.helm(Helm::V4, "rollback redis").succeeds();
    assert_eq!(replicas(), 3);

    stack.run("delete --yes").succeeds();
    assert_eq!(listed().len(), 0);
}
