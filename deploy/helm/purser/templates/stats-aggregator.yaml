{{- define "purser.stats-aggregator" }}
{{- $values := .Values.statsAggregator }}
{{- $claim := include "purser.name" (dict "root" . "component" "stats-aggregator") }}
singleWriter: true
args:
  - --store=sqlite:///var/lib/purser/stats.db
  - --max-policies={{ int64 $values.maxPolicies }}
volumeMounts:
  - {name: data, mountPath: /var/lib/purser}
volumes:
  - name: data
    persistentVolumeClaim: {claimName: {{ $values.persistence.existingClaim | default $claim | quote }}}
{{- end }}

{{- include "purser.service" (dict "root" . "component" "stats-aggregator") }}

{{- $persistence := .Values.statsAggregator.persistence }}
{{- if and .Values.statsAggregator.enabled (not $persistence.existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "purser.metadata" (dict "root" . "component" "stats-aggregator" "annotations" (dict "helm.sh/resource-policy" "keep")) }}
spec:
  accessModes: [{{ $persistence.accessMode }}]
  {{- with $persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote $persistence.size }}}
{{- end }}
