# The quick start, with a password on Prometheus and Alertmanager.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../quickstart
  - users.yaml
patches:
  - patch: |
      apiVersion: monitoring.coreos.com/v1
      kind: Prometheus
      metadata: {name: main, namespace: quickstart}
      spec:
        web: {basicAuthSecret: web-users}
  - patch: |
      apiVersion: monitoring.coreos.com/v1
      kind: Alertmanager
      metadata: {name: main, namespace: quickstart}
      spec:
        web: {basicAuthSecret: web-users}
  # The servers' own metrics need a password too. The operator makes these two Secrets, which no rotation changes.
  - patch: |
      apiVersion: monitoring.coreos.com/v1
      kind: ServiceMonitor
      metadata: {name: prometheus, namespace: quickstart}
      spec:
        endpoints:
          - port: web
            basicAuth:
              username: {name: prometheus-main.auth, key: username}
              password: {name: prometheus-main.auth, key: password}
  - patch: |
      apiVersion: monitoring.coreos.com/v1
      kind: ServiceMonitor
      metadata: {name: alertmanager, namespace: quickstart}
      spec:
        endpoints:
          - port: web
            basicAuth:
              username: {name: alertmanager-main.auth, key: username}
              password: {name: alertmanager-main.auth, key: password}
