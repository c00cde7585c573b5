{{- define "purser.stats-aggregator" }}
{{- $values := .Values.statsAggregator }}
{{- $claim := include "purser.name" (dict "root" . "component" "stats-aggregator") }}
{{- $database := $values.postgresql }}
{{- $sources := $values.sources }}
{{- if and (not $database.urlSecret.name) (ne (int $values.replicas) 1) }}
{{- fail "statsAggregator.replicas must be 1 on SQLite: set statsAggregator.postgresql.urlSecret.name" }}
{{- end }}
args:
  {{- if not $database.urlSecret.name }}
  - --store=sqlite:///var/lib/purser/stats.db
  {{- end }}
  - --max-policies={{ int64 $values.maxPolicies }}
  {{- with $values.cluster }}
  - {{ printf "--cluster=%s" . | quote }}
  {{- end }}
  {{- $history := $values.history | default dict }}
  {{- with $history.retention }}
  - --retention={{ . }}
  {{- end }}
  {{- with $history.maxSize | default (empty $database.urlSecret.name | ternary (include "purser.halfOf" $values.persistence.size) "") }}
  - --max-history-size={{ . }}
  {{- end }}
  {{- if $history.omitPersonalData }}
  - --omit-personal-data
  {{- end }}
  {{- if $sources.events }}
  - --watch-events
  {{- end }}
  {{- if $sources.policyReports }}
  - --watch-policy-reports
  {{- end }}
  {{- if or $sources.apiserver $sources.events $sources.policyReports (ne $sources.kyverno.mode "off") $sources.gatekeeper.enabled }}
  {{- $now := now }}
  {{- $millis := sub (mustDateModify $sources.interval $now).UnixMilli $now.UnixMilli }}
  {{- if or (lt $millis 100) (ge $millis 300000) }}
  {{- fail "statsAggregator.sources.interval must be at least 100ms, and under 5m" }}
  {{- end }}
  - --scrape-interval={{ $sources.interval }}
  - --retire-after={{ $sources.retireAfter }}
  {{- end }}
  {{- if $sources.apiserver }}
  - --scrape-apiserver
  {{- end }}
  {{- if eq $sources.kyverno.mode "scrape" }}
  - --scrape-kyverno
  - {{ printf "--kyverno-namespace=%s" $sources.kyverno.namespace | quote }}
  - {{ printf "--kyverno-selector=%s" $sources.kyverno.selector | quote }}
  {{- else if eq $sources.kyverno.mode "push" }}
  - --watch-kyverno-policies
  {{- end }}
  {{- if $sources.gatekeeper.enabled }}
  - --watch-gatekeeper
  {{- with $sources.gatekeeper.namespace }}
  - {{ printf "--gatekeeper-namespace=%s" . | quote }}
  {{- end }}
  {{- end }}
{{- if $database.urlSecret.name }}
env:
  - {name: PURSER_STORE, valueFrom: {secretKeyRef: {{ toJson $database.urlSecret }}}}
{{- with $database.tlsSecret }}
volumeMounts:
  - {name: postgresql, mountPath: /etc/purser/postgresql, readOnly: true}
volumes:
  - {name: postgresql, secret: {secretName: {{ quote . }}}}
{{- end }}
{{- else }}
singleWriter: true
volumeMounts:
  - {name: data, mountPath: /var/lib/purser}
volumes:
  - name: data
    persistentVolumeClaim: {claimName: {{ $values.persistence.existingClaim | default $claim | quote }}}
{{- end }}

{{- /* By namespace, where "" is the whole cluster. */}}
{{- $rules := dict }}
{{- range include "purser.sourceRules" $sources | fromYamlArray }}
{{- $_ := set $rules .where (append (get $rules .where | default list) .rule) }}
{{- end }}
clusterRules: {{ get $rules "" | default list | toJson }}
elsewhere:
  {{- range $namespace, $there := omit $rules "" }}
  {{ quote $namespace }}: {rules: {{ toJson $there }}}
  {{- end }}
{{- end }}

{{- /* Half of a volume's size. The rest is for the totals, the journal and SQLite's log. */}}
{{- define "purser.halfOf" }}
{{- $mebibytes := dict "Mi" 1 "M" 0.95 "Gi" 1024 "G" 953 "Ti" 1048576 "T" 953674 }}
{{- $size := toString . }}
{{- with get $mebibytes (regexFind "[A-Za-z]+$" $size) }}
{{- printf "%dMi" (mulf (regexFind "^[0-9.]+" $size) . 0.5 | int64 | max 1) }}
{{- end }}
{{- end }}

{{- define "purser.sourceRules" }}
{{- if .events }}
- {where: "", rule: {apiGroups: [""], resources: [events], verbs: [list, watch]}}
- {where: "", rule: {apiGroups: [apps], resources: [replicasets], verbs: [get]}}
- {where: "", rule: {apiGroups: [batch], resources: [jobs], verbs: [get]}}
{{- end }}
{{- if .policyReports }}
- {where: "", rule: {apiGroups: [wgpolicyk8s.io, openreports.io, constraints.gatekeeper.sh], resources: ["*"], verbs: [list, watch]}}
{{- end }}
{{- if .apiserver }}
- {where: "", rule: {nonResourceURLs: [/metrics], verbs: [get]}}
- {where: "", rule: {apiGroups: [admissionregistration.k8s.io], resources: [validatingadmissionpolicybindings], verbs: [list]}}
- {where: default, rule: {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}}
- where: ""
  rule:
    apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, mutatingadmissionpolicies, validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [list, watch]
{{- end }}
{{- if ne .kyverno.mode "off" }}
- {where: "", rule: {apiGroups: [kyverno.io], resources: [clusterpolicies, policies], verbs: [list, watch]}}
- {where: "", rule: {apiGroups: [policies.kyverno.io], resources: ["*"], verbs: [list, watch]}}
{{- end }}
{{- if eq .kyverno.mode "scrape" }}
- {where: {{ quote .kyverno.namespace }}, rule: {apiGroups: [""], resources: [pods], verbs: [list]}}
{{- end }}
{{- if .gatekeeper.enabled }}
- {where: {{ quote .gatekeeper.namespace }}, rule: {apiGroups: [""], resources: [events], verbs: [list, watch]}}
- {where: "", rule: {apiGroups: [constraints.gatekeeper.sh], resources: ["*"], verbs: [list, watch]}}
{{- end }}
{{- end }}

{{- include "purser.service" (dict "root" . "component" "stats-aggregator") }}

{{- $persistence := .Values.statsAggregator.persistence }}
{{- if and .Values.statsAggregator.enabled (not $persistence.existingClaim) (not .Values.statsAggregator.postgresql.urlSecret.name) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "purser.metadata" (dict "root" . "component" "stats-aggregator" "annotations" (include "purser.keep" . | fromYaml)) }}
spec:
  accessModes: [{{ $persistence.accessMode }}]
  {{- with $persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote $persistence.size }}}
{{- end }}
