{{- if .Values.tls.certManager.enabled }}
{{- $fullname := include "purser.fullname" . }}
{{- $issuer := .Values.tls.certManager.issuerRef }}
{{- if not $issuer }}
{{- $issuer = dict "kind" "Issuer" "name" (printf "%s-ca" $fullname) }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "purser.metadata" (dict "root" . "component" "tls" "name" (printf "%s-self-signed" $fullname)) }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "purser.metadata" (dict "root" . "component" "tls" "name" $issuer.name) }}
spec:
  isCA: true
  commonName: {{ $issuer.name }}
  secretName: {{ $issuer.name }}-cert
  duration: 87600h
  {{- /* With the same key, certificates from before and after a renewal trust each other. */}}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $fullname }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "purser.metadata" (dict "root" . "component" "tls" "name" $issuer.name) }}
spec:
  ca: {secretName: {{ $issuer.name }}-cert}
{{- end }}

{{- range $component, $facts := include "purser.services" . | fromYaml }}
{{- $name := printf "%s-%s" $fullname $component }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "purser.metadata" (dict "root" $ "component" $component) }}
spec:
  secretName: {{ include "purser.tlsSecret" (dict "root" $ "component" $component) }}
  commonName: {{ $name }}
  {{- with $facts.groups }}
  subject:
    organizations: {{ toJson . }}
  {{- end }}
  dnsNames:
    - {{ $name }}
    {{- if not (regexMatch "^[0-9]+$" (include "purser.namespace" $)) }}
    - {{ $name }}.{{ include "purser.namespace" $ }}
    {{- end }}
    - {{ $name }}.{{ include "purser.namespace" $ }}.svc
    - {{ $name }}.{{ include "purser.namespace" $ }}.svc.{{ $.Values.clusterDomain }}
  usages: [digital signature, server auth, client auth]
  duration: {{ $.Values.tls.lifetime }}
  privateKey: {algorithm: ECDSA, size: 256, encoding: PKCS8, rotationPolicy: Always}
  issuerRef: {{- toYaml $issuer | nindent 4 }}
{{- end }}
{{- end }}
