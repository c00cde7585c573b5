{{- $fullname := include "purser.fullname" . }}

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
        serverName: {{ include "purser.name" $service }}.{{ $.Release.Namespace }}.svc
        ca:
          configMap: {name: {{ $fullname }}-ca, key: ca.crt}
      {{- end }}
      {{- if $.Values.auth.http }}
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      {{- end }}
{{- end }}
{{- end }}

{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "purser.metadata" (dict "root" . "component" "alerts" "labels" .Values.prometheusRule.labels) }}
spec: {{- .Files.Get "files/alerts.yml" | fromYaml | toYaml | nindent 2 }}
{{- end }}

{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
{{- $name := printf "%s-dashboard-%s" $fullname (base $path | trimSuffix ".json") }}
---
apiVersion: v1
kind: ConfigMap
{{ include "purser.metadata" (merge (dict "root" $ "component" "dashboard" "name" $name) (omit $.Values.dashboards "enabled")) }}
data: {{- dict (printf "purser-%s" (base $path)) ($.Files.Get $path) | toYaml | nindent 2 }}
{{- end }}
{{- end }}
