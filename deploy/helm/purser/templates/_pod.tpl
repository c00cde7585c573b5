{{/* What all pods share. Each takes `root`, `component` and `values`, the component's own. */}}

{{- define "purser.podMetadata" -}}
{{- $labels := .values.podLabels | default .root.Values.podLabels | default dict -}}
{{- range $key, $value := include "purser.selector" . | fromYaml -}}
{{- if ne (dig $key $value $labels) $value }}{{ fail (printf "podLabels cannot change %s, by which a Service finds its pods" $key) }}{{ end -}}
{{- end -}}
metadata:
  labels: {{- merge dict $labels (include "purser.allLabels" (pick . "root" "component") | fromYaml) | toYaml | nindent 4 }}
  {{- with merge dict (.values.podAnnotations | default .root.Values.podAnnotations | default dict) (.root.Values.commonAnnotations | default dict) }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}

{{- define "purser.podSettings" -}}
{{- $global := .root.Values.global | default dict -}}
serviceAccountName: {{ include "purser.accountName" . | quote }}
{{- /* The links of a Service named purser-* would look like flags in the environment. */}}
enableServiceLinks: false
{{- $context := .root.Values.podSecurityContext | default dict }}
securityContext: {{- ternary (omit $context "fsGroup") $context (not (empty (or .root.Values.openshift .root.Values.omitFsGroup))) | toYaml | nindent 2 }}
{{- $secrets := list }}
{{- range concat (.root.Values.imagePullSecrets | default list) ($global.imagePullSecrets | default list) }}
{{- $secrets = append $secrets (ternary (dict "name" .) . (kindIs "string" .)) }}
{{- end }}
{{- with uniq $secrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- if .values.hostNetwork }}
hostNetwork: true
dnsPolicy: ClusterFirstWithHostNet
{{- end }}
{{- range $key := list "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
{{- with get $.values $key | default (get $.root.Values $key) | default (get $global $key) }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Also takes `program`. */}}
{{- define "purser.container" -}}
name: {{ .component }}
image: {{ include "purser.image" . | quote }}
imagePullPolicy: {{ .root.Values.image.pullPolicy }}
securityContext: {{- toYaml .root.Values.securityContext | nindent 2 }}
resources: {{- toYaml (.values.resources | default dict) | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end -}}

{{/* Takes `root` and `program`. A registry replaces the repository's own, if that has one. */}}
{{- define "purser.image" -}}
{{- $image := .root.Values.image -}}
{{- $global := .root.Values.global | default dict -}}
{{- $repository := $image.repository -}}
{{- $shared := kindIs "map" $global.image | ternary $global.image dict -}}
{{- with $image.registry | default $global.imageRegistry | default $shared.registry -}}
{{- $path := regexReplaceAll "^(localhost|[^/]*[.:][^/]*)(/|$)" $repository "" -}}
{{- $repository = printf "%s/%s" (trimSuffix "/" .) $path | trimSuffix "/" -}}
{{- end -}}
{{- printf "%s/%s:%s" $repository .program ($image.tag | default .root.Chart.AppVersion) -}}
{{- with get ($image.digests | default dict) .program }}@{{ . }}{{ end -}}
{{- end -}}
