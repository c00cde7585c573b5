{{/* What all pods share. Each takes `root`, `component` and `values`, the component's own. */}}

{{- define "purser.podMetadata" -}}
{{- $labels := .values.podLabels | default .root.Values.podLabels | default dict -}}
metadata:
  labels: {{- merge (include "purser.labels" . | fromYaml) $labels | toYaml | nindent 4 }}
  {{- with .values.podAnnotations | default .root.Values.podAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}

{{- define "purser.podSettings" -}}
serviceAccountName: {{ include "purser.name" . }}
{{- /* The links of a Service named purser-* would look like flags in the environment. */}}
enableServiceLinks: false
securityContext: {{- toYaml .root.Values.podSecurityContext | nindent 2 }}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
{{- with get $.values $key | default (get $.root.Values $key) }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Also takes `program`. */}}
{{- define "purser.container" -}}
{{- $image := .root.Values.image -}}
name: {{ .component }}
image: {{ printf "%s/%s:%s" $image.repository .program ($image.tag | default .root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
securityContext: {{- toYaml .root.Values.securityContext | nindent 2 }}
resources: {{- toYaml (.values.resources | default dict) | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end -}}
