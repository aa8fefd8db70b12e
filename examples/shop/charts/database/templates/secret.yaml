{{- $existing := lookup "v1" "Secret" .Release.Namespace .Release.Name -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
data:
  password: {{ ($existing.data).password | default (randAlphaNum 24 | b64enc) | quote }}
