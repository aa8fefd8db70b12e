//! The record of runs: `runs`, `status`, `audit` and `export`, and a journal that cannot be written.

use std::fs::{self, File};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{TestStack, find_program};

const JOURNAL: &str = ".bowline/stack/state.sqlite";

fn failed_run(name: &str) -> TestStack {
    let stack = TestStack::new(name).with_workloads();
    let failing = "chart: ./workload, needs: [db], set: {fail: image-pull}, apply: {failureGrace: 1s}";
    stack.releases(&[
        "name: db, chart: ./settings, set: {value: hunter2}",
        &format!("name: api, {failing}"),
        &format!("name: jobs, {failing}"),
        "name: web, chart: ./settings, needs: [api]",
    ]);
    stack
}

#[test]
fn a_run_is_listed_replayed_audited_exported_and_trimmed() {
    let stack = failed_run("recorded");
    stack.run("runs").succeeds().prints("No run is recorded");
    stack.run("audit").fails_with(&["it has no run yet"]);
    stack.run("apply --plan-only").succeeds();
    assert!(!stack.path(".bowline").exists());

    let mut apply = stack.command("apply --run-id first --log-level debug");
    let live = stack.start(apply.env("CI_PIPELINE_URL", "https://ci.example.com/7")).finish().fails_with(&[]);
    stack.run("apply --run-id first --release db").fails_with(&["it already has a run `first`"]);
    stack.applies("--run-id second --release db", "db unchanged 1");
    let runs = stack.run_json("runs").succeeds().json();
    assert_eq!(
        [&runs[0]["runId"], &runs[1]["status"], &runs[2]],
        [&json!("second"), &json!("failed"), &Value::Null]
    );
    stack.run("runs").prints("1 succeeded, 2 failed, 1 blocked");

    stack.file("stack.yaml", "the journal is read without the stack's files");
    let replayed = stack.run("status --run-id first --format tty --log-level debug").succeeds();
    let of_events = |log: &str| -> Vec<String> {
        log.lines()
            .filter(|line| line.contains('\t') && !line.contains("\tafter "))
            .map(str::to_owned)
            .collect()
    };
    assert_eq!(of_events(&replayed.stderr), of_events(&live.stderr));
    assert_eq!(stack.run("status --output raw --tail 1").events()[1]["type"], "run-finished");

    let audit = stack.run_json("audit --run-id first --events 3").succeeds().json();
    assert_eq!(
        (&audit["ciRunUrl"], audit["events"].as_array().unwrap().len()),
        (&json!("https://ci.example.com/7"), 3)
    );
    let causes = audit["failureClusters"].as_array().unwrap();
    assert_eq!((causes.len(), &causes[0]["affectedNodes"]), (1, &json!(2)), "{causes:#?}");
    stack.run("audit --run-id first").succeeds().prints("Failed in 2 nodes").prints("events verify");
    assert!(!String::from_utf8_lossy(&fs::read(stack.path(JOURNAL)).unwrap()).contains("hunter2"));

    let export = stack.run("export --run-id first").succeeds().stdout;
    tar::Archive::new(flate2::read::GzDecoder::new(File::open(export.trim()).unwrap()))
        .unpack(stack.path("unpacked"))
        .unwrap();
    stack.run("runs trim --keep 1").succeeds().prints("Removed 1 run.");
    stack.run("audit --run-id first").fails_with(&["it has no run `first`"]);
    let exported = stack.start(stack.command("audit -o json").env("BOWLINE_STATE_DIR", "unpacked")).finish();
    assert_eq!(exported.succeeds().json()["runDigest"], audit["runDigest"]);
}

#[test]
fn edited_dropped_or_reordered_events_fail_the_audit_and_are_not_acted_on() {
    let stack = TestStack::new("tampered").with_workloads();
    stack.releases(&["name: db, chart: ./settings"]).applies("--run-id one", "db installed 1");
    let intact = fs::read(stack.path(JOURNAL)).unwrap();
    for change in [
        "UPDATE events SET body = replace(body, 'installed', 'unchanged')",
        "DELETE FROM events WHERE seq = 3",
        "DELETE FROM events WHERE seq = (SELECT max(seq) FROM events)",
        "UPDATE events SET seq = -seq WHERE seq IN (2, 3); UPDATE events SET seq = 5 + seq WHERE seq < 0",
        "UPDATE runs SET summary = replace(summary, 'tampered', 'other')",
    ] {
        stack.file(JOURNAL, &intact).run("audit").succeeds();
        rusqlite::Connection::open(stack.path(JOURNAL)).unwrap().execute_batch(change).unwrap();
        for command in
            ["audit", "audit -o html", "status", "export", "apply --resume", "rollback --run-id one"]
        {
            stack.run(command).fails_with(&["the record of run one has been altered"]);
        }
        stack.run("audit --verify=false").succeeds().prints("not verified");
    }
    stack.applies("", "db unchanged 1");
}

