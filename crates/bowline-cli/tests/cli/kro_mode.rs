//! kro mode against kro's real controller.

use serde_json::json;

use crate::support::definitions::{deployment, resource, settings};
use crate::support::kro::Kro;
use crate::support::{TestStack, eventually};

const DEFINITION: &str = "ResourceGraphDefinition";
const CLAIM: &str = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, \
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";

#[test]
#[ignore = "needs kro's controller, in BOWLINE_KRO_CONTROLLER"]
fn nodes_share_a_definition_which_goes_with_its_last_instance() {
    let stack = TestStack::on(Kro::shared(), "kro-life");
    let inner = |data: &str| {
        let main = resource("main", &settings("${schema.metadata.name}", data));
        stack.definition("Part", "spec: {text: string}, status: {text: '${main.data.text}'}", &[&main])
    };
    inner("text: '${schema.spec.text}'");
    let part = "{apiVersion: kro.run/v1alpha1, kind: Part, metadata: {name: inner}, spec: {text: '${schema.spec.text}'}}";
    stack.definition(
        "Whole",
        "spec: {text: string}, status: {text: '${part.status.text}'}",
        &[&resource("part", part)],
    );
    stack.nodes(&[
        "name: one, definition: Whole.yaml, mode: kro, spec: {text: hello}",
        "name: two, definition: Part.yaml, mode: kro, spec: {text: '${outputs.one.text} again'}",
    ]);
    let changes = stack.applies("", "one installed 1, two installed 1").changes();
    assert_eq!(
        changes[1..],
        [
            format!("created {DEFINITION} part"),
            format!("created {DEFINITION} whole"),
            "created Whole one".into(),
            "created Part two".into()
        ]
    );
    assert_eq!(stack.get("ConfigMap", "two")["data"]["text"], "hello again");
    stack.is_left_alone();
    assert_eq!(
        stack.run_json("outputs two").succeeds().json()["default/kro-life/two"]["state"]["value"],
        "ACTIVE"
    );

    // No instance changes, so only the objects can show that kro has caught up.
    inner("text: '${schema.spec.text}', added: 'yes'").applies("", "one upgraded 2, two upgraded 2");
    assert_eq!(stack.get("ConfigMap", "inner")["data"]["added"], "yes");
    stack.delete("Part", "two");
    stack.applies("", "one unchanged 2, two repaired 2");

    stack.put("{apiVersion: kro.run/v1alpha1, kind: Part, metadata: {name: stranger}, spec: {text: a}}");
    stack.run("delete --yes").succeeds();
    assert_eq!([stack.has(DEFINITION, "whole"), stack.has(DEFINITION, "part")], [false, true]);
    eventually("only the stranger's object is left", || stack.names("ConfigMap") == "stranger");
    stack.delete("Part", "stranger");
    stack.applies("", "one installed 1, two installed 1").prints("ACTIVE");
    stack.run("delete --yes").succeeds();
    assert_eq!([stack.has(DEFINITION, "whole"), stack.has(DEFINITION, "part")], [false, false]);
}

#[test]
#[ignore = "needs kro's controller, in BOWLINE_KRO_CONTROLLER"]
fn kro_takes_over_from_direct_mode_and_deletes_no_claim_unasked() {
    let stack = TestStack::on(Kro::shared(), "kro-takeover");
    let claim = format!("includeWhen: ['${{schema.spec.stores}}'], {}", resource("claim", CLAIM));
    let resources = [&*claim, &resource("web", &deployment("web", "web", "0s"))];
    stack.definition("Store", "spec: {stores: 'boolean | default=true'}", &resources);
    let with = |keys: &str| stack.nodes(&[&format!("name: app, definition: Store.yaml, {keys}")]);
    let uids = || {
        [("PersistentVolumeClaim", "data"), ("Deployment", "web")]
            .map(|(kind, name)| stack.get(kind, name)["metadata"]["uid"].clone())
    };

    with("").applies("", "app installed 1");
    let before = uids();
    with("mode: kro").applies("", "app upgraded 2");
    let metadata = stack.get("Deployment", "web")["metadata"].clone();
    assert_eq!((uids(), &metadata["labels"]["kro.run/owned"]), (before.clone(), &json!("true")));
    assert!(!metadata.to_string().contains("\"bowline"), "{metadata}");
    stack.is_left_alone();

    with("").run("apply").fails_with(&["kro runs Store", "keep `mode: kro`"]);
    with("mode: kro, spec: {stores: false}")
        .run("apply")
        .fails_with(&["kro would delete", "--allow-destroy"]);
    stack.run("delete").fails_with(&["PersistentVolumeClaim", "which kro deletes with it"]);
    assert_eq!((uids(), stack.history("app")), (before, "1 superseded, 2 deployed".to_owned()));
    stack.applies("--allow-destroy", "app upgraded 3");
    assert!(!stack.has("PersistentVolumeClaim", "data"));
}

