{{- /*
The Secrets are rendered empty and filled in the cluster. So no key is in a manifest, an upgrade
leaves them alone, an uninstall removes them, and the Job needs no right to create Secrets.
*/}}
{{- $services := include "purser.services" . | fromYaml }}
{{- if $services }}
{{- $fullname := include "purser.fullname" . }}
{{- $ca := printf "%s-ca" $fullname }}
{{- $secrets := list }}
{{- range $name, $_ := $services }}{{ $secrets = append $secrets (include "purser.tlsSecret" (dict "root" $ "component" $name)) }}{{ end }}
{{- $args := list }}
{{- $verbs := list "get" }}

{{- if .Values.tls.certManager.enabled }}
{{- $secrets = list (first $secrets) }}
{{- $args = list "tls" "publish" (printf "--secret=%s" (first $secrets)) }}
{{- else }}
{{- /* The last third of a life must hold a run of the CronJob, and then some. */}}
{{- $days := div (now | mustDateModify .Values.tls.lifetime | unixEpoch | int64 | add (sub 60 (now | unixEpoch | int64))) 86400 }}
{{- if and (lt $days 5) (regexMatch "^[0-9]+ [0-9]+ " .Values.tls.schedule) }}
{{- fail "a tls.lifetime under 120h needs a tls.schedule that runs more often than daily" }}
{{- end }}
{{- $secrets = prepend $secrets $ca }}
{{- $verbs = append $verbs "update" }}
{{- $args = list "tls" "issue" (printf "--ca-secret=%s" $ca) (printf "--lifetime=%s" .Values.tls.lifetime) (printf "--cluster-domain=%s" .Values.clusterDomain) }}
{{- range $name, $facts := $services }}
{{- $args = append $args (printf "--service=%s" (prepend $facts.groups (printf "%s-%s" $fullname $name) | join ",")) }}
{{- end }}
{{- range $secrets }}
---
apiVersion: v1
kind: Secret
{{ include "purser.metadata" (dict "root" $ "component" "tls" "name" .) }}
type: Opaque
{{- end }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
{{ include "purser.metadata" (dict "root" . "component" "tls" "name" $ca) }}

{{- $tls := dict "root" . "component" "tls" }}
{{- include "purser.account" (set (pick $tls "root" "component") "values" .Values.tls) }}
{{- $onSecrets := dict "apiGroups" (list "") "resources" (list "secrets") "verbs" $verbs "resourceNames" $secrets }}
{{- $onConfigMap := dict "apiGroups" (list "") "resources" (list "configmaps") "verbs" (list "get" "update") "resourceNames" (list $ca) }}
{{- include "purser.grant" (dict "root" . "component" "tls" "rules" (list $onSecrets $onConfigMap)) }}

{{- $job := include "purser.tlsJob" (dict "root" . "component" "tls" "program" "purser" "values" .Values.tls "args" (append $args (printf "--ca-configmap=%s" $ca))) }}
---
{{- /*
No Helm hook, since the pods wait for it. Argo CD runs it beside them at each sync, and does not miss
it once it is gone. A Job cannot change, so its name does.
*/}}
{{- $hook := dict "argocd.argoproj.io/hook" "Sync" "argocd.argoproj.io/hook-delete-policy" "BeforeHookCreation,HookSucceeded" }}
apiVersion: batch/v1
kind: Job
{{ include "purser.metadata" (dict "root" . "component" "tls" "annotations" $hook "name" (printf "%s-tls-%s" $fullname (printf "%d%s" .Release.Revision $job | sha256sum | trunc 8))) }}
spec: {{- $job | nindent 2 }}
---
apiVersion: batch/v1
kind: CronJob
{{ include "purser.metadata" $tls }}
spec:
  schedule: {{ quote .Values.tls.schedule }}
  concurrencyPolicy: Replace
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec: {{- $job | nindent 6 }}
{{- end }}

{{- define "purser.tlsJob" -}}
backoffLimit: 20
template:
  {{- include "purser.podMetadata" . | nindent 2 }}
  spec:
    {{- include "purser.podSettings" . | nindent 4 }}
    restartPolicy: OnFailure
    containers:
      - {{ include "purser.container" . | indent 8 | trim }}
        args: {{- toYaml .args | nindent 10 }}
{{- end }}
