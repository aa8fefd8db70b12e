//! Flux changes nothing as it takes over, and can remove what it is given. Helm 3 and a forced apply stand in for
//! its controllers here; `controllers.rs` has the real ones.

use std::fs;

use serde_json::{Value, json};

use super::{AUTOSCALER, COUNTS, GENERATED, all_text, documents, kubectl, spec_of};
use crate::support::daemon::free_address;
use crate::support::definitions::settings;
use crate::support::documents::SETTINGS;
use crate::support::objects::deployment;
use crate::support::{Helm, Run, TestStack, find_program};

/// Flux's namespace is the stack's own, which no other test has.
fn hand_over(stack: &TestStack, flags: &str) -> Run {
    stack.run_json(&format!("handoff flux --out out --flux-namespace {} {flags}", stack.name))
}

fn suspended(run: &Run) -> String {
    let nodes = run.json()["suspended"].take();
    let mut names: Vec<&str> =
        nodes.as_array().unwrap().iter().filter_map(|id| id.as_str()?.rsplit('/').next()).collect();
    names.sort_unstable();
    names.join(" ")
}

fn apply_as_flux(stack: &TestStack, node: &str) {
    kubectl(
        stack,
        &format!(
            "apply --server-side --field-manager=kustomize-controller --force-conflicts -k out/nodes/{node}"
        ),
    );
}

fn managers(object: &Value) -> Vec<&str> {
    object["metadata"]["managedFields"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|it| it["manager"].as_str())
        .collect()
}

#[test]
fn a_field_that_is_removed_from_the_files_goes() {
    let Some(_) = find_program("kubectl") else { return };
    let stack = TestStack::new("handed-fields");
    stack.chart("app", &[SETTINGS]).file("own.yaml", settings("own", "mode: live, debug: 'on'"));
    stack.nodes(&["name: own, path: own.yaml", "name: app, chart: ./app"]).run("apply").succeeds();
    let (before, metadata) = (stack.versions(), stack.get("ConfigMap", "own")["metadata"].take());
    assert_eq!(hand_over(&stack, "--dry-run").succeeds().json()["transferred"], 0);
    assert_eq!(stack.versions(), before);

    assert_eq!(hand_over(&stack, "").succeeds().json()["transferred"], 2);
    assert_eq!(hand_over(&stack, "").succeeds().json()["transferred"], 0);
    assert_eq!(managers(&stack.get("ConfigMap", "settings")), ["helm-controller"]);
    stack.is_left_alone();
    apply_as_flux(stack.edit("out/nodes/own/objects.yaml", "  debug: \"on\"\n", ""), "own");
    let after = stack.get("ConfigMap", "own");
    assert_eq!(after["data"], json!({"mode": "live"}));
    assert!(
        ["uid", "labels", "annotations"].iter().all(|key| after["metadata"][key] == metadata[key]),
        "{after}"
    );
}

#[test]
fn replicas_and_filled_blanks_are_left_to_their_controllers() {
    let Some(_) = find_program("kubectl") else { return };
    let objects = [&deployment("replicas: 1,", "", ""), AUTOSCALER, &settings("own", "token: '', a: b")];
    for kind in ["list", "chart"] {
        let stack = TestStack::new(&format!("handed-{kind}"));
        stack.chart("web", &objects);
        stack.nodes(&[if kind == "chart" {
            "name: web, chart: ./web"
        } else {
            "name: web, path: web/templates"
        }]);
        stack.run("apply").succeeds();
        stack.edit_as("scaler", "Deployment", "web", |web| web["spec"]["replicas"] = 4.into());
        stack.edit_as("injector", "ConfigMap", "own", |own| own["data"]["token"] = "filled".into());
        for _ in 0..2 {
            assert_eq!(suspended(&hand_over(&stack, "").succeeds()), "");
        }
        if kind == "chart" {
            let patches =
                &spec_of(&stack, "out/releases.yaml", "web")["postRenderers"][0]["kustomize"]["patches"];
            stack.file(
                "../k/kustomization.yaml",
                json!({"resources": ["all.yaml"], "patches": patches}).to_string(),
            );
            let kustomize =
                format!("cat >../k/all.yaml; {} kustomize ../k", find_program("kubectl").unwrap().display());
            stack
                .script("patch", &kustomize)
                .helm(Helm::V3, "upgrade web ./web --post-renderer ./patch")
                .succeeds();
        } else {
            apply_as_flux(&stack, "web");
        }
        assert_eq!(stack.get("Deployment", "web")["spec"]["replicas"], 4, "{kind}");
        assert_eq!(stack.get("ConfigMap", "own")["data"]["token"], "filled", "{kind}");
    }
}

