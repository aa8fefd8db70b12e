apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "service.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "service.labels" . | nindent 8 }}
      annotations:
        sandbox.bowline.dev/start-delay: 1s
    spec:
      containers:
        - name: web
          image: {{ .Values.image | quote }}
          {{- if .Values.database }}
          env: {{- include "service.databaseEnv" . | nindent 12 }}
          {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {{- include "service.labels" . | nindent 4 }}
  ports:
    - port: 80
{{- with .Values.route }}
---
apiVersion: demo.example.com/v1
kind: Route
metadata:
  name: {{ $.Release.Name }}
spec:
  path: {{ quote . }}
  service: {{ $.Release.Name }}
{{- end }}
