# Made from the Helm chart by manifests/generate. To change it for your cluster, patch it from a kustomization.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: narthex
  namespace: "narthex"
  labels:
    app.kubernetes.io/name: narthex
    app.kubernetes.io/instance: "narthex"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: narthex
      app.kubernetes.io/instance: "narthex"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: narthex-policy
  namespace: "narthex"
  labels:
    app.kubernetes.io/name: narthex
    app.kubernetes.io/instance: "narthex"
data:
  policy.yaml: |
    {}
---
apiVersion: v1
kind: Service
metadata:
  name: narthex
  namespace: "narthex"
  labels:
    app.kubernetes.io/name: narthex
    app.kubernetes.io/instance: "narthex"
spec:
  selector:
    app.kubernetes.io/name: narthex
    app.kubernetes.io/instance: "narthex"
  ports:
    - {name: web, port: 443, targetPort: web}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: narthex
  namespace: "narthex"
  labels:
    app.kubernetes.io/name: narthex
    app.kubernetes.io/instance: "narthex"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: narthex
      app.kubernetes.io/instance: "narthex"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: narthex
        app.kubernetes.io/name: narthex
    spec:
      serviceAccountName: narthex
      containers:
        - name: operator
          image: "narthex:dev"
          imagePullPolicy: IfNotPresent
          args:
            - --leader-elect
            - --leader-elect-lease-name=narthex
            - --prometheus-config-reloader=$(SIDECAR_IMAGE)
            - --config-reloader-is-narthex
            - --config-reloader-cpu-request=10m
            - --config-reloader-cpu-limit=0
            - --config-reloader-memory-request=20Mi
            - --config-reloader-memory-limit=0
            - --secret-field-selector=type!=helm.sh/release.v1
            - --policy-file=/etc/narthex/policy.yaml
            - --webhook.service=narthex
            - --webhook.configuration=narthex
          env:
            - name: SIDECAR_IMAGE
              value: "narthex:dev"
          ports:
            - {name: web, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: web, scheme: HTTPS}
            periodSeconds: 3
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: web, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: policy, mountPath: /etc/narthex, readOnly: true}
      volumes:
        - name: policy
          configMap: {name: narthex-policy}
      securityContext:
        runAsGroup: 65534
        runAsNonRoot: true
        runAsUser: 65534
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: narthex
              app.kubernetes.io/instance: "narthex"
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: narthex
  labels:
    app.kubernetes.io/name: narthex
    app.kubernetes.io/instance: "narthex"
webhooks:
  - name: mutate.narthex.io
    clientConfig:
      service: {name: narthex, namespace: "narthex", path: /mutate}
    rules:
      - apiGroups: [monitoring.coreos.com, narthex.io]
        apiVersions: [v1, v1alpha1]
        resources: ["*"]
        operations: [CREATE, UPDATE]
    failurePolicy: Ignore
    timeoutSeconds: 5
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: narthex
  labels:
    app.kubernetes.io/name: narthex
    app.kubernetes.io/instance: "narthex"
webhooks:
  - name: validate.narthex.io
    clientConfig:
      service: {name: narthex, namespace: "narthex", path: /validate}
    rules:
      - apiGroups: [monitoring.coreos.com, narthex.io]
        apiVersions: [v1, v1alpha1]
        resources: ["*"]
        operations: [CREATE, UPDATE]
    failurePolicy: Ignore
    timeoutSeconds: 5
    admissionReviewVersions: [v1]
    sideEffects: None
