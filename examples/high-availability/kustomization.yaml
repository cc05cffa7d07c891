# The quick start, made to survive the loss of a node: two Prometheus replicas that each scrape everything, and three
# Alertmanagers that agree on who notifies. It needs a default StorageClass.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../quickstart
patches:
  - patch: |
      apiVersion: monitoring.coreos.com/v1
      kind: Prometheus
      metadata: {name: main, namespace: quickstart}
      spec:
        replicas: 2
        podDisruptionBudget: {maxUnavailable: 1} # A drain takes one replica at a time.
        retention: 15d
        retentionSize: 40GB
        resources:
          requests: {cpu: 500m, memory: 2Gi}
        storage:
          volumeClaimTemplate:
            spec:
              resources:
                requests: {storage: 50Gi}
        topologySpreadConstraints:
          - maxSkew: 1
            topologyKey: kubernetes.io/hostname
            whenUnsatisfiable: DoNotSchedule
            labelSelector:
              matchLabels: {app.kubernetes.io/name: prometheus, prometheus: main}
  - patch: |
      apiVersion: monitoring.coreos.com/v1
      kind: Alertmanager
      metadata: {name: main, namespace: quickstart}
      spec:
        replicas: 3
        podDisruptionBudget: {maxUnavailable: 1}
        storage: # Silences outlive the pods.
          volumeClaimTemplate:
            spec:
              resources:
                requests: {storage: 1Gi}
        topologySpreadConstraints:
          - maxSkew: 1
            topologyKey: kubernetes.io/hostname
            whenUnsatisfiable: DoNotSchedule
            labelSelector:
              matchLabels: {app.kubernetes.io/name: alertmanager, alertmanager: main}
