apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
data:
  value: {{ .Values.value | b64enc }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  text: {{ .Values.text | toJson }}
