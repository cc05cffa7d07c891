# Scrapes every pod that has the annotation prometheus.io/scrape: "true".
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../quickstart
  - pod-monitor.yaml
