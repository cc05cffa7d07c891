# kubectl apply -k manifests
#
# The image narthex:dev is what `make image` builds. To use a registry, add this here or in a kustomization of your own:
#
# images:
#   - {name: narthex, newName: registry.example.com/narthex, newTag: 0.1.0}
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - helm/crds
  - namespace.yaml
  - rbac.yaml
  - operator.yaml
configurations:
  - sidecar-image.yaml
