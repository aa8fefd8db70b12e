//! Documents for small charts.

/// The ConfigMap `settings` holds the value `colour`, and `extra` if that is set.
pub const SETTINGS: &str = "
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  colour: {{ .Values.colour | default \"red\" }}
  {{- with .Values.extra }}
  extra: {{ . }}
  {{- end }}";

/// The Secret `password` is generated once and looked up afterwards, as in Bitnami's charts.
pub const PASSWORD: &str = r#"
{{- $old := lookup "v1" "Secret" .Release.Namespace "password" }}
{{- if and .Release.IsUpgrade (not $old) }}{{ fail "an upgrade needs the password" }}{{ end }}
apiVersion: v1
kind: Secret
metadata: {name: password}
data: {password: {{ dig "data" "password" (randAlphaNum 16 | b64enc) $old | quote }} }"#;

/// The Deployment `web` takes the values `fail` and `delay`, which the sandbox acts out.
pub const WEB: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
      annotations:
        sandbox.bowline.dev/fail: "{{ .Values.fail }}"
        sandbox.bowline.dev/start-delay: "{{ .Values.delay }}"
    spec:
      containers: [{name: web, image: web}]"#;

pub const CLAIM: &str = "
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";

pub fn config_map(name: &str, annotations: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}, annotations: {{ {annotations} }} }}")
}

/// It fails if the value `failJob` is `exit`.
pub fn job(name: &str, annotations: &str) -> String {
    format!(
        r#"apiVersion: batch/v1
kind: Job
metadata: {{name: {name}, annotations: {{ {annotations} }} }}
spec:
  backoffLimit: 0
  template:
    metadata:
      annotations:
        sandbox.bowline.dev/fail: "{{{{ .Values.failJob }}}}"
    spec: {{restartPolicy: Never, containers: [{{name: job, image: job}}]}}"#
    )
}

/// Has the pod of a [`job`] take this long.
pub fn delayed(job: &str, delay: &str) -> String {
    job.replace("    spec: {", &format!("        sandbox.bowline.dev/start-delay: {delay}\n    spec: {{"))
}

/// The CRD `widgets.GROUP.test`, whose objects have these fields. The first version is the stored one.
pub fn crd(group: &str, versions: &[&str], fields: &[&str]) -> String {
    let fields: serde_json::Map<_, _> =
        fields.iter().map(|&field| (field.to_owned(), serde_json::json!({"type": "string"}))).collect();
    let schema = serde_json::json!({"openAPIV3Schema": {"type": "object", "properties": fields}});
    let version = |&name: &&str| serde_json::json!({"name": name, "served": true, "storage": name == versions[0], "schema": schema});
    let crd = serde_json::json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("widgets.{group}.test")},
        "spec": {
            "group": format!("{group}.test"),
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": Vec::from_iter(versions.iter().map(version)),
        },
    });
    format!("{crd:#}")
}
