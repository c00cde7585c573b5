{{- $ingress := .Values.metricsGateway.ingress | default dict }}
{{- if $ingress.enabled }}
{{- if not (and .Values.metricsGateway.enabled $ingress.hosts) }}
{{- fail "metricsGateway.ingress needs the gateway, and at least one of hosts" }}
{{- end }}
{{- $gateway := dict "root" . "component" "metrics-gateway" "annotations" $ingress.annotations }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "purser.metadata" $gateway }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.tls }}
  tls: {{- toYaml . | nindent 4 }}
  {{- end }}
  rules:
    {{- range $ingress.hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "purser.name" $gateway }}, port: {name: http}}
    {{- end }}
{{- end }}
