{{- $values := .Values.quotaSync }}
{{- $hooks := dict }}
{{- $uninstall := list "quota" "release" "--turn-off" }}
{{- if and $values.enabled $values.clusterQuotas.queueing }}
{{- if not $values.clusterQuotas.enabled }}
{{- fail "quotaSync.clusterQuotas.queueing needs quotaSync.clusterQuotas.enabled" }}
{{- end }}
{{- $_ := set $hooks "delete" $uninstall }}
{{- else if .Release.IsUpgrade }}
{{- $role := lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" (include "purser.globalName" (dict "root" . "component" "quota-sync")) }}
{{- if contains "mutatingwebhookconfigurations" (toJson $role.rules) }}
{{- /* This upgrade takes the right to release pods away, so it fails while any must still wait. */}}
{{- $_ := set $hooks "upgrade" (list "quota" "release") }}
{{- /* An uninstall runs the hooks of the last revision, even if that failed. */}}
{{- if and $values.enabled $values.clusterQuotas.enabled }}{{ $_ := set $hooks "delete" $uninstall }}{{ end }}
{{- end }}
{{- end }}
{{- range $before, $args := $hooks }}
---
{{- /* It runs with quota-sync's account and placement, while that account still has its rights. */}}
{{- $job := dict "root" $ "component" (print "pre-" $before) "values" (omit $values "hostNetwork" "affinity" "topologySpreadConstraints") "program" "purser" }}
{{- $annotations := dict "helm.sh/hook" (print "pre-" $before) "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: batch/v1
kind: Job
{{ include "purser.metadata" (merge (dict "annotations" $annotations) $job) }}
spec:
  backoffLimit: {{ eq $before "delete" | ternary 2 0 }}
  template:
    {{- include "purser.podMetadata" $job | nindent 4 }}
    spec:
      restartPolicy: Never
      {{- include "purser.podSettings" (merge (dict "component" "quota-sync") $job) | nindent 6 }}
      containers:
        - {{ include "purser.container" $job | indent 10 | trim }}
          args: {{ toJson $args }}
{{- end }}
