//! Data that a change would take along without naming it.

use serde_json::{Value, json};

use crate::support::definitions::resource;
use crate::support::documents::{CLAIM, SETTINGS, config_map, crd, job};
use crate::support::kro::{crd_of, establish, install_crds};
use crate::support::{Proxy, TestCluster, TestStack, Verdict, corpus, eventually};

const DATABASE: &str = "
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 2
  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}]}}
  volumeClaimTemplates:
    - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";

fn owned_by(owners: &[&Value]) -> Value {
    let reference = |owner: &&Value| {
        let metadata = &owner["metadata"];
        json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"]})
    };
    json!({"metadata": {"ownerReferences": Vec::from_iter(owners.iter().map(reference))}})
}

fn put_claim(stack: &TestStack, owners: &[&Value]) {
    stack.put(CLAIM);
    stack.patch("PersistentVolumeClaim", "data", owned_by(owners));
}

/// Does `work` when the Job `first` is created through `proxy.yaml`.
fn during_hook(stack: &TestStack, work: impl Fn(&TestCluster) + Send + Sync + 'static) {
    Proxy::start(stack, move |request| {
        if request.method == "PATCH" && request.path.contains("/jobs/first") {
            work(&TestCluster::shared());
        }
        Verdict::Forward
    });
}

#[test]
fn an_owner_of_a_claim_is_deleted_only_on_request_by_any_kind_of_node() {
    let owner = "{apiVersion: v1, kind: ConfigMap, metadata: {name: owner}}";
    let other = "{apiVersion: v1, kind: ConfigMap, metadata: {name: other}}";
    for (kind, node) in
        [("chart", "chart: ./app"), ("files", "path: app/templates"), ("graph", "definition: App.yaml")]
    {
        let stack = TestStack::new(&format!("owned-claim-{kind}"));
        let declare = |objects: &[&str]| {
            let resources = objects.iter().enumerate().map(|(index, it)| resource(&format!("r{index}"), it));
            let resources: Vec<String> = resources.collect();
            stack.definition(
                "App",
                "spec: {unused: string}",
                &Vec::from_iter(resources.iter().map(String::as_str)),
            );
            stack.chart("app", objects).nodes(&[&format!("name: app, {node}")])
        };
        declare(&[other, owner]).applies("", "app installed 1");
        stack.put(&config_map("between", ""));
        let between = stack.patch("ConfigMap", "between", owned_by(&[&stack.get("ConfigMap", "owner")]));
        put_claim(&stack, &[&between]);

        stack.run("delete").fails_with(&["PersistentVolumeClaim", "which it owns", "--yes"]);
        declare(&[other])
            .run("apply")
            .fails_with(&["/owner would lose PersistentVolumeClaim", "--allow-destroy"]);
        assert!(stack.has("ConfigMap", "owner"));
        stack.applies("--allow-destroy", "app upgraded 2");
        eventually("the claim is collected", || !stack.has("PersistentVolumeClaim", "data"));
    }
}

#[test]
fn a_claim_with_an_owner_that_stays_is_no_loss() {
    let stack = TestStack::new("two-owners");
    stack.chart("app", &[SETTINGS, &config_map("owner", "")]).app("").applies("", "app installed 1");
    put_claim(&stack, &[&stack.get("ConfigMap", "owner"), &stack.get("ConfigMap", "settings")]);
    stack.chart("app", &[SETTINGS]).applies("", "app upgraded 2");
    assert!(stack.has("PersistentVolumeClaim", "data"));
}

#[test]
fn a_dependent_that_asks_to_be_kept_is_cut_loose() {
    let stack = TestStack::new("kept-dependent");
    let widget = "{apiVersion: kept-dependent.test/v1, kind: Widget, metadata: {name: db}}";
    stack.file("app/crds/widget.yaml", crd("kept-dependent", &["v1"], &[]));
    stack
        .chart("app", &[SETTINGS, widget])
        .app("apply: {wait: false, atomic: false}")
        .applies("", "app installed 1");
    let widgets = bowline_kube::Resource::namespaced("kept-dependent.test/v1", "Widget", "widgets");
    let widget =
        stack.cluster().with_client(async |client| client.get(&widgets, Some(&stack.name), "db").await);
    stack.put(&config_map("keys", "helm.sh/resource-policy: keep"));
    stack.patch("ConfigMap", "keys", owned_by(&[&widget.unwrap().unwrap()]));

    assert_eq!(
        stack.chart("app", &[SETTINGS]).applies("", "app upgraded 2").changes(),
        ["deleted Widget db"]
    );
    assert_eq!(stack.get("ConfigMap", "keys")["metadata"]["ownerReferences"], Value::Null);
}

