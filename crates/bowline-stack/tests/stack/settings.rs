use std::time::Duration;

use bowline_core::event::Command;
use bowline_stack::{Output, Runner};
use insta::assert_snapshot;

use crate::support::{TestStack, stack};

fn runner(tree: &TestStack) -> Runner {
    tree.plan().stack().runner.clone()
}

#[test]
fn flag_beats_variable_beats_profile_beats_file_beats_default() {
    assert_eq!(runner(&stack("")).concurrency, 32);
    let tree = stack("profiles: {ci: {runner: {concurrency: 3}}}\nrunner: {concurrency: 2}");
    assert_eq!(runner(&tree).concurrency, 2);
    let tree = tree.profile("ci");
    assert_eq!(runner(&tree).concurrency, 3);
    let tree = tree.variable("TORQUE_STACK_CONCURRENCY", "4").variable("BOWLINE_STACK_CONCURRENCY", "");
    assert_eq!(runner(&tree).concurrency, 4);
    let tree = tree.variable("BOWLINE_STACK_CONCURRENCY", "5");
    assert_eq!(runner(&tree).concurrency, 5);
    assert_eq!(runner(&tree.with_flags(|flags| flags.concurrency = Some(6))).concurrency, 6);
}

#[test]
fn each_setting_is_resolved_on_its_own() {
    let root = "
cli: {output: json, inferDeps: true, selector: {releases: ['a, b', c], tags: [file], clusters: [east]}}
profiles: {ci: {cli: {selector: {clusters: []}}}}
";
    let tree = stack(root).profile("ci").variable("TORQUE_STACK_INFER_DEPS", "0").with_flags(|flags| {
        flags.tags = Some(vec!["x,y".to_owned()]);
        flags.releases = Some(Vec::new());
    });
    let settings = tree.load().unwrap().settings;
    assert_eq!((settings.output, settings.infer_deps), (Output::Json, false));
    assert_eq!(settings.selector.tags, ["x", "y"]);
    let of_files = settings.selector.within.unwrap();
    assert_eq!(of_files.releases, ["a", "b", "c"]);
    assert_eq!(of_files.clusters, ["east"]);
}

#[test]
fn a_command_takes_its_own_block() {
    let root = "
cli:
  apply: {retry: 3, dryRun: true, lock: {ttl: 1m}}
  delete: {retry: 0, failFast: false, confirmThreshold: 0}
";
    let mut tree = stack(root).variable("BOWLINE_STACK_DELETE_TAKEOVER", "yes");
    let apply = tree.load().unwrap().settings;
    assert_eq!((apply.attempts, apply.fail_fast, apply.dry_run.value), (3, true, true));
    assert_eq!(apply.lock.ttl.value, Duration::from_mins(1));
    assert_eq!(apply.lock.ttl.origin.to_string(), "`cli.apply.lock.ttl`");
    assert_eq!(apply.lock.takeover.origin.to_string(), "the default");

    tree.command = Command::Delete;
    let delete = tree.load().unwrap().settings;
    assert_eq!((delete.attempts, delete.fail_fast, delete.dry_run.value), (1, false, false));
    assert_eq!((delete.confirm_threshold, delete.lock.ttl.value), (0, Duration::from_secs(15)));
    assert_eq!(delete.lock.takeover.origin.to_string(), "BOWLINE_STACK_DELETE_TAKEOVER");
}

#[test]
fn explicit_keys_beat_the_preset_even_when_zero() {
    let adaptive = runner(&stack("runner: {adaptive: {mode: Conservative, rampMaxFailureRate: 0}}")).adaptive;
    assert_eq!((adaptive.window, adaptive.cooldown_severe, adaptive.ramp_max_failure_rate), (30, 6, 0.0));
}

#[test]
fn a_profile_adds_to_the_limits_by_kind_and_a_flag_replaces_them() {
    let root = "
runner: {limits: {maxParallelKind: {Job: 1, Deployment: 2}}}
profiles: {ci: {runner: {limits: {maxParallelKind: {Job: 3}}}}}
";
    let limits = |tree: &TestStack| format!("{:?}", runner(tree).limits.max_parallel_kind);
    let tree = stack(root).profile("ci");
    assert_eq!(limits(&tree), r#"{"Deployment": 2, "Job": 3}"#);
    let tree = tree.variable("BOWLINE_STACK_MAX_PARALLEL_KIND", "Pod=4, Job=5");
    assert_eq!(limits(&tree), r#"{"Job": 5, "Pod": 4}"#);
    let tree = tree.with_flags(|flags| flags.max_parallel_kind = Some([("DaemonSet".to_owned(), 1)].into()));
    assert_eq!(limits(&tree), r#"{"DaemonSet": 1}"#);
}

#[test]
fn a_bad_value_is_named_by_its_source() {
    let root = "\
runner: {concurrency: 0, kubeQPS: .nan, adaptive: {min: 9, window: 3}}
cli: {delete: {retry: -1}, selector: {gitIncludeDeps: true}}
";
    let tree = stack(root)
        .variable("TORQUE_STACK_INCLUDE_DEPS", "si")
        .variable("BOWLINE_STACK_ADAPTIVE_RAMP_MAX_FAILURE_RATE", "NaN")
        .with_flags(|flags| {
            flags.concurrency = Some(4);
            flags.git_range = Some(" --output=x".to_owned());
        });
    assert_snapshot!(tree.messages(), @r"
    error: stack.yaml:1:23: `runner.concurrency` must be 1 or more
    error: stack.yaml:1:35: `kubeQPS` must be a number, but is `.nan`
    error: stack.yaml:1:68: `runner.adaptive.window` must be 4 or more
    error: stack.yaml:2:23: `retry` must be a whole number, 0 or more, but is `-1`
    error: BOWLINE_STACK_ADAPTIVE_RAMP_MAX_FAILURE_RATE must be between 0 and 1
    error: TORQUE_STACK_INCLUDE_DEPS must be `true` or `false`, but is `si`
    error: --git-range must be a range of revisions, which cannot start with `-`
    error: stack.yaml:2:55: `cli.selector.gitIncludeDeps` has no effect without a git range
      hint: give one, as in `--git-range main...HEAD`
    error: stack.yaml:1:57: `runner.adaptive.min` is 9, which is more than the concurrency of 4 from --concurrency
    ");
}
