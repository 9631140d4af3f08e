{{- if include "portico.isConversionEnabled" . }}
{{- $name := printf "%s-webhook" (include "portico.name" .) }}
{{- $metadata := include "portico.metadata" (dict "root" . "name" $name) }}
apiVersion: v1
kind: Service
{{ $metadata }}
spec:
  # A pod is not ready until it has listed the objects, and the API server cannot list them without the webhook.
  publishNotReadyAddresses: true
  selector: {{ include "portico.selector" . | fromYaml | toJson }}
  ports:
    - { port: 443, targetPort: webhook }
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ $metadata }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ $metadata }}
spec:
  secretName: {{ $name }}
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  issuerRef: { kind: Issuer, name: {{ $name }} }
  # The certificate is self-signed, so conversion fails briefly at each renewal.
  duration: 87600h
{{- end }}
