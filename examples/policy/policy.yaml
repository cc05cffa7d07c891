# An admission policy for a cluster that several teams share. Tenants' namespaces have the label tier=tenant.
# This file is for --policy-file and `narthex lint --policy`, and not a Kubernetes object: see docs/admission.md.
version: 1
rules:
  # The shared Prometheus selects on this label, so no team has to know it.
  - name: selected-and-bounded
    mode: enforce
    namespaceSelector: &tenants
      matchLabels: {tier: tenant}
    kinds: [ServiceMonitor, PodMonitor, Probe, ScrapeConfig, PrometheusRule]
    defaults:
      labels: {prometheus: shared}
      sampleLimit: 10000

  - name: fair-share
    mode: enforce
    namespaceSelector: *tenants
    quota: {monitors: 20, endpoints: 40, rules: 200, series: 200000}
    minScrapeInterval: 15s
    minRuleInterval: 15s

  # No file of the shared servers' containers, and no other team's pods.
  - name: confined
    mode: enforce
    namespaceSelector: *tenants
    allowedFiles: []
    ownNamespaceOnly: true

  # For teams that run a Prometheus or an Alertmanager of their own.
  - name: safe-workloads
    mode: enforce
    namespaceSelector: *tenants
    # The sidecar's image must be among these too. Replace the last entry with where you keep narthex.
    allowedRegistries: [quay.io/prometheus, quay.io/thanos, quay.io/prometheus-operator, registry.example.com/platform]
    noRoot: true
    noPrivileged: true
    defaults:
      resources:
        requests: {cpu: 100m, memory: 256Mi}
        limits: {memory: 2Gi}

  - name: routable-alerts
    mode: warn
    requiredAlertLabels: [severity]
    requiredAlertAnnotations: [summary]

  # Being tried out: it shows in statuses, metrics and the log, and kubectl says nothing.
  - name: runbooks
    mode: audit
    requiredAlertAnnotations: [runbook_url]