#[test]
fn neither_replacement_nor_a_delete_policy_takes_an_owned_claim() {
    let stack = TestStack::new("owner-replaced");
    let frozen = format!("{SETTINGS}\nimmutable: true");
    let hook = config_map("hook", "helm.sh/hook: 'pre-install,pre-upgrade'");
    let replace = "apply: {replace: [{kind: ConfigMap, name: settings}]}";
    stack.chart("app", &[&frozen, &hook]).app(replace).applies("", "app installed 1");
    put_claim(&stack, &[&stack.get("ConfigMap", "settings")]);
    stack.app(&format!("{replace}, set: {{colour: blue}}"));
    stack.run("apply").fails_with(&["replacing ConfigMap", "PersistentVolumeClaim", "--allow-destroy"]);

    put_claim(&stack, &[&stack.get("ConfigMap", "hook")]);
    stack.applies("", "app upgraded 2").prints("was not deleted, so as not to lose PersistentVolumeClaim");
    assert!(stack.has("PersistentVolumeClaim", "data"));
}

#[test]
fn a_scale_down_that_deletes_claims_needs_leave() {
    for (kind, node) in [("chart", "chart: ./app"), ("files", "path: app/templates")] {
        let stack = TestStack::new(&format!("scale-down-{kind}"));
        stack
            .chart("app", &[DATABASE])
            .nodes(&[&format!("name: app, {node}")])
            .applies("", "app installed 1");
        for fewer in ["replicas: 1", "", "replicas: 2\n  ordinals: {start: 1}"] {
            stack.chart("app", &[&DATABASE.replace("replicas: 2", fewer)]);
            stack.run("apply").fails_with(&["scaling down StatefulSet", "1 replica", "--allow-destroy"]);
        }
        let smaller = DATABASE.replace("replicas: 2", "replicas: 1");
        stack.chart("app", &[&smaller.replace("Delete", "Retain")]).applies("", "app upgraded 2");
        assert!(stack.has("PersistentVolumeClaim", "data-db-1"));
        stack
            .chart("app", &[&smaller.replace("replicas: 1", "replicas: 0")])
            .applies("--allow-destroy", "app upgraded 3");
    }
}

#[test]
fn undoing_a_scale_up_keeps_the_replicas_whose_claims_would_go() {
    let stack = TestStack::new("scale-undo");
    stack
        .chart("app", &[&DATABASE.replace("replicas: 2", "replicas: 1")])
        .app("")
        .applies("", "app installed 1");
    stack.chart("app", &[DATABASE, &job("after", "helm.sh/hook: post-upgrade")]).app("set: {failJob: exit}");
    stack.run("apply").fails_with(&["rolled back to revision 1", "the claims of 1 replica"]);
    assert_eq!(stack.get("StatefulSet", "db")["spec"]["replicas"], 2);
}

#[test]
fn an_object_that_a_hook_has_asked_to_keep_stays() {
    let stack = TestStack::new("keep-by-hook");
    stack.chart("app", &[SETTINGS, &config_map("keys", "")]).app("").applies("", "app installed 1");
    during_hook(&stack, |cluster| {
        let keep = json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}});
        cluster.patch("ConfigMap", "keep-by-hook", "keys", &keep);
    });
    stack.chart("app", &[SETTINGS, &job("first", "helm.sh/hook: pre-upgrade")]);
    stack.applies("-k proxy.yaml", "app upgraded 2").prints("keys was kept");
    assert!(stack.has("ConfigMap", "keys"));
}

