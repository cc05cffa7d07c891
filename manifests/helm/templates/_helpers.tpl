{{/* Every object is named after the release. */}}
{{- define "narthex.name" -}}
{{- contains "narthex" .Release.Name | ternary .Release.Name (print .Release.Name "-narthex") | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{/* For objects without a namespace, which releases of one name in two namespaces must not share. */}}
{{- define "narthex.clusterName" -}}
{{- $name := include "narthex.name" . -}}
{{- eq $name .Release.Namespace | ternary $name (print $name "-" .Release.Namespace) -}}
{{- end }}

{{- define "narthex.selector" -}}
app.kubernetes.io/name: narthex
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes a dict: `root`, and any of `suffix`, `labels`, `annotations`, `namespace` and `cluster` (it has no namespace). */}}
{{- define "narthex.metadata" -}}
metadata:
  {{- if or .cluster .namespace }}
  name: {{ include "narthex.clusterName" .root }}{{ .suffix }}
  {{- else }}
  name: {{ include "narthex.name" .root }}{{ .suffix }}
  {{- end }}
  {{- if not .cluster }}
  namespace: {{ .namespace | default .root.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "narthex.selector" .root | nindent 4 }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* Takes what narthex.metadata does, and `rules`: a role, bound to the operator. */}}
{{- define "narthex.role" -}}
{{- $kind := .cluster | default false | ternary "ClusterRole" "Role" -}}
{{- $metadata := include "narthex.metadata" . -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ $metadata }}
rules: {{- .rules | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ $metadata }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ ($metadata | fromYaml).metadata.name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "narthex.name" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{- define "narthex.workloads" -}}
prometheuses prometheusagents alertmanagers thanosrulers
{{- end }}

{{- define "narthex.configuration" -}}
servicemonitors podmonitors probes scrapeconfigs prometheusrules alertmanagerconfigs
{{- end }}

{{- define "narthex.ownKinds" -}}
alertoverrides silences
{{- end }}

{{- define "narthex.kinds" -}}
{{ include "narthex.workloads" . }} {{ include "narthex.configuration" . }}
{{- end }}

{{/* Takes words and a suffix for each, and makes the list of a rule's resources. */}}
{{- define "narthex.list" -}}
{{- range splitList " " (first .) }}
    - {{ . }}{{ last $ }}
{{- end }}
{{- end }}

{{- define "narthex.ownCertificates" -}}
{{- if and .Values.webhooks.enabled (not .Values.webhooks.certManager.enabled) }}true{{ end }}
{{- end }}

{{- define "narthex.host" -}}
{{ include "narthex.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}
