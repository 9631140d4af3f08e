{{- if .Values.controllers }}
{{- $name := include "portico.name" . }}
{{- $selector := include "portico.selector" . | fromYaml | toJson }}
{{- $metadata := include "portico.metadata" (dict "root" . "name" $name "labels" .Values.monitoring.labels) }}
apiVersion: v1
kind: Service
{{ include "portico.metadata" (dict "root" . "name" $name) }}
spec:
  # The Service is headless, because each pod has its own metrics.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{ $selector }}
  ports:
    - { name: metrics, port: 8080, targetPort: metrics }
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ $metadata }}
spec:
  selector:
    matchLabels: {{ $selector }}
  endpoints:
    - port: metrics
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ $metadata }}
spec: {{ (.Files.Get "files/alerts.yaml" | fromYaml).spec | toJson }}
{{- end }}
{{- end }}