#[test]
fn integers_and_nulls_render_as_they_did() {
    let stack = TestStack::offline("numbers");
    stack.chart(
        "tagged",
        &[&settings("tagged", "image: 'shop:{{ .Values.tag }}', copies: '{{ add1 .Values.copies }}'")],
    );
    stack
        .chart("counted", &[COUNTS])
        .chart("nulls", &[&settings("nulls", "all: '{{ toJson .Values.config }}'")]);
    stack.file("nulls/values.yaml", "config: {a: 1, b: null}").releases(&[
        "name: tagged, chart: ./tagged, set: {tag: '20240103', copies: '2'}",
        "name: counted, chart: ./counted, set: {size: '5', 'ports[0].number': '80'}",
        "name: nulls, chart: ./nulls",
    ]);
    assert_eq!(suspended(&hand_over(&stack, "").succeeds()), "");
    let ours = stack.run("template").succeeds().stdout;
    for name in ["tagged", "counted", "nulls"] {
        let spec = spec_of(&stack, "out/releases.yaml", name);
        stack.file("values.json", spec["values"].to_string());
        let integers =
            documents(&stack, "out/releases.yaml").into_iter().find(|it| it["kind"] == "ConfigMap").unwrap();
        let set = |from: &Value| {
            let value = &integers["data"][from["valuesKey"].as_str().unwrap()];
            format!(" --set {}={}", from["targetPath"].as_str().unwrap(), value.as_str().unwrap())
        };
        let flags: String = spec["valuesFrom"].as_array().into_iter().flatten().map(set).collect();
        assert_eq!(flags.is_empty(), name != "counted");
        let theirs = stack
            .helm(Helm::V3, &format!("template {name} ./{name} -f values.json{flags}"))
            .succeeds()
            .stdout;
        assert!(ours.contains(theirs.lines().last().unwrap()), "{theirs}\n{ours}");
    }
}

#[test]
fn a_generated_password_is_kept_in_the_cluster_or_its_release_is_suspended() {
    let stack = TestStack::new("handed-passwords");
    let fixed =
        "{apiVersion: v1, kind: Secret, metadata: {name: fixed}, stringData: {a: '{{ randAlpha 12 }}'}}";
    stack.chart("db", &[GENERATED, SETTINGS]).file("db/values.yaml", "auth: {user: '', password: ''}");
    stack.chart("fixed", &[fixed]).chart("bare", &[&settings("{{ .Release.Name }}", "")]).releases(&[
        "name: db, chart: ./db, set: {extra: 'secret://PW'}, inputs: {auth: {password: ''}}",
        "name: fixed, chart: ./fixed",
        "name: api, chart: ./bare, needs: [fixed]",
        "name: web, chart: ./bare, needs: [api]",
    ]);
    stack.run_with_secret("apply", "from-provider").succeeds();
    let before = stack.get("Secret", "db")["data"].take();
    let arguments = "handoff flux --out out --flux-namespace handed-passwords --output json";
    let run = stack
        .run_with_secret(arguments, "from-provider")
        .succeeds()
        .prints("change `data.a` of Secret fixed");
    assert_eq!(suspended(&run), "api fixed web");
    assert_eq!(managers(&stack.get("Secret", "fixed")), ["helm"]);

    let spec = spec_of(&stack, "out/releases.yaml", "db");
    let decoded = |text: &Value| bowline_kube::json::decoded(text.as_str().unwrap()).unwrap();
    let kept =
        decoded(&stack.get("Secret", spec["valuesFrom"][0]["name"].as_str().unwrap())["data"]["values.yaml"]);
    let shown = all_text(&stack.path("out")) + &run.to_string();
    assert!(!shown.contains(&decoded(&before["url"])[11..23]) && !shown.contains("from-provider"), "{shown}");
    stack.file("kept.yaml", kept).file("own.json", spec["values"].to_string());
    stack.helm(Helm::V3, "upgrade db ./db -f kept.yaml -f own.json").succeeds();
    assert_eq!(stack.get("Secret", "db")["data"], before);
    assert_eq!(stack.get("ConfigMap", "settings")["data"]["extra"], "from-provider");
    stack.run_with_secret(arguments, "from-provider").succeeds();
}

