# The Alertmanager's owner offers a receiver, and a team sends its pages there and nowhere else.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../quickstart
  - base.yaml
  - routes.yaml
patches:
  - patch: |
      apiVersion: monitoring.coreos.com/v1
      kind: Alertmanager
      metadata: {name: main, namespace: quickstart}
      spec:
        tenantRouting:
          routesMayEnd: true
          sharedReceivers: [on-call]
