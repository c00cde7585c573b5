{{- define "purser.clusterQuotaRules" }}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
# To tell the scheduler's ResourceClaims from a tenant's.
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
- {apiGroups: [purser.dev], resources: [clusterquotas], verbs: [get, list, watch]}
- {apiGroups: [purser.dev], resources: [clusterquotas/status], verbs: [patch]}
- {apiGroups: [purser.dev], resources: [clusterquotashares], verbs: [list, watch, create, patch, delete]}
- {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [create]}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [purser-cluster-quotas]
  verbs: [get, list, watch, update, delete]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterroles]
  resourceNames: [{{ include "purser.globalName" (dict "root" . "component" "quota-shares") | quote }}]
  verbs: [get]
{{- if .Values.quotaSync.clusterQuotas.queueing }}
- {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
- {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], verbs: [create]}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [purser-cluster-quotas]
  verbs: [get, update, delete]
{{- end }}
{{- end }}

{{- if and .Values.quotaSync.enabled .Values.quotaSync.clusterQuotas.enabled }}
{{- if not (include "purser.isAnothers" (dict "root" . "apiVersion" "v1" "kind" "Secret" "name" "purser-quota-webhook" "namespace" (include "purser.namespace" .))) }}
---
{{- /* quota-sync fills it. The right to create Secrets would let it mint any token of this namespace. */}}
apiVersion: v1
kind: Secret
{{ include "purser.metadata" (dict "root" . "component" "quota-sync" "name" "purser-quota-webhook") }}
{{- end }}
---
{{- /* Whoever may view a namespace may read its shares. */}}
{{- $shares := dict "root" . "component" "quota-shares" "namespace" false }}
{{- $_ := set $shares "labels" (dict "rbac.authorization.k8s.io/aggregate-to-view" "true") }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "purser.metadata" (set $shares "name" (include "purser.globalName" $shares)) }}
rules:
  - {apiGroups: [purser.dev], resources: [clusterquotashares], verbs: [get, list, watch]}
{{- end }}
