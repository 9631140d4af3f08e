# For prometheus-operator, and for a Grafana whose sidecar loads ConfigMaps labelled grafana_dashboard.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: portico-system
resources:
  - service_monitor.yaml
  - alerts.yaml
configMapGenerator:
  - name: portico-dashboard
    files: [portico.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
