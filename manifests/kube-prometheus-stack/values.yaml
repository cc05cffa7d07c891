# Values for the chart kube-prometheus-stack that put narthex in its operator's place. docs/migrating.md has the steps.
#
#   helm upgrade RELEASE prometheus-community/kube-prometheus-stack --reuse-values --values this-file
prometheusOperator:
  # This alone restarts no Prometheus or Alertmanager.
  image: &narthex
    registry: registry.example.com
    repository: narthex
    tag: 0.1.0
  # This rolls their pods once, and brings the sidecar that reloads at once. Leave it out to take that step later.
  prometheusConfigReloader:
    image: *narthex
  # The chart elects no leader, so the old operator has to end before the new one starts.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}

# What the chart's ClusterRole lacks. The operator works without it, but changes then take a minute to arrive, deleted
# Services come back late, volume claims are not expanded, and Silences, AlertOverrides, podDisruptionBudget and
# narrowDiscovery do nothing.
# This list replaces any extraManifests of your own.
extraManifests:
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata:
      name: "{{ .Release.Name }}-narthex"
    rules:
      - {apiGroups: [""], resources: [pods], verbs: [watch, patch]}
      - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
      - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch, create, update, delete]}
      - {apiGroups: [""], resources: [services], verbs: [list, watch]}
      - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list, patch]}
      - {apiGroups: [narthex.io], resources: [alertoverrides, silences], verbs: [get, list, watch]}
      - {apiGroups: [narthex.io], resources: [alertoverrides/status, silences/status], verbs: [patch]}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata:
      name: "{{ .Release.Name }}-narthex"
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "{{ .Release.Name }}-narthex"}
    subjects:
      - kind: ServiceAccount
        name: "{{ include `kube-prometheus-stack.operator.serviceAccountName` . }}"
        namespace: "{{ include `kube-prometheus-stack.namespace` . }}"
