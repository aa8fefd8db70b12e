//! Runs whose watches fail or fall behind, and whose replies get lost.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::support::documents::{SETTINGS, WEB, job};
use crate::support::{Proxy, Request, TestCluster, TestStack, Verdict, eventually};

fn is_watch(request: &Request) -> bool {
    request.path.contains("watch=true")
}

fn creates_job(request: &Request) -> bool {
    matches!(request.method.as_str(), "POST" | "PATCH") && request.path.contains("/jobs")
}

#[test]
fn a_rollout_is_followed_by_reading_while_watches_are_throttled() {
    let stack = TestStack::new("throttled-watch");
    stack.chart("app", &[WEB]).app("set: {delay: 4s}");
    Proxy::start(&stack, |request| {
        if is_watch(request) {
            Verdict::status(429, "TooManyRequests", "slow down")
        } else {
            Verdict::Forward
        }
    });
    stack.applies("-k proxy.yaml", "app installed 1").prints("a watch fails").prints("slow down");
    stack.run("delete -k proxy.yaml").succeeds();
}

#[test]
fn an_object_is_read_before_a_silent_watch_times_it_out() {
    let stack = TestStack::new("silent-watch");
    stack.chart("app", &[WEB]).app("set: {delay: 1s}, apply: {timeout: 3s}");
    Proxy::start(&stack, |request| {
        if is_watch(request) {
            loop {
                std::thread::park();
            }
        }
        // However slow the machine, the answer is that of a finished rollout.
        let deployment = || TestCluster::shared().get("Deployment", "silent-watch", "web");
        if request.method == "GET" && request.path.ends_with("/deployments/web") {
            eventually("it is ready", || {
                deployment().is_none_or(|it| it["status"]["availableReplicas"] == 1)
            });
        }
        Verdict::Forward
    });
    stack.applies("-k proxy.yaml", "app installed 1");
}

#[test]
fn a_hook_with_a_generated_name_is_created_once_though_the_reply_is_lost() {
    let stack = TestStack::new("lost-reply");
    let hook =
        job("migrate-", "helm.sh/hook: pre-install").replace("{name: migrate-", "{generateName: migrate-");
    stack.chart("app", &[SETTINGS, &hook]).app("");
    let is_lost = AtomicBool::new(false);
    Proxy::start(&stack, move |request| {
        if creates_job(request) && !is_lost.swap(true, Ordering::Relaxed) {
            Verdict::ResetAfter
        } else {
            Verdict::Forward
        }
    });
    stack.applies("-k proxy.yaml", "app installed 1");
    let jobs = stack.list("Job");
    assert_eq!(jobs.len(), 1);
    assert_eq!(jobs[0]["metadata"]["generateName"], "migrate-");
    assert_eq!(jobs[0]["status"]["succeeded"], 1);
}

#[test]
fn a_hook_that_expires_is_sent_again_only_if_it_never_arrived() {
    for (name, arrives, expected_sends) in [("expired-reply", true, 1), ("lost-request", false, 2)] {
        let stack = TestStack::new(name);
        let hook = job("migrate", "helm.sh/hook: pre-install");
        let hook = hook.replace("backoffLimit: 0", "backoffLimit: 0\n  ttlSecondsAfterFinished: 0");
        stack.chart("app", &[SETTINGS, &hook]).app("");
        let sends = AtomicUsize::new(0);
        let proxy = Proxy::start(&stack, move |request| {
            if creates_job(request) && sends.fetch_add(1, Ordering::Relaxed) == 0 {
                return if arrives { Verdict::ResetAfter } else { Verdict::ResetBefore };
            }
            if arrives && request.method == "GET" && request.path.ends_with("/jobs/migrate") {
                eventually("the Job has expired", || {
                    TestCluster::shared().get("Job", name, "migrate").is_none()
                });
            }
            Verdict::Forward
        });
        stack.applies("-k proxy.yaml", "app installed 1");
        assert_eq!(proxy.seen().iter().filter(|request| creates_job(request)).count(), expected_sends);
    }
}
