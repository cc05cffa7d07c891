# It holds only alerts whose `namespace` label is its own namespace.
apiVersion: narthex.io/v1alpha1
kind: Silence
metadata:
  name: seen-it
  namespace: quickstart
spec:
  matchers:
    - {name: alertname, value: QuickStartWorks}
  comment: We know that the quick start works.
  endsAt: "2040-01-01T00:00:00Z"
