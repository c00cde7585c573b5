{{- $fullname := include "purser.fullname" . }}
{{- $monitor := .Values.serviceMonitor }}
{{- /* OpenShift's Prometheus overwrites `namespace` with purser's own. */}}
{{- $label := $monitor.namespaceLabel | default (empty (and .Values.openshift $monitor.enabled) | ternary "namespace" "object_namespace") }}
{{- $now := now }}
{{- if and $monitor.scrapeTimeout ((mustDateModify ($monitor.scrapeTimeout | default "0s") $now).After (mustDateModify $monitor.interval $now)) }}
{{- fail "serviceMonitor.scrapeTimeout cannot be longer than its interval" }}
{{- end }}
{{- $relabelings := list }}
{{- if ne $label "namespace" }}
{{- range list "namespace" "exported_namespace" }}
{{- $relabelings = append $relabelings (dict "sourceLabels" (list .) "regex" "(.+)" "targetLabel" $label) }}
{{- end }}
{{- end }}

{{- if .Values.serviceMonitor.enabled }}
{{- range $component, $_ := include "purser.services" . | fromYaml }}
{{- $service := dict "root" $ "component" $component "labels" $.Values.serviceMonitor.labels }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "purser.metadata" $service }}
spec:
  selector:
    matchLabels: {{- include "purser.selector" $service | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ $.Values.serviceMonitor.interval }}
      {{- /* A quota's namespace and a source's service are not those of the pod that is scraped. */}}
      honorLabels: true
      {{- if or $.Values.tls.only $.Values.auth.http }}
      scheme: https
      tlsConfig:
        serverName: {{ include "purser.name" $service }}.{{ include "purser.namespace" $ }}.svc
        ca:
          configMap: {name: {{ $fullname }}-ca, key: ca.crt}
      {{- end }}
      {{- if $monitor.authorization }}
      authorization: {{- toYaml $monitor.authorization | nindent 8 }}
      {{- else if and $.Values.auth.http $.Values.openshift }}
      {{- fail "on OpenShift, auth.http needs serviceMonitor.authorization: its Prometheus refuses a token file" }}
      {{- else if $.Values.auth.http }}
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      {{- end }}
      {{- with $monitor.scrapeTimeout }}
      scrapeTimeout: {{ . }}
      {{- end }}
      {{- with $monitor.relabelings }}
      relabelings: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with concat $relabelings ($monitor.metricRelabelings | default list) }}
      metricRelabelings: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}

{{- if .Values.prometheusRule.enabled }}
{{- $text := include "purser.withNamespaceLabel" (list $label (.Files.Get "files/alerts.yml")) }}
{{- with .Values.prometheusRule.runbookUrl }}
{{- $text = replace "runbook_url: docs/runbooks.md#" (printf "runbook_url: %s#" .) $text }}
{{- end }}
{{- $disabled := .Values.prometheusRule.disabled | default dict }}
{{- range keys $disabled }}
{{- if not (contains (printf "- alert: %s\n" .) $text) }}{{ fail (printf "prometheusRule.disabled: there is no alert %s" .) }}{{ end }}
{{- end }}
{{- $groups := list }}
{{- range (fromYaml $text).groups }}
{{- $rules := list }}
{{- range .rules }}{{ if not (get $disabled (.alert | default "")) }}{{ $rules = append $rules . }}{{ end }}{{ end }}
{{- if $rules }}{{ $groups = append $groups (set . "rules" $rules) }}{{ end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "purser.metadata" (dict "root" . "component" "alerts" "labels" .Values.prometheusRule.labels) }}
spec: {{- dict "groups" $groups | toYaml | nindent 2 }}
{{- end }}

{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
{{- $name := printf "%s-dashboard-%s" $fullname (base $path | trimSuffix ".json") }}
---
apiVersion: v1
kind: ConfigMap
{{ include "purser.metadata" (merge (dict "root" $ "component" "dashboard" "name" $name) (omit $.Values.dashboards "enabled")) }}
data: {{- dict (printf "purser-%s" (base $path)) (include "purser.withNamespaceLabel" (list $label ($.Files.Get $path))) | toYaml | nindent 2 }}
{{- end }}
{{- end }}

{{- /* Takes a label's name and a text, and renames `namespace` where PromQL or a template uses it as a label. */}}
{{- define "purser.withNamespaceLabel" }}
{{- regexReplaceAll `(, |\(|\{\{|labels\.|, \\")namespace\b` (last .) (printf "${1}%s" (first .)) }}
{{- end }}
