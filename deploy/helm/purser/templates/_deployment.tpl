{{/* These take what purser.service puts together. */}}

{{- define "purser.deployment" }}
{{- $all := .root.Values }}
{{- $scheme := ternary "HTTPS" "HTTP" $all.tls.only }}
{{- $shared := include "purser.sharedParts" . | fromYaml }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "purser.metadata" . }}
spec:
  {{- if .own.singleWriter }}
  replicas: 1
  strategy: {type: Recreate}
  {{- else }}
  replicas: {{ .values.replicas }}
  strategy:
    type: RollingUpdate
    {{- if .values.hostNetwork }}
    {{- /* A new pod may need the ports of the old one's node. */}}
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  {{- end }}
  revisionHistoryLimit: 3
  selector:
    matchLabels: {{- include "purser.selector" . | nindent 6 }}
  template:
    {{- include "purser.podMetadata" . | nindent 4 }}
    spec:
      {{- include "purser.podSettings" . | nindent 6 }}
      {{- if not (or .own.singleWriter .values.affinity $all.affinity ($all.global | default dict).affinity) }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "purser.selector" . | nindent 20 }}
      {{- end }}
      containers:
        - {{ include "purser.container" (set (omit . "program") "program" .component) | indent 10 | trim }}
          args: {{- concat $shared.args (.own.args | default list) (.values.extraArgs | default list) | toYaml | nindent 12 }}
          env: {{- concat $shared.env (.own.env | default list) (.values.extraEnv | default list) | toYaml | nindent 12 }}
          ports:
            {{- range .ports }}
            - {name: {{ .name }}, containerPort: {{ .containerPort | default .port }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /livez, port: http, scheme: {{ $scheme }}}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /livez, port: http, scheme: {{ $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 3
            timeoutSeconds: 3
          {{- if not .own.singleWriter }}
          {{- /* It goes on serving until the nodes have stopped sending it new connections. */}}
          lifecycle:
            preStop:
              sleep: {seconds: 3}
          {{- end }}
          volumeMounts: {{- concat $shared.volumeMounts (.own.volumeMounts | default list) (.values.extraVolumeMounts | default list) | toYaml | nindent 12 }}
      volumes: {{- concat $shared.volumes (.own.volumes | default list) (.values.extraVolumes | default list) | toYaml | nindent 8 }}
{{- end }}

{{- define "purser.sharedParts" }}
{{- $all := .root.Values }}
{{- $peers := list }}
{{- range .own.peers }}{{ if hasKey $.services . }}{{ $peers = append $peers . }}{{ end }}{{ end }}
args:
  - --grpc-listen={{ $all.listenAddress }}:{{ .facts.grpc }}
  - --http-listen={{ $all.listenAddress }}:{{ .facts.http }}
  - --log-format={{ $all.logFormat }}
  - --tls-cert-file=/etc/purser/tls/tls.crt
  - --tls-private-key-file=/etc/purser/tls/tls.key
  - --client-ca-file=/etc/purser/tls/ca.crt
  {{- if $all.tls.only }}
  - --tls-only
  {{- end }}
  {{- if $all.auth.kubernetes }}
  - --auth-kubernetes
  {{- end }}
  {{- if $all.auth.http }}
  - --http-auth
  {{- end }}
  {{- if $all.auth.tokenSecret }}
  - --token-auth-file=/etc/purser/tokens/tokens.csv
  {{- end }}
  {{- if $peers }}
  - --peer-ca-file=/etc/purser/tls/ca.crt
  - --peer-cert-file=/etc/purser/tls/tls.crt
  - --peer-key-file=/etc/purser/tls/tls.key
  {{- end }}
  {{- range $peers }}
  - --{{ . }}=https://{{ include "purser.name" (dict "root" $.root "component" .) }}:{{ (get $.services .).grpc }}
  {{- end }}
  {{- if .own.elects }}
  - --leader-elect-resource-name={{ include "purser.name" . }}
  {{- end }}
env:
  - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
  {{- with $all.logLevel }}
  - {name: RUST_LOG, value: {{ quote . }}}
  {{- end }}
volumeMounts:
  - {name: tls, mountPath: /etc/purser/tls, readOnly: true}
  {{- if $all.auth.tokenSecret }}
  - {name: tokens, mountPath: /etc/purser/tokens, readOnly: true}
  {{- end }}
volumes:
  - name: tls
    secret:
      secretName: {{ include "purser.tlsSecret" . }}
      # Naming the keys makes the pod wait until the Secret has been filled.
      items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}, {key: ca.crt, path: ca.crt}]
  {{- with $all.auth.tokenSecret }}
  - {name: tokens, secret: {secretName: {{ quote . }}}}
  {{- end }}
{{- end }}
