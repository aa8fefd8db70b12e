//! Kills bowline at seeded requests, and has a fresh checkout finish the work.
//!
//! `BOWLINE_CRASH_POINTS` sets the number of kills, and `BOWLINE_CRASH_SEED` chooses them.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::documents::{WEB, delayed, job};
use crate::support::{Proxy, Request, Run, TestStack, Verdict, eventually};

/// A round goes through these, and is killed once in each. The number is the version of the files.
const STEPS: [(&str, u8); 5] =
    [("apply", 1), ("apply", 2), ("rollback app 1", 2), ("rollback plain 1", 2), ("delete --yes", 2)];
const ROUNDS_AT_ONCE: usize = 3;

fn checkout(name: &str, version: u8) -> TestStack {
    let hook = |name, events, policy| {
        job(name, &format!("helm.sh/hook: '{events}', helm.sh/hook-delete-policy: {policy}"))
    };
    let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: migrator, annotations: {
        helm.sh/hook: 'pre-install,pre-upgrade', helm.sh/hook-weight: '-1', helm.sh/hook-delete-policy: hook-succeeded}}}";
    let migrate = delayed(&hook("migrate", "pre-install,pre-upgrade,pre-rollback", "hook-succeeded"), "1s")
        .replace("image: job", "image: job, args: [{{ $password }}]");
    let check = hook("check", "post-install,post-upgrade,post-rollback", "before-hook-creation");
    let seed = hook("seed-{{ .Release.Revision }}", "post-install,post-upgrade", "before-hook-creation")
        .replace("backoffLimit", "ttlSecondsAfterFinished: 0\n  backoffLimit");
    let backup = hook("backup", "pre-delete,post-delete", "hook-succeeded");
    let password = "{{ $password := randAlpha 16 | printf \"p%s\" }}
{apiVersion: v1, kind: Secret, metadata: {name: password}, stringData: {password: {{ $password }} }}";
    let named = |name: &str| {
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{v: v{version}}}}}")
    };
    let pair = |name: &str| [named(name), named(&format!("{name}-{version}"))];

    let stack = TestStack::new(name);
    stack.chart(
        "app",
        &[password, account, &migrate, &check, &seed, &backup, WEB, &pair("app").join("\n---\n")],
    );
    stack.file("plain.yaml", pair("plain").join("\n---\n"));
    let [kept, replaced] = pair("typed");
    stack.definition(
        "Typed",
        "",
        &[&format!("id: kept, template: {kept}"), &format!("id: replaced, template: {replaced}")],
    );
    stack.nodes(&[
        &format!("name: app, chart: ./app, set: {{delay: {version}ms}}"),
        "name: plain, path: plain.yaml",
        "name: typed, definition: Typed.yaml, needs: [app]",
    ]);
    stack
}

/// What has passed the proxy in the current step.
#[derive(Default)]
struct Tally {
    writes: usize,
    /// The body of each Job that was created.
    jobs: Vec<Value>,
    fuse: Option<Fuse>,
}

struct Fuse {
    victim: Pid,
    write: usize,
    is_forwarded: bool,
}

impl Tally {
    /// Only writes are counted: a kill at a read leaves what a kill before the next write does.
    fn judge(&mut self, request: &Request) -> Verdict {
        if request.method == "GET" || (request.is_for_lock() && request.method == "PATCH") {
            return Verdict::Forward;
        }
        self.writes += 1;
        // The number of writes varies a little. The release of the lock in the stack's namespace is always the last.
        let is_last =
            request.is_for_lock() && request.method == "DELETE" && !request.path.contains("/default/");
        if let Some(fuse) = self.fuse.take_if(|fuse| self.writes >= fuse.write || is_last) {
            kill_process(fuse.victim, Signal::KILL).unwrap();
            if !fuse.is_forwarded {
                return Verdict::ResetBefore;
            }
        }
        if request.method == "PATCH" && request.path.contains("/jobs/") {
            self.jobs.push(serde_json::from_str(&request.body).unwrap());
        }
        Verdict::Forward
    }
}

/// What a step came to.
#[derive(Debug, PartialEq)]
struct State {
    objects: BTreeMap<String, Value>,
    /// Each time that a Job was created, without the number in its name.
    jobs: Vec<String>,
}

struct Round {
    name: String,
    kubeconfig: String,
    tally: Arc<Mutex<Tally>>,
}

impl Round {
    fn new(name: String) -> Self {
        let (stack, tally) = (TestStack::new(&name), Arc::<Mutex<Tally>>::default());
        let shared = tally.clone();
        Proxy::start(&stack, move |request| shared.lock().unwrap().judge(request));
        Self { name, kubeconfig: stack.read("proxy.yaml"), tally }
    }

