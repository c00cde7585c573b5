{{- $values := .Values.quotaSync }}
{{- if and $values.enabled $values.clusterQuotas.queueing }}
{{- if not $values.clusterQuotas.enabled }}
{{- fail "quotaSync.clusterQuotas.queueing needs quotaSync.clusterQuotas.enabled" }}
{{- end }}
{{- /* It runs with quota-sync's account and placement, while that account still has its rights. */}}
{{- $job := dict "root" . "component" "release-pods" "values" (omit $values "hostNetwork" "affinity" "topologySpreadConstraints") "program" "purser" }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: batch/v1
kind: Job
{{ include "purser.metadata" (merge (dict "annotations" $hook) $job) }}
spec:
  backoffLimit: 2
  template:
    {{- include "purser.podMetadata" $job | nindent 4 }}
    spec:
      restartPolicy: Never
      {{- include "purser.podSettings" (merge (dict "component" "quota-sync") $job) | nindent 6 }}
      containers:
        - {{ include "purser.container" $job | indent 10 | trim }}
          args: [quota, release, --turn-off]
{{- end }}
