{{- $name := include "narthex.name" . }}
{{- $image := print .Values.image.repository ":" .Values.image.tag }}
{{- with .Values.image.digest }}{{ $image = print $image "@" . }}{{ end }}
{{- $certManager := and .Values.webhooks.enabled .Values.webhooks.certManager.enabled }}
{{- $port := .Values.port | default 8080 | int }}
{{- if and .Values.hostNetwork (eq $port 10250) }}
{{- fail "with hostNetwork, port 10250 is the kubelet's: choose another port" }}
{{- end }}
{{- $security := .Values.podSecurityContext }}
{{- if .Values.openshift }}{{ $security = omit ($security | default dict) "runAsUser" "runAsGroup" "fsGroup" }}{{ end }}
{{- $scheme := .Values.webhooks.enabled | ternary "HTTPS" "HTTP" -}}
apiVersion: apps/v1
kind: Deployment
{{ include "narthex.metadata" (dict "root" .) }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if .Values.hostNetwork }}
  # An extra pod would wait for ever if every node's port were taken.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- end }}
  selector:
    matchLabels: {{- include "narthex.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "narthex.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      containers:
        - name: operator
          image: {{ $image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --leader-elect
            - --leader-elect-lease-name={{ $name }}
            - --prometheus-config-reloader=$(SIDECAR_IMAGE)
            {{- if not .Values.sidecar.image }}
            - --config-reloader-is-narthex
            {{- end }}
            - --config-reloader-cpu-request={{ .Values.sidecar.cpuRequest }}
            - --config-reloader-cpu-limit={{ .Values.sidecar.cpuLimit }}
            - --config-reloader-memory-request={{ .Values.sidecar.memoryRequest }}
            - --config-reloader-memory-limit={{ .Values.sidecar.memoryLimit }}
            - --secret-field-selector=type!=helm.sh/release.v1
            - --policy-file=/etc/narthex/policy.yaml
            {{- if ne $port 8080 }}
            - --web.listen-address=:{{ $port }}
            {{- end }}
            {{- if $certManager }}
            - --web.enable-tls
            {{- else if .Values.webhooks.enabled }}
            - --webhook.service={{ $name }}
            - --webhook.configuration={{ include "narthex.clusterName" . }}
            {{- if .Values.webhooks.conversion }}
            - --webhook.conversion
            {{- end }}
            {{- end }}
            {{- with .Values.watchNamespaces }}
            - --namespaces={{ join "," . }}
            {{- end }}
            {{- with .Values.controllerId }}
            - {{ print "--controller-id=" . | quote }}
            {{- end }}
            {{- with .Values.kubeletService }}
            - --kubelet-service={{ . }}
            {{- end }}
            {{- if .Values.grafana.datasources }}
            - --grafana-datasources
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: SIDECAR_IMAGE
              value: {{ .Values.sidecar.image | default $image | quote }}
            {{- if .Values.hostNetwork }}
            # It would be the node's name, and the operator finds its own pod by it.
            - name: HOSTNAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- end }}
          ports:
            - {name: web, containerPort: {{ $port }}}
          readinessProbe:
            httpGet: {path: /readyz, port: web, scheme: {{ $scheme }}}
            periodSeconds: 3
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: web, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: policy, mountPath: /etc/narthex, readOnly: true}
            {{- if $certManager }}
            - {name: tls, mountPath: /etc/tls/private, readOnly: true}
            {{- end }}
      volumes:
        - name: policy
          configMap: {name: {{ $name }}-policy}
        {{- if $certManager }}
        - name: tls
          secret: {secretName: {{ $name }}-tls}
        {{- end }}
      securityContext: {{- toYaml $security | nindent 8 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "narthex.selector" . | nindent 14 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $field, $value := pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}{{ dict $field $value | toYaml | nindent 6 }}{{ end }}
      {{- end }}
---
apiVersion: v1
kind: Service
{{ include "narthex.metadata" (dict "root" .) }}
spec:
  selector: {{- include "narthex.selector" . | nindent 4 }}
  ports:
    - {name: web, port: {{ .Values.webhooks.enabled | ternary 443 80 }}, targetPort: web}
---
apiVersion: v1
kind: ConfigMap
{{ include "narthex.metadata" (dict "root" . "suffix" "-policy") }}
data:
  policy.yaml: | {{- toYaml .Values.policy | nindent 4 }}
{{- if .Values.disruptionBudget }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "narthex.metadata" (dict "root" .) }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "narthex.selector" . | nindent 6 }}
{{- end }}
