{{- /* A Role for each of purser's rights, and the two accounts through which the CLI uses them. */}}
{{- $access := .Values.access }}
{{- if .Values.auth.kubernetes }}
{{- $fullname := include "purser.fullname" . }}
{{- $reader := dict "name" (printf "%s-reader" $fullname) }}
{{- $remover := dict "name" (printf "%s-remover" $fullname) }}

{{- range list "reader" "remover" }}
{{- include "purser.account" (dict "root" $ "component" .) }}
automountServiceAccountToken: false
{{- end }}

{{- range $right, $accounts := dict "report" list "read" (list $reader $remover) "remove" (list $remover) }}
{{- $rule := dict "apiGroups" (list "purser.dev") "resources" (list "services") "verbs" (list $right) }}
{{- include "purser.grant" (dict "root" $ "component" $right "rules" (list $rule) "subjects" (concat $accounts (get $access $right))) }}
{{- end }}

{{- $cli := dict "accounts" (list $reader.name) "ca" (printf "%s-ca" $fullname) }}
{{- include "purser.grant" (dict "root" . "component" "cli-read" "rules" (include "purser.cliRules" $cli | fromYamlArray) "subjects" $access.cliRead) }}
{{- $_ := set $cli "accounts" (list $reader.name $remover.name) }}
{{- include "purser.grant" (dict "root" . "component" "cli-remove" "rules" (include "purser.cliRules" $cli | fromYamlArray) "subjects" $access.cliRemove) }}

{{- else if values $access | compact }}
{{- fail "access needs auth.kubernetes=true" }}
{{- end }}

{{- define "purser.cliRules" }}
- {apiGroups: [""], resources: [services, pods], verbs: [list]}
- {apiGroups: [""], resources: [configmaps], verbs: [get], resourceNames: [{{ quote .ca }}]}
- {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
- {apiGroups: [""], resources: [serviceaccounts/token], verbs: [create], resourceNames: {{ toJson .accounts }}}
{{- end }}
