{{- define "purser.quota-sync" }}
{{- $values := .Values.quotaSync }}
{{- /* YAML reads an unquoted `off` as false. */}}
{{- $mode := kindIs "bool" $values.resourceQuotas | ternary "off" ($values.resourceQuotas | default "observe") }}
{{- if and $values.strictQuotas (ne $mode "manage") }}
{{- fail "quotaSync.strictQuotas needs quotaSync.resourceQuotas=manage" }}
{{- end }}
peers: [stats-aggregator]
elects: true
args:
  - --resource-quotas={{ $mode }}
  {{- if $values.strictQuotas }}
  - --strict-quotas
  {{- end }}
{{- $shared := $values.clusterQuotas }}
{{- if $shared.enabled }}
  {{- $us := dict "root" . "component" "quota-sync" }}
  {{- $port := int ($shared.webhookPort | default 9443) }}
  {{- if has $port (list 7071 9071) }}{{ fail "quotaSync.clusterQuotas.webhookPort cannot be 7071 or 9071, which quota-sync uses" }}{{ end }}
  {{- if and (ne (dig "service" "type" "ClusterIP" $values) "ClusterIP") (not (or $shared.clientCAConfigMap .Values.networkPolicy.webhookFrom)) }}
  {{- fail "quotaSync.service.type would expose the ClusterQuota webhook; close it with clusterQuotas.clientCAConfigMap or networkPolicy.webhookFrom" }}
  {{- end }}
  - --webhook-listen={{ .Values.listenAddress }}:{{ $port }}
  - --webhook-service={{ include "purser.name" $us }}{{ if ne $port 9443 }}:9443{{ end }}
  {{- /* The garbage collector then removes the registration with the feature, with or without a pod. */}}
  - {{ printf "--webhook-owner=%s" (include "purser.globalName" (dict "root" . "component" "quota-shares")) | quote }}
  {{- with $shared.exemptNamespaces }}
  - {{ printf "--exempt-namespaces=%s" (join "," .) | quote }}
  {{- end }}
  {{- with $shared.clientCAConfigMap }}
  - --webhook-client-ca-file=/etc/purser/webhook-clients/ca.crt
volumes: [{name: webhook-clients, configMap: {name: {{ quote . }}}}]
volumeMounts: [{name: webhook-clients, mountPath: /etc/purser/webhook-clients, readOnly: true}]
  {{- end }}
ports: [{name: webhook, port: 9443, containerPort: {{ $port }}, from: {{ toJson (.Values.networkPolicy.webhookFrom | default list) }}}]
rules:
  # To find replicas of an older release.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch]}
  # On OpenShift, giving a ledger another owner needs delete.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [purser-quota-webhook], verbs: [get, list, watch, update]}
{{- end }}
clusterRules:
  {{- if $shared.enabled }}
  {{- include "purser.clusterQuotaRules" . | nindent 2 }}
  {{- end }}
  {{- if or $shared.enabled (ne $mode "off") }}
  - {apiGroups: [""], resources: [resourcequotas], verbs: [list, watch]}
  {{- include "purser.countRules" $values.count | nindent 2 }}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceclaims], verbs: [list, watch]}
  # What `purser quota check` compares a manifest with.
  - {apiGroups: [""], resources: [limitranges, namespaces, nodes, pods], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [list]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [list]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
  - {apiGroups: [purser.dev], resources: [clusterquotas, clusterquotashares], verbs: [list]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaimtemplates], verbs: [list]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list]}
  {{- end }}
  {{- if eq $mode "manage" }}
  - {apiGroups: [""], resources: [resourcequotas/status], verbs: [update]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  {{- end }}
{{- end }}

{{- define "purser.countRules" }}
{{- if .everything }}
- {apiGroups: ["*"], resources: ["*"], verbs: [list, watch]}
{{- else }}
{{- range $group, $resources := .resources }}
{{- if $resources }}
- {apiGroups: [{{ eq $group "core" | ternary "" $group | quote }}], resources: {{ toJson $resources }}, verbs: [list, watch]}
{{- end }}
{{- end }}
{{- if .secrets }}
- {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
{{- end }}
{{- end }}
{{- end }}

{{- include "purser.service" (dict "root" . "component" "quota-sync") }}
