# portico.yaml is what `portico manifests` prints for --controllers=all; `deno task base` writes it.
# Roles follow from flags, so for other controllers or namespaces print your own: see docs/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - portico.yaml