#[test]
fn what_is_not_as_the_files_say_is_suspended_until_it_is_applied() {
    let stack = TestStack::new("handed-stale");
    stack
        .chart("app", &[SETTINGS])
        .file("own.yaml", settings("own", "a: one"))
        .file("edited.yaml", settings("edited", "a: one"));
    stack.nodes(&["name: app, chart: ./app", "name: own, path: own.yaml", "name: edited, path: edited.yaml"]);
    stack.run("apply").succeeds();
    stack.edit("app/templates/all.yaml", "red", "blue").edit("own.yaml", "one", "two");
    stack.edit_as("kubectl-edit", "ConfigMap", "edited", |edited| edited["data"]["a"] = "by hand".into());
    let run = hand_over(&stack, "")
        .succeeds()
        .prints("change `data.colour` of ConfigMap settings")
        .prints("set by kubectl-edit");
    assert_eq!((suspended(&run).as_str(), &run.json()["transferred"]), ("app edited own", &json!(0)));
    assert_eq!(spec_of(&stack, "out/kustomizations.yaml", "own")["suspend"], true);

    stack.run("apply --force-conflicts").succeeds();
    fs::remove_dir_all(stack.path("out")).unwrap();
    stack.edit("stack.yaml", "name: handed-stale", "name: another");
    hand_over(&stack, "").fails_with(&["it belongs to the stack `handed-stale`"]);
    assert!(!stack.path("out").exists());
    stack.edit("stack.yaml", "name: another", "name: handed-stale");
    assert_eq!(suspended(&hand_over(&stack, "").succeeds()), "");
}

#[test]
fn a_cluster_that_does_not_answer_stops_all_but_a_dry_run() {
    let stack = TestStack::offline("unreached");
    let cluster = json!({"name": "a", "cluster": {"server": format!("http://{}", free_address())}});
    let context = json!({"name": "a", "context": {"cluster": "a"}});
    stack.file(
        "../home/.kube/config",
        json!({"current-context": "a", "clusters": [cluster], "contexts": [context]}).to_string(),
    );
    stack.chart("app", &[SETTINGS]).app("");
    hand_over(&stack, "").fails_with(&["--dry-run"]);
    hand_over(&stack, "--dry-run").succeeds().prints("nothing is checked against what is deployed");
}

#[test]
fn what_flux_would_mishandle_is_suspended() {
    let stack = TestStack::offline("mishandled");
    let annotated = |name: &str, annotation: &str| {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, annotations: {{{annotation}}}}}}}"
        )
    };
    stack.file("local.yaml", annotated("local", "config.kubernetes.io/local-config: 'true'"));
    stack.file("key.yaml", annotated("key", "'no': a")).file("fine.yaml", annotated("fine", "a: 'no'"));
    stack.file("break.yaml", settings("break", r#"a: "b\u0085c""#));
    stack.chart("big", &[&settings("big", "a: '{{ printf \"%d\" .Values.a }}'")]);
    stack.chart("version", &[&settings("version", "a: '{{ .Capabilities.HelmVersion.Version }}'")]);
    let manifests = ["local", "key", "fine", "break"].map(|name| format!("name: {name}, path: {name}.yaml"));
    let releases =
        ["name: big, chart: ./big, set: {a: '9007199254740993'}", "name: version, chart: ./version"];
    stack.nodes(&Vec::from_iter(manifests.iter().map(String::as_str).chain(releases)));
    assert_eq!(suspended(&hand_over(&stack, "").succeeds()), "big break key local version");
}

#[test]
fn a_secret_is_neither_copied_with_a_chart_nor_set_back() {
    let stack = TestStack::new("handed-pin");
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {name: pin}, stringData: {pin: '{{ .Values.pin }}'}}";
    stack.chart("app", &[secret]).file("app/pin.yaml", "pin: 987654321");
    stack.app("inputs: {pin: 'ref+file://app/pin.yaml#/pin'}").run("apply").succeeds();
    hand_over(&stack, "").fails_with(&["in clear, so nothing was written"]);

    stack.file("app/.helmignore", "pin.yaml").run("apply").succeeds();
    assert_eq!(suspended(&hand_over(&stack, "").succeeds()), "");
    stack.file("app/pin.yaml", "pin: 123456789").run("apply --force-conflicts").succeeds();
    fs::remove_dir_all(stack.path("out")).unwrap();
    hand_over(&stack, "").fails_with(&["has other values than", "kubectl delete secret"]);
    assert!(!stack.path("out").exists());
}
