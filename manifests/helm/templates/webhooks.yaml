{{- with .Values.webhooks }}
{{- if .enabled }}
{{- $name := include "narthex.name" $ }}
{{- $annotations := dict }}
{{- if .certManager.enabled }}
{{- $annotations = dict "cert-manager.io/inject-ca-from" (print $.Release.Namespace "/" $name) }}
{{- end }}
{{- range $path, $kind := dict "validate" "Validating" "mutate" "Mutating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
{{ include "narthex.metadata" (dict "root" $ "cluster" true "annotations" $annotations) }}
webhooks:
  - name: {{ $path }}.narthex.io
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}, path: /{{ $path }}}
    rules:
      - apiGroups: [monitoring.coreos.com, narthex.io]
        apiVersions: [v1, v1alpha1]
        resources: ["*"]
        operations: [CREATE, UPDATE]
    failurePolicy: {{ $.Values.webhooks.failurePolicy }}
    timeoutSeconds: {{ $.Values.webhooks.timeoutSeconds }}
    admissionReviewVersions: [v1]
    sideEffects: None
    {{- if eq $path "mutate" }}
    reinvocationPolicy: IfNeeded
    {{- end }}
    {{- if $.Values.webhooks.namespaceSelector }}
    namespaceSelector: {{- toYaml $.Values.webhooks.namespaceSelector | nindent 6 }}
    {{- else if $.Values.watchNamespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson $.Values.watchNamespaces }}}
    {{- end }}
{{- end }}
{{- if .certManager.enabled }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "narthex.metadata" (dict "root" $) }}
spec:
  secretName: {{ $name }}-tls
  dnsNames: [{{ include "narthex.host" $ }}]
  issuerRef: {{- .certManager.issuerRef | default (dict "name" $name) | toYaml | nindent 4 }}
{{- if not .certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "narthex.metadata" (dict "root" $) }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
