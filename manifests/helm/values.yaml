# `make dist` builds the image. Push it to a registry of yours, and name it here.
image:
  repository: narthex
  tag: dev
  # Such as sha256:..., to pin the image.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets. The pods of each Prometheus need them too, for the sidecar, in their own spec.imagePullSecrets.
  pullSecrets: []

# One replica writes. The others keep warm caches and answer the webhooks.
replicas: 2
# Keeps a drain from taking more than one replica at a time.
disruptionBudget: true

# The operator's one port, for webhooks, metrics and probes. The control plane of a private GKE cluster reaches only 10250.
port: 8080
# For a control plane that cannot reach pods, as on EKS with another CNI. Each replica needs `port` free on a node.
hostNetwork: false
# Leaves the user and groups out of podSecurityContext, since OpenShift's restricted-v2 assigns them.
openshift: false

# Empty is the whole cluster. With a list, the operator gets a Role in each of these namespaces in place of its
# ClusterRole. It then reads their labels, for namespace selectors, only at its start and at each resync.
watchNamespaces: []

# Manage only the workloads whose operator.prometheus.io/controller-id annotation has this value.
controllerId: ""

# The container that reloads the configuration in each Prometheus, Alertmanager and ThanosRuler pod.
sidecar:
  # Empty is the operator's image, so that an upgrade rolls those pods. Naming an image keeps them as they are.
  image: ""
  # "0" sets none. A CPU limit slows down every change, and the unpacked configuration counts as the sidecar's memory.
  cpuRequest: 10m
  cpuLimit: "0"
  memoryRequest: 20Mi
  memoryLimit: "0"

webhooks:
  enabled: true
  # Ignore admits objects unchecked while the operator is down. Fail refuses them, which a policy that must hold needs.
  failurePolicy: Ignore
  timeoutSeconds: 5
  # Empty is watchNamespaces.
  namespaceSelector: {}
  # Lets the operator put its CA into the AlertmanagerConfig CRD, for clusters that serve v1beta1.
  conversion: false
  # Without it, the operator makes and rotates its own certificates.
  certManager:
    enabled: false
    # Empty makes a self-signed Issuer.
    issuerRef: {}

# The admission policy of docs/admission.md. A change needs no restart.
policy: {}

# Such as kube-system/kubelet: a Service whose endpoints are the kubelets, for a ServiceMonitor to select.
kubeletService: ""

rbac:
  # Adds to the roles `view` (read everything) and `edit` (manage monitors, rules and routes, but no workloads).
  aggregate: true

# A ServiceMonitor and alerts for the operator itself.
monitoring:
  enabled: true
  # What your Prometheus selects by, such as release: kube-prometheus-stack.
  labels: {}

grafana:
  # ConfigMaps with the dashboards, and the labels by which Grafana's sidecar finds them.
  dashboards: false
  labels: {grafana_dashboard: "1"}
  # A ConfigMap with a data source beside each Prometheus and Alertmanager.
  datasources: false

networkPolicy:
  enabled: false
  # Who may reach the operator's one port. Empty is anyone; a list must cover the API server and Prometheus.
  from: []
  # Empty is no restriction; a list must cover the API server, DNS and the workloads' pods.
  egress: []

# See `narthex operator --help`.
extraArgs: []

resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 1Gi}
podLabels: {}
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65534
  runAsGroup: 65534
  seccompProfile: {type: RuntimeDefault}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
