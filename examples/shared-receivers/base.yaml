# The owner's part. Teams cannot read it, so it can hold the pager's credentials.
apiVersion: v1
kind: Secret
metadata:
  name: alertmanager-main
  namespace: quickstart
stringData:
  alertmanager.yaml: |
    route:
      receiver: "null"
      group_by: [namespace, alertname]
      group_wait: 5s
      routes:
        - matchers: [severity=page]
          receiver: on-call
    receivers:
      - name: "null"
      - name: on-call
        webhook_configs:
          - url: http://receiver.quickstart.svc:8080/cgi-bin/log