#[test]
fn an_object_that_a_hook_has_made_an_owner_stays() {
    let stack = TestStack::new("owner-by-hook");
    stack.chart("app", &[SETTINGS, &config_map("owner", "")]).app("").applies("", "app installed 1");
    stack.put(CLAIM);
    let patch = owned_by(&[&stack.get("ConfigMap", "owner")]);
    during_hook(&stack, move |cluster| {
        drop(cluster.patch("PersistentVolumeClaim", "owner-by-hook", "data", &patch))
    });
    stack.chart("app", &[SETTINGS, &job("first", "helm.sh/hook: pre-upgrade")]);
    stack.run("apply -k proxy.yaml").fails_with(&["would lose PersistentVolumeClaim", "--allow-destroy"]);
    assert!(stack.has("ConfigMap", "owner"));
}

#[test]
fn direct_mode_writes_no_reference_to_its_instance() {
    let stack = TestStack::new("no-instance");
    let owned = "{apiVersion: v1, kind: ConfigMap, metadata: {name: owned, ownerReferences: [
        {apiVersion: '${schema.apiVersion}', kind: '${schema.kind}', name: '${schema.metadata.name}', uid: '${schema.metadata.uid}'},
        {apiVersion: v1, kind: ConfigMap, name: real, uid: '${real.metadata.uid}'}]}}";
    let real = "{apiVersion: v1, kind: ConfigMap, metadata: {name: real}}";
    stack.definition("App", "spec: {unused: string}", &[&resource("real", real), &resource("owned", owned)]);
    stack.nodes(&["name: app, definition: App.yaml"]).applies("", "app installed 1");
    let expected = owned_by(&[&stack.get("ConfigMap", "real")]);
    assert_eq!(
        stack.get("ConfigMap", "owned")["metadata"]["ownerReferences"],
        expected["metadata"]["ownerReferences"]
    );
    stack.is_left_alone();
    stack.differs_by("", &[]);
}

#[test]
fn kro_is_not_handed_a_change_that_takes_claims_along() {
    let Some(_) = corpus() else { return };
    let stack = TestStack::on(TestCluster::start(), "kro-owners");
    install_crds(stack.cluster());
    let mut generated = crd_of("kro.run/v1alpha1", "App", json!({"spec": {"type": "object"}}));
    generated["metadata"]["labels"] = json!({"kro.run/resource-graph-definition-name": "app"});
    establish(stack.cluster(), &generated);
    // What kro would have made of an earlier revision.
    stack.put(
        "{apiVersion: kro.run/v1alpha1, kind: App, metadata: {name: app, finalizers: [kro.run/finalizer],
          labels: {applyset.kubernetes.io/id: set},
          annotations: {applyset.kubernetes.io/contains-group-kinds: 'ConfigMap,StatefulSet.apps'}}}",
    );
    let member = json!({"metadata": {"labels": {"applyset.kubernetes.io/part-of": "set"}}});
    let mut database = stack.put(DATABASE);
    stack.put(&config_map("owner", ""));
    stack.patch("StatefulSet", "db", member.clone());
    put_claim(&stack, &[&stack.patch("ConfigMap", "owner", member)]);

    stack.nodes(&["name: app, definition: App.yaml, mode: kro, apply: {timeout: 1s}"]);
    database["metadata"] = json!({"name": "db"});
    database.as_object_mut().unwrap().remove("status");
    stack.definition("App", "", &[&resource("db", &database.to_string())]);
    stack.run("apply").fails_with(&["kro would delete ConfigMap kro-owners/owner", "PersistentVolumeClaim"]);
    stack.edit("App.yaml", r#""replicas":2"#, r#""replicas":1"#);
    stack.run("apply").fails_with(&["kro would scale down StatefulSet", "--allow-destroy"]);
}

#[test]
fn a_custom_resource_may_own_claims_that_cannot_be_listed() {
    let stack = TestStack::new("unseen-claims");
    let definition = crd("unseen-claims", &["v1"], &[]).replace("Widget", "Vault");
    let instance = "{apiVersion: unseen-claims.test/v1, kind: Vault, metadata: {name: db}}";
    stack.chart("app", &[&definition, instance, SETTINGS]).app("").applies("", "app installed 1");
    Proxy::start(&stack, |request| match request.path.contains("/persistentvolumeclaims") {
        true => Verdict::status(403, "Forbidden", "no rights"),
        false => Verdict::Forward,
    });
    stack
        .chart("app", &[&definition])
        .run("apply --kubeconfig proxy.yaml")
        .fails_with(&["/db would lose any claims"]);
    stack.applies("", "app upgraded 2");
}
