{{- define "service.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "service.databaseEnv" -}}
- {name: PGHOST, value: {{ required "set `database` to migrate one" .Values.database | quote }}}
- {name: PGUSER, value: postgres}
- name: PGPASSWORD
  valueFrom:
    secretKeyRef: {name: {{ .Values.database | quote }}, key: password}
{{- end }}
