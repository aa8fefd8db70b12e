//! What stops a run before its first write, and the way forward from each.

use crate::support::definitions::{deployment, namespace, resource, settings};
use crate::support::documents::{CLAIM, SETTINGS, crd};
use crate::support::{TestStack, at_rest, eventually};

const DB: &str = "
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  selector: {matchLabels: {app: {{ .Values.label | default \"db\" }} }}
  template:
    metadata: {labels: {app: {{ .Values.label | default \"db\" }} }}
    spec: {containers: [{name: db, image: db}]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: {{ .Values.size | default \"1Gi\" }} }}}";

impl TestStack {
    /// Puts the release `first` before a node with these keys, and applies both.
    fn after_another(&self, node: &str) -> &Self {
        self.chart("first", &[&settings("first", "round: '0'")]);
        self.nodes(&["name: first, chart: ./first", &format!("needs: [first], name: app, {node}")]);
        self.run("apply").succeeds();
        self
    }

    /// Gives `first` a change too, and asserts that `diff` tells of the danger and `apply` writes nothing at all.
    #[track_caller]
    fn is_stopped_by(&self, flags: &str, texts: &[&str]) {
        self.edit("first/templates/all.yaml", "round: '", "round: '1");
        let before = at_rest(|| self.versions());
        let shown = self.run(&format!("diff {flags}")).succeeds().prints("would stop the run");
        texts.iter().fold(shown, |run, text| run.prints(text));
        self.run(&format!("apply {flags}")).fails_with(texts);
        assert_eq!(self.versions(), before);
    }
}

#[test]
fn an_immutable_field_stops_every_kind_of_node_unless_that_object_may_be_replaced() {
    let nodes = ["chart: ./app", "path: ./m.yaml", "definition: ./Web.yaml"];
    for (index, node) in nodes.into_iter().enumerate() {
        let stack = TestStack::new(&format!("immutable-{index}"));
        let write = |web: String| {
            stack.chart("app", &[&web]).file("m.yaml", &web).definition(
                "Web",
                "spec: {}",
                &[&resource("web", &web)],
            );
        };
        let web = deployment("web", "web", "0s");
        write(web.clone());
        let uid = stack.after_another(node).uid("Deployment", "web");

        write(web.replace("app: web", "app: other"));
        let texts = [
            "Deployment immutable-",
            "/web",
            "spec.selector",
            "immutable",
            "apply.replace: [{kind: Deployment, name: web}]",
        ];
        stack.is_stopped_by("", &texts);
        stack
            .run(&format!("diff {}", stack.reader()))
            .succeeds()
            .prints("is immutable")
            .prints("1 to replace");
        stack.edit(
            "stack.yaml",
            "name: app,",
            "name: app, apply: {replace: [{kind: Deployment, name: another}]},",
        );
        stack.run("apply").fails_with(&texts);

        stack.edit("stack.yaml", "name: another", "name: web");
        write(web.replace("app: web", "app: other").replace("replicas: 1", "replicas: -1"));
        stack.is_stopped_by("", &["cannot be replaced", "spec.replicas"]);
        write(web.replace("replicas: 1", "replicas: -1"));
        stack.run("apply").fails_with(&["spec.replicas"]);
        assert_eq!(stack.uid("Deployment", "web"), uid);

        write(web.replace("app: web", "app: other"));
        let changes = stack.run_json("apply").succeeds().changes();
        assert_eq!(changes, ["deleted Deployment web", "created Deployment web"]);
        stack.differs_by("", &[]);
    }
}

#[test]
fn a_replaced_stateful_set_can_keep_its_pods() {
    let stack = TestStack::new("keep-pods");
    stack.chart("app", &[DB]).after_another("chart: ./app");
    let uids = || {
        [("StatefulSet", "db"), ("Pod", "db-0"), ("PersistentVolumeClaim", "data-db-0")]
            .map(|(kind, name)| stack.uid(kind, name))
    };
    let before = uids();

    stack.edit("stack.yaml", "name: app,", "name: app, set: {size: 2Gi},");
    stack.is_stopped_by("", &["StatefulSet keep-pods/db", "spec.volumeClaimTemplates", "keepPods: true"]);
    let replace = "apply: {replace: [{kind: StatefulSet, name: db, keepPods: true}]}";
    stack.edit("stack.yaml", "2Gi},", &format!("2Gi, label: other}}, {replace},"));
    stack.is_stopped_by("", &["cannot keep its pods", "remove `keepPods`"]);

    stack
        .edit("stack.yaml", ", label: other", "")
        .run("diff")
        .succeeds()
        .prints("replaced, keeping its pods");
    stack.run("apply").succeeds();
    let after = uids();
    assert!(after[0] != before[0] && after[1..] == before[1..]);
    eventually("the pod is adopted", || {
        stack.get("Pod", "db-0")["metadata"]["ownerReferences"][0]["uid"] == after[0]
    });
}

#[test]
fn replacing_a_claim_needs_leave_to_destroy_as_well() {
    let stack = TestStack::new("replace-claim");
    stack.chart("app", &[CLAIM]);
    let uid = stack
        .after_another("chart: ./app, apply: {replace: [{kind: PersistentVolumeClaim, name: data}]}")
        .uid("PersistentVolumeClaim", "data");
    stack.chart("app", &[&CLAIM.replace("ReadWriteOnce", "ReadWriteMany")]);
    stack.is_stopped_by(
        "",
        &["replacing PersistentVolumeClaim replace-claim/data would lose", "--allow-destroy"],
    );
    stack.run("apply --allow-destroy").succeeds();
    assert_ne!(stack.uid("PersistentVolumeClaim", "data"), uid);
}

#[test]
fn deleting_a_crd_a_claim_or_a_namespace_needs_leave_to_destroy() {
    for (name, node) in [("lossy-chart", "chart: ./app"), ("lossy-files", "path: ./app/templates/all.yaml")] {
        let stack = TestStack::new(name);
        let (kind, own) = (name.replace("lossy-", "Lossy"), settings("own", ""));
        let definition = crate::support::definitions::crd(name, &kind, &[]);
        stack
            .chart("app", &[&own, CLAIM, &namespace(&format!("{name}-more")), &definition])
            .after_another(node);
        for instance in ["a", "b"] {
            stack.put(&format!(
                "{{apiVersion: {name}.test/v1, kind: {kind}, metadata: {{name: {instance}}}}}"
            ));
        }
        let losses = [
            format!("CustomResourceDefinition widgets.{name}.test"),
            "its 2 instances".to_owned(),
            format!("PersistentVolumeClaim {name}/data"),
            format!("Namespace {name}-more"),
        ];
        let losses = losses.each_ref().map(String::as_str);
        stack.run("delete").fails_with(&[&losses[..], &["--yes"]].concat());
        stack.chart("app", &[&own]).is_stopped_by("", &[&losses[..], &["--allow-destroy"]].concat());
        assert!(stack.has(&kind, "a") && stack.has("Namespace", &format!("{name}-more")));

        stack.run("diff --allow-destroy").succeeds().prints("warning: deleting").prints("3 to destroy");
        stack.run("apply --allow-destroy").succeeds();
        assert!(!stack.has("PersistentVolumeClaim", "data"));
    }
}

#[test]
fn a_crd_cannot_drop_a_stored_version_whatever_the_flags() {
    let stack = TestStack::new("stored");
    let define = |versions| stack.file("app/crds/widget.yaml", crd("stored", versions, &[]));
    define(&["v1"]).chart("app", &[SETTINGS]).after_another("chart: ./app");
    let version =
        || stack.get("CustomResourceDefinition", "widgets.stored.test")["metadata"]["generation"].clone();
    define(&["v2"]);
    for flags in ["", "--allow-destroy"] {
        stack.is_stopped_by(
            flags,
            &["CustomResourceDefinition widgets.stored.test", "stored as v1", "status.storedVersions"],
        );
    }
    assert_eq!(version(), 1);
    define(&["v2", "v1"]).run("apply").succeeds();
}

#[test]
fn a_record_that_is_too_large_stops_the_run() {
    let stack = TestStack::new("too-large");
    stack.chart("app", &[SETTINGS]).after_another("chart: ./app");
    let noise = (0..60_000u32).map(|n| bowline_core::Digest::of(n.to_string()).hex());
    stack.file("app/files/noise", noise.collect::<String>()).edit("app/Chart.yaml", "1.0.0", "1.0.1");
    stack.is_stopped_by("", &["too-large/app", "1 MiB", ".helmignore"]);
}

#[test]
fn an_object_that_is_someone_elses_or_in_two_nodes_stops_the_run() {
    let stack = TestStack::new("claimed");
    stack.file("m.yaml", settings("own", "")).after_another("path: ./m.yaml");
    stack.put(&settings("theirs", ""));
    stack
        .file("m.yaml", settings("theirs", ""))
        .is_stopped_by("", &["ConfigMap claimed/theirs", "takeOwnership"]);

    let before = stack.file("m.yaml", settings("first", "")).versions();
    for command in ["diff", "apply"] {
        stack.run(command).fails_with(&["ConfigMap claimed/first is in both", "leave it to one of them"]);
    }
    assert_eq!(stack.versions(), before);
}

#[test]
fn a_node_that_reads_outputs_is_checked_before_the_run_if_they_can_be_told_and_else_before_its_own_writes() {
    let stack = TestStack::new("deferred").with_workloads();
    let frozen = "{apiVersion: v1, kind: ConfigMap, metadata: {name: frozen}, immutable: true, data: {a: {{ .Values.value }} }}";
    let fed_by = |producer: &str, value: &str| {
        let output = format!(r#"${{object("ConfigMap", "{producer}").data.value}}"#);
        stack.chart("app", &[frozen]).releases(&[
            &format!(
                "name: {producer}, chart: ./settings, set: {{value: {value}}}, outputs: {{value: '{output}'}}"
            ),
            &format!("name: b, chart: ./app, inputs: {{value: '${{outputs.{producer}.value}}'}}"),
        ]);
        stack.run("apply")
    };
    fed_by("a", "one").succeeds();
    for producer in ["a", "new"] {
        fed_by(producer, "two").fails_with(&["ConfigMap deferred/frozen", "data.a is immutable"]);
    }
    assert_eq!(["a", "new", "b"].map(|node| stack.revisions(node)), ["1 deployed"; 3]);
}

#[test]
fn replacing_spares_what_asks_to_be_kept_and_what_kro_would_take_along() {
    let of_kro = "finalizers: [kro.run/finalizer], labels: {applyset.kubernetes.io/id: set}, \
        annotations: {applyset.kubernetes.io/contains-group-kinds: PersistentVolumeClaim}";
    for (name, metadata, text) in [
        ("replace-kept", "annotations: {helm.sh/resource-policy: keep}", "asks to be kept"),
        ("replace-instance", of_kro, "which kro deletes with it"),
    ] {
        let stack = TestStack::new(name);
        let fixed = |value: &str| {
            format!(
                "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: fixed, {metadata} }}\nimmutable: true\ndata: {{a: {value}}}"
            )
        };
        stack.chart("app", &[&fixed("old")]);
        stack.after_another("chart: ./app, apply: {replace: [{kind: ConfigMap, name: '*'}]}");
        stack.put(
            &CLAIM.replace("{name: data}", "{name: data, labels: {applyset.kubernetes.io/part-of: set}}"),
        );
        stack.chart("app", &[&fixed("new")]).is_stopped_by("", &[text]);
    }
}
