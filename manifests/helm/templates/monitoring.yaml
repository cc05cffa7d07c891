{{- if .Values.monitoring.enabled }}
{{- $name := include "narthex.name" . }}
{{- $metadata := include "narthex.metadata" (dict "root" . "labels" .Values.monitoring.labels) -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ $metadata }}
spec:
  selector:
    matchLabels: {{- include "narthex.selector" . | nindent 6 }}
  endpoints:
    - port: web
      # Series about an object keep its namespace, so that their alerts reach its team.
      honorLabels: true
      # The alerts compare the replicas, so each shard of a Prometheus scrapes them all.
      relabelings:
        - {targetLabel: __tmp_disable_sharding, replacement: "true"}
      {{- if .Values.webhooks.enabled }}
      scheme: https
      tlsConfig:
        serverName: {{ include "narthex.host" . }}
        ca:
          secret: {name: {{ $name }}-tls, key: ca.crt}
      {{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "narthex.metadata" (dict "root" . "labels" .Values.monitoring.labels "annotations" (dict "narthex.io/silence" "WrongOnShards")) }}
spec: {{- .Files.Get "files/alerts.yaml" | replace `job="narthex"` (printf "job=%q" $name) | trim | nindent 2 }}
{{- end }}
