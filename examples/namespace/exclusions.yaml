# The namespace controller closes every namespace that is not listed here, once this ConfigMap exists.
apiVersion: v1
kind: Namespace
metadata:
  name: skiperator-system
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: namespace-exclusions
  namespace: skiperator-system
data:
  kube-system: "true"
  portico-system: "true"
  skiperator-system: "true"
---
apiVersion: v1
kind: Namespace
metadata:
  name: tenant-a
