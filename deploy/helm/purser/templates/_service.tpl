{{/*
Every object of one service. Takes `root` and `component`, and reads what is special about the
service from the template "purser.COMPONENT": YAML with any of these keys.

  args, env, volumes, volumeMounts   for its pod
  ports          [{name, port, containerPort, from}] beside grpc and http, open to any caller unless `from` names some
  peers          the services that it calls, if they are turned on
  elects         true if it takes part in a leader election
  singleWriter   true if two of its pods must never run at once
  rules          its RBAC in purser's namespace
  clusterRules   its RBAC in the whole cluster
  elsewhere      its RBAC in other namespaces: {NAMESPACE: {rules: [...]}}
*/}}
{{- define "purser.service" }}
{{- $services := include "purser.services" .root | fromYaml }}
{{- with $facts := get $services .component }}
{{- $own := include (printf "purser.%s" $.component) $.root | fromYaml }}
{{- with $own.Error }}{{ fail (printf "the description of %s is not YAML: %s" $.component .) }}{{ end }}
{{- $service := dict "root" $.root "component" $.component "services" $services "facts" $facts "own" $own }}
{{- $_ := set $service "values" (get $.root.Values $facts.key) }}
{{- $_ := set $service "ports" (concat (list (dict "name" "grpc" "port" $facts.grpc) (dict "name" "http" "port" $facts.http)) ($own.ports | default list)) }}
{{- include "purser.serviceRbac" $service }}
{{- include "purser.deployment" $service }}
{{- include "purser.kubernetesService" $service }}
{{- include "purser.networkPolicy" $service }}
{{- include "purser.disruptionBudget" $service }}
{{- $lease := dict "root" $.root "apiVersion" "coordination.k8s.io/v1" "kind" "Lease" "name" (include "purser.name" $service) "namespace" (include "purser.namespace" $.root) }}
{{- if and $own.elects (not (include "purser.isAnothers" $lease)) }}
---
{{- /* The service would create it, but then an uninstall would leave it behind. */}}
apiVersion: coordination.k8s.io/v1
kind: Lease
{{ include "purser.metadata" $service }}
{{- end }}
{{- end }}
{{- end }}

{{- define "purser.kubernetesService" }}
{{- $fullname := include "purser.fullname" .root }}
{{- $annotations := dict "purser.dev/ca-configmap" (printf "%s-ca" $fullname) }}
{{- if .root.Values.auth.kubernetes }}
{{- $_ := set $annotations "purser.dev/reader-account" (printf "%s-reader" $fullname) }}
{{- $_ := set $annotations "purser.dev/remover-account" (printf "%s-remover" $fullname) }}
{{- end }}
---
apiVersion: v1
kind: Service
{{- $own := .values.service | default dict }}
{{ include "purser.metadata" (dict "root" .root "component" .component "annotations" (merge $annotations ($own.annotations | default dict) (.values.serviceAnnotations | default dict))) }}
spec:
  {{- with omit $own "annotations" }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  selector: {{- include "purser.selector" . | nindent 4 }}
  ports:
    {{- range .ports }}
    {{- $isHttps := and (eq .name "http") (or $.root.Values.auth.http $.root.Values.tls.only) }}
    - {name: {{ .name }}, port: {{ .port }}, targetPort: {{ .name }}{{ if $isHttps }}, appProtocol: https{{ end }}}
    {{- end }}
{{- end }}

{{- define "purser.networkPolicy" }}
{{- $policy := .root.Values.networkPolicy }}
{{- if $policy.enabled }}
{{- $access := .root.Values.access }}
{{- $namespaces := list }}
{{- range concat $access.report $access.read $access.remove }}
{{- if eq (.kind | default "ServiceAccount") "ServiceAccount" }}
{{- $namespaces = append $namespaces (.namespace | default (include "purser.namespace" $.root)) }}
{{- end }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "purser.metadata" . }}
spec:
  podSelector:
    matchLabels: {{- include "purser.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ .facts.grpc }}}]
      from:
        - podSelector:
            matchLabels: {{- include "purser.selector" (pick . "root") | nindent 14 }}
        {{- range uniq $namespaces }}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote . }}}
        {{- end }}
        {{- with $policy.grpcFrom }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- /* A rule with an empty `from` would admit everyone. */}}
    {{- with $policy.httpFrom }}
    - ports: [{port: {{ $.facts.http }}}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- range .own.ports }}
    - ports: [{port: {{ .containerPort | default .port }}}]
      {{- with .from }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}

{{- define "purser.disruptionBudget" }}
{{- if .root.Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "purser.metadata" . }}
spec:
  selector:
    matchLabels: {{- include "purser.selector" . | nindent 6 }}
  maxUnavailable: {{ .root.Values.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
{{- end }}
{{- end }}
