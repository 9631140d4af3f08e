{{- if .Values.controllers }}
{{- $account := include "portico.name" . }}
{{- $name := printf "%s:%s" .Release.Namespace $account }}
{{- $needed := include "portico.permissions" . | fromJson }}
apiVersion: v1
kind: ServiceAccount
{{ include "portico.metadata" (dict "root" . "name" $account "annotations" .Values.serviceAccountAnnotations) }}
{{- range $namespace, $rules := $needed.rules }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := include "portico.metadata" (dict "root" $ "name" $name "namespace" $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ $metadata }}
rules:
  {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ $metadata }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ quote $account }}, namespace: {{ quote $.Release.Namespace }} }
{{- end }}
{{- range $needed.objects }}
{{ include "portico.retainedObject" (dict "root" $ "object" .) }}
{{- end }}
{{- end }}
