apiVersion: monitoring.coreos.com/v1alpha1
kind: AlertmanagerConfig
metadata:
  name: pages
  namespace: quickstart
spec:
  route:
    matchers:
      - {name: severity, value: page}
    receiver: pager
    repeatInterval: 30m
    continue: false # Otherwise the owner's route would page a second time.
  receivers:
    - {name: pager, shared: on-call}