    /// `kill` is the number of a write, and whether the server still gets that one.
    fn run(&self, (command, version): (&str, u8), kill: Option<(usize, bool)>) -> (TestStack, Run) {
        let stack = checkout(&self.name, version);
        stack.file("proxy.yaml", &self.kubeconfig);
        let ttl = if kill.is_some() { "1s" } else { "15s" };
        let mut tally = self.tally.lock().unwrap();
        let running = stack.start(&mut stack.command(&format!("{command} -k proxy.yaml --lock-ttl {ttl}")));
        tally.fuse = kill.map(|(write, is_forwarded)| Fuse { victim: running.pid(), write, is_forwarded });
        drop(tally);
        (stack, running.finish())
    }

    /// Runs the step to its end. Also gives the number of writes since the last step.
    fn complete(&self, step: (&str, u8)) -> (State, usize) {
        let (stack, run) = self.run(step, None);
        assert_journal_verifies(&stack, &run.succeeds());
        let Tally { writes, jobs, .. } = std::mem::take(&mut *self.tally.lock().unwrap());
        assert_records_are_closed(&stack, step.0.starts_with("delete"));
        for migration in jobs.iter().filter(|job| job["metadata"]["name"] == "migrate") {
            let used = migration["spec"]["template"]["spec"]["containers"][0]["args"][0].as_str().unwrap();
            let stored = stack.get("Secret", "password")["data"]["password"].clone();
            assert_eq!(stored, base64::Engine::encode(&base64::prelude::BASE64_STANDARD, used));
        }
        let name_of = |job: &Value| job["metadata"]["name"].as_str().unwrap().replace(char::is_numeric, "");
        (State { objects: objects(&stack), jobs: jobs.iter().map(name_of).collect() }, writes)
    }
}

/// A run that is killed while it takes the lock has recorded nothing yet.
fn assert_journal_verifies(stack: &TestStack, run: &Run) {
    if run.stderr.contains("node-") || run.stderr.contains("phase-started") {
        assert_eq!(stack.run_json("audit").succeeds().json()["integrity"]["eventsOk"], true);
    } else {
        stack.run("runs").succeeds();
    }
}

fn assert_records_are_closed(stack: &TestStack, is_deleted: bool) {
    if is_deleted {
        return assert_eq!(stack.names("Secret"), "");
    }
    for history in [stack.revisions("app"), stack.history("plain"), stack.history("typed")] {
        let is_closed = !history.contains("pending") && !history.contains("uninstalling");
        assert!(
            is_closed && history.ends_with("deployed") && history.matches("deployed").count() == 1,
            "{history}"
        );
    }
}

/// All in the namespace but records, and any Lease that names it.
fn objects(stack: &TestStack) -> BTreeMap<String, Value> {
    eventually("the seed has expired", || !stack.names("Job").contains("seed"));
    let mut objects = BTreeMap::new();
    for kind in ["ConfigMap", "Secret", "Deployment", "ServiceAccount", "Job"] {
        for object in stack.list(kind) {
            let name = object["metadata"]["name"].as_str().unwrap();
            if object["metadata"]["deletionTimestamp"].is_null() && !name.contains('.') {
                let data = if kind == "Secret" { &Value::Null } else { &object["data"] };
                objects.insert(
                    format!("{kind} {name}"),
                    json!([data, object["spec"]["template"]["metadata"]["annotations"]]),
                );
            }
        }
    }
    let is_own = |lease: &Value| lease["metadata"]["annotations"]["bowline.dev/namespaces"] == stack.name;
    objects.extend(
        stack.cluster().list("Lease", None).into_iter().filter(is_own).map(|it| ("Lease".to_owned(), it)),
    );
    objects
}

#[test]
fn after_a_kill_at_any_point_a_fresh_checkout_reaches_the_same_objects() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (points, seed): (u64, u64) = (setting("BOWLINE_CRASH_POINTS", 10), setting("BOWLINE_CRASH_SEED", 1));
    let undisturbed = Round::new("crash-none".to_owned());
    let expected = STEPS.map(|step| undisturbed.complete(step));
    assert_eq!(expected[1].0.jobs, ["migrate", "check", "seed-"]);

    let play = |number: u64| {
        let round = Round::new(format!("crash-{number}"));
        for (step, (state, writes)) in STEPS.into_iter().zip(&expected) {
            let mut dice = DefaultHasher::new();
            (seed, number, step).hash(&mut dice);
            let kill = (1 + (dice.finish() >> 1) as usize % writes, dice.finish() & 1 == 1);
            let point = format!("round {number}, {step:?}, killed at {kill:?} of {writes} writes");
            let (dead, killed) = round.run(step, Some(kill));
            assert_eq!(killed.code, None, "{point}: {killed}");
            assert_journal_verifies(&dead, &killed);
            assert_eq!(&round.complete(step).0, state, "{point}, after:\n{killed}");
        }
    };
    let next = AtomicU64::new(0);
    let unplayed =
        || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|it| it * (STEPS.len() as u64) < points);
    thread::scope(|scope| {
        for _ in 0..ROUNDS_AT_ONCE {
            scope.spawn(|| std::iter::from_fn(unplayed).for_each(play));
        }
    });
}
