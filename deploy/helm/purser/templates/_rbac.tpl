{{/* Takes `root`, `component` and optionally `values`, the component's own. */}}
{{- define "purser.account" }}
{{- $values := .values | default dict }}
{{- $account := $values.serviceAccount | default dict }}
{{- $annotations := merge dict ($account.annotations | default dict) ($values.serviceAccountAnnotations | default dict) }}
{{- if dig "create" true $account }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "purser.metadata" (dict "root" .root "component" .component "name" (include "purser.accountName" .) "annotations" $annotations) }}
{{- else if or $annotations (not $account.name) }}
{{- fail (printf "with serviceAccount.create=false, %s needs a serviceAccount.name and takes no annotations for it" .component) }}
{{- end }}
{{- end }}

{{/*
A role and its binding. Takes `root`, `component`, `rules`, and optionally:
  namespace  another namespace than purser's, or false for the whole cluster
  subjects   by default the component's ServiceAccount
*/}}
{{- define "purser.grant" }}
{{- $clusterWide := kindIs "bool" .namespace }}
{{- $kind := ternary "ClusterRole" "Role" $clusterWide }}
{{- $name := include (ternary "purser.globalName" "purser.name" (hasKey . "namespace")) . }}
{{- $metadata := include "purser.metadata" (set (omit . "name") "name" $name) }}
{{- $subjects := ternary .subjects (list (dict "name" (include "purser.accountName" .))) (hasKey . "subjects") }}
{{- if .rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ $metadata }}
rules: {{- toYaml .rules | nindent 2 }}
{{- end }}
{{- if and $subjects .rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ $metadata }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ quote $name }}
subjects:
  {{- range $subjects }}
  - name: {{ .name | quote }}
    {{- if eq (.kind | default "ServiceAccount") "ServiceAccount" }}
    kind: ServiceAccount
    namespace: {{ .namespace | default (include "purser.namespace" $.root) | quote }}
    {{- else }}
    kind: {{ .kind }}
    apiGroup: rbac.authorization.k8s.io
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes what purser.service gives to purser.deployment. */}}
{{- define "purser.serviceRbac" }}
{{- $who := pick . "root" "component" }}
{{- include "purser.account" . }}

{{- $rules := concat (include "purser.healthRules" . | fromYamlArray) (.own.rules | default list) }}
{{- include "purser.grant" (merge (dict "rules" $rules) $who) }}

{{- $clusterRules := concat (include "purser.reviewRules" .root | fromYamlArray) (.own.clusterRules | default list) }}

{{- include "purser.grant" (dict "root" .root "component" .component "namespace" false "rules" (uniq $clusterRules)) }}

{{- range $namespace, $grant := .own.elsewhere }}
{{- include "purser.grant" (merge (dict "namespace" $namespace) $grant $who) }}
{{- end }}
{{- end }}

{{/* Its health Lease and its election's, and the way from its pod to its Deployment. */}}
{{- define "purser.healthRules" }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update, delete]}
- {apiGroups: [""], resources: [pods], verbs: [get]}
- {apiGroups: [apps], resources: [replicasets], verbs: [get]}
- {apiGroups: [apps], resources: [deployments], verbs: [get], resourceNames: [{{ include "purser.name" . }}]}
{{- end }}

{{- define "purser.reviewRules" }}
{{- if .Values.auth.kubernetes }}
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
{{- end }}
{{- end }}
