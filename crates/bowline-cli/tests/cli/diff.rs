//! What `diff` shows, and that `apply` then does just that.

use serde_json::json;

use crate::support::definitions::{crd, deployment, namespace, resource, settings};
use crate::support::documents::{PASSWORD, SETTINGS, job};
use crate::support::{Helm, Proxy, TestStack, Verdict, at_rest, checkout, eventually};

/// Written as charts are: with values that the server drops, defaults or spells another way.
const API: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  labels: {helm.sh/chart: app-{{ .Values.version | default 1 }} }
  annotations: {}
spec:
  replicas: {{ .Values.replicas | default 1 }}
  selector: {matchLabels: {app: api}}
  template:
    metadata:
      labels: {app: api, helm.sh/chart: app-{{ .Values.version | default 1 }} }
    spec:
      hostNetwork: false
      nodeSelector: {}
      automountServiceAccountToken: false
      containers:
        {{- if .Values.sidecar }}
        - {name: proxy, image: proxy}
        {{- end }}
        - name: api
          image: api:{{ .Values.tag | default 1 }}
          ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}]
          resources: {limits: {cpu: 1000m, memory: 0.5Gi}}
          env:
            - {name: EMPTY, value: ""}
            {{- with .Values.token }}
            - {name: KEY, value: {{ quote . }} }
            {{- end }}"#;

const SERVICE: &str = "
apiVersion: v1
kind: Service
metadata:
  name: api
  labels: {helm.sh/chart: app-{{ .Values.version | default 1 }} }
spec: {selector: {app: api}, ports: [{port: 80}]}";

