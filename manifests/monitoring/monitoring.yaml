# Made from the Helm chart by manifests/generate. To change it for your cluster, patch it from a kustomization.
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: narthex
  namespace: "narthex"
  labels:
    app.kubernetes.io/name: narthex
    app.kubernetes.io/instance: "narthex"
  annotations:
    narthex.io/silence: WrongOnShards
spec:
  groups:
    - name: narthex
      rules:
        - alert: NarthexDown
          expr: absent(up{job="narthex"} == 1)
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: No replica of the operator answers. Monitoring goes on, but changes to it have no effect.
        - alert: NarthexNoLeader
          expr: sum by (namespace) (narthex_leader{job="narthex"}) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: No replica of the operator holds the Lease, so changes have no effect. Its log says why.
        - alert: NarthexReconcileErrors
          expr: |
            sum by (namespace, controller) (rate(prometheus_operator_reconcile_errors_total{job="narthex"}[5m]))
              / sum by (namespace, controller) (rate(prometheus_operator_reconcile_operations_total{job="narthex"}[5m]))
              > 0.2
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value | humanizePercentage }} of {{ $labels.controller }} reconciles fail."
        - alert: NarthexWorkloadNotReconciled
          expr: max by (namespace, controller) (prometheus_operator_syncs{job="narthex", status="failed"}) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value }} {{ $labels.controller }} objects do not run as specified. Their status says why."
        - alert: NarthexApiErrors
          expr: |
            sum by (namespace) (rate(narthex_api_requests_total{job="narthex", code=~"0|401|403|429|5.."}[10m]))
              / sum by (namespace) (rate(narthex_api_requests_total{job="narthex"}[10m]))
              > 0.2
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value | humanizePercentage }} of the operator's requests to the API server fail."
        - alert: NarthexCertificateExpiring
          expr: min by (namespace) (narthex_certificate_expiry_timestamp_seconds{job="narthex"} > 0) - time() < 7 * 86400
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: The webhooks' certificate has less than a week left, and has not been renewed.
        - alert: NarthexPolicyBroken
          expr: min by (namespace) (narthex_policy_last_load_successful{job="narthex"}) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The admission policy cannot be read, so the one before it still applies. The operator's log says why.
        # The rest are about an object. Most copy its namespace to `namespace`, to reach its team. `enforcedNamespaceLabel`
        # overwrites that label, so each also has the namespace under another name, and its texts use that.
        - alert: NarthexObjectRejected
          expr: |
            label_replace(
              max by (kind, object_namespace, name, code) (narthex_rejected_object{job="narthex"}),
              "namespace", "$1", "object_namespace", "(.*)"
            )
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.kind }} {{ $labels.object_namespace }}/{{ $labels.name }} is not in use: {{ $labels.code }}."
            description: "Run: narthex explain -n {{ $labels.object_namespace }} {{ $labels.kind }}/{{ $labels.name }}"
        - alert: NarthexRuleFailing
          expr: |
            label_replace(
              max by (workload, rule_namespace, rule) (narthex_rules{job="narthex", health="err"}) > 0,
              "namespace", "$1", "rule_namespace", "(.*)"
            )
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value }} rules of {{ $labels.rule_namespace }}/{{ $labels.rule }} cannot be evaluated."
            description: "Run: narthex explain -n {{ $labels.rule_namespace }} PrometheusRule/{{ $labels.rule }}"
        # These two are for the operator's team, since the tenant's way is the one that is broken. Silences, inhibitions and
        # mutes are somebody's choice. The first leaves itself out, or it would never end where it reaches nobody itself.
        - alert: NarthexAlertReachesNobody
          expr: |
            max by (namespace, workload, rule_namespace, rule, alert, link) (
              narthex_unreached_alert{job="narthex", link=~"labels|receiver|notifications", alert!="NarthexAlertReachesNobody"}
            )
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.alert }} of {{ $labels.rule_namespace }}/{{ $labels.rule }} fires and reaches nobody."
            description: "Run: narthex explain -n {{ $labels.rule_namespace }} PrometheusRule/{{ $labels.rule }}"
        - alert: NarthexReceiverFailing
          expr: max by (namespace, workload, config_namespace, config, receiver) (narthex_failing_receiver{job="narthex"})
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "The last notification to {{ $labels.config_namespace }}/{{ $labels.config }}/{{ $labels.receiver }} failed."
            description: "Run: narthex explain -n {{ $labels.config_namespace }} AlertmanagerConfig/{{ $labels.config }}"
        # It arrives only through another Prometheus than the one that it is about.
        - alert: NarthexNoLiveAlertmanager
          expr: |
            label_replace(
              max by (object_namespace, name) (narthex_unmet_condition{job="narthex", condition="AlertmanagerLive"}),
              "namespace", "$1", "object_namespace", "(.*)"
            )
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "No Alertmanager takes the alerts of Prometheus {{ $labels.object_namespace }}/{{ $labels.name }}."
            description: "Run: narthex explain -n {{ $labels.object_namespace }} Prometheus/{{ $labels.name }}"
        - alert: NarthexRemoteWriteBehind
          expr: |
            label_replace(
              max by (kind, object_namespace, name) (narthex_unmet_condition{job="narthex", condition="RemoteWriteKeepingUp"}),
              "namespace", "$1", "object_namespace", "(.*)"
            )
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "The remote write of {{ $labels.kind }} {{ $labels.object_namespace }}/{{ $labels.name }} does not keep up."
            description: The condition RemoteWriteKeepingUp in its status says why.
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: narthex
  namespace: "narthex"
  labels:
    app.kubernetes.io/name: narthex
    app.kubernetes.io/instance: "narthex"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: narthex
      app.kubernetes.io/instance: "narthex"
  endpoints:
    - port: web
      # Series about an object keep its namespace, so that their alerts reach its team.
      honorLabels: true
      # The alerts compare the replicas, so each shard of a Prometheus scrapes them all.
      relabelings:
        - {targetLabel: __tmp_disable_sharding, replacement: "true"}
      scheme: https
      tlsConfig:
        serverName: narthex.narthex.svc
        ca:
          secret: {name: narthex-tls, key: ca.crt}
