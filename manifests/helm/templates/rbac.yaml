{{- define "narthex.managing" }}
{{- $kinds := include "narthex.kinds" . }}
{{- $workloads := include "narthex.workloads" . }}
- apiGroups: [monitoring.coreos.com]
  verbs: [get, list, watch]
  resources: {{- include "narthex.list" (list $kinds "") }}
- apiGroups: [monitoring.coreos.com]
  verbs: [patch]
  resources: {{- include "narthex.list" (list $kinds "/status") }}
- apiGroups: [narthex.io]
  verbs: [get, list, watch]
  resources: {{- include "narthex.list" (list (include "narthex.ownKinds" .) "") }}
- apiGroups: [narthex.io]
  verbs: [patch]
  resources: {{- include "narthex.list" (list (include "narthex.ownKinds" .) "/status") }}
# Only to remove a finalizer that prometheus-operator left.
- apiGroups: [monitoring.coreos.com]
  verbs: [patch]
  resources: {{- include "narthex.list" (list $workloads "") }}
# Owner references that block their owner's deletion.
- apiGroups: [monitoring.coreos.com]
  verbs: [update]
  resources: {{- include "narthex.list" (list $workloads "/finalizers") }}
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
  verbs: [get{{ if not .Values.watchNamespaces }}, list, watch{{ end }}]
  resources: [namespaces]
{{- if not .Values.watchNamespaces }}
- apiGroups: [storage.k8s.io]
  verbs: [get]
  resources: [storageclasses]
{{- end }}
{{- end }}

{{- define "narthex.own" }}
{{- $name := include "narthex.name" . }}
- apiGroups: [coordination.k8s.io]
  verbs: [get, list, watch, update]
  resources: [leases]
  resourceNames: [{{ $name }}]
# A create cannot be limited to a name.
- apiGroups: [coordination.k8s.io]
  verbs: [create]
  resources: [leases]
{{- if and .Values.watchNamespaces (include "narthex.ownCertificates" .) }}
- apiGroups: [""]
  verbs: [get, list, watch, update]
  resources: [secrets]
  resourceNames: [{{ $name }}-tls]
- apiGroups: [""]
  verbs: [create]
  resources: [secrets]
{{- end }}
{{- end }}

{{- define "narthex.caBundle" }}
- apiGroups: [admissionregistration.k8s.io]
  verbs: [get, list, watch, patch]
  resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
  resourceNames: [{{ include "narthex.clusterName" . }}]
{{- if .Values.webhooks.conversion }}
- apiGroups: [apiextensions.k8s.io]
  verbs: [get, list, watch, patch]
  resources: [customresourcedefinitions]
  resourceNames: [alertmanagerconfigs.monitoring.coreos.com]
{{- end }}
{{- end }}

{{- define "narthex.nodes" }}
- apiGroups: [""]
  verbs: [list, watch]
  resources: [nodes]
{{- end }}

{{- define "narthex.kubeletService" }}
- apiGroups: [""]
  verbs: [get, create, update]
  resources: [services, endpoints]
- apiGroups: [discovery.k8s.io]
  verbs: [list, create, update, delete]
  resources: [endpointslices]
{{- end -}}

apiVersion: v1
kind: ServiceAccount
{{ include "narthex.metadata" (dict "root" .) }}
{{- range .Values.watchNamespaces }}
{{ include "narthex.role" (dict "root" $ "namespace" . "rules" (include "narthex.managing" $)) }}
{{- else }}
{{ include "narthex.role" (dict "root" $ "cluster" true "rules" (include "narthex.managing" $)) }}
{{- end }}
{{ include "narthex.role" (dict "root" . "suffix" "-own" "rules" (include "narthex.own" .)) }}
{{- if include "narthex.ownCertificates" . }}
{{ include "narthex.role" (dict "root" . "cluster" true "suffix" "-ca-bundle" "rules" (include "narthex.caBundle" .)) }}
{{- end }}
{{- with .Values.kubeletService }}
{{ include "narthex.role" (dict "root" $ "cluster" true "suffix" "-nodes" "rules" (include "narthex.nodes" $)) }}
{{ include "narthex.role" (dict "root" $ "namespace" (dir .) "suffix" "-kubelet" "rules" (include "narthex.kubeletService" $)) }}
{{- end }}
