//! Charts whose behaviour in the sandbox a release chooses with `set`.

use super::TestStack;

const SETTINGS: &str = "apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }} }
data: {value: {{ .Values.value | default \"\" | quote }}}";

const WORKLOAD: &str = r#"{{- $job := eq (.Values.kind | default "") "Job" }}
apiVersion: {{ ternary "batch/v1" "apps/v1" $job }}
kind: {{ .Values.kind | default "Deployment" }}
metadata: {name: {{ .Release.Name }} }
spec:
  {{- if $job }}
  backoffLimit: 0
  {{- else }}
  selector: {matchLabels: {app: {{ .Release.Name }} } }
  {{- end }}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
      annotations:
        {{- with .Values.fail }}
        sandbox.bowline.dev/fail: {{ . }}
        {{- end }}
        sandbox.bowline.dev/start-delay: {{ .Values.delay | default "0s" }}
    spec:
      restartPolicy: {{ ternary "Never" "Always" $job }}
      containers: [{name: main, image: {{ .Values.image | default "example.com/app:1" | quote }}}]"#;

impl TestStack {
    /// `./settings` is a ConfigMap that takes `value`. `./workload` takes `kind`, `image`, `fail` and `delay`.
    pub fn with_workloads(self) -> Self {
        self.chart("settings", &[SETTINGS]).chart("workload", &[WORKLOAD]);
        self
    }
}
