# A pod asks to be scraped with these annotations:
#   prometheus.io/scrape: "true"
#   prometheus.io/port: "9100"     By default, each port that it declares.
#   prometheus.io/path: /metrics   That is the default.
#   prometheus.io/scheme: http     That is the default.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: annotated-pods
  namespace: quickstart
spec:
  namespaceSelector: {any: true}
  selector: {}
  # Whoever can create a pod can add a target, so each is limited.
  sampleLimit: 10000
  podMetricsEndpoints:
    - relabelings:
        - action: keep
          sourceLabels: [__meta_kubernetes_pod_annotation_prometheus_io_scrape]
          regex: "true"
        - sourceLabels: [__meta_kubernetes_pod_annotation_prometheus_io_scheme]
          regex: (https?)
          targetLabel: __scheme__
        - sourceLabels: [__meta_kubernetes_pod_annotation_prometheus_io_path]
          regex: (.+)
          targetLabel: __metrics_path__
        - sourceLabels: [__meta_kubernetes_pod_ip, __meta_kubernetes_pod_annotation_prometheus_io_port]
          regex: ([0-9.]+);(\d+)
          replacement: $1:$2
          targetLabel: __address__
        - sourceLabels: [__meta_kubernetes_pod_ip, __meta_kubernetes_pod_annotation_prometheus_io_port]
          regex: ([0-9a-f]*:[0-9a-f:]+);(\d+)
          replacement: "[$1]:$2"
          targetLabel: __address__
        # Prometheus finds a pod once for each container. Without this label, those are one target.
        - action: labeldrop
          regex: container
