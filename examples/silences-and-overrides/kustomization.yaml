# The quick start, with one alert changed by an AlertOverride and the other held by a Silence.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../quickstart
  - override.yaml
  - silence.yaml
patches:
  - target: {kind: Prometheus}
    patch: |
      - {op: add, path: /spec/alertOverrideSelector, value: {}}
  - target: {kind: Alertmanager}
    patch: |
      - {op: add, path: /spec/silenceSelector, value: {}}
