{{- define "portico.name" -}}
{{ .Values.fullnameOverride | default .Release.Name | trunc 55 | trimSuffix "-" }}
{{- end }}

{{- define "portico.selector" -}}
app.kubernetes.io/name: portico
app.kubernetes.io/instance: {{ include "portico.name" . | quote }}
portico/namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{/* Renders an object's metadata from `root`, `name` and the optional `namespace`, `labels` and `annotations`. An empty namespace means cluster scope. */}}
{{- define "portico.metadata" -}}
{{- $values := .root.Values -}}
metadata:
  name: {{ .name | quote }}
  {{- with ternary .namespace .root.Release.Namespace (hasKey . "namespace") }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- merge (include "portico.selector" .root | fromYaml) (.labels | default dict) $values.commonLabels | toYaml | nindent 4 }}
  {{- with merge (dict) (.annotations | default dict) $values.commonAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* Returns a JSON array with one string for each occurrence of a flag. */}}
{{- define "portico.flagValues" -}}
{{- $values := list -}}
{{- range kindIs "slice" . | ternary . (list .) -}}
{{- $values = append $values (kindIs "string" . | ternary . (toJson .)) -}}
{{- end -}}
{{ toJson $values }}
{{- end }}

{{/* Returns a JSON array of the items of a flag's value, split as Portico splits a list. */}}
{{- define "portico.splitList" -}}
{{ regexSplit "[\\s,]+" (include "portico.flagValues" . | fromJsonArray | join ",") -1 | compact | uniq | toJson }}
{{- end }}

{{- define "portico.isElectionEnabled" -}}
{{ if ne (toString (get .Values.flags "leader-election")) "false" }}true{{ end }}
{{- end }}

{{- define "portico.isConversionEnabled" -}}
{{- $declared := (.Files.Get "files/declarations.json" | fromJson).controllers -}}
{{ range .Values.controllers }}{{ if and $.Values.conversion.enabled (get $declared .).converts }}true{{ end }}{{ end }}
{{- end }}

{{/*
Renders a cluster-scoped `object` that users' objects depend on. An uninstall keeps it. Renders nothing if the object
exists and belongs to another release or to none.
*/}}
{{- define "portico.retainedObject" -}}
{{- $release := .root.Release -}}
{{- $live := lookup .object.apiVersion .object.kind "" .object.metadata.name -}}
{{- $owner := dig "metadata" "annotations" (dict) $live -}}
{{- $isOwned := and (eq (get $owner "meta.helm.sh/release-name") $release.Name) (eq (get $owner "meta.helm.sh/release-namespace") $release.Namespace) -}}
{{- if or (empty $live) $isOwned -}}
{{- $annotations := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false" -}}
---
{{ merge .object (dict "metadata" (dict "annotations" $annotations)) | toYaml }}
{{- end -}}
{{- end }}