#[test]
fn a_run_is_followed_until_it_ends_or_is_killed() {
    let stack = TestStack::new("followed").with_workloads();
    let gate =
        "{type: script, script: {command: [sh, -c, 'echo held; until test -e go; do sleep 0.1; done']}}";
    stack.releases(&[&format!("name: db, chart: ./settings, hooks: {{preApply: [{gate}]}}")]);
    for is_killed in [false, true] {
        let mut apply = stack.start(&mut stack.command("apply --lock=false"));
        apply.wait_for("held");
        let mut follower = stack.start(&mut stack.command("status --follow"));
        follower.wait_for("running the pre-apply hook");
        stack.run("apply --resume").fails_with(&["is still under way"]);
        if is_killed {
            apply.signal(Signal::KILL);
        } else {
            stack.file("go", "");
        }
        apply.finish();
        follower.finish().succeeds().prints(if is_killed { "abandoned after" } else { "1 installed" });
        fs::remove_file(stack.path("go")).ok();
    }
    assert_eq!(stack.run_json("audit").succeeds().json()["status"], "abandoned");
    // This also lets the killed run's hook end.
    stack.file("go", "");
    assert_eq!(stack.run_json("rerun-failed --lock=false").succeeds().outcomes(), "db unchanged 1");
}

#[test]
fn a_full_disk_stops_the_run_before_it_writes_anything_unrecorded() {
    let stack = TestStack::new("full-disk").with_workloads();
    let nodes: Vec<String> = (10..30).map(|number| format!("name: n{number}, chart: ./settings")).collect();
    stack.nodes(&Vec::from_iter(nodes.iter().map(String::as_str)));
    stack.file("blocked", "");
    let blocked = stack.start(stack.command("apply").env("BOWLINE_STATE_DIR", "blocked/state")).finish();
    blocked.fails_with(&["cannot write the journal", "BOWLINE_STATE_DIR"]);
    assert_eq!(stack.names("ConfigMap"), "");

    // No file may grow past 400 blocks, which the journal's log reaches after a few nodes.
    stack.script(
        "limited",
        &format!("trap '' XFSZ; ulimit -f 400; exec {} \"$@\"", env!("CARGO_BIN_EXE_bowline")),
    );
    let plain = stack.command("");
    let mut limited = std::process::Command::new(stack.path("limited"));
    limited.env_clear().envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
    limited.current_dir(stack.path("")).args(["apply", "--concurrency=1"]);
    stack.start(&mut limited).finish().fails_with(&["cannot write the journal", "free some space"]);

    let audit = stack.run_json("audit --events -1").succeeds().json();
    let announced =
        audit["events"].as_array().unwrap().iter().filter(|event| event["type"] == "revision-started");
    let (announced, records) = (announced.count(), stack.list("Secret"));
    assert!(
        (1..nodes.len()).contains(&announced) && records.len() <= announced,
        "{announced} of {}",
        records.len()
    );
    assert!(
        records.iter().all(|record| !record["metadata"]["labels"]["status"].to_string().contains("pending"))
    );

    stack.run("apply --resume").succeeds();
    assert_eq!(stack.names("ConfigMap").split(' ').count(), nodes.len());
}

#[test]
fn the_journal_names_the_commit_and_leaves_the_checkout_clean() {
    let Some(git) = find_program("git") else { return };
    let stack = TestStack::new("committed").with_workloads();
    stack.releases(&["name: db, chart: ./settings"]);
    let git = |arguments: &str| {
        let mut command = std::process::Command::new(&git);
        command.env_clear().current_dir(stack.path("")).args([
            "-c",
            "user.name=Ada",
            "-c",
            "user.email=a@example.com",
        ]);
        stack.start(command.args(arguments.split(' '))).finish().succeeds().stdout
    };
    for arguments in ["init", "add .", "commit -m first"] {
        git(arguments);
    }
    stack.applies("", "db installed 1");
    stack.applies("", "db unchanged 1");
    assert_eq!(git("status --porcelain"), "");
    let audit = stack.run_json("audit").succeeds().json();
    assert_eq!(audit["gitCommit"], git("rev-parse HEAD").trim());
    assert_eq!((&audit["gitAuthor"], &audit["gitDirty"]), (&json!("Ada <a@example.com>"), &json!(false)));
}

#[test]
fn a_failure_that_quotes_a_hooks_environment_is_recorded_without_it() {
    let stack = TestStack::new("hook-token").with_workloads();
    let script = "{command: [sh, -c, 'echo $MODE refused ${AUTH#* }; exit 1'], env: {MODE: prod, AUTH: Bearer t0ken-of-hook}}";
    stack.releases(&[&format!(
        "name: db, chart: ./settings, hooks: {{preApply: [{{type: script, script: {script}}}]}}"
    )]);
    stack.run("apply --run-id=").fails_with(&["an id is one line"]);
    stack.run("apply").fails_with(&["note: prod refused ***"]);
    stack.run_json("audit").succeeds().prints("prod refused ***");
    assert!(!String::from_utf8_lossy(&fs::read(stack.path(JOURNAL)).unwrap()).contains("t0ken-of-hook"));
}

#[test]
fn a_journal_is_read_where_no_file_can_be_made_beside_it() {
    let stack = TestStack::new("read-only").with_workloads();
    stack.releases(&["name: db, chart: ./settings"]).applies("--run-id one", "db installed 1");
    // Permissions would not stop root.
    std::os::unix::fs::symlink("/nowhere/log", stack.path(&format!("{JOURNAL}-wal"))).unwrap();
    stack.run("runs").succeeds().prints("1 succeeded");
    stack.run("audit").succeeds().prints("events verify");
    stack.run("export --out run.tgz").succeeds();
    stack.run("runs trim --keep 0").fails_with(&["cannot write the journal"]);
}
