{{- if .Values.controllers }}
{{- $name := include "portico.name" . }}
{{- $declared := (.Files.Get "files/declarations.json" | fromJson).controllers }}
{{- $leaderElection := include "portico.isElectionEnabled" . }}
{{- $conversion := include "portico.isConversionEnabled" . }}
{{- $selector := include "portico.selector" . | fromYaml }}
{{- $image := .Values.image }}
apiVersion: apps/v1
kind: Deployment
{{ include "portico.metadata" (dict "root" . "name" $name) }}
spec:
  {{- if $leaderElection }}
  replicas: {{ .Values.replicas }}
  strategy: { type: RollingUpdate, rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } }
  {{- else }}
  # Without leader election, two pods must never run concurrently.
  replicas: {{ min 1 .Values.replicas }}
  strategy: { type: Recreate }
  {{- end }}
  # A missing RBAC permission may be detected shortly after the initial lists, and must stop the rollout.
  minReadySeconds: 10
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ merge (dict) $selector .Values.podLabels .Values.commonLabels | toJson }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ quote $name }}
      # A Service called portico would otherwise set PORTICO_* variables, which are read as settings.
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, seccompProfile: { type: RuntimeDefault } }
      {{- range $field, $value := pick .Values "nodeSelector" "tolerations" "affinity" "priorityClassName" "imagePullSecrets" }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      {{- $spread := dict "topologyKey" "kubernetes.io/hostname" "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway" "labelSelector" (dict "matchLabels" $selector) }}
      topologySpreadConstraints: {{ .Values.topologySpreadConstraints | default (list $spread) | toJson }}
      containers:
        - name: portico
          image: "{{ $image.repository }}:{{ $image.tag | default .Chart.AppVersion }}{{ with $image.digest }}@{{ . }}{{ end }}"
          imagePullPolicy: {{ $image.pullPolicy }}
          args:
            - run
            - --controllers={{ join "," .Values.controllers }}
            {{- range $flag, $value := .Values.flags }}
            {{- /* An empty list empties the flag. The kubelet would replace $(NAME) with a variable. */}}
            {{- range include "portico.flagValues" $value | fromJsonArray | default (list "") }}
            - {{ printf "--%s=%s" $flag . | replace "$" "$$" | toJson }}
            {{- end }}
            {{- end }}
            {{- if $conversion }}
            - --webhook-cert-dir=/etc/portico/webhook
            {{- end }}
            - --metrics-addr=:8080
            - --health-probe-bind-address=:8081
          {{- $env := .Values.extraEnv }}
          {{- range $controller := .Values.controllers }}
          {{- range (get $declared $controller).secrets }}
          {{- $from := dict "secretKeyRef" (dict "name" $.Values.existingSecret "key" . "optional" false) }}
          {{- $env = prepend $env (dict "name" . "valueFrom" $from) }}
          {{- end }}
          {{- end }}
          {{- with $env }}
          env: {{ toJson . }}
          {{- end }}
          ports:
            - { name: metrics, containerPort: 8080 }
            - { name: probes, containerPort: 8081 }
            {{- if $conversion }}
            - { name: webhook, containerPort: 9443 }
          volumeMounts:
            - { name: webhook, mountPath: /etc/portico/webhook, readOnly: true }
            {{- end }}
          readinessProbe: { httpGet: { path: /readyz, port: probes }, periodSeconds: 5, timeoutSeconds: 5 }
          livenessProbe: { httpGet: { path: /healthz, port: probes }, periodSeconds: 20, timeoutSeconds: 5 }
          resources: {{ toJson .Values.resources }}
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          terminationMessagePolicy: FallbackToLogsOnError
      {{- if $conversion }}
      volumes:
        - { name: webhook, secret: { secretName: {{ $name }}-webhook } }
      {{- end }}
{{- if $leaderElection }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "portico.metadata" (dict "root" . "name" $name) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ toJson $selector }}
{{- end }}
{{- end }}
