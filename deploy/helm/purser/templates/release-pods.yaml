{{- $values := .Values.quotaSync }}
{{- $hook := dict }}
{{- if and $values.enabled $values.clusterQuotas.queueing }}
{{- if not $values.clusterQuotas.enabled }}
{{- fail "quotaSync.clusterQuotas.queueing needs quotaSync.clusterQuotas.enabled" }}
{{- end }}
{{- $hook = dict "when" "pre-delete" "args" (list "quota" "release" "--turn-off") }}
{{- else if .Release.IsUpgrade }}
{{- /* This upgrade takes the right to release pods away, so it fails while any must still wait. */}}
{{- $role := lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" (include "purser.globalName" (dict "root" . "component" "quota-sync")) }}
{{- if contains "mutatingwebhookconfigurations" (toJson $role.rules) }}
{{- $hook = dict "when" "pre-upgrade" "args" (list "quota" "release") }}
{{- end }}
{{- end }}
{{- if $hook }}
{{- /* It runs with quota-sync's account and placement, while that account still has its rights. */}}
{{- $job := dict "root" . "component" "release-pods" "values" (omit $values "hostNetwork" "affinity" "topologySpreadConstraints") "program" "purser" }}
{{- $annotations := dict "helm.sh/hook" $hook.when "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: batch/v1
kind: Job
{{ include "purser.metadata" (merge (dict "annotations" $annotations) $job) }}
spec:
  backoffLimit: {{ eq $hook.when "pre-delete" | ternary 2 0 }}
  template:
    {{- include "purser.podMetadata" $job | nindent 4 }}
    spec:
      restartPolicy: Never
      {{- include "purser.podSettings" (merge (dict "component" "quota-sync") $job) | nindent 6 }}
      containers:
        - {{ include "purser.container" $job | indent 10 | trim }}
          args: {{ toJson $hook.args }}
{{- end }}
