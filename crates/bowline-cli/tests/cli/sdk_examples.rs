//! The examples of the `bowline` crate, each run as a process of its own.

use std::path::Path;
use std::process::Command;

use crate::support::{Run, TestCluster, TestStack, kro};

/// `None` if `cargo test` was asked for this crate alone, and so has not built them.
pub fn example(stack: &TestStack, name: &str, arguments: &[&str]) -> Option<Run> {
    let program = Path::new(env!("CARGO_BIN_EXE_bowline")).with_file_name("examples").join(name);
    let mut command = Command::new(bowline_testing::built(program, "cargo build -p bowline --examples")?);
    command.args(arguments).env("KUBECONFIG", stack.cluster().kubeconfig()).current_dir(stack.path(""));
    Some(stack.start(&mut command).finish().succeeds())
}

#[test]
fn each_definition_is_valid_here_and_under_the_crd_of_kro() {
    let cluster = TestCluster::start();
    let stack = TestStack::on(cluster.clone(), "sdk-definitions");
    let has_crds = kro::install_crds(&cluster).is_some();
    for name in ["webapp", "nesting", "custom_resource"] {
        let Some(printed) = example(&stack, name, &[]) else { return };
        stack.file("definition.yaml", &printed.stdout).run("validate definition.yaml").succeeds();
        if has_crds {
            assert!(stack.put(&printed.stdout)["spec"]["resources"][0]["id"].is_string());
        }
    }
}

#[test]
fn a_second_process_lists_checks_and_deletes_what_the_first_deployed() {
    let stack = TestStack::new("sdk-webapp");
    let Some(deployed) = example(&stack, "webapp", &["--deploy"]) else { return };
    let address = &stack.cluster().get("Service", "webapp", "shop").unwrap()["spec"]["clusterIP"];
    deployed.prints(&format!("url: \"http://{}\"", address.as_str().unwrap())).prints("available: true");

    let run = |flag| example(&stack, "webapp", &[flag]).unwrap();
    run("--list").prints("shop is Healthy").prints("StatefulSet webapp/shop-db: it is ready");
    stack.cluster().delete("Service", "webapp", "shop-db");
    run("--list").prints("shop is Failed").prints("Service webapp/shop-db: it does not exist");
    run("--delete").prints("deleted shop");
    assert_eq!(run("--list").stdout, "");
    for kind in ["Deployment", "StatefulSet", "Service", "Secret"] {
        assert_eq!(
            stack.cluster().list(kind, Some("webapp")),
            [(); 0].map(serde_json::Value::from),
            "{kind}"
        );
    }
}

#[test]
fn the_status_of_a_nested_call_reaches_its_caller() {
    let stack = TestStack::new("sdk-nesting");
    let Some(deployed) = example(&stack, "nesting", &["--deploy"]) else { return };
    deployed.prints("ready_replicas: 1").prints("\"shop-south\"");
    let get = |kind, name| stack.cluster().get(kind, "nesting", name).unwrap();
    let address = format!("{}:7000", get("Service", "shop-pages")["spec"]["clusterIP"].as_str().unwrap());
    assert_eq!(get("ConfigMap", "shop-north")["data"]["pages"], address);
    assert_eq!(get("Deployment", "shop-pages")["status"]["readyReplicas"], 2);
}

#[test]
fn a_custom_resource_is_typed_as_any_other() {
    let stack = TestStack::new("sdk-custom");
    let Some(deployed) = example(&stack, "custom_resource", &["--deploy"]) else { return };
    deployed.prints("\"@hourly\"").prints("\"none yet\"");
    assert_eq!(stack.cluster().get("Backup", "volumes", "uploads").unwrap()["spec"]["keepLast"], 48);
}

#[test]
fn a_stack_built_in_code_wires_a_release_to_a_composition() {
    let stack = TestStack::new("sdk-stack");
    let Some(planned) = example(&stack, "stack", &[]) else { return };
    planned.prints(r#"default/jobs/worker needs ["default/jobs/queue"]"#);
    let run = |flag| example(&stack, "stack", &[flag]).unwrap();
    run("--deploy");
    let get = |kind, name| stack.cluster().get(kind, "jobs", name);
    let host = get("Service", "queue").unwrap()["spec"]["clusterIP"].as_str().unwrap().to_owned();
    let worker = get("Deployment", "worker").unwrap();
    assert_eq!(
        worker["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"],
        format!("nats://{host}:4222")
    );
    run("--diff").prints("add: 0, change: 0");
    run("--delete");
    assert_eq!(get("Service", "queue"), None);
}
