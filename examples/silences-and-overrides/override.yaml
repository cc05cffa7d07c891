apiVersion: narthex.io/v1alpha1
kind: AlertOverride
metadata:
  name: node
  namespace: quickstart
spec:
  rules:
    - alert: NodeExporterDown
      for: 15m
      labels: {severity: critical}
      exclude:
        - {name: instance, matchType: "=~", value: "spot-.+"}
