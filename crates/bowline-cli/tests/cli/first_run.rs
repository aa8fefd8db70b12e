//! What a newcomer runs first.

use std::fs;

use crate::support::{TestStack, checkout, eventually};

/// Whether a process was started with a path in the test's sandbox folder.
fn has_sandbox_process(stack: &TestStack) -> bool {
    let folder = stack.path("").parent().unwrap().join("sandboxes").display().to_string();
    let mut commands =
        fs::read_dir("/proc").unwrap().flatten().flat_map(|entry| fs::read(entry.path().join("cmdline")));
    commands.any(|command| String::from_utf8_lossy(&command).contains(&folder))
}

#[test]
fn the_demo_applies_in_a_throwaway_sandbox_and_reads_no_kubeconfig() {
    let stack = TestStack::offline("demo");
    stack.copy(&checkout("examples/demo"), "demo").file("poison", "{ not a kubeconfig");
    let mut command = stack.command("apply --sandbox --config demo");
    stack.start(command.env("KUBECONFIG", "poison")).finish().succeeds().prints("6 installed");
    assert_eq!(stack.read("poison"), "{ not a kubeconfig");
    assert!(!has_sandbox_process(&stack));
}

/// A sandbox that `up` started would outlive a failed test.
struct TakeDown<'a>(&'a TestStack);

impl Drop for TakeDown<'_> {
    fn drop(&mut self) {
        self.0.run("sandbox down --all");
    }
}

#[test]
fn the_starter_stack_applies_in_a_sandbox_that_lasts() {
    let stack = TestStack::offline("starter");
    let _guard = TakeDown(&stack);
    stack.run("init shop").succeeds();
    let kubeconfig = stack.run("sandbox up").succeeds().stdout.trim().to_owned();
    let status = stack.run_json("sandbox status").json();
    assert_eq!([&status[0]["state"], &status[0]["kubeconfig"]], ["running", &kubeconfig]);
    assert!(has_sandbox_process(&stack));

    stack.applies("--sandbox --config shop", "backend installed 1, frontend installed 1");
    stack.applies(
        &format!("--kubeconfig {kubeconfig} --config shop"),
        "backend unchanged 1, frontend unchanged 1",
    );

    stack.run("sandbox down").succeeds();
    stack.run("sandbox status").succeeds().prints("No sandbox is up");
    eventually("its processes have ended", || !has_sandbox_process(&stack));
}
