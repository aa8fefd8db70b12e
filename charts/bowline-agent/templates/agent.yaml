{{- $repository := required "set image.repository to where you have pushed bowline's image" .Values.image.repository }}
{{- if not (and .Values.clients .Values.grants) }}
{{- fail "list who may connect under `clients`, and which keys may deploy under `grants`" }}
{{- end }}
{{- $tokens := list }}
{{- range .Values.clients }}
{{- if .token }}
{{- $tokens = append $tokens (dict "secret" (dict "name" .token.secretName "items" (list (dict "key" .token.key "path" .name)))) }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "agent.metadata" . | nindent 2 }}
spec:
  # One agent owns the folder, and a second would not know which bundles the first has run.
  replicas: 1
  serviceName: {{ .Release.Name | quote }}
  # Otherwise a pod that a wrong configuration keeps from starting is never replaced.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "agent.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "agent.selector" . | nindent 8 }}
      annotations:
        # The rest of the configuration is read again while it runs.
        checksum/limits: {{ toJson .Values.limits | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      # After the drain, a run that is told to stop has five minutes to close its records.
      terminationGracePeriodSeconds: {{ add (int .Values.drainSeconds) 320 }}
      # The pod's first process then reaps what hooks leave behind.
      shareProcessNamespace: true
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      containers:
        - name: agent
          image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
          args: [agent, --config, /etc/bowline/config/agent.yaml]
          env: {{ toJson .Values.env }}
          ports:
            - {name: https, containerPort: 7443}
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            timeoutSeconds: 10
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/bowline}
            - {name: config, mountPath: /etc/bowline/config, readOnly: true}
            - {name: tls, mountPath: /etc/bowline/tls, readOnly: true}
            {{- if $tokens }}
            - {name: tokens, mountPath: /etc/bowline/tokens, readOnly: true}
            {{- end }}
            {{- if .Values.tls.clientCaSecretName }}
            - {name: client-ca, mountPath: /etc/bowline/client-ca, readOnly: true}
            {{- end }}
            {{- range $index, $name := .Values.secrets }}
            - {name: secret-{{ $index }}, mountPath: {{ printf "/etc/bowline/secrets/%s" $name | quote }}, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ .Release.Name | quote }}}
        - name: tls
          secret: {secretName: {{ required "set tls.secretName to the Secret with the agent's certificate" .Values.tls.secretName | quote }}}
        {{- with $tokens }}
        - name: tokens
          projected: {sources: {{ toJson . }}}
        {{- end }}
        {{- with .Values.tls.clientCaSecretName }}
        - name: client-ca
          secret: {secretName: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}
        {{- end }}
        {{- range $index, $name := .Values.secrets }}
        - name: secret-{{ $index }}
          secret: {secretName: {{ quote $name }}}
        {{- end }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.storage.size | quote }}}
