# Made from the Helm chart by manifests/generate. To change it for your cluster, patch it from a kustomization.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: narthex
  namespace: "narthex"
  labels:
    app.kubernetes.io/name: narthex
    app.kubernetes.io/instance: "narthex"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: narthex
  labels:
    app.kubernetes.io/name: narthex
    app.kubernetes.io/instance: "narthex"
rules:
  - apiGroups: [monitoring.coreos.com]
    verbs: [get, list, watch]
    resources:
      - prometheuses
      - prometheusagents
      - alertmanagers
      - thanosrulers
      - servicemonitors
      - podmonitors
      - probes
      - scrapeconfigs
      - prometheusrules
      - alertmanagerconfigs
  - apiGroups: [monitoring.coreos.com]
    verbs: [patch]
    resources:
      - prometheuses/status
      - prometheusagents/status
      - alertmanagers/status
      - thanosrulers/status
      - servicemonitors/status
      - podmonitors/status
      - probes/status
      - scrapeconfigs/status
      - prometheusrules/status
      - alertmanagerconfigs/status
  - apiGroups: [narthex.io]
    verbs: [get, list, watch]
    resources:
      - alertoverrides
      - silences
  - apiGroups: [narthex.io]
    verbs: [patch]
    resources:
      - alertoverrides/status
      - silences/status
  # Only to remove a finalizer that prometheus-operator left.
  - apiGroups: [monitoring.coreos.com]
    verbs: [patch]
    resources:
      - prometheuses
      - prometheusagents
      - alertmanagers
      - thanosrulers
  # Owner references that block their owner's deletion.
  - apiGroups: [monitoring.coreos.com]
    verbs: [update]
    resources:
      - prometheuses/finalizers
      - prometheusagents/finalizers
      - alertmanagers/finalizers
      - thanosrulers/finalizers
  - apiGroups: [""]
    verbs: [get, list, watch, create, update, delete]
    resources: [secrets, configmaps, services]
  - apiGroups: [apps]
    verbs: [get, list, watch, create, update, delete]
    resources: [statefulsets, daemonsets]
  - apiGroups: [policy]
    verbs: [get, list, watch, create, update, delete]
    resources: [poddisruptionbudgets]
  # An annotation makes the kubelet deliver a change at once; a pod that is stuck on a bad revision is replaced.
  - apiGroups: [""]
    verbs: [list, watch, patch, delete]
    resources: [pods]
  - apiGroups: [""]
    verbs: [create]
    resources: [pods/eviction]
  # A larger storage request expands the claims.
  - apiGroups: [""]
    verbs: [list, patch]
    resources: [persistentvolumeclaims]
  - apiGroups: [events.k8s.io]
    verbs: [create, patch]
    resources: [events]
  - apiGroups: [""]
    verbs: [get, list, watch]
    resources: [namespaces]
  - apiGroups: [storage.k8s.io]
    verbs: [get]
    resources: [storageclasses]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: narthex-ca-bundle
  labels:
    app.kubernetes.io/name: narthex
    app.kubernetes.io/instance: "narthex"
rules:
  - apiGroups: [admissionregistration.k8s.io]
    verbs: [get, list, watch, patch]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [narthex]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: narthex
  labels:
    app.kubernetes.io/name: narthex
    app.kubernetes.io/instance: "narthex"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: narthex
subjects:
  - kind: ServiceAccount
    name: narthex
    namespace: "narthex"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: narthex-ca-bundle
  labels:
    app.kubernetes.io/name: narthex
    app.kubernetes.io/instance: "narthex"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: narthex-ca-bundle
subjects:
  - kind: ServiceAccount
    name: narthex
    namespace: "narthex"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: narthex-own
  namespace: "narthex"
  labels:
    app.kubernetes.io/name: narthex
    app.kubernetes.io/instance: "narthex"
rules:
  - apiGroups: [coordination.k8s.io]
    verbs: [get, list, watch, update]
    resources: [leases]
    resourceNames: [narthex]
  # A create cannot be limited to a name.
  - apiGroups: [coordination.k8s.io]
    verbs: [create]
    resources: [leases]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: narthex-own
  namespace: "narthex"
  labels:
    app.kubernetes.io/name: narthex
    app.kubernetes.io/instance: "narthex"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: narthex-own
subjects:
  - kind: ServiceAccount
    name: narthex
    namespace: "narthex"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: narthex-view
  labels:
    app.kubernetes.io/name: narthex
    app.kubernetes.io/instance: "narthex"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [monitoring.coreos.com]
  verbs: [get, list, watch]
  resources:
    - prometheuses
    - prometheusagents
    - alertmanagers
    - thanosrulers
    - servicemonitors
    - podmonitors
    - probes
    - scrapeconfigs
    - prometheusrules
    - alertmanagerconfigs
- apiGroups: [narthex.io]
  verbs: [get, list, watch]
  resources:
    - alertoverrides
    - silences
---
# Not the workloads: whoever writes a Prometheus decides whose monitors, and so whose Secrets, it is given.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: narthex-edit
  labels:
    app.kubernetes.io/name: narthex
    app.kubernetes.io/instance: "narthex"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups: [monitoring.coreos.com]
  verbs: [create, update, patch, delete, deletecollection]
  resources:
    - servicemonitors
    - podmonitors
    - probes
    - scrapeconfigs
    - prometheusrules
    - alertmanagerconfigs
- apiGroups: [narthex.io]
  verbs: [create, update, patch, delete, deletecollection]
  resources:
    - alertoverrides
    - silences
