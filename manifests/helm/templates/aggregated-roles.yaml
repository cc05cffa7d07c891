{{- if .Values.rbac.aggregate -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "narthex.metadata" (dict "root" . "cluster" true "suffix" "-view" "labels" (dict "rbac.authorization.k8s.io/aggregate-to-view" "true")) }}
rules:
- apiGroups: [monitoring.coreos.com]
  verbs: [get, list, watch]
  resources: {{- include "narthex.list" (list (include "narthex.kinds" .) "") }}
- apiGroups: [narthex.io]
  verbs: [get, list, watch]
  resources: {{- include "narthex.list" (list (include "narthex.ownKinds" .) "") }}
---
# Not the workloads: whoever writes a Prometheus decides whose monitors, and so whose Secrets, it is given.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "narthex.metadata" (dict "root" . "cluster" true "suffix" "-edit" "labels" (dict "rbac.authorization.k8s.io/aggregate-to-edit" "true")) }}
rules:
- apiGroups: [monitoring.coreos.com]
  verbs: [create, update, patch, delete, deletecollection]
  resources: {{- include "narthex.list" (list (include "narthex.configuration" .) "") }}
- apiGroups: [narthex.io]
  verbs: [create, update, patch, delete, deletecollection]
  resources: {{- include "narthex.list" (list (include "narthex.ownKinds" .) "") }}
{{- end }}