#[test]
fn an_upgrade_shows_its_fields_apart_from_drift_and_writes_nothing() {
    let stack = TestStack::new("diff-text");
    let role = "{{ if .Values.sidecar }}\n{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r}}{{ end }}";
    stack.chart("app", &[SETTINGS, API, SERVICE, role, &job("migrate", "helm.sh/hook: pre-upgrade")]);
    stack.app("set: {extra: x}").applies("", "app installed 1");
    stack.differs_by("", &[]);
    stack.put(
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {colour: pink, theirs: a}}",
    );
    let hooks = "hooks: {preApply: [{name: tell, type: script, script: {command: [touch, ran]}}]}";
    stack.app(&format!("set: {{tag: 2, version: 2, sidecar: true}}, {hooks}"));

    let (before, proxy) = (at_rest(|| stack.versions()), Proxy::start(&stack, |_| Verdict::Forward));
    let text = stack.run("diff --kubeconfig proxy.yaml").to_string();
    let changes = text[text.find("~ ConfigMap").unwrap()..text.find("\n! danger").unwrap()].to_owned();
    insta::assert_snapshot!(text, @r##"
    exit: 0
    --- stdout
    default/diff-text/app: upgrade from revision 1, 1 to add, 3 to change, 1 drifted
    ~ ConfigMap diff-text/settings
    -     data.extra: "x"
    + Role diff-text/r
    +     apiVersion: rbac.authorization.k8s.io/v1
    +     kind: Role
    +     metadata:
    +       annotations:
    +         meta.helm.sh/release-name: app
    +         meta.helm.sh/release-namespace: diff-text
    +       labels:
    +         app.kubernetes.io/managed-by: Helm
    +       name: r
    +       namespace: diff-text
    ~ Deployment diff-text/api
    +     spec.template.spec.containers[name=proxy]:
    +         image: proxy
    +         name: proxy
    ~     spec.template.spec.containers[name=api].image: "api:1" -> "api:2"
    ~ version labels on 2 objects: app-1 -> app-2 (restarts the pods of 1 workload)
    ! drift, to be put back:
    ~ ConfigMap diff-text/settings
    ~     data.colour: "pink" -> "red" (set by someone-else)
      pre-apply hooks: tell
      pre-upgrade hooks: Job/migrate
    ! risky kinds: 1 Role
    ! danger: ConfigMap diff-text/settings has a conflict with another field manager: .data.colour was set by someone-else
          hint: take the field back with --force-conflicts or `apply.forceConflicts: true`, or leave it to its manager with a rule under `diff.ignore`

    Changes in 1 of 1 node: 1 to add, 3 to change, 0 to replace, 0 to destroy. Drift in 1 object. 1 danger would stop the run.
    "##);
    let markdown = stack.run("diff --force-conflicts --output markdown").to_string();
    insta::assert_snapshot!(markdown.replace(&changes, "[THE SAME CHANGES]"), @r##"
    exit: 0
    --- stdout
    ### diff-text

    **Changes in 1 of 1 node: 1 to add, 3 to change, 0 to replace, 0 to destroy. Drift in 1 object.**

    | Node | Action | Add | Change | Replace | Destroy | Drift | Risky kinds |
    |---|---|--:|--:|--:|--:|--:|---|
    | default/diff-text/app | upgrade from revision 1 | 1 | 3 | 0 | 0 | 1 | 1 Role |

    <details><summary>default/diff-text/app: upgrade from revision 1</summary>

    ```diff
    [THE SAME CHANGES]
    ```

    </details>
    "##);
    stack.run("apply --dry-run --force-conflicts").succeeds().prints("api:1\" -> \"api:2");
    stack.run("apply --diff").fails_with(&["api:1\" -> \"api:2", "conflict"]);
    stack.run("delete --dry-run").succeeds().prints("- Deployment diff-text/api");
    assert!(
        proxy.seen().iter().all(|request| request.method == "GET" || request.path.contains("dryRun=All"))
    );
    assert!(stack.versions() == before && !stack.path("ran").exists());

    stack.applies("--force-conflicts", "app upgraded 2");
    stack.differs_by("", &[]);
}

#[test]
fn what_is_edited_or_deleted_by_hand_is_drift_for_every_kind_of_node_and_apply_restores_it() {
    let stack = TestStack::new("diff-drift");
    let objects =
        |name: &str| [settings(&format!("{name}-edited"), "a: b"), settings(&format!("{name}-gone"), "")];
    let [edited, gone] = objects("c");
    let edited = edited.replace("a: b", "a: b, peer: '${gone.metadata.name}'");
    stack
        .chart("app", &objects("a").each_ref().map(String::as_str))
        .file("b.yaml", objects("b").join("\n---\n"));
    stack.definition("Pair", "spec: {}", &[&resource("gone", &gone), &resource("edited", &edited)]);
    stack.nodes(&["name: a, chart: ./app", "name: b, path: ./b.yaml", "name: c, definition: ./Pair.yaml"]);
    stack.applies("", "a installed 1, b installed 1, c installed 1");
    stack.differs_by("", &[]);

    for name in ["a", "b", "c"] {
        stack.put(&settings(&format!("{name}-edited"), "a: by hand, theirs: x"));
        stack.delete("ConfigMap", &format!("{name}-gone"));
        let mut expected = [
            format!("{name} repair"),
            format!("!change ConfigMap {name}-edited"),
            r#"!data.a "by hand" "b""#.to_owned(),
            format!("!add ConfigMap {name}-gone"),
        ];
        if name == "c" {
            expected[1..].rotate_right(1);
        }
        stack.differs_by("", &expected.each_ref().map(String::as_str));
        stack.run("diff").succeeds().prints("(set by someone-else)").prints("deleted outside the stack");
        stack.run("apply").fails_with(&["-edited", ".data.a", "someone-else", "--force-conflicts"]);
        assert!(!stack.has("ConfigMap", &format!("{name}-gone")));

        assert!(stack.run_json("apply --force-conflicts").outcomes().contains(&format!("{name} repaired 1")));
        let data = stack.get("ConfigMap", &format!("{name}-edited"))["data"].clone();
        assert!(data["a"] == "b" && data["theirs"] == "x" && stack.has("ConfigMap", &format!("{name}-gone")));
        stack.differs_by("", &[]);
    }
}

#[test]
fn a_local_merge_tells_what_the_server_normalised_from_what_someone_changed() {
    for (name, helm) in [("diff-local", None), ("diff-helm3", Some(Helm::V3))] {
        let stack = TestStack::new(name);
        stack.chart("app", &[API, SERVICE]).app("");
        match helm {
            Some(helm) => stack.helm(helm, "install app ./app --create-namespace").succeeds(),
            None => stack.run("apply").succeeds(),
        };
        let pod = |spec| json!({"spec": {"template": {"spec": spec}}});
        stack.patch("Deployment", "api", pod(json!({"priorityClassName": "system-node-critical"})));
        stack.differs_by("", &[]);
        stack.run(&format!("diff {}", stack.reader())).succeeds().prints("local merge");
        assert!(!stack.run("diff").succeeds().stdout.contains("local merge"));

        stack.patch("Deployment", "api", pod(json!({"automountServiceAccountToken": true})));
        let drift = "!spec.template.spec.automountServiceAccountToken true false";
        stack.differs_by("", &["app repair", "!change Deployment api", drift]);
        stack.app("set: {tag: 2}").chart("app", &[&API.replace("          resources:", "          #")]);
        let field = |rest| format!("spec.template.spec.containers[name=api].{rest}");
        let changes = [
            r#"image "api:1" "api:2""#,
            r#"resources.limits.cpu "1" null"#,
            r#"resources.limits.memory "512Mi" null"#,
        ]
        .map(field);
        let [image, cpu, memory] = changes.each_ref().map(String::as_str);
        stack.differs_by(
            "",
            &["app upgrade", "!change Deployment api", drift, image, cpu, memory, "destroy Service api"],
        );
    }
}

#[test]
fn a_change_to_manifests_or_a_composition_is_not_taken_for_drift() {
    let stack = TestStack::new("diff-kinds");
    let own = settings("own", "size: '${schema.spec.size}', old: x, fixed: same");
    stack.definition(
        "Sized",
        "spec: {size: string}",
        &[&resource("own", &own), &resource("more", &settings("more", ""))],
    );
    stack.file("m.yaml", settings("plain", "size: s, old: x, fixed: same"));
    stack.nodes(&["name: a, path: ./m.yaml", "name: b, definition: ./Sized.yaml, spec: {size: s}"]);
    stack.run("apply").succeeds();

    stack.definition("Sized", "spec: {size: string}", &[&resource("own", &own.replace(" old: x,", ""))]);
    stack.edit("m.yaml", "size: s, old: x", "size: l").edit("stack.yaml", "size: s", "size: l");
    ["plain", "own"]
        .iter()
        .for_each(|name| drop(stack.patch("ConfigMap", name, json!({"data": {"fixed": null}}))));
    let fields = [r#"!data.fixed null "same""#, r#"data.old "x" null"#, r#"data.size "s" "l""#];
    let (a, b) = (["a upgrade", "!change ConfigMap plain"], ["b upgrade", "!change ConfigMap own"]);
    stack.differs_by("", &[&a[..], &fields, &b, &fields, &["destroy ConfigMap more"]].concat());
}

#[test]
fn an_empty_cluster_is_compared_with_what_earlier_nodes_will_bring() {
    let stack = TestStack::new("diff-empty");
    let gadget = "{apiVersion: diff-empty.test/v1, kind: Gadget, metadata: {name: g}, a: {{ quote .Values.address }} }";
    stack.chart(
        "app",
        &[&format!(
            "{{{{ if .Capabilities.APIVersions.Has \"diff-empty.test/v1\" }}}}\n{gadget}{{{{ end }}}}"
        )],
    );
    stack.file("base.yaml", [namespace("diff-empty"), crd("diff-empty", "Gadget", &["a"])].join("\n---\n"));
    let service = "{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {ports: [{port: 1}]}}";
    let schema = "spec: {}, status: {address: '${db.spec.clusterIP}'}";
    stack.definition(
        "Db",
        schema,
        &[&resource("db", service), &resource("link", &settings("link", "a: '${db.spec.clusterIP}'"))],
    );
    stack.nodes(&[
        "name: base, path: ./base.yaml",
        "name: db, definition: ./Db.yaml, needs: [base]",
        "name: app, chart: ./app, inputs: {address: '${outputs.db.address}'}",
    ]);
    stack.differs_by(
        "",
        &[
            "base install",
            "add Namespace diff-empty",
            "add CustomResourceDefinition widgets.diff-empty.test",
            "db install",
            "add Service db",
            "add ConfigMap link",
            r#"data.a null "${db.spec.clusterIP}" known-at-apply"#,
            "app install",
            "add Gadget g",
            r#"a null "${outputs.db.address}" known-at-apply"#,
        ],
    );
    stack.run("apply --dry-run").succeeds().prints("(known at apply)");
    assert!(!stack.has("Namespace", "diff-empty"));
    stack.run("apply").succeeds();
    stack.differs_by("", &[]);
}

#[test]
fn a_changed_output_shows_in_the_node_that_reads_it() {
    let stack = TestStack::new("diff-outputs").with_workloads();
    stack.releases(&[
        r#"name: a, chart: ./settings, set: {value: one}, outputs: {value: '${object("ConfigMap", "a").data.value}'}"#,
        "name: b, chart: ./settings, inputs: {value: '${outputs.a.value}'}",
    ]);
    stack.run("apply").succeeds();
    let field = r#"data.value "one" "two""#;
    stack.edit("stack.yaml", "value: one", "value: two");
    stack.differs_by(
        "",
        &["a upgrade", "change ConfigMap a", field, "b upgrade", "change ConfigMap b", field],
    );
}

#[test]
fn the_shop_differs_before_it_is_applied_and_not_after() {
    let stack = TestStack::on(crate::support::TestCluster::start(), "shop");
    stack.copy(&checkout("examples/shop"), ".");
    assert_eq!(stack.run("diff --detailed-exitcode --dry-run").prints("known at apply").code, Some(2));
    stack.run("apply").succeeds();
    stack.differs_by("", &[]);
}

#[test]
fn secrets_show_as_changed_keys_and_generated_values_as_such() {
    let stack = TestStack::new("diff-secrets");
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {same: x, pin: '{{ .Values.pin }}'}}";
    let random = settings("random", r#"file: "a: 1\nseed: marker{{ randAlphaNum 20 }}\n""#);
    stack
        .chart("app", &[API, PASSWORD, secret, &random])
        .file(".bowline.yaml", "secrets: {providers: {ci: {type: env}}}");
    let run = |arguments: &str, token: &str| {
        let run = stack.start(stack.command(arguments).env("TOKEN", token)).finish().succeeds();
        // The last two are the pins in base64.
        assert!(!["marker", "MTEx", "MjIy"].iter().any(|secret| run.to_string().contains(secret)), "{run}");
        run
    };
    stack.app("set: {token: 'secret://ci/TOKEN', pin: 111}");
    run("diff --full", "marker-old").prints("data.password: *** (generated)");
    run("diff --output json", "marker-old");
    run("apply", "marker-old");
    assert!(run("diff --output json", "marker-old").differences().is_empty());

    stack.edit("stack.yaml", "pin: 111", "pin: 222");
    ["diff", "diff --output markdown"].iter().for_each(|command| drop(run(command, "marker-new")));
    assert_eq!(
        run("diff --output json", "marker-new").differences(),
        [
            "app upgrade",
            "change Secret keys",
            r#"data.pin "***" "***" secret"#,
            "change ConfigMap random",
            r#"data.file "a: 1\n***\n" "a: 1\n(generated)\n" generated"#,
            "change Deployment api",
            r#"spec.template.spec.containers[name=api].env[name=KEY].value "***" "***" secret"#,
        ]
    );
}

#[test]
fn a_short_password_of_a_secret_is_masked_in_the_other_objects() {
    let stack = TestStack::new("diff-short");
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {password: Hunter2, user: shop}}";
    stack.chart("app", &[secret, &settings("it", "login: shop Hunter2")]).app("").run("apply").succeeds();
    stack.chart("app", &[secret, &settings("it", "login: none")]);
    stack.differs_by("", &["app upgrade", "change ConfigMap it", r#"data.login "shop ***" "none" secret"#]);

    stack.put("{apiVersion: v1, kind: Secret, metadata: {name: theirs}, stringData: {token: Short1}}");
    let read = r#"login: 'as {{ (lookup "v1" "Secret" .Release.Namespace "theirs").data.token | b64dec }}'"#;
    stack.chart("app", &[secret, &settings("it", read)]);
    stack.differs_by("", &["app upgrade", "change ConfigMap it", r#"data.login "***" "as ***" secret"#]);
}

#[test]
fn an_ignored_field_is_neither_shown_nor_repaired_nor_a_conflict() {
    let stack = TestStack::new("diff-ignore");
    let ignore = "diff: {ignore: [{kind: ConfigMap, path: data.col*}, {kind: Deployment, path: 'spec.template.spec.containers[*].image'}]}";
    stack.chart("app", &[SETTINGS, API]).app(ignore).applies("", "app installed 1");
    stack
        .app(&format!("{ignore}, set: {{colour: blue}}"))
        .run("diff")
        .succeeds()
        .prints("(1 ignored change)");
    stack.applies("", "app upgraded 2");
    assert_eq!(stack.get("ConfigMap", "settings")["data"]["colour"], "blue");

    stack.put(&settings("settings", "colour: theirs"));
    stack.put("{apiVersion: apps/v1, kind: Deployment, metadata: {name: api}, spec: {template: {spec: {containers: [{name: api, image: newer}]}}}}");
    stack.differs_by("", &[]);
    stack.applies("", "app unchanged 2");
    stack.app(&format!("{ignore}, set: {{extra: x}}"));
    stack.differs_by("", &["app upgrade", "change ConfigMap settings", r#"data.extra null "x""#]);
    stack.applies("", "app upgraded 3");
    assert_eq!(stack.get("ConfigMap", "settings")["data"], json!({"colour": "theirs", "extra": "x"}));

    stack
        .app("diff: {ignore: [{kind: A, path: 'a[b'}]}")
        .run("diff")
        .fails_with(&["stack.yaml:4", "a path such as"]);
}

#[test]
fn an_autoscaler_anywhere_keeps_the_live_replica_count() {
    let stack = TestStack::new("diff-scaled");
    let replicas = || stack.get("Deployment", "api")["spec"]["replicas"].clone();
    let scaler = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: api}, \
        spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: api}}}";
    stack.chart("app", &[API]).app("set: {replicas: 2}").applies("", "app installed 1");
    stack.chart("app", &[&API.replace("  replicas:", "  #"), scaler]).applies("", "app upgraded 2");
    assert_eq!(replicas(), 2);

    stack.chart("app", &[API]).applies("", "app upgraded 3");
    stack.patch("Deployment", "api", json!({"spec": {"replicas": 3}}));
    stack.differs_by("", &["app repair", "!change Deployment api", "!spec.replicas 3 2"]);
    stack.put(scaler);
    stack.differs_by("", &[]);
    stack.app("set: {tag: 2}").applies("", "app upgraded 4");
    assert_eq!(replicas(), 3);
}

#[test]
fn a_blank_that_a_controller_has_filled_is_no_drift_and_survives_an_upgrade() {
    let stack = TestStack::new("diff-blanks");
    let labels = "labels: {round: '{{ .Values.round }}'}";
    let role = format!(
        "{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: diff-blanks, {labels}}}, rules: [], \
        aggregationRule: {{clusterRoleSelectors: [matchLabels: {{rbac.authorization.k8s.io/aggregate-to-view: 'true'}}]}}}}"
    );
    let webhook = format!(
        "{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {{name: diff-blanks, {labels}}}, \
        webhooks: [{{name: a.b.test, sideEffects: None, admissionReviewVersions: [v1], \
        clientConfig: {{caBundle: '', service: {{namespace: diff-blanks, name: none}}}}}}]}}"
    );
    stack.chart("app", &[&role, &webhook]).app("set: {round: a}").applies("", "app installed 1");
    let mut webhooks = stack.get("ValidatingWebhookConfiguration", "diff-blanks")["webhooks"].clone();
    webhooks[0]["clientConfig"]["caBundle"] = "Y2E=".into();
    stack.patch("ValidatingWebhookConfiguration", "diff-blanks", json!({"webhooks": webhooks}));
    eventually("the role is aggregated", || stack.get("ClusterRole", "diff-blanks")["rules"][0].is_object());
    stack.differs_by("", &[]);
    stack.app("set: {round: b}").applies("", "app upgraded 2");
    assert_eq!(stack.get("ValidatingWebhookConfiguration", "diff-blanks")["webhooks"], webhooks);
}

#[test]
fn an_edit_is_drift_under_the_strategy_replace_too() {
    let stack = TestStack::new("diff-replace");
    stack.file("m.yaml", settings("own", "a: b")).nodes(&["name: a, path: ./m.yaml, strategy: replace"]);
    stack.applies("", "a installed 1");
    stack.differs_by("", &[]);
    stack.put(&settings("own", "a: x, more: z"));
    stack.differs_by(
        "",
        &["a repair", "!change ConfigMap own", r#"!data.a "x" "b""#, r#"!data.more "z" null"#],
    );
    stack.applies("", "a repaired 1");
    stack.differs_by("", &[]);
}

#[test]
fn a_key_added_to_a_selector_is_drift() {
    let stack = TestStack::new("diff-selector");
    stack.chart("app", &[SERVICE]).app("").applies("", "app installed 1");
    stack.patch("Service", "api", json!({"spec": {"selector": {"track": "blue"}}}));
    stack.differs_by("", &["app repair", "!change Service api", r#"!spec.selector.track "blue" null"#]);
    stack.applies("--force-conflicts", "app repaired 1");
    assert_eq!(stack.get("Service", "api")["spec"]["selector"], json!({"app": "api"}));
}

#[test]
fn a_dry_run_has_the_server_check_new_objects() {
    let stack = TestStack::new("diff-dry-run");
    stack.file("m.yaml", deployment("web", "web", "0s").replace("replicas: 1", "replicas: -1"));
    stack.nodes(&["name: a, path: ./m.yaml"]).run("diff").succeeds();
    for command in ["diff --dry-run", "apply --dry-run"] {
        stack.run(command).fails_with(&["Deployment diff-dry-run/web", "spec.replicas"]);
    }
    stack
        .edit("m.yaml", "-1", "1")
        .run(&format!("apply --dry-run {}", stack.reader()))
        .fails_with(&["forbidden"]);
    let dry = stack.start(stack.command("apply").env("BOWLINE_STACK_APPLY_DRY_RUN", "1")).finish();
    dry.succeeds().prints("+ Deployment diff-dry-run/web").prints("nothing was written");
    stack.edit("stack.yaml", "createNamespace: true", "createNamespace: false");
    stack.run("apply --dry-run").fails_with(&["the namespace `diff-dry-run` does not exist"]);
    assert!(!stack.has("Namespace", "diff-dry-run"));
}
