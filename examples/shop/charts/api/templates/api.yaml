apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
stringData:
  PGHOST: {{ required "set database.host" .Values.database.host | quote }}
  PGPASSWORD: {{ required "set database.password" .Values.database.password | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/instance: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: {{ .Release.Name }}
    spec:
      containers:
        - name: api
          image: {{ .Values.image | quote }}
          envFrom:
            - secretRef: {name: {{ .Release.Name }}}
