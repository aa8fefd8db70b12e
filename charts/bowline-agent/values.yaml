# docs/agent.md describes the configuration that these values become.

image:
  # Where you have pushed the image that the Containerfile builds. Required.
  repository: ""
  # By default the chart's appVersion.
  tag: ""
  pullSecrets: []

tls:
  # A Secret with tls.crt and tls.key, such as cert-manager writes. Required.
  secretName: ""
  # A Secret whose ca.crt has issued the clients' certificates.
  clientCaSecretName: ""

# Who may connect. Each has a name, and a token, a commonName or both:
#   - {name: ci, token: {secretName: agent-tokens, key: ci}, stacks: [shop]}
clients: []

# The text of each public key file, by a name for `grants`: --set-file keys.ci=ci.pub.json
keys: {}

# As in the configuration, but `keys` are names from above:
#   - {keys: [ci], stacks: [shop], profiles: [prod], inCluster: true}
grants: []

# As in the configuration, but for drainTime.
limits: {}
# How long a pod that is being replaced lets its runs go on.
drainSeconds: 600

# Secrets for grants to name as kubeconfig or secretConfig. Each is mounted at /etc/bowline/secrets/NAME.
secrets: []
# The container's variables, for grants to list under env.
env: []

rbac:
  # Bound to the pod's account in the whole cluster, for grants with inCluster. By default it has no rights.
  clusterRole: ""
serviceAccount:
  annotations: {}

service:
  type: ClusterIP
  port: 7443
  annotations: {}

# The journals, and the times by which a replayed bundle is refused.
storage:
  size: 5Gi
  className: ""

resources:
  requests: {cpu: 100m, memory: 256Mi}
podAnnotations: {}
nodeSelector: {}
tolerations: []