#[test]
#[ignore = "needs kro's controller, in BOWLINE_KRO_CONTROLLER"]
fn failures_say_what_kro_or_the_pod_says() {
    let stack = TestStack::on(Kro::shared(), "kro-failures");
    let with = |resource: &str, timeout: &str| {
        let node = format!(
            "name: app, definition: Broken.yaml, mode: kro, apply: {{timeout: {timeout}, failureGrace: 1s}}"
        );
        stack.definition("Broken", "", &[resource]).nodes(&[&node]).run("apply")
    };
    let costly = "'string | validation=\"self.split(self).all(a, self.split(a).all(b, a.contains(b)))\"'";
    stack.definition(
        "Costly",
        &format!("spec: {{a: {costly}}}"),
        &[&resource("main", &settings("main", ""))],
    );
    stack.nodes(&["name: app, definition: Costly.yaml, mode: kro, apply: {atomic: true}"]);
    stack.run("apply").fails_with(&["kro refuses ResourceGraphDefinition", "cost"]);
    assert!(!stack.has(DEFINITION, "costly"));

    with(&resource("web", &deployment("web", "web.invalid/web", "0s")), "2m")
        .fails_with(&["web.invalid/web"]);
    let invalid = resource("main", &settings("main", "'not a key': a"));
    stack.run("delete --yes").succeeds();
    with(&invalid, "8s").fails_with(&["Broken", "it is ERROR", "not a key"]);
}

#[test]
#[ignore = "needs kro's controller, in BOWLINE_KRO_CONTROLLER"]
fn a_definition_that_is_someone_elses_is_used_and_left_alone() {
    let stack = TestStack::on(Kro::shared(), "kro-foreign");
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {key: '${random.seededString(12, schema.metadata.uid)}'}}";
    stack.definition("Lent", "status: {key: '${string(keys.data.key)}'}", &[&resource("keys", secret)]);
    stack.put(&stack.read("Lent.yaml"));
    let run = stack.nodes(&["name: app, definition: Lent.yaml, mode: kro"]).applies("", "app installed 1");
    assert_eq!(run.changes(), ["created Lent app"]);
    assert!(!run.stdout.contains(stack.get("Lent", "app")["status"]["key"].as_str().unwrap()), "{run}");
    stack.is_left_alone();

    stack.edit("Lent.yaml", "name: keys", "name: others").run("apply").fails_with(&["belongs to no node"]);
    stack.run("delete --yes").succeeds();
    assert!(stack.has(DEFINITION, "lent"));
}

#[test]
#[ignore = "needs kro's controller, in BOWLINE_KRO_CONTROLLER"]
fn a_field_is_added_previewed_and_sealed_and_no_diff_shows_a_secret() {
    let stack = TestStack::on(Kro::shared(), "kro-previews");
    let with = |password: &str, field: &str, value: &str| {
        let secret = format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: '${{schema.metadata.name}}'}}, stringData: {{key: {password}}}}}"
        );
        let schema = format!("spec: {{after: string, {field}}}, status: {{name: '${{keys.metadata.name}}'}}");
        stack.definition("Vault", &schema, &[&resource("keys", &secret)]).nodes(&[
            &format!("name: one, definition: Vault.yaml, mode: kro, spec: {{{value}}}"),
            &format!("name: two, definition: Vault.yaml, mode: kro, spec: {{after: '${{outputs.one.name}}', {value}}}"),
        ])
    };
    let previewed = |text: &str| {
        let run = stack.run("diff --dry-run --full").succeeds().prints(text);
        assert!(!run.to_string().contains("hunter"), "{run}");
    };
    with("hunter1", "", "");
    previewed("ResourceGraphDefinition");
    stack.applies("", "one installed 1, two installed 1").prints("ACTIVE");
    stack.differs_by("", &[]);

    with("hunter2", "size: integer", "size: 2");
    previewed("spec.size");
    stack.run("plan --bundle plan.tgz").succeeds();
    stack.file("Vault.yaml", "").applies("--from-bundle plan.tgz", "one upgraded 2, two upgraded 2");
    assert_eq!(stack.get("Vault", "two")["spec"], json!({"after": "one", "size": 2}));

    with("hunter2", "size: integer", "")
        .nodes(&["name: one, definition: Vault.yaml, mode: kro, spec: {size: 2}"]);
    stack.applies("--prune", "one unchanged 2, two deleted");
    assert_eq!(
        (stack.names("Vault"), stack.has("Secret", "two"), stack.has(DEFINITION, "vault")),
        ("one".to_owned(), false, true)
    );
}
