{{- define "purser.metrics-gateway" }}
{{- $values := .Values.metricsGateway }}
{{- $config := $values.config }}
{{- $updates := $values.updateService }}
{{- if ne (empty $updates.url) (empty $updates.channel) }}
{{- fail "metricsGateway.updateService needs both url and channel" }}
{{- end }}
{{- $watch := list "list" "watch" }}

{{- /* Rules by namespace, where "" is the whole cluster. */}}
{{- $rules := dict }}
{{- $watched := list }}
{{- range $config.kinds }}
{{- $group := contains "/" .apiVersion | ternary (dir .apiVersion) "" }}
{{- $watched = append $watched (dict "namespace" .namespace "group" $group "resource" .resource) }}
{{- end }}
{{- /* GKE Autopilot refuses any object in kube-system, so by default the right is cluster-wide. */}}
{{- $system := list (dict "namespace" (empty .Values.rolesInKubeSystem | ternary "" "kube-system")) }}
{{- $usual := dict "deployments" (append $system (dict "namespace" (include "purser.namespace" .))) "daemonSets" $system "statefulSets" $system }}
{{- range $key, $default := $usual }}
{{- range dig "operators" $key $default $config }}
{{- $watched = append $watched (dict "namespace" .namespace "group" "apps" "resource" (lower $key)) }}
{{- end }}
{{- end }}
{{- range $watched }}
{{- $rule := dict "apiGroups" (list .group) "resources" (list .resource) "verbs" $watch }}
{{- $where := .namespace | default "" }}
{{- $_ := set $rules $where (append (get $rules $where | default list) $rule | uniq) }}
{{- end }}
peers: [stats-aggregator, quota-sync, csr-signer]
args:
  - --config=/etc/purser/config/config.yaml
  - --console-listen=127.0.0.1:9098
  {{- if $updates.url }}
  - {{ printf "--update-service=%s" $updates.url | quote }}
  - {{ printf "--update-channel=%s" $updates.channel | quote }}
  {{- end }}
volumeMounts:
  - {name: config, mountPath: /etc/purser/config, readOnly: true}
volumes:
  - {name: config, configMap: {name: {{ include "purser.gatewayConfigName" . }}}}
clusterRules:
  - {apiGroups: [config.openshift.io], resources: [clusterversions, clusteroperators], verbs: [list, watch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch], resourceNames: [openshift-install, openshift-install-manifests]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get], resourceNames: [kube-system]}
  {{- if dig "nodes" true $config }}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  {{- end }}
  {{- if dig "operators" "apiServices" true $config }}
  - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [list, watch]}
  {{- end }}
  {{- range get $rules "" | default list }}
  - {{ toJson . }}
  {{- end }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, update], resourceNames: [purser-version-history]}
elsewhere:
  {{- range $namespace, $there := omit $rules "" }}
  {{ quote $namespace }}: {rules: {{ toJson $there }}}
  {{- end }}
{{- end }}

{{- define "purser.gatewayConfig" }}
{{- $config := .Values.metricsGateway.config }}
{{- $kinds := list }}
{{- range $config.kinds }}{{ $kinds = append $kinds (omit . "resource") }}{{ end }}
{{- set (omit $config "kinds") "kinds" $kinds | toYaml }}
{{- end }}

{{- /* The gateway reads its config at the start, so a new one needs new pods. */}}
{{- define "purser.gatewayConfigName" }}
{{- printf "%s-gateway-%s" (include "purser.fullname" .) (include "purser.gatewayConfig" . | sha256sum | trunc 8) }}
{{- end }}

{{- include "purser.service" (dict "root" . "component" "metrics-gateway") }}

{{- if .Values.metricsGateway.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "purser.metadata" (dict "root" . "component" "metrics-gateway" "name" (include "purser.gatewayConfigName" .)) }}
data:
  config.yaml: | {{- include "purser.gatewayConfig" . | nindent 4 }}
{{- end }}
