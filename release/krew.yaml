apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: narthex
spec:
  shortDescription: Explain Prometheus monitors, rules and routes
  description: |
    Tells why a target is not scraped, whether an alert would reach a person,
    and what the upgrade of an operator would break.
