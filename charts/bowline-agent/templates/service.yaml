apiVersion: v1
kind: Service
metadata:
  {{- include "agent.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type | quote }}
  # While the agent drains, clients still have to follow and stop its runs.
  publishNotReadyAddresses: true
  selector:
    {{- include "agent.selector" . | nindent 4 }}
  ports:
    - {name: https, port: {{ int .Values.service.port }}, targetPort: https}
