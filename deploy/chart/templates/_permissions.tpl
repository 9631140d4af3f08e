{{/*
Returns the RBAC `rules` by namespace and the additional `objects` that the controllers need with these flags, as JSON.
files/declarations.json contains blocks of permissions, each with the values of flags under which it applies. A placeholder
such as <gateway-namespace> is replaced by that flag's value.
*/}}
{{- define "portico.permissions" -}}
{{- $declared := .Files.Get "files/declarations.json" | fromJson -}}
{{- $flags := .Values.flags -}}

{{- $names := dict "<leader-election-namespace>" (list .Release.Namespace) -}}
{{- range $flag, $value := merge (deepCopy $flags) $declared.defaults -}}
  {{- $items := include "portico.splitList" $value | fromJsonArray -}}
  {{- $_ := set $names (printf "<%s>" $flag) $items -}}
  {{- $parts := join "" $items | splitList "/" -}}
  {{- $_ = set $names (printf "<%s-before>" $flag) (list (first $parts)) -}}
  {{- $_ = set $names (printf "<%s-after>" $flag) (list (last $parts)) -}}
{{- end -}}

{{- $watched := get $names "<watch-namespace>" | default list | sortAlpha -}}
{{- $permissions := list -}}
{{- $objects := list -}}
{{- range $name := .Values.controllers -}}
  {{- $controller := get $declared.controllers $name -}}
  {{- range $controller.required -}}
    {{- $_ := required (printf "The %s controller needs flags.%s" $name .) (get $flags .) -}}
  {{- end -}}
  {{- range $block := $controller.blocks -}}
    {{- $applies := false -}}
    {{- range $clause := $block.when -}}
      {{- $matches := true -}}
      {{- range $flag, $values := $clause -}}
        {{- $items := include "portico.splitList" (get $flags $flag) | fromJsonArray -}}
        {{- /* A list of all choices is equivalent to an unset flag. */ -}}
        {{- $choice := eq (len $items) 1 | ternary (join "" $items) "" -}}
        {{- $isName := and $items (has $flag $declared.names) -}}
        {{- $matches = and $matches (has (empty $isName | ternary $choice "set") $values) -}}
      {{- end -}}
      {{- $applies = or $applies $matches -}}
    {{- end -}}
    {{- if $applies -}}
      {{- $permissions = concat $permissions $block.permissions -}}
      {{- $objects = concat $objects $block.objects -}}
    {{- end -}}
  {{- end -}}

  {{- $lease := $controller.lease -}}
  {{- $id := get $flags "leader-election-id" -}}
  {{- if $id -}}
    {{- $lease = gt (len $.Values.controllers) 1 | ternary (printf "%s-%s" $id $name) $id -}}
  {{- else if $watched -}}
    {{- $lease = printf "%s-%s" $lease (join "," $watched | sha256sum | trunc 8) -}}
  {{- end -}}
  {{- if include "portico.isElectionEnabled" $ -}}
    {{- $permissions = concat $permissions (toRawJson $declared.lease | replace "<lease>" $lease | fromJsonArray) -}}
  {{- end -}}
{{- end -}}

{{- $rules := dict -}}
{{- range $permission := $permissions -}}
  {{- $rule := dict "apiGroups" (list .apiGroup) "resources" (list .resource) "verbs" .verbs -}}
  {{- with .name }}{{ $_ := set $rule "resourceNames" (get $names . | default (list .)) }}{{ end -}}
  {{- range $namespace := hasPrefix "<" .namespace | ternary (get $names .namespace | default list) (list .namespace) -}}
    {{- $_ := set $rules $namespace (append (get $rules $namespace | default list) $rule | uniq) -}}
  {{- end -}}
{{- end -}}
{{ dict "rules" $rules "objects" $objects | toJson }}
{{- end }}
