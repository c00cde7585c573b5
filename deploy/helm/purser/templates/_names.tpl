{{/*
What every name begins with. A release's name may have dots, begin with a digit and be 53 long;
a Service's may not, and must fit 63 with the service's own name after it.
*/}}
{{- define "purser.fullname" -}}
{{- $name := .Values.nameOverride | default "purser" -}}
{{- $release := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) -}}
{{- $wanted := .Values.fullnameOverride | default $release -}}
{{- if regexMatch "^[a-z][-a-z0-9]{0,39}$" $wanted -}}
{{- $wanted -}}
{{- else -}}
{{- $plain := regexReplaceAll "^([0-9])" (replace "." "-" $wanted) "p${1}" -}}
{{- printf "%s-%s" (trunc 33 $plain | trimSuffix "-") (sha256sum $wanted | trunc 6) -}}
{{- end -}}
{{- end -}}

{{- define "purser.namespace" -}}
{{- .Values.namespaceOverride | default .Release.Namespace -}}
{{- end -}}

{{/*
Whether the cluster has this object, and not from this release: Helm refuses to take one over.
Takes `root`, `apiVersion`, `kind`, `name` and `namespace`. Gives "true" or nothing.
*/}}
{{- define "purser.isAnothers" -}}
{{- $found := lookup .apiVersion .kind .namespace .name -}}
{{- $owner := dig "metadata" "annotations" dict $found -}}
{{- $ours := and (eq (get $owner "meta.helm.sh/release-name") .root.Release.Name) (eq (get $owner "meta.helm.sh/release-namespace") .root.Release.Namespace) -}}
{{- if and $found (not $ours) }}true{{ end -}}
{{- end -}}

{{/* Annotations with which Helm and Argo CD leave an object in the cluster. */}}
{{- define "purser.keep" -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Prune=false,Delete=false
{{- end -}}

{{/* The templates below take a dict of `root`, the chart's context, and `component`. */}}

{{- define "purser.name" -}}
{{- printf "%s-%s" (include "purser.fullname" .root) .component -}}
{{- end -}}

{{- define "purser.accountName" -}}
{{- $own := get .root.Values (untitle (camelcase .component)) | default dict -}}
{{- dig "serviceAccount" "name" "" $own | default (include "purser.name" .) -}}
{{- end -}}

{{/* For objects outside the namespace, where releases of one name could meet. */}}
{{- define "purser.globalName" -}}
{{- printf "%s:%s" (include "purser.namespace" .root) (include "purser.name" .) -}}
{{- end -}}

{{- define "purser.selector" -}}
app.kubernetes.io/name: purser
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
{{- with .component }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end -}}

{{- define "purser.labels" -}}
{{ include "purser.selector" . }}
app.kubernetes.io/part-of: purser
app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end -}}

{{/* Optional key: `labels`. */}}
{{- define "purser.allLabels" -}}
{{- $ours := include "purser.labels" . | fromYaml -}}
{{- $common := merge dict (.root.Values.commonLabels | default dict) (dig "commonLabels" dict (.root.Values.global | default dict) | default dict) -}}
{{- range keys (.root.Values.commonLabels | default dict) -}}
{{- if hasKey $ours . }}{{ fail (printf "commonLabels cannot set %s, by which purser finds its parts" .) }}{{ end -}}
{{- end -}}
{{- merge $ours (.labels | default dict) $common | toYaml -}}
{{- end -}}

{{/* Optional keys: `name`, `namespace` (false for none), `labels` and `annotations`. */}}
{{- define "purser.metadata" -}}
metadata:
  name: {{ .name | default (include "purser.name" .) | quote }}
  {{- if not (kindIs "bool" .namespace) }}
  namespace: {{ .namespace | default (include "purser.namespace" .root) | quote }}
  {{- end }}
  labels: {{- include "purser.allLabels" . | nindent 4 }}
  {{- with merge dict (.annotations | default dict) (.root.Values.commonAnnotations | default dict) }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}

{{/* The services that are turned on, by name, as YAML. `groups` go into their certificates. */}}
{{- define "purser.services" -}}
{{- if .Values.statsAggregator.enabled }}
stats-aggregator: {key: statsAggregator, grpc: 7070, http: 9070, groups: []}
{{- end }}
{{- if .Values.quotaSync.enabled }}
quota-sync: {key: quotaSync, grpc: 7071, http: 9071, groups: ["purser:report"]}
{{- end }}
{{- if .Values.csrSigner.enabled }}
csr-signer: {key: csrSigner, grpc: 7072, http: 9072, groups: ["purser:report"]}
{{- end }}
{{- if .Values.metricsGateway.enabled }}
metrics-gateway: {key: metricsGateway, grpc: 7073, http: 9099, groups: ["purser:read"]}
{{- end }}
{{- end -}}

{{/* A service's certificate. cert-manager's Secrets have other names, since Helm cannot adopt them. */}}
{{- define "purser.tlsSecret" -}}
{{- include "purser.name" . }}-{{ ternary "cert" "tls" .root.Values.tls.certManager.enabled -}}
{{- end -}}
