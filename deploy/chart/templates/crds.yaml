{{- if .Values.crds.install }}
{{- $webhook := printf "%s-webhook" (include "portico.name" .) }}
{{- range $name := .Values.controllers }}
{{- $converting := and $.Values.conversion.enabled ($.Files.Get (printf "files/crds/%s-converting.json" $name)) }}
{{- with $converting | default ($.Files.Get (printf "files/crds/%s.json" $name)) }}
{{- range (replace "<namespace>" $.Release.Namespace . | replace "<webhook>" $webhook | fromJson).items }}
{{ include "portico.retainedObject" (dict "root" $ "object" .) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
