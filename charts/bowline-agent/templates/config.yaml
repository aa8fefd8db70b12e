{{- $tls := dict "certFile" "/etc/bowline/tls/tls.crt" "keyFile" "/etc/bowline/tls/tls.key" }}
{{- if .Values.tls.clientCaSecretName }}
{{- $_ := set $tls "clientCaFile" "/etc/bowline/client-ca/ca.crt" }}
{{- end }}

{{- $clients := list }}
{{- range .Values.clients }}
{{- $client := omit . "token" }}
{{- if .token }}
{{- $_ := set $client "tokenFile" (printf "/etc/bowline/tokens/%s" .name) }}
{{- end }}
{{- $clients = append $clients $client }}
{{- end }}

{{- $grants := list }}
{{- range .Values.grants }}
{{- $files := list }}
{{- range .keys }}
{{- if not (hasKey $.Values.keys .) }}
{{- fail (printf "a grant names the key %q, which is not under `keys`" .) }}
{{- end }}
{{- $files = append $files (printf "%s.pub.json" .) }}
{{- end }}
{{- $grants = append $grants (set (omit . "keys") "keys" $files) }}
{{- end }}

{{- $limits := set (deepCopy .Values.limits) "drainTime" (printf "%ds" (int .Values.drainSeconds)) }}
{{- $config := dict "listen" "0.0.0.0:7443" "stateDir" "/var/lib/bowline/state" "tls" $tls "clients" $clients "grants" $grants "limits" $limits }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "agent.metadata" . | nindent 2 }}
data:
  agent.yaml: {{ toPrettyJson $config | quote }}
  {{- range $name, $key := .Values.keys }}
  {{- if or (contains "privateKey" $key) (contains "\"seed\"" $key) (not (contains "publicKey" $key)) }}
  {{- fail (printf "keys.%s is a private key, or no key: give the .pub.json file" $name) }}
  {{- end }}
  {{ printf "%s.pub.json" $name | quote }}: {{ $key | quote }}
  {{- end }}
